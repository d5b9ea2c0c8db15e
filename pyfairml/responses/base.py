"""The ``Response`` interface, and what a response is told of a formula and of the rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.core.types import Array, Indices, Mask

T = TypeVar("T")


@dataclass(frozen=True)
class LeftSide(Generic[T]):
    """The left of a formula.

    Attributes:
        label: All of it, as written.
        function: ``"Surv"`` or ``"cbind"``, if it is a call of one. Otherwise it is a sum.
        arguments: The call's positional arguments, or the terms of the sum.
        keywords: The call's named arguments.
    """

    label: str
    function: str
    arguments: Sequence[T]
    keywords: Mapping[str, T] = field(default_factory=dict)


@dataclass(frozen=True)
class Observed:
    """What the training rows hold in one part of a response.

    Attributes:
        label: The part as written.
        values: Its distinct values in order. Of a measurement, only some.
        is_numeric: Whether the values are numbers or booleans, and not labels.
        is_measurement: Whether they are numbers too many or too fine to be classes.
        n_fractions: The number of rows whose value is not whole.
        doubt: A sentence on labels that look like misread numbers, or nothing.
    """

    label: str
    values: tuple[Any, ...]
    is_numeric: bool
    is_measurement: bool = False
    n_fractions: int = 0
    doubt: str = ""

    def require_variation(self) -> None:
        if len(self.values) == 1:
            raise InputError(
                f"The response {self.label!r} is constant: it is {listing(self.values)} in every "
                "row used, so there is nothing to predict. Check the column, and any filter on "
                "the rows."
            )


class RowError(InputError):
    """A fault of some rows, which can be set aside so that the others are used.

    Attributes:
        rows: Their positions.
        reasons: A short reason for each, or one for all.
    """

    def __init__(self, message: str, rows: Any = (), reasons: Sequence[str] | str = "") -> None:
        super().__init__(message)
        self.rows: Indices = rows
        self.reasons = reasons


def rows_text(count: int) -> str:
    """A number of rows, for a message."""
    return "1 row" if count == 1 else f"{count:,} rows"


def refuse_rows(
    wrong: Mask, fault: str, values: Array, index: pd.Index, remedy: str = "Correct those values."
) -> None:
    """Refuse rows that have a fault, and show the first with its value."""
    if wrong.any():
        rows = np.flatnonzero(wrong)
        raise RowError(
            f"{fault} in {rows_text(len(rows))}, first in row {index[rows[0]]}, where it is "
            f"{values[rows[0]]:g}. {remedy}",
            rows,
            fault,
        )


@dataclass(frozen=True)
class Response(ABC):
    """The outcome of a model. Its values are the columns of a block's ``y``.

    Attributes:
        label: The response as written, such as ``"Surv(time, status)"``.
        names: The name of each column of y.
        classes: The classes in order, if it has any. A binary response's event is the second.
    """

    #: What a prediction is, in a word or two.
    quantity: ClassVar[str] = "prediction"

    label: str = ""
    names: tuple[str, ...] = ()
    classes: tuple[Any, ...] = ()

    def read(self, left: LeftSide[T]) -> tuple["Response", dict[str, T]]:
        """The response that a formula asks for, and what it gives for each named part."""
        if left.function == "Surv":
            raise InputError(f'{left.label!r} is a survival response. Use fgrrm with family="cox".')
        if left.function == "cbind":
            raise InputError(
                f"{left.label!r} gives counts of successes and failures, which need a binomial "
                'model. Use fgrrm with family="binomial", or zlrm.'
            )
        if len(left.arguments) > 1:
            raise InputError(
                f"This model takes one response, not {left.label!r}. Write I({left.label}) for the "
                "sum. If they are successes and failures, use a binomial model. facil fits "
                "several responses at once."
            )
        return replace(self, label=left.label), {"value": left.arguments[0]}

    def is_discrete(self, part: str) -> bool:
        """Whether ``learn`` needs every distinct value of a part, even if it holds numbers."""
        return False

    @abstractmethod
    def learn(self, parts: Mapping[str, Observed]) -> "Response":
        """This response, with its names and classes. Values of the wrong type are refused."""

    def check(self, parts: Mapping[str, Observed]) -> list[Note]:
        """Refuse values that no model could be fitted to, and note doubtful ones."""
        for part in parts.values():
            part.require_variation()
        return []

    @abstractmethod
    def encode(self, parts: Mapping[str, Array], index: pd.Index) -> Array:
        """y, from each part's numbers or codes of classes. ``index`` labels rows in errors."""

    @property
    @abstractmethod
    def target(self) -> str:
        """What a model predicts, as in "the probability that default is yes"."""

    @property
    def event_label(self) -> str:
        """What counts as an event, as in "default = yes", if the response has one event."""
        return ""

    @property
    def outputs(self) -> tuple[Any, ...]:
        """The label of each linear predictor: one for each class or numeric column, or just one."""
        return self.names

    @property
    def time_columns(self) -> list[int]:
        """The columns of y that are times, and so tie where they differ only by rounding."""
        return []

    def events(self, y: Array) -> Array:
        """How many of each kind of event each row has, (n, k). Most numbers have no events.

        A set of rows that has none of one kind is fitted best by an infinite linear predictor.
        """
        return y[:, :0]

    def categories(self, y: Array) -> Indices:
        """Each row's class, or whether it has the event, to balance folds by. Otherwise 0."""
        return np.zeros(len(y), dtype=np.intp)
