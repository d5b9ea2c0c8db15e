"""A table in partitions: a Dask frame, or a folder of Parquet files."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dask.config
import pandas as pd

from pyfairml.core.errors import InputError
from pyfairml.design.source import is_path
from pyfairml.partitions.parts import Given, Loadable, Parts

# A file's row groups are joined into partitions of up to this many cells: 64 MiB as float64.
_PARTITION_CELLS = 2**23


class Table(ABC):
    """Partitions that are pandas tables.

    Attributes:
        empty: A table with all the columns and no rows.
    """

    empty: pd.DataFrame

    def _keys(self, names: Collection[str]) -> list[Any]:
        return [key for key in dict.fromkeys(self.empty.columns) if str(key) in names]

    @abstractmethod
    def parts(self, names: Collection[str]) -> Parts:
        """The partitions, with only the columns named. Other columns may cut them otherwise."""

    @abstractmethod
    def lazily(self, names: Collection[str], function: Callable[[pd.DataFrame], Any]) -> Any:
        """A Dask series or frame of what a function makes of each partition."""


def open_table(data: Any) -> Table:
    """Open a Dask frame or a folder, without reading any rows."""
    return _Folder(Path(os.path.expanduser(data))) if is_path(data) else _Frame(data)


def _place(where: str) -> str:
    return f" This was found in {where}; other partitions are not counted."


def _labels_as_they_are() -> Any:
    """Dask would turn an index of objects into text, and a result must keep its rows' labels."""
    return dask.config.set({"dataframe.convert-string": False})


class _Frame(Table):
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
        return Parts.of(origin, len(keys), places if len(keys) > 1 else None)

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
    columns: tuple[str, ...] = ()

    def load(self) -> pd.DataFrame:
        import pyarrow.dataset as ds
        from pyarrow.fs import LocalFileSystem

        from pyfairml.files.parquet import to_frame
        from pyfairml.files.source import Source

        source = Source(Path(self.path), "parquet")
        if not source.path.is_file() or source.path.stat().st_size != self.size:
            raise InputError(
                f"{source.label} has changed since the folder was opened, or a worker cannot see "
                "it. Every worker must find the same files at the same path. Fit again."
            )
        with source.reading("Parquet"):
            fragment = ds.ParquetFileFormat().make_fragment(
                self.path, LocalFileSystem(), self.partitioning, row_groups=list(self.groups)
            )
            table = fragment.to_table(self.schema, columns=list(self.columns), use_threads=False)
            frame = to_frame(table, split_blocks=True, use_threads=False)
        if isinstance(frame.index, pd.RangeIndex):
            frame.index = pd.RangeIndex(self.start, self.start + len(table))
        return frame


class _Folder(Table):
    """Read as ``read_table`` reads a folder, but a few row groups at a time."""

    def __init__(self, path: Path) -> None:
        from pyfairml.files.parquet import open_folder, to_frame
        from pyfairml.files.source import Source

        source = Source(path, "parquet")
        with source.reading("Parquet"):
            dataset, files = open_folder(source)
            self._schema = dataset.schema
            self.empty = to_frame(dataset.schema.empty_table())
            self._pieces = list(self._cut(dataset, files))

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
                yield _RowGroups(
                    path, os.path.getsize(path), tuple(run), start, where, self._schema
                )
                start += length

    def _narrowed(self, names: Collection[str]) -> list[_RowGroups]:
        labels = [name for name in self._schema.names if name.startswith("__index_level_")]
        columns = tuple(name for name in self._schema.names if name in names or name in labels)
        return [replace(piece, columns=columns) for piece in self._pieces]

    def parts(self, names: Collection[str]) -> Parts:
        pieces = self._narrowed(names)
        places = [_place(repr(piece.path)) for piece in pieces]
        return Parts.of(Given(pieces), len(pieces), places if len(pieces) > 1 else None)

    def lazily(self, names: Collection[str], function: Callable[[pd.DataFrame], Any]) -> Any:
        import dask.dataframe as dd

        meta = function(self.empty[self._keys(names)])
        read = _Opaque(lambda piece: function(piece.load()))
        with _labels_as_they_are():
            return dd.from_map(read, self._narrowed(names), meta=meta, label="pyfairml-predict")
