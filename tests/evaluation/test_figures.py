"""The audit's figures against fairlearn, scikit-learn, scipy, statsmodels and lifelines."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from fairlearn import metrics as fl
from lifelines.utils import concordance_index
from scipy import stats
from sklearn import metrics as sk
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

import pyfairml as pf
from pyfairml.evaluation import scores
from tests.figures import close_figures  # noqa: F401
from tests.simulate import SENSITIVE, formula, simulate

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

TRAIN, NEW = simulate(500), simulate(600, seed=1)
NEW["w"] = np.random.default_rng(2).uniform(0.2, 3, len(NEW))
BY = ["sex", "region"]
OF_DECISIONS = {
    "selection_rate": fl.selection_rate,
    "true_positive_rate": fl.true_positive_rate,
    "false_positive_rate": fl.false_positive_rate,
    "precision": sk.precision_score,
    "error_rate": sk.zero_one_loss,
}


def fit(family, data=TRAIN, r=0.05, **arguments):
    return pf.fgrrm(
        formula(family, "x1 + x2"), data, sensitive=SENSITIVE, r=r, family=family, **arguments
    )


def pick(frame, **keys):
    if "model" in frame:
        keys.setdefault("model", "fitted")
    return frame[(frame[list(keys)] == pd.Series(keys)).all(axis=1)]


def by_group(audit, measure, attribute, **keys):
    return pick(audit.by_group, measure=measure, attribute=attribute, **keys).set_index("group")


def gap(audit, measure, attribute):
    return pick(audit.gaps, measure=measure, attribute=attribute, among="all").iloc[0]


def assert_equals_metric_frame(audit, metrics, observed, predicted, weights=None):
    parameters = {name: {"sample_weight": weights} for name in metrics}
    for columns in (["sex"], BY):
        theirs = fl.MetricFrame(
            metrics=metrics,
            y_true=observed,
            y_pred=predicted,
            sensitive_features=NEW[columns],
            sample_params=parameters,
        )
        name = " × ".join(columns)
        labels = [" × ".join(np.atleast_1d(key)) for key in theirs.by_group.index]
        for measure in metrics:
            ours = by_group(audit, measure, name)["estimate"]
            assert list(ours.index) == labels
            np.testing.assert_allclose(ours, theirs.by_group[measure], rtol=1e-10)
            assert gap(audit, measure, name).estimate == pytest.approx(theirs.difference()[measure])
            overall = pick(audit.overall, measure=measure)["estimate"].item()
            assert overall == pytest.approx(theirs.overall[measure])


@pytest.fixture(scope="module")
def binomial():
    return fit("binomial")


@pytest.fixture(scope="module")
def of_binomial(binomial):
    return binomial.audit(NEW, by=BY, permutations=0)


@pytest.mark.parametrize(("threshold", "weights"), [(None, None), (0.35, "w")])
def test_rates_equal_fairlearn(binomial, threshold, weights):
    audit = binomial.audit(NEW, by=BY, threshold=threshold, weights=weights, permutations=0)
    p, w = binomial.predict(NEW), NEW[weights] if weights else None
    selected = (p > (threshold or 0.5)).astype(int)
    assert_equals_metric_frame(audit, OF_DECISIONS, NEW["event"], selected, w)
    of_scores = {
        "mean_prediction": fl.mean_prediction,
        "brier": sk.brier_score_loss,
        "auc": sk.roc_auc_score,
    }
    assert_equals_metric_frame(audit, of_scores, NEW["event"], p, w)
    ratio = fl.demographic_parity_ratio(
        NEW["event"], selected, sensitive_features=NEW[BY], sample_weight=w
    )
    assert gap(audit, "impact_ratio", "sex × region").estimate == pytest.approx(ratio)


@pytest.mark.parametrize(("family", "response"), [("gaussian", "y"), ("poisson", "count")])
def test_errors_equal_fairlearn(family, response):
    res = fit(family)
    metrics = {
        "mean_prediction": fl.mean_prediction,
        "rmse": sk.root_mean_squared_error,
        "mae": sk.mean_absolute_error,
    }
    audit = res.audit(NEW, by=BY, weights="w", threshold=1.2, permutations=0)
    predicted = res.predict(NEW)
    assert_equals_metric_frame(audit, metrics, NEW[response], predicted, NEW["w"])
    rates = {"selection_rate": fl.selection_rate}
    assert_equals_metric_frame(audit, rates, NEW[response], (predicted > 1.2) * 1, NEW["w"])


def test_the_positive_class_can_be_the_first(binomial):
    audit = binomial.audit(NEW, by=BY, positive=0, threshold=0.6, permutations=0)
    selected = (1 - binomial.predict(NEW) > 0.6).astype(int)
    assert_equals_metric_frame(audit, OF_DECISIONS, 1 - NEW["event"], selected)


def test_each_class_is_set_against_the_rest():
    res = fit("multinomial")
    called = res.predict(NEW, type="class").astype(str)
    one = res.audit(NEW, by=BY, positive="b", permutations=0)
    assert_equals_metric_frame(one, OF_DECISIONS, (NEW["grade"] == "b") * 1, (called == "b") * 1)
    every = res.audit(NEW, by="sex", permutations=0)
    for level in "abc":
        ours = by_group(every, "selection_rate", "sex", output=level)["estimate"]
        np.testing.assert_allclose(ours, (called == level).groupby(NEW["sex"]).mean())
    wrong = (called != NEW["grade"]).groupby(NEW["sex"]).mean()
    np.testing.assert_allclose(by_group(every, "error_rate", "sex")["estimate"], wrong)


def test_concordance_by_group_equals_lifelines_with_ties():
    res = fit("cox")
    new = NEW.assign(time=NEW["time"].round(1) + 0.1, **NEW[["x1", "x2", "age"]].round())
    audit = res.audit(new, by=BY, horizon=0.7, permutations=0)
    ours = by_group(audit, "concordance", "sex × region")["estimate"]
    eta = res.predict(new, type="link").round(10)
    for key, part in new.groupby(BY):
        theirs = concordance_index(part["time"], -eta[part.index], part["status"])
        assert ours[" × ".join(key)] == pytest.approx(theirs, abs=1e-12)
    risk = 1 - np.ravel(res.predict_survival(new, [0.7]))
    expected = pd.Series(risk).groupby(new["sex"]).mean()
    np.testing.assert_allclose(by_group(audit, "mean_prediction", "sex")["estimate"], expected)


def test_expected_events_add_up_to_the_observed_on_the_training_rows():
    overall = fit("cox").audit(by="sex", permutations=0).overall
    ratios = overall[overall["measure"] == "observed_over_expected"]["estimate"]
    np.testing.assert_allclose(ratios, [1, 1, 1])


def test_rates_are_per_unit_of_exposure():
    data = TRAIN.assign(years=np.linspace(0.5, 4, len(TRAIN)))
    res = fit("poisson", data, exposure="years")
    audit = res.audit(by="sex", permutations=0)
    totals = data.assign(mean=res.fittedvalues).groupby("sex")[["count", "mean", "years"]].sum()
    for measure, top, bottom in [
        ("observed_rate", "count", "years"),
        ("predicted_rate", "mean", "years"),
        ("observed_over_expected", "count", "mean"),
    ]:
        ours = by_group(audit, measure, "sex")["estimate"]
        np.testing.assert_allclose(ours, totals[top] / totals[bottom])


def test_the_ratio_of_predictions_and_the_lift_curve_are_by_exposure():
    data = TRAIN.assign(years=np.random.default_rng(0).uniform(0.1, 4, len(TRAIN)))
    res = fit("poisson", data, exposure="years")
    audit = res.audit(by="sex", permutations=0)
    rows = data.assign(mean=res.fittedvalues, rate=res.fittedvalues / data.years).sort_values(
        "rate"
    )
    rates = rows.groupby("sex")["mean"].sum() / rows.groupby("sex")["years"].sum()
    assert gap(audit, "prediction_ratio", "sex").estimate == pytest.approx(min(rates) / max(rates))
    tenth = ((rows.years.cumsum() - rows.years) / rows.years.sum() * 10).astype(int)
    totals = rows.groupby(tenth)[["count", "mean", "years"]].sum()
    for measure, top in [("observed_rate", "count"), ("predicted_rate", "mean")]:
        ours = pick(audit.lift, measure=measure)["estimate"]
        np.testing.assert_allclose(ours, totals[top] / totals["years"])
    drawn = {line.get_label(): line.get_ydata() for line in audit.plot("lift").axes[0].lines}
    np.testing.assert_allclose(drawn["This model"], totals["count"] / totals["years"])


def test_distance_is_kolmogorov_and_smirnovs(binomial, of_binomial):
    p = binomial.predict(NEW)
    parts = dict(iter(p.groupby(NEW["region"])))
    for name, own in parts.items():
        theirs = stats.ks_2samp(own, p.drop(own.index)).statistic
        ours = by_group(of_binomial, "distance", "region")["estimate"][name]
        assert ours == pytest.approx(theirs)
    widest = max(stats.ks_2samp(a, b).statistic for a in parts.values() for b in parts.values())
    assert gap(of_binomial, "distance", "region").estimate == pytest.approx(widest)


def test_intervals_are_wilsons_newcombes_and_students(binomial, of_binomial):
    limits = ["conf_low", "conf_high"]
    counts = (binomial.predict(NEW) > 0.5).groupby(NEW["sex"]).agg(["sum", "size"])
    wilson = proportion_confint(counts["sum"], counts["size"], method="wilson")
    np.testing.assert_allclose(by_group(of_binomial, "selection_rate", "sex")[limits].T, wilson)
    side = NEW["x1"] > 0
    events = NEW["event"].groupby(side).agg(["sum", "size"]).to_numpy()
    newcombe = confint_proportions_2indep(*events[1], *events[0], method="newcomb")
    audit = binomial.audit(NEW, by=side, permutations=0)
    assert tuple(gap(audit, "mean_observed", "x1")[limits]) == pytest.approx(newcombe)
    audit = fit("gaussian").audit(NEW, by="sex", alpha=0.1, permutations=0)
    student = stats.ttest_1samp(NEW["y"][NEW["sex"] == "f"], 0).confidence_interval(0.9)
    assert tuple(by_group(audit, "mean_observed", "sex").loc["f", limits]) == pytest.approx(student)


def test_calibration_is_by_fifths_of_the_prediction(binomial, of_binomial):
    band = pd.qcut(binomial.predict(NEW), 5, labels=False)
    ours = pick(of_binomial.calibration, measure="mean_observed", attribute="sex")
    np.testing.assert_allclose(ours["estimate"], NEW.groupby(["sex", band])["event"].mean())


@pytest.mark.parametrize(
    ("family", "response", "model"),
    [
        ("gaussian", "y", smf.ols),
        ("binomial", "event", smf.logit),
        ("poisson", "count", smf.poisson),
    ],
)
def test_the_comparison_models_are_the_usual_regressions(family, response, model):
    res = fit(family)
    audit = res.audit(NEW, by="sex", permutations=0)
    for name, right in [("unconstrained", "x1 + x2 + age + sex"), ("omitted", "x1 + x2")]:
        predicted = model(f"{response} ~ {right}", TRAIN).fit(disp=0).predict(NEW)
        ours = by_group(audit, "mean_prediction", "sex", model=name)["estimate"]
        np.testing.assert_allclose(ours, predicted.groupby(NEW["sex"]).mean(), atol=1e-6)
        measure, loss = "rmse", partial(sk.root_mean_squared_error, NEW[response])
        if family == "binomial":
            measure, loss = "auc", partial(sk.roc_auc_score, NEW[response])
        cost = pick(audit.cost, against=name, measure=measure)["estimate"].item()
        assert cost == pytest.approx(loss(res.predict(NEW)) - loss(predicted), abs=1e-6)


def test_proxies_are_correlations_in_order(binomial):
    proxies = binomial.audit(permutations=0).proxies.set_index(["attribute", "predictor"])
    assert list(proxies.loc["age"].index) == ["(all)", "x1", "x2"]
    assert list(proxies.loc["sex"].index) == ["(all)", "x2", "x1"]
    found = proxies["estimate"]
    assert found["age", "x1"] == pytest.approx(TRAIN["age"].corr(TRAIN["x1"]))
    assert found["sex", "x2"] == pytest.approx(TRAIN["x2"].corr(TRAIN["sex"] == "m"))
    assert found["age", "(all)"] ** 2 == pytest.approx(smf.ols("age ~ x1+x2", TRAIN).fit().rsquared)


def test_the_permutation_test_tells_the_models_apart():
    tests = fit("gaussian", r=0).audit(permutations=199).dependence
    p = tests.set_index(["model", "definition"])["pvalue"]
    assert p["unconstrained", "dp"] == p["omitted", "dp"] == 1 / 200
    assert p["fitted", "dp"] > 0.05


@pytest.mark.parametrize("family", ["binomial", "cox"])
def test_frequency_weights_equal_repeated_rows(family):
    data = TRAIN[:200].assign(w=np.arange(200) % 3 + 1)
    weighted = fit(family, data, weights="w", weight_type="frequency").audit(permutations=0)
    repeated = fit(family, data.loc[data.index.repeat(data["w"])]).audit(permutations=0)
    for name in ("overall", "by_group", "cost", "calibration", "proxies"):
        pd.testing.assert_frame_equal(getattr(weighted, name), getattr(repeated, name), atol=1e-5)


def test_copies_in_a_cluster_narrow_no_interval():
    data = TRAIN.assign(person=range(len(TRAIN)))
    once = fit("gaussian", data).audit(by="sex", permutations=0)
    copies = pd.concat([data] * 4, ignore_index=True)
    clustered = fit("gaussian", copies, groups="person").audit(by="sex", permutations=0)
    for measure in ("mean_prediction", "rmse"):
        left, right = (by_group(a, measure, "sex")["conf_high"] for a in (once, clustered))
        np.testing.assert_allclose(left, right, rtol=1e-6)


def test_many_rows_are_sampled_for_ranks_alone(binomial, monkeypatch):
    data = simulate(40_000, seed=3).assign(team=lambda d: np.where(d.index % 500, "big", "tiny"))
    monkeypatch.setattr(scores, "MOST_GATHERED", 5_000)
    audit, p = binomial.audit(data, by="team", permutations=0), binomial.predict(data)
    means = by_group(audit, "mean_prediction", "team")["estimate"]
    np.testing.assert_allclose(means, p.groupby(data["team"]).mean())
    auc = {k: sk.roc_auc_score(part["event"], p[part.index]) for k, part in data.groupby("team")}
    ours = by_group(audit, "auc", "team")
    assert ours["estimate"]["tiny"] == pytest.approx(auc["tiny"])
    assert ours["n"]["big"] < 2_500
    assert ours["conf_low"]["big"] < auc["big"] < ours["conf_high"]["big"]
