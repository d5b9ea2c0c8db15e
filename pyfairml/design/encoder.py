"""From a table to blocks, in the same way for training rows, new rows and partitions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse as sp

from pyfairml.core.errors import InputError
from pyfairml.core.memory import require_memory
from pyfairml.core.threads import in_order
from pyfairml.core.types import Array, Indices
from pyfairml.design.design import Design, Factor, variables_of
from pyfairml.design.evaluate import checked
from pyfairml.design.formula import SQUARE_MATRICES
from pyfairml.design.frame import OUTCOME, Frame
from pyfairml.design.levels import Value, unseen_error
from pyfairml.design.request import array_label
from pyfairml.design.table import InputTable, open_table
from pyfairml.design.variable import Variable, as_numbers, conform, widen
from pyfairml.responses import Binary, Survival
from pyfairml.responses.base import RowError, refuse_rows, rows_text
from pyfairml.rows.block import SAMPLED_ROWS, Block, Columns, choose_origin
from pyfairml.rows.rows import Parts, block_length, spans
from pyfairml.rows.terms import Product, Term, combine

_LARGEST_WEIGHT = 1e290
#: For each factor's label, its numeric columns, or its level codes as the only column.
#: A column need only give an array when it is sliced.
Inputs = Mapping[str, Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Encoder:
    """A design, and which of its parts to encode. ``encode`` in ``sample`` describes the options.

    Attributes:
        roles: The column of each role that the rows have.
        counted: Whether to read the counts of a grouped response as weights, even without y.
    """

    design: Design
    roles: Mapping[str, str]
    response: bool = True
    sensitive: bool = True
    strata: bool = True
    skip: bool = False
    counted: bool = False

    @cached_property
    def factors(self) -> list[Factor]:
        """The factors of the terms and the strata to encode."""
        design = self.design
        terms = design.coded_sensitive * self.sensitive + design.coded_predictors
        labels = [*(f for labels, _ in terms for f in labels), *design.strata * self.strata]
        return [design.factors[label] for label in dict.fromkeys(labels)]

    @cached_property
    def needed(self) -> tuple[str, ...]:
        """The columns that the response and the factors read."""
        parts = self.design.response_factors.values() if self.response or self.counted else ()
        return variables_of([*parts, *self.factors])

    @property
    def columns(self) -> list[str]:
        """All the columns that may be read."""
        return [*self.needed, *self.roles.values(), OUTCOME]

    def frames(self, table: InputTable, more: Collection[str] = ()) -> Parts:
        """The frame of each partition, whose table also has ``more`` columns."""
        if table.partitions is None:
            return Parts(self.read(table))
        parts: Parts = table.partitions.parts([*self.columns, *more], self.roles.get("id"))
        return parts.then(open_table).then(partial(self.read, alone=False))

    def read(self, table: InputTable, alone: bool = True) -> Frame:
        """The usable rows of a table. Unless it stands ``alone``, it is one partition of many."""
        response, wanted = self.design.response, set(self.columns)
        is_grouped = isinstance(response, Binary) and response.grouped
        if not (is_grouped := is_grouped and (self.response or self.counted)):
            wanted.remove(OUTCOME)
        variables = {name: table.read(name) for name in table.names if name in wanted}
        frame = Frame(variables, table.index.copy(), table=None if alone else table)
        frame = self._skipping(self._complete, frame)
        if "weights" in self.roles:
            frame = replace(frame, weights=frame.variables[self.roles["weights"]].floats())
        if isinstance(response, Binary) and is_grouped and len(frame):
            return self._written_out(response, frame)
        return self._shared(frame) if "id" in self.roles and len(frame) else frame

    def encode(self, frame: Frame) -> Frame:
        """The frame with its blocks."""
        return self._skipping(self._encode, frame)

    def _skipping(self, step: Callable[[Frame], Frame], frame: Frame) -> Frame:
        """Take a step. With ``skip``, take it again without the rows that it refuses."""
        while True:
            try:
                return step(frame)
            except RowError as error:
                if not self.skip:
                    raise
                others = np.delete(np.arange(len(frame)), error.rows)
                frame = frame.explaining(error.rows, error.reasons).take(others)
                frame = replace(frame, n_skipped=frame.n_skipped + len(error.rows))

    def _complete(self, frame: Frame) -> Frame:
        design, roles, typed = self.design, self.roles, dict(frame.variables)
        for name in (name for name in self.needed if name in design.types):
            typed[name] = conform(name, typed[name], design.types[name].kind)
        for role in (role for role in ("weights", "offset", "exposure") if role in roles):
            typed[roles[role]] = as_numbers(roles[role], typed[roles[role]], f"it is the {role}")
        if "weights" in roles:
            _check_weights(roles["weights"], typed[roles["weights"]], frame.index)
        others = {*variables_of(f for f in self.factors if f.code), *design.response_variables}
        alone = (design.factors[own[0]] for own, _ in design.coded_predictors if len(own) == 1)
        lone = {f.name for f in alone if not (f.code or f.levels)} - others - set(roles.values())
        borrowed = frozenset(name for name in lone if typed[name].is_numeric)
        frame = replace(frame, variables=typed, borrowed=borrowed)
        for name, variable in typed.items() if self.skip else ():
            frame = frame.explaining(np.flatnonzero(variable.missing()), f"{name!r} is missing")
        sensitive = design.sensitive_variables if self.sensitive and self.response else ()
        return frame.complete(roles.get("weights"), sensitive)

    def _response_numbers(self, frame: Frame, *parts: str) -> dict[str, Array]:
        found = {}
        for part, factor in self.design.response_factors.items():
            if part in parts:
                variable = checked(factor, frame, rowwise=True).variables[0]
                found[part] = widen(as_numbers(factor.name, variable, "it must be").values)
        return found

    def _written_out(self, response: Binary, frame: Frame) -> Frame:
        """A row for each outcome that a row counts, with that count as its weight."""
        counts = response.counts(
            self._response_numbers(frame, "successes", "failures"), frame.index
        )
        if OUTCOME in frame.variables:  # the table is that of a sample
            counts *= frame.variables[OUTCOME].values[:, None] == np.arange(2)
        rows, outcomes = np.nonzero(counts)
        frame = frame.take(rows)
        return replace(
            frame,
            variables={**frame.variables, OUTCOME: Variable("number", outcomes)},
            weights=counts[rows, outcomes] * (1.0 if frame.weights is None else frame.weights),
            lost=frame.lost._replace(n_kept=int(np.count_nonzero(counts.any(axis=1)))),
        )

    def _shared(self, frame: Frame) -> Frame:
        """Give each row its share of its person's follow-up. A person lies in one cluster."""
        ids = frame.variables[self.roles["id"]]
        persons = pd.factorize(ids.values)[0]
        if (name := self.roles.get("groups", self.roles["id"])) != self.roles["id"]:
            clusters = frame.variables[name]
            firsts = np.unique(persons, return_index=True)[1][persons]
            for row in np.flatnonzero(clusters.values != clusters.values[firsts])[:1]:
                one, other = clusters.take(np.array([firsts[row], row])).cells()
                raise InputError(
                    f"The person {ids.cells()[row]} has rows in several clusters of {name!r}: "
                    f"{one} and {other}. Clusters must be independent, so give all of a person's "
                    "rows one cluster, or leave the clusters out: id= alone clusters on the person."
                )
        times = self._response_numbers(frame, "start", "time")
        # A row of no length keeps a trace, so that its case weight can be had back.
        lengths = np.maximum(times["time"] - times.get("start", 0.0), 1e-100)
        return replace(frame, shares=lengths / np.bincount(persons, lengths)[persons])

    def _encode(self, frame: Frame) -> Frame:
        design, n_rows = self.design, len(frame)
        if not n_rows:
            return replace(frame, blocks=())
        require_room(design.terms, n_rows, 0, False)
        values, inputs, codes = {}, {}, {}
        for factor in self.factors:
            label = factor.label
            values[label] = value = checked(factor, frame)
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
            "groups": self.cluster_codes(frame),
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
        return replace(frame, values=values, blocks=blocks)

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
            value = checked(factor, frame)
            if factor.levels:
                parts[part] = group_codes(factor, value)
            else:
                numbers = as_numbers(factor.name, value.variables[0], "the response must be")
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

    def cluster_codes(self, frame: Frame) -> Any:
        """A whole number for each row's cluster, on which all partitions agree; or None."""
        if "groups" not in self.roles:
            return None
        variable = frame.variables[self.roles["groups"]]
        return pd.factorize(variable.values)[0] if frame.table is None else _hashed(variable)


