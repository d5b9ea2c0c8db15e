"""Naming the terms whose coefficients would be infinite."""

import numpy as np

from pyfairml.core.errors import Note, listing
from pyfairml.engines.problem import Point, Problem, flat_part


def separated_columns(problem: Problem, point: Point, lambda_r: float) -> list[int]:
    """The positions in [S, X] of the columns that diverge at a solution, strongest first."""
    part = flat_part(problem, point, lambda_r) if problem.guard else None
    if part is None:
        return []
    slopes = problem.basis.linear(part).coefs[1:]
    loading = np.abs(slopes).max(axis=1) * np.sqrt(problem.space.moments.variance[: len(slopes)])
    order = np.argsort(-loading, kind="stable")
    return [int(j) for j in order if loading[j] > 0.01 * loading.max()]


def separation_note(names: list[str], remedy: str) -> Note:
    """The warning for a fit in which these columns diverge."""
    return Note(
        f"Separation: {listing(names)} can predict the response perfectly for some rows (a level "
        "with no events, or no rows in some class, does this), so the likelihood has no maximum. "
        f"The fit is kept finite, but the size of these coefficients means nothing. {remedy}"
    )
