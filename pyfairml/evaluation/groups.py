"""The groups that are compared: attributes set beside the rows, binned, and crossed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, pairwise
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse as sp

from pyfairml.core.arguments import check_count
from pyfairml.core.errors import InputError, Note, listing, suggestion
from pyfairml.core.types import Array, Indices
from pyfairml.design.levels import lookalikes
from pyfairml.design.sample import Sample
from pyfairml.design.variable import native, spelling
from pyfairml.evaluation.options import AuditOptions
from pyfairml.rows.block import Block, Layout, Predictor
from pyfairml.rows.quantiles import quantiles
from pyfairml.rows.rows import Rows

ALL = "(all)"
#: A figure that rests on fewer rows tells of single people, and is never printed or drawn.
FEWEST_SHOWN = 5
#: Gaps compare every pair of groups, so their number is limited.
_MOST_GROUPS = 500
_MISSING = "(missing)"
_MOST_UNBINNED = 10
_MOST_CROSSED = 6


def is_under(n: Any, least: float) -> Any:
    """Whether an effective number of rows is under some least number, beyond rounding."""
    return n < least * (1 - 1e-9)


def is_grouped(layout: Layout) -> bool:
    """Whether the rows stand for counts of trials, each of which is then counted as a row."""
    return getattr(layout.response, "grouped", False)


def row_count(layout: Layout) -> int:
    """The number of rows, or of trials."""
    return round(layout.nobs) if is_grouped(layout) else layout.n_rows


def extra_columns(columns: int | slice | list[int], block: Block) -> Array:
    """Some of the columns that stand beside a block's rows."""
    assert block.extra is not None
    return block.extra[:, columns]


@dataclass(frozen=True, eq=False)
class Grouping:
    """A division of the rows into groups, none of them empty.

    ``codes`` gives the position in ``labels`` of each row's group. Bins of a number have its
    ``cuts``, and if every row has that number, ``numbers`` gives it.
    """

    name: str
    labels: tuple[str, ...]
    codes: Callable[[Block], Indices]
    crossed: bool = False
    cuts: Array | None = None
    numbers: Callable[[Block], Array] | None = None

    @property
    def width(self) -> int:
        """The number of columns that ``encode`` gives."""
        return len(self.labels) if self.numbers is None else 1

    def encode(self, block: Block) -> sp.csr_array:
        """The attribute as its number, or else as an indicator of each group."""
        if self.numbers is not None:
            return sp.csr_array(self.numbers(block)[:, None])
        n = len(block)
        return sp.csr_array((np.ones(n), self.codes(block), np.arange(n + 1)), (n, self.width))

    def position(self, group: Any) -> int:
        """The position of the group that a user named as the reference."""
        if (label := spelling(native(group))) in self.labels:
            return self.labels.index(label)
        raise InputError(
            f"reference names {group!r}, which is not a group of {self.name!r} in these rows."
            f"{suggestion(group, self.labels)} Choose from {listing(self.labels)}."
        )


#: The one group of all rows.
EVERYONE = Grouping(ALL, (ALL,), lambda block: np.zeros(len(block), dtype=np.intp))


def read_attributes(
    sample: Sample, data: Any, options: AuditOptions, extra: Mapping[str, Any] | None = None
) -> tuple[Rows, dict[str, Any], dict[str, Any]]:
    """The rows with ``extra`` columns and then the attributes beside them, and their levels."""
    wanted = _wanted(options.by, sample)
    binned, extra = options.bins if isinstance(options.bins, Mapping) else {}, extra or {}
    if unknown := [name for name in binned if name not in wanted]:
        raise InputError(
            f"bins names {listing(unknown)}, which is not audited."
            f"{suggestion(unknown[0], wanted)} Choose from {listing(wanted)}, or add to by."
        )
    if both := [name for name in extra if name in wanted]:
        raise InputError(f"{both[0]!r} names both a prediction and an attribute. Rename one.")
    rows, levels = sample.group_columns({**extra, **wanted}, data, binned)
    found = list(levels.items())  # a term is now spelt as in a formula, and a product is split
    return rows, dict(zip(extra, levels.values(), strict=False)), dict(found[len(extra) :])


