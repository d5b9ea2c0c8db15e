"""Fitting to a tighter bound, so that the one asked for holds in the population."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

from scipy.optimize import brentq

from pyfairml.core.errors import InfeasibleError, InputError, Note
from pyfairml.core.types import ResponseKind
from pyfairml.fairness.noise import Noise
from pyfairml.fairness.value import NO_UNFAIRNESS, Fairness
from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.inference.influence import Influence
from pyfairml.inference.unfairness import unfairness_error
from pyfairml.rows.block import Layout
from pyfairml.rows.rows import Rows

#: The component of ``fairness`` that holds the bound to which the model was fitted.
TIGHTENED = "tightened_bound"
_TOLERANCE = 1e-6
_MOST_OVERFIT = 0.1
_OVERFITTED = Note(
    "Over a tenth of the deviance that this model explains is overfitting, so the confidence may "
    "be lower than stated. Use more rows or fewer predictors, or check "
    "unfairness(data).conf_int() on other rows."
)


@dataclass(frozen=True, kw_only=True)
class Confident(Estimator):
    """Any model, at the bound where its unfairness has a one-sided upper limit of r."""

    inner: Estimator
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
        return cls(r=inner.r, inner=inner, confidence=float(confidence))

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def title(self) -> str:
        return self.inner.title

    @property
    def response(self) -> ResponseKind:
        return self.inner.response

    def check_table_arguments(self, given: Sequence[str]) -> None:
        self.inner.check_table_arguments(given)

    def at(self, r: float) -> Self:
        return replace(self, r=r, inner=self.inner.at(r))

    def settled(self, fit: Fit) -> Self:
        return replace(self, inner=self.inner.settled(fit))

    def unfairness(self, fit: Fit, rows: Rows) -> Fairness:
        return self.inner.unfairness(fit, rows)

    def unfairness_noise(self, fit: Fit, rows: Rows) -> Noise | None:
        return self.inner.unfairness_noise(fit, rows)

    def at_penalty_of(self, fit: Fit) -> Estimator | None:
        return self.inner.at_penalty_of(fit)

    def unaware(self, free: Fit, rows: Rows) -> Fit:
        return self.inner.unaware(free, rows)

    def arguments(self) -> dict[str, Any]:
        return {**self.inner.arguments(), "confidence": self.confidence}

    def to_data(self, fit: Fit) -> dict[str, Any]:
        return self.inner.to_data(fit)

    def from_data(self, common: dict[str, Any], own: Mapping[str, Any], layout: Layout) -> Fit:
        return self.inner.from_data(common, own, layout)

    def disclosures(self, fit: Fit, n_rows: int) -> list[Note]:
        return self.inner.disclosures(fit, n_rows)

    def influence(self, fit: Fit, rows: Rows) -> Influence | None:
        """The tightened bound counts as given: its own error is of a smaller order."""
        return self.inner.at(fit.fairness.components[TIGHTENED]).influence(fit, rows)

    def fit(self, rows: Rows, start: Fit | None = None) -> Fit:
        r, level = self.r, f"{100 * self.confidence:g}%"
        assert r is not None
        tried: dict[float, tuple[Fit, float, float]] = {}  # the fit, its limit and its overfitting

        def excess(root: float) -> float:
            """How far the upper limit is above r. On the scale of roots it is nearly linear."""
            if root not in tried:
                if tried:
                    fit = self.inner.at(root**2).rebound(next(reversed(tried.values()))[0], rows)
                else:
                    fit = self.inner.fit(rows, start)
                error = unfairness_error(self.inner, fit, rows)
                tried[root] = fit, error.limit(self.confidence), error.optimism[1]
            return min(max(tried[root][1], 0.0), 4.0) ** 0.5 - r**0.5

        high = low = r**0.5
        lowest = 0.0
        while excess(low) > 0 and r < 1:
            reached = max(tried[low][0].fairness.value, 0.0) ** 0.5
            high, low = low, max(min(low, reached) - 1.2 * excess(low) - 1e-3 * low, lowest)
            try:
                excess(low)
            except InfeasibleError as error:
                low = lowest = min((1.001 * error.lowest + NO_UNFAIRNESS) ** 0.5, high)
            if low == lowest and excess(low) > 0:
                least = min(upper for _, upper, _ in tried.values())
                raise InfeasibleError(
                    f"These rows cannot show with {level} confidence that any model meets "
                    f"r = {r:g}: the lowest upper limit within reach is {least:.4g}. Use a larger "
                    "r, a lower confidence or more rows.",
                    least,
                )
        if low < high:
            brentq(excess, low, high, xtol=_TOLERANCE * high)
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
