"""Damped Newton steps."""

from dataclasses import replace

import numpy as np
from scipy.linalg import LinAlgError

from pyfairml.core.errors import ConvergenceError
from pyfairml.core.types import Array
from pyfairml.engines.base import Engine
from pyfairml.engines.problem import Point, Problem, Trajectory, flat_part

_MAX_STEPS = 100
_MAX_HALVINGS = 40
_STRONGEST_GUARD = 1e-2
# Regular problems converge in fewer steps than this; only slower ones are checked for separation.
_SUSPICIOUS = 7
# Below this size a step changes the objective by less than its rounding, so it is not checked.
_TRUSTED = 1e-5
_FAR = 0.1


def is_last_step(problem: Problem, point: Point, theta: Array) -> bool:
    """Whether the Newton step from ``point`` to θ leaves an error of about 1e-12 or less.

    That error is the step's size times the distance from where the Hessian was computed.
    """
    if problem.closed_form:
        return True
    size = problem.size(theta - point.theta)
    if problem.family.quadratic:
        return size < 1e-9
    return size * (size + problem.size(point.theta - point.curvature.anchor)) < 1e-12


def _shrunk(problem: Problem, point: Point, target: Array) -> Array | None:
    """The target with β left as it is, if the step shrinks α by a lot.

    So far out, the quadratic model can fling the coefficient of a rare level to where it takes
    many steps to come back from. Decorrelation means that β needs little change.
    """
    alpha, beta = problem.basis.alpha, problem.basis.beta
    before, after = np.linalg.norm(point.theta[alpha]), np.linalg.norm(target[alpha])
    if problem.family.quadratic or before - after < _FAR:
        return None
    shrunk = target.copy()
    shrunk[beta] = point.theta[beta]
    return shrunk


class Newton(Engine):
    """One pass over the rows for each step; least squares needs none beyond its moments."""

    name = "newton"
    precision = 1e-11

    def solve(self, problem: Problem, lambda_r: float, start: Point) -> Point:
        while True:
            if np.isinf(lambda_r) and start.theta[problem.basis.alpha].any():
                start = problem.start
            point, converged = self._iterate(problem, lambda_r, replace(start, moved=np.inf))
            if converged:
                return point
            if problem.guard >= _STRONGEST_GUARD or problem.family.quadratic:
                raise ConvergenceError(
                    "Newton's method did not converge. Look for extreme values in the response, "
                    "the offset and the predictors, or set lambda_ above 0."
                )
            # The likelihood has no maximum, or one so far out that exp(η) overflows on the way.
            overflowed = problem.guard > 0
            problem.raise_guard()
            start = problem.start if overflowed else problem.at(point.theta)

    def advance(self, problem: Problem, lambda_r: float, start: Point) -> Point:
        point = self._step(problem, lambda_r, start, Trajectory(problem, start)(lambda_r))
        return point or self.solve(problem, lambda_r, problem.start)

    def _iterate(self, problem: Problem, lambda_r: float, point: Point) -> tuple[Point, bool]:
        for count in range(_MAX_STEPS):
            unguarded = count >= _SUSPICIOUS and not problem.guard
            if unguarded and flat_part(problem, point, lambda_r) is not None:
                break
            try:
                target = Trajectory(problem, point)(lambda_r)
            except LinAlgError:
                break
            size = problem.size(target - point.theta)
            stalled = size > point.moved / 4
            fresh = point.curvature.anchor is point.theta or problem.family.quadratic
            if is_last_step(problem, point, target) or (stalled and fresh and size < 1e-7):
                return problem.extrapolate(point, target), True
            following = self._step(problem, lambda_r, point, target)
            if following is None:
                break
            point = following
        return point, False

    def _step(self, problem: Problem, lambda_r: float, point: Point, target: Array) -> Point | None:
        """Move towards ``target``, halving the step until the objective falls."""
        step, before = target - point.theta, problem.objective(point, lambda_r)
        if (shrunk := _shrunk(problem, point, target)) is not None:
            trial = problem.at(shrunk)
            if problem.objective(trial, lambda_r) < before:
                return trial
        size, quadratic = problem.size(step), problem.family.quadratic
        trusted = size < _TRUSTED or quadratic
        # Steps that shrink slowly show that a kept Hessian has aged, as it does near an outlier.
        refresh = size > point.moved / 20 and not quadratic
        for halvings in range(_MAX_HALVINGS):
            theta = point.theta + step / 2**halvings if halvings else target
            trial = problem.at(theta, None if refresh else point)
            finite = np.isfinite(trial.loss) and np.isfinite(trial.hessian).all()
            if finite and (trusted or problem.objective(trial, lambda_r) < before):
                return replace(trial, moved=size)
        return None
