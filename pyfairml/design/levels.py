"""Learning the levels of a categorical factor from counts, and finding them in new rows."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.design.variable import (
    ColumnError,
    Variable,
    match_levels,
    native,
    parse_numbers,
)
from pyfairml.responses.base import RowError, rows_text

#: The rows at each level that occurs. Counts of two tables add up to those of both.
Counts = Mapping[Any, float]

_FEW_ROWS = 10
_FEW_LEVELS = 10
_INSPECTED_LEVELS = 10_000


def listed_levels(label: str, listed: Any, found: Sequence[Any]) -> tuple[Any, ...]:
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


def level_codes(variable: Variable, levels: Sequence[Any]) -> Any:
    """The position in ``levels`` of each row's value, or −1."""
    coded = variable.coded()
    positions = match_levels(map(native, coded.levels.tolist()), levels)
    return positions.astype(np.min_scalar_type(-len(levels) - 1)).take(coded.values)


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


def identifier_error(name: str, counts: Counts, size: str, escape: str) -> ColumnError:
    """The error for labels that hardly repeat. ``escape`` says how to use them regardless."""
    numbers = stray_text(counts) if isinstance(next(iter(counts)), str) else None
    cause = (
        f"{numbers}: make the column numeric, unless it is an identifier."
        if numbers
        else f"It looks like an identifier or a measurement ({listing(islice(counts, 2))}, ...)."
    )
    return ColumnError(f"Column {name!r} has {size}. {cause}{escape}", name)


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
