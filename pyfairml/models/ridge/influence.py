"""How each row moves a fair ridge fit: the stacked equations, with λ_r solving unfairness = r."""

from dataclasses import replace

import numpy as np

from pyfairml.core.types import Array
from pyfairml.engines.basis import Space, decorrelate
from pyfairml.engines.newton import Newton
from pyfairml.engines.problem import Point, Problem, Trajectory
from pyfairml.engines.separation import solve_finite
from pyfairml.fairness.base import Derivative
from pyfairml.fairness.individual import by_position
from pyfairml.fairness.influence import UnfairnessInfluence, first_order
from pyfairml.fairness.registry import Mixture, prepare_for_fit
from pyfairml.fairness.value import NO_UNFAIRNESS
from pyfairml.inference.influence import Influence
from pyfairml.inference.kink import KinkRegions, Shrinkage, penalty_grid, shrinkage_regions
from pyfairml.models.likelihood import LikelihoodFit
from pyfairml.models.ridge.equations import Equations, coefficient_errors
from pyfairml.rows.per_row import PerRow
from pyfairml.rows.rows import Rows


def definition_influence(
    mixture: Mixture, space: Space, theta: Array, reference: Array | None = None
) -> UnfairnessInfluence | None:
    """How each row moves the unfairness of a two-stage fit that is held fixed."""
    definition = prepare_for_fit(mixture, space, reference, held_out=True)
    rows = by_position(space.rows, space.family) if definition.pairwise else space.rows
    terms = definition.influence(theta, rows)
    if terms is None:
        return None
    value = definition.measure(theta).value
    return UnfairnessInfluence(
        rows, value, terms, definition.squared, gains=definition.gains(theta)
    )


def ridge_influence(
    fit: LikelihoodFit, rows: Rows, mixture: Mixture, r: float | None
) -> Influence | None:
    """The influence functions of a fit, or ``None`` if its λ_r has no derivative."""
    lambda_r, basis, family = fit.settings["lambda_r"], fit.basis, fit.family
    at_zero = r is not None and r <= NO_UNFAIRNESS
    # With r = 0, or with no predictors to take a share of the fit, every sample gives α = 0.
    fixed = np.isinf(lambda_r) and (at_zero or len(basis.predictors) == 0)
    searched = r is not None and r < 1 and not fixed
    if searched and (at_zero or np.isinf(lambda_r)):
        return None  # λ_r is where the unfairness is least or level, so it has no slope there
    problem = fit.problem(rows)
    point, space, rows = problem.at(fit.theta), problem.space, problem.rows
    if not point.is_exact:
        return None

    derivative = extra = None
    if searched:
        definition = prepare_for_fit(mixture, space, fit.reference)
        derivative = definition.derivative(point)
        if derivative is None:
            return None
        if definition.pairwise:
            rows = by_position(rows, family)
            if family.arrange(rows) is not rows:
                return None  # the pairs and the likelihood need the rows in different orders
        extra = definition.influence(fit.theta, rows)
        if extra is None:
            return None
        extra = first_order(extra)
        if derivative.by_reference is not None:
            through = _reference_terms(problem, fit, rows, derivative.by_reference)
            extra = PerRow.join(lambda _, own, other: own + other, extra, through)

    equations = Equations(problem, point, lambda_r, rows, extra)
    error, kink, follow, null = equations.error, None, None, None
    if r is not None and derivative is not None:
        bound = _Bound(problem, point, lambda_r, r, derivative, equations)
        if lambda_r > 0 and not np.isfinite(bound.log_penalty).all():
            return None
        first = family.has_intercept * fit.theta.shape[1]
        null = coefficient_errors(basis, family, error)[0]
        null = null[first : first + rows.layout.q * fit.theta.shape[1]]
        error, kink = error + np.outer(bound.direction, bound.log_penalty), bound.regions
        moved = equations.follow * bound.scale
        follow = np.vstack(coefficient_errors(basis, family, moved))
    params, raw = coefficient_errors(basis, family, error, equations.shift)
    return Influence(
        rows=rows,
        terms=equations.terms,
        params=params,
        raw=raw,
        n_parameters=family.n_free(fit.theta.shape[1]) * (family.has_intercept + len(basis.scale)),
        null=null,
        kink=kink,
        follow=follow,
        prior=equations.prior,
        pull=equations.pull,
    )


class _Bound:
    """The equation unfairness = r.

    Attributes:
        unfairness: The error of the unfairness at a fixed λ_r, as a row that multiplies ψ's mean.
        log_penalty: The error of log λ_r that undoes it; 0 where the bound is slack.
        direction: The derivative of the flattened θ in log λ_r.
    """

    def __init__(
        self,
        problem: Problem,
        point: Point,
        lambda_r: float,
        r: float,
        derivative: Derivative,
        equations: Equations,
    ) -> None:
        self.problem, self.point, self.lambda_r, self.r = problem, point, lambda_r, r
        self.derivative, self.rotated = derivative, equations.rotated
        basis, gradient, shift = problem.basis, derivative.gradient.ravel(), equations.shift
        self.scale = np.repeat(basis.scale[: basis.q], point.theta.shape[1])
        by_shift = (derivative.by_first_stage - derivative.gradient).ravel()[: len(shift)]
        self.unfairness = gradient @ equations.error + by_shift @ shift
        self.unfairness[1] += 1
        values, vectors = point.curvature.factors[2:]
        shrunk = lambda_r / (values * problem.unit + lambda_r)
        alpha = point.theta[basis.alpha].ravel()
        self.direction = -equations.follow @ (vectors @ (shrunk * (alpha @ vectors)))
        self.log_penalty = np.zeros_like(self.unfairness)
        if lambda_r > 0:
            with np.errstate(divide="ignore", invalid="ignore"):
                self.log_penalty = -self.unfairness / (gradient @ self.direction)

    def regions(self, cov: Array) -> KinkRegions | None:
        """The intervals for α, given the covariance of ψ's mean."""
        problem, point, basis = self.problem, self.point, self.problem.basis
        trajectory = Trajectory(problem, point)
        log_error = abs(float(self.log_penalty @ cov @ self.log_penalty)) ** 0.5
        penalties, current = penalty_grid(trajectory.halving, self.lambda_r, log_error)
        # The path is moved onto the fit, which an engine may have left a little short of it.
        thetas = trajectory(penalties)
        thetas += point.theta - thetas[current]
        path = Shrinkage(
            penalties,
            thetas[:, basis.alpha].reshape(len(penalties), -1),
            self.derivative.surrogate(thetas),
            current,
            point.curvature.factors[3],
            trajectory.halving,
            self.derivative.metric,
        )
        joint = np.vstack([self.rotated * problem.unit, self.unfairness])
        count = point.theta.shape[1]
        at = np.add.outer((basis.sensitive + problem.family.has_intercept) * count, range(count))
        return shrinkage_regions(path, self.r, joint @ cov @ joint.T, at.ravel(), self.scale)


def _reference_terms(problem: Problem, fit: LikelihoodFit, rows: Rows, slope: Array) -> PerRow:
    """Each row's influence on the unfairness through the unpenalised fit that it refers to."""
    space = problem.space
    if problem.ridge and problem.family.has_intercept:
        space = replace(space, basis=decorrelate(space.moments, rows.layout)[0])
        problem, found, _ = solve_finite(space, start=fit.linear)
    else:
        found = Newton().solve(problem, 0.0, problem.at(fit.theta))
    point = problem.at(found.theta)
    equations = Equations(problem, point, 0.0, rows)
    return equations.terms.times(slope.ravel() @ equations.error[point.curvature.alpha])
