"""Ratios of sums in every group, with their variances, from one pass over the rows."""

from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

import numpy as np
from scipy import sparse as sp

from pyfairml.core.types import Array, Indices
from pyfairml.evaluation.audit.intervals import Figure
from pyfairml.evaluation.audit.measures import Term
from pyfairml.rows.block import Block
from pyfairml.rows.rows import Rows

Key = TypeVar("Key", bound=Hashable)


def _members(codes: Indices, weights: Array, size: int) -> sp.csc_array:
    """The matrix (groups, rows) that holds each row's weight in every group that it is in."""
    n, each = codes.shape
    starts = np.arange(0, n * each + 1, each)
    return sp.csc_array((np.repeat(weights, each), codes.ravel(), starts), (size, n))


class _Adder:
    """Sums one block's terms in each group. A unit is a row, or a cluster's rows in one group."""

    def __init__(self, block: Block, codes: Indices, size: int, frequency: bool) -> None:
        weights = block.weights
        self.by_weight = _members(codes, weights, size)
        self.by_square = _members(codes, weights if frequency else weights**2, size)
        self.to_units, self.of_units = None, self.by_square
        if block.groups is not None:
            cluster = np.unique(block.groups, return_inverse=True)[1]
            found, unit = np.unique(cluster[:, None] * size + codes, return_inverse=True)
            self.to_units = _members(unit.reshape(codes.shape), weights, len(found))
            self.of_units = _members(found[:, None] % size, np.ones(len(found)), size)
        self.ones = np.ones((len(block), 1))
        self.of_ones = self._denominator(self.ones)
        self.sizes = self.of_ones[1], self.by_square @ self.ones

    def _denominator(self, b: Array) -> tuple[Array, Array, Array]:
        units = b if self.to_units is None else self.to_units @ b
        return units, self.by_weight @ b, self.of_units @ (units * units)

    def __call__(self, term: Term, origin: Array) -> Array:
        """Σwa, Σwb, the units' Σa², Σab and Σb², then the rows' Σw and Σw²."""
        a = np.subtract(term.a, origin, order="C")
        b, total, bb = self.of_ones if term.b is None else self._denominator(term.b)
        sizes = self.sizes
        if term.b is not None and term.scale == "share":  # b says which rows count
            sizes = total, bb if self.to_units is None else self.by_square @ term.b
        top = self.by_weight @ a
        a = a if self.to_units is None else self.to_units @ a
        parts = top, total, self.of_units @ (a * a), self.of_units @ (a * b), bb, *sizes
        return np.stack(np.broadcast_arrays(*parts))


def estimate(
    rows: Rows,
    codes: Callable[[Block], Indices],
    size: int,
    terms: Callable[[Block], Mapping[Key, Term]],
) -> dict[Key, list[Figure]]:
    """Each term's figure in each of ``size`` groups, in a list with one for each of its columns.

    The variance of θ = Σwa / Σwb is Σ_units (Σ w(a − θb))² / (Σwb)². A row of frequency weight w
    is w units. No cluster may be split between blocks.
    """
    frequency, clustered = rows.layout.frequency, rows.layout.has_groups
    example = terms(next(iter(rows.each(lambda block: block.take(slice(1))))))
    # Sums of squares about one of the values keep their digits when the values sit far from 0.
    origins = [t.a[0] * (t.scale == "mean" and t.b is None) for t in example.values()]

    def of_block(block: Block) -> tuple[Array, ...]:
        add = _Adder(block, codes(block), size, frequency)
        return tuple(map(add, terms(block).values(), origins))

    found = {}
    for (key, term), origin, sums in zip(example.items(), origins, rows.sum(of_block), strict=True):
        columns = zip(np.moveaxis(sums, 2, 0), origin, strict=True)
        found[key] = [_figure(term, part, shift, clustered) for part, shift in columns]
    return found


@np.errstate(all="ignore")
def _figure(term: Term, sums: Array, origin: float, clustered: bool) -> Figure:
    a, b, aa, ab, bb, weight, square = sums
    ratio = np.where(b > 0, a / b, np.nan)
    variance = np.maximum(aa - 2 * ratio * ab + ratio**2 * bb, 0.0) / b**2
    step = (1.0 if term.scale == "count" else term.jump) * square / weight / b
    n = np.where(b > 0, weight**2 / square, 0.0)
    return Figure(term.scale, ratio + origin, variance, n, b**2 / bb, step, clustered)
