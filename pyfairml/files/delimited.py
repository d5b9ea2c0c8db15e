"""Splitting a text file into cells, with Arrow's parser."""

import csv
import io
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pyfairml.core.errors import InputError, Note
from pyfairml.files.layout import Cells, Rows, drop_notes, excerpt, find_names
from pyfairml.files.options import Options, spell
from pyfairml.files.source import FORMATS, Source, reading, require_room
from pyfairml.files.values import TEXT, is_number

#: Stands in for a separator that Arrow cannot take, and for none at all.
_UNIT = "\x1f"
#: In order of preference, since a comma or a space may also stand inside a cell.
_SEPARATORS = ("\t", ";", "|", ",", " ")
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_BLOCK = 2**24
#: An offset into the text, the value, and the frame's copy of it.
_BYTES_PER_CELL = 20


@dataclass(frozen=True)
class _Dialect:
    sep: str
    quote: str

    def reader(self, lines: Iterable[str], **settings: Any) -> Any:
        return csv.reader(lines, delimiter=self.sep, quotechar=self.quote, **settings)

    def rows(self, lines: list[str], first_line: int = 1) -> Rows:
        """The rows of a sample that are not blank, by the line on which each starts."""
        reader, rows, line = self.reader(lines, skipinitialspace=True), {}, first_line
        with suppress(csv.Error):  # a cell too long for this reader ends the sample
            for row in reader:
                rows[line], line = [cell.strip() for cell in row], first_line + reader.line_num
        return {line: row for line, row in rows.items() if any(row)}


def split_text(source: Source, options: Options, notes: list[Note]) -> Cells:
    """The cells of CSV, TSV and their kin."""
    place, top = source.label, options.header or 1
    data, dialect = _find_dialect(_decode(source, options.encoding, notes), top, options.sep)
    rows = dialect.rows(_sample(data, top), top)
    names, first = find_names(rows, options.header, place, notes)
    body = [row for line, row in rows.items() if line >= first]
    if len(names) == 1 and (sep := re.search("[,;\t|]", names[0])) and sep[0] in str(body):
        raise InputError(
            f"{place} reads as one column, {excerpt(names)}. Pass {spell('sep', sep[0])}; or if "
            "each line is quoted as a whole, split the text into columns and save it again."
        )
    width = mode(map(len, body or [names]))
    if body and width == len(body[0]) == len(names) + 1 and _start_with_row_names(body):
        if dialect.quote not in data[:2].decode(errors="ignore"):
            notes.append(
                Note(
                    f"{place} has one name fewer than its rows have cells, so the names were given "
                    "to the second column onwards, as R does. If another name is missing, add it."
                )
            )
        names = ["", *names]
    require_room(source.path, 2 * len(data) + data.count(b"\n") * (width + 1) * _BYTES_PER_CELL)
    with reading(source.path, "delimited text"):
        cells, lengths = _split(data, first, dialect, width, len(names), place, notes)
    cells = drop_notes(cells, names, place, notes)
    _check_lengths(cells, lengths, names, data.endswith(b"\n"), place, notes)
    return Cells(cells.iloc[:, : len(names)], names, place, comma_likely=dialect.sep == ";")


def _decode(source: Source, encoding: str | None, notes: list[Note]) -> bytes:
    """The file as UTF-8, with a line feed at the end of each line."""
    from charset_normalizer import from_bytes

    remedy = f"pass its {spell('encoding')}, such as 'cp1250', 'cp1251', 'gbk' or 'utf-16-le'"
    if encoding is None:
        # With no sample to judge, the first valid encoding wins. Judged by how much it looks
        # like prose, a valid UTF-8 table is now and then taken for Windows-1252.
        judging: Any = {"threshold": math.inf, "steps": 1, "chunk_size": 1}
        match = from_bytes(
            source.content, cp_isolation=_ENCODINGS, preemptive_behaviour=False, **judging
        ).best()
        text = "\0" if match is None else str(match)
        if match is not None and match.encoding == "cp1252":
            said = f"{source.label} is not UTF-8, and was read as Windows-1252"
            notes.append(
                Note(f"{said}. If its accents come out wrong, save it as UTF-8 or {remedy}.")
            )
    else:
        with reading(source.path, f"text in {spell('encoding', encoding)}"):
            text = source.content.decode(encoding)
    if "\0" in text:
        raise InputError(
            f"{source.label} holds binary data, or text in another encoding. If it is text, "
            f"{remedy}. The formats are {FORMATS}."
        )
    text = text.replace("\ufeff", "").removesuffix("\x1a")  # joined files have a mark in each part
    return re.sub(r"\r+\n|\r", "\n", text).encode() if "\r" in text else text.encode()


