"""A factor of a formula, with every name in it resolved to a column, a constant or a helper."""

import ast
import builtins
import contextlib
import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS

from pyfairml.core.errors import InputError, suggestion
from pyfairml.design.formula import Token, reveal
from pyfairml.design.table import Table
from pyfairml.design.transforms import NAMESPACE
from pyfairml.design.variable import ColumnType

_LONGEST_CONSTANT = 1000
_FROM_R = {
    "factor": "Write C(x).",
    "as.factor": "Write C(x).",
    "ns": "Write cr(x, df=4) for a natural spline.",
    "offset": "For offset(log(t)), pass exposure='t'. For offset(x), pass offset='x'.",
    "Surv": 'It must be the whole response, as in "Surv(time, status) ~ x".',
    "cbind": 'It must be the whole response, as in "cbind(successes, failures) ~ x".',
    "strata": 'It must be a whole term right of "~", as in "~ x + strata(site)".',
    "cluster": 'It must be a whole term right of "~", as in "~ x + cluster(school)".',
}


def slot(position: int) -> str:
    """The identifier by which code refers to one of its variables."""
    return f"_column{position}"


@dataclass(frozen=True, eq=False)
class Factor:
    """One factor of a term: how to compute it, and what it has learnt from the training rows.

    Attributes:
        label: The factor as it is named in the results.
        variables: The columns that it reads.
        code: Python that calls them by their ``slot``. It is empty for a column used as it is.
        helpers: The caller's own functions and modules that the code uses. A function that was
            lost in saving is None.
        types: The types in which the code sees its columns.
        states: What each stateful call learnt, such as a spline's knots, by its place in the code.
        levels: Its levels in order, or None if it is numeric.
        width: Its number of columns, if it is numeric.
        values: The distinct values of one number, if there are two, or 12 or fewer in S.
    """

    label: str
    variables: tuple[str, ...]
    code: str = ""
    helpers: Mapping[str, Any] = field(default_factory=dict)
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    states: dict[int, dict[str, Any]] = field(default_factory=dict)
    levels: tuple[Any, ...] | None = None
    width: int = 1
    values: tuple[Any, ...] = ()

    @property
    def expression(self) -> "Factor":
        return self

    @property
    def column(self) -> str | None:
        """The column, if the factor is no more than one column or ``C()`` of it."""
        direct = not self.code or self.code.startswith((f"C({slot(0)})", f"C({slot(0)},"))
        return self.variables[0] if direct else None

    @property
    def name(self) -> str:
        """Its ``column`` if it has one, else its label."""
        return self.column or self.label

    @property
    def groups(self) -> tuple[Any, ...]:
        """The values by which it divides the rows: its levels, or a number's two values."""
        return self.levels or (self.values if len(self.values) == 2 else ())


def variables_of(factors: Iterable[Factor]) -> tuple[str, ...]:
    """The columns that some factors read, each once."""
    return tuple(dict.fromkeys(name for factor in factors for name in factor.variables))


@dataclass(frozen=True)
class Module:
    """A module that a formula uses, kept by name so that it can be pickled."""

    name: str


def resolve(token: Token, table: Table, scope: Mapping[str, Any], where: str) -> Factor:
    """Find what a factor reads, in the table and in the caller's ``scope``."""
    if not token.is_code:
        if token.text not in table:
            raise table.unknown(token.text, where)
        return Factor(token.text, (token.text,))
    tree = ast.parse(token.text, mode="eval")
    resolver = _Resolver(tree, table, scope, f"the term {token.label!r}")
    code = ast.unparse(resolver.visit(tree))
    if not resolver.variables:
        raise InputError(
            f"The term {token.label!r} reads no column of the data, so it could not be computed "
            "for new rows. Add its values to the data as a column, and use that."
        )
    code = "" if code == slot(0) else code
    return Factor(token.label, tuple(resolver.variables), code, resolver.helpers)


def dotted(node: ast.AST) -> str | None:
    """The text of a name such as ``x`` or ``np.log``, or None for any other node."""
    if isinstance(node, ast.Attribute):
        base = dotted(node.value)
        return base and f"{base}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


