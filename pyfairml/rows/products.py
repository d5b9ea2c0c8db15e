"""Estimating functions ψ, held as products of a row's columns and numbers so as to stay sparse."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy import sparse as sp

from pyfairml.core.types import Array
from pyfairml.rows.block import Block, Columns
from pyfairml.rows.rows import PerRow


@dataclass(frozen=True, eq=False)
class ScoreForm:
    """The terms (M [1, F − anchor]) ⊗ v, flattened as coefficients (D, K) are.

    Attributes:
        anchor: A number near the mean of each of the d columns of F, and 0 for a sparse one.
        matrix: M, (D, 1 + d).
        n_outputs: K, the number of columns of v.
        information: If the terms are the scores of a regression, whose residuals v are too small
            where a row has leverage: the mean of curvature · M [1, F − anchor] times its transpose.
        penalty: The curvature that a penalty adds to that.
        of_design: Whether F is the first d columns of Z.
        surplus: For survival, the mean of M [1, F − anchor] times the events less those expected.
    """

    anchor: Array
    matrix: Array
    n_outputs: int = 1
    information: Array | None = None
    penalty: Array | float = 0.0
    of_design: bool = True
    surplus: Array | None = None


@dataclass(frozen=True, eq=False)
class RowScores:
    """What ``ScoreForm`` multiplies in one block.

    Attributes:
        columns: F.
        values: v, (n, K).
        curvature: Each row's working weight in a regression.
        rest: What is added to (F − anchor) ⊗ v, (n, d, K), if a row's score has further parts.
    """

    columns: Columns
    values: Array
    curvature: Array | float = 1.0
    rest: Array | None = None

    def total(self, weights: Array) -> Array:
        """The weighted total of [1, F] ⊗ v and the rest, (1 + d, K)."""
        found = self.columns.sums(self.values * weights[:, None], np.zeros(self.columns.width))
        if self.rest is not None:
            found[1:] += np.tensordot(weights, self.rest, 1)
        return found


@dataclass(frozen=True, eq=False)
class Psi(PerRow):
    """ψ: some plain columns, then those of ``products``.

    The function gives a list: the plain columns (n, k), then the ``RowScores`` of each product.
    """

    products: tuple[ScoreForm, ...] = ()

    @classmethod
    def of(cls, terms: PerRow, *products: ScoreForm) -> "Psi":
        """With no products, the function may give the plain columns alone."""
        if isinstance(terms, Psi):
            return terms
        found = terms if products else PerRow.join(lambda _, values: [values], terms)
        return cls(found.function, found.carried, products)

    @property
    def width(self) -> int:
        """The number of columns of ψ that the products make."""
        return sum(len(part.matrix) * part.n_outputs for part in self.products)

    def places(self, n_plain: int) -> list[slice]:
        """Where each product is in ψ."""
        widths = (len(part.matrix) * part.n_outputs for part in self.products)
        return [slice(*ends) for ends in pairwise(accumulate(widths, initial=n_plain))]

    def times(self, weights: Array) -> PerRow:
        """ψ times some weights, (n, 1)."""
        n_plain, products = len(weights) - self.width, self.products
        pairs = zip(products, self.places(n_plain), strict=True)
        coefs = [part.matrix.T @ weights[at].reshape(-1, part.n_outputs) for part, at in pairs]

        def combine(block: Block, found: list[Any]) -> Array:
            total = found[0] @ weights[:n_plain]
            for part, factors, own in zip(products, found[1:], coefs, strict=True):
                linear = own[0] + factors.columns.dot(own[1:], part.anchor)
                total += np.sum(linear * factors.values, axis=1)
                total += 0.0 if factors.rest is None else np.tensordot(factors.rest, own[1:])
            return total[:, None]

        return PerRow.join(combine, self)

    def without(self, positions: Sequence[int]) -> "Psi":
        """The same, but 0 in some rows."""

        def blank(block: Block, found: list[Any]) -> list[Any]:
            kept = ~np.isin(block.positions, positions)

            def blanked(values: Any) -> Any:
                return None if values is None else (values.T * kept).T

            parts = [
                RowScores(p.columns, blanked(p.values), p.curvature * kept, blanked(p.rest))
                for p in found[1:]
            ]
            return [blanked(found[0]), *parts]

        return Psi.of(PerRow.join(blank, self), *self.products)

    def from_stored(self, values: Array) -> Array:
        """Turn the columns that ``stored`` makes, along the first axis, into those of ψ."""
        widths = [(1 + len(part.anchor)) * part.n_outputs for part in self.products]
        plain, *parts = np.split(values, len(values) - np.cumsum(widths[::-1], dtype=int)[::-1])
        mapped = [
            _thinned(product.matrix) @ part.reshape(1 + len(product.anchor), -1)
            for product, part in zip(self.products, parts, strict=True)
        ]
        return np.concatenate([plain, *(part.reshape(-1, *values.shape[1:]) for part in mapped)])


def _thinned(matrix: Array) -> Any:
    """M for a factor with hundreds of levels is little more than a diagonal."""
    return sp.csr_array(matrix) if 20 * np.count_nonzero(matrix) < matrix.size else matrix


def leading(columns: Columns, count: int) -> Columns:
    """The first columns."""
    at = columns.sparse_at
    n_sparse = 0 if at is None else int(np.searchsorted(at, count))
    dense, origin = columns.dense[:, : count - n_sparse], columns.origin[:count]
    if at is None or n_sparse == 0:
        return Columns(dense, origin)
    return Columns(dense, origin, columns.sparse[:, :n_sparse], at[:n_sparse])


def anchored(factors: RowScores, anchor: Array) -> RowScores:
    """The same, with F − anchor as its columns and an origin of 0."""
    columns, zero = factors.columns, np.zeros(len(anchor))
    if factors.rest is not None and columns.sparse is not None:
        return replace(factors, columns=Columns(columns.array(centre=anchor), zero))
    gap = (columns.origin - anchor)[columns.dense_at]
    dense = columns.dense + gap if gap.any() else columns.dense
    return replace(factors, columns=replace(columns, dense=dense, origin=zero))


def stored(plain: Array, parts: Sequence[RowScores], scales: Sequence[Array]) -> Columns:
    """The plain columns, then [1, F] ⊗ v for ``anchored`` factors, each row times its scale."""
    n_dense = sum((1 + part.columns.dense.shape[1]) * part.values.shape[1] for part in parts)
    dense, sparse, sparse_at = np.empty((len(plain), plain.shape[1] + n_dense), order="F"), [], []
    filled = width = plain.shape[1]
    dense[:, :filled] = plain
    for part, scale in zip(parts, scales, strict=True):
        columns, values = part.columns, part.values * scale[:, None]
        count = values.shape[1]
        own = dense[:, filled : filled + (1 + columns.dense.shape[1]) * count]
        own[:, :count] = values
        for k in range(count):
            np.multiply(columns.dense, values[:, k, None], out=own[:, count + k :: count])
            if part.rest is not None:
                own[:, count + k :: count] += part.rest[:, :, k] * scale[:, None]
        if columns.sparse_at is not None:
            thin = sp.csr_array(columns.sparse)
            data = thin.data[:, None] * np.repeat(values, np.diff(thin.indptr), axis=0)
            places = np.add.outer(thin.indices * count, np.arange(count))
            arrays = data.ravel(), places.ravel(), thin.indptr * count
            sparse.append(sp.csr_array(arrays, (len(plain), thin.shape[1] * count)))
            sparse_at.append(width + np.add.outer((1 + columns.sparse_at) * count, range(count)))
        filled, width = filled + own.shape[1], width + (1 + columns.width) * count
    if not sparse:
        return Columns(dense, np.zeros(width))
    return Columns(
        dense, np.zeros(width), sp.hstack(sparse, "csr"), np.concatenate(sparse_at, None)
    )
