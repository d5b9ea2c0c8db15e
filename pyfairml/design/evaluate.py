"""Computing one factor from complete rows, and learning the states of its transforms."""

import importlib
import pickle
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError
from pyfairml.core.types import Array, Mask
from pyfairml.design.compiled import ADAPTERS, compile_code
from pyfairml.design.expression import Expression, Module, slot
from pyfairml.design.transforms import (
    NAMESPACE,
    Categorised,
    State,
    apply_stateful,
    bind,
    is_known,
    learn_state,
)
from pyfairml.design.variable import Variable, read_variable
from pyfairml.responses.base import RowError, rows_text
from pyfairml.rows.block import Block
from pyfairml.rows.parts import Parts
from pyfairml.rows.quantiles import VALUES, value_block

#: What each stateful call in a factor has learnt, by the call's place in the code.
States = dict[int, State]


@dataclass(frozen=True, eq=False)
class Value:
    """A factor's values: one variable of any kind, or several numeric ones.

    Attributes:
        columns: The variables, each under the name that it has in the results.
        categorised: The arguments of ``C()``, if that was called.
        spare: The column to drop beside an intercept, if the columns sum to 1.
        beyond: The number of rows for which a spline was extrapolated.
    """

    columns: dict[str, Variable]
    categorised: Categorised | None = None
    spare: str | None = None
    beyond: int = 0

    @property
    def first(self) -> Variable:
        """The first variable, which for most factors is the only one."""
        return next(iter(self.columns.values()))

    @property
    def is_categorical(self) -> bool:
        """Whether the values stand for levels."""
        return self.categorised is not None or not self.first.is_numeric


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Complete rows, and the caller's helpers that code may apply to them."""

    variables: Mapping[str, Variable]
    index: pd.Index
    helpers: Mapping[str, Any]

    def evaluate(self, expression: Expression, states: States) -> Value:
        """Compute a factor."""
        if not expression.code:
            return Value({expression.label: self.variables[expression.variables[0]]})
        beyond = [0]
        result = self.run(expression, compile_code(expression.code).whole, states, beyond)
        return _as_value(expression.label, result, len(self.index), max(beyond))

    def run(self, expression: Expression, code: CodeType, states: States, beyond: list[int]) -> Any:
        """The result of a factor's code, or a part of it. ``beyond`` gains each spline's count."""

        def call(key: int, function: Any, /, *args: Any, **options: Any) -> Any:
            if not _is_stateful(function):
                return function(*args, **options)
            result, outside = apply_stateful(function, args, options, states.setdefault(key, {}))
            beyond.append(outside)
            return result

        names = {slot(i): self.variables[n] for i, n in enumerate(expression.variables)}
        own = _namespace(expression, self.helpers) | ADAPTERS | {"_call": call, "_bind": _bind}
        labels = [name for name in expression.variables if not self.variables[name].is_numeric]
        with _computing(expression, labels):
            return eval(code, own | names)

    def check_finite(self, expression: Expression, value: Value) -> None:
        """Refuse rows in which a computed factor has no value."""
        if expression.column is not None:
            return
        wrong = np.zeros(len(self.index), dtype=bool)
        for variable in value.columns.values():
            wrong |= _unusable(variable)
        if len(rows := np.flatnonzero(wrong)):
            cells = (
                f"{n} = {self.variables[n].take(rows[:1]).cells()[0]}" for n in expression.variables
            )
            fault = f"The term {expression.label!r} is missing or infinite"
            raise RowError(
                f"{fault} in {rows_text(len(rows))} where its columns have values, first in row "
                f"{self.index[rows[0]]} ({', '.join(cells)}). Correct those values if they are "
                "mistakes, or fit with a term that covers them (np.log1p(x) allows 0, say).",
                rows,
                fault,
            )

    def check_rowwise(self, expression: Expression, states: States, value: Value) -> None:
        """Compute a few telling rows alone, and compare with what they gave among the others."""
        if expression.column is not None or not len(
            usable := (~_unusable(value.first)).nonzero()[0]
        ):
            return
        numbers = value.first.values[usable]
        for row in {usable[numbers.argmin()], usable[numbers.argmax()], usable[len(usable) // 2]}:
            rows = np.array([row])
            alone = {name: self.variables[name].take(rows) for name in expression.variables}
            try:
                again = Evaluator(alone, self.index[rows], self.helpers).evaluate(
                    expression, states
                )
            except InputError:
                again = Value({})
            if list(again.columns) != list(value.columns) or not all(
                _same(again.columns[name], whole, row) for name, whole in value.columns.items()
            ):
                raise InputError(
                    f"The term {expression.label!r} gives a row a value that depends on the other "
                    "rows, so a prediction would change with the batch that it came in. Use "
                    "center(x), scale(x) or fixed numbers such as cut points, which are "
                    "remembered, or compute the term as a column of the data."
                )


def learn_states(expression: Expression, helpers: Mapping[str, Any], parts: Parts) -> States:
    """The states of a factor's transforms, inner ones first.

    Each part is an ``Evaluator`` with its rows' numbers of repeats, or None for one each. In
    memory, a transform that cannot learn from sums is left to learn when it is first computed.
    """
    states: States = {}
    for key, function, arguments in stateful_calls(expression, helpers):
        found = None
        if arguments is not None and is_known(function):
            given = parts.then(partial(_arguments, expression, arguments, states)).kept()
            found = given.then(lambda one: one[0]).total()
        if not found or None in found:
            if parts.in_memory:
                break
            raise InputError(
                f"The term {expression.label!r} has a transform that cannot learn from partitions. "
                "Those that can are bs, cr, cc, poly, center, scale and standardize, of one "
                "column. Compute the term as a column of the data."
            )
        if len(found) > 1:
            raise InputError(
                f"The term {expression.label!r} computes an argument of a transform from the rows, "
                "and it differs between partitions. Give that argument as a fixed number."
            )
        rows = given.then(lambda one: one[1]).rows(VALUES)
        with _computing(expression, []):
            states = states | {key: learn_state(function, pickle.loads(found.pop()), rows)}
    return states


def stateful_calls(
    expression: Expression, helpers: Mapping[str, Any]
) -> list[tuple[int, Any, int | None]]:
    """Each call of a transform that learns: its key, its function, and its place in ``calls``."""
    if expression.column is not None:
        return []
    names, found = _namespace(expression, helpers), []
    for place, (key, name, code) in enumerate(compile_code(expression.code).calls):
        base, *attributes = name.split(".")
        function = reduce(lambda x, part: getattr(x, part, None), attributes, names.get(base))
        if _is_stateful(function):
            found.append((key, function, None if code is None else place))
    return found


def _arguments(
    expression: Expression, place: int, states: States, part: tuple[Evaluator, Array | None]
) -> tuple[set[bytes | None], list[Block]]:
    """A transform's options, pickled so that partitions can compare them, and its values."""
    evaluator, repeats = part
    code = compile_code(expression.code).calls[place][2]
    if code is None or not len(evaluator.index):
        return set(), []
    x, options, _ = evaluator.run(expression, code, dict(states), [])
    if x.shape != evaluator.index.shape:
        return {None}, []
    rows = np.flatnonzero(np.isfinite(x))
    block = value_block(x, repeats)
    blocks = [block] if len(rows) == len(x) else [block.take(rows)] * bool(len(rows))
    return {pickle.dumps({name: np.asarray(v).tolist() for name, v in options.items()})}, blocks


def _bind(function: Any, /, *args: Any, **options: Any) -> Any:
    return bind(function, args, options)


def _is_stateful(function: Any) -> bool:
    return getattr(function, "__is_stateful_transform__", False)


def _namespace(expression: Expression, helpers: Mapping[str, Any]) -> dict[str, Any]:
    names = dict(NAMESPACE)
    for name, helper in helpers.items():
        if not re.search(rf"(?<![\w.]){re.escape(name)}\b", expression.code):
            continue
        if helper is None:
            raise InputError(
                f"The term {expression.label!r} uses your own {name!r}, which a saved model "
                "does not hold. Supply it when loading, or compute the term as a column of "
                "the data and fit again."
            )
        with _computing(expression, []):
            is_module = isinstance(helper, Module)
            names[name] = importlib.import_module(helper.name) if is_module else helper
    return names


@contextmanager
def _computing(expression: Expression, labels: list[str]) -> Iterator[None]:
    """Turn what the user's code raises into an error that names the term."""
    try:
        with np.errstate(all="ignore"):
            yield
    except MemoryError:
        raise
    except Exception as error:
        advice = "Correct the term, or compute it as a column of the data."
        if "^" in expression.code:
            advice = "Write a power with **, not ^."
        elif labels:
            advice = f"Column {labels[0]!r} is not numeric. {advice}"
        cause = f"{type(error).__name__}: {error}".partition("\n")[0].rstrip(".")
        text = f"Cannot compute the term {expression.label!r} ({cause}). {advice}"
        raise InputError(text) from None


def _unusable(variable: Variable) -> Mask:
    return variable.missing() | np.isinf(variable.values)


def _same(alone: Variable, whole: Variable, row: int) -> bool:
    if _unusable(alone)[0]:
        return not np.isfinite(whole.values[row])
    if not (alone.is_numeric and whole.is_numeric):
        return bool(alone.cells()[0] == whole.take(np.array([row])).cells()[0])
    one, other = float(alone.values[0]), float(whole.values[row])
    typical = np.abs(whole.values[:: max(1, len(whole) // 64)].astype(float))
    return abs(one - other) <= 1e-9 * (abs(other) + typical[np.isfinite(typical)].max(initial=0))


def _as_value(label: str, result: Any, length: int, beyond: int) -> Value:
    """Sort whatever code returned into named variables."""
    categorised = None
    if isinstance(result, Categorised):
        categorised, result = result, result.data
    about = getattr(result, "__formulaic_metadata__", None)
    if about is not None:
        result = result.__wrapped__
        if about.kind.value == "categorical" and categorised is None:
            categorised = Categorised(None)
    if isinstance(result, list):
        result = pd.Series(result)
    if isinstance(result, np.ndarray) and result.ndim == 2:
        fields = getattr(about, "column_names", None) or range(result.shape[1])
        result = dict(zip(fields, result.T, strict=True))
    several = isinstance(result, dict | pd.DataFrame)
    cells = {f"{label}[{key}]": v for key, v in result.items()} if several else {label: result}
    columns = {
        name: v if isinstance(v, Variable) else read_variable(label, v)
        for name, v in cells.items()
        if isinstance(v, Variable) or getattr(v, "shape", None) == (length,)
    }
    if not columns or len(columns) < len(cells):
        raise InputError(
            f"The term {label!r} does not give one value for each row. Correct it, or compute it "
            "as a column of the data."
        )
    if several and (categorised or not all(v.is_numeric for v in columns.values())):
        raise InputError(
            f"The term {label!r} gives several columns, so they must be numbers. Give each "
            "categorical column a term of its own."
        )
    spare = f"{label}[{about.drop_field}]" if about and several and about.spans_intercept else None
    return Value(columns, categorised, spare, beyond)
