"""How each row moves a fair ridge fit: the stacked equations, with λ_r solving unfairness = r."""

from dataclasses import replace
from functools import partial

import numpy as np

from pyfairml.core.types import Array
from pyfairml.engines.basis import decorrelate
from pyfairml.engines.newton import Newton
from pyfairml.engines.problem import Point, Problem, Trajectory
from pyfairml.engines.separation import solve_finite
from pyfairml.fairness.base import Definition, Derivative
from pyfairml.fairness.individual import by_position
from pyfairml.fairness.influence import UnfairnessInfluence, first_order
from pyfairml.fairness.registry import Mixture, prepare_for_fit
from pyfairml.fairness.value import NO_UNFAIRNESS
from pyfairml.inference.estimator import Influence
from pyfairml.inference.uncertainty import KinkRegions, remaining_sd
from pyfairml.models.influence import Equations, coefficient_errors
from pyfairml.models.likelihood import LikelihoodFit
from pyfairml.rows.rows import PerRow, Rows

# No p-value tells distances beyond this many standard errors apart.
_FAR = 40.0
_SURE = 4.0
_LEAST_ERROR = 1e-9


def _definition(mixture: Mixture, fit: LikelihoodFit, rows: Rows, held_out: bool) -> Definition:
    """A definition on some rows: the search's own, with the work that it has done, if it can be."""
    own = getattr(fit.solver, "definition", None)
    if own and fit.solver.rows is rows and own.name == fit.fairness.definition:
        return own
    return prepare_for_fit(mixture, fit.space(rows), fit.reference, held_out)


def definition_influence(
    mixture: Mixture, fit: LikelihoodFit, rows: Rows
) -> UnfairnessInfluence | None:
    """How each row moves the unfairness of a two-stage fit that is held fixed."""
    definition, theta, q = _definition(mixture, fit, rows, True), fit.theta, fit.basis.q
    rows = by_position(rows, fit.family) if definition.pairwise else rows
    if (terms := definition.influence(theta, rows)) is None:
        return None
    free, value = fit.family.n_free(theta.shape[1]), definition.measure(theta).value
    gains = (free * q, free * (len(theta) - 1 - q)) if definition.of_gains else None
    return UnfairnessInfluence(rows, value, terms, definition.squared, gains=gains)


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
    problem, derivative, extra = fit.problem(rows), None, None
    definition = _definition(mixture, fit, rows, False) if searched else None
    point, rows = (
        problem.at(fit.theta, None, definition.beside if definition else None),
        problem.rows,
    )
    if not point.is_exact:
        return None
    if definition:
        derivative = definition.derivative(point)
        rows = by_position(rows, family) if definition.pairwise else rows
        # The pairs and the likelihood may need the rows in different orders.
        if derivative is None or (definition.pairwise and family.arrange(rows) is not rows):
            return None
        if (extra := definition.influence(fit.theta, rows)) is None:
            return None
        extra = first_order(extra)
        if derivative.by_reference is not None:
            through = _reference_terms(problem, fit, rows, derivative.by_reference)
            extra = PerRow.join(lambda _, own, other: own + other, extra, through)

    equations = Equations(problem, point, lambda_r, rows, extra)
    error, kink, follow, null = equations.error, None, None, None
    if r is not None and derivative is not None:
        # The error of the unfairness at a fixed λ_r, and that of log λ_r which undoes it.
        gradient, shift = derivative.gradient.ravel(), equations.shift
        by_shift = (derivative.by_first_stage - derivative.gradient).ravel()[: len(shift)]
        unfairness = gradient @ error + by_shift @ shift
        unfairness[1] += 1
        values, vectors = point.curvature.factors[2:]
        shrunk = lambda_r / (values * problem.unit + lambda_r)
        alpha, count = point.theta[basis.alpha].ravel(), fit.theta.shape[1]
        direction = -equations.follow @ (vectors @ (shrunk * (alpha @ vectors)))
        with np.errstate(divide="ignore", invalid="ignore"):
            log_penalty = -unfairness / (gradient @ direction if lambda_r > 0 else np.inf)
        if not np.isfinite(log_penalty).all():
            return None
        null = coefficient_errors(basis, family, error)[0][family.has_intercept * count :]
        null, error = null[: rows.layout.q * count], error + np.outer(direction, log_penalty)
        joint = np.vstack([equations.rotated * problem.unit, unfairness])
        kink = partial(_regions, problem, point, lambda_r, r, derivative, joint, log_penalty)
        moved = equations.follow * np.repeat(basis.scale[: basis.q], count)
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


