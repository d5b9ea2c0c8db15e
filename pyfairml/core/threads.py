"""Running a function over blocks on threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

# The BLAS thread count belongs to the process, so one pass at a time may borrow it.
_BORROWED = threading.Lock()


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads scipy's own BLAS, so that it is found too)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def borrow_threads() -> Iterator[int]:
    """Hold BLAS to one thread, and give the number of threads that it had.

    Taking the count from BLAS honours ``OMP_NUM_THREADS``, threadpoolctl and joblib's workers.
    """
    if not _BORROWED.acquire(blocking=False):
        yield 1
        return
    try:
        count = max((library.num_threads for library in _blas().lib_controllers), default=1)
        with _blas().limit(limits=1):
            yield count
    finally:
        _BORROWED.release()


def in_order(function: Callable[..., T], *arguments: Sequence[Any]) -> Iterator[T]:
    """Like ``map``, on threads. Results keep their order, so sums are the same on every run."""
    if len(arguments[0]) < 2:
        yield from map(function, *arguments)
        return
    with borrow_threads() as count:
        if count == 1:
            yield from map(function, *arguments)
            return
        # Each thread treats overflow as the caller does.
        with ThreadPoolExecutor(count, initializer=partial(np.seterr, **np.geterr())) as pool:
            yield from pool.map(function, *arguments)
