"""An influence function is the derivative of the whole fit in a row's weight."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse as sp

from pyfairml.api.common import plan
from pyfairml.inference.sandwich import sandwich
from pyfairml.rows.columns import Columns
from pyfairml.rows.rows import MemoryRows
from tests.simulate import FAMILIES, SENSITIVE, formula, simulate

STEP = 1e-4
MIXED = {"sp-komiyama": 0.4, "if-berk": 0.3, "eo-conditional": 0.3}
DEFINITIONS = ["sp-komiyama", "sp-variance", "eo-komiyama", "eo-conditional", "if-berk", MIXED]


def setup(family, n=240, right="x1 + x2 + region", **arguments):
    """An estimator and weighted rows, with tied times."""
    data = simulate(n)
    data["time"] = np.ceil(data["time"] * 20) / 20
    data["w"] = np.random.default_rng(1).uniform(0.5, 2, n)
    data["site"] = [f"s{i % 14}" for i in range(n)]
    if family != "multinomial":
        arguments["offset"] = 0.2 * np.sin(np.arange(n))
    planned = plan(
        "fgrrm",
        formula(family, right),
        sensitive=SENSITIVE,
        family=family,
        weights="w",
        engine="newton",
        **arguments,
    )
    return planned.estimator, planned.prepare(data).rows


def binding(estimator, rows):
    """The estimator at a bound that binds."""
    middle = replace(estimator, r=None, lambda_r=0.05).fit(rows)
    return estimator.at(middle.fairness.value)


def direction(block):
    """A change in the weights, as a function of the row so that it survives sorting."""
    return np.sin(7 * block.S[:, 0] + 3 * block.X[:, 0]) + block.S[:, 0] / 2


def nudged(rows, step):
    whole = rows.to_arrays()
    weights = whole.weights * (1 + step * direction(whole))
    return MemoryRows([replace(whole, weights=weights)], replace(rows.layout, nobs=weights.sum()))


def derivative_of_mean(rows, terms):
    def dense(*arguments):
        values = terms.function(*arguments)
        return values.array() if isinstance(values, Columns) else values

    values, weights = rows.collect(dense, *terms.carried), rows.collect(lambda b: b.weights)
    values -= np.average(values, axis=0, weights=weights)
    return np.average(values * rows.collect(direction)[:, None], axis=0, weights=weights)


def assert_derivative(estimator, rows):
    fit = estimator.fit(rows)
    influence = estimator.influence(fit, rows)
    change = derivative_of_mean(influence.rows, influence.terms)

    def numbers(step):
        other = estimator.fit(nudged(rows, step))
        raw = other.linear.coefs.copy()
        raw[0] += (fit.linear.centre - other.linear.centre) @ raw[1:]
        return np.concatenate([other.params.values.ravel(), raw.ravel()])

    numeric = (numbers(STEP) - numbers(-STEP)) / (2 * STEP)
    analytic = np.vstack([influence.params, influence.raw]) @ change
    np.testing.assert_allclose(analytic, numeric, rtol=1e-4, atol=1e-6)
    return fit


@pytest.mark.parametrize("lambda_", [0.0, 0.1])
@pytest.mark.parametrize("definition", DEFINITIONS, ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_influence_at_a_binding_bound(family, definition, lambda_):
    estimator, rows = setup(family, r=0.5, definition=definition, lambda_=lambda_)
    estimator = binding(estimator, rows)
    if definition == "eo-komiyama" and family in ("binomial", "multinomial"):
        assert estimator.influence(estimator.fit(rows), rows) is None
    else:
        assert assert_derivative(estimator, rows).fairness.active


@pytest.mark.parametrize("lambda_", [0.0, 0.1])
@pytest.mark.parametrize("bound", [{"r": 0}, {"r": 0.99}, {"r": 1}, {"lambda_r": 0.3}], ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_influence_at_a_known_penalty(family, bound, lambda_):
    assert_derivative(*setup(family, definition="sp-variance", lambda_=lambda_, **bound))


@pytest.mark.parametrize("definition", DEFINITIONS, ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_influence_on_the_unfairness_of_a_fixed_model(family, definition):
    estimator, rows = setup(family, lambda_r=0.05, definition=definition)
    fit = estimator.fit(MemoryRows([rows.to_arrays().take(slice(150))], halved(rows)))
    noise = estimator.unfairness_noise(fit, rows)
    up, down = (estimator.unfairness(fit, nudged(rows, step)).value for step in (STEP, -STEP))
    assert noise.value == pytest.approx(estimator.unfairness(fit, rows).value)
    analytic = derivative_of_mean(noise.rows, noise.terms)[0]
    assert analytic == pytest.approx((up - down) / (2 * STEP), rel=1e-4, abs=1e-8)


def halved(rows):
    return replace(rows.layout, n_rows=150, nobs=rows.to_arrays().weights[:150].sum())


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
    return MemoryRows(blocks, rows.layout)


@pytest.mark.parametrize("groups", [None, np.arange(240) % 37], ids=["rows", "clusters"])
@pytest.mark.parametrize("family", FAMILIES)
def test_blocks_and_sparse_storage_change_nothing(family, groups, monkeypatch):
    arguments = {"r": 0.5, "definition": MIXED, "lambda_": 0.05, "groups": groups}
    estimator, rows = setup(family, right="x1 + x2 + site", **arguments)
    estimator = binding(estimator, rows)
    fit = estimator.fit(rows)
    expected = sandwich(estimator, fit, rows)
    monkeypatch.setattr("pyfairml.rows.rows.block_length", lambda *_: 50)
    monkeypatch.setattr("pyfairml.inference.meat._CELLS", 300)
    found = sandwich(estimator, fit, in_sparse_blocks(rows, 4))
    np.testing.assert_allclose(found.cov, expected.cov, rtol=1e-6, atol=1e-10)
    np.testing.assert_allclose(found.raw_cov, expected.raw_cov, rtol=1e-6, atol=1e-10)
    assert found.description == expected.description


def test_features_give_the_linear_predictor():
    estimator, rows = setup("multinomial", r=0.1)
    fit, block = estimator.fit(rows), rows.to_arrays()
    found = fit.linear.coefs[0] + fit.features(block).array() @ fit.linear.coefs[1:]
    np.testing.assert_allclose(found, fit.link(block), atol=1e-12)
