"""Time a fit, a path and cross-validation beside R fairml's, on its own data sets.

    python -m benchmarks.against_r [--rscript Rscript] [data set ...]

Times are CPU seconds on one thread. R runs each once, and takes part only if it has fairml.
"""

import argparse
import os
import shutil
import subprocess
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

import pyfairml as pf
from benchmarks.measure import median_seconds, print_header, print_row

REPEATS = 5


@dataclass(frozen=True)
class Task:
    """The role of each column of a data set. All others are predictors."""

    response: str
    family: str
    sensitive: tuple[str, ...]
    dropped: tuple[str, ...] = ()


TASKS = {
    "adult": Task("income", "binomial", ("sex", "race")),
    "compas": Task("two_year_recid", "binomial", ("sex", "race")),
    "german.credit": Task("Credit_risk", "binomial", ("Age", "Gender", "Foreign_worker")),
    "law.school.admissions": Task("ugpa", "gaussian", ("age", "race1")),
    "communities.and.crime": Task(
        "ViolentCrimesPerPop",
        "gaussian",
        ("racepctblack", "PctForeignBorn"),
        ("county", "state", "fold"),
    ),
}


def ours(name: str) -> list[float]:
    """The median CPU seconds of one fit, a path of 51 values, and 10 folds."""
    task = TASKS[name]
    call = (
        f"{task.response} ~ .",
        pf.datasets.load(name).drop(columns=list(task.dropped)).dropna(),
    )
    options = {"sensitive": task.sensitive, "family": task.family}
    calls = {
        "fit": lambda: pf.fgrrm(*call, r=0.05, **options),
        "path": lambda: pf.path("fgrrm", *call, **options).params,
        "folds": lambda: pf.cross_validate("fgrrm", *call, r=0.05, **options).loss,
    }
    with threadpool_limits(1):
        return list(median_seconds(calls, REPEATS, time.process_time).values())


def theirs(rscript: str, name: str) -> list[float]:
    """The same for R, with NaN where it stops with an error."""
    task = TASKS[name]
    columns = [",".join(names) or "none" for names in (task.sensitive, task.dropped)]
    script = Path(__file__).with_suffix(".R")
    command = [rscript, str(script), name, task.response, task.family, *columns]
    threads = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return list(map(float, subprocess.check_output(command, text=True, env=threads).split()))


def has_fairml(rscript: str) -> bool:
    """Whether this program exists and can load fairml."""
    command = [rscript, "-e", "library(fairml)"]
    return bool(shutil.which(rscript)) and not subprocess.call(command, stderr=subprocess.DEVNULL)


def main() -> None:
    """Print one row for each data set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(TASKS))
    parser.add_argument("--rscript", default=os.environ.get("RSCRIPT", "Rscript"))
    options = parser.parse_args()
    with_r = has_fairml(options.rscript)
    warnings.simplefilter("ignore", pf.FairModelWarning)
    beside = ["Fit, times as fast", "Path, times as fast", "10 folds, times as fast"]
    print_header("Data", "One fit, ms", "Path, in fits", *(beside if with_r else ()))
    for name in options.names:
        own = ours(name)
        pairs = zip(theirs(options.rscript, name), own, strict=True) if with_r else ()
        ratios = (f"{in_r / here:.0f}" for in_r, here in pairs)
        print_row(name, f"{1000 * own[0]:.0f}", f"{own[1] / own[0]:.1f}", *ratios)


if __name__ == "__main__":
    main()
