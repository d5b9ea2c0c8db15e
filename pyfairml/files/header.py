"""Finding the row of column names under any titles."""

import re
from collections.abc import Sequence

from pyfairml.core.errors import InputError, Note
from pyfairml.files.cells import excerpt, filled, is_number, is_word, numeric_columns
from pyfairml.files.options import spell

_MOST_TITLE_ROWS = 30


def find_header(
    rows: list[list[str]], lines: Sequence[int], header: int | None, place: str, notes: list[Note]
) -> int | None:
    """The position of the names among a table's first rows, or ``None`` if it has none.

    ``lines`` numbers the rows as the user sees them. If the user gave the line, ``rows`` starts
    there.
    """
    if header and not (rows and filled(rows[0])):
        raise InputError(f"{spell('header', header)} names an empty line of {place}.")
    if not any(map(filled, rows)):
        raise InputError(f"{place} is empty.")
    if header is not None:
        return 0 if header else None
    at = _first_wide(rows)
    numeric = numeric_columns(rows[at + 1 :])
    at = _past_wide_titles(rows, at, numeric)
    above = [cell for column, cell in enumerate(rows[at]) if column in numeric]
    if any(map(is_number, above)) and not any(map(is_word, above)) and not _are_years(above):
        if at and filled(rows[at - 1]) > 1:
            raise InputError(
                f"Line {lines[at]:,} of {place} has {filled(rows[at]):,} cells, but the line above "
                f"has only {filled(rows[at - 1]):,} names. Add the other names, put quotes around "
                f"cells that hold the separator, or pass {spell('sep')} or {spell('header')}."
            )
        raise InputError(
            f"{place} seems to have no column names: line {lines[at]:,} ({excerpt(rows[at])}) "
            f"looks like data. Add a row of names, or pass {spell('header', False)} to call the "
            f"columns V1, V2, .... If these are the names, pass {spell('header', lines[at])}."
        )
    titles = [row for row in rows[:at] if filled(row) and not row[0].startswith("#")]
    if titles:
        notes.append(
            Note(
                f"Skipped the text above line {lines[at]:,} of {place} ({excerpt(titles[0])}) as "
                f"a title. If the column names are on another line, pass {spell('header')}."
            )
        )
    return at


def _are_years(cells: list[str]) -> bool:
    """Whether cells count through the years, as the names of a wide table do."""
    if len(cells) < 3 or not re.fullmatch(r"(19|20)\d\d", cells[0]):
        return False
    return cells == [str(int(cells[0]) + step) for step in range(len(cells))]


def _first_wide(rows: list[list[str]]) -> int:
    """The first row that fills more than half of the table's width and is not a comment."""
    counts = sorted(count for count in map(filled, rows) if count)
    wide = [count for count in counts if count > 1] or counts
    width = wide[len(wide) * 3 // 4] if len(wide) > len(counts) / 10 else 1
    for at, row in enumerate(rows):
        row_names = len(row) > 1 and row[0] == "" and filled(row) == width - 1 == len(row) - 1
        if filled(row) and (filled(row) > width / 2 or row_names) and not _is_comment(rows, at):
            return at
    return next(at for at, row in enumerate(rows) if filled(row))


def _is_comment(rows: list[list[str]], at: int) -> bool:
    """Whether a row starts with a hash, unless it is the names, as in ``#,age`` or numpy's."""
    if not rows[at][0].startswith("#"):
        return False
    below = next((row for row in rows[at + 1 :] if filled(row)), None)
    if below is None:
        return False
    return len(below) != len(rows[at]) or filled(rows[at]) == 1 or below[0].startswith("# ")


def _past_wide_titles(rows: list[list[str]], at: int, numeric: set[int]) -> int:
    """Move on from a title of several cells to a row that makes better names."""
    most_data = 0
    for later in range(at + 1, min(len(rows), at + _MOST_TITLE_ROWS)):
        row, names = rows[later], rows[at]
        if not filled(row) or row == names:
            continue
        gap = not filled(rows[later - 1])
        over_numbers = [cell for column, cell in enumerate(row) if column in numeric]
        if any(map(is_number, row)) or (numeric and not any(map(is_word, over_numbers))):
            most_data = max(most_data, filled(row))
            continue
        fuller = filled(row) > filled(names) + (names[0] == "" and row[0] != "")
        as_full = filled(row) == filled(names)
        better = (fuller or (gap and as_full)) if numeric else (fuller and gap)
        below = [count for count in map(filled, rows[later + 1 :]) if count]
        if (
            better
            and filled(row) > most_data
            and sum(n > most_data for n in below) > len(below) / 2
        ):
            at = later
        else:
            most_data = max(most_data, filled(row))
    return at
