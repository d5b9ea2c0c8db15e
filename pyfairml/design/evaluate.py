"""Computing a factor, so that its code sees the same values whatever type a column came in."""

import ast
import importlib
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial, reduce
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError
from pyfairml.core.types import Mask
from pyfairml.design.design import Factor, Module, dotted, slot
from pyfairml.design.frame import Frame
from pyfairml.design.levels import Value, unseen_error
from pyfairml.design.transforms import (
    NAMESPACE,
    SIGNATURES,
    Categorised,
    apply_stateful,
    bind,
    learn_state,
)
from pyfairml.design.variable import ColumnType, Variable, read_variable, widen
from pyfairml.responses.base import RowError, rows_text
from pyfairml.rows.block import Block
from pyfairml.rows.quantiles import VALUES, value_block
from pyfairml.rows.rows import Parts


def evaluate(factor: Factor, frame: Frame) -> Value:
    """A factor's values in some complete rows. They may be missing or infinite."""
    if factor.label in frame.values:
        return frame.values[factor.label]
    if not factor.code:
        return Value([factor.label], [frame.variables[factor.variables[0]]])
    result, beyond = _run(factor, _compiled(factor.code).whole, frame)
    return _as_value(factor.label, result, len(frame), beyond)


def checked(factor: Factor, frame: Frame, rowwise: bool = False) -> Value:
    """A factor's values, which must be finite. ``rowwise`` tests that each is its row's own."""
    value = evaluate(factor, frame)
    if factor.column is not None:
        return value
    wrong = reduce(np.logical_or, map(_unusable, value.variables))
    if rowwise and not wrong.all():
        _check_rowwise(factor, frame.select(factor.variables), value, np.flatnonzero(~wrong))
    if len(rows := np.flatnonzero(wrong)):
        cells = (f"{n} = {frame.variables[n].take(rows[:1]).cells()[0]}" for n in factor.variables)
        fault = f"The term {factor.label!r} is missing or infinite"
        raise RowError(
            f"{fault} in {rows_text(len(rows))} where its columns have values, first in row "
            f"{frame.index[rows[0]]} ({', '.join(cells)}). Correct those values if they are "
            "mistakes, or fit with a term that covers them (np.log1p(x) allows 0, say).",
            rows,
            fault,
        )
    return value


