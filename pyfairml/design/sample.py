"""From a caller's table to a ``Sample``: ``prepare`` for training rows, ``encode`` for new ones.

Both take the same steps, in memory and on partitions: a ``Reader`` gives frames of complete rows,
an ``Encoder`` makes blocks of them, and a ``Census`` counts and checks those. ``prepare`` first
learns the design from the frames.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse as sp

from pyfairml.core.errors import InputError, Note, listing, suggestion
from pyfairml.core.linalg import regression
from pyfairml.core.types import Array, Indices, Mask
from pyfairml.design.design import Design
from pyfairml.design.encoder import Census, Encoder, cluster_codes, extrapolation_notes
from pyfairml.design.expression import Expression, variables_of
from pyfairml.design.formula import mentions, quote, restore, sides, split
from pyfairml.design.frame import OUTCOME, Frame, Frames, Reader
from pyfairml.design.group_columns import Computed, GroupColumns, Levels
from pyfairml.design.learn import learn
from pyfairml.design.missing import Attrition, dropped_note, require_rows
from pyfairml.design.request import Request, array_label
from pyfairml.design.specification import Specification, specify, specify_response
from pyfairml.design.table import ScopeTable, Table, is_path, open_data, open_table
from pyfairml.design.variable import ColumnError, Variable
from pyfairml.responses import Binary, Inferred, Response, Survival
from pyfairml.rows.block import Block, require_positions, uniform
from pyfairml.rows.moments import moments
from pyfairml.rows.parts import OnePart, Parts, refuse_gathering
from pyfairml.rows.rows import PresortedRows, Rows


@dataclass(frozen=True, eq=False)
class _Partitioned:
    """How to read the rows of a partitioned sample again."""

    table: Table
    reader: Reader
    frames: Frames
    census: Census


@dataclass(frozen=True, eq=False)
class Sample:
    """Encoded rows, and what ties them to the table that they came from.

    The members that have a value for each row refuse if the rows are partitioned.

    Attributes:
        rows: The rows that were kept, in their order. A row of grouped counts is written out as
            one for each outcome that it has.
        notes: What the user should be told.
        missing_counts: The number of missing values in each column that has any.
        n_dropped: The number of rows dropped for missing values. Rows of weight 0 are not counted.
        n_unseen: The number of rows that were skipped for a level that the design does not know,
            or for a value that it cannot encode.
    """

    rows: Rows
    notes: tuple[Note, ...]
    missing_counts: dict[str, int]
    n_dropped: int
    n_unseen: int
    _encoder: Encoder = field(repr=False)
    # A frame's borrowed columns are kept only as their types, since the blocks hold their values.
    _origin: Frame | _Partitioned = field(repr=False)
    _specification: Specification | None = field(repr=False)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self.rows.in_memory:
            return super().__reduce_ex__(protocol)
        import cloudpickle  # a Dask graph may hold any function

        return _unpickled, (cloudpickle.dumps([getattr(self, f.name) for f in fields(self)]),)

    @property
    def design(self) -> Design:
        """The encoding."""
        return self._encoder.design

    @property
    def _frame(self) -> Frame:
        if not isinstance(self._origin, Frame):
            refuse_gathering("This")
        return self._origin

    @property
    def input_index(self) -> pd.Index:
        """The labels of all the table's rows."""
        return self._frame.input_index

    @property
    def input_positions(self) -> Indices:
        """The position in the table of each row that was kept."""
        return self._frame.positions

    @property
    def index(self) -> pd.Index:
        """The label of each row that was kept."""
        return self._frame.index

    @cached_property
    def complete(self) -> Mask:
        """Which of the table's rows were kept."""
        return np.bincount(self.input_positions, minlength=len(self.input_index)) > 0

    @property
    def reasons(self) -> pd.Series:
        """Why each of the table's rows was left out, if it was encoded with ``skip``."""
        reasons = np.full(len(self.input_index), np.nan, dtype=object)
        reasons[list(self._frame.reasons)] = list(self._frame.reasons.values())
        return pd.Series(reasons, self.input_index, object)

    def table(self, columns: Collection[str] | None = None) -> pd.DataFrame:
        """The used columns of the rows kept, or some of them, as they were when encoded."""
        names = list(self._frame.variables if columns is None else columns)
        variables = self._restored(names).variables
        frame = pd.DataFrame({name: variables[name].cells() for name in names})
        return frame.set_axis(self.index) if names else pd.DataFrame(index=self.index)

    def label(
        self, values: Any, *, columns: Any = None, name: Any = None, fill: bool = False
    ) -> Any:
        """One value or row of values for each row kept, as a Series or a DataFrame.

        A row of grouped counts gets the value of its first outcome. With ``fill``, the result
        covers every row of the table, and is missing where one was not kept.
        """
        if np.ndim(values) == 2:
            result = pd.DataFrame(values, columns=columns)
        else:
            result = pd.Series(values, name=name)
        frame = self._frame
        if frame.rows is None:
            return result.set_axis(frame.input_index)
        result.index = frame.rows
        if OUTCOME in frame.variables:
            result = result[~result.index.duplicated()]
        if fill:
            result = result.reindex(range(len(frame.input_index)))
        return result.set_axis(frame.input_index[result.index])

    def labels(self, positions: Indices) -> pd.Index:
        """The table's labels of the rows at some rising ``Block.positions``."""
        if isinstance(self._origin, Frame):
            return self.index[positions]
        first, *rest = self._frames().then(partial(_labels, positions)).gather()
        return first.append(rest)

    def noting(self, notes: Sequence[Note]) -> "Sample":
        """The same sample with more notes."""
        return replace(self, notes=(*self.notes, *notes))

    def group_columns(
        self,
        wanted: Mapping[str, Any],
        data: Any = None,
        numbers: Collection[str] = (),
        scope: Mapping[str, Any] | None = None,
    ) -> tuple[Rows, Levels]:
        """The rows with some attributes in ``Block.extra``, and the levels of each.

        Numbers stand as they are, and have None for levels. Labels and booleans are codes into
        their levels. A missing value is NaN. A term such as ``sex:race`` gives each of its factors.

        Args:
            wanted: Each attribute's name, with its values, a ``Computed``, or None if the name is
                a column or a term.
            data: The table that the sample was made from, for columns that it has not kept.
                Partitions are read again, and need none.
            numbers: The attributes that are to be binned, and so must be read as numbers.
            scope: The functions and constants that terms may use, besides pandas as ``pd``.
        """
        origin, design = self._origin, self.design
        if isinstance(origin, _Partitioned):
            if any(not isinstance(given, Computed | None) for given in wanted.values()):
                raise InputError(
                    "With a Dask frame or a folder, by takes only the names of columns, and terms. "
                    "Add the values to the table, as in data.assign(team=...), and pass by='team'."
                )
            columns = GroupColumns.of(design, wanted, numbers, origin.table, scope or {})
            frames, levels = columns.learn(self._frames(columns.columns))
            return origin.census.rows(frames.then(self._encoder)), levels
        table = self._input_table(wanted, data)
        names = Table(
            list(dict.fromkeys([*table.names, *origin.variables])), str, table.index, True
        )
        columns = GroupColumns.of(design, wanted, numbers, names, scope or {})
        frame = replace(self._restored(columns.columns), table=table)
        frames, levels = columns.learn(OnePart(frame))
        extra = frames.total().extra
        rows = self.rows.map(lambda block: replace(block, extra=extra[block.positions])).cached()
        rows.known_moments = self.rows.known_moments
        return rows, levels

    def _input_table(self, wanted: Mapping[str, Any], data: Any) -> Table:
        """The caller's table, if some attribute may need more of it than the sample has kept."""
        kept = {*self._frame.variables, *self.design.factors}
        texts = [name for name, given in wanted.items() if given is None and name not in kept]
        computed = [n for c in wanted.values() if isinstance(c, Computed) for n in c.columns]
        if data is not None and (texts or computed):
            used = mentions(texts).used or ()
            return open_table(data, self.design.reading, used=[*used, *computed], names=texts)
        for name in (name for name in texts if name.isidentifier()):
            raise InputError(
                f"The model keeps only the columns that it uses, and {name!r} is not one."
                f"{suggestion(name, kept)} Pass the table too, as in audit(df, by={name!r}), or "
                f"the column itself, as in by=df[{name!r}]."
            )
        return Table([], str, self.input_index, True)

    def subset(self, positions: Indices | Mask) -> "Sample":
        """Prepare some of the rows kept as a training sample of their own, learning all anew."""
        rows = np.arange(len(self.index))[positions]
        return self._relearnt(self._picking(lambda frame: rows))

    def split(
        self, test: Indices | Callable[[Array], Mask], seed: Any = 0, train: Indices | None = None
    ) -> tuple["Sample", "Sample"]:
        """A training sample with all learnt anew, and a test sample in its encoding.

        Test rows that have a level which the training rows lack are skipped and counted.

        Args:
            test: The positions of the test rows; or, on partitions too, a function that picks them
                by ``uniform(block.keys, seed)``.
            seed: The seed of those draws.
            train: The positions of the training rows, if they are not all the others.
        """
        groups = self.design.groups

        def is_test(frame: Frame) -> Mask:
            if not callable(test):
                return np.isin(np.arange(len(frame)), test)
            if groups is not None:
                keys = cluster_codes(frame.variables[groups], frame.table is None)
            else:
                keys = require_positions(frame.start) + np.arange(len(frame))
            return test(uniform(keys, seed))

        others = self._picking(lambda f: np.flatnonzero(~is_test(f)) if train is None else train)
        training = self._relearnt(others)
        held = self._picking(lambda f: np.flatnonzero(is_test(f)) if callable(test) else test)
        encoder = replace(training._encoder, skip=True)
        return training, _encode_frames(encoder, held, held(()), self._partitioned)

    @property
    def _partitioned(self) -> tuple[Table, Reader] | None:
        origin = self._origin
        return None if isinstance(origin, Frame) else (origin.table, origin.reader)

    def _relearnt(self, frames: Frames) -> "Sample":
        if self._specification is None:
            raise InputError("Only a training sample can be prepared again.")
        # The type of the response and the coding of a status stay those of the whole table.
        spec = replace(self._specification, response=self.design.response)
        return _prepare_frames(spec, frames, self._partitioned, vetted=True)

    def _picking(self, pick: Callable[[Frame], Indices]) -> Frames:
        def picked(frame: Frame) -> Frame:
            rows = np.asarray(pick(frame), dtype=np.intp)
            return replace(frame.take(rows), lost=Attrition(len(rows), len(rows)))

        return lambda more: self._frames(more).then(picked)

    def _frames(self, more: Collection[str] = ()) -> Parts:
        origin = self._origin
        if isinstance(origin, Frame):
            return OnePart(self._restored(origin.variables))
        frames = origin.frames(more)
        if self._encoder.skip:
            frames = frames.then(self._encoder).then(lambda made: made.frame)
        return origin.census.placed(frames)

    def _restored(self, names: Collection[str]) -> Frame:
        """The frame, with those of some columns that it borrowed read back from the blocks."""
        frame = self._frame
        wanted = [name for name in frame.borrowed if name in names]
        if not (wanted and len(frame)):
            return frame
        places = {term.column: term.start for term in self.design.predictors}
        at = np.array([places[name] for name in wanted])
        values = self.rows.collect(lambda block: block.columns.array(at))
        variables = dict(frame.variables)
        for name, column in zip(wanted, values.T, strict=True):
            dtype = variables[name].values.dtype
            is_rounded = dtype.kind in "iu" and np.abs(column).max() > 2**53
            variables[name] = replace(
                variables[name], values=column.astype(float if is_rounded else dtype)
            )
        return replace(frame, variables=variables)


