"""Responses that are classes, and one whose type is left to the formula and the data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, listing
from pyfairml.core.types import Array, Indices
from pyfairml.responses.base import LeftSide, Observed, Response, T, refuse_rows
from pyfairml.responses.numeric import Numeric
from pyfairml.responses.survival import Survival


@dataclass(frozen=True)
class Classes(Response):
    """One of K classes, held as K indicators."""

    quantity = "probability"

    def is_discrete(self, part: str) -> bool:
        return True

    def learn(self, parts: Mapping[str, Observed]) -> Response:
        classes = _classes(parts["value"])
        return replace(self, names=tuple(map(str, classes)), classes=classes)

    def encode(self, parts: Mapping[str, Array], index: pd.Index) -> Array:
        return (parts["value"][:, None] == np.arange(len(self.classes))).astype(np.float64)

    @property
    def target(self) -> str:
        return f"the probability of each of the {len(self.classes):,} classes of {self.label}"

    @property
    def outputs(self) -> tuple[Any, ...]:
        return self.classes

    def events(self, y: Array) -> Array:
        """An indicator for each class."""
        return y

    def categories(self, y: Array) -> Indices:
        return y.argmax(axis=1)


@dataclass(frozen=True)
class Binary(Response):
    """One of two classes, held as 1 for the second, which is the event, and 0 for the first.

    Attributes:
        grouped: Whether the table gives counts of ``successes`` and ``failures``. Each of its rows
            is then encoded as a row for each outcome, with the count as its frequency weight.
    """

    quantity = "probability"

    grouped: bool = False

    def read(self, left: LeftSide[T]) -> tuple[Response, dict[str, T]]:
        if left.function == "Surv" or (not left.function and len(left.arguments) == 1):
            return super().read(left)
        counts = [*left.arguments, *left.keywords.values()]
        if len(counts) != 2 or left.keywords:
            raise InputError(
                f"A binomial response is one column, or two counts as in cbind(successes, "
                f"failures), not {left.label!r}."
            )
        parts = dict(zip(("successes", "failures"), counts, strict=True))
        return replace(self, label=left.label, grouped=True), parts

    def is_discrete(self, part: str) -> bool:
        return True

    def counts(self, parts: Mapping[str, Array], index: pd.Index) -> Array:
        """The numbers of failures and of successes in each row of a grouped table, (n, 2)."""
        remedy = (
            "Give the successes and the failures, as in cbind(deaths, patients - deaths), and not "
            "a proportion or the total."
        )
        for part, values in parts.items():
            fault = f"The number of {part} in {self.label!r} is negative or not whole"
            wrong = (values < 0) | (np.abs(values - np.rint(values)) > 1e-6)
            refuse_rows(wrong, fault, values, index, remedy)
        return np.rint(np.column_stack([parts["failures"], parts["successes"]]))

    def learn(self, parts: Mapping[str, Observed]) -> Response:
        classes = (0, 1) if self.grouped else _classes(parts["value"])
        if len(classes) > 2:
            raise InputError(
                f"The response {self.label!r} has {len(classes):,} values ({listing(classes)}), "
                'but a binomial model needs two. If they are classes, use fgrrm with family="multi'
                'nomial", or merge them into two. If they are counts of successes, write '
                f"cbind(successes, failures). {parts['value'].doubt}".rstrip()
            )
        if len(classes) == 1 and parts["value"].is_numeric and classes[0] in (0, 1):
            classes = tuple(map(type(classes[0]), (0, 1)))
        return replace(self, names=(self.label,), classes=classes)

    def encode(self, parts: Mapping[str, Array], index: pd.Index) -> Array:
        return parts["value"][:, None].astype(np.float64)

    @property
    def target(self) -> str:
        if self.grouped:
            return f"the probability of a success in {self.label}"
        return f"the probability that {self.label} is {self.classes[1]}"

    @property
    def event_label(self) -> str:
        return f"a success in {self.label}" if self.grouped else f"{self.label} = {self.classes[1]}"

    def events(self, y: Array) -> Array:
        """An indicator for each of the two classes."""
        return np.hstack([1 - y, y])

    def categories(self, y: Array) -> Indices:
        return y[:, 0].astype(np.intp)


def _classes(part: Observed) -> tuple[Any, ...]:
    if part.is_measurement:
        raise InputError(
            f"The response {part.label!r} holds numbers such as {listing(part.values[:3])}, so it "
            'is not a set of classes. Use frrm or family="gaussian" for a measurement, or '
            'family="poisson" for a count. For proportions, give the counts behind them, as in '
            "cbind(successes, failures) ~ x."
        )
    return part.values


@dataclass(frozen=True)
class Inferred(Numeric):
    """Binary if it is 0/1, boolean or two labels; classes if more labels; otherwise numbers.

    Attributes:
        survival: Whether ``Surv(time, status)`` is allowed too.
    """

    survival: bool = False

    def read(self, left: LeftSide[T]) -> tuple[Response, dict[str, T]]:
        if left.function == "cbind":
            return Binary().read(left)
        if left.function == "Surv":
            return Survival().read(left) if self.survival else super().read(left)
        if len(left.arguments) == 1:
            return replace(self, label=left.label), {"value": left.arguments[0]}
        return Numeric(left.label), {f"value {k}": a for k, a in enumerate(left.arguments, 1)}

    def learn(self, parts: Mapping[str, Observed]) -> Response:
        part = parts["value"]
        if part.is_numeric:
            is_binary = set(part.values) <= {0, 1}
            return (Binary if is_binary else Numeric)(self.label).learn(parts)
        return (Binary if len(part.values) == 2 else Classes)(self.label).learn(parts)
