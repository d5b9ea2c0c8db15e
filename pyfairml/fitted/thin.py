"""Levels of sensitive attributes that are too thin for a Wald test to keep its size.

A level with next to no rows of some outcome has an estimated variance near 0. In an ordinary model
that shows as separation, but shrinkage hides it and leaves a very large statistic.
"""

from collections.abc import Sequence

import numpy as np

from pyfairml.core.errors import Note, listing
from pyfairml.design.design import Design
from pyfairml.engines.basis import is_indicator
from pyfairml.fitted.model import FittedModel
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows

_LEAST_ROWS = 20
_LEAST_EXPECTED = 10


def thin_levels(trained: FittedModel) -> Sequence[str]:
    """The sensitive levels with few rows, or few expected rows of the rarest outcome."""
    if trained.sample is None and "thin_levels" not in trained.known:
        return ()
    design = trained.design
    return trained.once("thin_levels", lambda rows: _find(design, rows))


def thin_note(levels: Sequence[str]) -> Note:
    """Why tests of the sensitive coefficients cannot be trusted, and the remedy."""
    return Note(
        f"There are under {_LEAST_ROWS} observations, or under {_LEAST_EXPECTED} expected of the "
        f"rarest outcome, in {listing(levels)}. Tests that involve such a level reject too often, "
        "and joint tests far too often. Merge rare levels or classes."
    )


def _find(design: Design, rows: Rows) -> tuple[str, ...]:
    layout, survival = rows.layout, design.kind == "survival"
    found = moments(rows, lambda block: block.y[:, 1:] if survival else block.y)
    outcome, rate = found.mean[len(layout.names) :], np.inf
    if design.classes:
        rate = min(outcome.min(), 1 - outcome.max())
    elif survival or design.kind == "count":
        rate = outcome[0]
    indicators = np.flatnonzero(is_indicator(found)[: layout.q]).tolist()
    shares = {layout.sensitive[j]: found.mean[j] for j in indicators}
    for label, names in design.sensitive_terms.items():
        if all(name in shares for name in names):
            shares[f"the baseline of {label}"] = 1 - sum(shares[name] for name in names)
    least = max(_LEAST_ROWS, _LEAST_EXPECTED / rate) - 1e-6
    return tuple(name for name, share in shares.items() if 1e-6 < share * layout.nobs < least)
