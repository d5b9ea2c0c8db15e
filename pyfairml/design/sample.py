"""From a caller's table to a ``Sample``: ``prepare`` for training rows, ``encode`` for new ones.

Both take the same steps, in memory and on partitions. An ``Encoder`` reads frames of complete rows
and makes blocks of them, and a ``Census`` counts those. Between the reading and the blocks,
``prepare`` learns the design.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note, listing, suggestion
from pyfairml.core.types import READING, Array, Indices, Mask
from pyfairml.design.census import Census, check_strata
from pyfairml.design.design import Design
from pyfairml.design.encoder import Encoder
from pyfairml.design.formula import mentions, quote, restore, sides, split
from pyfairml.design.frame import OUTCOME, Attrition, Frame
from pyfairml.design.group_columns import Computed, Levels, resolve_attributes, with_attributes
from pyfairml.design.learn import learn
from pyfairml.design.request import Request, array_label, specify, specify_response
from pyfairml.design.table import InputTable, ScopeTable, is_path, open_data, open_table
from pyfairml.design.variable import ColumnError, Variable
from pyfairml.responses import Binary, Inferred, Response, Survival
from pyfairml.rows.block import require_positions, uniform
from pyfairml.rows.rows import Parts, PresortedRows, Rows, refuse_gathering

#: Reads some rows anew as frames, whose partitions then also have the columns named.
_Frames = Callable[[Collection[str]], Parts]


@dataclass(frozen=True, eq=False)
class Sample:
    """Encoded rows, and what ties them to the table that they came from.

    The members that have a value for each row refuse if the rows are partitioned.

    Attributes:
        rows: The rows that were kept, in their order. A row of grouped counts is written out as
            one for each outcome that it has.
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
    _census: Census = field(repr=False)
    # Rows in memory keep their frame. Partitioned rows keep their table, and how to read it.
    _origin: Frame | _Frames = field(repr=False)
    _partitioned: InputTable | None = field(repr=False)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self.rows.in_memory:
            return super().__reduce_ex__(protocol)
        import cloudpickle  # a Dask graph may hold any function

        return _unpickled, (cloudpickle.dumps([getattr(self, f.name) for f in fields(self)]),)

    @property
    def design(self) -> Design:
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
        if self._partitioned is None:
            return self.index[positions]
        first, *rest = self._frames().then(partial(_labels, positions)).gather()
        return first.append(rest)

    def noting(self, notes: Sequence[Note]) -> "Sample":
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
        design, scope = self.design, scope or {}
        if self._partitioned is not None:
            if any(not isinstance(given, Computed | None) for given in wanted.values()):
                raise InputError(
                    "With a Dask frame or a folder, by takes only the names of columns, and terms. "
                    "Add the values to the table, as in data.assign(team=...), and pass by='team'."
                )
            sources, columns = resolve_attributes(design, wanted, self._partitioned, scope)
            frames, levels = with_attributes(design, self._frames(columns), sources, numbers)
            return self._census.rows(frames.then(self._encoder.encode)), levels
        table = self._input_table(wanted, data)
        names = InputTable(
            list(dict.fromkeys([*table.names, *self._frame.variables])), str, table.index
        )
        sources, columns = resolve_attributes(design, wanted, names, scope)
        frame = replace(self._restored(columns), table=table)
        frames, levels = with_attributes(design, Parts(frame), sources, numbers)
        extra = frames.total().extra
        rows = self.rows.map(lambda block: replace(block, extra=extra[block.positions])).cached()
        rows.known_moments = self.rows.known_moments
        return rows, levels

    def _input_table(self, wanted: Mapping[str, Any], data: Any) -> InputTable:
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
        return InputTable([], str, self.input_index)

    def split(
        self, test: Indices | Callable[[Array], Mask], seed: Any = 0, train: Indices | None = None
    ) -> tuple["Sample", "Sample"]:
        """A training sample with all learnt anew, and a test sample in its encoding.

        Test rows that have a level which the training rows lack are skipped and counted.

        ``test`` gives their positions; or, on partitions too, it is a function that picks them by
        ``uniform(block.keys, seed)``. ``train`` is needed only if it is not all the other rows.
        """
        encoder = self._encoder

        def is_test(frame: Frame) -> Mask:
            if not callable(test):
                return np.isin(np.arange(len(frame)), test)
            if (keys := encoder.cluster_codes(frame)) is None:
                keys = require_positions(frame.start) + np.arange(len(frame))
            return test(uniform(keys, seed))

        others = self._picking(lambda f: np.flatnonzero(~is_test(f)) if train is None else train)
        held = self._picking(lambda f: np.flatnonzero(is_test(f)) if callable(test) else test)
        training = _learnt(encoder, others, self._partitioned, vetted=True)
        return training, _encoded(replace(training._encoder, skip=True), held, self._partitioned)

    def _picking(self, pick: Callable[[Frame], Indices]) -> _Frames:
        def picked(frame: Frame) -> Frame:
            rows = np.asarray(pick(frame), dtype=np.intp)
            return replace(frame.take(rows), lost=Attrition(len(rows), len(rows)), n_skipped=0)

        return lambda more: self._frames(more).then(picked)

    def _frames(self, more: Collection[str] = ()) -> Parts:
        if isinstance(self._origin, Frame):
            return Parts(self._restored(self._origin.variables))
        frames = self._origin(more)
        return self._census.placed(frames.then(self._encoder.encode) if self.n_unseen else frames)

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
    if data is None:
        response = mentions([restore(sides(request.formula)[0])]).names
        table: InputTable = ScopeTable(scope, sorted(response))
    elif is_path(data):
        named = [name for name in request.roles.values() if isinstance(name, str)]
        found = mentions([*request.sensitive_texts, *named], request.formula)
        table = open_data(data, used=found.used, names=found.names - scope.keys())
    else:
        table = open_data(data)
    return _prepared(specify(request, table, scope), request, table)


