"""Weighted means and covariances, gathered in one pass."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pyfairml.core.errors import InputError, listing
from pyfairml.core.types import Array, Indices
from pyfairml.rows.block import Block
from pyfairml.rows.rows import Rows


@dataclass(frozen=True, eq=False)
class Moments:
    """The total weight, the means and the centred cross-products of some columns.

    A mean is held as ``origin + shift`` so that joining blocks loses no digits far from zero.
    """

    total: float
    origin: Array
    shift: Array
    scatter: Array

    @property
    def mean(self) -> Array:
        return self.origin + self.shift

    @property
    def cov(self) -> Array:
        """The covariance matrix, with the total weight as its divisor."""
        return self.scatter / self.total

    @property
    def variance(self) -> Array:
        return np.maximum(np.diag(self.scatter), 0.0) / self.total

    @classmethod
    def of(cls, values: Array, weights: Array) -> "Moments":
        """The moments of the columns of one dense matrix."""
        total = float(weights.sum())
        shift = weights @ (values - values[0]) / total
        scaled = (values - values[0] - shift) * np.sqrt(weights)[:, None]
        return cls(total, values[0].copy(), shift, scaled.T @ scaled)

    def __add__(self, other: "Moments") -> "Moments":
        total = self.total + other.total
        gap = (other.origin - self.origin) + (other.shift - self.shift)
        scatter = gap[:, None] * (gap * (self.total * other.total / total))
        scatter += self.scatter
        scatter += other.scatter
        return Moments(total, self.origin, self.shift + gap * (other.total / total), scatter)

    def take(self, at: Indices) -> "Moments":
        """The moments of some of the columns."""
        return Moments(self.total, self.origin[at], self.shift[at], self.scatter[np.ix_(at, at)])

    def scaled(self, factor: float) -> "Moments":
        """The moments under weights that are all ``factor`` times as large."""
        return replace(self, total=self.total * factor, scatter=self.scatter * factor)


def block_moments(block: Block, values: Array, with_square: bool = True) -> Moments:
    """The moments of [S, X, values] in one block, perhaps less the product of Z with itself."""
    columns, weights, d = block.columns, block.weights, block.columns.width
    total, is_weighted = float(weights.sum()), bool((weights != 1).any())
    centred = np.ones((len(block), 1 + values.shape[1]), order="F")
    np.subtract(values, values[0], out=centred[:, 1:])
    mean = weights @ centred[:, 1:] / total
    centred[:, 1:] -= mean
    weighted = centred * weights[:, None] if is_weighted else centred
    scatter = np.zeros((d + values.shape[1],) * 2)
    if with_square:
        scatter[:d, :d] = columns.square(weights if is_weighted else None)
    sums = columns.sums(weighted, columns.origin)
    shift = sums[1:, 0] / total
    scatter[:d, :d] -= shift[:, None] * sums[1:, 0]
    scatter[:d, d:] = sums[1:, 1:] - shift[:, None] * sums[0, 1:]
    scatter[d:, :d] = scatter[:d, d:].T
    scatter[d:, d:] = weighted[:, 1:].T @ centred[:, 1:]
    return Moments(total, np.append(columns.origin, values[0]), np.append(shift, mean), scatter)


def moments(rows: Rows, outcome: Callable[[Block], Array] | None = None) -> Moments:
    """The moments of [S, X, y], or with the columns that ``outcome`` gives in place of y.

    Those of [S, X, y] are found once for any rows, and come with the rows of a training sample.
    Another outcome then takes a pass, but not the product of Z with itself.
    """
    d = len(rows.layout.names)
    with np.errstate(over="ignore", invalid="ignore"):
        if rows.known_moments is None:
            rows.known_moments = rows.sum(lambda block: block_moments(block, block.y))
        result: Moments = rows.known_moments
        if outcome is not None:
            result = rows.sum(lambda block: block_moments(block, outcome(block), False))
            result.scatter[:d, :d] = rows.known_moments.scatter[:d, :d]
    overflowed = ~np.isfinite(np.diag(result.scatter))
    if overflowed.any():
        names = (*rows.layout.names, *[rows.layout.response.label] * (len(overflowed) - d))
        wrong = dict.fromkeys(names[j] for j in np.flatnonzero(overflowed))
        raise InputError(
            f"The values of {listing(wrong)} are too large to square in floating point. Rescale "
            "them, or take logs."
        )
    return result
