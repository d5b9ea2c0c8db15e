"""Responses that are numbers: measurements, amounts and counts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.core.types import Array, Mask
from pyfairml.responses.base import Observed, Response, refuse_rows, rows_text


@dataclass(frozen=True)
class Support:
    """The interval in which a response must lie. It includes its ends unless it ``is_open``."""

    low: float = -np.inf
    high: float = np.inf
    is_open: bool = False

    def excludes(self, values: Array) -> Mask:
        if self.is_open:
            return (values <= self.low) | (values >= self.high)
        return (values < self.low) | (values > self.high)

    @property
    def outside(self) -> str:
        """What a value outside it is, as in "zero or negative"."""
        if (self.low, self.high) == (0, np.inf):
            return "zero or negative" if self.is_open else "negative"
        left, right = "()" if self.is_open else "[]"
        return f"outside {left}{self.low:g}, {self.high:g}{right}"


POSITIVE = Support(0.0, is_open=True)
NOT_NEGATIVE = Support(0.0)


def require_numbers(part: Observed, advice: str = "") -> None:
    """Refuse labels where a response needs numbers."""
    if part.is_numeric:
        return
    family = "binomial" if len(part.values) <= 2 else "multinomial"
    advice = advice or f'If they are classes, use fgrrm with family="{family}".'
    raise InputError(
        f"The response {part.label!r} holds labels ({listing(part.values, most=4)}), but this "
        f"model needs numbers. {f'{part.doubt} {advice}'.lstrip()}"
    )


@dataclass(frozen=True)
class Numeric(Response):
    """One or more columns of numbers, each within ``support``."""

    support: Support = Support()

    def learn(self, parts: Mapping[str, Observed]) -> Response:
        several = "Several responses must all be numeric: fit this one alone."
        for part in parts.values():
            require_numbers(part, several if len(parts) > 1 else "")
        return replace(self, names=tuple(part.label for part in parts.values()))

    def encode(self, parts: Mapping[str, Array], index: pd.Index) -> Array:
        remedy = (
            "This family allows no such value. Correct those that are mistakes; if they are real, "
            "choose a family that allows them."
        )
        for name, values in zip(self.names, parts.values(), strict=True):
            if self.support != Support():
                fault = f"The response {name!r} is {self.support.outside}"
                refuse_rows(self.support.excludes(values), fault, values, index, remedy)
        return np.column_stack(list(parts.values()))

    @property
    def target(self) -> str:
        return f"the expected value of {self.label}"

    def events(self, y: Array) -> Array:
        """An amount that may be at the floor of its support has an event where it is above."""
        has_floor = np.isfinite(self.support.low) and not self.support.is_open
        return (y > self.support.low).astype(np.float64) if has_floor else y[:, :0]


@dataclass(frozen=True)
class Count(Numeric):
    """A number of events."""

    quantity = "expected count"

    support: Support = NOT_NEGATIVE

    def check(self, parts: Mapping[str, Observed]) -> list[Note]:
        super().check(parts)
        return [
            Note(
                f"The count {part.label!r} is not a whole number in {rows_text(part.n_fractions)}. "
                "The coefficients hold, but the log-likelihood is only formal. For rates, give "
                "the count as the response and its denominator as the exposure."
            )
            for part in parts.values()
            if part.n_fractions
        ]

    @property
    def target(self) -> str:
        return f"the expected count of {self.label}"

    def events(self, y: Array) -> Array:
        return y
