"""Encoding the complete rows of one table with a finished ``Design``."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError
from pyfairml.core.types import Array, Indices, Mask
from pyfairml.data.block import Block, Layout
from pyfairml.data.design import Design
from pyfairml.data.evaluate import Frame, Value
from pyfairml.data.expression import Expression
from pyfairml.data.learn import is_whole
from pyfairml.data.levels import level_codes
from pyfairml.data.matrix import Inputs, fill_blocks
from pyfairml.data.response import encode_classes, encode_numbers, refuse_rows
from pyfairml.data.rows import MemoryRows
from pyfairml.data.terms import Factor
from pyfairml.data.variable import Variable


@dataclass(frozen=True, eq=False)
class _Picked:
    """Some rows of a column, gathered a block at a time so that the whole is never copied."""

    values: Any
    rows: Indices

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> Any:
        return self.values[self.rows[part]]


def plain_columns(
    variables: Mapping[str, Variable],
    predictors: Iterable[Sequence[Expression]],
    others: Iterable[str],
) -> set[str]:
    """The numeric columns that are columns of X as they stand, and that no other code reads."""
    terms = list(predictors)
    alone = {term[0].label for term in terms if len(term) == 1 and not term[0].code}
    read = {name for term in terms for e in term if e.code for name in e.variables}
    return {n for n in alone - read - set(others) if n in variables and variables[n].is_numeric}


def keep_rows(
    variables: Mapping[str, Variable],
    index: pd.Index,
    kept: Mask,
    borrowed: Collection[str],
    helpers: Mapping[str, Any],
) -> Frame:
    """A copy of the rows kept. ``borrowed`` columns, which only go into blocks, are not copied."""
    rows = None if kept.all() else np.flatnonzero(kept)
    taken = dict(variables)
    for name, variable in variables.items():
        if name not in borrowed:
            taken[name] = variable.take(rows)
        elif rows is not None:
            taken[name] = replace(variable, values=_Picked(variable.values, rows), absent=None)
    return Frame(taken, index.copy() if rows is None else index[rows], helpers)


def factor_inputs(factor: Factor, value: Value) -> list[Any]:
    """A factor's numeric columns, or its level codes, with −1 for a level that is not known."""
    if factor.levels is not None:
        return [level_codes(value.first, factor.levels)]
    if value.is_categorical or len(value.columns) != factor.width:
        raise InputError(
            f"The term {factor.expression.label!r} no longer gives the {factor.width} numeric "
            "column(s) that it gave in training. Give its columns the types that they had then."
        )
    return [variable.values for variable in value.columns.values()]


def assemble(
    design: Design,
    frame: Frame,
    inputs: Inputs,
    response: Sequence[Value] | None,
    roles: Mapping[str, str],
) -> MemoryRows:
    """Build the blocks. ``roles`` names the frame's weights, offset, exposure and groups."""
    n_rows = len(frame.index)
    given = {role: frame.variables[name] for role, name in roles.items()}
    if response is None or not n_rows:
        y = np.empty((n_rows, 0))
    elif design.classes:
        y = encode_classes(design.response, level_codes(response[0].first, design.classes))
    else:
        y = encode_numbers(design.response, response, frame.index)
    frequency = design.weight_type == "frequency"
    weights, nobs, repeats = np.ones(n_rows), float(n_rows), float(n_rows)
    if "weights" in given and n_rows:
        weights, nobs, repeats = _weights(given["weights"].floats(), frequency)
    offset = given["offset"].floats() if "offset" in given else None
    if "exposure" in given:
        exposure = given["exposure"].floats()
        fault = f"The exposure {roles['exposure']!r} is zero or negative"
        refuse_rows(exposure <= 0, fault, frame.index, "It must be positive: remove those rows.")
        offset = np.log(exposure) + (0.0 if offset is None else offset)
    groups = pd.factorize(given["groups"].values)[0] if "groups" in given else None
    layout = Layout(
        design.sensitive_names,
        design.predictor_names,
        () if response is None else design.response_names,
        n_rows,
        nobs,
        repeats,
        frequency,
        offset is not None,
        groups is not None,
        design.kind,
    )
    blocks = [
        Block(
            y[rows],
            columns,
            layout.q,
            weights[rows],
            None if offset is None else offset[rows],
            None if groups is None else groups[rows],
        )
        for rows, columns in fill_blocks(design.sensitive + design.predictors, inputs, n_rows)
    ]
    return MemoryRows(blocks, layout)


def _weights(given: Array, frequency: bool) -> tuple[Array, float, float]:
    """The weights as blocks hold them, with a layout's ``nobs`` and ``repeats``."""
    if frequency:
        return given, float(given.sum()), float(given.sum())
    relative = given / given.max()
    repeats = given.sum() if is_whole(given) else len(given)
    return relative / relative.mean(), float(len(given)), float(repeats)
