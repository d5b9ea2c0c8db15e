"""Encoding the complete rows of one table with a finished ``Design``."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError
from pyfairml.core.types import Array, Indices, Mask
from pyfairml.design.design import Design
from pyfairml.design.evaluate import Frame, Value, is_whole
from pyfairml.design.expression import Expression
from pyfairml.design.levels import level_codes
from pyfairml.design.matrix import Inputs, fill_blocks
from pyfairml.design.response import encode_classes, encode_numbers, refuse_rows
from pyfairml.design.terms import Factor
from pyfairml.design.variable import Variable
from pyfairml.rows.block import Block, Layout
from pyfairml.rows.rows import MemoryRows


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
    alone: bool = True,
) -> MemoryRows:
    """Build the blocks. ``roles`` names the frame's weights, offset, exposure and groups.

    Unless the table stands ``alone``, it is one part of many: its weights stay as they were given.
    """
    n_rows = len(frame.index)
    given = {role: frame.variables[name] for role, name in roles.items()}
    if response is None or not n_rows:
        y = np.empty((n_rows, 0))
    elif design.classes:
        y = encode_classes(design.response, level_codes(response[0].first, design.classes))
    else:
        y = encode_numbers(design.response, response, frame.index)
    frequency = design.weight_type == "frequency"
    weights, totals = np.ones(n_rows), WeightTotals(n_rows, float(n_rows))
    if "weights" in given:
        weights = given["weights"].floats()
        totals = WeightTotals.of(weights)
        weights = totals.rescaled(weights, frequency) if alone else weights
    offset = given["offset"].floats() if "offset" in given else None
    if "exposure" in given:
        exposure = given["exposure"].floats()
        fault = f"The exposure {roles['exposure']!r} is zero or negative"
        refuse_rows(exposure <= 0, fault, frame.index, "It must be positive: remove those rows.")
        offset = np.log(exposure) + (0.0 if offset is None else offset)
    groups = None
    if "groups" in given:
        labels = given["groups"]
        groups = pd.factorize(labels.values)[0] if alone else cluster_codes(labels)
    layout = Layout(
        design.sensitive_names,
        design.predictor_names,
        () if response is None else design.response_names,
        n_rows,
        0.0,
        0.0,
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
    return MemoryRows(blocks, totals.counted(layout))


@dataclass(frozen=True)
class WeightTotals:
    """What rescaling the weights takes. Those of two tables add up to that of both."""

    n_rows: int = 0
    total: float = 0.0
    whole: bool = True
    least: float = np.inf
    most: float = 0.0

    @classmethod
    def of(cls, weights: Array) -> "WeightTotals":
        """The totals of weights as they were given."""
        if not len(weights):
            return cls()
        ends = float(weights.min()), float(weights.max())
        return cls(len(weights), float(weights.sum()), is_whole(weights), *ends)

    def __add__(self, other: "WeightTotals") -> "WeightTotals":
        total = self.total + other.total
        whole = self.whole and other.whole and total < 2**53
        ends = min(self.least, other.least), max(self.most, other.most)
        return WeightTotals(self.n_rows + other.n_rows, total, whole, *ends)

    def rescaled(self, weights: Array, frequency: bool) -> Array:
        """Weights as blocks hold them: sampling weights have a mean of 1."""
        if frequency:
            return weights
        # Equal weights become exactly 1, which passes are quicker on.
        return weights / (self.most if self.least == self.most else self.total / self.n_rows)

    def counted(self, layout: Layout) -> Layout:
        """A layout with the counts of these rows."""
        nobs = self.total if layout.frequency else float(self.n_rows)
        repeats = self.total if self.whole else nobs
        return replace(layout, n_rows=self.n_rows, nobs=nobs, repeats=repeats)


def cluster_codes(variable: Variable) -> Any:
    """A code for each row that depends on its label alone, so that all parts of a table agree.

    A whole number is its own code. Any other label is hashed to 64 bits: among a million
    clusters, the chance that any two share a code is 3e-8.
    """
    if not variable.is_numeric:
        levels = variable.levels
        if isinstance(levels.dtype, np.dtype) and levels.dtype.kind in "iuf":
            codes = cluster_codes(Variable("number", levels.to_numpy()))
        else:
            codes = pd.util.hash_array(np.array([repr(x) for x in levels], dtype=object))
        return codes.view(np.int64)[variable.values]
    if variable.values.dtype.kind != "f":
        return variable.values.astype(np.int64)
    values = variable.floats()
    whole = (values == np.floor(values)) & (np.abs(values) < 2.0**63)
    hashed = pd.util.hash_array(values).view(np.int64)
    return np.where(whole, np.where(whole, values, 0).astype(np.int64), hashed)
