"""Reading Stata, SPSS and SAS files, whose value labels become categories."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.files.options import Options, spell
from pyfairml.files.source import Source

_READERS = {
    "stata": ("read_dta", "a Stata file"),
    "spss": ("read_sav", "an SPSS file"),
    "portable": ("read_por", "an SPSS portable file"),
    "sas": ("read_sas7bdat", "a SAS file"),
    "xport": ("read_xport", "a SAS transport file"),
}
KINDS = tuple(_READERS)
#: pyreadstat makes a Python object of each cell on the way to the frame.
_BYTES_PER_CELL = 48
#: A partly labelled variable with more unlabelled values than this is a measurement.
_MOST_UNLABELLED = 10


def read_labelled(source: Source, options: Options, notes: list[Note]) -> pd.DataFrame:
    """Read with pyreadstat. A SAS file's labels come from a catalogue beside it."""
    import pyreadstat

    function, what = _READERS[source.kind]
    read = getattr(pyreadstat, function)
    extra = {"encoding": options.encoding} if options.encoding and source.kind != "portable" else {}
    with source.reading(what), _on_disk(source) as path:
        _, meta = read(str(path), metadataonly=True, **extra)
        # Some formats do not record their number of rows.
        cells = (meta.number_rows or 0) * meta.number_columns or path.stat().st_size / 8
        source.require(path.stat().st_size + cells * _BYTES_PER_CELL)
        if source.kind == "xport" and path.stat().st_size % 80:
            raise EOFError("its last record is not whole")
        expected = meta.number_rows
        frame, meta = read(str(path), **extra)
        if expected and len(frame) < expected:
            raise InputError(
                f"{source.label} is cut short: it has {len(frame):,} of its {expected:,} rows. "
                "Copy it again."
            )
        labels = _catalogue(source, meta) if source.kind == "sas" else meta.variable_value_labels
    for name in frame.columns:
        column = frame[name]
        if column.dtype.kind == "O":
            # These formats have no missing text other than the empty string.
            column = column.mask(column == "").infer_objects()
            kind = pd.api.types.infer_dtype(column)
            if kind in ("integer", "floating", "mixed-integer-float"):
                column = pd.to_numeric(column)
            elif kind in ("date", "datetime"):
                column = column.astype("datetime64[us]")
        if labels.get(name) and name not in options.numeric:
            column = categories(column, labels[name], options, notes)
        frame[name] = column
    return frame


@contextmanager
def _on_disk(source: Source) -> Iterator[Path]:
    if source.content is None:
        yield source.path
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table")
        path.write_bytes(source.content)
        yield path


def _catalogue(source: Source, meta: Any) -> dict[str, dict[Any, str]]:
    import pyreadstat

    for path in (source.path.with_suffix(".sas7bcat"), source.path.with_name("formats.sas7bcat")):
        if path.is_file():
            formats = pyreadstat.read_sas7bcat(str(path))[1].value_labels
            return {name: formats.get(key, {}) for name, key in meta.variable_to_label.items()}
    return {}


def categories(
    column: pd.Series, labels: dict[Any, str], options: Options, notes: list[Note]
) -> pd.Series:
    """Labels in the order of their codes. A code with no label stands for itself."""
    name = str(column.name)
    markers = {*options.na_values, *map(_plain, options.na_values)}
    absent = [c for c in column.dropna().unique() if {_plain(c), labels.get(c)} & markers]
    column = column.mask(column.isin(absent)) if absent else column
    codes = sorted(column.dropna().unique())
    labelled = [code for code in codes if code in labels]
    unlabelled = len(codes) - len(labelled)
    if name not in options.text and (not labelled or unlabelled > _MOST_UNLABELLED):
        if labelled and options.uses(name):
            shown = listing(f"{_plain(code)} = {labels[code]}" for code in labelled)
            notes.append(
                Note(
                    f"Column {name!r} has labels for only some values ({shown}), so it keeps its "
                    f"values. If a code means missing, pass it as {spell('na_values')}."
                )
            )
        return column
    if unlabelled and options.uses(name) and name not in options.text:
        notes.append(
            Note(
                f"Column {name!r} has labels for only some values, and was read as categories. "
                f"To read its codes as numbers, pass {spell('numeric', [name])}."
            )
        )
    names = {code: labels.get(code) or _plain(code) for code in codes}
    shared = pd.Series(list(names.values())).duplicated(keep=False)
    for code, clash in zip(codes, shared, strict=True):
        if clash:  # two codes with one label are still two levels
            names[code] = f"{names[code]} ({_plain(code)})"
    return column.map(names).astype(pd.CategoricalDtype(list(names.values())))


def _plain(code: Any) -> str:
    return str(code).removesuffix(".0")
