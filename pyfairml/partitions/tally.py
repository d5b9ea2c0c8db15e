"""What learning needs to know of a column, in a form that adds up over partitions."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import listing
from pyfairml.core.types import Array
from pyfairml.design.complete import MOST_LEVELS, add_counts
from pyfairml.design.variable import ColumnError, Variable, native, sort_levels

# Enough values of a number to tell a constant, an indicator and a measurement apart.
_FEW_VALUES = 3


@dataclass(frozen=True, eq=False)
class Tally:
    """The type of a column, and the rows and the weight at each of its values.

    Attributes:
        kinds: Each kind that a partition has, with one of its values.
        dtype: The type that holds the numbers of every partition.
        categories: Each list of categories that a partition has, and whether it is ordered.
        cells: The rows and the weight at each value, or at only a few if not ``complete``.
        most: The number of values past which it is no longer complete.
        fractions: The number of rows whose value is not whole.
    """

    kinds: dict[str, Any]
    dtype: Any
    categories: dict[tuple[Any, ...], bool]
    cells: dict[Any, Array]
    complete: bool
    most: int
    fractions: int

    @classmethod
    def of(cls, variable: Variable, weights: Array | None, has_levels: bool) -> "Tally":
        """Tally some rows, at least one. A number's values all count only if it ``has_levels``."""
        most = MOST_LEVELS if has_levels or not variable.is_numeric else _FEW_VALUES
        head = variable.take(np.arange(min(len(variable), 8 * most))).coded()
        coded = head if len(head.levels) > most and variable.is_numeric else variable.coded()
        rows = coded.counts()
        complete = len(rows) <= most
        weight = coded.counts(weights) if complete and weights is not None else rows
        listed = list(rows) if complete else list(rows)[: _FEW_VALUES + 1]
        categories = {}
        if variable.kind == "category":
            categories = {tuple(map(native, variable.levels.tolist())): variable.ordered}
        return cls(
            {variable.kind: listed[0]},
            variable.values.dtype if variable.is_numeric else np.dtype(bool),
            categories,
            {value: np.array([rows[value], weight[value]]) for value in listed},
            complete,
            most,
            0,
        )

    def __add__(self, other: "Tally") -> "Tally":
        cells, most = add_counts(self.cells, other.cells), max(self.most, other.most)
        complete = self.complete and other.complete and len(cells) <= most
        return Tally(
            other.kinds | self.kinds,
            np.promote_types(self.dtype, other.dtype),
            self.categories | other.categories,
            cells if complete else dict(list(cells.items())[: _FEW_VALUES + 1]),
            complete,
            most,
            self.fractions + other.fractions,
        )

    def with_fractions(self, variable: Variable) -> "Tally":
        """This tally of a variable, with the rows that are not whole numbers counted too."""
        return replace(self, fractions=variable.count_fractions()) if variable.is_numeric else self

    def variable(self, name: str) -> "Tallied":
        """The column as learning sees it."""
        kinds, values = set(self.kinds), list(self.cells)
        if kinds <= {"number", "boolean"}:
            kind = "number" if "number" in kinds else "boolean"
            return Tallied(kind, np.array(values, self.dtype), name=name, tally=self)
        if len(kinds) > 1 and kinds != {"text", "category"}:
            found = " and ".join(f"{kind}s such as {x!r}" for kind, x in sorted(self.kinds.items()))
            raise ColumnError(
                f"Column {name!r} has different types in different partitions: {found}. Give it "
                "one type, with astype or with the reader's dtype argument.",
                name,
            )
        if kinds != {"category"}:
            levels = pd.Index(values, tupleize_cols=False)
            return Tallied(max(kinds), np.arange(len(values)), levels, name=name, tally=self)
        levels = pd.Index(self._categories(name), tupleize_cols=False)
        ordered = all(self.categories.values())
        codes = levels.get_indexer(pd.Index(values, tupleize_cols=False))
        return Tallied("category", codes, levels, None, ordered, name=name, tally=self)

    def _categories(self, name: str) -> list[Any]:
        """The order that one partition's list gives all the others, or else the sorted order."""
        longest = max(self.categories, key=len)
        place = {level: at for at, level in enumerate(longest)}
        places = [[place.get(level, -1) for level in own] for own in self.categories]
        if all(at == sorted(at) and -1 not in at for at in places):
            return list(longest)
        if any(self.categories.values()):
            first, second, *_ = (listing(own, most=4) for own in self.categories)
            raise ColumnError(
                f"The ordered column {name!r} has different categories in different partitions "
                f"({first}; {second}). Give it one list, with astype(pandas.CategoricalDtype).",
                name,
            )
        return sort_levels(dict.fromkeys(level for own in self.categories for level in own))


@dataclass(frozen=True, eq=False)
class Tallied(Variable):
    """A column that has each of its values once, but counts them as all its rows would."""

    name: str = field(kw_only=True)
    tally: Tally = field(kw_only=True)

    def count_fractions(self) -> int:
        return self.tally.fractions

    def counts(self, weights: Array | None = None) -> dict[Any, float]:
        """The rows at each level, or their weight if given anything but None."""
        if not self.tally.complete:
            raise ColumnError(
                f"Column {self.name!r} has over {self.tally.most:,} different values "
                f"({listing(self.tally.cells, most=2)}), too many to be levels or classes. It may "
                "be an identifier or a measurement: make it numeric, or leave it out.",
                self.name,
            )
        which = int(weights is not None)
        return {level: float(self.tally.cells[level][which]) for level in super().counts()}


@dataclass(frozen=True, eq=False)
class Named:
    """Things that add up, by name. A name that one side lacks counts as nothing."""

    items: dict[Any, Any]

    def __add__(self, other: "Named") -> "Named":
        both = {k: self.items[k] + v if k in self.items else v for k, v in other.items.items()}
        return Named(self.items | both)
