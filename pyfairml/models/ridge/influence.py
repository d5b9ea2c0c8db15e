"""How each row moves a fair ridge fit: the stacked equations, with λ_r solving unfairness = r."""

from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pyfairml.core.errors import Note, listing
from pyfairml.core.types import Array, Indices
from pyfairml.engines.basis import Basis, decorrelate
from pyfairml.engines.newton import Newton
from pyfairml.engines.problem import Curvature, Point, Problem, Trajectory
from pyfairml.engines.space import Space
from pyfairml.fairness.base import Derivative
from pyfairml.fairness.noise import Noise
from pyfairml.fairness.pairs import by_position
from pyfairml.fairness.registry import Mixture, prepare_for_fit
from pyfairml.fairness.value import NO_UNFAIRNESS
from pyfairml.families.base import Family
from pyfairml.inference.influence import Influence, Pieces
from pyfairml.inference.kink import Shrinkage, penalty_grid, shrinkage_pieces
from pyfairml.models.ridge.equations import Equations
from pyfairml.models.ridge.fragile import fragile_notes
from pyfairml.models.ridge.thin_groups import variance_floor
from pyfairml.rows.block import Block
from pyfairml.rows.columns import Columns
from pyfairml.rows.per_row import PerRow
from pyfairml.rows.rows import Rows

if TYPE_CHECKING:
    from pyfairml.models.ridge.estimator import Ridge, RidgeFit

# A curvature, on the scale of θ, that keeps a coefficient where it is.
_RIGID = 1e8


def definition_noise(
    mixture: Mixture, space: Space, theta: Array, reference: Array | None = None
) -> Noise | None:
    """How each row moves the unfairness of a two-stage fit that is held fixed."""
    definition = prepare_for_fit(mixture, space, reference, held_out=True)
    rows = by_position(space.rows, space.family) if definition.pairwise else space.rows
    terms = definition.noise(theta, rows)
    if terms is None:
        return None
    value = definition.measure(theta).value
    return Noise(rows, value, terms, definition.squared, gains=definition.gains(theta))


def ridge_influence(settings: "Ridge", fit: "RidgeFit", rows: Rows) -> Influence | None:
    """The influence functions of a fit, or ``None`` if its λ_r has no derivative."""
    r, lambda_r, basis, family = settings.r, fit.lambda_r, fit.basis, fit.family
    at_zero = r is not None and r <= NO_UNFAIRNESS
    # With r = 0, or with no predictors to take a share of the fit, every sample gives α = 0.
    fixed = np.isinf(lambda_r) and (at_zero or len(basis.predictors) == 0)
    searched = r is not None and r < 1 and not fixed
    if searched and (at_zero or np.isinf(lambda_r)):
        return None  # λ_r is where the unfairness is least or level, so it has no slope there
    space = fit.space(rows)
    problem = Problem(space, settings.lambda_)
    problem.guard = fit.guard
    point, rows = problem.at(fit.theta), problem.rows
    if fit.separated and lambda_r > 0:
        point = _holding(point, basis, fit.separated)

    derivative = extra = None
    if searched:
        definition = prepare_for_fit(settings.definition, space, fit.reference)
        derivative = definition.derivative(point)
        if derivative is None:
            return None
        if definition.pairwise and not family.ordered:
            rows = by_position(rows, family)
        extra = definition.noise(fit.theta, rows)
        if extra is None:
            return None
        if derivative.by_reference is not None:
            through = _reference_terms(problem, fit, rows, derivative.by_reference)
            extra = PerRow.join(lambda _, own, other: own[:, :1] + other, extra, through)

    equations = Equations(problem, point, lambda_r, rows, extra)
    error, kink, follow, null = equations.error, None, None, None
    if r is not None and derivative is not None:
        bound = _Bound(problem, point, lambda_r, r, derivative, equations)
        if lambda_r > 0 and not np.isfinite(bound.log_penalty).all():
            return None
        first = family.has_intercept * fit.theta.shape[1]
        null = coefficient_errors(basis, family, error, equations.shift[:, :0])[0]
        null = null[first : first + rows.layout.q * fit.theta.shape[1]]
        error, kink = error + np.outer(bound.direction, bound.log_penalty), bound.pieces
        moved = equations.follow * bound.scale
        follow = np.vstack(coefficient_errors(basis, family, moved, equations.shift[:, :0]))
    params, raw = coefficient_errors(basis, family, error, equations.shift)
    n_outputs, shrinks = fit.theta.shape[1], np.isfinite(lambda_r) and (searched or lambda_r > 0)
    separated = np.array(fit.separated, dtype=int) + family.has_intercept
    return Influence(
        rows=rows,
        terms=equations.terms,
        params=params,
        raw=raw,
        n_parameters=family.n_free(n_outputs) * (family.has_intercept + len(basis.scale)),
        null=null,
        kink=kink,
        follow=follow,
        floor=variance_floor(problem, point, equations) if shrinks else None,
        unbounded=tuple(_flat(separated, n_outputs).tolist()),
        notes=_notes(fit, space),
    )