class _Resolver(ast.NodeTransformer):
    def __init__(self, tree: ast.AST, table: Table, scope: Mapping[str, Any], where: str) -> None:
        self.table, self.scope, self.where = table, scope, where
        self.helpers: dict[str, Any] = {}
        self.variables: list[str] = []
        nodes = list(ast.walk(tree))
        self.called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        self.local = {node.arg for node in nodes if isinstance(node, ast.arg)} | {
            node.id for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Store
        }

    def column(self, name: str) -> ast.AST:
        if name not in self.table:
            raise self.table.unknown(name, self.where)
        if name not in self.variables:
            self.variables.append(name)
        return ast.Name(slot(self.variables.index(name)), ast.Load())

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if dotted(node.func) != "Q":
            return self.generic_visit(node)
        name = self.visit(node.args[0]) if len(node.args) == 1 else None
        if not isinstance(name, ast.Constant):
            raise InputError(f'Q, in {self.where}, takes one name in quotes, as in Q("net pay").')
        return self.column(str(name.value))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name = dotted(node)
        if name is None:
            return self.generic_visit(node)
        if name in self.table and id(node) not in self.called:
            return self.column(name)
        base = name.partition(".")[0]
        if base in ("np", "contr"):
            return node
        prefixes = [name.rsplit(".", cut)[0] for cut in range(1, name.count(".") + 1)]
        known = base in self.scope or base in self.local or reveal(base) != base
        if not known and not any(prefix in self.table for prefix in prefixes):
            if id(node) in self.called and not suggestion(prefixes[0], self.table.names):
                raise self.unknown_function(name)
            raise self.table.unknown(prefixes[0] if id(node) in self.called else name, self.where)
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        name, is_called = node.id, id(node) in self.called
        if name in self.local:
            return node
        if reveal(name) != name or (name in self.table and not is_called):
            return self.column(reveal(name))
        if name in self.scope and (callable(self.scope[name]) or not is_called):
            return self.helper(node, self.scope[name])
        if name in NAMESPACE or hasattr(builtins, name):
            return node
        raise self.unknown_function(name) if is_called else self.table.unknown(name, self.where)

    def helper(self, node: ast.Name, value: Any) -> ast.AST:
        """Write a constant or a part of numpy into the code. Keep anything else beside it."""
        is_patsy = callable(value) and str(getattr(value, "__module__", "")).startswith("patsy")
        if node.id in NAMESPACE and (value is TRANSFORMS[node.id] or is_patsy):
            return node
        text = _as_code(value)
        if text is not None:
            return ast.parse(text, mode="eval").body
        if isinstance(value, ModuleType):
            value = Module(value.__name__)
        elif not callable(value):
            with contextlib.suppress(TypeError, copy.Error):
                value = copy.deepcopy(value)
        self.helpers[node.id] = value
        return node

    def unknown_function(self, name: str) -> InputError:
        advice = f" {_FROM_R[name]}" if name in _FROM_R else suggestion(name, NAMESPACE)
        if name not in _FROM_R and hasattr(np, name):
            advice = f" Write np.{name}."
        return InputError(f"{name!r}, in {self.where}, is not a known function.{advice}")


def _as_code(value: Any) -> str | None:
    if value is np:
        return "np"
    if callable(value):
        name = getattr(value, "__name__", "")
        return f"np.{name}" if vars(np).get(name) is value else None
    if isinstance(value, np.ndarray):
        small = value.size <= _LONGEST_CONSTANT and value.dtype.kind in "fiubU"
        cells = _as_code(value.tolist()) if small else None
        return cells and f"np.array({cells})"
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if type(value) in (list, tuple) and len(value) <= _LONGEST_CONSTANT:
        items = [_as_code(item) for item in value]
        text = "".join(f"{item}," for item in items)
        return None if None in items else f"[{text}]" if type(value) is list else f"({text})"
    if type(value) is dict and len(value) <= _LONGEST_CONSTANT:
        pairs = [(_as_code(key), _as_code(item)) for key, item in value.items()]
        text = "".join(f"{key}: {item}," for key, item in pairs)
        return None if any(None in pair for pair in pairs) else f"{{{text}}}"
    if type(value) is float and not np.isfinite(value):
        return repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
    return repr(value) if value is None or type(value) in (bool, int, float, str) else None
