"""Fair ridge regression (Scutari, Panero and Proissl 2022), in any family."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pyfairml.core.errors import FairModelError
from pyfairml.core.types import Array, Indices
from pyfairml.engines import ENGINES
from pyfairml.engines.basis import decorrelate
from pyfairml.engines.newton import Newton
from pyfairml.engines.problem import Problem
from pyfairml.engines.separation import solve_finite
from pyfairml.fairness.base import Context
from pyfairml.fairness.influence import UnfairnessInfluence
from pyfairml.fairness.registry import (
    DEFINITIONS,
    Mixture,
    describe,
    prepare_definition,
    prepare_for_fit,
)
from pyfairml.fairness.search import Search, Trial, WarmFits
from pyfairml.fairness.value import NO_UNFAIRNESS, Fairness
from pyfairml.inference.estimator import Fit, aim, sensitive_share
from pyfairml.inference.influence import Influence
from pyfairml.models.likelihood import LikelihoodFit, LikelihoodModel
from pyfairml.models.ridge.influence import definition_influence, ridge_influence
from pyfairml.rows.block import Layout
from pyfairml.rows.rows import Rows

TWO_STAGES = (
    "Each predictor is first replaced by the part of it that a straight-line function of the "
    "sensitive attributes cannot account for, so scores depend on those attributes even at r = 0. "
    "They then enter with coefficients of their own, which are shrunk towards zero as far as the "
    "bound requires."
)

# A large sample is first fitted on one row in this many, if that leaves enough of them.
_THINNING = 24
_LEAST_PILOT_ROWS = 2000
_PILOT_ROWS_PER_COEFFICIENT = 25


@dataclass(frozen=True, kw_only=True)
class Ridge(LikelihoodModel):
    """The settings of ``frrm`` and ``fgrrm``."""

    instead_of_r = ("lambda_r",)

    definition: Mixture = (("sp-komiyama", 1.0),)
    lambda_r: float | None = None
    engine: str = "auto"

    @property
    def name(self) -> str:
        return "frrm" if self.family.quadratic else "fgrrm"

    @property
    def title(self) -> str:
        return f"Fair {'' if self.family.quadratic else 'Generalised '}Ridge Regression"

    @property
    def description(self) -> str:
        return TWO_STAGES

    def measures(self, fit: Fit) -> list[tuple[float, str]]:
        return [(weight, describe(single, self.family)) for single, weight in self._used(fit)]

    def _used(self, fit: Fit) -> Mixture:
        """The definition of a fit: another than was asked for, if that had no meaning there."""
        name = fit.fairness.definition
        return ((name, 1.0),) if name in DEFINITIONS else self.definition

    def columns(self, layout: Layout) -> Indices:
        return np.arange(len(layout.names))

    def solver(self, rows: Rows, start: LikelihoodFit | None) -> "RidgeSolver":
        return RidgeSolver(self, rows, start)

    def unfairness(self, fit: Fit, rows: Rows) -> Fairness:
        assert isinstance(fit, LikelihoodFit)
        definition = prepare_for_fit(self._used(fit), fit.space(rows), fit.reference, held_out=True)
        found = definition.measure(fit.theta)
        return replace(found, bound=fit.fairness.bound, active=fit.fairness.active)

    def excess(self, fit: Fit, fitted: Rows, rows: Rows) -> float:
        kinds = [DEFINITIONS[single] for single, _ in self.definition if isinstance(single, str)]
        if sum(kind.is_parity for kind in kinds) < len(self.definition):
            return super().excess(fit, fitted, rows)
        return sensitive_share(rows, fit.link) / aim(self.allowed_share)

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


class RidgeSolver:
    """The first stage, the engine and the search for λ_r, which all fits to one sample share."""

    def __init__(self, settings: Ridge, rows: Rows, start: LikelihoodFit | None = None) -> None:
        space, self._notes = settings.two_stages(rows)
        self.rows, self._settings, self._start = rows, settings, start
        self.problem = Problem(space, settings.lambda_, settings.prior)
        self._reference: Array | None = None
        engine = ENGINES[settings.engine]()
        self._pilot = self._make_pilot() if type(engine) is Newton and start is None else None
        self.fits = WarmFits(self.problem, engine, self._guess())

    @cached_property
    def search(self) -> Search:
        """The search for λ_r under the definition."""
        context = Context(self.problem.space, self._unpenalised)
        return Search(self.fits, prepare_definition(self._settings.definition, context))

    def fit(self, settings: Ridge) -> LikelihoodFit:
        """The fit at the bound or the penalty of some settings."""
        problem = self.problem
        if not (self._pilot or self._start or problem.family.quadratic):
            self.fits.at(0.0)  # a penalty on α can hide separation; a pilot or a start rules it out
        trial = (
            self.search.at(settings.lambda_r or 0.0)
            if settings.r is None
            else self._within(settings.r)
        )
        return LikelihoodFit(
            **LikelihoodFit.parts(problem.basis, trial.theta, problem.family, self.rows.layout),
            fairness=trial.fairness,
            notes=(*self._notes, *trial.fairness.notes),
            settings={
                "lambda_r": trial.lambda_r,
                "lambda_": problem.ridge,
                "engine": self.fits.engine.name,
            },
            prior=problem.prior,
            reference=self._reference,
            solver=self,
        )

    def _within(self, r: float) -> Trial:
        """The least penalised fit that meets a bound, from a similar sample's if there is one."""
        hint, search = None, self.search
        if search.definition.vanishes and NO_UNFAIRNESS < r < 1 and not search.has_root:
            if self._pilot:
                trial = self._pilot._within(r)
                hint = trial.lambda_r, self._from_pilot(trial.theta)
            elif self._start and not self.problem.closed_form:
                hint = (
                    self._start.settings["lambda_r"],
                    self.problem.basis.theta(self._start.linear),
                )
        return search.within(r, hint if hint and 0 < hint[0] < np.inf else None)

    def _make_pilot(self) -> "RidgeSolver | None":
        """The same problem on a few of the rows, unless those lose a column or are separated."""
        problem = self.problem
        size = len(problem.gram) * len(problem.null.intercept)
        least = _THINNING * max(_LEAST_PILOT_ROWS, _PILOT_ROWS_PER_COEFFICIENT * size)
        if problem.family.quadratic or self.rows.layout.n_rows < least:
            return None
        with suppress(FairModelError):
            settings = replace(self._settings, family=problem.family)
            pilot = RidgeSolver(settings, self.rows.thinned(_THINNING))
            if np.array_equal(pilot.problem.basis.kept, problem.basis.kept):
                pilot.fits.at(0.0)
                return pilot
        return None

    def _from_pilot(self, theta: Array) -> Array:
        assert self._pilot is not None
        return self.problem.basis.theta(self._pilot.problem.basis.linear(theta))

    def _guess(self) -> Callable[[float], Array] | None:
        pilot, start, basis = self._pilot, self._start, self.problem.basis
        if pilot is None:
            return None if start is None else lambda _: basis.theta(start.linear)

        def guess(lambda_r: float) -> Array:
            theta = self._from_pilot(pilot.fits.at(lambda_r).theta)
            theta[basis.alpha] *= np.isfinite(lambda_r)
            return theta

        return guess

    def _unpenalised(self) -> Array:
        """θ_S of the unpenalised fit. As in R, Cox's keeps ``lambda_``."""
        space = self.problem.space
        if self.problem.ridge == 0 or not space.family.has_intercept:
            point = self.fits.at(0.0)
        else:
            basis = decorrelate(space.moments, self.rows.layout)[0]
            point = solve_finite(replace(space, basis=basis))[1]
        self._reference = point.theta[space.basis.alpha]
        return self._reference
