"""A kernel's length scales: given, usual, or of the greatest marginal likelihood."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.linalg import LinAlgError, lapack
from scipy.optimize import minimize

from pyfairml.core.errors import InputError, Note, listing, suggestion
from pyfairml.core.linalg import solve_factored
from pyfairml.core.types import Array
from pyfairml.models.facil.features import Scaling, draw_landmarks
from pyfairml.models.facil.kernels import Kernel
from pyfairml.models.facil.landmarks import distinct_points, median_distance, steady
from pyfairml.models.facil.smoothers import centred_kernel, factorise
from pyfairml.rows.block import Block
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows

#: One length scale for all columns, one for each in order or by name, or ``None`` for the default.
LengthScale: TypeAlias = float | tuple[float, ...] | Mapping[str, float] | None

MOST_ROWS = 2000
_STRETCH = np.log([1e-2, 1e3])
_MOST_STEPS = 200


def with_length_scale(
    rows: Rows, standard: Scaling, kernel: Kernel, given: LengthScale, seed: int
) -> Scaling:
    """Standardised columns of S or of X, with the length scales given or else the kernel's own."""
    kernel.check(lambda count: draw_landmarks(rows, standard, count, seed))
    if given is None:
        usual = kernel.usual_scale(standard.width) or 1.0
        return standard.stretched(median_distance(rows, standard, seed) if kernel.radial else usual)
    if isinstance(given, float | int):
        return standard.stretched(given)
    layout, of_s = rows.layout, standard.at[0] < rows.layout.q
    argument = "sensitive_length_scale" if of_s else "length_scale"
    names = layout.sensitive if of_s else layout.predictors
    if isinstance(given, Mapping):
        for name in given.keys() - set(names):
            raise InputError(
                f"{argument} names {name!r}, which is not a column.{suggestion(name, names)} "
                f"The columns are {listing(names)}."
            )
        wanted = [layout.names[j] for j in standard.at]
        if absent := [name for name in wanted if name not in given]:
            raise InputError(f"{argument} has no value for {listing(absent)}. Give each one.")
        return standard.stretched(np.array([given[name] for name in wanted]))
    if len(given) != len(names):
        raise InputError(
            f"{argument} has {len(given)} values for the {len(names)} columns {listing(names)}. "
            "Give one number, or one for each column."
        )
    return standard.stretched(np.array(given)[standard.at - (0 if of_s else layout.q)])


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
    rows: Rows, scaling: Scaling, kernel: Kernel, lambda_: float | None, each: bool, seed: int
) -> tuple[Scaling, list[Note], bool]:
    """Stretch the predictors, together and then ``each`` alone. Also say whether that converged.

    Beyond ``MOST_ROWS`` distinct rows the search runs on a sample. λ is searched too unless it is
    given, but not returned: the caller chooses it on all rows.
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
    notes, converged = [], found.status != 1
    if nobs < layout.nobs * (1 - 1e-9):
        text = f"The length scales were chosen on {MOST_ROWS:,} of the rows."
        notes.append(Note(text, warn=False))
    if not converged:
        text = f"The search for the length scales stopped after {_MOST_STEPS} steps, so their "
        text += "ranking is rough. The bound still holds."
        notes.append(Note(text, advice="Use fewer predictors, or pass length_scale."))
    return scaling.stretched(length_scale), notes, converged