def group_codes(factor: Factor, value: Value) -> Any:
    """Each row's place in a factor's groups. A new level is refused; another number gets −1."""
    variable, groups = value.variables[0], factor.groups
    if factor.levels is None or (len(groups) == 2 and variable.is_numeric):
        values = variable.values[:]
        codes = (values == groups[1]).view(np.int8) * np.int8(2)
        codes += (values == groups[0]).view(np.int8) - np.int8(1)
        if factor.levels is None or codes.min() >= 0:
            return codes
    codes = variable.codes(groups)
    if codes.min() < 0:
        raise unseen_error(factor.name, variable, codes, groups)
    return codes


def _numbers(factor: Factor, value: Value) -> list[Any]:
    if value.is_categorical or len(value.names) != factor.width:
        raise InputError(
            f"The term {factor.label!r} no longer gives the {factor.width} numeric "
            "column(s) that it gave in training. Give its columns the types that they had then."
        )
    return [variable.values for variable in value.variables]


def _hashed(variable: Variable) -> Any:
    """A whole number is its own code, and any other label is hashed to 64 bits.

    Among a million clusters, the chance that any two share a code is 3e-8.
    """
    if not variable.is_numeric:
        levels = variable.levels
        if isinstance(levels.dtype, np.dtype) and levels.dtype.kind in "iuf":
            codes = _hashed(Variable("number", levels.to_numpy()))
        else:
            codes = pd.util.hash_array(np.array([repr(x) for x in levels], dtype=object))
        return codes.view(np.int64)[variable.values]
    if variable.values.dtype.kind != "f":
        return variable.values.astype(np.int64)
    values = variable.floats()
    whole = (values == np.floor(values)) & (np.abs(values) < 2.0**63)
    hashed = pd.util.hash_array(values).view(np.int64)
    return np.where(whole, np.where(whole, values, 0).astype(np.int64), hashed)


