"""A value for each partition, and passes over those values on the active Dask scheduler."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, TypeAlias

import dask.base
import dask.threaded
import numpy as np

from pyfairml.core.errors import FairModelError
from pyfairml.core.threads import borrow_threads
from pyfairml.rows.rows import add

Graph: TypeAlias = dict[Any, Any]
Step: TypeAlias = Callable[[Any], Any]

_FAN_IN = 16


class Loadable(ABC):
    """A small description of a value that the task which needs it reads for itself."""

    @abstractmethod
    def load(self) -> Any:
        """The value."""


@dataclass(frozen=True)
class Failed:
    """A fault in the data. It travels as a value, so that workers do not log it as a crash."""

    error: FairModelError


def loaded(source: Any) -> Any:
    """The value that a source stands for."""
    return source.load() if isinstance(source, Loadable) else source


def new_name(job: str) -> str:
    """A name for a layer of tasks, which the dashboard shows up to its last hyphen."""
    return f"pyfairml-{job}-{uuid.uuid4().hex}"


def scheduler() -> Callable[..., Any]:
    """The ``get`` of the active scheduler."""
    return dask.base.get_scheduler() or dask.threaded.get


def compute(graph: Graph, keys: list[Any]) -> list[Any]:
    """Run tasks, and raise the first partition's fault if any has one."""
    with borrow_threads():  # the scheduler's own threads take the cores
        found = list(scheduler()(graph, keys))
    for value in found:
        if isinstance(value, Failed):
            raise value.error
    return found


@dataclass(frozen=True, eq=False)
class _Task:
    """All the steps of one partition in one task, so that no rows move between them."""

    steps: tuple[Step, ...]
    errstate: Any
    place: str

    def __dask_tokenize__(self) -> str:
        return self.place  # its key is unique already, so Dask need not pickle it to name it

    def __call__(self, source: Any) -> Any:
        if isinstance(source, Failed):
            return source
        try:
            with np.errstate(**self.errstate):
                value = loaded(source)
                for step in self.steps:
                    value = step(value)
                return value
        except FairModelError as error:
            error.args = (f"{error}{self.place}",)
            vars(error).pop("rows", None)  # no rows go to the client
            vars(error).pop("reasons", None)
            return Failed(error.with_traceback(None))


def _total(errstate: Any, *values: Any) -> Any:
    for failed in (value for value in values if isinstance(value, Failed)):
        return failed
    with np.errstate(**errstate):
        return reduce(add, values)


class Origin(ABC):
    """Where the values of some partitions come from."""

    @abstractmethod
    def sources(self) -> tuple[Graph, Sequence[Any]]:
        """Some tasks, and for each partition one of their keys, a future or a ``Loadable``."""


@dataclass(frozen=True, eq=False)
class Given(Origin):
    """Sources that do not depend on the scheduler."""

    items: Sequence[Any]
    graph: Graph = field(default_factory=dict)

    def sources(self) -> tuple[Graph, Sequence[Any]]:
        return self.graph, self.items


@dataclass(frozen=True, eq=False)
class Tasks:
    """The work that makes a value for each partition, which every pass does anew.

    Attributes:
        steps: For each partition, the functions that turn its source into its value.
        places: For each partition, a sentence that says where a fault was found.
    """

    origin: Origin
    steps: Sequence[tuple[Step, ...]]
    places: Sequence[str]

    @classmethod
    def of(cls, origin: Origin, count: int, places: Sequence[str] | None = None) -> "Tasks":
        """The values of an origin as they stand."""
        return cls(origin, [()] * count, places or [""] * count)

    def __len__(self) -> int:
        return len(self.steps)

    def then(self, function: Callable[..., Any], *own: Sequence[Any]) -> "Tasks":
        """What a function makes of each value. It first gets that partition's ``own`` items."""
        calls: list[Step] = [partial(function, *items) for items in zip(*own, strict=True)]
        pairs = zip(self.steps, calls or [function] * len(self), strict=True)
        return replace(self, steps=[(*steps, call) for steps, call in pairs])

    def graph(self, job: str = "pass") -> tuple[Graph, list[Any]]:
        """A graph, and the key of each partition's value in it."""
        graph, sources = self.origin.sources()
        name, errstate = new_name(job), np.geterr()
        made = {
            (name, at): (_Task(steps, errstate, place), source)
            for at, (steps, place, source) in enumerate(
                zip(self.steps, self.places, sources, strict=True)
            )
        }
        return graph | made, list(made)

    def gather(self) -> list[Any]:
        """All the values, which must be small."""
        return compute(*self.graph())

    def total(self) -> Any:
        """The sum of the values, added up on the workers in a fixed order."""
        graph, keys = self.graph()
        join = partial(_total, np.geterr())
        while len(keys) > 1:
            name, starts = new_name("sum"), range(0, len(keys), _FAN_IN)
            level = {(name, at): (join, *keys[at : at + _FAN_IN]) for at in starts}
            graph |= level
            keys = list(level)
        return compute(graph, keys)[0]