def _check_rowwise(factor: Factor, frame: Frame, value: Value, usable: Any) -> None:
    """Compute a few telling rows alone, and compare with what they gave among the others."""
    numbers = value.variables[0].values[usable]
    for row in {usable[numbers.argmin()], usable[numbers.argmax()], usable[len(usable) // 2]}:
        try:
            again = evaluate(factor, frame.take(np.array([row])))
        except InputError:
            again = Value([], [])
        same = map(partial(_same, row), again.variables, value.variables)
        if again.names != value.names or not all(same):
            raise InputError(
                f"The term {factor.label!r} gives a row a value that depends on the other rows, "
                "so a prediction would change with the batch that it came in. Use center(x), "
                "scale(x) or fixed numbers such as cut points, which are remembered, or compute "
                "the term as a column of the data."
            )


def _unusable(variable: Variable) -> Mask:
    return variable.missing() | np.isinf(variable.values)


def _same(row: int, alone: Variable, whole: Variable) -> bool:
    if _unusable(alone)[0]:
        return False
    if not (alone.is_numeric and whole.is_numeric):
        return bool(alone.cells()[0] == whole.take(np.array([row])).cells()[0])
    one, other = float(alone.values[0]), float(whole.values[row])
    typical = np.abs(whole.values[:: max(1, len(whole) // 64)].astype(float))
    return abs(one - other) <= 1e-9 * (abs(other) + typical[np.isfinite(typical)].max(initial=0))


def stateful_calls(factor: Factor) -> list[int]:
    """The key of each call of a transform that learns, inner ones first."""
    if factor.column is not None:
        return []
    return [key for key in _compiled(factor.code).calls if _is_stateful(_called(factor, key))]


def learn_states(factor: Factor, frames: Parts) -> Factor:
    """The factor with the knots, centres and scales of its transforms. Weights count as repeats.

    In memory, a transform that cannot learn from sums is left to learn when it is first computed.
    """
    for key in stateful_calls(factor):
        function, found = _called(factor, key), None
        if function in SIGNATURES and _compiled(factor.code).calls[key][1] is not None:
            given = frames.then(partial(_arguments, factor, key)).kept()
            found = given.then(lambda one: one[0]).total()
        if not found or None in found:
            if frames.in_memory:
                break
            raise InputError(
                f"The term {factor.label!r} has a transform that cannot learn from partitions. "
                "Those that can are bs, cr, cc, poly, center, scale and standardize, of one "
                "column. Compute the term as a column of the data."
            )
        if len(found) > 1:
            raise InputError(
                f"The term {factor.label!r} computes an argument of a transform from the rows, "
                "and it differs between partitions. Give that argument as a fixed number."
            )
        rows = given.then(lambda one: one[1]).rows(VALUES)
        with _computing(factor, []):
            state = learn_state(function, pickle.loads(found.pop()), rows)
        factor = replace(factor, states=factor.states | {key: state})
    return factor


def _arguments(factor: Factor, key: int, frame: Frame) -> tuple[set[bytes | None], list[Block]]:
    """A transform's options, pickled so that partitions can compare them, and its values."""
    if not len(frame):
        return set(), []
    (x, options, _), _ = _run(factor, _compiled(factor.code).calls[key][1], frame)
    if x.shape != (len(frame),):
        return {None}, []
    block, rows = value_block(x, frame.shared_weights), np.flatnonzero(np.isfinite(x))
    blocks = [block] if len(rows) == len(x) else [block.take(rows)] * bool(len(rows))
    return {pickle.dumps({name: np.asarray(v).tolist() for name, v in options.items()})}, blocks


def _called(factor: Factor, key: int) -> Any:
    base, *attributes = _compiled(factor.code).calls[key][0].split(".")
    return reduce(lambda x, part: getattr(x, part, None), attributes, _namespace(factor).get(base))


def _is_stateful(function: Any) -> bool:
    return getattr(function, "__is_stateful_transform__", False)


def _run(factor: Factor, code: Any, frame: Frame) -> tuple[Any, int]:
    """The result of a factor's code, or a part of it, and how many rows a spline extrapolated."""
    beyond = [0]

    def call(key: int, function: Any, /, *args: Any, **options: Any) -> Any:
        if not _is_stateful(function):
            return function(*args, **options)
        result, outside = apply_stateful(function, args, options, factor.states.setdefault(key, {}))
        beyond.append(outside)
        return result

    names = _namespace(factor) | {"_call": call}
    for at, name in enumerate(factor.variables):
        names[slot(at)] = _as_in_training(name, frame.variables[name], factor.types.get(name))
    with _computing(factor, [n for n in factor.variables if not frame.variables[n].is_numeric]):
        return eval(code, names), max(beyond)


def _namespace(factor: Factor) -> dict[str, Any]:
    names = NAMESPACE | {f.__name__: f for f in (_series, _logical, _summand)} | {"_bind": bind}
    for name, helper in factor.helpers.items():
        if helper is None:
            raise InputError(
                f"The term {factor.label!r} uses your own {name!r}, which a saved model does not "
                "hold. Supply it when loading, or compute the term as a column of the data and "
                "fit again."
            )
        with _computing(factor, []):
            is_module = isinstance(helper, Module)
            names[name] = importlib.import_module(helper.name) if is_module else helper
    return names


def _as_in_training(name: str, variable: Variable, known: ColumnType | None) -> Variable:
    """Labels as text or in their training categories, so that ``grade > "B"`` keeps its meaning."""
    if known is not None and known.kind == "text":
        if variable.is_numeric:
            raise InputError(
                f"Column {name!r} holds numbers, but the model was fitted with text there. "
                "Convert it to the same labels."
            )
        return replace(variable, kind="text", ordered=False)
    if known is None or known.categories is None:
        return variable
    categories, codes = list(known.categories), variable.codes(known.categories)
    if (codes < 0).any():
        if known.ordered:
            raise unseen_error(name, variable, codes, categories)
        categories += variable.take(codes < 0).counts()
        codes = variable.codes(categories)
    levels = pd.Index(categories, tupleize_cols=False)
    return Variable("category", codes, levels, ordered=known.ordered)


@contextmanager
def _computing(factor: Factor, labels: list[str]) -> Iterator[None]:
    """Turn what the user's code raises into an error that names the term."""
    try:
        with np.errstate(all="ignore"):
            yield
    except MemoryError:
        raise
    except Exception as error:
        advice = "Correct the term, or compute it as a column of the data."
        if "^" in factor.code:
            advice = "Write a power with **, not ^."
        elif labels:
            advice = f"Column {labels[0]!r} is not numeric. {advice}"
        cause = f"{type(error).__name__}: {error}".partition("\n")[0].rstrip(".")
        text = f"Cannot compute the term {factor.label!r} ({cause}). {advice}"
        raise InputError(text) from None


def _as_value(label: str, result: Any, length: int, beyond: int) -> Value:
    """Sort whatever code returned into named variables."""
    categorised = None
    if isinstance(result, Categorised):
        categorised, result = replace(result, data=None), result.data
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
    return Value(list(columns), list(columns.values()), categorised, spare, beyond)


def _series(variable: Variable, constants: tuple[float, ...] = ()) -> pd.Series:
    """A column for code to work on: a copy, and float64 so that no small type overflows."""
    if variable.is_numeric:
        return pd.Series(widen(variable.values, constants), copy=True)
    return pd.Series(variable.cells())


def _logical(variable: Variable) -> pd.Series:
    """A column beside ``&``, ``|`` or ``~``, where 0 and 1 mean false and true."""
    series = _series(variable)
    return series.astype(bool) if variable.is_numeric and series.isin([0, 1]).all() else series


def _summand(value: Any) -> Any:
    """A value beside ``+`` or ``-``, which pandas would take for "or" and "not" on booleans."""
    is_boolean = isinstance(value, pd.Series | np.ndarray) and value.dtype.kind == "b"
    return value.astype(np.float64) if is_boolean else value


class _Compiled(ast.NodeTransformer):
    """Code whose calls go through ``_call(key, function, ...)``, and whose columns are adapted.

    Attributes:
        whole: The factor.
        calls: For each call of a named function, inner ones first: that name, and code that passes
            the function and its arguments to ``_bind``. A call in a lambda or a comprehension has
            no such code.
    """

    def __init__(self, code: str) -> None:
        tree, self.n_calls = ast.parse(code, mode="eval").body, 0
        self.calls: dict[int, tuple[str, CodeType | None]] = {}
        nodes = list(ast.walk(tree))
        self.constants = tuple(dict.fromkeys(x for x in map(_fraction, nodes) if x and x % 1))
        self.constants += tuple(-x for x in self.constants)
        scopes = ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
        self.nested = {id(n) for node in nodes if isinstance(node, scopes) for n in ast.walk(node)}
        self.whole = _compile(self.visit(tree))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        key, name, self.n_calls = self.n_calls, dotted(node.func), self.n_calls + 1
        kept = list(filter(_is_slot, node.args[:1])) if name == "C" else []  # C() takes it as it is
        node.args = node.args[len(kept) :]
        self.generic_visit(node)
        arguments = [node.func, *kept, *node.args]
        if name is not None:
            bound = ast.Call(ast.Name("_bind", ast.Load()), arguments, node.keywords)
            self.calls[key] = name, None if id(node) in self.nested else _compile(bound)
        return ast.Call(
            ast.Name("_call", ast.Load()), [ast.Constant(key), *arguments], node.keywords
        )

    def visit_Name(self, node: ast.Name) -> ast.AST:
        constants: Any = self.constants
        return _wrap("_series", node, ast.Constant(constants)) if _is_slot(node) else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        node.left, node.right = self.operand(node, node.left), self.operand(node, node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        node.operand = self.operand(node, node.operand)
        return node

    def operand(self, parent: ast.BinOp | ast.UnaryOp, node: ast.expr) -> ast.expr:
        if isinstance(parent.op, ast.Add | ast.Sub | ast.USub):
            return _wrap("_summand", self.visit(node))
        is_logical = isinstance(parent.op, ast.BitAnd | ast.BitOr | ast.Invert)
        return _wrap("_logical", node) if is_logical and _is_slot(node) else self.visit(node)


def _is_slot(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id.rstrip("0123456789") == slot(0)[:-1]


def _fraction(node: ast.AST) -> float | None:
    """The value of a number, or of one number over another."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        above, below = _fraction(node.left), _fraction(node.right)
        return above and below and above / below
    value = node.value if isinstance(node, ast.Constant) else None
    return value if isinstance(value, int | float) else None


def _wrap(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function, ast.Load()), list(arguments), [])


def _compile(node: ast.expr) -> CodeType:
    return compile(ast.fix_missing_locations(ast.Expression(node)), "<formula>", "eval")


_compiled = lru_cache(maxsize=1024)(_Compiled)
