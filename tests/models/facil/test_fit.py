from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer

from pyfairml import FairModelWarning
from pyfairml.models.facil import estimator
from pyfairml.models.facil.estimator import Facil, GaussianEO
from pyfairml.models.facil.kernels import KERNELS
from pyfairml.rows.rows import Rows
from tests.arrays import rows_of
from tests.kernel_data import PREDICTORS, SENSITIVE, curved, fit, penalty_matrix, standardised

DATA, NEW = curved(), curved(12, seed=1)
X, S, X_NEW = (standardised(DATA, *more) for more in ([PREDICTORS], [SENSITIVE], [PREDICTORS, NEW]))
N = len(DATA)
FORMS = [{}, {"kernel": "linear"}, {"landmarks": 25}]


def same(first, second, atol=1e-8):
    np.testing.assert_allclose(first.predict(NEW, "link"), second.predict(NEW, "link"), atol=atol)


def test_without_a_penalty_it_is_kernel_ridge_regression():
    centre = KernelCenterer().fit(rbf_kernel(X, gamma=1 / 8))
    ridge = KernelRidge(alpha=N * 0.01, kernel="precomputed")
    ridge.fit(centre.transform(rbf_kernel(X, gamma=1 / 8)), DATA.y - DATA.y.mean())
    expected = DATA.y.mean() + ridge.predict(centre.transform(rbf_kernel(X_NEW, X, gamma=1 / 8)))
    for bound in ({"mu": 0}, {"r": 1}):
        result = fit(DATA, lambda_=0.01, length_scale=2, **bound)
        np.testing.assert_allclose(result.predict(NEW[PREDICTORS]), expected, atol=1e-10)
        assert (result.mu, result.fairness.value, result.fairness.active) == (0, 1, False)


@pytest.mark.parametrize("sensitive_kernel", ["linear", "rbf"])
@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize("definition", ["dp", "eo"])
def test_it_minimises_the_stated_objective(definition, normalised, sensitive_kernel):
    y, K = DATA.y.to_numpy(), KernelCenterer().fit_transform(rbf_kernel(X, gamma=0.5))
    L = S @ S.T if sensitive_kernel == "linear" else rbf_kernel(S, gamma=0.5)
    P = penalty_matrix(L, y, definition, normalised)
    values, vectors = np.linalg.eigh(K)
    root = vectors * np.sqrt(np.maximum(values, 0))

    def objective(theta):
        b, omega = theta[0], theta[1:]
        f = root @ omega
        error = y - b - f
        slope = root.T @ (7 * P @ f - error / N) + 0.02 * omega
        value = error @ error / N + 0.02 * omega @ omega + 7 * f @ P @ f
        return value, 2 * np.append(-error.mean(), slope)

    best = minimize(objective, np.zeros(N + 1), jac=True, method="BFGS", tol=1e-10).x
    f = root @ best[1:]
    result = fit(
        DATA, mu=7, lambda_=0.02, length_scale=1, definition=definition, normalised=normalised,
        sensitive_kernel=sensitive_kernel, sensitive_length_scale=1,
    )  # fmt: skip
    np.testing.assert_allclose(result.fittedvalues, best[0] + f, atol=1e-6)
    assert result.fairness.components["penalty"] == pytest.approx(f @ P @ f, rel=1e-5)
    hat = K @ np.linalg.inv(K + N * 0.02 * np.eye(N) + N * 7 * P @ K)
    assert result.df_model == pytest.approx(np.trace(hat))


@pytest.mark.parametrize("response", ["y", "y + y2", "event", "grade"])
@pytest.mark.parametrize("bound", [{"r": 0.2}, {"r": 0}, {"mu": 4}])
def test_the_linear_kernels_dual_equals_its_primal(response, bound):
    primal = fit(DATA, response, kernel="linear", weights="w", **bound)
    dual = fit(DATA, response, kernel=lambda a, b: a @ b.T, weights="w", **bound)
    same(primal, dual)
    assert (dual.mu, dual.lambda_) == pytest.approx((primal.mu, primal.lambda_))
    assert dual.df_model == pytest.approx(primal.df_model)
    by_hand = np.column_stack([np.ones(12), NEW[PREDICTORS]]) @ primal.params.to_numpy()
    np.testing.assert_allclose(by_hand, primal.predict(NEW, "link"), atol=1e-10)


