"""A floor under the variance of the sensitive coefficients, where a group is very small.

A group with no events has residuals that are all alike, so the sandwich sees no noise in its
score. Without a penalty its coefficient would diverge and be flagged. With one it is finite, and
would look precise. The variance that the model itself implies does not have this fault.
"""

from collections.abc import Callable

import numpy as np

from pyfairml.core.linalg import regression
from pyfairml.core.types import Array
from pyfairml.engines.basis import is_indicator
from pyfairml.engines.problem import Point, Problem
from pyfairml.engines.space import Space
from pyfairml.models.ridge.equations import Equations
from pyfairml.rows.block import Block

FEW_ROWS = 20
_FEW_EVENTS = 10


def smallest_group(space: Space) -> float:
    """The number of observations in the rarest level of S, baselines too: 1 / its leverage."""
    at, nobs = space.basis.sensitive, space.rows.layout.nobs
    at = at[is_indicator(space.moments)[at]]
    if len(at) == 0:
        return np.inf
    mean, cov = space.moments.mean[at], space.moments.cov[np.ix_(at, at)]
    inverse = regression(cov, np.eye(len(at)))

    def greatest(block: Block) -> float:
        s = block.columns.array(at, mean)
        return float(np.einsum("ij,ij->i", s @ inverse, s).max())

    return nobs / (1 + max(space.rows.each(greatest)))


def variance_floor(
    problem: Problem, point: Point, equations: Equations
) -> Callable[[Array], Array] | None:
    """``Influence.floor``, if a group has few rows or is expected to have few events."""
    family, space, n_outputs = problem.family, problem.space, point.theta.shape[1]
    size = smallest_group(space)
    if size > FEW_ROWS - 0.5 and size * problem.null.curvature >= _FEW_EVENTS:
        return None
    values, vectors = point.curvature.factors[2:]
    dispersion = 2 * point.loss if family.quadratic else 1.0
    if not dispersion > 0:
        return None
    implied = np.sqrt(values * dispersion / space.rows.layout.nobs)
    scores, at = equations.rotated / implied[:, None], equations.sensitive_scores
    back = (vectors * implied).reshape(-1, n_outputs, len(values))
    if family.n_free(n_outputs) < n_outputs:
        back = back - back.mean(axis=1, keepdims=True)

    def floor(cov: Array) -> Array:
        ratios, axes = np.linalg.eigh(scores @ cov @ scores.T)
        missing = back.reshape(len(values), -1) @ axes * np.sqrt(np.maximum(1 - ratios, 0.0))
        raised = cov.copy()
        raised[at, at] += missing @ missing.T
        return raised

    return floor
