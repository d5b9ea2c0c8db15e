"""Time paths and cross-validation: python -m benchmarks.path [--rscript Rscript] [data set ...].

With --rscript, R fairml's fairness.profile.plot and fairml.cv are timed too, once each. Where R
stops with an error, its time is nan.
"""

import argparse
import statistics
import subprocess
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyfairml as pf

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
    """The median CPU seconds of one fit, a 51-value path and 10-fold cross-validation."""
    task = TASKS[name]
    data = pf.datasets.load(name).drop(columns=list(task.dropped)).dropna()
    call = (f"{task.response} ~ .", data)
    options = {"sensitive": task.sensitive, "family": task.family}
    jobs: list[Callable[[], object]] = [
        lambda: pf.fgrrm(*call, r=0.05, **options),
        lambda: pf.path("fgrrm", *call, **options).params,
        lambda: pf.cross_validate("fgrrm", *call, r=0.05, **options).loss,
    ]
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(1 + REPEATS):
        for job, found in zip(jobs, times, strict=True):
            start = time.process_time()
            job()
            found.append(time.process_time() - start)
    return [statistics.median(found[1:]) for found in times]


def theirs(rscript: str, name: str) -> list[float]:
    """The CPU seconds of R's profile plot and cross-validation."""
    task = TASKS[name]
    columns = [",".join(names) or "none" for names in (task.sensitive, task.dropped)]
    script = Path(__file__).with_suffix(".R")
    command = [rscript, str(script), name, task.response, task.family, *columns]
    return list(map(float, subprocess.check_output(command, text=True).split()))


def main() -> None:
    """Print one line for each data set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(TASKS))
    parser.add_argument("--rscript", help="an Rscript that has fairml")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", pf.FairModelWarning)
    for name in arguments.names:
        fit, whole, folds = ours(name)
        line = f"{name:22} fit {fit:.3f} s; path {whole:.3f} s = {whole / fit:.1f} fits; "
        line += f"10 folds {folds:.3f} s"
        if arguments.rscript:
            profile, cv = theirs(arguments.rscript, name)
            line += f"; R's path {profile:.1f} s = {profile / whole:.0f}x"
            line += f"; R's 10 folds {cv:.1f} s = {cv / folds:.1f}x"
        print(line, flush=True)


if __name__ == "__main__":
    main()
