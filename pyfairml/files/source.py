"""Finding a local file, unpacking it, and telling its format from its first bytes."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from pyfairml.core.errors import FairModelError, InputError, listing, suggestion
from pyfairml.core.memory import require_memory

_CHUNK = 2**24
#: Reading holds a file's bytes, its cells and the finished table at once.
_COPIES = 3
_MOST_LAYERS = 3
_UNPACKERS: dict[str, Callable[..., Any]] = {"gzip": gzip.open, "bz2": bz2.open, "xz": lzma.open}
_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\0",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "parquet": rb"PAR1[\x15\0]",
    "excel": rb"\xd0\xcf\x11\xe0",
    "stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "spss": rb"\$FL[23]",
    "portable": rb".{40}ASCII SPSS PORT FILE",
    "sas": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
    "rda": rb"RD[ABX][23]\r?\n",
    "rds": rb"X\n\0\0\0[\x02\x03]|A\r?\n[23]\r?\n\d{6}\r?\n\d{6}\r?\n",
}
_FOREIGN = {
    "a PDF document": rb"%PDF-",
    "an HTML or XML document": rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)",
    "JSON": rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"',
    "an Arrow (Feather) file": rb"ARROW1\0",
    "an SQLite database": rb"SQLite format 3\0",
    "a tar archive": rb".{257}ustar[\0 ]",
    "compressed with Zstandard": rb"\x28\xb5\x2f\xfd",
    "a Git LFS pointer, not the data that it stands for": rb"version https://git-lfs",
}
FORMATS = "CSV or other delimited text, Parquet, Excel, Stata, SPSS, SAS, .rda or .rds"


@dataclass(frozen=True)
class Source:
    """A file of a known ``kind``. ``content`` holds its bytes if it was packed or is a pipe."""

    path: Path
    kind: str
    content: bytes | None = None

    @property
    def label(self) -> str:
        """The file's name in messages."""
        return repr(str(self.path))

    def open(self) -> IO[bytes]:
        """A stream over the file's unpacked bytes."""
        return self.path.open("rb") if self.content is None else io.BytesIO(self.content)

    def read(self) -> bytes:
        """All the bytes, if there is room to make a table of them."""
        if self.content is not None:
            return self.content
        self.require(_COPIES * self.path.stat().st_size)
        return self.path.read_bytes()

    def require(self, n_bytes: float) -> None:
        """Refuse a file whose reading would pass the memory limit."""
        require_memory(
            n_bytes,
            f"Reading {self.label}",
            "Save fewer rows or columns, or read the file with Dask and fit on that frame.",
        )

    @contextmanager
    def reading(self, what: str) -> Iterator[None]:
        """Turn a library's failure, which can be of any type, into a message about the file."""
        try:
            yield
        except (FairModelError, MemoryError, PermissionError, Warning):
            raise
        except Exception as error:
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            raise InputError(
                f"{self.label} cannot be read as {what}: it may be cut short, damaged or locked "
                f"with a password ({cause}). Save or copy it again."
            ) from error


def local_path(path: object) -> Path:
    """A path on this machine, with ``~`` expanded."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, not a {type(path).__name__}.")
    name = os.fsdecode(path)
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", name):
        raise InputError(f"{name!r} is a URL. Only local files are supported: pass a path.")
    if not name or set(name) & set("\0\n"):
        raise InputError(f"{name[:60]!r} is not the path of a file.")
    return Path(os.path.expanduser(name))


def open_source(path: Path) -> Source:
    """Identify a file by its content, since extensions are often wrong."""
    if not path.exists():
        near = os.listdir(path.parent) if path.parent.is_dir() else []
        raise InputError(f"The file {str(path)!r} does not exist.{suggestion(path.name, near)}")
    if path.is_dir():
        return Source(path, "parquet")
    source = Source(path, "text")
    if not path.is_file():
        with source.open() as pipe:
            source = Source(path, "text", _drain(source, pipe))
    for _ in range(_MOST_LAYERS + 1):
        kind = _kind(source)
        if kind == "zip":
            with source.reading("a zip archive"), source.open() as raw, zipfile.ZipFile(raw) as zf:
                if {"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & set(zf.namelist()):
                    return Source(path, "excel", source.content)
                source = Source(path, "text", _only_member(source, zf))
        elif kind in _UNPACKERS:
            with source.reading(kind), source.open() as raw, _UNPACKERS[kind](raw) as stream:
                size = path.stat().st_size if source.content is None else len(source.content)
                source = Source(path, "text", _drain(source, stream, raw, size))
        else:
            return Source(path, kind, source.content)
    raise InputError(f"{source.label} is compressed many times over. Unpack it first.")


def _kind(source: Source) -> str:
    with source.open() as stream:
        start = stream.read(512)
    if not start:
        raise InputError(f"{source.label} is empty.")
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return kind
    for what, signature in _FOREIGN.items():
        if re.match(signature, start, re.DOTALL):
            raise InputError(f"{source.label} is {what}. Save the table as {FORMATS}.")
    return "text"


def _only_member(source: Source, archive: zipfile.ZipFile) -> bytes:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir()
        and not any(part.startswith((".", "__")) for part in PurePosixPath(member.filename).parts)
    ]
    if len(members) > 1:
        notes = re.compile(r"(?i)(^|/)(readme|licen[cs]e)[^/]*$|\.(md|pdf|docx?|html?)$")
        members = [member for member in members if not notes.search(member.filename)] or members
    if len(members) != 1:
        names = listing(member.filename for member in members) or "no file"
        raise InputError(f"{source.label} holds {names}. Unpack it, and pass one table's file.")
    source.require(_COPIES * members[0].file_size)
    with archive.open(members[0]) as stream:
        return _drain(source, stream)


def _drain(source: Source, stream: IO[bytes], raw: IO[bytes] | None = None, size: int = 0) -> bytes:
    """Read to the end, but stop once the ratio of compression so far foretells too much."""
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        content.write(chunk)
        foretold = raw is not None and content.tell() >= 4 * _CHUNK
        source.require(_COPIES * content.tell() * (size / raw.tell() if raw and foretold else 1))
    return content.getvalue()
