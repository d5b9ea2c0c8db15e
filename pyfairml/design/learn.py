"""Learning a ``Design`` from complete training rows."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from pyfairml.core.errors import InputError, Note
from pyfairml.design.coding import code_terms
from pyfairml.design.design import ColumnType, Design
from pyfairml.design.evaluate import Frame, Value, extrapolation_notes
from pyfairml.design.expression import Expression
from pyfairml.design.formula import quote
from pyfairml.design.levels import (
    Counts,
    lookalikes,
    order_levels,
    refuse_identifier,
    small_groups_note,
    stray_text_note,
)
from pyfairml.design.matrix import require_room
from pyfairml.design.plan import Plan, variables_of
from pyfairml.design.request import ROLES
from pyfairml.design.response import learn_response
from pyfairml.design.terms import Factor
from pyfairml.design.variable import ColumnError, Variable, native


@dataclass(frozen=True, eq=False)
class Learnt:
    """A design, with the values that were computed on the way and need not be computed again."""

    design: Design
    response: list[Value]
    values: dict[str, Value]
    notes: list[Note]


def learn(plan: Plan, frame: Frame, vetted: bool = False) -> Learnt:
    """Learn levels and transforms. ``vetted`` rows come from a table that has passed before."""
    weights, repeats = frame.weights(plan.roles.get("weights"))
    # Sampling weights do not make a small group any better known.
    sizes = weights if plan.weight_type == "frequency" else None
    response, outcome, notes = learn_response(plan, frame, repeats)
    for name in variables_of(plan.sensitive):
        _refuse_one_value(name, [frame.variables[name]])
    sensitive = {e.label: e for term in plan.sensitive for e in term}
    factors, values = {}, {}
    for label, expression in (sensitive | {e.label: e for t in plan.predictors for e in t}).items():
        value, state = frame.learn(expression, repeats)
        name, levels = expression.column or label, None
        notes += extrapolation_notes({label: value.beyond})
        if value.is_categorical:
            counts = value.first.counts(repeats)
            if value.categorised is None and not vetted:
                notes += _vet_labels(plan, name, value.first, counts)
            levels = _whole_levels(order_levels(label, value, counts), expression, frame)
            if alike := lookalikes(name, levels):
                notes.append(Note(alike))
            if len(levels) == 1:
                text = f"The predictor {name!r} is constant ({str(levels[0])!r} in every row used)"
                notes.append(Note(f"{text}, so it has no coefficient of its own."))
        if label in sensitive:
            _refuse_one_value(name, list(value.columns.values()))
            if value.is_categorical or _is_indicator(value):
                notes += small_groups_note(name, value.first.counts(sizes))
        factors[label], values[label] = Factor(expression, state, levels, len(value.columns)), value
    weights_name, offset, exposure, groups = map(plan.roles.get, ROLES)
    design = Design(
        plan.formula,
        response,
        code_terms(plan.sensitive, factors, values),
        code_terms(plan.predictors, factors, values),
        factors,
        column_types(plan, frame),
        weights_name,
        offset,
        exposure,
        groups,
        plan.weight_type,
        plan.helpers,
    )
    terms = design.sensitive + design.predictors
    require_room(terms, len(frame.index), len(response.names), True, frame.holds_rows)
    _refuse_shared_names(design)
    return Learnt(design, outcome, values, notes)


@contextmanager
def advising(plan: Plan) -> Iterator[None]:
    """Add to the fault of a column how to leave it out, if the user never named it."""
    try:
        yield
    except ColumnError as error:
        raise InputError(f"{error}{plan.how_to_omit(error.column)}") from None


@contextmanager
def mentioning(dropped: list[Note]) -> Iterator[None]:
    """Add to a fault which rows were dropped, since its cause may lie there."""
    try:
        yield
    except ColumnError:
        raise
    except InputError as error:
        raise InputError(" ".join([str(error), *(note.text for note in dropped)])) from None


def _vet_labels(plan: Plan, name: str, variable: Variable, counts: Counts) -> list[Note]:
    written = quote(name) if name in plan.variables else name
    if variable.kind in ("date", "duration"):
        raise ColumnError(
            f"Column {name!r} holds {variable.kind}s, which have no one meaning in a model. "
            f"Convert it to a number, such as a count of days, or write C({written}) for levels.",
            name,
        )
    escape = f" If they really are categories, write C({written})."
    refuse_identifier(name, counts, escape)
    return stray_text_note(name, counts, escape) if variable.kind == "text" else []


def _whole_levels(levels: tuple, expression: Expression, frame: Frame) -> tuple:
    """Code sees whole numbers as floats; C(age // 10) should still have levels 2, 3 and so on."""
    inputs = [frame.variables[name].values.dtype.kind for name in expression.variables]
    if expression.column is not None or "f" in inputs:
        return levels
    is_integral = all(isinstance(level, float) and level.is_integer() for level in levels)
    return tuple(map(int, levels)) if is_integral else levels


def _is_indicator(value: Value) -> bool:
    x = value.first.values
    return len(value.columns) == 1 and bool(((x == x.min()) | (x == x.max())).all())


def _refuse_one_value(name: str, columns: list[Variable]) -> None:
    if all(column.values.min() == column.values.max() for column in columns):
        only = columns[0].take(np.array([0])).cells()[0]
        raise InputError(
            f"The sensitive attribute {name!r} has one value, {str(only)!r}, in the rows used, so "
            "there is nothing to be fair between. Remove it from sensitive, or use more rows."
        )


def column_types(plan: Plan, frame: Frame) -> dict[str, ColumnType]:
    """The type of each column that the terms and the response read."""
    computed = variables_of([[e for e in plan.expressions if e.column is None]])
    types = {}
    for name in variables_of([plan.expressions]):
        variable = frame.variables[name]
        is_compared = variable.kind == "category" and name in computed
        categories = tuple(map(native, variable.levels.tolist())) if is_compared else None
        types[name] = ColumnType(variable.kind, categories, variable.ordered)
    return types


def _refuse_shared_names(design: Design) -> None:
    names = Counter(["Intercept", *design.sensitive_names, *design.predictor_names])
    name, count = names.most_common(1)[0]
    if count > 1:
        raise ColumnError(
            f"Two coefficients would both be named {name!r}. Rename the column, or spell its "
            "levels so that they differ as text.",
            name,
        )
