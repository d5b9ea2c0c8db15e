"""Encoding frames with a design: training rows, new rows and partitions alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note
from pyfairml.core.threads import in_order
from pyfairml.core.types import Array, Indices
from pyfairml.design.design import Design, Factor
from pyfairml.design.evaluate import Value
from pyfairml.design.frame import OUTCOME, Frame, WeightTotals, skipping
from pyfairml.design.levels import level_codes, unseen_error
from pyfairml.design.matrix import fill_blocks, require_room
from pyfairml.design.missing import Attrition
from pyfairml.design.variable import Variable, as_numbers, widen
from pyfairml.responses import Survival
from pyfairml.responses.base import RowError, refuse_rows, rows_text
from pyfairml.rows.block import Block, Layout
from pyfairml.rows.moments import Moments, block_moments
from pyfairml.rows.parts import Extent, Parts
from pyfairml.rows.quantiles import near_ties, tied
from pyfairml.rows.rows import Rows, add
from pyfairml.rows.terms import combine


@dataclass(frozen=True, eq=False)
class Encoded:
    """One frame as blocks, whose weights are as they were given.

    Attributes:
        frame: The rows that were encoded.
        beyond: The number of rows for which each factor's spline was extrapolated.
    """

    frame: Frame
    blocks: list[Block]
    beyond: dict[str, int]


@dataclass(frozen=True, eq=False)
class Encoder:
    """A design, and which of its parts to encode. ``encode`` in ``sample`` describes the options.

    Attributes:
        roles: The column of each role that the rows have.
    """

    design: Design
    roles: Mapping[str, str]
    response: bool = True
    sensitive: bool = True
    strata: bool = True
    skip: bool = False

    @property
    def factors(self) -> list[Factor]:
        """The factors of the terms and the strata to encode."""
        design = self.design
        found = design.factors_of(design.terms if self.sensitive else design.predictors)
        return found + [design.factors[label] for label in design.strata if self.strata]

    def __call__(self, frame: Frame) -> Encoded:
        def attempt(rows: Indices | None) -> Encoded:
            return self._encode(frame if rows is None else frame.take(rows))

        made, reasons = skipping(attempt, len(frame), self.skip)
        if not reasons:
            return made
        at = frame.positions[list(reasons)].tolist()
        return replace(made, frame=made.frame.without(dict(zip(at, reasons.values(), strict=True))))

    def _encode(self, frame: Frame) -> Encoded:
        design, n_rows = self.design, len(frame)
        if not n_rows:
            return Encoded(frame, [], {})
        require_room(design.terms, n_rows, 0, False)
        inputs, codes, beyond = {}, {}, {}
        for factor in self.factors:
            label, value = factor.expression.label, self._value(factor, frame)
            beyond[label] = value.beyond
            if factor.levels or label in design.slots:
                codes[label] = group_codes(factor, value)
            inputs[label] = [codes[label]] if factor.levels else _numbers(factor, value)
        places = {
            labels: self._combinations(labels, [codes[label] for label in labels])
            for labels in design.combinations
            if labels[0] in codes
        }
        arrays = {
            "y": self._y(frame, places.get(design.strata)),
            "weights": np.ones(n_rows) if (shared := frame.shared_weights) is None else shared,
            "offset": self._offset(frame),
            "groups": self._groups(frame),
            "extra": frame.extra,
        }
        if design.slots:
            known = [codes.get(label, np.full(n_rows, -1, np.int8)) for label in design.slots]
            arrays["codes"] = np.array(known).T
        q, is_survival = len(design.sensitive_names), isinstance(design.response, Survival)
        blocks = [
            Block(columns=columns, q=q, **{k: v[rows] for k, v in arrays.items() if v is not None})
            for rows, columns in fill_blocks(design.terms, inputs, n_rows, is_survival)
        ]
        return Encoded(frame, blocks, beyond)

    def _value(self, factor: Factor, frame: Frame) -> Value:
        expression = factor.expression
        if expression.label in frame.values:  # it was checked as it was learnt
            return frame.values[expression.label]
        evaluator = frame.evaluator(self.design.helpers)
        value = evaluator.evaluate(expression, factor.states)
        evaluator.check_finite(expression, value)
        return value

    def _combinations(self, labels: tuple[str, ...], codes: Sequence[Any]) -> Indices:
        """Each row's place among the combinations that training had. Any other is refused."""
        design = self.design
        found = combine(codes, [len(design.factors[label].groups) for label in labels])
        known = design.combinations[labels]
        places = np.minimum(known.searchsorted(found), len(known) - 1)
        if len(rows := np.flatnonzero((known[places] != found) & (found >= 0))):
            names = {code: design.describe(labels, code) for code in pd.unique(found[rows])}
            more = f"; and {len(names) - 4:,} more" if len(names) > 4 else ""
            raise RowError(
                f"The model was not fitted on a combination of levels that is in "
                f"{rows_text(len(rows))}: {'; '.join(list(names.values())[:4])}{more}. It has no "
                "estimate there. Refit with rows that have it, or without crossing those factors.",
                rows,
                [f"The model was not fitted on {names[code]} together" for code in found[rows]],
            )
        return places

    def _y(self, frame: Frame, strata: Indices | None) -> Array:
        """The response. Without it, y holds just each row's stratum, if that was asked for."""
        parts: dict[str, Any] = {} if strata is None else {"stratum": strata.astype(np.float64)}
        if not self.response:
            return np.column_stack([np.empty((len(frame), 0)), *parts.values()])
        response = self.design.response
        if OUTCOME in frame.variables:
            return response.encode({"value": frame.variables[OUTCOME].values}, frame.index)
        for part, factor in self.design.response_factors.items():
            value = self._value(factor, frame)
            if factor.levels:
                parts[part] = group_codes(factor, value)
            else:
                numbers = as_numbers(factor.name, value.first, "the response must be")
                parts[part] = widen(numbers.values) if response.time_columns else numbers.floats()
        if "id" in self.design.roles:
            parts["share"] = np.ones(len(frame)) if frame.shares is None else frame.shares
        return response.encode(parts, frame.index)

    def _offset(self, frame: Frame) -> Array | None:
        given = {role: frame.variables[name] for role, name in self.roles.items()}
        offset = given["offset"].floats() if "offset" in given else None
        if "exposure" not in given:
            return offset
        exposure = given["exposure"].floats()
        fault = f"The exposure {self.roles['exposure']!r} is zero or negative"
        remedy = "It must be positive. Correct it, or leave out rows that were never exposed."
        refuse_rows(exposure <= 0, fault, exposure, frame.index, remedy)
        return np.log(exposure) + (0.0 if offset is None else offset)

    def _groups(self, frame: Frame) -> Any:
        if "groups" not in self.roles:
            return None
        return cluster_codes(frame.variables[self.roles["groups"]], frame.table is None)

    def layout(self, totals: WeightTotals) -> Layout:
        """The layout of rows with these weights."""
        return self.design.layout(
            has_response=self.response,
            has_offset="offset" in self.roles or "exposure" in self.roles,
            has_groups="groups" in self.roles,
            **totals.counts(self.design.weight_type == "frequency"),
        )


