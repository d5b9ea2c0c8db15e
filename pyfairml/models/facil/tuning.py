"""Choosing λ and the length scales at μ = 0, by leave-one-out error or the marginal likelihood."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import LinAlgError, lapack
from scipy.optimize import minimize, minimize_scalar

from pyfairml.core.errors import Note
from pyfairml.core.linalg import solve_factored
from pyfairml.core.types import Array
from pyfairml.inference.meat import left_out_share
from pyfairml.models.facil.dependence import Covariances
from pyfairml.models.facil.features import Scaling, distinct_points, steady, sum_of_pieces
from pyfairml.models.facil.kernels import Kernel
from pyfairml.models.facil.smoothers import centred_kernel, factorise
from pyfairml.rows.block import Block
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows

#: The marginal likelihood is that of a sample of this many distinct rows, if there are more.
MOST_ROWS = 2000
# The values of λ, as multiples of the features' total variance, six to a decade.
_GRID = np.logspace(-9, 3, 73)
_STRETCH = np.log([1e-2, 1e3])
_MOST_STEPS = 200


def choose_penalty(rows: Rows, found: Covariances, gp: bool) -> tuple[float, list[Note]]:
    """The best λ for a regression on ``found.of_x``, and a warning if that interpolates."""
    layout, free = rows.layout, rows.layout.nobs - 1
    values, vectors = np.linalg.eigh(found.cov[found.x, found.x])
    values, cross = np.maximum(values, 0.0), vectors.T @ found.cov[found.x, found.y]
    grid = _GRID * (values.sum() or 1.0)
    if 0 < round(free) <= len(values):
        # Far below the last eigenvalue the fit passes through every row, and only rounding changes.
        grid = grid[grid >= 1e-3 * values[-round(free)]]
    inverse = 1 / (values[:, None] + grid)

    def unexplained(lambda_: float) -> Array:
        return np.maximum(np.diag(found.cov)[found.y] - (1 / (values + lambda_)) @ cross**2, 1e-300)

    def cost(log_lambda: float) -> float:
        """−2 × the log marginal likelihood, with the noise variance profiled out."""
        left, log_det = unexplained(np.exp(log_lambda)), np.log1p(values / np.exp(log_lambda)).sum()
        return float(free * np.log(left).sum() + len(left) * log_det)

    def left_out(piece: Block) -> Array:
        """The exact sum of squared leave-one-out errors at each λ."""
        rotated = (found.of_x(piece) - found.mean[found.x]) @ vectors
        share = left_out_share(piece.weights, layout)[:, None]
        slack = np.maximum(1 - share * (1 + rotated**2 @ inverse), 1e-150)
        pairs = zip((piece.y - found.mean[found.y]).T, cross.T, strict=True)
        errors = ((y[:, None] - rotated @ (inverse * c[:, None])) / slack for y, c in pairs)
        return np.sum([piece.weights @ error**2 for error in errors], axis=0)

    logs = np.log(grid)
    if gp:
        best = int(np.argmin(list(map(cost, logs))))
        bounds = logs[max(best - 1, 0)], logs[min(best + 1, len(logs) - 1)]
        log_lambda = minimize_scalar(cost, bounds=bounds, method="bounded").x
    else:
        log_lambda = _lowest(logs, sum_of_pieces(rows, left_out))
    # The optimum is flat, so further digits would only carry rounding error into the fit.
    lambda_ = float(f"{np.exp(log_lambda):.3g}")
    is_exact = unexplained(lambda_).sum() < 1e-5 * unexplained(grid[-1]).sum()
    note = Note(
        f"At the chosen ridge penalty, {lambda_:.3g}, the unconstrained model all but passes "
        "through every training row, so its fairness there says little about new rows. Repeated "
        "rows, a response with no noise or a predictor that copies it can cause this.",
        advice="Check unfairness(data) on other rows, or pass a larger lambda_.",
    )
    interpolates = is_exact or (values / (values + lambda_)).sum() > 0.95 * free
    return lambda_, [note] if interpolates else []


def _lowest(grid: Array, errors: Array) -> float:
    """Where the errors are least, placed between the points of an even grid by a parabola."""
    # Where the curve is level but for rounding, take the smoother fit.
    best = int(np.flatnonzero(errors <= errors.min() * (1 + 1e-9))[-1])
    if best in (0, len(grid) - 1):
        return float(grid[best])
    before, middle, after = errors[best - 1 : best + 2]
    bend = before - 2 * middle + after
    shift = np.clip((before - after) / (2 * bend), -1, 1) if bend > 0 else 0.0
    return float(grid[best] + shift * (grid[1] - grid[0]))


@dataclass(frozen=True, eq=False)
class Evidence:
    """The marginal likelihood of some rows, as their columns from ``first`` on are stretched."""

    kernel: Kernel
    points: Array
    first: int
    y: Array
    shares: Array
    nobs: float

    def cost(self, logs: Array, gradient: bool = True) -> tuple[float, Array]:
        """Minus the log likelihood but for a constant, and its gradient, in [log λ, log ℓ]."""
        lambda_, points, root = np.exp(logs[0]), self.points.copy(), np.sqrt(self.shares)
        points[:, self.first :] /= np.exp(logs[1:])
        target = (self.y - self.shares @ self.y) * root[:, None]
        (n, count), df = target.shape, self.nobs - 1
        try:
            factor = factorise(centred_kernel(self.kernel, points, self.shares)[0], lambda_)
        except LinAlgError:
            return 1e30, np.zeros(len(logs))
        solved = solve_factored(factor, target)
        left = (target * solved).sum(axis=0)
        log_det = np.log(np.diag(factor) ** 2 / lambda_).sum()
        value = float(df * np.log(lambda_ * left).sum() + count * log_det) / 2
        if not gradient:
            return value, np.zeros(0)
        inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        inverse += np.tril(inverse, -1).T
        slope = count / 2 * inverse - (df / 2 * solved / left) @ solved.T  # in K̃
        in_lambda = lambda_ * np.trace(slope) + count * (df - n) / 2
        slope -= np.outer(count / (2 * lambda_) * root, root)  # centring K hides this direction
        slope *= np.outer(root, root)
        in_scales = self.kernel.scale_gradient(points, slope)[self.first :]
        return value, np.append(in_lambda, in_scales if len(logs) > 2 else in_scales.sum())


def best_scales(
    rows: Rows, scaling: Scaling, kernel: Kernel, lambda_: float | None, each: bool, seed: int
) -> tuple[Scaling, bool]:
    """Stretch the predictors, together and then ``each`` alone. Also say whether that converged.

    λ is searched too unless it is given, but not returned: the caller chooses it on all rows.
    """
    layout, width, outcome = rows.layout, scaling.width, slice(len(rows.layout.names), None)
    standard, rounded = scaling.stretched(1.0), scaling.rounded()
    sd = steady(np.sqrt(moments(rows).variance[outcome]))
    mean, varies = steady(moments(rows).mean[outcome], sd), sd > 0

    def with_response(columns: Scaling, block: Block) -> Array:
        return np.hstack([columns(block), (block.y - mean)[:, varies] / sd[varies]])

    drawn_by, kept = partial(with_response, standard), partial(with_response, rounded)
    sample = distinct_points(rows, drawn_by, MOST_ROWS, seed, kept)
    nobs, first = float(sample.weights.sum()), int((scaling.at < layout.q).sum())
    points, y = np.split(sample.points, [width], axis=1)
    evidence = Evidence(kernel, points, first, y, sample.weights / nobs, nobs)
    if lambda_ is None:
        size = float(evidence.shares @ kernel.diagonal(points))
        limits, guesses = np.log([1e-9 * size, 1e3 * size]), np.log([0.03, 1]) + np.log(size / nobs)
    else:  # the same prior, which is set by nλ
        limits = np.log([lambda_ * layout.nobs / nobs] * 2)
        guesses = limits[:1]
    starts = [np.array([guess, np.log(2.0) * power]) for guess in guesses for power in range(-3, 2)]
    logs = min(starts, key=lambda start: evidence.cost(start, gradient=False)[0])
    for count in dict.fromkeys([1, width - first if each else 1]):
        found = minimize(
            evidence.cost,
            np.append(logs[0], np.full(count, logs[1])),
            jac=True,
            method="L-BFGS-B",
            bounds=[limits, *[_STRETCH] * count],
            options={"maxiter": _MOST_STEPS, "ftol": 1e-8},
        )
        logs = found.x
    length_scale = scaling.length_scale.copy()
    length_scale[first:] *= np.exp(logs[1:])
    return scaling.stretched(length_scale), found.status != 1