def _unpickled(state: bytes) -> Sample:
    import cloudpickle

    return Sample(*cloudpickle.loads(state))


def _labels(positions: Indices, frame: Frame) -> pd.Index:
    start = require_positions(frame.start)
    return frame.index[positions[(positions >= start) & (positions < start + len(frame))] - start]


def prepare(request: Request, data: Any, scope: Mapping[str, Any] | None = None) -> Sample:
    """Learn a design from a table, and encode the table with it.

    ``scope`` holds the caller's variables: the table itself if ``data`` is None, and any
    functions or constants that the formula names.
    """
    scope = {} if scope is None else scope
    table = _open_for(request, data, scope)
    return _prepare_table(specify(request, table, scope), request, table)


def outcomes(
    data: Any,
    response: Any,
    expected: Response | None = None,
    scope: Mapping[str, Any] | None = None,
    **roles: Any,
) -> Sample:
    """A sample with a response, if one is named, but no S or X: the rows to judge scores on.

    Args:
        data: A table, a file, or a ``Table`` that ``open_data`` gave.
        response: A column, anything that may stand left of a formula's ``~``, values, or None.
        expected: Its type. By default that follows from its values.
        scope: The caller's variables.
        roles: The weights and other such arguments of a ``Request``.
    """
    table = open_data(data)
    if not isinstance(response, str | None):
        values, response = response, str(getattr(response, "name", None) or "response")
        table = table.with_column(response, values)
    left = None if response is None else quote(response) if response in table else response
    request = Request(
        f"{left} ~ 1", (), Inferred(survival=True) if expected is None else expected, **roles
    )
    spec = specify_response(request, left and split(left)[0], table, scope or {})
    return _prepare_table(spec, request, table)


