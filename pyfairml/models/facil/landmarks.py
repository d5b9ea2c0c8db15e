"""Choosing a few rows of a sample, by rules that do not depend on how it is cut into blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from pyfairml.core.types import Array, Indices
from pyfairml.rows.block import Block
from pyfairml.rows.rows import Rows

_MEDIAN_POINTS = 1000
_STEADY_BITS = 34


def steady(values: Array, size: Array | None = None) -> Array:
    """The values, rounded to about ten digits of ``size``, or of their own.

    The last digits of a mean or an sd depend on the order of summation, and the factor of a kernel
    matrix can magnify them 1e11 times. Landmarks scaled by steady numbers are the same to the bit.
    """
    exponent = np.frexp(values if size is None else size)[1] - _STEADY_BITS
    return np.ldexp(np.rint(np.ldexp(values, -exponent)), exponent)


@dataclass(frozen=True, eq=False)
class Distinct:
    """The distinct points with the ``most`` smallest hashes, each with its total weight."""

    most: int
    hashes: Any
    points: Array
    weights: Array

    @classmethod
    def of(cls, most: int, hashes: Any, points: Array, weights: Array) -> "Distinct":
        """Merge equal points, and keep the first ``most``."""
        unique, first, which = np.unique(hashes, return_index=True, return_inverse=True)
        totals = np.bincount(which, weights)[:most].astype(float)
        return cls(most, unique[:most], points[first[:most]], totals)

    def __add__(self, other: "Distinct") -> "Distinct":
        parts = ([part.hashes, part.points, part.weights] for part in (self, other))
        return Distinct.of(self.most, *map(np.concatenate, zip(*parts, strict=True)))


def distinct_points(
    rows: Rows,
    points: Callable[[Block], Array],
    most: int,
    seed: int = 0,
    kept: Callable[[Block], Array] | None = None,
) -> Distinct:
    """A random sample of the distinct values of ``points``, which must be standardised.

    The draw is by a seeded hash of the values. It is therefore the same in any order of the rows,
    in any units, and whether a row is repeated or weighted. ``kept`` gives the values to
    return for the rows drawn, if not those of ``points``.
    """

    def of_block(block: Block) -> Distinct:
        hashes = _hash(points(block), seed)
        return Distinct.of(most, hashes, (kept or points)(block), block.weights)

    return rows.sum(of_block)


def _hash(points: Array, seed: int) -> Any:
    salts: Any = np.random.default_rng(seed).integers(2**64, size=points.shape[1], dtype=np.uint64)
    hashes = np.zeros(len(points), dtype=np.uint64)
    for column, salt in zip(points.T, salts, strict=True):
        # Rounding to 2⁻²⁴ of an sd hides the last digits, which vary with the order of summation.
        hashes += np.rint(column * 2.0**24).astype(np.int64).view(np.uint64) + salt
        for _ in range(2):
            hashes *= np.uint64(0x9E3779B97F4A7C15)
            hashes ^= hashes >> np.uint64(32)
    return hashes


def points_at(rows: Rows, points: Callable[[Block], Array], positions: Indices) -> Array:
    """The values of ``points`` at these rising row positions."""

    def of_block(block: Block, start: Array) -> Array:
        inside = positions[(positions >= start) & (positions < start + len(block))]
        return points(block.take(inside - int(start)))

    return np.vstack(list(rows.each(of_block, rows.scan(lambda block: np.array(len(block))))))


def median_distance(rows: Rows, points: Callable[[Block], Array], seed: int = 0) -> float:
    """The weighted median distance between rows that differ, among up to 1,000 of them."""
    sample = distinct_points(rows, points, _MEDIAN_POINTS, seed)
    distances, weights = pdist(sample.points), sample.weights
    if len(weights) < 2:
        return 1.0
    order = np.argsort(distances)
    running = np.cumsum(np.outer(weights, weights)[np.triu_indices(len(weights), 1)][order])
    # Where half the weight falls between two distances, take their mean, as a plain median does.
    middle = np.searchsorted(running, running[-1] * (0.5 + np.array([-1e-10, 1e-10])))
    return float(distances[order[middle]].mean())
