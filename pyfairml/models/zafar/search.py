"""Newton steps under limits on covariances, and the search for the limit that gives r."""

from typing import NamedTuple

import numpy as np

from pyfairml.core.errors import ConvergenceError
from pyfairml.core.types import Array
from pyfairml.engines.newton import is_last_step, minimise
from pyfairml.engines.problem import Point, Problem
from pyfairml.fairness.value import NO_UNFAIRNESS
from pyfairml.models.zafar.programme import Constraints, Programme

_MAX_STEPS = 200
_FLOOR = 1e-13
# How close to r a correlation must come.
_CLOSE = 1e-10
# Over a change in η of this size, the quadratic model is all but exact.
_NEAR = 1e-3
_FAILED = (
    "Newton's method did not converge under the covariance constraints. Look for extreme values "
    "in the response, the offset and the predictors."
)


class Solution(NamedTuple):
    """The optimum at the limit c: as coordinates z, as a point, and the quadratic model there."""

    c: float
    z: Array
    point: Point
    programme: Programme

    @property
    def correlation(self) -> float:
        """The largest absolute correlation of η with a sensitive column."""
        return self.programme.constraints.correlation(self.z)


def quadratic_model(problem: Problem, constraints: Constraints, point: Point) -> Programme:
    """The programme whose solution is the constrained Newton step from a point."""
    axes, theta = constraints.axes, point.theta
    # A level that the constraints push far out has no curvature left. A floor moves no optimum.
    floor = 0.0 if problem.family.quadratic else _FLOOR * problem.null.curvature * problem.gram
    pull = ((point.hessian + floor) @ theta - point.gradient)[:, 0]
    return Programme(constraints, axes.T @ (point.curvature.matrix + floor) @ axes, axes.T @ pull)


class Descent:
    """Fits to one sample at falling limits, each from the one before, given that with none."""

    def __init__(self, problem: Problem, constraints: Constraints, point: Point) -> None:
        self.problem, self.constraints = problem, constraints
        programme = quadratic_model(problem, constraints, point)
        #: The unconstrained fit.
        self.free = Solution(programme.slack, programme.free, point, programme)
        self._found: dict[float, Solution] = {}

    def _theta(self, z: Array) -> Array:
        return (self.constraints.axes @ z)[:, None]

    def _distance(self, start: Solution, c: float) -> float:
        """How far a quadratic model moves η, in root mean square, to reach another limit."""
        return float(np.linalg.norm(start.programme.at(c) - start.z)) / self.problem.null.unit

    def at(self, c: float, start: Solution | None = None) -> Solution:
        """The optimum at a limit on the covariances."""
        problem, start = self.problem, start or self.free
        if c >= self.free.c:
            return self.free
        point, programme = start.point, start.programme

        def propose(point: Point) -> Array:
            nonlocal programme
            programme = quadratic_model(problem, self.constraints, point)
            return self._theta(programme.at(c))

        theta = self._theta(programme.at(c))
        if is_last_step(problem, point, theta):
            point = problem.extrapolate(point, theta)
        else:
            first = self._enter(start, c, theta) if c < start.c else point
            point = minimise(problem, first, propose)
        return Solution(c, programme.at(c), point, programme)

    def _enter(self, start: Solution, c: float, theta: Array) -> Point:
        """A first point that meets a tighter limit. From there on, the loss only falls."""
        problem = self.problem
        point = problem.at(theta, start.point)
        if problem.size(theta - start.point.theta) <= 1 and np.isfinite(point.loss):
            return point
        # A long step can land far out, whereas shrinking the slopes is always safe.
        null = problem.start.theta
        shrunk = problem.at(null + (start.point.theta - null) * (c / start.c))
        return point if problem.objective(point, 0.0) < problem.objective(shrunk, 0.0) else shrunk

    def within(self, r: float) -> Solution:
        """The optimum at the largest limit whose correlations are at most r."""
        if r == 1 or self.free.correlation <= r + _CLOSE:
            return self.free
        if self.problem.closed_form:
            return self.at(0.0 if r <= NO_UNFAIRNESS else self.free.programme.limit(r))
        # Every limit above that of a looser bound breaks this bound too.
        looser = min((bound for bound in self._found if bound >= r), default=None)
        above = self.free if looser is None else self._found[looser]
        self._found[r] = self.at(0.0, above) if r <= NO_UNFAIRNESS else self._descend(r, above)
        return self._found[r]

    def _descend(self, r: float, above: Solution) -> Solution:
        """Lower c until the bound is met, then close in on the root from both sides."""
        latest, below = above, None
        for _ in range(_MAX_STEPS):
            excess = latest.correlation - r
            if excess <= _CLOSE and (excess >= -_CLOSE or latest is above or latest.c == 0):
                return latest
            below, above = (below, latest) if excess > 0 else (latest, above)
            if below is None:
                latest = self.at(self._next_limit(r, above), above)
                if self._distance(above, latest.c) > _NEAR:  # the step may have passed over a root
                    model = latest.programme
                    missed = max(model.dip(r, latest.c, above.c), model.limit(r, above.c))
                    latest = self.at(missed, latest) if latest.c < missed < above.c else latest
            elif above.c - below.c <= 1e-13 * above.c:
                return below
            else:
                c = latest.programme.limit(r, above.c)
                latest = self.at(c if below.c < c < above.c else (below.c + above.c) / 2, latest)
        raise ConvergenceError(_FAILED)

    def _next_limit(self, r: float, above: Solution) -> float:
        """The quadratic model's root, or an earlier stop where the model may be misleading."""
        c = above.programme.limit(r, above.c)
        if self.problem.family.quadratic or self._distance(above, c) < _NEAR:
            return c
        c = c or above.c / 4
        reach = max(1.0, float(np.linalg.norm(above.z[1:])) / (2 * self.problem.null.unit))
        while self._distance(above, c) > reach and c < 0.99 * above.c:
            c = float(np.sqrt(c * above.c))
        return above.programme.dip(r, c, above.c) or c
