"""``pyfairml predict``."""

import io
import os
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyfairml as pf

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

PREDICT = "predict model.pfm data.csv"


@pytest.fixture
def saved(table):
    def saved(formula, model=pf.fgrrm, data=table, r=0.3, **options):
        results = model(formula, data, sensitive="sex", r=r, **options)
        results.save("model.pfm")
        return results

    return saved


def printed(outcome, **options):
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out), float_precision="round_trip", **options)


@pytest.mark.parametrize("name", ["scores.csv", "scores.xlsx", "scores.parquet", "scores.tsv.gz"])
def test_scores_stand_beside_the_input_columns(run, table, saved, name):
    results = saved("y ~ x1 + region", pf.frrm)
    outcome = run(f"{PREDICT} --output {name}")
    assert (outcome.out, outcome.err) == ("", f"pyfairml: Scored 150 of 150 rows, in {name}.\n")
    expected = table.assign(prediction=results.predict(table))
    pd.testing.assert_frame_equal(pf.read_table(name), expected, check_dtype=False, rtol=1e-14)


def test_two_classes(run, table, saved):
    results = saved("event ~ x1 + x2")
    found = printed(run(f"{PREDICT} --keep age --link"))
    assert list(found) == ["age", "probability_1", "predicted_class", "linear_predictor"]
    assert_allclose(found.probability_1, results.predict(table))
    assert_allclose(found.linear_predictor, results.predict(table, "link"))
    assert_array_equal(found.predicted_class, results.predict(table, "class"))
    strict = printed(run(f"{PREDICT} --threshold 0.7")).predicted_class
    assert_array_equal(strict, results.predict(table) > 0.7)


def test_several_classes_and_several_responses(run, table, saved):
    results = saved("grade ~ x1", family="multinomial")
    found = printed(run(PREDICT))
    assert_allclose(found[[f"probability_{c}" for c in "abc"]], results.predict(table))
    assert_array_equal(found.predicted_class, results.predict(table, "class"))
    results = saved("y + time ~ x1", pf.facil)
    found = printed(run(PREDICT))
    assert_allclose(found[["prediction_y", "prediction_time"]], results.predict(table))


def test_survival(run, table, saved):
    results = saved("Surv(time, status) ~ x1", family="cox")
    found = printed(run(f"{PREDICT} --times 0.5,2"))
    assert_allclose(found.hazard_ratio, results.predict(table))
    assert_allclose(
        found[["survival_0.5", "survival_2"]], results.predict_survival(table, [0.5, 2])
    )


def test_a_list_of_times_may_start_at_zero(run, table, saved):
    results = saved("Surv(time, status) ~ x1", family="cox")
    found = printed(run(f"{PREDICT} --times 0,2"))
    assert_allclose(found[["survival_0", "survival_2"]], results.predict_survival(table, [0, 2]))
    assert "write 1.05" in run(f"{PREDICT} --times 1,05").error()


def test_an_exposure_under_another_name(run, table, saved):
    results = saved("count ~ x1", family="poisson", exposure=table.w.to_numpy())
    assert "--exposure" in run(PREDICT).error()
    found = printed(run(f"{PREDICT} --exposure w"))
    assert_allclose(found.prediction, results.predict(table, exposure=table.w))


@pytest.mark.parametrize("flags", ["", "--threshold 0.5"])
def test_incomplete_rows_are_kept_and_counted(run, table, saved, flags):
    saved("event ~ x1")
    rows = table[:3].assign(x1=[9.0, np.nan, -9.0], id=["007", "=1+1", "x"], n=["7", "", "8"])
    rows.set_axis(["ann", "bo", "cy"]).to_csv("data.csv")
    outcome = run(f"{PREDICT} {flags}")
    assert "1 of 3 rows get no score" in outcome.err
    found = printed(outcome, dtype=str, keep_default_na=False)
    assert found[["row_name", "id", "n", "predicted_class"]].to_numpy().tolist() == [
        ["ann", "007", "7", "1"],
        ["bo", "'=1+1", "", ""],
        ["cy", "x", "8", "0"],
    ]
    found = run(f"{PREDICT} --json {flags}").json()
    assert (found["rows"], found["scored"]) == (3, 2)
    assert [row["predicted_class"] for row in found["predictions"]] == [1, None, 0]


