import io
import re
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pyfairml as pf
from pyfairml import ConvergenceError
from pyfairml.models.ridge.estimator import Ridge
from pyfairml.rows.block import uniform
from tests.oracle import fit
from tests.partitioned import partitioned
from tests.simulate import SENSITIVE, simulate

TABLE = simulate(300).assign(school=np.arange(300) % 50)


def text(shown):
    return " ".join(str(shown).split())


def share(fit):
    """sp-komiyama as a user would write it, with no thought of weights."""
    return np.var(fit.S @ fit.alpha) / np.var(fit.eta)


REFITS = {
    "gaussian": partial(fit, "gaussian"),
    "binomial": partial(fit, "binomial"),
    "cox": partial(fit, "cox"),
    "if-berk": partial(fit, "gaussian", definition="if-berk"),
    "function": partial(fit, "gaussian", definition=share),
    "nclm": partial(pf.nclm, "y ~ x1 + x2", sensitive=SENSITIVE, lambda_=0.1),
    "zlm": partial(pf.zlm, "y ~ x1 + x2 + region", sensitive=SENSITIVE),
}


@pytest.mark.parametrize("name", REFITS)
def test_equals_fitting_each_resampled_table_from_scratch(name):
    res, tables = REFITS[name](TABLE, r=0.05), []
    for replicate in range(10):
        drawn = TABLE.index.repeat(stats.poisson.ppf(uniform(np.arange(300), (7, replicate)), 1))
        tables.append(REFITS[name](TABLE.iloc[drawn], r=0.05))
    found = res.bootstrap(10, 7)
    params = pd.DataFrame([each.params for each in tables])
    assert_allclose(found.cov_params(), params.cov(), rtol=1e-4, atol=1e-8)
    assert_allclose(found.conf_int(0.2).T, [params.min(), params.max()], rtol=1e-4, atol=1e-7)
    assert_allclose(found.raw_bse, np.std([t.raw_params for t in tables], 0, ddof=1), rtol=1e-4)
    links = [each.predict(TABLE[:5], "link") for each in tables]
    assert_allclose(found.get_prediction(TABLE[:5], "link").se, np.std(links, 0, ddof=1), rtol=1e-4)


def test_agrees_with_the_sandwich_under_a_binding_bound():
    """The Monte Carlo error of a standard error from 400 replicates is 3.5%."""
    res = fit("gaussian", simulate(3000), r=0.05)
    found = res.bootstrap(400)
    assert_allclose(found.bse, res.bse, rtol=0.13)
    assert_allclose(found.raw_bse, res.raw_bse, rtol=0.13)
    assert_allclose(found.get_prediction(TABLE).se, res.get_prediction(TABLE).se, rtol=0.13)
    for alpha in (0.01, 0.05, 0.5):
        low, high = found.conf_int(alpha).to_numpy().T
        assert ((low > 0) | (high < 0)).tolist() == (found.pvalues < alpha).tolist()
    assert found.pvalues.min() == 2 / 401
    assert "No p-value can be below 0.005." in text(found.summary())


def test_is_seeded_and_does_not_depend_on_n_jobs():
    res = fit("binomial", TABLE, r=0.05)
    first = res.bootstrap(24).cov_params()
    assert_array_equal(res.bootstrap(24).cov_params(), first)
    with parallel_config(backend="threading"):
        assert_array_equal(res.bootstrap(24, n_jobs=2).cov_params(), first)
    assert not np.allclose(res.bootstrap(24, 1).cov_params(), first)
    assert res.cov_type == "HC3"


def test_a_fresh_seed_is_shown_so_that_the_run_can_be_repeated():
    res = fit("gaussian", TABLE, r=0.05)
    found = res.bootstrap(10, None)
    seed = int(re.search(r"seed (\d+)", text(found.summary()))[1])
    assert_array_equal(res.bootstrap(10, seed).bse, found.bse)


