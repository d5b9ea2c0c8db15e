"""Turning a text file's bytes into UTF-8 with Unix line ends."""

import codecs
import re

import pyarrow as pa

from pyfairml.core.errors import InputError, Note
from pyfairml.files.options import spell
from pyfairml.files.source import FORMATS, Source

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Windows reads its five unassigned bytes as Latin-1 does; Python's codec refuses them.
_WINDOWS = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))
_STRAY_BYTES = {0xDC00 + byte: _WINDOWS[byte] for byte in range(128, 256)}
_UTF8_LETTER = re.compile(rb"[\xc2-\xc5][\x80-\xbf]|[\xe1-\xef][\x80-\xbf]{2}")
# What other code pages look like as Windows-1252: runs of accents, or signs inside a word.
_GARBLED = re.compile(r"[^\0-\x7f\xa0]{3}|[a-z][^\0-\x7fß-ÿœšž’‘´–—…·\xa0\xad][a-z]|[\x80-\x9f]")
_CONTROLS = re.compile(rb"[\0-\x08\x0e-\x19]")
_SAMPLE = 2**20


def to_utf8(source: Source, encoding: str | None, notes: list[Note]) -> bytes:
    """The text of a file, with no byte-order marks, ending every line in a line feed."""
    data = source.read()
    encoding = encoding or _wide_encoding(data)
    if encoding is not None:
        data = _recode(source, data, encoding)
    start = data[:4096]
    if len(_CONTROLS.findall(start.replace(b"\x01", b""))) > len(start) / 50:
        raise InputError(
            f"{source.label} is not a table: it holds binary data, or is damaged. The formats "
            f"are {FORMATS}. If it is text, pass its {spell('encoding')}."
        )
    if (zero := data.find(b"\0")) >= 0:
        line = data.count(b"\n", 0, zero) + 1
        raise InputError(
            f"Line {line:,} of {source.label} has a zero byte, which text never has. The file is "
            f"damaged, or needs another {spell('encoding')}."
        )
    if not data.isascii():
        if not _is_utf8(data):
            data = _from_windows(source, data, notes)
        data = data.replace(codecs.BOM_UTF8, b"")  # joined files have one for each part
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.removesuffix(b"\x1a")


def _wide_encoding(data: bytes) -> str | None:
    """UTF-16 or UTF-32, known by a mark or by the zero half of each ASCII character."""
    for mark, name in _MARKS:
        if data.startswith(mark):
            return name
    even, odd = data[0:4096:2], data[1:4096:2]
    for high, low, name in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if high.count(0) > len(high) / 3 and low.count(0) < len(low) / 20:
            return name
    return None


def _recode(source: Source, data: bytes, encoding: str) -> bytes:
    try:
        return data.decode(encoding).encode()
    except UnicodeError as error:
        before = data[: getattr(error, "start", 0)].decode(encoding, "ignore")
        line = before.count("\n") + 1
        raise InputError(
            f"Line {line:,} of {source.label} is not valid {encoding}. The file is cut short, "
            f"or needs another {spell('encoding')}."
        ) from None


def _is_utf8(data: bytes) -> bool:
    try:
        pa.array([data], pa.large_binary()).cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True


def _from_windows(source: Source, data: bytes, notes: list[Note]) -> bytes:
    text = codecs.charmap_decode(data, "strict", _WINDOWS)[0]
    how = "Windows-1252"
    if _UTF8_LETTER.search(data):
        # Rows appended by another program: keep what is valid UTF-8, so that levels still match.
        text = data.decode("utf-8", "surrogateescape").translate(_STRAY_BYTES)
        how = "a mix of UTF-8 and Windows-1252"
    elif not _GARBLED.search(text, 0, _SAMPLE):
        return text.encode()
    word = re.search(r"\b\w{0,12}[^\0-\x7f]+\w{0,12}|[^\0-\x7f]+", text[:_SAMPLE])
    example = f", which gives {word[0][:30]!r}" if word else ""
    notes.append(
        Note(
            f"{source.label} is not UTF-8, and was read as {how}{example}. If that is wrong, "
            f"pass its {spell('encoding')}, such as 'cp1250', 'cp1251', 'gbk' or 'mac-roman'."
        )
    )
    return text.encode()
