"""Intervals at and around the point where the bound starts to bind."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyfairml as pf
from pyfairml.inference.influence import Pieces
from pyfairml.inference.intervals import distance_to_zero, limits
from tests.simulate import FAMILIES, SENSITIVE, formula, simulate

ALPHA = ["age", "sex[T.m]"]


def fit(family, data, right="x1 + x2", **arguments):
    return pf.fgrrm(formula(family, right), data, sensitive=SENSITIVE, family=family, **arguments)


def pieces(low, high, centre, slope, spread):
    columns = (np.array(values, float)[:, None] for values in (centre, slope, spread))
    return Pieces(np.arange(1), np.array(low, float), np.array(high, float), *columns)


def test_one_unlimited_piece_gives_walds_interval():
    wald = pieces([-np.inf], [np.inf], [10], [3], [4])
    assert_allclose(limits(wald, 1.5), [[2.5, 17.5]])
    assert_allclose(distance_to_zero(wald), [2])


def test_a_target_that_jumps_over_zero_is_not_significant():
    jump = pieces([-np.inf, 0.5], [0.5, np.inf], [4, -4], [0, 0], [0.1, 0.1])
    assert_allclose(distance_to_zero(jump), [0.5])
    assert limits(jump, 0.49)[0, 0] > 0 > limits(jump, 0.51)[0, 0]


@pytest.mark.parametrize("family", FAMILIES)
def test_an_interval_excludes_zero_when_the_p_value_is_below_its_level(family):
    result = fit(family, simulate(300, effect=0.2), r=0.02)
    pvalues = np.ravel(result.pvalues.loc[ALPHA])
    at = np.flatnonzero(result.tidy()["role"] == "sensitive")
    for level in np.concatenate([pvalues * 0.9, pvalues * 1.1]).clip(1e-9, 0.99):
        table = result.tidy(level).iloc[at]
        excluded = (table["conf_low"] > 0) | (table["conf_high"] < 0)
        assert (excluded == (table["p_value"] < level)).all()


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_intervals_do_not_jump_where_the_bound_starts_to_bind(family):
    data = simulate(500)
    kink = fit(family, data, r=1).fairness.value
    slack, binding = (fit(family, data, r=kink * share) for share in (1.0001, 0.9999))
    assert binding.fairness.active
    assert not slack.fairness.active
    gap = (slack.conf_int() - binding.conf_int()).loc[ALPHA].abs().max(axis=1)
    assert (gap < 0.05 * slack.bse[ALPHA]).all()


def test_a_bound_that_is_far_off_leaves_the_intervals_alone():
    data = simulate(2000, effect=0.3)
    assert_allclose(fit("gaussian", data, r=0.95).conf_int(), fit("gaussian", data, r=1).conf_int())


def test_shrinkage_does_not_make_noise_significant():
    rng, rejected = np.random.default_rng(0), []
    for _ in range(40):
        data = pd.DataFrame(rng.normal(size=(200, 3)), columns=["s", "x", "y"])
        data["y"] += data["x"]
        rejected.append(pf.frrm("y ~ x", data, sensitive="s", r=1e-5).pvalues["s"] < 0.05)
    # The bound fixes |α|, so its derivative is tiny and a Wald test would nearly always reject.
    assert sum(rejected) <= 6


def test_the_summary_says_when_intervals_are_wide():
    few, many = (fit("binomial", simulate(n), r=0.05) for n in (100, 5000))
    assert "wider than they need be" in " ".join(str(few.summary()).split())
    assert "need be" not in " ".join(str(many.summary()).split())


@pytest.mark.parametrize("name", ["a", "z"], ids=["baseline", "level"])
def test_a_thin_group_with_no_events_is_not_significant_by_chance(name):
    data = simulate(600, effect=0)
    data["g"] = np.where(np.arange(600) % 2, "m", "n")
    data["rare"] = np.isin(np.arange(600) % 20, [13, 16]).astype(int)
    # Twelve rows at a rate of 1 in 10 have no event more than a quarter of the time.
    data.loc[:11, "g"] = name
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pf.FairModelWarning)
        result = pf.fgrrm("rare ~ x1", data, sensitive="g", lambda_r=1.0)
        assert result.sensitive_params.abs().max() > 0
        assert (result.pvalues[result.sensitive_params.index] > 0.05).all()


def test_a_separated_predictor_does_not_swamp_the_other_errors():
    data = simulate(3000)
    rare = data.index[data["event"] == 0][:4]
    data["flag"] = data.index.isin(rare).astype(float)
    without = fit("binomial", data.drop(rare), r=0.05)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pf.FairModelWarning)
        result = fit("binomial", data, "x1 + x2 + flag", r=0.05)
        assert "as given" in " ".join(str(result.summary()).split())
    assert np.isnan(result.bse["flag"])
    assert_allclose(result.bse[["x1", "x2"]], without.bse[["x1", "x2"]], rtol=0.1)
    assert (result.bse[ALPHA] < 2 * without.bse[ALPHA]).all()
