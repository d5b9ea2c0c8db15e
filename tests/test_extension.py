"""A new family, definition or model is one class and one line of registration.

Each is defined here, and then put through all that a built-in one can do.
"""

import shlex
from dataclasses import dataclass

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import pyfairml as pf
from pyfairml.api.common import MODELS, fit_model, fitting_function
from pyfairml.cli import main
from pyfairml.fairness.base import Definition
from pyfairml.fairness.registry import DEFINITIONS
from pyfairml.fairness.value import Fairness
from pyfairml.families import FAMILIES
from pyfairml.families.gaussian import Gaussian
from pyfairml.families.pointwise import Pointwise
from pyfairml.inference.estimator import Coefficients, Estimator, LinearFit
from pyfairml.responses import POSITIVE, Numeric
from pyfairml.rows.block import Linear
from pyfairml.rows.moments import moments
from tests.figures import close_figures  # noqa: F401
from tests.simulate import simulate

TABLE, NEW = simulate(300), simulate(200, seed=1)


@dataclass(frozen=True)
class Exponential(Pointwise):
    """Waiting times with mean exp(η)."""

    name = "exponential"
    link = "log"
    response = Numeric(support=POSITIVE)

    def terms(self, y, eta):
        ratio = y * np.exp(-eta)
        return 2 * (ratio - np.log(ratio) - 1)[:, 0], 1 - ratio, ratio

    def inverse_link(self, eta):
        return np.exp(eta)

    def link_of(self, mean):
        return np.log(mean)


class LargestEffect(Definition):
    """max_j Var(α_j S_j) / Var(η)."""

    name = "largest-effect"
    description = "the largest share of the variance that one sensitive column gives"

    def measure(self, theta):
        cov, theta = self.space.cov, theta[:, 0]
        each = (theta**2 * np.diag(cov))[self.basis.alpha]
        return Fairness(float(each.max() / (theta @ cov @ theta)), self.name)


@dataclass(frozen=True, kw_only=True)
class Screened(Estimator):
    """Least squares on the predictors that correlate with no sensitive column by more than r."""

    name = "screened"
    title = "Screened Regression"
    response = Numeric()
    description = "Predictors that correlate with a sensitive attribute are left out."

    def fit(self, rows, start=None):
        found, q = moments(rows, lambda block: block.y), rows.layout.q
        kept = q + np.flatnonzero(correlations(found.cov, q) <= self.r)
        coefs = np.zeros((len(found.mean), 1))
        coefs[0] = found.mean[-1]
        coefs[1 + kept, 0] = np.linalg.solve(found.cov[np.ix_(kept, kept)], found.cov[kept, -1])
        linear, at = Linear(found.mean[:-1], coefs), np.r_[0, 1 + q : len(coefs)]
        fairness = Fairness(worst(rows, linear), "worst-proxy", bound=self.r, active=self.r < 1)
        params = Coefficients(at, linear.uncentred()[at])
        return LinearFit(
            family=Gaussian(),
            fairness=fairness,
            needs_sensitive=False,
            linear=linear,
            params=params,
        )

    def unfairness(self, fit, rows):
        return Fairness(worst(rows, fit.linear), "worst-proxy", bound=self.r)


def correlations(cov, q):
    """Each predictor's largest correlation with S, from the covariance of [S, X, y]."""
    sd = np.sqrt(np.diag(cov))
    return np.abs(cov / np.outer(sd, sd))[:q, q:-1].max(axis=0)


def worst(rows, linear):
    used = linear.coefs[1 + rows.layout.q :, 0] != 0
    return float(correlations(moments(rows).cov, rows.layout.q)[used].max(initial=0))


def screened(formula, data=None, *, sensitive, r):
    """Screened regression."""
    return fit_model("screened", **locals())


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FAMILIES, "exponential", Exponential())
    monkeypatch.setitem(DEFINITIONS, "largest-effect", LargestEffect)
    fitting_function(Screened)(screened)
    # With no derivative, errors come from the bootstrap.
    monkeypatch.setattr("pyfairml.inference.bootstrap.DEFAULT_REPLICATES", 40)
    yield
    del MODELS["screened"]


