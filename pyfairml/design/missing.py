"""Which rows can be used, and what to say of those that cannot."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note
from pyfairml.core.threads import in_order
from pyfairml.core.types import Array, Mask
from pyfairml.design.variable import MOST_LEVELS, CellError, ColumnError, Variable
from pyfairml.responses.base import rows_text
from pyfairml.rows.rows import add

_SCANNED_CELLS = 2**18
_MOST_GROUPS = 10  # a numeric attribute with no more values than this is taken to form groups


@dataclass(frozen=True, eq=False)
class Attrition:
    """How many rows missing values cost. Those of two tables add up to that of both.

    Attributes:
        n_rows: The number of rows in the table.
        n_kept: Those with every value, and a weight above 0.
        n_dropped: Those that lack a value. Rows of weight 0 are not counted.
        lacking: How many of those each column accounts for.
        groups: For each sensitive column, the rows at each level and how many of them were
            dropped; None for a numeric one with too many values to form groups.
        numeric: The sensitive columns that are numeric.
        n_skipped: The number of rows that were left out for another fault.
    """

    n_rows: int
    n_kept: int
    n_dropped: int = 0
    lacking: dict[str, int] = field(default_factory=dict)
    groups: dict[str, dict[Any, Array] | None] = field(default_factory=dict)
    numeric: frozenset[str] = frozenset()
    n_skipped: int = 0

    @property
    def counts(self) -> dict[str, int]:
        """The number of missing values in each column that has any."""
        return {name: count for name, count in self.lacking.items() if count}

    def by_column(self, most: int = 8) -> str:
        """The counts as text, largest first."""
        ranked = sorted(self.counts.items(), key=lambda item: -item[1])
        rest = f" and {len(ranked) - most:,} more columns" if len(ranked) > most else ""
        return ", ".join(f"{count:,} in {name!r}" for name, count in ranked[:most]) + rest

    def __add__(self, other: "Attrition") -> "Attrition":
        numeric = self.numeric | other.numeric
        groups: dict[str, dict[Any, Array] | None] = {}
        for name, left in self.groups.items():
            right = other.groups[name]
            both = None if left is None or right is None else add(left, right)
            groups[name] = both if len(both or ()) <= _most_groups(name in numeric) else None
        return Attrition(
            self.n_rows + other.n_rows,
            self.n_kept + other.n_kept,
            self.n_dropped + other.n_dropped,
            add(self.lacking, other.lacking),
            groups,
            numeric,
            self.n_skipped + other.n_skipped,
        )


def _most_groups(is_numeric: bool) -> int:
    return _MOST_GROUPS if is_numeric else MOST_LEVELS


def find_complete(
    variables: Mapping[str, Variable],
    index: pd.Index,
    weights: str | None,
    sensitive: Iterable[str],
    alone: bool,
) -> tuple[Mask, Attrition]:
    """The rows with every value and a weight above 0. An infinite value in one is an error.

    Unless the table stands ``alone``, its sensitive groups are counted even if it loses no rows.
    """
    present = np.ones(len(index), dtype=bool)
    if weights is not None:
        present = (variables[weights].values != 0) | variables[weights].missing()
    suspects = _not_finite(variables, len(index))
    dropped, counts = np.zeros(len(index), dtype=bool), dict.fromkeys(variables, 0)
    for name, variable in variables.items():
        if variable.absent is not None or name in suspects:
            lacking = variable.missing() & present
            counts[name] = int(np.count_nonzero(lacking))
            dropped |= lacking
    kept = present & ~dropped
    for name in suspects:
        infinite = np.flatnonzero(np.isinf(variables[name].values) & kept)
        if len(infinite):
            raise CellError(
                f"Column {name!r} is infinite in {rows_text(len(infinite))}, first in row "
                f"{index[infinite[0]]}. Correct those values, or make them missing.",
                name,
                infinite,
                f"{name!r} is infinite",
            )
    n_kept, n_dropped = int(np.count_nonzero(kept)), int(np.count_nonzero(dropped))
    wanted = sensitive if n_dropped or not alone else ()
    groups = {name: _by_group(variables[name], present, dropped) for name in wanted}
    numeric = frozenset(n for n, sizes in groups.items() if sizes and variables[n].is_numeric)
    return kept, Attrition(len(index), n_kept, n_dropped, counts, groups, numeric)


def _by_group(variable: Variable, present: Mask, dropped: Mask) -> dict[Any, Array] | None:
    known = np.flatnonzero(present & ~variable.missing())
    most = _most_groups(variable.is_numeric)
    if len(variable.take(known[:1000]).counts()) > most:
        return None
    groups = variable.take(known).coded()
    sizes, lost = groups.counts(), groups.counts(dropped[known].astype(float))
    if len(sizes) > most:
        return None
    return {level: np.array([size, lost.get(level, 0)]) for level, size in sizes.items()}


def _not_finite(variables: Mapping[str, Variable], n_rows: int) -> list[str]:
    """The float columns with NaN or inf in them."""
    floats = {name: v.values for name, v in variables.items() if v.values.dtype.kind == "f"}
    # Columns cut from a row-major matrix share cache lines, so they are read a few rows at a time.
    strided = sum(not values.flags.contiguous for values in floats.values())
    step = max(_SCANNED_CELLS // max(strided, 1), 1024)

    def scan(start: int) -> list[bool]:
        return [np.isfinite(values[start : start + step]).all() for values in floats.values()]

    finite = np.all([[True] * len(floats), *in_order(scan, range(0, n_rows, step))], axis=0)
    return [name for name, is_finite in zip(floats, finite, strict=True) if not is_finite]


def require_rows(found: Attrition, missing: str) -> None:
    """Refuse a table that leaves nothing to work on, or has missing values that it must not."""
    total, worst = found.n_rows, max(found.counts, key=found.counts.__getitem__, default="")
    if found.counts and missing == "raise":
        raise ColumnError(
            f"The data has missing values: {found.by_column()}. Fill them in, or pass "
            f'missing="drop" to drop the {rows_text(found.n_dropped)}.',
            worst,
        )
    if found.n_kept:
        return
    if found.counts:
        raise ColumnError(
            f"No rows are left, because each of the {total:,} lacks a value: {found.by_column()}. "
            f"Fill in {worst!r}. If it is only a predictor, you can also do without it.",
            worst,
        )
    raise InputError(
        "Every weight is 0, so no rows are left. Check the weights, or the counts of outcomes."
        if total
        else "The data has no rows. Check the file, or the filter that made the table."
    )


def dropped_note(found: Attrition) -> list[Note]:
    """Say what was dropped, and whether it fell much harder on one sensitive group."""
    if not found.counts:
        return []
    lost, total = found.n_dropped, found.n_dropped + found.n_kept
    text = f"Dropped {lost:,} of {total:,} rows with missing values: {found.by_column()}."
    return [Note(text + "".join(_uneven(*item) for item in found.groups.items()))]


def _uneven(name: str, groups: dict[Any, Array] | None) -> str:
    if not groups:
        return ""
    size, lost = np.array(list(groups.values())).T
    others = np.maximum(size.sum() - size, 1)
    share, rest = lost / np.maximum(size, 1), (lost.sum() - lost) / others
    overall = lost.sum() / size.sum()
    # Of many small groups, some lose more by chance; a gap must also be 2.5 standard errors.
    chance = 2.5 * np.sqrt(overall * (1 - overall) * (1 / np.maximum(size, 1) + 1 / others))
    large = ((share >= 2 * rest) & (share - rest >= 0.05)) | (share - rest >= 0.2)
    flagged = (large & (share - rest > chance)) | (share == 1)
    if not flagged.any():
        return ""
    worst = int(np.argmax(np.where(flagged, lost, -1)))
    return (
        f" That removes {share[worst]:.0%} of the rows where {name!r} is "
        f"{str(list(groups)[worst])!r} but {rest[worst]:.0%} of the others, so the rows that "
        "remain may misrepresent that group."
    )
