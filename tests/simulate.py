"""Seeded data with a response in each family, and predictors that are correlated with S."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

SENSITIVE = ["age", "sex"]
RESPONSES = {
    "gaussian": "y",
    "binomial": "event",
    "poisson": "count",
    "multinomial": "grade",
    "cox": "Surv(time, status)",
}
FAMILIES = list(RESPONSES)


def formula(family, right="x1 + x2 + region"):
    return f"{RESPONSES[family]} ~ {right}"


def simulate(n=400, seed=0, effect=1.0):
    """``effect`` scales the direct effect of the sensitive attributes."""
    rng = np.random.default_rng(seed)
    male = rng.random(n) < 0.45
    age = 1 + rng.normal(size=n) + 0.3 * male
    x1 = 0.5 * age + rng.normal(size=n)
    x2 = 0.8 * male + 0.3 * x1 + rng.normal(size=n)
    region = rng.choice(["east", "north", "west"], n)
    eta = effect * (0.4 * age + 0.6 * male) + 0.7 * x1 - 0.5 * x2 + 0.4 * (region == "west") - 0.7
    shares = softmax(np.column_stack([0 * eta, eta, 0.5 * x2 - 0.5 * eta]), axis=1)
    grade = (rng.random((n, 1)) > shares.cumsum(axis=1)[:, :2]).sum(axis=1)
    failure, censoring = rng.exponential(np.exp(-eta)), rng.exponential(2.5, n)
    return pd.DataFrame(
        {
            "age": age,
            "sex": np.where(male, "m", "f"),
            "x1": x1,
            "x2": x2,
            "region": region,
            "y": eta + rng.normal(size=n),
            "event": (rng.random(n) < expit(eta)).astype(int),
            "count": rng.poisson(np.exp(0.5 * eta + 0.5)),
            "grade": np.array(["a", "b", "c"])[grade],
            "time": np.minimum(failure, censoring),
            "status": (failure <= censoring).astype(int),
        }
    )
