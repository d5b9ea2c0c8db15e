"""frrm and fgrrm against independent fits, and under changes that must not matter."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from lifelines import CoxPHFitter
from numpy.testing import assert_allclose

import pyfairml as pf
from pyfairml.rows import rows
from tests.oracle import encoded, eta_gap, fit, matrix, residuals
from tests.simulate import FAMILIES, SENSITIVE, simulate

DEFINITIONS = ["sp-komiyama", "sp-variance", "eo-komiyama", "eo-conditional", "if-berk"]
RIGHT = "age + sex + x1 + x2 + region"


@pytest.fixture(scope="module")
def table():
    return simulate()


def binding_fit(family, table, definition, r=None, **options):
    """A fit whose bound binds and can be met: half way between the ends of the path."""
    if r is None:
        ends = [fit(family, table, definition=definition, lambda_r=at) for at in (0, np.inf)]
        r = min(np.mean([end.fairness.value for end in ends]), 0.99)
    return fit(family, table, definition=definition, r=r, **options)


@pytest.mark.parametrize(
    ("family", "response", "peer"),
    [
        ("gaussian", "y", sm.families.Gaussian()),
        ("binomial", "event", sm.families.Binomial()),
        ("poisson", "count", sm.families.Poisson()),
    ],
)
@pytest.mark.parametrize("offset", [None, "shift"])
def test_no_bound_equals_statsmodels_glm(table, family, response, peer, offset):
    table = table.assign(shift=np.sin(np.arange(len(table))))
    ours = fit(family, table, r=1, offset=offset)
    shift = table[offset] if offset else None
    theirs = smf.glm(f"{response} ~ {RIGHT}", table, family=peer, offset=shift).fit(tol=1e-13)
    assert_allclose(ours.raw_params, theirs.params[ours.params.index], rtol=1e-8)
    assert_allclose(ours.fittedvalues, theirs.fittedvalues, rtol=1e-8)
    assert_allclose(ours.resid, theirs.resid_deviance, atol=1e-7)
    assert_allclose([ours.deviance, ours.llf], [theirs.deviance, theirs.llf], rtol=1e-10)
    assert (ours.nobs, ours.df_model, ours.df_resid) == (400, theirs.df_model, theirs.df_resid)
    assert ours.aic == pytest.approx(theirs.aic + 2 * (family == "gaussian"))
    assert ours.lambda_r == 0
    assert not ours.fairness.active
    explained = next(iter(ours._model.goodness.values()))
    assert explained == pytest.approx(1 - theirs.deviance / theirs.null_deviance)


def test_exposure_equals_statsmodels_and_is_needed_to_predict(table):
    table = table.assign(years=np.linspace(0.5, 4, len(table)))
    ours = fit("poisson", table, r=1, exposure="years")
    theirs = smf.poisson(f"count ~ {RIGHT}", table, exposure=table.years).fit(disp=0, tol=1e-12)
    assert_allclose(ours.predict(table), theirs.predict(), rtol=1e-8)
    bare = table.drop(columns="years")
    assert_allclose(ours.predict(bare, exposure=2 * table.years), 2 * theirs.predict(), rtol=1e-8)
    with pytest.raises(pf.InputError, match="exposure"):
        ours.predict(bare)


def test_no_bound_equals_mnlogit(table):
    ours = fit("multinomial", table, r=1)
    coded = table.assign(code=table.grade.map({"a": 0, "b": 1, "c": 2}))
    theirs = smf.mnlogit(f"code ~ {RIGHT}", coded).fit(disp=0, tol=1e-12)
    raw = ours.raw_params
    assert list(raw.columns) == ["a", "b", "c"]
    assert_allclose(raw[["b", "c"]].sub(raw["a"], axis=0), theirs.params.loc[raw.index], atol=1e-9)
    assert_allclose(ours.params.sum(axis=1), 0, atol=1e-12)
    assert_allclose(ours.predict(table), theirs.predict(), atol=1e-10)
    assert_allclose([ours.llf, ours.aic, ours.bic], [theirs.llf, theirs.aic, theirs.bic])
    assert list(ours.predict(type="class")) == list(np.array([*"abc"])[theirs.predict().argmax(1)])


def test_no_bound_equals_lifelines_on_untied_times(table):
    ours = fit("cox", table, r=1)
    plain = pd.DataFrame(np.hstack(encoded(table)), columns=ours.params.index).join(
        table[["time", "status"]]
    )
    tight = {"precision": 1e-12, "r_precision": 1e-15}
    theirs = CoxPHFitter().fit(plain, "time", "status", fit_options=tight)
    assert_allclose(ours.raw_params, theirs.params_[ours.params.index], rtol=1e-6)
    assert ours.llf == pytest.approx(theirs.log_likelihood_, rel=1e-10)
    assert ours.concordance == pytest.approx(theirs.concordance_index_)
    times = np.sort(table.time)[[20, 200, 380]]
    curves = theirs.predict_survival_function(plain.head(), times=times).T
    assert_allclose(ours.predict_survival(table.head(), times), curves, rtol=1e-5)
    deviance = theirs.compute_residuals(plain, "deviance").deviance.sort_index()
    assert_allclose(ours.resid, deviance, atol=1e-5)


def test_tied_times_with_zeros_and_an_offset_equal_breslow(table):
    table = table.assign(time=table.time.round(1), shift=np.cos(np.arange(len(table))) + 900)
    assert (table.time == 0).any()
    ours = fit("cox", table, r=1, offset="shift")
    theirs = sm.PHReg(
        table.time, np.hstack(encoded(table)), table.status, offset=table["shift"] - 900
    ).fit()
    assert_allclose(ours.raw_params, theirs.params, rtol=1e-7)
    assert ours.llf == pytest.approx(theirs.llf)


def test_baseline_hazard_is_that_of_a_zero_linear_predictor(table):
    ours = fit("cox", table, r=0.05)
    risk, events = ours.fittedvalues, np.sort(table.time[table.status == 1])
    expected = [1 / risk[table.time >= time].sum() for time in events]
    assert_allclose(ours.baseline_hazard.index, events)
    assert_allclose(ours.baseline_hazard.hazard, expected, rtol=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
def test_params_and_raw_params_both_give_the_linear_predictor(table, family):
    ours = fit(family, table, r=0.05, lambda_=0.05)
    S, X = encoded(table)
    ones = np.ones((len(table), int(family != "cox")))
    eta = matrix(ours.linear_predictor)
    assert_allclose(np.hstack([ones, S, residuals(X, S)]) @ matrix(ours.params), eta, atol=1e-10)
    gap = np.hstack([ones, S, X]) @ matrix(ours.raw_params) - eta
    assert_allclose(gap, gap.mean() if family == "cox" else 0, atol=1e-10)
    assert_allclose(matrix(ours.predict(table, type="link")), eta, atol=1e-12)
    assert list(ours.sensitive_params.index) == ["age", "sex[T.m]"]


def test_fixed_penalties_minimise_the_stated_objective(table):
    S, X = encoded(table)
    Z = np.hstack([S, residuals(X, S)])
    penalties = np.r_[0, np.repeat([0.7, 0.2], [2, 4]) * Z.var(axis=0)]
    Z = sm.add_constant(Z)
    for family, y, scale in (
        ("gaussian", table.y, table.y.std(ddof=0)),
        ("binomial", table.event, 1),
    ):
        ours = fit(family, table, lambda_r=0.7, lambda_=0.2)
        gradient = Z.T @ (ours.fittedvalues - y) / len(y) + penalties / scale * ours.params
        assert_allclose(gradient, 0, atol=1e-11)
        assert ours.fairness.bound is None


@pytest.mark.parametrize("definition", DEFINITIONS)
@pytest.mark.parametrize("family", FAMILIES)
class TestInvariance:
    def test_whole_weights_equal_repeated_rows(self, table, family, definition):
        table = table.head(250).assign(w=np.arange(250) % 4)
        repeated = binding_fit(family, table.loc[table.index.repeat(table.w)], definition)
        options = {"definition": definition, "r": repeated.fairness.bound, "weights": "w"}
        frequency = fit(family, table, weight_type="frequency", **options)
        sampling = fit(family, table, **options)
        for weighted in (frequency, sampling):
            assert_allclose(weighted.params, repeated.params, atol=1e-6)
        for member in ("nobs", "llf", "bic", "sigma", "df_resid"):
            assert getattr(frequency, member) == pytest.approx(getattr(repeated, member), rel=1e-6)
        assert sampling.nobs == (table.w > 0).sum()

    def test_row_order_units_and_blocks_change_nothing(
        self, table, family, definition, monkeypatch
    ):
        table = table.assign(time=table.time.round(1) + 0.1)
        first = binding_fit(family, table, definition)
        assert first.fairness.active
        monkeypatch.setattr(rows, "_BLOCK_CELLS", 1)
        changed = table.assign(x1=table.x1 * 1e12, x2=table.x2 / 1e3 + 50).sample(
            frac=1, random_state=1
        )
        second = binding_fit(family, changed, definition, first.fairness.bound)
        assert len(list(second._model.sample.rows.each(len))) > 5
        assert_allclose(second.linear_predictor.sort_index(), first.linear_predictor, atol=1e-6)
        assert second.llf == pytest.approx(first.llf, rel=1e-7)

    def test_the_engines_agree(self, table, family, definition):
        newton = binding_fit(family, table, definition, engine="newton")
        glmnet = binding_fit(family, table, definition, engine="glmnet")
        assert (newton.engine, glmnet.engine) == ("newton", "glmnet")
        assert eta_gap(newton, glmnet) < 1e-6
        assert glmnet.fairness.value <= glmnet.fairness.bound


def test_a_gaussian_offset_is_a_shift_of_the_response(table):
    options = {"r": 0.2, "definition": {"eo-conditional": 0.2, "if-berk": 0.8}, "lambda_": 0.1}
    shifted = fit("gaussian", table.assign(y=table.y + table["count"]), offset="count", **options)
    assert_allclose(shifted.params, fit("gaussian", table, **options).params, atol=1e-8)


def test_names_are_found_in_the_callers_scope(table):
    y, x1, age = table.y, table.x1, table.age  # noqa: F841
    found = pf.frrm("y ~ x1", sensitive=["age"], r=0.1)
    assert found.params.equals(pf.frrm("y ~ x1", table, sensitive="age", r=0.1).fit().params)


def test_fitting_neither_changes_nor_follows_the_callers_table(table):
    mine = table.copy()
    result = fit("binomial", mine, r=0.05)
    pd.testing.assert_frame_equal(mine, table)
    mine.loc[:, ["x1", "age", "event"]] = 0
    params = result.params
    params.iloc[:] = 0
    result.fairness.components.clear()
    again = fit("binomial", table, r=0.05)
    assert result.params.equals(again.params)
    assert result.resid.equals(again.resid)
    assert result.fairness.components == again.fairness.components


def test_predictions_keep_the_index_and_incomplete_rows(table):
    labelled = table.assign(event=table.event.map({0: "no", 1: "yes"}))
    result = fit("binomial", labelled, r=0.05)
    new = labelled.head(3).set_axis(["c", "a", "a"]).assign(x1=[9.0, np.nan, -9.0])
    assert result.predict(new).isna().tolist() == [False, True, False]
    assert result.predict(new, type="class").fillna("?").to_dict() == {"c": "yes", "a": "no"}
    assert result.predict(new.iloc[[1]], type="class").isna().all()
    assert result.predict(new.iloc[:0]).empty
    assert fit("multinomial", table, r=0.05).predict(new.iloc[[1]]).shape == (1, 3)
    assert fit("cox", table, r=0.05).predict_survival(new, 1.0)[1.0].isna().sum() == 1
    assert "event = yes" in str(result.summary())


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda res: res.predict(type="class"), "no classes"),
        (lambda res: res.predict(type="proba"), "'response', 'link', 'class'"),
        (lambda res: res.predict_survival(times=[1]), "family='cox'"),
        (lambda res: res.concordance, "no concordance"),
        (lambda res: res.mu, "has lambda_r"),
    ],
)
def test_a_member_without_meaning_says_why(table, use, message):
    with pytest.raises(pf.FairModelError, match=message):
        use(fit("gaussian", table, r=0.1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"r": 10}, r"r=0\.1\b"),
        ({"r": -0.1}, "from 0"),
        ({"r": np.nan}, "from 0"),
        ({"r": "0.1"}, "from 0"),
        ({"r": [0.1, 0.2]}, "path"),
        ({}, "Give r"),
        ({"r": 0.1, "lambda_r": 1}, "only one"),
        ({"unfairness": 0.1}, "called r here"),
        ({"r": 0.1, "lambda": 1}, "called lambda_ here"),
        ({"r": 0.1, "lambda_": -1}, "lambda_ must"),
        ({"r": 0.1, "wieghts": "x1"}, "Did you mean 'weights'"),
        ({"r": 0.1, "covfun": np.cov}, "belongs to nclm"),
        ({"r": 0.1, "engine": "glm"}, "Did you mean 'glmnet'"),
        ({"r": 0.1, "definition": "sp_komiyama"}, "Did you mean 'sp-komiyama'"),
        ({"r": 0.1, "definition": {"if-berk": 0.5}}, "sum to 1"),
        ({"r": 0.1, "definition": {"if-berk": 2, "sp-variance": -1}}, "0 or more"),
        ({"r": 0.1, "family": "logistic"}, "Choose from"),
        ({"r": 0.1, "exposure": "time"}, "takes no exposure"),
        ({"r": 0.1, "family": "multinomial", "offset": "time"}, "takes no offset"),
    ],
)
def test_bad_arguments_are_named(table, options, message):
    with pytest.raises(pf.InputError, match=message):
        pf.fgrrm("event ~ x1", table, sensitive=SENSITIVE, **options)


@pytest.mark.parametrize("family", [sm.families.Poisson(), sm.families.Poisson, "Poisson"])
def test_a_statsmodels_family_is_accepted(table, family):
    found = pf.fgrrm("count ~ x1", table, sensitive=SENSITIVE, r=0.1, family=family)
    assert found.params.equals(fit("poisson", table, "x1", r=0.1).params)


def test_a_fit_loads_no_heavy_library():
    heavy = {"statsmodels", "lifelines", "matplotlib", "sklearn", "glmnet", "dask"}
    data = {"y": [0, 1, 1, 0, 1, 0], "x": [1, 2, 3, 4, 5, 6], "s": [0, 0, 1, 1, 0, 1]}
    code = f"import sys, pyfairml; pyfairml.fgrrm('y ~ x', {data}, sensitive='s', r=0.1)"
    command = [sys.executable, "-c", f"{code}; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "pyfairml.api.ridge" in loaded
    assert not heavy & set(loaded)
