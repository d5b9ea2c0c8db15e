"""Feature maps φ whose inner products are a kernel, and the landmark rows that they rest on."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeAlias, TypeVar

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.spatial.distance import pdist

from pyfairml.core.errors import InputError, listing, suggestion
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array, Indices
from pyfairml.models.facil.kernels import Custom, Kernel, Polynomial, Radial
from pyfairml.rows.block import Block
from pyfairml.rows.moments import Moments
from pyfairml.rows.rows import Rows, add

T = TypeVar("T")
#: One length scale for all columns, one for each in order or by name, or ``None`` for the default.
LengthScale: TypeAlias = float | tuple[float, ...] | Mapping[str, float] | None

_PIECE_ROWS = 1024
_MEDIAN_POINTS = 1000
_STEADY_BITS = 34
# A landmark adds nothing once the others explain all but this share of its k(x, x).
_RANK_TOLERANCE = 1e-12


def _pieces(block: Block) -> Iterator[Block]:
    """A block in runs short enough that their features take little memory."""
    for start in range(0, max(len(block), 1), _PIECE_ROWS):
        yield block.take(slice(start, start + _PIECE_ROWS))


def by_pieces(function: Callable[[Block], Array], block: Block) -> Array:
    """A function's value for each row of a block, computed a piece at a time."""
    return np.concatenate([function(piece) for piece in _pieces(block)])


def sum_of_pieces(rows: Rows, function: Callable[[Block], T]) -> T:
    """The total of a function's results, computed a piece at a time."""
    return rows.sum(lambda block: reduce(add, map(function, _pieces(block))))


@dataclass(frozen=True, eq=False)
class Scaling:
    """The columns of Z at ``at``, standardised and divided by their length scales."""

    at: Indices
    centre: Array
    sd: Array
    length_scale: Array

    @classmethod
    def of(cls, moments: Moments, at: Indices) -> "Scaling":
        """Standardise these columns, with divisor n."""
        return cls(at, moments.mean[at], np.sqrt(moments.variance[at]), np.ones(len(at)))

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.at)

    @property
    def scale(self) -> Array:
        """What each centred column is divided by."""
        return self.sd * self.length_scale

    def __call__(self, block: Block) -> Array:
        return block.columns.array(self.at, self.centre) / self.scale

    def dot(self, block: Block, coefs: Array) -> Array:
        """The features times ``coefs``, without holding them all."""
        slopes = np.zeros((block.columns.width, coefs.shape[1]))
        centre = np.zeros(block.columns.width)
        slopes[self.at], centre[self.at] = coefs / self.scale[:, None], self.centre
        return block.columns.dot(slopes, centre)

    def stretched(self, length_scale: Array | float) -> "Scaling":
        """The same columns with other length scales."""
        return replace(self, length_scale=np.ones(self.width) * length_scale)

    def rounded(self) -> "Scaling":
        """Nearly the same scaling, which does not vary with how the rows were cut into blocks."""
        sd = steady(self.sd)
        return Scaling(self.at, steady(self.centre, sd), sd, steady(self.length_scale))


@dataclass(frozen=True, eq=False)
class Nystrom:
    """φ(x) = F⁻¹k(landmarks, x), where FFᵀ is the landmarks' own kernel matrix.

    This is K_nm K_mm^(−1/2) but for a rotation, which changes no fit. It is ``complete`` if it
    kept every point that it was offered.
    """

    scaling: Scaling
    kernel: Kernel
    landmarks: Array
    factor: Array
    complete: bool

    @classmethod
    def of(cls, scaling: Scaling, kernel: Kernel, points: Array) -> "Nystrom":
        """The map on those of the points that are not, to rounding, spanned by the others."""
        what, remedy = f"A kernel on {len(points):,} landmarks", "Pass fewer, such as 1000."
        require_memory(6 * 8 * len(points) ** 2, what, remedy)
        matrix = kernel(points, points)
        size = np.sqrt(np.maximum(np.diag(matrix), 0.0))
        # The slight slope breaks ties between pivots, which rounding would break at random.
        size = np.where(size > 0, size, 1.0) * np.linspace(1.0, 1.01, len(size))
        matrix /= size
        matrix /= size[:, None]
        factor, pivots, rank, _ = lapack.dpstrf(matrix.T, _RANK_TOLERANCE, True, overwrite_a=True)
        kept = pivots[:rank] - 1
        factor = np.asfortranarray(np.tril(factor[:rank, :rank]) * size[kept, None])
        return cls(scaling.rounded(), kernel, points[kept], factor, len(kept) == len(points))

    @property
    def width(self) -> int:
        return len(self.landmarks)

    def __call__(self, block: Block) -> Array:
        between = self.kernel(self.scaling(block), self.landmarks).T
        return lapack.dtrtrs(self.factor, between, lower=True, overwrite_b=True)[0].T

    def dot(self, block: Block, coefs: Array) -> Array:
        dual = solve_triangular(self.factor, coefs, lower=True, trans="T", check_finite=False)
        return by_pieces(lambda b: self.kernel(self.scaling(b), self.landmarks) @ dual, block)


Features: TypeAlias = Scaling | Nystrom


def draw_landmarks(rows: Rows, scaling: Scaling, count: int, seed: int) -> Array:
    """Up to ``count`` distinct rows, scaled. The draw does not depend on the length scales."""
    return distinct_points(rows, scaling.stretched(1.0), count, seed, scaling.rounded()).points


def with_length_scale(
    rows: Rows, standard: Scaling, kernel: Kernel, given: LengthScale, seed: int
) -> Scaling:
    """Standardised columns of S or of X, with the length scales given or else the kernel's own."""
    if isinstance(kernel, Custom):
        kernel.check(draw_landmarks(rows, standard, 200, seed))
    if given is None and isinstance(kernel, Radial):
        given = median_distance(rows, standard, seed)
    elif given is None:
        given = standard.width**0.5 if isinstance(kernel, Polynomial) and kernel.degree > 1 else 1.0
    if isinstance(given, float | int):
        return standard.stretched(given)
    layout, of_s = rows.layout, standard.at[0] < rows.layout.q
    argument = "sensitive_length_scale" if of_s else "length_scale"
    names = layout.sensitive if of_s else layout.predictors
    if isinstance(given, Mapping):
        for name in given.keys() - set(names):
            raise InputError(
                f"{argument} names {name!r}, which is not a column.{suggestion(name, names)} "
                f"The columns are {listing(names)}."
            )
        wanted = [layout.names[j] for j in standard.at]
        if absent := [name for name in wanted if name not in given]:
            raise InputError(f"{argument} has no value for {listing(absent)}. Give each one.")
        return standard.stretched(np.array([given[name] for name in wanted]))
    if len(given) != len(names):
        raise InputError(
            f"{argument} has {len(given)} values for the {len(names)} columns {listing(names)}. "
            "Give one number, or one for each column."
        )
    return standard.stretched(np.array(given)[standard.at - (0 if of_s else layout.q)])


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
