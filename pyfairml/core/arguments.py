"""Checks of scalar arguments, made once at the edge."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np

from pyfairml.core.errors import InputError, listing, suggestion


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return ``value`` if it is one of ``choices``."""
    if isinstance(value, str) and value in choices:
        return value
    raise InputError(
        f"{name}={value!r} is not known.{suggestion(value, choices)} "
        f"Choose from {listing(choices, most=20)}."
    )


def check_number(
    name: str, value: object, *, positive: bool = False, infinite: bool = False
) -> float:
    """Return ``value`` as a float if it is a number that is not negative."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if (number > 0 if positive else number >= 0) and (infinite or math.isfinite(number)):
            return number
    kind = "number" if infinite else "finite number"
    least = "above 0" if positive else "of 0 or more"
    raise InputError(f"{name} must be a {kind} {least}, not {value!r}.")


def check_count(name: str, value: object, least: int = 1) -> int:
    """Return ``value`` as an int if it is a whole number of at least ``least``."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")


def check_jobs(n_jobs: object) -> None:
    """Refuse a number of workers that joblib would."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of workers, or -1 for all, not {n_jobs!r}.")


def check_level(name: str, value: object) -> float:
    """Return a significance or confidence level, which lies strictly between 0 and 1."""
    if isinstance(value, Real) and 0 < float(value) < 1:
        return float(value)
    raise InputError(f"{name} must be a number between 0 and 1 (exclusive), not {value!r}.")


def check_bound(r: object) -> float:
    """Return the bound on unfairness, a share between 0 and 1."""
    hint = ""
    if isinstance(r, Real) and not isinstance(r, bool):
        if 0 <= float(r) <= 1:
            return float(r)
        if 1 < float(r) <= 100:
            hint = f" If you meant {float(r):g}%, pass r={float(r) / 100:g}."
    elif isinstance(r, Collection) and not isinstance(r, str):
        hint = " To fit several values, use pyfairml.path."
    raise InputError(f"r must be a number from 0 (no unfairness) to 1 (no bound), not {r!r}.{hint}")


def check_flag(name: str, value: object) -> bool:
    """Return ``value`` if it is true or false."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise InputError(f"{name} must be True or False, not {value!r}.")
