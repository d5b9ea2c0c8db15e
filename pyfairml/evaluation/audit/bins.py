"""Cutting a number into bins."""

from itertools import pairwise
from typing import Any

import numpy as np

from pyfairml.core.errors import InputError
from pyfairml.core.types import Array
from pyfairml.design.variable import spelling
from pyfairml.rows import quantiles as over_rows
from pyfairml.rows.block import Block
from pyfairml.rows.rows import Rows


def equal_cuts(rows: Rows, column: int, count: int) -> Array:
    """The values that cut a column of ``Block.beside`` into ``count`` bins of equal weight."""
    shares = np.arange(1, count) / count
    cuts = np.unique(over_rows.quantiles(rows, lambda block: beside(block, [column]), shares))
    last = cuts[-1]

    def around(block: Block) -> tuple[bool, float]:
        values = beside(block, column)
        return bool((values > last).any()), values[values < last].max(initial=-np.inf)

    above, below = zip(*rows.each(around), strict=True)
    if not any(above) and max(below) > -np.inf:
        # The top value holds a whole bin's share or more, so it is a bin of its own.
        cuts = np.unique(np.append(cuts[:-1], max(below)))
    return cuts[~np.isnan(cuts)]


def beside(block: Block, columns: int | list[int]) -> Array:
    """Some of the attributes that stand beside the rows."""
    assert block.beside is not None
    return block.beside[:, columns]


def quantiles(values: Array, weights: Array, count: int) -> Array:
    """The distinct values that cut gathered rows into ``count`` parts of about equal weight."""
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    marks = running[-1:, None] * np.arange(1, count) / count
    # The margin keeps the rounding of the weights from moving a cut by a row.
    return np.unique(values[order[np.searchsorted(running, marks.ravel() * (1 - 1e-11))]])


def checked_cuts(bins: Any) -> Array:
    """The cut points that a user gave."""
    try:
        cuts = np.array(bins, dtype=float)
    except (TypeError, ValueError):
        cuts = np.array(np.nan)
    if cuts.ndim != 1 or np.isnan(cuts).any() or not np.isfinite(cuts).any():
        raise InputError(
            "bins must be a number of bins, a list of cut points such as [25, 40, 60], or a dict "
            f"of those by attribute, not {bins!r}."
        )
    return np.unique(cuts[np.isfinite(cuts)])


def bin_labels(cuts: Array) -> list[str]:
    """The name of each bin, which includes its upper end, with digits enough to tell them apart."""
    for digits in range(4, 18):
        ends = [spelling(c) if c.is_integer() else f"{c:.{digits}g}" for c in cuts.tolist()]
        if len(set(ends)) == len(ends):
            break
    inner = (f"({low}, {high}]" for low, high in pairwise(ends))
    return [f"<= {ends[0]}", *inner, f"> {ends[-1]}"] if ends else ["all"]
