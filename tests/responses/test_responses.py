"""What each type of response takes, and what it refuses."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import pyfairml as pf
from tests.design.tables import (
    glm,
    notes,
    quiet,
    same_fits,
)

pytestmark = quiet

facil = partial(pf.facil, sensitive="age", mu=0, kernel="linear", lambda_=0.01)


@pytest.mark.parametrize("classes", [(0, 1), (0.0, 1.0), (False, True), ("no", "yes"), (1, 2)])
def test_the_event_is_the_second_level(df, classes):
    res = glm("y ~ x", df.assign(y=[classes[f] for f in df.flag]))
    assert res.fittedvalues.mean() == pytest.approx(df.flag.mean())
    extremes = res.predict({"x": [-1e3, 1e3], "sex": "F"}, type="class")
    assert sorted(map(repr, extremes)) == list(map(repr, classes))


def test_classes_follow_the_category_order(df):
    shares = glm("grade ~ x", df, family="multinomial").fittedvalues.mean()
    assert list(shares.index) == ["top", "mid", "low"]
    assert_allclose(shares, df.grade.value_counts(normalize=True, sort=False))
    two = df[df.grade != "mid"]
    assert glm("grade ~ x", two).fittedvalues.mean() == pytest.approx((two.grade == "low").mean())


@pytest.mark.parametrize(
    ("left", "outputs", "has_classes"),
    [
        ("y", 1, False),
        ("k", 1, False),
        ("y + flag", 2, False),
        ("flag", 1, True),
        ("I(1 * flag)", 1, True),
        ("sex", 1, True),
        ("job", 3, True),
        ("C(k)", 4, True),
    ],
)
def test_a_kernel_model_takes_its_response_from_the_data(df, left, outputs, has_classes):
    res = facil(f"{left} ~ x", df)
    assert res.fittedvalues.size == 200 * outputs
    if has_classes:
        assert res.predict(type="class").notna().all()
    else:
        with pytest.raises(pf.FairModelError, match="no classes"):
            res.predict(type="class")


@pytest.mark.parametrize(
    ("left", "family", "message"),
    [
        ("job", "binomial", 'has 3 values.*family="multinomial"'),
        ("k", "binomial", r"cbind\(successes, failures\)"),
        ("y", "binomial", r"not a set of classes.*cbind\("),
        ("y", "multinomial", "not a set of classes"),
        ("job", "gaussian", 'family="multinomial"'),
        ("sex", "poisson", 'family="binomial"'),
        ("text", "gaussian", "stored as text.*'n/a'"),
        ("text", "multinomial", "200 different labels"),
        ("messy", "binomial", "only in case, padding"),
        ("day", "gaussian", "holds dates"),
        ("zero", "gaussian", "constant"),
        ("zero", "binomial", "constant"),
        ("zero", None, "constant"),
        ("y", "poisson", "negative in .* first in row 1, where it is -0.132"),
        ("I(k - 1)", "gamma", "zero or negative in .* where it is 0"),
        ("poly(y, 2)", "gaussian", "several columns"),
        ("y + job", None, "must all be numeric"),
        ("Surv(z, flag)", None, 'family="cox"'),
        ("cbind(k, k, k)", "binomial", "two counts"),
        ("cbind(k, 2 - k)", "binomial", "failures .* negative or not whole"),
        ("cbind(k / 4, 1 - k / 4)", "binomial", "not a proportion"),
        ("cbind(k, zero)", "binomial", "constant"),
    ],
)
def test_responses_that_cannot_be_fitted(df, left, family, message):
    df["zero"], df["day"] = 0, pd.date_range("2020", periods=200)
    df["text"] = [*map(str, df.y[1:]), "n/a"]
    df["messy"] = ["yes ", *np.where(df.flag[1:], "Yes", "No")]
    model = partial(glm, sensitive="age", family=family) if family else facil
    with pytest.raises(pf.InputError, match=message):
        model(f"{left} ~ x", df)


def test_a_count_that_is_not_whole_gets_a_note(df):
    assert "not a whole number in 200 rows" in notes(glm("z ~ x", df, family="poisson"))
    assert "whole number" not in notes(glm("k ~ x", df, family="poisson"))


def test_held_out_rows_are_held_to_the_classes_and_the_support(df, tmp_path):
    res = glm("job ~ x", df, family="multinomial")
    assert np.isfinite(res.unfairness(df.assign(job="cook")).value)
    with pytest.raises(pf.InputError, match="'nurse'"):
        res.unfairness(df.assign(job="nurse"))
    glm("z ~ x", df, family="gamma").save(tmp_path / "model.pfm")
    with pytest.raises(pf.InputError, match="zero or negative in 1 row, first in row 4"):
        pf.load(tmp_path / "model.pfm").unfairness(df.assign(z=df.z.mask(df.index == 4, 0)))


def test_classes_computed_from_numbers_are_read_from_a_file(df, tmp_path):
    res = glm("np.where(y > 0, 'up', 'down') ~ x", df)
    df.to_csv(tmp_path / "new.csv", index=False)
    assert res.unfairness(tmp_path / "new.csv").value == pytest.approx(res.fairness.value)


@pytest.fixture
def grouped(df):
    """Counts of outcomes, some of them 0, and the same trials with a row each."""
    rng = np.random.default_rng(1)
    df["n"] = rng.integers(0, 7, 200)
    df["wins"] = rng.binomial(df.n, 1 / (1 + np.exp(-df.x - (df.sex == "M"))))
    df["losses"] = df.n - df.wins
    df.loc[3, "x"] = np.nan
    trials = df.loc[df.index.repeat(df.n)]
    return df, trials.assign(won=trials.groupby(level=0).cumcount() < trials.wins)


@pytest.mark.parametrize("left", ["cbind(wins, losses)", "wins + losses", "cbind(wins, n - wins)"])
@pytest.mark.parametrize("model", [pf.fgrrm, pf.zlrm, partial(pf.fgrrm, family="probit")])
def test_grouped_counts_equal_the_rows_written_out(grouped, left, model):
    (counts, trials), right = grouped, " ~ bs(x, df=4) + job + scale(z)"
    found = model(left + right, counts, sensitive="sex", r=0.03)
    expected = model("won" + right, trials, sensitive="sex", r=0.03)
    same_fits(found, expected)
    assert_allclose(found.bse, expected.bse, rtol=1e-6)
    assert_allclose([found.llf, found.bic], [expected.llf, expected.bic])
    by_row = expected.fittedvalues.groupby(level=0).first()
    pd.testing.assert_series_equal(found.fittedvalues, by_row)
    assert_allclose(found.predict(counts[["x", "job", "z", "sex"]])[by_row.index], by_row)
    new, written = (table[table.k > 1] for table in grouped)
    assert found.unfairness(new).value == pytest.approx(expected.unfairness(written).value)


def test_grouped_counts_equal_statsmodels(grouped):
    counts = grouped[0].query("n > 0").dropna()
    expected = smf.glm("wins + losses ~ sex + x", counts, family=sm.families.Binomial()).fit()
    res = glm("cbind(wins, losses) ~ x", counts)
    assert_allclose(res.raw_params, expected.params, rtol=1e-6)
    assert_allclose(res.resid, expected.resid_deviance, atol=1e-6)


def test_grouped_counts_have_the_marginal_effects_of_the_rows_written_out(grouped):
    counts, trials = grouped
    found = glm("cbind(wins, losses) ~ x + job", counts).get_margeff()
    assert_allclose(found.margeff, glm("won ~ x + job", trials).get_margeff().margeff)


def test_grouped_counts_take_only_frequency_weights(grouped):
    counts, trials = grouped
    with pytest.raises(pf.InputError, match="already counts the trials"):
        glm("cbind(wins, losses) ~ x", counts, weights="n")
    options = {"weights": "k", "weight_type": "frequency"}
    same_fits(glm("cbind(wins, losses) ~ x", counts, **options), glm("won ~ x", trials, **options))
