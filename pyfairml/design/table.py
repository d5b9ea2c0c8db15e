"""One way to ask any kind of table for a column."""

import copy
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note, listing, suggestion
from pyfairml.design.variable import ColumnError, Variable, read_variable


class InputTable:
    """Named columns of equal length, each read only when it is asked for.

    Attributes:
        labelled: Whether the index is the caller's, so that a Series can be aligned with it.
        data: The caller's own table, or the one that was read from a file.
        partitions: Where the rows are, if they are partitioned. This table then has none itself.
    """

    notes: Sequence[Note] = ()
    partitions: Any = None

    def __init__(
        self,
        keys: Sequence[Any],
        fetch: Callable[[Any], Any],
        index: pd.Index,
        labelled: bool = True,
        data: Any = None,
    ) -> None:
        self.names = tuple(map(str, keys))
        self.index, self.labelled, self.data = index, labelled, data
        self._keys = dict(zip(self.names, keys, strict=True))
        self._fetch = fetch
        self._added: dict[str, Variable] = {}
        self._repeated = {name for name, count in Counter(self.names).items() if count > 1}

    def __contains__(self, name: object) -> bool:
        return name in self._keys or name in self._added

    def with_column(self, name: str, values: Any, what: str) -> "InputTable":
        """The table with the values of the argument ``what`` as a column of that name."""
        if self.partitions is not None:
            raise InputError(
                f"With a Dask frame or a folder, {what} must be the name of a column, not "
                f"{type(values).__name__}. Add it to the table, as in data.assign(w=...), and "
                f"pass {what}='w'."
            )
        table = copy.copy(self)
        table._added = {**self._added, name: self.align(what, values)}
        table.names = self.names if name in self else (*self.names, name)
        return table

    def read(self, name: str) -> Variable:
        if name in self._added:
            return self._added[name]
        if name in self._repeated:
            raise ColumnError(
                f"The data has more than one column named {name!r}. Rename or remove the others.",
                name,
            )
        return self.align(name, self._fetch(self._keys[name]))

    def align(self, name: str, values: Any) -> Variable:
        """Values that stand beside the rows: a Series by its index, anything else by position."""
        cells = _vector(name, values, len(self.index))
        if isinstance(values, pd.Series) and self.labelled and not values.index.equals(self.index):
            cells = values.iloc[self._positions(name, values.index)]
        if len(cells) != len(self.index):
            raise InputError(
                f"{name!r} has {len(cells):,} values but the data has {len(self.index):,} rows. "
                "Give one value for each row."
            )
        return read_variable(name, cells)

    def _positions(self, name: str, index: pd.Index) -> Any:
        if not (index.is_unique and self.index.is_unique):
            cause = "the two indexes differ and have repeated labels"
        elif index.nlevels != self.index.nlevels:
            cause = "the two indexes have different numbers of levels"
        else:
            positions = index.get_indexer(self.index)
            if (positions >= 0).all():
                return positions
            cause = f"its index lacks {listing(self.index[positions < 0], most=3)}"
        raise InputError(
            f"{name!r} is a Series that cannot be aligned with the data: {cause}. Give it the "
            "data's index. Only if its rows are in the data's order, pass .to_numpy() instead."
        )

    def unknown(self, name: str, where: str) -> InputError:
        """The error for a name that is no column."""
        if name in self.index.names:
            advice = " It is the index: make it a column with reset_index()."
        elif not self.names:
            advice = " The data has no columns."
        else:
            advice = suggestion(name, self.names) or f" The columns are {listing(self.names, 12)}."
        return InputError(f"{name!r}, in {where}, is not a column of the data.{advice}")


class ScopeTable(InputTable):
    """The caller's own variables as a table: those as long as the response."""

    def __init__(self, scope: Mapping[str, Any], response: Sequence[str]) -> None:
        self._lengths = {name: len(value) for name, value in scope.items() if _is_vector(value)}
        first = next((name for name in response if name in self._lengths), None)
        names = [name for name, n in self._lengths.items() if n == self._lengths.get(first or "")]
        index = pd.RangeIndex(self._lengths[first] if first else 0)
        labelled = first is not None and isinstance(scope[first], pd.Series)
        super().__init__(
            names, scope.__getitem__, scope[first or ""].index if labelled else index, labelled
        )

    def unknown(self, name: str, where: str) -> InputError:
        if name in self._lengths:
            return InputError(
                f"{name!r}, in {where}, has {self._lengths[name]:,} values but the response has "
                f"{len(self.index):,}. Give one value for each row."
            )
        return InputError(
            f"No data was given, and {name!r}, in {where}, is not a one-dimensional array where "
            f"the call was made.{suggestion(name, self._lengths)} Pass the table as data."
        )


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def is_partitioned(data: Any) -> bool:
    """Whether the data is to be read through Dask: its frames, and folders if it is installed."""
    if isinstance(data, InputTable):
        return data.partitions is not None
    if is_path(data):
        return os.path.isdir(os.path.expanduser(data)) and find_spec("dask") is not None
    return _library(data) in ("dask", "dask_expr") and getattr(data, "ndim", 0) == 2


