"""Separated rows do not carry the bound: it holds without them, and with them."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

import pyfairml as pf
from tests.hard_data import (
    RESPONSES,
    WITH_EVENTS,
    changed,
    first,
    over_aim,
    people,
    without_events,
)

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")
TABLE, R = people(), 0.05
EVERYONE = np.ones(len(TABLE), bool)
FEW, SOME = first(TABLE, 3), first(TABLE, 40)
MANY = np.random.default_rng(0).random(len(TABLE)) < np.where(TABLE.sex == "f", 0.38, 0.02)
PILOTS = without_events(TABLE, FEW, job="pilot")
NO_CELL = changed(TABLE, (TABLE.job == "nurse") & (TABLE.site == "s"), job="cook")

#: The table, the predictors, and the separated rows.
KINDS = {
    "small level": (PILOTS, "x + z + job", FEW),
    "small baseline": (without_events(TABLE, FEW, job="actor"), "x + z + job", FEW),
    "large level": (without_events(TABLE, MANY, job="carer"), "x + z + job", MANY),
    "many levels": (
        without_events(TABLE, SOME, job=TABLE.job + (SOME.cumsum() % 7).astype(str)),
        "x + z + job",
        SOME,
    ),
    "amount": (without_events(TABLE, SOME).assign(debt=SOME * TABLE.age), "x + z + debt", SOME),
    "large amount": (
        without_events(TABLE, MANY).assign(debt=MANY * TABLE.age),
        "x + z + debt",
        MANY,
    ),
    "fading amount": (
        without_events(TABLE, MANY).assign(debt=MANY * np.exp(3 * TABLE.z)),
        "x + z + debt",
        MANY,
    ),
    "difference": (
        without_events(TABLE, FEW).assign(later=TABLE.age + 3 * FEW),
        "x + z + age + later",
        FEW,
    ),
    "cell": (without_events(NO_CELL, FEW, job="nurse", site="s"), "x + z + job * site", FEW),
    "slope": (PILOTS, "z + job * x", FEW),
    "one event": (
        changed(without_events(TABLE, SOME, job="pilot"), first(TABLE, 1), event=1, status=1),
        "x + z + job",
        SOME,
    ),
}
MODELS = {
    "sp-komiyama": (pf.fgrrm, {}),
    "sp-variance": (pf.fgrrm, {"definition": "sp-variance"}),
    "zafar": (pf.zglm, {}),
}


def fit(kind, model="sp-variance", family="binomial", **options):
    (table, right, _), (function, own) = KINDS[kind], MODELS[model]
    options = {"data": table, "sensitive": "sex", "r": R, "family": family} | own | options
    return function(f"{RESPONSES[family]} ~ {right}", **options)


def assert_holds(result, kind, r=R, weights=None):
    table, _, separated = KINDS[kind]
    assert over_aim(result, table, ~separated, r, weights=weights) <= 1
    assert over_aim(result, table, EVERYONE, r, weights=weights) <= 1
    assert np.nanmax(np.abs(result.params.to_numpy())) < 20


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("model", MODELS)
def test_every_kind_in_a_logistic_model(kind, model):
    assert_holds(fit(kind, model), kind)


@pytest.mark.parametrize("kind", ["small level", "large level", "amount"])
@pytest.mark.parametrize("family", WITH_EVENTS[1:])
def test_every_family(kind, family):
    assert_holds(fit(kind, family=family), kind)
    if family != "multinomial":
        assert_holds(fit(kind, "zafar", family), kind)


@pytest.mark.parametrize("kind", ["small level", "large level", "amount", "large amount"])
def test_a_slight_ridge_hides_nothing(kind):
    assert_holds(fit(kind, lambda_=1e-5), kind)


@pytest.mark.parametrize("kind", ["small level", "large level", "amount"])
def test_frequency_weights_equal_repeated_rows(kind):
    table = KINDS[kind][0]
    weighted = fit(kind, weights="w", weight_type="frequency")
    assert_holds(weighted, kind, weights=table.w.to_numpy())
    assert_allclose(weighted.params, fit(kind, data=table.loc[table.index.repeat(table.w)]).params)


@pytest.mark.parametrize("definition", ["sp-komiyama", "eo-conditional", "eo-komiyama", "if-berk"])
def test_the_other_rows_get_the_fit_that_they_would_alone(definition):
    options = {"definition": definition, "r": 0.6 if definition == "eo-komiyama" else 0.1}
    result, alone = (fit("small level", data=t, **options) for t in (PILOTS, PILOTS[~FEW]))
    assert_allclose(result.linear_predictor[~FEW], alone.linear_predictor, atol=1e-6)
    assert result.fairness.value == pytest.approx(alone.fairness.value)


def test_a_level_that_is_set_aside_gets_its_posterior_mode():
    result = fit("small level")
    eta, pilots = result.linear_predictor[FEW], PILOTS[FEW]
    shares = PILOTS.job[~FEW].value_counts(normalize=True)
    others = sum(w * result.predict(pilots.assign(job=j), type="link") for j, w in shares.items())

    def loss(effect):
        return np.logaddexp(0, others + effect).sum() + (effect / 2.5) ** 2 / 2

    assert_allclose(eta - others, minimize_scalar(loss).x, atol=1e-5)


def test_the_rows_are_listed_and_counted():
    with pytest.warns(pf.FairModelWarning, match=r"Separation.*'job\[pilot\]'.* 3 rows"):
        result = fit("small level")
    assert list(result.set_aside.index) == list(TABLE.index[FEW])
    assert set(result.set_aside.reason) == {"its level of job has one outcome"}
    assert "Rows set aside: 3" in " ".join(str(result.summary()).split())


def test_a_sensitive_group_is_never_set_aside():
    table = without_events(TABLE, FEW, sex="x")
    result = pf.fgrrm("event ~ x + z", table, sensitive="sex", r=1)
    assert result.set_aside.empty
    assert np.abs(result.params).max() < 20


def test_complete_separation_gives_finite_coefficients():
    table = TABLE.assign(event=1 * (TABLE.x + TABLE.z > 0.6))
    for model in (pf.fgrrm, pf.zlrm):
        result = model("event ~ x + z", table, sensitive="sex", r=R)
        assert over_aim(result, table, EVERYONE, R) <= 1
        assert np.abs(result.params).max() < 20


def test_a_rare_level_that_carries_nothing_is_left_alone():
    table = changed(TABLE, first(TABLE, 12), job="pilot")
    result = pf.fgrrm("event ~ x + z + job", table, sensitive="sex", r=1)
    theirs = smf.logit("event ~ sex + x + z + job", table).fit(disp=False)
    assert_allclose(result.fittedvalues, theirs.predict(), atol=1e-8)
    assert pf.fgrrm("event ~ x + z + job", table, sensitive="sex", r=R).set_aside.empty


class TestAdult:
    FACTORS = ("workclass", "occupation", "marital_status", "relationship")

    @pytest.fixture
    def adult(self, shared, monkeypatch):
        monkeypatch.setenv("PYFAIRML_DATA", str(shared / "data"))
        return pf.datasets.load("adult")

    @pytest.mark.parametrize("size", [200, 500, 2000])
    @pytest.mark.parametrize("model", [pf.fgrrm, pf.zlrm])
    def test_samples(self, adult, size, model):
        table = adult.sample(size, random_state=1).drop(columns=["education", "capital_gain"])
        table["race"] = table.race == "White"
        result = model("income ~ .", table, sensitive=["sex", "race"], r=R)
        kinds = [table.groupby(f, observed=True).income.transform("nunique") for f in self.FACTORS]
        for rows in (np.min(kinds, axis=0) > 1, np.ones(size, bool)):
            assert over_aim(result, table, rows, R, ["sex", "race"]) <= 1

    def test_no_coefficient_is_huge(self, adult):
        result = pf.fgrrm("income ~ .", adult, sensitive=["sex", "race"], r=R)
        assert result.params.abs().max() < 20

    def test_a_level_with_one_event_gives_no_trend_back(self, adult):
        result = pf.fgrrm("income ~ . - education_num", adult, sensitive="age", r=0)
        assert over_aim(result, adult, adult.occupation != "Priv-house-serv", 0, ["age"]) <= 1
        assert result.params.abs().max() < 20

    @pytest.mark.parametrize("limit", [0, 0.003, 0.03])
    def test_zlrm_converges(self, adult, limit):
        result = pf.zlrm("income ~ . - race", adult, sensitive="sex", max_abs_cov=limit)
        assert result.fairness.value == pytest.approx(limit, abs=1e-9)
