"""The non-convex linear model of Komiyama et al. (2018), in closed form."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, block_diag

from pyfairml.core.errors import InputError, Note
from pyfairml.core.linalg import cholesky, quadratic_form, share, solve
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array
from pyfairml.engines.basis import Space
from pyfairml.engines.newton import Newton
from pyfairml.engines.problem import Problem
from pyfairml.fairness.influence import UnfairnessInfluence
from pyfairml.fairness.parity import KomiyamaVariance
from pyfairml.fairness.value import NO_UNFAIRNESS, Fairness
from pyfairml.families.base import Family
from pyfairml.families.gaussian import Gaussian
from pyfairml.inference.estimator import Fit, Influence, aim, fit_predictors, sensitive_share
from pyfairml.models.likelihood import LikelihoodFit, LikelihoodModel
from pyfairml.models.nclm.influence import nclm_influence, stretch
from pyfairml.models.ridge.estimator import TWO_STAGES
from pyfairml.models.ridge.influence import definition_influence
from pyfairml.rows.block import Layout
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows

# Predictors that explain less than this share of what S explains point in a direction that is
# rounding noise, and the bound would scale that noise up.
_NOISE = 1e-20
_BLOCKS = ("sensitive attributes", "predictors")
_CONSTANT = Note(
    "The predictors explain nothing that the sensitive attributes do not, so only a constant meets "
    "the bound.",
    advice="Add predictors.",
)


@dataclass(frozen=True, kw_only=True)
class Nclm(LikelihoodModel):
    """The settings of ``nclm``."""

    name = "nclm"
    title = "Komiyama's Fair Linear Regression"
    description = f"{TWO_STAGES} The other coefficients are stretched to make up some of the loss."

    family: Family = field(default_factory=Gaussian)
    covfun: Callable[[Array], Any] | None = None

    def measures(self, fit: Fit) -> list[tuple[float, str]]:
        return [(1.0, KomiyamaVariance.description)]

    def solver(self, rows: Rows, start: LikelihoodFit | None) -> "_Solver":
        return _Solver(self, rows)

    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value in super().arguments().items() if name != "family"}

    def excess(self, fit: Fit, fitted: Rows, rows: Rows) -> float:
        level = max(self.allowed_share, fit.fairness.components.get("sample_value", 0.0))
        return sensitive_share(rows, fit) / aim(level)

    def unfairness(self, fit: Fit, rows: Rows) -> Fairness:
        assert isinstance(fit, LikelihoodFit)
        found = KomiyamaVariance(fit.space(rows), held_out=True).measure(fit.theta)
        return replace(found, bound=fit.fairness.bound, active=fit.fairness.active)

    def influence(self, fit: Fit, rows: Rows) -> Influence | None:
        assert isinstance(fit, LikelihoodFit) and fit.reference is not None and self.r is not None
        if self.covfun is not None:
            return None
        space = fit.space(rows)
        return nclm_influence(space, fit.theta, fit.reference, self.lambda_, self.r)

    def unaware(self, free: Fit, rows: Rows) -> Fit:
        # nclm adds λ/n to the correlations, where a Problem adds λ/sd(y).
        sd = np.sqrt(moments(rows).variance[-1])
        return fit_predictors(Gaussian(), rows, self.lambda_ / rows.layout.repeats * sd)

    def from_data(self, common: dict[str, Any], own: Mapping[str, Any], layout: Layout) -> Fit:
        return LikelihoodFit.restored(common, layout.q)

    def unfairness_influence(self, fit: Fit, rows: Rows) -> UnfairnessInfluence | None:
        assert isinstance(fit, LikelihoodFit)
        return definition_influence(((KomiyamaVariance.name, 1.0),), fit, rows)


class _Solver:
    """The unconstrained solution, of which the fit at every r is a rescaling."""

    def __init__(self, settings: Nclm, rows: Rows) -> None:
        problem, self.notes = settings.problem(rows)
        self.space = problem.space
        self.rows, self.settings, layout, basis = rows, settings, rows.layout, self.space.basis
        self.parity = KomiyamaVariance(self.space)
        # The model pairs covariances of divisor n − 1 with cross-products of divisor n.
        shrink, ridge = 1 - 1 / layout.repeats, settings.lambda_ / layout.repeats
        parts = (basis.alpha, basis.beta)
        if settings.covfun is None:
            covariances = [self.space.cov[part, part] for part in parts]
        else:
            covariances = _estimated(settings.covfun, self.space, np.sqrt(shrink))
        matrices = [cov + ridge * np.eye(len(cov)) for cov in covariances]
        for matrix, what in zip(matrices, _BLOCKS, strict=True):
            try:
                cholesky(matrix)
            except LinAlgError:
                raise InputError(
                    f"The covariance matrix of the {what} is not positive definite. Raise "
                    "lambda_, or use a covfun that shrinks towards the identity."
                ) from None
        if settings.covfun is None:
            # Newton's method returns to the rows only if the moments are too ill-conditioned.
            penalty = ridge * float(np.sqrt(self.space.outcome_cov[0, 0]))
            self.problem = Problem(self.space, penalty)
            slopes = Newton().solve(self.problem, penalty, self.problem.start).theta[1:]
        else:
            slopes = solve(block_diag(*matrices), self.space.cross[1:])
        self.free = np.vstack([self.space.outcome_mean, shrink * slopes])
        self.of_s, self.of_u = (
            float(quadratic_form(matrix, self.free[part]))
            for matrix, part in zip(matrices, parts, strict=True)
        )

    def fit(self, settings: Nclm) -> LikelihoodFit:
        """The fit at the bound of some settings."""
        basis, notes, r = self.space.basis, list(self.notes), settings.r or 0.0
        active = self.of_s * (1 - r) > self.of_u * r
        kappa = np.sqrt(share(self.of_s * (1 - r), self.of_u * r))
        on_alpha, on_beta = map(float, stretch(kappa, r))
        if r <= NO_UNFAIRNESS:
            on_alpha, on_beta = 0.0, 1.0
        elif active and self.of_u <= _NOISE * self.of_s:
            on_alpha = on_beta = 0.0
            notes.append(_CONSTANT)
        theta = self.free.copy()
        theta[basis.alpha] *= on_alpha
        theta[basis.beta] *= on_beta
        fairness = replace(self.parity.measure(theta), bound=r, active=active)
        if self.settings.lambda_ > 0 or self.settings.covfun is not None:
            of_s, of_u = self.of_s * on_alpha**2, self.of_u * on_beta**2
            fairness = _beside_sample(fairness, float(share(of_s, of_s + of_u)), r)
        return LikelihoodFit(
            **LikelihoodFit.parts(basis, theta, self.space.family, self.rows.layout),
            fairness=fairness,
            notes=(*notes, *fairness.notes),
            settings={"lambda_": self.settings.lambda_},
            reference=self.free,
            solver=self,
        )


def _beside_sample(sample: Fairness, value: float, r: float) -> Fairness:
    """The value that the bound applies to, with the plain sample value as a component."""
    notes: tuple[Note, ...] = ()
    if abs(value - sample.value) > 1e-9:
        over = sample.value > 1.01 * r
        text = (
            "The bound applies to regularised covariance matrices, by which the unfairness is "
            "measured here. sample_value is the plain share of the fitted values' variance that "
            f"the sensitive attributes explain{', and it exceeds r' * over}."
        )
        notes = (Note(text, over, "Lower r, or use frrm, which bounds it." * over),)
    components = {**sample.components, "sample_value": sample.value}
    return replace(sample, value=value, components=components, notes=notes)


def _estimated(covfun: Callable[[Array], Any], space: Space, scale: float) -> list[Array]:
    """``covfun`` of the standardised S and U, in which a row of weight w occurs w times."""
    layout, basis, whole = space.rows.layout, space.basis, space.rows.to_arrays()
    counts = whole.weights * (layout.repeats / layout.nobs)
    if not np.allclose(counts, np.round(counts), rtol=1e-9, atol=0):
        raise InputError(
            "covfun is given rows without weights, so the weights must be whole numbers, which "
            "repeat the rows. Round them, or leave covfun out for the weighted covariance."
        )
    require_memory(
        8.0 * 3 * layout.repeats * len(basis.scale),
        f"The {layout.repeats:,.0f} rows that covfun is given",
        "Leave covfun out and regularise with lambda_.",
    )
    values = np.repeat(basis.coordinates(whole) * scale, np.round(counts).astype(np.intp), axis=0)
    return list(map(partial(_checked, covfun), np.hsplit(values, [basis.q]), _BLOCKS))


def _checked(covfun: Callable[[Array], Any], block: Array, what: str) -> Array:
    size = block.shape[1]
    if size == 0:
        return np.zeros((0, 0))
    result = covfun(block)
    try:
        matrix = np.array(result, dtype=float, ndmin=2)
    except (TypeError, ValueError):
        fault = f"a {type(result).__name__}"
    else:
        if matrix.shape != (size, size):
            fault = f"an array of shape {matrix.shape}"
        elif not np.isfinite(matrix).all():
            fault = "missing or infinite values"
        elif np.abs(matrix - matrix.T).max() > 1e-6 * np.abs(matrix).max():
            fault = "a matrix that is not symmetric"
        else:
            return (matrix + matrix.T) / 2
    raise InputError(
        f"covfun must return the {size} × {size} covariance matrix of the columns of the {what}, "
        f"but it returned {fault}. For example: covfun=lambda z: np.cov(z, rowvar=False)."
    )
