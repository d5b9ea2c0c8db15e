"""Columns whose errors rest on a handful of rows, where the sandwich is too small."""

from collections.abc import Sequence

import numpy as np

from pyfairml.core.errors import Note, listing
from pyfairml.core.types import Array, Indices, Mask
from pyfairml.engines.basis import is_indicator
from pyfairml.engines.space import Space
from pyfairml.models.ridge.thin_groups import FEW_ROWS
from pyfairml.rows.block import Block

# Another sample has none of k such rows with chance exp(−k), and its fit is then separated.
_FEW_OUTCOMES = 4
# An outlier is this many sd from the mean, and alone holds this share of the column's variance.
_FAR, _SHARE = 8.0, 0.03


def fragile_notes(space: Space, separated: Sequence[int] = ()) -> tuple[Note, ...]:
    """Name rare levels, levels that are nearly separated, and numbers with gross outliers."""
    layout = space.rows.layout
    kept = np.setdiff1d(space.basis.kept, np.array(separated, dtype=int))
    mean, indicator = space.moments.mean[kept], is_indicator(space.moments)[kept]
    rare = indicator & (np.minimum(mean, 1 - mean) * layout.nobs < FEW_ROWS - 0.5)
    findings = [
        (
            rare,
            f"Fewer than {FEW_ROWS} observations stand behind {{}}. Errors of such rare levels "
            "tend to be too small; merge them with others.",
        ),
        (
            indicator & (_fewest_outcomes(space, kept) < _FEW_OUTCOMES - 0.5),
            f"Some outcome occurs fewer than {_FEW_OUTCOMES} times in {{}}. A sample without those "
            "rows would be separated and could give a very different fit, which no error here "
            "allows for. Merge such levels, or compare with bootstrap().",
        ),
        (
            ~indicator & _has_outlier(space, kept),
            f"Single rows lie over {_FAR:g} sd from the mean of {{}}, so those errors may be too "
            "small by a third. Check the values, take logs, or use bootstrap().",
        ),
    ]
    return tuple(
        Note(text.format(listing(layout.names[j] for j in kept[found])), warn=False)
        for found, text in findings
        if found.any()
    )


def _fewest_outcomes(space: Space, at: Indices) -> Array:
    """The count of the rarest class, or of events, in the rows that each indicator marks."""
    found, d, kind = space.moments, len(space.basis.centre), space.family.response
    if space.family.quadratic or kind == "survival":
        return np.full(len(at), np.inf)
    shares = found.cov[at, d:] + np.outer(found.mean[at], found.mean[d:])
    if kind == "binary":
        shares = np.column_stack([shares, found.mean[at] - shares[:, 0]])
    return np.asarray(shares.min(axis=1) * space.rows.layout.nobs)


def _has_outlier(space: Space, at: Indices) -> Mask:
    mean = space.moments.mean[: len(space.basis.centre)]

    def furthest(block: Block) -> Array:
        columns, found = block.columns, np.zeros(len(mean))
        centre = (mean - columns.origin)[columns.dense_at]
        low, high = columns.dense.min(axis=0), columns.dense.max(axis=0)
        found[columns.dense_at] = np.maximum(high - centre, centre - low)
        return found

    squares = np.max(list(space.rows.each(furthest)), axis=0)[at] ** 2
    least = max(_FAR**2, _SHARE * space.rows.layout.nobs)
    return np.asarray(squares > least * space.moments.variance[at])
