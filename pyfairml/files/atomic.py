"""Writing a file whole or not at all, and never over an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pyfairml.core.errors import InputError
from pyfairml.files.source import local_path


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
