"""The limit on what one fit may allocate."""

import math
import os

from pyfairml.core.errors import InputError

GIB = 2**30
_VARIABLE = "PYFAIRML_MEMORY_GIB"
_DEFAULT_GIB = 8.0


def memory_limit() -> float:
    """The most bytes that a design or a matrix may take: 8 GiB, or ``PYFAIRML_MEMORY_GIB``."""
    text = os.environ.get(_VARIABLE, "").strip()
    try:
        limit = float(text) if text else _DEFAULT_GIB
    except ValueError:
        limit = math.nan
    if not limit > 0:
        raise InputError(f"{_VARIABLE} must be a positive number of GiB, not {text!r}.")
    return limit * GIB


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse, before it is allocated, anything that would pass the limit."""
    limit = memory_limit()
    if n_bytes > limit:
        raise InputError(
            f"{what} would need about {n_bytes / GIB:,.3g} GiB, over the limit of "
            f"{limit / GIB:.3g} GiB. {remedy} If the machine has the memory, raise the limit "
            f"with the environment variable {_VARIABLE}."
        )
