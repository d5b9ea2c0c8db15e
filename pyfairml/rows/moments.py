"""Weighted means and covariances, gathered in one pass."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pyfairml.core.errors import InputError, listing
from pyfairml.core.types import Array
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
        """The weighted means."""
        return self.origin + self.shift

    @property
    def cov(self) -> Array:
        """The covariance matrix, with the total weight as its divisor."""
        return self.scatter / self.total

    @property
    def variance(self) -> Array:
        """The diagonal of ``cov``."""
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
        scatter = np.outer(gap, gap * (self.total * other.total / total))
        scatter += self.scatter
        scatter += other.scatter
        return Moments(total, self.origin, self.shift + gap * (other.total / total), scatter)


def moments(rows: Rows, outcome: Callable[[Block], Array]) -> Moments:
    """The moments of [S, X, outcome], where ``outcome`` gives further columns for each block."""

    def of_block(block: Block) -> Moments:
        columns, weights, values = block.columns, block.weights, outcome(block)
        d = columns.width
        with np.errstate(over="ignore", invalid="ignore"):
            extra = Moments.of(values, weights)
            gram = columns.gram(None if (weights == 1).all() else weights, columns.origin)
            shift = gram[0, 1:] / extra.total
            centred = (values - extra.origin - extra.shift) * weights[:, None]
            scatter = np.empty((d + values.shape[1],) * 2)
            scatter[:d, :d] = gram[1:, 1:] - np.outer(shift, gram[0, 1:])
            scatter[:d, d:] = columns.sums(centred, columns.origin + shift)[1:]
        scatter[d:, :d] = scatter[:d, d:].T
        scatter[d:, d:] = extra.scatter
        origin = np.concatenate([columns.origin, extra.origin])
        return Moments(extra.total, origin, np.concatenate([shift, extra.shift]), scatter)

    with np.errstate(over="ignore", invalid="ignore"):
        result = rows.sum(of_block)
    overflowed = ~np.isfinite(np.diag(result.scatter))
    if overflowed.any():
        names = rows.layout.names + rows.layout.response
        raise InputError(
            f"The values of {listing(names[j] for j in np.flatnonzero(overflowed))} are too large "
            "to square in floating point. Rescale them, or take logs."
        )
    return result
