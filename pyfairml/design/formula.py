"""A formula's text as terms, and each name in them as a column, a constant or a helper.

formulaic does the algebra.
"""

import ast
import builtins
import contextlib
import copy
import keyword
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos import tokenize
from formulaic.transforms import TRANSFORMS

from pyfairml.core.errors import InputError, suggestion
from pyfairml.core.memory import require_memory
from pyfairml.design.design import Factor, Module, dotted, slot
from pyfairml.design.table import InputTable
from pyfairml.design.transforms import NAMESPACE

_PIECES = re.compile(r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[(\[{}\])~]""")
# A name in backticks; quoted text; or a word, and the sign that makes it a function or a keyword.
_WORDS = re.compile(r"""`([^`]*)`|"([^"]*)"|'([^']*)'|(\w[\w.]*)(\s*\(|\s*=(?!=))?""")
_HIDDEN = re.compile(r"_quoted_([0-9a-f]*)_")
_MOST_PRODUCTS = 500_000  # formulaic takes some seconds to multiply out this many

#: About how many d × d matrices a fit holds at once.
SQUARE_MATRICES = 8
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
_FUNCTIONS = (*NAMESPACE, "Surv", "cbind", "strata", "cluster")


@dataclass(frozen=True)
class Token:
    """One factor of a term: a column's name, or Python code with its quoted names hidden."""

    text: str
    is_code: bool

    @property
    def label(self) -> str:
        return restore(self.text) if self.is_code else self.text


@dataclass(frozen=True)
class Side:
    """One side of a formula.

    Attributes:
        terms: The factors of each term, in formulaic's order, without the intercept.
        intercept: Whether the intercept was left in.
        written: The bare names in the text, including those that it subtracts.
        has_dot: Whether the text uses ``.``.
        is_sum: Whether the text only adds factors: it has no other operator, and no number.
    """

    terms: tuple[tuple[Token, ...], ...]
    intercept: bool
    written: tuple[str, ...]
    has_dot: bool
    is_sum: bool


def quote(name: str) -> str:
    """A column's name as it must be written in a formula."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


def hide(name: str) -> str:
    """An identifier that stands for any name. formulaic garbles some names that are quoted."""
    return f"_quoted_{name.encode().hex()}_"


def reveal(identifier: str) -> str:
    """The name that an identifier stands for."""
    hidden = _HIDDEN.fullmatch(identifier)
    return bytes.fromhex(hidden[1]).decode() if hidden else identifier


def restore(text: str) -> str:
    """Put hidden names back, in backticks."""
    return _HIDDEN.sub(lambda hidden: f"`{reveal(hidden[0])}`", text)


def _bare(name: str) -> str:
    """The one spelling of a name that stands alone, so that ``a`` and `` `a` `` are one term."""
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else hide(name)


@lru_cache(maxsize=256)
def split(text: str) -> tuple[str, ...]:
    """Cut a formula at each ``~`` that is not Python's, and hide its quoted names."""
    sides, end = [""], 0
    in_code = [False]
    for found in _PIECES.finditer(text):
        piece, before = found[0], text[end : found.start()]
        sides[-1] += before
        end = found.end()
        if piece in "([{":
            is_call = re.search(r"[\w\])]$", sides[-1]) is not None
            in_code.append(in_code[-1] or piece != "(" or is_call)
        elif piece in ")]}" and len(in_code) > 1:
            in_code.pop()
        elif piece[0] == "`":
            piece = hide(piece[1:-1]) if in_code[-1] else _bare(piece[1:-1])
        if piece == "~" and not in_code[-1]:
            sides.append("")
        else:
            sides[-1] += piece
    sides[-1] += text[end:]
    return tuple(side.strip() for side in sides)


def sides(formula: object) -> tuple[str, str]:
    """The response's side and the predictors' side of a formula."""
    if not isinstance(formula, str):
        raise InputError(
            f'The formula must be text such as "y ~ x1 + x2", not {type(formula).__name__}. '
            "It comes first, and the data second."
        )
    found = split(formula)
    if len(found) != 2 or not all(found):
        raise InputError(
            f"The formula {formula!r} must have a response, one '~' and then the predictors, as "
            'in "y ~ x1 + x2". Write "y ~ ." for every other column, or "y ~ 1" for none.'
        )
    return found[0], found[1]