def outcomes(
    data: Any,
    response: Any,
    expected: Response | None = None,
    scope: Mapping[str, Any] | None = None,
    **roles: Any,
) -> Sample:
    """A sample with a response, if one is named, but no S or X: the rows to judge scores on.

    ``response`` is a column, anything that may stand left of a formula's ``~``, values, or None.
    Its type follows from its values unless one is ``expected``. ``roles`` are a ``Request``'s.
    """
    table = open_data(data)
    if not isinstance(response, str | None):
        values, response = response, str(getattr(response, "name", None) or "response")
        table = table.with_column(response, values, "response")
    left = None if response is None else quote(response) if response in table else response
    request = Request(
        f"{left} ~ 1", (), Inferred(survival=True) if expected is None else expected, **roles
    )
    design = specify_response(request, left and split(left)[0], table, scope or {})
    return _prepared(design, request, table)


def _prepared(design: Design, request: Request, table: InputTable) -> Sample:
    if isinstance(table.data, pd.DataFrame):
        design = replace(design, reading=dict(table.data.attrs.get(READING, {})))
    encoder = Encoder(design, design.roles, response=bool(design.response_factors))
    table = _with_arrays(table, request.roles)
    try:
        frames = partial(encoder.frames, table)
        sample = _learnt(encoder, frames, table.partitions and table, request.missing)
    except ColumnError as error:
        name, formula = error.column, design.formula.strip()
        if name not in design.predictor_variables or name in (mentions([formula]).used or ()):
            raise InputError(str(error)) from None
        advice = f'To leave it out, write the formula as "{formula} - {quote(name)}".'
        raise InputError(f"{error} {advice}") from None
    if design.strata:
        check_strata(sample.rows)
    return sample.noting(table.notes)


def _with_arrays(table: InputTable, roles: Mapping[str, Any]) -> InputTable:
    """The table, with a column for each role that was given as values."""
    for role, values in roles.items():
        if not isinstance(values, str | None):
            table = table.with_column(array_label(role), values, role)
    return table


def _learnt(
    encoder: Encoder,
    frames: _Frames,
    partitioned: InputTable | None,
    missing: str = "drop",
    vetted: bool = False,
) -> Sample:
    design, computed, notes = learn(encoder.design, frames(()), missing, vetted)
    return _encoded(replace(encoder, design=design), frames, partitioned, computed).noting(notes)


