"""What nclm, zlm and zlrm share with the other models: input, weights, paths and results."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import pyfairml as pf
from tests.simulate import SENSITIVE, simulate

pytestmark = pytest.mark.filterwarnings("error::pyfairml.FairModelWarning")
models = pytest.mark.parametrize("model", ["nclm", "zlm", "zlrm"])
zafar = pytest.mark.parametrize("model", ["zlm", "zlrm"])
DATA = simulate()


def formula(model, right="x1 + x2 + region"):
    return f"{'event' if model == 'zlrm' else 'y'} ~ {right}"


def fit(model, data=DATA, right="x1 + x2 + region", **options):
    options = {"sensitive": SENSITIVE, "r": 0.05, **options}
    return getattr(pf, model)(formula(model, right), data, **options)


def assert_same(first, second, tolerance=1e-8):
    assert np.asarray(first) == pytest.approx(np.asarray(second), abs=tolerance)


@models
@pytest.mark.parametrize("weight_type", ["sampling", "frequency"])
def test_whole_weights_equal_repeated_rows(model, weight_type):
    counts = np.random.default_rng(1).integers(1, 4, len(DATA))
    repeated = DATA.loc[DATA.index.repeat(counts)]
    other = {"lambda_": 25} if model == "nclm" else {"r": None, "max_abs_cov": 0.03}
    for options in ({}, other):
        weighted = fit(model, weights=counts, weight_type=weight_type, **options)
        assert_same(weighted.params, fit(model, repeated, **options).params)


@models
def test_row_order_units_and_origin_change_nothing(model):
    moved = DATA.assign(x1=DATA.x1 * 1e6, x2=DATA.x2 * 1e-6).iloc[::-1]
    assert_same(fit(model, moved).fittedvalues.sort_index(), fit(model).fittedvalues)
    far = DATA.assign(x1=DATA.x1 + 1e9, age=DATA.age + 1e9)
    near = far.assign(x1=far.x1 - 1e9, age=far.age - 1e9)
    assert_same(fit(model, far).fittedvalues, fit(model, near).fittedvalues, 1e-6)


@models
def test_nearly_collinear_predictors_keep_their_digits(model):
    close = DATA.assign(x2=DATA.x1 + 2e-5 * DATA.x2)
    assert_same(fit(model, close).fittedvalues, fit(model).fittedvalues, 1e-4)


@models
@pytest.mark.parametrize(
    ("column", "message"),
    [(7.0, "constant"), (DATA.x1 - 2 * DATA.x2, "collinear"), (3 * DATA.age + 1, "proxy")],
)
def test_useless_predictors_are_dropped(model, column, message):
    with pytest.warns(pf.FairModelWarning, match=f"'extra'.*{message}") as caught:
        result = fit(model, DATA.assign(extra=column), "x1 + x2 + extra + region")
    assert len(caught) == 1 and np.isnan(result.params["extra"])
    assert_same(result.params.drop("extra"), fit(model).params)


@models
def test_empty_and_collinear_sensitive_columns_warn(model):
    data = DATA.assign(copy=-DATA.age)
    with pytest.warns(pf.FairModelWarning, match="(?i)'copy'.*collinear|collinear.*'copy'"):
        result = fit(model, data, sensitive=[*SENSITIVE, "copy"])
    assert_same(result.fittedvalues, fit(model).fittedvalues)
    data = DATA.assign(a=1.0 * (DATA.age > 1.5), b=1.0 * (DATA.age < 0.5))
    with pytest.warns(pf.FairModelWarning, match="'a:b'.*empty"):
        result = fit(model, data, sensitive=["a", "b", "a:b"])
    # The interaction's cells are the three groups.
    groups = data.assign(group=(data.a + 2 * data.b).astype(str))
    assert_same(result.fittedvalues, fit(model, groups, sensitive="group").fittedvalues)


@models
def test_more_columns_than_rows(model):
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(30, 40))).add_prefix("v")
    data, right = wide.join(DATA), " + ".join(wide)
    with pytest.raises(pf.InputError, match=r"more columns.*lambda_"):
        fit(model, data, right, sensitive="age")
    if model == "nclm":
        with pytest.warns(pf.FairModelWarning, match="sample_value"):
            result = fit(model, data, right, sensitive="age", r=0.01, lambda_=10)
        assert np.isfinite(result.params).all() and result.fairness.value <= 0.01 + 1e-9


@models
def test_a_model_with_no_predictors_is_a_constant(model):
    with pytest.warns(match="only a constant") if model == "nclm" else nullcontext():
        result = fit(model, right="1")
    assert_same(result.fittedvalues, np.full(400, DATA["event" if model == "zlrm" else "y"].mean()))


@models
def test_a_path_equals_separate_fits_in_any_order(model):
    grid = [0.1, 1, 0.02, 0, 0.3, 0.2]
    path = pf.path(model, formula(model), DATA, sensitive=SENSITIVE, r=grid)
    for r in grid:
        assert_same(path[r].params, fit(model, r=r).params)


@zafar
def test_prediction_does_not_need_the_sensitive_attributes(model):
    result = fit(model)
    assert_same(result.predict(DATA.drop(columns=SENSITIVE)), result.fittedvalues)
    assert list(result.params.index) == ["Intercept", "x1", "x2", *result.params.index[3:]]
    assert result.params.equals(result.raw_params) and not hasattr(result, "sensitive_params")


@zafar
def test_unfairness_on_other_rows(model):
    new, result = simulate(seed=9), fit(model)
    columns = pd.DataFrame({"age": new.age, "sex[T.m]": 1.0 * (new.sex == "m")})
    expected = columns.corrwith(result.predict(new, type="link")).abs().to_dict()
    found = result.unfairness(new)
    assert found.value == pytest.approx(max(expected.values()))
    if model == "zlrm":
        expected["probability_cor"] = columns.corrwith(result.predict(new)).abs().max()
    assert found.components == pytest.approx(expected)
    assert result.unfairness(DATA).components == pytest.approx(result.fairness.components)
    assert result.unfairness(new[new.sex == "m"]).components["sex[T.m]"] == 0
    by_covariance = fit(model, r=None, max_abs_cov=0.02)
    expected = abs(new.age.cov(by_covariance.predict(new, type="link")))
    assert by_covariance.unfairness(new).components["age"] == pytest.approx(expected)


def test_nclm_on_other_rows_measures_the_r_squared_on_s():
    new, result = simulate(seed=9), fit("nclm")
    design, eta = np.column_stack([np.ones(400), new.age, new.sex == "m"]), result.predict(new)
    explained = np.var(design @ np.linalg.lstsq(design, eta)[0]) / np.var(eta)
    assert result.unfairness(new).value == pytest.approx(explained)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("nclm", {"r": None}, "Give r"),
        ("nclm", {"r": 10}, "0.1"),
        ("nclm", {"lambda_": -1}, "lambda_"),
        ("nclm", {"definition": "if-berk"}, "belongs to"),
        ("zlm", {"r": None}, "max_abs_cov"),
        ("zlm", {"max_abs_cov": 0.1}, "only one"),
        ("zlrm", {"r": None, "max_abs_cov": -1}, "0 or more"),
        ("zlrm", {"max.abs.cov": 1}, "called max_abs_cov"),
    ],
)
def test_bad_arguments_are_named(model, options, message):
    with pytest.raises(pf.InputError, match=message):
        fit(model, **options)
