"""What the influence functions of nclm, zlm and zlrm share."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse as sp

from pyfairml.core.types import Array, Indices
from pyfairml.engines.basis import Basis
from pyfairml.inference.influence import Pieces
from pyfairml.rows.block import Block
from pyfairml.rows.columns import Columns


@dataclass(frozen=True, eq=False)
class Scores:
    """Estimating functions ψ = [(Z − anchor) e, e, further columns], which keep Z's sparsity.

    Attributes:
        basis: The coordinates of the fit.
        anchor: The mean of each column of Z that is far from 0, and 0 for the others.
        n_further: The number of further columns.
    """

    basis: Basis
    anchor: Array
    n_further: int

    @classmethod
    def of(cls, basis: Basis, variance: Array, n_further: int) -> "Scores":
        """For columns of Z with these variances."""
        far = basis.centre**2 > 1e4 * variance[: len(basis.centre)]
        return cls(basis, np.where(far, basis.centre, 0.0), n_further)

    def terms(self, block: Block, error: Array, further: Array) -> Columns:
        """ψ for a block, from e (n, 1) and the further columns."""
        columns, anchor = block.columns, self.anchor
        if columns.sparse_at is None or anchor[columns.sparse_at].any():
            dense, sparse, at = columns.array(centre=anchor), None, None
        else:
            dense = columns.dense + (columns.origin - anchor)[columns.dense_at]
            sparse, at = (sp.diags_array(error[:, 0]) @ columns.sparse).tocsr(), columns.sparse_at
        origin = np.zeros(len(anchor) + 1 + self.n_further)
        return Columns(np.hstack([dense * error, error, further]), origin, sparse, at)

    def matrices(self) -> tuple[Array, Array]:
        """The matrices that turn ψ into [1, S̃, Ũ] e, and into the further columns."""
        d = len(self.anchor)
        identity = np.eye(d + 1 + self.n_further)
        centred = identity[:d] + np.outer(self.anchor - self.basis.centre, identity[d])
        return self.basis.pull(np.vstack([identity[d], centred])), identity[d + 1 :]


def variances(matrix: Array, cov: Array) -> Array:
    """The diagonal of matrix · cov · matrixᵀ."""
    return np.maximum(np.einsum("ij,ij->i", matrix @ cov, matrix), 0.0)


def rest(variance: Array, slope: Array) -> Array:
    """The sd that is left of a variance once a standard normal with this slope is known."""
    return np.sqrt(np.maximum(variance - slope**2, 0.0))


def through_knots(at: Indices, d: Array, values: Array, spreads: Array) -> Pieces:
    """Pieces that join targets (K, m) at displacements ``d`` (K,) by straight lines.

    Where ``d`` falls back, the knots are passed over until it exceeds its earlier maximum: the
    target jumps there.
    """
    reached = np.maximum.accumulate(d)[:-1]
    k = np.flatnonzero(d[1:] > reached + 1e-7)
    slope = (values[k + 1] - values[k]) / (d[k + 1] - d[k])[:, None]
    centre = values[k] - slope * d[k, None]
    return Pieces(at, reached[k], d[k + 1], centre, slope, (spreads[k] + spreads[k + 1]) / 2)


def one_piece(
    at: Indices, low: float, high: float, centre: Array, slope: Array, variance: Array
) -> Pieces:
    """A single regime, in which the coefficients have this variance in all."""
    parts = (low, high, centre, slope, rest(variance, slope))
    low_, high_, centres, slopes, spreads = (np.array([part]) for part in parts)
    return Pieces(at, low_, high_, centres, slopes, spreads)


def union(parts: list[Pieces]) -> Pieces:
    """All the pieces of several descriptions of the same coefficients."""
    low, high, centre, slope, spread = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("low", "high", "centre", "slope", "spread")
    )
    return Pieces(parts[0].at, low, high, centre, slope, spread)
