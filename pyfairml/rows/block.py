"""One block of encoded rows: its columns, the layout that all blocks share, and η on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse as sp

from pyfairml.core.errors import InputError
from pyfairml.core.types import Array, Indices
from pyfairml.responses import Response
from pyfairml.rows.terms import Term, level_coefficients

SAMPLED_ROWS = 64
#: Gives a block's linear predictor η, of shape (n, K), without the offset.
Predictor: TypeAlias = Callable[["Block"], Array]


def choose_origin(values: Array) -> Array:
    """A round number near each column's middle, or 0 for a column that is near 0 already.

    It is a multiple of a power of two close to the column's spread, so whole numbers survive
    subtracting it and adding it back.
    """
    sample = values[:: max(1, len(values) // SAMPLED_ROWS)]
    if len(sample) == 0:
        return np.zeros(values.shape[1:])
    low, high = sample.min(axis=0), sample.max(axis=0)
    middle, spread = low / 2 + high / 2, high - low
    unit = np.ldexp(1.0, np.frexp(np.maximum(spread, np.abs(middle) * 2.0**-50))[1] - 2)
    return np.where(np.abs(middle) <= spread, 0.0, np.round(middle / unit) * unit)


@dataclass(frozen=True, eq=False)
class Columns:
    """A matrix Z of n rows and d columns, stored so that centring it costs nothing.

    ``dense`` holds columns less their ``origin``, a number near the mean. Products about any
    centre follow by a small correction, and keep their digits when a column sits at 1e9 ± 1.
    Indicators of factors with many levels are held in ``sparse``, with an origin of 0.

    Attributes:
        dense: The dense columns less their origin, best in Fortran order.
        origin: One number for each of the d columns.
        sparse: The other columns in CSR form, if any.
        sparse_at: The positions in Z of the sparse columns, rising. Dense ones fill the rest.
    """

    dense: Array
    origin: Array
    sparse: Any = None
    sparse_at: Indices | None = None

    @classmethod
    def of(cls, values: Array) -> "Columns":
        """Store a copy of a dense matrix."""
        origin = choose_origin(values)
        return cls(np.subtract(values, origin, order="F"), origin)

    @classmethod
    def stack(cls, parts: Sequence["Columns"], in_place: bool = False) -> "Columns":
        """Join blocks, one under another. ``in_place``, they are views of the whole already."""
        first, start = parts[0], 0
        shape = sum(map(len, parts)), first.dense.shape[1]
        dense: Any = first.dense.base if in_place else np.empty(shape, order="F")
        for part in () if in_place else parts:
            shift = (part.origin - first.origin)[first.dense_at]
            np.add(part.dense, shift, out=dense[start : start + len(part)])
            start += len(part)
        if first.sparse is None:
            return replace(first, dense=dense)
        return replace(first, dense=dense, sparse=sp.vstack([p.sparse for p in parts], "csr"))

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def width(self) -> int:
        return len(self.origin)

    @property
    def dense_at(self) -> Indices | slice:
        """The positions in Z of the dense columns."""
        if self.sparse_at is None:
            return slice(None)
        return np.delete(np.arange(self.width), self.sparse_at)

    def take(self, rows: Indices | slice) -> "Columns":
        dense = self.dense[rows] if isinstance(rows, slice) else self.dense.T.take(rows, axis=1).T
        return replace(self, dense=dense, sparse=None if self.sparse is None else self.sparse[rows])

    def array(self, which: Indices | slice = slice(None), centre: Array | float = 0.0) -> Array:
        """A dense copy of the chosen columns, less their ``centre``."""
        shift = self.origin[which] - centre
        if self.sparse_at is None:
            return self.dense[:, which] + shift
        wanted = np.arange(self.width)[which]
        is_sparse = np.isin(wanted, self.sparse_at)
        sparse_before = np.searchsorted(self.sparse_at, wanted)
        values = np.empty((len(self), len(wanted)), order="F")
        values[:, ~is_sparse] = self.dense[:, (wanted - sparse_before)[~is_sparse]]
        values[:, is_sparse] = self.sparse[:, sparse_before[is_sparse]].toarray()
        return values + shift

    def dot(self, slopes: Array, centre: Array) -> Array:
        """(Z − centre) @ slopes, for slopes of shape (d, k)."""
        product = self.dense @ slopes[self.dense_at]
        if self.sparse is not None:
            product += self.sparse @ slopes[self.sparse_at]
        product += (self.origin - centre) @ slopes
        return product

    def sums(self, values: Any, centre: Array) -> Array:
        """[1, Z − centre]ᵀ @ values, for values of shape (n, k), which may be sparse."""
        result = np.empty((1 + self.width, values.shape[1]))
        result[0] = values.sum(axis=0)
        result[1:][self.dense_at] = self.dense.T @ values
        if self.sparse is not None:
            thin = self.sparse.T @ values
            result[1:][self.sparse_at] = thin.toarray() if sp.issparse(thin) else thin
        result[1:] += (self.origin - centre)[:, None] * result[0]
        return result

    def square(self, weights: Array | None) -> Array:
        """(Z − origin)ᵀ diag(weights) (Z − origin), for weights that are not negative."""
        scaled = self.dense if weights is None else self.dense * np.sqrt(weights)[:, None]
        if self.sparse_at is None:
            return scaled.T @ scaled  # numpy sees the symmetry and calls syrk
        dense_at, sparse_at = np.arange(self.width)[self.dense_at], self.sparse_at
        thin = self.sparse if weights is None else sp.diags_array(np.sqrt(weights)) @ self.sparse
        result, mixed = np.empty((self.width, self.width)), thin.T @ scaled
        result[np.ix_(dense_at, dense_at)] = scaled.T @ scaled
        result[np.ix_(sparse_at, dense_at)] = mixed
        result[np.ix_(dense_at, sparse_at)] = mixed.T
        result[np.ix_(sparse_at, sparse_at)] = (thin.T @ thin).toarray()
        return result

    def gram(self, weights: Array | None, centre: Array) -> Array:
        """[1, Z − centre]ᵀ diag(weights) [1, Z − centre]."""
        column = np.ones((len(self), 1)) if weights is None else weights[:, None]
        found = self.sums(column, self.origin)[:, 0]
        result, total, sums = np.empty((1 + self.width, 1 + self.width)), found[0], found[1:]
        result[1:, 1:] = self.square(weights)
        shift = self.origin - centre
        if shift.any():
            half = shift[:, None] * (sums + total * shift / 2)
            result[1:, 1:] += half + half.T
        result[0, 0] = total
        result[0, 1:] = result[1:, 0] = sums + total * shift
        return result


@dataclass(frozen=True)
class Layout:
    """The names and counts of a sample: all that is known without a pass over its rows.

    Attributes:
        response: What y holds. It has no ``names`` in rows that were encoded without it.
        nobs: The number of observations, which the weights sum to. Under sampling weights, which
            are rescaled to a mean of 1, it is that of rows, or of persons if each has several.
            Under frequency weights it is their total.
        repeats: The n of formulas whose coefficients depend on it (a divisor n − 1, say): the
            total of the weights as given if all are whole, else ``nobs``. Whole weights then give
            the coefficients of repeated rows under either weight type.
        frequency: Whether a row of weight w stands for w independent observations.
        terms: The terms of S and then of X. A layout with other columns loses those that moved.
    """

    sensitive: tuple[str, ...]
    predictors: tuple[str, ...]
    response: Response
    n_rows: int
    nobs: float
    repeats: float
    frequency: bool = False
    has_offset: bool = False
    has_groups: bool = False
    terms: tuple[Term, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        names = self.names
        object.__setattr__(self, "terms", tuple(t for t in self.terms if names[t.at] == t.names))

    @property
    def q(self) -> int:
        """The number of sensitive columns."""
        return len(self.sensitive)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the columns of Z = [S, X]."""
        return self.sensitive + self.predictors

    def resized(self, n_rows: int, nobs: float) -> "Layout":
        """The layout of other rows of the same kind, whose weights sum to ``nobs``."""
        return replace(self, n_rows=n_rows, nobs=nobs, repeats=self.repeats * nobs / self.nobs)

    def level_coefficients(self, term: Term, values: Array) -> Array | None:
        """The coefficients on [1, Z] of the function that is ``values[l]`` at a term's level l.

        ``values`` may have several columns: the identity gives every level's indicator. The
        result is None if the columns cannot tell all the levels apart.
        """
        return level_coefficients(self.terms, term, values)


