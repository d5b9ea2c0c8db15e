"""Random problems for nclm, zlm and zlrm, with the degenerate constraints that trouble solvers."""

import numpy as np
import pandas as pd
from scipy.special import expit

import pyfairml as pf

KINDS = ["plain", "duplicates", "collinear", "more constraints", "indicators"]


def problem(seed, binary=False, kind="plain", n=150):
    """y, S and X."""
    rng = np.random.default_rng(seed)
    p, q = (2, 6) if kind == "more constraints" else (rng.integers(4, 8), rng.integers(1, 4))
    S = rng.normal(size=(n, q)) * rng.uniform(0.3, 3, q) + rng.normal(size=q)
    if kind == "indicators":
        S = np.eye(q + 1)[rng.integers(q + 1, size=n)]
    X = S @ rng.normal(size=(S.shape[1], p)) * 0.5 + rng.normal(size=(n, p))
    eta = X @ rng.normal(size=p) + S @ rng.normal(size=S.shape[1]) * 0.3
    eta = 1.5 * (eta - eta.mean()) / eta.std() + 0.3
    if kind == "duplicates":
        S = np.column_stack([S, S[:, 0], -S[:, 0], 2 * S[:, -1]])
    if kind == "collinear":
        S = np.column_stack([S, S @ rng.normal(size=(q, 3))])
    y = (rng.random(n) < expit(eta)).astype(float) if binary else eta + rng.normal(size=n)
    return y, S, X


def table(y, S, X):
    named = {f"{c}{j}": v for c, part in (("s", S), ("x", X)) for j, v in enumerate(part.T)}
    return pd.DataFrame({"y": y, **named})


def fit(model, y, S, X, **options):
    sensitive = [f"s{j}" for j in range(S.shape[1])]
    return getattr(pf, model)("y ~ .", table(y, S, X), sensitive=sensitive, **options)


def covariances(S, eta):
    return np.abs((S - S.mean(axis=0)).T @ (eta - eta.mean())) / (len(S) - 1)


def correlations(S, eta):
    if np.ptp(eta) == 0:
        return np.zeros(S.shape[1])
    return covariances(S, eta) / (S.std(axis=0, ddof=1) * eta.std(ddof=1))