def _check_weights(name: str, column: Variable, index: pd.Index) -> None:
    label = "" if name == array_label("weights") else f" {name!r}"
    if np.nanmax(column.floats(), initial=0) > _LARGEST_WEIGHT:
        raise InputError(f"The weight{label} is infinite or too large to sum. Correct it.")
    negative = (column.values < 0) & ~column.missing()
    remedy = "Weights must be 0 or more. Correct them."
    refuse_rows(negative, f"The weight{label} is negative", column.values, index, remedy)


def _cells_per_row(terms: Sequence[Term]) -> float:
    """The memory that a row of the terms' columns takes, in units of 8 bytes."""
    products = [part for term in terms for part in term.products]
    # A sparse entry is a value and its position.
    return sum(1.5 * p.width / p.indicators if p.is_sparse else p.width for p in products)


def require_room(
    terms: Sequence[Term], n_rows: int, responses: int, fitting: bool, held: bool = True
) -> None:
    """Refuse a design that, with the matrices that fitting it needs, would pass the limit.

    The rows count only if they are all ``held`` at once.
    """
    width, per_row = sum(term.width for term in terms), _cells_per_row(terms)
    needed = 8.0 * (held * n_rows * (per_row + responses) + fitting * SQUARE_MATRICES * width**2)
    remedy = "Use fewer columns."
    if held:
        remedy = "Use fewer rows or columns, or pass a Dask frame or a folder of Parquet files."
    widest = max(terms, key=lambda term: term.width, default=None)
    if fitting and widest and widest.width > max(width / 4, 1):
        how = "merge its levels" + ("" if widest.is_sensitive else ", or leave it out")
        remedy = f"{widest.label!r} makes {widest.width:,} of them: {how}."
    if responses > max(per_row, 2):
        remedy = f"The response has {responses:,} classes: merge them, or treat it as a number."
    require_memory(needed, f"A design of {n_rows:,} rows and {width:,} columns", remedy)


