"""Columns and terms that travel with encoded rows, so that passes can group the rows by them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError
from pyfairml.core.types import Array
from pyfairml.design.design import Design, Factor
from pyfairml.design.evaluate import Evaluator, Value, learn_states
from pyfairml.design.expression import Expression, resolve, variables_of
from pyfairml.design.frame import Frame
from pyfairml.design.levels import level_codes
from pyfairml.design.specification import listed_terms
from pyfairml.design.table import Table
from pyfairml.design.tally import Tally
from pyfairml.design.variable import Variable, as_numbers, widen
from pyfairml.rows.parts import Parts

#: The levels of each column, or None if it holds numbers.
Levels: TypeAlias = dict[str, tuple[Any, ...] | None]


@dataclass(frozen=True)
class Computed:
    """A value for each row, which a function gives for a table or for each partition of one.

    Attributes:
        function: Takes the caller's table, and gives values for all its rows.
        columns: The columns that it reads.
    """

    function: Callable[[Any], Any]
    columns: Sequence[str]


@dataclass(frozen=True, eq=False)
class GroupColumns:
    """How to get some attributes of a frame's rows.

    Attributes:
        sources: For each attribute, its factor, its values or how to compute them.
        numbers: The attributes that must be read as numbers.
        categorised: Those that are levels even if they hold numbers.
    """

    sources: dict[str, Any]
    numbers: Collection[str]
    categorised: Collection[str]
    helpers: dict[str, Any]

    @classmethod
    def of(
        cls,
        design: Design,
        wanted: Mapping[str, Any],
        numbers: Collection[str],
        names: Table,
        scope: Mapping[str, Any],
    ) -> "GroupColumns":
        """Resolve the attributes against the ``names`` of the columns that there are."""
        sources, helpers = {}, dict(design.helpers)
        for name, given in wanted.items():
            if given is not None:
                sources[name] = given
            elif name in design.factors and name not in names:
                sources[name] = design.factors[name]
            else:
                tokens = (
                    token for term in listed_terms([name], names, "by").terms for token in term
                )
                found = (
                    resolve(token, names, {"pd": pd, **scope}, helpers, "by") for token in tokens
                )
                sources |= {e.label: Factor(e, {}) for e in found}
        declared = (name for name in design.levels if isinstance(sources.get(name), Factor))
        return cls(sources, numbers, set(declared), helpers)

    @property
    def columns(self) -> list[str]:
        """The columns that the attributes read."""
        factors = (s.expression for s in self.sources.values() if isinstance(s, Factor))
        computed = (n for s in self.sources.values() if isinstance(s, Computed) for n in s.columns)
        return [*variables_of(factors), *computed]

    def learn(self, frames: Parts) -> tuple[Parts, Levels]:
        """The frames with the attributes as their ``extra``, and each attribute's levels."""
        sources = dict(self.sources)
        for name, source in sources.items():
            if isinstance(source, Factor) and source.expression.code and not source.states:
                present = partial(_present, source.expression, self.helpers)
                parts = frames.then(lambda frame, present=present: (present(frame)[0], None))
                states = learn_states(source.expression, self.helpers, parts)
                sources[name] = replace(source, states=states)
        found = frames.then(replace(self, sources=sources)._values)
        tallies = found.then(_tallies).total()
        levels: Levels = dict.fromkeys(sources)
        for name, tally in tallies.items():
            if tally.is_categorical or tally.kinds.type(name).kind == "boolean":
                levels[name] = tally.levels(name)
        return found.then(partial(_with_extra, levels)), levels

    def _values(self, frame: Frame) -> tuple[Frame, dict[str, tuple[Value, Any]]]:
        """Each attribute's values in the rows that have one, and which rows those are."""
        found = {}
        for name, source in self.sources.items() if len(frame) else ():
            if isinstance(source, Factor):
                evaluator, rows = _present(source.expression, self.helpers, frame)
                if not len(rows):
                    continue
                value = evaluator.evaluate(source.expression, source.states)
                if len(value.columns) > 1:
                    column = source.expression.variables[0]
                    raise InputError(f"{name!r} gives several columns. Group by {column!r} itself.")
            else:
                table = _table(frame)
                given = source.function(table.data) if isinstance(source, Computed) else source
                value = Value({name: table.align(name, given).take(frame.positions)})
                rows = np.arange(len(frame))
            variable, here = value.first, np.flatnonzero(~value.first.missing())
            if name in self.numbers:
                variable = replace(as_numbers(name, variable, "bins names it"), kind="number")
                value = Value({})
            elif name in self.categorised:
                variable = variable.coded()
            if len(here):
                found[name] = replace(value, columns={name: variable.take(here)}), rows[here]
        return frame, found


def _table(frame: Frame) -> Table:
    assert frame.table is not None
    return frame.table


def _present(
    expression: Expression, helpers: Mapping[str, Any], frame: Frame
) -> tuple[Evaluator, Any]:
    """The rows in which a factor's columns all have values, and their places in the frame."""
    variables: dict[str, Variable] = {
        name: replace(frame.variables[name], values=frame.variables[name].values[:])
        if name in frame.variables
        else _table(frame).read(name).take(frame.positions)
        for name in expression.variables
    }
    rows = np.flatnonzero(~np.any([variable.missing() for variable in variables.values()], axis=0))
    present = {name: variable.take(rows) for name, variable in variables.items()}
    return Evaluator(present, frame.index[rows], helpers), rows


def _tallies(found: tuple[Frame, dict[str, tuple[Value, Any]]]) -> dict[str, Tally]:
    return {name: Tally.of(value, None, 2) for name, (value, _) in found[1].items()}


def _with_extra(levels: Levels, found: tuple[Frame, dict[str, tuple[Value, Any]]]) -> Frame:
    frame, values = found
    extra: Array = np.full((len(frame), len(levels)), np.nan, order="F")
    for column, (name, known) in zip(extra.T, levels.items(), strict=True):
        if name in values:
            value, rows = values[name]
            variable = value.first
            column[rows] = widen(variable.values) if known is None else level_codes(variable, known)
    return replace(frame, extra=extra)
