"""Values for each row that may depend on running sums over other blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from pyfairml.rows.block import Block


@dataclass(frozen=True, eq=False)
class PerRow:
    """A function for a pass over some ``Rows``, with the lists that the pass must carry to it.

    Attributes:
        function: Takes a block, then that block's item from each list, and gives values for each
            of its rows.
        carried: Lists with one item for each block, as ``Rows.scan`` returns.
    """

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
