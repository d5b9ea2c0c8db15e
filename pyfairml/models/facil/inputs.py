"""The columns that a kernel model reads, and their length scales: given, usual or learnt."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.linalg import LinAlgError, lapack
from scipy.optimize import minimize

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.core.linalg import solve_factored, varying
from pyfairml.core.types import Array
from pyfairml.engines.basis import require_enough_rows, standardise
from pyfairml.models.facil.dual import centred_kernel, factorise
from pyfairml.models.facil.features import LengthScale, Scaling, draw_landmarks, with_length_scale
from pyfairml.models.facil.kernels import Aware, Kernel
from pyfairml.models.facil.landmarks import distinct_points, steady
from pyfairml.rows.block import Block
from pyfairml.rows.moments import Moments
from pyfairml.rows.rows import Rows

MOST_ROWS = 2000
_STRETCH = np.log([1e-2, 1e3])
_MOST_STEPS = 200


@dataclass(frozen=True, eq=False)
class Inputs:
    """A kernel and the scaled columns that it takes: X's, after S's if it is aware."""

    kernel: Kernel
    scaling: Scaling
    of_x: Scaling
    notes: list[Note]
    converged: bool = True


def choose_inputs(
    rows: Rows,
    first: Moments,
    kernel: Kernel,
    length_scale: LengthScale | Literal["ard"],
    *,
    aware: tuple[Scaling, Kernel] | None,
    lambda_: float | None,
    gp: bool,
    seed: int,
) -> Inputs:
    """Settle the inputs, from the moments of [S, X, y]. ``aware`` is an aware model's S part."""
    standard, notes = _usable_predictors(rows, first, penalised=lambda_ != 0)
    given = None if isinstance(length_scale, str) else length_scale
    of_x = with_length_scale(rows, standard, kernel, given, of_s=False, seed=seed)
    kernel.check(lambda count: draw_landmarks(rows, of_x, count, seed))
    has_scale = kernel.radial or kernel.usual_scale(of_x.width) is not None
    inputs = Inputs(kernel, of_x, of_x, notes)
    if aware is not None:
        on_s, kernel_s = aware
        inputs = Inputs(Aware(kernel, kernel_s, on_s.width), on_s.join(of_x), of_x, notes)
    if not (length_scale == "ard" or (gp and length_scale is None and has_scale)):
        return inputs
    scaling, more, converged = best_length_scales(
        rows,
        first,
        inputs.scaling,
        inputs.kernel,
        lambda_=lambda_,
        each_column=length_scale == "ard",
        seed=seed,
    )
    of_x = of_x.stretched(scaling.length_scale[-of_x.width :])
    return replace(inputs, scaling=scaling, of_x=of_x, notes=notes + more, converged=converged)


def _usable_predictors(rows: Rows, first: Moments, penalised: bool) -> tuple[Scaling, list[Note]]:
    layout = rows.layout
    columns = np.arange(layout.q, len(layout.names))
    varies = varying(first.variance[columns], first.mean[columns])
    if not varies.any():
        raise InputError(
            "facil needs a predictor that varies, and the formula has none in these rows. "
            "Add one to the right of the ~."
        )
    if not penalised:
        require_enough_rows(layout, 1 + int(varies.sum()), "Pass lambda_ > 0, or leave it out.")
        basis, notes = standardise(first, layout)
        return Scaling.of(first, basis.predictors), notes
    constant = listing(layout.names[j] for j in columns[~varies])
    notes = [Note(f"Dropped {constant}: constant in these rows.")] if constant else []
    return Scaling.of(first, columns[varies]), notes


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


def best_length_scales(
    rows: Rows,
    moments: Moments,
    scaling: Scaling,
    kernel: Kernel,
    *,
    lambda_: float | None,
    each_column: bool,
    seed: int,
) -> tuple[Scaling, list[Note], bool]:
    """Stretch the predictors, together and then one by one. Also say whether that converged.

    Beyond ``MOST_ROWS`` distinct rows the search runs on a sample. λ is searched too unless it is
    given, but not returned: the caller chooses it on all rows.
    """
    layout, width = rows.layout, scaling.width
    mean, sd = (part[len(layout.names) :] for part in (moments.mean, np.sqrt(moments.variance)))
    standard, varies = scaling.stretched(1.0), sd > 0

    def with_response(block: Block) -> Array:
        return np.hstack([standard(block), (block.y - mean)[:, varies] / sd[varies]])

    rounded, y_sd = scaling.rounded(), steady(sd[varies])
    y_mean = steady(mean[varies], y_sd)

    def steadily(block: Block) -> Array:
        return np.hstack([rounded(block), (block.y[:, varies] - y_mean) / y_sd])

    sample = distinct_points(rows, with_response, MOST_ROWS, seed, steadily)
    nobs, first = float(sample.weights.sum()), int((scaling.at < layout.q).sum())
    points = sample.points[:, :width]
    evidence = Evidence(
        kernel, points, first, sample.points[:, width:], sample.weights / nobs, nobs
    )
    if lambda_ is None:
        size = float(evidence.shares @ kernel.diagonal(points))
        limits, guesses = (
            np.log([1e-9 * size, 1e3 * size]),
            np.log([0.03, 1.0]) + np.log(size / nobs),
        )
    else:  # the same prior, which is set by nλ
        limits = np.log([lambda_ * layout.nobs / nobs] * 2)
        guesses = limits[:1]
    starts = [np.array([guess, np.log(2.0) * power]) for guess in guesses for power in range(-3, 2)]
    logs = min(starts, key=lambda start: evidence.cost(start, gradient=False)[0])
    for count in dict.fromkeys([1, width - first if each_column else 1]):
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
    notes, converged = [], found.status != 1
    if nobs < layout.nobs * (1 - 1e-9):
        notes.append(
            Note(f"The length scales were chosen on {MOST_ROWS:,} of the rows.", warn=False)
        )
    if not converged:
        text = (
            f"The search for the length scales stopped after {_MOST_STEPS} steps, so their ranking "
            "is rough. The bound still holds. Use fewer predictors, or pass length_scale."
        )
        notes.append(Note(text))
    return scaling.stretched(length_scale), notes, converged
