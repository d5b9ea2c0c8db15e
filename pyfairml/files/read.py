"""``read_table``: one call for every file format."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from pyfairml.core.errors import InputError, Note, announce, listing
from pyfairml.core.types import READING
from pyfairml.files.delimited import split_text
from pyfairml.files.labelled import read_labelled
from pyfairml.files.layout import Cells, to_frame
from pyfairml.files.options import LAYOUT, Options, check_options, respell
from pyfairml.files.parquet import read_parquet
from pyfairml.files.rfiles import read_r
from pyfairml.files.source import Source, open_source
from pyfairml.files.values import retype
from pyfairml.files.workbook import split_sheet

_READERS = {
    "text": split_text,
    "workbook": split_sheet,
    "parquet": read_parquet,
    "rda": read_r,
    "rds": read_r,
    **dict.fromkeys(("dta", "sav", "por", "sas7bdat", "xport"), read_labelled),
}


def read_table(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str | None = None,
    header: int | bool | str | None = None,
    sheet: str | int | None = None,
    na_values: Collection[str | float] = (),
    text: Collection[str] = (),
    numeric: Collection[str] = (),
    used: Collection[str] | None = None,
    names: Collection[str] = (),
) -> pd.DataFrame:
    """Read a table from a local file, as people really save it.

    The format is told from the content: delimited text, Parquet (a file or a folder), Excel,
    OpenDocument, Stata, SPSS, SAS, ``.rda`` or ``.rds``, each also inside gz, bz2, xz or zip.
    Options are needed only where a file is ambiguous, and the error then names the one to pass.
    Titles, totals and footnotes are skipped with a warning.

    Args:
        path: The file. A URL is refused.
        sep: The text between cells; ``"tab"`` and ``"space"`` work too.
        decimal: ``"."`` or ``","``.
        thousands: The mark between groups of digits, or ``""`` for none.
        encoding: The encoding of a text file that is not UTF-8, UTF-16 or Windows-1252.
        header: The line that holds the column names, counted from 1 as an editor does. ``False``
            says that there is none, and calls the columns V1, V2, ...
        sheet: A workbook's sheet or an ``.rda`` file's data frame, by name or position from 1.
        na_values: More values that mean missing, such as ``-999``. If ``""`` is among them, a
            text column has no other markers, so ``NA`` can be a level.
        text: Columns to keep as text, so that ``01`` stays ``01``. Absent names are ignored.
        numeric: Columns that must hold numbers. Absent names are ignored.
        used: The columns that matter. Any other that is ambiguous is left as text, silently.
        names: Columns that you expect. One that the file has in another letter case is renamed.

    Returns:
        The table. Row names, as R and pandas write them, become its index. It remembers the
        options, so that a model fitted to it reads later files in the same way.

    Raises:
        InputError: If the file is missing, damaged, ambiguous or too large for the memory limit.
    """
    keywords = dict(locals())
    return read_with_defaults(keywords.pop("path"), {}, **keywords)


def read_with_defaults(
    path: str | os.PathLike[str], defaults: Mapping[str, Any], **keywords: Any
) -> pd.DataFrame:
    """Read a later file with the options of an earlier one, where ``keywords`` are silent.

    The options that only find the table, such as its sheet, are dropped if they find none that
    has the ``names``. Those that say what a value means always hold.
    """
    options, source, notes = check_options(keywords, defaults), open_source(path), list[Note]()
    plain = check_options(keywords, {k: v for k, v in defaults.items() if k not in LAYOUT})
    table = None
    if plain != options:
        with suppress(InputError):
            table = _find_table(source, options, notes)
    if table is None or (options.names and options.names.isdisjoint(table.columns)):
        notes.clear()
        table = _find_table(source, plain, notes)
    if isinstance(table, Cells):
        table = to_frame(table, options, notes)
    else:
        table = retype(table, source.label, options, notes)
    table.attrs = {READING: stated} if (stated := options.stated()) else {}
    announce(notes)
    return table


def _find_table(source: Source, options: Options, notes: list[Note]) -> Any:
    """``Cells`` of a text file or a sheet, or the frame of a format that has its own types."""
    table: Any = _READERS[source.kind](source, options, notes)
    table.columns = respell(list(map(str, table.columns)), options.names, source.label, notes)
    if len(table.rows if isinstance(table, Cells) else table) == 0:
        raise InputError(f"{source.label} has no rows under {listing(table.columns)}.")
    return table
