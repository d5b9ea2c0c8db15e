"""``Rows`` and ``Parts`` that are spread over partitions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import accumulate, chain, pairwise
from typing import Any, TypeVar

import numpy as np

from pyfairml.core.types import Array, Mask
from pyfairml.partitions.keeping import has_room, kept
from pyfairml.partitions.shuffle import sort_parts
from pyfairml.partitions.tasks import Tasks
from pyfairml.rows.block import Block, Layout
from pyfairml.rows.parts import Extent, Parts, refuse_gathering
from pyfairml.rows.rows import Rows, add, join_small

T = TypeVar("T")


def _visit(
    steps: Sequence[Callable[[Block], Block]],
    function: Callable[..., T],
    finish: Callable[[Iterator[T]], Any],
    carried: Sequence[Sequence[Any]],
    blocks: Sequence[Block],
) -> Any:
    def visit(block: Block, *items: Any) -> T:
        for step in steps:
            block = step(block)
        return function(block, *items)

    return finish(map(visit, blocks, *carried))


def _added(results: Iterator[Any]) -> Any:
    return reduce(add, results, None)


def _joined(blocks: Iterator[Block]) -> list[Block]:
    return list(join_small(filter(len, blocks)))


@dataclass(eq=False)
class PartitionedRows(Rows):
    """A list of blocks in each partition. A pass is one task for each, and returns no rows.

    Attributes:
        steps: The functions that ``map`` was given.
        order: The name of the order that the rows were sorted into, if it has one.
    """

    in_memory = False

    parts: Tasks
    extents: Sequence[Extent]
    layout: Layout
    steps: tuple[Callable[[Block], Block], ...] = ()
    order: str | None = None
    _sorted: dict[str, Rows] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def measured(cls, parts: Tasks, layout: Layout) -> "PartitionedRows":
        """Rows from partitions whose sizes a pass must find."""
        return cls(parts, parts.then(Extent.of).gather(), layout)

    @property
    def n_blocks(self) -> int:
        return sum(extent.n_blocks for extent in self.extents)

    @property
    def n_bytes(self) -> int:
        """The memory that all the blocks would take, before any ``map``."""
        return sum(extent.n_bytes for extent in self.extents)

    def _pass(
        self,
        function: Callable[..., Any],
        finish: Callable[..., Any],
        carried: Sequence[Sequence[Any]] = (),
    ) -> Tasks:
        ends = accumulate((extent.n_blocks for extent in self.extents), initial=0)
        own = [[items[start:stop] for items in carried] for start, stop in pairwise(ends)]
        return self.parts.then(partial(_visit, self.steps, function, finish), own)

    def _blocks(self) -> Tasks:
        return self._pass(lambda block: block, list)

    def each(self, function: Callable[..., T], *carried: Sequence[Any]) -> list[T]:
        return list(chain.from_iterable(self._pass(function, list, carried).gather()))

    def sum(self, function: Callable[..., T], *carried: Sequence[Any]) -> T:
        total: T = self._pass(function, _added, carried).total()
        return total

    def map(self, function: Callable[[Block], Block], layout: Layout | None = None) -> Rows:
        steps = (*self.steps, function)
        return replace(self, layout=layout or self.layout, steps=steps, order=None)

    def cached(self) -> Rows:
        if self.steps and has_room(self.n_bytes):
            return replace(self, parts=kept(self._blocks()), steps=())
        return self

    def sorted_by(
        self, key: Callable[[Block], Array], *, split_ties: bool = False, name: str | None = None
    ) -> Rows:
        if name is not None and name == self.order:
            return self
        if name in self._sorted:
            return self._sorted[name]
        lengths = [extent.n_rows for extent in self.extents]
        parts = sort_parts(self._blocks(), lengths, self.n_bytes, key, split_ties)
        found = replace(self.measured(parts, self.layout), order=name)
        found.known_moments = self.known_moments
        if name is not None:
            self._sorted[name] = found
        return found

    def _resized(self, parts: Tasks) -> "PartitionedRows":
        made = self.measured(parts, self.layout)
        n_rows, weight = (sum(getattr(e, n) for e in made.extents) for n in ("n_rows", "weight"))
        return replace(made, layout=self.layout.resized(n_rows, weight))

    def derived(self, function: Callable[..., Block], *carried: Sequence[Any]) -> Rows:
        return self._resized(kept(self._pass(function, _joined, carried)))

    def where(self, predicate: Callable[[Block], Mask]) -> Rows:
        parts = self._pass(lambda block: block.take(np.flatnonzero(predicate(block))), _joined)
        return replace(self._resized(parts), order=self.order)

    def to_arrays(self, what: str = "This", remedy: str = "") -> Block:
        refuse_gathering(what, remedy)

    def collect(self, function: Callable[..., Array], *carried: Sequence[Any]) -> Array:
        refuse_gathering("This")


@dataclass(frozen=True, eq=False)
class Partitions(Parts):
    """A value for each partition, which Dask makes anew in every pass."""

    in_memory = False

    tasks: Tasks

    def then(self, function: Callable[..., Any], *own: Sequence[Any]) -> Parts:
        return Partitions(self.tasks.then(function, *own))

    def gather(self) -> list[Any]:
        return self.tasks.gather()

    def total(self) -> Any:
        return self.tasks.total()

    def kept(self, n_bytes: float = 0.0) -> Parts:
        return Partitions(kept(self.tasks)) if has_room(n_bytes) else self

    def rows(self, layout: Layout, extents: Sequence[Extent] | None = None) -> Rows:
        if extents is None:
            return PartitionedRows.measured(self.tasks, layout)
        return PartitionedRows(self.tasks, extents, layout)
