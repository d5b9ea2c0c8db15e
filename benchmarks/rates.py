"""rate_logit beside fairlearn, on ten splits of each task: python -m benchmarks.rates.

Both methods are fitted to the same bound. Accuracy is then compared at an equal held-out gap: the
method with the narrower mean gap is fitted to looser bounds, and its mean accuracy is interpolated.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from joblib import Memory

import pyfairml as pf
from benchmarks.measure import print_header, print_row
from benchmarks.rates_tasks import FINAL_SEEDS, TASKS, Task, fairlearn_fit

_LOOSER = (0.02, 0.05, 0.1, 0.2)


def fit(task: Task, rows: pd.DataFrame, r: float) -> pf.Results:
    """Our model of a task."""
    options = {"sensitive": task.sensitive, "definition": task.definition, "aware": task.aware}
    return pf.rate_logit(f"y ~ {task.predictors}", rows, r=r, positive=1, **options)


def our_fit(task: Task, seed: int, r: float) -> dict[str, float]:
    """The held-out scores, the CPU seconds with the encoding, and the checks on training rows."""
    train, test = task.split(seed)
    start = time.process_time()
    res = fit(task, train, r)
    seconds = time.process_time() - start
    made, to_make = (res.predict(rows, type="class").to_numpy(float) for rows in (train, test))
    found = {"seconds": seconds, "held": task.score(train, made)["gap"] <= r}
    if r == task.r:
        shuffled = fit(task, train.sample(frac=1, random_state=seed), r)
        again = shuffled.predict(pd.concat([train, test]), type="class").to_numpy(float)
        found["changed"] = np.count_nonzero(again != np.append(made, to_make))
    return task.score(test, to_make) | found


def on_splits(method: Callable[..., dict[str, float]], task: Task, r: float) -> pd.DataFrame:
    """A row of scores for each split."""
    return pd.DataFrame([method(task, seed, r) for seed in FINAL_SEEDS])


def accuracy_at(
    gap: float, start: pd.DataFrame, r: float, scores: Callable[[float], pd.DataFrame]
) -> np.ndarray:
    """Each split's accuracy, at the bound of r or more where the mean held-out gap is ``gap``."""
    low = start
    for step in _LOOSER:
        if low.gap.mean() >= gap:
            break
        high = scores(r + step)
        if high.gap.mean() >= gap:
            part = (gap - low.gap.mean()) / (high.gap.mean() - low.gap.mean())
            return (low.accuracy + part * (high.accuracy - low.accuracy)).to_numpy()
        low = high
    return low.accuracy.to_numpy()


def main() -> int:
    """Print the table, and fail if any aim is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", help="a folder in which to keep fairlearn's results for reuse")
    methods = our_fit, Memory(parser.parse_args().keep, verbose=0).cache(fairlearn_fit)
    warnings.simplefilter("ignore", pf.FairModelWarning)
    titles = "rate_logit", "fairlearn", "Points gained at an equal gap", "Times as fast"
    print_header("Task", "r", *titles, "Bound held", "Decisions changed by row order")
    failed = False
    for name, task in TASKS.items():
        runs = [partial(on_splits, method, task) for method in methods]
        ours, theirs = both = [run(task.r) for run in runs]
        gap = max(found.gap.mean() for found in both)
        own, other = map(partial(accuracy_at, gap), both, [task.r] * 2, runs)
        gain, speed = 100 * pd.Series(own - other), theirs.seconds.sum() / ours.seconds.sum()
        print_row(
            name,
            task.r,
            *(f"{found.accuracy.mean():.3f} / {found.gap.mean():.3f}" for found in both),
            f"{gain.mean():+.2f} ± {gain.sem():.2f}",
            f"{speed:.1f}",
            f"{ours.held.sum()} of {len(ours)}",
            ours.changed.sum(),
        )
        wanted = 1 if task.sensitive == "race" else 0
        failed |= gain.mean() < wanted or speed < 1 or not ours.held.all() or ours.changed.any()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
