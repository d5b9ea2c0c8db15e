"""Each member of the Inference and Output groups works for each model, or says why it cannot."""

import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyfairml as pf
from tests.simulate import FAMILIES, RESPONSES, SENSITIVE, simulate

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

TABLE = simulate(200).assign(w=1 + np.arange(200) % 3, school=np.arange(200) % 40)
NEW = TABLE[:4].assign(x1=[0.5, np.nan, -1, 2]).set_axis(list("abcd"))
MODELS = {
    **{name: (partial(pf.fgrrm, family=name), RESPONSES[name]) for name in FAMILIES},
    "clusters": (partial(pf.fgrrm, cov_type="cluster", groups="school"), "event"),
    "exposure": (partial(pf.fgrrm, family="poisson", exposure="w"), "count"),
    "weights": (partial(pf.frrm, weights="w", definition="if-berk"), "y"),
    "confidence": (partial(pf.frrm, confidence=0.95), "y"),
    "nclm": (pf.nclm, "y"),
    "zlm": (pf.zlm, "y"),
    "zlrm": (pf.zlrm, "event"),
    "gaussian_eo": (pf.gaussian_eo, "y"),
    "linear facil": (partial(pf.facil, kernel="linear"), "y"),
    "linear facil, classes": (partial(pf.facil, kernel="linear"), "grade"),
    "linear facil, two responses": (partial(pf.facil, kernel="linear"), "y + count"),
    "kernel": (pf.facil, "y"),
    "kernel, classes": (pf.facil, "grade"),
    "kernel, landmarks": (partial(pf.facil, landmarks=20), "y"),
    "kernel, gp's mean": (partial(pf.facil, length_scale=2.0, lambda_=0.00442), "y"),
    "kernel, gp": (partial(pf.facil, gp=True, length_scale=2.0), "y"),
}
KERNELS = [name for name in MODELS if name.startswith("kernel")]
LINEAR = [name for name in MODELS if name not in KERNELS]
WITH_RATIOS = ["binomial", "poisson", "multinomial", "cox", "clusters", "exposure", "zlrm"]


@cache
def fitted(name):
    function, response = MODELS[name]
    return function(f"{response} ~ x1 + x2 + region", TABLE, sensitive=SENSITIVE, r=0.1)


def flat(values):
    """One class after another, as the rows of ``conf_int`` are."""
    return np.asarray(values).T.ravel()


@pytest.mark.parametrize("name", LINEAR)
def test_the_members_agree_with_each_other(name):
    res = fitted(name)
    table, limits, cov = res.tidy(), res.conf_int(), res.cov_params()
    assert np.isfinite(table.select_dtypes("number")).all(axis=None)
    for member, column in (("bse", "std_error"), ("tvalues", "statistic"), ("pvalues", "p_value")):
        assert getattr(res, member).index.equals(res.params.index)
        assert_allclose(flat(getattr(res, member)), table[column])
    assert_allclose(flat(res.params), table["estimate"])
    assert_allclose(limits, table[["conf_low", "conf_high"]])
    assert cov.index.equals(limits.index)
    assert_allclose(np.sqrt(np.diag(cov)), table["std_error"])
    assert (np.linalg.eigvalsh(cov) > -1e-10).all()
    assert (flat(res.raw_bse) > 0).all()
    for alpha in (0.01, 0.3):
        low, high = res.conf_int(alpha).to_numpy().T
        assert ((low > 0) | (high < 0)).tolist() == (table["p_value"] < alpha).tolist()
    each = res.t_test(np.eye(len(table)))
    assert_allclose(each.pvalue, table["p_value"])
    assert_allclose(each.conf_int(), limits)
    assert_allclose(res.wald_test(np.eye(len(table))[1]).pvalue, table["p_value"][1])
    assert res.wald_test_terms().table["pvalue"].between(0, 1).all()


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_fit_points_to_its_marginal_effects(name):
    res = fitted(name)
    for member in ("bse", "raw_bse", "tvalues", "pvalues"):
        with pytest.raises(pf.FairModelError, match="get_margeff"):
            getattr(res, member)
    for call in (res.conf_int, res.cov_params, res.wald_test_terms, lambda: res.t_test("x1")):
        with pytest.raises(pf.FairModelError, match="get_margeff"):
            call()
    pd.testing.assert_frame_equal(res.tidy(), res.get_margeff().tidy())