@dataclass(frozen=True, eq=False)
class Block:
    """Complete, finite rows. Nothing writes to a block's arrays.

    Attributes:
        y: The response, always two-dimensional, as its ``Response`` encodes it. It is (n, 0) in
            rows encoded for prediction.
        columns: Z = [S, X], with no intercept. S has ``q`` columns, zero if it was not read.
        weights: Positive weights, (n,).
        offset: The offset plus the log of the exposure, (n,), if there is either.
        groups: A whole-number code for each row's cluster, (n,), if there are clusters.
        extra: Further columns that a pass needs, (n, k), as from ``Sample.group_columns``.
        positions: Each row's place among the rows of its sample, (n,), however those are
            partitioned, sorted or filtered.
        codes: The level of each factor, (n, f), which ``Term.codes`` reads.
    """

    y: Array
    columns: Columns
    q: int
    weights: Array
    offset: Array | None = None
    groups: Any = None
    extra: Array | None = None
    positions: Any = None
    codes: Any = None

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def S(self) -> Array:
        """A dense copy of the sensitive columns."""
        return self.columns.array(slice(self.q))

    @property
    def X(self) -> Array:
        """A dense copy of the predictors."""
        return self.columns.array(slice(self.q, None))

    @property
    def keys(self) -> Any:
        """What ``uniform`` draws by: each row's cluster if it has one, else its position."""
        return require_positions(self.positions) if self.groups is None else self.groups

    @property
    def _arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @property
    def n_bytes(self) -> int:
        sparse, arrays = self.columns.sparse, [self.columns.dense, *self._arrays.values()]
        arrays += [] if sparse is None else [sparse.data, sparse.indices, sparse.indptr]
        return sum(array.nbytes for array in arrays)

    def __sizeof__(self) -> int:
        return self.n_bytes  # Dask places and spills data by this

    def with_offset(self, eta: Array) -> Array:
        """Add the offset, if any, to a linear predictor of shape (n, K)."""
        return eta if self.offset is None else eta + self.offset[:, None]

    def take(self, rows: Indices | slice) -> "Block":
        taken = {name: array[rows] for name, array in self._arrays.items()}
        return Block(columns=self.columns.take(rows), q=self.q, **taken)

    @staticmethod
    def stack(blocks: Sequence["Block"], in_place: bool = False) -> "Block":
        """Join blocks as ``Columns.stack`` does. They keep the arrays that all of them have."""
        if len(blocks) == 1:
            return blocks[0]
        arrays = {name: [getattr(block, name) for block in blocks] for name in blocks[0]._arrays}
        joined: dict[str, Any] = {
            name: None if any(part is None for part in parts) else np.concatenate(parts)
            for name, parts in arrays.items()
        }
        return replace(
            blocks[0], columns=Columns.stack([b.columns for b in blocks], in_place), **joined
        )


