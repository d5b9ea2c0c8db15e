"""Writing a file whole or not at all, and a table so that a spreadsheet shows text as text."""

import csv
import datetime
import math
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from pyfairml.core.errors import InputError
from pyfairml.files.source import local_path

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t"}
_PACKINGS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
#: Excel spells these as _x0007_, so the underscore of such a spelling is itself one of them.
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767


def check_output(
    path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str] | None] = ()
) -> Path:
    """Refuse a path that cannot be written, or that is one of ``inputs`` under any name.

    Call it before long work. An input may be a folder of Parquet files, or another output that
    does not exist yet.
    """
    output = local_path(path)
    label = repr(str(output))
    target = Path(os.path.realpath(output))
    try:
        for other in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
            if other is None:
                continue
            given = Path(os.path.realpath(local_path(other)))
            if given == target or (given.exists() and target.exists() and given.samefile(target)):
                raise InputError(f"Writing {label} would overwrite {str(other)!r}. Choose another.")
            if given.is_dir() and target.is_relative_to(given):
                raise InputError(f"{label} is inside the input {str(other)!r}. Write it elsewhere.")
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise InputError(f"{label} is a folder. Give the name of a file to write.")
        if output.exists() and not output.is_file():
            raise InputError(f"{label} is a device or a pipe. Give the name of a file to write.")
        if not target.parent.is_dir():
            raise InputError(
                f"Cannot write {label}: the folder {str(target.parent)!r} does not exist. "
                "Create it first."
            )
        if not all(
            os.access(place, os.W_OK) for place in (target.parent, target) if place.exists()
        ):
            raise InputError(f"Cannot write {label}: it, or its folder, is read-only.")
    except OSError as error:
        raise InputError(f"Cannot write {label}: {error.strerror or error}.") from error
    return output


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path that replaces ``path`` if the block ends without an error.

    It is in the same folder and has the same extension. A new file gets the usual permissions, a
    replaced one keeps its own, and a symbolic link is written through.
    """
    output = check_output(path)
    target = Path(os.path.realpath(output))
    temporary = target.with_name(
        f".{secrets.token_hex(6)}.tmp{''.join(output.suffixes[-2:])[-40:]}"
    )
    try:
        # Unlike tempfile, this leaves the permissions to the umask.
        temporary.touch(exist_ok=False)
        try:
            if target.exists():
                shutil.copymode(target, temporary)
            yield temporary
            with temporary.open("r+b") as stream:
                os.fsync(stream.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {str(output)!r}: {error.strerror or error}.") from error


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
            # Otherwise the archive would hold the temporary name, and the time.
            name = Path(path).stem
            inside: Any = {".gz": {"mtime": 0}, ".zip": {"archive_name": name}}
            method = {"method": _PACKINGS.get(packing), **inside.get(packing, {})}
            with temporary.open("wb") as stream:
                write_csv(frame, stream, _SEPARATORS[kind], method)
        else:
            try:
                frame.rename(columns=str).to_parquet(temporary, index=False)
            except (pa.ArrowException, ValueError) as error:
                raise InputError(f"The table cannot be saved as Parquet: {error}") from error


def _defuse(value: Any) -> Any:
    risky = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def write_csv(frame: pd.DataFrame, stream: Any, sep: str = ",", compression: Any = None) -> None:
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
        compression=compression,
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
        if column.dtype.kind in "OUS" and any(len(str(text)) > _CELL_LENGTH for text in column):
            raise InputError(
                f"Column {str(name)[:60]!r} has text of over {_CELL_LENGTH:,} characters, which "
                "Excel cannot hold. Write .csv or .parquet."
            )
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")

    def cell(value: Any) -> Any:
        if pd.api.types.is_scalar(value) and pd.isna(value):
            return None
        if pd.api.types.is_bool(value):
            return bool(value)
        is_day = isinstance(value, datetime.date) and 1900 <= value.year <= 9999
        if is_day and getattr(value, "tzinfo", None) is None:
            return value
        is_float = pd.api.types.is_float(value) and math.isfinite(value)
        is_number = is_float or (pd.api.types.is_integer(value) and abs(int(value)) < 10**15)
        # Set by hand: openpyxl would round a float to 16 digits, and take "=..." for a formula.
        text = repr(float(value)) if is_float else str(value)
        text = _NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
        made = WriteOnlyCell(sheet, text)
        made.data_type = "n" if is_number else "s"
        return made

    sheet.append([cell(str(name)) for name in frame.columns])
    for row in frame.itertuples(index=False, name=None):
        cells = [cell(value) for value in row]
        # Readers skip a row that is blank throughout.
        sheet.append(cells if any(made is not None for made in cells) else ["NA"] * len(cells))
    book.save(path)
