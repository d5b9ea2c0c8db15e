"""Simulated tables of any size."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

SENSITIVE = ["s1", "s2"]
N_CLASSES = 4
#: A bound that binds in every family at any shape.
TIGHT = 0.002


def simulate(family: str, n_rows: int, n_columns: int, part: int = 0) -> pd.DataFrame:
    """Two sensitive columns, predictors that are correlated with them and each other, and y.

    Each ``part`` has other rows of the same population.
    """
    rng, of_slopes = np.random.default_rng([1, part]), np.random.default_rng(0)
    s1, s2 = rng.normal(size=n_rows), (rng.random(n_rows) < 0.4).astype(float)
    columns = {"s1": s1, "s2": s2}
    n_outputs = N_CLASSES if family == "multinomial" else 1
    eta = np.outer(0.3 * s1 + 0.5 * s2, np.linspace(1, -1, n_outputs))
    previous = rng.normal(size=n_rows)
    for j in range(n_columns - 2):
        previous = 0.5 * previous + 0.87 * rng.normal(size=n_rows)
        columns[f"x{j + 1}"] = x = previous + 0.3 * s1 * (j % 3 == 0) + 0.5 * s2 * (j % 4 == 0)
        eta += np.outer(x, of_slopes.normal(size=n_outputs) / np.sqrt(n_columns))
    if family == "multinomial":
        drawn = rng.random((n_rows, 1)) > softmax(eta, axis=1).cumsum(axis=1)[:, :-1]
        columns["y"] = drawn.sum(axis=1)
    elif family == "cox":
        failure, censoring = rng.exponential(np.exp(-eta[:, 0])), rng.exponential(2.0, n_rows)
        columns["time"] = np.minimum(failure, censoring)
        columns["status"] = (failure <= censoring).astype(float)
    else:
        columns["y"] = {
            "gaussian": lambda: rng.normal(eta[:, 0]),
            "binomial": lambda: (rng.random(n_rows) < expit(eta[:, 0])).astype(float),
            "poisson": lambda: rng.poisson(np.exp(0.5 * eta[:, 0])).astype(float),
        }[family]()
    return pd.DataFrame(columns)


def formula(family: str) -> str:
    """The formula for a simulated table."""
    return "Surv(time, status) ~ ." if family == "cox" else "y ~ ."