def find_groups(
    sample: Sample, rows: Rows, levels: Mapping[str, Any], options: AuditOptions, crossed: bool
) -> tuple[list[Grouping], list[Note]]:
    """The groups of the attributes that ``read_attributes`` read, then of their intersections."""
    design, bins = sample.design, options.bins
    found, notes = [], []
    for column, (name, known) in enumerate(levels.items(), start=-len(levels)):
        values = partial(extra_columns, column)
        if known is not None:
            one = _by_value(rows, name, values, np.arange(len(known)), list(map(spelling, known)))
        elif isinstance(bins, Mapping) and name in bins:
            one = _binned(rows, name, values, bins[name])
        elif (few := _distinct(rows, values, name in design.levels)) is None:
            one = _binned(rows, name, values, 4 if isinstance(bins, Mapping) else bins)
        else:
            one = _by_value(rows, name, values, few, list(map(spelling, few.tolist())))
        if (count := len(one.labels)) > _MOST_GROUPS:
            text = f"{name!r} has {count:,} groups, and at most {_MOST_GROUPS} are compared."
            advice = "Merge its levels, and pass that column as by=."
            if options.by is not None:
                raise InputError(f"{text} {advice}")
            notes.append(Note(f"{text} It is left out.", advice=advice))
            continue
        if count == 1:
            notes.append(Note(f"{name!r} has one group in these rows, so it has no gaps."))
        if name not in design.types and (alike := lookalikes(name, one.labels)):
            notes.append(Note(alike))
        found.append(one)
    varied = [one for one in found if len(one.labels) > 1]
    return found + (_intersections(rows, varied, notes) if crossed else []), notes


def _wanted(by: Any, sample: Sample) -> dict[str, Any]:
    """Each attribute's name, with its values if they were given and None if they are a column."""
    by = sample.design.sensitive_attributes if by is None else by
    is_short = getattr(by, "ndim", 0) == 1 and len(by) < _MOST_GROUPS
    if isinstance(by, tuple) or (is_short and set(by) <= sample.design.types.keys()):
        by = list(by)  # names, and not a value for each row
    pairs = [(str(name), values) for name, values in by.items()] if isinstance(by, Mapping) else []
    for item in () if isinstance(by, Mapping) else by if isinstance(by, list) else [by]:
        if isinstance(item, str):
            pairs.append((str(item), None))
        elif np.ndim(item) == 1:
            pairs.append((str(getattr(item, "name", None) or "group"), item))
        else:
            raise InputError(
                "by takes a column's name, a term, a Series, a list of those, or a dict of values "
                f"by name, as in by={{'team': values}}, not {type(item).__name__}."
            )
    for name, values in pairs:
        if values is not None and sum(name == other for other, _ in pairs) > 1:
            raise InputError(f"by has two attributes named {name!r}. Pass a dict to name them.")
    if not pairs:
        raise InputError("by is empty. Name the attributes to compare, as in by=['sex', 'race'].")
    return dict(pairs)


def _distinct(rows: Rows, values: Callable[[Block], Array], are_levels: bool) -> Array | None:
    """The distinct values of a number, or None if they are so many that it should be binned."""
    most = None if are_levels else _MOST_UNBINNED + 1

    def of_block(block: Block) -> Array:
        found = values(block)
        return np.unique(found[~np.isnan(found)])[:most]

    found = np.unique(np.concatenate(list(rows.each(of_block))))
    return found if are_levels or len(found) <= _MOST_UNBINNED else None


def _by_value(rows: Rows, name: str, values: Predictor, ends: Any, labels: list[str]) -> Grouping:
    """A row's group is the first of the ``ends`` that its value does not exceed."""

    def codes(block: Block) -> Indices:
        found = values(block)
        return np.where(np.isnan(found), len(labels), np.searchsorted(ends, found))

    return _occurring(rows, Grouping(name, (*labels, _MISSING), codes))


