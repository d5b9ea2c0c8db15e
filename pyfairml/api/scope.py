"""Calls made on a user's behalf, whose formulas must not see the caller's variables."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


def in_empty_scope(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Call a function from a frame that has no variables for ``caller_scope`` to find."""
    return eval("call()", {"__builtins__": {"call": partial(function, *args, **kwargs)}})
