"""Columns of the table that travel beside the encoded rows, so that passes can group by them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from pyfairml.core.types import Array
from pyfairml.design.complete import missing_cells
from pyfairml.design.levels import level_codes
from pyfairml.design.variable import Variable, sort_levels
from pyfairml.rows.rows import MemoryRows, Rows

#: The levels of each column, or None if it holds numbers.
Levels: TypeAlias = dict[str, tuple[Any, ...] | None]


def present(variable: Variable) -> Variable:
    """The rows of a column that have a value."""
    lacking = missing_cells(variable)
    return variable.take(np.flatnonzero(~lacking)) if lacking.any() else variable


def beside_levels(variable: Variable) -> tuple[Any, ...] | None:
    """The levels that occur, in a category's order or else sorted."""
    if variable.kind == "number":
        return None
    counts = present(variable).counts()
    return tuple(counts if variable.kind == "category" else sort_levels(counts))


def beside_values(variables: Mapping[str, Variable], levels: Levels) -> Array:
    """The columns side by side, as numbers or codes, with NaN where they have no value."""
    values = np.full((len(next(iter(variables.values()), ())), len(levels)), np.nan, order="F")
    for column, (name, known) in zip(values.T, levels.items(), strict=True):
        here = present(variables[name])
        if len(here):
            found = here.floats() if known is None else level_codes(here, known)
            column[~missing_cells(variables[name])] = found
    return values


def attach(rows: Rows, values: Array) -> MemoryRows:
    """Rows that are in memory, with a row of the values beside each."""
    blocks = list(rows.each(lambda block: block))
    pieces = np.split(values, np.cumsum([len(block) for block in blocks], dtype=np.intp))
    blocks = [replace(block, beside=piece) for block, piece in zip(blocks, pieces, strict=False)]
    return MemoryRows(blocks, rows.layout)
