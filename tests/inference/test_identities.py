"""Where the fair model is an ordinary one, its errors are those of statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import pyfairml as pf
from tests.simulate import FAMILIES, SENSITIVE, formula, simulate

N = 300
DATA = simulate(N).assign(site=np.arange(N) % 41, w=np.random.default_rng(2).integers(1, 4, N))
DATA["time"] = np.ceil(DATA["time"] * 20) / 20
DESIGN = pd.DataFrame(
    {
        "Intercept": 1.0,
        "age": DATA["age"],
        "sex[T.m]": DATA["sex"] == "m",
        "x1": DATA["x1"],
        "x2": DATA["x2"],
        "region[T.north]": DATA["region"] == "north",
        "region[T.west]": DATA["region"] == "west",
    }
).astype(float)
PREDICTORS = list(DESIGN)[3:]
clustering = pytest.mark.parametrize("groups", [None, "site"], ids=["rows", "clusters"])


def named(groups):
    return {"groups": groups, "cov_type": "cluster" if groups else "HC1"}


def fit(family, data=DATA, **arguments):
    return pf.fgrrm(formula(family), data, sensitive=SENSITIVE, family=family, **arguments)


def robust(groups, plain):
    if groups is None:
        return {"cov_type": plain}
    return {"cov_type": "cluster", "cov_kwds": {"groups": DATA[groups]}}


def units(groups):
    return np.arange(N) if groups is None else DATA[groups].to_numpy()


def small_sample_factor(n_parameters, groups):
    count = len(set(units(groups)))
    return count / (count - 1) * (N - 1) / (N - n_parameters)


@clustering
@pytest.mark.parametrize("r", [0, 0.001, 0.05, 0.3, 0.9, 1])
def test_gaussian_predictors_are_those_of_ols_at_every_r(r, groups):
    ours = fit("gaussian", r=r, **named(groups))
    theirs = sm.OLS(DATA["y"], DESIGN).fit(use_t=True, **robust(groups, "HC1"))
    for member in ("params", "bse", "pvalues"):
        found, expected = (getattr(each, member)[PREDICTORS] for each in (ours, theirs))
        assert_allclose(found, expected, rtol=1e-7)
    assert_allclose(ours.conf_int().loc[PREDICTORS], theirs.conf_int().loc[PREDICTORS], rtol=1e-7)


@clustering
@pytest.mark.parametrize(
    ("family", "response", "likelihood"),
    [
        ("gaussian", "y", sm.families.Gaussian),
        ("binomial", "event", sm.families.Binomial),
        ("poisson", "count", sm.families.Poisson),
    ],
)
def test_without_a_bound_raw_errors_are_those_of_a_glm(family, response, likelihood, groups):
    offset = 0.3 * np.cos(np.arange(N))
    ours = fit(family, r=1, offset=offset, **named(groups))
    model = sm.GLM(DATA[response], DESIGN, likelihood(), offset=offset)
    theirs = model.fit(tol=1e-13, **robust(groups, "HC0"))
    factor = 1 if groups else np.sqrt(N / theirs.df_resid)
    assert_allclose(ours.raw_params, theirs.params, rtol=1e-6)
    assert_allclose(ours.raw_bse, theirs.bse * factor, rtol=1e-5)


@clustering
def test_without_a_bound_class_contrasts_are_those_of_mnlogit(groups):
    ours = fit("multinomial", r=1, **named(groups))
    model = sm.MNLogit(DATA["grade"], DESIGN)
    theirs = model.fit(disp=False, tol=1e-12)
    at = np.ravel(theirs.params, order="F")
    totals = pd.DataFrame(model.score_obs(at)).groupby(units(groups)).sum().to_numpy()
    moves = np.linalg.solve(model.hessian(at), totals.T)
    cov = moves @ moves.T * small_sample_factor(len(at), groups)
    contrasts = np.kron(np.eye(len(DESIGN.T)), [[-1, 1, 0], [-1, 0, 1]])
    assert_allclose(contrasts @ np.ravel(ours.raw_params), np.ravel(theirs.params), rtol=1e-6)
    table = np.log(
        ours.ratios(raw=True).loc[["b", "c"]].drop(index="Intercept", level=1, errors="ignore")
    )
    z = stats.t.ppf(0.975, 40) if groups else stats.norm.ppf(0.975)
    errors = np.sqrt(np.diag(cov)).reshape(2, -1)[:, 1:].ravel()
    assert_allclose(table["conf_high"] - table["conf_low"], 2 * z * errors, rtol=1e-5)


@clustering
def test_without_a_bound_raw_errors_are_those_of_cox_regression(groups):
    ours, values = fit("cox", r=1, **named(groups)), DESIGN.to_numpy()[:, 1:]
    time, status = DATA["time"].to_numpy(), DATA["status"].to_numpy()
    theirs = sm.PHReg(time, values, status, ties="breslow").fit(groups=units(groups), tol=1e-12)
    cov = theirs.cov_params() * small_sample_factor(len(theirs.params), groups)
    assert_allclose(ours.raw_params, theirs.params, rtol=1e-6)
    assert_allclose(ours.raw_bse, np.sqrt(np.diag(cov)), rtol=1e-5)


@clustering
@pytest.mark.parametrize(
    ("model", "response", "arguments"),
    [
        (pf.nclm, "y", {}),
        (pf.zlm, "y", {}),
        (pf.zlrm, "event", {}),
        (pf.gaussian_eo, "y", {}),
        (pf.facil, "y", {"kernel": "linear", "lambda_": 0}),
    ],
)
def test_without_a_bound_so_are_those_of_the_other_models(model, response, arguments, groups):
    text = f"{response} ~ x1 + x2 + region"
    ours = model(text, DATA, sensitive=SENSITIVE, r=1, **arguments, **named(groups))
    likelihood = sm.families.Binomial() if model is pf.zlrm else None
    theirs = sm.GLM(DATA[response], DESIGN[ours.params.index], likelihood)
    theirs = theirs.fit(tol=1e-13, **robust(groups, "HC0"))
    factor = 1 if groups else np.sqrt(N / theirs.df_resid)
    factor *= (N - 1) / N if model is pf.nclm else 1  # as are its slopes
    assert_allclose(ours.raw_bse[1:], theirs.bse[1:] * factor, rtol=1e-5)


def assert_same_inference(left, right):
    assert_allclose(left.cov_params(), right.cov_params(), rtol=1e-4, atol=1e-9)
    assert_allclose(left.conf_int(), right.conf_int(), rtol=1e-4, atol=1e-6)
    assert_allclose(left.pvalues, right.pvalues, rtol=1e-3, atol=1e-6)
    assert_allclose(left.raw_bse, right.raw_bse, rtol=1e-4)
    assert_allclose(left.fairness.conf_int(), right.fairness.conf_int(), rtol=1e-4)


@clustering
@pytest.mark.parametrize("family", FAMILIES)
def test_frequency_weights_equal_repeated_rows(family, groups):
    weighted = fit(family, r=0.1, groups=groups, weights="w", weight_type="frequency")
    repeated = fit(family, DATA.loc[DATA.index.repeat(DATA["w"])], r=0.1, groups=groups)
    assert weighted.fairness.active
    assert_same_inference(weighted, repeated)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_scale_of_sampling_weights_changes_nothing(family):
    results = [fit(family, r=0.1, weights=DATA["w"] * scale) for scale in (1e-3, 250)]
    assert_same_inference(*results)


def test_sampling_weights_give_the_errors_of_weighted_least_squares():
    theirs = sm.WLS(DATA["y"], DESIGN, DATA["w"]).fit(cov_type="HC1")
    ours = fit("gaussian", r=0.05, weights="w", cov_type="HC1")
    assert_allclose(ours.bse[PREDICTORS], theirs.bse[PREDICTORS])


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "multinomial"])
@pytest.mark.parametrize("definition", ["sp-komiyama", "sp-variance"])
def test_without_predictors_any_bound_gives_the_fit_and_the_errors_of_r_zero(family, definition):
    response, data = formula(family).split("~")[0], simulate(300)
    settings = {"sensitive": SENSITIVE, "family": family, "definition": definition}
    bounded, fair = (pf.fgrrm(f"{response} ~ 1", data, r=r, **settings) for r in (0.05, 0))
    assert bounded.lambda_r == np.inf
    assert bounded.cov_type == "HC3"
    assert_allclose(bounded.params, fair.params, rtol=1e-8)
    assert_allclose(bounded.bse, fair.bse, rtol=1e-8)
