"""Removing the rows that are not data: blank rows, repeated headers, totals and footnotes."""

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from pyfairml.core.errors import Note
from pyfairml.files.cells import excerpt, filled, is_number, is_word, numeric_columns
from pyfairml.files.grid import Grid, mask
from pyfairml.files.options import spell

_MOST_FOOTER_ROWS = 30
_SAMPLE_ROWS = 50
_TOTAL = re.compile(
    r"(?i)((grand |sub-? ?)?totals?|sum|summe|gesamt|totaal|totale|mean|average)"
    r"( ?\(.*\)| général| general)?:?"
)
_FOOTNOTE = re.compile(r"(?i)[#*©†]|(sources?|notes?|n\.?b\.?) ?:|\(?\d+ (rows?|records?)\b")


def trim(grid: Grid, notes: list[Note]) -> Grid:
    """Drop those rows, and report all but the blank ones."""
    blank = grid.matching([""] * len(grid.names))
    after_gap = np.concatenate([[False], blank[:-1]])[: len(grid)]
    repeated = grid.matching(grid.names) & (filled(grid.names) > 1)
    if repeated.any():
        notes.append(
            Note(
                f"Skipped {repeated.sum():,} row(s) of {grid.place} that repeat the column "
                f"names, the first on line {grid.lines[repeated][0]:,}."
            )
        )
    kept = ~(blank | repeated)
    first = int(kept.argmax()) if len(grid) else 0
    if kept.sum() > 2 and _is_subheading(grid.rows(first, first + _SAMPLE_ROWS)):
        notes.append(
            Note(
                f"Skipped line {grid.lines[first]:,} of {grid.place} "
                f"({excerpt(grid.rows(first, first + 1)[0])}) as units or labels under the column "
                f"names. If it holds the names, pass {spell('header', int(grid.lines[first]))}; "
                "if it is data, move it lower down."
            )
        )
        kept[first] = False
    grid = grid.keep(kept)
    end = _footer_start(grid, after_gap[kept].tolist()[-_MOST_FOOTER_ROWS:])
    if end < len(grid):
        notes.append(
            _skipped(grid.place, grid.lines[end], len(grid) - end, grid.rows(end, end + 1))
        )
        grid = grid.keep(np.arange(len(grid)) < end)
    _note_subtotals(grid, notes)
    return grid


def _is_subheading(rows: list[list[str]]) -> bool:
    """Whether the first row is a rule, or has different words above columns of pure numbers."""
    first, *rest = rows
    if all(re.fullmatch(r":?[-=]{3,}:?", cell) for cell in first if cell):
        return True
    if any(map(is_number, first)):
        return False
    pure = [at for at in numeric_columns(rest) if not any(is_word(row[at]) for row in rest)]
    words = [first[at] for at in pure if is_word(first[at])]
    return len(set(words)) > 1 and len(words) > len(pure) / 2


def _skipped(place: str, line: int, count: int, rows: list[list[str]]) -> Note:
    return Note(
        f"Skipped {count:,} row(s) at the end of {place}, from line {line:,} "
        f"({excerpt(rows[0])}), as totals or notes. If they are data, move them higher up."
    )


def _footer_start(grid: Grid, after_gap: list[bool]) -> int:
    """The position of the first row of totals or notes; the grid's length if there is none."""
    start = len(grid) - len(after_gap)
    if len(grid) < 2 or filled(grid.names) < 2:
        return len(grid)
    tail = grid.rows(start, len(grid))
    width = filled(grid.names)
    top = grid.rows(0, min(_SAMPLE_ROWS, len(grid) - 1))
    numeric = numeric_columns([row for row in top if filled(row) > width / 2] or top)
    # A blank row sets notes apart only in a table that has few others.
    gaps_matter = sum(after_gap) <= 3 and not all(after_gap[1:])
    end = len(grid)
    for at in range(len(tail) - 1, 0, -1):
        row = tail[at]
        column, label = next((column, cell) for column, cell in enumerate(row) if cell)
        words = sum(map(is_word, row))
        misplaced = any(is_word(row[column]) for column in numeric)
        if _TOTAL.fullmatch(label) and any(map(is_number, row)):
            if words > 1 and not misplaced:
                break
        elif not is_word(label):
            break
        elif _FOOTNOTE.match(label) and (filled(row) < width or misplaced):
            if not misplaced and re.match(r"#\S", label) and any(map(is_number, row)):
                break  # an identifier, such as #17
        else:
            apart = gaps_matter and any(after_gap[max(1, at - 10) : at + 1])
            sparse = filled(row) <= max(width / 2, min(2, width - 1))
            prose = filled(row) == 1 and " " in label
            if not (sparse and (apart or misplaced or prose)):
                break
        if column not in numeric and _occurs(grid, column, label, start + at):
            break
        end = start + at
    return end


def _occurs(grid: Grid, column: int, label: str, before: int) -> bool:
    """Whether a label is one of the column's levels."""
    return bool(mask(pc.equal(grid.columns[column][:before], label)).any())


def _note_subtotals(grid: Grid, notes: list[Note]) -> None:
    found = mask(pc.is_in(grid.columns[0], pc.cast(["Total", "TOTAL", "Subtotal"], "string")))
    if found.any():
        notes.append(
            Note(
                f"Line {grid.lines[found][0]:,} of {grid.place} is labelled as a total, but was "
                "read as data. Remove it if it adds up other rows."
            )
        )


def ends_in_sums(frame: pd.DataFrame) -> bool:
    """Whether the last row, with no label, holds nothing but the sums of the rows above."""
    if len(frame) < 5:
        return False
    matches, blanks = 0, 0
    for _, column in frame.items():
        last, above = column.iloc[-1], column.iloc[:-1]
        if pd.isna(last):
            blanks += bool(above.notna().all())
            continue
        if column.dtype.kind not in "if":
            return False
        with np.errstate(all="ignore"):
            if not abs(above.sum() - last) <= 1e-6 * abs(last):
                return False
        matches += int(np.count_nonzero(above.fillna(0)) >= 3)
    return matches >= 2 or (matches == 1 and blanks > 0)
