"""One column of a table, reduced to a few kinds whatever type it came in."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError
from pyfairml.core.types import Array, Indices, Mask

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_TRUTH = {"true": 1.0, "false": 0.0}


class ColumnError(InputError):
    """A fault of one column, so that the caller can add how to leave that column out."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


def native(value: Any) -> Any:
    """A numpy scalar as the Python one; anything else as it is."""
    return value.item() if isinstance(value, np.generic) else value


def spelling(level: Any) -> str:
    """A level as a text file would hold it, so that 1, 1.0 and "1" can be matched."""
    if isinstance(level, datetime):
        return str(level).removesuffix(" 00:00:00")  # a day, whichever type holds it
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def sort_levels(levels: Iterable[Any]) -> list[Any]:
    """Levels in rising order. Where numbers and text are mixed, the numbers come first."""
    found = list(levels)
    try:
        return sorted(found)
    except TypeError:
        return sorted(found, key=lambda x: (0, x, "") if isinstance(x, Real) else (1, 0, str(x)))


def match_levels(found: Iterable[Any], levels: Sequence[Any]) -> Indices:
    """The position in ``levels`` of each value found, or −1."""
    at = {level: position for position, level in enumerate(levels)}
    found = list(found)
    positions = [at.get(value, -1) for value in found]
    if -1 in positions:
        spelt = {spelling(level): position for level, position in at.items()}
        positions = [
            spelt.get(spelling(value), -1) if position < 0 else position
            for value, position in zip(found, positions, strict=True)
        ]
    return np.array(positions, dtype=np.intp)


@dataclass(frozen=True, eq=False)
class Variable:
    """A column's values.

    Attributes:
        kind: ``"number"``, ``"boolean"``, ``"text"``, ``"category"``, ``"date"`` or ``"duration"``.
        values: The numbers, which may be the caller's own array, or else codes into ``levels``.
        levels: The distinct values of a coded column. Only a category's are in a meaningful order.
        absent: The missing cells, if any. A float column has NaN in them instead.
        ordered: Whether a category's levels may be compared with ``<``.
    """

    kind: str
    values: Any
    levels: Any = None
    absent: Mask | None = None
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_numeric(self) -> bool:
        """Whether ``values`` are numbers, not codes."""
        return self.levels is None

    def take(self, rows: Indices | None) -> "Variable":
        """A copy of some rows, none of them missing, or of all rows."""
        values = self.values.copy() if rows is None else self.values[rows]
        return Variable(self.kind, values, self.levels, None, self.ordered)

    def within(self, rows: Mask) -> "Variable":
        """Some rows, of which any may be missing."""
        absent = None if self.absent is None else self.absent[rows]
        return replace(self, values=self.values[rows], absent=absent)

    def floats(self) -> Array:
        """The numbers as float64."""
        return np.asarray(self.values, dtype=np.float64)

    def coded(self) -> "Variable":
        """The same values as codes into levels."""
        if not self.is_numeric:
            return self
        codes, levels = pd.factorize(self.values)
        return Variable(self.kind, codes, pd.Index(levels))

    def cells(self) -> Any:
        """The values as a column of a pandas table."""
        if self.is_numeric:
            return self.values
        if self.kind == "category":
            return pd.Categorical.from_codes(self.values, self.levels, self.ordered)
        return self.levels.take(self.values).array

    def count_fractions(self) -> int:
        """The number of rows whose value is not a whole number."""
        values = self.floats()
        return int(np.count_nonzero(values != np.floor(values)))

    def counts(self, weights: Array | None = None) -> dict[Any, float]:
        """The number of rows, or their weight, at each level that occurs."""
        coded = self.coded()
        totals = np.bincount(coded.values, weights, len(coded.levels))
        used = np.flatnonzero(totals)
        levels = coded.levels if len(used) == len(totals) else coded.levels[used]
        return dict(zip(map(native, levels.tolist()), totals[used].tolist(), strict=True))


