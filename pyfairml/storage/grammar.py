"""The code that a saved model may run without being trusted.

The grammar admits arithmetic on float64 columns and a fixed list of functions, so the time and
memory that a term takes are bounded by the number of rows.
"""

import ast
import operator
from collections.abc import Collection
from typing import Any

import numpy as np

from pyfairml.core.errors import InputError
from pyfairml.design.design import Factor, dotted, slot

_NUMPY = """abs absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt ceil cos cosh
    divide exp exp2 expm1 fabs floor floor_divide hypot log log10 log1p log2 logical_and logical_not
    logical_or maximum minimum mod multiply negative power reciprocal remainder rint sign sin sinh
    sqrt square subtract tan tanh trunc"""
#: Functions of numbers alone, each with its number of arguments.
_ELEMENTWISE = {
    **{f"np.{name}": getattr(np, name).nin for name in _NUMPY.split()},
    **dict.fromkeys(("abs", "exp", "exp10", "exp2", "log", "log10", "log2", "I"), 1),
    "np.where": 3,
}
#: Functions of one column and some constants, each with the names of those constants in order.
_SPLINE = ("df", "knots", "lower_bound", "upper_bound", "constraints")
_WITH_OPTIONS = {
    "bs": ("df", "knots", "degree", "include_intercept", "lower_bound", "upper_bound"),
    **dict.fromkeys(("cr", "cs", "cc"), _SPLINE),
    "poly": ("degree", "raw"),
    "center": (),
    "scale": ("center", "scale", "ddof"),
    "standardize": ("center", "rescale", "ddof"),
    "np.clip": ("a_min", "a_max"),
    "np.round": ("decimals",),
    "np.digitize": ("bins", "right"),
    "np.isin": ("test_elements",),
}
_SIZES = ("df", "degree", "decimals")
_LISTS = ("knots", "constraints", "bins", "test_elements")
_CONTRASTS = {
    *(f"contr.{name}" for name in ("treatment", "SAS", "sum", "helmert", "diff", "poly", "custom")),
    *("Treatment", "Sum", "Helmert", "Diff", "Poly"),
}
_CONSTANTS = {"np.pi": np.pi, "np.e": np.e, "np.inf": np.inf}
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_COMPARISONS = ast.Eq | ast.NotEq | ast.Lt | ast.LtE | ast.Gt | ast.GtE
_LARGEST_WHOLE = 2**63
_LARGEST_SIZE = 100
_LONGEST_CODE = 100_000


def check_trusted(factor: Factor, numeric: Collection[str]) -> None:
    """Refuse a factor whose code is outside the grammar. ``numeric`` names the numeric columns."""
    if not factor.code:
        return
    slots = {slot(i): name in numeric for i, name in enumerate(factor.variables)}
    if len(factor.code) <= _LONGEST_CODE and all(map(_is_small, factor.states.values())):
        tree = ast.parse(factor.code, mode="eval").body
        if not factor.helpers and _Grammar(slots).factor(tree):
            return
    raise InputError(
        f"The saved model computes {factor.label!r} with code that is not on the list of safe "
        "transforms, and a formula can run any Python. If you trust where the file came from, "
        "load it with trusted=True."
    )


def _is_small(state: dict[str, Any]) -> bool:
    """Whether a transform's state makes a bounded number of columns."""
    scalars = all(np.ndim(state.get(name, 0)) == 0 for name in ("center", "scale"))
    return scalars and len(state.get("knots", ())) <= 3 * _LARGEST_SIZE + 2


def _constant(node: ast.AST) -> float | None:
    """The value of arithmetic on numbers, found in floats so that 9**9**9 costs nothing."""
    if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        is_huge = isinstance(node.value, int) and abs(node.value) > _LARGEST_WHOLE
        return None if is_huge else float(node.value)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
        value = _constant(node.operand)
        return -value if value and isinstance(node.op, ast.USub) else value
    if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
        left, right = _constant(node.left), _constant(node.right)
        if left is None or right is None:
            return None
        with np.errstate(all="ignore"):
            value = float(_ARITHMETIC[type(node.op)](np.float64(left), right))
        return value if abs(value) <= _LARGEST_WHOLE else None
    return _CONSTANTS.get(dotted(node) or "")


def _is_scalar(node: ast.AST) -> bool:
    is_word = isinstance(node, ast.Constant) and isinstance(node.value, str | None)
    return is_word or _constant(node) is not None


