"""``pf.audit``, on scores from anywhere."""

import json

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fl
from lifelines.utils import concordance_index
from scipy import stats
from sklearn import metrics as sk
from sklearn.ensemble import HistGradientBoostingClassifier
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep, proportions_ztest

import pyfairml as pf
from tests.evaluation.test_figures import (
    BY,
    NEW,
    OF_DECISIONS,
    TRAIN,
    assert_equals_metric_frame,
    by_group,
    fit,
    gap,
    pick,
)
from tests.figures import close_figures  # noqa: F401
from tests.partitioned import partitioned

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

FEATURES = ["age", "x1", "x2"]
LIMITS = ["conf_low", "conf_high"]
RES = fit("binomial")
DATA = NEW.assign(p=RES.predict(NEW), q=stats.logistic.cdf(NEW.x1 + (NEW.sex == "m") - 1))


def audit(data=DATA, prediction="p", **options):
    """A lone prediction is named as in a model's own audit."""
    named = prediction if isinstance(prediction, dict | list) else {"fitted": prediction}
    given = {"by": BY, "response": "event", "permutations": 0, **options}
    return pf.audit(data, prediction=named, **given)


def assert_same(found, expected, frames=("overall", "by_group", "gaps")):
    for name in frames:
        pd.testing.assert_frame_equal(getattr(found, name), getattr(expected, name), atol=1e-9)


def test_a_boosted_models_audit_equals_fairlearns():
    boosted = HistGradientBoostingClassifier(max_iter=20).fit(TRAIN[FEATURES], TRAIN.event)
    both = boosted.predict_proba(NEW[FEATURES])
    found, p = audit(NEW, both[:, 1], threshold=0.4, weights="w"), both[:, 1]
    assert_equals_metric_frame(found, OF_DECISIONS, NEW.event, 1 * (p > 0.4), NEW.w)
    of_scores = {"mean_prediction": fl.mean_prediction, "auc": sk.roc_auc_score}
    assert_equals_metric_frame(found, of_scores, NEW.event, p, NEW.w)
    assert_same(audit(NEW, both, response=NEW.event, threshold=0.4, weights="w"), found, ["gaps"])


@pytest.mark.parametrize(
    ("family", "response", "options"),
    [
        ("binomial", "event", {"positive": 0, "rate": 0.7}),
        ("multinomial", "grade", {}),
        ("gaussian", "y", {"threshold": 0}),
        ("poisson", "count", {"exposure": "w"}),
    ],
)
def test_a_model_and_its_predictions_have_one_audit(family, response, options):
    res = fit(family, TRAIN.assign(w=2.0), **{k: v for k, v in options.items() if k == "exposure"})
    own = res.audit(NEW, by=BY, permutations=0, **options).gaps.query("model == 'fitted'")
    for prediction in (res, res.predict(NEW)):
        found = audit(NEW, prediction, response=response, **options).gaps
        pd.testing.assert_frame_equal(found, own, atol=1e-9)


def test_models_with_their_own_columns_share_the_rows_that_all_can_score():
    other = pf.zlrm("event ~ x2 + y", TRAIN, sensitive="sex", r=0.1)
    data = DATA.assign(y=DATA.y.mask(DATA.index < 7), q=DATA.q.mask(DATA.index > 595))
    complete = data.dropna().assign(z=other.predict(data))
    expected = audit(complete, {"ridge": "p", "zafar": "z", "old": "q"})
    for table in (data, partitioned(data)):
        with pytest.warns(pf.FairModelWarning, match="want of a prediction in .*: 11"):
            found = audit(table, {"ridge": RES, "zafar": other, "old": "q"}, response=None)
        assert_same(found, expected, ["by_group", "cost", "gap_differences"])


def test_a_credit_score_is_read_in_its_own_direction_and_on_its_own_scale():
    data = DATA.assign(score=np.round(850 - 550 * DATA.q, 6), default=DATA.event + 1)
    with pytest.warns(pf.FairModelWarning, match="higher where default = 1"):
        found = audit(data, "score", response="default", threshold=600)
    assert_equals_metric_frame(found, OF_DECISIONS, 1 - DATA.event, 1 * (data.score > 600))
    assert "brier" not in set(found.overall["measure"])
    both = audit(data, ["q", "score"], positive=0, rate=0.7, reference={"sex": "m"})
    assert both.cost["estimate"].abs().max() < 1e-12
    differences = both.reference.query("measure == 'standardised_difference'")["estimate"]
    assert len(differences) == 2 and differences.iloc[0] == pytest.approx(differences.iloc[1])
    assert "no selection rates" in " ".join(audit(data, "score", positive=0).notes)
    each = audit(data, ["q", "score"], threshold={"q": 0.4, "score": 630})
    assert "above 0.4 (q); below 630 (score)" in " ".join(str(each).split())
    assert each.cost["estimate"].abs().max() < 1e-12


