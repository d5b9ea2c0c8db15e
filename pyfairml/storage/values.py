"""A document's values as JSON and a list of arrays, and back.

JSON has no arrays, infinities or functions, and only text for keys. Each of those is an object
with one key that starts with ``$``. Every sequence is read back as a tuple.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from pyfairml.core.errors import UnavailableError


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


class Writer:
    """Turns values into JSON data, and gathers the arrays and the names of the functions met."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.functions: list[str] = []

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, np.ndarray):
            return {"$array": self._number(value)}
        if isinstance(value, float) and not math.isfinite(value):
            return {"$float": repr(value)}
        if isinstance(value, list | tuple):
            return [self(item) for item in value]
        if isinstance(value, Mapping):
            if all(isinstance(key, str) and not key.startswith("$") for key in value):
                return {key: self(item) for key, item in value.items()}
            return {"$items": self(list(value.items()))}
        if callable(value):
            self.functions.append(str(getattr(value, "__name__", "custom")))
            return {"$function": self.functions[-1]}
        return value

    def _number(self, array: np.ndarray) -> int:
        """An array's place in the list, which equal arrays share."""
        for number, other in enumerate(self.arrays):
            if other.dtype == array.dtype and np.array_equal(other, array, equal_nan=True):
                return number
        self.arrays.append(array)
        return len(self.arrays) - 1


def read_values(data: Any, array: Callable[[int], np.ndarray]) -> Any:
    """The value that a ``Writer`` was given. ``array`` fetches an array by its number."""
    match data:
        case list():
            return tuple(read_values(item, array) for item in data)
        case {"$array": number}:
            return array(number)
        case {"$float": text}:
            return float(text)
        case {"$items": items}:
            return dict(read_values(items, array))
        case {"$function": name}:
            return LostFunction(str(name))
        case dict():
            return {key: read_values(item, array) for key, item in data.items()}
    return data
