"""Errors of fits that set rows aside, and of rows that stand for several or for part of one."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import pyfairml as pf
from pyfairml.rows.block import uniform
from tests.inference.test_corrections import guesses, saved_arrays
from tests.simulate import SENSITIVE, formula, simulate

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

N = 500
DATA = simulate(N).assign(school=np.arange(N) % 45, amount=lambda d: np.exp(d.y / 4))
MODELS = {
    "frrm": partial(pf.frrm, formula("gaussian"), r=0.05),
    "nclm": partial(pf.nclm, formula("gaussian"), r=0.05),
    "zlm": partial(pf.zlm, formula("gaussian"), r=0.2),
    "zlrm": partial(pf.zlrm, formula("binomial"), r=0.2),
    "binomial": partial(pf.fgrrm, formula("binomial"), r=0.05),
    "poisson": partial(pf.fgrrm, formula("poisson"), r=0.05, family="poisson"),
    "cox": partial(pf.fgrrm, formula("cox"), r=0.05, family="cox"),
    "zglm": partial(pf.zglm, formula("cox"), r=0.2, family="cox"),
}
clustering = pytest.mark.parametrize("groups", [None, "school"], ids=["rows", "clusters"])


def fit(name, data, **arguments):
    return MODELS[name](data, sensitive=SENSITIVE, **arguments)


def with_wild_row():
    data = DATA.copy()
    data.loc[N - 1, ["x1", "y"]] = 9999.0
    return data


def with_separated_level(count=6):
    data = DATA.copy()
    data.loc[N - count :, ["region", "event", "count", "status"]] = ["zero", 0, 0, 0]
    data.loc[N - count :, "time"] = DATA.time.median()
    return data


@clustering
@pytest.mark.parametrize("name", ["frrm", "nclm", "zlm"])
def test_a_wild_row_that_is_set_aside_changes_no_error(name, groups):
    res, without = fit(name, with_wild_row(), groups=groups), fit(name, DATA[:-1], groups=groups)
    assert res.set_aside.index.tolist() == [N - 1]
    assert_allclose(res.conf_int(), without.conf_int(), rtol=1e-4, atol=1e-6)
    assert_allclose(res.raw_bse, without.raw_bse, rtol=1e-4)
    assert_allclose(res.fairness.conf_int(), without.fairness.conf_int(), rtol=1e-4)
    assert_allclose(res.bootstrap(10).bse, without.bootstrap(10).bse, rtol=1e-4)


@clustering
@pytest.mark.parametrize("name", ["binomial", "poisson", "cox", "zlrm", "zglm"])
def test_a_separated_level_changes_no_other_error(name, groups):
    res = fit(name, with_separated_level(), groups=groups)
    without = fit(name, DATA[:-6], groups=groups)
    assert len(res.set_aside) == 6
    assert_allclose(res.conf_int()[:-1], without.conf_int(), rtol=1e-4, atol=1e-6)
    assert_allclose(res.bootstrap(10).bse[:-1], without.bootstrap(10).bse, rtol=1e-4)
    assert 0.5 < res.bse.iloc[-1] < 2.5


def test_a_wild_row_with_no_working_weight_still_counts():
    data = simulate(N, 1)
    data.loc[0, "x1"] = 9999
    res, without = fit("binomial", data, outliers="keep"), fit("binomial", data[1:])
    assert abs(res.predict(type="link")[0]) > 20
    assert res.bse["x1"] == pytest.approx(without.params["x1"] - res.params["x1"], rel=0.1)


def test_the_error_of_a_separated_level_is_its_posterior_sd():
    res = fit("binomial", data := with_separated_level())
    shares = res.predict(data[-6:])
    assert res.bse.iloc[-1] == pytest.approx((shares @ (1 - shares) + 1 / 2.5**2) ** -0.5, 1e-3)


@pytest.mark.parametrize("column", ["region", "sex"])
@pytest.mark.parametrize("name", ["binomial", "poisson", "cox"])
def test_a_saved_model_does_not_give_back_a_separated_row_that_is_alone(name, column, tmp_path):
    def found(secret):
        data = DATA.copy()
        data.loc[0, [column, "event", "count", "status", "time"]] = ["zero", 0, 0, 0, 0.5]
        data.loc[0, ["x1", "x2"]] = secret
        res = fit(name, data)
        names = pd.Index(["Intercept"]).union(res.params.index, sort=False)
        arrays = saved_arrays(res, tmp_path / "model.pfm")
        return [*guesses(names, arrays), *guesses(res.params.index, arrays)]

    followed = np.abs(np.subtract(found([1.3, -2.2]), found([1.2, -2.3]))) / 0.1
    assert np.abs(followed - 1).max(axis=1).min() > 0.5


def test_the_seed_of_a_saved_bootstrap_does_not_lead_back_to_the_rows(tmp_path):
    """Regressed on the rows' weights, replicates in their own order give each row's influence."""
    data = simulate(40)
    res = pf.zlm("y ~ x1", data, sensitive="age", r=1).bootstrap(200, 0)
    weights = np.array([uniform(np.arange(40), (0, replicate)) for replicate in range(200)])
    influence = (data.x1 - data.x1.mean()) * (data.y - res.predict())
    saved = [a for a in saved_arrays(res, tmp_path / "model.pfm") if len(a) == 200]
    assert len(saved) == 2
    for draws in saved:
        assert (
            abs(
                np.corrcoef(
                    sm.OLS(draws[:, -1], sm.add_constant(weights)).fit().params[1:], influence
                )[0, 1]
            )
            < 0.5
        )


@clustering
@pytest.mark.parametrize(
    ("family", "response", "twin"),
    [
        ("gamma", "amount", sm.families.Gamma(sm.families.links.Log())),
        ("tweedie", "I(count * amount)", sm.families.Tweedie(var_power=1.5)),
        ("probit", "event", sm.families.Binomial(sm.families.links.Probit())),
        ("NegativeBinomial(alpha=0.4)", "count", sm.families.NegativeBinomial(alpha=0.4)),
    ],
)
@pytest.mark.parametrize("model", [pf.fgrrm, pf.zglm])
def test_further_families_have_the_errors_of_statsmodels(model, family, response, twin, groups):
    text, kind = f"{response} ~ x1 + x2", "cluster" if groups else "HC0"
    ours = model(text, DATA, sensitive="age", r=1, family=family, groups=groups, cov_type=kind)
    options = {"cov_kwds": {"groups": DATA.school}} if groups else {}
    theirs = smf.glm(text + " + age" * (model is pf.fgrrm), DATA, family=twin)
    theirs = theirs.fit(theirs.fit().params, method="newton", cov_type=kind, **options)
    assert_allclose(ours.raw_bse, theirs.bse[ours.params.index], rtol=1e-6)


def assert_same_errors(left, right):
    assert_allclose(left.conf_int(), right.conf_int(), rtol=1e-4, atol=1e-6)
    assert_allclose(left.raw_bse, right.raw_bse, rtol=1e-4)
    assert_allclose(left.fairness.conf_int(), right.fairness.conf_int(), rtol=1e-4)


@clustering
@pytest.mark.parametrize("model", [pf.fgrrm, pf.zlrm])
def test_grouped_counts_have_the_errors_of_the_rows_written_out(model, groups):
    data = DATA.assign(yes=DATA["count"].clip(0, 3), no=1 + DATA.school % 3)
    rows = [data.loc[data.index.repeat(data[n])].assign(y=y) for n, y in (("yes", 1), ("no", 0))]
    call = {"sensitive": SENSITIVE, "r": 0.1, "groups": groups}
    grouped = model("cbind(yes, no) ~ x1 + x2", data, **call)
    assert_same_errors(grouped, model("y ~ x1 + x2", pd.concat(rows), **call))


@pytest.mark.parametrize("ties", ["breslow", "efron"])
@pytest.mark.parametrize("model", [pf.fgrrm, pf.zglm])
def test_cutting_a_persons_row_in_two_changes_no_error(model, ties):
    data = DATA.assign(start=0.0, time=np.ceil(DATA.time * 10), person=np.arange(N))
    cut = data[::2].time * 0.55
    parts = [data[1::2], data[::2].assign(time=cut, status=0), data[::2].assign(start=cut)]
    text = "Surv(start, time, status) ~ x1 + x2 + strata(region)"
    call = {"sensitive": SENSITIVE, "r": 0.1, "family": "cox", "ties": ties, "id": "person"}
    whole, split = model(text, data, **call), model(text, pd.concat(parts).sort_index(), **call)
    assert_same_errors(whole, split)
    assert_allclose(whole.bootstrap(10).bse, split.bootstrap(10).bse, rtol=1e-4)


@pytest.mark.parametrize("kind", ["wild", "separated", "separated group"])
def test_a_loaded_model_has_the_same_bootstrap(kind, tmp_path):
    data = with_wild_row() if kind == "wild" else with_separated_level()
    if kind == "separated group":
        data = data.assign(sex=data.sex.mask(data.region == "zero", "x"), region=DATA.region)
    res = fit("zlm" if kind == "wild" else "binomial", data)
    res.save(tmp_path / "model.pfm")
    loaded, expected = pf.load(tmp_path / "model.pfm").bootstrap(10, data=data), res.bootstrap(10)
    assert str(loaded.summary()) == str(expected.summary())


@pytest.mark.parametrize("family", ["poisson", "cox"])
def test_under_a_log_link_the_errors_hold_the_effect_of_the_extreme_scores(family):
    data = DATA.copy()
    data.loc[:2, ["x1", "count", "time", "status"]] = [14, 60, 0.03, 1]
    call = {"sensitive": SENSITIVE, "family": family, "r": 1}
    res, without = (pf.fgrrm(formula(family, "x1"), d, **call) for d in (data, data[3:]))
    plain = pf.fgrrm(formula(family, "x1"), data, cov_type="HC1", **call)
    change = abs(res.params["x1"] - without.params["x1"])
    assert 2 * plain.bse["x1"] < change < res.bse["x1"] < 1.2 * change
    assert res.bootstrap(40).bse["x1"] > 0.7 * change
    assert "extreme values" in " ".join(str(res.summary()).split())
    assert "extreme values" not in " ".join(str(without.summary()).split())


@clustering
@pytest.mark.parametrize("name", ["binomial", "poisson", "cox"])
def test_a_wild_row_that_is_kept_adds_the_change_from_leaving_it_out(name, groups):
    data = simulate(1000).assign(school=np.arange(1000) % 50)
    data.loc[0, ["x1", "event", "status", "count", "time"]] = [9999, 0, 0, 1, 3.0]
    res, without = (fit(name, rows, groups=groups) for rows in (data, data[1:]))
    assert res.set_aside.empty
    ratios = res.bse / np.hypot(without.bse, without.params - res.params)
    assert_allclose(ratios[["x1", "x2"]], 1, atol=0.05)
    assert ratios.between(2 / 3, 3 / 2).all()
