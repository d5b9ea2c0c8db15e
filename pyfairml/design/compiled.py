"""Compiling a factor's code so that it sees the same values whatever type a column has."""

import ast
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.design.expression import dotted, slot
from pyfairml.design.variable import Variable


def _series(variable: Variable) -> pd.Series:
    """A column for code to work on: a copy, and float64 so that no small type overflows."""
    if variable.is_numeric:
        return pd.Series(variable.values.astype(np.float64), copy=False)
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

    def __init__(self) -> None:
        self.calls = 0

    def visit_Call(self, node: ast.Call) -> ast.AST:
        key, self.calls = self.calls, self.calls + 1
        keeps_levels = dotted(node.func) == "C" and node.args and _is_slot(node.args[0])
        kept = node.args[:1] if keeps_levels else []
        node.args = node.args[len(kept) :]
        self.generic_visit(node)
        arguments = [ast.Constant(key), node.func, *kept, *node.args]
        return ast.Call(ast.Name("_call", ast.Load()), arguments, node.keywords)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return _wrap("_series", node) if _is_slot(node) else node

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


def _wrap(function: str, node: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function, ast.Load()), [node], [])


@lru_cache(maxsize=1024)
def compile_code(code: str) -> CodeType:
    """Code to evaluate among ``ADAPTERS``, its slots, and ``_call(key, function, ...)``."""
    tree = _Instrument().visit(ast.parse(code, mode="eval"))
    return compile(ast.fix_missing_locations(tree), "<formula>", "eval")