@lru_cache(maxsize=256)
def parse_side(text: str, dot: tuple[str, ...] = ()) -> Side:
    """Expand one of the sides that ``split`` gives. ``dot`` is what ``.`` stands for."""
    if text == ".":
        return Side(tuple((Token(name, False),) for name in dot), True, (), True, True)
    context = {
        "__formulaic_variables_available__": [_bare(name) for name in dot],
        "__formulaic_variables_used_lhs__": [],
    }
    try:
        tokens = list(tokenize(text))
        if any(token.token in ("*", "**", "^", ":") for token in tokens):
            _count_terms(DefaultFormulaParser().get_ast(text), len(dot))
        parsed = Formula.from_spec(text, context=context)
    except InputError:
        raise
    except (FormulaicError, SyntaxError, ValueError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else str(error).partition("\n")[0]
        raise _unreadable(text, cause) from None
    if not isinstance(parsed, SimpleFormula):
        raise _unreadable(text, "it has several parts, and '|' has no meaning in these models")
    terms, intercept = [], False
    for term in parsed:
        methods = [factor.eval_method.value for factor in term.factors]
        if methods == ["literal"]:
            intercept = True
        elif "literal" in methods:
            raise _unreadable(text, "to multiply a column by a number, write I(2 * x)")
        else:
            terms.append(
                tuple(
                    Token(f.expr, True) if method == "python" else Token(reveal(f.expr), False)
                    for f, method in zip(term.factors, methods, strict=True)
                )
            )
    words = [(t.token, t.kind.value) for t in tokens if t.kind]
    for (base, kind), (sign, _) in pairwise(words):
        if kind in ("name", "python") and base != "." and sign in ("^", "**"):
            factor = restore(base)
            raise InputError(
                f"In a formula, {sign!r} crosses terms, so it would leave {factor!r} as it is. "
                f"Write a power in I(), as in I({factor} ** 2)."
            )
    names = [word for word, kind in words if kind == "name" and word != "."]
    has_dot = any(token.token == "." for token in tokens)
    is_sum = all(kind in ("name", "python") or word in ("+", "(", ")") for word, kind in words)
    return Side(tuple(terms), intercept, tuple(map(reveal, names)), has_dot, is_sum)


def _count_terms(node: Any, n_dot: int) -> int:
    """The most terms that a node can give. Too many are refused before any is made."""
    if not hasattr(node, "operator"):
        return 1
    sign, operands = node.operator.symbol, list(node.args)
    while sign == "+" and getattr(getattr(operands[0], "operator", None), "symbol", "") == "+":
        operands[:1] = operands[0].args  # a long sum nests too deeply to recurse into
    first, *rest = [_count_terms(operand, n_dot) for operand in operands] or [n_dot]
    count = first if sign == "-" else first + sum(rest)
    if sign in (":", "*") and rest:
        count = first * rest[0] + count * (sign == "*")
    power = str(operands[-1]) if sign in ("**", "^") else ""
    if power.isdecimal():
        count = sum(math.comb(first, k) for k in range(1, min(int(power), first) + 1))
    what = f"A formula with {count:,} terms" if count < 1e15 else "A formula with so many terms"
    needed = 8.0 * SQUARE_MATRICES * min(count, 1e15) ** 2
    require_memory(needed, what, "Cross fewer columns, or use a lower power.")
    if power.isdecimal() and int(power) * math.log(max(first, 1)) > math.log(_MOST_PRODUCTS):
        raise InputError(
            f"Crossing {first:,} terms to the power {power} takes too long. Use a lower power, or "
            "write a * b * c for every interaction of some terms."
        )
    return count


def _unreadable(text: str, cause: str) -> InputError:
    return InputError(
        f"Cannot read {restore(text)!r} as part of a formula: {restore(cause).rstrip('.')}. "
        "Put a name with spaces or signs in backticks, as in `net income`, and arithmetic "
        "in I(), as in I(x / 2)."
    )


@lru_cache(maxsize=256)
def full_rank(
    terms: tuple[tuple[str, ...], ...], spanning: frozenset[str]
) -> list[list[list[tuple[str, bool]]]]:
    """Split each term into products of (factor, whether it loses a column), beside an intercept.

    ``spanning`` holds the factors whose columns sum to 1. The answer depends on nothing else, so
    formulaic finds it from a stand-in table of two rows.
    """
    known = {frozenset(term) for term in ((), *terms)}
    if all(frozenset(term) - {i} in known for term in terms for i in spanning.intersection(term)):
        # Every term has its margins beside it, so each factor that can lose a column does.
        return [[[(factor, factor in spanning) for factor in term]] for term in terms]
    names = {label: hide(label) for term in terms for label in term}
    stand_in = {
        n: pd.Categorical([0, 1]) if f in spanning else [0.0, 1.0] for f, n in names.items()
    }
    formula = Formula.from_spec(" + ".join(":".join(map(hide, term)) for term in terms))
    return [
        [[(reveal(f.factor.expr), f.reduced) for f in scoped.factors] for scoped in t.scoped_terms]
        for t in formula.get_model_matrix(pd.DataFrame(stand_in)).model_spec.structure[1:]
    ]


@dataclass(frozen=True)
class Mentions:
    """The columns that some formulas, terms or names may read, known before any table is.

    Attributes:
        names: What stands where a column would, or is the whole of a text.
        used: All that might mean a column, or None if ``.`` makes that every one.
        unused: The names that occur only to be taken away from ``.``.
    """

    names: frozenset[str]
    used: frozenset[str] | None
    unused: frozenset[str] = frozenset()


def mentions(texts: Iterable[str], formula: str | None = None) -> Mentions:
    """Scan some terms or names, and a formula, for the names of columns."""
    texts, side = list(texts), None if formula is None else parse_side(sides(formula)[1])
    names, counts = set(texts), Counter(texts)
    for found in (f for text in (*texts, formula or "") for f in _WORDS.finditer(text)):
        quoted, double, single, word, sign = found.groups("")
        names.add(quoted or ("" if sign or keyword.iskeyword(word) else word))
        # In code, income.clip(0) reads income.
        prefixes = {word.rsplit(".", cut)[0] for cut in range(word.count(".") + 1)}
        counts.update({quoted, double, single, *prefixes} - {""})
    if side is None or not side.has_dot:
        return Mentions(frozenset(names - {""}), frozenset(counts))
    added = {token.text for term in side.terms for token in term}
    unused = frozenset(name for name in side.written if name not in added and counts[name] == 1)
    return Mentions(frozenset(names - {""}), None, unused)


def resolve(token: Token, table: InputTable, scope: Mapping[str, Any], where: str) -> Factor:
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


class _Resolver(ast.NodeTransformer):
    def __init__(
        self, tree: ast.AST, table: InputTable, scope: Mapping[str, Any], where: str
    ) -> None:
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
        close = f" Write np.{name}." if hasattr(np, name) else suggestion(name, _FUNCTIONS)
        advice = f" {_FROM_R[name]}" if name in _FROM_R else close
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