def test_decisions_may_be_labels_booleans_or_terms():
    yes = np.array(["no", "yes"])
    data = DATA.assign(event=yes[DATA.event], called=yes[1 * (DATA.p > 0.5)], flag=DATA.p > 0.5)
    for prediction in ("called", "flag", "I(p > 0.5)"):
        assert_equals_metric_frame(audit(data, prediction), OF_DECISIONS, DATA.event, 1 * data.flag)
    alone = audit(data, "called", response=None, positive="no")
    rates = (~data.flag).groupby(data.sex).mean()
    assert gap(alone, "impact_ratio", "sex").estimate == pytest.approx(rates.min() / rates.max())


def test_risk_scores_have_a_concordance():
    found = audit(prediction="x1", response="Surv(time, status)")
    expected = concordance_index(DATA.time, -DATA.x1, DATA.status)
    assert pick(found.overall, measure="concordance")["estimate"].item() == pytest.approx(expected)


def test_a_rate_selects_that_share_and_ties_fare_alike():
    found = audit(rate=0.3)
    assert_equals_metric_frame(found, OF_DECISIONS, DATA.event, 1 * (DATA.p.rank() > 420))
    decile = pd.qcut(DATA.p, 10, labels=False) + 1
    for rate, share in [(0.33, 0.3), (0.37, 0.4), (0.97, 1)]:
        with pytest.warns(pf.FairModelWarning, match=f"nearest to {rate} is {share}"):
            overall = audit(prediction=decile, rate=rate).overall
        assert pick(overall, measure="selection_rate")["estimate"].item() == pytest.approx(share)


def test_groups_against_a_reference_equal_statsmodels():
    frame = audit(reference={"region": "north"}, positive=1).reference
    counts = (DATA.p > 0.5).groupby(DATA.region).agg(["sum", "size"])
    pairs = [counts.loc[[name, "north"]].to_numpy() for name in ("east", "west")]
    rates = pick(frame, measure="selection_rate")
    assert list(rates["group"]) == ["east", "west"] and set(rates["reference"]) == {"north"}
    newcombe = [confint_proportions_2indep(*a, *b, method="newcomb", alpha=0.025) for a, b in pairs]
    np.testing.assert_allclose(rates[LIMITS], newcombe)
    pvalues = [proportions_ztest(*pair.T)[1] for pair in pairs]
    np.testing.assert_allclose(rates["pvalue"], pvalues)
    np.testing.assert_allclose(rates["pvalue_adjusted"], multipletests(pvalues, method="holm")[1])
    ratios = pick(frame, measure="impact_ratio")
    np.testing.assert_allclose(ratios["estimate"], [a[0] / a[1] / (b[0] / b[1]) for a, b in pairs])
    score = [confint_proportions_2indep(*a, *b, "score", "ratio", 0.025) for a, b in pairs]
    np.testing.assert_allclose(ratios[LIMITS], score, rtol=0.01)
    east, north = (DATA.p[DATA.region == name] for name in ("east", "north"))
    means = pick(frame, measure="mean_prediction", comparison="difference", group="east")
    assert means["pvalue"].item() == pytest.approx(stats.ttest_ind(east, north, equal_var=False)[1])


def cohens_d(data, column):
    a, b = (data[column][data.sex == sex] for sex in "mf")
    pooled = ((len(a) - 1) * a.var() + (len(b) - 1) * b.var()) / (len(data) - 2)
    return abs(a.mean() - b.mean()) / np.sqrt(pooled)


