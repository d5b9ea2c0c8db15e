"""What a row's or a cluster's score would be in the fit that leaves it out.

With H the information and H_g one unit's part of it, that is (I − H_g H⁻¹)⁻¹ times its own score,
exactly so in least squares. For a row it is the score over 1 − h, where h is the row's leverage.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse as sp
from scipy.linalg import blas, block_diag, solve_triangular

from pyfairml.core.linalg import cholesky, independent, regression, share
from pyfairml.core.types import Array, Indices
from pyfairml.rows.block import Layout
from pyfairml.rows.columns import Columns
from pyfairml.rows.moments import Moments
from pyfairml.rows.products import Products

#: No leverage counts as more than this.
MOST_LEVERAGE = 1 - 1e-9
_TOLERANCE = 1e-5
_MOST_STEPS = 40


def left_out_share(weights: Array, layout: Layout) -> Array:
    """The share of the total weight that leaves with one observation of each row."""
    return (np.minimum(weights, 1.0) if layout.frequency else weights) / layout.nobs


def inverse_factor(matrix: Array) -> Array:
    """An R with RᵀMR = I, which leaves out the columns of M that add nothing."""
    kept = np.flatnonzero(np.diag(matrix) > 0)
    kept = kept[independent(matrix[np.ix_(kept, kept)])]
    found = np.zeros((len(matrix), len(kept)))
    found[kept] = solve_triangular(
        cholesky(matrix[np.ix_(kept, kept)]), np.eye(len(kept)), lower=True
    ).T
    return found


def in_coordinates(product: Products, found: Moments, directions: Array) -> tuple[Array, Array]:
    """Functions of [1, Z − mean] as coefficients of a regression on Z's first columns.

    Also gives the mean cross-products of what that regression leaves of them.
    """
    d, size = len(product.anchor), len(directions) - 1
    gram, matrix = block_diag(1.0, found.cov[:size, :size]), product.matrix.copy()
    matrix[:, 0] += matrix[:, 1:] @ (found.mean[:d] - product.anchor)
    pushed = gram @ directions
    cross = matrix @ pushed[: 1 + d]
    coefs = regression(matrix @ gram[: 1 + d, : 1 + d] @ matrix.T, cross)
    return coefs, directions.T @ pushed - coefs.T @ cross


class Hat:
    """The hat matrix of a regression, without the directions that one unit alone determines.

    Attributes:
        factor: R, with H⁻¹ = RRᵀ on [1, F − anchor].
    """

    def __init__(self, product: Products, lone: tuple[Moments, Array] | None = None) -> None:
        assert product.information is not None
        information = product.information + product.penalty
        factor = inverse_factor(information)
        if lone is not None and product.of_design and lone[1].size:
            coefs, left = in_coordinates(product, *lone)
            sizes, axes = np.linalg.eigh(left)
            inside = factor.T @ information @ coefs @ axes[:, sizes < 1e-7]
            factor = factor @ np.linalg.qr(inside, "complete")[0][:, inside.shape[1] :]
        self.factor: Array = product.matrix.T @ factor

    @cached_property
    def _inverse(self) -> Array:
        return self.factor @ self.factor.T

    @cached_property
    def _triangle(self) -> Array:
        """A triangular T with H⁻¹ = TᵀT, which halves the work of a product."""
        found = np.zeros((len(self.factor),) * 2, order="F")
        found[: self.factor.shape[1]] = np.linalg.qr(self.factor.T, "r")
        return found

    def diagonal(self, columns: Columns) -> Array:
        """[1, F] H⁻¹ [1, F]ᵀ for each row, where F is already less its anchor."""
        dense = np.empty((len(columns), 1 + columns.dense.shape[1]), order="F")
        dense[:, 0], dense[:, 1:] = 1.0, columns.dense
        if columns.sparse_at is None:
            turned = blas.dtrmm(1.0, self._triangle, dense, side=1, trans_a=1, overwrite_b=1)
            return np.einsum("ij,ij->i", turned, turned)
        inverse, thin, at = self._inverse, sp.csr_array(columns.sparse), 1 + columns.sparse_at
        full = np.delete(np.arange(len(inverse)), at)
        pushed = dense @ inverse[np.ix_(full, full)] + 2 * (thin @ inverse[np.ix_(at, full)])
        found, counts = np.einsum("ij,ij->i", pushed, dense), np.diff(thin.indptr)
        for a, b in zip(*np.triu_indices(counts.max(initial=0)), strict=True):
            rows = np.flatnonzero(counts > b)
            i, j = thin.indptr[rows] + a, thin.indptr[rows] + b
            pair = thin.data[i] * thin.data[j] * inverse[at[thin.indices[i]], at[thin.indices[j]]]
            found[rows] += pair if a == b else 2 * pair
        return found


def row_by_row(columns: Columns, coefs: Array, which: Indices) -> Array:
    """[1, F] times each row's own coefficients, ``coefs[which]``, of shape (1 + d, K)."""
    slopes = coefs[:, 1:]
    found = coefs[which, 0]
    found += np.einsum("id,idk->ik", columns.dense, slopes[:, columns.dense_at][which])
    if columns.sparse_at is not None:
        thin = sp.coo_array(columns.sparse)
        parts = thin.data[:, None] * slopes[which[thin.row], columns.sparse_at[thin.col]]
        np.add.at(found, thin.row, parts)
    return found


def left_out(scores: Array, factor: Array, own: Callable[[Array], Array]) -> Array:
    """(I − H_g H⁻¹)⁻¹ times each cluster's score, by conjugate gradients on all at once.

    H⁻¹ is ``factor`` times its transpose. ``own`` multiplies a vector for each cluster by that
    cluster's H_g, in one pass, so no H_g is ever held.
    """
    found, residual = scores.copy(), scores @ factor
    direction, size = residual.copy(), np.sum(residual**2, axis=1)
    enough = _TOLERANCE**2 * size.sum()
    for _ in range(_MOST_STEPS):
        if not size.sum() > enough:
            break
        pushed = MOST_LEVERAGE * own(direction @ factor.T)
        image = direction - pushed @ factor
        step = share(size, np.sum(direction * image, axis=1))[:, None]
        found += step * pushed
        residual -= step * image
        size, last = np.sum(residual**2, axis=1), size
        direction = residual + share(size, last)[:, None] * direction
    return found
