"""Columns and terms that travel with encoded rows, so that passes can group the rows by them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError
from pyfairml.core.types import Indices
from pyfairml.design.design import Design, Factor
from pyfairml.design.evaluate import evaluate, learn_states
from pyfairml.design.formula import resolve
from pyfairml.design.frame import Frame
from pyfairml.design.levels import LevelCounts, Value
from pyfairml.design.request import listed_terms
from pyfairml.design.table import InputTable
from pyfairml.design.transforms import Categorised
from pyfairml.design.variable import as_numbers, widen
from pyfairml.rows.rows import Parts

#: The levels of each column, or None if it holds numbers.
Levels: TypeAlias = dict[str, tuple[Any, ...] | None]
#: A frame, and each attribute's values in the rows that have one, with those rows.
_Found: TypeAlias = tuple[Frame, dict[str, tuple[Value, Indices]]]


@dataclass(frozen=True)
class Computed:
    """A value for each row, which a function gives for a table or for each partition of one.

    Attributes:
        function: Takes the caller's table, and gives values for all its rows.
        columns: The columns that it reads.
    """

    function: Callable[[Any], Any]
    columns: Sequence[str]


def resolve_attributes(
    design: Design, wanted: Mapping[str, Any], table: InputTable, scope: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """Each attribute's ``Factor``, ``Computed`` or values, and the columns that they read."""
    sources, scope = {}, {"pd": pd, **scope}
    for name, given in wanted.items():
        if given is not None:
            sources[name] = given
        elif name in design.factors and name not in table:
            sources[name] = design.factors[name]
        else:
            tokens = (token for term in listed_terms([name], table, "by").terms for token in term)
            sources |= {token.label: resolve(token, table, scope, "by") for token in tokens}
    columns = [n for one in sources.values() if isinstance(one, Factor) for n in one.variables]
    columns += [n for one in sources.values() if isinstance(one, Computed) for n in one.columns]
    return sources, columns


def with_attributes(
    design: Design, frames: Parts, sources: dict[str, Any], numbers: Collection[str]
) -> tuple[Parts, Levels]:
    """The frames with the attributes as their ``extra``, and each attribute's levels."""
    for name, source in sources.items():
        if isinstance(source, Factor) and source.code and not source.states:
            sources[name] = learn_states(source, frames.then(partial(_present, name, source)))
    declared = [name for name in design.levels if isinstance(sources.get(name), Factor)]
    found = frames.then(partial(_values, sources, numbers, declared))
    counts = found.then(lambda one: {n: LevelCounts.of(v) for n, (v, _) in one[1].items()}).total()
    levels: Levels = dict.fromkeys(sources)
    for name, own in counts.items():
        if own.is_categorical or own.type(name).kind == "boolean":
            levels[name] = own.levels(name)
    return found.then(partial(_with_extra, levels)), levels


def _present(name: str, source: Any, frame: Frame) -> Frame:
    """The columns that an attribute reads, in those rows of a frame which have them all."""
    table, kept = frame.table, frame.variables
    assert table is not None
    if isinstance(source, Factor):
        variables = {
            n: replace(kept[n], values=kept[n].values[:])
            if n in kept
            else table.read(n).take(frame.positions)
            for n in source.variables
        }
    else:
        given = source.function(table.data) if isinstance(source, Computed) else source
        variables = {name: table.align(name, given).take(frame.positions)}
    lacking = np.any([variable.missing() for variable in variables.values()], axis=0)
    return Frame(variables, frame.index).take(np.flatnonzero(~lacking))


def _values(
    sources: Mapping[str, Any], numbers: Collection[str], declared: Collection[str], frame: Frame
) -> _Found:
    found = {}
    for name, source in sources.items() if len(frame) else ():
        if not len(present := _present(name, source, frame)):
            continue
        factor = source if isinstance(source, Factor) else Factor(name, (name,))
        value = evaluate(factor, present)
        variable, *others = value.variables
        if others:
            column = factor.variables[0]
            raise InputError(f"{name!r} gives several columns. Group by {column!r} itself.")
        here = np.flatnonzero(~variable.missing())
        if name in numbers:
            variable = replace(as_numbers(name, variable, "bins names it"), kind="number")
            value = replace(value, categorised=None)
        elif name in declared and not value.is_categorical:
            value = replace(value, categorised=Categorised(None))
        if len(here):
            found[name] = replace(value, variables=[variable.take(here)]), present.positions[here]
    return frame, found


def _with_extra(levels: Levels, found: _Found) -> Frame:
    frame, values = found
    extra = np.full((len(frame), len(levels)), np.nan, order="F")
    for column, (name, known) in zip(extra.T, levels.items(), strict=True):
        if name in values:
            value, rows = values[name]
            (variable,) = value.variables
            column[rows] = widen(variable.values) if known is None else variable.codes(known)
    return replace(frame, extra=extra)