def _regions(
    problem: Problem,
    point: Point,
    lambda_r: float,
    r: float,
    derivative: Derivative,
    joint: Array,
    log_penalty: Array,
    middle: Array,
) -> KinkRegions | None:
    """The intervals for α, given the covariance of ψ's mean.

    At any fixed penalty λ, α(λ) and the unfairness u(λ) are smooth in the data. The target is α(0)
    if u(0) ≤ r, and otherwise α(λ) at the λ with u(λ) = r. Each λ is thus one hypothesis about
    smooth quantities, under which the error of α is V (g / (λ + halving)) for one random vector g.
    ``joint`` turns ψ's mean into g and, last, the error of the fit's own unfairness.

    The bound is ‖α‖ ≤ k ‖α̂‖ (1 + c), with k = √(r / û). The relative error of ‖α‖ is known at each
    penalty, and c, the rest, is taken from the fit's own. This is Fieller's form, which stays right
    where ‖α‖ or the rest of the model is weak.
    """
    basis, trajectory, cov = problem.basis, Trajectory(problem, point), joint @ middle @ joint.T
    halving, vectors, count = trajectory.halving, point.curvature.factors[3], point.theta.shape[1]
    # Penalties from 0 to far past any halving, close together within reach of the fit's own.
    wide = np.arange(np.log(halving[0]) - 10, np.log(max(halving[-1], lambda_r)) + 7, 0.2)
    step = np.clip(abs(log_penalty @ middle @ log_penalty) ** 0.5, _LEAST_ERROR, 0.8) / 4
    penalties = np.unique(np.r_[0, np.exp(wide), lambda_r * np.exp(step * np.arange(-20, 21))])
    thetas, own = trajectory(penalties), np.searchsorted(penalties, lambda_r)
    thetas += point.theta - thetas[own]  # an engine may have left the fit a little off the path
    values = np.nan_to_num(derivative.surrogate(thetas))
    if not (value := values[own]) > 0:
        return None
    # The least penalty that meets the bound is taken, so only a new low can be the target's.
    kept = values >= value
    kept[own:] = (values[own:] <= np.minimum.accumulate(values[own:])) & (values[own:] > 0)
    current, scale = kept[:own].sum(), np.repeat(basis.scale[: basis.q], count)
    alphas = thetas[kept, basis.alpha].reshape(-1, len(scale))
    gains = 1 / np.add.outer(penalties[kept], halving)
    ratio = np.sqrt((value if lambda_r else r) / values[kept])

    # Each penalty's statistic T, as a combination of g and the unfairness.
    statistic, rest, reach = np.zeros((len(alphas), len(cov))), np.zeros(len(cov)), None
    rest[-1] = -0.5 / value
    if derivative.metric is None:
        rest /= ratio[current]
    else:
        matrix, added = derivative.metric[0], derivative.metric[1] * penalties[kept, None]
        normal = alphas @ matrix + added * alphas
        length = np.sum(normal * alphas, axis=1, keepdims=True)
        if not (length > 0).all():
            return None
        statistic[:, :-1] = normal @ vectors * gains / length
        rest += statistic[current]
        sizes, axes = np.linalg.eigh(matrix)
        widths = (1 / (np.maximum(sizes, 1e-14 * sizes[-1]) + added)) @ axes.T**2
        reach = ratio[:, None] * np.sqrt(length * widths) / scale
    statistic -= np.outer(ratio, rest)
    shared = statistic @ cov
    error = np.sqrt(np.maximum(np.sum(shared * statistic, axis=1), _LEAST_ERROR**2))
    distance = (ratio - 1) / error
    if derivative.metric is not None:
        # The unfairness falls with λ, so a penalty that is surely too small rules out smaller ones,
        # however little thin levels let be known of those.
        is_out = np.minimum.accumulate(distance[::-1])[::-1] < -_SURE
        distance[is_out] = np.minimum(distance[is_out], -_SURE)

    slope = (shared[:, :-1] * gains) @ vectors.T / error[:, None] / scale
    variance = _variances(vectors, halving, gains, cov[:-1, :-1]) / scale**2
    spread = remaining_sd(variance, slope)
    centre = alphas / scale + slope * distance[:, None]

    # The first region is the slack bound. Each other joins two neighbouring penalties.
    gap = np.diff(distance)[:, None]
    joining = np.diff(centre, axis=0) / np.where(np.abs(gap) > 1e-9, gap, np.inf)
    low = np.append(-np.inf, np.minimum(distance[:-1], distance[1:]))
    high = np.append(distance[0], np.maximum(distance[:-1], distance[1:]))
    near = (low < _FAR) & (high > -_FAR)
    near[0] &= kept[0]
    if not near.any():
        return None
    if reach is not None:
        reach = np.vstack([reach[:1], np.maximum(reach[:-1], reach[1:])])[near]
    return KinkRegions(
        np.add.outer(
            (basis.sensitive + problem.family.has_intercept) * count, range(count)
        ).ravel(),
        low[near],
        high[near],
        np.vstack([alphas[:1] / scale, centre[:-1] - joining * distance[:-1, None]])[near],
        np.vstack([slope[:1], joining])[near],
        np.vstack([spread[:1], (spread[:-1] + spread[1:]) / 2])[near],
        reach,
        abs(float(rest @ cov @ rest)) ** 0.5,
    )


def _variances(vectors: Array, halving: Array, gains: Array, cov: Array) -> Array:
    """The variance of each element of vectors @ (gains[l] · g), (L, m).

    Gains go as 1 / (λ + halving). The product of two is then a multiple of their difference, so
    one product of matrices serves for every penalty.
    """
    gaps = halving - halving[:, None]
    tied = np.abs(gaps) <= 1e-5 * halving
    tied |= tied.T
    apart = vectors * (vectors @ (cov / np.where(tied, np.inf, gaps)).T)
    together = vectors * (vectors @ (cov * tied))
    return 2 * gains @ apart.T + gains**2 @ together.T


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