def group_codes(factor: Factor, value: Value) -> Any:
    """Each row's place in a factor's groups. A new level is refused; another number gets −1."""
    variable, groups = value.first, factor.groups
    if factor.levels is None or (len(groups) == 2 and variable.is_numeric):
        values = variable.values[:]
        codes = (values == groups[1]).view(np.int8) * np.int8(2)
        codes += (values == groups[0]).view(np.int8) - np.int8(1)
        if factor.levels is None or codes.min() >= 0:
            return codes
    codes = level_codes(variable, groups)
    if codes.min() < 0:
        raise unseen_error(factor.name, variable, codes, groups)
    return codes


def _numbers(factor: Factor, value: Value) -> list[Any]:
    if value.is_categorical or len(value.columns) != factor.width:
        raise InputError(
            f"The term {factor.expression.label!r} no longer gives the {factor.width} numeric "
            "column(s) that it gave in training. Give its columns the types that they had then."
        )
    return [variable.values for variable in value.columns.values()]


def cluster_codes(variable: Variable, alone: bool) -> Any:
    """A whole number for each row's label. Unless the rows stand ``alone``, all parts agree on it.

    A whole number is then its own code. Any other label is hashed to 64 bits: among a million
    clusters, the chance that any two share a code is 3e-8.
    """
    if alone:
        return pd.factorize(variable.values)[0]
    if not variable.is_numeric:
        levels = variable.levels
        if isinstance(levels.dtype, np.dtype) and levels.dtype.kind in "iuf":
            codes = cluster_codes(Variable("number", levels.to_numpy()), False)
        else:
            codes = pd.util.hash_array(np.array([repr(x) for x in levels], dtype=object))
        return codes.view(np.int64)[variable.values]
    if variable.values.dtype.kind != "f":
        return variable.values.astype(np.int64)
    values = variable.floats()
    whole = (values == np.floor(values)) & (np.abs(values) < 2.0**63)
    hashed = pd.util.hash_array(values).view(np.int64)
    return np.where(whole, np.where(whole, values, 0).astype(np.int64), hashed)


def extrapolation_notes(beyond: Mapping[str, int]) -> list[Note]:
    """Warn of each factor whose spline was extrapolated, given the number of such rows."""
    return [
        Note(
            f"{label!r} is extrapolated for {rows_text(count)} outside the range that the spline "
            "was fitted on. Treat those predictions with care."
        )
        for label, count in beyond.items()
        if count
    ]