@pytest.mark.parametrize("name", MODELS)
def test_ratios(name):
    if name not in WITH_RATIOS:
        with pytest.raises(pf.FairModelError, match="no odds, rate or hazard ratios"):
            fitted(name).ratios()
        return
    ratio, low, high, p = fitted(name).ratios().to_numpy().T
    assert ((low < ratio) & (ratio < high)).all()
    assert ((low > 1) | (high < 1)).tolist() == (p < 0.05).tolist()


@pytest.mark.parametrize("name", MODELS)
def test_predictions_and_effects(name):
    res = fitted(name)
    found = res.get_prediction(NEW)
    assert_allclose(found.predicted_mean, res.predict(NEW))
    table = found.summary_frame()
    assert table.isna().all(axis=1).to_dict() == {"a": False, "b": True, "c": False, "d": False}
    complete = [0, 2, 3]
    limits, mean = found.conf_int()[complete], found.predicted[complete]
    assert ((limits[:, 0] <= mean) & (mean <= limits[:, 1])).all()
    assert (found.se[complete] > 0).all()

    effects = res.get_margeff().tidy().query("term == 'x1'")
    kind = "link" if name.endswith("classes") else "response"
    up, down = (res.predict(TABLE.assign(x1=TABLE.x1 + h), kind) for h in (1e-4, -1e-4))
    slope = np.average(up - down, axis=0, weights=TABLE.w if name == "weights" else None) / 2e-4
    assert_allclose(effects["estimate"], slope, rtol=1e-5, atol=1e-8)
    assert (effects["std_error"] > 0).all()


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_gives_the_same_or_asks_for_the_rows(name, tmp_path):
    res = fitted(name)
    res.save(tmp_path / "model.pfm")
    loaded = pf.load(tmp_path / "model.pfm")
    assert str(loaded.summary(0.1)) == str(res.summary(0.1))
    assert str(pf.compare([loaded])) == str(pf.compare([res]))
    calls = [
        lambda m: m.tidy(),
        lambda m: m.get_prediction(NEW).summary_frame(),
        lambda m: m.get_margeff(data=TABLE[:20]).summary_frame(),
    ]
    if name in LINEAR:
        calls += [lambda m: m.tidy(raw=True), lambda m: m.wald_test_terms().table]
    for call in calls:
        pd.testing.assert_frame_equal(call(loaded), call(res))
    for call in (loaded.get_prediction, loaded.bootstrap, lambda: loaded.get_margeff("mean")):
        with pytest.raises(pf.FairModelError, match="data="):
            call()


@pytest.mark.parametrize("name", MODELS)
def test_bootstrap(name):
    res = fitted(name)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        resampled = res.bootstrap(12)
    assert resampled.cov_type == "bootstrap" != res.cov_type
    assert_allclose(resampled.tidy()["estimate"], res.tidy()["estimate"])
    # Twelve replicates give no more than the order of magnitude.
    # This zlm is nearly a constant, so its errors are raised to reach the fits beyond a kink.
    ratio = np.median(resampled.tidy()["std_error"] / res.tidy()["std_error"])
    assert (0.2 < ratio < 1) if name == "zlm" else (0.5 < ratio < 2)
    # A Gaussian process gives a posterior sd, so its bootstrap is set against the plain sandwich.
    sandwich = fitted("kernel, gp's mean" if name == "kernel, gp" else name).get_prediction(NEW)
    assert 0.3 < np.nanmedian(resampled.get_prediction(NEW).se / sandwich.se) < 2
    assert "bootstrap, 12 resamples" in str(resampled.summary())


@pytest.mark.parametrize("model", [pf.frrm, pf.nclm, pf.zlm, pf.facil])
def test_rows_of_one_group_are_not_called_fair(model, tmp_path):
    call, women = {"sensitive": "sex", "r": 0.1}, TABLE[TABLE.sex == "f"]
    res = model("y ~ x1 + x2", TABLE, **call)
    for measure in (res.unfairness, pf.path(model, "y ~ x1 + x2", TABLE, **call).to_frame):
        with pytest.raises(pf.InputError, match="have one value in these rows"):
            measure(women)
    if model is pf.frrm:
        res.report(tmp_path / "report.md", women, permutations=0)
        assert "have one value in these rows" in (tmp_path / "report.md").read_text()
