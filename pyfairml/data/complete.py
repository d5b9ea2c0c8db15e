"""Which rows can be used, and what to say of those that cannot."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note
from pyfairml.core.threads import in_order
from pyfairml.core.types import Mask
from pyfairml.data.evaluate import rows_text
from pyfairml.data.variable import ColumnError, Variable

_SCANNED_CELLS = 2**18
_MOST_GROUPS = 10  # a numeric attribute with no more values than this is taken to form groups


@dataclass(frozen=True, eq=False)
class Completeness:
    """The rows that can be used.

    Attributes:
        kept: The rows with every value, and a weight above 0.
        dropped: The rows that lack a value. Those of weight 0 are not counted.
        counts: How many of those each column accounts for.
    """

    kept: Mask
    dropped: Mask
    counts: dict[str, int]

    def by_column(self, most: int = 8) -> str:
        """The counts as text, largest first."""
        ranked = sorted(self.counts.items(), key=lambda item: -item[1])
        rest = f" and {len(ranked) - most:,} more columns" if len(ranked) > most else ""
        return ", ".join(f"{count:,} in {name!r}" for name, count in ranked[:most]) + rest


def find_complete(
    variables: Mapping[str, Variable], index: pd.Index, weights: str | None
) -> Completeness:
    """Find the rows without missing values. An infinite value in one of them is an error."""
    present = np.ones(len(index), dtype=bool)
    if weights is not None:
        present = (variables[weights].values != 0) | missing_cells(variables[weights])
    suspects = _not_finite(variables, len(index))
    dropped, counts = np.zeros(len(index), dtype=bool), {}
    for name, variable in variables.items():
        if variable.absent is not None or name in suspects:
            lacking = missing_cells(variable) & present
            if lacking.any():
                counts[name] = int(np.count_nonzero(lacking))
                dropped |= lacking
    kept = present & ~dropped
    for name in suspects:
        infinite = np.flatnonzero(np.isinf(variables[name].values) & kept)
        if len(infinite):
            raise ColumnError(
                f"Column {name!r} is infinite in {rows_text(len(infinite))}, first in row "
                f"{index[infinite[0]]}. Correct those values, or make them missing.",
                name,
            )
    return Completeness(kept, dropped, counts)


def missing_cells(variable: Variable) -> Mask:
    """Where a column has no value."""
    lacking = np.isnan(variable.values)
    return lacking if variable.absent is None else lacking | variable.absent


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


def require_rows(found: Completeness, missing: str) -> None:
    """Refuse a table that leaves nothing to work on, or has missing values that it must not."""
    total, worst = len(found.kept), max(found.counts, key=found.counts.__getitem__, default="")
    if found.counts and missing == "raise":
        raise ColumnError(
            f"The data has missing values: {found.by_column()}. Fill them in, or pass "
            f'missing="drop" to drop the {rows_text(int(found.dropped.sum()))}.',
            worst,
        )
    if found.kept.any():
        return
    if found.counts:
        raise ColumnError(
            f"No rows are left, because each of the {total:,} lacks a value: {found.by_column()}. "
            f"Fill in {worst!r}, or do without it.",
            worst,
        )
    raise InputError(
        "Every weight is 0, so no rows are left. Give some rows a positive weight."
        if total
        else "The data has no rows. Check the file, or the filter that made the table."
    )


def dropped_note(found: Completeness, sensitive: Iterable[tuple[str, Variable]]) -> list[Note]:
    """Say what was dropped, and whether it fell much harder on one sensitive group."""
    if not found.counts:
        return []
    lost = int(found.dropped.sum())
    total = lost + int(found.kept.sum())
    text = f"Dropped {lost:,} of {total:,} rows with missing values: {found.by_column()}."
    return [Note(text + "".join(_uneven(name, variable, found) for name, variable in sensitive))]


def _uneven(name: str, variable: Variable, found: Completeness) -> str:
    known = np.flatnonzero((found.kept | found.dropped) & ~missing_cells(variable))
    groups = variable.take(known).coded()
    if variable.is_numeric and len(groups.levels) > _MOST_GROUPS:
        return ""
    size = np.bincount(groups.values)
    lost = np.bincount(groups.values, found.dropped[known])
    others = np.maximum(len(known) - size, 1)
    share, rest = lost / np.maximum(size, 1), (lost.sum() - lost) / others
    overall = lost.sum() / len(known)
    # Of many small groups, some lose more by chance; a gap must also be 2.5 standard errors.
    chance = 2.5 * np.sqrt(overall * (1 - overall) * (1 / np.maximum(size, 1) + 1 / others))
    large = ((share >= 2 * rest) & (share - rest >= 0.05)) | (share - rest >= 0.2)
    flagged = (large & (share - rest > chance)) | (share == 1)
    if not flagged.any():
        return ""
    worst = int(np.argmax(np.where(flagged, lost, -1)))
    return (
        f" That removes {share[worst]:.0%} of the rows where {name!r} is "
        f"{str(groups.levels[worst])!r} but {rest[worst]:.0%} of the others, so the rows that "
        "remain may misrepresent that group."
    )
