"""Intervals at and around the point where the bound starts to bind."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyfairml as pf
from pyfairml.inference.uncertainty import KinkRegions
from tests.simulate import FAMILIES, SENSITIVE, formula, simulate

ALPHA = ["age", "sex[T.m]"]


def fit(family, data, right="x1 + x2", **arguments):
    return pf.fgrrm(formula(family, right), data, sensitive=SENSITIVE, family=family, **arguments)


def regions(low, high, centre, slope, spread):
    columns = (np.array(values, float)[:, None] for values in (centre, slope, spread))
    return KinkRegions(np.arange(1), np.array(low, float), np.array(high, float), *columns)


def test_one_unlimited_region_gives_walds_interval():
    wald = regions([-np.inf], [np.inf], [10], [3], [4])
    assert_allclose(wald.limits(1.5), [[2.5, 17.5]])
    assert_allclose(wald.distance_to_zero(), [2])


def test_a_target_that_jumps_over_zero_is_not_significant():
    jump = regions([-np.inf, 0.5], [0.5, np.inf], [4, -4], [0, 0], [0.1, 0.1])
    assert_allclose(jump.distance_to_zero(), [0.5])
    assert jump.limits(0.49)[0, 0] > 0 > jump.limits(0.51)[0, 0]


@pytest.mark.parametrize("family", FAMILIES)
def test_an_interval_excludes_zero_when_the_p_value_is_below_its_level(family):
    result = fit(family, simulate(300, effect=0.2), r=0.02)
    pvalues = np.ravel(result.pvalues.loc[ALPHA])
    at = np.flatnonzero(result.tidy()["role"] == "sensitive")
    for level in np.concatenate([pvalues * 0.9, pvalues * 1.1]).clip(1e-9, 0.99):
        table = result.tidy(level).iloc[at]
        excluded = (table["conf_low"] > 0) | (table["conf_high"] < 0)
        assert (excluded == (table["p_value"] < level)).all()


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_intervals_do_not_jump_where_the_bound_starts_to_bind(family):
    data = simulate(500)
    kink = fit(family, data, r=1).fairness.value
    slack, binding = (fit(family, data, r=kink * share) for share in (1.0001, 0.9999))
    assert binding.fairness.active
    assert not slack.fairness.active
    gap = (slack.conf_int() - binding.conf_int()).loc[ALPHA].abs().max(axis=1)
    assert (gap < 0.05 * slack.bse[ALPHA]).all()


def test_a_bound_that_is_far_off_leaves_the_intervals_alone():
    data = simulate(2000, effect=0.3)
    assert_allclose(fit("gaussian", data, r=0.95).conf_int(), fit("gaussian", data, r=1).conf_int())


def test_shrinkage_does_not_make_noise_significant():
    rng, rejected = np.random.default_rng(0), []
    for _ in range(40):
        data = pd.DataFrame(rng.normal(size=(200, 3)), columns=["s", "x", "y"])
        data["y"] += data["x"]
        rejected.append(pf.frrm("y ~ x", data, sensitive="s", r=1e-5).pvalues["s"] < 0.05)
    # The bound fixes |α|, so its derivative is tiny and a Wald test would nearly always reject.
    assert sum(rejected) <= 6


CONSTRAINED = [(pf.nclm, "y"), (pf.zlm, "y"), (pf.zlrm, "event")]
constrained = pytest.mark.parametrize(("model", "response"), CONSTRAINED)


@constrained
def test_far_from_a_kink_the_interval_is_wald(model, response):
    res = model(f"{response} ~ x1 + x2 + region", simulate(100_000), sensitive="age", r=0.05)
    assert res.fairness.active
    wald = np.outer(res.bse, [-1.96, 1.96])
    assert_allclose(res.conf_int().sub(res.params, axis=0), wald, rtol=0.05)


@pytest.mark.parametrize(
    ("model", "response", "name"),
    [
        *((*pair, "r") for pair in CONSTRAINED),
        *((*pair, "max_abs_cov") for pair in CONSTRAINED[1:]),
    ],
)
def test_nor_do_those_of_the_constrained_models(model, response, name):
    def at(bound):
        return model(f"{response} ~ x1 + x2", simulate(500), sensitive="age", **{name: bound})

    edge = at(1 if name == "r" else 1e3).fairness.value
    binding, slack = at(edge * (1 - 1e-5)), at(edge * (1 + 1e-5))
    assert binding.fairness.active
    assert not slack.fairness.active
    assert ((binding.conf_int() - slack.conf_int()).abs().max(axis=1) < 0.03 * slack.bse).all()


def zlm(y, S, X, r):
    data = pd.DataFrame(X).add_prefix("x").join(pd.DataFrame(S).add_prefix("s")).assign(y=y)
    return pf.zlm("y ~ .", data, sensitive=list(data.filter(like="s")), r=r)


def test_an_interval_spans_a_jump_in_the_root():
    rng = np.random.default_rng(5)
    S = rng.normal(size=(2000, 2))
    X = np.column_stack([S + 0.3 * rng.normal(size=S.shape), rng.normal(size=2000)])
    y = X @ [0.6, 1, 0.8] + rng.normal(size=2000)
    edge = zlm(y, S * [30, 1], X, r=1).fairness.value
    slack, binding = (zlm(y, S * [30, 1], X, r=edge + gap) for gap in (0.002, -0.002))
    assert slack.params["x0"] - binding.params["x0"] > 0.4
    for one, other in ((slack, binding), (binding, slack)):
        low, high = one.conf_int().to_numpy().T
        assert ((low < other.params) & (other.params < high)).all()


def proxies(seed, effects, n=300):
    """Three indicators, each with its own proxy, and one fair predictor."""
    rng = np.random.default_rng(seed)
    S = (rng.random((n, 3)) < 0.5) * 1.0
    X = rng.normal(size=(n, 4)) + 1.5 * np.pad(S, [(0, 0), (0, 1)])
    return X @ effects + rng.normal(size=n), S, X


def test_tied_constraints_give_intervals_as_wide_as_the_estimates_scatter():
    results = [zlm(*proxies(seed, [0.7, 0.7, -0.7, 0.8]), r=0.29) for seed in range(40)]
    widths = np.array([np.ptp(result.conf_int().to_numpy(), axis=1) for result in results])
    scatter = 2 * 1.96 * np.std([result.params for result in results], axis=0)
    assert (widths.mean(axis=0) > 0.8 * scatter).all()
    assert (widths.max(axis=0) < 3 * scatter).all()


def test_nclm_does_not_make_a_sensitive_coefficient_significant():
    data = simulate(300, effect=0).assign(x1=lambda d: d.x1 - 0.5 * d.age)
    data["y"] = data.x1 + np.random.default_rng(0).normal(size=300)
    free, bound = (pf.nclm("y ~ x1", data, sensitive=SENSITIVE, r=r) for r in (1, 0.001))
    assert_allclose(bound.pvalues[ALPHA], free.pvalues[ALPHA], atol=0.01)


@constrained
@pytest.mark.filterwarnings("ignore:Only a constant")
def test_a_coefficient_fixed_at_zero_has_no_error(model, response):
    res = model(f"{response} ~ x1", simulate(300), sensitive=SENSITIVE, r=0)
    assert (res.params == 0).any()
    assert (res.bse.isna() == (res.params == 0)).all()


@constrained
def test_sparse_columns_and_distant_origins_give_the_same_errors(model, response):
    data = simulate(6000).assign(g=np.random.default_rng(0).integers(80, size=6000))
    data["x1"] = (data.x1 + 1e9) - 1e9
    sparse = model(f"{response} ~ x1 + C(g)", data.assign(x1=data.x1 + 1e9), sensitive="age", r=0.1)
    dummies = pd.get_dummies(data.g, prefix="g", drop_first=True, dtype=float)
    plain = model(
        f"{response} ~ x1 + {' + '.join(dummies)}", data.join(dummies), sensitive="age", r=0.1
    )
    assert_allclose(sparse.bse[1:], plain.bse[1:], rtol=1e-4)


@pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")
def test_a_thin_baseline_does_not_reopen_penalties_that_are_ruled_out(shared, monkeypatch):
    """The baseline race has 33 rows and lacks some classes. The bootstrap's error is 0.005."""
    monkeypatch.setenv("PYFAIRML_DATA", str(shared / "data"))
    text, data = "Meth ~ Nscore + Escore + SS + Education", pf.datasets.load("drug.consumption")
    res = pf.fgrrm(text, data, sensitive=["Gender", "Race"], r=0.02, family="multinomial")
    low, high = res.conf_int().loc["Never Used"].loc["Gender[T.Female]"]
    assert 0 < low < high < 0.08
