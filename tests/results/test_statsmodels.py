"""At r = 1 the model is an ordinary GLM, so statsmodels is the oracle for all that follows."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import softmax
from statsmodels.tools.numdiff import approx_fprime

import pyfairml as pf
from tests.oracle import fit
from tests.simulate import RESPONSES, SENSITIVE, simulate

TABLE, NEW = simulate(500), simulate(7, seed=1).set_axis(list("abcdefg"))
RIGHT = "age + sex + x1 + x2 + region"
PREDICTORS = ["x1", "x2", "region[T.north]", "region[T.west]"]
GLMS = ["gaussian", "binomial", "poisson"]


def close(ours, theirs, rtol=2e-5):
    assert np.shape(ours) == np.shape(theirs)
    assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), rtol=rtol, atol=1e-8)


def as_hc1(result):
    """statsmodels' likelihood models leave out the factor n / (n − k)."""
    inner = result._results
    inner.cov_params_default = (
        inner.cov_params_default * inner.nobs / (inner.nobs - inner.params.size)
    )
    inner._cache.clear()
    return result


@cache
def pair(family, discrete=False):
    """Our fit and statsmodels'. Only its discrete models have all the marginal effects."""
    ours, model = fit(family, TABLE, r=1, cov_type="HC1"), f"{RESPONSES[family]} ~ {RIGHT}"
    if family == "gaussian":
        return ours, smf.ols(model, TABLE).fit(cov_type="HC1", use_t=True)
    if discrete or family == "multinomial":
        make = {"binomial": smf.logit, "poisson": smf.poisson, "multinomial": smf.mnlogit}[family]
        coded = TABLE.assign(grade=pd.factorize(TABLE.grade, sort=True)[0])
        return ours, as_hc1(make(model, coded).fit(cov_type="HC0", disp=0, tol=1e-12))
    kind = {"binomial": sm.families.Binomial, "poisson": sm.families.Poisson}[family]
    return ours, as_hc1(smf.glm(model, TABLE, family=kind()).fit(cov_type="HC0", tol=1e-12))


@pytest.mark.parametrize("family", GLMS)
def test_errors_tests_and_intervals(family):
    ours, theirs = pair(family)
    assert ours.use_t == theirs.use_t
    for member in ("params", "bse", "tvalues", "pvalues"):
        close(getattr(ours, member)[PREDICTORS], getattr(theirs, member)[PREDICTORS], 1e-4)
    pd.testing.assert_frame_equal(
        ours.conf_int(0.1).loc[PREDICTORS], theirs.conf_int(0.1).loc[PREDICTORS], rtol=2e-5
    )
    block = PREDICTORS, PREDICTORS
    close(ours.cov_params().loc[block], theirs.cov_params().loc[block])


@pytest.mark.parametrize("family", GLMS)
def test_raw_coefficients(family):
    ours, theirs = pair(family)
    table = ours.tidy(0.1, raw=True).set_index("term")
    close(ours.raw_bse, theirs.bse[table.index])
    close(table["estimate"], theirs.params[table.index])
    close(table["p_value"], theirs.pvalues[table.index], 1e-4)
    close(table[["conf_low", "conf_high"]], theirs.conf_int(0.1).loc[table.index])


@pytest.mark.parametrize("family", GLMS)
@pytest.mark.parametrize(
    "hypothesis", ["x1 = x2", "x1 = 0.5", "2 * x1 + x2 = 1, region[T.north] = region[T.west]"]
)
def test_contrasts(family, hypothesis):
    ours, theirs = pair(family)
    mine, other = ours.t_test(hypothesis), theirs.t_test(hypothesis)
    for member in ("effect", "sd", "tvalue"):
        close(getattr(mine, member), np.ravel(getattr(other, member)))
    close(mine.pvalue, other.pvalue, 1e-4)
    close(mine.conf_int(0.2), other.conf_int(0.2))
    assert list(mine.summary_frame()) == list(other.summary_frame())
    for use_f in (None, True, False):
        mine = ours.wald_test(hypothesis, use_f=use_f)
        other = theirs.wald_test(hypothesis, use_f=use_f, scalar=True)
        assert mine.distribution == other.distribution
        close(mine.statistic, other.statistic)
        if family == "gaussian" or not use_f:  # a GLM's F has infinite df here
            close(mine.pvalue, other.pvalue, 1e-4)


