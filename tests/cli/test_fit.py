"""``pyfairml fit`` and ``pyfairml demo``."""

import inspect
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyfairml as pf

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

FIT = "fit data.csv --sensitive sex --sensitive age"
LINEAR = f"{FIT} --formula 'y ~ x1 + x2'"
SENSITIVE = ["sex", "age"]


def estimates(found):
    return [row["estimate"] for row in found["coefficients"]]


@pytest.mark.parametrize(
    ("response", "flags", "model", "arguments"),
    [
        ("y", "--r 0.1 --lambda 2 --weights w", "frrm", {"r": 0.1, "lambda_": 2, "weights": "w"}),
        ("y", "--lambda-r inf", "frrm", {"lambda_r": np.inf}),
        ("y", "--r 0.1 --offset w", "fgrrm", {"r": 0.1, "offset": "w", "family": "gaussian"}),
        (
            "y",
            "--r 0.1 --definition sp-komiyama=0.7,if-berk=0.3",
            "frrm",
            {"r": 0.1, "definition": {"sp-komiyama": 0.7, "if-berk": 0.3}},
        ),
        ("event", "--r 0.1 --family binomial --groups team", "fgrrm", {"r": 0.1, "groups": "team"}),
        ("grade", "--r 0 --family multinomial", "fgrrm", {"r": 0, "family": "multinomial"}),
        (
            "count",
            "--r 0.1 --family poisson --exposure w",
            "fgrrm",
            {"r": 0.1, "family": "poisson", "exposure": "w"},
        ),
        ("Surv(time, status)", "--r 0.1", "fgrrm", {"r": 0.1, "family": "cox"}),
        ("y", "--model nclm --r 0.1", "nclm", {"r": 0.1}),
        ("y", "--model zlm --max-abs-cov 0.1", "zlm", {"max_abs_cov": 0.1}),
        ("event", "--model zlrm --r 0.3", "zlrm", {"r": 0.3}),
        (
            "y",
            "--model facil --r 0.1 --landmarks 20 --seed 3 --length-scale 1,2",
            "facil",
            {"r": 0.1, "landmarks": 20, "random_state": 3, "length_scale": [1, 2]},
        ),
        (
            "y",
            "--model facil --mu 2 --gp --aware --landmarks none --normalised",
            "facil",
            {"mu": 2, "gp": True, "aware": True, "landmarks": False, "normalised": True},
        ),
        ("time", "--r 0.1 --family gamma", "fgrrm", {"r": 0.1, "family": "gamma"}),
        ("cbind(count, w)", "--r 0.1 --outliers keep", "fgrrm", {"r": 0.1, "outliers": "keep"}),
        (
            "count",
            "--model zglm --r 0.1 --family 'Tweedie(var_power=1.3)' --lambda 0.1",
            "zglm",
            {"r": 0.1, "family": "Tweedie(var_power=1.3)", "lambda_": 0.1},
        ),
        (
            "Surv(time, status)",
            "--model zglm --r 0.1 --ties efron",
            "zglm",
            {"r": 0.1, "family": "cox", "ties": "efron"},
        ),
        ("y", "--model gaussian_eo", "gaussian_eo", {}),
    ],
)
def test_each_model_equals_the_python_call(run, table, response, flags, model, arguments):
    formula = f"{response} ~ x1 + x2"
    expected = getattr(pf, model)(formula, table, sensitive=SENSITIVE, **arguments)
    assert run(f"{FIT} --formula '{formula}' {flags}").out == f"{expected.summary()}\n"
    found = run(f"{FIT} --formula '{formula}' {flags} --json --save model.pfm").json()
    assert found["fairness"]["value"] == pytest.approx(expected.fairness.value)
    assert found["statistics"]["llf"] == pytest.approx(expected.llf)
    if model != "facil":
        assert_allclose(estimates(found), expected.tidy().estimate)
    assert_allclose(pf.load("model.pfm").predict(table), expected.predict(table))


