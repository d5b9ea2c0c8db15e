"""Times, statuses, entry, strata and persons."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import pyfairml as pf
from tests.design.tables import (
    clean_table,
    glm,
    quiet,
    same_fits,
)

pytestmark = quiet

cox = partial(glm, family="cox")


@pytest.mark.parametrize("status", ["one", "two", "word == 'dead'", "event=two", "`a b`", "text"])
def test_every_coding_of_a_status(df, status):
    df = df.assign(one=df.flag * 1, two=df.flag + 1, word=np.where(df.flag, "dead", "alive"))
    df["a b"], df["text"] = pd.Categorical(df.one), df.flag.astype(str)
    df.loc[0, "z"] = 0
    res, expected = cox(f"Surv(z, {status}) ~ x", df), cox("Surv(z, flag) ~ x", df)
    same_fits(res, expected)
    events = df[df.flag]
    assert res.concordance == expected.concordance
    assert res.unfairness(events).value == pytest.approx(expected.unfairness(events).value)


def test_new_rows_keep_the_coding_of_the_status(df):
    res = cox("Surv(z, status) ~ x", df.assign(status=df.flag + 1))
    with pytest.raises(pf.InputError, match="neither 1 nor 2"):
        res.unfairness(df.assign(status=df.flag * 1))


def test_advice_on_a_status_does_not_choose_the_event(df):
    with pytest.raises(pf.InputError, match="status == VALUE") as caught:
        cox("Surv(z, status) ~ x", df.assign(status=np.where(df.flag, "dead", "alive")))
    assert "== 'alive'" not in str(caught.value)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("z ~ x", r"Surv\(time, status\)"),
        ("Surv(z) ~ x", "a time and a status"),
        ("Surv(x, z, flag, type='interval') ~ k", "interval censoring"),
        ("Surv(z, 0 * k) ~ x", "no events"),
        ("Surv(y, flag) ~ x", "time 'y' is negative"),
        ("Surv(z, k) ~ x", "must be 0/1"),
        ("Surv(job, flag) ~ x", "Give the time as a number"),
        ("Surv(k + 7, z, flag) ~ x", "not after its start"),
        ("Surv(z - 1e-13, z, flag) ~ x", "only by rounding"),
        ("Surv(z, flag) ~ x + strata(sex)", "cannot make strata"),
        ("Surv(z, flag) ~ x + strata(job, I(sex == 'F'))", "cannot make strata"),
        ("Surv(z, flag) ~ x + strata(flag)", "is in the response"),
        ("Surv(z, flag) ~ x * strata(job)", "a term of its own"),
    ],
)
def test_formulas_that_cannot_be_fitted(df, formula, message):
    with pytest.raises(pf.InputError, match=message):
        cox(formula, df)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("unit", [1, 1e-9, 1e6])
def test_times_that_differ_only_by_rounding_are_ties(df, dtype, unit):
    df["years"], df["entry"] = np.ceil(df.z * 5 - 50) / 10, (df.age + df.k / 10).round(1)
    df["exit"] = (df.entry + df.years).round(1)
    assert (df.exit - df.entry).nunique() > df.years.nunique()
    data = df.astype({"entry": dtype, "exit": dtype})
    res = cox(f"Surv((exit - entry) * {unit}, flag) ~ x", data)
    expected = smf.phreg("years ~ sex + x", df, status=df.flag, ties="breslow").fit()
    assert_allclose(res.raw_params, expected.params, rtol=1e-7)
    assert len(res.baseline_hazard) == df.years.nunique()


def test_an_entry_that_differs_from_an_event_only_by_rounding_is_not_at_risk(df):
    df = df.assign(start=(df.k - 1) / 10, stop=(df.k + df.age % 3) / 10)
    exact = cox("Surv(start, stop, flag) ~ x", df)
    same_fits(cox("Surv(start, stop, flag) ~ x", df.assign(start=df.start - 1e-15)), exact)


def test_close_times_stay_apart_beside_a_long_tail(df):
    df["time"] = np.where(df.index < 20, 1e5 * df.z, 0.01 + 1e-7 * df.y.rank())
    same_fits(
        cox("Surv(time, flag) ~ x", df), cox("Surv(time, flag) ~ x", df.assign(time=df.time.rank()))
    )


def test_a_long_table_gives_its_results_in_its_own_order():
    data = clean_table(70_000).assign(z=lambda d: d.z.round(2))
    res = cox("Surv(z, flag) ~ x + job + strata(k)", data)
    shuffled = cox("Surv(z, flag) ~ x + job + strata(k)", data.sample(frac=1, random_state=0))
    same_fits(res, shuffled)
    assert_allclose(res.fittedvalues, res.predict(data))
    assert_allclose(res.resid, shuffled.resid.sort_index(), atol=1e-7)


def test_several_strata_are_their_combinations(df):
    df["both"] = df.job + (df.k > 2).astype(str)
    expected = smf.phreg("z ~ sex + x", df, status=df.flag, strata=df.both.to_numpy()).fit()
    for strata in ("strata(both)", "strata(job, I(k > 2))", "strata(job) + strata(k > 2)"):
        assert_allclose(cox(f"Surv(z, flag) ~ x + {strata}", df).raw_params, expected.params, 1e-7)
    res = cox("Surv(z, flag) ~ . + strata(k)", df[["z", "flag", "x", "k", "sex"]])
    assert list(res.params.index) == ["sex[T.M]", "x"]
    assert_allclose(res.predict(df[["x", "sex"]]), res.fittedvalues)
    with pytest.raises(pf.InputError, match="'k' has a level that the model was not fitted on"):
        res.predict_survival(df.assign(k=9), [11])


@pytest.mark.parametrize(
    ("sensitive", "stratum"),
    [
        ("sex", lambda d: d.sex.str.lower()),
        ("sex", lambda d: (d.sex == "F") ^ (d.index % 20 == 0)),
        ("sex", lambda d: d.sex + d.job),
        ("job", lambda d: d.job == "clerk"),
        ("age", lambda d: d.age // 20),
    ],
)
def test_strata_that_stand_for_a_sensitive_attribute_are_refused(df, sensitive, stratum):
    with pytest.raises(pf.InputError, match="strata stand for the sensitive"):
        cox("Surv(z, flag) ~ x + strata(ward)", df.assign(ward=stratum(df)), sensitive=sensitive)


def test_a_measurement_makes_no_strata(df):
    with pytest.raises(pf.InputError, match="Cut a measurement into bands"):
        cox("Surv(z, flag) ~ x + strata(y)", df)


def test_small_strata_are_not_refused_for_what_they_explain_by_chance(df):
    assert cox("Surv(z, flag) ~ x + strata(pair)", df.assign(pair=df.index // 2)).converged


@pytest.mark.parametrize("weights", [None, "k", "z"])
def test_splitting_a_persons_row_changes_nothing(df, weights):
    df = df.assign(person=[f"p{i}" for i in df.index], start=0.0, stop=np.exp(df.y - df.x))
    cut = df[df.age > 40].assign(at=lambda d: d.stop * d.age / 100)
    early, late = cut.assign(stop=cut["at"], flag=False), cut.assign(start=cut["at"])
    split = pd.concat([late, df[df.age <= 40], early])
    formula = "Surv(start, stop, flag) ~ bs(x, df=4) + scale(z)"
    options = {"r": 0.002, "id": "person", "weights": weights, "lambda_": 0.01}
    whole, found = cox(formula, df, **options), cox(formula, split, **options)
    assert whole.fairness.active and found.nobs == 200
    same_fits(found, whole)
    assert_allclose(found.bse, whole.bse, rtol=1e-6)
    same_fits(cox(formula, split, **options | {"id": split.person.to_numpy()}), whole)


def test_an_id_needs_a_survival_response(df):
    with pytest.raises(pf.InputError, match=r"\bid\b"):
        glm("flag ~ x", df, id="k")
