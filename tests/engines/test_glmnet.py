"""The glmnet engine, under whichever binding is installed. CI runs this file under both."""

import sys

import glmnet
import numpy as np
import pytest

import pyfairml as pf
from pyfairml.engines import glmnet as engine
from pyfairml.engines.bindings import find_binding
from tests.oracle import eta_gap, fit
from tests.simulate import FAMILIES, simulate

GLMSTAR = hasattr(glmnet, "GaussNet")
COVERED = FAMILIES if GLMSTAR else ["gaussian", "binomial", "multinomial"]


@pytest.fixture(scope="module")
def table():
    return simulate(300).assign(w=lambda t: 1 + t.index % 3 / 2)


@pytest.mark.parametrize("family", COVERED)
@pytest.mark.parametrize("r", [0, 0.05, 1])
@pytest.mark.parametrize("lambda_", [0, 0.1])
def test_it_agrees_with_newton(table, family, r, lambda_):
    options = {"r": r, "lambda_": lambda_, "weights": "w"}
    ours = fit(family, table, engine="glmnet", **options)
    assert eta_gap(ours, fit(family, table, engine="newton", **options)) < 1e-6
    assert ours.engine == "glmnet"
    assert "glmnet" in str(ours.summary())


@pytest.mark.parametrize("family", COVERED)
def test_one_predictor_and_two_classes(table, family):
    table = table.assign(grade=table.event)
    fits = [fit(family, table, "x1", r=0, lambda_=0.1, engine=e) for e in ("glmnet", "newton")]
    assert eta_gap(*fits) < 1e-6


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "cox"])
def test_an_offset_is_fitted_or_refused(table, family):
    options = {"r": 0.05, "offset": "w"}
    if GLMSTAR or family == "gaussian":
        fits = [fit(family, table, engine=e, **options) for e in ("glmnet", "newton")]
        assert eta_gap(*fits) < 1e-6
    else:
        with pytest.raises(pf.InputError, match="Install glmstar"):
            fit(family, table, engine="glmnet", **options)


def break_binding(monkeypatch, spoil):
    def broken(family, has_offset):
        solve = find_binding(family, has_offset)
        return lambda task: spoil(solve(task)[0])

    monkeypatch.setattr(engine, "find_binding", broken)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda coefs: (0 * coefs, -1), "error code -1"),
        (lambda coefs: (0 * coefs, 0), "stopped short"),
        (lambda coefs: (coefs * 1.0001, 0), "stopped short"),
        (lambda coefs: (coefs * np.nan, 0), "stopped short"),
    ],
)
def test_a_failure_is_never_returned(table, monkeypatch, spoil, message):
    break_binding(monkeypatch, spoil)
    with pytest.raises(pf.ConvergenceError, match=f"{message}.*engine='newton'"):
        fit("binomial", table, r=0.05, engine="glmnet")
    rescued = fit("binomial", table, lambda_r=1)
    assert rescued.engine == "newton (glmnet failed)"
    assert eta_gap(rescued, fit("binomial", table, lambda_r=1, engine="newton")) < 1e-10


@pytest.mark.parametrize(
    ("family", "n", "options", "chosen"),
    [
        ("binomial", 300, {"lambda_r": 1}, "glmnet"),
        ("binomial", 300, {"r": 0.05}, "newton"),
        ("binomial", 10_000, {"lambda_r": 1}, "newton"),
        ("gaussian", 300, {"lambda_r": 1}, "newton"),
        ("cox", 300, {"lambda_r": 1}, "glmnet" if GLMSTAR else "newton (glmnet failed)"),
    ],
)
def test_the_automatic_choice(family, n, options, chosen):
    assert fit(family, simulate(n), **options).engine == chosen


def test_a_missing_glmnet_is_named(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "glmnet", None)
    with pytest.raises(pf.InputError, match="cannot be imported"):
        fit("binomial", table, r=0.05, engine="glmnet")
    assert fit("binomial", table, lambda_r=1).engine == "newton (glmnet failed)"