@pytest.mark.parametrize(
    ("formula", "model", "arguments"),
    [
        ("count ~ x1", "fgrrm", {"family": "negative-binomial", "exposure": "w"}),
        ("count ~ x1", "fgrrm", {"family": "tweedie"}),
        ("event ~ x1", "fgrrm", {"family": "probit"}),
        ("event ~ x1", "fgrrm", {"family": "Binomial(CLogLog())"}),
        ("time ~ x1", "fgrrm", {"family": "InverseGaussian(Log())"}),
        ("count + w ~ x1", "fgrrm", {"family": "binomial"}),
        ("cbind(count, w) ~ x1 + x2", "zglm", {"family": "binomial"}),
        ("count ~ x1 + x2", "zglm", {"family": "poisson", "exposure": "w"}),
        ("Surv(time, status) ~ x1 + strata(region) + cluster(team)", "fgrrm", {"family": "cox"}),
        ("Surv(start, time, status) ~ x1", "fgrrm", {"family": "cox", "id": "person"}),
        ("Surv(start, time, status) ~ x1 + x2 + strata(region)", "zglm", {"family": "cox"}),
        ("event ~ x1 + x2", "rate_logit", {"definition": "tpr-gap", "positive": 1}),
    ],
)
def test_each_family_and_cox_form_is_fitted_tested_and_scored(
    run, table, formula, model, arguments
):
    rows = table.assign(start=table.time / 3, person=range(150))
    rows.to_csv("data.csv", index=False)
    expected = getattr(pf, model)(formula, rows, sensitive="sex", r=0.05, **arguments)
    flags = " ".join(f"--{name} '{value}'" for name, value in arguments.items())
    line = f"fit data.csv --formula '{formula}' --sensitive sex --r 0.05 --model {model} {flags}"
    assert_allclose(estimates(run(f"{line} --json --save m.pfm").json()), expected.params)
    times = "--times 0.5" if "Surv" in formula else ""
    scores = pd.DataFrame(run(f"predict m.pfm data.csv --json {times}").json()["predictions"])
    assert_allclose(scores.iloc[:, rows.shape[1]], expected.predict(rows))
    if times:
        assert_allclose(scores[["survival_0.5"]], expected.predict_survival(rows, [0.5]))
    held_out = run(f"{line} --test 0.3 --cv 2 --permutations 0 --json").json()
    assert held_out["nobs"] < 0.8 * expected.nobs
    assert held_out["audit"]["gaps"]


def test_a_wild_row_is_set_aside_and_counted(run, table):
    table.loc[7, ["x1", "y"]] = 9999, 7000
    table.to_csv("data.csv", index=False)
    outcome = run(f"{LINEAR} --r 0.05 --json")
    expected = pf.frrm("y ~ x1 + x2", table.drop(7), sensitive=SENSITIVE, r=0.05)
    assert_allclose(estimates(outcome.json()), expected.params)
    assert outcome.json()["rows_set_aside"] == [8]
    assert "from 1: '8'" in outcome.err
    assert run(f"{LINEAR} --r 0.05 --json --outliers keep").json()["rows_set_aside"] == []


def test_coded_groups_are_refused_with_advice_that_works(run, table):
    rows = table.assign(race=table.w, x1=(table.w == 2) + table.x2 / 9)
    rows.assign(y=rows.y + 9 * rows.x1).to_csv("data.csv", index=False)
    line = "fit data.csv --formula y~x1 --r 0.05 --sensitive"
    assert "'C(race)'" in run(f"{line} race").error()
    assert "'C(race)'" in run(f"{line} race --cv 2").error()
    assert run(f"{line} 'C(race)'").status == 0


