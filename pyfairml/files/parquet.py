"""A Parquet file, or a folder of them, read by Arrow."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from pyfairml.core.errors import InputError, Note
from pyfairml.files.options import Options, spell
from pyfairml.files.source import Source, local_path, reading, require_room
from pyfairml.files.values import is_number

#: What marks a table whose folder also holds the rows that were deleted or replaced.
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
#: The types that pandas records for a column, even one that it moves into the folders' names.
_RECORDED = {
    "u?int": pa.int64(),
    "float": pa.float64(),
    "bool": pa.bool_(),
    "datetime$": pa.timestamp("ns"),
    "date$": pa.date32(),
}
#: Spark's far dates would wrap around in nanoseconds.
_FAR_DATES: dict[str, Any] = {"coerce_int96_timestamp_unit": "us"}


@dataclass(frozen=True)
class Folder:
    """A folder's table, with no rows read: an Arrow data set, and each fragment's metadata."""

    dataset: Any
    files: list[Any]
    notes: list[Note]


def read_parquet(source: Source, options: Options, notes: list[Note]) -> pd.DataFrame:
    """Read a file, or a folder whose ``name=value`` subfolders become columns."""
    import pyarrow.parquet as pq

    with reading(source.path, "Parquet"):
        if source.content:
            file = pq.ParquetFile(pa.BufferReader(source.content), **_FAR_DATES)
            require_room(source.path, _size(file.metadata))
            return to_frame(file.read())
        folder = open_folder(source.path, options.numeric, options.text, options.used)
        notes += folder.notes
        require_room(source.path, sum(map(_size, folder.files)))
        return to_frame(folder.dataset.to_table())


def to_frame(table: Any, **options: Any) -> pd.DataFrame:
    """An Arrow table as a pandas one. The options are those of its ``to_pandas``."""
    for at, column in enumerate(table.schema):
        if pa.types.is_decimal(column.type):  # by way of text, which rounds correctly
            floats = table[at].cast(pa.string()).cast(pa.float64())
            table = table.set_column(at, column.name, floats)
    frame = table.to_pandas(date_as_object=False, **options)
    # An index with a name is a column that the user may want; Dask names even the default one.
    if frame.index.names == ["__null_dask_index__"]:
        return frame.reset_index(drop=True)
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(named) if named else frame


def open_folder(
    path: str | os.PathLike[str],
    numeric: Collection[str] = (),
    text: Collection[str] = (),
    used: Collection[str] | None = None,
) -> Folder:
    """List and type a folder's table. The other arguments are those of ``read_table``.

    A key in the subfolders' names has the type that the files record for it. If they record none
    it is text, because race=1, race=2 and race=3 are not amounts.
    """
    import pyarrow.dataset as ds
    import pyarrow.parquet as pq

    label, folder = repr(os.fspath(path)), local_path(path).resolve()
    with reading(os.fspath(path), "Parquet"):
        for parent in folder.parents[: 1 + str(folder).count("=")]:
            _refuse_logs(parent)
        parts = sorted(_parts(folder), key=_natural)
        if not parts:
            raise InputError(f"{label} is a folder with no Parquet files. Pass a file's path.")
        files = [pq.read_metadata(part) for part in parts]
        parquet = ds.ParquetFileFormat(**_FAR_DATES)
        schemas = [ds.dataset(part, format=parquet).schema for part in parts]
        keys = [_keys(part.relative_to(folder)) for part in parts]
        for part, schema, own in zip(parts, schemas, keys, strict=True):
            if {*schema.names, *own} != {*schemas[0].names, *keys[0]}:
                first, other = (str(file.relative_to(folder)) for file in (parts[0], part))
                raise InputError(
                    f"{label} is not one table: {first!r} and {other!r} have different columns. "
                    "Pass one table's file or folder."
                )
        stored = pa.unify_schemas(schemas, promote_options="permissive")
        columns = (stored.pandas_metadata or {}).get("columns", ())
        recorded = {column["name"]: column["pandas_type"] for column in columns}
        fields, notes = {}, []
        for key in dict.fromkeys(k for own in keys for k in own if k not in stored.names):
            kind = "text" if key in text else recorded.get(key, "float" if key in numeric else "")
            types = (to for pattern, to in _RECORDED.items() if re.match(pattern, kind))
            fields[key] = next(types, pa.string())
            if not kind and is_number(keys[0].get(key, "")) and (used is None or key in used):
                said = f"{label} does not record the type of its key {key!r}, so it is text"
                notes.append(Note(f"{said}. For amounts, read it with {spell('numeric', [key])}."))
        dataset = ds.dataset(
            [part.as_posix() for part in parts],
            pa.unify_schemas([stored, pa.schema(fields)]),
            parquet,
            partitioning=ds.partitioning(pa.schema(fields), flavor="hive"),
            partition_base_dir=folder.as_posix(),
        )
    return Folder(dataset, files, notes)


def _refuse_logs(folder: Path) -> None:
    for pattern, kind in _LOGS.items():
        if any(folder.glob(pattern)):
            raise InputError(
                f"{str(folder)!r} is a {kind} table, whose files also hold deleted and replaced "
                f"rows. Read it with a library for {kind}, and pass the table that it gives."
            )


def _parts(folder: Path) -> Iterator[Path]:
    _refuse_logs(folder)
    for entry in folder.iterdir():
        if entry.name.startswith((".", "_")) and "=" not in entry.name:
            continue
        if entry.is_dir():
            yield from _parts(entry)
        elif entry.is_file():
            with entry.open("rb") as stream:
                if entry.suffix.lower() == ".parquet" or stream.read(4) == b"PAR1":
                    yield entry


def _keys(part: Path) -> dict[str, str]:
    pairs = (name.partition("=") for name in part.parent.parts)
    return {unquote(key): value for key, is_pair, value in pairs if is_pair}


def _natural(path: Path) -> str:
    """Sorts part.2 before part.10, so that rows keep the order in which they were written."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _size(metadata: Any) -> float:
    """Arrow's table and pandas' copy. Encoded columns can be far smaller than their values."""
    stored = sum(metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups))
    return 2.0 * max(stored, 8 * metadata.num_rows * metadata.num_columns)