def read_variable(name: str, cells: Any) -> Variable:
    """Classify a Series or a one-dimensional array, without copying plain numbers."""
    dtype = cells.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        values = np.asarray(cells)
        if dtype.kind == "f" and (dtype.itemsize not in (4, 8) or not dtype.isnative):
            values = values.astype(np.float64)
        return Variable("boolean" if dtype.kind == "b" else "number", values)
    series = cells if isinstance(cells, pd.Series) else pd.Series(cells)
    if isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary"):
        series = series.array.__arrow_array__().to_pandas()
        dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.array.codes
        return Variable("category", codes, dtype.categories, _any(codes < 0), bool(dtype.ordered))
    if dtype.kind == "f":
        return Variable("number", series.to_numpy(np.float64, na_value=np.nan))
    if dtype.kind in "iub":
        kind, plain = ("boolean", "?") if dtype.kind == "b" else ("number", f"{dtype.kind}8")
        values = series.to_numpy(plain, na_value=False if dtype.kind == "b" else 0)
        return Variable(kind, values, absent=_any(series.isna().to_numpy()))
    return _read_objects(name, series)


def _any(mask: Mask) -> Mask | None:
    return mask if mask.any() else None


def _factorize(cells: Any) -> tuple[Indices, Any]:
    """``pd.factorize``, quicker where equal cells are one object, as pandas' readers leave them."""
    head = cells[:256]
    if len(cells) < 4096 or len(set(map(id, head))) > len(head) // 2:
        return pd.factorize(cells)
    same, objects = pd.factorize(np.frombuffer(cells.tobytes(), dtype=np.intp))  # their addresses
    example = np.empty(len(objects), dtype=np.intp)
    example[same] = np.arange(len(cells))
    codes, found = pd.factorize(cells[example])
    return codes[same], found


def _read_objects(name: str, series: pd.Series) -> Variable:
    try:
        codes, found = (
            _factorize(series.to_numpy()) if series.dtype == object else pd.factorize(series)
        )
    except (TypeError, NotImplementedError):
        raise ColumnError(
            f"Column {name!r} holds lists or other containers. Give each cell one number or label.",
            name,
        ) from None
    absent = _any(codes < 0)
    timed = {"M": "date", "m": "duration"}.get(series.dtype.kind)
    if timed:
        return Variable(timed, codes, pd.Index(found), absent)
    found = np.asarray(found, dtype=object)
    holds = pd.api.types.infer_dtype(found)
    if holds == "complex":
        raise ColumnError(f"Column {name!r} holds complex numbers. Use real ones.", name)
    if holds in _NUMBERS or holds == "boolean":
        exact = holds == "integer" and max(map(abs, found)) < 2**63
        plain = bool if holds == "boolean" else np.int64 if exact else np.float64
        values = np.append(found, 0).astype(plain)[codes]
        return Variable("boolean" if holds == "boolean" else "number", values, absent=absent)
    kind = {"date": "date", "datetime": "date", "timedelta": "duration"}.get(holds, "text")
    codes = codes.astype(np.min_scalar_type(-len(found) - 1))
    return Variable(kind, codes, pd.Index(found, dtype=object, tupleize_cols=False), absent)


def parse_numbers(levels: Iterable[Any]) -> Array:
    """Each level as a number, or NaN if it is not one."""

    def parse(level: Any) -> float:
        try:
            return np.nan if "_" in str(level) else float(level)
        except (TypeError, ValueError):
            return _TRUTH.get(str(level).strip().lower(), np.nan)

    return np.array([parse(level) for level in levels], dtype=np.float64)


def as_numbers(name: str, variable: Variable, why: str) -> Variable:
    """A column as numbers, reading any that are stored as labels. ``why`` ends the error."""
    if variable.is_numeric:
        return variable
    numbers = np.append(parse_numbers(variable.levels), 0.0)[variable.values]
    wrong = np.flatnonzero(np.isnan(numbers))
    if len(wrong):
        cell = variable.levels[variable.values[wrong[0]]]
        raise ColumnError(
            f"Column {name!r} holds {str(cell)!r}, which is not a number, but {why}. "
            "Correct such cells, or make them missing.",
            name,
        )
    return replace(variable, kind="number", values=numbers, levels=None, ordered=False)