def open_table(data: Any, reading: Mapping[str, Any] | None = None, **columns: Any) -> InputTable:
    """Open a table, a dict of arrays or a file, with all its rows in memory.

    A file is read with the options in ``reading``. ``columns`` are ``read_table``'s ``numeric``,
    ``text``, ``used`` and ``names``.
    """
    if isinstance(data, InputTable):
        return data
    if is_path(data):
        from pyfairml.files import read_with_defaults

        data = read_with_defaults(data, reading or {}, **columns)
    is_records = isinstance(data, list) and all(isinstance(row, Mapping) for row in data)
    if is_records or (isinstance(data, np.ndarray) and data.dtype.names):
        data = pd.DataFrame(data)
    if isinstance(data, pd.DataFrame):
        return InputTable(data.columns.tolist(), data.__getitem__, data.index, True, data)
    if isinstance(data, Mapping):
        return _from_mapping(data)
    return _from_narwhals(data)


def open_data(data: Any, reading: Mapping[str, Any] | None = None, **columns: Any) -> InputTable:
    """As ``open_table``, but the rows of a Dask frame or a folder stay in their partitions."""
    if isinstance(data, InputTable) or not is_partitioned(data):
        return open_table(data, reading, **columns)
    from pyfairml.partitions.table import PartitionedTable

    columns.pop("names", None)
    partitions = PartitionedTable(data, (reading or {}).get("na_values", ()), **columns)
    table = open_table(partitions.empty)
    table.partitions, table.notes, table.data = partitions, partitions.notes, data
    return table


def _from_mapping(data: Mapping[Any, Any]) -> InputTable:
    vectors = [value for value in data.values() if _is_vector(value)]
    series = next((value for value in vectors if isinstance(value, pd.Series)), None)
    if series is not None:
        return InputTable(list(data), data.__getitem__, series.index, True, data)
    length = Counter(map(len, vectors)).most_common(1)[0][0] if vectors else 1
    return InputTable(list(data), data.__getitem__, pd.RangeIndex(length), False, data)


def _from_narwhals(data: Any) -> InputTable:
    import narwhals as nw

    try:
        frame = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise InputError("The data has columns that share a name. Rename or remove them.") from None
    if isinstance(frame, nw.LazyFrame) and frame.implementation.is_polars():
        frame = frame.collect()
    if is_partitioned(data):
        raise InputError(
            "This needs a table in memory, not a Dask frame. Pass a sample of it, such as "
            "data.sample(frac=0.01).compute()."
        )
    if not isinstance(frame, nw.DataFrame):
        raise InputError(
            "data must be a pandas, Polars, Arrow or Dask table, a dict of arrays or the path of "
            f"a file, not {type(data).__name__}. The formula needs columns with names."
        )

    def fetch(name: str) -> Any:
        column = frame.get_column(name)
        if column.dtype == nw.Categorical and frame.implementation.is_polars():
            column = column.cast(nw.String)  # its order is an accident of how it was read
        if column.dtype in (nw.Int128, nw.UInt128):
            column = column.cast(nw.Float64)  # Arrow has no such type
        if column.dtype.is_float() or column.dtype == nw.Object:
            return column.to_numpy()
        if column.dtype.is_temporal():
            return column.to_pandas()
        return _from_arrow(column.to_arrow())

    return InputTable(frame.columns, fetch, pd.RangeIndex(len(frame)), False, frame.to_native())


def _from_arrow(array: Any) -> pd.Series:
    if str(array.type).startswith(("dictionary", "null", "decimal")):
        return array.to_pandas()
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


def _library(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def _is_vector(value: Any) -> bool:
    if isinstance(value, list | tuple | range):
        return True
    if _library(value) in ("polars", "pyarrow"):
        return type(value).__name__.endswith(("Series", "Array"))
    arrays = np.ndarray | pd.Series | pd.Index | pd.api.extensions.ExtensionArray
    return isinstance(value, arrays) and (value.ndim == 1 or value.shape[1:] == (1,))


def _vector(name: str, values: Any, length: int) -> Any:
    """Any one-dimensional collection as a Series or an array. One value stands for every row."""
    if isinstance(values, pd.Series):
        return values
    if values is None or pd.api.types.is_scalar(values):
        return pd.Series([values]).repeat(length)
    if not _is_vector(values):
        shape = f" of shape {values.shape}" if hasattr(values, "shape") else ""
        raise ColumnError(
            f"{name!r} must be one-dimensional, with one value for each row, not "
            f"{type(values).__name__}{shape}.",
            name,
        )
    if _library(values) == "polars":
        return _from_narwhals(values.to_frame("values"))._fetch("values")
    if _library(values) == "pyarrow":
        return _from_arrow(values)
    if isinstance(values, np.ndarray):
        values = values.reshape(-1) if np.ma.isMaskedArray(values) else np.asarray(values).ravel()
    return pd.Series(values, copy=False)
