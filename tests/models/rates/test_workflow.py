"""rate_logit's summary and intervals, and its way through the rest of the package."""

import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyfairml as pf
from tests.models.rates.decisions import FORMULA, TABLE, applicants, fit, gap
from tests.partitioned import partitioned

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

LENDER = {"definition": "impact-ratio", "rate": 0.7, "positive": 0}
NEW = applicants(20000, seed=1)


@pytest.fixture(scope="module")
def res():
    return fit(r=0.1, **LENDER)


def test_the_summary_opens_with_the_rates_with_and_without_the_bound(res):
    opening = str(res.summary()).partition("Model:")[0]
    selected = [model.predict(type="class") == 0 for model in (fit(r=1, **LENDER), res)]
    for label, at in [("sex = f", TABLE.sex == "f"), ("All rows", TABLE.sex.notna())]:
        shown = re.search(f"{label} +(.*)", opening)[1].split()
        assert_allclose(np.float64(shown), [at.sum(), *(s[at].mean() for s in selected)], atol=5e-5)


def test_a_group_of_under_five_rows_shows_no_rate():
    rows = TABLE.assign(sex=TABLE.sex.mask(TABLE.index < 3, "x"))
    line = re.search("sex = x(.*)", str(fit(rows, r=1).summary()))[1]
    assert not re.search(r"\d", line)


def test_levelling_down_is_announced_and_a_fixed_rate_prevents_it():
    rows = TABLE.assign(x1=TABLE.x1 + 0.5 * (TABLE.sex == "m"))
    with pytest.warns(pf.FairModelWarning, match="changes the share selected"):
        fit(rows, "event ~ x1", r=0.1)
    assert fit(rows, r=0.1, rate=0.5, positive=1).predict(type="class").mean() == 0.5


def test_errors_under_a_bound_are_at_least_the_spread_of_fits_to_new_samples(res):
    fits = [fit(applicants(seed=seed), r=0.1, **LENDER).params for seed in range(1, 41)]
    assert res.cov_type == "bootstrap"
    ratios = res.bse / np.std(fits, axis=0)
    assert ratios.between(0.7, 2.5).all()
    assert_array_equal((res.conf_int().prod(axis=1) > 0), res.pvalues < 0.05)


def test_the_gaps_interval_allows_for_overfitting():
    """Twenty columns of noise let a fit meet the bound on its own rows alone."""
    rng = np.random.default_rng(0)
    rows, new = (
        table.assign(**{f"z{j}": rng.normal(size=len(table)) for j in range(20)})
        for table in (applicants(500), NEW)
    )
    res = fit(rows, f"{FORMULA} + {' + '.join(f'z{j}' for j in range(20))}", r=0.02)
    true = gap(res.predict(new, type="class"), new)
    assert 0.02 < true < res.fairness.conf_int()[1]
    assert res.unfairness(new).value == pytest.approx(true)


def test_confidence_tightens_the_bound_until_the_upper_limit_meets_it():
    res = fit(applicants(3000), r=0.08, confidence=0.95)
    assert res.fairness.value < 0.06
    assert res.fairness.conf_int(0.1)[1] <= 0.08
    assert gap(res.predict(NEW, type="class"), NEW) <= 0.08
    with pytest.raises(pf.InfeasibleError, match="cannot show with 95% confidence"):
        fit(applicants(200), r=0.02, confidence=0.95, rate=0.5, positive=1)


def test_a_path_equals_single_fits(res):
    path = pf.path("rate_logit", FORMULA, TABLE, sensitive="sex", r=[0.05, 0.1, 1], **LENDER)
    assert_array_equal(path[0.1].params, res.params)
    frame = path.to_frame()
    assert_allclose(frame["impact_ratio[sex]"], 1 - frame["unfairness"])


def test_cross_validation_chooses_by_the_held_out_ratio():
    found = pf.cross_validate(
        "rate_logit", FORMULA, TABLE, sensitive="sex", r=[0.02, 1], cv=3, **LENDER
    )
    tight, free = found.to_frame()["impact_ratio[sex]"]
    assert tight > free
    assert found.best(min_ratio=(tight + free) / 2).r == 0.02


def test_the_audit_and_the_report_use_the_models_own_rule(res, tmp_path):
    selected = res.predict(type="class") == 0
    found = res.audit(permutations=0).by_group.query("model == 'fitted'")
    rates = found.query("measure == 'selection_rate'").set_index("group").estimate
    assert_allclose(rates[["f", "m"]], selected.groupby(TABLE.sex).mean())
    res.report(tmp_path / "report.md", permutations=0)
    assert f"{res.threshold:.3g}" in (tmp_path / "report.md").read_text(encoding="utf-8")


def test_a_saved_or_pickled_model_decides_alike(res, tmp_path):
    res.save(tmp_path / "model.pfm")
    unused = pickle.loads(pickle.dumps(fit(r=0.1, **LENDER)))
    for again in (pf.load(tmp_path / "model.pfm"), unused):
        assert_array_equal(again.predict(NEW, type="class"), res.predict(NEW, type="class"))
        assert str(again.summary()) == str(res.summary())


def test_partitions_change_nothing(res):
    found = fit(partitioned(TABLE, [0, 0, 1, 400, 900]), r=0.1, **LENDER)
    assert_allclose(found.params, res.params, atol=1e-6)
    assert_array_equal(found.predict(TABLE, type="class"), res.predict(type="class"))
    assert_allclose(found.fairness.conf_int(), res.fairness.conf_int(), atol=1e-6)
