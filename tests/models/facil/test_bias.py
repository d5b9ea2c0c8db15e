import numpy as np
import pandas as pd
import pytest

import pyfairml as pf
from pyfairml.inference.sandwich import sandwich
from pyfairml.models.facil.estimator import Facil
from pyfairml.models.facil.kernels import Dot
from pyfairml.rows.rows import MemoryRows


def one_proxy(n, seed, tie=0.5):
    """y, S and twenty predictors, of which only the first is tied to S."""
    rng = np.random.default_rng(seed)
    S, X = rng.normal(size=(n, 1)), rng.normal(size=(n, 20))
    X[:, :1] += tie * S
    return X[:, :3] @ [1, 0.7, 0.5] + rng.normal(size=n), S, X


@pytest.mark.parametrize("r", [0.0, 0.1])
def test_the_estimated_bias_is_the_real_one_and_intervals_allow_for_it(r):
    model = Facil(r=r, kernel=Dot(), lambda_=0.0, definition="dp")
    # The penalty acts on the proxy alone, and leaves √r of its slope of 1.
    target, errors, estimates, hits = np.sqrt(r), [], [], []
    for seed in range(100):
        rows = MemoryRows.of(*one_proxy(300, seed))
        fit = model.fit(rows)
        influence = model.influence(fit, rows)
        errors.append(fit.params.values[1, 0] - target)
        estimates.append((influence.params @ influence.bias)[1])
        low, high = sandwich(model, fit, rows).conf_int(0.05)[1]
        hits.append(low < target < high)
    assert np.mean(errors) > np.std(errors)
    assert np.mean(estimates) == pytest.approx(np.mean(errors), rel=0.2)
    assert np.mean(hits) >= 0.92


def summary(tie, r):
    y, S, X = one_proxy(300, 0, tie)
    data = pd.DataFrame(X).add_prefix("x").assign(y=y, s=S[:, 0])
    result = pf.facil("y ~ .", data, sensitive="s", kernel="linear", definition="dp", r=r)
    return " ".join(str(result.summary()).split())


def test_warns_only_where_the_bound_removes_a_dependence_that_may_be_chance():
    with pytest.warns(pf.FairModelWarning, match="hard to tell from chance"):
        assert "first-stage F" in summary(tie=0.0, r=0.1)
    assert "only roughly known" in summary(tie=0.8, r=0.1)
    strong = summary(tie=2.0, r=0.1)
    assert "include the bias" in strong and "first-stage F" not in strong
    assert "bias" not in summary(tie=0.0, r=1)
