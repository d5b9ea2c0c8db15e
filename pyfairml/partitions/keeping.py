"""Keeping partitions for later passes: on a cluster's workers, or else in temporary files."""

import pickle
import shutil
import sys
import tempfile
import uuid
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import dask.base
import dask.config

from pyfairml.core.errors import InputError
from pyfairml.core.memory import memory_limit
from pyfairml.partitions.tasks import Graph, Loadable, Origin, Step, Tasks, compute, scheduler

#: Makes a graph and its partitions' keys, given the step that puts a value aside for later.
Recipe: TypeAlias = Callable[[Step], tuple[Graph, list[Any]]]

# The share of the workers' memory, or of the free disk, that rows may take just to save time.
_SHARE = 0.25


def _client() -> Any:
    """The ``distributed`` client that is active, if there is one."""
    owner, library = getattr(scheduler(), "__self__", None), sys.modules.get("distributed")
    return owner if library and isinstance(owner, library.Client) else None


def _is_local() -> bool:
    return scheduler() in dask.base.named_schedulers.values()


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


@dataclass(frozen=True)
class _File(Loadable):
    path: Path

    def load(self) -> Any:
        with self.path.open("rb") as stream:
            return pickle.load(stream)


@dataclass(frozen=True)
class _Folder:
    """A private folder, in which only this process and its own workers write."""

    path: Path

    def put(self, value: Any) -> _File:
        file = _File(self.path / uuid.uuid4().hex)
        try:
            with file.path.open("wb") as stream:
                pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)
        except OSError as error:
            raise InputError(
                f"Cannot write working copies of the rows in {str(self.path.parent)!r} "
                f"({error.strerror}). Free some space, or name another folder with "
                "dask.config.set(temporary_directory=...)."
            ) from None
        return file


def _as_it_is(value: Any) -> Any:
    return value


class Kept(Origin):
    """The results of a recipe, made when they are first needed.

    A cluster remakes what a lost worker held. Should the cluster itself close, the recipe runs
    again on whatever scheduler is then active.
    """

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._files: list[_File] = []
        self._futures: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Kept, (self._recipe,)

    def sources(self) -> tuple[Graph, Sequence[Any]]:
        if client := _client():
            held = self._futures
            if not held or held[0].client is not client or any(f.cancelled() for f in held):
                self._futures = client.get(*self._recipe(_as_it_is), sync=False)
            return {}, self._futures
        if not _is_local():
            return self._recipe(_as_it_is)
        self._files = self._files or self._write()
        return {}, self._files

    def _write(self) -> list[_File]:
        folder = _Folder(Path(tempfile.mkdtemp(prefix="pyfairml-", dir=_scratch())))
        remove = weakref.finalize(self, shutil.rmtree, folder.path, ignore_errors=True)
        try:
            files = compute(*self._recipe(folder.put))
        except BaseException:
            remove()
            raise
        for spent in set(folder.path.iterdir()) - {file.path for file in files}:
            spent.unlink()
        return files


def kept(tasks: Tasks) -> Tasks:
    """The same values, made once."""
    return Tasks.of(Kept(lambda put: tasks.then(put).graph("keep")), len(tasks))
