"""The speed of facil, and how often its 95% intervals cover.

    python -m benchmarks.facil [exact] [defaults] [million] [coefficients] [kernel] [process]

With no part named, the first two run. Times are CPU seconds on one thread. The target of an
interval is the same procedure's fit to a very large sample.
"""

import sys
import time
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import pyfairml as pf
from benchmarks.measure import Call, median_seconds, peak_bytes, print_header, print_row

CALL: dict[str, Any] = {"formula": "y ~ .", "sensitive": ["age", "sex"]}
SLOPES = [1.0, 0.7, 0.5]
REPLICATIONS = 300
#: The linear populations: the number of predictors, the strength of the proxies, and the noise.
POPULATIONS = [
    *((4, 1.0, noise) for noise in ("normal", "skewed", "heteroskedastic", "clustered")),
    (20, 1.0, "normal"),
    (20, 0.3, "normal"),
    (4, 0.0, "normal"),
]
LINEAR = {
    "facil, r = 0.1": partial(pf.facil, kernel="linear", r=0.1),
    "facil, r = 0": partial(pf.facil, kernel="linear", r=0),
    "facil, dp, r = 0.1": partial(pf.facil, kernel="linear", definition="dp", r=0.1),
    "gaussian_eo": pf.gaussian_eo,
}


def curved(n: int, seed: int = 0, p: int = 10, even: bool = True) -> pd.DataFrame:
    """Two of p predictors are tied to S, and y bends. Noise that is not even differs by sex."""
    rng = np.random.default_rng(seed)
    age, sex, x = rng.normal(size=n), rng.integers(2, size=n), rng.normal(size=(p, n))
    x[:2] += [0.8 * age, 1.2 * sex]
    noise = rng.normal(size=n) * (0.8 if even else 0.6 + 0.4 * sex)
    y = np.sin(1.5 * x[0]) + 0.5 * x[0] + 0.7 * x[1] + 0.5 * x[2] - 0.3 * age + noise
    return pd.DataFrame(x.T).add_prefix("x").assign(age=age, sex=sex, y=y)


