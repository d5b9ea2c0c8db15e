"""What errors, the summary and the bootstrap cost, beside the fit that they follow.

    python -m benchmarks.errors [--rows 1000000] [--repeats 3] [summary] [cox] [levels] [bootstrap]

Times are CPU seconds on one thread. A unit is one bare ``Z.T @ Z`` on the same rows. The exit
status is 1 if a figure misses its aim.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import pyfairml as pf
from benchmarks.measure import Call, median_seconds, peak_bytes, print_header, print_row
from benchmarks.workloads import SENSITIVE, TIGHT, formula, simulate

N_COLUMNS = 50
#: The work, its cost, the aim, and what those are counted in.
Figure = tuple[str, float, float, str]


def fit_and_rest(
    fit: Callable[[], pf.Results],
    rest: Callable[[pf.Results], object],
    repeats: int,
    **others: Call,
) -> dict[str, float]:
    """The times of a fit, of what then follows it, and of any other calls."""
    latest: list[pf.Results] = []
    calls = {"fit": lambda: latest.append(fit()), "rest": lambda: rest(latest.pop()), **others}
    median_seconds(calls, 1)  # imports are not their cost
    return median_seconds(calls, repeats, time.process_time)


def _fit(family: str, table: pd.DataFrame) -> Callable[[], pf.Results]:
    return partial(pf.fgrrm, formula(family), table, sensitive=SENSITIVE, r=TIGHT, family=family)


def _summary(res: pf.Results) -> str:
    return str(res.summary())


def summary(n_rows: int, repeats: int) -> Iterator[Figure]:
    """A large fit with its summary, and the summary alone."""
    for family, whole, alone in (("gaussian", 6, 4), ("binomial", 15, 7)):
        table = simulate(family, n_rows, N_COLUMNS)
        Z = np.ascontiguousarray(table.iloc[:, :N_COLUMNS])
        times = fit_and_rest(_fit(family, table), _summary, repeats, unit=partial(np.dot, Z.T, Z))
        fit, rest = (times[name] / times["unit"] for name in ("fit", "rest"))
        yield f"A {family} fit with `summary()`, {n_rows:,} rows", fit + rest, whole, "units"
        yield "Its `summary()` alone", rest, alone, "units"


def cox(n_rows: int, repeats: int) -> Iterator[Figure]:
    """The same for Cox, on a fifth of the rows."""
    times = fit_and_rest(_fit("cox", simulate("cox", n_rows // 5, N_COLUMNS)), _summary, repeats)
    yield f"`summary()`, cox, {n_rows // 5:,} rows", times["rest"] / times["fit"], 2, "fits"


def _with_levels(count: int, n_rows: int) -> Callable[[], pf.Results]:
    table, rng = simulate("gaussian", n_rows, 12), np.random.default_rng(0)
    level = rng.integers(count, size=n_rows)
    table = table.assign(
        s2=np.char.add("g", level.astype(str)), y=table.y + rng.normal(size=count)[level] / 2
    )
    return _fit("gaussian", table)


def _summary_of_many_levels(n_rows: int) -> Call:
    return partial(_summary, _with_levels(800, n_rows)())


def levels(n_rows: int, repeats: int) -> Iterator[Figure]:
    """A sensitive factor with hundreds of levels, on a tenth of the rows."""
    count = n_rows // 10
    times = fit_and_rest(_with_levels(400, count), _summary, repeats)
    yield f"`summary()`, 400 levels, {count:,} rows", times["rest"] / times["fit"], 5, "fits"
    peak = peak_bytes(partial(_summary_of_many_levels, count)) / 2**30
    yield f"`summary()`, 800 levels, {count:,} rows", peak, 8, "GiB"


def bootstrap(_: int, repeats: int) -> Iterator[Figure]:
    """One replicate of a logistic fit to Adult, from the difference between 10 and 50."""
    adult = pf.datasets.load("adult")
    fit = partial(pf.fgrrm, "income ~ .", adult, sensitive=["sex", "race"], r=0.05)
    few = partial(fit().bootstrap, 10)
    times = fit_and_rest(fit, lambda res: res.bootstrap(50), repeats, few=few)
    yield "A replicate, Adult", (times["rest"] - times["few"]) / 40 / times["fit"], 0.5, "fits"


def main() -> int:
    parts = {part.__name__: part for part in (summary, cox, levels, bootstrap)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(parts))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options, missed = parser.parse_args(), False
    warnings.simplefilter("ignore", pf.FairModelWarning)
    print_header("Work", "Cost", "Aim")
    with threadpool_limits(1):
        for name in options.parts or parts:
            for work, cost, aim, unit in parts[name](options.rows, options.repeats):
                print_row(work, f"{cost:.2f} {unit}", aim)
                missed |= cost > aim
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
