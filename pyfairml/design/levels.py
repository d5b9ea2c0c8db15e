"""A factor's levels: counting them over partitions, and the messages about doubtful ones."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.core.types import Array
from pyfairml.design.transforms import Categorised
from pyfairml.design.variable import (
    MOST_LEVELS,
    ColumnError,
    ColumnType,
    Variable,
    match_levels,
    native,
    parse_numbers,
    sort_levels,
)
from pyfairml.responses.base import RowError, rows_text
from pyfairml.rows.rows import add

#: The rows, or the weight, at each level that occurs.
Counts = Mapping[Any, float]

#: A number with no more values than this may be a code, so its values are remembered.
FEW_VALUES = 12
_FEW_ROWS = 10
_FEW_LEVELS = 10
_INSPECTED_LEVELS = 10_000


@dataclass(frozen=True, eq=False)
class Value:
    """A factor's values: one variable of any kind, or several numeric ones.

    Attributes:
        names: The name that each variable has in the results.
        categorised: The options of ``C()``, if that was called.
        spare: The column to drop beside an intercept, if the columns sum to 1.
        beyond: The number of rows for which a spline was extrapolated.
    """

    names: Sequence[str]
    variables: Sequence[Variable]
    categorised: Categorised | None = None
    spare: str | None = None
    beyond: int = 0

    @property
    def is_categorical(self) -> bool:
        return self.categorised is not None or not self.variables[0].is_numeric


@dataclass(frozen=True, eq=False)
class LevelCounts:
    """The type of a factor's values, and the rows at each. Those of partitions add up.

    Attributes:
        form: Its ``Value``, without the variables.
        most: The number of values past which they are no longer counted.
        rows: The rows at each value. Past ``most``, it holds only some of them.
        weights: The weight at each value, if the rows have weights.
        examples: A value of each kind that the partitions have.
        categories: Each list of categories that they have, and whether it is ordered.
        is_float: Whether its numbers are floats in any partition.
    """

    form: Value
    most: int
    rows: dict[Any, float]
    weights: dict[Any, float]
    examples: dict[str, Any]
    categories: dict[tuple[Any, ...], bool]
    is_float: bool

    @classmethod
    def of(cls, value: Value, weights: Array | None = None, most: int = 2) -> "LevelCounts":
        """Count some complete rows, at least one. Levels are all counted, and ``most`` numbers."""
        variable, most = value.variables[0], MOST_LEVELS if value.is_categorical else most
        if len(value.variables) > 1:  # a mixture, which varies if any column does
            mixed = sum(np.sqrt(2 + j) * one.values for j, one in enumerate(value.variables))
            variable = Variable("number", mixed)
        rows, by_weight = _count(variable, weights if most > 2 else None, most)
        categories = {}
        if variable.kind == "category":
            categories[tuple(map(native, variable.levels.tolist()))] = variable.ordered
        examples, is_float = (
            {variable.kind: next(iter(rows))},
            variable.values[:1].dtype.kind == "f",
        )
        form = Value(value.names, (), value.categorised, value.spare)
        return cls(form, most, rows, by_weight, examples, categories, is_float)._bounded()

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        return LevelCounts(
            self.form,
            max(self.most, other.most) if self.is_complete and other.is_complete else 0,
            add(self.rows, other.rows),
            add(self.weights, other.weights),
            other.examples | self.examples,
            self.categories | other.categories,
            self.is_float or other.is_float,
        )._bounded()

    def _bounded(self) -> "LevelCounts":
        """Past the limit, keep a few values to show, and any text among them that is no number."""
        if self.is_complete:
            return self
        shown = list(islice(self.rows, FEW_VALUES + 1))
        if "text" in self.examples:
            values = list(self.rows)
            shown += [values[at] for at in np.flatnonzero(np.isnan(parse_numbers(values)))[:2]]
        rows = dict.fromkeys(shown, 1.0)
        return LevelCounts(self.form, 0, rows, {}, self.examples, self.categories, self.is_float)

    @property
    def is_complete(self) -> bool:
        """Whether every value was counted."""
        return len(self.rows) <= self.most

    @property
    def is_categorical(self) -> bool:
        return bool(self.form.categorised or self.examples.keys() - {"number", "boolean"})

    def sizes(self, weighted: bool) -> Counts:
        """The weight at each value, if the rows have weights that count; else the rows."""
        return self.weights if weighted and self.weights else self.rows

    def type(self, name: str) -> ColumnType:
        """The one type of all the partitions.

        Categories are in the order that one partition's list gives all the others, or else sorted.
        """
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
        longest = max(self.categories, key=len)
        place = {level: at for at, level in enumerate(longest)}
        places = [[place.get(level, -1) for level in own] for own in self.categories]
        if all(at == sorted(at) and -1 not in at for at in places):
            return ColumnType("category", longest, all(self.categories.values()))
        if any(self.categories.values()):
            first, second, *_ = (listing(own, most=4) for own in self.categories)
            raise ColumnError(
                f"The ordered column {name!r} has different categories in different partitions "
                f"({first}; {second}). Give it one list, with astype(pandas.CategoricalDtype).",
                name,
            )
        merged = dict.fromkeys(level for own in self.categories for level in own)
        return ColumnType("category", tuple(sort_levels(merged)))

    def values(self, name: str) -> tuple[Any, ...]:
        """The values in the order given to ``C()``, else a category's, else sorted."""
        known, found = self.type(name), list(self.rows)
        if known.kind == "number":
            found = list(map(float if self.is_float else int, found))
        if self.is_complete and self.form.categorised and self.form.categorised.levels is not None:
            return _listed_levels(name, self.form.categorised.levels, found)
        if known.categories is not None:
            return tuple(level for level in known.categories if level in self.rows)
        return tuple(sort_levels(found))

    def levels(self, name: str) -> tuple[Any, ...]:
        """The values as levels, for which they must be few enough."""
        if not self.is_complete:
            self.refuse_identifier(name, False)
        return self.values(name)

    def refuse_identifier(self, name: str, weighted: bool, escape: str = "") -> None:
        """Refuse labels that hardly repeat. ``escape`` says how to use them regardless."""
        counts = self.sizes(weighted)
        size = f"{len(counts):,} different labels in {sum(counts.values()):,.0f} rows"
        if not self.is_complete:
            size, escape = f"over {MOST_LEVELS:,} different values, too many to be levels", ""
        elif not nearly_unique(counts):
            return
        numbers = stray_text(counts) if isinstance(next(iter(counts)), str) else None
        cause = f"It looks like an identifier or a measurement ({listing(islice(counts, 2))}, ...)."
        if numbers:
            cause = f"{numbers}: make the column numeric, unless it is an identifier."
        raise ColumnError(f"Column {name!r} has {size}. {cause}{escape}", name)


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


