"""Fitting to a tighter bound, so that the one asked for holds in the population."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from scipy.optimize import brentq

from pyfairml.core.errors import InfeasibleError, InputError, Note
from pyfairml.fairness.value import NO_UNFAIRNESS
from pyfairml.inference.estimator import Estimator, Fit, Wrapper
from pyfairml.inference.unfairness import unfairness_error
from pyfairml.rows.rows import Rows

#: The component of ``fairness`` that holds the bound to which the model was fitted.
TIGHTENED = "tightened_bound"
_TOLERANCE = 1e-6
# That for a model whose unfairness moves in steps.
_ROUGH = 0.01
_MOST_OVERFIT = 0.1
_OVERFITTED = Note(
    "Over a tenth of the deviance that this model explains is overfitting, so the confidence may "
    "be lower than stated.",
    advice="Use more rows or fewer predictors, or check unfairness(data).conf_int() on other rows.",
)


@dataclass(frozen=True, kw_only=True)
class Confident(Wrapper):
    """Any model, at the bound where its unfairness has a one-sided upper limit of r."""

    confidence: float

    @classmethod
    def of(cls, inner: Estimator, confidence: object) -> "Confident":
        """Check the ``confidence`` argument of a fitting function."""
        if not (isinstance(confidence, Real) and 0.5 <= float(confidence) < 1):
            raise InputError(
                f"confidence must be at least 0.5 and below 1, such as 0.95, not {confidence!r}."
            )
        if inner.r is None:
            raise InputError("confidence tightens the bound r. Give r, or leave confidence out.")
        return cls(r=inner.r, cov_type=inner.cov_type, inner=inner, confidence=float(confidence))

    def arguments(self) -> dict[str, Any]:
        return {**self.inner.arguments(), "confidence": self.confidence}

    def as_fitted(self, fit: Fit, rows: Rows) -> tuple[Estimator, Fit, Rows]:
        return untightened(self, fit).as_fitted(fit, rows)

    def fit(self, rows: Rows, start: Fit | None = None) -> Fit:
        r, level = self.r, f"{100 * self.confidence:g}%"
        assert r is not None
        inner = self.inner
        tried: dict[float, tuple[Fit, float, float]] = {}  # the fit, its limit and its overfitting

        def excess(root: float) -> float:
            """How far the upper limit is above r. On the scale of roots it is nearly linear."""
            if root not in tried:
                if tried:
                    model = inner.at(root**2)
                    fit = model.rebound(next(reversed(tried.values()))[0], rows)
                else:
                    model, fit = inner, inner.fit(rows, start)
                error = unfairness_error(model, fit, rows)
                tried[root] = fit, error.limit(self.confidence), error.optimism[1]
            return min(max(tried[root][1], 0.0), 4.0) ** 0.5 - r**0.5

        def feasible_excess(root: float) -> float:
            """0 once a limit that moves in steps is close enough, which ends the search."""
            try:
                found = excess(root)
            except InfeasibleError:
                return -(r**0.5)
            return 0.0 if not smooth and -_ROUGH * r**0.5 <= found < 0 else found

        high = low = r**0.5
        lowest, smooth = 0.0, inner.smooth
        while excess(low) > 0 and r < 1:
            reached = max(tried[low][0].fairness.value, 0.0) ** 0.5
            high, low = low, max(min(low, reached) - 1.2 * excess(low) - 1e-3 * low, lowest)
            while low not in tried:
                try:
                    excess(low)
                except InfeasibleError as error:
                    within = (1.001 * error.lowest + NO_UNFAIRNESS) ** 0.5
                    low = lowest = min(within if within > low else low + 0.25 * high, high)
            if low == lowest and excess(low) > 0:
                least = min(upper for _, upper, _ in tried.values())
                raise InfeasibleError(
                    f"These rows cannot show with {level} confidence that any model meets "
                    f"r = {r:g}: the lowest upper limit within reach is {least:.4g}. Use a larger "
                    "r, a lower confidence or more rows.",
                    least,
                )
        if low < high:
            brentq(feasible_excess, low, high, xtol=(_TOLERANCE if smooth else _ROUGH) * high)
            low = max(root for root in tried if excess(root) <= 0)
        fit, upper, overfit = tried[low]
        bound = r if low == r**0.5 else low**2
        text = (
            f"With {level} confidence, the model's unfairness in the population is at most "
            f"{upper:.4g}. For that, the bound used in fitting was {bound:.4g}."
        )
        components = {**fit.fairness.components, TIGHTENED: bound}
        fairness = replace(fit.fairness, bound=r, components=components)
        notes = [Note(text, warn=False), *([_OVERFITTED] if overfit > _MOST_OVERFIT else [])]
        return replace(fit, fairness=fairness, notes=(*fit.notes, *notes))


def untightened(estimator: Estimator, fit: Fit) -> Estimator:
    """The settings that give a fit with no ``confidence``.

    Errors take the tightened bound as given, since its own error is of a smaller order.
    """
    if not isinstance(estimator, Confident):
        return estimator
    return estimator.inner.at(fit.fairness.components[TIGHTENED])
