"""Slow, plain versions of the quantities that the package computes cleverly."""

import numpy as np
import pandas as pd
import statsmodels.api as sm

import pyfairml as pf
from tests.simulate import SENSITIVE, formula


def fit(family, table, right="x1 + x2 + region", **options):
    options.setdefault("sensitive", SENSITIVE)
    return pf.fgrrm(formula(family, right), table, family=family, **options)


def encoded(table):
    """S and X of the simulated table."""
    S = np.column_stack([table.age, table.sex == "m"])
    X = np.column_stack([table.x1, table.x2, table.region == "north", table.region == "west"])
    return S, X


def residuals(target, *regressors):
    design = sm.add_constant(np.column_stack(regressors))
    return target - design @ np.linalg.lstsq(design, target, rcond=None)[0]


def response_columns(family, table):
    return {
        "gaussian": table[["y"]],
        "binomial": table[["event"]],
        "poisson": table[["count"]],
        "multinomial": pd.get_dummies(table.grade).iloc[:, 1:],
        "cox": -np.log(table[["time"]]),
    }[family].to_numpy(float)


def distances(family, table):
    def gaps(values):
        values = np.asarray(values, float)
        return np.abs(values[:, None] - values)

    if family == "cox":
        return gaps(table.time) * gaps(table.status)
    if family == "multinomial":
        return table.grade.to_numpy()[:, None] != table.grade.to_numpy()
    return gaps(response_columns(family, table)[:, 0])


def matrix(values):
    values = np.asarray(values, float)
    return values.reshape(len(values), -1)


def eta_gap(first, second):
    """The largest difference between two fits' linear predictors, in units of its sd."""
    a, b = matrix(first.linear_predictor), matrix(second.linear_predictor)
    return np.abs(a - b).max() / a.std()
