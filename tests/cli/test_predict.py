"""``pyfairml predict``."""

import io
import os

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
    assert "1 of 3 rows get no score, for missing values ('x1': 1)" in outcome.err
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
