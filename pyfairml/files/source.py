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
from pathlib import Path
from typing import IO, Any

from pyfairml.core.errors import FairModelError, InputError, listing, suggestion
from pyfairml.core.memory import require_memory

_CHUNK = 2**24
#: Reading holds a file's bytes, its cells and the finished table at once.
_COPIES = 3
_MOST_LAYERS = 3
_UNPACKERS: dict[str, Callable[..., Any]] = {"gzip": gzip.open, "bz2": bz2.open, "xz": lzma.open}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_NOT_A_TABLE = re.compile(r"(?i)(^|/)(\.|__|readme|licen[cs]e)|(/|\.md|\.pdf|\.docx?|\.html?)$")
_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\0",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "parquet": rb"PAR1[\x15\0]",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "sav": rb"\$FL[23]",
    "por": rb".{40}ASCII SPSS PORT FILE",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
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
    "a SAS CPORT file": rb"\*\*COMPRESSED\*\*",
    "a Git LFS pointer, not the data that it stands for": rb"version https://git-lfs",
}
FORMATS = "CSV or other delimited text, Parquet, Excel, Stata, SPSS, SAS, .rda or .rds"


@dataclass(frozen=True)
class Source:
    """A file of a known ``kind``, with its unpacked bytes. A folder has none."""

    path: Path
    kind: str
    content: bytes = b""

    @property
    def label(self) -> str:
        """The file's name in messages."""
        return repr(str(self.path))


def require_room(path: Path, n_bytes: float) -> None:
    """Refuse a file whose reading would pass the memory limit."""
    remedy = "Save fewer rows or columns, or read the file with Dask and fit on that frame."
    require_memory(n_bytes, f"Reading {str(path)!r}", remedy)


@contextmanager
def reading(path: str | Path, what: str) -> Iterator[None]:
    """Turn a library's failure, which can be of any type, into a message about the file."""
    try:
        yield
    except (FairModelError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        raise InputError(
            f"{str(path)!r} cannot be read as {what} ({cause}). If it was cut short, copy it "
            "again. If it opens in its own program, save it from there as CSV, with no password."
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


def open_source(name: object) -> Source:
    """Identify a file by its content, since extensions are often wrong."""
    path = local_path(name)
    try:
        if path.is_dir():
            return Source(path, "parquet")
        require_room(path, _COPIES * path.stat().st_size)
        with path.open("rb") as stream:
            content = stream.read() if path.is_file() else _drain(path, stream)
    except FileNotFoundError:
        near = suggestion(path.name, (other.name for other in path.parent.glob("*")))
        raise InputError(f"The file {str(path)!r} does not exist.{near}") from None
    except OSError as error:
        raise InputError(f"{str(path)!r} cannot be read: {error.strerror or error}.") from error
    for _ in range(_MOST_LAYERS + 1):
        kind, packed = _kind(path, content), io.BytesIO(content)
        with reading(path, kind):
            if kind in _UNPACKERS:
                content = _drain(path, _UNPACKERS[kind](packed), packed)
            elif kind != "zip":
                return Source(path, kind, content)
            elif _WORKBOOK_PARTS.intersection((archive := zipfile.ZipFile(packed)).namelist()):
                return Source(path, "workbook", content)
            else:
                content = _only_member(path, archive)
    raise InputError(f"{str(path)!r} is compressed many times over. Unpack it first.")


def _kind(path: Path, content: bytes) -> str:
    for kind, signature in (_SIGNATURES | _FOREIGN).items():
        if re.match(signature, content[:512], re.DOTALL):
            if kind in _FOREIGN:
                raise InputError(f"{str(path)!r} is {kind}. Save the table as {FORMATS}.")
            return kind
    return "text"


def _only_member(path: Path, archive: zipfile.ZipFile) -> bytes:
    names = [name for name in archive.namelist() if not _NOT_A_TABLE.search(name)]
    if len(names) != 1:
        held = listing(names or archive.namelist()) or "no file"
        raise InputError(f"{str(path)!r} holds {held}. Unpack it, and pass one table's file.")
    require_room(path, _COPIES * archive.getinfo(names[0]).file_size)
    return archive.read(names[0])


def _drain(path: Path, stream: IO[bytes], packed: io.BytesIO | None = None) -> bytes:
    """Read to the end, but stop once the ratio of compression so far foretells too much."""
    content, size = io.BytesIO(), len(packed.getvalue()) if packed else 0
    while chunk := stream.read(_CHUNK):
        content.write(chunk)
        growth = size / packed.tell() if packed and content.tell() >= 4 * _CHUNK else 1
        require_room(path, _COPIES * content.tell() * growth)
    return content.getvalue()
