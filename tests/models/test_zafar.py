"""zlm and zlrm against a general solver, and the choice of c for a given r."""

import cvxpy as cp
import numpy as np
import pytest

import pyfairml as pf
from pyfairml.families import find_family
from pyfairml.models.zafar.estimator import Zafar
from tests.arrays import rows_of
from tests.constrained_data import KINDS, correlations, covariances, fit, problem
from tests.simulate import RESPONSES, simulate

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")
models = pytest.mark.parametrize("model", ["zlm", "zlrm"])


def eta_of(result):
    return result.linear_predictor.to_numpy()


def general_solver(model, y, S, X, c):
    beta = cp.Variable(X.shape[1])
    eta = cp.Variable() + X @ beta
    logistic = 2 * cp.sum(cp.logistic(eta) - cp.multiply(y, eta))
    loss = cp.sum_squares(y - eta) if model == "zlm" else logistic
    cross = (S - S.mean(axis=0)).T @ X / (len(y) - 1)
    program = cp.Problem(cp.Minimize(loss), [cp.abs(cross @ beta) <= c])
    return program.solve(solver="CLARABEL"), eta.value


@models
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0, 0.01, 0.4, 1.5])
def test_equals_a_general_solver(model, kind, share):
    for seed in range(2):
        y, S, X = problem(seed, model == "zlrm", kind)
        c = share * covariances(S, eta_of(fit(model, y, S, X, r=1))).max()
        result = fit(model, y, S, X, max_abs_cov=c)
        deviance, eta = general_solver(model, y, S, X, c)
        found = covariances(S, eta_of(result))
        assert result.deviance == pytest.approx(deviance, rel=1e-6)
        assert eta_of(result) == pytest.approx(eta, abs=2e-3)
        assert found.max() <= c + 1e-9
        assert result.fairness.value == pytest.approx(found.max(), abs=1e-10)
        assert result.fairness.active == (share < 1)


@models
@pytest.mark.parametrize("kind", KINDS)
def test_r_gives_the_largest_limit_that_meets_it(model, kind):
    family = find_family("gaussian" if model == "zlm" else "binomial")
    for seed in range(4 if model == "zlm" else 2):
        y, S, X = problem(seed, model == "zlrm", kind)
        rows = rows_of(y, S, X)

        def solved(rows=rows, S=S, **bound):
            found = Zafar(family=family, **bound).fit(rows)
            return found.settings["max_abs_cov"], correlations(
                S, rows.collect(found.link)[:, 0]
            ).max()

        top, free = solved(r=1)
        limits, curve = np.array([solved(max_abs_cov=c) for c in top * np.linspace(1, 0.02, 25)]).T
        dips = curve[:-1][np.diff(curve) > 1e-6]
        for r in [1e-6, 0.3 * free, 0.9 * free, *(1.0005 * dips[:1])]:
            c, reached = solved(r=r)
            assert reached <= r + 1e-9
            assert c >= limits[curve <= r].max(initial=0) * (1 - 1e-9)
            if 0 < c < top:
                assert reached == pytest.approx(r, abs=1e-9)
                assert solved(max_abs_cov=c)[1] == pytest.approx(r, abs=1e-8)


def dipping(binary):
    """As c falls, the correlation with s0 falls, and that with s1, of a small sd, rises."""
    rng = np.random.default_rng(5)
    S = rng.normal(size=(2000, 2))
    X = np.column_stack([S + 0.3 * rng.normal(size=S.shape), rng.normal(size=2000)])
    eta = X @ [1.5, 0.8, 0.4]
    y = eta + (rng.logistic(size=2000) if binary else rng.normal(size=2000))
    return (y > 0) * 1.0 if binary else y, S * [10, 1], X


@models
def test_of_several_roots_the_one_that_fits_best_is_returned(model):
    data = dipping(model == "zlrm")
    limits = fit(model, *data, r=1).max_abs_cov * np.geomspace(1, 0.005, 50)
    etas = [eta_of(fit(model, *data, max_abs_cov=c)) for c in limits]
    curve = np.array([correlations(data[1], eta).max() for eta in etas])
    bottom = np.flatnonzero(np.diff(curve) > 0)[0]
    assert np.count_nonzero(np.diff(curve > 1.001 * curve[bottom])) == 3
    assert fit(model, *data, r=1.001 * curve[bottom]).max_abs_cov >= limits[bottom]
    assert fit(model, *data, r=0.9 * curve[bottom]).max_abs_cov < limits[bottom] / 5


