"""A table for rate_logit, and the gaps of decisions by pandas alone."""

import numpy as np
import pandas as pd

import pyfairml as pf
from tests.simulate import simulate

FORMULA = "event ~ x1 + x2 + region"


def applicants(n=900, seed=0):
    """x1 and x2 stand in for sex, and x1 for the three bands of age."""
    rows = simulate(n, seed)
    band = pd.cut(rows.age, [-np.inf, 0.5, 1.5, np.inf], labels=["young", "middle", "old"])
    return rows.assign(x1=rows.x1 + (rows.sex == "m"), band=band, w=1 + np.arange(n) % 3)


TABLE = applicants()


def fit(data=TABLE, formula=FORMULA, **options):
    bound = {} if "min_ratio" in options else {"r": 0.03}
    return pf.rate_logit(formula, data, **{"sensitive": "sex"} | bound | options)


def gap(selected, rows, by="sex", definition="selection-gap", positive=1, weights=1.0):
    weights, is_positive = pd.Series(weights, rows.index), rows.event == positive
    parts = {
        "tpr-gap": [is_positive],
        "fpr-gap": [~is_positive],
        "equalised-odds": [is_positive, ~is_positive],
    }.get(definition, [is_positive | True])
    keys, found = [rows[name] for name in by.split(":")], []
    for part in parts:
        chosen, size = (
            values[part].groupby(keys, observed=True).sum()
            for values in (weights * selected, weights)
        )
        rates = chosen / size
        found.append(np.ptp(rates) / (rates.max() if definition == "impact-ratio" else 1))
    return max(found)
