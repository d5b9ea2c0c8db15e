"""Exact kernel ridge regression, in its n × n form.

With p the weights as shares, K̃ = √p K √p for the centred K, and ã = (K̃ + λI)⁻¹√p(y − ȳ), the fit is
f(x) = Σ √p_i ã_i k(x, x_i), less its mean.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import LinAlgError, eigh, lapack, solve_triangular

from pyfairml.core.linalg import solve_factored
from pyfairml.core.types import Array
from pyfairml.inference.leverage import left_out_share
from pyfairml.models.facil.features import Features, Nystrom, Scaling, by_pieces
from pyfairml.models.facil.kernels import Kernel
from pyfairml.models.facil.tradeoff import NOISE, Smoother, Tradeoff
from pyfairml.models.facil.tuning import Spectrum
from pyfairml.rows.block import Block, Layout

_STRIP = 128  # rows of K that stay in cache while they are worked on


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


@dataclass(frozen=True, eq=False)
class Dual(Smoother):
    """Combinations of k(x, x_i) over the training rows, with coefficients that sum to 0.

    The n × n factor is not kept: the few members that need it make it again.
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

        return partial(by_pieces, of_piece)

    @cached_property
    def trace(self) -> float:
        inverse = lapack.dtrtri(self._factor(), lower=True, overwrite_c=True)[0]
        return len(inverse) - self.lambda_ * float(np.einsum("ij,ij->", inverse, inverse))

    def as_features(self) -> Features:
        return Nystrom.of(self.scaling, self.kernel, self.points)


class Gram:
    """The exact problem on one block that holds every row. ``solve`` uses up its matrix."""

    def __init__(self, whole: Block, layout: Layout, scaling: Scaling, kernel: Kernel) -> None:
        self.whole, self.layout, self.scaling, self.kernel = whole, layout, scaling, kernel
        self.points, self.shares = scaling(whole), whole.weights / whole.weights.sum()
        self.matrix, self.means = centred_kernel(kernel, self.points, self.shares)
        self.target = self._weighted(whole.y)

    def _weighted(self, values: Array) -> Array:
        return (values - self.shares @ values) * np.sqrt(self.shares)[:, None]

    def _coefs(self, solved: Array) -> Array:
        coefs = solved * np.sqrt(self.shares)[:, None]
        return coefs - np.outer(self.shares, coefs.sum(axis=0))

    def spectrum(self) -> Spectrum:
        """What choosing λ needs."""
        values, vectors = eigh(self.matrix, driver="evd", check_finite=False)
        root = np.sqrt(self.shares)
        vectors -= np.outer(root, root @ vectors)  # leaves out the intercept's own direction
        values, rotated = np.maximum(values, 0.0), vectors.T @ self.target

        def unexplained(lambda_: float) -> Array:
            return (lambda_ / (values + lambda_)) @ rotated**2

        def left_out(grid: Array) -> Array:
            kept = grid / (values[:, None] + grid)
            part = left_out_share(self.whole.weights, self.layout) / self.shares
            slack = np.maximum((1 - part)[:, None] + part[:, None] * (vectors**2 @ kept), 1e-150)
            errors = (vectors @ (kept * y[:, None]) / slack for y in rotated.T)
            return np.sum([(error**2).sum(axis=0) for error in errors], axis=0)

        return Spectrum(values, self.layout.nobs, unexplained, left_out)

    def solve(self, lambda_: float, contrasts: Array, most: float) -> Tradeoff:
        """The fits along μ, where f has dependence ‖Cov(f, contrasts)‖², at ``most`` × Var f."""
        contrasts = self._weighted(contrasts)
        pushed = self.matrix @ contrasts
        factor = factorise(self.matrix, lambda_)
        start, solved = solve_factored(factor, self.target), solve_factored(factor, contrasts)
        inner = pushed.T @ solved
        strength, turn = np.linalg.eigh((inner + inner.T) / 2)
        # Rounding shows in d as an asymmetry of this matrix, and as negative eigenvalues.
        noise = max(np.abs(inner - inner.T).max(), -strength[0], 1e-15 * strength[-1], NOISE * most)
        kept = strength > 4 * noise
        contrasts, pushed, solved = (part @ turn[:, kept] for part in (contrasts, pushed, solved))
        return Tradeoff(
            smoother=Dual(self.scaling, self.kernel, self.points, self.shares, self.means, lambda_),
            mean=self.shares @ self.whole.y,
            start=self._coefs(start),
            explained=float((self.target * (self.target - lambda_ * start)).sum()),
            unexplained=lambda_ * (self.target * start).sum(axis=0),
            log_det=float(np.log(np.diag(factor) ** 2 / lambda_).sum()),
            directions=self._coefs(solved),
            strength=strength[kept],
            loading=pushed.T @ start,
            spread=((contrasts - lambda_ * solved) ** 2).sum(axis=0),
            overlap=contrasts.T @ pushed,
        )