def test_clusters_are_drawn_whole():
    """Four copies of each row, as one cluster, hold no more information than the row."""
    copies = TABLE.loc[TABLE.index.repeat(4)].rename_axis("row").reset_index()
    expected = fit("gaussian", TABLE, r=0.05).bootstrap(10).bse
    expected *= np.sqrt(300 / 299) * stats.t.ppf(0.975, 299) / stats.norm.ppf(0.975)
    plain = fit("gaussian", copies, r=0.05)
    for found in (
        plain.bootstrap(10, groups=copies.row),
        plain.bootstrap(10, groups="c" + copies.row.astype(str)[::-1]),
        plain.bootstrap(10, groups="row", data=copies),
        fit("gaussian", copies, r=0.05, cov_type="cluster", groups="row").bootstrap(10),
    ):
        assert_allclose(found.bse, expected, rtol=1e-6)
        assert "of 300 clusters" in text(found.summary())


def test_confidence_keeps_its_tightened_bound():
    res = fit("gaussian", TABLE, r=0.1, confidence=0.95)
    plain = fit("gaussian", TABLE, r=res.fairness.components["tightened_bound"])
    assert_allclose(res.bootstrap(10).bse, plain.bootstrap(10).bse, rtol=1e-5)


def test_frequency_weights_draw_observations_and_sampling_weights_draw_rows():
    for weight_type in ("frequency", "sampling"):
        res = fit("gaussian", TABLE.assign(w=9), r=0.05, weights="w", weight_type=weight_type)
        assert_allclose(res.bootstrap(100).bse, res.bse, rtol=0.25)


@pytest.mark.parametrize(
    ("family", "groups"), [("gaussian", None), ("cox", None), ("binomial", "school")]
)
def test_partitions_give_the_same_replicates(family, groups):
    whole, spread = (
        fit(family, table, r=0.05) for table in (TABLE, partitioned(TABLE, [0, 1, 120, 300]))
    )
    expected = whole.bootstrap(10, groups=groups, data=TABLE)
    assert_allclose(spread.bootstrap(10, groups=groups).conf_int(0.2), expected.conf_int(0.2), 1e-5)


def test_on_partitions_it_does_not_start_unasked():
    res = fit("binomial", partitioned(TABLE, [0, 300]), r=0.9, definition="eo-komiyama")
    with pytest.raises(pf.FairModelError, match=r"bootstrap\(n=99\)"):
        res.summary()


def test_limits_of_many_predictions_take_little_memory():
    found, many = fit("gaussian", TABLE, r=0.05).bootstrap(39), pd.concat([TABLE] * 200)
    limits = found.get_prediction(many).conf_int()
    assert_allclose(limits[-300:], found.get_prediction(TABLE).conf_int())


def fail_every(monkeypatch, step):
    calls, original = [], Ridge.fit

    def failing(*given):
        calls.append(1)
        if len(calls) % step == 0:
            raise ConvergenceError("no")
        return original(*given)

    monkeypatch.setattr(Ridge, "fit", failing)


def test_failed_replicates_are_counted(monkeypatch):
    res = fit("gaussian", TABLE, r=0.05)
    fail_every(monkeypatch, 5)
    with pytest.warns(pf.FairModelWarning, match="4 of 20 bootstrap replicates failed"):
        found = res.bootstrap(20)
    assert "bootstrap, 16 resamples" in text(found.summary())
    assert "in 4, the fit did not converge" in text(found.summary())


def test_no_errors_come_from_a_bootstrap_that_mostly_failed(monkeypatch):
    res = fit("gaussian", TABLE, r=0.05)
    fail_every(monkeypatch, 1)
    with pytest.warns(pf.FairModelWarning, match="Too few are left"):
        found = res.bootstrap(10)
    assert found.tidy()[["std_error", "p_value", "conf_low"]].isna().all(axis=None)
    assert found.get_prediction(TABLE[:2]).summary_frame()["mean_ci_lower"].isna().all()
    assert "10 of 10 bootstrap replicates failed" in text(found.summary())


