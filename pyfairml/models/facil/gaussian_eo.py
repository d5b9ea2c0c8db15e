"""The best linear predictor from X and S that has Cov(f, S | y) = 0.

With A = Σ_XS·y Σ_SS·y⁻¹ and Z = X − SAᵀ it is β_X = Σ_ZZ⁻¹Σ_Zy and β_S = −Aᵀβ_X. That is least
squares on [S, X] under a linear constraint, and so the limit μ = ∞ of a linear FACIL fit at λ = 0.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyfairml.engines.basis import decorrelate, require_enough_rows
from pyfairml.fairness.value import Fairness
from pyfairml.inference.estimator import Fit
from pyfairml.models.facil.dependence import Covariances, Dependence
from pyfairml.models.facil.estimator import Facil
from pyfairml.models.facil.features import Scaling
from pyfairml.models.facil.fit import KernelFit
from pyfairml.models.facil.kernels import Dot
from pyfairml.models.facil.penalised import Penalised
from pyfairml.models.facil.solver import solve_on_features
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows

# Whitening S makes the fits between r = 0 and r = 1 the same however S is coded.
_MEASURE = Dependence("eo", normalised=True, eps=0.0)


@dataclass(frozen=True, kw_only=True)
class GaussianEO(Penalised):
    """Least squares on [S, X] that keeps a share ``r``, by default none, of its dependence."""

    r: float | None = 0.0

    @property
    def name(self) -> str:
        return "gaussian_eo"

    @property
    def title(self) -> str:
        return "Equalised-Odds Linear Regression"

    @property
    def description(self) -> str:
        return (
            "The score is a weighted sum of the predictors and the sensitive attributes, fitted by "
            "least squares with a penalty on its dependence on those attributes."
        )

    def unconstrained(self, rows: Rows) -> KernelFit:
        layout, first = rows.layout, moments(rows)
        require_enough_rows(layout, 1 + len(layout.names), "Use facil, which has a ridge penalty.")
        basis, notes = decorrelate(first, layout)
        scaling, of_s = Scaling.of(first, basis.kept), Scaling.of(first, basis.sensitive)
        tradeoff = solve_on_features(Covariances(rows, _MEASURE, scaling, of_s), 0.0)
        return self.base_fit(
            rows, tradeoff, _MEASURE, scaling, notes=tuple(notes), needs_sensitive=True
        )

    def unaware(self, free: Fit, rows: Rows) -> Fit:
        return Facil(kernel=Dot(), lambda_=0.0).unconstrained(rows)

    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value in super().arguments().items() if name != "mu"}

    def components(self, base: KernelFit, mu: float) -> dict[str, float]:
        tradeoff = base.tradeoff
        price = tradeoff.steps(mu) ** 2 * tradeoff.strength @ tradeoff.loading**2
        return {"price": float(price.sum()), **super().components(base, mu)}

    def unfairness(self, fit: Fit, rows: Rows) -> Fairness:
        assert isinstance(fit, KernelFit)
        found, both = super().unfairness(fit, rows), fit.with_unconstrained()
        squares = rows.sum(lambda b: b.weights @ (np.tile(b.y, 2) - both(b)) ** 2)
        own, least = squares.reshape(2, -1).sum(axis=1) / rows.layout.nobs
        return replace(found, components={"price": float(own - least), **found.components})