def test_new_rows_are_read_as_the_training_rows_were(run, table, saved):
    data = table.assign(code=table.region.map({"east": "1", "north": "1.0", "west": "w"}))
    results = saved("y ~ x1 + code", pf.zlm, data)
    new = data[data.code != "w"][["code", "x1"]]
    new.to_csv("data.csv", index=False)
    assert_allclose(printed(run(PREDICT)).prediction, results.predict(new))


def test_scoring_a_scored_file_overwrites_no_column(run, saved):
    saved("y ~ x1", pf.frrm)
    run(f"{PREDICT} --output scores.csv")
    assert "--prefix" in run("predict model.pfm scores.csv").error()
    found = printed(run("predict model.pfm scores.csv --prefix new_"))
    assert_array_equal(found.new_prediction, found.prediction)


def test_trust(run, saved):
    saved("y ~ I(region.str.len())", pf.frrm)
    assert "load it with --trusted" in run(PREDICT).error()
    assert run(f"{PREDICT} --trusted").status == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{PREDICT} --output data.csv", "would overwrite"),
        (f"{PREDICT} --output model.pfm", "would overwrite"),
        (f"{PREDICT} --output scores.doc", "End it in .csv"),
        (f"{PREDICT} --output scores.csv --times 1", "only a Cox model"),
        (f"{PREDICT} --output scores.csv --threshold 0.5", "two classes"),
        (f"{PREDICT} --output scores.csv --keep Age", "Did you mean 'age'"),
        ("predict data.csv model.pfm", "not a saved pyfairml model"),
    ],
)
def test_errors(run, saved, line, message):
    saved("y ~ x1", pf.frrm)
    assert message in run(line).error()
    assert sorted(os.listdir()) == ["data.csv", "model.pfm"]


@pytest.mark.parametrize("name", ["loud.csv", "loud.parquet"])
@pytest.mark.parametrize("right", ["x1 + C(region) + np.abs(x2)", "."])
def test_the_letter_case_of_a_header_changes_nothing(run, table, name, right):
    rows = table[["y", "x1", "x2", "region", "sex"]].assign(c=table.w)
    expected = pf.frrm(f"y ~ {right}", rows, sensitive="sex", r=0.05).predict(rows)
    loud = rows.rename(columns={"y": "Y", "sex": "SEX", "region": "Region"})
    loud.to_csv(name, index=False) if name.endswith("csv") else loud.to_parquet(name)
    with pytest.warns(pf.FairModelWarning, match="read 'Y', .*'SEX' as 'y', .*'sex'"):
        assert_allclose(pf.frrm(f"y ~ {right}", name, sensitive="sex", r=0.05).predict(), expected)
    run(f"fit {name} --formula 'y ~ {right}' --sensitive sex --r 0.05 --save model.pfm")
    rows.rename(columns=str.upper).to_csv("new.csv", index=False)
    assert_allclose(printed(run("predict model.pfm new.csv"))["prediction"], expected)
    assert_allclose(pf.load("model.pfm").predict("new.csv"), expected)


def test_two_columns_in_other_cases_are_not_chosen_between(run, table):
    table.rename(columns={"x1": "Income", "x2": "INCOME"}).to_csv("data.csv", index=False)
    error = run("fit data.csv --formula 'y ~ income' --sensitive sex --r 0.05").error()
    assert "'income', in the formula, is not a column" in error


@pytest.mark.parametrize("name", ["new.csv", "new.xlsx"])
def test_columns_that_the_model_does_not_use_are_copied_as_written(run, table, saved, name):
    saved("y ~ x1", pf.frrm)
    cells = {
        "country": ["NA", "DE", "FR"],
        "rate": ["5%", "7%", "1%"],
        "phone": ["+4412345", "+4412346", "+4412347"],
        "id": ["12E3", "13E4", "7"],
    }
    new = table[["x1", "sex"]][:3].assign(**cells, amount=[1.5, 2.25, None])
    new.to_csv(name, index=False) if name.endswith("csv") else new.to_excel(name, index=False)
    assert run(f"predict model.pfm {name} --output scores.parquet").status == 0
    scores = pd.read_parquet("scores.parquet")
    assert scores[list(cells)].to_dict("list") == cells
    assert_array_equal(scores["amount"], new["amount"])


