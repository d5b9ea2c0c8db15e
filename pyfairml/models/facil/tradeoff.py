"""Every fit from μ = 0 to μ = ∞, as a low-rank update of one ridge regression.

The objective is (1/n)‖y − b − f‖² + λ‖f‖² + μ‖Cᵀω‖², where f = φᵀω. With A = Cov φ + λI,
CᵀA⁻¹C = V diag(d) Vᵀ and u = VᵀCᵀω₀, Woodbury's identity gives

    ω(μ) = ω₀ − A⁻¹CV diag(μ / (1 + μd)) u,      dependence(μ) = Σ u² / (1 + μd)².
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import brentq

from pyfairml.core.linalg import cholesky, solve_factored
from pyfairml.core.types import Array
from pyfairml.fairness.value import NO_UNFAIRNESS
from pyfairml.models.facil.dependence import Covariances
from pyfairml.models.facil.features import Scaling, by_pieces
from pyfairml.models.facil.kernels import Kernel
from pyfairml.models.facil.smoothers import Dual, Primal, centred_kernel, factorise
from pyfairml.rows.block import Block, Predictor

#: A dependence under this share of the most that is possible is rounding noise.
NOISE = 1e-24


@dataclass(frozen=True, eq=False)
class Ridge:
    """The fit at μ = 0: intercepts ``mean``, and coefficients ω₀ in ``free`` for a ``smoother``.

    Each has a column for each response. ``explained`` is Cov(y, f), summed over those.
    """

    smoother: Primal | Dual
    mean: Array
    free: Array
    explained: float


@dataclass(frozen=True, eq=False)
class Solution(Ridge):
    """One fit, b + f, beside the one at μ = 0: all that prediction and unfairness need.

    Attributes:
        coefs: ω(μ).
        noise: The Gaussian process's noise variance σ², for each response.
        removed: R, such that (A + μCCᵀ)⁻¹ = A⁻¹ − RRᵀ.
    """

    coefs: Array
    noise: Array
    removed: Array

    def predictor(self, *coefs: Array) -> Predictor:
        """b + f for each set of coefficients, side by side."""
        smoother, mean, joined = self.smoother, np.tile(self.mean, len(coefs)), np.hstack(coefs)
        return lambda block: mean + smoother.evaluate(block, joined)

    def latent_variance(self) -> Callable[[Block], Array]:
        """A function that gives 1 + φᵀ(A + μCCᵀ)⁻¹φ: the posterior variance of b + f over σ²/n."""
        smoother, leverage, directions = self.smoother, self.smoother.leverage(), self.removed

        def of_block(block: Block) -> Array:
            removed = (smoother.evaluate(block, directions) ** 2).sum(axis=1)
            return 1 + np.maximum(by_pieces(leverage, block) - removed, 0.0)

        return of_block


@dataclass(frozen=True, eq=False)
class Tradeoff(Ridge):
    """All that the fits along μ share.

    Attributes:
        unexplained: The objective at μ = 0, for each response.
        log_det: log det(A/λ).
        directions: A⁻¹CV, in which the penalty moves ω.
        strength: d.
        loading: u.
        spread: The variance of each direction's function over the training rows.
        overlap: VᵀCᵀCV.
    """

    unexplained: Array
    log_det: float
    directions: Array
    strength: Array
    loading: Array
    spread: Array
    overlap: Array

    def steps(self, mu: float) -> Array:
        """μ / (1 + μd)."""
        return np.zeros(len(self.strength)) if mu == 0 else 1 / (1 / mu + self.strength)

    def shift(self, mu: float) -> Array:
        """ω₀ − ω(μ)."""
        return self.directions @ (self.steps(mu)[:, None] * self.loading)

    def dependence(self, mu: float) -> float:
        """fᵀPf at μ."""
        return float(((self.loading / (1 + mu * self.strength)[:, None]) ** 2).sum())

    def is_constant(self, mu: float) -> bool:
        """Whether μ = ∞, and that removes all that the model explained."""
        removed = (self.steps(mu) @ self.loading**2).sum()
        return bool(mu == np.inf and removed > self.explained * (1 - 1e-9))

    def mu_for(self, r: float) -> float:
        """The least μ at which no more than a share r of the dependence remains."""
        whole = self.dependence(0.0)
        if r >= 1 or whole == 0:
            return 0.0
        if r <= NO_UNFAIRNESS:
            return np.inf
        # The share lies between those that the largest and the smallest d would give alone.
        reach = np.expm1(-np.log(r) / 2)
        low, high = reach / self.strength.max() / 2, 2 * reach / self.strength.min()
        target = r * (1 - 1e-13)  # so that rounding leaves the share on the right side of r

        def excess(log_mu: float) -> float:
            return self.dependence(np.exp(log_mu)) / whole - target

        if excess(np.log(high)) > 0:  # r is 1 but for rounding
            return high
        return float(np.exp(brentq(excess, np.log(low), np.log(high), xtol=1e-14)))

    def degrees_of_freedom(self, mu: float) -> float:
        """The effective number of slopes: the trace of the hat matrix, less the intercept's 1."""
        return max(self.smoother.trace - float(self.steps(mu) @ self.spread), 0.0)

    def fair_log_det(self, mu: float) -> float:
        """log det(I + K*/nλ), where K* is the kernel that has the penalty in its prior."""
        root = np.sqrt(self.steps(mu))
        inner = root[:, None] * self.overlap * root / self.smoother.lambda_
        inner[np.diag_indices_from(inner)] += 1 / (1 + mu * self.strength)
        return self.log_det - float(np.linalg.slogdet(inner)[1])

    def solution(self, mu: float, nobs: float) -> Solution:
        """The fit at μ."""
        steps = self.steps(mu)
        objective = np.maximum(self.unexplained + steps @ self.loading**2, 0.0)
        # A constant model's coefficients are zero, not the rounding error of a difference.
        coefs = 0 * self.free if self.is_constant(mu) else self.free - self.shift(mu)
        noise, removed = objective * nobs / max(nobs - 1, 1e-300), self.directions * steps**0.5
        return Solution(self.smoother, self.mean, self.free, self.explained, coefs, noise, removed)


