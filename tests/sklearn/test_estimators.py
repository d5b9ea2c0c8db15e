"""The estimators against the fitting functions, and inside scikit-learn's own tools."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pyfairml as pf
from pyfairml import sklearn as fair
from pyfairml.sklearn.base import FairRegressor
from tests.simulate import SENSITIVE, simulate

DATA = simulate(240)
NEW = simulate(30, seed=1)
COLUMNS = ["x1", "age", "x2", "region", "sex"]
PREDICTORS = ["x1", "x2", "region"]
NUMERIC = ["x1", "x2"]
CASES = [
    (fair.FairRidgeRegressor(), "y", "frrm", {}),
    (fair.FairRidgeRegressor(family="poisson"), "count", "fgrrm", {"family": "poisson"}),
    (fair.FairRidgeClassifier(), "event", "fgrrm", {}),
    (fair.FairRidgeClassifier(), "grade", "fgrrm", {"family": "multinomial"}),
    (fair.NclmRegressor(), "y", "nclm", {}),
    (fair.ZafarRegressor(), "y", "zlm", {}),
    (fair.ZafarClassifier(), "event", "zlrm", {}),
    (fair.FairRidgeRegressor(family="gamma"), "time", "fgrrm", {"family": "gamma"}),
    (fair.FairRidgeClassifier(family="probit"), "event", "fgrrm", {"family": "probit"}),
    (fair.ZafarRegressor(family="tweedie"), "count", "zglm", {"family": "tweedie"}),
    (fair.ZafarClassifier(lambda_=0.1), "event", "zlrm", {"lambda_": 0.1}),
    (fair.FacilRegressor(lambda_=0.01), "y", "facil", {"lambda_": 0.01}),
    (fair.FacilClassifier(lambda_=0.01), "event", "facil", {"lambda_": 0.01}),
    (fair.FacilClassifier(lambda_=0.01), "grade", "facil", {"lambda_": 0.01}),
    (fair.GaussianEORegressor(r=0.05), "y", "gaussian_eo", {}),
]
cases = pytest.mark.parametrize(("estimator", "response", "model", "options"), CASES)


def scores(estimator, X, **metadata):
    if not hasattr(estimator, "predict_proba"):
        return estimator.predict(X, **metadata)
    found = estimator.predict_proba(X, **metadata)
    return found[:, 1] if found.shape[1] == 2 else found


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@cases
def test_each_way_to_give_the_attributes_equals_the_function(estimator, response, model, options):
    formula = f"{response} ~ x1 + x2 + region"
    expected = getattr(pf, model)(formula, DATA, sensitive=SENSITIVE, r=0.05, **options)
    y = DATA[response]
    for sensitive in (SENSITIVE, [1, -1]):
        named = clone(estimator).set_params(sensitive=sensitive).fit(DATA[COLUMNS], y)
        assert_allclose(scores(named, NEW[COLUMNS]), expected.predict(NEW), atol=1e-9)
    assert list(named.feature_names_in_) == COLUMNS
    assert named.results_.fairness.value == pytest.approx(expected.fairness.value)
    beside = clone(estimator).fit(DATA[PREDICTORS], y, sensitive_features=DATA[SENSITIVE])
    found = scores(beside, NEW[PREDICTORS], sensitive_features=NEW[SENSITIVE[::-1]])
    assert_allclose(found, expected.predict(NEW), atol=1e-9)
    if hasattr(estimator, "predict_proba"):
        assert_array_equal(named.predict(NEW[COLUMNS]), expected.predict(NEW, type="class"))


@cases
def test_whole_weights_equal_repeated_rows(estimator, response, model, options):
    weights = np.random.default_rng(0).integers(0, 4, len(DATA))
    estimator = clone(estimator).set_params(sensitive=SENSITIVE)
    repeated = DATA.loc[DATA.index.repeat(weights)]
    expected = scores(clone(estimator).fit(repeated[COLUMNS], repeated[response]), NEW[COLUMNS])
    estimator.fit(DATA[COLUMNS], DATA[response], sample_weight=weights)
    assert_allclose(scores(estimator, NEW[COLUMNS]), expected, atol=1e-6)


def test_no_bound_equals_scikit_learns_own_models():
    X = DATA[["age", *NUMERIC]].to_numpy()
    ours = fair.FairRidgeRegressor(sensitive=0, r=1).fit(X, DATA.y)
    assert_allclose(ours.predict(X), LinearRegression().fit(X, DATA.y).predict(X), atol=1e-9)
    ours = fair.FairRidgeClassifier(sensitive=0, r=1).fit(X, DATA.grade)
    theirs = LogisticRegression(C=1e12, tol=1e-12, max_iter=1000).fit(X, DATA.grade)
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda frame: frame.to_numpy(), id="objects"),
        pytest.param(lambda frame: frame.to_numpy().tolist(), id="lists"),
        pytest.param(pl.from_pandas, id="polars"),
        pytest.param(lambda frame: frame.set_axis(frame.index[::-1] + 7), id="other index"),
    ],
)
def test_other_containers_are_matched_by_position(convert):
    expected = pf.frrm("y ~ x1 + x2 + region", DATA, sensitive=SENSITIVE, r=0.05).predict(NEW)
    inside = fair.FairRidgeRegressor(sensitive=[1, 4]).fit(convert(DATA[COLUMNS]), DATA.y)
    assert_allclose(inside.predict(convert(NEW[COLUMNS])), expected)
    beside = fair.FairRidgeRegressor()
    beside.fit(DATA[PREDICTORS], DATA.y, sensitive_features=convert(DATA[SENSITIVE]))
    found = beside.predict(NEW[PREDICTORS], sensitive_features=convert(NEW[SENSITIVE]))
    assert_allclose(found, expected)


@pytest.mark.parametrize(
    "convert",
    [list, np.array, pd.Categorical, pd.Series, pl.Series, lambda values: {"sex": values}],
)
def test_one_attribute_in_any_container(convert):
    expected = pf.frrm("y ~ x1 + x2", DATA, sensitive="sex", r=0.01).predict(NEW)
    estimator = fair.FairRidgeRegressor(r=0.01)
    estimator.fit(DATA[NUMERIC], DATA.y, sensitive_features=convert(DATA.sex.tolist()))
    assert_allclose(estimator.predict(NEW[NUMERIC], sensitive_features=NEW.sex), expected)


def test_terms_odd_names_and_a_response_named_like_a_column():
    X = DATA[["x1", "x2", "age"]].assign(code=DATA.region.factorize()[0])
    X.columns = ["y", "net pay ($)", "age", "code"]
    estimator = fair.FairRidgeRegressor(sensitive=["C(code)", "age"]).fit(X, DATA.y)
    expected = pf.frrm(
        "y ~ x1 + x2", DATA.assign(code=X.code), sensitive=["C(code)", "age"], r=0.05
    )
    assert_allclose(estimator.results_.params, expected.params)


@pytest.mark.parametrize("name", ["y", "sample_weight", "sensitive_features"])
@pytest.mark.parametrize("index", [DATA.index, DATA.index // 2])
def test_the_same_labels_in_another_order_are_refused(name, index):
    rows = DATA.set_axis(index)
    given = {"y": rows.y, "sample_weight": rows.time, "sensitive_features": rows[SENSITIVE]}
    fitted = fair.FairRidgeRegressor().fit(rows[NUMERIC], **given)
    shuffled = given | {name: given[name].sample(frac=1, random_state=0)}
    for X in (rows[NUMERIC], rows[NUMERIC].to_numpy()):
        for call in (clone(fitted).fit, fitted.score):
            with pytest.raises(pf.InputError, match="in another order"):
                call(X, **shuffled)
    with pytest.raises(pf.InputError, match="labels of X in another order"):
        fitted.predict(rows[NUMERIC], sensitive_features={"sex": rows.sex[::-1], "age": rows.age})


def test_a_term_may_say_how_to_read_an_attribute_beside_x():
    codes = pd.Series(DATA.region.factorize()[0], name="code")
    estimator = fair.FairRidgeRegressor(sensitive="C(code)")
    estimator.fit(DATA[NUMERIC], DATA.y, sensitive_features=codes)
    expected = pf.frrm("y ~ x1 + x2", DATA, sensitive="region", r=0.05).predict()
    assert_allclose(estimator.predict(DATA[NUMERIC], sensitive_features=codes), expected)


def test_a_penalty_overrides_r():
    estimator = fair.FairRidgeRegressor(sensitive=SENSITIVE, lambda_r=2.0)
    assert estimator.fit(DATA[COLUMNS], DATA.y).results_.lambda_r == 2.0


def test_a_kernel_regression_of_zeros_and_ones_is_not_clipped():
    estimator = fair.FacilRegressor(sensitive="age", kernel="linear", lambda_=0, r=1)
    estimator.fit(DATA[["age", *NUMERIC]], DATA.event)
    expected = LinearRegression().fit(DATA[NUMERIC], DATA.event).predict(DATA[NUMERIC])
    assert expected.min() < 0
    assert_allclose(estimator.predict(DATA[["age", *NUMERIC]]), expected, atol=1e-9)


def test_a_search_over_a_pipeline_finds_columns_by_name():
    scale = make_column_transformer(
        (StandardScaler(), NUMERIC), remainder="passthrough", verbose_feature_names_out=False
    ).set_output(transform="pandas")
    pipeline = make_pipeline(scale, fair.FairRidgeClassifier(sensitive=SENSITIVE))
    grid = {"fairridgeclassifier__r": [0.0, 0.5], "fairridgeclassifier__lambda_": [0.0, 10.0]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3, error_score="raise")
    search.fit(DATA[COLUMNS], DATA.event)
    assert search.best_params_ == {"fairridgeclassifier__r": 0.5, "fairridgeclassifier__lambda_": 0}
    assert search.best_estimator_[-1].results_.fairness.value <= 0.5 + 1e-9


@pytest.mark.skipif(
    sklearn.__version__.startswith(("1.6.", "1.7.")),
    reason="these versions cannot route weights to a pipeline's score, whatever its estimator",
)
def test_routing_gives_each_fold_its_own_attributes_and_weights(routing):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(DATA))
    expected = []
    for train, test in KFold(3).split(DATA):
        fit = pf.frrm(
            "y ~ x1 + x2", DATA.iloc[train], sensitive=SENSITIVE, r=0.05, weights=weights[train]
        )
        predicted = fit.predict(DATA.iloc[test])
        expected.append(r2_score(DATA.y.iloc[test], predicted, sample_weight=weights[test]))
    estimator = fair.FairRidgeRegressor().set_fit_request(sample_weight=True)
    estimator.set_score_request(sample_weight=True)
    pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), estimator)
    metadata = {"sensitive_features": DATA[SENSITIVE], "sample_weight": weights}
    found = cross_val_score(pipeline, DATA[NUMERIC], DATA.y, cv=KFold(3), params=metadata)
    assert_allclose(found, expected)
    search = GridSearchCV(pipeline, {"fairridgeregressor__r": [0.0, 0.05]}, cv=KFold(3))
    search.fit(DATA[NUMERIC], DATA.y, **metadata)
    assert search.best_score_ == pytest.approx(np.mean(expected))


@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "predict_log_proba", "decision_function"]
)
def test_a_pipeline_routes_the_attributes_with_no_request(routing, method):
    X, y, S = DATA[NUMERIC], DATA.event, DATA[SENSITIVE]
    pipeline = make_pipeline(StandardScaler(), fair.FairRidgeClassifier())
    pipeline.fit(X, y, sensitive_features=S)
    alone = fair.FairRidgeClassifier().fit(X, y, sensitive_features=S)
    found, expected = (getattr(e, method)(X, sensitive_features=S) for e in (pipeline, alone))
    assert_allclose(found, expected, atol=1e-7)
    assert pipeline.score(X, y, sensitive_features=S) == alone.score(X, y, sensitive_features=S)


def test_only_models_that_use_the_attributes_ask_for_them():
    X, y, S = DATA[NUMERIC], DATA.y, DATA[SENSITIVE]
    blind = fair.ZafarRegressor(r=0.3).fit(X, y, sensitive_features=S)
    assert_array_equal(blind.predict(X), blind.predict(X, sensitive_features=S))
    aware = fair.FairRidgeRegressor().fit(X, y, sensitive_features=S)
    with pytest.raises(pf.InputError, match="needs them to predict"):
        aware.predict(X)
    with pytest.raises(pf.InputError, match="fitted with 'age', 'sex'"):
        aware.predict(X, sensitive_features=DATA[["age", "region"]])
    with pytest.raises(pf.InputError, match=r"missing values \(NaN\) in 'x1'"):
        aware.predict(X.assign(x1=X.x1.shift()), sensitive_features=S)


@pytest.mark.parametrize(
    ("sensitive", "X", "beside", "message"),
    [
        (None, DATA[NUMERIC], None, "needs the sensitive attributes"),
        ("sex", DATA[NUMERIC].to_numpy(), None, "X has no column names"),
        ("Sex", DATA[COLUMNS], None, "Did you mean 'sex'"),
        ([5], DATA[COLUMNS], None, "position 5"),
        ([True, False], DATA[NUMERIC], None, "names or positions"),
        (None, DATA[COLUMNS], DATA.sex, "in both X and sensitive_features"),
        (None, DATA[NUMERIC], DATA.sex[:5], "has 5 rows but X has 240"),
        (None, DATA[NUMERIC], "sex", "must hold the attributes' values"),
        (None, DATA[NUMERIC], DATA.sex.shift(), "missing"),
    ],
)
def test_a_bad_call_is_refused_and_leaves_no_model(sensitive, X, beside, message):
    estimator = fair.FairRidgeRegressor(sensitive=SENSITIVE).fit(DATA[COLUMNS], DATA.y)
    with pytest.raises(pf.InputError, match=message):
        estimator.set_params(sensitive=sensitive).fit(X, DATA.y, sensitive_features=beside)
    with pytest.raises(NotFittedError):
        estimator.predict(X)


def test_integer_codes_for_groups_are_refused_with_advice_that_works():
    codes = pd.Series(DATA.region.factorize()[0], name="race")
    X = DATA[NUMERIC].assign(proxy=(codes == 1) + DATA.x2**2 / 9)
    y = DATA.y + 9 * X.proxy
    with pytest.raises(pf.InputError, match=r"write 'C\(race\)' in sensitive"):
        fair.FairRidgeRegressor().fit(X, y, sensitive_features=codes)
    found = fair.FairRidgeRegressor(sensitive="C(race)").fit(X, y, sensitive_features=codes)
    scores = pd.Series(found.predict(X, sensitive_features=codes))
    assert scores.groupby(codes).transform("mean").var() / scores.var() < 0.051


@pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")
@pytest.mark.parametrize("kind", [fair.FairRidgeRegressor, fair.NclmRegressor])
def test_a_wild_row_is_set_aside_and_still_scored(kind):
    X, y = DATA[COLUMNS].copy(), DATA.y.copy()
    X.loc[7, "x1"], y[7] = 9999, 7000
    model = kind(sensitive=SENSITIVE).fit(X, y)
    assert model.results_.set_aside.index.tolist() == [7]
    assert np.isfinite(model.predict(X)).all()
    expected = kind(sensitive=SENSITIVE).fit(X.drop(7), y.drop(7)).predict(NEW[COLUMNS])
    assert_allclose(model.predict(NEW[COLUMNS]), expected)
    assert model.set_params(outliers="keep").fit(X, y).results_.set_aside.empty


@pytest.mark.parametrize("kind", [fair.FairRidgeRegressor, fair.ZafarRegressor])
@pytest.mark.parametrize("family", ["binomial", "probit", "cox"])
def test_a_regressor_refuses_a_family_of_other_responses(kind, family):
    with pytest.raises(pf.InputError, match="family of numbers"):
        kind(sensitive=SENSITIVE, family=family).fit(DATA[COLUMNS], DATA.event)


def test_a_registered_model_becomes_an_estimator_in_one_line():
    class Ridge(FairRegressor, model="frrm", lambda_=0.5): ...

    expected = pf.frrm("y ~ x1 + x2 + region", DATA, sensitive=SENSITIVE, r=0.05, lambda_=0.5)
    found = clone(Ridge(sensitive=SENSITIVE)).fit(DATA[COLUMNS], DATA.y)
    assert_allclose(found.predict(NEW[COLUMNS]), expected.predict(NEW))
    with pytest.raises(TypeError, match="kernel"):
        Ridge(kernel="rbf")


def test_scikit_learn_is_loaded_only_on_demand(pytestconfig):
    code = (
        "import sys, pyfairml; pyfairml.frrm; assert 'sklearn' not in sys.modules; "
        "import pyfairml.sklearn; pyfairml.sklearn.FairRidgeRegressor()"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=pytestconfig.rootpath)


@pytest.mark.parametrize(
    "options",
    [
        {"r": 0.02},
        {"min_ratio": 0.9, "rate": 0.7, "positive": "no"},
        {"r": 0.1, "threshold": 0.3, "positive": "yes", "aware": True},
    ],
)
def test_rate_logit_decides_by_its_own_threshold(options):
    data = DATA.assign(event=DATA.event.map({0: "no", 1: "yes"}))
    expected = pf.rate_logit("event ~ x1 + x2", data, sensitive="sex", **options)
    X = data[[*NUMERIC, "sex"]]
    model = fair.RateLogitClassifier(sensitive="sex", **options).fit(X, data.event)
    assert_array_equal(model.predict(X), expected.predict(data, "class"))
    assert_allclose(model.predict_proba(X)[:, 1], expected.predict(data))
    assert_array_equal(model.decision_function(X) > 0, model.predict(X) == "yes")


@pytest.mark.parametrize("kind", [fair.FairRidgeClassifier, fair.ZafarClassifier])
@pytest.mark.parametrize("family", ["Binomial(CLogLog())", "Binomial(LogLog())", "probit"])
def test_the_decision_function_changes_sign_at_a_half_under_any_link(kind, family):
    model = kind(sensitive=SENSITIVE, family=family, r=0.3).fit(DATA[COLUMNS], DATA.event)
    likelier = model.predict_proba(DATA[COLUMNS]).argmax(axis=1)
    assert_array_equal(model.predict(DATA[COLUMNS]), likelier)
    assert_array_equal(model.decision_function(DATA[COLUMNS]) > 0, likelier)
