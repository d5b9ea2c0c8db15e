"""Running tasks on the active Dask scheduler, and keeping their results for later passes."""

import pickle
import shutil
import sys
import tempfile
import uuid
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import dask.base
import dask.config
import dask.threaded
import numpy as np

from pyfairml.core.errors import FairModelError, InputError
from pyfairml.core.memory import memory_limit
from pyfairml.core.threads import borrow_threads

#: Some tasks, and for each partition the key, the future or the file that holds its value.
Graph: TypeAlias = tuple[dict[Any, Any], list[Any]]
Step: TypeAlias = Callable[..., Any]

# The share of the workers' memory, or of the free disk, that rows may take just to save time.
_SHARE = 0.25


class Task:
    """All the steps of one partition, so that no rows move between them.

    A fault in the data travels as a value, so that workers do not log it as a crash. ``place`` is
    a sentence on where it was found.
    """

    def __init__(self, *steps: Step, place: str = "") -> None:
        self._steps, self._place, self._errstate = steps, place, np.geterr()

    def __dask_tokenize__(self) -> str:
        return self._place  # its key is unique already, so Dask need not pickle it to name it

    def __call__(self, *sources: Any) -> Any:
        for fault in (source for source in sources if isinstance(source, FairModelError)):
            return fault
        try:
            values = [pickle.loads(x.read_bytes()) if isinstance(x, Path) else x for x in sources]
            with np.errstate(**self._errstate):
                for step in self._steps:
                    values = [step(*values)]
            return values[0]
        except FairModelError as error:
            error.args = (f"{error}{self._place}",)
            vars(error).pop("rows", None)  # no rows go to the client
            vars(error).pop("reasons", None)
            return error.with_traceback(None)


def new_name(job: str) -> str:
    """A name for a layer of tasks, which the dashboard shows up to its last hyphen."""
    return f"pyfairml-{job}-{uuid.uuid4().hex}"


def _scheduler() -> Callable[..., Any]:
    """The ``get`` of the active scheduler."""
    return dask.base.get_scheduler() or dask.threaded.get


def compute(tasks: dict[Any, Any], keys: list[Any]) -> list[Any]:
    """Run tasks, and raise the first partition's fault if any has one."""
    with borrow_threads():  # the scheduler's own threads take the cores
        found = list(_scheduler()(tasks, keys))
    for fault in (value for value in found if isinstance(value, FairModelError)):
        raise fault
    return found


def _client() -> Any:
    """The ``distributed`` client that is active, if there is one."""
    owner, library = getattr(_scheduler(), "__self__", None), sys.modules.get("distributed")
    return owner if library and isinstance(owner, library.Client) else None


def _is_local() -> bool:
    return _scheduler() in dask.base.named_schedulers.values()


def _scratch() -> str:
    return str(dask.config.get("temporary-directory", None) or tempfile.gettempdir())


def has_room(n_bytes: float) -> bool:
    """Whether rows of this size are better kept than read again on every pass."""
    if client := _client():
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        limits = [worker["memory_limit"] for worker in workers]
        return bool(n_bytes <= _SHARE * (sum(limits) if all(limits) else memory_limit()))
    return _is_local() and n_bytes <= _SHARE * min(
        memory_limit(), shutil.disk_usage(_scratch()).free
    )


class Kept:
    """A graph whose results are made when first needed, and kept on the workers or in files.

    The ``recipe`` makes the graph, given the step that puts a value aside. A cluster remakes what
    a lost worker held. Should it close, the recipe runs again on the scheduler then active.
    """

    def __init__(self, recipe: Callable[[Step], Graph]) -> None:
        self._recipe = recipe
        self._files: list[Path] = []
        self._futures: Sequence[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Kept, (self._recipe,)

    def __call__(self) -> Graph:
        if client := _client():
            held = self._futures
            if not held or held[0].client is not client or any(f.cancelled() for f in held):
                self._futures = client.get(*self._recipe(lambda value: value), sync=False)
            return {}, list(self._futures)
        if not _is_local():
            return self._recipe(lambda value: value)
        if not self._files:
            folder = Path(tempfile.mkdtemp(prefix="pyfairml-", dir=_scratch()))  # private
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            self._files = compute(*self._recipe(partial(_write, folder)))
            for spent in set(folder.iterdir()) - set(self._files):
                spent.unlink()
        return {}, self._files


def _write(folder: Path, value: Any) -> Path:
    file = folder / uuid.uuid4().hex
    try:
        with file.open("wb") as stream:
            pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)
    except OSError as error:
        raise InputError(
            f"Cannot write working copies of the rows in {str(folder.parent)!r} "
            f"({error.strerror}). Free some space, or name another folder with "
            "dask.config.set(temporary_directory=...)."
        ) from None
    return file