@pytest.mark.parametrize("family", GLMS)
def test_joint_test_of_each_term(family):
    ours, theirs = pair(family)
    mine, other = ours.wald_test_terms().table, theirs.wald_test_terms(scalar=True).table
    assert list(mine) == list(other)
    close(mine.loc[["x1", "x2", "region"]], other.loc[["x1", "x2", "region"]], 1e-4)
    assert list(ours.wald_test_terms(True).table.index) == ["region", "All sensitive terms"]


def test_joint_test_of_the_sensitive_terms_is_that_of_y_on_s():
    """With U orthogonal to S, α is the coefficient of y on S alone, first stage and all."""
    ours, theirs = pair("gaussian")[0], smf.ols("y ~ age + sex", TABLE).fit(cov_type="HC0")
    expected = theirs.wald_test("age = 0, sex[T.m] = 0", use_f=True, scalar=True).statistic
    found = ours.wald_test_terms().table.loc["All sensitive terms"]
    close(found["statistic"], expected * (500 - 7) / 500)
    assert found["df_constraint"] == 2


@pytest.mark.parametrize("family", GLMS)
def test_predictions(family):
    ours, theirs = pair(family)
    mine = ours.get_prediction(NEW).summary_frame(0.1)
    other = theirs.get_prediction(NEW).summary_frame(0.1)
    assert list(mine) == list(other)
    assert mine.index.equals(NEW.index)
    close(mine, other)
    close(ours.get_prediction().se_mean, theirs.get_prediction().se_mean)


def test_predictions_with_an_exposure():
    table, new = TABLE.assign(t=1 + TABLE.time), NEW.assign(t=np.arange(1.0, 8))
    ours = fit("poisson", table, r=1, exposure="t", cov_type="HC1")
    model = smf.glm(f"count ~ {RIGHT}", table, family=sm.families.Poisson(), exposure=table.t)
    theirs = as_hc1(model.fit(cov_type="HC0", tol=1e-12))
    other = theirs.get_prediction(new, exposure=new.t.to_numpy())
    close(ours.get_prediction(new).summary_frame(), other.summary_frame())
    close(ours.get_prediction(NEW, exposure=new.t).se, other.se_mean)
    close(ours.get_prediction(new, "link").se, other.linpred.se_mean)
    slope = theirs.params["x1"] * theirs.fittedvalues.mean()
    close(ours.get_margeff().summary_frame().loc["x1", "dy/dx"], slope)


def test_class_probabilities():
    ours, theirs = pair("multinomial")
    X = theirs.model.exog[:5]

    def shares(flat):
        return softmax(np.column_stack([np.zeros(5), X @ flat.reshape(2, -1).T]), axis=1).ravel()

    flat = np.asarray(theirs.params).T.ravel()
    jacobian = approx_fprime(flat, shares, centered=True)
    errors = np.sqrt(np.diag(jacobian @ np.asarray(theirs.cov_params()) @ jacobian.T))
    found = ours.get_prediction(TABLE[:5]).summary_frame()
    close(found.xs("mean", axis=1, level=1), shares(flat).reshape(5, 3))
    close(found.xs("mean_se", axis=1, level=1), errors.reshape(5, 3))


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("at", ["overall", "mean"])
@pytest.mark.parametrize("method", ["dydx", "eydx", "dyex", "eyex"])
def test_slopes(family, at, method):
    ours, theirs = pair(family, True)
    mine = ours.get_margeff(at, method).summary_frame()
    other = theirs.get_margeff(at, method).summary_frame()
    assert list(mine) == list(other)
    close(mine.loc[["age", "x1", "x2"]], other.loc[["age", "x1", "x2"]], 1e-4)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("at", ["overall", "mean"])
def test_the_effect_of_a_level(family, at):
    ours, theirs = pair(family, True)
    other = theirs.get_margeff(at, dummy=True).summary_frame()
    close(ours.get_margeff(at).summary_frame().loc["sex[T.m]"], other.loc["sex[T.m]"], 1e-4)