def _open_for(request: Request, data: Any, scope: Mapping[str, Any]) -> Table:
    if data is None:
        return ScopeTable(scope, sorted(mentions([restore(sides(request.formula)[0])]).names))
    if not is_path(data):
        return open_data(data)
    found = request.mentions
    return open_data(data, used=found.used, names=found.names - scope.keys())


def _prepare_table(spec: Specification, request: Request, table: Table) -> Sample:
    from pyfairml.files import reading_of

    spec = replace(spec, reading=reading_of(table.data))
    given = {role: request.roles.get(role, name) for role, name in spec.roles.items()}
    sensitive = variables_of(e for term in spec.sensitive for e in term)
    lone = _lone(spec.predictors)
    reader = Reader(
        spec.factors, given, spec.response, spec.response_parts, sensitive, lone, spec.helpers
    )
    try:
        partitioned = table.partitions and (table, reader)
        return _prepare_frames(spec, reader.frames(table), partitioned).noting(table.notes)
    except ColumnError as error:
        raise InputError(f"{error}{spec.how_to_omit(error.column)}") from None


def _lone(terms: Sequence[Sequence[Expression]]) -> set[str]:
    return {term[0].variables[0] for term in terms if len(term) == 1 and not term[0].code}


def _prepare_frames(
    spec: Specification,
    frames: Frames,
    partitioned: tuple[Table, Reader] | None,
    vetted: bool = False,
) -> Sample:
    design, computed, notes = learn(spec, frames(()), vetted)
    encoder = Encoder(design, design.roles, response=bool(spec.response_parts))
    sample = _encode_frames(encoder, frames, computed, partitioned, spec)
    if design.strata and not vetted:
        _check_strata(sample.rows)
    return replace(sample, notes=tuple(dict.fromkeys([*sample.notes, *notes])))


