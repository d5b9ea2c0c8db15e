"""Learning the levels of a categorical factor from counts, and finding them in new rows."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from pyfairml.core.errors import InputError, Note, listing, suggestion
from pyfairml.design.evaluate import Value, rows_text
from pyfairml.design.variable import (
    ColumnError,
    Variable,
    match_levels,
    native,
    parse_numbers,
    sort_levels,
)

#: The rows at each level that occurs. Counts of two tables add up to those of both.
Counts = Mapping[Any, float]

_FEW_ROWS = 10
_FEW_LEVELS = 10
_INSPECTED_LEVELS = 10_000


def order_levels(label: str, value: Value, counts: Counts) -> tuple[Any, ...]:
    """The levels that occur: in the order given to ``C()``, else a category's, else sorted."""
    listed = value.categorised.levels if value.categorised else None
    if listed is None:
        return tuple(counts if value.first.kind == "category" else sort_levels(counts))
    if isinstance(listed, str) or not isinstance(listed, Iterable):
        raise InputError(f"The levels of {label!r} must be a list, as in levels=['a', 'b'].")
    listed = list(dict.fromkeys(map(native, listed)))
    known = set(listed)
    unlisted = [level for level in counts if level not in known]
    if unlisted:
        raise InputError(
            f"The data has {listing(unlisted)}, which the levels of {label!r} leave out. Add them "
            "to the list, or remove those rows."
        )
    return tuple(level for level in listed if level in counts)


def level_codes(variable: Variable, levels: Sequence[Any]) -> Any:
    """The position in ``levels`` of each row's value, or −1."""
    coded = variable.coded()
    positions = match_levels(map(native, coded.levels.tolist()), levels)
    return positions.astype(np.min_scalar_type(-len(levels) - 1)).take(coded.values)


def unseen_error(name: str, variable: Variable, codes: Any, levels: Sequence[Any]) -> InputError:
    """The error for rows whose level was not among the training rows."""
    rows = np.flatnonzero(codes < 0)
    unseen = list(variable.take(rows).counts())
    close = suggestion(unseen[0], levels) if isinstance(unseen[0], str) else ""
    return InputError(
        f"{name!r} has {'a level' if len(unseen) == 1 else 'levels'} that the model was not fitted "
        f"on, in {rows_text(len(rows))}: {listing(unseen)}.{close} The known levels are "
        f"{listing(levels)}. Recode or remove those rows, or refit with them."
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


def refuse_identifier(name: str, counts: Counts, escape: str) -> None:
    """Refuse a column of labels that hardly repeat. ``escape`` says how to use it regardless."""
    if nearly_unique(counts):
        numbers = stray_text(counts)
        cause = (
            f"{numbers}: make the column numeric, unless it is an identifier."
            if numbers
            else f"It looks like an identifier ({listing(islice(counts, 2))}, ...), which "
            "predicts nothing."
        )
        raise ColumnError(
            f"Column {name!r} has {len(counts):,} different labels in "
            f"{sum(counts.values()):,.0f} rows. {cause}{escape}",
            name,
        )


def stray_text_note(name: str, counts: Counts, escape: str) -> list[Note]:
    """Warn of text with many levels that was probably meant as numbers."""
    numbers = stray_text(counts) if len(counts) > _FEW_LEVELS else None
    if numbers is None:
        return []
    text = f"Column {name!r} is treated as {len(counts):,} categories. {numbers}: make it numeric."
    return [Note(text + escape)]


def lookalikes(name: str, levels: Iterable[Any]) -> str:
    """A sentence that names levels which look alike, or nothing."""
    spellings = defaultdict(list)
    for level in levels:
        plain = " ".join(unicodedata.normalize("NFKC", str(level)).split())
        spellings[plain.casefold().rstrip(".,;")].append(level)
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
            "estimated; consider merging them with other levels."
        )
    ]