def fill_blocks(
    terms: Sequence[Term], inputs: Inputs, n_rows: int, joined: bool
) -> list[tuple[slice, Columns]]:
    """The rows and the columns of each block. A term whose factors are not given stays zero.

    The blocks share their origin. If ``joined``, their dense columns are views of one matrix, which
    can be sorted in place. Otherwise each is contiguous, which is quicker.
    """
    products = [part for term in terms for part in term.products if part.width]
    is_sparse = np.array([p.is_sparse for p in products for _ in range(p.width)], dtype=bool)
    sparse_at, dense_at = np.flatnonzero(is_sparse), np.flatnonzero(~is_sparse)

    def placed(kind: bool) -> list[tuple[Product, int]]:
        chosen = [part for part in products if part.is_sparse == kind]
        pairs = zip(chosen, accumulate((part.width for part in chosen), initial=0), strict=False)
        return [(part, start) for part, start in pairs if part.codings[0].factor in inputs]

    thick, thin = placed(False), placed(True)
    # Most columns of a wide table are one number as it stands, and need only be copied.
    copied = [(inputs[p.codings[0].factor][0], start) for p, start in thick if _is_one_number(p)]
    computed = [(part, start) for part, start in thick if not _is_one_number(part)]

    def write(dense: Array, rows: slice) -> Array:
        for column, start in copied:
            dense[:, start] = column[rows]
        for part, start in computed:
            where, at, columns = _entries(part, inputs, rows)
            for shift, values in columns:
                dense[slice(None) if where is None else where, at + start + shift] = values
        return dense

    # One allocation costs far fewer page faults than one for each block.
    width, step = len(dense_at), block_length(len(dense_at), len(is_sparse))
    store = np.zeros((n_rows, width) if joined else n_rows * width, order="F")
    origin = np.zeros(len(is_sparse))
    if n_rows > step:
        few = slice(0, n_rows, max(n_rows // SAMPLED_ROWS, 1))
        origin[dense_at] = choose_origin(write(np.zeros((len(range(n_rows)[few]), width)), few))

    def fill(rows: slice) -> tuple[slice, Columns]:
        cells = store[rows] if joined else store[rows.start * width : rows.stop * width]
        dense = write(cells.reshape((rows.stop - rows.start, width), order="F"), rows)
        if n_rows <= step:
            origin[dense_at] = choose_origin(dense)
        shifts = origin[dense_at]
        for column in np.flatnonzero(shifts):
            dense[:, column] -= shifts[column]
        if not len(sparse_at):
            return rows, Columns(dense, origin)
        return rows, Columns(dense, origin, _sparse(thin, inputs, rows, len(sparse_at)), sparse_at)

    return list(in_order(fill, spans(n_rows, step)))


def _is_one_number(part: Product) -> bool:
    first, *rest = part.codings
    is_numeric = not first.indicators and first.contrasts is None and first.omitted is None
    return not rest and is_numeric and len(first.names) == 1


def _sparse(placed: Sequence[tuple[Product, int]], inputs: Inputs, rows: slice, width: int) -> Any:
    shape = (rows.stop - rows.start, width)
    found = []
    for part, start in placed:
        where, at, columns = _entries(part, inputs, rows)
        found += [(np.broadcast_to(v, at.shape), where, at + start + shift) for shift, v in columns]
    if not found:
        return sp.csr_array(shape)
    values, where, at = (np.concatenate(side) for side in zip(*found, strict=True))
    return sp.csr_array((values, (where.astype(np.int32), at.astype(np.int32))), shape, dtype=float)


def _entries(
    part: Product, inputs: Inputs, rows: slice
) -> tuple[Indices | None, Any, list[tuple[int, Any]]]:
    """The cells of a product that may differ from zero, as (where, at, [(shift, values), ...]).

    Row ``where[i]`` has ``values[i]`` in column ``at[i] + shift``. With no indicators in the
    product, ``where`` is None: every row has its value in column ``shift``.
    """
    at: Any = 0
    present = None
    columns: list[tuple[int, Any]] = [(0, None)]
    stride = 1
    for coding in part.codings:
        given = [column[rows] for column in inputs[coding.factor]]
        if coding.indicators:
            codes = given[0].astype(np.intp)
            here = codes != (-1 if coding.omitted is None else coding.omitted)
            if coding.omitted is not None:
                codes -= codes > coding.omitted
            at = at + codes * stride
            present = here if present is None else present & here
        else:
            if coding.contrasts is not None:
                given = list(coding.contrasts.T[:, given[0]])
            elif coding.omitted is not None:
                del given[coding.omitted]
            columns = [
                (shift + j * stride, new if old is None else _multiply(part, old, new))
                for j, new in enumerate(given)
                for shift, old in columns
            ]
        stride *= len(coding.names)
    if present is None:
        return None, 0, columns
    where = np.flatnonzero(present)
    return where, at[where], [(shift, 1.0 if v is None else v[where]) for shift, v in columns]


def _multiply(part: Product, left: Array, right: Array) -> Array:
    try:
        with np.errstate(over="raise"):
            return np.multiply(left, right, dtype=np.float64)
    except FloatingPointError:
        label = ":".join(coding.factor for coding in part.codings)
        raise InputError(f"The term {label!r} is too large to hold. Rescale its columns.") from None
