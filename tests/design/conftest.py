import numpy as np
import pandas as pd
import pytest

from pyfairml.design.request import Request
from pyfairml.design.sample import prepare


@pytest.fixture
def df():
    """A clean table with a column of each common type."""
    rng = np.random.default_rng(0)
    n = 200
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


@pytest.fixture
def prep():
    """``prepare`` in one call, with sex sensitive and a numeric response unless told otherwise."""

    def call(formula, data, sensitive="sex", response="numeric", scope=None, **options):
        return prepare(Request(formula, sensitive, response, **options), data, scope)

    return call