def _encode_frames(
    encoder: Encoder,
    frames: Frames,
    computed: Parts,
    partitioned: tuple[Table, Reader] | None,
    spec: Specification | None = None,
) -> Sample:
    """Encode the ``computed`` frames. ``frames`` gives them anew, should they be needed again."""
    encoded, is_training = computed.then(encoder), bool(spec and spec.sensitive)
    census = Census.of(encoder, encoded, with_moments=is_training)
    lost = census.lost
    notes = dropped_note(lost) if encoder.response or spec else []
    notes += extrapolation_notes(census.beyond)
    rows, response = census.rows(encoded), encoder.design.response
    if is_training and isinstance(response, Survival):
        rows = PresortedRows.sorting(rows, lambda block: response.order(block.y))
    origin: Frame | _Partitioned = (
        _Partitioned(*partitioned, frames, census)
        if partitioned
        else _lightened(encoded.total().frame)
    )
    counts = lost.counts, lost.n_dropped, lost.n_skipped
    return Sample(rows, tuple(notes), *counts, encoder, origin, spec)


def _lightened(frame: Frame) -> Frame:
    """A frame to keep, which holds no array of the caller's and no computed factor."""
    variables = dict(frame.variables)
    for name in frame.borrowed:
        variables[name] = Variable(variables[name].kind, variables[name].values[:0].copy())
    return replace(frame, variables=variables, values={})


