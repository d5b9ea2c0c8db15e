"""Choosing λ_r so that a bound on unfairness holds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyfairml.core.errors import InfeasibleError, Note
from pyfairml.core.types import Array
from pyfairml.engines.base import WarmFits
from pyfairml.engines.problem import Point, Trajectory
from pyfairml.fairness.base import Definition
from pyfairml.fairness.descent import descend
from pyfairml.fairness.scan import Scan
from pyfairml.fairness.value import NO_UNFAIRNESS, Fairness

# Sensitive coefficients that move η by less than this are lost in its rounding.
_ROUNDING = 1e-13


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

    def within(self, r: float, hint: tuple[float, Array] | None = None) -> Trial:
        """The least penalised fit whose unfairness is at most r.

        A ``hint``, the λ_r and θ of a similar sample on which the bound binds, saves the fit at 0.
        """
        if r <= NO_UNFAIRNESS:
            trial = self._fairest()
        elif hint and (found := self._by_descent(r, (hint[0], self.fits.problem.at(hint[1])))):
            trial = found
        elif r == 1 or self.at(0.0).value <= r:
            trial = self.at(0.0)
        else:
            trial = self._by_descent(r, self._start_for(r)) or self._by_scan(r)
        return replace(trial, fairness=replace(trial.fairness, bound=r, active=trial.lambda_r > 0))

    @cached_property
    def _scan(self) -> Scan:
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
            vanished = np.abs(trial.theta[problem.basis.alpha]).max() < _ROUNDING * problem.unit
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
