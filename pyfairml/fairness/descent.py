"""The quick search for λ_r, in which the penalty and the coefficients converge together.

Each round solves unfairness = r on the quadratic model of the likelihood, which takes no pass over
the rows, and then takes one step of the engine at that λ_r. A bounded fit thus costs a few passes
more than an unbounded one, where nesting the two loops would cost several times as many.
"""

import numpy as np
from scipy.linalg import LinAlgError
from scipy.optimize import brentq

from pyfairml.engines.base import Engine
from pyfairml.engines.newton import is_last_step
from pyfairml.engines.problem import Point, Problem, Trajectory
from pyfairml.fairness.base import Definition, Surrogate

_MAX_ROUNDS = 20
# Steps in log λ_r, away from the current value, at which the crossing is looked for.
_STEPS = np.concatenate([[0.0], np.geomspace(1e-6, 0.1, 6), np.arange(0.5, 60.0, 0.5)])
_NEAR = 12


def descend(
    problem: Problem,
    engine: Engine,
    definition: Definition,
    target: float,
    start: tuple[float, Point],
) -> tuple[float, Point] | None:
    """The λ_r at which the unfairness falls to ``target``, and the fit there.

    ``start`` is another λ_r and a fit near it. Returns ``None`` if the definition has no surrogate
    or the rounds do not settle; the scan then takes over.
    """
    lambda_r, point = start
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
            point = engine.advance(problem, lambda_r, point)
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
                return float(
                    np.exp(pair[np.argmin(np.abs(values[crossed[0] :][:2] - target))])
                ), False
    if not above:
        return lambda_r / 100, False
    # α, and with it the unfairness, falls about as 1 / (λ_r + halving) or faster.
    factor = float(np.clip(values[0] / target, 2.0, 1e4))
    return factor * (lambda_r + float(np.mean(trajectory.halving))), False
