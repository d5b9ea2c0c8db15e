"""How often a kernel fit's 95% intervals cover, and the size of the permutation test.

python -m benchmarks.facil_coverage [kernel] [process] [permutation]

The target of a kernel fit is the fit to 200,000 rows on 200 landmarks, at the same r, λ and ℓ.
Coefficients have their own benchmark, facil_coefficients.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from pyfairml.evaluation.permutation import permutation_test
from threadpoolctl import threadpool_limits

import pyfairml as pf
from tests.arrays import rows_of

CALL = {"formula": "y ~ x1 + x2 + x3", "sensitive": ["age", "sex"]}


def simulate(n: int, seed: int, even_noise: bool = False) -> pd.DataFrame:
    """A response that bends, with noise that by default differs by sex."""
    rng = np.random.default_rng(seed)
    age, sex = rng.normal(size=n), rng.integers(2, size=n)
    x1, x2, x3 = rng.normal(size=(3, n)) + np.array([0.8 * age, 1.2 * sex, 0 * age])
    noise = rng.normal(size=n) * (0.8 if even_noise else 0.6 + 0.4 * sex)
    y = np.sin(1.5 * x1) + 0.5 * x1 + 0.7 * x2 + 0.5 * x3 - 0.3 * age + noise
    return pd.DataFrame({"age": age, "sex": sex, "x1": x1, "x2": x2, "x3": x3, "y": y})


def span(hits: list) -> str:
    """The least and the greatest coverage among the columns."""
    rates = 100 * np.mean(hits, axis=0)
    return f"{rates.min():.1f}–{rates.max():.1f}" if np.ndim(rates) else f"{rates:.1f}"


def inside(truth: object, limits: object) -> np.ndarray:
    """Whether each true value lies within its pair of limits."""
    low, high = np.asarray(limits).T
    return (low <= np.asarray(truth)) & (np.asarray(truth) <= high)


def kernel() -> None:
    """Marginal effects, predictions and the unfairness: 300 replications."""
    new, population = simulate(50, 10**6 + 1), simulate(200_000, 10**6)
    for options in [{"r": 0.2}, {"r": 0.2, "definition": "dp"}, {"r": 0}]:
        given = {**CALL, **options, "lambda_": 1e-3, "length_scale": 2.0}
        truth = pf.facil(data=population, landmarks=200, **given)
        effects, predictions = truth.get_margeff().margeff, truth.predict(new)
        hits: dict[str, list] = {"effects": [], "predictions": [], "unfairness": []}
        for seed in range(300):
            result = pf.facil(data=simulate(300, seed), **given)
            hits["effects"].append(inside(effects, result.get_margeff().conf_int()))
            hits["predictions"] += list(inside(predictions, result.get_prediction(new).conf_int()))
            actual = result.unfairness(population.iloc[:10_000]).value
            hits["unfairness"].append(inside(actual, result.fairness.conf_int()))
        print(f"rbf {options}, n = 300:", ", ".join(f"{k} {span(v)}" for k, v in hits.items()))


def process() -> None:
    """A Gaussian process's intervals for new observations: 20 fits, 2,000 new rows each."""
    for definition in ("eo", "dp"):
        hits: dict[float, list] = {1: [], 0.5: [], 0.1: [], 0: []}
        for seed in range(20):
            train, test = simulate(300, seed, True), simulate(2000, 100 + seed, True)
            path = pf.path(
                "facil", data=train, r=list(hits), gp=True, definition=definition, **CALL
            )
            for r, found in hits.items():
                found += list(inside(test.y, path[r].get_prediction(test).conf_int(obs=True)))
        print(
            f"gp {definition}, n = 300:", ", ".join(f"r = {r}: {span(v)}" for r, v in hits.items())
        )


def permutation() -> None:
    """How often a 5% test rejects a true null: 1,000 replications of 300 rows."""
    rng = np.random.default_rng(0)
    responses = {
        "none (dp)": lambda: np.zeros((300, 1)),
        "binary": lambda: 1.0 * (rng.random((300, 1)) < 0.3),
        "normal": lambda: rng.normal(size=(300, 1)),
        "lognormal": lambda: rng.lognormal(size=(300, 1)),
        "two columns": lambda: rng.normal(size=(300, 2)),
    }
    for name, draw in responses.items():
        rejected = []
        for seed in range(1000):
            y = draw()
            S, f = y.sum(axis=1, keepdims=True) + 0.5 * rng.normal(size=(2, 300, 1))
            rows, definition = rows_of(y, S, f), "eo" if y.any() else "dp"
            test = permutation_test(rows, lambda b: b.X, definition, n_permutations=39, seed=seed)
            rejected.append(test.pvalue <= 0.05)
        print(f"permutation test, response {name}: size {span(rejected)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", pf.FairModelWarning)
    parts = {part.__name__: part for part in (kernel, process, permutation)}
    with threadpool_limits(1):
        for part in sys.argv[1:] or parts:
            parts[part]()
