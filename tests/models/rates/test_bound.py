"""The decisions of rate_logit meet the bound, whatever the form of the data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pyfairml as pf
from tests.models.rates.decisions import FORMULA, TABLE, applicants, fit, gap

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

DEFINITIONS = ["selection-gap", "impact-ratio", "tpr-gap", "fpr-gap", "equalised-odds"]


@pytest.mark.parametrize("definition", DEFINITIONS)
@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("rule", [{}, {"threshold": 0.4}, {"rate": 0.6}], ids=str)
def test_each_definition_holds_for_the_predicted_classes(definition, positive, rule):
    res = fit(definition=definition, positive=positive, r=0.04, **rule)
    selected = res.predict(TABLE[["x1", "x2", "region"]], type="class") == positive
    found = gap(selected, TABLE, definition=definition, positive=positive)
    assert res.fairness.active
    assert found <= 0.04
    assert res.fairness.value == pytest.approx(found) == res.unfairness(TABLE).value
    probability = res.predict() if positive else 1 - res.predict()
    assert_array_equal(selected, probability > res.threshold)
    if "rate" in rule:
        assert selected.sum() == 540
    else:
        assert res.threshold == rule.get("threshold", 0.5)


@given(
    seed=st.integers(0, 10**6),
    n=st.integers(40, 400),
    r=st.floats(0, 0.3),
    definition=st.sampled_from(DEFINITIONS),
    by=st.sampled_from([["sex"], ["band"], ["sex", "band"], ["sex:band"]]),
    rate=st.none() | st.floats(0.1, 0.9),
    weighted=st.booleans(),
    aware=st.booleans(),
)
@example(
    seed=0,
    n=40,
    r=0,
    definition="equalised-odds",
    by=["sex", "band"],
    rate=None,
    weighted=False,
    aware=False,
)
def test_a_fit_meets_its_bound_or_is_refused(seed, n, r, definition, by, rate, weighted, aware):
    rows = applicants(n, seed)
    weights = np.random.default_rng(seed).lognormal(size=n) if weighted else None
    options = {"definition": definition, "rate": rate, "weights": weights, "aware": aware}
    try:
        res = fit(rows, sensitive=by, r=r, positive=1, **options)
    except pf.InfeasibleError as error:
        assert error.lowest >= r - 1e-9
        return
    selected, weights = res.predict(rows, type="class"), weights if weighted else 1.0
    assert max(gap(selected, rows, name, definition, 1, weights) for name in by) <= r + 1e-13


@pytest.mark.parametrize("by", [["band"], ["sex", "band"], ["sex:band"]])
def test_several_attributes_and_their_intersections(by):
    res = fit(sensitive=by, r=0.1, weights="w")
    gaps = {name: gap(res.predict(type="class"), TABLE, name, weights=TABLE.w) for name in by}
    assert max(gaps.values()) <= 0.1
    assert dict(res.fairness.components) == pytest.approx(gaps)


def test_twenty_groups():
    rows = applicants(3000)
    rows["office"] = pd.qcut(rows.age, 20, labels=False).astype(str)
    res = fit(rows, sensitive="office", r=0.25)
    assert res.fairness.active
    assert gap(res.predict(type="class"), rows, "office") <= 0.25
    assert res.fairness.conf_int()[1] > res.fairness.value


def test_it_is_nearly_as_accurate_as_the_best_line_found_by_brute_force():
    rows, best = applicants(4000), 0.0
    male, sign = (rows.sex == "m").to_numpy(), 2 * rows.event.to_numpy() - 1
    for angle in np.linspace(0, 2 * np.pi, 720):
        order = np.argsort(np.cos(angle) * rows.x1 + np.sin(angle) * rows.x2).to_numpy()
        gaps = np.cumsum(np.where(male, 1 / male.sum(), -1 / (~male).sum())[order])
        accuracy = (np.cumsum(sign[order]) + (sign < 0).sum()) / len(rows)
        best = max(best, accuracy[np.abs(gaps) <= 0.02].max(initial=0))
    res = fit(rows, "event ~ x1 + x2", r=0.02)
    assert (res.predict(type="class") == rows.event).mean() > best - 0.01


@pytest.mark.parametrize("aware", [False, True])
@pytest.mark.parametrize("rule", [{}, {"rate": 0.3, "positive": 0}], ids=str)
def test_with_no_bound_it_is_logistic_regression(aware, rule):
    expected = smf.logit(FORMULA + " + sex" * aware, TABLE).fit(disp=0, cov_type="HC0")
    res = fit(r=1, aware=aware, cov_type="HC0", **rule)
    names = expected.params.index
    assert_allclose(res.params[names], expected.params, atol=1e-6)
    assert_allclose(res.bse[names], expected.bse, rtol=1e-5)
    assert res.llf == pytest.approx(expected.llf)


def test_min_ratio_stands_for_the_impact_ratio():
    expected = fit(definition="impact-ratio", r=0.2, positive=1)
    assert_array_equal(fit(min_ratio=0.8, positive=1).params, expected.params)


@pytest.mark.parametrize("options", [{}, {"sensitive": "band", "rate": 0.4, "positive": 0}])
def test_the_order_of_the_rows_and_the_units_change_no_decision(options):
    expected = fit(r=0.06, **options).predict(type="class")
    other = TABLE.sample(frac=1, random_state=0).assign(x1=1e6 + 1000 * TABLE.x1)
    assert_array_equal(fit(other, r=0.06, **options).predict(type="class").sort_index(), expected)


@pytest.mark.parametrize("definition", ["selection-gap", "equalised-odds"])
def test_where_positive_is_optional_it_changes_nothing(definition):
    unsaid, other = (fit(definition=definition, positive=positive) for positive in (None, 0))
    assert_allclose(unsaid.params, other.params, atol=1e-3)
    assert_array_equal(unsaid.predict(type="class"), other.predict(type="class"))


def test_frequency_weights_equal_repeated_rows():
    repeated = fit(TABLE.loc[TABLE.index.repeat(TABLE.w)])
    assert_allclose(fit(weights="w", weight_type="frequency").params, repeated.params, atol=1e-6)


def test_a_wild_value_and_a_separated_level_do_not_carry_the_bound():
    rows = TABLE.copy()
    rows.loc[rows.index[rows.event == 1][0], "x1"] = 9999
    rows.loc[rows.index[(rows.event == 0) & (rows.sex == "m")][:2], "region"] = "moon"
    res, new = fit(rows), applicants(20000, seed=1)
    assert res.params.abs().max() < 10
    assert gap(res.predict(new, type="class"), new) < 0.1
    assert gap(fit(rows, r=1).predict(new, type="class"), new) > 0.15


def test_only_an_aware_model_needs_the_attributes():
    aware = fit(aware=True)
    assert gap(aware.predict(TABLE, type="class"), TABLE) <= 0.03
    with pytest.raises(pf.InputError, match="'sex'"):
        aware.predict(TABLE.drop(columns="sex"))


def test_a_bound_that_no_rule_meets_is_refused():
    rows = TABLE.assign(x1=TABLE.x1 + 20 * (TABLE.sex == "m"))
    with pytest.raises(pf.InfeasibleError, match=r"at rate=0\.5") as caught:
        fit(rows, "event ~ x1", rate=0.5, positive=1)
    assert caught.value.lowest > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": 0.7}, "positive=0 or positive=1"),
        ({"threshold": 0.3}, "positive=0 or positive=1"),
        ({"min_ratio": 0.8}, "positive=0 or positive=1"),
        ({"definition": "tpr-gap"}, "positive=0 or positive=1"),
        ({"positive": "yes"}, "not a class of 'event'"),
        ({"rate": 0.5, "threshold": 0.5, "positive": 1}, "only one of threshold and rate"),
        ({"rate": 70, "positive": 1}, "rate must be"),
        ({"min_ratio": 0.8, "r": 0.2}, "only one of r"),
        ({"min_ratio": 0.8, "definition": "tpr-gap"}, "give r"),
        ({"definition": "equalized-odds"}, "'equalised-odds'"),
        ({"sensitive": "w"}, r"sensitive='C\(w\)'"),
        ({"formula": "grade ~ x1"}, "'grade'"),
    ],
)
def test_a_bad_call_is_refused(options, message):
    with pytest.raises(pf.InputError, match=message):
        fit(**options)


def test_the_cuts_that_are_shown_for_a_continuous_attribute_work():
    rows = TABLE.assign(age=30 + 15 * TABLE.age)
    with pytest.raises(pf.InputError, match="'age' is a number") as caught:
        fit(rows, sensitive="age")
    cuts = [part.partition("'")[0] for part in str(caught.value).split("sensitive='")[1:]]
    assert len(cuts) == 2
    for cut in cuts:
        assert fit(rows, sensitive=cut, r=0.2).fairness.value <= 0.2