@dataclass(frozen=True, eq=False)
class _Mark:
    """What tells a later reading of a partition that it has the same rows, in the same order."""

    squares: Array
    order: int

    @classmethod
    def of(cls, encoded: Encoded) -> "_Mark":
        def of_block(block: Block) -> Array:
            columns, offset = block.columns, np.zeros(1) if block.offset is None else block.offset
            dense, origin = columns.dense, columns.origin[columns.dense_at]
            squares = np.vecdot(dense.T, dense.T) + origin * (
                2 * dense.sum(0) + len(block) * origin
            )
            thin = 0 if columns.sparse is None else columns.sparse.indices.sum(dtype=float)
            rest = [len(block), block.weights.sum(), offset @ offset, thin]
            return np.concatenate([rest, (block.y**2).sum(axis=0), squares])

        with np.errstate(over="ignore", invalid="ignore"):
            squares = reduce(add, map(of_block, encoded.blocks), None)
        return cls(np.zeros(0) if squares is None else squares, encoded.frame.order())


@dataclass(frozen=True, eq=False)
class Census:
    """What the pass that counts and checks a table's rows found, and so how to finish its blocks.

    Attributes:
        extents: How much each partition holds.
        marks: What each partition is known again by. A table in memory needs none.
        unit: What the weights are divided by.
        ties: The first and last of each run of times that differ only by rounding.
    """

    layout: Layout
    lost: Attrition
    beyond: dict[str, int]
    extents: list[Extent]
    marks: list[_Mark | None]
    unit: float
    moments: Moments | None
    ties: tuple[Array, Array] | None = None

    @classmethod
    def of(cls, encoder: Encoder, encoded: Parts, with_moments: bool) -> "Census":
        """Make the pass. A fit's first step is the moments, so they can be found on the way."""
        alone = encoded.in_memory

        def count(made: Encoded) -> tuple[Any, ...]:
            blocks, frame = made.blocks, made.frame
            each = in_order(lambda block: block_moments(block, block.y), blocks * with_moments)
            with np.errstate(over="ignore", invalid="ignore"):
                moments = reduce(add, each, None)
            mark = None if alone else _Mark.of(made)
            return frame.lost, frame.totals(), made.beyond, [Extent.of(blocks)], [mark], moments

        lost, totals, beyond, extents, marks, moments = encoded.then(count).total()
        layout = encoder.layout(totals)
        unit = totals.unit(layout.frequency)
        census = cls(
            layout, lost, beyond, extents, marks, unit, moments and moments.scaled(1 / unit)
        )
        if layout.n_rows and (times := layout.response.time_columns):
            ties = near_ties(census._rows(encoded), lambda block: block.y[:, times])
            return replace(census, ties=ties) if len(ties[0]) else census
        return census

    @property
    def starts(self) -> list[int]:
        """The number of rows before each partition."""
        return list(accumulate((extent.n_rows for extent in self.extents[:-1]), initial=0))

    def placed(self, frames: Parts) -> Parts:
        """The frames, with their ``start`` if their rows are in the order of the census."""
        return frames.then(_placed, self.starts, self.marks)

    def rows(self, encoded: Parts) -> Rows:
        """The finished rows, which are kept for later passes where there is room."""
        rows = self._rows(encoded, sum(extent.n_bytes for extent in self.extents))
        rows.known_moments = self.moments
        return rows

    def _rows(self, encoded: Parts, n_bytes: float = np.inf) -> Rows:
        finish = partial(_finished, self.unit, self.layout.response.time_columns, self.ties)
        blocks = encoded.then(finish, self.starts, self.marks)
        return blocks.kept(n_bytes).rows(self.layout, self.extents)


def _placed(start: int, mark: _Mark | None, frame: Frame) -> Frame:
    return replace(frame, start=start if mark is None or mark.order == frame.order() else None)


def _finished(
    unit: float,
    times: list[int],
    ties: tuple[Array, Array] | None,
    start: int,
    mark: _Mark | None,
    encoded: Encoded,
) -> list[Block]:
    """A partition's blocks, with the weights, positions and tied times of the whole table."""
    again = mark and _Mark.of(encoded)
    if mark and again:
        is_alike = again.squares.shape == mark.squares.shape
        if not (is_alike and np.allclose(again.squares, mark.squares, 1e-9, 0, True)):
            raise InputError(
                "The rows have changed since they were first read. Partitions are read again for "
                "each pass, so their files must stay as they are, and random steps such as "
                "sample() need a random_state. Call persist() on a Dask frame to fix its rows."
            )
    blocks, first = [], start
    for block in encoded.blocks:
        changes: dict[str, Any] = {} if unit == 1 else {"weights": block.weights / unit}
        if not (mark and again) or mark.order == again.order:
            changes["positions"] = np.arange(start, start + len(block))
        if ties is not None:
            changes["y"] = y = block.y.copy()
            y[:, times] = tied(y[:, times], *ties)
            if len(times) > 1:
                fault = "The time differs from its start only by rounding"
                labels = encoded.frame.index[start - first :]
                refuse_rows(y[:, times[0]] <= y[:, times[1]], fault, y[:, times[0]], labels)
        blocks.append(replace(block, **changes))
        start += len(block)
    return blocks
