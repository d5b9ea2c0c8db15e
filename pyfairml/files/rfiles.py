"""Reading a data frame from R's ``.rda`` and ``.rds`` files."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.files.frame import row_index
from pyfairml.files.labelled import categories
from pyfairml.files.options import Options, choose, spell
from pyfairml.files.source import Source

#: rdata makes Python objects of every string, and copies each vector.
_GROWTH = 8


def read_r(source: Source, options: Options, notes: list[Note]) -> pd.DataFrame:
    """Read the file's only data frame, or the one that ``sheet`` names."""
    import rdata

    data = source.read()
    source.require(_GROWTH * len(data))
    classes = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "data.frame": lambda columns, attributes: _frame(source, columns, attributes),
        "Date": lambda days, _: _times(days, 86400),
        "POSIXct": lambda seconds, _: _times(seconds, 1),
        "integer64": lambda bits, _: _integer64(bits),
        "haven_labelled": _Labelled,
    }
    with source.reading("an R data file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # rdata remarks on every class it has no rule for
        parsed = rdata.parser.parse_data(data, extension=f".{source.kind}")

        def convert(item: Any) -> Any:
            return rdata.conversion.convert(
                replace(parsed, object=item), classes, default_encoding=options.encoding
            )

        # Only the chosen table is converted: a workspace also holds what rdata cannot follow.
        top = parsed.object
        objects = dict(_pairs(top, convert)) if source.kind == "rda" else {source.path.stem: top}
        if source.kind == "rds" and not _is_frame(top, convert) and top.info.type.name == "VEC":
            names = _attribute(top, "names", convert) or range(1, len(top.value) + 1)
            objects = dict(zip(map(str, names), top.value, strict=True))
        tables = [name for name, item in objects.items() if _is_frame(item, convert)]
        frame, labels = convert(objects[_choose_table(source, tables, options)])
    for name in labels.keys() - options.numeric:
        frame[name] = categories(frame[name], labels[name], options, notes)
    frame.index = row_index(pa.array(frame.index.astype(str), pa.string()))
    return frame


def _pairs(pairs: Any, convert: Callable[[Any], Any]) -> Iterator[tuple[str, Any]]:
    """The names and objects of one of R's linked lists."""
    while pairs is not None and pairs.info.type.name == "LIST":
        yield str(convert(pairs.tag.referenced_object or pairs.tag)), pairs.value[0]
        pairs = pairs.value[1]


def _attribute(item: Any, name: str, convert: Callable[[Any], Any]) -> list[str]:
    found = dict(_pairs(item.attributes, convert)).get(name)
    return [] if found is None else list(convert(found))


def _is_frame(item: Any, convert: Callable[[Any], Any]) -> bool:
    return "data.frame" in _attribute(item, "class", convert)


def _choose_table(source: Source, tables: list[str], options: Options) -> str:
    if not tables:
        raise InputError(f"{source.label} holds no data frame. In R, save as.data.frame(x).")
    if options.sheet is None and len(tables) > 1:
        raise InputError(
            f"{source.label} holds the data frames {listing(tables)}. Choose one, as in "
            f"{spell('sheet', tables[0])}."
        )
    return choose(source.label, "data frame", tables, 1 if options.sheet is None else options.sheet)


class _Labelled:
    """A column that haven read from Stata, SPSS or SAS, with its value labels."""

    def __init__(self, values: Any, attributes: Mapping[str, Any]) -> None:
        self.values = values
        codes: Any = attributes.get("labels")
        named = hasattr(codes, "to_series")  # rdata gives a named vector as an xarray
        self.labels = {c: str(label) for label, c in codes.to_series().items()} if named else {}


def _frame(
    source: Source, columns: Mapping[str, Any], attributes: Mapping[str, Any]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table and its value labels. A matrix, from ``scale`` or ``Surv``, gives its columns."""
    from rdata.conversion import dataframe_constructor

    flat, labels, count = {}, {}, 0
    for key, column in (columns or {}).items():
        name = str(key)
        if isinstance(column, _Labelled):
            column, labels[name] = column.values, column.labels
        parts = {name: column}
        if isinstance(column, tuple):
            parts = {f"{name}.{inner}": cells.array for inner, cells in column[0].items()}
        elif getattr(column, "ndim", 1) == 2:
            table = column.to_pandas() if hasattr(column, "to_pandas") else pd.DataFrame(column)
            parts = {
                name if table.shape[1] == 1 else f"{name}.{_suffix(inner)}": cells.to_numpy()
                for inner, cells in table.items()
            }
        elif hasattr(column, "to_pandas"):
            parts = {name: column.to_numpy()}
        flat.update(parts)
        count += len(parts) - 1
    names = pd.Index(attributes.get("names", ()))
    if len(flat) < len(names) + count:  # rdata keeps only the last column of a name
        raise InputError(
            f"{source.label} has more than one column named "
            f"{listing(names[names.duplicated()]) or 'alike'}. Rename them."
        )
    return dataframe_constructor(flat, attributes), labels


def _suffix(inner: object) -> object:
    return inner + 1 if isinstance(inner, int) else inner


def _times(values: Any, seconds: int) -> Any:
    floats = np.ma.filled(np.ma.asarray(values).astype(float), np.nan)
    return pd.to_datetime(floats * seconds, unit="s", errors="coerce").array


def _integer64(bits: Any) -> Any:
    """bit64, which data.table uses, keeps integers in the bytes of doubles."""
    whole = np.asarray(bits, np.float64).view(np.int64)
    return pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)
