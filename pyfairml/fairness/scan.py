"""The careful search for λ_r, for definitions that may be V-shaped or have steps."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from pyfairml.core.types import Array

_DECADE = float(np.log(10))
_SPACING = _DECADE / 4
# How many decades to look beyond the grid for a bound that only an end of the range meets.
_BEYOND = 16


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
