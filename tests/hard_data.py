"""Tables in which a few rows can carry a bound, and the aim that the other rows are held to."""

import numpy as np
import pandas as pd
from scipy.special import softmax

RESPONSES = {
    "gaussian": "y",
    "gamma": "size",
    "binomial": "event",
    "probit": "event",
    "poisson": "count",
    "negative-binomial": "count",
    "tweedie": "cost",
    "multinomial": "grade",
    "cox": "Surv(time, status)",
}
WITH_EVENTS = [family for family in RESPONSES if family not in ("gaussian", "gamma")]
NO_EVENT = {"event": 0, "count": 0, "cost": 0.0, "grade": "a", "status": 0}


def people(n=1500, seed=0):
    """With no bound, sex explains about a third of the linear predictor in every family."""
    rng = np.random.default_rng(seed)
    male = rng.random(n) < 0.5
    x, z = rng.normal(size=n) + 1.2 * male, rng.normal(size=n)
    eta = x + z + 0.7 * male - 1
    shares = softmax(np.column_stack([0 * eta, eta, 0.5 * z + 0.6 * eta]), axis=1)
    count = rng.poisson(np.exp(0.4 * eta) * rng.gamma(4, 1 / 4, n))
    return pd.DataFrame(
        {
            "sex": np.where(male, "m", "f"),
            "age": rng.normal(45, 12, n),
            "job": rng.choice(["clerk", "cook", "nurse"], n),
            "site": rng.choice(["n", "s"], n),
            "x": x,
            "z": z,
            "w": rng.integers(1, 5, n),
            "y": eta + rng.normal(size=n),
            "size": rng.gamma(3, np.exp(0.4 * eta)),
            "event": 1 * (eta + rng.logistic(size=n) > 0),
            "count": count,
            "cost": rng.gamma(2.0 * count + 1e-9) * (count > 0),
            "grade": np.array(["a", "b", "c"])[
                (rng.random((n, 1)) > shares.cumsum(axis=1)[:, :2]).sum(axis=1)
            ],
            "time": rng.exponential(8 * np.exp(-eta / 2)),
            "status": 1 * (rng.random(n) < 0.7),
        }
    )


def first(table, count, sex="m"):
    """A mask of the first few people of one sex."""
    chosen = (table.sex == sex).to_numpy()
    return chosen & (chosen.cumsum() <= count)


def changed(table, rows, **values):
    return table.assign(**{name: table[name].mask(rows, value) for name, value in values.items()})


def without_events(table, rows, **values):
    return changed(table, rows, **NO_EVENT, **values)


def over_aim(result, table, rows, r, sensitive=("sex",), weights=None):
    """The dependence of η on S among some rows, over the most that the safeguards should leave."""
    eta = np.asarray(result.predict(table, type="link"), float).reshape(len(table), -1)
    assert np.isfinite(eta).all()
    eta, weights = eta[rows], np.ones(len(table))[rows] if weights is None else weights[rows]
    S = pd.get_dummies(table[list(sensitive)][rows]).to_numpy(float)
    S, eta = (
        (part - np.average(part, 0, weights)) * np.sqrt(weights)[:, None] for part in (S, eta)
    )
    if np.abs(eta).max() < 1e-9:
        return 0.0
    if result.fairness.definition.startswith("zafar"):
        S = S[:, S.any(axis=0)]
        largest = np.abs(eta.T @ S / np.linalg.norm(S, axis=0)).max() / np.linalg.norm(eta)
        return largest / (1.25 * r + 0.02)
    explained = S @ np.linalg.lstsq(S, eta, rcond=1e-10)[0]
    return np.sum(explained**2) / np.sum(eta**2) / (1.5 * r + 0.005)
