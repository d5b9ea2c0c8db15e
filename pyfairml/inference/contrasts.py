"""Linear hypotheses about coefficients, read from text or from matrices."""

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
        rows = np.array([row for text in texts for row in _equations(text, places, names)])
        found = Hypothesis(rows[:, :-1], rows[:, -1])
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


def _equations(text: str, places: Mapping[str, int], names: Sequence[str]) -> list[Array]:
    """For each equation of a text, its weight on each coefficient and then its value.

    formulaic does the algebra, one side at a time: given ``a = b = 2`` whole, it would test
    a − b = −2, and it cannot read ``a = -1``.
    """
    from formulaic.errors import FormulaicError
    from formulaic.utils.constraints import LinearConstraints

    symbols, rows = [f"b{j}" for j in range(len(names))], []

    def form(side: str) -> Array:
        found = LinearConstraints.from_spec(side, symbols)
        return np.append(found.constraint_matrix[0], found.constraint_values[0])

    try:
        for equation in _in_symbols(text, places, names).split(","):
            sides = re.split("==?", equation)
            if sides[0].count("(") > sides[0].count(")"):  # as in "(a = 1), (b = 2)"
                sides = re.split("==?", equation.strip()[1:-1])
            rows += [a - b for a, b in pairwise(map(form, sides))] or [form(sides[0])]
    except (FormulaicError, ArithmeticError, LookupError, RuntimeError, SyntaxError, TypeError):
        raise InputError(f"Cannot read the hypothesis {text!r}. {_EXAMPLE}") from None
    return rows


def _in_symbols(text: str, places: Mapping[str, int], names: Sequence[str]) -> str:
    """The text with a symbol for each name, since one like ``x:g[T.a, b]`` may hold any sign."""
    present = sorted((name for name in places if name in text), key=len, reverse=True)
    known = "|".join(map(re.escape, present)) or "(?!)"

    def symbol(match: re.Match[str]) -> str:
        if match["other"]:
            raise _unknown(match["other"].strip("`"), names)
        if match["name"]:
            return f"b{places[match['name']]}"
        return np.format_float_positional(float(match["number"]), trim="0")

    token = (
        rf"(?P<quote>`?)(?P<name>{known})(?P=quote)(?![\w\[:.])|(?P<number>{_NUMBER})(?!\w)"
        r"|(?P<other>[\w`](?:\[[^\]]*\]|[^\s=+*/,)<>-])*)"
    )
    return re.sub(r"([-+*/])\s*-\s*([\w.]+)", r"\1(-\2)", re.sub(token, symbol, text))
