"""The dependence that a fit reports, on its own rows and on others."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import pyfairml as pf
from tests.kernel_data import SENSITIVE, curved, fit, penalty_matrix, standardised

DATA, NEW = curved(90), curved(60, seed=1)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize("definition", ["dp", "eo"])
def test_equals_the_quadratic_form_in_n_by_n_matrices(definition, normalised, kernel):
    options = {"definition": definition, "normalised": normalised, "sensitive_kernel": kernel}
    res = fit(DATA, r=0.3, sensitive_length_scale=1.3, **options)
    z, f = standardised(NEW, SENSITIVE) / 1.3, res.predict(NEW).to_numpy()
    L = z @ z.T if kernel == "linear" else rbf_kernel(z, gamma=0.5)
    expected = f @ penalty_matrix(L, NEW.y, definition, normalised) @ f
    assert res.unfairness(NEW).components["penalty"] == pytest.approx(expected, rel=1e-8)


def test_whole_weights_equal_repeated_rows():
    res = fit(DATA, r=0.3, normalised=True, sensitive_kernel="rbf")
    repeated = res.unfairness(NEW.loc[NEW.index.repeat(NEW.w)]).value
    assert res.unfairness(NEW, weights="w").value == pytest.approx(repeated, 1e-8)


@pytest.mark.parametrize("definition", ["dp", "eo"])
def test_the_parts_that_folds_pool_are_free_of_what_chance_adds(definition):
    res, large = (
        fit(curved(500), r=0.05, kernel="linear", definition=definition),
        curved(100_000, 1),
    )
    small = [res.unfairness(large[start : start + 20]) for start in range(0, 3000, 20)]
    truth = res.unfairness(large).components
    plain = np.mean([found.components["penalty"] for found in small])
    pooled = np.mean([found.ratios[0][""][0] for found in small])
    assert abs(pooled - truth["penalty"]) < 0.25 * (plain - truth["penalty"])


def many_predictors(n, seed):
    rng = np.random.default_rng(seed)
    s, x = rng.normal(size=n), rng.normal(size=(n, 60))
    x[:, :3] += 0.5 * s[:, None]
    y = x[:, :6].sum(axis=1) + s + rng.normal(size=n)
    return pd.DataFrame(x).add_prefix("x").assign(s=s, y=y)


OVERFITTED = {"formula": "y ~ .", "sensitive": "s", "kernel": "linear", "definition": "dp"}


def test_the_interval_holds_the_value_in_the_population_when_the_fit_overfits():
    population, covered, values = many_predictors(20_000, 99), [], []
    for seed in range(20):
        res = pf.facil(data=many_predictors(200, seed), r=0.02, **OVERFITTED)
        values.append(res.unfairness(population).value)
        low, high = res.fairness.conf_int()
        covered.append(low <= values[-1] <= high)
    assert np.mean(values) > 0.1
    assert sum(covered) >= 18


def test_the_interval_allows_for_the_noise_of_many_small_groups():
    def draw(n, seed):
        rows, rng = (
            many_predictors(n, seed)[["y", "s", "x0", "x3", "x4"]],
            np.random.default_rng(seed),
        )
        return rows.assign(group=rng.choice(list("abcdefgh"), n))

    population, call = draw(20_000, 99), OVERFITTED | {"sensitive": ["s", "group"], "r": 0.3}
    fits = [pf.facil(data=draw(150, seed), **call) for seed in range(40)]
    low, high = np.transpose([res.fairness.conf_int() for res in fits])
    values = np.array([res.unfairness(population).value for res in fits])
    assert np.mean((low <= values) & (values <= high)) >= 0.9


def test_confidence_rests_on_the_cross_fitted_value():
    population, values = many_predictors(20_000, 99), []
    for seed in range(20):
        res = pf.facil(data=many_predictors(400, seed), r=0.4, confidence=0.95, **OVERFITTED)
        assert res.fairness.conf_int(0.1)[1] == pytest.approx(0.4, abs=1e-4)
        values.append(res.unfairness(population).value)
    assert np.mean(values) > 0.3 and np.sum(np.array(values) > 0.4) <= 2


def test_the_order_of_the_rows_does_not_change_the_interval():
    ends = [fit(rows, r=0.3).fairness.conf_int() for rows in (DATA, DATA[::-1])]
    assert ends[0] == pytest.approx(ends[1])


def test_a_row_that_stands_for_many_is_shared_out_among_the_folds():
    data = (
        curved(4000)
        .round({"x1": 0})
        .assign(y=lambda d: d.y > 0.7, s1=lambda d: d.s1 > 40)[["y", "x1", "s1"]]
    )
    counts = data.value_counts().reset_index()
    call = {"formula": "y ~ x1", "sensitive": "s1", "r": 0.5, "lambda_": 0.01, "landmarks": 20}
    counted = pf.facil(data=counts, weights="count", weight_type="frequency", **call)
    whole = pf.facil(data=data, **call)
    assert counted.fairness.conf_int() == pytest.approx(whole.fairness.conf_int(), rel=0.25)
