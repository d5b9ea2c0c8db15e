import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pyfairml.core.errors import InputError
from pyfairml.design.sample import encode


@pytest.mark.parametrize("classes", [(0, 1), (0.0, 1.0), (False, True), ("no", "yes"), (1, 2)])
def test_the_event_is_the_second_level(df, prep, classes):
    sample = prep("y ~ x", df.assign(y=[classes[f] for f in df.flag]), response="binary")
    assert repr(sample.design.classes) == repr(classes)
    assert_array_equal(sample.rows.to_arrays().y[:, 0], df.flag)


def test_classes_follow_the_category_order(df, prep):
    sample = prep("grade ~ x", df, response="classes")
    assert sample.rows.layout.response.names == sample.design.classes == ("top", "mid", "low")
    assert_array_equal(sample.rows.to_arrays().y, pd.get_dummies(df.grade))
    two = df[df.grade != "mid"]
    assert_array_equal(
        prep("grade ~ x", two, response="binary").rows.to_arrays().y[:, 0], two.grade == "low"
    )


@pytest.mark.parametrize(
    ("left", "kind", "width"),
    [
        ("y", "numeric", 1),
        ("k", "numeric", 1),
        ("y + flag", "numeric", 2),
        ("flag", "binary", 1),
        ("I(1 * flag)", "binary", 1),
        ("sex", "binary", 1),
        ("job", "classes", 3),
        ("C(k)", "classes", 4),
    ],
)
def test_any_is_settled_by_the_data(df, prep, left, kind, width):
    sample = prep(f"{left} ~ x", df, "age", "any")
    assert (sample.design.kind, sample.rows.to_arrays().y.shape[1]) == (kind, width)
    assert sample.design.response_label == left


@pytest.mark.parametrize("status", ["flag", "one", "two", "word == 'dead'", "event=two", "`a b`"])
def test_every_coding_of_a_status(df, prep, status):
    df = df.assign(one=df.flag * 1, two=df.flag + 1, word=np.where(df.flag, "dead", "alive"))
    df["a b"] = pd.Categorical(df.one)
    df.loc[0, "z"] = 0
    sample = prep(f"Surv(z, {status}) ~ x", df, response="survival")
    assert_array_equal(sample.rows.to_arrays().y, df[["z", "flag"]].astype(float))
    for rows in (df[df.flag], df[~df.flag]):
        again = encode(sample.design, rows, response=True, sensitive=True)
        assert_array_equal(again.rows.to_arrays().y[:, 1], rows.flag)


@pytest.mark.parametrize(
    ("left", "kind", "message"),
    [
        ("job", "binary", 'has 3 values.*family="multinomial"'),
        ("y", "binary", "not a set of classes"),
        ("y", "classes", "not a set of classes"),
        ("job", "numeric", 'family="multinomial"'),
        ("sex", "count", 'family="binomial"'),
        ("text", "numeric", "stored as text.*'n/a'"),
        ("messy", "binary", "only in case, padding"),
        ("zero", "numeric", "constant"),
        ("zero", "binary", "constant"),
        ("zero", "any", "constant"),
        ("y", "count", "negative"),
        ("poly(y, 2)", "numeric", "several columns"),
        ("y + job", "any", "must all be numeric"),
        ("z", "survival", r"Surv\(time, status\)"),
        ("Surv(z)", "survival", "a time and a status"),
        ("Surv(z, zero)", "survival", "no events"),
        ("Surv(y, flag)", "survival", "time 'y' is negative"),
        ("Surv(z, k)", "survival", "must be 0/1"),
        ("Surv(z, sex)", "survival", "sex == VALUE"),
    ],
)
def test_responses_that_cannot_be_fitted(df, prep, left, kind, message):
    df["zero"] = 0
    df["text"] = [*map(str, df.y[1:]), "n/a"]
    df["messy"] = ["yes ", *np.where(df.flag[1:], "Yes", "No")]
    with pytest.raises(InputError, match=message):
        prep(f"{left} ~ x", df, "age", kind)


def test_a_count_that_is_not_whole_gets_a_note(df, prep):
    assert "not a whole number in 200 rows" in prep("z ~ x", df, response="count").notes[0].text
    assert prep("k ~ x", df, response="count").notes == ()


def test_held_out_rows_may_have_one_class_but_no_new_one(df, prep):
    design = prep("job ~ x", df, response="classes").design
    new = df.iloc[:3].assign(job="cook", sex="F")
    y = encode(design, new, response=True, sensitive=True).rows.to_arrays().y
    assert_array_equal(y, [[0, 1, 0]] * 3)
    with pytest.raises(InputError, match="'nurse'"):
        encode(design, new.assign(job="nurse"), response=True, sensitive=True)
