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


def block_moments(block: Block, values: Array) -> Moments:
    """The moments of [S, X, values] in one block. The caller decides what overflow does."""
    columns, weights, d = block.columns, block.weights, block.columns.width
    total, is_weighted = float(weights.sum()), bool((weights != 1).any())
    centred = values - values[0]
    mean = weights @ centred / total
    centred -= mean
    weighted = centred * weights[:, None] if is_weighted else centred
    gram = columns.gram(weights if is_weighted else None, columns.origin)
    shift = gram[0, 1:] / total
    scatter = np.empty((d + values.shape[1],) * 2)
    np.subtract(gram[1:, 1:], shift[:, None] * gram[0, 1:], out=scatter[:d, :d])
    scatter[:d, d:] = columns.sums(weighted, columns.origin + shift)[1:]
    scatter[d:, :d] = scatter[:d, d:].T
    scatter[d:, d:] = weighted.T @ centred
    origin = np.concatenate([columns.origin, values[0]])
    return Moments(total, origin, np.concatenate([shift, mean]), scatter)


def moments(rows: Rows, outcome: Callable[[Block], Array] | None = None) -> Moments:
    """The moments of [S, X, y], or with the columns that ``outcome`` gives in place of y.

    Those of [S, X, y] are found once for any rows, and come with the rows of a training sample.
    Another outcome then takes a pass, but not the product of Z with itself.
    """
    d = len(rows.layout.names)
    with np.errstate(over="ignore", invalid="ignore"):
        if rows.known_moments is None:
            result = _first_moments(rows, outcome, d)
        elif outcome is None:
            result = rows.known_moments
        else:
            result = _with_outcome(rows, outcome, rows.known_moments.take(np.arange(d)))
    overflowed = ~np.isfinite(np.diag(result.scatter))
    if overflowed.any():
        names = (*rows.layout.names, *[rows.layout.response.label] * (len(overflowed) - d))
        wrong = dict.fromkeys(names[j] for j in np.flatnonzero(overflowed))
        raise InputError(
            f"The values of {listing(wrong)} are too large to square in floating point. Rescale "
            "them, or take logs."
        )
    return result


def _first_moments(rows: Rows, outcome: Callable[[Block], Array] | None, d: int) -> Moments:
    def of_block(block: Block) -> tuple[Moments, set[int]]:
        values = block.y if outcome is None else np.column_stack([block.y, outcome(block)])
        return block_moments(block, values), {block.y.shape[1]}

    found, (m,) = rows.sum(of_block)
    rows.known_moments = found.take(np.arange(d + m))
    if outcome is None:
        return found
    return found.take(np.delete(np.arange(len(found.origin)), slice(d, d + m)))


def _with_outcome(rows: Rows, outcome: Callable[[Block], Array], known: Moments) -> Moments:
    """Add an outcome to the known moments of Z."""
    origin, shift = known.origin, known.shift

    def of_block(block: Block) -> _Cross:
        values, weights = outcome(block), block.weights[:, None]
        own = Moments.of(values, block.weights)
        centred = np.column_stack([np.ones(len(block)), values - own.origin - own.shift])
        sums = block.columns.sums(centred * weights, origin)
        sums = sums[1:] - np.outer(shift, sums[0])
        return _Cross(own, sums[:, 0], sums[:, 1:])

    found = rows.sum(of_block)
    own, cross = found.outcome, found.cross
    scatter = np.block([[known.scatter, cross], [cross.T, own.scatter]])
    return Moments(known.total, np.append(origin, own.origin), np.append(shift, own.shift), scatter)


@dataclass(frozen=True, eq=False)
class _Cross:
    """An outcome's moments in some rows, Σw(Z − μ), and Σw(Z − μ)(outcome − its mean there)."""

    outcome: Moments
    sums: Array
    cross: Array

    def __add__(self, other: "_Cross") -> "_Cross":
        both, cross = self.outcome + other.outcome, self.cross + other.cross
        for part in (self, other):
            gap = (part.outcome.origin - both.origin) + (part.outcome.shift - both.shift)
            cross += np.outer(part.sums, gap)
        return _Cross(both, self.sums + other.sums, cross)
