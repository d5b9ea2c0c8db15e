"""Naming the terms whose coefficients would be infinite."""

import numpy as np

from pyfairml.core.errors import Note, listing
from pyfairml.engines.base import WarmFits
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


def diagnose(fits: WarmFits, lambda_r: float) -> tuple[list[int], list[Note]]:
    """The columns whose coefficients in a ridge fit mean nothing, and the warnings to give.

    The fit at λ_r = 0 is examined too. A penalty on α can make a separated predictor's coefficient
    finite, through the part of S in its residual, but no more meaningful.
    """
    problem, layout = fits.problem, fits.problem.rows.layout
    unbounded = fits.at(0.0)
    if not problem.guard:
        return [], []
    suspects = separated_columns(problem, unbounded, 0.0)
    held = [j for j in suspects if j < layout.q and lambda_r > 0]
    separated = [j for j in suspects if j not in held]
    notes = []
    if separated:
        remedy = (
            "They also distort the unfairness: those rows inflate its total, and can offset a "
            "dependence on the sensitive attributes in all the others. Merge rare levels, or set "
            "lambda_ above 0 (try lambda_=0.01)."
        )
        if min(separated) < layout.q:
            remedy += " For sensitive columns, it takes an r that binds instead of lambda_."
        notes.append(separation_note([layout.names[j] for j in separated], remedy))
    elif held and np.isfinite(lambda_r):
        text = (
            f"Separation: a group marked by {listing(layout.names[j] for j in held)} has no "
            "events, or no rows in some class, so only the penalty lambda_r keeps these "
            "coefficients finite (lambda_ does not act on them). Merge rare levels."
        )
        notes.append(Note(text))
    return separated, notes