@pytest.mark.parametrize("kernel", ["rbf", "matern12", "polynomial"])
@pytest.mark.parametrize("aware", [False, True])
def test_every_row_as_a_landmark_gives_the_exact_fit(kernel, aware):
    options = {"r": 0.1, "kernel": kernel, "aware": aware, "sensitive_kernel": "matern"}
    exact = fit(DATA, **options)
    same(exact, fit(DATA, landmarks=N, **options), atol=1e-6)
    same(exact, fit(DATA, landmarks=range(N), **options), atol=1e-6)


def test_an_aware_kernel_is_the_stated_product():
    def kernel(x, s):
        return rbf_kernel(x, X, gamma=0.5) * (1 + s @ S.T)

    centre, y = KernelCenterer().fit(kernel(X, S)), DATA.y - DATA.y.mean()
    K, P = centre.transform(kernel(X, S)), penalty_matrix(S @ S.T, y, "eo", False)
    alpha = np.linalg.solve(K + N * 0.01 * np.eye(N) + N * 5 * P @ K, y)
    expected = centre.transform(kernel(X_NEW, standardised(DATA, SENSITIVE, NEW))) @ alpha
    result = fit(DATA, aware=True, mu=5, lambda_=0.01, length_scale=1)
    np.testing.assert_allclose(result.predict(NEW), DATA.y.mean() + expected, atol=1e-9)


def test_the_fully_normalised_penalty_is_on_the_coefficients():
    def root(cov):
        values, vectors = np.linalg.eigh(cov)
        return vectors / np.sqrt(values) @ vectors.T

    y = DATA[["y"]].to_numpy() - DATA.y.mean()
    V = root(S.T @ S / N) @ (S.T @ X - S.T @ y @ y.T @ X / (y.T @ y)) / N @ root(X.T @ X / N)
    omega = np.linalg.solve(X.T @ X / N + 0.01 * np.eye(3) + 5 * V.T @ V, X.T @ y / N)[:, 0]
    result = fit(DATA, kernel="linear", normalised="full", mu=5, lambda_=0.01)
    np.testing.assert_allclose(result.predict(NEW), DATA.y.mean() + X_NEW @ omega, atol=1e-10)
    assert result.unfairness(DATA).value == pytest.approx(result.fairness.value)


@given(
    seed=st.integers(0, 1000),
    r=st.floats(1e-6, 1),
    form=st.sampled_from([*FORMS, {"aware": True}, {"kernel": "quadratic"}]),
    definition=st.sampled_from(["dp", "eo"]),
    normalised=st.booleans(),
    sensitive_kernel=st.sampled_from(["linear", "rbf", "matern12"]),
    response=st.sampled_from(["y", "y + y2", "event", "grade"]),
)
def test_the_bound_holds_for_the_predictions(seed, r, form, response, **measure):
    data = curved(50, seed)
    result = fit(data, response, r=r, **form, **measure)
    assert result.fairness.value <= r
    assert result.unfairness(data).value == pytest.approx(r, rel=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_no_dependence_is_the_exact_limit(form):
    result = fit(DATA, r=0, definition="dp", **form)
    assert result.mu == np.inf
    np.testing.assert_allclose(S.T @ result.fittedvalues / N, 0, atol=1e-10)
    same(result, fit(DATA, mu=1e12, definition="dp", **form))


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "linear", "sensitive_kernel": "rbf"},
        {"landmarks": 2},
        {"sensitive_kernel": "matern12", "length_scale": 0.5, "definition": "dp"},
    ],
)
def test_says_when_only_a_constant_is_left(options):
    with pytest.warns(FairModelWarning, match="the model is a constant"):
        result = fit(DATA, r=0, **options)
    np.testing.assert_allclose(result.predict(NEW), DATA.y.mean(), atol=1e-6)


