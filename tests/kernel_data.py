"""Seeded data on which a kernel helps, and FACIL written out in n × n matrices."""

import numpy as np
import pandas as pd

from pyfairml import facil

PREDICTORS, SENSITIVE = ["x1", "x2", "x3"], ["s1", "s2"]


def curved(n=70, seed=0):
    rng = np.random.default_rng(seed)
    s1, s2 = rng.normal(size=n), rng.integers(2, size=n) * 1.0
    x1, x2, x3 = rng.normal(size=(3, n)) + np.array([0.6 * s1, 0.8 * s2, 0 * s1])
    y = 2 * np.sin(1.5 * x1) + 0.5 * x2**2 + 0.3 * s1 + 0.5 * rng.normal(size=n)
    return pd.DataFrame(
        {
            "s1": 40 + 10 * s1,
            "s2": s2,
            "x1": x1,
            "x2": 5 + 3 * x2,
            "x3": x3,
            "y": y,
            "y2": x2 - x3 + rng.normal(size=n),
            "event": np.where(y > 0.7, "yes", "no"),
            "grade": np.array(["a", "b", "c"])[np.digitize(y, [0, 1.5])],
            "w": rng.integers(1, 4, n),
        }
    )


def fit(data, response="y", **options):
    return facil(f"{response} ~ x1 + x2 + x3", data, sensitive=SENSITIVE, **options)


def standardised(train, columns, new=None):
    values = train[columns]
    return (((train if new is None else new)[columns] - values.mean()) / values.std(ddof=0)).values


def penalty_matrix(L, y, definition, normalised, eps=1e-3):
    n = len(L)
    H = np.eye(n) - 1 / n
    L = H @ L @ H
    G = n * L @ np.linalg.inv(L + n * eps * np.eye(n)) if normalised else L
    given = np.column_stack([np.ones(n), y])
    R = H if definition == "dp" else np.eye(n) - given @ np.linalg.pinv(given)
    return R @ G @ R / n**2