def straight(n: int, seed: int, p: int, tie: float, noise: str) -> pd.DataFrame:
    """Each sensitive column has a proxy among p predictors, of which three matter.

    In a clustered table, half of the variance of everything is shared by four rows.
    """
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n, 3 + p))
    if noise == "clustered":
        values = (values + rng.normal(size=values.shape)[np.arange(n) // 4]) / np.sqrt(2)
    (error, age, sex), x = values.T[:3], values[:, 3:]
    sex = 1.0 * (sex > 0)
    if noise == "skewed":
        error, x = (rng.exponential(size=part.shape) - 1 for part in (error, x))
    if noise == "heteroskedastic":
        error *= 0.4 + 0.5 * sex + 0.4 * np.abs(x[:, 0])
    x[:, :2] += tie * np.column_stack([0.8 * age, 1.6 * sex])
    y = x[:, :3] @ SLOPES - 0.3 * tie * age + error
    return pd.DataFrame(x).add_prefix("x").assign(age=age, sex=sex, y=y)


def _compare(calls: dict[str, Call]) -> None:
    found = median_seconds(calls, 3, time.process_time)
    print_header("5,000 rows × 10", "Seconds", "Over the first")
    for name, seconds in found.items():
        print_row(name, f"{seconds:.2f}", f"{seconds / next(iter(found.values())):.2f}")


def exact() -> None:
    """An exact fit with its search for μ, and a path, against KernelRidge."""
    data, grid = curved(5000), np.linspace(0, 1, 50)
    given = {**CALL, "data": data, "lambda_": 1e-4, "length_scale": 4.0}
    peer, X = KernelRidge(alpha=5000 * 1e-4, kernel="rbf", gamma=1 / 32), data.filter(regex="^x")
    calls = {
        "KernelRidge": lambda: peer.fit(StandardScaler().fit_transform(X), data["y"]),
        "facil": lambda: pf.facil(r=0.1, **given),
        "A path of 50 and its table": lambda: pf.path("facil", r=grid, **given).to_frame(),
    }
    _compare(calls)


def defaults() -> None:
    """What it costs to have λ chosen."""
    fit = partial(pf.facil, data=curved(5000), r=0.1, **CALL)
    _compare({"facil, λ given": partial(fit, lambda_=1e-4), "facil, λ chosen": fit})


def _million() -> Call:
    return partial(pf.facil, data=curved(1_000_000), r=0.1, landmarks=500, **CALL)


def million() -> None:
    """The landmark form at a million rows, with λ and ℓ left to their defaults."""
    seconds = median_seconds({"": _million()}, 1, time.process_time)[""]
    print_header("A million rows, 500 landmarks (s)", "Peak memory beside the table (MiB)")
    print_row(f"{seconds:.0f}", f"{peak_bytes(_million) / 2**20:.0f}")


def _inside(truth: Any, limits: Any) -> np.ndarray:
    low, high = np.asarray(limits).T
    return (low <= np.asarray(truth)) & (np.asarray(truth) <= high)


def _span(hits: list) -> str:
    """The least and the greatest coverage among the columns, in percent."""
    rates = 100 * np.mean(hits, axis=0)
    return f"{rates.min():.0f}–{rates.max():.0f}" if np.ndim(rates) else f"{rates:.0f}"


def coefficients() -> None:
    """The slopes of the linear models on 300 rows. With no proxies, the target is the true ones."""
    print_header("Predictors", "Proxies", "Noise", *LINEAR)
    for p, tie, noise in POPULATIONS:
        population, cells = straight(500_000, 10**6, p, tie, noise), []
        groups = np.arange(300) // 4 if noise == "clustered" else None
        for model in LINEAR.values():
            target = model(data=population, **CALL).params[1:]
            if not tie:
                target = pd.Series(SLOPES, ["x0", "x1", "x2"]).reindex(target.index, fill_value=0)
            samples = (straight(300, seed, p, tie, noise) for seed in range(REPLICATIONS))
            fits = (model(data=sample, groups=groups, **CALL) for sample in samples)
            cells.append(_span([_inside(target, fit.conf_int()[1:]) for fit in fits]))
        print_row(p, tie, noise, *cells)


def kernel() -> None:
    """The RBF kernel on 300 rows. The target has 200 landmarks, and the same λ and ℓ."""
    draw = partial(curved, p=3, even=False)
    new, population = draw(50, 10**6 + 1), draw(200_000, 10**6)
    print_header("Definition", "r", "Marginal effects", "Predictions", "Unfairness")
    for definition, r in [("eo", 0.2), ("dp", 0.2), ("eo", 0)]:
        given = {**CALL, "definition": definition, "r": r, "lambda_": 1e-3, "length_scale": 2.0}
        truth = pf.facil(data=population, landmarks=200, **given)
        targets = truth.get_margeff().margeff, truth.predict(new)
        effects, predictions, unfairness = [], [], []
        for seed in range(REPLICATIONS):
            fit = pf.facil(data=draw(300, seed), **given)
            effects.append(_inside(targets[0], fit.get_margeff().conf_int()))
            predictions += list(_inside(targets[1], fit.get_prediction(new).conf_int()))
            actual = fit.unfairness(population[:10_000]).value
            unfairness.append(_inside(actual, fit.fairness.conf_int()))
        print_row(definition, r, *map(_span, (effects, predictions, unfairness)))


def process() -> None:
    """A Gaussian process's intervals for new observations: 20 fits, with 2,000 new rows each."""
    grid = [1, 0.5, 0.1, 0]
    print_header("Definition", *(f"r = {r}" for r in grid))
    for definition in ("eo", "dp"):
        hits: dict[float, list] = {r: [] for r in grid}
        for seed in range(20):
            train, test = curved(300, seed, 3), curved(2000, 100 + seed, 3)
            path = pf.path("facil", data=train, r=grid, gp=True, definition=definition, **CALL)
            for r, found in hits.items():
                found += list(_inside(test["y"], path[r].get_prediction(test).conf_int(obs=True)))
        print_row(definition, *map(_span, hits.values()))


if __name__ == "__main__":
    warnings.simplefilter("ignore", pf.FairModelWarning)
    parts = {f.__name__: f for f in (exact, defaults, million, coefficients, kernel, process)}
    with threadpool_limits(1):
        for part in sys.argv[1:] or ["exact", "defaults"]:
            parts[part]()
