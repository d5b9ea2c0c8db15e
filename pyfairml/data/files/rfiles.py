"""Reading a data frame from R's ``.rda`` and ``.rds`` files."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.data.files.excel import choose
from pyfairml.data.files.frame import row_index
from pyfairml.data.files.options import Options, spell
from pyfairml.data.files.source import Source

#: rdata makes Python objects of every string, and copies each vector.
_GROWTH = 8


def read_r(source: Source, options: Options, notes: list[Note]) -> pd.DataFrame:
    """Read the file's only data frame, or the one that ``sheet`` names."""
    import rdata

    data = source.read()
    source.require(_GROWTH * len(data))
    classes = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "Date": lambda days, _: _times(days, 86400),
        "POSIXct": lambda seconds, _: _times(seconds, 1),
        "integer64": lambda bits, _: _integer64(bits),
    }
    with source.reading("an R data file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # rdata remarks on every class it has no rule for
        parsed = rdata.parser.parse_data(data, extension=f".{source.kind}")
        content = rdata.conversion.convert(
            parsed, constructor_dict=classes, default_encoding=options.encoding or "utf-8"
        )
    objects = content if isinstance(content, dict) else {source.path.stem: content}
    tables = {str(name): item for name, item in objects.items() if isinstance(item, pd.DataFrame)}
    if not tables:
        raise InputError(f"{source.label} holds no data frame. In R, save as.data.frame(x).")
    if options.sheet is None and len(tables) > 1:
        raise InputError(
            f"{source.label} holds the data frames {listing(tables)}. Choose one, as in "
            f"{spell('sheet', next(iter(tables)))}."
        )
    frame = tables[choose(source, "data frame", list(tables), options.sheet or 1)]
    frame.columns = pd.Index([str(name) for name in frame.columns])
    frame.index = row_index(pa.array(frame.index.astype(str), pa.string()))
    return frame


def _times(values: Any, seconds: int) -> Any:
    floats = np.ma.filled(np.ma.asarray(values).astype(float), np.nan)
    return pd.to_datetime(floats * seconds, unit="s").array


def _integer64(bits: Any) -> Any:
    """bit64, which data.table uses, keeps integers in the bytes of doubles."""
    whole = np.asarray(bits, np.float64).view(np.int64)
    return pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)
