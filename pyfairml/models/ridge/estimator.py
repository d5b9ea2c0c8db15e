"""Fair ridge regression (Scutari, Panero and Proissl 2022), in any family."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pyfairml.fairness.influence import UnfairnessInfluence
from pyfairml.fairness.registry import DEFINITIONS, Mixture, describe, kinds, prepare_for_fit
from pyfairml.fairness.value import Fairness
from pyfairml.inference.estimator import Fit, Influence, aim, sensitive_share
from pyfairml.models.likelihood import LikelihoodFit, LikelihoodModel
from pyfairml.models.ridge.influence import definition_influence, ridge_influence
from pyfairml.models.ridge.solver import RidgeSolver
from pyfairml.rows.block import Layout
from pyfairml.rows.rows import Rows

TWO_STAGES = (
    "Each predictor is first replaced by the part of it that a straight-line function of the "
    "sensitive attributes cannot account for, so scores depend on those attributes even at r = 0. "
    "They then enter with coefficients of their own, which are shrunk towards zero as far as the "
    "bound requires."
)


@dataclass(frozen=True, kw_only=True)
class Ridge(LikelihoodModel):
    """The settings of ``frrm`` and ``fgrrm``."""

    instead_of_r = ("lambda_r",)
    description = TWO_STAGES

    definition: Mixture = (("sp-komiyama", 1.0),)
    lambda_r: float | None = None
    engine: str = "auto"

    @property
    def name(self) -> str:
        return "frrm" if self.family.quadratic else "fgrrm"

    @property
    def title(self) -> str:
        return f"Fair {'' if self.family.quadratic else 'Generalised '}Ridge Regression"

    def measures(self, fit: Fit) -> list[tuple[float, str]]:
        return [(weight, describe(single, self.family)) for single, weight in self._used(fit)]

    def _used(self, fit: Fit) -> Mixture:
        """The definition of a fit: another than was asked for, if that had no meaning there."""
        name = fit.fairness.definition
        return ((name, 1.0),) if name in DEFINITIONS else self.definition

    def solver(self, rows: Rows, start: LikelihoodFit | None) -> RidgeSolver:
        return RidgeSolver(self, rows, start)

    def unfairness(self, fit: Fit, rows: Rows) -> Fairness:
        assert isinstance(fit, LikelihoodFit)
        definition = prepare_for_fit(self._used(fit), fit.space(rows), fit.reference, held_out=True)
        found = definition.measure(fit.theta)
        return replace(found, bound=fit.fairness.bound, active=fit.fairness.active)

    def excess(self, fit: Fit, fitted: Rows, rows: Rows) -> float:
        if all(kind.is_parity for kind in kinds(self.definition)):
            return sensitive_share(rows, fit) / aim(self.allowed_share)
        return super().excess(fit, fitted, rows)

    def influence(self, fit: Fit, rows: Rows) -> Influence | None:
        assert isinstance(fit, LikelihoodFit)
        return ridge_influence(fit, rows, self.definition, self.r)

    def unfairness_influence(self, fit: Fit, rows: Rows) -> UnfairnessInfluence | None:
        assert isinstance(fit, LikelihoodFit)
        return definition_influence(self._used(fit), fit, rows)

    def at_penalty_of(self, fit: Fit) -> "Ridge":
        return replace(self, r=None, lambda_r=fit.settings["lambda_r"])

    def arguments(self) -> dict[str, Any]:
        found, mixture = super().arguments(), self.definition
        found["definition"] = mixture[0][0] if len(mixture) == 1 else dict(mixture)
        if self.name == "frrm":
            del found["family"]
        return found

    def to_data(self, fit: Fit) -> dict[str, Any]:
        assert isinstance(fit, LikelihoodFit)
        scale = fit.basis.scale[: fit.basis.q, None]
        return {"unpenalised": None if fit.reference is None else fit.reference / scale}

    def from_data(self, common: dict[str, Any], own: Mapping[str, Any], layout: Layout) -> Fit:
        return LikelihoodFit.restored(common, layout.q, reference=own["unpenalised"])
