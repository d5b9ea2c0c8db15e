"""Registered dataclasses as JSON and arrays, and back.

A record is ``{"record": tag, "fields": {...}}``, an array is ``{"npy": number}``, and a function
is ``{"function": name}``. Other values are as in ``pyfairml.design.plain``.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, NoReturn

import numpy as np

from pyfairml.core.errors import UnavailableError
from pyfairml.design.plain import from_plain, to_plain
from pyfairml.storage.registry import RECORDS, STORED_PROPERTIES

_TAGS = {record: tag for tag, record in RECORDS.items()}


class UnknownRecordError(LookupError):
    """A file holds a type or a field that this release does not have."""


class LostFunction:
    """Stands for a function of the user's, of which the file kept only the name."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnavailableError(
            f"This needs your function {self.__name__!r}, of which a saved model keeps only the "
            "name. Fit the model again, or keep it with pickle instead of save."
        )

    def __repr__(self) -> str:
        return self.__name__


def is_function(value: Any) -> bool:
    """Whether a value is a callable of the user's. Some of the package's records are callable."""
    is_ours = is_dataclass(value) and type(value).__module__.startswith("pyfairml.")
    return callable(value) and not is_ours


def parts(value: Any) -> Iterator[Any]:
    """A value, and everything inside it."""
    yield value
    if is_dataclass(value) and not is_function(value):
        value = [getattr(value, field.name) for field in fields(value)]
    elif isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from parts(item)


def stored_fields(record: type) -> list[str]:
    """The names under which a record's content is written."""
    return [f.name for f in fields(record) if f.init] + list(STORED_PROPERTIES.get(record, ()))


def to_data(value: Any, arrays: list[np.ndarray]) -> Any:
    """A value as JSON data. Its arrays are added to ``arrays``, each once."""
    if type(value) in _TAGS:
        content = {n: to_data(getattr(value, n), arrays) for n in stored_fields(type(value))}
        return {"record": _TAGS[type(value)], "fields": content}
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        number = next((i for i, array in enumerate(arrays) if array is value), len(arrays))
        arrays[number : number + 1] = [value]
        return {"npy": number}
    if isinstance(value, list):
        return [to_data(item, arrays) for item in value]
    if type(value) is tuple:
        return {"tuple": to_data(list(value), arrays)}
    if isinstance(value, Mapping):
        return {"dict": to_data([list(item) for item in value.items()], arrays)}
    if is_function(value):
        return {"function": str(getattr(value, "__name__", "custom"))}
    if is_dataclass(value) or isinstance(value, np.ndarray | tuple):
        raise TypeError(f"{type(value)} is not in pyfairml.storage.registry.RECORDS")
    return to_plain(value, {})


def with_arrays(data: Any, array: Callable[[int], np.ndarray]) -> Any:
    """JSON data with each array in place of its number, by which ``array`` fetches it."""
    match data:
        case {"npy": number}:
            return array(number)
        case dict():
            return {key: with_arrays(item, array) for key, item in data.items()}
        case list():
            return [with_arrays(item, array) for item in data]
    return data


def from_data(data: Any) -> Any:
    """The value that ``to_data`` wrote, once ``with_arrays`` has put its arrays back."""
    match data:
        case list():
            return [from_data(item) for item in data]
        case {"record": tag, "fields": content}:
            return _record(tag, content)
        case {"tuple": items}:
            return tuple(from_data(items))
        case {"dict": items}:
            return dict(from_data(items))
        case {"function": name}:
            return LostFunction(str(name))
    return from_plain(data, {})


def _record(tag: str, content: dict[str, Any]) -> Any:
    if tag not in RECORDS:
        raise UnknownRecordError(f"the type {tag!r}")
    kind = RECORDS[tag]
    if extra := content.keys() - set(stored_fields(kind)):
        raise UnknownRecordError(f"the field {min(extra)!r} of {tag!r}")
    # No default stands in for an absent field: today's may not be what the file's release meant.
    values = {name: from_data(content[name]) for name in stored_fields(kind)}
    cached = {name: values.pop(name) for name in STORED_PROPERTIES.get(kind, ())}
    record = kind(**values)
    vars(record).update(cached)
    return record
