"""Finding how a text file separates and quotes its cells."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from pyfairml.files.cells import filled, is_number, is_word

#: Stands in for a separator that the parser cannot take, and for none at all.
_UNIT = "\x1f"
_CANDIDATES = ("\t", ";", "|", ",")
_SAMPLE_LINES = 200
_SAMPLE_BYTES = 2**17


@dataclass(frozen=True)
class Dialect:
    """The separator, the quote, and whether a backslash escapes a quote."""

    sep: str
    quote: str = '"'
    escape: str | None = None

    def reader(self, lines: Any, strict: bool = False) -> Any:
        """Python's reader for this dialect."""
        return csv.reader(
            lines, delimiter=self.sep, quotechar=self.quote, escapechar=self.escape, strict=strict
        )

    def records(self, text: str) -> tuple[list[list[str]], list[int]]:
        """The rows of a sample, trimmed, and the line on which each starts, from 0."""
        reader = self.reader(io.StringIO(text))
        rows, starts = [], [0]
        try:
            for row in reader:
                rows.append([cell.strip() for cell in row])
                starts.append(reader.line_num)
        except csv.Error:
            pass  # a cell too long for this reader ends the sample
        return rows, starts


def line_offset(data: bytes, lines: int, start: int = 0) -> int:
    """The position after some more lines."""
    for _ in range(lines):
        start = data.find(b"\n", start) + 1
        if start == 0:
            return len(data)
    return start


def sample(data: bytes, start: int = 0) -> str:
    """The first lines with content: fewer of them if they are very long."""
    content = re.compile(rb"\S").search(data, start)
    first = content.start() if content else start
    end = line_offset(data, _SAMPLE_LINES, first)
    if end - first > _SAMPLE_BYTES:
        end = max(line_offset(data, 1, first + _SAMPLE_BYTES), line_offset(data, 20, first))
    return data[start:end].decode()


def find_dialect(data: bytes, sep: str | None) -> tuple[bytes, Dialect]:
    """The dialect, and the text rewritten line for line where a parser could not follow it."""
    if declared := re.match(rb'"?sep=([^\n"])"?[,;\t ]*\n', data, re.IGNORECASE):
        sep, data = sep or declared[1].decode(), data[declared.end() - 1 :]
    text = sample(data)
    quote = _quote(text)
    sep = sep or _separator(text, quote)
    if len(sep.encode()) > 1:
        data, sep = _outside_quotes(data, quote, re.escape(sep.encode()), _UNIT.encode()), _UNIT
    elif sep == " ":
        if b"  " in data or b" \n" in data or b"\n " in data or b"\t" in data or data[:1] == b" ":
            data = _squeeze(data, quote)
    elif re.search(f"(?m)(^|{re.escape(sep)}) +{quote}", text):
        padded = rb"(?:(?<=[\n%b])|\A) +(?=\0)" % re.escape(sep.encode())
        data = _outside_quotes(data, quote, padded, b"")
    # R's write.table escapes quotes so. A path that ends in a backslash has a separator next.
    escaped = b"\\" in data and re.search(
        rb"\\%b[^\n%b%b]" % (quote.encode(), re.escape(sep.encode()), quote.encode()), data
    )
    if escaped:
        data = re.sub(rb"\\(?!%b)" % quote.encode(), rb"\\\\", data)
    return data, Dialect(sep, quote, "\\" if escaped else None)


def _quote(text: str) -> str:
    """Single quotes count only if they wrap whole cells on most lines, and double ones do not."""
    single, double = (
        len(re.findall(rf"(?m)(?:^|[,;\t| ]){mark}[^{mark}\n]*{mark}(?=[,;\t| ]|$)", text))
        for mark in "'\""
    )
    whole = re.search(r"(?m)^'[^'\n]*'([,;\t| ]|$)|[,;\t|] ?'[^'\n]*'([,;\t|]|$)", text)
    return "'" if whole and single > double and single >= text.count("\n") / 2 else '"'


def _outside_quotes(data: bytes, quote: str, pattern: bytes, replacement: bytes) -> bytes:
    """Substitute between quoted stretches, each of which the pattern sees as a zero byte."""
    parts = data.split(quote.encode())
    if len(parts) % 2 == 0:  # a stray quote, so quotes cannot be paired
        return re.sub(pattern, replacement, data)
    parts[::2] = re.sub(pattern, replacement, b"\0".join(parts[::2])).split(b"\0")
    return quote.encode().join(parts)


def _squeeze(data: bytes, quote: str) -> bytes:
    """Reduce aligned columns to single spaces."""
    data = _outside_quotes(data, quote, rb"[ \t]+", b" ")
    return data.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")


def _separator(text: str, quote: str) -> str:
    scores = {sep: _score(text, Dialect(sep, quote)) for sep in _CANDIDATES if sep in text}
    best = max(scores, key=scores.__getitem__, default=_UNIT)
    named, regular, _ = scores.get(best, (False, 0.0, 0))
    only_decimal = best == "," and not re.search(r"\D,|,\D", text)
    if named and regular >= 0.5 and not only_decimal:
        return best
    if re.match(f"({quote}[^{quote}\n]*{quote} ?){{2,}}\n", text) and f"{quote} {quote}" in text:
        return " "  # R's write.table, however ragged its unquoted times have made the rows
    spaced = _score(_squeeze(text.encode(), quote).decode(), Dialect(" ", quote))
    if spaced[0] and spaced[1] > 0.7 and (spaced[2] or f"{quote} {quote}" in text):
        return " "
    if (named and not only_decimal) or best in text.lstrip().partition("\n")[0]:
        return best
    if spaced[1] == 1 and spaced[2]:
        return " "
    # A lone column may hold decimal commas; other separators do not turn up by chance.
    return best if regular >= 0.5 and best != "," else _UNIT


def _score(text: str, dialect: Dialect) -> tuple[bool, float, int]:
    """Whether there are names above the rows, the share of rows of one length, and the numbers."""
    text = re.sub(f"(?m)(^|{re.escape(dialect.sep)}) +(?={dialect.quote})", r"\1", text)
    rows = [row for row in dialect.records(text)[0] if filled(row)]
    lengths = Counter(len(row) for row in rows if len(row) > 1)
    if not lengths:
        return False, 0.0, 0
    width = max(lengths, key=lambda length: (lengths[length], length))
    first = next(at for at, row in enumerate(rows) if len(row) == width)
    named = any(
        len(row) >= max(2, width - 1) and sum(map(is_word, row)) > filled(row) / 2
        for row in rows[: first + 1]
    ) or (first == 0 and not any(map(is_number, rows[0][:1])))
    short_names = first > 0 and len(rows[first - 1]) == width - 1 > 1
    numbers = sum(is_number(cell) for row in rows[first : first + 20] for cell in row)
    return named, (lengths[width] + short_names) / len(rows), numbers
