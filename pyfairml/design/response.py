"""What kind of response a model has, and its values as the columns of y."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.core.types import Array, Mask, ResponseKind
from pyfairml.design.evaluate import Frame, Value, rows_text
from pyfairml.design.levels import (
    lookalikes,
    nearly_unique,
    order_levels,
    refuse_identifier,
    stray_text,
)
from pyfairml.design.plan import Plan
from pyfairml.design.terms import Factor
from pyfairml.design.variable import parse_numbers


@dataclass(frozen=True, eq=False)
class Response:
    """The learnt form of the left of a formula.

    Attributes:
        kind: Never ``"any"``.
        label: The response as written.
        factors: One for each numeric column; one with the classes; or a time and a status.
        censored: The status that means no event: 0, or 1 under R's coding of 1 and 2.
    """

    kind: ResponseKind
    label: str
    factors: tuple[Factor, ...]
    censored: int = 0

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each column of y."""
        if self.kind == "classes":
            return tuple(map(str, self.factors[0].levels or ()))
        return tuple(factor.expression.label for factor in self.factors)


def learn_response(
    plan: Plan, frame: Frame, repeats: Array | None
) -> tuple[Response, list[Value], list[Note]]:
    """Settle the kind and the classes. Refuse a response that the model cannot be fitted to."""
    values, states = zip(*(frame.learn(e, repeats) for e in plan.response), strict=True)
    label, kind, first = plan.response_label, plan.kind, values[0]
    if any(len(value.columns) > 1 for value in values):
        raise InputError(f"The response {label!r} gives several columns. It must give one.")
    if kind == "any" and len(values) > 1:
        kind = "numeric"
    elif kind == "any" and not first.is_categorical:
        kind = "binary" if np.isin(first.first.values, (0, 1)).all() else "numeric"
    if kind in ("any", "binary", "classes"):
        levels = _classes(label, kind, first, repeats)
        if kind == "any":
            kind = "binary" if len(levels) == 2 else "classes"
        alike = lookalikes(label, levels)
        response = Response(kind, label, (Factor(plan.response[0], states[0], levels),))
        return response, list(values), [Note(alike)] if alike else []
    factors = tuple(map(Factor, plan.response, states))
    if kind == "survival":
        status = read_status(factors[1].expression.label, values[1])
        censored = int(status.max() == 2)
        if (status == censored).all():
            raise InputError(
                f"{label!r} has no events: every row is censored. The status must be 1 or true "
                "for an event (or 2, if 1 means censored)."
            )
        return Response(kind, label, factors, censored), list(values), []
    notes = []
    for factor, value in zip(factors, values, strict=True):
        name = factor.expression.label
        y = _numbers(name, value, several=len(values) > 1)
        if y.min() == y.max():
            raise _constant(name, f"{y[0]:g}")
        if kind == "count" and (fractions := value.first.count_fractions()):
            text = (
                f"The Poisson response {name!r} is not a whole number in {rows_text(fractions)}. "
                "The coefficients hold, but the log-likelihood is only formal. For rates, give "
                "the count as the response and its denominator as the exposure."
            )
            notes.append(Note(text))
    return Response(kind, label, factors), list(values), notes


def _constant(name: str, value: str) -> InputError:
    return InputError(
        f"The response {name!r} is constant: it is {value} in every row used, so there is nothing "
        "to predict. Check the column, and any filter on the rows."
    )


def _classes(label: str, kind: ResponseKind, value: Value, repeats: Array | None) -> tuple:
    counts = value.first.counts(repeats)
    if len(counts) == 1:
        raise _constant(label, listing(counts))
    if len(counts) > 2 and not value.is_categorical:
        fractional = any(level % 1 for level in counts)
        if fractional or nearly_unique(counts):
            raise InputError(
                f"The response {label!r} has {len(counts):,} different numbers, so it is not a set "
                'of classes. Use frrm or family="gaussian" for a measurement, or family="poisson" '
                "for a count. For proportions, give each outcome a row with its count as the "
                "weight."
            )
    refuse_identifier(label, counts, "")
    levels = order_levels(label, value, counts)
    if kind == "binary" and len(levels) > 2:
        raise InputError(
            f"The response {label!r} has {len(levels):,} values ({listing(levels)}), but a "
            'binomial model needs two. Use fgrrm with family="multinomial", or merge them into '
            f"two. {lookalikes(label, levels)}".rstrip()
        )
    return levels


def _numbers(name: str, value: Value, several: bool = False) -> Array:
    if not value.is_categorical:
        return value.first.floats()
    if value.first.kind in ("date", "duration"):
        raise InputError(
            f"The response {name!r} holds {value.first.kind}s. Convert it to a number, such as "
            "a count of days."
        )
    counts = value.first.counts()
    family = "binomial" if len(counts) <= 2 else "multinomial"
    advice = f'If they are classes, use fgrrm with family="{family}".'
    if several:
        advice = "Several responses must all be numeric: fit this one alone."
    if numbers := stray_text(counts):
        advice = f"{numbers}: make the column numeric. {advice}"
    raise InputError(
        f"The response {name!r} holds labels ({listing(counts, most=4)}), but this model needs "
        f"numbers. {advice}"
    )


def read_status(name: str, value: Value) -> Array:
    """A survival status as numbers, which are 0 and 1, or 1 and 2."""
    variable = value.first
    status = (
        variable.floats()
        if variable.is_numeric
        else parse_numbers(variable.levels)[variable.values]
    )
    found = set(pd.unique(status).tolist())
    if not (found <= {0, 1} or found <= {1, 2}):
        levels = list(variable.counts())
        raise InputError(
            f"The status {name!r} has the values {listing(levels)}. It must be 0/1 or false/true, "
            "or 1/2 with 2 for an event. To say which value is the event, write a comparison, "
            f"as in Surv(time, {name} == {levels[-1]!r})."
        )
    return status


def encode_numbers(response: Response, values: Sequence[Value], index: pd.Index) -> Array:
    """The columns of a numeric, count or survival response."""
    names = response.names
    if response.kind != "survival":
        y = np.column_stack([_numbers(n, v) for n, v in zip(names, values, strict=True)])
        if response.kind == "count":
            refuse_rows(y[:, 0] < 0, f"The count {names[0]!r} is negative", index)
        return y
    time, status = _numbers(names[0], values[0]), read_status(names[1], values[1])
    refuse_rows(time < 0, f"The time {names[0]!r} is negative", index)
    return np.column_stack([time, status - censored_code(response, status)])


def censored_code(response: Response, status: Array) -> int:
    """The status that means no event. A batch of 1s alone is read as the training rows were."""
    return 1 if status.max() == 2 else 0 if status.min() == 0 else response.censored


def encode_classes(response: Response, codes: np.ndarray) -> Array:
    """The columns of a binary or multinomial response, from the code of each row's class."""
    columns = [1] if response.kind == "binary" else np.arange(len(response.names))
    return (codes[:, None] == columns).astype(np.float64)


def refuse_rows(wrong: Mask, fault: str, index: pd.Index, remedy: str = "") -> None:
    """Refuse the table if any row has the fault."""
    if wrong.any():
        raise InputError(
            f"{fault} in {rows_text(int(wrong.sum()))}, first in row {index[wrong.argmax()]}. "
            f"{remedy or 'Correct or remove those rows.'}"
        )
