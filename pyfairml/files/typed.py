"""Applying the caller's options to a table from a format that has types of its own."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.files.column import Column
from pyfairml.files.options import Options


def apply_options(
    frame: pd.DataFrame, place: str, options: Options, notes: list[Note]
) -> pd.DataFrame:
    """Honour ``na_values``, ``text`` and ``numeric``. All else stays as the file has it."""
    frame.columns = pd.Index(options.respelt(list(map(str, frame.columns)), place, notes))
    if frame.empty:
        raise InputError(f"{place} has no rows.")
    twice = frame.columns[frame.columns.duplicated()].unique()
    if any(map(options.uses, twice)):
        raise InputError(f"{place} has more than one column named {listing(twice)}. Rename them.")
    codes = pd.to_numeric(pd.Series(options.na_values, dtype=object), errors="coerce").dropna()
    for name in frame.columns.difference(twice, sort=False):
        if not (options.na_values or name in options.text or name in options.numeric):
            continue
        column = frame[name]
        is_number = column.dtype.kind in "iuf"
        is_text = pd.api.types.infer_dtype(column) in ("string", "categorical")
        if options.na_values and (is_number or is_text):
            column = column.mask(column.isin(codes if is_number else options.na_values))
        if name in options.text and is_number:
            levels = {value: str(value).removesuffix(".0") for value in column.dropna().unique()}
            column = column.astype(object).map(levels)
        elif name in options.numeric and is_text:
            cells = pc.utf8_trim_whitespace(pa.array(column.astype("string")).cast(pa.string()))
            lines = np.arange(len(frame)) + 1
            parser = Column(name, cells, options, place, lines, notes)
            parser.study()
            column = pd.Series(parser.finish(set(), False), frame.index)
        frame[name] = column
    return frame
