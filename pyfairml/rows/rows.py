"""``Rows``: blocks that a function can be summed over, wherever they are kept."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate, pairwise, repeat
from typing import Any, NoReturn, TypeVar

import numpy as np

from pyfairml.core.errors import UnavailableError
from pyfairml.core.threads import in_order
from pyfairml.core.types import Array, Indices, Mask
from pyfairml.rows.block import Block, Layout, require_positions

T = TypeVar("T")

_BLOCK_CELLS = 2**18  # 2 MiB: a block and its weighted copy stay in cache
GLIMPSE_ROWS = 30_000


def block_length(dense_width: int, width: int) -> int:
    """How many rows make a block, given its number of dense columns and of all columns."""
    # A pass hands back a width × width matrix for each block; enough rows must pay for it.
    paying = 4 * width**2 // max(dense_width, 8)
    return max(min(_BLOCK_CELLS // max(dense_width, 1), 2**15), paying)


def spans(n_rows: int, length: int) -> list[slice]:
    """Consecutive slices of a length, which cover some rows."""
    return [slice(start, min(start + length, n_rows)) for start in range(0, n_rows, length)]


def _length(block: Block) -> int:
    return block_length(block.columns.dense.shape[1], block.columns.width)


def _reordered(whole: Block, order: Indices) -> Block:
    """The rows in another order. The dense columns are moved in place, which saves a copy."""
    dense = whole.columns.dense
    for column in dense.T:
        column[:] = column[order]
    rest = replace(whole, columns=replace(whole.columns, dense=dense[:, :0])).take(order)
    return replace(rest, columns=replace(rest.columns, dense=dense))


def cut_sorted(whole: Block, keys: Any, split_ties: bool, spare: bool = False) -> list[Block]:
    """Rows as blocks in rising order of their keys. Rows with equal keys keep their order.

    If ``whole`` is a ``spare`` copy, it is sorted in place.
    """
    order = np.argsort(keys, kind="stable")
    keys, starts = keys[order], np.arange(0, len(keys), _length(whole))
    if not split_ties:
        starts = np.unique(np.searchsorted(keys, keys[starts]))
    cuts = [slice(start, stop) for start, stop in pairwise([*starts, len(keys)])]
    if spare:
        return list(map(_reordered(whole, order).take, cuts))
    return list(in_order(whole.take, [order[cut] for cut in cuts]))


def join_small(blocks: Iterable[Block]) -> list[Block]:
    """The same rows in the same order, with short blocks joined until they are of a good size."""
    joined, waiting, n_rows = [], [], 0
    for block in filter(len, blocks):
        waiting.append(block)
        if (n_rows := n_rows + len(block)) >= _length(block):
            joined.append(Block.stack(waiting))
            waiting, n_rows = [], 0
    return [*joined, Block.stack(waiting)] if waiting else joined


def visit(steps: Iterable[Any], function: Callable[..., T], block: Block, *items: Any) -> T:
    """A function's result for a block that has been through some steps."""
    return function(reduce(lambda made, step: step(made), steps, block), *items)


def add(left: Any, right: Any) -> Any:
    """Add two results of a pass: tuples part by part, dicts by key, sets by union.

    None adds nothing.
    """
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, tuple):
        return getattr(left, "_make", tuple)(map(add, left, right))
    if type(left) is dict:
        return left | {key: add(left.get(key), value) for key, value in right.items()}
    return left | right if isinstance(left, set) else left + right


