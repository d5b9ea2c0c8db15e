"""Splitting a text file into cells, with Arrow's parser."""

import csv
import io
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyfairml.core.errors import InputError, Note
from pyfairml.core.types import Indices
from pyfairml.files.cells import excerpt, filled
from pyfairml.files.dialect import Dialect, find_dialect, line_offset, sample
from pyfairml.files.encoding import to_utf8
from pyfairml.files.frame import to_frame
from pyfairml.files.grid import Grid, Strings, mask
from pyfairml.files.header import find_header
from pyfairml.files.options import Options, spell
from pyfairml.files.source import Source
from pyfairml.files.trim import trim

_BLOCK = 2**24
#: An offset into the text, the value, and the frame's copy of it.
_BYTES_PER_CELL = 20
_BYTES_PER_LINE = 24


def read_delimited(source: Source, options: Options, notes: list[Note]) -> pd.DataFrame:
    """Read CSV, TSV and their kin."""
    data, dialect = find_dialect(to_utf8(source, options.encoding, notes), options.sep)
    skipped = max((options.header or 1) - 1, 0)
    offset = line_offset(data, min(skipped, len(data)))
    rows, starts = dialect.records(sample(data, offset))
    lines = [skipped + start + 1 for start in starts]
    if not rows and data[offset:].strip():
        _check_quotes(source, data[offset:], dialect, skipped + 1)
    at = find_header(rows, lines, options.header, source.label, notes)
    first = 0 if at is None else at + 1
    body = [row for row in rows[first:] if filled(row)]
    names = [f"V{i + 1}" for i in range(max(map(len, body)))] if at is None else rows[at]
    if at is not None:
        end = line_offset(data, starts[first], offset)
        head = data[line_offset(data, starts[at], offset) : end]
        _check_quotes(source, head, dialect, lines[at])
        _check_split(source, names, body, options)
        offset = end
        if _lacks_first_name(names, body):
            names = ["", *names]
            if not head.startswith(dialect.quote.encode()):
                notes.append(Note(_SHORT_HEADER.format(place=source.label, line=lines[at])))

    # Parse at the usual length of a row, so that only the odd ones go through Python.
    width = int(np.bincount([len(row) for row in body]).argmax()) if body else len(names)
    n_lines = data.count(b"\n", offset) + (offset < len(data) and not data.endswith(b"\n"))
    per_line = _BYTES_PER_CELL * max(width, len(names)) + _BYTES_PER_LINE
    source.require(2 * len(data) + n_lines * per_line)
    grid = _split(source, data, offset, dialect, names, width, lines[first], n_lines, notes)
    ends_cleanly = data.endswith(b"\n")
    del data
    grid = _fit_to_header(grid, len(names), ends_cleanly, notes)
    return to_frame(grid, options, notes, comma_likely=dialect.sep == ";")


_SHORT_HEADER = (
    "Line {line:,} of {place} has one name fewer than the rows have cells, so the names were "
    "given to the second column onwards, as R does. If another name is missing, add it."
)


def _lacks_first_name(names: list[str], body: list[list[str]]) -> bool:
    """Whether the rows start with a row name that the header has no cell for."""
    longer = [row for row in body if len(row) == len(names) + 1]
    return (
        len(longer) > len(body) / 2
        and len(body[0]) == len(names) + 1
        and any(row[-1] for row in longer)
        and len({row[0] for row in longer}) == len(longer)
        and not any("." in row[0] and row[0].replace(".", "").isdigit() for row in longer[:1])
    )


def _check_split(source: Source, names: list[str], body: list[list[str]], options: Options) -> None:
    """Refuse a single column that is plainly several."""
    for sep in ",;\t|" if len(names) == 1 and body else "":
        if sep in names[0] and all(row[0].count(sep) >= names[0].count(sep) for row in body[:5]):
            remedy = (
                f"Pass {spell('sep', sep)}."
                if options.sep not in (None, sep)
                else "Each line is quoted as a whole: split the text into columns and save again."
            )
            raise InputError(f"{source.label} reads as one column, {excerpt(names)}. {remedy}")


def _split(
    source: Source,
    data: bytes,
    offset: int,
    dialect: Dialect,
    names: list[str],
    width: int,
    first_line: int,
    n_lines: int,
    notes: list[Note],
) -> Grid:
    """Every row from ``offset`` on, with one more column that holds any cells past the names."""
    try:
        columns, odd = _parse(pa.py_buffer(data)[offset:], dialect, width)
    except pa.ArrowInvalid:
        _check_quotes(source, data[offset:], dialect, first_line)
        with source.reading("delimited text"):
            raise
    count = len(columns[0]) + len(odd)
    quote = dialect.quote.encode()
    last_line = data[max(offset, data.rfind(b"\n", 0, -1)) :]
    if count != n_lines or last_line.count(quote) % 2:
        _check_quotes(source, data[offset:], dialect, first_line)
    with source.reading("delimited text"):
        odd_rows = {at: next(dialect.reader([text])) for at, text in odd.items()}
    columns, lengths = _merge(columns, odd_rows, len(names))
    lines = first_line + np.arange(count)
    if count != n_lines:
        breaks = sum(np.asarray(pc.count_substring(cells, "\n")) for cells in columns)
        lines[1:] += np.cumsum(breaks)[:-1]
        _note_swallowed(source, columns, lines, dialect, width, notes)
    for at, cells in enumerate(columns):
        columns[at] = pc.utf8_trim_whitespace(cells)
    return Grid(source.label, [*names, ""], columns, lines, lengths)