def test_every_model_and_every_argument_has_an_option(run):
    found = run("fit --help").out
    for name in ("fgrrm", "nclm", "zglm", "rate_logit", "facil", "gaussian_eo"):
        keywords = set(inspect.signature(getattr(pf, name)).parameters)
        for keyword in keywords - {"data", "random_state", "covfun"}:
            assert f"  --{keyword.strip('_').replace('_', '-')} " in found


def test_json_has_null_for_a_dropped_column_and_warnings_go_to_stderr(run, table):
    table.assign(twin=2 * table.x1, x2=table.x2.shift()).to_csv("data.csv", index=False)
    outcome = run(f"{FIT} --formula 'y ~ x1 + x2 + twin' --r 0 --json")
    found = outcome.json()
    assert estimates(found)[-1] is None
    assert (found["settings"]["lambda_r"], found["rows_dropped"]) == ("Infinity", 1)
    lines = outcome.err.splitlines()
    assert len(lines) == 2
    assert all(line.startswith("pyfairml: warning: ") for line in lines)


def test_cross_validation_chooses_as_python_does(run, table):
    grid = [0, 0.1, 0.2, 0.3, 0.4]
    validation = pf.cross_validate(
        "frrm", "y ~ x1 + x2", table, sensitive=SENSITIVE, r=grid, cv=3, random_state=5
    )
    best = validation.best(0.25)
    assert 0 < best.r < 0.4
    line = f"{LINEAR} --r 0:0.4:0.1 --cv 3 --seed 5 --max-unfairness 0.25"
    found = run(f"{line} --json --save model.pfm").json()
    assert found["r"] == found["cross_validation"]["chosen_r"] == best.r
    rows = found["cross_validation"]["candidates"]
    assert [row["r"] for row in rows] == grid
    assert_allclose([row["rmse"] for row in rows], validation.loss.rmse)
    assert_allclose(pf.load("model.pfm").params, best.fit().params)
    assert best.reason in run(f"{line} --report report.md").out
    assert "cross-validation" in Path("report.md").read_text().lower()


def test_cross_validation_chooses_by_the_impact_ratio_of_decisions(run, table):
    decisions = {"rate": 0.5, "positive": 1, "by": ["I(age > 1)"]}
    validation = pf.cross_validate(
        "zlrm", "event ~ x1 + x2", table, sensitive="age", r=[0.05, 1], cv=3, **decisions
    )
    ratios = validation.to_frame()["impact_ratio[I(age > 1)]"]
    assert ratios.iloc[0] > ratios.iloc[1]
    flags = f"--cv 3 --rate 0.5 --positive 1 --by 'I(age > 1)' --min-ratio {ratios.mean()}"
    line = "fit data.csv --formula 'event ~ x1 + x2' --sensitive age --model zlrm --r 0.05,1"
    assert run(f"{line} {flags} --json").json()["r"] == 0.05


@pytest.mark.parametrize(
    "flags",
    [
        "--r 0.1 --groups team --cov-type cluster",
        "--lambda-r 1",
        "--model facil --r 0.1 --length-scale 1,2 --seed 1",
    ],
)
def test_cross_validating_one_setting_changes_no_fit(run, flags):
    alone, validated = run(f"{LINEAR} {flags}"), run(f"{LINEAR} {flags} --cv 2")
    assert (alone.status, validated.status) == (0, 0)
    assert "Cross-Validation" in validated.out
    assert validated.out.endswith(alone.out)


def test_file_options_and_unused_columns(run, table):
    expected = estimates(run(f"{LINEAR} --r 0.1 --json").json())
    messy = table[["y", "x1", "x2", "age", "sex"]].assign(note=[*range(149), "?!"])
    messy.loc[150] = [1.0, -999, 1.0, 1.0, "f", 1]
    text = messy.to_csv(sep=";", decimal=",", index=False)
    Path("data.csv").write_text(f"Title\n{text}", "utf-16")
    for formula in ("y ~ x1 + x2", "y ~ . - note"):
        found = run(f"{FIT} --formula '{formula}' --r 0.1 --json --na -999 --header 2").json()
        assert_allclose(estimates(found), expected)
    assert "--text note" in run(f"{FIT} --formula 'y ~ .' --r 0.1 --header 2").error()


