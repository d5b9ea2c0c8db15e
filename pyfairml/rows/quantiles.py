"""Statistics of order over blocks: exact weighted quantiles, distinct values and near ties.

Partitioned rows give their quantiles with no sorting and no gathering. Floats are read as 64-bit
keys in the same order. A pass counts the weight in 2,048 bins of the range that holds a rank, and
the next looks only inside the bin that it fell in. The search ends at a bin with one value, after
six passes at most.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyfairml.core.types import Array
from pyfairml.responses import Numeric
from pyfairml.rows.block import Block, Columns, Layout
from pyfairml.rows.rows import MemoryRows, Rows

#: The layout of rows that hold just one number, as their y.
VALUES = Layout((), (), Numeric("x", ("x",)), 1, 1.0, 1.0)

_TIED = float(np.sqrt(np.finfo(float).eps))
_BITS = 11
_SIGN = np.uint64(1 << 63)
# Sums of weights depend on their order by about this share, which must not decide a rank.
_ROUNDING = 1e-12


def _keys(values: Array) -> Any:
    bits = (np.asarray(values, dtype=np.float64) + 0.0).view(np.uint64)  # adding makes −0 into 0
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)


def _values(keys: Any) -> Array:
    return np.where(keys >= _SIGN, keys ^ _SIGN, ~keys).view(np.float64)


@dataclass(frozen=True, eq=False)
class _Bins:
    """The bins that hold any value: their numbers, weights, and least and greatest keys."""

    at: Any
    weights: Array
    least: Any
    most: Any

    @classmethod
    def of(cls, at: Any, weights: Array, least: Any, most: Any) -> "_Bins":
        totals = np.asarray(np.bincount(at, weights, 1 << _BITS), dtype=float)
        lows, highs = np.full(len(totals), ~np.uint64(0)), np.zeros(len(totals), np.uint64)
        np.minimum.at(lows, at, least)
        np.maximum.at(highs, at, most)
        used = np.flatnonzero(totals)
        return cls(used.astype(np.int16), totals[used], lows[used], highs[used])

    def __add__(self, other: "_Bins") -> "_Bins":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return _Bins.of(*map(np.concatenate, pairs))


_Span = tuple[int, int]
_EVERYTHING: _Span = int(_keys(np.array([-np.inf]))[0]), int(_keys(np.array([np.inf]))[0])


def _count(spans: Sequence[_Span], values: Array, weights: Array) -> dict[_Span, _Bins]:
    keys, found = _keys(values), {}
    for low, high in spans:
        inside = np.flatnonzero((keys >= np.uint64(low)) & (keys <= np.uint64(high)))
        here, shift = keys[inside], max((high - low).bit_length() - _BITS, 0)
        at = ((here - np.uint64(low)) >> np.uint64(shift)).astype(np.intp)
        found[low, high] = _Bins.of(at, weights[inside], here, here)
    return found


def ranked(
    rows: Rows, values: Callable[[Block], Array], ranks: Callable[[float], Array]
) -> tuple[Array, list[float]]:
    """The first value at which the running weight reaches each rank, and each column's weight.

    ``values`` gives m columns for a block, and NaN in them is ignored. ``ranks`` gives k ranks
    from a column's total weight. The result is (k, m).
    """
    found = _by_sorting if rows.in_memory else _by_binning
    return found(rows, values, lambda total: np.asarray(ranks(total), float) - _ROUNDING * total)


def _by_sorting(
    rows: Rows, values: Callable[[Block], Array], ranks: Callable[[float], Array]
) -> tuple[Array, list[float]]:
    weights, found, totals = rows.collect(lambda block: block.weights), [], []
    for column in rows.collect(values).T:
        count = np.count_nonzero(~np.isnan(column))
        if weights.min() == weights.max():
            ordered, ends = np.sort(column), weights[0] * np.arange(1.0, count + 1)
        else:
            order = np.argsort(column)
            ordered, ends = column[order], np.cumsum(weights[order[:count]])
        totals.append(float(ends[-1]) if count else 0.0)
        found.append(ordered[np.minimum(ends.searchsorted(ranks(totals[-1])), count - 1)])
    return np.column_stack(found), totals


def _by_binning(
    rows: Rows, values: Callable[[Block], Array], ranks: Callable[[float], Array]
) -> tuple[Array, list[float]]:
    def count(wanted: Sequence[Sequence[_Span]] | None) -> tuple[dict[_Span, _Bins], ...]:
        def of_block(block: Block) -> tuple[dict[_Span, _Bins], ...]:
            columns = values(block).T
            pairs = zip(columns, wanted or [[_EVERYTHING]] * len(columns), strict=True)
            return tuple(_count(own, column, block.weights) for column, own in pairs)

        return rows.sum(of_block)

    counted = count(None)
    totals = [float(bins[_EVERYTHING].weights.sum()) for bins in counted]
    remaining = [ranks(total) for total in totals]
    spans = [[_EVERYTHING if t else (0, 0)] * len(remaining[0]) for t in totals]  # key 0 is NaN
    while True:
        for own, left, found in zip(spans, remaining, counted, strict=True):
            for i, span in enumerate(own):
                if bins := found.get(span):
                    ends = np.cumsum(bins.weights)
                    j = min(int(ends.searchsorted(left[i])), len(ends) - 1)
                    left[i] -= ends[j] - bins.weights[j]
                    own[i] = int(bins.least[j]), int(bins.most[j])
        wide = [sorted({span for span in own if span[0] < span[1]}) for own in spans]
        if not any(wide):
            return _values(np.array(spans, dtype=np.uint64)[..., 0].T), totals
        counted = count(wide)


def quantiles(rows: Rows, values: Callable[[Block], Array], shares: Any) -> Array:
    """The least value with each share of the weight at or below it, (len(shares), m).

    ``values`` gives m columns for a block. NaN in them is ignored.
    """
    return ranked(rows, values, lambda total: np.asarray(shares, dtype=float) * total)[0]


def value_block(values: Array, weights: Array | None = None) -> Block:
    """Numbers as a block in the layout ``VALUES``."""
    weights = np.ones(len(values)) if weights is None else weights
    return Block(values[:, None], Columns(np.zeros((len(values), 0)), np.zeros(0)), 0, weights)


def distinct(rows: Rows, values: Callable[[Block], Array]) -> Rows:
    """Each of the values once and in rising order, as the y of rows of their own."""
    if rows.in_memory:
        return MemoryRows([value_block(np.unique(rows.collect(values)))], VALUES)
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

    def pairs(block: Block, before: float) -> Array:
        x = np.append(before, block.y)
        scale = np.maximum(np.minimum(np.abs(x[1:]), mean), floor)
        at = np.flatnonzero(np.diff(x) <= np.minimum(_TIED * scale, most))
        return np.column_stack([x[at], x[at + 1]])

    lower, upper = np.concatenate(list(once.each(pairs, [-np.inf, *sizes[:-1, 2]]))).T
    return np.setdiff1d(lower, upper), np.setdiff1d(upper, lower)


def tied(values: Array, firsts: Array, lasts: Array) -> Array:
    """The values, with each that lies in one of the runs from ``near_ties`` at the run's first."""
    run = np.maximum(firsts.searchsorted(values, side="right") - 1, 0)
    return np.where((values >= firsts[run]) & (values <= lasts[run]), firsts[run], values)