def _parse(body: Any, dialect: Dialect, width: int) -> tuple[list[Strings], dict[int, str]]:
    """The columns of the rows that have ``width`` cells, and the other rows by position."""
    from pyarrow import csv as arrow_csv

    odd: dict[int, str] = {}
    if body.size == 0:
        return [pa.chunked_array([], pa.string())] * width, odd

    def set_aside(row: Any) -> str:
        odd[row.number - 1] = row.text
        return "skip"

    keys = [str(at) for at in range(width)]
    table = arrow_csv.read_csv(
        pa.BufferReader(body),
        # Arrow numbers the odd rows only when it reads on one thread.
        arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=_BLOCK),
        arrow_csv.ParseOptions(
            delimiter=dialect.sep,
            quote_char=dialect.quote,
            escape_char=dialect.escape or False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
    )
    return table.columns, odd


def _merge(
    columns: list[Strings], odd: dict[int, list[str]], named: int
) -> tuple[list[Strings], Indices]:
    """Put the odd rows back in place, in ``named`` columns and one for whatever is left over."""
    regular, width = len(columns[0]), len(columns)
    blank = pa.chunked_array([pa.repeat("", regular)])
    rest = pc.binary_join_element_wise(*columns[named:], " ") if width > named else blank
    columns = [*columns[:named], *[blank] * (named - width), rest]
    lengths = np.full(regular + len(odd), width)
    if not odd:
        return columns, lengths
    positions = np.fromiter(odd, np.intp)
    lengths[positions] = [len(row) for row in odd.values()]
    order = np.insert(
        np.arange(regular), positions - np.arange(len(odd)), regular + np.arange(len(odd))
    )
    rows = [
        [*row[:named], *[""] * (named - len(row)), " ".join(row[named:])] for row in odd.values()
    ]
    for at, extra in enumerate(zip(*rows, strict=True)):
        joined = pa.chunked_array([*columns[at].chunks, pa.array(extra, pa.string())])
        columns[at] = joined if positions[0] == regular else joined.take(order)
    return columns, lengths


def _check_quotes(source: Source, body: bytes, dialect: Dialect, first_line: int) -> None:
    """Refuse a quote that never closes, since it would swallow the rows after it."""
    reader = dialect.reader(io.TextIOWrapper(io.BytesIO(body), "utf-8"), strict=True)
    done = 0
    while True:
        try:
            for _ in reader:
                done = reader.line_num
            return
        except csv.Error as error:
            # Text after a closing quote, as in "Big" Joe, does no harm within one line.
            if reader.line_num > done + 1 or "end of data" in str(error):
                raise InputError(
                    f"A quote that opens on line {first_line + done:,} of {source.label} is not "
                    "closed properly, so the rows after it cannot be told apart. Close or remove "
                    "it; if it is on the last line, the file may be cut short."
                ) from None
            done = reader.line_num


def _note_swallowed(
    source: Source,
    columns: list[Strings],
    lines: Indices,
    dialect: Dialect,
    width: int,
    notes: list[Note],
) -> None:
    """Two stray quotes in one column make a valid cell of all the rows between them."""
    for cells in columns if width > 2 else ():
        breaks = np.asarray(pc.count_substring(cells, "\n"))
        separators = np.asarray(pc.count_substring(cells, dialect.sep))
        whole_rows = (breaks > 0) & (separators == breaks * (width - 1))
        if whole_rows.any():
            notes.append(
                Note(
                    f"A quoted cell on line {lines[whole_rows][0]:,} of {source.label} runs over "
                    "lines that look like rows. If they are rows, remove the stray quotes."
                )
            )


def _fit_to_header(grid: Grid, named: int, ends_cleanly: bool, notes: list[Note]) -> Grid:
    """Drop what is not data; then refuse rows that are too long, and report the short ones."""
    last_line = grid.lines[-1] if len(grid) else 0
    grid = trim(grid, notes)
    assert grid.lengths is not None
    long = np.flatnonzero(mask(pc.not_equal(grid.columns[-1], "")))
    if len(long):
        at = int(long[0])
        raise InputError(
            f"Line {grid.lines[at]:,} of {grid.place} has {grid.lengths[at]:,} cells, but there "
            f"are {named:,} column names: {excerpt(grid.rows(at, at + 1)[0])}. Put quotes around "
            f"any cell that holds the separator, or pass the right {spell('sep')} or "
            f"{spell('header')}."
        )
    expected = max(at + 1 for at, name in enumerate(grid.names) if name)
    short = grid.lines[grid.lengths < expected]
    if len(short) == 1 < len(grid) and short[0] == last_line and not ends_cleanly:
        raise InputError(
            f"{grid.place} seems to be cut short: it stops in the middle of line {last_line:,}. "
            "Copy the file again, or complete or remove that line."
        )
    if len(short):
        notes.append(
            Note(
                f"{grid.place} has {len(short):,} row(s) with fewer than {expected:,} cells, the "
                f"first on line {short[0]:,}. Their last columns were read as missing: check "
                "that no cell was left out further to the left."
            )
        )
    return replace(grid.select(list(range(named))), lengths=None)