def _sample(data: bytes, first_line: int) -> list[str]:
    stream = io.BytesIO(data)
    lines = [*islice(stream, first_line - 1, first_line + 40), *stream.readlines(2**13)]
    return [line.decode() for line in lines]


def _find_dialect(data: bytes, top: int, sep: str | None) -> tuple[bytes, _Dialect]:
    """The dialect, and the text rewritten line for line where Arrow could not follow it."""
    if declared := re.match(rb'(?i)"?sep=([^\n"])"?[,;\t ]*\n', data):
        sep, data = sep or declared[1].decode(), data[declared.end() - 1 :]
    lines = _sample(data, top)
    text = "".join(lines)
    single, double = (
        len(re.findall(rf"(?m)(?:^|[,;\t| ]){mark}[^{mark}\n]*{mark} *(?=[,;\t|]|$| {mark})", text))
        for mark in "'\""
    )
    quote = "'" if single > max(double, len(lines) / 2) else '"'
    # What stands inside quotes says nothing of the separator.
    lines = re.sub(rf"(?<![^,;\t| \n])({quote}[^{quote}]*{quote})+", '"a"', text).split("\n")
    if re.fullmatch(r"[^,;\t|\d\n]+\n(-?\d+(,\d+)?\n+)+", text):
        sep = sep or _UNIT  # a name over one column of decimal commas
    sep = sep or max(_SEPARATORS, key=lambda sep: _score(lines, sep))
    # R's write.table escapes a quote so. In other files, a quote that closes a cell is its end.
    if b"\\" in data and re.search(rb'\\"[^\n"%b]' % re.escape(sep.encode()), data):
        data = data.replace(b'\\"', b'""')
    gap = rb"[ \t]+" if sep == " " else re.escape(sep.encode()) + b" *"
    if sep == " " or len(sep.encode()) > 1 or re.search(f"(?m)(^|{re.escape(sep)}) +{quote}", text):
        sep = sep if sep in _SEPARATORS else _UNIT
        parts = data.split(quote.encode())
        parts = parts if len(parts) % 2 else [data]  # a stray quote leaves the others unpaired
        outside = re.sub(rb"(?m)^ +| +$", b"", b"\0".join(parts[::2]))
        parts[::2] = re.sub(gap, sep.encode(), outside).split(b"\0")
        data = quote.encode().join(parts)
    return data, _Dialect(sep, quote)


def _score(lines: list[str], sep: str) -> float:
    """The rows that a separator cuts to one length, each counted up to twice for its numbers."""
    rows = list(_Dialect(sep, '"').rows([line.strip(" ") for line in lines]).values())
    width = mode([len(row) for row in rows if len(row) > 1] or [1])
    regular = [row for row in rows if len(row) == width]
    numbers = sum(is_number(cell) for row in regular for cell in row) / width
    is_prose = sep == " " and not numbers and '"' not in "".join(lines)
    return (sep == ",") / 2 if width == 1 or is_prose else len(regular) + numbers


def _start_with_row_names(body: list[list[str]]) -> bool:
    firsts = {row[0] for row in body if row[0].isdigit() or not is_number(row[0])}
    return len(firsts) == len(body) and any(row[-1] for row in body)


