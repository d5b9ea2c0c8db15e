"""Linear hypotheses about coefficients: read from text or from matrices, and tested."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from pyfairml.core.errors import InputError, listing, suggestion
from pyfairml.core.types import Array, Mask
from pyfairml.inference.uncertainty import Uncertainty, columns, critical_value

_EXAMPLE = "Write linear equations such as 'x1 = x2' or 'x1 = 0, 2 * x2 + x3 = 1'."
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# An eigenvalue of a correlation matrix below this is rounding error.
_SINGULAR = 1e-10
# A smaller p-value cannot be turned back into its statistic.
_LEAST_P = 1e-100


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


@dataclass(frozen=True, eq=False)
class Contrasts:
    """Tests of a hypothesis Rb = q about the flattened coefficients b.

    Attributes:
        sensitive: Which coefficients belong to sensitive columns. A hypothesis that they are 0, or
            equal, needs ``null_cov``: where it is true the bound fixes their length whatever the
            noise, so their own covariance would make noise look significant.
    """

    source: Uncertainty
    hypothesis: Hypothesis
    sensitive: Mask

    @property
    def _estimates(self) -> Uncertainty:
        """The uncertainty of Rb; NaN where a coefficient in it has no error."""
        source, matrix = self.source, self.hypothesis.matrix
        used = matrix != 0
        values = matrix @ np.nan_to_num(source.params)
        cov, unknown = matrix @ np.nan_to_num(source.cov) @ matrix.T, used @ np.isnan(source.errors)
        values[used @ np.isnan(source.params)] = cov[unknown, unknown] = np.nan
        if source.draws is None:
            return source.derived(values, cov, None)
        with np.errstate(invalid="ignore"):  # ∞ − ∞ says nothing, and is skipped as NaN
            parts = [source.draws[:, at] @ row[at] for row, at in zip(matrix, used, strict=True)]
        return source.derived(values, cov, np.column_stack(parts))

    def _null_cov(self) -> tuple[Mask, Array]:
        """Which equations need ``null_cov``, and the covariance of Rb that it gives."""
        matrix, null_cov = self.hypothesis.matrix, self.source.null_cov
        if null_cov is None:
            return np.zeros(len(matrix), dtype=bool), np.zeros((len(matrix),) * 2)
        needs = ~matrix[:, ~self.sensitive].any(axis=1) & (self.hypothesis.values == 0)
        return needs, matrix[:, self.sensitive] @ null_cov @ matrix[:, self.sensitive].T

    def each(self, alpha: float) -> dict[str, Array]:
        """``columns`` for each equation alone: the estimate of Rb, and the test that it is q."""
        matrix, values = self.hypothesis.matrix, self.hypothesis.values
        found, (needs, null_cov) = self._estimates, self._null_cov()
        alone = (np.count_nonzero(matrix, axis=1) == 1) & (values == 0)
        if found.draws is None:
            # With the larger variance, the interval and the test both hold, and they agree.
            at = np.flatnonzero(needs & ~alone)
            found.cov[at, at] = np.maximum(found.cov[at, at], null_cov[at, at])
        draws = None if found.draws is None else found.draws - values
        table = columns(replace(found, params=found.params - values, draws=draws), alpha)
        table["estimate"] = found.params
        table["conf_low"], table["conf_high"] = found.conf_int(alpha).T
        if alone.any():
            at = np.nonzero(matrix[alone])[1]
            limits = self.source.conf_int(alpha)[at] * matrix[alone].sum(axis=1)[:, None]
            table["conf_low"][alone], table["conf_high"][alone] = np.sort(limits, axis=1).T
            table["p_value"][alone] = self.source.pvalues()[at]
        return table

    def joint(self, use_f: bool) -> tuple[float, float, int, float]:
        """Wald's χ², or F = χ² / rank, its p-value, the number of distinct equations, and F's df.

        Both are NaN if a coefficient has no error, or if Rb − q lies in a direction that has no
        variance, as with fewer clusters than equations.
        """
        found, (needs, null_cov) = self._estimates, self._null_cov()
        if np.isnan(found.errors).any():
            return np.nan, np.nan, len(needs), self.source.df
        cov = null_cov if needs.all() and (np.diag(null_cov) > 0).all() else found.cov
        scale = np.sqrt(np.diag(cov))
        spread, directions = np.linalg.eigh(cov / np.outer(scale, scale))
        gap = directions.T @ ((found.params - self.hypothesis.values) / scale)
        seen = spread > _SINGULAR
        rank = int(seen.sum())
        if np.abs(gap[~seen]).max(initial=0.0) > 1e-4 * (1 + np.abs(gap).max()):
            return np.nan, np.nan, len(needs), self.source.df
        chi2, df = float(np.sum(gap[seen] ** 2 / spread[seen])), self.source.df
        if rank == 1:
            # One equation has one answer, whichever test asks.
            first = self.each(0.05)
            chi2, p = float(first["statistic"][0]) ** 2, first["p_value"][0]
            if found.draws is not None:
                return chi2, float(p), rank, df
            if p > _LEAST_P:
                chi2 = critical_value(p, df) ** 2
        if self.source.method in ("jackknife", "bootstrap") and np.isfinite(df):
            # Hotelling's T²: a covariance from few clusters has an inverse that is too large.
            chi2, df = chi2 * (df - rank + 1) / df if rank <= df else np.nan, df - rank + 1
        p = fdtrc(rank, df, chi2 / rank) if use_f and np.isfinite(df) else chdtrc(rank, chi2)
        return chi2 / rank if use_f else chi2, float(p), rank, df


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
