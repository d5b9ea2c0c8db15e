"""One column of a table, reduced to a few kinds whatever type it came in."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, listing
from pyfairml.core.types import Array, Indices, Mask
from pyfairml.responses.base import RowError

#: More levels than any design could hold. They are not counted past this.
MOST_LEVELS = 100_000

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_TRUTH = {"true": 1.0, "false": 0.0}
_POWERS = np.array([float(10**power) for power in range(60)])


class ColumnError(InputError):
    """A fault of one column, so that the caller can add how to leave that column out."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


class CellError(ColumnError, RowError):
    """A fault in some cells of one column."""

    def __init__(self, message: str, column: str = "", rows: Any = (), reasons: Any = "") -> None:
        super().__init__(message, column)
        self.rows, self.reasons = rows, reasons


def widen(values: Any, constants: Iterable[float] = ()) -> Array:
    """Numbers as float64. A float32 becomes the decimal that it stands for, as when printed.

    The float32 nearest to 0.43 is 0.430000007, which must be neither above 0.43 nor another level.
    A float32 that is the nearest to one of the ``constants`` becomes that constant.
    """
    wide = np.asarray(values, dtype=np.float64)
    if values.dtype != np.float32:
        return wide
    with np.errstate(all="ignore"):
        left = np.flatnonzero(np.abs(wide - np.rint(wide)) > 0)
        power = 5 - np.floor(np.log10(np.abs(wide[left]))).astype(np.intp)
        for more in range(4):  # from 6 significant digits to 9, which always suffice
            scale = _POWERS[np.maximum(power + more, 0)]
            rounded = np.rint(wide[left] * scale) / scale
            same = rounded.astype(np.float32) == values[left]
            wide[left[same]] = rounded[same]
            left, power = left[~same], power[~same]
        for constant in constants:
            wide[values == np.float32(constant)] = constant
    return wide


def native(value: Any) -> Any:
    """A numpy scalar as the Python one; anything else as it is."""
    if isinstance(value, np.float32):
        return widen(np.array([value])).item()
    return value.item() if isinstance(value, np.generic) else value


def spelling(level: Any) -> str:
    """A level as a text file would hold it, so that 1, 1.0 and "1" can be matched."""
    if isinstance(level, datetime):
        return str(level).removesuffix(" 00:00:00")  # a day, whichever type holds it
    if not isinstance(level, float):
        return str(level)
    if level.is_integer():
        return str(int(level))
    with np.errstate(all="ignore"):
        narrow = np.float32(level)
    return str(native(narrow) if float(narrow) == level else level)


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

    def take(self, rows: Indices | Mask | None) -> "Variable":
        """A copy of some rows, or of all."""
        if rows is None:
            return Variable(self.kind, self.values.copy(), self.levels, self.absent, self.ordered)
        absent = None if self.absent is None else _any(self.absent[rows])
        return Variable(self.kind, self.values[rows], self.levels, absent, self.ordered)

    def missing(self) -> Mask:
        lacking = np.isnan(self.values)
        return lacking if self.absent is None else lacking | self.absent

    def floats(self) -> Array:
        return np.asarray(self.values, dtype=np.float64)

    def coded(self) -> "Variable":
        if not self.is_numeric:
            return self
        codes, levels = pd.factorize(self.values[:])
        return Variable(self.kind, codes, _levels(levels))

    def cells(self) -> Any:
        """The values as a column of a pandas table."""
        if self.is_numeric:
            return self.values
        if self.kind == "category":
            return pd.Categorical.from_codes(self.values, self.levels, self.ordered)
        return self.levels.take(self.values).array

    def codes(self, levels: Sequence[Any]) -> Any:
        """The position in ``levels`` of each row's value, or −1."""
        coded = self.coded()
        positions = match_levels(map(native, coded.levels.tolist()), levels)
        return positions.astype(np.min_scalar_type(-len(levels) - 1)).take(coded.values)

    def counts(self, weights: Array | None = None) -> dict[Any, float]:
        """The number of rows, or their weight, at each level that occurs."""
        coded = self.coded()
        totals = np.bincount(coded.values, weights, len(coded.levels))
        used = np.flatnonzero(totals)
        levels = coded.levels if len(used) == len(totals) else coded.levels[used]
        return dict(zip(map(native, levels.tolist()), totals[used].tolist(), strict=True))


@dataclass(frozen=True)
class ColumnType:
    """The kind that a column had in training, with a category's levels for code to compare."""

    kind: str
    categories: tuple[Any, ...] | None = None
    ordered: bool = False


def read_variable(name: str, cells: Any) -> Variable:
    """Classify a Series or a one-dimensional array, without copying plain numbers."""
    dtype = cells.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        values = cells.to_numpy() if isinstance(cells, pd.Series) else np.asarray(cells)
        if dtype.kind == "f" and dtype.itemsize == 2:
            values = values.astype(str).astype(np.float64)  # as for float32 in ``widen``
        elif dtype.kind == "f":
            values = values.astype(np.float32 if dtype.itemsize == 4 else np.float64, copy=False)
        return Variable("boolean" if dtype.kind == "b" else "number", values)
    series = cells if isinstance(cells, pd.Series) else pd.Series(cells)
    if isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary"):
        series = series.array.__arrow_array__().to_pandas()
        dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes, levels = series.array.codes, _levels(dtype.categories)
        return Variable("category", codes, levels, _any(codes < 0), bool(dtype.ordered))
    if dtype.kind == "f":
        own = getattr(dtype, "numpy_dtype", None) or getattr(dtype, "subtype", np.float64)
        return read_variable(name, series.to_numpy(own, na_value=np.nan))
    if dtype.kind in "iub":
        kind, plain = ("boolean", "?") if dtype.kind == "b" else ("number", f"{dtype.kind}8")
        values = series.to_numpy(plain, na_value=False if dtype.kind == "b" else 0)
        return Variable(kind, values, absent=_any(series.isna().to_numpy()))
    return _read_objects(name, series)


def _levels(found: Any) -> pd.Index:
    if found.dtype == np.float32:
        found = widen(np.asarray(found))
    return found if isinstance(found, pd.Index) else pd.Index(found)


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
        values = np.array([*map(native, found), 0], dtype=object).astype(plain)[codes]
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
        cells = variable.levels[variable.values[wrong]]
        raise CellError(
            f"Column {name!r} holds {str(cells[0])!r}, which is not a number, but {why}. "
            "Correct such cells, or make them missing.",
            name,
            wrong,
            [f"{name!r} is {str(cell)!r}, which is not a number" for cell in cells],
        )
    return replace(variable, kind="number", values=numbers, levels=None, ordered=False)


def conform(name: str, variable: Variable, kind: str) -> Variable:
    """A new column as the numbers, dates or durations that it held in training."""
    if kind in ("number", "boolean"):
        return as_numbers(name, variable, "the model was fitted with numbers there")
    if kind not in ("date", "duration") or variable.kind == kind or variable.missing().all():
        return variable
    try:
        if variable.is_numeric:
            raise ValueError
        text = variable.levels.astype(str)
        times = pd.to_datetime(text, format="ISO8601") if kind == "date" else pd.to_timedelta(text)
    except ValueError:
        raise InputError(
            f"Column {name!r} held {kind}s when the model was fitted, but now holds "
            f"{listing(variable.coded().levels, most=2)}. Convert it; write dates as 2024-01-31."
        ) from None
    return replace(variable, kind=kind, levels=times, ordered=False)
