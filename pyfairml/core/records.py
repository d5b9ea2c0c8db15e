"""How a frozen dataclass is laid out in a saved model.

A file never names a class. Each place in it has a ``Record`` that lists its keys, so a class or an
attribute can be renamed with no change to the format.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

from pyfairml.core.errors import Note


class Schema(Protocol):
    """Turns a value into text, numbers, arrays, sequences and mappings of those, and back."""

    def write(self, value: Any) -> Any:
        """The value as data."""

    def read(self, data: Any) -> Any:
        """The value that ``write`` was given."""


class Record:
    """The keys under which attributes or a mapping's values are saved. ``None`` is kept.

    Args:
        make: Builds the object from its attributes, by keyword.
        plain: The keys whose values are already data, with spaces between them. ``key=attribute``
            saves an attribute under another name.
        **nested: The keys whose values have a schema of their own.
    """

    def __init__(self, make: Callable[..., Any], plain: str = "", **nested: Schema) -> None:
        self._make, self._nested = make, nested
        self._plain = {word.split("=")[0]: word.split("=")[-1] for word in plain.split()}

    def write(self, value: Any) -> Any:
        if value is None:
            return None
        get = value.get if isinstance(value, Mapping) else partial(getattr, value)
        data = {key: get(name) for key, name in self._plain.items()}
        return data | {key: part.write(get(key)) for key, part in self._nested.items()}

    def read(self, data: Mapping[str, Any] | None) -> Any:
        if data is None:
            return None
        # No default stands in for an absent key: today's may not be what the file's release meant.
        values = {name: data[key] for key, name in self._plain.items()}
        return self._make(**values, **{k: part.read(data[k]) for k, part in self._nested.items()})


class Each:
    """A tuple of values that have one schema."""

    def __init__(self, item: Schema) -> None:
        self._item = item

    def write(self, value: Any) -> list[Any]:
        return [self._item.write(item) for item in value]

    def read(self, data: Any) -> tuple[Any, ...]:
        return tuple(map(self._item.read, data))


class OneOf:
    """A value of one of several classes, saved with the name of its kind."""

    def __init__(self, **kinds: tuple[type, Schema]) -> None:
        self.kinds = kinds

    def write(self, value: Any) -> dict[str, Any]:
        kind = next(name for name, (made, _) in self.kinds.items() if type(value) is made)
        return {"kind": kind, **self.kinds[kind][1].write(value)}

    def read(self, data: Mapping[str, Any]) -> Any:
        return self.kinds[data["kind"]][1].read(data)


NOTES = Each(Record(Note, "finding warn advice"))
