"""Compiling a factor's code so that it sees the same values whatever type a column has."""

import ast
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.design.expression import dotted, slot
from pyfairml.design.variable import Variable, widen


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


#: The functions that compiled code applies to its columns.
ADAPTERS = {"_series": _series, "_logical": _logical, "_summand": _summand}


class _Instrument(ast.NodeTransformer):
    """Route calls through ``_call``, and hand each column over in the form that its place needs."""

    def __init__(self, tree: ast.AST) -> None:
        self.n_calls = 0
        self.calls: list[tuple[int, str, CodeType | None]] = []
        nodes = list(ast.walk(tree))
        self.constants = tuple(dict.fromkeys(x for x in map(_fraction, nodes) if x and x % 1))
        self.constants += tuple(-x for x in self.constants)
        scopes = ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
        self.nested = {id(n) for node in nodes if isinstance(node, scopes) for n in ast.walk(node)}

    def visit_Call(self, node: ast.Call) -> ast.AST:
        key, name, self.n_calls = self.n_calls, dotted(node.func), self.n_calls + 1
        keeps_levels = dotted(node.func) == "C" and node.args and _is_slot(node.args[0])
        kept = node.args[:1] if keeps_levels else []
        node.args = node.args[len(kept) :]
        self.generic_visit(node)
        arguments = [node.func, *kept, *node.args]
        if name is not None:
            bound = ast.Call(ast.Name("_bind", ast.Load()), arguments, node.keywords)
            self.calls.append((key, name, None if id(node) in self.nested else _compile(bound)))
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


@dataclass(frozen=True)
class Compiled:
    """Code to evaluate among ``ADAPTERS``, its slots, and ``_call(key, function, ...)``.

    Attributes:
        whole: The factor.
        calls: For each call of a named function, inner ones first: its key, that name, and code
            that passes the function and its arguments to ``_bind``. A call in a lambda or a
            comprehension has no such code.
    """

    whole: CodeType
    calls: list[tuple[int, str, CodeType | None]]


@lru_cache(maxsize=1024)
def compile_code(code: str) -> Compiled:
    """Compile a factor's code."""
    tree = ast.parse(code, mode="eval").body
    instrument = _Instrument(tree)
    return Compiled(_compile(instrument.visit(tree)), instrument.calls)
