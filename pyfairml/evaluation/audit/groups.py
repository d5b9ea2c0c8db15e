"""The attributes to audit by: set beside the rows, binned, and crossed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np

from pyfairml.core.arguments import check_count
from pyfairml.core.errors import InputError, Note, listing, suggestion
from pyfairml.core.types import Array, Indices
from pyfairml.design.levels import lookalikes
from pyfairml.design.sample import Sample
from pyfairml.design.variable import spelling
from pyfairml.evaluation.audit.bins import beside, bin_labels, checked_cuts, equal_cuts
from pyfairml.rows.block import Block
from pyfairml.rows.rows import Rows

#: Gaps compare every pair of groups, so their number is limited.
MOST_GROUPS = 500
MISSING = "(missing)"
_MOST_UNBINNED = 10
_MOST_CROSSED = 6


@dataclass(frozen=True, eq=False)
class Grouping:
    """A division of the rows into groups, none of them empty.

    Attributes:
        name: The attribute, or those of an intersection.
        labels: The name of each group.
        crossed: Whether it is an intersection.
        numeric: Whether the groups are bins of a number that every row has.
    """

    name: str
    labels: tuple[str, ...]
    crossed: bool = False
    numeric: bool = False


@dataclass(frozen=True, eq=False)
class Assigned:
    """A grouping, and how to find the group of each row in a block.

    Attributes:
        column: Where the number is in ``Block.beside``, if the grouping is ``numeric``.
    """

    grouping: Grouping
    codes: Callable[[Block], Indices]
    column: int | None = None


def assign(
    sample: Sample, data: Any, by: Any, bins: Any, intersections: bool
) -> tuple[Rows, list[Assigned], list[Note]]:
    """The rows with the attributes beside them; the attributes, then their intersections."""
    design, notes = sample.design, []
    wanted = _wanted(design.sensitive_variables if by is None else by)
    named = bins if isinstance(bins, Mapping) else {}
    if unknown := [name for name in named if name not in wanted]:
        raise InputError(
            f"bins names {listing(unknown)}, which is not audited."
            f"{suggestion(unknown[0], wanted)} Choose from {listing(wanted)}, or add to by."
        )
    rows, levels = sample.beside(wanted, data, named)
    found = []
    for column, (name, known) in enumerate(levels.items()):
        if known is not None:
            one = _by_level(rows, name, column, np.arange(len(known), dtype=float), known)
        elif name in named or (few := _values(rows, column, name in design.levels)) is None:
            one = _binned(rows, name, column, named.get(name, 4) if named is bins else bins)
        else:
            one = _by_level(rows, name, column, few, few.tolist())
        labels = one.grouping.labels
        if len(labels) > MOST_GROUPS:
            text = (
                f"{name!r} has {len(labels):,} groups, and an audit compares {MOST_GROUPS} at most."
            )
            if by is not None or len(wanted) == 1:
                raise InputError(f"{text} Merge its levels, and pass that column as by=.")
            notes.append(Note(f"{text} It is left out: merge its levels, and pass that as by=."))
            continue
        if len(labels) == 1:
            notes.append(Note(f"{name!r} has one group in these rows, so it has no gaps."))
        if name not in design.types and (alike := lookalikes(name, labels)):
            notes.append(Note(alike))
        found.append(one)
    if not found:
        raise InputError(notes[0].text)
    varied = [one for one in found if len(one.grouping.labels) > 1]
    return rows, found + (_intersections(rows, varied, notes) if intersections else []), notes


def _wanted(by: Any) -> dict[str, Any]:
    """Each attribute's name, with its values if they were given and None if they are a column."""
    if isinstance(by, Mapping):
        pairs = [(str(name), values) for name, values in by.items()]
    else:
        pairs = []
        for item in by if isinstance(by, list | tuple) else [by]:
            if isinstance(item, str):
                pairs.append((item, None))
            elif np.ndim(item) == 1:
                pairs.append((str(getattr(item, "name", None) or "group"), item))
            else:
                raise InputError(
                    "by takes a column's name, a Series, a list of those, or a dict of values by "
                    f"name, as in by={{'team': values}}. It cannot take {type(item).__name__}."
                )
    given = [name for name, values in pairs if values is not None]
    if repeated := [name for name in given if sum(name == other for other, _ in pairs) > 1]:
        raise InputError(f"by has two attributes named {repeated[0]!r}. Pass a dict to name them.")
    if not pairs:
        raise InputError(
            "by is empty. Name a column, or leave by out for the sensitive attributes."
        )
    return dict(pairs)


