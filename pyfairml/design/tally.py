"""What learning needs to know of a column or a factor, in a form that adds up over partitions."""

from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import listing
from pyfairml.core.types import Array
from pyfairml.design.evaluate import Value
from pyfairml.design.levels import identifier_error, listed_levels
from pyfairml.design.variable import (
    MOST_LEVELS,
    ColumnError,
    Variable,
    native,
    parse_numbers,
    sort_levels,
)
from pyfairml.rows.rows import add

#: A number with no more values than this may be a code, so its values are remembered.
FEW_VALUES = 12


@dataclass(frozen=True)
class ColumnType:
    """The kind that a column had in training, with a category's levels for code to compare."""

    kind: str
    categories: tuple[Any, ...] | None = None
    ordered: bool = False


@dataclass(frozen=True, eq=False)
class Kinds:
    """The types that a column has in some partitions.

    Attributes:
        examples: A value of each kind.
        categories: Each list of categories, and whether it is ordered.
        is_float: Whether its numbers are floats in any partition.
    """

    examples: dict[str, Any]
    categories: dict[tuple[Any, ...], bool]
    is_float: bool

    @classmethod
    def of(cls, variable: Variable) -> "Kinds":
        """The type of some complete rows, at least one."""
        first, categories = variable.values[:1], {}
        if variable.kind == "category":
            categories = {tuple(map(native, variable.levels.tolist())): variable.ordered}
        example = first[0] if variable.is_numeric else variable.levels[first[0]]
        return cls({variable.kind: native(example)}, categories, first.dtype.kind == "f")

    def __add__(self, other: "Kinds") -> "Kinds":
        categories = self.categories | other.categories
        return Kinds(other.examples | self.examples, categories, self.is_float or other.is_float)

    def type(self, name: str) -> ColumnType:
        """The one type of the whole column."""
        kinds = set(self.examples)
        if len(kinds) > 1 and kinds not in ({"number", "boolean"}, {"text", "category"}):
            found = " and ".join(f"{k}s such as {x!r}" for k, x in sorted(self.examples.items()))
            raise ColumnError(
                f"Column {name!r} has different types in different partitions: {found}. Give it "
                "one type, with astype or with the reader's dtype argument.",
                name,
            )
        if kinds != {"category"}:
            return ColumnType(max(kinds))
        return ColumnType("category", self._categories(name), all(self.categories.values()))

    def _categories(self, name: str) -> tuple[Any, ...]:
        """The order that one partition's list gives all the others, or else the sorted order."""
        longest = max(self.categories, key=len)
        place = {level: at for at, level in enumerate(longest)}
        places = [[place.get(level, -1) for level in own] for own in self.categories]
        if all(at == sorted(at) and -1 not in at for at in places):
            return longest
        if any(self.categories.values()):
            first, second, *_ = (listing(own, most=4) for own in self.categories)
            raise ColumnError(
                f"The ordered column {name!r} has different categories in different partitions "
                f"({first}; {second}). Give it one list, with astype(pandas.CategoricalDtype).",
                name,
            )
        return tuple(sort_levels(dict.fromkeys(level for own in self.categories for level in own)))


@dataclass(frozen=True, eq=False)
class Tally:
    """The rows and the weight at each value of a factor.

    Attributes:
        kinds: The type of its values.
        form: Its ``Value`` without the rows: its columns' names, and the arguments of ``C()``.
        is_categorical: Whether its values stand for levels.
        most: The number of values past which they are no longer counted.
        rows: The rows at each value. Past ``most``, it holds only some of them.
        weights: The weight at each value, if the rows have weights.
        n_fractions: The number of rows whose value is not whole, if they were counted.
    """

    kinds: Kinds
    form: Value
    is_categorical: bool
    most: int
    rows: dict[Any, float]
    weights: dict[Any, float] = field(default_factory=dict)
    n_fractions: int = 0

    @classmethod
    def of(cls, value: Value, weights: Array | None, most: int) -> "Tally":
        """Tally some rows, at least one. Levels are all counted, and numbers up to ``most``."""
        variable, most = value.first, MOST_LEVELS if value.is_categorical else most
        if len(value.columns) > 1:  # a mixture, which varies if any column does
            parts = (
                np.sqrt(2 + j) * column.values for j, column in enumerate(value.columns.values())
            )
            variable = Variable("number", sum(parts))
        given = value.categorised and replace(value.categorised, data=None)
        form = Value(dict.fromkeys(value.columns), given, value.spare, value.beyond)  # type: ignore[arg-type]
        rows, by_weight = _count(variable, weights, most)
        return cls(Kinds.of(variable), form, value.is_categorical, most, rows, by_weight)._bounded()

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.kinds + other.kinds,
            replace(self.form, beyond=self.form.beyond + other.form.beyond),
            self.is_categorical or other.is_categorical,
            max(self.most, other.most) if self.is_complete and other.is_complete else 0,
            add(self.rows, other.rows),
            add(self.weights, other.weights),
            self.n_fractions + other.n_fractions,
        )._bounded()

    def _bounded(self) -> "Tally":
        """Past the limit, keep a few values to show, and any text among them that is no number."""
        if self.is_complete:
            return self
        shown = list(islice(self.rows, FEW_VALUES + 1))
        if "text" in self.kinds.examples:
            values = list(self.rows)
            shown += [values[at] for at in np.flatnonzero(np.isnan(parse_numbers(values)))[:2]]
        return replace(self, most=0, rows=dict.fromkeys(shown, 1.0), weights={})

    @property
    def is_complete(self) -> bool:
        """Whether every value was counted."""
        return len(self.rows) <= self.most

    def counts(self, weighted: bool) -> dict[Any, float]:
        """The weight at each value, if the rows have weights that count; else the rows."""
        return self.weights if weighted and self.weights else self.rows

    def values(self, name: str) -> tuple[Any, ...]:
        """The values in the order given to ``C()``, else a category's, else sorted."""
        known, found = self.kinds.type(name), list(self.rows)
        if known.kind == "number":
            found = list(map(float if self.kinds.is_float else int, found))
        if self.is_complete and self.form.categorised and self.form.categorised.levels is not None:
            return listed_levels(name, self.form.categorised.levels, found)
        if known.categories is not None:
            return tuple(level for level in known.categories if level in self.rows)
        return tuple(sort_levels(found))

    def levels(self, name: str) -> tuple[Any, ...]:
        """The values as levels, for which they must be few enough."""
        if not self.is_complete:
            size = f"over {MOST_LEVELS:,} different values, too many to be levels"
            raise identifier_error(name, self.rows, size, "")
        return self.values(name)


def _count(variable: Variable, weights: Array | None, most: int) -> tuple[dict, dict]:
    """The rows and the weight at each value; or just some values, if there are over ``most``."""
    if variable.is_numeric:
        # The first rows tell a measurement, and a few values are counted quickest one by one.
        few = dict.fromkeys(variable.values[:32].tolist())
        if len(few) > most:
            return dict.fromkeys(few, 1.0), {}
        if len(few) <= 2 and weights is None:
            values = variable.values[:]
            rows = {native(values.dtype.type(x)): float(np.count_nonzero(values == x)) for x in few}
            if sum(rows.values()) == len(values):
                return rows, {}
        if len(few := pd.unique(variable.values[:4096])) > most:
            return dict.fromkeys(few[: most + 1].tolist(), 1.0), {}
    coded = variable.coded()
    return coded.counts(), {} if weights is None else coded.counts(weights)
