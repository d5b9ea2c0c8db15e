"""Statistics of order over blocks: exact weighted quantiles, distinct values and near ties."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pyfairml.core.types import Array
from pyfairml.responses import Numeric
from pyfairml.rows.block import Block, Columns, Layout
from pyfairml.rows.rows import Rows

#: The layout of rows that hold just one number, as their y.
VALUES = Layout((), (), Numeric("x", ("x",)), 1, 1.0, 1.0)

_TIED = float(np.sqrt(np.finfo(float).eps))
# Sums of weights depend on their order by about this share, which must not decide a rank.
_ROUNDING = 1e-12


def value_block(values: Array, weights: Array | None = None) -> Block:
    """Numbers, (n,) or (n, m), as the y of a block with no columns."""
    weights = np.ones(len(values)) if weights is None else weights
    y = values if values.ndim == 2 else values[:, None]
    return Block(y, Columns(np.zeros((len(values), 0)), np.zeros(0)), 0, weights)


def ranked(
    rows: Rows, values: Callable[[Block], Array], ranks: Callable[[float], Array]
) -> tuple[Array, float]:
    """The first value at which the running weight reaches each rank, and the total weight.

    ``values`` gives a number for each row, or NaN to ignore it. ``ranks`` takes the total weight.
    """

    def present(block: Block) -> Block:
        found = values(block)
        return value_block(found[~np.isnan(found)], block.weights[~np.isnan(found)])

    ordered = rows.derived(present)
    if not ordered.layout.n_rows:
        return np.full(len(ranks(0.0)), np.nan), 0.0
    if ordered.in_memory:  # equal values may come in any order, which is quicker
        whole = ordered.to_arrays()
        ordered = Rows([whole.take(np.argsort(whole.y[:, 0]))], VALUES)
    else:
        ordered = ordered.sorted_by(lambda block: block.y[:, 0], split_ties=True)
    *starts, total = np.cumsum([0.0, *ordered.each(lambda block: block.weights.sum())])
    wanted = ranks(total) - _ROUNDING * total

    def reached(block: Block, start: float) -> Array:
        at = np.cumsum(block.weights).searchsorted(wanted - start)
        return block.y[np.minimum(at, len(block) - 1), 0]

    homes = np.searchsorted(starts[1:], wanted)
    return np.array(list(ordered.each(reached, starts)))[homes, range(len(homes))], total


def quantiles(rows: Rows, values: Callable[[Block], Array], shares: Any) -> Array:
    """The least value with each share of the weight at or below it, (len(shares), m).

    ``values`` gives m columns for a block. NaN in them is ignored.
    """
    held = rows.derived(lambda block: value_block(values(block), block.weights))

    def of_column(j: int) -> Array:
        return ranked(held, lambda block: block.y[:, j], partial(np.multiply, shares))[0]

    return np.column_stack(list(map(of_column, range(max(held.each(lambda b: b.y.shape[1]))))))


def distinct(rows: Rows, values: Callable[[Block], Array]) -> Rows:
    """Each of the values once and in rising order, as the y of rows of their own."""
    if rows.in_memory:
        return Rows([value_block(np.unique(rows.collect(values)))], VALUES)
    # Sorting brings together the values that several partitions have.
    once = rows.derived(lambda block: value_block(np.unique(values(block))))
    return once.sorted_by(lambda b: b.y[:, 0]).map(lambda b: value_block(np.unique(b.y)), VALUES)


def near_ties(rows: Rows, values: Callable[[Block], Array]) -> tuple[Array, Array]:
    """The first and the last value of each run of values that differ only by rounding.

    As in R's ``aeqSurv``, neighbours tie if they are within 1.5e-8, times the mean size of the
    distinct values if that is over 1. The tolerance shrinks where R's would tie real differences:
    for values below that mean, if the mean is under 0.001, and among over some 80,000 values.
    """
    once = distinct(rows, values)
    sizes = np.array(list(once.each(lambda b: (len(b), np.abs(b.y).sum(), b.y[-1, 0]))))
    count, total = sizes[:, :2].sum(axis=0)
    mean = total / count
    floor, most = min(1e3 * mean, 1.0), 100 * mean / count**2

    def runs(block: Block, before: float) -> tuple[Array, Array]:
        x = np.append(before, block.y)
        scale = np.maximum(np.minimum(np.abs(x[1:]), mean), floor)
        at = np.flatnonzero(np.diff(x) <= np.minimum(_TIED * scale, most))
        return np.setdiff1d(x[at], x[at + 1]), np.setdiff1d(x[at + 1], x[at])

    found = once.each(runs, [-np.inf, *sizes[:-1, 2]])
    lower, upper = map(np.concatenate, zip(*found, strict=True))
    return np.setdiff1d(lower, upper), np.setdiff1d(upper, lower)  # a run may span blocks


def tied(values: Array, firsts: Array, lasts: Array) -> Array:
    """The values, with each that lies in one of the runs from ``near_ties`` at the run's first."""
    run = np.maximum(firsts.searchsorted(values, side="right") - 1, 0)
    return np.where((values >= firsts[run]) & (values <= lasts[run]), firsts[run], values)
