"""Exact weighted quantiles in a few passes, with no sorting and no gathering of the values.

Floats are read as 64-bit keys in the same order. A pass counts the weight in 2,048 bins of the
range that holds a rank, and the next looks only inside the bin that it fell in. The search ends
at a bin with one value, after six passes at most.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from pyfairml.core.types import Array
from pyfairml.rows.block import Block
from pyfairml.rows.rows import Rows

K = TypeVar("K")
T = TypeVar("T")

#: Yields functions of some values and their weights, and is sent their totals over all rows.
Inquiry: TypeAlias = Generator[Callable[..., Any], Any, T]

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


def _count(spans: Sequence[tuple[int, int]], values: Array, weights: Array) -> tuple[_Bins, ...]:
    keys, found = _keys(values), []
    for low, high in spans:
        inside = np.flatnonzero((keys >= np.uint64(low)) & (keys <= np.uint64(high)))
        here, shift = keys[inside], max((high - low).bit_length() - _BITS, 0)
        at = ((here - np.uint64(low)) >> np.uint64(shift)).astype(np.intp)
        found.append(_Bins.of(at, weights[inside], here, here))
    return tuple(found)


def select(
    ranks: Callable[[float], Array], low: float = -np.inf, high: float = np.inf
) -> Inquiry[tuple[Array, float]]:
    """The first value at which the running weight reaches each rank, and the total weight.

    Only values from ``low`` to ``high`` count. ``ranks`` gives the ranks from their total weight.
    """
    first, last = map(int, _keys(np.array([low, high])))
    (bins,) = yield partial(_count, [(first, last)])
    total = float(bins.weights.sum())
    remaining = np.array(ranks(total), dtype=float)
    if not total:
        return np.full(len(remaining), np.nan), total
    spans, counted = [(first, last)] * len(remaining), {(first, last): bins}
    while True:
        for i, span in enumerate(spans):
            if span in counted:
                bins = counted[span]
                ends = np.cumsum(bins.weights)
                j = min(int(ends.searchsorted(remaining[i])), len(ends) - 1)
                remaining[i] -= ends[j] - bins.weights[j]
                spans[i] = int(bins.least[j]), int(bins.most[j])
        wide = list(dict.fromkeys(span for span in spans if span[0] < span[1]))
        if not wide:
            return _values(np.array([span[0] for span in spans], dtype=np.uint64)), total
        counted = dict(zip(wide, (yield partial(_count, wide)), strict=True))


def together(
    inquiries: Mapping[K, Generator[Any, Any, T]], ask: Callable[[dict[K, Any]], Sequence[Any]]
) -> dict[K, T]:
    """Take inquiries to their ends, side by side. ``ask`` answers a question of each in a pass."""
    results: dict[K, T] = {}
    answers: dict[K, Any] = dict.fromkeys(inquiries)
    while answers:
        questions = {}
        for name, answer in answers.items():
            try:
                questions[name] = inquiries[name].send(answer)
            except StopIteration as end:
                results[name] = end.value
        answers = dict(zip(questions, ask(questions), strict=True)) if questions else {}
    return {name: results[name] for name in inquiries}


def quantiles(rows: Rows, values: Callable[[Block], Array], shares: Any) -> Array:
    """The least value with each share of the weight at or below it, (len(shares), m).

    ``values`` gives m columns for a block. NaN in them is ignored.
    """
    lowered = np.asarray(shares, dtype=float) * (1 - _ROUNDING)

    def ask(questions: dict[int, Any]) -> Any:
        def of_block(block: Block) -> tuple[Any, ...]:
            found = values(block)
            return tuple(count(found[:, j], block.weights) for j, count in questions.items())

        return rows.sum(of_block)

    width = max(rows.each(lambda block: values(block.take(slice(1))).shape[1]))
    found = together({j: select(lambda total: lowered * total) for j in range(width)}, ask)
    return np.column_stack([ranked for ranked, _ in found.values()])
