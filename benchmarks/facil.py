"""Time facil beside scikit-learn, and measure its memory: python -m benchmarks.facil [part ...].

The parts are ``exact``, ``million`` and ``defaults``. Times are CPU seconds on one thread, and
the runs of each comparison are interleaved. Run ``million`` alone for its peak memory.
"""

import resource
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import pyfairml as pf

PREDICTORS = [f"x{j}" for j in range(10)]
CALL = {"formula": "y ~ " + " + ".join(PREDICTORS), "sensitive": ["age", "sex"]}


def simulate(n: int, seed: int = 0) -> pd.DataFrame:
    """Ten predictors, two of them tied to S, and a response that bends in three."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 10)), columns=PREDICTORS)
    data["age"], data["sex"] = rng.normal(size=n), rng.integers(2, size=n)
    data["x0"] += 0.6 * data.age
    data["x1"] += 0.8 * data.sex
    data["y"] = 2 * np.sin(data.x0) + data.x1 * data.x2 + 0.3 * data.age + 0.5 * rng.normal(size=n)
    return data


def seconds(work: Callable[[], object]) -> float:
    """The CPU time of one run."""
    start = time.process_time()
    work()
    return time.process_time() - start


def exact() -> None:
    """An exact fit with its search for μ against KernelRidge, and a path against that fit."""
    data, grid = simulate(5000), np.linspace(0, 1, 50)
    given = {**CALL, "data": data, "lambda_": 1e-4, "length_scale": 4.0}
    peer = KernelRidge(alpha=5000 * 1e-4, kernel="rbf", gamma=1 / 32)
    runs: dict[str, Callable[[], object]] = {
        "KernelRidge": lambda: peer.fit(StandardScaler().fit_transform(data[PREDICTORS]), data.y),
        "facil": lambda: pf.facil(r=0.1, **given),
        "path of 50": lambda: pf.path("facil", r=grid, **given),
        "path of 50 and its table": lambda: pf.path("facil", r=grid, **given).to_frame(),
    }
    rounds = [{name: seconds(run) for name, run in runs.items()} for _ in range(3)]
    times = {name: statistics.median(each[name] for each in rounds) for name in runs}
    for name, base in zip(runs, ["KernelRidge", "KernelRidge", "facil", "facil"], strict=True):
        print(f"n = 5,000, {name}: {times[name]:.2f} s, {times[name] / times[base]:.2f} × {base}")


def million() -> None:
    """The landmark form at a million rows, with λ and ℓ left to their defaults."""
    data = simulate(1_000_000)
    took = seconds(lambda: pf.facil(data=data, r=0.1, landmarks=500, **CALL))
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30
    print(f"n = 1,000,000, 500 landmarks: {took:.0f} s; the whole process peaked at {peak:.2f} GiB")


def defaults() -> None:
    """The time and the test error of fits with nothing given but r."""
    test = simulate(5000, seed=1)
    for n, options in [
        (2000, {"kernel": "linear"}),
        (2000, {}),
        (2000, {"gp": True, "length_scale": "ard"}),
        (5000, {}),
        (5001, {}),
    ]:
        data, start = simulate(n), time.process_time()
        result = pf.facil(data=data, r=0.1, **CALL, **options)
        took = time.process_time() - start
        error = np.sqrt(np.mean((result.predict(test) - test.y) ** 2))
        print(f"n = {n:,}, {options or 'defaults'}: {took:.2f} s, test RMSE {error:.3f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (million, exact, defaults)}
    with threadpool_limits(1):
        for part in sys.argv[1:] or parts:
            parts[part]()
