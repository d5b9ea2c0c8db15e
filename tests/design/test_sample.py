"""Missing values, levels, weights and new rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyfairml.core.errors import InputError
from pyfairml.design.levels import lookalikes
from pyfairml.design.sample import encode


def notes(sample):
    return " ".join(note.text for note in sample.notes)


def predicting(design, data, **options):
    return encode(design, data, response=False, sensitive=True, **options)


def test_a_clean_table_has_no_notes(df, prep):
    assert prep("y ~ .", df, ["sex", "age"]).notes == ()


def test_missing_values_drop_the_row_everywhere(df, prep):
    df.loc[[0, 1], "x"] = np.nan
    df.loc[1, "sex"] = None
    df.loc[5, "z"] = np.nan
    df.loc[9, "job"] = None
    sample = prep("y ~ x", df, weights="z", weight_type="frequency")
    kept, block = df.drop([0, 1, 5]), sample.rows.to_arrays()
    assert (sample.missing_counts, sample.n_dropped) == ({"x": 2, "z": 1, "sex": 1}, 3)
    assert "Dropped 3 of 200 rows with missing values: 2 in 'x'" in notes(sample)
    assert "misrepresent" not in notes(sample)
    assert sample.index.equals(kept.index)
    expected = np.c_[kept.y, kept.sex == "M", kept.x, kept.z]
    assert_allclose(np.c_[block.y, block.S, block.X, block.weights], expected)
    with pytest.raises(InputError, match="2 in 'x'"):
        prep("y ~ x", df, missing="raise")


@pytest.mark.parametrize("coded", [False, True])
def test_uneven_dropping_names_the_group(df, prep, coded):
    df.loc[df.index[df.sex == "F"][:30], "x"] = np.nan
    share = 30 / (df.sex == "F").sum()
    if coded:
        df["sex"] = (df.sex == "F").astype(int)
    level = "1" if coded else "F"
    assert f"{share:.0%} of the rows where 'sex' is '{level}' but 0%" in notes(prep("y ~ x", df))


def test_an_error_caused_by_dropping_says_what_was_dropped(df, prep):
    df.loc[df.sex == "F", "x"] = np.nan
    with pytest.raises(InputError, match=r"'sex' has one value, 'M'.*Dropped"):
        prep("y ~ x", df)


@pytest.mark.parametrize("term", ["one", "bs(one, df=4)", "I(age > 0)"])
def test_a_sensitive_attribute_with_one_value(df, prep, term):
    with pytest.raises(InputError, match="has one value"):
        prep("y ~ x", df.assign(one=1.5), ["sex", term])


def test_incomplete_new_rows_are_filled_with_nan(df, prep):
    design = prep("y ~ bs(x, df=4) + job + z", df).design
    new = df.iloc[:4].set_axis(list("abab")).assign(job=["cook", None, "cook", "cook"])
    sample = predicting(design, new)
    assert sample.notes == ()
    filled = sample.label(np.array([1.0, 2.0, 3.0]), name="p", fill=True)
    pd.testing.assert_series_equal(filled, pd.Series([1, np.nan, 2, 3], list("abab"), name="p"))
    frame = sample.label(np.ones((3, 2)), columns=["u", "v"], fill=True)
    assert frame.isna().sum(axis=1).tolist() == [0, 2, 0, 0]
    assert sample.label(pd.Categorical([*"pqp"]), fill=True).cat.codes.tolist() == [0, -1, 1, 0]
    for empty in (new.assign(x=None), new.assign(job=np.nan), new.iloc[:0]):
        sample = predicting(design, empty)
        assert sample.rows.layout.n_rows == len(sample.table()) == 0
        assert sample.label(np.empty(0), fill=True).isna().sum() == len(empty)


def test_unseen_levels(df, prep):
    df["job"] = pd.Categorical(df.job, ["Cook", "smith", "cook", "clerk"])
    sample = prep("y ~ x + job + C(k)", df)
    assert sample.design.levels["job"] == ("smith", "cook", "clerk")
    df.loc[[3, 4], "job"] = "Cook"
    with pytest.raises(InputError, match=r"'job' has a level.*2 rows: 'Cook'. Did you mean 'cook'"):
        predicting(sample.design, df)
    df.loc[7, "k"] = 9
    new = encode(sample.design, df, response=True, sensitive=True, skip_unseen=True)
    assert (new.n_unseen, np.flatnonzero(~new.complete).tolist()) == (3, [3, 4, 7])
    assert_allclose(new.rows.to_arrays().X, sample.rows.to_arrays().X[new.complete])
    none = encode(sample.design, df.loc[[3]], response=True, sensitive=True, skip_unseen=True)
    assert none.rows.layout.n_rows == 0


def test_new_rows_may_come_in_other_types(df, prep):
    df["band"] = pd.cut(df.z, [10, 11, 12])
    sample = prep("y ~ x + C(k) + flag + band + I(grade > 'mid')", df)
    new = df.astype({"x": str, "k": float, "flag": str, "band": str, "grade": str})
    assert_allclose(predicting(sample.design, new).rows.to_arrays().X, sample.rows.to_arrays().X)
    with pytest.raises(InputError, match="'x' holds 'abc', which is not a number"):
        predicting(sample.design, df.assign(x="abc"))


def test_categories_of_numbers_may_come_back_as_numbers(df, prep):
    sample = prep("y ~ k + x", df.astype({"k": "category"}))
    df.loc[0, "x"] = np.nan
    new = predicting(sample.design, df)
    assert_allclose(new.rows.to_arrays().X, sample.rows.to_arrays().X[1:])
    assert_array_equal(new.table()["k"], df.k[1:])


def test_absent_columns(df, prep):
    design = prep("y ~ x", df).design
    with pytest.raises(InputError, match=r"sensitive 'sex'.*zlm, zlrm or facil"):
        predicting(design, df[["x"]])
    with pytest.raises(InputError, match=r"lacks 'x'.*Did you mean 'X'"):
        predicting(design, df.rename(columns={"x": "X"}))
    with pytest.raises(InputError, match="the response 'y'"):
        encode(design, df[["x", "sex"]], response=True, sensitive=True)
    block = encode(design, df[["x"]], response=False, sensitive=False).rows.to_arrays()
    assert block.y.shape == (200, 0)
    assert not block.S.any()


def test_notes_on_levels(df, prep):
    df.loc[:2, "sex"] = "m "
    df["one"] = "same"
    df["hours"] = [*map(str, np.arange(199) % 20), "?"]
    df["rare"] = np.arange(200) < 4
    sample = prep("y ~ one + hours", df, ["sex", "rare"])
    assert "Unicode form: 'M' and 'm '" in notes(sample)
    assert "under 10 rows: 'm ' (3)" in notes(sample)
    assert "under 10 rows: 'True' (4)" in notes(sample)
    assert "'one' is constant" in notes(sample)
    assert "such as '?'" in notes(sample)
    assert sample.design.predictor_terms["one"] == ()
    counted = prep("y ~ x", df, "rare", weights=np.full(200, 5), weight_type="frequency")
    assert counted.notes == ()


def test_c_allows_a_column_with_a_level_for_each_row(df, prep):
    df["id"] = [f"id{i}" for i in range(200)]
    assert len(prep("y ~ C(id)", df).rows.layout.predictors) == 199


@pytest.mark.parametrize(
    ("scale", "weight_type", "nobs", "repeats"),
    [(1, "sampling", 200, 500), (0.3, "sampling", 200, 200), (0.3, "frequency", 150, 150)],
)
def test_weights_set_the_counts(df, prep, scale, weight_type, nobs, repeats):
    weights = np.tile([1, 4], 100) * scale
    rows = prep("y ~ x", df, weights=weights, weight_type=weight_type).rows
    assert (rows.layout.nobs, rows.layout.repeats) == pytest.approx((nobs, repeats))
    assert_allclose(rows.to_arrays().weights, weights * nobs / weights.sum())


def test_rows_of_weight_zero_are_as_if_absent(df, prep):
    df.loc[0, ["k", "job", "x", "y"]] = [0, "ghost", np.inf, np.nan]
    sample, expected = (prep("y ~ scale(x) + job", d, weights="k") for d in (df, df.iloc[1:]))
    assert (sample.notes, sample.n_dropped, sample.rows.layout) == ((), 0, expected.rows.layout)
    assert_array_equal(sample.rows.to_arrays().X, expected.rows.to_arrays().X)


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
def test_faulty_options(df, prep, options, message):
    with pytest.raises(InputError, match=message):
        prep("y ~ z", df, **options)


def test_new_rows_need_the_offset_and_exposure(df, prep):
    design = prep("k ~ y", df, response="count", offset=df.x.to_numpy(), exposure="z").design
    block = predicting(design, df, offset="x").rows.to_arrays()
    assert_allclose(block.offset, df.x + np.log(df.z))
    assert_allclose(predicting(design, df, offset=df.x, exposure=1).rows.to_arrays().offset, df.x)
    with pytest.raises(InputError, match="pass offset="):
        predicting(design, df)
    with pytest.raises(InputError, match="add the column 'z'"):
        predicting(design, df.drop(columns="z"), offset=0)
    with pytest.raises(InputError, match="no offset"):
        predicting(prep("y ~ x", df).design, df, offset="z")


def test_the_table_is_a_snapshot_that_reproduces_the_rows(df, prep):
    before, weights = df.copy(), df.z.to_numpy().copy()
    sample = prep("y ~ .", df, weights=weights, offset=weights, groups=df.k)
    pd.testing.assert_frame_equal(df, before)
    whole = sample.rows.to_arrays()
    df.iloc[:] = df.iloc[::-1].to_numpy()
    weights[:] = 1
    table = sample.table()
    table.iloc[:, 0] = 0.0
    pd.testing.assert_frame_equal(sample.table()[before.columns], before)
    again = encode(sample.design, sample.table(), response=True, sensitive=True).rows
    assert again.layout == sample.rows.layout
    for name in ("y", "S", "X", "weights", "offset", "groups"):
        assert_array_equal(getattr(again.to_arrays(), name), getattr(whole, name))
    assert_array_equal(whole.y[:, 0], before.y)
    assert_array_equal(whole.offset, before.z)
    assert "counts once" in notes(
        encode(sample.design, df, response=True, sensitive=True, offset=0)
    )


def test_a_subset_learns_everything_anew(df, prep):
    formula, rows = "y ~ . - z - x + bs(x, df=5)", np.flatnonzero(df.job != "clerk")
    part = prep(formula, df, weights=df.k).subset(rows)
    expected = prep(formula, df.iloc[rows], weights=df.k)
    assert part.design.to_dict() == expected.design.to_dict()
    assert part.index.equals(expected.index)
    assert_array_equal(part.rows.to_arrays().X, expected.rows.to_arrays().X)


@pytest.mark.parametrize("other", ["Zoe\u0308", "Zoë.", "Ｚoë"])
def test_levels_that_look_alike_are_named(other):
    assert f"'Zoë' and {other!r}" in lookalikes("name", ["Zoë", other, "Zoe"])
    assert lookalikes("grade", ["A", "A+", "A-", 1, 10, 1.5]) == ""


def test_classes_computed_from_numbers_are_read_from_a_file(df, prep, tmp_path):
    design = prep("np.where(y > 0, 'up', 'down') ~ x", df, response="binary").design
    df.to_csv(tmp_path / "new.csv", index=False)
    again = encode(design, tmp_path / "new.csv", response=True, sensitive=True)
    assert again.rows.to_arrays().y[:, 0].tolist() == (df.y > 0).tolist()


@pytest.mark.parametrize("old", ["date", "timestamp", "text"])
@pytest.mark.parametrize("new", ["date", "timestamp", "text"])
def test_a_day_is_one_level_in_any_type(df, prep, old, new):
    text = "2024-01-0" + df.k.astype(str)
    days = {"text": text, "timestamp": pd.to_datetime(text), "date": pd.to_datetime(text).dt.date}
    design = prep("y ~ C(day)", df.assign(day=days[old])).design
    again = encode(design, df.assign(day=days[new]), response=False, sensitive=False)
    assert_array_equal(again.rows.to_arrays().X, df[["k"]].to_numpy() == [2, 3, 4])