def test_the_standardised_difference_and_paired_intervals_agree_with_the_bootstrap():
    data = DATA.assign(p=stats.logistic.cdf(DATA.x1 + 1.8 * (DATA.sex == "m") - 1.3 + DATA.x2 / 4))

    def figures(rows):
        each = []
        for name in "pq":
            rates = [(rows[name][rows.sex == sex] > 0.5).mean() for sex in "fm"]
            auc = stats.mannwhitneyu(*(rows[name][rows.event == k] for k in (1, 0))).statistic
            auc /= rows.event.sum() * (1 - rows.event).sum()
            each.append([cohens_d(rows, name), np.ptp(rates), min(rates) / max(rates), auc])
        return [each[0][0], *np.subtract(*each)]

    found = audit(data, {"fitted": "p", "old": "q"}, by="sex", positive=1)
    paired = found.gap_differences.set_index("measure")
    ours = pd.DataFrame(
        [
            gap(found, "standardised_difference", "sex"),
            *(paired.loc[m] for m in ("standardised_difference", "selection_rate", "impact_ratio")),
            found.cost.set_index("measure").loc["auc"],
        ]
    )
    np.testing.assert_allclose(ours["estimate"], figures(data))
    draws = [figures(data.sample(frac=1, replace=True, random_state=k)) for k in range(200)]
    widths = (ours["conf_high"] - ours["conf_low"]) / (2 * 1.96 * np.std(draws, axis=0))
    assert widths.between(0.85, 1.2).all()


def test_an_audit_is_plotted_reported_and_exported(tmp_path):
    found = audit(prediction={"<new>": RES, "$old$": "q"}, reference={"sex": "m"}, permutations=9)
    drawn = {line.get_label(): line.get_xdata() for line in found.plot().axes[0].lines}
    rates = by_group(found, "selection_rate", "sex", model="<new>")["estimate"]
    np.testing.assert_allclose(drawn["<new>"][:2], rates, atol=5e-4)
    found.plot("calibration").canvas.draw()
    found.plot(measure="impact_ratio").canvas.draw()
    found.report(tmp_path / "audit.html")
    text = (tmp_path / "audit.html").read_text()
    assert "&lt;new&gt;" in text and f"{rates['f']:.3f}" in text and "sex against m" in text
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["reference"]
    with pytest.raises(pf.FairModelError, match="count or an amount"):
        found.plot("lift")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prediction": "pp"}, "'pp'"),
        ({"prediction": {}}, "prediction is empty"),
        ({"prediction": np.ones(5)}, "5 values"),
        ({"prediction": HistGradientBoostingClassifier()}, "pass what it predicts"),
        ({"prediction": "grade"}, "not classes of 'event'"),
        ({"prediction": DATA.p.replace(DATA.p[0], np.inf)}, "infinite in 1 of"),
        ({"prediction": DATA.p * np.nan}, "No row has every prediction"),
        ({"response": "grade"}, "must have 3 columns"),
        ({"prediction": RES, "response": "y"}, "not what the response 'y' holds"),
        ({"prediction": ["p", "x1"], "threshold": 2}, "dict of thresholds"),
        ({"threshold": {"p": 0.5}}, "threshold names 'p'"),
        ({"threshold": 0.5, "rate": 0.5}, "not both"),
        ({"rate": 70}, "between 0 and 1"),
        ({"reference": "m"}, "for each attribute"),
        ({"reference": {"sex": "male"}}, "not a group of 'sex'"),
        ({"reference": {"race": "White"}}, "not audited"),
        ({"by": None}, "by must name"),
    ],
)
def test_bad_input_names_the_cause(options, message):
    with pytest.raises(pf.InputError, match=message):
        audit(**options)


def test_the_rmse_of_long_tailed_errors_is_covered():
    errors = np.random.default_rng(0).lognormal(sigma=0.6, size=20_000)
    rows = pd.DataFrame({"y": errors, "guess": -1e-9, "team": np.arange(20_000) % 200})
    found = pf.audit(rows, prediction="guess", response="y", by="C(team)", permutations=0).by_group
    found, true = found.query("measure == 'rmse'"), np.exp(0.6**2)
    assert len(found) == 200
    assert ((found["conf_low"] < true) & (true < found["conf_high"])).mean() > 0.92


def test_a_difference_of_gaps_that_may_be_reversed_has_no_sign():
    coin = np.random.default_rng(0).choice(["heads", "tails"], len(DATA))
    options = {"prediction": ["p", "q"], "by": {"coin": coin}, "permutations": 0}
    found = pf.audit(DATA, response="event", **options)
    gaps, paired = (
        f.query("measure == 'mean_prediction'") for f in (found.gaps, found.gap_differences)
    )
    assert (gaps["conf_low"] == 0).all()
    assert paired["conf_low"].item() == -paired["conf_high"].item() < 0
