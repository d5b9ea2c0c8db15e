"""Every fit from μ = 0 to μ = ∞, as a low-rank update of one ridge regression.

Write f = φᵀω, A = Cov φ + λI, and the dependence as ‖Cᵀω‖². With CᵀA⁻¹C = V diag(d) Vᵀ and
u = VᵀCᵀω₀, Woodbury's identity gives

    ω(μ) = ω₀ − A⁻¹CV diag(μ / (1 + μd)) u,      dependence(μ) = Σ u² / (1 + μd)².
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from pyfairml.core.types import Array
from pyfairml.fairness.value import NO_UNFAIRNESS
from pyfairml.models.facil.smoothers import Smoother
from pyfairml.rows.block import Block
from pyfairml.rows.linear import Predictor

#: A dependence under this share of the most that is possible is rounding noise.
NOISE = 1e-24


@dataclass(frozen=True, eq=False)
class Solution:
    """One fit, b + f, beside the one at μ = 0: all that prediction and unfairness need.

    Attributes:
        smoother: What the coefficients refer to.
        mean: The intercept b of each response.
        coefs: ω(μ), with a column for each response.
        free: ω₀.
        explained: Cov(y, f) at μ = 0, summed over the responses.
        noise: The Gaussian process's noise variance σ², for each response.
        removed: R, such that (A + μCCᵀ)⁻¹ = A⁻¹ − RRᵀ.
    """

    smoother: Smoother
    mean: Array
    coefs: Array
    free: Array
    explained: float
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
            return 1 + np.maximum(leverage(block) - removed, 0.0)

        return of_block


@dataclass(frozen=True, eq=False)
class Tradeoff:
    """All that the fits along μ share.

    Attributes:
        smoother: What the coefficients refer to.
        mean: The mean of each response, which is the intercept b.
        start: ω₀, with a column for each response.
        explained: Cov(y, f) at μ = 0, summed over the responses.
        unexplained: The objective at μ = 0, for each response.
        log_det: log det(A/λ).
        directions: A⁻¹CV, in which the penalty moves ω.
        strength: d.
        loading: u.
        spread: The variance of each direction's function over the training rows.
        overlap: VᵀCᵀCV.
    """

    smoother: Smoother
    mean: Array
    start: Array
    explained: float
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

    def coefs(self, mu: float) -> Array:
        """ω(μ). A constant model's is zero, not the rounding error of a difference."""
        if self.is_constant(mu):
            return np.zeros(self.start.shape)
        return self.start - self.shift(mu)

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
        objective = np.maximum(self.unexplained + self.steps(mu) @ self.loading**2, 0.0)
        return Solution(
            smoother=self.smoother,
            mean=self.mean,
            coefs=self.coefs(mu),
            free=self.start,
            explained=self.explained,
            noise=objective * nobs / max(nobs - 1, 1e-300),
            removed=self.directions * np.sqrt(self.steps(mu)),
        )
