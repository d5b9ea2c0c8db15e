"""``Rows`` and ``Parts`` that are spread over partitions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import accumulate, chain, pairwise
from math import ceil
from typing import Any, TypeVar

import numpy as np

from pyfairml.core.types import Array, Mask
from pyfairml.partitions import tasks
from pyfairml.partitions.shuffle import addressed, exchange
from pyfairml.partitions.tasks import Graph, Kept, Step, Task, has_room, new_name
from pyfairml.rows.block import Block, Layout
from pyfairml.rows.rows import Extent, Parts, Rows, add, join_small, refuse_gathering, visit

T = TypeVar("T")

_FAN_IN = 16
_SORTED_BYTES = 2**26  # the most that a sorted partition should take


class Partitions(Parts):
    """A value for each partition, which Dask makes anew in every pass.

    Args:
        sources: Gives the graph that the values start from.
        places: For each partition, a sentence that says where a fault was found.
        steps: For each partition, the functions that turn its source into its value.
    """

    in_memory = False

    def __init__(
        self, sources: Callable[[], Graph], places: Sequence[str], steps: Sequence[Any] = ()
    ) -> None:
        self._sources, self._places, self._steps = sources, places, steps or [()] * len(places)

    def then(self, function: Step, *own: Sequence[Any]) -> "Partitions":
        each = zip(self._steps, *own, strict=True)
        steps = [(*before, partial(function, *items)) for before, *items in each]
        return Partitions(self._sources, self._places, steps)

    def graph(self) -> Graph:
        """A graph with one task for each partition."""
        (graph, sources), name = self._sources(), new_name("pass")
        each = enumerate(zip(self._steps, self._places, sources, strict=True))
        made = {(name, at): (Task(*steps, place=place), key) for at, (steps, place, key) in each}
        return graph | made, list(made)

    def gather(self) -> list[Any]:
        return tasks.compute(*self.graph())

    def total(self) -> Any:
        """The sum of the values, added up on the workers in a fixed order."""
        graph, keys = self.graph()
        while len(keys) > 1:
            name, join = new_name("sum"), Task(lambda *values: reduce(add, values))
            starts = range(0, len(keys), _FAN_IN)
            level = {(name, at): (join, *keys[at : at + _FAN_IN]) for at in starts}
            graph, keys = graph | level, list(level)
        return tasks.compute(graph, keys)[0]

    def kept(self, n_bytes: float = 0.0) -> "Partitions":
        if not has_room(n_bytes):
            return self
        return Partitions(Kept(lambda put: self.then(put).graph()), [""] * len(self._places))

    def rows(self, layout: Layout, extents: Sequence[Extent] | None = None) -> "PartitionedRows":
        return PartitionedRows(self, extents or self.then(Extent.of).gather(), layout)


@dataclass(eq=False)
class PartitionedRows(Rows):
    """A list of blocks in each partition. A pass is one task for each, and returns no rows."""

    in_memory = False

    parts: Partitions
    extents: Sequence[Extent]
    layout: Layout
    steps: tuple[Callable[[Block], Block], ...] = ()
    order: str | None = None
    # Sorting moves every row, so each order is remembered by its name.
    _orders: dict[Any, Rows] = field(default_factory=dict, init=False, repr=False)

    @property
    def n_blocks(self) -> int:
        return sum(extent.n_blocks for extent in self.extents)

    @property
    def n_bytes(self) -> int:
        """The memory that all the blocks would take, before any ``map``."""
        return sum(extent.n_bytes for extent in self.extents)

    def _pass(self, function: Step, finish: Step, carried: Sequence[Any] = ()) -> Partitions:
        ends = accumulate((extent.n_blocks for extent in self.extents), initial=0)
        own = [[items[start:stop] for items in carried] for start, stop in pairwise(ends)]
        of_block = partial(visit, self.steps, function)
        return self.parts.then(lambda items, blocks: finish(map(of_block, blocks, *items)), own)

    def each(self, function: Callable[..., T], *carried: Sequence[Any]) -> list[T]:
        return list(chain.from_iterable(self._pass(function, list, carried).gather()))

    def sum(self, function: Callable[..., T], *carried: Sequence[Any]) -> T:
        total: T = self._pass(function, lambda each: reduce(add, each, None), carried).total()
        return total

    def map(self, function: Callable[[Block], Block], layout: Layout | None = None) -> Rows:
        steps = (*self.steps, function)
        return replace(self, layout=layout or self.layout, steps=steps, order=None)

    def cached(self) -> Rows:
        if self.steps and has_room(self.n_bytes):
            return replace(self, parts=self._pass(lambda block: block, list).kept(), steps=())
        return self

    def _sorted(self, key: Callable[[Block], Array], split_ties: bool, name: str | None) -> Rows:
        if name in self._orders:
            return self._orders[name]
        lengths = [extent.n_rows for extent in self.extents]
        count = max(sum(map(bool, lengths)), ceil(self.n_bytes / _SORTED_BYTES))
        moving = addressed(self._pass(lambda block: block, list), lengths, count, key, split_ties)
        sources = Kept(lambda put: exchange(moving.graph(), count, split_ties, put))
        found = Partitions(sources, [""] * count).rows(self.layout)
        return found if name is None else self._orders.setdefault(name, found)

    def _resized(self, parts: Partitions) -> "PartitionedRows":
        made = parts.rows(self.layout)
        n_rows, weight = (sum(getattr(e, n) for e in made.extents) for n in ("n_rows", "weight"))
        return replace(made, layout=self.layout.resized(n_rows, weight))

    def derived(self, function: Callable[..., Block], *carried: Sequence[Any]) -> Rows:
        return self._resized(self._pass(function, join_small, carried).kept())

    def where(self, predicate: Callable[[Block], Mask]) -> Rows:
        parts = self._pass(lambda block: block.take(np.flatnonzero(predicate(block))), join_small)
        return replace(self._resized(parts), order=self.order)

    def to_arrays(self, what: str = "This", remedy: str = "") -> Block:
        refuse_gathering(what, remedy)

    def collect(self, function: Callable[..., Array], *carried: Sequence[Any]) -> Array:
        refuse_gathering("This")
