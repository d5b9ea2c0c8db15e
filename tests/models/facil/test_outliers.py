"""One wild row must not carry the bound."""

import numpy as np
import pandas as pd
import pytest

import pyfairml as pf

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

rng = np.random.default_rng(0)
S, X = rng.normal(size=400), rng.normal(size=(400, 3))
X[:, 0] += S
DATA = pd.DataFrame(X).add_prefix("x").assign(s=S, y=X.sum(axis=1) + S + rng.normal(size=400))
MODELS = {
    "linear": (pf.facil, {"kernel": "linear", "definition": "dp"}),
    "rbf": (pf.facil, {}),
    "gaussian_eo": (pf.gaussian_eo, {}),
}


def fit(name, cells, **more):
    model, options = MODELS[name]
    data = pd.concat([DATA, DATA[:1].assign(**cells)], ignore_index=True)
    return model("y ~ x0 + x1 + x2", data, sensitive="s", r=0.05, **options, **more)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "cells", [{"x0": 9999}, {"s": 9999}, {"y": 9999}, {"x1": 999, "y": 999, "s": -1}], ids=str
)
def test_the_bound_holds_for_the_ordinary_rows(name, cells):
    res = fit(name, cells)
    assert res.unfairness(DATA).value <= 1.5 * 0.05 + 0.005
    assert np.isfinite(res.fittedvalues).all() and set(res.set_aside.index) <= {400}


def test_a_row_that_is_kept_can_empty_the_bound():
    assert list(fit("linear", {"s": 9999}).set_aside.index) == [400]
    assert fit("linear", {"s": 9999}, outliers="keep").unfairness(DATA).value > 0.2
