"""Finding the table among the cells of a text file or a sheet: its names, rows and row names."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note
from pyfairml.files.options import Options, spell
from pyfairml.files.values import Column, all_match, as_text, is_number, is_word, text_of

#: Rows of text, by the line on which each starts.
Rows = dict[int, list[str]]

_SAMPLE_ROWS = 50
_TOTAL = re.compile(
    r"(?i)((grand |sub-? ?)?totals?|sum|summe|gesamt|totaal|totale|mean|average)"
    r"( ?\(.*\)| général| general)?:?"
)
_FOOTNOTE = re.compile(r"(?i)# |[*©†]|(sources?|notes?|n\.?b\.?) ?:|\(?\d+ (rows?|records?)\b")


@dataclass
class Cells:
    """A table before its columns have types. An empty cell is ``""``.

    Attributes:
        rows: The cells, indexed by line. Those of a sheet may be numbers and dates.
        columns: The names as the file has them.
        place: The file, and the sheet if any, as messages name it.
        comma_likely: Whether the file's style suggests decimal commas.
    """

    rows: pd.DataFrame
    columns: list[str]
    place: str
    comma_likely: bool = False


def excerpt(row: Iterable[str]) -> str:
    """A row, quoted and cut short for a message."""
    text = ", ".join(cell for cell in row if cell)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _numeric_columns(rows: Iterable[list[str]]) -> set[int]:
    """The positions at which numbers occur, and are at least as common as words."""
    cells = [pair for row in rows for pair in enumerate(row)]
    numbers = Counter(at for at, cell in cells if is_number(cell))
    words = Counter(at for at, cell in cells if is_word(cell))
    return {at for at in numbers if numbers[at] >= words[at]}


def _misplaced(row: list[str], numeric: set[int]) -> int:
    """The number of words that a row has in columns of numbers."""
    return sum(is_word(cell) for at, cell in enumerate(row) if at in numeric)


def find_names(
    rows: Rows, header: int | None, place: str, notes: list[Note]
) -> tuple[list[str], int]:
    """The column names, and the line on which the table starts under them.

    ``rows`` are the first that are not blank. A ``header`` of None is to be found among them.
    """
    if header and header not in rows:
        raise InputError(f"{spell('header', header)} names an empty line of {place}.")
    if not rows:
        raise InputError(f"{place} is empty.")
    counts = sorted(map(_filled, rows.values()))
    width = counts[len(counts) * 3 // 4]
    # A row of names may lack one for the row names, and numpy puts a hash before it.
    wide = {
        line: row
        for line, row in rows.items()
        if (_filled(row) > width / 2 or (_filled(row) == width - 1 and not row[0]))
        and not (row[0].startswith("# ") and _filled(row) < max(width, 2))
    } or rows
    numeric = _numeric_columns(list(wide.values())[1:])
    if header is False:
        titles = (n for n, row in rows.items() if n in wide or not _is_note(row, numeric, width))
        line = first = next(titles, min(rows))
        names = [f"V{at + 1}" for at in range(max(len(rows[n]) for n in rows if n >= line))]
    else:
        line = header or _line_of_names(wide, rows, numeric, width, place)
        first = next((n for n in rows if n > line), line + 1 + "".join(rows[line]).count("\n"))
        names = [" ".join(name.split()) if "\n" in name else name for name in rows[line]]
    above = [row for n, row in rows.items() if n < line and not row[0].startswith("#")]
    if above and not header:
        advice = f" If the names are on another line, pass {spell('header')}." * (header is None)
        said = f"Skipped the text above line {line:,} of {place} ({excerpt(above[0])})"
        notes.append(Note(f"{said} as a title.{advice}"))
    return names, first


def _line_of_names(wide: Rows, rows: Rows, numeric: set[int], width: int, place: str) -> int:
    """Of the rows above the first that looks like data, the one that names most columns."""
    data = next((line for line, row in wide.items() if not _misplaced(row, numeric)), max(wide) + 1)
    above = [line for line in wide if line < data]
    if above:
        # Of equals, the first is right: unless it is a comment, or a blank line sets it apart.
        ends = {line: line + 1 not in rows or rows[line][0].startswith("#") for line in above}
        words = {line: min(sum(map(is_word, rows[line])), width) for line in above}
        return max(above, key=lambda line: (words[line], not ends[line]))
    if not any(map(is_number, wide[data])):
        return data
    raise InputError(
        f"{place} seems to have no name for some or all of its columns: line {data:,} "
        f"({excerpt(wide[data])}) looks like data. Add the names, or pass {spell('header', False)} "
        f"to call them V1, V2, .... If these are the names, pass {spell('header', data)}."
    )


def _is_note(row: list[str], numeric: set[int], width: int, apart: bool = False) -> bool:
    """Whether a row at the edge of a table reads as a total, a title or a footnote."""
    label, misplaced = next(filter(None, row)), bool(_misplaced(row, numeric))
    if _TOTAL.fullmatch(label) and any(map(is_number, row)):
        return misplaced or sum(map(is_word, row)) == 1
    if _FOOTNOTE.match(label):
        return misplaced or _filled(row) < width
    sparse = _filled(row) <= max(width / 2, min(2, width - 1))
    prose = _filled(row) == 1 and " " in label
    return is_word(label) and sparse and (apart or misplaced or prose)


def drop_notes(cells: pd.DataFrame, names: list[str], place: str, notes: list[Note]) -> Any:
    """Drop blank rows, repeated names, units and footers, and report all but the blank rows."""

    def skip(lines: Any, what: str) -> pd.DataFrame:
        if len(lines) == 0:
            return cells
        start = f"line {lines[0]:,} ({excerpt(map(text_of, cells.loc[lines[0]]))})"
        notes.append(Note(f"Skipped {len(lines):,} row(s) of {place}, from {start}, {what}"))
        return cells.drop(lines)

    def is_level(row: list[str], end: int) -> bool:
        at = next(at for at, cell in enumerate(row) if cell)
        return at not in numeric and (cells[at].loc[: end - 1] == row[at]).any()

    blank = _equal_to(cells, [""] * cells.shape[1])
    cells = cells.drop(blank) if len(blank) else cells
    if len(cells) < 2 or (width := _filled(names)) < 2:
        return cells
    cells = skip(_equal_to(cells, names), "that repeat the column names.")
    top, *head = _as_rows(cells[: min(_SAMPLE_ROWS, len(cells) - 1)]).values() or [[]]
    numeric = _numeric_columns([row for row in head if _filled(row) > width / 2] or [top])
    # Units are words above most columns of numbers, in a row that shares no cell with the data.
    is_new = not any(cell and cell == row[at] for row in head for at, cell in enumerate(top))
    is_units = is_new and _misplaced(top, numeric) > max(1, len(numeric) / 2)
    is_rule = all(re.fullmatch(r"(:?[-=]{3,}:?)?", cell) for cell in top)
    if head and not any(map(is_number, top)) and (is_rule or is_units):
        cells = skip(cells.index[:1], "as units or labels. If that is data, move it lower down.")
    footer: list[int] = []
    tail = _as_rows(cells[1:][-_SAMPLE_ROWS:])
    # A blank row sets notes apart only in a table that has few others.
    gaps = [line for line in tail if line - 1 in blank]
    for line, row in reversed(tail.items()):
        apart = len(gaps) < min(4, len(tail)) and any(0 <= line - gap <= 10 for gap in gaps)
        if not _is_note(row, numeric, width, apart) or is_level(row, line):
            break
        footer.insert(0, line)
    cells = skip(footer, "as totals or notes. If they are data, move them higher up.")
    totals = cells.index[cells[0].isin(["Total", "TOTAL", "Subtotal"])]
    if len(totals):
        said = f"Line {totals[0]:,} of {place} is labelled as a total, but was read as data"
        notes.append(Note(f"{said}. Remove it if it adds up other rows."))
    return cells


def _as_rows(cells: pd.DataFrame) -> Rows:
    return {n: list(map(text_of, row)) for n, row in zip(cells.index, cells.values, strict=True)}


def _equal_to(cells: pd.DataFrame, row: list[str]) -> pd.Index:
    lines = cells.index
    for at, value in enumerate(row):
        column = cells[at] if len(lines) == len(cells) else cells[at].loc[lines]
        if len(lines := lines[column == value]) == 0:
            break
    return lines


def to_frame(cells: Cells, options: Options, notes: list[Note]) -> pd.DataFrame:
    """Name the columns and give them their types."""
    found = [
        (name, column)
        for name, (_, column) in zip(cells.columns, cells.rows.items(), strict=True)
        if name or (column != "").any()
    ]
    has_row_names = found[0][0] == "" and _are_row_names(as_text(found[0][1]))
    index = row_index(as_text(found.pop(0)[1])) if has_row_names else None
    named = _name_columns(found, cells.place, options, notes)
    columns = [Column(name, column, cells.place, options, notes) for name, column in named.items()]
    proven = {column.evidence for column in columns} - {""}
    values = {column.name: column.values(proven, cells.comma_likely).array for column in columns}
    frame = pd.DataFrame(values, index=index, copy=False)
    if _ends_in_sums(frame):
        said = f"Skipped line {cells.rows.index[-1]:,} of {cells.place}, which holds the sums"
        notes.append(Note(f"{said} of the rows above. If it is data, move it higher up."))
        return frame.iloc[:-1].copy()
    return frame


def _are_row_names(cells: pd.Series) -> bool:
    """Row names are all there, all different, and not measurements."""
    is_label = all_match(cells, r"\d+") or not all_match(cells, r"[-+]?[\d.,]+([eE][-+]?\d+)?")
    return is_label and cells.is_unique and (cells != "").all()


def row_index(names: pd.Series) -> pd.Index:
    """Row names as an index; the default one if they only count the rows."""
    if not all_match(names, r"0|[1-9]\d{0,17}"):
        return pd.Index(names.tolist())
    numbers = names.astype("int64[pyarrow]").to_numpy()
    counts = numbers[:1].sum() <= 1 and (np.diff(numbers) == 1).all()
    return pd.RangeIndex(len(numbers)) if counts else pd.Index(numbers)


def _name_columns(
    found: list[tuple[str, pd.Series]], place: str, options: Options, notes: list[Note]
) -> dict[str, pd.Series]:
    """Name the nameless columns, and tell apart those that share a name."""
    named: dict[str, pd.Series] = {}
    taken = {name for name, _ in found}
    for at, (name, column) in enumerate(found, 1):
        if name in named and column.equals(named[name]):
            notes.append(Note(f"{place} has the column {name!r} twice; one copy was kept."))
            continue
        if name in named and options.uses(name):
            raise InputError(
                f"{place} has two columns named {name!r}, with different values. Rename one."
            )
        new = f"{name}.{at}" if name in named else name or f"V{at}"
        while new != name and new in taken:
            new += "_"
        if not name and options.uses(new):
            notes.append(Note(f"A column of {place} has no name, and was called {new!r}."))
        named[new] = column
    return named


def _ends_in_sums(frame: pd.DataFrame) -> bool:
    """Whether the last row, with no label, holds nothing but the sums of the rows above."""
    last = frame.iloc[-1].dropna()
    if len(frame) < 5 or any(frame[name].dtype.kind not in "if" for name in last.index):
        return False
    sums = 0
    for name, value in last.items():
        with np.errstate(all="ignore"):
            if not abs((above := frame[name].iloc[:-1]).sum() - value) <= 1e-6 * abs(value):
                return False
        sums += int(np.count_nonzero(above.fillna(0)) >= 3)
    return sums + (frame.count() == len(frame) - 1).any() >= 2
