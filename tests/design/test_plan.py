"""Formulas, names and the parts that columns play."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pyfairml.core.errors import InputError
from pyfairml.design.sample import encode

NAMES = ["net pay", "a.b", "w [kg]", "größe", "class", "None", "1", ".", "a:b", "it's", "o", "x~y"]


@pytest.mark.parametrize("name", [*NAMES, "C", "np", "log"])
def test_awkward_names_work_everywhere(df, prep, name):
    data = df[["y", "z", "sex"]].rename(columns={"z": name})
    for formula in ("y ~ .", f"y ~ `{name}`", f"y ~ . + `{name}`"):
        sample = prep(formula, data)
        assert sample.rows.layout.predictors == (name,)
    sample = prep(f"y ~ np.log(`{name}`)", data)
    assert sample.rows.layout.predictors == (f"np.log(`{name}`)",)
    assert_allclose(sample.rows.to_arrays().X[:, 0], np.log(df.z))
    assert prep(f"y ~ . - `{name}`", data).rows.layout.predictors == ()
    assert prep("y ~ .", data, name).rows.layout.sensitive == (name,)
    assert prep(f"`{name}` ~ .", data).rows.layout.predictors == ("y",)


def test_names_that_begin_alike_stay_apart(df, prep):
    data = df.rename(columns={"x": "a b", "z": "a b c"})
    assert_allclose(prep("y ~ I(`a b c` - `a b`)", data).rows.to_arrays().X[:, 0], df.z - df.x)


def test_dotted_names_need_no_quotes(df, prep):
    data = df.rename(columns={"z": "capital.gain", "y": "log.wage"})
    sample = prep("log.wage ~ capital.gain + np.log(capital.gain) + I(capital.gain.round())", data)
    assert_allclose(sample.rows.to_arrays().X, np.c_[df.z, np.log(df.z), df.z.round()])


def test_dot_is_every_column_not_otherwise_used(df, prep):
    options = {"weights": "k", "offset": "z", "groups": "job"}
    sample = prep("np.exp(y) ~ . - flag", df, ["sex", "bs(age, df=3)"], **options)
    assert sample.design.predictor_variables == ("x", "grade")
    assert prep("y ~ 1", df).rows.to_arrays().X.shape == (200, 0)


@pytest.mark.parametrize("right", ["(x + z)^2", "(x + z)**2", ".^2", "x + .^2"])
def test_a_power_of_several_terms_crosses_them(df, prep, right):
    sample = prep(f"(y) ~ {right}", df[["y", "x", "z", "sex"]])
    assert_allclose(sample.rows.to_arrays().X, np.c_[df.x, df.z, df.x * df.z])


def test_comparisons_add_and_subtract_as_numbers(df, prep):
    sample = prep("y ~ I((x > 0) + (z > 11)) + I((x > 0) - job.isin(['cook'])) + I(-(x > 0))", df)
    a, b, c = (flags.astype(int) for flags in (df.x > 0, df.z > 11, df.job == "cook"))
    assert_allclose(sample.rows.to_arrays().X, np.c_[a + b, a - c, -a])


def test_columns_named_by_numbers(df, prep):
    data = pd.DataFrame(df[["y", "x", "z"]].to_numpy())
    assert prep("`0` ~ .", data, "2").rows.layout.names == ("2", "1")


@pytest.mark.parametrize(
    ("formula", "sensitive", "message"),
    [
        ("y ~ Job", "sex", "'Job', in the formula, is not a column.*Did you mean 'job'"),
        ("y ~ . - jobb", "sex", "Did you mean 'job'"),
        ("y ~ np.log(agee)", "sex", "Did you mean 'age'"),
        ("y ~ I(agee.abs())", "sex", "Did you mean 'age'"),
        ("Y ~ x", "sex", "Did you mean 'y'"),
        ("y ~ x", "Sex", "in sensitive.*Did you mean 'sex'"),
        ("y ~ x", "sex, age", "on its own"),
        ("y ~ x", [], "one or more columns"),
        ("y ~ x", None, "one or more columns"),
        ("y ~ x", np.zeros((200, 1)), "one or more columns"),
        ("y ~ x", "sex + .", "one by one"),
        ("y ~ 0 + x", "sex", "always have an intercept"),
        ("y ~ x - 1", "sex", "always have an intercept"),
        ("x + z", "sex", "must have a response"),
        ("y ~ x ~ z", "sex", "must have a response"),
        (None, "sex", "must be text"),
        ("y ~ x +", "sex", "Cannot read"),
        ("y ~ x z", "sex", "backticks"),
        ("y ~ I(x +)", "sex", "Cannot read"),
        ("y ~ `x", "sex", "Cannot read"),
        ("y ~ x | z", "sex", "several parts"),
        ("y ~ 2:x", "sex", r"I\(2 \* x\)"),
        ("y ~ factor(k)", "sex", r"Write C\(x\)"),
        ("y ~ sqrt(z)", "sex", "Write np.sqrt"),
        ("y ~ I(x^2)", "sex", r"with \*\*"),
        ("y ~ np.log(job)", "sex", "'job' is not numeric"),
        ("y ~ I(3)", "sex", "reads no column"),
        ("y ~ np.mean(x)", "sex", "one value for each row"),
        ("y ~ C(job, Treatment('nurse'))", "sex", "contrasts.*do not fit"),
        ("y ~ C(job, [[1], [2]])", "sex", "contrasts.*do not fit"),
        ("y ~ C(job, levels=['cook'])", "sex", "leave out"),
        ("y ~ x + y", "sex", "cannot be a predictor"),
        ("np.exp(y) ~ I(y > 0)", "sex", "cannot be a predictor"),
        ("y ~ x", "y", "both in the response and sensitive"),
        ("y + x ~ z", "sex", "takes one response"),
        ("y - x ~ z", "sex", "subtracts"),
        ("log(age) - log(z) ~ x", "sex", "subtracts"),
        ("y - log(z) ~ x", "sex", "subtracts"),
        ("y - 1 ~ x", "sex", r"arithmetic in I\(\)"),
        ("y + 1 ~ x", "sex", r"arithmetic in I\(\)"),
        ("(y)**2 ~ x", "sex", r"arithmetic in I\(\)"),
        ("y**2 ~ x", "sex", r"I\(y \*\* 2\)"),
        ("y ~ x + x^2", "sex", r"I\(x \*\* 2\)"),
        ("y ~ log(z) ** 2", "sex", r"I\(log\(z\) \*\* 2\)"),
        ("y ~ x", ["age", "age**2"], r"I\(age \*\* 2\)"),
        ("Surv(z, flag) ~ x", "sex", 'family="cox"'),
    ],
)
def test_faulty_requests_say_what_to_do(df, prep, formula, sensitive, message):
    with pytest.raises(InputError, match=message):
        prep(formula, df, sensitive)


@pytest.mark.parametrize("term", ["age", "x:age", "I(age**2)", "Q('age')", "`age`", "log(`age`)"])
@pytest.mark.parametrize("sensitive", ["age", "bs(age, df=3)", "Q('age')"])
def test_a_predictor_may_not_read_a_sensitive_column(df, prep, term, sensitive):
    with pytest.raises(InputError, match="Move the term to sensitive"):
        prep(f"y ~ x + {term}", df, sensitive)


def test_an_offset_may_not_be_sensitive(df, prep):
    with pytest.raises(InputError, match="escape the bound"):
        prep("y ~ x", df, "age", offset="age")


def test_duplicate_names_matter_only_when_used(df, prep):
    data = pd.concat([df, df[["z"]]], axis=1)
    assert prep("y ~ x", data).rows.layout.predictors == ("x",)
    with pytest.raises(InputError, match=r"more than one column named 'z'.*y ~ \. - z"):
        prep("y ~ .", data)


def test_a_column_may_not_take_the_name_of_a_coefficient(df, prep):
    with pytest.raises(InputError, match="both be named 'Intercept'"):
        prep("y ~ .", df.rename(columns={"x": "Intercept"}))


def test_without_data_names_come_from_the_scope(df, prep):
    scope = {"y": df.y, "x": df.x[::-1], "sex": list(df.sex), "knots": [0.0], "C": 3, "w": df.k}
    formula = "y ~ bs(x, knots=knots) + C(w)"
    sample = prep(formula, None, scope=scope, weights="w")
    expected = prep(formula, df.assign(w=df.k), scope={"knots": [0.0]}, weights="w")
    assert_allclose(sample.rows.to_arrays().X, expected.rows.to_arrays().X)
    for formula, message in [("y ~ q", "No data"), ("y ~ .", "Pass the"), ("y ~ knots", "1 val")]:
        with pytest.raises(InputError, match=message):
            prep(formula, None, scope=scope)


def test_helpers_are_copied_and_only_those_used_are_kept(df, prep):
    scope = {"cut": [0.0], "half": lambda v: v / 2, "unused": df, "x": 5}
    sample = prep("y ~ half(x) + np.digitize(x, cut)", df, scope=scope)
    scope["cut"][0] = 9.0
    assert list(sample.design.helpers) == ["half"]
    again = encode(sample.design, df, response=False, sensitive=True)
    assert_allclose(again.rows.to_arrays().X, np.c_[df.x / 2, df.x >= 0])
