"""The fits of a fair ridge model to one sample, along λ_r, and the choice among them."""

from dataclasses import replace
from typing import Any

import numpy as np

from pyfairml.core.errors import InfeasibleError, Note
from pyfairml.core.types import Array
from pyfairml.engines import ENGINES
from pyfairml.engines.basis import decorrelate
from pyfairml.engines.newton import Newton, flat_part
from pyfairml.engines.problem import Beside, Point, Trajectory
from pyfairml.engines.separation import solve_finite
from pyfairml.fairness.registry import kinds, prepare_for_fit
from pyfairml.fairness.search import Scan, descend
from pyfairml.fairness.value import NO_UNFAIRNESS, Fairness
from pyfairml.models.likelihood import LikelihoodFit
from pyfairml.rows.rows import Rows

# Sensitive coefficients that move η by less than this are lost in its rounding.
_ROUNDING = 1e-13
# A fit with under this share of the null model's curvature in some direction may be separated.
_NEARLY_FLAT = 3e-3


class RidgeSolver:
    """Solves at one λ_r after another, each from the latest. It remembers them, for a whole path.

    The penalty on α can hide separation, so the fit at λ_r = 0 comes first. A ``start`` or a pilot
    fit with all the columns saves that, unless the result comes near to being separated.
    """

    def __init__(self, settings: Any, rows: Rows, start: LikelihoodFit | None) -> None:
        self.problem, self._notes = settings.problem(rows)
        self.rows, space = rows, self.problem.space
        self._engine, parts = ENGINES[settings.engine](), kinds(settings.definition)
        if start is None and type(self._engine) is Newton:
            scans = not all(kind.vanishes for kind in parts)
            plain = replace(settings.at(1.0), definition=(("sp-variance", 1.0),))
            start = (plain if scans else settings).pilot(self.problem)
        self.latest: Point | None = None
        self._start = start
        is_known = start and np.isin(space.basis.kept, start.basis.kept).all()
        self._free = None if is_known else self._solve(0.0)
        self._reference = self._unpenalised() if any(k.has_reference for k in parts) else None
        self.definition = prepare_for_fit(settings.definition, space, self._reference)
        self._known: dict[float, tuple[Array, Fairness]] = {}
        #: The latest bound that a descent met, with its λ_r and its fit.
        self._root: tuple[float, float, Point] | None = None

    def fit(self, settings: Any) -> LikelihoodFit:
        """The fit at the bound or the penalty of some settings."""
        problem, r = self.problem, settings.r
        lambda_r = settings.lambda_r if r is None else self._within(r)
        theta, fairness = self._at(lambda_r)
        if not self._free and flat_part(problem, self._point(), 0.0, _NEARLY_FLAT) is not None:
            self._unbounded()
        if r is not None:
            notes = (*fairness.notes, *(self._shortfall(lambda_r) if r <= NO_UNFAIRNESS else ()))
            fairness = replace(fairness, bound=r, active=lambda_r > 0, notes=notes)
        return LikelihoodFit(
            **LikelihoodFit.parts(problem.basis, theta, problem.family, self.rows.layout),
            fairness=fairness,
            notes=(*self._notes, *fairness.notes),
            settings={"lambda_r": lambda_r, "lambda_": problem.ridge, "engine": self._engine.name},
            prior=problem.prior,
            reference=self._reference,
            solver=self,
        )

    def _point(self, beside: Beside = None) -> Point:
        """The best start for the next solution."""
        if self._start and not self.latest:
            self.latest = self._start.start_for(self.problem, self._start.theta, beside)
        return self.latest or self.problem.start

    def _solve(self, lambda_r: float) -> Point:
        self.latest = self._engine.solve(self.problem, lambda_r, self._point())
        return self.latest

    def _unbounded(self) -> Point:
        self._free = self._free or self._solve(0.0)
        return self._free

    def _unpenalised(self) -> Array:
        """θ_S of the fit with no penalty at all. As in R, Cox's keeps ``lambda_``."""
        space = self.problem.space
        if self.problem.ridge == 0 or not space.family.has_intercept:
            return self._unbounded().theta[space.basis.alpha]
        basis = decorrelate(space.moments, self.rows.layout)[0]
        return solve_finite(replace(space, basis=basis))[1].theta[basis.alpha]

    def _at(self, lambda_r: float, point: Point | None = None) -> tuple[Array, Fairness]:
        """θ and the unfairness at a penalty, whose ``point`` may be given."""
        if point or lambda_r not in self._known:
            point = point or (self._solve(lambda_r) if lambda_r else self._unbounded())
            self._known[lambda_r] = point.theta, self.definition.measure(point.theta)
        return self._known[lambda_r]

    def _value(self, lambda_r: float) -> float:
        """The unfairness at a penalty; infinite where it overflowed."""
        value = self._at(lambda_r)[1].value
        return np.inf if np.isnan(value) else value

    @property
    def _scan(self) -> Scan:
        halving = Trajectory(self.problem, self._unbounded()).halving
        return Scan(lambda at: self._value(float(np.exp(at))), halving, self.definition.smooth)

    def _within(self, r: float) -> float:
        """The least λ_r whose unfairness is at most r."""
        definition, start, root = self.definition, self._start, self._root
        if r <= NO_UNFAIRNESS:
            is_sought = definition.zero_is_minimiser and self._value(np.inf) > 1e-9
            return float(np.exp(self._scan.lowest())) if is_sought else np.inf
        found = None
        # A looser bound's penalty is the smaller one, so its fit is on the way to this one.
        if root and r < root[0]:
            found = self._descend(r, *root[1:])
        elif start and not self._known and r < 1 and 0 < start.settings["lambda_r"] < np.inf:
            found = self._descend(r, start.settings["lambda_r"], self._point(definition.beside))
        if found is None and (r == 1 or self._value(0.0) <= r):
            return 0.0
        return found or self._descend(r, 0.0, self._unbounded()) or self._by_scan(r)

    def _descend(self, r: float, lambda_r: float, point: Point) -> float | None:
        if not self.definition.vanishes:
            return None
        # Aim just inside the bound, so that rounding does not leave the fit outside it.
        target = r - min(1e-10, 1e-8 * r)
        found = descend(self.problem, self._engine, self.definition, target, lambda_r, point)
        if found is None:
            return None
        lambda_r, self.latest = found
        self._at(*found)
        for nudge in 10.0 ** np.arange(-9, -4):
            lambda_r *= 1 + float(nudge) * (self._value(lambda_r) > r)
        if not r - 1e-6 <= self._value(lambda_r) <= r:
            return None
        self._root = r, *found
        return lambda_r

    def _by_scan(self, r: float) -> float:
        problem, found = self.problem, self._scan.first_within(r)
        if found is None:
            lowest = self._value(float(np.exp(self._scan.lowest())))
            raise InfeasibleError(
                f"No model meets r = {r:g} under {self.definition.name}: the lowest unfairness "
                f"within reach is {lowest:.4g}. Use r={_rounded_up(lowest)} or more, or a "
                "definition that can always reach 0, such as 'sp-komiyama' or 'sp-variance'.",
                lowest,
            )
        # With no predictors a share is 1 until α vanishes, and only rounding ends it sooner.
        lambda_r, least = float(np.exp(found)), _ROUNDING * problem.unit * problem.null.unit
        vanished = np.abs(self._at(lambda_r)[0][problem.basis.alpha]).max() < least
        return np.inf if vanished and self._value(np.inf) <= r else lambda_r

    def _shortfall(self, lambda_r: float) -> list[Note]:
        """The warning, if any, that the fit for r = 0 is not perfectly fair."""
        name, value = self.definition.name, self._value(lambda_r)
        if self.definition.vanishes or value <= 1e-9:
            return []
        text = f"r = 0 gives the model with no sensitive coefficients, but {name} is not 0 there"
        if self.definition.zero_is_minimiser:
            text = f"r = 0 cannot be met under {name}. This is the fairest model within reach"
        text += f": its unfairness is {value:.4g}."
        lowest = self._value(float(np.exp(self._scan.lowest())))
        if lowest < value - 1e-9:
            text += f" A lower one, {lowest:.4g}, is within reach."
            return [Note(text, advice=f"To get it, use r={_rounded_up(lowest)}.")]
        return [Note(text)]


def _rounded_up(value: float) -> str:
    """A bound of three significant digits that a model with this unfairness meets."""
    value = max(value, 2 * NO_UNFAIRNESS)
    unit = 10.0 ** (np.floor(np.log10(value)) - 2)
    return f"{min((np.floor(value / unit) + 1) * unit, 1.0):.3g}"
