"""One block of encoded rows, and the description that all blocks of a sample share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyfairml.core.types import Array, Indices, ResponseKind
from pyfairml.rows.columns import Columns


@dataclass(frozen=True)
class Layout:
    """The names and counts of a sample: all that is known without a pass over its rows.

    Attributes:
        sensitive: The names of the q columns of S.
        predictors: The names of the p columns of X.
        response: The name of each column of y; for classes, of each level.
        n_rows: The number of rows.
        nobs: The number of observations, which the weights sum to: ``n_rows`` under sampling
            weights (they are rescaled to a mean of 1), and their total under frequency weights.
        repeats: The n of formulas whose coefficients depend on it (a divisor n − 1, say): the
            total of the weights as given if all are whole, else ``nobs``. Whole weights then give
            the coefficients of repeated rows under either weight type.
        frequency: Whether a row of weight w stands for w independent observations.
        has_offset: Whether blocks carry an offset.
        has_groups: Whether blocks carry cluster codes.
        kind: The kind of the response; ``"any"`` for rows that were made from bare arrays.
    """

    sensitive: tuple[str, ...]
    predictors: tuple[str, ...]
    response: tuple[str, ...]
    n_rows: int
    nobs: float
    repeats: float
    frequency: bool = False
    has_offset: bool = False
    has_groups: bool = False
    kind: ResponseKind = "any"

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


@dataclass(frozen=True, eq=False)
class Block:
    """Complete, finite rows. Nothing writes to a block's arrays.

    Attributes:
        y: The response, always two-dimensional: numbers (n, m); a binary one as 0/1 (n, 1);
            classes as indicators (n, K); survival as time and 0/1 status (n, 2). It is (n, 0) in
            rows encoded for prediction.
        columns: Z = [S, X], with no intercept. S is zero in rows encoded without it.
        q: The number of columns of S.
        weights: Positive weights, (n,).
        offset: The offset plus the log of the exposure, (n,), if there is either.
        groups: A whole-number code for each row's cluster, (n,), if there are clusters.
        beside: Columns of the table that ``Sample.beside`` was asked for, (n, k).
    """

    y: Array
    columns: Columns
    q: int
    weights: Array
    offset: Array | None = None
    groups: Any = None
    beside: Array | None = None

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
    def n_bytes(self) -> int:
        """The memory that the rows take."""
        sparse = self.columns.sparse
        arrays = [self.y, self.columns.dense, self.weights, self.offset, self.groups, self.beside]
        arrays += [] if sparse is None else [sparse.data, sparse.indices, sparse.indptr]
        return sum(array.nbytes for array in arrays if array is not None)

    def __sizeof__(self) -> int:
        return self.n_bytes  # Dask places and spills data by this

    def with_offset(self, eta: Array) -> Array:
        """Add the offset, if any, to a linear predictor of shape (n, K)."""
        return eta if self.offset is None else eta + self.offset[:, None]

    def take(self, rows: Indices | slice) -> "Block":
        """Some of the rows."""
        return Block(
            self.y[rows],
            self.columns.take(rows),
            self.q,
            self.weights[rows],
            None if self.offset is None else self.offset[rows],
            None if self.groups is None else self.groups[rows],
            None if self.beside is None else self.beside[rows],
        )

    @staticmethod
    def stack(blocks: Sequence["Block"]) -> "Block":
        """Join blocks, one under another."""
        first = blocks[0]
        if len(blocks) == 1:
            return first
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(block, name) for block in blocks])
            for name in ("y", "weights", "offset", "groups", "beside")
            if getattr(first, name) is not None
        }
        return replace(first, columns=Columns.stack([b.columns for b in blocks]), **joined)
