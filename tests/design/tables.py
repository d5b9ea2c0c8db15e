"""A clean table, an unbounded fit, and the comparison of its columns with known ones."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyfairml as pf

quiet = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

# These are partials so that a formula finds the names of the test that calls them.
fit = partial(pf.frrm, sensitive="sex", r=1, outliers="keep")
glm = partial(pf.fgrrm, sensitive="sex", r=1, outliers="keep")


def clean_table(n=200):
    """A column of each common type."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "x": rng.normal(size=n),
            "z": rng.uniform(10, 12, size=n),
            "k": rng.integers(1, 5, size=n),
            "flag": rng.random(n) < 0.4,
            "job": rng.choice(["clerk", "smith", "cook"], size=n).astype(object),
            "grade": pd.Categorical(
                rng.choice(["low", "mid", "top"], size=n), ["top", "mid", "low"], ordered=True
            ),
            "sex": rng.choice(["F", "M"], size=n).astype(object),
            "age": rng.integers(18, 80, size=n),
        }
    )


def predictors(res):
    """The names of the coefficients after the intercept and that of sex."""
    return list(res.params.index[2:])


def has_columns(res, data, *columns):
    """Assert that a model encodes these rows as an intercept, sex and the columns given."""
    matrix = np.column_stack([np.ones(len(data)), data["sex"] == "M", *columns]).astype(float)
    assert (res.raw_params != 0).all()
    assert_allclose(res.predict(data, type="link"), matrix @ res.raw_params, rtol=1e-9, atol=1e-9)


def same_fits(left, right):
    assert left.nobs == right.nobs
    assert_allclose(left.params, right.params, rtol=1e-7, atol=1e-10)


def notes(res):
    return " ".join(res.notes)
