"""``Parts``: a value for each partition of a table, of which a table in memory has one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from pyfairml.core.errors import UnavailableError
from pyfairml.rows.block import Block, Layout
from pyfairml.rows.rows import MemoryRows, Rows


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
        """Measure a partition."""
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
        return MemoryRows(self._value, layout)
