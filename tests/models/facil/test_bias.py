"""The errors of a fit whose predictors are weak proxies."""

import numpy as np
import pandas as pd
import pytest

import pyfairml as pf


def one_proxy(seed, tie, r):
    """A fit to twenty predictors, of which only the first is tied to S."""
    rng = np.random.default_rng(seed)
    s, x = rng.normal(size=300), rng.normal(size=(300, 20))
    x[:, 0] += tie * s
    data = pd.DataFrame(x).add_prefix("x")
    data = data.assign(s=s, y=x[:, :3] @ [1, 0.7, 0.5] + rng.normal(size=300))
    return pf.facil("y ~ .", data, sensitive="s", kernel="linear", definition="dp", lambda_=0, r=r)


@pytest.mark.parametrize("r", [0.0, 0.1])
def test_intervals_allow_for_the_bias(r):
    # The penalty acts on the proxy alone, and leaves √r of its slope of 1.
    target, fits = np.sqrt(r), [one_proxy(seed, 0.7, r) for seed in range(50)]
    errors = [res.params["x0"] - target for res in fits]
    low, high = np.transpose([res.conf_int().loc["x0"] for res in fits])
    assert np.mean(errors) > 0.7 * np.std(errors)
    assert np.mean((low < target) & (target < high)) >= 0.92


def test_errors_are_wide_where_the_bound_removes_a_dependence_that_may_be_chance():
    # With no tie at all the population's bound is slack, and its slopes are the true ones.
    truth, fits = np.pad([1, 0.7, 0.5], (0, 17)), [one_proxy(seed, 0, 0.1) for seed in range(10)]
    low, high = np.transpose([res.conf_int().iloc[1:] for res in fits])
    assert np.mean((truth > low.T) & (truth < high.T)) >= 0.95
    assert "hard to tell from chance" in " ".join(str(fits[0].summary()).split())
    assert one_proxy(0, tie=0, r=1).bse.max() < 0.1