def _is_literal(node: ast.AST | None) -> bool:
    if isinstance(node, ast.List | ast.Tuple):
        return all(map(_is_literal, node.elts))
    if isinstance(node, ast.Dict):
        return all(map(_is_literal, [*node.keys, *node.values]))
    if isinstance(node, ast.Call):
        is_array = dotted(node.func) == "np.array" and len(node.args) == 1 and not node.keywords
        return is_array and _is_literal(node.args[0])
    return node is not None and _is_scalar(node)


def _is_option(name: str | None, node: ast.AST) -> bool:
    if name in _SIZES and not (isinstance(node, ast.Constant) and node.value is None):
        size = _constant(node)
        return size is not None and abs(size) <= _LARGEST_SIZE
    return _is_literal(node) if name in _LISTS else _is_scalar(node)


def _is_contrast(node: ast.AST) -> bool:
    if isinstance(node, ast.Call) and dotted(node.func) in _CONTRASTS:
        return all(map(_is_literal, [*node.args, *(option.value for option in node.keywords)]))
    return dotted(node) in _CONTRASTS or _is_literal(node)


class _Grammar:
    def __init__(self, slots: dict[str, bool]) -> None:
        self.slots = slots

    def factor(self, node: ast.AST) -> bool:
        """A whole factor. Only here may a function give levels or several columns."""
        if isinstance(node, ast.Call) and dotted(node.func) == "C" and node.args:
            rest = [*node.args[1:], *(option.value for option in node.keywords)]
            return self.column(node.args[0]) and all(map(_is_contrast, rest))
        return self.column(node) or (isinstance(node, ast.Call) and self.with_options(node))

    def column(self, node: ast.AST) -> bool:
        """One column of numbers or of labels."""
        if isinstance(node, ast.Call) and not node.keywords:
            name, args = dotted(node.func), node.args
            if name == "I" and len(args) == 1:
                return self.column(args[0])
            if name == "np.where" and len(args) == 3:
                return self.numbers(args[0]) and all(map(self.operand, args[1:]))
        return dotted(node) in self.slots or self.numbers(node)

    def operand(self, node: ast.AST) -> bool:
        return _is_scalar(node) or self.column(node)

    def numbers(self, node: ast.AST) -> bool:
        """One column of numbers."""
        if isinstance(node, ast.UnaryOp):
            return not isinstance(node.op, ast.Not) and self.numbers(node.operand)
        if isinstance(node, ast.BinOp):
            known = type(node.op) in _ARITHMETIC or isinstance(node.op, ast.BitAnd | ast.BitOr)
            return known and self.arithmetic([node.left, node.right])
        if isinstance(node, ast.Compare):
            sides = [side for side in (node.left, *node.comparators) if not _is_scalar(side)]
            known = all(isinstance(op, _COMPARISONS) for op in node.ops)
            return known and bool(sides) and all(map(self.column, sides))
        if isinstance(node, ast.Call):
            name = dotted(node.func)
            if name in _ELEMENTWISE:
                is_plain = len(node.args) == _ELEMENTWISE[name] and not node.keywords
                return is_plain and self.arithmetic(node.args, name.startswith(("np.", "log")))
            return name not in ("bs", "cr", "cs", "cc", "poly") and self.with_options(node)
        return self.slots.get(dotted(node) or "", False)

    def arithmetic(self, operands: list[ast.expr], is_numpy: bool = False) -> bool:
        """Operands of which one is numpy's, so that Python's unbounded integers never meet."""
        columns = [node for node in operands if _constant(node) is None]
        is_bounded = bool(columns) or (is_numpy and len(operands) == 1)
        return is_bounded and all(map(self.numbers, columns))

    def with_options(self, node: ast.Call) -> bool:
        name = dotted(node.func)
        if name not in _WITH_OPTIONS or not 1 <= len(node.args) <= 1 + len(_WITH_OPTIONS[name]):
            return False
        options: list[tuple[str | None, ast.expr]] = [(k.arg, k.value) for k in node.keywords]
        options += zip(_WITH_OPTIONS[name], node.args[1:], strict=False)
        allowed = (*_WITH_OPTIONS[name], "extrapolation")
        first = self.column if name == "np.isin" else self.numbers
        return first(node.args[0]) and all(k in allowed and _is_option(k, v) for k, v in options)
