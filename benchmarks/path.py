"""Time paths and cross-validation: python -m benchmarks.path [--rscript Rscript] [data set ...].

With --rscript, R fairml's fairness.profile.plot and fairml.cv are timed too, once each. Where R
stops with an error, its time is nan.
"""

import argparse
import subprocess
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import pyfairml as pf
from benchmarks import workloads
from benchmarks.measure import median_seconds

REPEATS = 5
#: The name of a simulated table of 40,000 rows and 32 columns.
SIMULATED = "simulated"


@dataclass(frozen=True)
class Task:
    """The role of each column of a data set. All others are predictors."""

    response: str
    family: str
    sensitive: tuple[str, ...]
    dropped: tuple[str, ...] = ()


TASKS = {
    SIMULATED: Task("y", "binomial", tuple(workloads.SENSITIVE)),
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
    """The median CPU seconds of one fit, a 51-value path, its table, and 10 folds."""
    task = TASKS[name]
    if name == SIMULATED:
        data = workloads.simulate(task.family, 40_000, 32)
    else:
        data = pf.datasets.load(name).drop(columns=list(task.dropped)).dropna()
    call = (f"{task.response} ~ .", data)
    options = {"sensitive": task.sensitive, "family": task.family}
    path = pf.path("fgrrm", *call, **options)
    calls = {
        "fit": lambda: pf.fgrrm(*call, r=0.05, **options),
        "path": lambda: pf.path("fgrrm", *call, **options).params,
        "table": lambda: path.to_frame(data),
        "folds": lambda: pf.cross_validate("fgrrm", *call, r=0.05, **options).loss,
    }
    return list(median_seconds(calls, REPEATS, time.process_time).values())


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
        fit, whole, table, folds = ours(name)
        line = f"{name:22} fit {fit:.3f} s; path {whole:.3f} s = {whole / fit:.1f} fits; "
        line += f"its table {table:.3f} s; 10 folds {folds:.3f} s"
        if arguments.rscript and name != SIMULATED:
            profile, cv = theirs(arguments.rscript, name)
            line += f"; R's path {profile:.1f} s = {profile / whole:.0f}x"
            line += f"; R's 10 folds {cv:.1f} s = {cv / folds:.1f}x"
        print(line, flush=True)


if __name__ == "__main__":
    main()