def coefficient_errors(
    basis: Basis, family: Family, error: Array, shift: Array
) -> tuple[Array, Array]:
    """``Influence.params`` and ``raw``, from the errors of the flattened θ, one in each column.

    ``shift`` is the part of the errors of (a, α) that leaves η as it is; it may have no columns.
    """
    width, size = error.shape[1], 1 + len(basis.scale)
    params = np.nan_to_num(basis.params(error.reshape(size, -1)), copy=False)
    if shift.size:
        error = error.copy()
        error[: len(shift)] -= shift
    raw = basis.linear(error.reshape(size, -1)).coefs
    if not family.has_intercept:
        raw[0] -= params[0]
        params = params[1:]
    return params.reshape(-1, width), raw.reshape(-1, width)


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
        self.unfairness[-1] += 1
        values, vectors = point.curvature.factors[2:]
        shrunk = lambda_r / (values * problem.unit + lambda_r)
        alpha = point.theta[basis.alpha].ravel()
        self.direction = -equations.follow @ (vectors @ (shrunk * (alpha @ vectors)))
        self.log_penalty = np.zeros_like(self.unfairness)
        if lambda_r > 0:
            with np.errstate(divide="ignore", invalid="ignore"):
                self.log_penalty = -self.unfairness / (gradient @ self.direction)

    def pieces(self, cov: Array) -> Pieces | None:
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
            problem.unit / np.add.outer(penalties, trajectory.halving),
            self.derivative.metric,
        )
        joint = np.vstack([self.rotated, self.unfairness])
        at = _flat(basis.sensitive + problem.family.has_intercept, point.theta.shape[1])
        return shrinkage_pieces(path, self.r, joint @ cov @ joint.T, at, self.scale)


def _holding(point: Point, basis: Basis, columns: tuple[int, ...]) -> Point:
    """The point with the coefficients of some columns of [S, X] made immovable.

    Under a penalty on α, a separated predictor's coefficient rests only on the part of S in its
    residual. Its derivative is huge and holds over no distance, and it would swamp all others.
    """
    positions = 1 + np.flatnonzero(np.isin(basis.kept, columns))
    matrix, at = point.curvature.matrix.copy(), _flat(positions, point.theta.shape[1])
    matrix[at, at] += _RIGID
    return replace(point, curvature=Curvature(matrix, point.curvature.anchor, basis.alpha))


def _flat(positions: Indices, n_outputs: int) -> Indices:
    """The positions of some rows of coefficients once these are flattened."""
    return np.add.outer(positions * n_outputs, np.arange(n_outputs)).ravel()


def _reference_terms(problem: Problem, fit: "RidgeFit", rows: Rows, slope: Array) -> PerRow:
    """Each row's influence on the unfairness through the unpenalised fit that it refers to."""
    problem = copy(problem)
    if problem.ridge and problem.family.has_intercept:
        basis, _ = decorrelate(problem.space.moments, rows.layout)
        problem = Problem(replace(problem.space, basis=basis))
    found = Newton().solve(problem, 0.0, problem.at(problem.basis.theta(fit.linear)))
    point = problem.at(found.theta)
    equations = Equations(problem, point, 0.0, rows)
    weights = (slope.ravel() @ equations.error[point.curvature.alpha])[:, None]

    def combine(block: Block, terms: Columns) -> Array:
        return terms.dot(weights, terms.origin)

    return PerRow.join(combine, equations.terms)


def _notes(fit: "RidgeFit", space: Space) -> tuple[Note, ...]:
    layout = space.rows.layout
    notes = []
    if fit.separated:
        names = listing(layout.names[j] for j in fit.separated)
        notes.append(Note(f"Separation leaves {names} with no standard errors.", warn=False))
        if 0 < fit.lambda_r < np.inf:
            text = (
                f"The other errors take the size of {names} as given. A separated term can stand "
                "in for penalised sensitive ones, so those vary more between samples than their "
                "errors say. Merge rare levels, or set lambda_ above 0, before you report them."
            )
            notes.append(Note(text))
    return (*notes, *fragile_notes(space, fit.separated))
