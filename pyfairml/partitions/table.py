"""A table in partitions: a Dask frame, or a folder of Parquet files read as one."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dask.config
import dask.dataframe as dd
import pandas as pd
from pyarrow.fs import LocalFileSystem

from pyfairml.core.errors import InputError, Note
from pyfairml.files.options import Options
from pyfairml.files.parquet import open_folder, to_frame
from pyfairml.files.source import reading
from pyfairml.files.values import retype
from pyfairml.partitions.rows import Partitions

# A file's row groups are joined into partitions of up to this many cells: 64 MiB as float64.
_PARTITION_CELLS = 2**23
# Dask would turn an index of objects into text, and a result must keep its rows' labels.
_AS_THEY_ARE = {"dataframe.convert-string": False}


class PartitionedTable:
    """Partitions that are pandas tables, whose columns ``empty`` has. Opening reads no rows."""

    def __init__(self, data: Any, na_values: Collection[str] = (), **types: Any) -> None:
        self.notes: Sequence[Note] = ()
        self._files: list[str] = []
        if isinstance(data, str | os.PathLike):
            folder = open_folder(data, **types)
            pieces = list(
                _cut(folder.dataset, folder.files, Options(na_values=frozenset(na_values)))
            )
            self.notes, self._files = folder.notes, [repr(piece.path) for piece in pieces]
            empty = to_frame(folder.dataset.schema.empty_table())
            with dask.config.set(_AS_THEY_ARE):
                data = dd.from_map(_read, pieces, meta=empty, label="pyfairml-read")
        self._frame, self.empty = data, data._meta
        if not isinstance(self.empty, pd.DataFrame):
            raise InputError(
                "The partitions of a Dask frame must be pandas tables. Convert them with "
                "data.to_backend('pandas')."
            )

    def _keys(self, names: Collection[str]) -> list[Any]:
        return [key for key in dict.fromkeys(self.empty.columns) if str(key) in names]

    def parts(self, names: Collection[str], together: str | None = None) -> Partitions:
        """The partitions, with only the columns named.

        The rows that share a value of the column ``together`` are brought into one partition. Dask
        shuffles them, and they are then put in an order of their own and kept.
        """
        frame, files = self._frame[self._keys(names)], self._files
        if together is not None:
            (key,), files = self._keys([together]), []
            frame = frame.shuffle(on=[key])
        # Optimising in full would join partitions, and in another way for other columns.
        frame = frame.simplify()
        graph = dict(frame.__dask_graph__()), frame.__dask_keys__()
        count = len(graph[1])
        places = files or [f"partition {at + 1} of {count}" for at in range(count)]
        places = [f" This was found in {one}; other partitions are not counted." for one in places]
        found = Partitions(lambda: graph, places if count > 1 else [""])

        def ordered(table: pd.DataFrame) -> pd.DataFrame:
            hashes = pd.util.hash_pandas_object(table[key], index=True).to_numpy()
            return table.iloc[hashes.argsort(kind="stable")]

        return found if together is None else found.then(ordered).kept()

    def lazily(self, names: Collection[str], function: Callable[[pd.DataFrame], Any]) -> Any:
        """A Dask series or frame of what a function makes of each partition."""
        frame = self._frame[self._keys(names)]
        with dask.config.set(_AS_THEY_ARE):
            return frame.map_partitions(_Opaque(function), meta=function(frame._meta))


class _Opaque:
    """A function that Dask names without looking inside it."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function, self.token = function, os.urandom(16).hex()

    def __dask_tokenize__(self) -> str:
        return self.token

    def __call__(self, value: Any) -> Any:
        return self.function(value)


@dataclass(frozen=True, eq=False)
class _RowGroups:
    """Some row groups of one file, whose first row is row ``start`` of the folder."""

    path: str
    size: int
    groups: list[int]
    start: int
    partitioning: Any
    schema: Any
    format: Any
    options: Options


def _cut(dataset: Any, files: list[Any], options: Options) -> Iterator[_RowGroups]:
    start, most = 0, _PARTITION_CELLS // max(len(dataset.schema), 1)
    for fragment, file in zip(dataset.get_fragments(), files, strict=True):
        runs, lengths = [list[int]()], [0]
        for at in range(file.num_row_groups):
            length = file.row_group(at).num_rows
            if lengths[-1] and lengths[-1] + length > most:
                runs.append([])
                lengths.append(0)
            runs[-1].append(at)
            lengths[-1] += length
        path, own = fragment.path, (fragment.partition_expression, dataset.schema, dataset.format)
        for run, length in zip(runs, lengths, strict=True):
            yield _RowGroups(path, os.path.getsize(path), run, start, *own, options)
            start += length


def _read(piece: _RowGroups, columns: Collection[Any] | None = None) -> pd.DataFrame:
    """Read as ``read_table`` would. Dask passes the ``columns`` that are needed."""
    if not os.path.isfile(piece.path) or os.path.getsize(piece.path) != piece.size:
        raise InputError(
            f"{piece.path!r} has changed since the folder was opened, or a worker cannot see it. "
            "Every worker must find the same files at the same path. Fit again."
        )
    names = piece.schema.names
    if columns is not None:
        names = [n for n in names if n in map(str, columns) or n.startswith("__index_level_")]
    with reading(piece.path, "Parquet"):
        fragment = piece.format.make_fragment(
            piece.path, LocalFileSystem(), piece.partitioning, row_groups=piece.groups
        )
        table = fragment.to_table(piece.schema, columns=names, batch_size=2**23, use_threads=False)
        frame = to_frame(table, split_blocks=True, use_threads=False)
    if isinstance(frame.index, pd.RangeIndex):
        frame.index = pd.RangeIndex(piece.start, piece.start + len(table))
    return retype(frame, repr(piece.path), piece.options, []) if piece.options.na_values else frame
