"""From a caller's table to a ``Sample``: ``prepare`` for training rows, ``encode`` for new ones."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note, suggestion
from pyfairml.core.types import Array, Indices, Mask
from pyfairml.design.assemble import assemble, factor_inputs, keep_rows, plain_columns
from pyfairml.design.beside import Levels, attach, beside_levels, beside_values
from pyfairml.design.complete import (
    Attrition,
    dropped_note,
    find_complete,
    require_rows,
)
from pyfairml.design.conform import file_types, require_columns
from pyfairml.design.design import Design
from pyfairml.design.encoder import Encoder
from pyfairml.design.evaluate import Frame, extrapolation_notes
from pyfairml.design.formula import column_names
from pyfairml.design.learn import advising, learn, mentioning
from pyfairml.design.plan import Plan, make_plan, mentioned, scope_source, texts_of, variables_of
from pyfairml.design.request import Request
from pyfairml.design.roles import new_roles, read_roles
from pyfairml.design.source import Source, is_partitioned, is_path, open_source
from pyfairml.design.variable import Variable, as_numbers
from pyfairml.rows.rows import Rows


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

    def noting(self, notes: Sequence[Note]) -> "Sample":
        """The same sample with more notes."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), notes=(*self.notes, *notes))
        return other

    def beside(
        self, wanted: Mapping[str, Any], data: Any, numbers: Collection[str]
    ) -> tuple[Rows, Levels]:
        """The rows with some attributes in ``Block.beside``, and the levels of each.

        Numbers stand as they are, and have None for levels. Labels and booleans are codes into
        their levels. A missing value is NaN.

        Args:
            wanted: Each attribute's name, with its values, or None if it is a column.
            data: The table that the sample was made from, for columns that it has not kept.
            numbers: The attributes that are to be binned, and so must be read as numbers.
        """
        outside = [n for n, values in wanted.items() if values is None and n not in self._columns]
        if outside and data is None:
            raise InputError(
                f"The model keeps only the columns that it uses, and {outside[0]!r} is not one."
                f"{suggestion(outside[0], self._columns)} Pass the table too, as in audit(df, "
                f"by={outside[0]!r}), or the column itself, as in by=df[{outside[0]!r}]."
            )
        source = Source([], str, self.input_index, labelled=True)
        if outside:
            source = open_source(data, used=outside, names=outside)
        for name in (name for name in outside if name not in source):
            raise source.unknown(name, "by")
        variables = {}
        for name, values in wanted.items():
            if values is None and name not in outside:
                found = self._variables([name])[name]
            else:
                found = source.read(name) if values is None else source.align(name, values)
                found = found.within(self.complete)
            if name in numbers:
                found = replace(as_numbers(name, found, "bins names it"), kind="number")
            variables[name] = found
        levels = {name: beside_levels(variable) for name, variable in variables.items()}
        return attach(self.rows, beside_values(variables, levels)), levels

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
    if is_partitioned(data):
        from pyfairml.partitions.sample import prepare_partitions

        return prepare_partitions(request, data, scope)
    if data is None:
        source = scope_source(request, scope)
    elif is_path(data):
        names = column_names(texts_of(request)) - scope.keys()
        source = open_source(data, used=mentioned(request), names=names)
    else:
        source = open_source(data)
    plan = make_plan(request, source, scope)
    with advising(plan):
        variables = source.read_all(variables_of([plan.expressions]))
        read_roles(variables, source, {r: getattr(request, r) for r in plan.roles}, plan.roles)
        return _prepare(plan, variables, source.index)


def _prepare(
    plan: Plan, variables: dict[str, Variable], index: pd.Index, vetted: bool = False
) -> Sample:
    found = find_complete(variables, index, plan.roles.get("weights"))
    lost = found.attrition(variables, variables_of(plan.sensitive))
    require_rows(lost, plan.missing)
    others = [*variables_of([plan.response]), *plan.roles.values()]
    plain = plain_columns(variables, plan.predictors, others)
    frame = keep_rows(variables, index, found.kept, plain, plan.helpers)
    notes = dropped_note(lost)
    with mentioning(notes):
        learnt = learn(plan, frame, vetted)
    design = learnt.design
    inputs = {label: factor_inputs(design.factors[label], v) for label, v in learnt.values.items()}
    rows = assemble(design, frame, inputs, learnt.response, plan.roles)
    held = _held(frame, variables, plain)
    return _sample(design, rows, frame, index, lost, found.kept, notes + learnt.notes, held, plan)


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
    encoder = Encoder(design, response, sensitive, skip_unseen)
    if is_partitioned(data):
        from pyfairml.partitions.sample import encode_partitions

        return encode_partitions(encoder, data, weights, offset, exposure)
    used = encoder.columns(weights, offset, exposure)
    source = open_source(data, *file_types(design, encoder.needed), used=used, names=used)
    require_columns(design, source, encoder.needed)
    given, notes = new_roles(design, source, response, weights, offset, exposure)
    return encode_source(encoder, source, given, notes)


def encode_source(
    encoder: Encoder,
    source: Source,
    given: Mapping[str, Any],
    notes: Sequence[Note] = (),
    alone: bool = True,
) -> Sample:
    """Encode an open table. Unless it stands ``alone``, it is a partition, and may have no rows."""
    design, notes = encoder.design, list(notes)
    variables, found = encoder.read(source, given)
    lost = found.attrition(variables, encoder.protected)
    if encoder.response and alone:
        require_rows(lost, "drop")
        notes += dropped_note(lost)
    made = encoder.build(variables, source.index, found.kept, given, alone)
    held = _held(made.frame, variables, made.plain)
    notes += extrapolation_notes(made.beyond)
    return _sample(design, made.rows, made.frame, source.index, lost, made.kept, notes, held, None)


def map_samples(
    function: Callable[[Sample], Any],
    design: Design,
    data: Any,
    sensitive: bool,
    offset: Any = None,
    exposure: Any = None,
) -> Any:
    """A lazy Dask series or frame of what a function makes of each partition's ``Sample``.

    ``data`` is a Dask frame or a folder, which is encoded without its response, or a sample of
    one, whose complete rows are encoded as they were. The other arguments are as in ``encode``.
    """
    from pyfairml.partitions.sample import PartitionedSample, map_partitions

    if isinstance(data, PartitionedSample):
        return data.lazily(function)
    return map_partitions(function, Encoder(design, False, sensitive), data, offset, exposure)


def _held(
    frame: Frame, variables: Mapping[str, Variable], plain: Collection[str]
) -> dict[str, Variable | np.dtype]:
    return {n: variables[n].values.dtype if n in plain else v for n, v in frame.variables.items()}


def _sample(
    design: Design,
    rows: Rows,
    frame: Frame,
    index: pd.Index,
    lost: Attrition,
    kept: Mask,
    notes: Sequence[Note],
    held: dict[str, Variable | np.dtype],
    plan: Plan | None,
) -> Sample:
    n_unseen = lost.n_kept - len(frame.index)
    unique = tuple(dict.fromkeys(notes))
    return Sample(
        design, rows, frame.index, kept, index.copy(), unique, lost.counts, lost.n_dropped,
        n_unseen, held, plan,
    )  # fmt: skip
