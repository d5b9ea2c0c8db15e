from dataclasses import replace

import numpy as np
import pytest

from pyfairml.evaluation.permutation import permutation_test
from pyfairml.rows.rows import MemoryRows


def run(rows, definition, **options):
    return permutation_test(rows, lambda block: block.X, definition, **options)


def linked_only_through_y(kind, rng, n=200):
    """Rows in which the predictions and S both follow y closely, and are independent given it."""
    y = {
        "continuous": rng.normal(size=(n, 1)),
        "skewed": rng.lognormal(size=(n, 1)),
        "binary": (rng.random((n, 1)) < 0.3) * 1.0,
        "survival": np.column_stack([rng.exponential(size=n), rng.random(n) < 0.6]),
        "two outputs": rng.normal(size=(n, 2)),
    }[kind]
    signal = y.sum(axis=1, keepdims=True)
    S = np.hstack([signal**2, signal]) + rng.normal(size=(n, 2))
    S[:, 1] = S[:, 1] > 0.5
    return MemoryRows.of(y, S, signal + 0.3 * rng.normal(size=(n, 1)) * (1 + np.abs(signal)))


@pytest.mark.parametrize("kind", ["continuous", "skewed", "binary", "survival", "two outputs"])
def test_the_conditional_test_keeps_its_size_where_the_plain_one_rejects(kind):
    rng = np.random.default_rng(0)
    samples = [linked_only_through_y(kind, rng) for _ in range(60)]
    assert sum(run(rows, "eo", n_permutations=39).pvalue <= 0.05 for rows in samples) <= 8
    assert run(samples[0], "dp", n_permutations=99).pvalue == 0.01


@pytest.mark.parametrize("definition", ["dp", "eo"])
def test_sees_a_difference_in_spread_alone(definition):
    rng = np.random.default_rng(1)
    S = rng.integers(2, size=(400, 1)) * 1.0
    rows = MemoryRows.of(rng.normal(size=400), S, rng.normal(size=(400, 1)) * (1 + 1.5 * S))
    assert run(rows, definition, n_permutations=199).pvalue == 0.005


def test_constant_predictions_are_independent():
    rng = np.random.default_rng(2)
    rows = MemoryRows.of(rng.normal(size=50), rng.normal(size=(50, 1)), np.full((50, 1), 0.1))
    assert run(rows, "eo", n_permutations=19).pvalue == 1


def test_the_sample_does_not_depend_on_the_blocks():
    rows = linked_only_through_y("continuous", np.random.default_rng(3), n=900)
    whole = rows.to_arrays()
    cut = MemoryRows([whole.take(slice(*ends)) for ends in [(0, 1), (1, 9), (9, 900)]], rows.layout)
    first, second = (run(each, "eo", most_rows=150, n_permutations=99) for each in (rows, cut))
    assert first.n_rows == 150
    assert (first.pvalue, first.statistic) == pytest.approx((second.pvalue, second.statistic))


def test_sampling_weights_undo_a_dependence_that_selection_made():
    rng = np.random.default_rng(4)
    f, S = rng.normal(size=(2, 4000, 1))
    chance = np.where(f * S > 0, 1.0, 0.25)[:, 0]
    seen = rng.random(4000) < chance
    weights = 1 / chance[seen]
    rows = MemoryRows.of(f[seen], S[seen], f[seen], weights / weights.mean())
    rows.layout = replace(rows.layout, frequency=False)
    assert run(rows, "dp", n_permutations=99).pvalue > 0.05
    assert run(MemoryRows.of(f[seen], S[seen], f[seen]), "dp", n_permutations=99).pvalue == 0.01


def test_a_cluster_counts_once():
    rows = linked_only_through_y("binary", np.random.default_rng(5))
    clustered = MemoryRows([replace(rows.to_arrays(), groups=np.arange(200) // 5)], rows.layout)
    assert run(clustered, "dp", n_permutations=9).n_rows == 40
