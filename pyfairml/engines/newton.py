"""Damped Newton steps: the default engine, which any other extends."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.linalg import LinAlgError, eigh

from pyfairml.core.errors import ConvergenceError
from pyfairml.core.linalg import cholesky
from pyfairml.core.types import Array
from pyfairml.engines.problem import Beside, Point, Problem, Trajectory, for_each_output
from pyfairml.rows.block import Layout, Linear

_MAX_STEPS = 200
_MAX_HALVINGS = 40
# Below this size a step changes the objective by less than its rounding, so it is not checked.
_TRUSTED = 1e-5
_FAR = 0.1
# A direction with under this share of the null model's curvature has none.
_FLAT = 1e-6


class SeparationError(ConvergenceError):
    """The likelihood has no maximum: it keeps rising as η moves along ``direction``."""

    def __init__(self, direction: Linear) -> None:
        super().__init__(direction)
        self.direction = direction

    def __str__(self) -> str:
        return "Some terms predict the response perfectly, so the likelihood has no maximum."


class Newton:
    """One pass over the rows for each step; least squares needs none beyond its moments.

    An instance serves one sample, at any number of penalties.
    """

    #: The name that the summary shows.
    name = "newton"
    #: How far from the optimum, in units of η, a solution may be left.
    precision = 1e-11

    def solve(self, problem: Problem, lambda_r: float, start: Point) -> Point:
        """The optimum at λ_r, which may be 0 or ∞, from a warm start."""
        if np.isinf(lambda_r) and start.theta[problem.basis.alpha].any():
            theta = start.theta.copy()
            theta[problem.basis.alpha] = 0.0
            is_near = problem.size(theta - start.theta) < _FAR
            start = problem.at(theta, start) if is_near else problem.start
        return minimise(problem, start, lambda at: Trajectory(problem, at)(lambda_r), lambda_r)

    def advance(self, problem: Problem, lambda_r: float, start: Point, beside: Beside) -> Point:
        """A point nearer the optimum, for a search that is about to change λ_r again."""
        point = _step(problem, lambda_r, start, Trajectory(problem, start)(lambda_r), beside)
        return point or self.solve(problem, lambda_r, problem.start)


def minimise(
    problem: Problem, start: Point, propose: Callable[[Point], Array], lambda_r: float = 0.0
) -> Point:
    """Step towards the θ that ``propose`` gives, the best under a point's quadratic model."""
    point, gain = replace(start, moved=np.inf), np.inf
    for _ in range(_MAX_STEPS):
        try:
            target = propose(point)
        except LinAlgError:
            break
        if not np.isfinite(size := problem.size(target - point.theta)):
            break
        fresh = point.curvature.anchor is point.theta or problem.family.quadratic
        stalled = fresh and size > point.moved / 4
        if is_last_step(problem, point, target) or (stalled and size < 1e-7):
            return problem.extrapolate(point, target)
        # A wild value flattens the likelihood too, but then the steps go on gaining.
        if stalled and size > _TRUSTED and gain < 1e-12 * problem.null.curvature:
            require_maximum(problem, point, lambda_r)
        following = _step(problem, lambda_r, point, target)
        if following is None:
            break
        gain = problem.objective(point, lambda_r) - problem.objective(following, lambda_r)
        point = following
    require_maximum(problem, point, lambda_r)
    raise ConvergenceError(
        "Newton's method did not converge. Look for extreme values in the response, the offset "
        "and the predictors, or set lambda_ above 0."
    )


def is_last_step(problem: Problem, point: Point, theta: Array) -> bool:
    """Whether the Newton step from ``point`` to θ leaves a negligible error.

    That error is the step's size times the distance from where the Hessian was computed. It may
    grow with the rows, as the cost of a pass does, and stays far below sampling error.
    """
    if problem.closed_form:
        return True
    size = problem.size(theta - point.theta)
    if problem.family.quadratic or not point.is_exact:
        return size < 1e-9
    error = size * (size + problem.size(point.theta - point.curvature.anchor))
    return error < min(5e-15 * problem.rows.layout.n_rows, 1e-8)


def has_events(layout: Layout) -> bool:
    """Whether the response has events, which some rows may lack. Only then can terms separate."""
    return layout.response.events(np.zeros((0, len(layout.response.names)))).shape[1] > 0


def require_maximum(problem: Problem, point: Point, lambda_r: float) -> None:
    """Raise ``SeparationError`` if the penalised likelihood is flat along some part of θ."""
    is_held = problem.ridge and (lambda_r or not problem.basis.q)
    if not is_held and (part := flat_part(problem, point, lambda_r, _FLAT)) is not None:
        raise SeparationError(problem.basis.linear(part))


def flat_part(problem: Problem, point: Point, lambda_r: float, share: float) -> Array | None:
    """The part of θ, if any, along which there is under a share of the null model's curvature.

    Under separation the fitted probabilities, and with them the curvature, go to zero along the
    direction that diverges.
    """
    if not has_events(problem.rows.layout):
        return None
    typical, theta = problem.null.curvature, point.theta
    matrix, gram = point.curvature.matrix / typical, for_each_output(problem.gram, theta.shape[1])
    alpha = np.arange(len(matrix))[point.curvature.alpha]
    matrix[alpha, alpha] += min(lambda_r / typical, 1e3)
    with suppress(LinAlgError):
        cholesky(matrix - share * gram)
        return None
    try:
        values, vectors = eigh(gram, matrix + share * gram)
    except ValueError:  # the Hessian has overflowed, or rounding has swamped it
        return None
    flat = values >= min(0.5 / share, values[-1])
    part = vectors[:, flat] @ (theta.ravel() @ gram @ vectors[:, flat] / values[flat])
    return part.reshape(theta.shape)


def _step(
    problem: Problem, lambda_r: float, point: Point, target: Array, beside: Beside = None
) -> Point | None:
    """Move towards ``target``, halving the step until the objective falls."""
    step, before = target - point.theta, problem.objective(point, lambda_r)
    size, quadratic, basis = problem.size(step), problem.family.quadratic, problem.basis
    shrinkage = np.linalg.norm(point.theta[basis.alpha]) - np.linalg.norm(target[basis.alpha])
    if shrinkage > _FAR * problem.null.unit and not quadratic:
        # So far out, the quadratic model can fling the coefficient of a rare level a long way.
        # Decorrelation means that β needs little change, so it is first left as it is.
        shrunk = np.vstack([target[: basis.beta.start], point.theta[basis.beta]])
        trial = problem.at(shrunk, None, beside)
        if problem.objective(trial, lambda_r) < before:
            return trial
    gain = float(step.ravel() @ point.curvature.matrix @ step.ravel())
    rounding = 1e-12 * max(abs(before), problem.null.curvature / 100)
    trusted = quadratic or size < _TRUSTED or (size < _FAR and gain < rounding)
    # Steps that shrink slowly show that a kept Hessian has aged, as it does near an outlier.
    refresh = size > point.moved / 20 and not quadratic
    # Where there is next to no curvature, a step can be absurdly long.
    skipped = 0 if quadratic else int(np.log2(max(size / (10 + problem.size(point.theta)), 1.0)))
    for halvings in range(skipped, skipped + _MAX_HALVINGS):
        theta = point.theta + step / 2**halvings if halvings else target
        trial = problem.at(theta, None if refresh else point, beside)
        finite = np.isfinite(trial.loss) and np.isfinite(trial.hessian).all()
        if finite and (trusted or problem.objective(trial, lambda_r) < before):
            return replace(trial, moved=size)
    return None