@models
@pytest.mark.parametrize("bound", [{"r": 0.01}, {"r": 0}, {"max_abs_cov": 0}])
def test_where_only_a_constant_meets_the_bound(model, bound):
    y, S, X = problem(0, model == "zlrm")
    with pytest.warns(pf.FairModelWarning, match="Only a constant"):
        result = fit(model, y, S, X[:, :1], **bound)
    assert result.params["x0"] == 0 and result.fairness.value == 0
    assert result.fittedvalues.to_numpy() == pytest.approx(y.mean())


@models
def test_r_of_zero_keeps_the_uncorrelated_combination(model):
    y, S, X = problem(1, model == "zlrm")
    result = fit(model, y, S, X, r=0)
    assert result.deviance == pytest.approx(general_solver(model, y, S, X, 0)[0], rel=1e-6)
    assert correlations(S, eta_of(result)).max() < 1e-12 < eta_of(result).std()


@models
@pytest.mark.parametrize("r", [0.01, 0.2])
def test_sensitive_columns_of_very_different_scales(model, r):
    y, S, X = dipping(model == "zlrm")
    S = S * [1e6, 1e-6]
    assert correlations(S, eta_of(fit(model, y, S, X, r=r))).max() == pytest.approx(r, abs=1e-9)


@models
def test_a_column_with_no_covariance_constrains_nothing(model):
    y, S, X = problem(2, model == "zlrm")
    design = np.column_stack([np.ones(len(y)), X])
    noise = np.random.default_rng(0).normal(size=len(y))
    orthogonal = noise - design @ np.linalg.lstsq(design, noise)[0]
    for bound in ({"max_abs_cov": 0}, {"r": 0.1}):
        both = fit(model, y, np.column_stack([S, orthogonal]), X, **bound)
        assert eta_of(both) == pytest.approx(eta_of(fit(model, y, S, X, **bound)), abs=1e-8)
    alone = fit(model, y, orthogonal[:, None], X, r=0)
    assert eta_of(alone) == pytest.approx(eta_of(fit(model, y, S, X, r=1)), abs=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma", "cox"])
def test_zglm_with_a_ridge_and_an_offset_equals_a_general_solver(family):
    table, ridge, c = simulate(150).assign(known=lambda t: np.sin(t.index) / 2), 0.05, 0.03
    table = table.assign(amount=table.time, time=table.time.rank())
    response = {**RESPONSES, "gamma": "amount"}[family]
    options = {"family": family, "lambda_": ridge, "offset": "known", "max_abs_cov": c}
    result = pf.zglm(f"{response} ~ x1 + x2", table, sensitive="age", **options)
    X, beta = table[["x1", "x2"]].to_numpy(), cp.Variable(2)
    eta = cp.Variable() + X @ beta + table.known.to_numpy()
    if family == "cox":
        events = np.flatnonzero(table.status)
        at_risk = [np.flatnonzero(table.time >= table.time[i]) for i in events]
        loss = sum(cp.log_sum_exp(eta[rows]) for rows in at_risk) - cp.sum(eta[events])
    elif family == "gaussian":
        loss, ridge = (
            cp.sum_squares(table.y.to_numpy() - eta) / 2,
            ridge / (table.y - table.known).std(ddof=0),
        )
    else:
        y = table[response].to_numpy()
        losses = {
            "binomial": cp.logistic(eta) - cp.multiply(y, eta),
            "poisson": cp.exp(eta) - cp.multiply(y, eta),
            "gamma": cp.multiply(np.abs(y), cp.exp(-eta)) + eta,
        }
        loss = cp.sum(losses[family])
    objective = loss / len(X) + ridge / 2 * cp.sum_squares(cp.multiply(X.std(axis=0), beta))
    limit = cp.abs(np.cov(table.age, X.T)[0, 1:] @ beta) <= c
    cp.Problem(cp.Minimize(objective), [limit]).solve(solver="CLARABEL")
    assert result.fairness.active
    assert result.params[["x1", "x2"]].to_numpy() == pytest.approx(beta.value, abs=2e-4)


def test_zglm_refuses_a_family_with_several_predictors():
    with pytest.raises(pf.InputError, match=r"one linear predictor.*fgrrm"):
        pf.zglm("grade ~ x1", simulate(), sensitive="age", r=0.1, family="multinomial")