def _check_strata(rows: Rows) -> None:
    """Refuse strata that explain most of S, or of any combination of its columns."""
    response, layout = rows.layout.response, rows.layout
    assert isinstance(response, Survival)
    count, q = len(response.strata), layout.q
    whole = moments(rows).take(np.arange(q))

    def totals(block: Block) -> Array:
        where = response.stratum(block.y), np.arange(len(block))
        members = sp.csr_array((block.weights, where), (count, len(block)))
        return members @ np.column_stack([np.ones(len(block)), block.S - whole.mean])

    sums = rows.sum(totals)
    between = sums[:, 1:].T @ (sums[:, 1:] / sums[:, :1])
    shares = regression(whole.scatter, between)
    explained = float(np.linalg.eigvals(shares).real.max())
    # Small strata explain a part of anything by chance.
    chance = min((np.sqrt(count - 1) + np.sqrt(q - 1)) ** 2 / max(layout.nobs - 1, 1), 0.98)
    if explained - chance > (1 - chance) / 2:
        name = layout.sensitive[
            int(np.argmax(np.diag(between) / np.maximum(np.diag(whole.scatter), 1e-300)))
        ]
        raise InputError(
            f"The strata stand for the sensitive attributes, above all {name!r}: they explain "
            f"{explained:.0%} of their variance. Each stratum has a baseline hazard of its own, "
            "which would escape the bound. Take that column out of strata(), and make it a "
            "predictor."
        )


def encode(
    design: Design,
    data: Any,
    *,
    response: bool,
    sensitive: bool,
    weighted: bool = False,
    strata: bool = False,
    skip: bool = False,
    **roles: Any,
) -> Sample:
    """Encode new rows as the training rows were.

    Args:
        design: The encoding.
        data: A table, a dict of arrays, a Dask frame, or the path of a file or a folder.
        response: Whether to read y, and with it the weights, groups and strata. If so, dropped
            rows give a note. If not, they are left out in silence, and there may be none left.
        sensitive: Whether to read S. If not, its columns are zero.
        weighted: Whether to read the weights and the groups even without the response.
        strata: Whether to read the strata even without the response. y then holds just those.
        skip: Whether to leave out rows that cannot be encoded, as for an unseen level, and not
            refuse them. ``Sample.reasons`` then says why, and there may be no rows left.
        roles: ``offset``, ``exposure`` or ``weights``: a column's name or an array, in place of
            the column used in training.
    """
    encoder = Encoder(design, {}, response, sensitive, strata or response, skip)
    table, reader, notes = _open_new(encoder, data, weighted or response, roles)
    frames, partitioned = reader.frames(table), table.partitions and (table, reader)
    sample = _encode_frames(replace(encoder, roles=reader.roles), frames, frames(()), partitioned)
    if response and not (sample.rows.layout.n_rows or sample.n_unseen):
        require_rows(frames(()).then(lambda frame: frame.lost).total(), "drop")
    return sample.noting(notes)


