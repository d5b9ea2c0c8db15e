"""The cells of a sheet of an Excel or OpenDocument workbook, read by calamine."""

import io
import re
import zipfile
from functools import partial
from typing import Any

import pandas as pd

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.core.memory import memory_limit
from pyfairml.files.layout import Cells, drop_notes, find_names
from pyfairml.files.options import Options, choose_table, spell
from pyfairml.files.source import Source, reading, require_room
from pyfairml.files.values import text_of

_SAMPLE_ROWS = 200
#: calamine's cell, the Python object made of it, and its text.
_BYTES_PER_CELL = 120
#: calamine holds every cell of a sheet's rectangle, even the empty ones.
_BYTES_PER_BLANK = 32


def split_sheet(source: Source, options: Options, notes: list[Note]) -> Cells:
    """Read xlsx, xlsm, xlsb, xls or ods."""
    from python_calamine import CalamineWorkbook

    with reading(source.path, "a workbook"):
        has_merges = True
        if source.content.startswith(b"PK"):
            archive = zipfile.ZipFile(io.BytesIO(source.content))
            _check_size(source, archive)
            has_merges = "content.xml" not in archive.namelist()  # calamine reads none in ods
        book = CalamineWorkbook.from_filelike(io.BytesIO(source.content))
        load = partial(book.get_sheet_by_name, load_merged_cells=has_merges)
        sheet = _choose_sheet(source, book, load, options, notes)
        require_room(source.path, sheet.height * sheet.width * _BYTES_PER_CELL)
        rows = [[c.strip() if isinstance(c, str) else c for c in row] for row in sheet.to_python()]
    top, left = sheet.start or (0, 0)
    cells = pd.DataFrame(rows, range(top + 1, top + len(rows) + 1), dtype=object)
    place = f"{source.label} (sheet {sheet.name!r})"
    head = cells.loc[options.header or 1 :][:_SAMPLE_ROWS].T.items()
    sample = {line: text for line, row in head if any(text := list(map(text_of, row)))}
    names, first = find_names(sample, options.header, place, notes)
    # A cell that is merged downwards speaks for all its rows.
    for (row, column), (last, _) in sheet.merged_cell_ranges if has_merges else ():
        if first <= row + 1 < top + len(rows) and column - left in cells:
            cells.loc[row + 2 : last + 1, column - left] = cells.at[row + 1, column - left]
    return Cells(drop_notes(cells.loc[first:], names, place, notes), names, place)


def _check_size(source: Source, archive: zipfile.ZipFile) -> None:
    """Judge each sheet's rectangle first, since calamine aborts Python if memory runs out."""
    require_room(source.path, 2 * sum(member.file_size for member in archive.infolist()))
    for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
        declared = re.findall(rb'dimension ref="\w+:([A-Z]+)(\d+)', archive.open(name).read(4096))
        # Some programs declare the whole sheet. What counts is the cells that hold something.
        if _area(declared) * _BYTES_PER_BLANK > memory_limit():
            held = re.findall(rb'c r="([A-Z]+)(\d+)"[^>/]*><[^/]', archive.read(name))
            require_room(source.path, _area(held) * _BYTES_PER_BLANK)


def _area(corners: list[tuple[bytes, bytes]]) -> int:
    letters = max((column for column, _ in corners), key=lambda c: (len(c), c), default=b"")
    width = sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))
    return width * max((int(row) for _, row in corners), default=0)


def _choose_sheet(source: Source, book: Any, load: Any, options: Options, notes: list[Note]) -> Any:
    """The sheet that was asked for, or the first that best matches the columns wanted."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    if options.sheet is not None:
        return load(choose_table(source.label, book.sheet_names, options.sheet))
    sheets = [s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
    visible = [s for s in sheets if s.visible == SheetVisibleEnum.Visible] or sheets
    wanted = {n.casefold() for n in (*(options.used or ()), *options.text, *options.numeric)}
    best, best_rank, tables = None, (-1, False, False), []
    for sheet in (load(s.name) for s in visible):
        head = sheet.to_python(nrows=min(sheet.height, 30)) if sheet.start else []
        cells = [cell for row in head for cell in row]
        is_table = sheet.height > 1 and sheet.width > 1
        tables += [sheet.name] * is_table
        found = len(wanted.intersection(text_of(cell).strip().casefold() for cell in cells))
        rank = (found, is_table, any(type(cell) in (int, float) for cell in cells))
        if cells and rank > best_rank:
            best, best_rank = sheet, rank
    if best is None:
        raise InputError(f"{source.label} is empty.")
    if others := [name for name in tables if name != best.name]:
        said = f"Read the sheet {best.name!r} of {source.label}, which also has {listing(others)}"
        notes.append(Note(f"{said}. Choose one with {spell('sheet')}."))
    return best
