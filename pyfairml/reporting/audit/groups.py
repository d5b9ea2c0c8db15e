"""The attributes to audit by: read from the table in memory, binned, and crossed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from numbers import Integral
from typing import Any

import numpy as np

from pyfairml.core.arguments import check_count
from pyfairml.core.errors import InputError, Note, listing, suggestion
from pyfairml.core.types import Array, Indices
from pyfairml.data.complete import missing_cells
from pyfairml.data.levels import lookalikes
from pyfairml.data.sample import Sample
from pyfairml.data.source import Source, open_source
from pyfairml.data.variable import Variable, as_numbers, read_variable, sort_levels, spelling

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
    """A grouping with each row's group, and each row's number if the groups are bins."""

    grouping: Grouping
    codes: Indices
    numbers: Array | None = None


def assign(
    sample: Sample, data: Any, by: Any, bins: Any, intersections: bool
) -> tuple[list[Assigned], list[Note]]:
    """The attributes, then their intersections, for the rows of a sample made from ``data``."""
    design, notes = sample.design, []
    variables = _read(sample, data, _wanted(design.sensitive_variables if by is None else by))
    if isinstance(bins, Mapping) and (unknown := [name for name in bins if name not in variables]):
        raise InputError(
            f"bins names {listing(unknown)}, which is not audited."
            f"{suggestion(unknown[0], variables)} Choose from {listing(variables)}, or add to by."
        )
    weights = sample.rows.collect(lambda block: block.weights)
    found = []
    for name, variable in variables.items():
        named = isinstance(bins, Mapping) and name in bins
        if named:
            variable = as_numbers(name, variable, "bins names it")
        wanted = bins.get(name, 4) if isinstance(bins, Mapping) else bins
        is_number = variable.kind == "number" and name not in design.levels
        if named or (is_number and _has_many_values(variable)):
            one = _binned(name, variable, wanted, weights)
        else:
            one = _by_level(name, variable)
        labels = one.grouping.labels
        if len(labels) > MOST_GROUPS:
            text = (
                f"{name!r} has {len(labels):,} groups, and an audit compares {MOST_GROUPS} at most."
            )
            if by is not None or len(variables) == 1:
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
    return found + (_intersections(varied, notes) if intersections else []), notes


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


def _read(sample: Sample, data: Any, wanted: dict[str, Any]) -> dict[str, Variable]:
    """Each attribute on the rows kept. A missing cell is NaN, or a code of −1."""
    design = sample.design
    held = {*design.sensitive_variables, *design.predictor_variables}
    if sample.rows.layout.response:
        held.update(design.response_variables)
    outside = [name for name, values in wanted.items() if values is None and name not in held]
    if data is None and outside:
        raise InputError(
            f"The model keeps only the columns that it uses, and {outside[0]!r} is not one."
            f"{suggestion(outside[0], held)} Pass the table too, as in audit(df, "
            f"by={outside[0]!r}), or the column itself, as in by=df[{outside[0]!r}]."
        )
    source = Source([], str, sample.input_index, labelled=True)
    if outside:
        source = open_source(data, used=outside)
    variables = {}
    for name, values in wanted.items():
        if values is None and name in held:
            variables[name] = read_variable(name, sample.table([name])[name])
            continue
        if values is None and name not in source:
            raise source.unknown(name, "by")
        whole = source.read(name) if values is None else source.align(name, values)
        absent = missing_cells(whole)[sample.complete]
        cells = whole.values[sample.complete]
        variables[name] = Variable(whole.kind, cells, whole.levels, absent)
    return variables


def _has_many_values(variable: Variable) -> bool:
    values = variable.values[~missing_cells(variable)]
    return any(len(np.unique(part)) > _MOST_UNBINNED for part in (values[:1000], values))


def _by_level(name: str, variable: Variable) -> Assigned:
    coded = variable.coded()
    levels = coded.levels.tolist()
    ordered = levels if variable.kind == "category" else sort_levels(levels)
    place = {level: position for position, level in enumerate(ordered)}
    codes = np.array([*(place[level] for level in levels), 0], dtype=np.intp)[coded.values]
    codes[missing_cells(variable)] = len(levels)
    return _occurring(name, codes, [*map(spelling, ordered), MISSING])


def _binned(name: str, variable: Variable, bins: Any, weights: Array) -> Assigned:
    values, absent = variable.floats(), missing_cells(variable)
    if isinstance(bins, Integral):
        count = min(check_count("bins", bins, least=2), MOST_GROUPS + 1)
        present = values[~absent]
        cuts = quantiles(present, weights[~absent], count)
        if len(cuts) and cuts[-1] == present.max() > present.min():
            # The top value holds a whole bin's share or more, so it is a bin of its own.
            cuts = np.unique(np.append(cuts[:-1], present[present < cuts[-1]].max()))
    else:
        cuts = _checked_cuts(bins)
    codes = np.searchsorted(cuts, values)
    codes[absent] = len(cuts) + 1
    numbers = values if np.isfinite(values).all() and not absent.any() else None
    return _occurring(name, codes, [*bin_labels(cuts), MISSING], numbers)


def quantiles(values: Array, weights: Array, count: int) -> Array:
    """The distinct values that cut the rows into ``count`` parts of about equal weight."""
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    marks = running[-1:, None] * np.arange(1, count) / count
    # The margin keeps the rounding of the weights from moving a cut by a row.
    return np.unique(values[order[np.searchsorted(running, marks.ravel() * (1 - 1e-11))]])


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


def bin_labels(cuts: Array) -> list[str]:
    """The name of each bin, which includes its upper end, with digits enough to tell them apart."""
    for digits in range(4, 18):
        ends = [spelling(c) if c.is_integer() else f"{c:.{digits}g}" for c in cuts.tolist()]
        if len(set(ends)) == len(ends):
            break
    inner = (f"({low}, {high}]" for low, high in pairwise(ends))
    return [f"<= {ends[0]}", *inner, f"> {ends[-1]}"] if ends else ["all"]


def _occurring(
    name: str, codes: Indices, labels: Sequence[str], numbers: Array | None = None
) -> Assigned:
    occurs = np.bincount(codes, minlength=len(labels)) > 0
    kept = tuple(labels[at] for at in np.flatnonzero(occurs).tolist())
    grouping = Grouping(name, kept, numeric=numbers is not None)
    return Assigned(grouping, (np.cumsum(occurs) - 1)[codes], numbers)


def _intersections(attributes: list[Assigned], notes: list[Note]) -> list[Assigned]:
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
        crossed = _crossed(name, parts)
        found += [] if crossed is None else [crossed]
        too_fine += [name] if crossed is None else []
    if too_fine:
        text = (
            f"Left out, with over {MOST_GROUPS} groups: {listing(too_fine)}. Use fewer bins, or "
            "merge levels."
        )
        notes.append(Note(text, warn=False))
    return found


def _crossed(name: str, parts: Sequence[Assigned]) -> Assigned | None:
    codes, labels = parts[0].codes, parts[0].grouping.labels
    for part in parts[1:]:
        own = part.grouping.labels
        pairs = [f"{left} × {right}" for left in labels for right in own]
        joined = _occurring(name, codes * len(own) + part.codes, pairs)
        codes, labels = joined.codes, joined.grouping.labels
        if len(labels) > MOST_GROUPS:
            return None
    return Assigned(Grouping(name, labels, crossed=True), codes)
