"""Fair ridge regression (Scutari, Panero and Proissl 2022), in any family."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pyfairml.core.errors import InfeasibleError, InputError
from pyfairml.core.types import Array, ResponseKind
from pyfairml.engines.basis import Basis
from pyfairml.engines.space import Space
from pyfairml.fairness.noise import Noise
from pyfairml.fairness.registry import Mixture, describe, prepare_for_fit
from pyfairml.fairness.search import Trial
from pyfairml.fairness.value import Fairness
from pyfairml.families.base import Family
from pyfairml.inference.estimator import Coefficients, Estimator, Fit, LinearFit, fit_predictors
from pyfairml.inference.influence import Influence
from pyfairml.models.ridge.influence import definition_noise, ridge_influence
from pyfairml.models.ridge.solver import RidgeSolver
from pyfairml.rows.block import Layout
from pyfairml.rows.linear import Linear
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows

TWO_STAGES = (
    "Each predictor is first replaced by the part of it that a straight-line function of the "
    "sensitive attributes cannot account for, so scores depend on those attributes even at r = 0. "
    "They then enter with coefficients of their own, which are shrunk towards zero as far as the "
    "bound requires."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class TwoStageFit(LinearFit):
    """A fit η = a + Sα + Uβ on decorrelated predictors.

    Attributes:
        basis: The first stage.
        theta: The coefficients in its coordinates.
    """

    basis: Basis
    theta: Array

    needs_sensitive: bool = True

    @classmethod
    def restored(cls, common: dict[str, Any], q: int, **own: Any) -> Self:
        """A saved fit, which holds no first stage B because B gives each group's means.

        Unfairness depends on B only through Bβ, which is α less the raw coefficients of S. The
        least B with that product stands in, with unit scales.
        """
        linear, params = common["linear"], common["params"]
        values = np.full(linear.coefs.shape, np.nan)
        values[params.at] = params.values
        kept = np.flatnonzero(~np.isnan(values[1:, 0]))
        sensitive, predictors = np.split(kept, [np.searchsorted(kept, q)])
        through = values[1 + sensitive] - linear.coefs[1 + sensitive]
        first_stage = through @ np.linalg.pinv(values[1 + predictors], rcond=1e-13)
        basis = Basis(linear.centre, sensitive, predictors, first_stage, np.ones(len(kept)))
        theta = np.vstack([linear.coefs[0], values[1 + kept]])
        return cls(**common, **own, basis=basis, theta=theta)

    def space(self, rows: Rows) -> Space:
        """Any rows in this fit's coordinates."""
        return Space(rows, self.family, self.basis, moments(rows, self.family.outcome(rows)))


def two_stage_coefficients(
    basis: Basis, theta: Array, family: Family
) -> tuple[Linear, Coefficients]:
    """The linear predictor and the (a, α, β) that θ stands for."""
    linear, params = basis.linear(theta), basis.params(theta)
    if family.has_intercept:
        return linear, Coefficients(np.arange(len(params)), params)
    linear.coefs[0] -= params[0]
    return linear, Coefficients(np.arange(1, len(params)), params[1:])


@dataclass(frozen=True, eq=False, kw_only=True)
class RidgeFit(TwoStageFit):
    """A fair ridge fit.

    Attributes:
        guard: The penalty that kept the fit finite under separation; see ``Problem``.
        separated: The positions in [S, X] of the columns whose coefficients would be infinite.
        reference: θ_S of the unpenalised fit, if the definition refers to it.
    """

    guard: float = 0.0
    separated: tuple[int, ...] = ()
    reference: Array | None = None

    @property
    def lambda_r(self) -> float:
        """The penalty on the sensitive coefficients."""
        return self.settings["lambda_r"]


