"""The glmnet engine, under whichever binding is installed. CI runs this file under both."""

import sys

import glmnet
import numpy as np
import pytest

import pyfairml as pf
from pyfairml.engines import glmnet as engine
from pyfairml.engines.glmnet import find_binding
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
    def broken(family, layout):
        solve = find_binding(family, layout)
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


def test_the_automatic_choice_is_newton_and_needs_no_glmnet(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "glmnet", None)
    assert fit("binomial", table, lambda_r=1).engine == "newton"
    with pytest.raises(pf.InputError, match=r"cannot be imported.*install glmstar"):
        fit("binomial", table, r=0.05, engine="glmnet")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("time ~ x1", {"family": "gamma"}),
        ("event ~ x1", {"family": "probit"}),
        ("Surv(time, status) ~ x1", {"family": "cox", "ties": "efron"}),
        ("Surv(time, status) ~ x1 + strata(region)", {"family": "cox"}),
    ],
)
def test_it_says_what_it_cannot_fit(table, formula, options):
    with pytest.raises(pf.InputError, match=r"glmnet cannot fit.*engine='newton'"):
        pf.fgrrm(formula, table, sensitive="age", r=0.05, engine="glmnet", **options)