def _encoded(
    encoder: Encoder, frames: _Frames, partitioned: InputTable | None, training: Parts | None = None
) -> Sample:
    """Encode some frames. Those of ``training`` rows are at hand, with their factors computed."""
    encoded, response = (training or frames(())).then(encoder.encode), encoder.design.response
    to_fit = bool(training and encoder.design.coded_sensitive)
    census = Census.of(encoder, encoded, with_moments=to_fit)
    rows, lost = census.rows(encoded), census.lost
    if to_fit and isinstance(response, Survival):
        rows = PresortedRows.sorting(rows, lambda block: response.order(block.y))
    notes = (*(lost.notes() if encoder.response or training else ()), *census.notes)
    origin = frames if partitioned else _lightened(encoded.total())
    counts = dict(lost.lacking), lost.n_dropped, census.n_skipped
    return Sample(rows, notes, *counts, encoder, census, origin, partitioned)


def _lightened(frame: Frame) -> Frame:
    """A frame to keep. Of a borrowed column it holds only the type: the blocks have its values."""
    variables = dict(frame.variables)
    for name in frame.borrowed:
        variables[name] = Variable(variables[name].kind, variables[name].values[:0].copy())
    return replace(frame, variables=variables, values={}, blocks=())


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
    encoder, table, notes = _open_new(encoder, data, weighted or response, roles)
    sample = _encoded(encoder, partial(encoder.frames, table), table.partitions and table)
    if response and not (sample.rows.layout.n_rows or sample.n_unseen):
        sample._census.lost.require_rows("drop")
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
    if only_complete := isinstance(data, Sample):
        encoder, table = data._encoder, data._partitioned
    else:
        encoder = Encoder(design, {}, False, sensitive, **{"strata": False, **options})
        roles = {"offset": offset, "exposure": exposure}
        encoder, table, _ = _open_new(encoder, data, False, roles)

    def of_partition(part: pd.DataFrame) -> Any:
        if only_complete:
            part = part.iloc[np.unique(encoder.read(open_table(part)).positions)]
        return function(_encoded(encoder, partial(encoder.frames, open_table(part)), None))

    assert table is not None
    return table.partitions.lazily(encoder.columns, of_partition)


def _open_new(
    encoder: Encoder, data: Any, weighted: bool, given: Mapping[str, Any]
) -> tuple[Encoder, InputTable, list[Note]]:
    """Open new rows, and find the columns and the roles that they must and may have."""
    design = encoder.design
    # The counts of a grouped response are the rows' weights, and are read if they are there.
    counted = weighted and isinstance(design.response, Binary) and design.response.grouped
    named = (name for name in (*design.roles.values(), *given.values()) if isinstance(name, str))
    table = design.open(data, [*replace(encoder, counted=counted).needed, *named])
    counted = counted and all(name in table for name in design.response_variables)
    _require_columns(design, table, encoder.needed)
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
    names = {role: v if isinstance(v, str) else array_label(role) for role, v in roles.items()}
    return replace(encoder, roles=names, counted=counted), _with_arrays(table, roles), notes


def _require_columns(design: Design, table: InputTable, names: Sequence[str]) -> None:
    """Refuse new rows that lack a column, and say why the model needs it."""
    lacking = [name for name in names if name not in table]
    if not lacking:
        return
    close = suggestion(lacking[0], (name for name in table.names if name not in design.types))
    if set(lacking) <= set(design.sensitive_variables):
        raise InputError(
            f"The data lacks the sensitive {listing(lacking)}.{close} This model needs the "
            "sensitive attributes of each row: to take their influence out of the predictors, or "
            "to measure fairness. Add them to the data. To predict without them, fit zglm, "
            "rate_logit, zlm, zlrm or facil, which do not need them."
        )
    what = "the response " if set(lacking) <= set(design.response_variables) else ""
    raise InputError(
        f"The data lacks {what}{listing(lacking)}, which the model was fitted with.{close} "
        "Add or rename the column."
    )
