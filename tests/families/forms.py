"""One small table with a response for each further family and each form of Cox's model."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import pyfairml as pf
from tests.simulate import SENSITIVE, simulate

RIGHT = "x1 + x2 + region"
FORMS = {
    "gamma": (f"amount ~ {RIGHT}", {"family": "gamma"}),
    "tweedie": (f"loss ~ {RIGHT}", {"family": "tweedie", "exposure": "years"}),
    "negative-binomial": (f"claims ~ {RIGHT}", {"family": "negative-binomial"}),
    "probit": (f"event ~ {RIGHT}", {"family": "probit"}),
    "inverse link": (f"amount ~ {RIGHT}", {"family": "Gamma(InversePower())"}),
    "grouped": (f"cbind(wins, losses) ~ {RIGHT}", {"family": "binomial"}),
    "strata": (
        "Surv(entry, week, status) ~ x1 + x2 + strata(region)",
        {"family": "cox", "ties": "efron"},
    ),
    "persons": (f"Surv(entry, week, status) ~ {RIGHT}", {"family": "cox", "id": "person"}),
}


@cache
def table(n=300, seed=0):
    rows, rng = simulate(n, seed), np.random.default_rng(seed + 1)
    eta = 0.3 * rows.age + 0.4 * (rows.sex == "m") + 0.3 * rows.x1 - 0.25 * rows.x2
    mean, years, trials = np.exp(eta), rng.uniform(0.2, 1, n), rng.integers(1, 5, n)
    week, wins = np.ceil(8 * rows.time), rng.binomial(trials, expit(2 * eta - 1))
    return rows.assign(
        amount=500 * rng.gamma(3, mean / 3),
        loss=rng.gamma(rng.poisson(2 * np.sqrt(mean * years)), 50 * np.sqrt(mean * years)),
        claims=rng.negative_binomial(2, 2 / (2 + mean)),
        years=years,
        wins=wins,
        losses=trials - wins,
        week=week,
        entry=np.floor(week * rng.uniform(0, 0.8, n)) * (rng.random(n) < 0.5),
        person=np.arange(n),
        w=rng.integers(1, 4, n),
    )


def split(rows):
    """The same follow-up, with each row of over a week cut in two."""
    long = rows[rows.week - rows.entry > 1]
    cut = np.floor((long.entry + long.week) / 2)
    parts = [rows.drop(long.index), long.assign(week=cut, status=0), long.assign(entry=cut)]
    return pd.concat(parts, ignore_index=True)


def rows_of(name):
    return split(table()) if name == "persons" else table()


def arguments(name, **changes):
    return {"sensitive": SENSITIVE, **FORMS[name][1], **changes}


def fit(name, rows=None, model=pf.fgrrm, **changes):
    rows = rows_of(name) if rows is None else rows
    return model(FORMS[name][0], rows, **arguments(name, **changes))
