"""From a caller's table to a ``Sample``: ``prepare`` for training rows, ``encode`` for new ones."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note
from pyfairml.core.types import Array, Indices, Mask
from pyfairml.data.assemble import assemble, factor_inputs, keep_rows, plain_columns
from pyfairml.data.complete import (
    Completeness,
    dropped_note,
    find_complete,
    require_rows,
)
from pyfairml.data.conform import conform, file_types, require_columns
from pyfairml.data.design import Design
from pyfairml.data.evaluate import Frame
from pyfairml.data.learn import learn
from pyfairml.data.levels import unseen_error
from pyfairml.data.matrix import require_room
from pyfairml.data.plan import Plan, make_plan, mentioned, scope_source, variables_of
from pyfairml.data.request import Request, array_label
from pyfairml.data.roles import new_roles, read_roles
from pyfairml.data.rows import Rows
from pyfairml.data.source import Source, is_path, open_source
from pyfairml.data.variable import ColumnError, Variable


@dataclass(frozen=True, eq=False)
class Sample:
    """Encoded rows, and what ties them to the table that they came from.

    Attributes:
        design: The encoding.
        rows: The rows that were kept, in their order.
        index: Their labels.
        complete: Which of the input rows were kept.
        input_index: The labels of all input rows.
        notes: What the user should be told.
        missing_counts: The number of missing values in each column that has any.
        n_dropped: The number of rows dropped for missing values. Rows of weight 0 are not counted.
        n_unseen: The number of rows left out for a level that the design does not know.
    """

    design: Design
    rows: Rows
    index: pd.Index
    complete: Mask
    input_index: pd.Index
    notes: tuple[Note, ...]
    missing_counts: dict[str, int]
    n_dropped: int
    n_unseen: int
    # A column that the blocks hold as it stands is kept only as its type.
    _columns: dict[str, Variable | np.dtype] = field(repr=False)
    _plan: Plan | None = field(repr=False)

    def table(self, columns: Collection[str] | None = None) -> pd.DataFrame:
        """The used columns of the rows kept, or some of them, as they were when encoded."""
        variables = self._variables(self._columns if columns is None else columns)
        frame = pd.DataFrame({name: variable.cells() for name, variable in variables.items()})
        return frame.set_axis(self.index) if variables else pd.DataFrame(index=self.index)

    def label(
        self, values: Any, *, columns: Any = None, name: Any = None, fill: bool = False
    ) -> Any:
        """One value or row of values for each row kept, as a Series or a DataFrame.

        With ``fill``, the result covers every input row, and is missing where one was not kept.
        """
        if np.ndim(values) == 2:
            result = pd.DataFrame(values, columns=columns)
        else:
            result = pd.Series(values, name=name)
        if fill and not self.complete.all():
            result.index = np.flatnonzero(self.complete)
            result = result.reindex(range(len(self.complete)))
        result.index = self.input_index if fill else self.index
        return result

    def subset(self, positions: Indices | Mask) -> "Sample":
        """Prepare some of the rows kept as a training sample of their own, learning all anew."""
        if self._plan is None:
            raise InputError("Only a training sample can be prepared again.")
        rows = np.arange(len(self.index))[positions]
        variables = {name: v.take(rows) for name, v in self._variables(self._columns).items()}
        return _prepare(self._plan, variables, self.index[rows], vetted=True)

    def _variables(self, names: Collection[str]) -> dict[str, Variable]:
        held = {name: self._columns[name] for name in names}
        plain = [name for name, column in held.items() if isinstance(column, np.dtype)]
        places = {name: position for position, name in enumerate(self.rows.layout.names)}
        at = np.array([places[name] for name in plain], dtype=np.intp)
        values = np.empty((0, len(plain)))
        if plain and len(self.index):
            values = self.rows.collect(lambda block: block.columns.array(at))
        rebuilt = dict(zip(plain, values.T, strict=True))
        return {
            name: column if isinstance(column, Variable) else _retyped(rebuilt[name], column)
            for name, column in held.items()
        }


def _retyped(values: Array, dtype: np.dtype) -> Variable:
    """A column from the blocks in its first type, unless float64 has rounded its integers."""
    is_rounded = dtype.kind in "iu" and np.abs(values).max(initial=0) > 2**53
    kind = "boolean" if dtype.kind == "b" else "number"
    return Variable(kind, values if is_rounded else values.astype(dtype))


def prepare(request: Request, data: Any, scope: Mapping[str, Any] | None = None) -> Sample:
    """Learn a design from a table, and encode the table with it.

    ``scope`` holds the caller's variables: the table itself if ``data`` is None, and any
    functions or constants that the formula names.
    """
    scope = {} if scope is None else scope
    if data is None:
        source = scope_source(request, scope)
    else:
        source = open_source(data, used=mentioned(request) if is_path(data) else None)
    plan = make_plan(request, source, scope)
    given = {role: getattr(request, role) for role in plan.roles}
    try:
        variables = _read(source, variables_of([plan.expressions]))
        read_roles(variables, source, given, plan.roles)
        return _prepare(plan, variables, source.index)
    except ColumnError as error:
        raise InputError(f"{error}{plan.how_to_omit(error.column)}") from None


def _prepare(
    plan: Plan, variables: dict[str, Variable], index: pd.Index, vetted: bool = False
) -> Sample:
    found = find_complete(variables, index, plan.roles.get("weights"))
    require_rows(found, plan.missing)
    others = [*variables_of([plan.response]), *plan.roles.values()]
    plain = plain_columns(variables, plan.predictors, others)
    frame = keep_rows(variables, index, found.kept, plain, plan.helpers)
    notes = dropped_note(found, ((n, variables[n]) for n in variables_of(plan.sensitive)))
    try:
        learnt = learn(plan, frame, vetted)
    except ColumnError:
        raise
    except InputError as error:  # the cause may lie in the rows that went
        raise InputError(" ".join([str(error), *(note.text for note in notes)])) from None
    design = learnt.design
    inputs = {label: factor_inputs(design.factors[label], v) for label, v in learnt.values.items()}
    rows = assemble(design, frame, inputs, learnt.response, plan.roles)
    held = _held(frame, variables, plain)
    return _sample(design, rows, frame, index, found, found.kept, notes + learnt.notes, held, plan)


def encode(
    design: Design,
    data: Any,
    *,
    response: bool,
    sensitive: bool,
    offset: Any = None,
    exposure: Any = None,
    weights: Any = None,
    skip_unseen: bool = False,
) -> Sample:
    """Encode new rows as the training rows were.

    Args:
        design: The encoding.
        data: A table, a dict of arrays or the path of a file.
        response: Whether to read y, the weights and the groups too. If so, dropped rows give a
            note. If not, incomplete rows are left out in silence, and there may be none left.
        sensitive: Whether to read S. If not, its columns are zero.
        offset: A column's name or an array, in place of the column used in training.
        exposure: Likewise.
        weights: Likewise.
        skip_unseen: Whether to leave out and count rows with an unknown level, not refuse them.
            There may then be no rows left.
    """
    terms = (design.sensitive if sensitive else ()) + design.predictors
    factors = design.factors_of(terms)
    outcome = design.response.factors if response else ()
    expressions = [factor.expression for factor in (*outcome, *factors)]
    needed = variables_of([expressions])
    beside = (design.weights, design.offset, design.exposure, weights, offset, exposure)
    used = [*needed, *(name for name in beside if isinstance(name, str))]
    source = open_source(data, *file_types(design, needed), used=used)
    require_columns(design, source, needed)
    computed = variables_of([[e for e in expressions if e.column is None]])
    variables = {
        name: conform(name, variable, design.types[name], name in computed)
        for name, variable in _read(source, needed).items()
    }
    given, notes = new_roles(design, source, response, weights, offset, exposure)
    roles = {role: v if isinstance(v, str) else array_label(role) for role, v in given.items()}
    read_roles(variables, source, given, roles)
    found = find_complete(variables, source.index, roles.get("weights"))
    if response:
        require_rows(found, "drop")
        protected = design.sensitive_variables if sensitive else ()
        notes += dropped_note(found, ((name, variables[name]) for name in protected))
    require_room(design.sensitive + design.predictors, int(found.kept.sum()), 0, False)
    others = [*design.response_variables, *design.levels, *roles.values()]
    predictors = [[design.factors[f].expression for f in t.factors] for t in design.predictors]
    plain = plain_columns(variables, predictors, others)
    kept = found.kept.copy()
    while True:  # twice if there are unseen levels to leave out
        frame = keep_rows(variables, source.index, kept, plain, design.helpers)
        values = {
            f: frame.evaluate(f.expression, f.state) for f in (*outcome, *factors) if kept.any()
        }
        columns = {
            factor: factor_inputs(factor, v) for factor, v in values.items() if factor.levels
        }
        unseen = np.zeros(len(frame.index), dtype=bool)
        for factor, (codes,) in columns.items():
            unseen |= codes < 0
            if not skip_unseen and unseen.any():
                name = factor.expression.column or factor.expression.label
                raise unseen_error(name, values[factor].first, codes, factor.levels or ())
        if not unseen.any():
            break
        kept[np.flatnonzero(kept)[unseen]] = False
    inputs = {
        f.expression.label: columns.get(f) or factor_inputs(f, values[f]) for f in factors if values
    }
    y = [values[factor] for factor in outcome if values] if response else None
    rows = assemble(design, frame, inputs, y, roles)
    notes += [note for value in values.values() for note in value.notes]
    held = _held(frame, variables, plain)
    return _sample(design, rows, frame, source.index, found, kept, notes, held, None)


def _read(source: Source, names: Collection[str]) -> dict[str, Variable]:
    wanted = set(names)
    return {name: source.read(name) for name in dict.fromkeys(source.names) if name in wanted}


def _held(
    frame: Frame, variables: Mapping[str, Variable], plain: Collection[str]
) -> dict[str, Variable | np.dtype]:
    return {n: variables[n].values.dtype if n in plain else v for n, v in frame.variables.items()}


def _sample(
    design: Design,
    rows: Rows,
    frame: Frame,
    index: pd.Index,
    found: Completeness,
    kept: Mask,
    notes: Sequence[Note],
    held: dict[str, Variable | np.dtype],
    plan: Plan | None,
) -> Sample:
    n_dropped = int(np.count_nonzero(found.dropped))
    n_unseen = int(np.count_nonzero(found.kept)) - len(frame.index)
    unique = tuple(dict.fromkeys(notes))
    return Sample(
        design, rows, frame.index, kept, index.copy(), unique, found.counts, n_dropped, n_unseen,
        held, plan,
    )  # fmt: skip
