"""Formulas, names and the parts that columns play."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pyfairml as pf
from tests.design.tables import (
    fit,
    glm,
    has_columns,
    predictors,
    quiet,
    same_fits,
)

pytestmark = quiet

NAMES = ["net pay", "a.b", "w [kg]", "größe", "class", "None", "1", ".", "a:b", "it's", "o", "x~y"]


@pytest.mark.parametrize("name", [*NAMES, "C", "np", "log", "a-b"])
def test_awkward_names_work_everywhere(df, name):
    data = df[["y", "z", "sex"]].rename(columns={"z": name})
    for formula in ("y ~ .", f"y ~ `{name}`", f"y ~ . + `{name}`"):
        assert predictors(fit(formula, data)) == [name]
    res = fit(f"y ~ np.log(`{name}`)", data)
    assert predictors(res) == [f"np.log(`{name}`)"]
    has_columns(res, data, np.log(df.z))
    assert predictors(fit(f"y ~ . - `{name}`", data)) == []
    assert fit("y ~ .", data, sensitive=name).params.index[1] == name
    assert predictors(fit(f"`{name}` ~ .", data)) == ["y"]


@pytest.mark.parametrize(
    ("formula", "sensitive"),
    [
        ("y ~ x + job-years", "sex"),
        ("y ~ . - job-years", "sex"),
        ("job-years ~ x", "sex"),
        ("y ~ np.log(job-years)", "sex"),
        ("y ~ x", "C(job-years)"),
        ("y ~ x + hours (week)", "sex"),
        ("y ~ x + km/h", "sex"),
    ],
)
def test_a_name_with_signs_in_it_is_sent_to_backticks(df, formula, sensitive):
    data = df.assign(**{"job-years": df.k, "hours (week)": df.z, "km/h": df.age})
    with pytest.raises(pf.InputError, match=r"as `(job-years|hours \(week\)|km/h)`"):
        fit(formula, data, sensitive=sensitive)


def test_a_hyphen_is_never_silently_read_as_taking_a_term_away(df):
    data = df.assign(**{"x-z": df.k})
    with pytest.raises(pf.InputError, match="`x-z`"):
        fit("y ~ x-z", data)
    has_columns(fit("y ~ I(x-z)", data), data, df.x - df.z)


def test_names_that_begin_alike_stay_apart(df):
    data = df.rename(columns={"x": "a b", "z": "a b c"})
    has_columns(fit("y ~ I(`a b c` - `a b`)", data), data, df.z - df.x)


def test_dotted_names_need_no_quotes(df):
    data = df.rename(columns={"z": "capital.gain", "y": "log.wage"})
    res = fit("log.wage ~ capital.gain + np.log(capital.gain) + I(capital.gain.round())", data)
    has_columns(res, data, df.z, np.log(df.z), df.z.round())


def test_dot_is_every_column_not_otherwise_used(df):
    options = {"weights": "k", "offset": "z", "groups": "job", "family": "gaussian"}
    res = glm("np.exp(y) ~ . - flag", df, sensitive=["sex", "I(age**2)"], **options)
    assert predictors(res)[1:] == ["x", "grade[T.mid]", "grade[T.low]"]
    assert predictors(fit("y ~ 1", df)) == []


def test_cluster_in_a_formula_means_groups(df):
    data = df[["y", "x", "sex", "age"]]
    found, expected = fit("y ~ . + cluster(age)", data), fit("y ~ x", data, groups="age")
    assert_array_equal(found.bse, expected.bse)
    assert not np.allclose(found.bse, fit("y ~ x", data).bse)
    named = fit("y ~ x + cluster(age)", data, cov_type="cluster")
    assert_array_equal(named.bse, fit("y ~ x", data, groups="age", cov_type="cluster").bse)
    with pytest.raises(pf.InputError, match="Give just one"):
        fit("y ~ x + cluster(age)", df, groups="k")


@pytest.mark.parametrize("right", ["(x + z)^2", "(x + z)**2", ".^2", "x + .^2"])
def test_a_power_of_several_terms_crosses_them(df, right):
    data = df[["y", "x", "z", "sex"]]
    has_columns(fit(f"(y) ~ {right}", data), data, df.x, df.z, df.x * df.z)


@pytest.mark.parametrize(
    "right", ["(.)**3", ".**50", "(.):(.):(.)", "*".join(f"x{j}" for j in range(2, 40))]
)
def test_too_many_terms_are_refused_before_they_are_made(right):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 120))).add_prefix("x")
    with pytest.raises(pf.InputError, match=r"A formula with .* terms would need"):
        fit(f"x0 ~ {right}", data, sensitive="x1")


def test_a_long_sum_beside_an_interaction_is_read():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 303))).add_prefix("x")
    formula = "x0 ~ x2:x3 + " + " + ".join(data.columns[2:])
    assert len(fit(formula, data, sensitive="x1").params) == 304


def test_comparisons_add_and_subtract_as_numbers(df):
    res = fit("y ~ I((x > 0) + (z > 11)) + I((x > 0) - job.isin(['cook'])) + I(-(x > 0))", df)
    a, b, c = (flags.astype(int) for flags in (df.x > 0, df.z > 11, df.job == "cook"))
    has_columns(res, df, a + b, a - c, -a)


def test_columns_named_by_numbers(df):
    data = pd.DataFrame(df[["y", "x", "z"]].to_numpy())
    assert list(fit("`0` ~ .", data, sensitive="2").params.index) == ["Intercept", "2", "1"]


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
        ("y ~ x + offset(np.log(z))", "sex", "pass exposure='t'"),
        ("y ~ x + strata(job)", "sex", r"write C\(job\)"),
        ("y ~ cluster(job) + cluster(k)", "sex", "one cluster"),
        ("y ~ x:cluster(job)", "sex", "a term of its own"),
        ("y ~ x", "cluster(job)", "belong in the formula"),
        ("cbind(k, age) ~ x", "sex", "need a binomial model"),
        ("Surv(z, flag) ~ x", "sex", 'family="cox"'),
    ],
)
def test_faulty_requests_say_what_to_do(df, formula, sensitive, message):
    with pytest.raises(pf.InputError, match=message):
        fit(formula, df, sensitive=sensitive)


@pytest.mark.parametrize("term", ["age", "x:age", "I(age**2)", "Q('age')", "`age`", "log(`age`)"])
@pytest.mark.parametrize("sensitive", ["age", "bs(age, df=3)", "Q('age')"])
def test_a_predictor_may_not_read_a_sensitive_column(df, term, sensitive):
    with pytest.raises(pf.InputError, match="Move the term to sensitive"):
        fit(f"y ~ x + {term}", df, sensitive=sensitive)


def test_an_offset_may_not_be_sensitive(df):
    with pytest.raises(pf.InputError, match="escape the bound"):
        glm("flag ~ x", df, sensitive="age", offset="age")


def test_duplicate_names_matter_only_when_used(df):
    data = pd.concat([df, df[["z"]]], axis=1)
    assert predictors(fit("y ~ x", data)) == ["x"]
    with pytest.raises(pf.InputError, match=r"more than one column named 'z'.*y ~ \. - z"):
        fit("y ~ .", data)


def test_a_column_may_not_take_the_name_of_a_coefficient(df):
    with pytest.raises(pf.InputError, match="both be named 'Intercept'"):
        fit("y ~ .", df.rename(columns={"x": "Intercept"}))


def test_without_data_names_come_from_the_scope(df):
    y, x, sex, knots, w = df.y, df.x[::-1], list(df.sex), [0.0], df.k  # noqa: F841
    formula = "y ~ bs(x, knots=knots) + C(w)"
    same_fits(fit(formula, weights="w"), fit(formula, df.assign(w=df.k), weights="w"))
    for formula, message in [("y ~ q", "No data"), ("y ~ .", "Pass the"), ("y ~ knots", "1 val")]:
        with pytest.raises(pf.InputError, match=message):
            fit(formula)


def test_constants_are_copied_when_fitting(df):
    cut, half = [0.0], lambda v: v / 2  # noqa: F841
    res = fit("y ~ half(x) + np.digitize(x, cut)", df)
    cut[0] = 9.0
    has_columns(res, df, df.x / 2, df.x >= 0)
