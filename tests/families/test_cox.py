import json

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index
from numpy.testing import assert_allclose
from scipy import optimize

import pyfairml as pf
from reference_outputs.tables import real_table
from tests.families.forms import FORMS, arguments, fit, split, table
from tests.oracle import residuals
from tests.partitioned import partitioned
from tests.reference import RESULTS
from tests.simulate import SENSITIVE, simulate

R_CASES = [json.loads(line) for line in (RESULTS / "survival.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("case", R_CASES, ids=lambda c: f"{c['name']}-{c['options']['ties']}")
def test_with_no_bound_it_equals_coxph_survfit_and_cox_zph(case):
    rows, options = real_table(case["table"]), {"sensitive": case["sensitive"], **case["options"]}
    found = pf.fgrrm(case["formula"], rows, r=1, family="cox", cov_type="HC0", **options)
    curves = found.predict_survival(rows[:6], case["times"], alpha=0.05)
    ours = {
        "coef": found.raw_params,
        "se": found.raw_bse,
        "loglik": found.llf,
        "concordance": found.concordance,
        "resid_head": found.resid[:12],
        "survival": curves["estimate"],
        "lower": curves["conf_low"],
        "upper": curves["conf_high"],
    }
    for name, values in ours.items():
        assert_allclose(values, case[name], rtol=1e-6, atol=1e-9, err_msg=name)
    for transform, statistics in case["zph"].items():
        assert_allclose(
            found.test_proportional_hazards(transform).table.statistic, statistics, 1e-6
        )


def partial_loss(rows, ties="efron"):
    """Minus the log partial likelihood over n, as a function of η, one risk set at a time."""
    sets = [
        (failed.index, rows.index[(rows.region == region) & (rows.entry < t) & (rows.week >= t)])
        for (region, t), failed in rows[rows.status == 1].groupby(["region", "week"])
    ]

    def loss(eta):
        risk, total = np.exp(eta), 0.0
        for failed, at_risk in sets:
            lost = np.arange(len(failed)) / len(failed) * risk[failed].sum() * (ties == "efron")
            total += np.log((risk[at_risk].sum() - lost) / risk[failed]).sum()
        return total / len(rows)

    return loss


@pytest.mark.parametrize("ties", ["breslow", "efron"])
def test_below_1_it_minimises_the_penalised_likelihood_and_meets_the_bound(ties):
    rows = table(150)
    found, S = fit("strata", rows, r=0.05, ties=ties), np.column_stack([rows.age, rows.sex == "m"])
    Z, loss = np.hstack([S, residuals(rows[["x1", "x2"]].to_numpy(), S)]), partial_loss(rows, ties)

    def objective(coefs):
        return loss(Z @ coefs) + found.lambda_r * S.var(axis=0) @ coefs[:2] ** 2 / 2

    best = optimize.minimize(objective, np.zeros(4), jac="3-point", tol=1e-10).x
    assert_allclose(found.params, best, atol=1e-6)
    assert np.var(S @ best[:2]) / np.var(Z @ best) == pytest.approx(0.05, abs=1e-6)


def test_zglm_minimises_the_same_loss_under_its_limit():
    rows = table(150)
    found, X = fit("strata", rows, pf.zglm, r=0.1, sensitive="age"), rows[["x1", "x2"]].to_numpy()
    loss, limit = partial_loss(rows), found.max_abs_cov
    limits = optimize.LinearConstraint(np.cov(rows.age, X.T)[0, 1:], -limit, limit)
    best = optimize.minimize(lambda c: loss(X @ c), [0, 0], constraints=limits, tol=1e-14)
    assert_allclose(found.params, best.x, atol=1e-6)
    assert found.llf == pytest.approx(-150 * best.fun)


def figures(found):
    curves = found.predict_survival(table()[:4], [2, 9], alpha=0.05)
    tests = found.test_proportional_hazards().table
    values = [found.params, found.bse, found.llf, found.bic, found.nobs, curves, tests]
    return np.concatenate([np.ravel(v) for v in [*values, *found.fairness.components.values()]])


@pytest.mark.parametrize(
    "options",
    [
        {"ties": "efron", "weights": "w"},
        {"definition": "eo-conditional", "lambda_": 0.01},
        {"model": pf.zglm, "sensitive": "age"},
    ],
)
def test_splitting_a_row_changes_nothing(options):
    whole, cut = (fit("persons", rows, r=0.05, **options) for rows in (table(), split(table())))
    assert_allclose(figures(cut), figures(whole), rtol=1e-7)
    assert cut.concordance == pytest.approx(whole.concordance)
    assert_allclose(cut.fairness.conf_int(), whole.fairness.conf_int(), rtol=1e-6)


def test_frequency_weights_equal_the_rows_written_out_however_large_a_tie():
    rows = table().assign(w=lambda t: 9 * t.w)
    weighted = fit("strata", rows, r=0.05, weights="w", weight_type="frequency")
    written = fit("strata", rows.loc[rows.index.repeat(rows.w)], r=0.05)
    assert_allclose(figures(weighted), figures(written), rtol=1e-7)


def test_ties_strata_and_entries_may_span_partitions():
    parts = partitioned(table(), [0, 1, *range(20, 301, 40)])
    assert_allclose(figures(fit("strata", parts, r=0.05)), figures(fit("strata", r=0.05)), 1e-7)


def test_the_concordance_counts_weights_as_repeated_rows():
    rows = table()
    options = {"weights": "w", "weight_type": "frequency", "family": "cox", "r": 0.1}
    found = pf.fgrrm("Surv(week, status) ~ region", rows, sensitive="sex", **options)
    columns = rows.week, -found.linear_predictor.round(10), rows.status
    expected = concordance_index(*(np.repeat(column, rows.w) for column in columns))
    assert found.concordance == pytest.approx(expected)


def test_survival_is_unknown_past_the_end_of_each_stratum(tmp_path):
    rows = table()[(table().region != "east") | (table().week <= 10)]
    fit("strata", rows, r=0.1).save(tmp_path / "model.pfm")
    found = pf.load(tmp_path / "model.pfm")
    curves = found.predict_survival(rows, [10, 10.5, 1e4])
    assert curves[10].notna().all() and curves[1e4].isna().all()
    assert curves[10.5].isna().equals(rows.region == "east")
    assert found.baseline_hazard.loc["region=east"].index.max() <= 10
    with pytest.raises(pf.FairModelError, match="needs the training rows"):
        found.predict_survival(rows, 5, alpha=0.05)


def test_the_test_finds_a_trend_in_time_and_does_not_mistake_the_bound_for_one():
    def pvalues(rows):
        found = pf.fgrrm("Surv(time, status) ~ x1 + x2 + region", rows, **options)
        return found.test_proportional_hazards().table.pvalue

    rows, options = simulate(3000, effect=2), {"sensitive": SENSITIVE, "family": "cox", "r": 0}
    assert pvalues(rows).min() > 0.02
    bent = pvalues(rows.assign(time=rows.time ** np.where(rows.region == "north", 2, 1)))
    assert bent[["region", "Overall"]].max() < 1e-6


@pytest.mark.parametrize("model", [pf.fgrrm, pf.zglm])
@pytest.mark.parametrize("lambda_", [0, 0.01])
def test_a_predictor_that_is_constant_in_each_risk_set_is_dropped(model, lambda_):
    rows = table().assign(size=lambda t: 1 + 2.5 * (t.region == "east"))
    options = arguments("strata", r=0.3, lambda_=lambda_)
    with pytest.warns(pf.FairModelWarning, match="'size': constant among those at risk"):
        found = model(FORMS["strata"][0] + " + size", rows, **options)
    expected = model(FORMS["strata"][0], rows, **options)
    assert np.isnan(found.params["size"])
    assert_allclose(found.params.dropna(), expected.params, rtol=1e-7)
    assert_allclose(found.bse.dropna(), expected.bse, rtol=1e-6)
    gaps = [each.audit(permutations=0).gaps.select_dtypes(float) for each in (found, expected)]
    assert_allclose(*gaps, atol=1e-6)


def test_a_column_is_not_dropped_for_being_absent_from_most_rows_of_a_large_table():
    rows = table(70_000).assign(size=lambda t: 1.0 * (t.region == "east"), rare=0.0)
    rows.loc[rows.index[(rows.status == 1) & (rows.week == 5)][0], "rare"] = 1.0
    with pytest.warns(pf.FairModelWarning, match="Dropped 'size'"):
        found = pf.fgrrm(f"{FORMS['strata'][0]} + size + rare", rows, **arguments("strata", r=0.1))
    assert list(found.params.index[found.params.isna()]) == ["size"]


@pytest.mark.parametrize("name", ["strata", "persons"])
@pytest.mark.parametrize("value", [-1e6, 1e6])
def test_a_wild_held_out_row_raises_the_deviance_and_leaves_it_finite(name, value):
    def loss(rows):
        folds = [(np.arange(200), np.arange(200, 300))]
        found = pf.cross_validate(pf.fgrrm, FORMS[name][0], rows, r=1, cv=folds, **arguments(name))
        return found.loss.iloc[0, 0]

    rows = table().copy()
    rows.loc[rows.query("status == 1 and entry > 1").index[-1], "x1"] = value
    assert loss(table()) < loss(rows) < np.inf


def test_what_has_no_meaning_is_refused():
    with pytest.raises(pf.InputError, match="sex"):
        pf.fgrrm(f"{FORMS['strata'][0]} + strata(sex)", table(), sensitive="sex", r=1, family="cox")
    with pytest.raises(pf.InputError, match="if-berk"):
        fit("persons", r=0.1, definition="if-berk")
    with pytest.raises(pf.FairModelError, match="no survival curve"):
        fit("gamma", r=0.1).test_proportional_hazards()


def test_a_stratum_with_no_events_has_no_hazard():
    rows = table().assign(status=lambda t: t.status * (t.region != "east"))
    curves = fit("strata", rows, r=0.1).predict_survival(rows, 3, alpha=0.05)
    assert (curves[rows.region == "east"] == 1).all(axis=None)
    pd.testing.assert_index_equal(curves.index, rows.index)
