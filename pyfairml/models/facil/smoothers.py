"""The two spaces of functions that a ridge regression with penalty λ chooses from.

Write f = φᵀω with φ centred, and A = Cov φ + λI. ``Primal`` has φ itself. ``Dual`` has only the
kernel: with p the weights as shares, it works with K̃ = √p K √p for the centred K.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import LinAlgError, lapack, solve_triangular

from pyfairml.core.types import Array
from pyfairml.models.facil.features import Features, Scaling, by_pieces
from pyfairml.models.facil.kernels import Kernel
from pyfairml.rows.block import Block

_STRIP = 128  # rows of K that stay in cache while they are worked on


@dataclass(frozen=True, eq=False)
class Primal:
    """Linear functions of features with mean ``centre``. ``factor`` is A's Cholesky factor."""

    features: Features
    centre: Array
    factor: Array
    lambda_: float

    def evaluate(self, block: Block, coefs: Array) -> Array:
        """The functions that have these coefficients, less their training means."""
        return self.features.dot(block, coefs) - self.centre @ coefs

    def leverage(self) -> Callable[[Block], Array]:
        """A function that gives φᵀA⁻¹φ for each row of a short block."""
        features = self.features

        def of_piece(piece: Block) -> Array:
            values = features(piece)
            solved = solve_triangular(self.factor, (values - self.centre).T, lower=True)
            found = (solved**2).sum(axis=0)
            if isinstance(features, Scaling):
                return found
            # What the landmarks miss keeps its prior variance, so that intervals widen far away.
            missed = features.kernel.diagonal(features.scaling(piece)) - (values**2).sum(axis=1)
            return found + np.maximum(missed, 0.0) / self.lambda_

        return of_piece

    @cached_property
    def trace(self) -> float:
        """The effective number of slopes."""
        return _trace(np.array(self.factor, order="F"), self.lambda_)


@dataclass(frozen=True, eq=False)
class Dual:
    """Combinations of k(x, x_i) over the training rows, with coefficients that sum to 0.

    Its members mean what ``Primal``'s do. Those that need the n × n factor make it again.
    """

    scaling: Scaling
    kernel: Kernel
    points: Array
    shares: Array
    means: Array
    lambda_: float

    def evaluate(self, block: Block, coefs: Array) -> Array:
        values = by_pieces(lambda b: self.kernel(self.scaling(b), self.points) @ coefs, block)
        return values - self.means @ coefs

    def _factor(self) -> Array:
        return factorise(centred_kernel(self.kernel, self.points, self.shares)[0], self.lambda_)

    def leverage(self) -> Callable[[Block], Array]:
        factor, overall = self._factor(), self.means @ self.shares

        def of_piece(piece: Block) -> Array:
            new = self.scaling(piece)
            between = self.kernel(new, self.points)
            means = between @ self.shares
            between = (between - self.means - (means - overall)[:, None]) * np.sqrt(self.shares)
            solved = solve_triangular(factor, between.T, lower=True, check_finite=False)
            own = self.kernel.diagonal(new) - 2 * means + overall
            return (own - (solved**2).sum(axis=0)) / self.lambda_

        return of_piece

    @cached_property
    def trace(self) -> float:
        return _trace(self._factor(), self.lambda_)


def _trace(factor: Array, lambda_: float) -> float:
    """tr(I − λA⁻¹), from A's lower Cholesky factor, which is overwritten."""
    inverse = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    return len(inverse) - lambda_ * float(np.einsum("ij,ij->", inverse, inverse))


def centred_kernel(kernel: Kernel, points: Array, shares: Array) -> tuple[Array, Array]:
    """K̃, and the mean of each column of the uncentred K."""
    n, root = len(points), np.sqrt(shares)
    matrix, strips = np.empty((n, n)), [slice(i, i + _STRIP) for i in range(0, n, _STRIP)]
    for strip in strips:
        matrix[strip] = kernel(points[strip], points)
    means = matrix @ shares
    for strip in strips:
        part = matrix[strip]
        part -= means
        part -= (means[strip] - means @ shares)[:, None]
        part *= root
        part *= root[strip, None]
    return matrix, means


def factorise(matrix: Array, lambda_: float) -> Array:
    """The lower Cholesky factor of K̃ + λI, written over K̃."""
    matrix[np.diag_indices_from(matrix)] += lambda_
    factor, info = lapack.dpotrf(matrix.T, lower=True, clean=True, overwrite_a=True)
    if info != 0:
        raise LinAlgError("the matrix is not positive definite")
    return factor
