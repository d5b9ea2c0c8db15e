"""Choosing λ_r so that a bound on unfairness holds: by a quick descent, or by a careful scan."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import LinAlgError
from scipy.optimize import brentq, minimize_scalar

from pyfairml.core.types import Array
from pyfairml.engines.newton import Newton, is_last_step
from pyfairml.engines.problem import Point, Problem, Trajectory
from pyfairml.fairness.base import Definition, Surrogate

_MAX_ROUNDS = 20
# Steps in log λ_r, away from the current value, at which the crossing is looked for.
_STEPS = np.concatenate([[0.0], np.geomspace(1e-6, 0.1, 6), np.arange(0.5, 60.0, 0.5)])
_NEAR = 12
_DECADE = float(np.log(10))
_SPACING = _DECADE / 4
# How many decades to look beyond the grid for a bound that only an end of the range meets.
_BEYOND = 16


def descend(
    problem: Problem,
    engine: Newton,
    definition: Definition,
    target: float,
    lambda_r: float,
    point: Point,
) -> tuple[float, Point] | None:
    """The λ_r at which the unfairness falls to ``target``, and the fit there.

    Each round solves unfairness = r on the quadratic model of the likelihood, which takes no pass
    over the rows, and then takes one step of the engine at that λ_r. A bounded fit thus costs a few
    passes more than an unbounded one, where nesting the two loops would cost several times as many.

    It starts from another λ_r and a point near its fit. It gives ``None`` if the definition has no
    surrogate or the rounds do not settle; the scan then takes over.
    """
    for _ in range(_MAX_ROUNDS):
        surrogate = definition.near(point)
        if surrogate is None:
            return None
        try:
            trajectory = Trajectory(problem, point)
            lambda_r, found = _crossing(surrogate, trajectory, target, lambda_r)
            if not found and lambda_r < 1e-3 * trajectory.halving[0]:
                return None  # the bound may not bind at all
            theta = trajectory(lambda_r)
            close = problem.size(theta - point.theta) < engine.precision
            if found and (close or is_last_step(problem, point, theta)):
                return lambda_r, engine.solve(problem, lambda_r, point)
            point = engine.advance(problem, lambda_r, point, definition.beside)
        except LinAlgError:
            return None
    return None


def _crossing(
    surrogate: Surrogate, trajectory: Trajectory, target: float, lambda_r: float
) -> tuple[float, bool]:
    """The nearest λ_r at which the surrogate falls through the target, and whether there is one.

    Without one, it is the best guess at which to look again.
    """

    def excess(log_lambda: float) -> float:
        return float(surrogate(trajectory(np.exp(log_lambda)))) - target

    origin = np.log(lambda_r or 1e-10 * trajectory.halving[0])
    above = not excess(origin) <= 0
    # The crossing is usually close, so the long grid is evaluated only when the short one fails.
    for steps in (_STEPS[:_NEAR], _STEPS) if lambda_r else (_STEPS,):
        grid = origin + (steps if above else -steps)
        values = np.nan_to_num(surrogate(trajectory(np.exp(grid))), nan=np.inf, posinf=np.inf)
        crossed = np.flatnonzero((values[1:] > target) != above)
        if len(crossed):
            pair = grid[crossed[0] : crossed[0] + 2]
            try:
                return float(np.exp(brentq(excess, *pair, xtol=1e-13, rtol=1e-14))), True
            except ValueError:  # an end is not finite, or is on the target to rounding
                nearer = np.argmin(np.abs(values[crossed[0] :][:2] - target))
                return float(np.exp(pair[nearer])), False
    if not above:
        return lambda_r / 100, False
    # α, and with it the unfairness, falls about as 1 / (λ_r + halving) or faster.
    factor = float(np.clip(values[0] / target, 2.0, 1e4))
    return factor * (lambda_r + float(np.mean(trajectory.halving))), False


class Scan:
    """Looks along log λ_r for the least unfairness, or for the first value within a bound.

    Args:
        value: The unfairness of the fit at a log λ_r, which may be ±∞. It should remember them.
        halving: The penalties at which the directions of α are shrunk by half. The fit hardly
            changes far outside their range.
        smooth: Whether the value is continuous, so that it is worth locating precisely.
    """

    def __init__(self, value: Callable[[float], float], halving: Array, smooth: bool) -> None:
        self._value, self._smooth = value, smooth
        # The ends are whole steps, so that rounding in the Hessian cannot shift the grid.
        high = np.ceil(np.log(halving[-1]) / _SPACING)
        low = max(np.floor(np.log(halving[0]) / _SPACING), high - 32)
        self._grid = [float(step) * _SPACING for step in np.arange(low - 10, high + 17)]

    def first_within(self, bound: float) -> float | None:
        """The smallest log λ_r found whose value meets the bound, which λ_r = 0 does not."""
        for left, candidate in self._candidates():
            if self._value(candidate) <= bound:
                return self._boundary(left, candidate, bound)
        if self._value(np.inf) > bound:
            return None
        for left in self._grid[-1] + _DECADE * np.arange(_BEYOND):
            if self._value(left + _DECADE) <= bound:
                return self._boundary(left, left + _DECADE, bound)
        return np.inf

    def lowest(self) -> float:
        """The log λ_r with the least value; an end of the range wins a tie."""
        inner = [candidate for _, candidate in self._candidates()]
        best = min(inner, key=self._value)
        end = min([-np.inf, np.inf], key=self._value)
        return end if self._value(end) <= self._value(best) + 1e-12 else best

    def _candidates(self) -> Iterator[tuple[float, float]]:
        """Grid points and refined local minima from left to right, each with a point before it."""
        grid, value = [-np.inf, *self._grid], self._value
        for at in range(1, len(grid)):
            if at > 1:
                left, middle, right = grid[at - 2 : at + 1]
                if value(left) - 1e-12 > value(middle) <= value(right):
                    found = minimize_scalar(
                        value,
                        bounds=(max(left, middle - 4 * _DECADE) if at == 2 else left, right),
                        method="bounded",
                        options={"xatol": 1e-7 if self._smooth else 1e-3},
                    )
                    yield (left if found.x < middle else middle), float(found.x)
            yield grid[at - 1], grid[at]

    def _boundary(self, outside: float, inside: float, bound: float) -> float:
        """The smallest log λ_r that brentq finds to meet the bound, between the two."""
        if np.isinf(outside):
            for _ in range(_BEYOND):
                outside = inside - _DECADE
                if self._value(outside) > bound:
                    break
                inside = outside
            else:
                return inside
        within = [inside]

        def excess(log_lambda: float) -> float:
            difference = self._value(log_lambda) - bound
            if difference <= 0:
                within.append(log_lambda)
            # A step that lies exactly on the bound meets it, but is not where it begins.
            return difference or (0.0 if self._smooth else -1e-300)

        brentq(excess, outside, inside, xtol=1e-10 if self._smooth else 1e-7, disp=False)
        return min(within)