def require_positions(positions: Any) -> Any:
    """Refuse rows that have no positions, as when their order changes between readings."""
    if positions is None:
        raise InputError(
            "This needs to know each row again, but the rows of a partition come in another order "
            "each time that they are read, as after a merge or a shuffle. Call persist() on the "
            "Dask frame, or write it to Parquet, and fit again."
        )
    return positions


def uniform(keys: Any, seed: int | Sequence[int]) -> Array:
    """A uniform draw in [0, 1) for each whole number, which depends on it and the seed alone.

    It is the SplitMix64 generator at the key's step, so any block can draw its own rows' values.
    """
    start, step = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    bits = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + start
    bits = (bits ^ (bits >> 30) ^ step) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> 31)) >> 11) * 2.0**-53


@dataclass(frozen=True, eq=False)
class Linear:
    """η = c + (Z − centre)γ, where ``coefs`` stacks c on γ and has one column for each of K."""

    centre: Array
    coefs: Array

    def __call__(self, block: Block) -> Array:
        eta = block.columns.dot(self.coefs[1:], self.centre)
        eta += self.coefs[0]
        return eta

    def uncentred(self) -> Array:
        """The same function as an intercept and slopes on Z itself."""
        return np.vstack([self.coefs[0] - self.centre @ self.coefs[1:], self.coefs[1:]])


def constant(value: Array) -> Predictor:
    """The predictor that gives every row the same K values."""
    return lambda block: np.broadcast_to(value, (len(block), len(value)))