def test_effects_on_class_probabilities():
    ours, theirs = pair("multinomial")
    mine, other = ours.get_margeff(), theirs.get_margeff()
    rows = [theirs.model.exog_names.index(name) - 1 for name in ("age", "x1", "x2")]
    close(mine.margeff[[0, 2, 3]], other.margeff[rows], 1e-4)
    close(mine.margeff_se[[0, 2, 3]], other.margeff_se[rows], 1e-4)
    assert_allclose(mine.margeff.sum(axis=1), 0, atol=1e-9)


def test_effects_follow_a_variable_through_all_its_terms():
    right = "x1 * region + I(x1**2) + np.log(time)"
    ours = pf.frrm(f"y ~ {right}", TABLE, sensitive=SENSITIVE, r=1, cov_type="HC1")
    theirs = smf.ols(f"y ~ age + sex + {right}", TABLE).fit(cov_type="HC1")
    north, west = (TABLE.region == "north").mean(), (TABLE.region == "west").mean()
    weights = {
        "x1": {
            "x1": 1,
            "I(x1 ** 2)": 2 * TABLE.x1.mean(),
            "x1:region[T.north]": north,
            "x1:region[T.west]": west,
        },
        "region[T.west]": {"region[T.west]": 1, "x1:region[T.west]": TABLE.x1.mean()},
        "time": {"np.log(time)": (1 / TABLE.time).mean()},
    }
    found = ours.get_margeff().summary_frame()
    for name, row in weights.items():
        test = theirs.t_test(pd.Series(row).reindex(theirs.params.index, fill_value=0).to_numpy())
        close(found.loc[name].iloc[:2], [test.effect.item(), test.sd.item()])
    held = ours.get_margeff(atexog={"region": "west", "x1": 2}).summary_frame()
    b = theirs.params
    close(held.loc["x1", "dy/dx"], b["x1"] + 4 * b["I(x1 ** 2)"] + b["x1:region[T.west]"])


@pytest.mark.parametrize(("family", "name"), [("binomial", "odds"), ("poisson", "rate")])
def test_ratios(family, name):
    ours, theirs = pair(family)
    found = ours.ratios(0.1, raw=True)
    close(found[f"{name}_ratio"], np.exp(theirs.params[found.index]))
    close(found[["conf_low", "conf_high"]], np.exp(theirs.conf_int(0.1).loc[found.index]))
    assert "Intercept" not in found.index


def test_odds_ratios_against_the_first_class():
    ours, theirs = pair("multinomial")
    found = ours.ratios(raw=True)
    for k, label in enumerate("bc"):
        part = found.loc[label]
        close(part["odds_ratio"], np.exp(theirs.params[k][part.index]))
        close(part["p_value"], theirs.pvalues[k][part.index], 1e-4)
    test = ours.t_test("c:x1 - a:x1")
    close(test.sd, [theirs.bse[1]["x1"]])
    joint = ours.wald_test_terms().table.loc["x1"]
    picked = np.eye(14)[[theirs.model.exog_names.index("x1") + 7 * k for k in (0, 1)]]
    close(joint["statistic"], theirs.wald_test(picked, scalar=True).statistic)
    assert joint["df_constraint"] == 2


def test_hazard_ratios():
    model = smf.phreg(f"time ~ {RIGHT}", TABLE, status=TABLE.status.to_numpy(), ties="breslow")
    theirs = model.fit()
    scores = np.nan_to_num(model.score_residuals(theirs.params))
    bread = theirs.cov_params()
    errors = np.sqrt(np.diag(bread @ scores.T @ scores @ bread) * 500 / (500 - 6))
    found = fit("cox", TABLE, r=1, cov_type="HC1").ratios(raw=True).loc[model.exog_names]
    close(found["hazard_ratio"], np.exp(theirs.params))
    close(np.log(found["conf_high"] / found["hazard_ratio"]), 1.959964 * errors)


def test_clustered_errors():
    table = TABLE.assign(school=np.arange(500) % 40)
    ours = fit("gaussian", table, r=1, cov_type="cluster", groups="school")
    theirs = smf.ols(f"y ~ {RIGHT}", table).fit(
        cov_type="cluster", cov_kwds={"groups": table.school}, use_t=True
    )
    close(ours.raw_bse, theirs.bse[ours.params.index])
    close(ours.t_test("x1 = 0.6").pvalue, theirs.t_test("x1 = 0.6").pvalue)
    assert "sandwich, 40 clusters" in str(ours.summary())