@pytest.mark.parametrize(("count", "hidden"), [(1, True), (9, True), (10, False)])
def test_a_level_with_under_ten_rows_gets_no_error(count, hidden):
    table = TABLE.assign(region=TABLE.region.mask(TABLE.index < count, "south"))
    res = fit("gaussian", table, r=0.05)
    found = res.bootstrap(100)
    assert list(found.bse.index[found.bse.isna()]) == ["region[T.south]"] * hidden
    assert_allclose(
        found.get_prediction(table[:12]).se, res.get_prediction(table[:12]).se, rtol=0.4
    )


def test_too_few_replicates_for_the_level_are_not_silent():
    found = fit("gaussian", TABLE, r=0.05).bootstrap(39)
    assert "too few" not in text(found.summary())
    assert "too few for 99% intervals" in text(found.summary(0.01))
    predictions = found.get_prediction(TABLE[:2])
    for call in (found.conf_int, found.tidy, predictions.summary_frame, found.get_margeff().tidy):
        with pytest.warns(pf.FairModelWarning, match="n=199"):
            call(0.01)


def test_is_the_default_for_a_definition_with_no_derivative(monkeypatch):
    monkeypatch.setattr("pyfairml.inference.bootstrap.DEFAULT_REPLICATES", 12)
    res = pf.frrm("y ~ x1 + x2", TABLE, sensitive=SENSITIVE, r=0.05, definition=share)
    same = pf.frrm("y ~ x1 + x2", TABLE, sensitive=SENSITIVE, r=0.05).bootstrap(12)
    assert res.cov_type == "bootstrap"
    assert_allclose(res.bse, same.bse, rtol=1e-4)
    assert "bootstrap, 12 resamples, seed 0" in text(res.summary())


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_alone(monkeypatch, terminal):
    import tqdm

    stream, bar = io.StringIO(), tqdm.tqdm
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(tqdm, "tqdm", lambda *a, **options: bar(*a, **options | {"delay": 0}))
    fit("gaussian", TABLE, r=0.05).bootstrap(10)
    assert ("Bootstrap" in stream.getvalue()) == terminal


def test_a_loaded_model_takes_the_table_and_a_saved_bootstrap_is_kept(tmp_path):
    res, path = fit("poisson", TABLE, r=0.05), tmp_path / "model.pfm"
    res.save(path)
    found = pf.load(path).bootstrap(10, data=TABLE)
    assert_allclose(found.bse, res.bootstrap(10).bse, rtol=1e-6)
    found.save(path)
    assert str(pf.load(path).summary()) == str(found.summary())


def test_a_loaded_model_that_was_given_arrays_takes_them_again(tmp_path):
    roles = {"weights": 1 + np.arange(300) % 3, "exposure": np.linspace(1, 2, 300)}
    res, path = fit("poisson", TABLE, r=0.05, **roles), tmp_path / "model.pfm"
    res.save(path)
    assert_allclose(
        pf.load(path).bootstrap(10, data=TABLE, **roles).bse, res.bootstrap(10).bse, 1e-6
    )
    with pytest.raises(pf.InputError, match="weights="):
        pf.load(path).bootstrap(10, data=TABLE, exposure=roles["exposure"])


def test_groups_may_be_given_for_all_the_rows_or_for_those_that_were_fitted():
    table = TABLE.assign(x1=TABLE.x1.mask(TABLE.index < 3))
    with pytest.warns(pf.FairModelWarning, match="Dropped 3"):
        res = fit("gaussian", table, r=0.05)
    expected = res.bootstrap(10, groups=table.school).bse
    for groups in (table.school[3:], table.school[3:].to_numpy(), table.school.to_numpy()):
        assert_array_equal(res.bootstrap(10, groups=groups).bse, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 3}, "n must"),
        ({"n": 10**12}, "fewer replicates"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": "a"}, "random_state"),
        ({"groups": "school"}, r"groups=data\['school'\]"),
        ({"groups": np.zeros(300)}, "two clusters"),
        ({"groups": TABLE.school.mask(TABLE.index < 2)}, "missing for 2"),
        ({"data": TABLE[:100]}, "100 usable rows"),
        ({"data": simulate(300, 1)}, "another deviance"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pf.FairModelError, match=message):
        fit("gaussian", TABLE, r=0.05).bootstrap(**options)