def solve_on_features(found: Covariances, lambda_: float, cross: Array | None = None) -> Tradeoff:
    """The fits along μ, where ω has dependence ‖crossᵀω‖². By default that is its predictions'."""
    cross = found.cross if cross is None else cross
    cov, target = found.cov[found.x, found.x], found.cov[found.x, found.y]
    factor = cholesky(cov + lambda_ * np.eye(len(cov)))
    start = solve_factored(factor, target)
    whitened = solve_triangular(factor, cross, lower=True)
    left, roots, right = np.linalg.svd(whitened, full_matrices=False)
    kept = roots**2 > max(1e-18 * roots[0] ** 2, NOISE * np.trace(found.cov[found.s, found.s]))
    directions = solve_triangular(factor, (left * roots)[:, kept], lower=True, trans="T")
    turned = cross @ right[kept].T
    return Tradeoff(
        smoother=Primal(found.of_x, found.mean[found.x], factor, lambda_),
        mean=found.mean[found.y],
        free=start,
        explained=float((target * start).sum()),
        unexplained=np.diag(found.cov)[found.y] - (target * start).sum(axis=0),
        log_det=float(np.log(np.diag(factor) ** 2 / lambda_).sum()) if lambda_ else np.inf,
        directions=directions,
        strength=roots[kept] ** 2,
        loading=turned.T @ start,
        spread=(directions * (cov @ directions)).sum(axis=0),
        overlap=turned.T @ turned,
    )


def solve_exactly(
    whole: Block, found: Covariances, kernel: Kernel, scaling: Scaling, lambda_: float
) -> Tradeoff:
    """The same in n × n form. At μ = 0, f = Σ √p_i a_i k(·, x_i) with a = (K̃ + λI)⁻¹√p(y − ȳ)."""
    points, shares = scaling(whole), whole.weights / whole.weights.sum()
    row, root = found.centred(whole), np.sqrt(shares)[:, None]
    target, contrasts = row.y * root, row.s_given @ found.whitening * root
    matrix, means = centred_kernel(kernel, points, shares)
    pushed = matrix @ contrasts
    factor = factorise(matrix, lambda_)
    start, solved = solve_factored(factor, target), solve_factored(factor, contrasts)
    inner, floor = pushed.T @ solved, NOISE * np.trace(found.cov[found.s, found.s])
    strength, turn = np.linalg.eigh((inner + inner.T) / 2)
    # Rounding shows in d as an asymmetry of this matrix, and as negative eigenvalues.
    noise = max(np.abs(inner - inner.T).max(), -strength[0], 1e-15 * strength[-1], floor)
    kept = strength > 4 * noise
    contrasts, pushed, solved = (part @ turn[:, kept] for part in (contrasts, pushed, solved))

    def coefs(values: Array) -> Array:
        return values * root - np.outer(shares, root[:, 0] @ values)

    return Tradeoff(
        smoother=Dual(scaling, kernel, points, shares, means, lambda_),
        mean=found.mean[found.y],
        free=coefs(start),
        explained=float((target * (target - lambda_ * start)).sum()),
        unexplained=lambda_ * (target * start).sum(axis=0),
        log_det=float(np.log(np.diag(factor) ** 2 / lambda_).sum()),
        directions=coefs(solved),
        strength=strength[kept],
        loading=pushed.T @ start,
        spread=((contrasts - lambda_ * solved) ** 2).sum(axis=0),
        overlap=contrasts.T @ pushed,
    )
