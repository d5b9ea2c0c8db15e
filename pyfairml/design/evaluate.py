"""Computing one factor from complete rows."""

import importlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note
from pyfairml.core.types import Array, Mask
from pyfairml.design.compiled import ADAPTERS, compile_code
from pyfairml.design.expression import Expression, Module, slot
from pyfairml.design.transforms import NAMESPACE, Categorised, State, apply_stateful
from pyfairml.design.variable import Variable, read_variable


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
class Frame:
    """Complete rows, and the caller's helpers that expressions may apply to them."""

    variables: Mapping[str, Variable]
    index: pd.Index
    helpers: Mapping[str, Any] = field(default_factory=dict)
    #: Calls a transform that has a state.
    apply: Callable[..., tuple[Any, int]] = apply_stateful

    #: Whether the variables have a value for each row, not a tally of their values.
    holds_rows: ClassVar[bool] = True

    def weights(self, name: str | None) -> tuple[Array | None, Array | None]:
        """The weights in a column, if any, and the same again if they are numbers of repeats."""
        weights = None if name is None else self.variables[name].floats()
        return weights, weights if weights is not None and is_whole(weights) else None

    def evaluate(
        self, expression: Expression, state: dict[int, State], counts: Array | None = None
    ) -> Value:
        """Compute a factor. Transforms with no ``state`` yet learn it, by ``counts`` if given."""
        if not expression.code:
            return Value({expression.label: self.variables[expression.variables[0]]})
        value = self._run(expression, state, counts)
        self._check_finite(expression, value)
        return value

    def learn(
        self, expression: Expression, counts: Array | None, state: dict[int, State] | None = None
    ) -> tuple[Value, dict[int, State]]:
        """Compute a factor for the first time, and refuse one that new rows could not repeat."""
        state = {} if state is None else state
        if expression.column is not None:
            return self.evaluate(expression, state), state
        value = self._run(expression, state, counts)
        self._check_rowwise(expression, state, value)
        self._check_finite(expression, value)
        return value, state

    def _run(self, expression: Expression, state: dict[int, State], counts: Array | None) -> Value:
        beyond = 0

        def call(key: int, function: Any, /, *args: Any, **options: Any) -> Any:
            nonlocal beyond
            if not getattr(function, "__is_stateful_transform__", False):
                return function(*args, **options)
            learnt = state.setdefault(key, {})
            result, outside = self.apply(function, args, options, learnt, counts)
            beyond = max(beyond, outside)
            return result

        names = {**NAMESPACE, **ADAPTERS, "_call": call}
        names.update({slot(i): self.variables[n] for i, n in enumerate(expression.variables)})
        for name, helper in self.helpers.items():
            if helper is None and re.search(rf"(?<![\w.]){re.escape(name)}\b", expression.code):
                raise InputError(
                    f"The term {expression.label!r} uses your own {name!r}, which a saved model "
                    "does not hold. Supply it when loading, or compute the term as a column of "
                    "the data and fit again."
                )
        try:
            for name, helper in self.helpers.items():
                is_module = isinstance(helper, Module)
                names[name] = importlib.import_module(helper.name) if is_module else helper
            with np.errstate(all="ignore"):
                result = eval(compile_code(expression.code), names)
        except MemoryError:
            raise
        except Exception as error:  # the code is the user's, and may raise anything
            raise InputError(self._failure(expression, error)) from None
        return _as_value(expression.label, result, len(self.index), beyond)

    def _failure(self, expression: Expression, error: Exception) -> str:
        labels = [name for name in expression.variables if not self.variables[name].is_numeric]
        advice = "Correct the term, or compute it as a column of the data."
        if "^" in expression.code:
            advice = "Write a power with **, not ^."
        elif labels:
            advice = f"Column {labels[0]!r} is not numeric. {advice}"
        cause = f"{type(error).__name__}: {error}".partition("\n")[0].rstrip(".")
        return f"Cannot compute the term {expression.label!r} ({cause}). {advice}"

    def _check_finite(self, expression: Expression, value: Value) -> None:
        wrong = np.zeros(len(self.index), dtype=bool)
        for variable in value.columns.values():
            wrong |= _unusable(variable)
        if wrong.any():
            row = np.flatnonzero(wrong)[:1]
            cells = (
                f"{n} = {self.variables[n].take(row).cells()[0]}" for n in expression.variables
            )
            raise InputError(
                f"The term {expression.label!r} is missing or infinite in "
                f"{rows_text(int(wrong.sum()))} where its columns have values, first in row "
                f"{self.index[row[0]]} ({', '.join(cells)}). Change the term so that it covers "
                "them (np.log1p(x) allows 0, say), or remove those rows."
            )

    def _check_rowwise(self, expression: Expression, state: dict[int, State], value: Value) -> None:
        """Compute a few telling rows alone, and compare with what they gave among the others."""
        usable = np.flatnonzero(~_unusable(value.first))
        if not len(usable):
            return
        numbers = value.first.values[usable]
        for row in {usable[numbers.argmin()], usable[numbers.argmax()], usable[len(usable) // 2]}:
            rows = np.array([row])
            alone = {name: self.variables[name].take(rows) for name in expression.variables}
            try:
                again = Frame(alone, self.index[rows], self.helpers)._run(expression, state, None)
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


def extrapolation_notes(beyond: Mapping[str, int]) -> list[Note]:
    """Warn of each factor whose spline was extrapolated, given the number of such rows."""
    return [
        Note(
            f"{label!r} is extrapolated for {rows_text(count)} outside the range that the spline "
            "was fitted on. Treat those predictions with care."
        )
        for label, count in beyond.items()
        if count
    ]


def is_whole(weights: Array) -> bool:
    """Whether weights can be read as numbers of repeats."""
    return bool((weights == np.floor(weights)).all()) and weights.sum() < 2**53


def rows_text(count: int) -> str:
    """A number of rows, for a message."""
    return "1 row" if count == 1 else f"{count:,} rows"


def _unusable(variable: Variable) -> Mask:
    wrong = ~np.isfinite(variable.values)
    return wrong if variable.absent is None else wrong | variable.absent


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
