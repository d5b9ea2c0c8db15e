"""Linear hypotheses about coefficients, read from text or from matrices."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, listing, suggestion
from pyfairml.core.types import Array

_EXAMPLE = "Write linear equations such as 'x1 = x2' or 'x1 = 0, 2 * x2 + x3 = 1'."
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """The equations ``matrix`` @ coefficients = ``values``."""

    matrix: Array
    values: Array

    def labels(self, names: Sequence[str]) -> list[str]:
        """Each equation in words."""
        labels = []
        for row, value in zip(self.matrix, self.values, strict=True):
            parts = [
                f"{'-' if row[j] < 0 else '+'} {'' if abs(row[j]) == 1 else f'{abs(row[j]):g} * '}"
                f"{names[j]}"
                for j in np.flatnonzero(row).tolist()
            ]
            labels.append(f"{' '.join(parts).removeprefix('+ ')} = {value + 0:g}")
        return labels


def read_hypothesis(given: Any, names: Sequence[str], aliases: Mapping[str, int]) -> Hypothesis:
    """Read text, a list of texts, a matrix R, or a pair (R, q), as statsmodels does.

    ``aliases`` gives further names for coefficients, with their positions.
    """
    texts = [given] if isinstance(given, str) else given
    if isinstance(texts, list | tuple) and texts and all(isinstance(t, str) for t in texts):
        places = {**aliases, **{name: j for j, name in enumerate(names)}}
        rows = np.array([row for text in texts for row in _Parser(text, places, names).rows()])
        found = Hypothesis(rows[:, :-1], -rows[:, -1])
    else:
        found = _from_arrays(given, names)
    if not (np.isfinite(found.matrix).all() and np.isfinite(found.values).all()):
        raise InputError("The hypothesis holds a missing or infinite number. Use finite ones.")
    if not found.matrix.any(axis=1).all():
        raise InputError(f"An equation of the hypothesis involves no coefficient. {_EXAMPLE}")
    return found


def _from_arrays(given: Any, names: Sequence[str]) -> Hypothesis:
    is_pair = isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) > 0
    matrix, values = given if is_pair else (given, 0.0)
    if isinstance(matrix, pd.Series):
        matrix = matrix.to_frame().T
    if isinstance(matrix, pd.DataFrame) and all(isinstance(c, str) for c in matrix.columns):
        for name in matrix.columns.difference(names):
            raise _unknown(name, names)
        matrix = matrix.reindex(columns=names, fill_value=0.0)
    try:
        matrix, values = np.array(matrix, dtype=float, ndmin=2), np.ravel(values).astype(float)
    except (TypeError, ValueError):
        raise InputError(
            f"A hypothesis is text, a matrix R or a pair (R, q) of numbers. {_EXAMPLE}"
        ) from None
    if matrix.ndim != 2 or matrix.shape[1] != len(names) or not len(matrix):
        raise InputError(
            f"The matrix of the hypothesis has shape {matrix.shape}, but needs a row for each "
            f"equation and {len(names)} columns, in the order of cov_params(): {listing(names)}."
        )
    if len(values) not in (1, len(matrix)):
        raise InputError(
            f"The hypothesis has {len(matrix)} equations but {len(values)} values in q. "
            "Give one value for each row of R."
        )
    return Hypothesis(matrix, np.broadcast_to(values, len(matrix)).copy())


def _unknown(name: str, names: Sequence[str]) -> InputError:
    parts = [full for full in names if full.startswith(f"{name}[") or full.endswith(f":{name}")]
    advice = f" Write {listing(parts, 4)}." if parts else suggestion(name, names)
    return InputError(
        f"{name!r}, in the hypothesis, is not a coefficient."
        f"{advice or f' The coefficients are {listing(names, 12)}.'}"
    )


class _Parser:
    """Reads equations whose names, like ``race[T.a, b]``, may hold any character.

    Names are matched first, longest first; what is left is arithmetic. A linear form is held as
    its weight on each coefficient, then its constant.
    """

    def __init__(self, text: str, places: Mapping[str, int], names: Sequence[str]) -> None:
        self.text, self.places, self.names = text, places, names

    def rows(self) -> list[Array]:
        """The forms that the text says are zero."""
        try:
            return self._equations(ast.parse(self._as_python(), mode="eval").body)
        except (SyntaxError, RecursionError):
            raise self._not_linear() from None

    def _as_python(self) -> str:
        present = sorted((n for n in self.places if n in self.text), key=len, reverse=True)
        known = "|".join(map(re.escape, present)) or "(?!)"
        token = re.compile(
            rf"\s*(?:(?P<quote>`?)(?P<name>{known})(?P=quote)(?![\w\[:.])"
            rf"|(?P<number>{_NUMBER})(?!\w)|(?P<equals>==?)|(?P<sign>[-+*/(),])"
            r"|(?P<other>(?:\[[^\]]*\]|[^\s=+*/,)-])+))"
        )
        code = []
        for match in token.finditer(self.text):
            if other := match["other"]:
                is_name = re.search(r"\w", other)
                raise _unknown(other.strip("`"), self.names) if is_name else self._not_linear()
            if match["name"]:
                code.append(f"b{self.places[match['name']]}")
            else:
                code.append("==" if match["equals"] else match["number"] or match["sign"])
        return " ".join(code)

    def _equations(self, node: ast.expr) -> list[Array]:
        if isinstance(node, ast.Tuple) and node.elts:
            return [row for part in node.elts for row in self._equations(part)]
        if isinstance(node, ast.Compare):
            return [a - b for a, b in pairwise(map(self._form, [node.left, *node.comparators]))]
        return [self._form(node)]

    def _form(self, node: ast.expr) -> Array:
        form = np.zeros(len(self.names) + 1)
        match node:
            case ast.Name(id=name):
                form[int(name[1:])] = 1.0
                return form
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e300:
                form[-1] = value
                return form
            case ast.UnaryOp(op=op, operand=operand):
                return -self._form(operand) if isinstance(op, ast.USub) else self._form(operand)
            case ast.BinOp(op=op):
                left, right = self._form(node.left), self._form(node.right)
                if isinstance(op, ast.Add | ast.Sub):
                    return left + right if isinstance(op, ast.Add) else left - right
                if isinstance(op, ast.Mult) and not left[:-1].any():
                    return left[-1] * right
                if not right[:-1].any() and (isinstance(op, ast.Mult) or right[-1] != 0):
                    return left * right[-1] if isinstance(op, ast.Mult) else left / right[-1]
        raise self._not_linear()

    def _not_linear(self) -> InputError:
        return InputError(f"Cannot read the hypothesis {self.text!r}. {_EXAMPLE}")