def test_a_row_that_cannot_be_scored_costs_only_itself(run, table, saved):
    training = table[(table.region != "west") | (table.grade != "a")].assign(dose=table.time)
    results = saved(
        "count ~ x1 + np.log(dose) + region:grade", data=training, family="poisson", exposure="w"
    )
    new = training[:8].reset_index(drop=True).astype({"x1": object})
    new.loc[1, "region"] = "moon"
    new.loc[2, ["region", "grade"]] = "west", "a"
    new.loc[3, "dose"], new.loc[4, "w"] = -1, -2
    new.loc[5, "x1"], new.loc[6, "x1"] = "about 3", None
    new.to_csv("data.csv", index=False)
    outcome = run(f"{PREDICT} --reasons --type terms")
    found = printed(outcome)
    assert "6 of 8 rows get no score" in outcome.err
    assert_allclose(found.prediction[[0, 7]], results.predict(training.iloc[[0, 7]]))
    assert found.not_scored[[0, 7]].isna().all()
    assert found.loc[1:6, "prediction":].isna().all(axis=None)
    for row, cause in enumerate(["moon", "west", "dose", "'w'", "about 3", "x1"], 1):
        assert cause in found.not_scored[row]
    new[1:2].to_csv("data.csv", index=False)
    assert "No row can be scored" in run(PREDICT).error()


def test_a_model_reads_later_files_as_it_read_its_own(run, table):
    rows = table[["y", "x1", "sex"]].assign(x1=(table.x1 * 100).round() + 1000)
    rows.loc[0, "x1"] = -999
    text = rows.assign(x1=rows.x1.map("{:,.0f}".format)).to_csv(sep="|", index=False)
    Path("data.csv").write_text(f"a|b|c\n{text}")
    flags = "--na -999 --thousands , --sep '|' --header 2"
    run(f"fit data.csv --formula y~x1 --sensitive sex --r 0.1 {flags} --save model.pfm")
    in_python = pf.read_table("data.csv", na_values=[-999], thousands=",", header=2)
    expected = pf.frrm("y ~ x1", rows[1:], sensitive="sex", r=0.1).predict(rows[1:])
    expected = expected.reindex(rows.index)
    rows.to_csv("plain.csv", index=False)
    rows.to_parquet("plain.parquet")
    for name in ("data.csv", "plain.csv", "plain.parquet"):
        assert_allclose(printed(run(f"predict model.pfm {name} --na -1")).prediction, expected)
        for results in (pf.load("model.pfm"), pf.frrm("y ~ x1", in_python, sensitive="sex", r=0.1)):
            assert_allclose(results.predict(name), expected)
    assert "149" in run("audit model.pfm data.csv").out
    Path("other.csv").write_text("x1;sex\n1,050;f\n")
    assert printed(run("predict model.pfm other.csv")).x1[0] == 1050
    assert printed(run("predict model.pfm other.csv --decimal ,")).x1[0] == 1.05


def test_terms_and_reasons_equal_pythons(run, table, saved):
    results = saved("event ~ x1 + x2 + region", pf.zlrm)
    outcome = run(f"{PREDICT} --type terms --reasons 2 --positive 0")
    found, expected = printed(outcome), results.reasons(table, 2, positive=0)
    assert "most lowered the probability that event is 0" in outcome.err
    assert_allclose(found.filter(like="term_"), results.predict(table, "terms"))
    assert_array_equal(found.filter(like="reason_").fillna(""), expected.astype(object).fillna(""))
    raised = printed(run(f"{PREDICT} --reasons 2 --raised"))
    assert_array_equal(raised.reason_1.fillna(""), found.reason_1.fillna(""))
    saved("grade ~ x1", family="multinomial")
    assert "term_b_x1" in printed(run(f"{PREDICT} --type terms"))
    assert "with --positive" in run(f"{PREDICT} --reasons").error()


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_the_rows_may_come_through_a_pipe(run, table, saved):
    results = saved("y ~ x1", pf.frrm)
    os.mkfifo("pipe")
    threading.Thread(target=table.to_csv, args=["pipe"], daemon=True).start()
    assert_allclose(printed(run("predict model.pfm pipe")).prediction, results.predict(table))
