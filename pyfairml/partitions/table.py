"""A table in partitions: a Dask frame, or a folder of Parquet files."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.config
import pandas as pd

from pyfairml.core.errors import InputError, Note
from pyfairml.partitions.rows import Partitions
from pyfairml.partitions.tasks import Given, Loadable, Tasks
from pyfairml.rows.parts import Parts

# A file's row groups are joined into partitions of up to this many cells: 64 MiB as float64.
_PARTITION_CELLS = 2**23


class PartitionedTable(ABC):
    """Partitions that are pandas tables.

    Attributes:
        empty: A table with all the columns and no rows.
        notes: What opening it found.
    """

    empty: pd.DataFrame
    notes: Sequence[Note] = ()

    def _keys(self, names: Collection[str]) -> list[Any]:
        return [key for key in dict.fromkeys(self.empty.columns) if str(key) in names]

    @abstractmethod
    def parts(self, names: Collection[str]) -> Parts:
        """The partitions, with only the columns named. Other columns may cut them otherwise."""

    @abstractmethod
    def lazily(self, names: Collection[str], function: Callable[[pd.DataFrame], Any]) -> Any:
        """A Dask series or frame of what a function makes of each partition."""

    def parts_by(self, names: Collection[str], column: str) -> Parts:
        """Partitions in which the rows that share a value of ``column`` lie together.

        Dask shuffles the rows, which are then put in an order of their own and kept.
        """
        (key,) = self._keys([column])

        def ordered(table: pd.DataFrame) -> pd.DataFrame:
            hashes = pd.util.hash_pandas_object(table[key], index=True).to_numpy()
            return table.iloc[hashes.argsort(kind="stable")]

        with _labels_as_they_are():
            shuffled = self.lazily(names, lambda table: table).shuffle(on=[key])
            return _Frame(shuffled).parts(names).then(ordered).kept()


def open_partitions(data: Any, **types: Any) -> PartitionedTable:
    """Open a Dask frame or a folder, without reading rows. ``types`` are for ``open_folder``."""
    return _Folder(data, types) if isinstance(data, str | os.PathLike) else _Frame(data)


def _place(where: str) -> str:
    return f" This was found in {where}; other partitions are not counted."


def _labels_as_they_are() -> Any:
    """Dask would turn an index of objects into text, and a result must keep its rows' labels."""
    return dask.config.set({"dataframe.convert-string": False})


class _Frame(PartitionedTable):
    def __init__(self, frame: Any) -> None:
        self._frame, self.empty = frame, frame._meta
        if not isinstance(self.empty, pd.DataFrame):
            raise InputError(
                "The partitions of a Dask frame must be pandas tables. Convert them with "
                "data.to_backend('pandas')."
            )

    def parts(self, names: Collection[str]) -> Parts:
        frame = self._frame[self._keys(names)].optimize()
        keys = frame.__dask_keys__()
        places = [_place(f"partition {at + 1} of {len(keys)}") for at in range(len(keys))]
        origin = Given(keys, dict(frame.__dask_graph__()))
        return Partitions(Tasks.of(origin, len(keys), places if len(keys) > 1 else None))

    def lazily(self, names: Collection[str], function: Callable[[pd.DataFrame], Any]) -> Any:
        frame = self._frame[self._keys(names)]
        with _labels_as_they_are():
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
class _RowGroups(Loadable):
    """Some row groups of one file, whose first row is row ``start`` of the folder."""

    path: str
    size: int
    groups: tuple[int, ...]
    start: int
    partitioning: Any
    schema: Any
    format: Any
    columns: tuple[str, ...] = ()

    def load(self) -> pd.DataFrame:
        from pyarrow.fs import LocalFileSystem

        from pyfairml.files.parquet import to_frame
        from pyfairml.files.source import reading

        if not os.path.isfile(self.path) or os.path.getsize(self.path) != self.size:
            raise InputError(
                f"{self.path!r} has changed since the folder was opened, or a worker cannot see "
                "it. Every worker must find the same files at the same path. Fit again."
            )
        with reading(self.path, "Parquet"):
            fragment = self.format.make_fragment(
                self.path, LocalFileSystem(), self.partitioning, row_groups=list(self.groups)
            )
            table = fragment.to_table(self.schema, columns=list(self.columns), use_threads=False)
            frame = to_frame(table, split_blocks=True, use_threads=False)
        if isinstance(frame.index, pd.RangeIndex):
            frame.index = pd.RangeIndex(self.start, self.start + len(table))
        return frame


class _Folder(PartitionedTable):
    """Read as ``read_table`` reads a folder, but a few row groups at a time."""

    def __init__(self, path: Any, types: dict[str, Any]) -> None:
        from pyfairml.files.parquet import open_folder, to_frame

        folder = open_folder(path, **types)
        self._schema, self.notes = folder.dataset.schema, folder.notes
        self.empty = to_frame(self._schema.empty_table())
        self._pieces = list(self._cut(folder.dataset, folder.files))

    def _cut(self, dataset: Any, files: list[Any]) -> Iterator[_RowGroups]:
        start, most = 0, _PARTITION_CELLS // max(len(self._schema), 1)
        for fragment, file in zip(dataset.get_fragments(), files, strict=True):
            runs: list[list[int]] = [[]]
            lengths = [0]
            for at in range(file.num_row_groups):
                length = file.row_group(at).num_rows
                if lengths[-1] and lengths[-1] + length > most:
                    runs.append([])
                    lengths.append(0)
                runs[-1].append(at)
                lengths[-1] += length
            path, where = fragment.path, fragment.partition_expression
            for run, length in zip(runs, lengths, strict=True):
                size, groups = os.path.getsize(path), tuple(run)
                yield _RowGroups(path, size, groups, start, where, self._schema, dataset.format)
                start += length

    def _narrowed(self, names: Collection[str]) -> list[_RowGroups]:
        labels = [name for name in self._schema.names if name.startswith("__index_level_")]
        columns = tuple(name for name in self._schema.names if name in names or name in labels)
        return [replace(piece, columns=columns) for piece in self._pieces]

    def parts(self, names: Collection[str]) -> Parts:
        pieces = self._narrowed(names)
        places = [_place(repr(piece.path)) for piece in pieces]
        return Partitions(Tasks.of(Given(pieces), len(pieces), places if len(pieces) > 1 else None))

    def lazily(self, names: Collection[str], function: Callable[[pd.DataFrame], Any]) -> Any:
        import dask.dataframe as dd

        meta = function(self.empty[self._keys(names)])
        read = _Opaque(lambda piece: function(piece.load()))
        with _labels_as_they_are():
            return dd.from_map(read, self._narrowed(names), meta=meta, label="pyfairml-predict")
