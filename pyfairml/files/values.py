"""What a column of cells becomes: numbers, truth values, dates or text."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.files.options import Options, spell

#: The type of cells, on which Arrow works without making Python's strings.
TEXT = pd.ArrowDtype(pa.string())

#: Missing in any column. The doubtful ones could be answers in a text column, so the user is told.
_DOUBTFUL = ("N/A", "n/a", "?", ".")
_MARKERS = ("NA", "<NA>", "#N/A", "NaN", "nan", "NULL", "null", "\\N", *_DOUBTFUL)
#: Missing among numbers, in lower case. Spreadsheets write the ones with a hash for failed sums.
_NUMERIC_MARKERS = {
    *(marker.lower() for marker in _MARKERS),
    *("n.a.", "-nan", "..", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"),
}
_CURRENCIES = "$€£¥₹"
_SPACES = " \u00a0\u202f\u2009"
_ANY_NUMBER = re.compile(
    rf"[-+−(]?[{_CURRENCIES}]?\s?[-−]?[.,]?\d([\d.,'’\s]*\d)?\.?([eE][-+]?\d+)?"
    rf"\s?[%{_CURRENCIES}]?[-)]?|[-+]?[Ii]nf"
)
#: What reads as a number with either decimal mark, at values a thousand times apart.
_EITHER_WAY = r"[-+]?(\d+|[1-9]\d{0,2}[.,]\d{3})"
#: A number that is written back as it was read, but for zeros at its end.
_PLAIN = r"-?(0|[1-9]\d{0,14})([.,]\d+)?(e-\d\d+)?"
#: Arrow is slow to fail, so each costly step is first tried on this many cells.
_PROBE = 200


def is_number(cell: str) -> bool:
    """Whether a cell is a number in some country's spelling."""
    return len(cell) < 400 and _ANY_NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Whether a cell holds something that is neither a number nor a missing value."""
    return bool(cell) and cell.lower() not in _NUMERIC_MARKERS and not is_number(cell)


def text_of(cell: Any) -> str:
    """Any cell as text, from which a number can be had back exactly."""
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(cell).removesuffix(".0") if isinstance(cell, float | np.floating) else str(cell)


def as_text(cells: pd.Series) -> pd.Series:
    return cells if cells.dtype == TEXT else cells.map(text_of).astype(TEXT)


def _search(cells: pd.Series, pattern: str) -> Any:
    return np.asarray(pc.match_substring_regex(pa.array(cells), pattern))


def _replace(cells: pd.Series, pattern: str, new: str) -> pd.Series:
    return pd.Series(pc.replace_substring_regex(pa.array(cells), pattern, new), cells.index, TEXT)


def all_match(cells: pd.Series, pattern: str) -> bool:
    return all(_search(part, f"^({pattern})$").all() for part in (cells[:_PROBE], cells))


def _cast(cells: pd.Series, to: Any) -> Any:
    """The cells as a numpy array, correctly rounded; ``None`` if one is not plainly a number."""
    try:
        pa.array(cells[:_PROBE]).cast(to)
        return np.array(pa.array(cells).cast(to))
    except pa.ArrowInvalid:
        return None


def _without(cells: pd.Series, flags: Any) -> pd.Series:
    return cells[~flags] if flags.any() else cells


def _codes(options: Options) -> Any:
    """The missing values that are numbers."""
    marks = [value.replace(options.decimal or ".", ".") for value in options.na_values]
    return pd.to_numeric(pd.Series(marks, dtype=object), errors="coerce").dropna().to_numpy()


class Column:
    """One column on its way from cells to values.

    It first finds the decimal marks under which it reads as numbers. If both fit, as for
    ``1,234``, ``values`` settles the matter by what the other columns have shown.
    """

    def __init__(
        self, name: str, cells: pd.Series, place: str, options: Options, notes: list[Note]
    ) -> None:
        self.name, self._place, self._options, self._notes = name, place, options, notes
        self._raw, text = cells, as_text(cells)
        is_needed = options.uses(name) or name in options.numeric
        self._verbatim = options.batch is not None and not is_needed
        absent = text == ""
        if options.na_values and not self._verbatim:
            absent |= text.isin(options.na_values)
        self._cells = self._digits = _without(text, absent)
        # A sheet's own numbers have no decimal mark.
        self._stored = text[:0]
        if cells.dtype != TEXT:
            is_stored = cells[self._cells.index].map(type).isin([int, float])
            self._stored, self._digits = self._cells[is_stored], self._cells[~is_stored]
        self._is_wordy = name in options.text or self._has_few_numbers()
        self._floats, self._is_percent = None, False
        self._marks = "" if self._is_wordy else self._fitting_marks()
        if not self._marks and options.batch is not None and name in options.numeric:
            self._set_words_aside(options.batch)
        #: The decimal mark that this column proves, if any.
        self.evidence = self._marks if len(self._marks) == 1 and self._has("[.,]") else ""

    def _has(self, pattern: str) -> bool:
        return any(_search(part, pattern).any() for part in (self._digits[:9], self._digits))

    def _has_few_numbers(self) -> bool:
        spread = self._cells[:: max(1, len(self._cells) // _PROBE)].tolist()
        few = 3 * sum(map(is_number, spread)) < sum(map(is_word, spread))
        return few and self.name not in self._options.numeric

    def _fitting_marks(self) -> str:
        allowed, digits = self._options.decimal or ".,", self._digits
        self._floats = _cast(digits, pa.float64())
        if self._floats is None or np.isnan(self._floats).any():
            self._digits = digits = _without(digits, digits.str.lower().isin(_NUMERIC_MARKERS))
            self._floats = _cast(digits, pa.float64())
        if self._floats is not None and "." in allowed:
            return allowed if not self._has(r"\.") or all_match(digits, _EITHER_WAY) else "."
        self._floats = None
        if self._has(f"[−–(%{_CURRENCIES}]|-$"):
            self._digits = self._without_signs(digits)
        return "".join(mark for mark in allowed if all_match(self._digits, self._pattern(mark)))

    def _set_words_aside(self, reasons: dict[int, str]) -> None:
        fits = _search(self._digits, f"^({self._pattern('.')}|{self._pattern(',')})$")
        words = self._cells[self._digits.index[~fits]]
        if fits.any() or not all_match(words, "(?i:true|false)"):
            for at, word in zip(self._raw.index.get_indexer(words.index), words, strict=True):
                reasons.setdefault(at, f"{self.name!r} is {word[:60]!r}, which is not a number")
            self._digits = self._cells[self._digits.index[fits]]
            self._marks = self._fitting_marks()

    def _without_signs(self, cells: pd.Series) -> pd.Series:
        """Remove one currency or a percent sign, and make accountants' negatives plain."""
        self._is_percent = all_match(cells, "[^a-zA-Z]*%")
        signs = [sign for sign in _CURRENCIES if self._has(f"[{sign}]")]
        steps = {"^[−–]": "-", r"^(\d.*[.,]\d+)-$": r"-\1"}
        if self._is_percent or len(signs) == 1:  # amounts in two currencies are not one variable
            sign = "%" if self._is_percent else signs[0]
            steps[rf"^([-+(]?)[{sign}][{_SPACES}]*(.+)$"] = r"\1\2"
            steps[rf"(\d)[{_SPACES}]?[{sign}](\)?)$"] = r"\1\2"
        if not all_match(cells, r"\(\d\)"):  # (1), (2) and so on are labels
            steps[r"^\((\d.*)\)$"] = r"-\1"
        for old, new in steps.items():
            cells = _replace(cells, old, new)
        return cells

    def _groupers(self, mark: str) -> str:
        if (given := self._options.thousands) is None:
            return ".,".replace(mark, "") + _SPACES + "'’"
        return {" ": _SPACES, "'": "'’"}.get(given, given).replace(mark, "")

    def _pattern(self, mark: str) -> str:
        """A number with this decimal mark. Groups are of three digits, or lakhs and crores."""
        whole = r"\d+"
        if groupers := self._groupers(mark):
            whole += rf"|[1-9]\d{{0,2}}([{groupers}]\d{{3}})+"
            whole += r"|[1-9]\d?(,\d\d)+,\d{3}" * ("," in groupers)
        return rf"[-+]?((({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?|(?i:inf(inity)?))"

    def values(self, proven: set[str], comma_likely: bool) -> pd.Series:
        """The values. ``proven`` holds the decimal marks that the file's columns have shown."""
        mark = self._marks
        if len(mark) == 2:
            mark = self._settle(proven, comma_likely) if self._has("[.,]") else "."
        if self._verbatim and not (mark and all_match(self._cells[self._digits.index], _PLAIN)):
            mark = ""
        found = self._numbers(mark) if mark else None
        found = self._other() if found is None else found
        if len(found) < len(self._raw) and found.dtype.kind in "ib":
            is_exact = found.dtype.kind == "i" and found.abs().max() < 2**53
            found = found.astype(float) if is_exact else found.convert_dtypes()
        return found.reindex(self._raw.index)

    def _warn(self, text: str) -> None:
        if self._options.uses(self.name):
            self._notes.append(Note(text))

    def _refuse(self, text: str) -> None:
        if self._options.uses(self.name):
            raise InputError(text)

    def _opening(self, line: int) -> str:
        cell = self._cells[line][:60]
        return f"Column {self.name!r} has {cell!r} on line {line:,} of {self._place}"

    def _settle(self, proven: set[str], comma_likely: bool) -> str:
        """The decimal mark of a column such as ``1,234``; nothing if it must stay text."""
        line = self._digits.index[_search(self._digits, "[.,]")][0]
        cell, commas = self._digits[line], self._has(",")
        own = "," if "," in cell else "."
        if self._options.thousands is not None:
            return own
        if not commas and proven != {","}:
            # No way of printing decimals gives both 950 and 1.200.
            mixed = self._has(r"\.\d\d0$") and self._has(r"^[-+]?[1-9]\d{0,2}$")
            if proven or not (comma_likely or mixed):
                return "."
        small, large = cell.replace(",", "."), cell.replace(own, "")
        if len(proven) == 1 and (commas or comma_likely):
            (mark,) = proven
            if mark != own:
                self._warn(
                    f"{self._opening(line)}, which was read as {large}, since other columns have "
                    f"{mark!r} as their decimal mark. Pass {spell('thousands', own)} to confirm it."
                )
            return mark
        self._refuse(
            f"{self._opening(line)}, which could be {small} or {large}. Pass "
            f"{spell('decimal', own)} for {small}, or {spell('thousands', own)} for {large}."
        )
        return ""

    def _numbers(self, mark: str) -> pd.Series | None:
        """Floats or integers; nothing for identifiers, whose digits all matter."""
        digits, floats = self._digits, self._floats
        if floats is None or mark == "," or len(self._stored):
            if (groupers := self._groupers(mark)) and self._has(f"[{groupers}]"):
                digits = _replace(digits, f"[{groupers}]", "")
            digits = digits.str.replace(",", ".", regex=False)
            if self._is_percent:
                self._warn(f"Column {self.name!r} holds percentages, so 5% was read as 0.05.")
                digits = _replace(digits, "^.+$", r"\0e-2")
            digits = pd.concat([digits, self._stored])
            floats = _cast(digits, pa.float64())
        values = pd.Series(floats, digits.index)
        if self._options.na_values and not self._verbatim:
            absent = values.isin(_codes(self._options))
            values, digits = _without(values, absent), _without(digits, absent)
        if len(digits) == 0 or (values[:_PROBE] % 1).any() or not all_match(digits, r"[-+]?\d+"):
            return values
        whole = _cast(digits.str.lstrip("+"), pa.int64())
        padded = digits.str.startswith("0").to_numpy(bool) & (values > 0) & (values.min() >= 0)
        if self.name not in self._options.numeric and (whole is None or padded.any()):
            line, cause = padded.idxmax(), "a leading zero"
            if whole is None:
                line, cause = values.abs().idxmax(), "too long to store"
            self._warn(
                f"{self._opening(line)} ({cause}), so the column was kept as text. To read it as "
                f"numbers, pass {spell('numeric', [self.name])}."
            )
            return None
        return values if whole is None else pd.Series(whole, digits.index)

    def _other(self) -> pd.Series:
        """Dates, truth values or text."""
        options, cells = self._options, self._cells
        is_marker = cells.isin(_MARKERS)
        present = _without(cells, is_marker)
        if self.name not in options.text and len(present) and not self._marks:
            stored = self._raw[present.index] if self._raw.dtype != TEXT else present
            if units := _UNITS.get(pd.api.types.infer_dtype(stored)):
                return stored.astype(units)
            if not self._verbatim and all_match(present, "(?i:true|false)"):
                truths = (present.str.lower() == "true").astype(bool)
                return truths.astype(int) if self.name in options.numeric else truths
            if not self._is_wordy:
                self._report_strays()
        if is_marker.any() and "" not in options.na_values and not self._verbatim:
            # Among codes such as EU and ZA, NA may be North America or Namibia.
            doubtful = (*_DOUBTFUL, "NA") if all_match(present, "[A-Z]{2,5}") else _DOUBTFUL
            if found := [marker for marker in cells[is_marker].unique() if marker in doubtful]:
                self._warn(
                    f"In the text column {self.name!r}, {listing(found)} was read as missing. To "
                    f"keep it as a level, pass {spell('na_values', [''])}."
                )
            cells = present
        return pa.array(cells).to_pandas().set_axis(cells.index)

    def _report_strays(self) -> None:
        """A few words among many numbers would otherwise make a factor of a measurement."""
        fits = {m: _search(self._digits, f"^({self._pattern(m)})$") for m in ".,"}
        best = max(self._options.decimal or ".,", key=lambda mark: fits[mark].sum())
        strays, numbers = self._digits[~fits[best]], [self._digits[fits[best]], self._stored]
        opening, good = self._opening(strays.index[0]), pd.concat(numbers)
        marker = spell("na_values", [self._cells[strays.index[0]][:60]])
        remedy = f"Correct the cell, or pass {marker} if it means a missing value"
        if (fits["."] | fits[","]).all():
            self._refuse(
                f"{opening}, which is not a number if the decimal mark is {best!r}. Write all the "
                f"numbers alike, or pass the right {spell('decimal')} and {spell('thousands')}."
            )
        elif self.name in self._options.numeric:
            self._refuse(f"{opening}, where a number is needed. {remedy}.")
        elif len(good) >= len(strays):
            remedy += f", or {spell('text', [self.name])} if the column holds categories."
            if good.nunique() > 10 and (strays.nunique() <= 5 or len(strays) < len(good) / 10):
                self._refuse(f"{opening}, among numbers. {remedy}")
            self._warn(f"{opening}, among numbers, so the column was read as text. {remedy}")


