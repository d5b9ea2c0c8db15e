"""One block of encoded rows, and the description that all blocks of a sample share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pyfairml.core.errors import InputError
from pyfairml.core.types import Array, Indices
from pyfairml.responses import Response
from pyfairml.rows.columns import Columns
from pyfairml.rows.terms import Term, level_coefficients


@dataclass(frozen=True)
class Layout:
    """The names and counts of a sample: all that is known without a pass over its rows.

    Attributes:
        sensitive: The names of the q columns of S.
        predictors: The names of the p columns of X.
        response: What y holds. It has no ``names`` in rows that were encoded without it.
        n_rows: The number of rows.
        nobs: The number of observations, which the weights sum to. Under sampling weights, which
            are rescaled to a mean of 1, it is that of rows, or of persons if each has several.
            Under frequency weights it is their total.
        repeats: The n of formulas whose coefficients depend on it (a divisor n − 1, say): the
            total of the weights as given if all are whole, else ``nobs``. Whole weights then give
            the coefficients of repeated rows under either weight type.
        frequency: Whether a row of weight w stands for w independent observations.
        has_offset: Whether blocks carry an offset.
        has_groups: Whether blocks carry cluster codes.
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
        columns: Z = [S, X], with no intercept. S is zero in rows encoded without it.
        q: The number of columns of S.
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
        """The memory that the rows take."""
        sparse, arrays = self.columns.sparse, [self.columns.dense, *self._arrays.values()]
        arrays += [] if sparse is None else [sparse.data, sparse.indices, sparse.indptr]
        return sum(array.nbytes for array in arrays)

    def __sizeof__(self) -> int:
        return self.n_bytes  # Dask places and spills data by this

    def with_offset(self, eta: Array) -> Array:
        """Add the offset, if any, to a linear predictor of shape (n, K)."""
        return eta if self.offset is None else eta + self.offset[:, None]

    def take(self, rows: Indices | slice) -> "Block":
        """Some of the rows."""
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
