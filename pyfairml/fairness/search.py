"""Choosing λ_r so that a bound on unfairness holds: by a quick descent, or by a careful scan."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import LinAlgError
from scipy.optimize import brentq, minimize_scalar

from pyfairml.core.errors import InfeasibleError, Note
from pyfairml.core.types import Array
from pyfairml.engines.newton import Newton, is_last_step
from pyfairml.engines.problem import Point, Problem, Trajectory
from pyfairml.fairness.base import Definition, Surrogate
from pyfairml.fairness.value import NO_UNFAIRNESS, Fairness

# Sensitive coefficients that move η by less than this are lost in its rounding.
_ROUNDING = 1e-13
_MAX_ROUNDS = 20
# Steps in log λ_r, away from the current value, at which the crossing is looked for.
_STEPS = np.concatenate([[0.0], np.geomspace(1e-6, 0.1, 6), np.arange(0.5, 60.0, 0.5)])
_NEAR = 12
_DECADE = float(np.log(10))
_SPACING = _DECADE / 4
# How many decades to look beyond the grid for a bound that only an end of the range meets.
_BEYOND = 16


class WarmFits:
    """One problem solved at one λ_r after another, each from the latest solution.

    ``guess`` may give a θ near the optimum at a λ_r, for the first solution to start from.
    """

    def __init__(
        self, problem: Problem, engine: Newton, guess: Callable[[float], Array] | None = None
    ) -> None:
        self.problem, self.engine, self._guess = problem, engine, guess
        self.latest: Point | None = None
        self._unbounded: Point | None = None

    def at(self, lambda_r: float) -> Point:
        """The optimum at λ_r. That at 0, which many things refer to, is found once."""
        if lambda_r == 0 and self._unbounded is not None:
            return self._unbounded
        problem, guess = self.problem, self._guess
        start = self.latest or problem.starting_at(guess(lambda_r) if guess else None)
        self.latest = self.engine.solve(problem, lambda_r, start)
        if lambda_r == 0:
            self._unbounded = self.latest
        return self.latest


@dataclass(frozen=True, eq=False)
class Trial:
    """The fit at one λ_r, and its unfairness."""

    lambda_r: float
    theta: Array
    fairness: Fairness

    @property
    def value(self) -> float:
        """The unfairness; infinite where it overflowed."""
        return np.inf if np.isnan(self.fairness.value) else self.fairness.value


class Search:
    """Fits along λ_r for one problem. It remembers them, so that one search serves a whole path."""

    def __init__(self, fits: WarmFits, definition: Definition) -> None:
        self.fits, self.definition = fits, definition
        self._trials: dict[float, Trial] = {}
        self._last_root: tuple[float, tuple[float, Point]] | None = None

    def at(self, lambda_r: float) -> Trial:
        """The fit at a given penalty."""
        if lambda_r not in self._trials:
            self._record(lambda_r, self.fits.at(lambda_r))
        return self._trials[lambda_r]

    @property
    def has_root(self) -> bool:
        """Whether a bound has been met already, which is a better start than any ``hint``."""
        return self._last_root is not None

    def within(self, r: float, hint: tuple[float, Array] | None = None) -> Trial:
        """The least penalised fit whose unfairness is at most r.

        A ``hint``, the λ_r and θ of a similar sample on which the bound binds, saves the fit at 0.
        """
        problem = self.fits.problem
        if r <= NO_UNFAIRNESS:
            trial = self._fairest()
        elif hint and (found := self._by_descent(r, (hint[0], problem.starting_at(hint[1])))):
            trial = found
        elif r == 1 or self.at(0.0).value <= r:
            trial = self.at(0.0)
        else:
            trial = self._by_descent(r, self._start_for(r)) or self._by_scan(r)
        return replace(trial, fairness=replace(trial.fairness, bound=r, active=trial.lambda_r > 0))

    @cached_property
    def _scan(self) -> "Scan":
        halving = Trajectory(self.fits.problem, self.fits.at(0.0)).halving
        return Scan(lambda at: self.at(float(np.exp(at))).value, halving, self.definition.smooth)

    def _record(self, lambda_r: float, point: Point) -> Trial:
        trial = Trial(lambda_r, point.theta, self.definition.measure(point.theta))
        self._trials[lambda_r] = trial
        return trial

    def _start_for(self, r: float) -> tuple[float, Point]:
        # A looser bound's penalty is the smaller one, so its fit is on the way to this one.
        if self._last_root is not None and r < self._last_root[0]:
            return self._last_root[1]
        return 0.0, self.fits.at(0.0)

    def _by_descent(self, r: float, start: tuple[float, Point]) -> Trial | None:
        if not self.definition.vanishes:
            return None
        fits = self.fits
        # Aim just inside the bound, so that rounding does not leave the fit outside it.
        target = r - min(1e-10, 1e-8 * r)
        found = descend(fits.problem, fits.engine, self.definition, target, start)
        if found is None:
            return None
        fits.latest = found[1]
        trial = self._record(*found)
        for nudge in 10.0 ** np.arange(-9, -4):
            if trial.value <= r:
                break
            trial = self.at(trial.lambda_r * (1 + float(nudge)))
        if not r - 1e-6 <= trial.value <= r:
            return None
        self._last_root = r, found
        return trial

    def _by_scan(self, r: float) -> Trial:
        found = self._scan.first_within(r)
        if found is not None:
            trial = self.at(float(np.exp(found)))
            # With no predictors a share is 1 until α vanishes, and only rounding ends it sooner.
            problem = self.fits.problem
            least = _ROUNDING * problem.unit * problem.null.unit
            vanished = np.abs(trial.theta[problem.basis.alpha]).max() < least
            return self.at(np.inf) if vanished and self.at(np.inf).value <= r else trial
        lowest = self.at(float(np.exp(self._scan.lowest())))
        raise InfeasibleError(
            f"No model meets r = {r:g} under {self.definition.name}: the lowest unfairness within "
            f"reach is {lowest.value:.4g}. Use r={_rounded_up(lowest.value)} or more, or a "
            "definition that can always reach 0, such as 'sp-komiyama' or 'sp-variance'.",
            lowest.value,
        )

    def _fairest(self) -> Trial:
        """The fit for r = 0, with a warning if the definition cannot be brought to 0."""
        trial = self.at(np.inf)
        if self.definition.vanishes or trial.value <= 1e-9:
            return trial
        lowest = self.at(float(np.exp(self._scan.lowest())))
        name = self.definition.name
        if self.definition.zero_is_minimiser:
            trial = lowest
            text = f"r = 0 cannot be met under {name}. This is the fairest model within reach"
        else:
            text = (
                f"r = 0 gives the model with no sensitive coefficients, but {name} is not 0 there"
            )
        text += f": its unfairness is {trial.value:.4g}."
        if lowest.value < trial.value - 1e-9:
            text += f" A lower one, {lowest.value:.4g}, is within reach: "
            text += f"use r={_rounded_up(lowest.value)}."
        notes = (Note(text),) if trial.value > 1e-9 else ()
        return replace(trial, fairness=replace(trial.fairness, notes=trial.fairness.notes + notes))


def _rounded_up(value: float) -> str:
    """A bound of three significant digits that a model with this unfairness meets."""
    value = max(value, 2 * NO_UNFAIRNESS)
    unit = 10.0 ** (np.floor(np.log10(value)) - 2)
    return f"{min((np.floor(value / unit) + 1) * unit, 1.0):.3g}"


def descend(
    problem: Problem,
    engine: Newton,
    definition: Definition,
    target: float,
    start: tuple[float, Point],
) -> tuple[float, Point] | None:
    """The λ_r at which the unfairness falls to ``target``, and the fit there.

    Each round solves unfairness = r on the quadratic model of the likelihood, which takes no pass
    over the rows, and then takes one step of the engine at that λ_r. A bounded fit thus costs a few
    passes more than an unbounded one, where nesting the two loops would cost several times as many.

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
