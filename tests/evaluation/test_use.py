"""Groups, rows and options, as users give them."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pyfairml as pf
from tests.every_model import MODELS, fit_named
from tests.figures import close_figures  # noqa: F401
from tests.simulate import SENSITIVE, simulate

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

DATA = simulate(300)
DATA["team"] = np.where(DATA.index % 25 == 0, "few", np.where(DATA["x1"] > 0.5, "high", "low"))
QUICK = {"permutations": 0}


@pytest.fixture(scope="module")
def res():
    return pf.fgrrm("event ~ x1 + x2", DATA, sensitive=SENSITIVE, r=0.05)


def sizes(audit, attribute):
    return audit.groups.set_index(["attribute", "group"])["rows"][attribute].to_dict()


@pytest.mark.parametrize("name", MODELS)
def test_every_model_is_audited(name):
    res = fit_named(name)
    audit = res.audit(by="sex", permutations=9)
    for frame in (audit.overall, audit.by_group, audit.gaps):
        known = frame.dropna(subset="estimate")
        assert set(known["model"]) == {"fitted", "unconstrained", "omitted"}
        assert (known["conf_low"] <= known["estimate"] + 1e-12).all()
        assert (known["estimate"] <= known["conf_high"] + 1e-12).all()
    if name != "cox":
        means = audit.overall.query("model == 'fitted' and measure == 'mean_prediction'")
        np.testing.assert_allclose(means["estimate"], res.fittedvalues.mean(), atol=1e-9)
    assert audit.dependence["pvalue"].between(0.1, 1).all()
    assert "Gaps between the 2 groups of sex" in str(audit.summary(full=True))
    assert len(json.loads(json.dumps(audit.to_dict(), allow_nan=False))["gaps"]) == len(audit.gaps)


def test_a_number_is_binned_and_crossed(res):
    audit = res.audit(**QUICK)
    assert list(audit.groups["attribute"].unique()) == ["age", "sex", "age × sex"]
    assert list(sizes(audit, "age").values()) == [75] * 4
    audit = res.audit(bins={"age": [0, 1.5]}, **QUICK)
    band = pd.cut(DATA["age"], [-np.inf, 0, 1.5, np.inf], labels=["<= 0", "(0, 1.5]", "> 1.5"])
    expected = (band.astype(str) + " × " + DATA["sex"]).value_counts()
    assert sizes(audit, "age × sex") == expected.to_dict()
    assert not res.audit(intersections=False, **QUICK).groups["intersection"].any()


def test_small_groups_are_flagged_and_gaps_are_given_without_them(res):
    audit = res.audit(DATA, by="team", **QUICK)
    assert audit.groups.set_index("group")["small"].to_dict() == {
        "few": True,
        "high": False,
        "low": False,
    }
    gaps = audit.gaps.query("model == 'fitted' and measure == 'mean_prediction'")
    means = res.fittedvalues.groupby(DATA["team"]).mean()
    large = gaps.set_index("among").loc["large"]
    assert large["estimate"] == pytest.approx(means["high"] - means["low"])
    assert (large["highest"], large["lowest"]) == ("high", "low")
    assert "! 12" in str(audit)
    assert "not covered by the bound: team" in " ".join(audit.notes)
    assert not res.audit(DATA, by="team", min_size=12, **QUICK).groups["small"].any()


def test_a_rate_is_small_if_few_rows_count_towards_it(res):
    positive = DATA.index[DATA["event"] == 1]
    part = pd.Series(np.where(DATA.index % 2, "odd", "even"), name="part")
    part[positive[:5].union(DATA.index.difference(positive)[:40])] = "few positives"
    audit = res.audit(by=part, **QUICK)
    assert not audit.groups["small"].any()
    large = audit.gaps.query("among == 'large' and measure == 'true_positive_rate'")
    assert {*large["highest"], *large["lowest"]} == {"odd", "even"}


def test_a_gap_names_the_groups_at_its_ends():
    data = DATA.assign(y=DATA["x1"] + 3 * (DATA["sex"] == "m") - 2 * DATA["x2"])
    text = str(pf.frrm("y ~ x1 + x2", data, sensitive="sex", r=1).audit(**QUICK))
    means = data.groupby("sex")["y"].mean()
    assert means["m"] > means["f"]
    lines = text.splitlines()
    gaps = lines[lines.index("Gaps between the 2 groups of sex") :]
    at = next(k for k, line in enumerate(gaps) if line.startswith("Mean prediction"))
    assert gaps[at + 1].split()[3:6] == ["m", "/", "f"]


def test_an_undeclared_column_stays_with_its_rows():
    data = DATA.assign(x1=DATA["x1"].mask(DATA.index % 7 == 0))
    data.loc[[1, 2], "team"] = None
    data = data.sample(frac=1, random_state=0)
    res = pf.frrm("y ~ x1 + x2", data, sensitive="sex", r=0.1)
    expected = res.fittedvalues.groupby(data["team"].fillna("(missing)")).mean().to_dict()
    for table, by in [
        (data, "team"),
        (pl.from_pandas(data), "team"),
        (None, data["team"].sort_index()),
        (None, {"team": data["team"].to_numpy()}),
    ]:
        found = res.audit(table, by=by, **QUICK).by_group
        found = found.query("model == 'fitted' and measure == 'mean_prediction'")
        assert found.set_index("group")["estimate"].to_dict() == pytest.approx(expected)


def test_rows_without_a_response_have_their_predictions_audited(res):
    with pytest.warns(pf.FairModelWarning, match="lacks the response 'event'"):
        audit = res.audit(DATA.drop(columns="event"), by="sex", permutations=9)
    measures = {"mean_prediction", "selection_rate", "impact_ratio", "distance"}
    assert set(audit.by_group["measure"]) == measures
    assert set(audit.dependence["definition"]) == {"dp"}
    assert "Selection rate by group" in str(audit)


@pytest.mark.parametrize("name", ["cox", "zlm", "facil"])
def test_a_loaded_model_recognises_its_training_rows(name, tmp_path):
    res, training, new = fit_named(name), simulate(200), simulate(200, seed=5)
    res.save(tmp_path / "model.pfm")
    loaded, options = pf.load(tmp_path / "model.pfm"), {"by": "sex", **QUICK}
    with pytest.raises(pf.FairModelError, match="Pass the rows to audit as data="):
        loaded.audit()
    pd.testing.assert_frame_equal(
        loaded.audit(training, **options).by_group, res.audit(**options).by_group, atol=1e-6
    )
    audit = loaded.audit(new, **options)
    own = res.audit(new, **options).by_group.query("model == 'fitted'")
    pd.testing.assert_frame_equal(audit.by_group, own)
    assert "a saved model does not hold" in audit.notes[0]
    other = training.assign(sex=training["sex"].to_numpy()[::-1])
    assert set(loaded.audit(other, **options).overall["model"]) == {"fitted"}


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (DATA[:1], {}),
        (DATA[DATA["sex"] == "f"], {"by": "sex"}),
        (DATA[DATA["event"] == 0], {}),
        (DATA, {"threshold": 1}),
        (DATA, {"threshold": 0}),
    ],
)
def test_degenerate_rows_give_gaps_in_the_table_not_errors(res, rows, options):
    audit = res.audit(rows, permutations=9, **options)
    assert audit.groups.groupby("attribute")["rows"].sum().eq(len(rows)).all()
    assert "nan" not in str(audit.summary(full=True))


def test_an_audit_pickles(res):
    audit = res.audit(by="sex", **QUICK)
    assert str(pickle.loads(pickle.dumps(audit))) == str(audit)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "team"}, r"audit\(df, by='team'\)"),
        ({"data": DATA, "by": "taem"}, "Did you mean 'team'"),
        ({"treshold": 0.3}, "^audit has no argument 'treshold'. Did you mean 'threshold'"),
        ({"by": []}, "by is empty"),
        ({"by": DATA["x1"].astype(str), "bins": {"x2": 3}}, "bins names 'x2'"),
        ({"by": {"team": [1, 2]}}, "300"),
        ({"threshold": 60}, "pass 0.6"),
        ({"positive": "yes"}, "not a class of 'event'"),
        ({"horizon": 5}, "for Cox models"),
        ({"bins": "quartiles"}, "list of cut points"),
        ({"alpha": 95}, "alpha"),
        ({"weights": "x1"}, "pass data with it"),
        ({"data": DATA.drop(columns="sex")}, "'sex'"),
        ({"data": simulate(600).assign(id=lambda d: d["y"].astype(str)), "by": "id"}, "600 groups"),
    ],
)
def test_bad_input_names_the_cause(res, options, message):
    with pytest.raises(pf.InputError, match=message):
        res.audit(**options)


def test_a_column_of_large_numbers_does_not_make_other_rows_pass_for_the_training_rows():
    train = DATA.assign(x1=1.7e12 + 1e9 * DATA["x1"])  # a time in milliseconds
    fitted = pf.frrm("y ~ x1 + x2", train, sensitive="sex", r=0.1)
    assert fitted.audit(train.copy(), **QUICK).to_dict()["settings"]["training"]
    other = train.assign(sex=train["sex"].to_numpy()[::-1])
    found = fitted.audit(other, **QUICK).by_group
    found = found.query("model == 'fitted' and measure == 'mean_prediction'")
    expected = fitted.predict(other).groupby(other["sex"]).mean()
    np.testing.assert_allclose(found["estimate"], expected, rtol=1e-9)


def test_the_training_rows_in_other_clusters_are_audited_in_those():
    train, coarse = DATA.assign(school=DATA.index // 2), DATA.assign(school=DATA.index // 30)
    first, second = (
        pf.frrm("y ~ x1 + x2", table, sensitive="sex", r=0.1, groups="school")
        for table in (train, coarse)
    )
    assert first.audit(train.copy(), **QUICK).to_dict()["settings"]["training"]
    pd.testing.assert_frame_equal(
        first.audit(coarse, **QUICK).overall, second.audit(**QUICK).overall, rtol=1e-8
    )


def test_with_no_positive_class_both_ratios_are_shown_with_the_group_that_is_worse_off(res):
    audit = res.audit(by="sex", **QUICK)
    lines = [line.split() for line in str(audit).splitlines()]
    called = res.predict() > 0.5
    for level, selected in [("1", called), ("0", ~called)]:
        rates = selected.groupby(DATA["sex"]).mean()
        at = next(
            k
            for k, line in enumerate(lines)
            if line[:5] == ["Impact", "ratio,", "event", "=", level]
        )
        assert lines[at][5] == f"{rates.min() / rates.max():.3f}"
        assert lines[at + 1][:3] == ["worse", "off", rates.idxmin()]
    named = res.audit(by="sex", positive=0, **QUICK).gaps.query("measure == 'impact_ratio'")
    assert set(named["output"]) == {"0"}


def test_declared_classes_are_audited_and_by_takes_terms():
    data = DATA.assign(code=DATA.index % 15)
    res = pf.fgrrm("event ~ x1", data, sensitive=["I(age > 0)", "C(code)"], r=1)
    audit = res.audit(intersections=False, **QUICK)
    assert sizes(audit, "I(age > 0)") == (data.age > 0).astype(str).value_counts().to_dict()
    assert len(sizes(audit, "code")) == 15 and "covered" not in " ".join(audit.notes)
    audit = res.audit(data, by=["I(x2>1)", "sex:team"], **QUICK)
    assert sizes(audit, "I(x2 > 1)")["True"] == (data.x2 > 1).sum()
    assert sizes(audit, "sex × team")["f × few"] == len(data.query("sex == 'f' and team == 'few'"))


def numbers(text):
    return np.array(re.findall(r"-?\d+\.\d+", text), dtype=float)


def test_nothing_printed_or_drawn_tells_of_a_group_of_under_five(tmp_path):
    site = np.where(DATA.index < 2, "isle", np.where(DATA.index % 2, "east", "west"))
    data = DATA.assign(
        site=site, y=DATA.y.mask(DATA.index < 2, 77.686), x1=DATA.x1.mask(DATA.index < 2, 55)
    )
    res = pf.frrm("y ~ x1 + x2", DATA, sensitive="sex", r=0.1)
    audit = res.audit(data, by=["site", "sex"], reference={"site": "east"}, min_size=0, **QUICK)
    hidden = audit.by_group.query("group == 'isle' and measure == 'mean_observed'")
    assert hidden["suppressed"].all() and hidden["estimate"].iloc[0] == pytest.approx(77.686)
    audit.report(tmp_path / "audit.md")
    for text in (str(audit.summary(full=True)), (tmp_path / "audit.md").read_text()):
        estimates = re.sub(r"\[.*?\]", "", text)  # the two, and any gap to them, are above 30
        assert np.abs(numbers(estimates)).max() < 20 and np.abs(numbers(text)).max() < 30
        assert all(not len(numbers(line)) for line in text.splitlines() if "isle" in line)
    (ax,) = audit.plot().axes
    assert ax.get_xlim()[1] < 20 and "isle" not in [t.get_text() for t in ax.get_yticklabels()]


def test_a_lone_row_cannot_be_found_by_subtracting_the_other_groups():
    site = np.where(DATA.index < 1, "isle", np.where(DATA.index % 2, "east", "west"))
    errors = []
    for y in np.linspace(-3, 3, 7):
        data = DATA.assign(site=site, y=DATA.y.mask(DATA.index < 1, y) + y / 70)
        audit = pf.audit(data, prediction="x1", by="site", response="y", **QUICK)
        whole, groups = audit.summary(full=True).tables[0], audit.summary(full=True).tables[3]
        assert groups.header[2] == whole.rows[0][0] == "Mean observed"
        others = sum(
            int(row[1]) * numbers(row[2])[0] for row in groups.rows if row[0] in ("east", "west")
        )
        errors.append(300 * numbers(whole.rows[0][1])[0] - others - data.y[0])
    assert np.std(errors) > DATA.y.std() / 3