#: The function, the response, a bound that binds, other arguments, and words of its own.
TOYS = {
    "family": (pf.fgrrm, "time", 0.02, {"family": "exponential"}, "exponential"),
    "definition": (pf.frrm, "y", 0.1, {"definition": "largest-effect"}, LargestEffect.description),
    "model": (screened, "y", 0.44, {}, Screened.description),
}
each_toy = pytest.mark.parametrize("toy", TOYS)


def call(toy):
    model, response, r, own, _ = TOYS[toy]
    return model, f"{response} ~ x1 + x2 + region", {"sensitive": ["age", "sex"], "r": r, **own}


def fit(toy, **changes):
    model, formula, arguments = call(toy)
    return model(formula, TABLE, **arguments | changes)


def test_with_no_bound_each_is_the_ordinary_regression():
    gamma, both = sm.families.Gamma(sm.families.links.Log()), "age + sex + x1 + x2 + region"
    right = {
        "family": smf.glm(f"time ~ {both}", TABLE, family=gamma).fit(tol=1e-12),
        "definition": smf.ols(f"y ~ {both}", TABLE).fit(),
        "model": smf.ols("y ~ x1 + x2 + region", TABLE).fit(),
    }
    for toy, found in right.items():
        assert_allclose(fit(toy, r=1).fittedvalues, found.fittedvalues, rtol=1e-5)


@each_toy
def test_the_bound_binds_and_the_model_survives_saving(toy, tmp_path):
    res = fit(toy)
    assert res.fairness.value <= TOYS[toy][2] + 1e-7 < fit(toy, r=1).fairness.value
    assert res.bse["x2"] > 0
    res.save(tmp_path / "toy.pfm")
    loaded = pf.load(tmp_path / "toy.pfm")
    assert str(loaded.summary()) == str(res.summary())
    assert_array_equal(loaded.predict(NEW), res.predict(NEW))
    assert loaded.unfairness(NEW).value == pytest.approx(res.unfairness(NEW).value)


@each_toy
def test_audit_and_report(toy, tmp_path):
    res = fit(toy)
    found = res.audit(NEW, by="sex", permutations=0).by_group
    means = found.query("model == 'fitted' and measure == 'mean_prediction'").set_index("group")
    assert_allclose(means["estimate"][["f", "m"]], res.predict(NEW).groupby(NEW["sex"]).mean())
    res.report(tmp_path / "toy.html", NEW, permutations=0)
    assert TOYS[toy][4] in " ".join((tmp_path / "toy.html").read_text("utf-8").split())


@each_toy
def test_path_and_cross_validation(toy):
    model, formula, arguments = call(toy)
    grid = arguments | {"r": [arguments["r"], 1]}
    path = pf.path(model, formula, TABLE, **grid)
    assert_allclose(path[arguments["r"]].params, fit(toy).params, atol=1e-6)
    halves = [np.arange(150), np.arange(150, 300)]
    cv = pf.cross_validate(model, formula, TABLE, cv=halves, **arguments)
    errors = [
        model(formula, TABLE.drop(test), **arguments).predict(TABLE.iloc[test])
        - TABLE[TOYS[toy][1]].iloc[test]
        for test in halves
    ]
    rmse = np.sqrt(np.mean(np.square(errors)))
    assert cv.to_frame()["rmse"].item() == pytest.approx(rmse, rel=1e-6)


@each_toy
def test_the_command(toy, tmp_path, monkeypatch):
    model, formula, arguments = call(toy)
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("rows.csv", index=False)
    flags = "".join(f" --{k} {v}" for k, v in arguments.items() if k != "sensitive")
    line = f"fit rows.csv --model {model.__name__} --formula '{formula}'{flags} --save toy.pfm"
    assert main(shlex.split(f"{line} --sensitive age --sensitive sex")) == 0
    assert_allclose(pf.load("toy.pfm").params, fit(toy).params, atol=1e-9)
