"""The interval for a model's unfairness in the population, and ``confidence``."""

import warnings

import numpy as np
import pytest

import pyfairml as pf
from pyfairml.core.errors import UnavailableError
from pyfairml.inference.unfairness import UnfairnessError
from tests.simulate import FAMILIES, SENSITIVE, formula, simulate

DATA = simulate(1500)


def fit(family, data=DATA, **arguments):
    return pf.fgrrm(formula(family), data, sensitive=SENSITIVE, family=family, **arguments)


def test_the_limits_of_a_ratio_solve_fiellers_equation():
    error = UnfairnessError(value=0.2, variance=0.003, squared=False, whole=(0.002, 0.04))
    for level in (0.025, 0.975):
        x = error.limit(level) - 0.2
        assert x / np.sqrt(0.003 - 2 * x * 0.002 + x**2 * 0.04) == pytest.approx(
            np.copysign(1.959964, level - 0.5)
        )


def test_a_ratio_whose_denominator_may_be_zero_has_no_limits():
    error = UnfairnessError(value=0.2, variance=0.003, squared=False, whole=(0.0, 0.3))
    assert (error.limit(0.025), error.limit(0.975)) == (-np.inf, np.inf)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_the_interval_is_as_wide_as_the_value_varies_on_new_rows(family):
    result = fit(family, r=0.1)
    values = [result.unfairness(simulate(1500, seed)).value for seed in range(1, 301)]
    low, high = result.fairness.conf_int()
    assert low < np.mean(values) < high
    assert high - low == pytest.approx(2 * 1.96 * np.std(values), rel=0.25)


def test_a_function_of_ones_own_gets_a_resampled_interval():
    def share(model):
        def variance(values):
            return np.cov(values, aweights=model.weights)

        return float(variance(model.S @ model.alpha) / variance(model.eta))

    low, high = fit("gaussian", simulate(200), r=0.1, definition=share).fairness.conf_int()
    assert 0.05 < low < 0.1 < high < 0.2


def unweighted_share(model):
    return float(np.var(model.S @ model.alpha) / np.var(model.eta))


def test_a_function_that_ignores_weights_gets_as_wide_an_interval():
    def weighted_share(model):
        part = np.cov(model.S @ model.alpha, aweights=model.weights)
        return float(part / np.cov(model.eta, aweights=model.weights))

    plain, weighted = (
        fit("gaussian", simulate(200), r=0.1, definition=share).fairness.conf_int()
        for share in (unweighted_share, weighted_share)
    )
    assert plain == pytest.approx(weighted, rel=1e-6)


def test_a_resample_that_lacks_a_group_costs_the_interval_but_not_the_summary():
    def gap(model):
        inside = model.S[:, 0] == 1
        return abs(model.eta[inside].mean() - model.eta.mean()) if inside.any() else np.nan

    data = simulate(200).assign(few=np.arange(200) < 3)
    with pytest.warns(pf.FairModelWarning, match="under 10 rows"):
        result = pf.frrm(formula("gaussian"), data, sensitive="few", lambda_r=1.0, definition=gap)
    with pytest.raises(UnavailableError, match="a small group is missing"):
        result.fairness.conf_int()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pf.FairModelWarning)
        text = str(result.summary())
    assert "Covariance type" in text
    assert "Unfairness in the population" not in text


def test_one_cluster_is_refused_by_every_kind_of_resampling():
    data = simulate(200).assign(site="only")
    own = fit("gaussian", data, r=0.1, definition=unweighted_share, groups="site")
    with pytest.raises(pf.InputError, match="at least two clusters"):
        own.fairness.conf_int()
    linear = pf.zlm(formula("gaussian"), data, sensitive=SENSITIVE, r=0.1, groups="site")
    with pytest.raises(pf.InputError, match="at least two clusters"):
        linear.bootstrap(n=10)


@pytest.mark.parametrize(
    ("family", "definition"),
    [
        *((family, "sp-komiyama") for family in FAMILIES),
        ("gaussian", "if-berk"),
        ("gaussian", "eo-komiyama"),
        ("binomial", {"sp-komiyama": 0.5, "sp-variance": 0.5}),
    ],
    ids=str,
)
def test_confidence_puts_the_one_sided_upper_limit_at_r(family, definition):
    result = fit(family, r=0.15, definition=definition, confidence=0.95)
    fairness = result.fairness
    assert 0.15 - 1e-5 < fairness.conf_int(0.1)[1] <= 0.15
    assert fairness.value < fairness.bound == 0.15
    plain = fit(family, r=fairness.components["tightened_bound"], definition=definition)
    np.testing.assert_allclose(result.params, plain.params, atol=1e-5)
    np.testing.assert_allclose(result.bse, plain.bse, rtol=1e-3)


@pytest.mark.parametrize(("model", "response"), [(pf.nclm, "y"), (pf.zlm, "y"), (pf.zlrm, "event")])
def test_and_so_it_does_in_the_constrained_models(model, response):
    text = f"{response} ~ x1 + x2 + region"
    result = model(text, DATA, sensitive=SENSITIVE, r=0.15, confidence=0.95)
    assert result.fairness.value < 0.145
    assert result.fairness.conf_int(0.1)[1] == pytest.approx(0.15, abs=1e-4)


def test_few_unequal_clusters_widen_the_interval_and_tighten_the_bound():
    groups = np.repeat(np.arange(6), [50, 50, 100, 100, 200, 1000])
    default, plain = (
        fit("gaussian", r=0.3, groups=groups, cov_type=name, confidence=0.95).fairness
        for name in (None, "cluster")
    )
    assert default.value < plain.value


def test_confidence_leaves_a_clearly_slack_bound_alone():
    result = fit("gaussian", r=0.9, confidence=0.95)
    assert result.lambda_r == 0
    assert not result.fairness.active


def test_confidence_refuses_a_bound_that_the_rows_cannot_show():
    with pytest.raises(pf.InfeasibleError, match=r"cannot show with 95% confidence.*more rows"):
        fit("gaussian", simulate(100), r=0.005, confidence=0.95)


@pytest.mark.parametrize("confidence", [95, 0.05, 1, "high", np.nan])
def test_confidence_must_be_a_level(confidence):
    with pytest.raises(pf.InputError, match="confidence must be"):
        fit("gaussian", r=0.1, confidence=confidence)


def test_confidence_warns_where_the_model_overfits():
    def notes(n):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            options = {"sensitive": SENSITIVE, "family": "multinomial", "confidence": 0.95}
            pf.fgrrm(formula("multinomial"), simulate(n), r=0.1, **options)
        return " ".join(str(warning.message) for warning in caught)

    assert "overfitting" in notes(200)
    assert "overfitting" not in notes(3000)
