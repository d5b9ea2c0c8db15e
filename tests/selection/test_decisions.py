"""Impact ratios and gaps along r and on test folds, and the choice of a model by them."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fl

import pyfairml as pf
from pyfairml.rows.block import uniform
from tests.figures import close_figures  # noqa: F401
from tests.partitioned import partitioned
from tests.simulate import simulate

DATA, NEW = simulate(600), simulate(500, seed=1)
for table in (DATA, NEW):
    table["present"] = 600 - 40 * (table.x1 + table.age)  # a credit score: high is not the event
CALL = {"formula": "event ~ x1 + x2 + region", "sensitive": ["age", "sex"], "r": [0, 0.1, 1]}
RULE = {"rate": 0.6, "positive": 0}


@pytest.fixture(scope="module")
def path():
    return pf.path("fgrrm", data=DATA, **CALL)


@pytest.fixture(scope="module")
def cv():
    return pf.cross_validate("fgrrm", data=DATA, cv=3, threshold=0.6, positive=0, **CALL)


def fairlearns(observed, selected, groups):
    given = {"y_true": observed, "y_pred": selected, "sensitive_features": groups}
    return {
        "impact_ratio[sex]": fl.demographic_parity_ratio(**given),
        "selection_gap[sex]": fl.demographic_parity_difference(**given),
        "tpr_gap[sex]": fl.true_positive_rate_difference(**given),
        "fpr_gap[sex]": fl.false_positive_rate_difference(**given),
        "selection_rate": np.mean(selected),
        "accuracy": np.mean(observed == selected),
    }


def test_a_path_has_the_gaps_of_its_decisions(path):
    frame = path.to_frame(NEW, **RULE)
    for r in path:
        p = path[r].predict(NEW)
        expected = fairlearns(1 - NEW.event, 1 * (p < p.quantile(0.6)), NEW.sex)
        assert frame.loc[r, list(expected)].to_dict() == pytest.approx(expected)


def test_with_no_positive_class_a_path_has_both_ratios(path):
    row, called = path.to_frame().loc[1], path[1].predict() > 0.5
    for level, selected in [(1, called), (0, ~called)]:
        rates = selected.groupby(DATA.sex).mean()
        assert row[f"impact_ratio[sex][{level}]"] == pytest.approx(rates.min() / rates.max())


def test_small_groups_are_left_out_of_a_gap(path):
    team = NEW.sex.mask(NEW.index < 6, "few").rename("team")
    means = path[1].predict(NEW).groupby(team).mean()
    gap = path.to_frame(NEW, by=team).loc[1, "prediction_gap[team]"]
    assert gap == pytest.approx(abs(means["m"] - means["f"]))
    assert path.to_frame(NEW, by=team, min_size=6).loc[1, "prediction_gap[team]"] == pytest.approx(
        np.ptp(means)
    )


def test_folds_pool_each_groups_decisions(cv):
    parts = []
    for test in cv.folds:
        res = pf.fgrrm(data=DATA.drop(test), **CALL | {"r": 0.1})
        parts.append(res.predict(DATA.iloc[test]))
    p, row = pd.concat(parts).sort_index(), cv.to_frame().loc[0.1]
    expected = fairlearns(1 - DATA.event, 1 * (1 - p > 0.6), DATA.sex)
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    by_age = p.groupby(pd.qcut(DATA.age, 4), observed=True).mean()
    assert row["prediction_gap[age]"] == pytest.approx(np.ptp(by_age))
    assert f"{expected['impact_ratio[sex]']:.4f}" in str(cv.summary())


def test_best_chooses_on_a_ratio_or_a_gap(cv):
    table = cv.to_frame()
    lowest = table[["impact_ratio[age]", "impact_ratio[sex]"]].min(axis=1)
    limit = lowest[0.1]
    assert lowest[1] < limit and cv.best(min_ratio=limit).r == 0.1
    assert "impact ratio (lowest) of at least" in cv.best(min_ratio=limit).reason
    assert cv.best(table["selection_gap[age]"][0], measure="selection_gap[age]").r == 0
    assert cv.best(min_ratio=0, measure="impact_ratio[sex]").r == table["log_loss"].idxmin()
    with pytest.raises(pf.InfeasibleError, match=f"highest is {lowest.max():.4g}"):
        cv.best(min_ratio=1)
    with pytest.raises(pf.InputError, match="min_ratio="):
        cv.best(0.8, measure="impact_ratio")
    with pytest.raises(pf.InputError, match="Did you mean 'tpr_gap'"):
        cv.best(0.1, measure="tpr-gap")


def test_a_tradeoff_names_r_and_marks_an_outside_model(path, cv):
    selected = 1 * (NEW.present > NEW.present.quantile(0.4))
    expected = fairlearns(1 - NEW.event, selected, NEW.sex)
    (ax,) = path.plot("tradeoff", data=NEW, by="sex", outside="present", **RULE).axes
    drawn = {line.get_label(): line.get_xydata() for line in ax.lines}
    columns = ["impact_ratio[sex]", "accuracy"]
    np.testing.assert_allclose(drawn["present"], [[expected[name] for name in columns]])
    np.testing.assert_allclose(drawn["fgrrm"], path.to_frame(NEW, **RULE)[columns])
    assert {text.get_text() for text in ax.texts} == {"r = 0", "r = 0.1", "r = 1"}
    (ax,) = cv.plot(
        "tradeoff", measure="selection_gap[sex]", outside={"free": path[1]}, **RULE
    ).axes
    again = pf.cross_validate("fgrrm", data=DATA, cv=3, **CALL, **RULE).to_frame()
    drawn, columns[0] = (
        {line.get_label(): line.get_xydata() for line in ax.lines},
        "selection_gap[sex]",
    )
    np.testing.assert_allclose(drawn["fgrrm"], again[columns])
    np.testing.assert_allclose(drawn["free"], path.to_frame(**RULE).loc[[1], columns])


@pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")
@pytest.mark.parametrize("rule", [{"rate": 0.7}, {"threshold": 0.3}])
def test_outside_scores_select_by_the_models_own_rule(rule):
    call = CALL | {"sensitive": "sex", "r": [0.1, 1], "positive": 0, **rule}
    good = pd.Series(1 / (1 + np.exp(DATA.x1)))
    selected = good > (good.quantile(0.3) if "rate" in rule else 0.3)
    expected = fairlearns(1 - DATA.event, 1 * selected, DATA.sex)
    for search in (pf.path, partial(pf.cross_validate, cv=2)):
        (ax,) = search("rate_logit", data=DATA, **call).plot("tradeoff", outside=good).axes
        point = [expected["impact_ratio[sex]"], expected["accuracy"]]
        np.testing.assert_allclose(ax.lines[0].get_xydata(), [point])


def test_coded_groups_are_refused_in_paths_and_cross_validation():
    data = DATA.assign(race=1 + DATA.index % 3, x1=DATA.x1 + 3 * (DATA.index % 3 == 1))
    call = {"formula": "y ~ x1", "data": data.assign(y=data.y + data.x1), "r": [0.05, 1]}
    for search in (pf.path, partial(pf.cross_validate, cv=2)):
        with pytest.raises(pf.InputError, match=r"C\(race\).*I\(race\)"):
            search("frrm", sensitive="race", **call)
        for term in ("C(race)", "I(race)"):
            search("frrm", sensitive=term, **call)


@pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")
@pytest.mark.parametrize("groups", [None, "school"])
def test_partitions_are_cross_validated_on_folds_from_a_hash(groups):
    data = DATA.assign(w=1 + DATA.index % 3, school=DATA.index // 10)
    call = CALL | {"r": [0.1], "cv": 2, "weights": "w", "groups": groups}
    found = pf.cross_validate("fgrrm", data=partitioned(data, [0, 200, 600]), **call)
    draws = uniform(data.index.to_numpy() // (10 if groups else 1), found._splits.folds[0].seed)
    expected = pf.cross_validate("fgrrm", data=data, **call | {"cv": 1 * (draws >= 0.5)})
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), rtol=1e-6)
    with pytest.raises(pf.InputError, match="number of folds"):
        pf.cross_validate("fgrrm", data=partitioned(data), **call | {"cv": data.school})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda path: path.to_frame(treshold=0.3), "to_frame has no argument.*'threshold'"),
        (lambda path: path.plot("tradeoff", permutations=9), "plot has no argument"),
        (lambda path: path.plot("coefficients", rate=0.5), "takes no decision rule"),
        (lambda path: path.plot("tradeoff", outside=DATA.x1, loss="brier"), "have no brier"),
        (lambda path: pf.path("fgrrm", data=DATA, rate=0.5, **CALL), "to_frame or plot"),
    ],
)
def test_bad_arguments(path, call, message):
    with pytest.raises(pf.InputError, match=message):
        call(path)
