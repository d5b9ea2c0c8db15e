"""The permutation tests, on rows whose dependence is known."""

import numpy as np
import pandas as pd
import pytest

import pyfairml as pf

RESPONSES = {"survival": "Surv(y, z)", "two outputs": "y + z"}


def pvalues(data, response="y", by="s", prediction="f", **options):
    found = pf.audit(data, prediction=prediction, by=by, response=response, **options).dependence
    return found.set_index("definition")["pvalue"]


def linked_only_through_y(kind, rng, n=200):
    """Rows in which the predictions and S both follow y closely, and are independent given it."""
    y, z = {
        "continuous": (rng.normal(size=n), 0),
        "skewed": (rng.lognormal(size=n), 0),
        "binary": ((rng.random(n) < 0.3) * 1, 0),
        "survival": (rng.exponential(size=n), (rng.random(n) < 0.6) * 1),
        "two outputs": rng.normal(size=(2, n)),
    }[kind]
    s, t, f, g = rng.normal(size=(4, n))
    signal = y + z
    f, g = (signal + 0.3 * noise * (1 + np.abs(signal)) for noise in (f, g))
    return pd.DataFrame({"y": y, "z": z, "s": signal**2 + s, "t": signal + t > 0.5, "f": f, "g": g})


@pytest.mark.parametrize("kind", ["continuous", "skewed", "binary", "survival", "two outputs"])
def test_the_conditional_test_keeps_its_size_where_the_plain_one_rejects(kind):
    rng, prediction = np.random.default_rng(0), {"both": ["f", "g"]} if "two" in kind else "f"
    options = {"by": ["s", "t"], "intersections": False, "permutations": 39}
    found = pd.DataFrame(
        pvalues(rows, RESPONSES.get(kind, "y"), prediction=prediction, **options)
        for rows in (linked_only_through_y(kind, rng) for _ in range(20))
    )
    assert (found["eo"] <= 0.05).sum() <= 4
    assert (found["dp"] == 1 / 40).all()


def test_sees_a_difference_in_spread_alone():
    y, f, s = np.random.default_rng(1).normal(size=(3, 400))
    data = pd.DataFrame({"y": y, "s": s > 0, "f": f * (1 + 1.5 * (s > 0))})
    assert list(pvalues(data, permutations=199)) == [0.005, 0.005]
    assert list(pvalues(data.assign(f=0.1), permutations=19)) == [1, 1]


def test_sampling_weights_undo_a_dependence_that_selection_made():
    rng = np.random.default_rng(4)
    f, s = rng.normal(size=(2, 4000))
    chance = np.where(f * s > 0, 1.0, 0.25)
    data = pd.DataFrame({"f": f, "s": s, "w": 1 / chance})[rng.random(4000) < chance]
    assert pvalues(data, None, weights="w", permutations=99)["dp"] > 0.05
    assert pvalues(data, None, permutations=99)["dp"] == 0.01


def test_a_cluster_counts_once():
    data = linked_only_through_y("binary", np.random.default_rng(5)).assign(c=np.arange(200) // 5)
    found = pf.audit(data, prediction="f", by="s", groups="c", permutations=9).dependence
    assert list(found["n_rows"]) == [40]
