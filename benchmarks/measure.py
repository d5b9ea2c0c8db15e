"""Measuring time and memory."""

import gc
import multiprocessing
import time
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection

import numpy as np
import psutil

Call = Callable[[], object]


def median_seconds(
    calls: Mapping[str, Call],
    repeats: int,
    clock: Callable[[], float] = time.perf_counter,
    patience: float = np.inf,
) -> dict[str, float]:
    """The median time of each call. They take turns, so that all meet the same load.

    A call is not repeated once it has taken ``patience`` seconds in all.
    """
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats):
        for name, call in calls.items():
            if sum(seconds[name]) < patience:
                start = clock()
                call()
                seconds[name].append(clock() - start)
    return {name: float(np.median(values)) for name, values in seconds.items()}


def peak_bytes(prepare: Callable[[], Call]) -> int:
    """How far a call raises the resident memory of a new process, in which it is first prepared.

    This process watches from outside, so it sees what compiled code allocates too.
    """
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=_run_when_told, args=(prepare, theirs))
    child.start()
    theirs.close()
    ours.recv()
    watched = psutil.Process(child.pid)
    before = peak = watched.memory_info().rss
    ours.send("start")
    while not ours.poll(0.001):
        peak = max(peak, watched.memory_info().rss)
    ours.recv()
    ours.send("stop")
    child.join()
    return peak - before


def _run_when_told(prepare: Callable[[], Call], pipe: Connection) -> None:
    call = prepare()
    gc.collect()
    pipe.send("ready")
    pipe.recv()
    pipe.send(call() is not None)
    pipe.recv()


def print_header(*titles: str) -> None:
    """Start a Markdown table."""
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_row(*cells: object) -> None:
    """Add a row to it."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
