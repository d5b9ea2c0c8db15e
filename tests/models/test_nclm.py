"""nclm's closed form against a general solver."""

import cvxpy as cp
import numpy as np
import pytest

import pyfairml as pf
from tests.constrained_data import fit, problem

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")


def sample(z):
    return np.cov(z, rowvar=False)


def shrunk(z):
    return 0.7 * sample(z) + 0.5 * np.eye(z.shape[1])


def general_solver(y, S, X, r, lambda_, covfun):
    """The fitted values, and the share that the bound applies to."""
    n, design = len(y), np.column_stack([np.ones(len(y)), S])
    blocks = [S, X - design @ np.linalg.lstsq(design, X)[0]]
    blocks = [(z - z.mean(axis=0)) / z.std(axis=0, ddof=1) for z in blocks]
    alpha, beta = coefs = [cp.Variable(z.shape[1]) for z in blocks]
    of_s, of_u = (
        cp.quad_form(b, covfun(z) + lambda_ / n * np.eye(z.shape[1]))
        for z, b in zip(blocks, coefs, strict=True)
    )
    eta = blocks[0] @ alpha + blocks[1] @ beta
    objective = cp.maximum(of_s + of_u, of_s / r) - 2 * y @ eta / n
    cp.Problem(cp.Minimize(objective)).solve(solver="CLARABEL")
    return y.mean() + eta.value, of_s.value / (of_s.value + of_u.value)


@pytest.mark.parametrize("r", [0.01, 0.2, 0.6, 1])
@pytest.mark.parametrize("lambda_", [0, 40])
@pytest.mark.parametrize("covfun", [None, shrunk])
def test_equals_a_general_solver(r, lambda_, covfun):
    for seed, kind in enumerate(["plain", "plain", "more constraints"]):
        y, S, X = problem(seed, kind=kind)
        result = fit("nclm", y, S, X, r=r, lambda_=lambda_, covfun=covfun)
        eta, value = general_solver(y, S, X, r, lambda_, covfun or sample)
        assert result.fittedvalues.to_numpy() == pytest.approx(eta, abs=1e-3)
        assert result.fairness.value == pytest.approx(value, abs=1e-4)
        assert result.fairness.value <= r + 1e-9


def test_the_sample_value_stands_beside_a_regularised_one():
    y, S, X = problem(0)
    assert "sample_value" not in fit("nclm", y, S, X, r=0.1).fairness.components
    result = fit("nclm", y, S, X, r=0.1, lambda_=200)
    of_s = np.var(S @ result.sensitive_params.to_numpy()) / np.var(result.fittedvalues)
    assert result.fairness.value == pytest.approx(0.1) != of_s
    assert result.fairness.components["sample_value"] == pytest.approx(of_s)
    assert "sample_value" in str(result.summary())


def test_a_sample_value_above_the_bound_warns():
    y, S, X = problem(0, kind="more constraints")
    with pytest.warns(pf.FairModelWarning, match="exceeds r"):
        result = fit("nclm", y, S, X, r=0.1, covfun=lambda z: sample(z) / z.shape[1])
    assert result.fairness.components["sample_value"] > 0.2


@pytest.mark.parametrize("covfun", [sample, np.cov])
def test_the_sample_covariance_as_covfun_is_the_default(covfun):
    y, S, X = problem(3)
    counts = np.random.default_rng(0).integers(1, 4, len(y))
    expected = fit("nclm", y, S[:, :1], X, r=0.05, weights=counts).params
    found = fit("nclm", y, S[:, :1], X, r=0.05, weights=counts, covfun=covfun).params
    assert found.to_numpy() == pytest.approx(expected.to_numpy())


@pytest.mark.parametrize(
    ("covfun", "message"),
    [
        ("shrunk", "must be a function"),
        (lambda z: np.cov(z), "shape"),
        (lambda z: "text", "a str"),
        (lambda z: sample(z) * np.nan, "missing or infinite"),
        (lambda z: np.triu(sample(z)), "not symmetric"),
        (lambda z: -sample(z), "not positive definite"),
    ],
)
def test_a_bad_covfun_is_named(covfun, message):
    with pytest.raises(pf.InputError, match=message):
        fit("nclm", *problem(0), r=0.1, covfun=covfun)


def test_covfun_refuses_fractional_weights():
    y, S, X = problem(0)
    with pytest.raises(pf.InputError, match="whole numbers"):
        fit("nclm", y, S, X, r=0.1, covfun=shrunk, weights=np.linspace(1, 2, len(y)))


def test_r_of_zero_leaves_beta_unconstrained():
    y, S, X = problem(0)
    none, free = (fit("nclm", y, S, X, r=r) for r in (0, 1))
    assert not none.sensitive_params.any()
    assert none.params["x0":].to_numpy() == pytest.approx(free.params["x0":].to_numpy())


def test_predictors_that_add_nothing_are_not_scaled_up():
    _, S, X = problem(0)
    with pytest.warns(pf.FairModelWarning, match="only a constant"):
        result = fit("nclm", S.sum(axis=1), S, X, r=0.3)
    assert np.ptp(result.fittedvalues) == 0 == result.fairness.value
