"""Designs on which a plain solver gives noise, an exception or no answer at all."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import pyfairml as pf
from pyfairml.rows import rows
from tests.oracle import eta_gap, fit, matrix
from tests.simulate import FAMILIES, simulate

ENGINES = ["newton", "glmnet"]


@pytest.fixture(scope="module")
def table():
    return simulate(300)


def warned(message, *args, **options):
    """A fit that raises one warning, which its summary repeats."""
    with pytest.warns(pf.FairModelWarning) as caught:
        result = fit(*args, **options)
    assert len(caught) == 1
    assert caught[0].filename.endswith("oracle.py")
    assert all(part in str(caught[0].message) for part in message)
    assert " ".join(str(caught[0].message).split()) in " ".join(str(result.summary()).split())
    return result


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (lambda t: 0.1, "constant"),
        (lambda t: 0.3 * t.x1 - t.x2 / 7, "collinear"),
        (lambda t: t.x1 + t.age, "collinear"),
        (lambda t: 2024 - t.age / 3 + (t.sex == "m"), "proxy"),
        (lambda t: (t.age * 1.7 + 40).astype("float32"), "proxy"),
        (lambda t: 1e9 + t.age, "proxy"),
    ],
)
def test_a_useless_predictor_is_dropped(table, family, extra, cause):
    table = table.assign(extra=extra)
    result = warned(["'extra'", cause], family, table, "x1 + x2 + extra + region", r=0.05)
    clean = fit(family, table, r=0.05)
    assert np.isnan(matrix(result.params.loc[["extra"]])).all()
    assert np.isnan(matrix(result.raw_params.loc[["extra"]])).all()
    assert_allclose(result.params.drop("extra"), clean.params, atol=1e-8)
    assert (result.df_resid, result.aic) == pytest.approx((clean.df_resid, clean.aic))
    assert_allclose(result.predict(table.assign(extra=5.0)), clean.fittedvalues, atol=1e-8)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("definition", ["sp-komiyama", "if-berk"])
def test_a_ridge_keeps_collinear_predictors(table, engine, definition):
    options = {"r": 0.05, "lambda_": 0.1, "engine": engine, "definition": definition}
    result = fit("binomial", table.assign(twin=2 * table.x1), "x1 + twin", **options)
    assert result.params.x1 == pytest.approx(2 * result.params.twin)
    assert result.params.x1 > 0.1


def test_empty_sensitive_columns_are_dropped(table):
    table = table[(table.sex == "f") | (table.region != "west")]
    terms = ["sex", "region", "sex:region"]
    result = warned(["sex[T.m]:region[T.west]"], "gaussian", table, "x1", r=1, sensitive=terms)
    cells = pd.get_dummies(table.sex + table.region).assign(x1=table.x1).astype(float)
    assert_allclose(result.fittedvalues, sm.OLS(table.y, cells).fit().fittedvalues)


@pytest.mark.parametrize("engine", ENGINES)
def test_more_columns_than_rows_need_a_ridge(engine):
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(30, 60))).add_prefix("x")
    wide = wide.assign(s=wide.x0 + rng.normal(size=30), y=wide.x0 + wide.x1)
    with pytest.raises(pf.InputError, match=r"more columns \(62.*\(30\).*lambda_"):
        pf.frrm("y ~ .", wide, sensitive="s", r=0.05, engine=engine)
    result = pf.frrm("y ~ .", wide, sensitive="s", r=0.05, lambda_=0.5, engine=engine)
    U = sm.OLS(wide.filter(like="x"), sm.add_constant(wide.s)).fit().resid.to_numpy()
    penalty = 30 * 0.5 / wide.y.std(ddof=0) * np.diag(U.var(axis=0))
    assert_allclose(result.params[2:], np.linalg.solve(U.T @ U + penalty, U.T @ wide.y), atol=1e-7)
    assert result.fairness.value == pytest.approx(0.05)


@pytest.mark.parametrize("family", FAMILIES)
def test_columns_far_from_zero_keep_their_digits(table, family, monkeypatch):
    monkeypatch.setattr(rows, "_BLOCK_CELLS", 1)
    far = table.assign(x1=table.x1 + 1e9, x2=table.x2 * 1e-12)
    near = table.assign(x1=far.x1 - 1e9)
    result, expected = fit(family, far, r=0.05), fit(family, near, r=0.05)
    assert_allclose(result.params.loc["x1"], expected.params.loc["x1"], rtol=1e-7)
    assert eta_gap(result, expected) < 1e-6


def test_nearly_collinear_least_squares_is_refined():
    rng = np.random.default_rng(0)
    year = rng.uniform(1990, 2020, 500)
    table = pd.DataFrame({"year": year, "s": rng.normal(size=500), "y": np.sin(year / 9)})
    raw = pf.frrm("y ~ year + I(year**2) + I(year**3)", table, sensitive="s", r=1)
    assert eta_gap(raw, pf.frrm("y ~ poly(year, 3)", table, sensitive="s", r=1)) < 1e-8


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("engine", ENGINES)
def test_a_model_with_no_predictors(table, family, engine):
    assert (
        np.ptp(matrix(fit(family, table, "1", r=0, engine=engine).linear_predictor), 0).max() == 0
    )
    # With nothing else in the model, S is all of it until its coefficients are exactly zero.
    bounded = fit(family, table, "1", r=0.5, definition="sp-variance", engine=engine)
    assert bounded.fairness.value == 0
    assert not matrix(bounded.sensitive_params).any()


def test_a_distant_origin_is_noted_under_the_deviance_form_alone(table):
    born = table.assign(age=1980 - 10 * table.age)
    (note,) = fit("binomial", born, r=0.05).notes
    assert "'age'" in note
    assert "sp-variance" in note
    assert not fit("binomial", table, r=0.05).notes
    assert not fit("gaussian", born, r=0.05).notes
    invariant = [fit("poisson", t, r=0.05, definition="sp-variance") for t in (table, born)]
    assert eta_gap(*invariant) < 1e-8


def test_values_too_large_to_square_are_refused(table):
    with pytest.raises(pf.InputError, match=r"'x1'.*too large"):
        fit("gaussian", table.assign(x1=table.x1 * 1e200), r=0.1)


def test_a_hessian_past_the_memory_limit_is_refused(table, monkeypatch):
    monkeypatch.setenv("PYFAIRML_MEMORY_GIB", "0.001")
    with pytest.raises(pf.InputError, match=r"Hessian.*merge rare levels or classes"):
        fit("multinomial", table.assign(grade=np.arange(len(table)) % 30), r=0.1)
