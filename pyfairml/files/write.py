"""Writing a table so that a spreadsheet shows its text as text."""

import bz2
import csv
import datetime
import gzip
import io
import lzma
import math
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa

from pyfairml.core.errors import InputError
from pyfairml.files.atomic import atomic_write
from pyfairml.files.source import local_path

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t"}
_PACKINGS = (".gz", ".bz2", ".xz", ".zip")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767


def check_table_path(path: str | os.PathLike[str]) -> tuple[str, str]:
    """The format and the compression that a path's extensions ask of ``write_table``."""
    name = Path(local_path(path).name.lower())
    packing = name.suffix if name.suffix in _PACKINGS else ""
    kind = Path(name.stem).suffix if packing else name.suffix
    if kind in _SEPARATORS or (kind in (".parquet", ".pq", ".xlsx") and not packing):
        return kind, packing
    raise InputError(
        f"Cannot tell what to write from the name {os.fspath(path)!r}. End it in .csv or .tsv "
        "(to which .gz, .bz2, .xz or .zip may be added), .parquet or .xlsx."
    )


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table's columns, without its index, in the format that the extension names.

    Floats keep every digit. In CSV and TSV, text that a spreadsheet would run as a formula gets
    a leading apostrophe; in xlsx it is stored as text, unchanged.
    """
    kind, packing = check_table_path(path)
    with atomic_write(path) as temporary:
        if kind == ".xlsx":
            _write_sheet(frame, temporary)
        elif kind in _SEPARATORS:
            with _text_stream(temporary, packing, Path(path).stem) as stream:
                write_csv(frame, stream, _SEPARATORS[kind])
        else:
            try:
                frame.rename(columns=str).to_parquet(temporary, index=False)
            except (pa.ArrowException, ValueError) as error:
                raise InputError(f"The table cannot be saved as Parquet: {error}") from error


@contextmanager
def _text_stream(path: Path, packing: str, member: str) -> Iterator[io.TextIOWrapper]:
    with ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("wb"))
        if packing == ".gz":
            stream = gzip.GzipFile(member, "wb", compresslevel=6, fileobj=stream, mtime=0)
        elif packing == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED))
            stream = archive.open(member, "w", force_zip64=True)
        elif packing:
            stream = stack.enter_context(
                (bz2.open if packing == ".bz2" else lzma.open)(stream, "wb")
            )
        yield stack.enter_context(io.TextIOWrapper(stream, "utf-8", newline=""))


def _defuse(value: Any) -> Any:
    risky = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def write_csv(frame: pd.DataFrame, stream: TextIO, sep: str = ",") -> None:
    """Write delimited text to an open stream, as ``write_table`` does to a file."""
    safe = frame.copy(deep=False)
    names = [_defuse(str(name)) for name in frame.columns]
    texts = list(names)
    for at, (_, column) in enumerate(frame.items()):
        if column.dtype.kind in "OUS":
            cells = column.astype(object)
            levels = {value for value in cells if isinstance(value, str)}
            texts += levels
            if any(_defuse(level) != level for level in levels):
                safe.isetitem(at, cells.map(_defuse))
    # Unquoted, a carriage return would start a row, and in some countries a semicolon a cell.
    splits = re.compile(r"\r|[,;\t]\s*[=+\-@]")
    quoting: Any = csv.QUOTE_NONNUMERIC if any(map(splits.search, texts)) else csv.QUOTE_MINIMAL
    # A lone empty cell would be a blank line, which readers skip.
    missing = "NA" if frame.isna().all(axis=1).any() else ""
    safe.to_csv(
        stream,
        sep=sep,
        header=names,
        index=False,
        lineterminator="\n",
        quoting=quoting,
        na_rep=missing,
    )


def _write_sheet(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    if len(frame) > _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise InputError(
            f"A table of {len(frame):,} rows and {frame.shape[1]:,} columns does not fit in an "
            f"Excel sheet ({_SHEET_ROWS:,} by {_SHEET_COLUMNS:,}). Write .csv or .parquet."
        )
    for name, column in frame.items():
        texts = [str(name), *(column if column.dtype.kind in "OUS" else ())]
        if any(isinstance(t, str) and (len(t) > _CELL_LENGTH or _NOT_XML.search(t)) for t in texts):
            raise InputError(
                f"Column {str(name)[:60]!r} has text that Excel cannot hold: a control character, "
                f"or over {_CELL_LENGTH:,} characters. Write .csv or .parquet."
            )
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")

    def cell(value: Any) -> Any:
        if pd.api.types.is_scalar(value) and pd.isna(value):
            return None
        if pd.api.types.is_bool(value):
            return bool(value)
        if isinstance(value, datetime.date) and getattr(value, "tzinfo", None) is None:
            return value
        is_float = pd.api.types.is_float(value) and math.isfinite(value)
        is_number = is_float or (pd.api.types.is_integer(value) and abs(int(value)) < 10**15)
        # Set by hand: openpyxl would round a float to 16 digits, and take "=..." for a formula.
        made = WriteOnlyCell(sheet, repr(float(value)) if is_float else str(value))
        made.data_type = "n" if is_number else "s"
        return made

    sheet.append([cell(str(name)) for name in frame.columns])
    for row in frame.itertuples(index=False, name=None):
        cells = [cell(value) for value in row]
        # Readers skip a row that is blank throughout.
        sheet.append(cells if any(made is not None for made in cells) else ["NA"] * len(cells))
    book.save(path)