class Rows:
    """A sample as a sequence of blocks, none of them empty, which are passed over on threads.

    Every algorithm is written as passes over these, so the same code serves ``PartitionedRows``,
    which are spread over a cluster. A function given to a pass may run in another process: it must
    not refer to the ``Rows`` or to anything large, nor change any state.

    ``carried`` arguments are lists with one item for each block, as ``scan`` returns. The function
    gets the block, then that block's item from each list.

    Attributes:
        steps: The functions that ``map`` was given.
        order: The name of the order that the rows were sorted into, if it has one.
    """

    #: Whether the rows may be gathered in this process with ``to_arrays`` and ``collect``.
    in_memory = True
    #: The ``Moments`` of [S, X, y], once ``moments`` has found them.
    known_moments: Any = None

    def __init__(
        self,
        blocks: Sequence[Block],
        layout: Layout,
        steps: tuple[Callable[[Block], Block], ...] = (),
        order: str | None = None,
    ) -> None:
        self._blocks, self.layout, self.steps, self.order = blocks, layout, steps, order

    @staticmethod
    def split(whole: Block, layout: Layout) -> "Rows":
        """Cut one block into pieces of a size that passes run fastest on."""
        return Rows(list(map(whole.take, spans(len(whole), _length(whole)))), layout)

    @property
    def n_blocks(self) -> int:
        return len(self._blocks)

    def each(self, function: Callable[..., T], *carried: Sequence[Any]) -> Iterable[T]:
        """The function's result for every block, in order."""
        return in_order(partial(visit, self.steps, function), self._blocks, *carried)

    def sum(self, function: Callable[..., T], *carried: Sequence[Any]) -> T:
        """The total of the function's results: arrays, tuples of them or anything that adds."""
        return reduce(add, self.each(function, *carried))

    def scan(self, function: Callable[..., Array], *carried: Sequence[Any]) -> list[Array]:
        """For each block, the function's total over the blocks before it."""
        totals = list(self.each(function, *carried))
        return list(accumulate(totals[:-1], initial=np.zeros_like(totals[0])))

    def collect(self, function: Callable[..., Array], *carried: Sequence[Any]) -> Array:
        """One result for each row, joined in order."""
        return np.concatenate(list(self.each(function, *carried)))

    def to_arrays(self, what: str = "This", remedy: str = "") -> Block:
        """All rows as one block. Rows that are not in memory refuse, naming ``what`` asked."""
        return Block.stack(list(self.each(lambda block: block)) if self.steps else self._blocks)

    def positions(self, predicate: Callable[[Block], Mask]) -> Indices:
        """The positions, in rising order, of the few rows that a predicate picks."""
        found = self.each(lambda block: require_positions(block.positions)[predicate(block)])
        return np.sort(np.concatenate(list(found)))

    def map(self, function: Callable[[Block], Block], layout: Layout | None = None) -> "Rows":
        """The rows that a function makes of these, one for one. It runs anew on every pass."""
        return Rows(self._blocks, layout or self.layout, (*self.steps, function))

    def cached(self) -> "Rows":
        """The same rows, with any mapped blocks kept for later passes where there is room."""
        return Rows(list(self.each(lambda block: block)), self.layout) if self.steps else self

    def sorted_by(
        self, key: Callable[[Block], Array], *, split_ties: bool = False, name: str | None = None
    ) -> "Rows":
        """The rows in rising order of a key. Equal keys share a block unless ``split_ties``.

        Rows are not sorted again into an order of the same ``name``.
        """
        if name is not None and name == self.order:
            return self
        found = self._sorted(key, split_ties, name)
        found.order, found.known_moments = name, self.known_moments
        return found

    def _sorted(self, key: Callable[[Block], Array], split_ties: bool, name: str | None) -> "Rows":
        blocks = cut_sorted(self.to_arrays(), self.collect(key), split_ties, self.n_blocks > 1)
        return Rows(blocks, self.layout)

    def derived(self, function: Callable[..., Block], *carried: Sequence[Any]) -> "Rows":
        """The rows, any number of them, that a function makes of each block, kept for later passes.

        The layout has their own counts. Their order is kept, and no block is cut in two.
        """
        blocks = join_small(self.each(function, *carried))
        total = float(sum(block.weights.sum() for block in blocks))
        return Rows(blocks, self.layout.resized(sum(map(len, blocks)), total))

    def where(self, predicate: Callable[[Block], Mask]) -> "Rows":
        """The rows that a predicate picks, in their order and with their weights as they are."""
        found = self.derived(lambda block: block.take(np.flatnonzero(predicate(block))))
        found.order = self.order
        return found

    def glimpse(self, n_rows: int = GLIMPSE_ROWS) -> "Rows":
        """From ``n_rows`` to twice as many evenly spread rows, in memory; all, if there are fewer.

        They give a fit its start, and show most samples to be tame, which saves passes.
        """
        step, known = max(self.layout.n_rows // n_rows, 1), vars(self).setdefault("_glimpses", {})
        if step == 1 and self.in_memory:
            return self

        def picked(block: Block) -> list[Block]:
            at = np.arange(len(block)) if block.positions is None else block.positions
            # Runs of 8 rows are read as quickly as single ones, and span a table's short cycles.
            return [block.take(np.flatnonzero(at // 8 % step == 0))]

        if step not in known:
            known[step] = Rows(self.sum(picked), self.layout).derived(lambda block: block)
        return known[step]


class PresortedRows(Rows):
    """Rows in the table's order that are stored in the order which a fit will sort them into.

    The fit then needs no sorted copy. Sums run over the stored rows, and a pass that needs the
    table's order gathers each of its blocks as it goes.
    """

    def __init__(self, stored: Rows, whole: Block, places: Indices) -> None:
        wanted: Any = [places[span] for span in spans(len(whole), _length(whole))]
        super().__init__(wanted, stored.layout, (whole.take, *stored.steps))  # type: ignore[arg-type]
        self._stored, self._whole, self._places = stored, whole, places

    @classmethod
    def sorting(cls, rows: Rows, key: Callable[[Block], Array]) -> Rows:
        """Sort, in place, rows that were just encoded and that nothing else refers to."""
        if not rows.in_memory or rows.n_blocks < 2:
            return rows
        order = np.argsort(rows.collect(key), kind="stable")
        whole = _reordered(Block.stack(list(rows.each(lambda b: b)), in_place=True), order)
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        found = cls(Rows.split(whole, rows.layout), whole, places)
        found.known_moments = rows.known_moments
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows.split, (self.to_arrays(), self.layout)

    def map(self, function: Callable[[Block], Block], layout: Layout | None = None) -> Rows:
        return PresortedRows(self._stored.map(function, layout), self._whole, self._places)

    def cached(self) -> Rows:
        return super().cached() if self._stored.steps else self

    def sum(self, function: Callable[..., T], *carried: Sequence[Any]) -> T:
        return super().sum(function, *carried) if carried else self._stored.sum(function)

    def collect(self, function: Callable[..., Array], *carried: Sequence[Any]) -> Array:
        if carried:
            return super().collect(function, *carried)
        return self._stored.collect(function)[self._places]

    def positions(self, predicate: Callable[[Block], Mask]) -> Indices:
        return self._stored.positions(predicate)

    def _sorted(self, key: Callable[[Block], Array], split_ties: bool, name: str | None) -> Rows:
        keys = self._stored.collect(key)
        if split_ties and (keys[:-1] <= keys[1:]).all():
            return Rows(self._stored.cached()._blocks, self.layout)
        return super()._sorted(key, split_ties, name)


@dataclass(frozen=True, eq=False)
class PerRow:
    """A function that gives values for each row of a block, and the lists ``carried`` to it."""

    function: Callable[..., Any]
    carried: tuple[Sequence[Any], ...] = ()

    @classmethod
    def join(cls, combine: Callable[..., Any], *parts: "PerRow") -> "PerRow":
        """``combine(block, *values)``, where the values are those of parts on the same rows."""
        functions = [(part.function, len(part.carried)) for part in parts]

        def function(block: Block, *items: Any) -> Any:
            rest = iter(items)
            return combine(block, *(f(block, *map(next, repeat(rest, n))) for f, n in functions))

        return cls(function, tuple(items for part in parts for items in part.carried))


def refuse_gathering(what: str, remedy: str = "") -> NoReturn:
    """Refuse work that would bring all the rows of a partitioned table into this process."""
    remedy = remedy or (
        "Fit on a pandas table instead: a sample such as data.sample(frac=0.01).compute(), or all "
        "the rows, from data.compute() or pandas.read_parquet, if they fit in memory."
    )
    raise UnavailableError(
        f"{what} needs all the rows in memory at once, and these are partitioned (a Dask frame or "
        f"a folder of Parquet files). {remedy}"
    )


@dataclass(frozen=True)
class Extent:
    """How much one partition holds."""

    n_blocks: int
    n_rows: int
    weight: float
    n_bytes: int

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> "Extent":
        weight = float(sum(block.weights.sum() for block in blocks))
        return cls(len(blocks), sum(map(len, blocks)), weight, sum(b.n_bytes for b in blocks))


class Parts:
    """The one value of a table in memory. ``Partitions`` has the same methods, for many.

    Learning and encoding are written as passes over these, as algorithms are over ``Rows``.
    """

    #: Whether the value is at hand. Otherwise every pass makes the values anew.
    in_memory = True

    def __init__(self, value: Any) -> None:
        self._value = value

    def then(self, function: Callable[..., Any], *own: Sequence[Any]) -> "Parts":
        """What a function makes of each value. It first gets that partition's ``own`` items."""
        return Parts(function(*(items[0] for items in own), self._value))

    def gather(self) -> list[Any]:
        """All the values, which must be small."""
        return [self._value]

    def total(self) -> Any:
        """The sum of the values, as ``add`` makes it."""
        return self._value

    def kept(self, n_bytes: float = 0.0) -> "Parts":
        """The same values, made just once if there is room for their ``n_bytes``."""
        return self

    def rows(self, layout: Layout, extents: Sequence[Extent] | None = None) -> Rows:
        """Values that are lists of blocks, as rows. Without ``extents``, that takes a pass."""
        return Rows(self._value, layout)
