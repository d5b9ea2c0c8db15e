"""``pyfairml audit``, ``pyfairml report``, and ``fit`` with held-out rows."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import pyfairml as pf
from tests.simulate import simulate

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

FIT = "fit data.csv --formula 'event ~ x1 + region' --sensitive sex --model zlrm --r 0.1"
QUICK = "--permutations 0"


def assert_same(found, audit):
    for name in ("overall", "by_group", "gaps", "reference"):
        pd.testing.assert_frame_equal(
            pd.DataFrame(found[name]), pd.DataFrame(audit.to_dict()[name])
        )


def fitted(rows):
    return pf.zlrm("event ~ x1 + region", rows, sensitive="sex", r=0.1)


@pytest.fixture
def scored(table):
    rows = table.assign(old=600 + 50 * table.x1, new=expit(table.y), band=table.w)
    rows.to_csv("data.csv", index=False)
    return rows


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        (
            "--rate 0.7 --positive 0 --reference sex=m --reference 'I(age >= 1)=False'",
            {"rate": 0.7, "positive": 0, "reference": {"sex": "m", "I(age >= 1)": False}},
        ),
        (
            "--threshold old=620,new=0.4 --weights w --groups team --reference band=2",
            {
                "threshold": {"old": 620, "new": 0.4},
                "weights": "w",
                "groups": "team",
                "reference": {"band": 2},
            },
        ),
    ],
)
def test_columns_of_scores(run, scored, flags, arguments):
    by = ["sex", "I(age >= 1)", "band"]
    expected = pf.audit(
        scored, prediction=["old", "new"], by=by, response="event", permutations=0, **arguments
    )
    line = "audit data.csv --scores old --scores new --response event --by sex --by 'I(age >= 1)'"
    assert_same(run(f"{line} --by band {flags} {QUICK} --json").json(), expected)


def test_a_saved_model_alone_and_beside_scores(run, scored):
    fitted(scored).save("model.pfm")
    results = pf.load("model.pfm")
    expected = results.audit(scored, by=["region"], permutations=0)
    assert run(f"audit model.pfm --by region data.csv {QUICK}").out == f"{expected.summary()}\n"
    both = {"fair model": results, "new": "new"}
    expected = pf.audit(scored, prediction=both, by="sex", rate=0.5, permutations=0)
    line = f"audit model.pfm data.csv --scores new --rate 0.5 {QUICK} --json"
    assert_same(run(line).json(), expected)
    assert run(f"report model.pfm --title Loans data.csv --output out.md {QUICK}").status == 0
    assert Path("out.md").read_text().startswith("# Loans")
    assert run(f"report model.pfm data.csv --scores new --output out.md {QUICK}").status == 0
    assert re.search(r"\| new +\|", Path("out.md").read_text())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "Give a saved model"),
        ("--scores old", "--by sex"),
        ("--scores odl --by sex", "Did you mean 'old'"),
        ("--scores old --by sex --reference m", "race=White"),
        ("--scores old --by sex --offset w", "cannot go with --scores"),
        ("--scores old --by sex --report data.csv", "would overwrite"),
    ],
)
def test_errors(run, scored, flags, message):
    assert message in run(f"audit data.csv {flags}").error()


def test_a_test_file_is_audited_with_all_comparators(run, table):
    test = simulate(120, seed=1)
    test.loc[0, "region"] = "moon"
    test.to_csv("test.csv", index=False, sep=";")
    outcome = run(f"{FIT} --test test.csv {QUICK} --json")
    found = outcome.json()["audit"]
    assert_same(found, fitted(table).audit(test[1:], permutations=0))
    assert {row["model"] for row in found["overall"]} > {"fitted"}
    assert re.search("1 of 120 rows get no score.*moon", outcome.err)


def test_a_share_is_held_out_by_whole_clusters(run, table):
    found = run(f"{FIT} --groups team --test 0.2 --by team --bins 99 {QUICK} --json").json()
    assert found["nobs"] == 120
    teams = [int(float(row["group"])) for row in found["audit"]["groups"]]
    assert [row["rows"] for row in found["audit"]["groups"]] == [5] * 6
    expected = fitted(table[~table.team.isin(teams)]).params
    np.testing.assert_allclose([row["estimate"] for row in found["coefficients"]], expected)


def test_the_manuals_three_commands_for_a_lender(run, pytestconfig):
    rows = simulate(900).assign(race=np.random.default_rng(0).choice(["Black", "White"], 900))
    loans = rows[["sex", "race", "x1", "x2", "region"]].assign(
        id=range(900), default=rows.event, score=(650 - 40 * rows.x1 - 20 * rows.age).round()
    )
    loans.to_csv("loans.csv", index=False)
    applicants = loans.drop(columns=["sex", "race", "default", "score"])
    applicants.to_csv("applicants.csv", index=False)
    page = (pytestconfig.rootpath / "docs" / "command-line.md").read_text(encoding="utf-8")
    commands = re.findall(r"(?m)^pyfairml (.*)", page.replace("\\\n", ""))
    present, alternative, reasons = (run(command) for command in commands[:3])
    assert (present.status, alternative.status, reasons.status) == (0, 0, 0)
    assert "White" in present.out
    assert "fair model" in alternative.out
    assert ">score<" in Path("report.html").read_text(encoding="utf-8")
    selected = run(f"{commands[1]} {QUICK} --json").json()["audit"]["overall"]
    selected = [row["estimate"] for row in selected if row["measure"] == "selection_rate"]
    assert selected == pytest.approx([0.7, 0.7], abs=0.06)
    decisions, results = pd.read_csv("decisions.csv"), pf.load("model.pfm")
    assert decisions.predicted_class.tolist() == results.predict(applicants, "class").tolist()
    assert (decisions.predicted_class == 0).mean() == pytest.approx(0.7, abs=0.03)
    assert decisions.reason_1[decisions.predicted_class == 1].notna().all()
