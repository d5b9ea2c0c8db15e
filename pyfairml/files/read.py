"""``read_table``: one call for every file format."""

import os
from collections.abc import Collection

import pandas as pd

from pyfairml.core.errors import InputError, Note, announce
from pyfairml.files import options as checks
from pyfairml.files.delimited import read_delimited
from pyfairml.files.excel import read_excel
from pyfairml.files.labelled import KINDS, read_labelled
from pyfairml.files.options import Options, check_names
from pyfairml.files.parquet import read_parquet
from pyfairml.files.rfiles import read_r
from pyfairml.files.source import local_path, open_source
from pyfairml.files.typed import apply_options

_UNTYPED = {"text": read_delimited, "excel": read_excel}
_TYPED = {
    "parquet": read_parquet,
    "rda": read_r,
    "rds": read_r,
    **dict.fromkeys(KINDS, read_labelled),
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
        The table. Row names, as R and pandas write them, become its index.

    Raises:
        InputError: If the file is missing, damaged, ambiguous or too large for the memory limit.
    """
    decimal, thousands = checks.check_marks(decimal, thousands)
    options = Options(
        sep=checks.check_sep(sep),
        decimal=decimal,
        thousands=thousands,
        encoding=checks.check_encoding(encoding),
        header=checks.check_header(header),
        sheet=sheet,
        na_values=tuple(value.strip() for value in check_names("na_values", na_values)),
        text=frozenset(check_names("text", text)),
        numeric=frozenset(check_names("numeric", numeric)),
        used=None if used is None else frozenset(check_names("used", used)),
        names=frozenset(check_names("names", names)),
    )
    if both := options.text & options.numeric:
        raise InputError(f"Column {min(both)!r} cannot be in both text and numeric.")
    file = local_path(path)
    notes: list[Note] = []
    try:
        source = open_source(file)
        if source.kind in _UNTYPED:
            frame = _UNTYPED[source.kind](source, options, notes)
        else:
            frame = _TYPED[source.kind](source, options, notes)
            frame = apply_options(frame, source.label, options, notes)
    except OSError as error:
        raise InputError(f"{str(file)!r} cannot be read: {error.strerror or error}.") from error
    announce(notes)
    return frame