def test_says_when_the_limit_is_met_only_to_rounding():
    with pytest.warns(FairModelWarning, match="each distinct value"):
        result = fit(DATA, r=0, sensitive_kernel="rbf")
    assert result.unfairness(DATA).value < 1e-9


@pytest.mark.parametrize("form", FORMS)
def test_a_response_that_determines_s_leaves_nothing_to_bound(form):
    data = DATA.assign(s1=DATA.grade == "a", s2=DATA.grade == "b")
    result = fit(data, "grade", r=0.1, **form)
    assert (result.fairness.value, result.fairness.active) == (0, False)
    same(result, fit(data, "grade", r=1, **form))


@pytest.mark.parametrize(
    "form", [*FORMS, {"gp": True, "lambda_": 0.01}, {"sensitive_kernel": "rbf"}]
)
def test_whole_weights_equal_repeated_rows(form):
    repeated = fit(DATA.loc[DATA.index.repeat(DATA.w)], r=0.2, **form)
    counted = fit(DATA, r=0.2, weights="w", weight_type="frequency", **form)
    same(counted, repeated, atol=1e-5)
    assert (counted.llf, counted.df_resid) == pytest.approx((repeated.llf, repeated.df_resid), 1e-5)
    form = {**form, "lambda_": 0.01, "gp": False}
    same(
        fit(DATA, r=0.2, weights="w", **form),
        fit(DATA.loc[DATA.index.repeat(DATA.w)], r=0.2, **form),
    )


@pytest.mark.parametrize("form", FORMS)
def test_the_size_of_sampling_weights_does_not_matter(form):
    same(
        fit(DATA, r=0.2, weights=DATA.w * 1000, **form),
        fit(DATA, r=0.2, weights=DATA.w / 7, **form),
    )


@pytest.mark.parametrize("form", FORMS)
def test_row_order_and_units_change_nothing(form):
    def convert(data):
        return data.assign(x1=data.x1 * 1e12, x2=data.x2 + 1e6, s1=data.s1 / 12)

    moved = fit(convert(DATA).sample(frac=1, random_state=0), r=0.2, **form)
    expected = fit(DATA, r=0.2, **form).predict(NEW)
    np.testing.assert_allclose(moved.predict(convert(NEW)), expected, atol=1e-6)


class Spread(Rows):
    """Rows that, like those of a cluster, cannot be gathered."""

    in_memory = False
    to_arrays = collect = None


@pytest.mark.parametrize(
    "model",
    [
        Facil(r=0.2),
        Facil(r=0.2, landmarks=20, sensitive_kernel=KERNELS["rbf"]),
        Facil(r=0.2, landmarks=(0, 1, 30, 69)),
        Facil(r=0.2, kernel=KERNELS["linear"]),
        GaussianEO(),
    ],
)
def test_passes_alone_give_the_same_fit_however_the_rows_are_cut(model):
    rows = rows_of(DATA.y.to_numpy(), S, X)
    whole = rows.to_arrays()
    cut = Spread([whole.take(slice(*ends)) for ends in [(0, 1), (1, 31), (31, N)]], rows.layout)
    np.testing.assert_allclose(model.fit(cut).link(whole), model.fit(rows).link(whole), atol=1e-8)


@pytest.mark.parametrize(
    ("n", "options"),
    [
        (3000, {"landmarks": 250}),
        (3000, {"landmarks": 200, "sensitive_kernel": KERNELS["rbf"], "normalised": True}),
        (200, {"landmarks": 100, "gp": True, "length_scale": "ard"}),
    ],
)
def test_landmarks_that_nearly_span_one_another_do_not_magnify_the_cut(n, options):
    data, model = curved(n), Facil(r=0.2, **options)
    rows = rows_of(*(data[columns].to_numpy() for columns in ("y", SENSITIVE, PREDICTORS)))
    whole = rows.to_arrays()
    cut = Spread([whole.take(slice(*ends)) for ends in [(131, n), (0, 1), (1, 131)]], rows.layout)
    found, expected = (model.fit(each).link(whole) for each in (cut, rows))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)


