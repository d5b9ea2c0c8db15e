"""Reading a sheet of an Excel or OpenDocument workbook."""

import datetime
import re
import zipfile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.files.frame import to_frame
from pyfairml.files.grid import Grid
from pyfairml.files.header import find_header
from pyfairml.files.options import Options, choose, spell
from pyfairml.files.source import Source
from pyfairml.files.trim import trim

_SAMPLE_ROWS = 200
#: calamine's cell, the Python object made of it, and its text.
_BYTES_PER_CELL = 120
#: calamine holds every cell of a sheet's rectangle, even the empty ones.
_BYTES_PER_BLANK = 32


def read_excel(source: Source, options: Options, notes: list[Note]) -> pd.DataFrame:
    """Read xlsx, xlsm, xlsb, xls or ods."""
    from python_calamine import CalamineWorkbook

    with source.reading("a workbook"), source.open() as stream:
        _check_size(source)
        sheet = _choose_sheet(source, CalamineWorkbook.from_filelike(stream), options, notes)
        top, left = sheet.start or (0, 0)
        source.require(sheet.height * sheet.width * _BYTES_PER_CELL)
        rows = sheet.to_python()
        merged = getattr(sheet, "merged_cell_ranges", None) or []
    place = f"{source.label} (sheet {sheet.name!r})"
    skipped = max((options.header or 0) - 1 - top, 0)
    above_table = 0 < (options.header or 0) <= top
    head = [] if above_table else rows[skipped : skipped + _SAMPLE_ROWS]
    lines = range(top + skipped + 1, top + len(rows) + 1)
    at = find_header([list(map(_text, row)) for row in head], lines, options.header, place, notes)
    first = 0 if at is None else skipped + at + 1
    names = (
        [f"V{column + 1}" for column in range(len(rows[0]))]
        if at is None
        else list(map(_text, rows[first - 1]))
    )
    for (row, column), (last, _) in merged:  # a cell merged downwards speaks for all its rows
        if row - top >= first and 0 <= column - left < len(names):
            for below in rows[row - top + 1 : last - top + 1]:
                below[column - left] = rows[row - top][column - left]

    columns = list(zip(*rows[first:], strict=True)) or [()] * len(names)
    grid = Grid(
        place,
        names,
        [pa.chunked_array([list(map(_text, cells))], pa.string()) for cells in columns],
        np.arange(top + first, top + len(rows)) + 1,
        stored=[np.array([type(c) in (int, float) for c in cells], bool) for cells in columns],
    )
    frame = to_frame(trim(grid, notes), options, notes)
    for name, cells in zip(names, columns, strict=True):
        dated = name in frame and any(isinstance(cell, datetime.date) for cell in cells)
        if dated and name not in options.text and frame[name].dtype.kind == "O":
            dates = pd.to_datetime(frame[name], format="ISO8601", errors="coerce")
            if dates.count() == frame[name].count():
                frame[name] = dates
    return frame


def _text(cell: Any) -> str:
    """A cell as text, from which a number can be had back exactly."""
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return str(cell).strip()


def _check_size(source: Source) -> None:
    """Estimate from the archive's own records, since calamine aborts if memory runs out."""
    with source.open() as stream:
        if not zipfile.is_zipfile(stream):
            return
        with zipfile.ZipFile(stream) as archive:
            source.require(2 * sum(member.file_size for member in archive.infolist()))
            for name in archive.namelist():
                if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                    with archive.open(name) as part:
                        source.require(_declared_cells(part.read(4096)) * _BYTES_PER_BLANK)


def _declared_cells(xml: bytes) -> int:
    corner = re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', xml)
    if corner is None:
        return 0
    width = sum((letter - 64) * 26**power for power, letter in enumerate(corner[1][::-1]))
    return width * int(corner[2])


def _choose_sheet(source: Source, book: Any, options: Options, notes: list[Note]) -> Any:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    if options.sheet is not None:
        return book.get_sheet_by_name(
            choose(source.label, "sheet", book.sheet_names, options.sheet)
        )
    sheets = [s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
    visible = [s for s in sheets if s.visible == SheetVisibleEnum.Visible] or sheets
    wanted = (options.used or frozenset()) | options.text | options.numeric
    best, best_rank, tables = None, (-1, False, False), []
    for name in (sheet.name for sheet in visible):
        sheet = book.get_sheet_by_name(name)
        if sheet.height == 0 or sheet.start is None:
            continue
        head = sheet.to_python(nrows=min(sheet.height, 30))
        is_table = sheet.height > 1 and sheet.width > 1
        found = max(len(wanted & set(map(_text, row))) for row in head)
        has_numbers = any(type(cell) in (int, float) for row in head for cell in row)
        tables += [name] if is_table else []
        if (rank := (found, is_table, has_numbers)) > best_rank:
            best, best_rank = sheet, rank
    if best is None:
        raise InputError(f"{source.label} is empty.")
    if others := [name for name in tables if name != best.name]:
        notes.append(
            Note(
                f"Read the sheet {best.name!r} of {source.label}, which also has "
                f"{listing(others)}. Choose one with {spell('sheet')}."
            )
        )
    return best
