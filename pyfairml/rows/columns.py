"""The encoded columns of one block of rows, and the products that solvers need of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse as sp

from pyfairml.core.types import Array, Indices

SAMPLED_ROWS = 64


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
        """The number of columns, d."""
        return len(self.origin)

    @property
    def dense_at(self) -> Indices | slice:
        """The positions in Z of the dense columns."""
        if self.sparse_at is None:
            return slice(None)
        return np.delete(np.arange(self.width), self.sparse_at)

    def take(self, rows: Indices | slice) -> "Columns":
        """Some of the rows."""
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

    def gram(self, weights: Array | None, centre: Array) -> Array:
        """[1, Z − centre]ᵀ diag(weights) [1, Z − centre], for weights that are not negative."""
        root = np.ones(len(self)) if weights is None else np.sqrt(weights)
        scaled = self.dense if weights is None else self.dense * root[:, None]
        result = np.empty((1 + self.width, 1 + self.width))
        inner, total, sums = result[1:, 1:], root @ root, np.empty(self.width)
        sums[self.dense_at] = root @ scaled
        if self.sparse_at is None:
            inner[...] = scaled.T @ scaled  # numpy sees the symmetry and calls syrk
        else:
            dense_at, sparse_at = np.arange(self.width)[self.dense_at], self.sparse_at
            thin = sp.diags_array(root) @ self.sparse
            sums[sparse_at] = thin.T @ root
            mixed = thin.T @ scaled
            inner[np.ix_(dense_at, dense_at)] = scaled.T @ scaled
            inner[np.ix_(sparse_at, dense_at)] = mixed
            inner[np.ix_(dense_at, sparse_at)] = mixed.T
            inner[np.ix_(sparse_at, sparse_at)] = (thin.T @ thin).toarray()
        shift = self.origin - centre
        if shift.any():
            half = shift[:, None] * (sums + total * shift / 2)
            inner += half
            inner += half.T
        result[0, 0] = total
        result[0, 1:] = result[1:, 0] = sums + total * shift
        return result