def _split(
    data: bytes,
    first: int,
    dialect: _Dialect,
    width: int,
    named: int,
    place: str,
    notes: list[Note],
) -> tuple[pd.DataFrame, pd.Series]:
    """The trimmed cells from line ``first`` on, and the length of each row, both by line.

    Arrow reads the rows of the usual ``width``, and hands the others to Python's reader.
    """
    from pyarrow import csv as arrow

    start = sum(map(len, islice(io.BytesIO(data), first - 1)))
    body = pa.py_buffer(data)[start:] if start < len(data) else b"\n"
    odd: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        odd[row.number - 1] = next(dialect.reader([row.text]))
        return "skip"

    keys, most = [str(at) for at in range(width)], max(width, named)
    n_lines = data.count(b"\n", start, -1) + 1
    try:
        table = arrow.read_csv(
            pa.BufferReader(body),
            # Arrow numbers the odd rows only when it reads on one thread.
            arrow.ReadOptions(column_names=keys, use_threads=False, block_size=_BLOCK),
            arrow.ParseOptions(
                delimiter=dialect.sep,
                quote_char=dialect.quote,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        _check_quotes(data[start:], first, dialect, width, place, notes)
        raise
    count = len(table) + len(odd)
    cells = table.to_pandas(types_mapper=pd.ArrowDtype).set_axis(range(width), axis=1)
    lengths = pd.Series(width, range(count))
    if odd:
        cells.index = lengths.index.difference(list(odd))
        rows = [[*row[:most], " ".join(row[most:])][: len(row)] for row in odd.values()]
        cells = pd.concat([cells, pd.DataFrame(rows, list(odd), dtype=TEXT)]).sort_index()
        lengths.iloc[list(odd)] = [len(row) for row in odd.values()]
    columns = (
        cells.get(at, pd.Series("", cells.index, TEXT)) for at in range(max(most, cells.shape[1]))
    )
    cells = pd.concat([cell.fillna("").str.strip() for cell in columns], axis=1, ignore_index=True)
    lengths.index = pd.RangeIndex(first, first + count)
    if count != n_lines or data[data.rfind(b"\n", 0, -1) + 1 :].count(dialect.quote.encode()) % 2:
        lengths.index = _check_quotes(data[start:], first, dialect, width, place, notes)
    return cells.set_axis(lengths.index), lengths


def _check_quotes(
    body: bytes, first: int, dialect: _Dialect, width: int, place: str, notes: list[Note]
) -> pd.Index:
    """The line on which each row starts. A quote that swallows the rows after it is refused."""
    reader = dialect.reader(io.TextIOWrapper(io.BytesIO(body), "utf-8"), strict=True)
    lines, swallowed = [first], []
    while True:
        try:
            if (row := next(reader, None)) is None:
                break
        except csv.Error as error:
            # Text after a closing quote, as in "Big" Joe, does no harm within one line.
            if first + reader.line_num > lines[-1] + 1 or "end of data" in str(error):
                raise InputError(
                    f"A quote that opens on line {lines[-1]:,} of {place} is not closed properly, "
                    "so the rows after it cannot be told apart. Close or remove it; if it is on "
                    "the last line, the file may be cut short."
                ) from None
        if (breaks := first + reader.line_num - lines[-1] - 1) and width > 2:
            inner = sum(cell.count(dialect.sep) for cell in row or () if "\n" in cell)
            swallowed += [lines[-1]] * (inner == breaks * (width - 1))
        lines.append(first + reader.line_num)
    if swallowed:
        said = f"A quoted cell on line {swallowed[0]:,} of {place} runs over lines that look"
        notes.append(Note(f"{said} like rows. If they are rows, remove the stray quotes."))
    return pd.Index(lines[:-1])


def _check_lengths(
    cells: pd.DataFrame,
    lengths: pd.Series,
    names: list[str],
    ends_cleanly: bool,
    place: str,
    notes: list[Note],
) -> None:
    """Refuse rows that are too long, and report the short ones."""
    long = cells[(cells.iloc[:, len(names) :] != "").any(axis=1)]
    if len(long):
        raise InputError(
            f"Line {long.index[0]:,} of {place} has {lengths[long.index[0]]:,} cells, but there "
            f"are {len(names):,} column names: {excerpt(long.iloc[0])}. Put quotes around any cell "
            f"that holds the separator, or pass the right {spell('sep')} or {spell('header')}."
        )
    expected = np.flatnonzero(names)[-1] + 1
    short = lengths.index[lengths < expected].intersection(cells.index)
    if list(short) == [lengths.index[-1]] and len(cells) > 1 and not ends_cleanly:
        raise InputError(
            f"{place} seems to be cut short: it stops in the middle of line {short[0]:,}. Copy "
            "the file again, or complete or remove that line."
        )
    if len(short):
        notes.append(
            Note(
                f"{place} has {len(short):,} row(s) with fewer than {expected:,} cells, the first "
                f"on line {short[0]:,}. Their last columns were read as missing: check that no "
                "cell was left out further to the left."
            )
        )
