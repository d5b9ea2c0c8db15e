"""Reading a Parquet file, or a folder of them."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from pyfairml.core.errors import InputError, Note
from pyfairml.files.options import Options
from pyfairml.files.source import Source


def read_parquet(source: Source, options: Options, notes: list[Note]) -> pd.DataFrame:
    """Read a file or a folder, whose ``name=value`` subfolders become columns."""
    import pyarrow.parquet as pq

    with source.reading("Parquet"):
        if source.path.is_dir():
            dataset, files = open_folder(source)
            source.require(sum(map(_size, files)))
            table = dataset.to_table()
        else:
            with source.open() as stream:
                file = pq.ParquetFile(stream)
                source.require(_size(file.metadata))
                table = file.read()
        return to_frame(table)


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


def open_folder(source: Source) -> tuple[Any, list[Any]]:
    """A folder as an Arrow data set, with each file's metadata. No rows are read."""
    import pyarrow.dataset as ds
    import pyarrow.parquet as pq

    folder = source.path.resolve()
    parts = sorted(_parts(folder), key=_natural)
    if not parts:
        raise InputError(f"{source.label} is a folder with no Parquet files. Pass a file's path.")
    files = [pq.read_metadata(part) for part in parts]
    schemas = [file.schema.to_arrow_schema() for file in files]
    for part, schema in zip(parts, schemas, strict=True):
        if set(schema.names) != set(schemas[0].names):
            raise InputError(
                f"{source.label} is not one table: {parts[0].name!r} and {part.name!r} have "
                "different columns. Pass one file's path."
            )
    paths = [part.as_posix() for part in parts]
    layout = {"format": "parquet", "partitioning": "hive", "partition_base_dir": folder.as_posix()}
    schema = pa.unify_schemas(
        [ds.dataset(paths, **layout).schema, *schemas], promote_options="permissive"
    )
    return ds.dataset(paths, schema=schema, **layout), files


def _parts(folder: Path) -> list[Path]:
    parts = []
    for entry in folder.iterdir():
        if entry.name.startswith((".", "_")):
            continue
        if entry.is_dir():
            parts += _parts(entry) if "=" in entry.name else []
        elif entry.suffix.lower() in (".parquet", ".pq", ".parq"):
            parts.append(entry)
        elif entry.is_file() and not entry.suffix:
            with entry.open("rb") as stream:
                parts += [entry] if stream.read(4) == b"PAR1" else []
    return parts


def _natural(path: Path) -> str:
    """Sorts part.2 before part.10, so that rows keep the order in which they were written."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _size(metadata: Any) -> float:
    """Arrow's table and pandas' copy. Encoded columns can be far smaller than their values."""
    stored = sum(metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups))
    return 2.0 * max(stored, 8 * metadata.num_rows * metadata.num_columns)
