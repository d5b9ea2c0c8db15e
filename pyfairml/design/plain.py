"""Values as JSON data and back, keeping their types.

Text, whole numbers, finite floats, booleans, None and lists stand for themselves. Anything else
is an object with one key, which names its type.
"""

import datetime as dt
import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError

# A subclass comes before its base: a datetime is also a date.
_TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "tuple": (tuple, list, tuple),
    "dict": (dict, lambda x: [list(item) for item in x.items()], dict),
    "array": (np.ndarray, np.ndarray.tolist, lambda x: np.array(x, dtype=np.float64)),
    "timestamp": (dt.datetime, lambda x: x.isoformat(), pd.Timestamp),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "duration": (dt.timedelta, lambda x: pd.Timedelta(x).isoformat(), pd.Timedelta),
    "interval": (pd.Interval, lambda x: [x.left, x.right, x.closed], lambda x: pd.Interval(*x)),
    "period": (pd.Period, lambda x: [str(x), x.freqstr], lambda x: pd.Period(*x)),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


def to_plain(value: Any, records: Mapping[str, type]) -> Any:
    """A value as JSON data. ``records`` names the dataclasses that may occur in it."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, Enum):
        return str(value)  # levels are also matched by their spelling
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, list):
        return [to_plain(item, records) for item in value]
    for tag, record in records.items():
        if type(value) is record:
            return {
                tag: {f.name: to_plain(getattr(value, f.name), records) for f in fields(record)}
            }
    for tag, (kind, write, _) in _TYPES.items():
        if isinstance(value, kind):
            return {tag: to_plain(write(value), records)}
    raise InputError(
        f"The model cannot be saved, because a level or a transform holds {value!r}, of type "
        f"{type(value).__name__}. Convert that column to text or numbers, and fit again."
    )


def from_plain(data: Any, records: Mapping[str, type]) -> Any:
    """The value that ``to_plain`` wrote."""
    if isinstance(data, list):
        return [from_plain(item, records) for item in data]
    if not isinstance(data, dict):
        return data
    ((tag, content),) = data.items()
    if tag in records:
        return records[tag](**{name: from_plain(item, records) for name, item in content.items()})
    return _TYPES[tag][2](from_plain(content, records))
