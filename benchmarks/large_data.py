"""Fit more rows than memory holds: python -m benchmarks.large_data [--rows 20000000].

It writes Parquet files to a temporary folder (8 bytes for each cell), and fits them with standard
errors on two worker processes. ``--traffic`` counts each model's reads of the files instead, and
the bytes of its tasks. The target is 15 reads for a binomial fit with its errors.
"""

import argparse
import tempfile
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cloudpickle
import dask
import psutil
from distributed import Client, LocalCluster

import pyfairml as pf
from benchmarks.measure import print_header, print_row
from benchmarks.workloads import SENSITIVE, TIGHT, formula, simulate
from pyfairml.partitions import table, tasks

N_COLUMNS, FILE_ROWS = 20, 250_000
READS: list[str] = []
MODELS: dict[str, tuple[str, Callable[..., pf.Results]]] = {
    **{
        family: (family, partial(pf.fgrrm, family=family))
        for family in ("gaussian", "binomial", "poisson", "multinomial", "cox")
    },
    "gaussian, if-berk": ("gaussian", partial(pf.frrm, definition="if-berk")),
    "nclm": ("gaussian", pf.nclm),
    "zlm": ("gaussian", pf.zlm),
    "zlrm": ("binomial", pf.zlrm),
    "facil, 100 landmarks": ("gaussian", partial(pf.facil, landmarks=100)),
}


@contextmanager
def folder_of(family: str, n_rows: int) -> Iterator[Path]:
    """Simulated rows, in files that are removed afterwards."""
    with tempfile.TemporaryDirectory() as name:
        for number in range(n_rows // FILE_ROWS):
            rows = simulate(family, FILE_ROWS, N_COLUMNS, part=number)
            rows.to_parquet(Path(name) / f"{number:05}.parquet", use_dictionary=False)
        yield Path(name)


@contextmanager
def peak_memory(pids: list[int]) -> Iterator[dict[int, int]]:
    """The most resident memory that each process has meanwhile."""
    peaks, done = dict.fromkeys(pids, 0), threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            for pid in pids:
                peaks[pid] = max(peaks[pid], psutil.Process(pid).memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def large(n_rows: int) -> None:
    """The CPU time of all processes for a binomial fit and its errors, and the memory of each."""
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "2GiB"}
    with (
        folder_of("binomial", n_rows) as folder,
        LocalCluster(dashboard_address=None, **options) as cluster,
        Client(cluster) as client,
    ):
        workers = client.run(lambda: psutil.Process().pid).values()
        pids = [psutil.Process().pid, *workers]

        def clock() -> float:
            return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)

        with peak_memory(pids) as peaks:
            start = clock()
            result = pf.fgrrm("y ~ .", folder, sensitive=SENSITIVE, r=TIGHT)
            fitted = clock()
            assert result.bse.notna().all() and result.fairness.active and result.nobs == n_rows
            end = clock()
    print_header("Rows", "Fit, s", "Errors, s", "Client, MiB", "Worker 1, MiB", "Worker 2, MiB")
    times = (f"{seconds:.0f}" for seconds in (fitted - start, end - fitted))
    print_row(f"{n_rows:,}", *times, *(peak >> 20 for peak in peaks.values()))


def traffic(name: str, n_files: int = 4) -> None:
    """Count how often a fit and its errors read the files, and the bytes of tasks and results."""
    family, model = MODELS[name]
    load, compute, seen = table._read, tasks.compute, Counter[str]()

    def counted_load(piece: Any, columns: Any = None) -> Any:
        READS.append(piece.path)
        return load(piece, columns)

    def counted_compute(graph: dict[Any, Any], keys: list[Any]) -> list[Any]:
        results = compute(graph, keys)
        seen["sent"] += sum(len(cloudpickle.dumps(task)) for task in graph.values())
        seen["returned"] += len(cloudpickle.dumps(results))
        return results

    with (
        folder_of(family, n_files * FILE_ROWS) as folder,
        dask.config.set(scheduler="synchronous"),
        patch.object(table, "_read", counted_load),
        patch.object(tasks, "compute", counted_compute),
        # As if the rows were far too many to keep. What is derived from them is still kept.
        patch.object(tasks, "_SHARE", 0.0),
    ):
        READS.clear()
        result = model(formula(family), folder, sensitive=SENSITIVE, r=TIGHT)
        of_fit = len(READS)
        assert result.fairness.active
        result.get_prediction(simulate(family, 2, N_COLUMNS))
    each = (figure / n_files for figure in (of_fit, len(READS) - of_fit, seen["sent"] / 1024))
    print_row(name, *(f"{figure:,.0f}" for figure in each), f"{seen['returned'] / 2**20:.1f}")


def main(argv: list[str] | None = None) -> None:
    """Run either part."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--traffic", nargs="*", choices=MODELS, metavar="MODEL")
    options = parser.parse_args(argv)
    warnings.simplefilter("ignore", pf.FairModelWarning)
    if options.traffic is None:
        return large(options.rows // FILE_ROWS * FILE_ROWS)
    print_header("Model", "Reads to fit", "For errors", "KiB to a partition", "MiB back, in all")
    for name in options.traffic or MODELS:
        traffic(name)
    return None


if __name__ == "__main__":
    main()