def _occurring(rows: Rows, grouping: Grouping) -> Grouping:
    """The same without its empty groups."""
    size, codes = len(grouping.labels), grouping.codes
    occurs = rows.sum(lambda block: np.bincount(codes(block), minlength=size)) > 0
    place = np.cumsum(occurs) - 1
    kept = tuple(grouping.labels[at] for at in np.flatnonzero(occurs).tolist())
    return replace(grouping, labels=kept, codes=lambda block: place[codes(block)])


def _binned(rows: Rows, name: str, values: Callable[[Block], Array], bins: Any) -> Grouping:
    if isinstance(bins, Integral):
        cuts = _equal_cuts(rows, values, min(check_count("bins", bins, least=2), _MOST_GROUPS + 1))
    else:
        cuts = _checked_cuts(bins)
    complete = all(list(rows.each(lambda block: np.isfinite(values(block)).all())))
    found = _by_value(rows, name, values, cuts, _bin_labels(cuts))
    return replace(found, cuts=cuts, numbers=values if complete else None)


def _equal_cuts(rows: Rows, values: Callable[[Block], Array], count: int) -> Array:
    """The values that cut a number into ``count`` bins of equal weight."""
    shares = np.arange(1, count) / count
    cuts = np.unique(quantiles(rows, lambda block: values(block)[:, None], shares))
    last = cuts[-1]

    def around(block: Block) -> tuple[bool, float]:
        found = values(block)
        return bool((found > last).any()), found[found < last].max(initial=-np.inf)

    above, below = zip(*rows.each(around), strict=True)
    if not any(above) and max(below) > -np.inf:
        # The top value holds a whole bin's share or more, so it is a bin of its own.
        cuts = np.unique(np.append(cuts[:-1], max(below)))
    return cuts[~np.isnan(cuts)]


def _checked_cuts(bins: Any) -> Array:
    try:
        cuts = np.array(bins, dtype=float)
    except (TypeError, ValueError):
        cuts = np.array(np.nan)
    if cuts.ndim != 1 or np.isnan(cuts).any() or not np.isfinite(cuts).any():
        raise InputError(
            "bins must be a number of bins, a list of cut points such as [25, 40, 60], or a dict "
            f"of those by attribute, not {bins!r}."
        )
    return np.unique(cuts[np.isfinite(cuts)])


def _bin_labels(cuts: Array) -> list[str]:
    """The name of each bin, which includes its upper end, with digits enough to tell them apart."""
    for digits in range(4, 18):
        ends = [spelling(c) if c.is_integer() else f"{c:.{digits}g}" for c in cuts.tolist()]
        if len(set(ends)) == len(ends):
            break
    inner = (f"({low}, {high}]" for low, high in pairwise(ends))
    return [f"<= {ends[0]}", *inner, f"> {ends[-1]}"] if ends else ["all"]


def _intersections(rows: Rows, attributes: list[Grouping], notes: list[Note]) -> list[Grouping]:
    """Every pair of attributes, and all of them together."""
    if len(attributes) > _MOST_CROSSED:
        text = f"Over {_MOST_CROSSED} attributes are not crossed."
        notes.append(Note(text, False, "Name those to cross in by=."))
        return []
    found, too_fine = [], []
    for parts in [*combinations(attributes, 2), *([attributes] if len(attributes) > 2 else [])]:
        crossed = parts[0]
        for part in parts[1:]:
            crossed = _occurring(rows, _cross(crossed, part))
            if len(crossed.labels) > _MOST_GROUPS:
                too_fine.append(" × ".join(part.name for part in parts))
                break
        else:
            found.append(crossed)
    if too_fine:
        text = f"Left out, with over {_MOST_GROUPS} groups: {listing(too_fine)}."
        notes.append(Note(text, False, "Merge levels to see them."))
    return found


def _cross(first: Grouping, second: Grouping) -> Grouping:
    return Grouping(
        f"{first.name} × {second.name}",
        tuple(f"{left} × {right}" for left in first.labels for right in second.labels),
        lambda block: first.codes(block) * len(second.labels) + second.codes(block),
        crossed=True,
    )
