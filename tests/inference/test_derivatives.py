"""An influence function is the derivative of the whole fit in a row's weight."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse as sp

import pyfairml as pf
from pyfairml.inference.sandwich import sandwich
from pyfairml.rows.block import Columns
from pyfairml.rows.products import Psi, anchored, stored
from pyfairml.rows.rows import Rows
from tests.simulate import FAMILIES, SENSITIVE, formula, simulate

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

N, STEP = 240, 1e-4
MIXED = {"sp-komiyama": 0.4, "if-berk": 0.3, "eo-conditional": 0.3}
DEFINITIONS = ["sp-komiyama", "sp-variance", "eo-komiyama", "eo-conditional", "if-berk", MIXED]
DATA = simulate(N).assign(
    time=lambda d: np.ceil(d.time * 20) / 20,
    w=np.random.default_rng(1).uniform(0.5, 2, N),
    site=[f"s{i % 70}" for i in range(N)],
    far=lambda d: 500 + np.sin(d.x1 * 9),
    amount=lambda d: np.exp(d.y / 4),
    start=lambda d: np.floor(d.time * 10 * (np.arange(N) % 3 == 0)) / 25,
    proxy=lambda d: d.x1 + 2 * (d.region == "east"),
    ward=np.arange(N) % 3,
)
#: The formula and the arguments of each further family, and of each form of Cox's model.
FORMS = {
    "gamma": ("amount ~", {"family": "gamma"}),
    "tweedie": ("I(count * amount) ~", {"family": "tweedie"}),
    "negative-binomial": ("count ~", {"family": "NegativeBinomial(alpha=0.4)"}),
    "probit": ("event ~", {"family": "probit"}),
    "cloglog": ("event ~", {"family": "Binomial(CLogLog())"}),
    "inverse-gaussian": ("amount ~", {"family": "InverseGaussian(Log())"}),
    "strata": ("Surv(time, status) ~ strata(ward) +", {"family": "cox"}),
    "entry": ("Surv(start, time, status) ~", {"family": "cox"}),
    "efron": ("Surv(start, time, status) ~ strata(ward) +", {"family": "cox", "ties": "efron"}),
}


def fitted(model, text, sensitive=SENSITIVE, **arguments):
    """A bare estimator, its fit and its weighted rows."""
    found = model(text, DATA, sensitive=sensitive, weights="w", **arguments)._model
    return found.estimator.as_fitted(found.fit, found.sample.rows)


def ridge(family, right="x1 + x2 + region", **arguments):
    if family != "multinomial":
        arguments["offset"] = 0.2 * np.sin(np.arange(N))
    return fitted(pf.fgrrm, formula(family, right), family=family, **arguments)


def binding(family, *right, **arguments):
    """The same at a bound that binds."""
    value = ridge(family, *right, lambda_r=0.05, **arguments)[1].fairness.value
    return ridge(family, *right, r=value, **arguments)


def direction(block):
    """A change in the weights, as a function of the row so that it survives sorting."""
    return np.sin(7 * block.positions) + np.cos(block.positions % 2)


def nudged(rows, step):
    whole = rows.to_arrays()
    weights = whole.weights * (1 + step * direction(whole))
    weights *= rows.layout.nobs / weights.sum()
    return Rows([replace(whole, weights=weights)], rows.layout)


def derivative_of_mean(rows, terms):
    terms = Psi.of(terms)

    def dense(block, *items):
        plain, *parts = terms.function(block, *items)
        parts = [anchored(part, p.anchor) for part, p in zip(parts, terms.products, strict=True)]
        found = stored(np.reshape(plain, (len(block), -1)), parts, [block.weights**0] * len(parts))
        return terms.from_stored(found.array().T).T

    values, weights = rows.collect(dense, *terms.carried), rows.collect(lambda b: b.weights)
    values -= np.average(values, axis=0, weights=weights)
    return np.average(values * rows.collect(direction)[:, None], axis=0, weights=weights)


def assert_derivative(estimator, fit, rows, at=lambda estimator, rows: estimator):
    """Of the coefficients, and of the predictions for some fixed rows."""
    influence, block = estimator.influence(fit, rows), rows.to_arrays().take(np.arange(30))
    change = derivative_of_mean(influence.rows, influence.terms)
    features = np.column_stack([np.ones(len(block)), fit.features(block).array()])
    analytic = [features @ (influence.raw @ change).reshape(features.shape[1], -1)]
    analytic += [] if influence.params is None else [influence.params @ change]

    def numbers(step):
        moved = nudged(rows, step)
        other = at(estimator, moved).fit(moved)
        params = [] if influence.params is None else [np.nan_to_num(other.params.values)]
        return np.concatenate([other.link(block), *params], axis=None)

    numeric = (numbers(STEP) - numbers(-STEP)) / (2 * STEP)
    assert_allclose(np.concatenate(analytic, axis=None), numeric, rtol=2e-4, atol=3e-6)


@pytest.mark.parametrize("lambda_", [0.0, 0.1])
@pytest.mark.parametrize("definition", DEFINITIONS, ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_ridge_at_a_binding_bound(family, definition, lambda_):
    estimator, fit, rows = binding(family, definition=definition, lambda_=lambda_)
    if definition == "eo-komiyama" and family in ("binomial", "multinomial"):
        assert estimator.influence(fit, rows) is None
    else:
        assert fit.fairness.active
        assert_derivative(estimator, fit, rows)


@pytest.mark.parametrize("lambda_", [0.0, 0.1])
@pytest.mark.parametrize("bound", [{"r": 0}, {"r": 0.99}, {"r": 1}, {"lambda_r": 0.3}], ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_ridge_at_a_known_penalty(family, bound, lambda_):
    assert_derivative(*ridge(family, definition="sp-variance", lambda_=lambda_, **bound))


@pytest.mark.parametrize("model", [pf.fgrrm, pf.zglm])
@pytest.mark.parametrize("lambda_", [0.0, 0.1])
@pytest.mark.parametrize("form", FORMS)
def test_further_families_and_forms(form, lambda_, model):
    left, arguments = FORMS[form]
    estimator, fit, rows = fitted(
        model, f"{left} x1 + x2 + region", r=0.1, lambda_=lambda_, **arguments
    )
    assert fit.fairness.active
    assert_derivative(estimator, fit, rows)


@pytest.mark.parametrize("lambda_", [0.0, 0.1])
def test_zafar_with_a_baseline_group_among_the_constraints(lambda_):
    text = "I(y + proxy) ~ x2 + far + proxy"
    estimator, fit, rows = fitted(pf.zlm, text, "region", r=0.1, lambda_=lambda_)
    assert fit.fairness.components["region[east]"] == pytest.approx(0.1)
    assert_derivative(estimator, fit, rows)


@pytest.mark.parametrize("model", [pf.frrm, pf.nclm])
@pytest.mark.parametrize(
    ("right", "sensitive"), [("x1 + site", SENSITIVE), ("x1", ["age", "site"])]
)
def test_sparse_columns(model, right, sensitive):
    assert_derivative(*fitted(model, f"y ~ {right}", sensitive, r=0.05, lambda_=0.3))


@pytest.mark.parametrize("r", [0, 0.05, 0.95, 1])
@pytest.mark.parametrize("lambda_", [0, 30])
def test_nclm(r, lambda_):
    assert_derivative(*fitted(pf.nclm, "y ~ x1 + far + I(2 * x1)", r=r, lambda_=lambda_))


@pytest.mark.parametrize(("model", "response"), [(pf.zlm, "y"), (pf.zlrm, "event")])
@pytest.mark.parametrize("sensitive", [SENSITIVE, ["region", "age"]], ids=str)
@pytest.mark.parametrize(
    "bound",
    [{"r": 0}, {"r": 0.05}, {"r": 0.3}, {"r": 1}, {"max_abs_cov": 0.02}, {"max_abs_cov": 0.3}],
    ids=str,
)
def test_zafar(model, response, sensitive, bound):
    text = f"{response} ~ x1 + x2 + far + I(x1**2) + x1:x2"
    assert_derivative(*fitted(model, text, sensitive, **bound))


LINEAR = {"kernel": "linear", "lambda_": 0.3, "r": 0.2, "eps": 0.2}


@pytest.mark.parametrize("response", ["y", "y + count"])
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"definition": "dp"},
        {"normalised": True},
        {"r": 0},
        {"r": 1},
        {"r": None, "mu": 3.0, "normalised": True, "definition": "dp"},
        {"length_scale": (1.0, 2.0, 0.5), "sensitive_length_scale": (2.0, 1.0)},
    ],
    ids=str,
)
def test_linear_facil(arguments, response):
    assert_derivative(*fitted(pf.facil, f"{response} ~ x1 + x2 + far", **LINEAR | arguments))


@pytest.mark.parametrize("r", [0, 0.3])
def test_gaussian_eo(r):
    assert_derivative(*fitted(pf.gaussian_eo, "y + count ~ x1 + x2", r=r))


@pytest.mark.parametrize("landmarks", [None, range(8)])
def test_a_kernel_at_fixed_scales(landmarks):
    def in_own_units(estimator, rows):
        whole = rows.to_arrays()
        scales = 1.5 / np.sqrt(
            np.diag(np.cov(whole.columns.array().T, aweights=whole.weights, ddof=0))
        )
        return replace(
            estimator, sensitive_length_scale=(scales[0],), length_scale=tuple(scales[1:])
        )

    options = {"normalised": True, "sensitive_kernel": "rbf", "landmarks": landmarks}
    estimator, _, rows = fitted(pf.facil, "y ~ x1", "age", r=0.2, lambda_=0.01, **options)
    estimator = in_own_units(estimator, rows)
    assert_derivative(estimator, estimator.fit(rows), rows, in_own_units)


def assert_unfairness_derivative(estimator, _, rows):
    fit = estimator.fit(rows.where(lambda block: block.positions < 150))
    influence = estimator.unfairness_influence(fit, rows)
    up, down = (estimator.unfairness(fit, nudged(rows, step)).value for step in (STEP, -STEP))
    assert influence.value == pytest.approx(estimator.unfairness(fit, rows).value)
    analytic = derivative_of_mean(influence.rows, influence.terms)
    if influence.draws is None:
        assert analytic[0] == pytest.approx((up - down) / (2 * STEP), rel=1e-4, abs=1e-8)
    else:  # the largest of several
        assert np.abs(np.abs(analytic) - abs(up - down) / (2 * STEP)).min() < 1e-7


@pytest.mark.parametrize("definition", DEFINITIONS, ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_the_unfairness_of_a_fixed_ridge_fit(family, definition):
    assert_unfairness_derivative(*ridge(family, lambda_r=0.05, definition=definition))


@pytest.mark.parametrize(
    ("model", "arguments"),
    [
        (pf.zlm, {"r": 0.2}),
        (pf.zlm, {"max_abs_cov": 0.1}),
        (pf.facil, LINEAR),
        (pf.facil, {"r": 0.3, "normalised": True}),
        (pf.gaussian_eo, {"r": 0.3}),
    ],
)
def test_the_unfairness_of_other_fixed_fits(model, arguments):
    assert_unfairness_derivative(*fitted(model, "y ~ x1 + x2 + region", **arguments))


def in_sparse_blocks(rows, first_sparse):
    """The same rows in uneven blocks, each with its own origin, and with sparse indicators."""
    whole = rows.to_arrays()
    values, blocks = whole.columns.array(), []
    at = np.arange(first_sparse, values.shape[1])
    for number, (start, stop) in enumerate(pairwise([0, 1, 70, 75, len(whole)])):
        origin = np.where(np.arange(values.shape[1]) < first_sparse, 1.0 + number, 0.0)
        part = values[start:stop] - origin
        columns = Columns(part[:, :first_sparse], origin, sp.csr_array(part[:, at]), at)
        blocks.append(replace(whole.take(slice(start, stop)), columns=columns))
    return Rows(blocks, rows.layout)


@pytest.mark.parametrize("groups", [None, np.arange(N) % 37], ids=["rows", "clusters"])
@pytest.mark.parametrize("family", FAMILIES)
def test_blocks_and_sparse_storage_change_nothing(family, groups, monkeypatch):
    arguments = {"definition": MIXED, "lambda_": 0.05, "groups": groups}
    estimator, fit, rows = binding(family, "x1 + x2 + region * I(far > 500)", **arguments)
    expected = sandwich(estimator, fit, rows)
    monkeypatch.setattr("pyfairml.rows.rows.block_length", lambda *_: 50)
    monkeypatch.setattr("pyfairml.inference.meat._CELLS", 600)
    rows = in_sparse_blocks(rows, 4)
    found = sandwich(estimator, estimator.fit(rows), rows)
    assert_allclose(found.cov, expected.cov, rtol=1e-4, atol=1e-7)
    assert_allclose(found.raw_cov, expected.raw_cov, rtol=1e-4, atol=1e-7)
    assert found.description == expected.description
