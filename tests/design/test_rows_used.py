"""Missing values, levels, weights and new rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyfairml as pf
from tests.design.tables import (
    fit,
    glm,
    has_columns,
    notes,
    predictors,
    quiet,
    same_fits,
)

pytestmark = quiet


@pytest.mark.filterwarnings("error")
def test_a_clean_table_gives_no_warning(df):
    res = fit("y ~ . + bs(z, df=3) - z", df, sensitive=["sex", "age"])
    assert_allclose(res.predict(df), res.fittedvalues)


def test_missing_values_drop_the_row_everywhere(df):
    df.loc[[0, 1], "x"] = np.nan
    df.loc[1, "sex"] = None
    df.loc[5, "z"] = np.nan
    df.loc[9, "job"] = None
    res, kept = fit("y ~ x", df, weights="z"), df.drop([0, 1, 5])
    assert "Dropped 3 of 200 rows with missing values: 2 in 'x'" in notes(res)
    assert "misrepresent" not in notes(res)
    assert res.fittedvalues.index.equals(kept.index)
    same_fits(res, fit("y ~ x", kept, weights="z"))
    with pytest.raises(pf.InputError, match="2 in 'x'"):
        fit("y ~ x", df, missing="raise")


@pytest.mark.parametrize("coded", [False, True])
def test_uneven_dropping_names_the_group(df, coded):
    df.loc[df.index[df.sex == "F"][:30], "x"] = np.nan
    share = 30 / (df.sex == "F").sum()
    if coded:
        df["sex"] = (df.sex == "F").astype(int)
    level = "1" if coded else "F"
    assert f"{share:.0%} of the rows where 'sex' is '{level}' but 0%" in notes(fit("y ~ x", df))


def test_an_error_caused_by_dropping_says_what_was_dropped(df):
    df.loc[df.sex == "F", "x"] = np.nan
    with pytest.raises(pf.InputError, match=r"'sex' has one value, 'M'.*Dropped"):
        fit("y ~ x", df)


@pytest.mark.parametrize("term", ["one", "bs(one, df=4)", "I(age > 0)"])
def test_a_sensitive_attribute_with_one_value(df, term):
    with pytest.raises(pf.InputError, match="has one value"):
        fit("y ~ x", df.assign(one=1.5), sensitive=["sex", term])


def test_incomplete_new_rows_are_filled_with_nan(df):
    res = fit("y ~ bs(x, df=4) + job + z", df)
    new = df.iloc[:4].assign(job=df.job.mask(df.index == 1)).set_axis(list("abab"))
    expected = res.fittedvalues[:4].mask(np.arange(4) == 1).set_axis(new.index)
    pd.testing.assert_series_equal(res.predict(new), expected)
    for empty in (new.assign(x=None), new.assign(job=np.nan), new.iloc[:0]):
        assert res.predict(empty).isna().sum() == len(empty)


def test_an_unseen_level_is_refused_and_only_a_respelling_is_suggested(df):
    df["job"] = pd.Categorical(df.job, ["Cook", "smith", "cook", "clerk"])
    res = fit("y ~ x + job", df)
    assert predictors(res) == ["x", "job[T.cook]", "job[T.clerk]"]
    with pytest.raises(
        pf.InputError, match=r"'job' has a level.*2 rows: 'Cook'. Did you mean 'cook'"
    ):
        res.predict(df.assign(job=df.job.mask(df.index < 2, "Cook")))
    res = fit("y ~ x", df.assign(sex=df.sex.map({"F": "female", "M": "other"})))
    with pytest.raises(pf.InputError, match=r"'male'\. The known levels"):
        res.predict(df.assign(sex="male"))


@pytest.mark.parametrize(
    ("right", "sensitive", "other", "value"),
    [
        ("job * grade", "sex", "grade", "low"),
        ("C(job, contr.sum):grade", "sex", "grade", "low"),
        ("job:grade:x", "sex", "grade", "low"),
        ("job * flag", "sex", "flag", True),
        ("job * dummy", "sex", "dummy", 1),
        ("x", ["sex", "job", "sex:job"], "sex", "M"),
    ],
)
def test_a_combination_that_training_lacked_is_refused(
    df, right, sensitive, other, value, tmp_path
):
    df["dummy"] = df.flag.astype(int)
    lacked = (df.job == "cook") & (df[other] == value)
    res = fit(f"y ~ {right}", df[~lacked], sensitive=sensitive)
    res.save(tmp_path / "model.pfm")
    for model in (res, pf.load(tmp_path / "model.pfm")):
        assert_allclose(model.predict(df[~lacked]), res.fittedvalues)
        with pytest.raises(pf.InputError, match=f"in {lacked.sum()} rows") as caught:
            model.predict(df)
        assert "job=cook" in str(caught.value) and f"{other}={value}" in str(caught.value)


def test_levels_that_are_not_crossed_may_meet_for_the_first_time(df):
    lacked = (df.job == "cook") & (df.grade == "low")
    assert fit("y ~ job + grade + job:x", df[~lacked]).predict(df).notna().all()


def test_new_rows_may_come_in_other_types(df):
    df["band"] = pd.cut(df.z, [10, 11, 12])
    res = fit("y ~ x + C(k) + flag + band + I(grade > 'mid')", df)
    new = df.astype({"x": str, "k": float, "flag": str, "band": str, "grade": str})
    assert_allclose(res.predict(new), res.fittedvalues)
    with pytest.raises(pf.InputError, match="'x' holds 'abc', which is not a number"):
        res.predict(df.assign(x="abc"))


@pytest.mark.parametrize("kind", ["category", str])
def test_levels_that_are_numbers_may_come_back_as_numbers(df, kind):
    df["two"] = df.flag + 1
    res = fit("y ~ k + x + two", df.astype({"k": kind, "two": kind}))
    df.loc[0, "x"] = np.nan
    assert_allclose(res.predict(df)[1:], res.fittedvalues[1:])


def test_absent_columns(df):
    res = fit("y ~ x", df)
    with pytest.raises(pf.InputError, match=r"sensitive 'sex'.*zlm, zlrm or facil"):
        res.predict(df[["x"]])
    with pytest.raises(pf.InputError, match=r"lacks 'x'.*Did you mean 'X'"):
        res.predict(df.rename(columns={"x": "X"}))
    with pytest.raises(pf.InputError, match="the response 'y'"):
        res.unfairness(df[["x", "sex"]])


def test_notes_on_levels(df):
    df.loc[:2, "sex"] = "m "
    df["one"] = "same"
    df["hours"] = [*map(str, np.arange(199) % 20), "?"]
    df["rare"] = np.arange(200) % 50 == 7
    res = fit("y ~ one + hours", df, sensitive=["sex", "rare"])
    assert "Unicode form: 'M' and 'm '" in notes(res)
    assert "under 10 rows: 'm ' (3)" in notes(res)
    assert "under 10 rows: 'True' (4)" in notes(res)
    assert "'one' is constant" in notes(res)
    assert "such as '?'" in notes(res)
    counted = fit("y ~ x", df, sensitive="rare", weights=np.full(200, 5), weight_type="frequency")
    assert "under 10 rows" not in notes(counted)


@pytest.mark.parametrize(
    ("other", "alike"), [("Zoe\u0308", 1), ("Zoë.", 1), ("Ｚoë", 1), ("Zoë+", 0)]
)
def test_levels_that_look_alike_are_named(df, other, alike):
    res = fit("y ~ job", df.assign(job=df.job.map({"clerk": "Zoë", "cook": other, "smith": "Zoe"})))
    assert notes(res).count("differ only in case") == alike
    assert (repr(other) in notes(res)) == alike


def test_c_allows_a_column_whose_levels_hardly_repeat(df):
    df["id"] = [f"id{i % 170}" for i in range(200)]
    with pytest.raises(pf.InputError, match=r"write C\(id\)"):
        fit("y ~ id", df)
    assert len(predictors(fit("y ~ C(id)", df))) == 169


@pytest.mark.parametrize(
    ("scale", "weight_type", "nobs"),
    [(1, "sampling", 200), (0.3, "sampling", 200), (1, "frequency", 500), (0.3, "frequency", 150)],
)
def test_weights_set_the_number_of_observations(df, scale, weight_type, nobs):
    res = fit("y ~ x", df, weights=np.tile([1, 4], 100) * scale, weight_type=weight_type)
    assert res.nobs == pytest.approx(nobs)
    assert_allclose(res.params, fit("y ~ x", df.loc[df.index.repeat([1, 4] * 100)]).params)


def test_rows_of_weight_zero_are_as_if_absent(df):
    df.loc[0, ["k", "job", "x", "y"]] = [0, "ghost", np.inf, np.nan]
    res, expected = (fit("y ~ scale(x) + job", d, weights="k") for d in (df, df.iloc[1:]))
    assert res.notes == expected.notes
    same_fits(res, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "x"}, "weight 'x' is negative"),
        ({"weights": np.zeros(200)}, "Every weight is 0"),
        ({"weights": np.full(200, np.inf)}, "infinite"),
        ({"weights": np.full(200, 1e308)}, "too large"),
        ({"exposure": np.arange(200)}, "zero or negative in 1 row"),
        ({"weight_type": "freq"}, "Did you mean 'frequency'"),
        ({"missing": "none"}, "missing='none' is not known"),
    ],
)
def test_faulty_options(df, options, message):
    with pytest.raises(pf.InputError, match=message):
        glm("k ~ z", df, family="poisson", **options)


def test_new_rows_need_the_offset_and_exposure(df):
    res = glm("k ~ y", df, family="poisson", offset=df.x.to_numpy(), exposure="z")
    assert_allclose(res.predict(df, offset="x"), res.fittedvalues)
    assert_allclose(res.predict(df, offset=df.x, exposure=1), res.fittedvalues / df.z)
    with pytest.raises(pf.InputError, match="need one too: pass offset="):
        res.predict(df)
    with pytest.raises(pf.InputError, match="add the column 'z'"):
        res.predict(df.drop(columns="z"), offset=0)
    with pytest.raises(pf.InputError, match="no offset"):
        fit("y ~ x", df).predict(df, offset="z")


def test_a_fit_is_a_snapshot_of_the_table(df):
    before, weights = df.copy(), df.z.to_numpy().copy()
    res = fit("y ~ .", df, weights=weights, groups=df.age)
    pd.testing.assert_frame_equal(df, before)
    df.iloc[:] = df.iloc[::-1].to_numpy()
    weights[:] = 1
    expected = fit("y ~ .", before, weights=before.z, groups=before.age)
    for model in (res, pickle.loads(pickle.dumps(res))):
        assert_allclose(model.bse, expected.bse)
        assert_allclose(model.resid, expected.resid)
        assert_allclose(model.get_margeff().margeff, expected.get_margeff().margeff)
    with pytest.warns(pf.FairModelWarning, match="counts once"):
        res.unfairness(before)


@pytest.mark.parametrize("old", ["date", "timestamp", "text"])
@pytest.mark.parametrize("new", ["date", "timestamp", "text"])
def test_a_day_is_one_level_in_any_type(df, old, new):
    text = "2024-01-0" + df.k.astype(str)
    days = {"text": text, "timestamp": pd.to_datetime(text), "date": pd.to_datetime(text).dt.date}
    res = fit("y ~ C(day)", df.assign(day=days[old]))
    has_columns(res, df.assign(day=days[new]), df[["k"]].to_numpy() == [2, 3, 4])
