"""The container: ``model.json`` and ``arrays/<number>.npy`` in a zip archive."""

import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pyfairml.core.errors import InputError
from pyfairml.core.memory import require_memory
from pyfairml.files import atomic_write

_DOCUMENT = "model.json"
# Members are written uncompressed. This leaves room for a file that was unpacked and zipped again.
_MOST_EXPANSION, _ALWAYS_SMALL = 50, 2**22
_MOST_MEMBERS = 10_000
_JSON_GROWTH = 30  # the most memory that a byte of JSON takes as Python objects


def _member(number: int) -> str:
    return f"arrays/{number:d}.npy"


def write_archive(
    path: str | os.PathLike[str], document: dict[str, Any], arrays: Sequence[np.ndarray]
) -> None:
    """Write the file whole or not at all. It has no dates, so equal models give equal bytes."""

    def entry(name: str) -> zipfile.ZipInfo:
        info = zipfile.ZipInfo(name)
        info.external_attr = 0o644 << 16
        return info

    with atomic_write(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(entry(_DOCUMENT), json.dumps(document, allow_nan=False))
        for number, array in enumerate(arrays):
            is_huge = array.nbytes > 2**30
            with archive.open(entry(_member(number)), "w", force_zip64=is_huge) as stream:
                np.lib.format.write_array(stream, array, version=(1, 0), allow_pickle=False)


class Archive:
    """An open file. Sizes are checked before a member is read, and its checksum as it is."""

    def __init__(self, archive: zipfile.ZipFile, label: str, size: int) -> None:
        self._archive = archive
        self._arrays: dict[int, np.ndarray] = {}
        members = archive.infolist()
        if _DOCUMENT not in archive.namelist():
            raise not_a_model(label)
        unpacked = sum(member.file_size for member in members)
        if unpacked > max(_MOST_EXPANSION * size, _ALWAYS_SMALL) or len(members) > _MOST_MEMBERS:
            raise InputError(
                f"{label} would unpack from {size:,} bytes to {unpacked:,} in {len(members):,} "
                "parts, which no saved model does. It was not read. Get a fresh copy."
            )
        require_memory(
            2.0 * unpacked + _JSON_GROWTH * archive.getinfo(_DOCUMENT).file_size,
            f"Loading {label}",
            "Check that it is the file you meant.",
        )

    def document(self) -> Any:
        """The JSON."""
        return json.loads(self._read(_DOCUMENT))

    def array(self, number: int) -> np.ndarray:
        """An array of numbers or booleans, read once however often it is referred to."""
        if number not in self._arrays:
            stream = io.BytesIO(content := self._read(_member(number)))
            np.lib.format.read_magic(stream)
            shape, by_column, dtype = np.lib.format.read_array_header_1_0(stream)
            size = len(content) - stream.tell()
            if dtype.kind not in "fiub" or math.prod(shape) * dtype.itemsize != size:
                raise ValueError(f"{_member(number)} is not the array that it claims to be")
            flat = np.frombuffer(content, dtype, offset=stream.tell())
            native = flat.astype(dtype.newbyteorder("="))
            self._arrays[number] = native.reshape(shape, order="F" if by_column else "C")
        return self._arrays[number]

    def _read(self, name: str) -> bytes:
        info = self._archive.getinfo(name)
        # zipfile bounds the output of these two methods alone, and only if it is given a size.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is compressed in an unknown way")
        with self._archive.open(info) as stream:
            return stream.read(info.file_size + 1)


def not_a_model(label: str, cause: str = "") -> InputError:
    """The error for a file of another kind."""
    return InputError(
        f"{label} is not a saved pyfairml model.{cause} Give a file that was written by "
        "Results.save or by pyfairml fit --save."
    )


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """Open a file. Whatever damage makes the block fail is reported as that."""
    label = repr(str(path))
    try:
        if path.exists() and not path.is_file():
            raise not_a_model(label, " It is a folder or a device.")
        stream = path.open("rb")
    except OSError as error:
        raise InputError(f"{label} cannot be read: {error.strerror or error}.") from None
    with stream:
        start = stream.read(2)
        if start != b"PK":
            causes = {b"": " It is empty.", b"\x80": " It is a pickle, which is never loaded."}
            raise not_a_model(label, causes.get(start[:1], ""))
        try:
            with zipfile.ZipFile(stream) as archive:
                yield Archive(archive, label, os.fstat(stream.fileno()).st_size)
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
            raise _damaged(label, "was cut short or damaged", error) from error
        except Exception as error:  # the content is not ours, and may make anything go wrong
            raise _damaged(label, "is damaged", error) from error


def _damaged(label: str, state: str, error: Exception) -> InputError:
    cause = f"{type(error).__name__}: {str(error)[:200]}"
    return InputError(f"{label} {state} ({cause}). Copy it again, or save the model again.")
