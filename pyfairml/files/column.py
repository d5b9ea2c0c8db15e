"""Giving one column of cells its type."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.core.types import Indices, Mask
from pyfairml.files import numbers
from pyfairml.files.cells import DOUBTFUL_MARKERS, MARKERS, NUMERIC_MARKERS, is_number
from pyfairml.files.grid import Strings, mask
from pyfairml.files.numbers import PROBE, all_match, cast, every, some
from pyfairml.files.options import Options, spell

_EXACT = 2**53
#: What reads as a number with either decimal mark, at values a thousand times apart.
_EITHER_WAY = r"[-+]?(?:\d+|[1-9]\d{0,2}[.,]\d{3})"
_NULL = pa.scalar(None, pa.string())


def among(cells: Strings, values: Any) -> Any:
    """Arrow flags for the cells that are one of ``values``."""
    return pc.is_in(cells, pa.array(list(values), pa.string()))


def _without(cells: Strings, flags: Any) -> Strings:
    return pc.if_else(flags, _NULL, cells) if some(flags) else cells


@dataclass
class Column:
    """A column on its way from text to values.

    ``study`` finds the decimal marks under which it reads as numbers. Once every column has been
    studied, ``finish`` gives the values, using what the others showed if both marks fit.
    """

    name: str
    cells: Strings
    options: Options
    place: str
    lines: Indices
    notes: list[Note]
    stored: Mask | None = None
    #: The marks that fit: none for text, and both for whole numbers or a doubtful column.
    marks: str = field(default="", init=False)
    _doubtful: bool = field(default=False, init=False)
    _bare: numbers.Bare = field(init=False)
    _floats: Any = field(default=None, init=False)

    def study(self) -> None:
        """Find which decimal marks make a number of every cell that is not missing."""
        options = self.options
        self.cells = _without(self.cells, pc.equal(pc.binary_length(self.cells), 0))
        if options.na_values:
            self.cells = _without(self.cells, among(self.cells, options.na_values))
        if self.name in options.text:
            return
        typed = self.cells if self.stored is None else _without(self.cells, pa.array(self.stored))
        self._floats = cast(typed, pa.float64())
        if self._floats is None or some(pc.is_nan(self._floats)):
            if self._is_wordy():
                return
            typed = _without(typed, among(pc.utf8_lower(typed), NUMERIC_MARKERS))
            self._floats = cast(typed, pa.float64())
        self._bare = numbers.Bare(typed) if self._floats is not None else numbers.undress(typed)
        bare, allowed = self._bare.cells, options.decimal or ".,"
        if self._floats is not None and "." in allowed:
            if _is_whole(bare):
                self.marks = allowed
                return
            self.marks = allowed if all_match(bare, _EITHER_WAY) else "."
        else:
            self._floats = None
            self.marks = "".join(
                mark
                for mark in allowed
                if all_match(bare, numbers.pattern(mark, options.thousands))
            )
        if len(self.marks) == 2:
            marked = [mark for mark in ".," if some(pc.match_substring(bare, mark))]
            self._doubtful = bool(marked)
            if len(marked) == 1 and options.thousands is not None:
                self.marks, self._doubtful = marked[0], False

    @property
    def evidence(self) -> str:
        """The decimal mark that this column proves, if any."""
        if len(self.marks) != 1:
            return ""
        bare = self._bare.cells
        shown = any(some(pc.match_substring_regex(c, "[.,]")) for c in (bare[:PROBE], bare))
        return self.marks if shown else ""

    def finish(self, proven: set[str], comma_likely: bool) -> Any:
        """The values. ``proven`` holds the decimal marks that other columns have shown."""
        if not self.marks:
            return self._not_numbers()
        mark = self._settle(proven, comma_likely) if self._doubtful else self.marks[0]
        return self._numbers(mark) if mark else self._text()

    def _is_wordy(self) -> bool:
        """Whether cells from all over the column show, cheaply, that it is text."""
        if self.name in self.options.numeric:
            return False
        present = self.cells.drop_null()
        spread = present.take(np.arange(0, len(present), max(1, len(present) // PROBE)))
        seen = [cell for cell in spread.to_pylist() if cell.lower() not in NUMERIC_MARKERS]
        return sum(map(is_number, seen)) < len(seen) / 4

    def _at(self, flags: Mask) -> tuple[str, str]:
        """The first flagged cell, and the opening of a message about it."""
        at = int(flags.argmax())
        value = self.cells[at].as_py()[:60]
        return (
            value,
            f"Column {self.name!r} has {value!r} on line {self.lines[at]:,} of {self.place}",
        )

    def _warn(self, text: str) -> None:
        if self.options.uses(self.name):
            self.notes.append(Note(text))

    def _refuse(self, text: str) -> None:
        if self.options.uses(self.name):
            raise InputError(text)

    def _settle(self, proven: set[str], comma_likely: bool) -> str:
        """The decimal mark of a column such as ``1,234``; nothing if it must stay text."""
        bare = self._bare.cells
        marked = mask(pc.match_substring_regex(bare, "[.,]"))
        commas = some(pc.match_substring(bare, ","))
        if not commas and proven != {","}:
            # No way of printing decimals gives both 950 and 1.200.
            padded = some(pc.match_substring_regex(bare, r"\.\d\d0$"))
            mixed = padded and some(pc.match_substring_regex(bare, r"^[-+]?[1-9]\d{0,2}$"))
            if proven or not (comma_likely or mixed):
                return "."
        _, opening = self._at(marked)
        cell = bare[int(marked.argmax())].as_py()
        small, large = cell.replace(",", "."), cell.replace(",", "").replace(".", "")
        own = "," if "," in cell else "."
        if len(proven) == 1 and (commas or comma_likely):
            (mark,) = proven
            if mark != own:
                self._warn(
                    f"{opening}, which was read as {large}, since other columns have {mark!r} as "
                    f"their decimal mark. Pass {spell('thousands', own)} to confirm it."
                )
            return mark
        self._refuse(
            f"{opening}, which could be {small} or {large}. Pass {spell('decimal', own)} for "
            f"{small}, or {spell('thousands', own)} for {large}."
        )
        return ""

    def _numbers(self, mark: str) -> Any:
        cells, floats = self._bare.cells, self._floats
        if floats is None or mark == ",":
            cells, floats = numbers.plain(cells, mark, self.options.thousands), None
        if self._bare.percent and not some(pc.match_substring_regex(cells, "[a-zA-Z]")):
            self._warn(f"Column {self.name!r} holds percentages, so 5% was read as 0.05.")
            cells = pc.binary_join_element_wise(cells, "e-2", "")
        elif self._bare.percent:
            return self._text()
        if self.stored is not None and self.stored.any():
            cells, floats = pc.if_else(pa.array(self.stored), self.cells, cells), None
        if floats is None:
            floats = cells.cast(pa.float64())
        values = np.require(floats, np.float64, "W")
        codes = [float(code) for code in self.options.na_values if _is_plain(code)]
        if codes:
            values[np.isin(values, codes)] = np.nan
        missing = np.isnan(values)
        if missing.all() or not _is_whole(cells):
            return values
        if self.name not in self.options.numeric and self._is_code(cells, values):
            return self._text()
        if np.nanmax(np.abs(values)) < _EXACT:
            return values if missing.any() else values.astype(np.int64)
        exact = cast(pc.utf8_ltrim(cells, "+"), pa.int64())
        if exact is None:  # too long for any integer: an identifier, whose digits all matter
            if self.name in self.options.numeric:
                return values
            self._warn(
                f"Column {self.name!r} has integers too long to store, and was kept as text. To "
                f"round them, pass {spell('numeric', [self.name])}."
            )
            return self._text()
        whole = np.array(exact.fill_null(0))
        return pd.arrays.IntegerArray(whole, missing) if missing.any() else whole

    def _is_code(self, cells: Strings, values: Any) -> bool:
        """Whether whole numbers have leading zeros, as postcodes and account numbers do."""
        padded = mask(pc.starts_with(cells, "0")) & (values > 0)
        if not padded.any() or (values < 0).any():
            return False
        self._warn(
            f"{self._at(padded)[1]}. For its leading zero, the column was kept as text. To read "
            f"it as numbers, pass {spell('numeric', [self.name])}."
        )
        return True

    def _not_numbers(self) -> Any:
        if self.name in self.options.text:
            return self._text()
        present = _without(self.cells, among(self.cells, MARKERS + DOUBTFUL_MARKERS))
        truths = ("true", "false")
        if all(
            every(among(pc.utf8_lower(c.drop_null()), truths)) for c in (present[:PROBE], present)
        ):
            values = mask(pc.equal(pc.utf8_lower(present), "true"))
            missing = mask(pc.is_null(present))
            if self.name in self.options.numeric:
                return np.where(missing, np.nan, values)
            return pd.arrays.BooleanArray(values, missing) if missing.any() else values
        if hasattr(self, "_bare"):
            self._report_strays()
        return self._text()

    def _report_strays(self) -> None:
        """A few words among many numbers would otherwise make a factor of a measurement."""
        bare, options = self._bare.cells, self.options
        fits = {m: numbers.fitting(bare, m, options.thousands) for m in ".,"}
        best = max(options.decimal or ".,", key=lambda mark: fits[mark].sum())
        stray = mask(pc.is_valid(bare)) & ~fits[best]
        good = fits[best] if self.stored is None else fits[best] | self.stored
        value, opening = self._at(stray)
        if (fits["."] | fits[","])[stray].all():
            self._refuse(
                f"{opening}, which is not a number if the decimal mark is {best!r}. Write all "
                f"the numbers in one way, or pass the right {spell('decimal')} and "
                f"{spell('thousands')}."
            )
            return
        known = self.name in options.numeric
        if not known and good.sum() < stray.sum():
            return
        remedy = (
            f"Correct the cell, or pass {spell('na_values', [value])} if it means a missing value"
        )
        if known:
            self._refuse(f"{opening}, where a number is needed. {remedy}.")
            return
        remedy += f", or {spell('text', [self.name])} if the column holds categories."
        words, values = (len(pc.unique(self.cells.filter(rows))) for rows in (stray, good))
        if values > 10 and (words <= 5 or stray.sum() < good.sum() / 10):
            self._refuse(f"{opening}, among numbers. {remedy}")
        else:
            self._warn(f"{opening}, among numbers, so the column was read as text. {remedy}")

    def _text(self) -> Any:
        cells = self.cells
        if "" not in self.options.na_values:
            flags = among(cells, MARKERS + DOUBTFUL_MARKERS)
            if some(flags):
                found = pc.unique(cells.filter(flags)).to_pylist()
                cells = _without(cells, flags)
                # Among codes such as EU and ZA, NA may be North America or Namibia.
                codes = ("NA",) if all_match(cells, "[A-Z]{2,5}") else ()
                if doubtful := [marker for marker in found if marker in DOUBTFUL_MARKERS + codes]:
                    self._warn(
                        f"In the text column {self.name!r}, {listing(doubtful)} was read as "
                        f"missing. To keep it as a level, pass {spell('na_values', [''])}."
                    )
        return cells.to_pandas().array


def _is_plain(text: str) -> bool:
    return cast(pa.array([text]), pa.float64()) is not None


def _is_whole(cells: Strings) -> bool:
    """Whether the cells are written as integers."""
    if not all_match(cells[:PROBE], r"[-+]?\d+"):
        return False
    return cast(cells, pa.int64()) is not None or all_match(cells, r"[-+]?\d+")