def _listed_levels(label: str, listed: Any, found: Sequence[Any]) -> tuple[Any, ...]:
    """The levels that occur, in the order of the list that ``C()`` was given."""
    if isinstance(listed, str) or not isinstance(listed, Iterable):
        raise InputError(f"The levels of {label!r} must be a list, as in levels=['a', 'b'].")
    listed = list(dict.fromkeys(map(native, listed)))
    at = match_levels(found, listed)
    if unlisted := [level for level, place in zip(found, at, strict=True) if place < 0]:
        raise InputError(
            f"The data has {listing(unlisted)}, which the levels of {label!r} leave out. Add them "
            "to the list."
        )
    return tuple(listed[place] for place in np.unique(at))


def unseen_error(name: str, variable: Variable, codes: Any, levels: Sequence[Any]) -> RowError:
    """The error for rows whose level was not among the training rows."""
    rows = np.flatnonzero(codes < 0)
    found = variable.take(rows).coded()
    unseen = list(found.counts())
    # A level that is merely close may be the opposite one, as "male" is to "female".
    alike = [level for level in levels if _plain(level) == _plain(unseen[0])]
    close = f" Did you mean {str(alike[0])!r}?" if alike else ""
    reasons = [f"{name!r} is {str(x)!r}, which the model was not fitted on" for x in found.levels]
    return RowError(
        f"{name!r} has {'a level' if len(unseen) == 1 else 'levels'} that the model was not fitted "
        f"on, in {rows_text(len(rows))}: {listing(unseen)}.{close} The known levels are "
        f"{listing(levels)}. Correct any that is misspelt. For a new one, refit with rows that "
        "have it, or leave its rows out.",
        rows,
        [reasons[code] for code in found.values],
    )


def nearly_unique(counts: Counts) -> bool:
    """Whether there are too many levels, for the number of rows, to be categories."""
    share = len(counts) / sum(counts.values())
    return (len(counts) > _FEW_LEVELS and share > 0.8) or (len(counts) > 50 and share > 0.5)


def stray_text(counts: Counts) -> str | None:
    """If most levels are numbers, words that say so and show a cell that is not."""
    levels = list(islice(counts, _INSPECTED_LEVELS))
    wrong = np.isnan(parse_numbers(levels))
    if wrong.mean() <= 0.5:
        if not wrong.any():
            levels = list(counts)
            wrong = np.isnan(parse_numbers(levels))
        if wrong.any():
            cell = str(levels[wrong.argmax()])
            return f"It looks like numbers stored as text because of cells such as {cell!r}"
    elif (
        np.isnan(parse_numbers(str(x).strip("$€£% ").replace(",", "") for x in levels)).mean() > 0.5
    ):
        return None
    return f"It looks like numbers stored as text, such as {str(levels[wrong.argmax()])!r}"


def stray_text_note(name: str, counts: Counts, escape: str) -> list[Note]:
    """Warn of text with many levels that was probably meant as numbers."""
    numbers = stray_text(counts) if len(counts) > _FEW_LEVELS else None
    if numbers is None:
        return []
    text = f"Column {name!r} is treated as {len(counts):,} categories. {numbers}: make it numeric."
    return [Note(text + escape)]


def _plain(level: Any) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(level)).split()).casefold().rstrip(".,;")


def lookalikes(name: str, levels: Iterable[Any]) -> str:
    """A sentence that names levels which look alike, or nothing."""
    spellings = defaultdict(list)
    for level in levels:
        spellings[_plain(level)].append(level)
    alike = [" and ".join(map(repr, group)) for group in spellings.values() if len(group) > 1]
    if not alike:
        return ""
    more = f"; and {len(alike) - 5:,} more" if len(alike) > 5 else ""
    return (
        f"{name!r} has levels that differ only in case, padding, a last stop or the Unicode form: "
        f"{'; '.join(alike[:5])}{more}. They count as different levels. If they mean the same, "
        "spell them alike."
    )


def small_groups_note(name: str, counts: Counts) -> list[Note]:
    """Warn of sensitive levels with too few rows to estimate."""
    small = [f"{str(level)!r} ({n:g})" for level, n in counts.items() if n < _FEW_ROWS]
    if not small:
        return []
    more = f" and {len(small) - 8:,} more" if len(small) > 8 else ""
    return [
        Note(
            f"The sensitive attribute {name!r} has levels with under {_FEW_ROWS} rows: "
            f"{', '.join(small[:8])}{more}. Their coefficients and their fairness are poorly "
            "estimated. If you merge them with other levels, the bound no longer covers them apart."
        )
    ]