#: Microseconds reach from before year 1 to past 9999, which databases use for "never".
_UNITS = {"date": "M8[us]", "datetime": "M8[us]", "timedelta": "m8[us]"}


def retype(frame: pd.DataFrame, place: str, options: Options, notes: list[Note]) -> pd.DataFrame:
    """Honour ``na_values``, ``text`` and ``numeric`` in a format that has types of its own."""
    twice = frame.columns[frame.columns.duplicated()].unique()
    if any(map(options.uses, twice)):
        raise InputError(f"{place} has more than one column named {listing(twice)}. Rename them.")
    for name in frame.columns.difference(twice, sort=False):
        column, is_numeric = frame[name], frame[name].dtype.kind in "iuf"
        is_text = pd.api.types.infer_dtype(column) in ("string", "categorical")
        if options.na_values and (is_numeric or is_text):
            codes = _codes(options).astype(np.float32 if column.dtype == np.float32 else float)
            absent = column.isin([*codes, *(options.na_values if is_text else ())])
            frame[name] = column = column.mask(absent)
        if name in options.text and is_numeric:
            frame[name] = column.map({value: text_of(value) for value in column.dropna().unique()})
        elif name in options.numeric and is_text:
            cells = column.astype("string").fillna("").astype(TEXT).str.strip()
            parsed = Column(name, cells.set_axis(range(1, len(cells) + 1)), place, options, notes)
            frame[name] = parsed.values(set(), False).array
    return frame
