"""Stata, SPSS and SAS files, read by pyreadstat. Their value labels become categories."""

import io
import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import Note, listing
from pyfairml.files.options import Options, choose_table, spell
from pyfairml.files.source import Source, reading, require_room
from pyfairml.files.values import text_of

_PROGRAMS = {"dta": "Stata", "sav": "SPSS", "por": "SPSS", "sas7bdat": "SAS", "xport": "SAS"}
#: Each program's display formats of time, with their unit in seconds and their origin. One with
#: no origin is a duration. pyreadstat would cut those to 24 hours, and fail on a far date.
_TIMES: dict[str, dict[str, tuple[float, str | None]]] = {
    "Stata": {"%-?t?d": (86400, "1960"), "%-?t[cC]": (0.001, "1960")},
    "SPSS": {"[AEJS]?DATE|YMDHMS|MOYR|QYR|WKYR": (1, "1582-10-14"), "[DM]?TIME": (1, None)},
    "SAS": {
        r"DATE(TIME|AMPM)|MDYAMPM|DTDATE|NLDATM|(E|B|IS)8601D[TNZX]": (1, "1960"),
        r"(DATE|(DDMMYY|MMDDYY|YYMMDD)[A-Z]?|MONYY|W(EEK|ORD)DAT[EX]|(E|B|IS)8601DA)\b": (
            86400,
            "1960",
        ),
        r"(TIME(AMPM)?|HHMM|MMSS|TOD|(E|B|IS)8601TM)\b": (1, None),
    },
}
#: pyreadstat makes a Python object of each cell on the way to the frame.
_BYTES_PER_CELL = 48
#: A partly labelled variable with more unlabelled values than this is a measurement.
_MOST_UNLABELLED = 10


def read_labelled(source: Source, options: Options, notes: list[Note]) -> pd.DataFrame:
    """Read a file's table. A SAS file's labels come from a catalogue beside it."""
    import pyreadstat

    program, read = _PROGRAMS[source.kind], getattr(pyreadstat, f"read_{source.kind}")
    extra = {"encoding": options.encoding} if options.encoding and source.kind != "por" else {}
    with reading(source.path, f"a file of {program}"):
        content = _member(source, options) if source.kind == "xport" else source.content
        _, meta = read(io.BytesIO(content), metadataonly=True, **extra)
        n_rows = meta.number_rows or 0  # some formats do not record it
        cells = n_rows * meta.number_columns or len(content) / 8
        require_room(source.path, len(content) + cells * _BYTES_PER_CELL)
        frame, meta = read(io.BytesIO(content), disable_datetime_conversion=True, **extra)
        if len(frame) < n_rows:
            raise EOFError(f"it has {len(frame):,} of its {n_rows:,} rows")
        labels = meta.variable_value_labels or _catalogue(source, meta)
    for name, column in frame.items():
        # These formats have no missing text other than the empty string.
        if pd.api.types.infer_dtype(column) == "string":
            column = column.mask(column == "")
        else:
            column = pd.to_numeric(column)
            shown = re.sub(r"(?<=[A-Z])[\d.]*$", "", meta.original_variable_types.get(name) or "")
            if kinds := [kind for form, kind in _TIMES[program].items() if re.match(form, shown)]:
                frame[name] = times(column, *kinds[0])
                continue
            if meta.readstat_variable_types[name] == "float":  # or 0.43 would be 0.43000000715
                column = column.astype(np.float32)
        frame[name] = categories(column, labels.get(name, {}), options, notes)
    return frame


def _member(source: Source, options: Options) -> bytes:
    """One table of a transport file, as a file of its own. pyreadstat would run them together."""
    content = source.content
    if len(content) % 80:
        raise EOFError("its last record is not whole")
    starts = [found.start() for found in re.finditer(rb"HEADER RECORD\*{7}MEMB", content)]
    size = 32 if b"LIBV8" in content[:80] else 8
    names = [content[at + 168 : at + 168 + size].decode("latin-1").strip() for at in starts]
    if len(names) < 2:
        return content
    at = names.index(choose_table(source.label, names, options.sheet))
    return content[: starts[0]] + content[starts[at] : [*starts, len(content)][at + 1]]


def _catalogue(source: Source, meta: Any) -> dict[str, dict[Any, str]]:
    import pyreadstat

    for path in (source.path.with_suffix(".sas7bcat"), source.path.with_name("formats.sas7bcat")):
        if source.kind == "sas7bdat" and path.is_file():
            formats = pyreadstat.read_sas7bcat(str(path))[1].value_labels
            return {name: formats.get(key, {}) for name, key in meta.variable_to_label.items()}
    return {}


def times(counts: Any, seconds: float, origin: str | None) -> Any:
    """Counts of a unit as dates, or as durations. Microseconds reach 290,000 years either way."""
    counts = np.asarray(counts, float)
    fraction, whole = np.modf(np.where(np.abs(counts) < 9e12 / seconds, counts * seconds, np.nan))
    spans = whole.astype("m8[s]") + np.round(fraction * 1e6).astype("m8[us]")
    return spans if origin is None else np.datetime64(origin, "us") + spans


def categories(
    column: pd.Series, labels: dict[Any, str], options: Options, notes: list[Note]
) -> pd.Series:
    """Labels in the order of their codes. A code with no label stands for itself."""
    if not labels:
        return column
    name = str(column.name)
    markers = {*options.na_values, *(value.removesuffix(".0") for value in options.na_values)}
    codes = sorted(column.dropna().unique())
    codes = [code for code in codes if markers.isdisjoint({text_of(code), labels.get(code)})]
    column = column.where(column.isin(codes))
    labelled = [f"{text_of(code)} = {labels[code]}" for code in codes if code in labels]
    if name in options.numeric or not (labelled or name in options.text):
        return column
    unlabelled = 0 if name in options.text else len(codes) - len(labelled)
    if unlabelled and options.uses(name):
        outcome = (
            f"so it keeps its values. If a code means missing, pass it as {spell('na_values')}"
            if unlabelled > _MOST_UNLABELLED
            else f"and was read as categories. For numbers, pass {spell('numeric', [name])}"
        )
        said = f"Column {name!r} has labels for only some values ({listing(labelled)})"
        notes.append(Note(f"{said}, {outcome}."))
    if unlabelled > _MOST_UNLABELLED:
        return column
    names = {code: labels.get(code) or text_of(code) for code in codes}
    counts = Counter(names.values())  # two codes with one label are still two levels
    names = {c: n if counts[n] == 1 else f"{n} ({text_of(c)})" for c, n in names.items()}
    return column.map(names).astype(pd.CategoricalDtype(list(names.values())))