def map_samples(
    function: Callable[[Sample], Any],
    design: Design,
    data: Any,
    sensitive: bool,
    offset: Any = None,
    exposure: Any = None,
    **options: bool,
) -> Any:
    """A lazy Dask series or frame of what a function makes of each partition's ``Sample``.

    ``data`` is a Dask frame or a folder, which is encoded without its response, or a sample of
    one, whose complete rows are encoded as they were. The other arguments, and the options
    ``strata`` and ``skip``, are as in ``encode``. No rows are read until the result is computed.
    """
    if isinstance(data, Sample) and (partitioned := data._partitioned):
        (table, reader), encoder = partitioned, data._encoder
        reader, only_complete = replace(reader, types=design.types), True
    else:
        encoder = Encoder(design, {}, False, sensitive, **{"strata": False, **options})
        table, reader, _ = _open_new(encoder, data, False, {"offset": offset, "exposure": exposure})
        encoder, only_complete = replace(encoder, roles=reader.roles), False
        reader.require_names()

    def of_partition(part: pd.DataFrame) -> Any:
        if only_complete:
            part = part.iloc[np.unique(reader.read(open_table(part)).positions)]
        frame = OnePart(reader.read(open_table(part)))
        return function(_encode_frames(encoder, lambda more: frame, frame, None))

    return table.partitions.lazily(reader.columns, of_partition)


def _open_new(
    encoder: Encoder, data: Any, weighted: bool, given: Mapping[str, Any]
) -> tuple[Table, Reader, list[Note]]:
    """Open new rows, and find the columns and the roles that they must and may have."""
    design = encoder.design
    # The counts of a grouped response are the rows' weights, and are read if they are there.
    counted = weighted and isinstance(design.response, Binary) and design.response.grouped
    parts = {
        p: f.expression for p, f in design.response_factors.items() if encoder.response or counted
    }
    factors = [factor.expression for factor in encoder.factors]
    named = (name for name in (*design.roles.values(), *given.values()) if isinstance(name, str))
    table = design.open(data, [*variables_of([*parts.values(), *factors]), *named])
    if not encoder.response and not all(name in table for name in design.response_variables):
        parts = {}
    _require_columns(design, table, variables_of([*parts.values(), *factors]))
    roles, notes = {}, []
    for role in ("id", "weights", "groups", "offset", "exposure"):
        name, value = design.roles.get(role), given.get(role)
        is_optional = role not in ("offset", "exposure")
        if is_optional and not (encoder.response if role == "id" else weighted):
            continue
        if isinstance(value, str) and value not in table:
            raise table.unknown(value, role)
        if value is not None and name is None and not is_optional:
            raise InputError(f"The model was fitted with no {role}, so it cannot take one now.")
        if value is not None or name in table:
            roles[role] = name if value is None else value
        elif name is not None and not is_optional:
            column = "" if name == array_label(role) else f"add the column {name!r}, or "
            raise InputError(
                f"The model was fitted with an {role}, so new rows need one too: {column}pass "
                f"{role}= to a method that takes it."
            )
        elif name is not None and role != "groups":
            what = "weights" if role == "weights" else "an id"
            text = f"The model was fitted with {what}, but these rows have none: each counts once."
            notes.append(Note(text))
    terms = [[design.factors[f].expression for f in term.factors] for term in design.predictors]
    reader = Reader(
        factors,
        roles,
        design.response if parts else None,
        parts,
        design.sensitive_variables if encoder.sensitive and encoder.response else (),
        _lone(terms) - design.levels.keys(),
        design.helpers,
        design.types,
        encoder.skip,
    )
    return table, reader, notes


def _require_columns(design: Design, table: Table, names: Sequence[str]) -> None:
    """Refuse new rows that lack a column, and say why the model needs it."""
    lacking = [name for name in names if name not in table]
    if not lacking:
        return
    close = suggestion(lacking[0], (name for name in table.names if name not in design.types))
    if set(lacking) <= set(design.sensitive_variables):
        raise InputError(
            f"The data lacks the sensitive {listing(lacking)}.{close} This model needs the "
            "sensitive attributes of each row: to take their influence out of the predictors, or "
            "to measure fairness. Add them to the data. To predict without them, fit zlm, zlrm or "
            "facil, which do not need them."
        )
    what = "the response " if set(lacking) <= set(design.response_variables) else ""
    raise InputError(
        f"The data lacks {what}{listing(lacking)}, which the model was fitted with.{close} "
        "Add or rename the column."
    )