@pytest.mark.parametrize("name", ["options", "table", "line", "main", "sys", "call", "capsys"])
def test_a_formula_cannot_see_the_programs_variables(run, name):
    message = run(f"{FIT} --formula 'y ~ I(x1 + 0 * len(str({name})))' --r 0.1").error()
    assert f"{name!r}, in the term" in message
    assert "is not a column" in message


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: COMMAND"),
        ("fitt", "invalid choice"),
        (FIT, "required: --formula"),
        (LINEAR, "(--r 0.05, say)"),
        (f"{LINEAR} --r 10", "pass --r 0.1"),
        (f"{LINEAR} --r 0,05", "write 0.05"),
        (f"{LINEAR} --r 0,25", "write 0.25"),
        (f"{LINEAR} --r 5%", "not a number"),
        (f"{LINEAR} --r 0:1", "FROM:TO:STEP"),
        (f"{LINEAR} --r 0:1:1e-9", "larger steps"),
        (f"{LINEAR} --unfairness 0.1", "Did you mean '--r'"),
        (f"{LINEAR} --r 0.1 --wieghts w", "Did you mean '--weights'"),
        (f"{LINEAR} --r 0.1 --sensitive region x1", "repeat an option"),
        (f"{LINEAR} --r 0.1 --kernel rbf", "belongs to --model facil"),
        (f"{LINEAR} --r 0.1 --max-unfairness 0.1", "belongs to cross-validation"),
        (f"{LINEAR} --r 0.1 --cv 1", "--cv must be"),
        (f"{LINEAR} --r 0.1,0.2", "as in --max-unfairness 0.05"),
        (f"{LINEAR} --r 0.1 --rate 0.5", "belongs to the audit"),
        (f"{LINEAR} --r 0.1 --test 25", "--test must be"),
        (f"{LINEAR} --r 0.1 --test absent.csv --save model.pfm", "does not exist"),
        (f"{LINEAR} --r 0.1 --save model.pfm --report report.pdf", "must end in"),
        (f"{LINEAR} --r 0.1 --save model.pfm --report r.md --by regoin", "Did you mean 'region'"),
        (f"{LINEAR} --r 0.3,0.4 --cv 2 --max-unfairness 0.001", "No candidate"),
        (f"{LINEAR} --r 0.1 --text regoin", "Did you mean 'region'"),
        (f"{FIT} --formula 'grade ~ x1' --r 0.1", "--family multinomial"),
        (f"{FIT} --formula 'y x1' --r 0.1", "must have a response"),
        (f"{LINEAR} --r 0.1".replace("data.csv", "date.csv"), "Did you mean 'data.csv'"),
        (f"{LINEAR} --r 0.1 --save ./data.csv", "would overwrite"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, line, message):
    before = Path("data.csv").read_bytes()
    assert message in run(line).error()
    assert os.listdir() == ["data.csv"]
    assert Path("data.csv").read_bytes() == before


def test_outputs_are_checked_before_the_data_is_read(run):
    line = f"{LINEAR} --r 0.1".replace("data.csv", "absent.csv")
    assert "the folder" in run(f"{line} --save no/model.pfm").error()


def test_the_demo_fits_real_data_with_a_bound_that_binds(run):
    from lifelines.datasets import load_rossi

    found = run("demo --json").json()
    expected = pf.fgrrm(
        found["formula"], load_rossi(), sensitive=["age", "race"], family="cox", r=0.05
    )
    assert found["fairness"]["active"]
    outcome = run("demo")
    assert (outcome.status, outcome.err) == (0, "")
    assert str(expected.summary()) in outcome.out
    assert "Rossi, Berk and Lenihan (1980)" in outcome.out
