"""Time the parity cases beside R fairml as it ships: python -m benchmarks.against_r FOLDER.

The folder holds tasks.json, expected.json and tables/. Both sides run on one thread and take
turns. Cases for which R has no usable result are left out.
"""

import argparse
import json
import os
import subprocess
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import pyfairml as pf
from benchmarks.measure import Call, geometric_mean, print_header, print_row

REPEATS = 3
# R's slow cases are run once, or a whole run would take half an hour.
PATIENCE = 1.0
R_NAMES = {"r": "unfairness", "lambda_": "lambda", "max_abs_cov": "max.abs.cov"}
Json = dict[str, Any]


@dataclass(frozen=True)
class Timing:
    """One case: the median CPU seconds and the peak bytes of each side."""

    task: str
    case: Json
    ours: float
    theirs: float
    our_bytes: float
    their_bytes: float

    @property
    def ratio(self) -> float:
        """How many times faster we are."""
        return self.theirs / self.ours


GROUPS: dict[str, Callable[[Timing], bool]] = {
    "frrm and fgrrm": lambda t: t.case["model"] in ("frrm", "fgrrm"),
    "… where R takes over 0.2 s": lambda t: t.case["model"] in ("frrm", "fgrrm") and t.theirs > 0.2,
    "if-berk, 2,000 rows": lambda t: t.task == "law-2k" and t.case.get("definition") == "if-berk",
    "zlm and zlrm": lambda t: t.case["model"] in ("zlm", "zlrm"),
    "nclm": lambda t: t.case["model"] == "nclm",
}


def our_fit(task: Json, case: Json, table: pd.DataFrame) -> Call:
    """The whole call, from the frame to the result or to the error that no model is feasible."""

    def term(name: str) -> str:
        return f"C(`{name}`, contr.poly)" if name in task["ordered"] else f"`{name}`"

    left = ", ".join(f"`{name}`" for name in task["response"])
    right = " + ".join(map(term, task["predictors"]))
    formula = f"Surv({left}) ~ {right}" if task["family"] == "cox" else f"{left} ~ {right}"
    options = _arguments(task, case) | {"sensitive": list(map(term, task["sensitive"]))}

    def call() -> None:
        with suppress(pf.InfeasibleError):
            getattr(pf, case["model"])(formula, table, **options)

    return call


def _arguments(task: Json, case: Json) -> Json:
    options = {name: value for name, value in case.items() if name != "model"}
    return options | ({"family": task["family"]} if case["model"] == "fgrrm" else {})


def their_fit(r: subprocess.Popen[str], job: Json, times: int) -> tuple[float, float]:
    """R's CPU seconds and peak bytes."""
    assert r.stdin is not None and r.stdout is not None
    print(json.dumps(job | {"times": times}), file=r.stdin, flush=True)
    for line in r.stdout:
        if line.startswith("result "):
            seconds, size = map(float, line.split()[1:])
            return seconds, size
    raise SystemExit("R stopped. It needs fairml, glmnet, jsonlite, cccp and CVXR.")


def compare(r: subprocess.Popen[str], job: Json, call: Call) -> tuple[float, float, float, float]:
    """Our seconds, R's, our bytes and R's."""
    tracemalloc.start()
    call()
    our_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    first, their_bytes = their_fit(r, job, 1)
    ours, theirs = [], [first]
    for _ in range(REPEATS):
        start = time.process_time()
        call()
        ours.append(time.process_time() - start)
        if first < PATIENCE:
            theirs.append(their_fit(r, job, 5 if first < 0.03 else 1)[0])
    return float(np.median(ours)), float(np.median(theirs[-REPEATS:])), our_bytes, their_bytes


def timings(folder: Path, rscript: str, models: list[str]) -> Iterator[Timing]:
    """Time every case of those models."""
    tasks, expected = (
        json.loads((folder / f).read_text()) for f in ("tasks.json", "expected.json")
    )
    command = [rscript, str(Path(__file__).with_suffix(".R"))]
    threads = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=threads) as r:
        for name, task in tasks.items():
            file = folder / "tables" / f"{name}.csv.gz"
            kinds = {column: pd.CategoricalDtype(found) for column, found in task["levels"].items()}
            table = pd.read_csv(file, dtype=dict.fromkeys(kinds, str), keep_default_na=False)
            table = table.astype(kinds).iloc[: -task["new_rows"]]
            for case, result in zip(task["cases"], expected[name], strict=True):
                if result is None or case["model"] not in models:
                    continue
                arguments = {R_NAMES.get(k, k): v for k, v in _arguments(task, case).items()}
                model = case["model"] + (".orig" if "max_abs_cov" in case else "")
                job = task | {"file": str(file), "model": model, "arguments": arguments}
                yield Timing(name, case, *compare(r, job, our_fit(task, case, table)))


def main(argv: list[str] | None = None) -> None:
    """Print each case, then the groups."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--models", nargs="+", default=["frrm", "fgrrm", "nclm", "zlm", "zlrm"])
    options = parser.parse_args(argv)
    warnings.simplefilter("ignore", pf.FairModelWarning)
    done = []
    print_header("Table", "Case", "pyfairml, ms", "R, ms", "Times faster")
    with threadpool_limits(1):
        for found in timings(options.folder, options.rscript, options.models):
            case = " ".join(map(str, found.case.values()))
            times = (f"{1000 * seconds:.1f}" for seconds in (found.ours, found.theirs))
            print_row(found.task, case, *times, f"{found.ratio:.1f}")
            if not np.isnan(found.theirs):
                done.append(found)
    print_header("Cases", "Count", "Times faster than R", "At least", "Times less memory")
    for title, belongs in GROUPS.items():
        if group := list(filter(belongs, done)):
            ratios = [found.ratio for found in group]
            memory = geometric_mean(found.their_bytes / found.our_bytes for found in group)
            figures = (f"{value:.1f}" for value in (geometric_mean(ratios), min(ratios), memory))
            print_row(title, len(group), *figures)


if __name__ == "__main__":
    main()