def test_a_path_equals_separate_fits():
    rows, model, grid = rows_of(DATA.y.to_numpy(), S, X), Facil(mu=1.0), [1, 0.3, 0]
    fits, whole = list(model.path(rows, grid)), rows.to_arrays()
    separate = np.hstack([replace(model, r=r, mu=None).fit(rows).link(whole) for r in grid])
    np.testing.assert_allclose(fits[0].along(fits)(whole), separate, atol=1e-12)


def test_landmarks_are_the_default_for_many_rows(monkeypatch):
    monkeypatch.setattr(estimator, "MOST_EXACT_ROWS", 50)
    monkeypatch.setattr(estimator, "DEFAULT_LANDMARKS", 20)
    automatic = fit(DATA, r=0.2)
    same(automatic, fit(DATA, r=0.2, landmarks=20))
    assert "landmarks: 20" in " ".join(str(automatic.summary()).split())
    same(*(fit(DATA, r=0.2, landmarks=m, lambda_=0.01) for m in (False, N)), atol=1e-6)


def test_class_scores_give_probabilities_that_are_never_0_or_1():
    wide = pd.concat([NEW, NEW.assign(x1=4 * NEW.x1), NEW.assign(x1=1e4)], ignore_index=True)
    result = fit(DATA, "grade", r=0.5, kernel="linear")
    link, shares = result.predict(wide, "link"), result.predict(wide)
    assert link.min(axis=None) < 0 and list(link.columns) == ["a", "b", "c"]
    assert 0 < shares.min(axis=None) < shares.max(axis=None) < 1
    clipped = link.clip(0, 1)
    pd.testing.assert_frame_equal(shares, clipped.div(clipped.sum(axis=1), axis=0), atol=0.01)
    assert list(result.predict(wide, "class")) == list(link.idxmax(axis=1))
    binary = fit(DATA, "event", r=0.5, kernel="linear")
    score, share = binary.predict(wide, "link"), binary.predict(wide)
    assert score.min() < 0 < share.min() < share.max() < 1 < score.max()
    np.testing.assert_allclose(share, score.clip(0, 1), atol=0.005)
    np.testing.assert_array_equal(share.rank(), score.rank())
    for fitted in (result, binary):
        furthest = fitted.predict(NEW[:2].assign(x1=[-1e30, 1e30]))
        assert ((furthest > 0) & (furthest < 1)).all(axis=None)
    assert list(binary.predict(wide, "class")) == list(np.where(score > 0.5, "yes", "no"))


def test_several_responses_have_their_own_residuals():
    result = fit(DATA, "y + y2", r=0.5)
    pd.testing.assert_frame_equal(result.resid, DATA[["y", "y2"]] - result.fittedvalues)


def test_without_a_ridge_the_linear_kernel_is_least_squares():
    with pytest.warns(FairModelWarning, match="'x3': collinear"):
        result = fit(DATA.assign(x3=DATA.x1 - DATA.x2), kernel="linear", r=1, lambda_=0)
    ols = LinearRegression().fit(DATA[["x1", "x2"]], DATA.y)
    np.testing.assert_allclose(result.params, [ols.intercept_, *ols.coef_, np.nan])
    assert result.df_model == 2


@pytest.mark.parametrize("r", [1, 0.1])
def test_the_defaults_beat_the_linear_model_on_curved_data(r):
    train, test = curved(400, seed=2), curved(1000, seed=3)
    rbf, linear = (
        ((fit(train, r=r, kernel=kernel).predict(test) - test.y) ** 2).mean()
        for kernel in ("rbf", "linear")
    )
    assert rbf < 0.4 * linear
