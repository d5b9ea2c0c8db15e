from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

from pyfairml.rows import rows as rows_module
from pyfairml.rows.block import Columns
from pyfairml.rows.moments import moments
from pyfairml.rows.quantiles import quantiles
from tests.arrays import rows_of

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(200, 5)) * [1, 1, 5, 1, 1] + [0, 0, 100, 0, -7]
VALUES[:, [1, 3]] = RNG.random((200, 2)) < 0.2
WEIGHTS = RNG.random(200)


@pytest.fixture(params=["dense", "mixed"])
def columns(request):
    if request.param == "dense":
        return Columns.of(VALUES)
    origin, at = np.array([0, 0, 96.0, 0, -7]), np.array([1, 3])
    return Columns(np.delete(VALUES - origin, at, 1), origin, sparse.csr_array(VALUES[:, at]), at)


@pytest.fixture
def rows(monkeypatch):
    monkeypatch.setattr(rows_module, "_BLOCK_CELLS", 1)
    return rows_of(np.arange(200) % 9, VALUES[:, :2], VALUES[:, 2:], WEIGHTS)


def test_products_equal_those_of_the_dense_matrix(columns):
    centre = VALUES.mean(axis=0)
    design = np.column_stack([np.ones(200), VALUES - centre])
    slopes = np.arange(10.0).reshape(5, 2)
    assert_allclose(columns.dot(slopes, centre), design[:, 1:] @ slopes, atol=1e-11)
    assert_allclose(columns.sums(VALUES[:, :2], centre), design.T @ VALUES[:, :2], atol=1e-10)
    assert_allclose(columns.gram(WEIGHTS, centre), design.T * WEIGHTS @ design, atol=1e-10)
    assert_allclose(columns.gram(None, centre), design.T @ design, atol=1e-10)
    assert_allclose(columns.array(np.array([3, 2, 1])), VALUES[:, [3, 2, 1]])
    parts = [columns.take(slice(50)), columns.take(np.arange(50, 200))]
    assert_allclose(Columns.stack(parts).array(), VALUES)


def test_moments_join_across_blocks(rows):
    found = moments(rows, lambda block: block.y)
    whole = np.column_stack([VALUES, np.arange(200) % 9])
    assert_allclose(found.mean, np.average(whole, axis=0, weights=WEIGHTS))
    assert_allclose(found.cov, np.cov(whole.T, aweights=WEIGHTS, ddof=0))


def test_quantiles_are_weighted_and_ignore_nan(rows):
    def values(block):
        return np.column_stack([block.X[:, 0], np.where(block.y > 2, block.y, np.nan)])

    shares, whole = [0.01, 0.3, 0.5, 1.0], values(rows.to_arrays())
    for found, x in zip(quantiles(rows, values, shares).T, whole.T, strict=True):
        here = ~np.isnan(x)
        expected = np.quantile(x[here], shares, weights=WEIGHTS[here], method="inverted_cdf")
        assert_array_equal(found, expected)


def test_a_glimpse_does_not_depend_on_how_the_rows_are_cut(rows):
    whole = rows.to_arrays()
    singles = rows_module.Rows([whole.take(slice(at, at + 1)) for at in range(200)], rows.layout)
    found = singles.glimpse(40).to_arrays().weights
    assert 40 <= len(found) <= 80
    assert_array_equal(found, rows.glimpse(40).to_arrays().weights)


def test_sorting_keeps_ties_in_one_block(rows):
    ordered = rows.sorted_by(lambda block: block.y[:, 0])
    assert_array_equal(
        ordered.to_arrays().weights, WEIGHTS[np.argsort(np.arange(200) % 9, stable=True)]
    )
    keys = list(ordered.each(lambda block: block.y[:, 0]))
    assert len(keys) > 3
    assert all(first[-1] < second[0] for first, second in pairwise(keys))


def test_a_scan_gives_running_sums(rows):
    carried = rows.scan(lambda block: block.weights.sum())
    running = rows.collect(lambda block, before: before + block.weights.cumsum(), carried)
    assert_allclose(running, WEIGHTS.cumsum())


def test_threads_change_no_bit(rows):
    totals = []
    for count in (1, 3):
        with threadpool_limits(count):
            totals.append(moments(rows.map(lambda block: block)).scatter)
    assert_array_equal(*totals)
