"""The normal prior that gives a separated likelihood a maximum."""

import numpy as np

from pyfairml.core.errors import ConvergenceError
from pyfairml.core.linalg import varying
from pyfairml.core.types import Array, Indices
from pyfairml.engines.basis import Space
from pyfairml.engines.newton import Newton, SeparationError
from pyfairml.engines.problem import Point, Problem
from pyfairml.rows.block import Block, Linear
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows

#: The sd of the prior on a separated term's effect on η (Gelman, Jakulin, Pittau and Su 2008).
PRIOR_SD = 2.5


def diverging_columns(rows: Rows, error: SeparationError, known: Indices) -> Indices:
    """The positions in Z of the columns that diverge, besides those ``known`` to."""
    slopes = error.direction.coefs[1:]
    loading = np.abs(slopes).max(axis=1) * np.sqrt(moments(rows).variance[: len(slopes)])
    found = np.setdiff1d(np.flatnonzero(loading > 0.01 * loading.max(initial=0.0)), known)
    if len(found) == 0:
        raise ConvergenceError(
            "The likelihood has no maximum, even with a prior on the terms that diverge. Look for "
            "extreme values in the response, the offset and the predictors, or for a class of the "
            "response that has no rows."
        ) from error
    return found


def column_effects(rows: Rows, columns: Indices) -> Array:
    """For each column that varies, the row that turns the slopes on Z into its effect on η.

    The effect is that of a step of √(m₄ / m₂), from the column's central moments: 1 for the
    indicator of a rare level, and 1.7 sd for a normal variable.
    """
    found = moments(rows)
    columns = columns[varying(found.variance, found.mean)[columns]]
    effects = np.zeros((len(columns), len(rows.layout.names)))
    mean, sd = found.mean[columns], np.sqrt(found.variance[columns])

    def fourth(block: Block) -> Array:
        return block.weights @ np.square(np.square(block.columns.array(columns, mean) / sd))

    if len(columns):
        effects[np.arange(len(columns)), columns] = sd * np.sqrt(rows.sum(fourth) / found.total)
    return effects


def solve_finite(
    space: Space, ridge: float = 0.0, start: Linear | None = None
) -> tuple[Problem, Point, Indices]:
    """The fit at λ_r = 0, and the columns, if any, that needed the prior to be finite."""
    columns, prior = np.zeros(0, np.intp), None
    while True:
        problem = Problem(space, ridge, prior)
        first = problem.starting_at(space.basis.theta(start)) if start else problem.start
        try:
            return problem, Newton().solve(problem, 0.0, first), columns
        except SeparationError as error:
            columns = np.union1d(columns, diverging_columns(space.rows, error, columns))
            prior = column_effects(space.rows, columns) / (PRIOR_SD * problem.null.unit)
