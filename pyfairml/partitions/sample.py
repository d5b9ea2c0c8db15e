"""A ``Sample`` of a table that is in partitions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import cloudpickle
import pandas as pd

from pyfairml.core.errors import InputError, Note
from pyfairml.design.beside import Levels, beside_levels
from pyfairml.design.complete import dropped_note, require_rows
from pyfairml.design.conform import require_columns
from pyfairml.design.encoder import Encoder
from pyfairml.design.learn import advising
from pyfairml.design.plan import make_plan
from pyfairml.design.request import ROLES, Request
from pyfairml.design.roles import new_roles
from pyfairml.design.sample import Sample, encode_source
from pyfairml.design.source import open_source
from pyfairml.partitions.encoding import Encoding, encode_table
from pyfairml.partitions.learning import learn_partitions
from pyfairml.partitions.rows import refuse_gathering
from pyfairml.partitions.table import Table, open_table
from pyfairml.rows.rows import Rows


class PartitionedSample(Sample):
    """Rows that stay in their partitions. Members with a value for each row refuse."""

    _table: Table
    _encoding: Encoding

    def __init__(self, table: Table, encoding: Encoding, notes: Sequence[Note] = ()) -> None:
        encoding, rows, lost, found = encode_table(table, encoding)
        if encoding.encoder.response:
            require_rows(lost, "drop")
            notes = [*dropped_note(lost), *notes]
        vars(self).update(
            design=encoding.encoder.design,
            rows=rows,
            notes=tuple(dict.fromkeys([*notes, *found])),
            missing_counts=lost.counts,
            n_dropped=lost.n_dropped,
            n_unseen=lost.n_kept - rows.layout.n_rows,
            _table=table,
            _encoding=encoding,
        )

    def __repr__(self) -> str:
        return f"<PartitionedSample of {self.rows.layout.n_rows:,} rows>"

    def __getstate__(self) -> bytes:
        return bytes(cloudpickle.dumps(vars(self)))  # a Dask graph may hold any function

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        refuse_gathering("This")

    index = complete = input_index = property(_refuse)
    table = label = subset = _refuse

    def beside(
        self, wanted: Mapping[str, Any], data: Any, numbers: Collection[str]
    ) -> tuple[Rows, Levels]:
        """Any column can be had, whatever ``data`` is, since the table is read again."""
        if any(values is not None for values in wanted.values()):
            raise InputError(
                "With a Dask frame or a folder, by takes only the names of columns. Add the values "
                "to the table, as in data.assign(team=...), and pass that with by='team'."
            )
        names, source = list(wanted), open_source(self._table.empty)
        for name in (name for name in names if name not in source):
            raise source.unknown(name, "by")
        encoding = self._encoding
        parts = self._table.parts([*encoding.names, *names])
        tallies = parts.then(partial(encoding.tallies, names)).total().items
        levels = {
            name: beside_levels(tallies[name].variable(name)) if name in tallies else None
            for name in names
        }
        for name in (name for name in numbers if levels[name] is not None):
            raise InputError(
                f"Column {name!r} holds labels, but bins names it. Convert it with astype(float)."
            )
        return encode_table(self._table, replace(encoding, beside=levels))[1], levels

    def lazily(self, function: Callable[[Sample], Any]) -> Any:
        """A Dask series or frame of what a function makes of each partition's complete rows."""
        encoding = self._encoding

        def of_partition(table: pd.DataFrame) -> Any:
            source = open_source(encoding.complete(table))
            return function(encode_source(encoding.encoder, source, encoding.given, alone=False))

        return self._table.lazily(encoding.names, of_partition)


def _require_names(given: Mapping[str, Any]) -> None:
    """Refuse an array as weights or the like, since nothing says where its values belong."""
    for role, value in given.items():
        if value is not None and not isinstance(value, str):
            raise InputError(
                f"With a Dask frame or a folder, {role} must be the name of a column, not "
                f"{type(value).__name__}. Add it to the table, as in data.assign(w=...), and "
                f"pass {role}='w'."
            )


def prepare_partitions(request: Request, data: Any, scope: Mapping[str, Any]) -> Sample:
    """``prepare``, for a Dask frame or a folder."""
    _require_names({role: getattr(request, role) for role in ROLES})
    table = open_table(data)
    plan = make_plan(request, open_source(table.empty), scope)
    with advising(plan):
        design, notes = learn_partitions(plan, table)
        return PartitionedSample(table, Encoding(Encoder(design, True, True), plan.roles), notes)


def _open(
    encoder: Encoder, data: Any, weights: Any, offset: Any, exposure: Any
) -> tuple[Table, Encoding, list[Note]]:
    _require_names({"weights": weights, "offset": offset, "exposure": exposure})
    table = open_table(data)
    source = open_source(table.empty)
    require_columns(encoder.design, source, encoder.needed)
    given, notes = new_roles(encoder.design, source, encoder.response, weights, offset, exposure)
    return table, Encoding(encoder, given), notes


def encode_partitions(
    encoder: Encoder, data: Any, weights: Any, offset: Any, exposure: Any
) -> Sample:
    """``encode``, for a Dask frame or a folder."""
    return PartitionedSample(*_open(encoder, data, weights, offset, exposure))


def map_partitions(
    function: Callable[[Sample], Any], encoder: Encoder, data: Any, offset: Any, exposure: Any
) -> Any:
    """``map_samples``, for a Dask frame or a folder. No rows are read until it is computed."""
    table, encoding, _ = _open(encoder, data, None, offset, exposure)

    def of_partition(part: pd.DataFrame) -> Any:
        return function(encode_source(encoder, open_source(part), encoding.given, alone=False))

    return table.lazily(encoding.names, of_partition)