def _values(rows: Rows, column: int, are_levels: bool) -> Array | None:
    """The distinct values of a number, or None if they are so many that it should be binned."""
    most = None if are_levels else _MOST_UNBINNED + 1

    def distinct(block: Block) -> Array:
        values = beside(block, column)
        return np.unique(values[~np.isnan(values)])[:most]

    found = np.unique(np.concatenate(list(rows.each(distinct))))
    return found if are_levels or len(found) <= _MOST_UNBINNED else None


def _placed(column: int, ends: Array, missing: int) -> Callable[[Block], Indices]:
    """Codes that give the first of the ``ends`` which a row's value does not exceed."""

    def codes(block: Block) -> Indices:
        values = beside(block, column)
        return np.where(np.isnan(values), missing, np.searchsorted(ends, values))

    return codes


def _by_level(rows: Rows, name: str, column: int, values: Array, levels: Sequence[Any]) -> Assigned:
    codes = _placed(column, values, len(levels))
    labels, codes = _occurring(rows, [*map(spelling, levels), MISSING], codes)
    return Assigned(Grouping(name, labels), codes)


def _binned(rows: Rows, name: str, column: int, bins: Any) -> Assigned:
    if isinstance(bins, Integral):
        cuts = equal_cuts(rows, column, min(check_count("bins", bins, least=2), MOST_GROUPS + 1))
    else:
        cuts = checked_cuts(bins)
    codes = _placed(column, cuts, len(cuts) + 1)
    labels, codes = _occurring(rows, [*bin_labels(cuts), MISSING], codes)
    numeric = all(list(rows.each(lambda block: np.isfinite(beside(block, column)).all())))
    return Assigned(Grouping(name, labels, numeric=numeric), codes, column if numeric else None)


def _occurring(
    rows: Rows, labels: Sequence[str], codes: Callable[[Block], Indices]
) -> tuple[tuple[str, ...], Callable[[Block], Indices]]:
    """The labels that some row has, and codes into those."""
    size = len(labels)
    occurs = rows.sum(lambda block: np.bincount(codes(block), minlength=size)) > 0
    place = np.cumsum(occurs) - 1
    kept = tuple(labels[at] for at in np.flatnonzero(occurs).tolist())
    return kept, lambda block: place[codes(block)]


def _intersections(rows: Rows, attributes: list[Assigned], notes: list[Note]) -> list[Assigned]:
    """Every pair of attributes, and all of them together."""
    if len(attributes) > _MOST_CROSSED:
        text = (
            f"Intersections are left out above {_MOST_CROSSED} attributes. Name those to cross "
            "in by=."
        )
        notes.append(Note(text, warn=False))
        return []
    sets = [*combinations(attributes, 2), *([attributes] if len(attributes) > 2 else [])]
    found, too_fine = [], []
    for parts in sets:
        name = " × ".join(part.grouping.name for part in parts)
        crossed = _crossed(rows, name, parts)
        found += [] if crossed is None else [crossed]
        too_fine += [name] if crossed is None else []
    if too_fine:
        text = (
            f"Left out, with over {MOST_GROUPS} groups: {listing(too_fine)}. Use fewer bins, or "
            "merge levels."
        )
        notes.append(Note(text, warn=False))
    return found


def _crossed(rows: Rows, name: str, parts: Sequence[Assigned]) -> Assigned | None:
    codes, labels = parts[0].codes, parts[0].grouping.labels
    for part in parts[1:]:
        pairs = [f"{left} × {right}" for left in labels for right in part.grouping.labels]
        labels, codes = _occurring(rows, pairs, partial(_pair, codes, part))
        if len(labels) > MOST_GROUPS:
            return None
    return Assigned(Grouping(name, labels, crossed=True), codes)


def _pair(first: Callable[[Block], Indices], second: Assigned, block: Block) -> Indices:
    return first(block) * len(second.grouping.labels) + second.codes(block)