@dataclass(frozen=True, kw_only=True)
class Ridge(Estimator):
    """The settings of ``frrm`` and ``fgrrm``."""

    instead_of_r = ("lambda_r",)

    family: Family
    definition: Mixture = (("sp-komiyama", 1.0),)
    lambda_r: float | None = None
    lambda_: float = 0.0
    engine: str = "auto"

    @property
    def name(self) -> str:
        return "frrm" if self.family.quadratic else "fgrrm"

    @property
    def title(self) -> str:
        return f"Fair {'' if self.family.quadratic else 'Generalised '}Ridge Regression"

    @property
    def response(self) -> ResponseKind:
        return self.family.response

    @property
    def description(self) -> str:
        return TWO_STAGES

    def measures(self, fit: Fit) -> list[tuple[float, str]]:
        return [(weight, describe(single, self.family)) for single, weight in self.definition]

    def check_table_arguments(self, given: Sequence[str]) -> None:
        for name in {"offset", "exposure"}.intersection(given).difference(self.family.accepts):
            remedy = "Pass its log as offset." if self.family.accepts else "Leave it out."
            raise InputError(f"The {self.family.name} family takes no {name}. {remedy}")

    def fit(self, rows: Rows, start: Fit | None = None) -> RidgeFit:
        solver = self._solver(rows, start.linear if isinstance(start, RidgeFit) else None)
        if self.r is not None:
            return _finish(solver, solver.within(self.r))
        assert self.lambda_r is not None
        return _finish(solver, solver.search.at(self.lambda_r))

    def path(self, rows: Rows, grid: Sequence[float]) -> Iterator[Fit | InfeasibleError]:
        solver = self._solver(rows)
        for r in grid:
            try:
                yield _finish(solver, solver.search.within(r))
            except InfeasibleError as error:
                yield error

    def _solver(self, rows: Rows, start: Linear | None = None) -> RidgeSolver:
        return RidgeSolver(rows, self.family, self.definition, self.lambda_, self.engine, start)

    def unfairness(self, fit: Fit, rows: Rows) -> Fairness:
        assert isinstance(fit, RidgeFit)
        definition = prepare_for_fit(self.definition, fit.space(rows), fit.reference, held_out=True)
        found = definition.measure(fit.theta)
        return replace(found, bound=fit.fairness.bound, active=fit.fairness.active)

    def influence(self, fit: Fit, rows: Rows) -> Influence | None:
        assert isinstance(fit, RidgeFit)
        return ridge_influence(self, fit, rows)

    def unfairness_noise(self, fit: Fit, rows: Rows) -> Noise | None:
        assert isinstance(fit, RidgeFit)
        return definition_noise(self.definition, fit.space(rows), fit.theta, fit.reference)

    def unaware(self, free: Fit, rows: Rows) -> Fit:
        return fit_predictors(self.family, rows, self.lambda_)

    def arguments(self) -> dict[str, Any]:
        mixture = self.definition
        found = super().arguments()
        found["definition"] = mixture[0][0] if len(mixture) == 1 else dict(mixture)
        del found["family"]
        return found if self.name == "frrm" else {"family": self.family.to_data(), **found}

    def to_data(self, fit: Fit) -> dict[str, Any]:
        assert isinstance(fit, RidgeFit)
        scale = fit.basis.scale[: fit.basis.q, None]
        return {
            "separated": fit.separated,
            "unpenalised": None if fit.reference is None else fit.reference / scale,
        }

    def from_data(self, common: dict[str, Any], own: Mapping[str, Any], layout: Layout) -> RidgeFit:
        return RidgeFit.restored(
            common, layout.q, separated=own["separated"], reference=own["unpenalised"]
        )

    def at_penalty_of(self, fit: Fit) -> "Ridge":
        assert isinstance(fit, RidgeFit)
        return replace(self, r=None, lambda_r=fit.lambda_r)


def _finish(solver: RidgeSolver, trial: Trial) -> RidgeFit:
    """The frozen result of a trial."""
    problem = solver.problem
    separated, notes = solver.separation(trial.lambda_r)
    linear, params = two_stage_coefficients(problem.basis, trial.theta, problem.family)
    return RidgeFit(
        family=problem.family,
        fairness=trial.fairness,
        notes=(*solver.notes, *notes, *trial.fairness.notes),
        linear=linear,
        params=params,
        basis=problem.basis,
        theta=trial.theta,
        settings={
            "lambda_r": trial.lambda_r,
            "lambda_": problem.ridge,
            "engine": solver.fits.engine.name,
        },
        guard=problem.guard,
        separated=tuple(separated),
        reference=solver.reference,
    )
