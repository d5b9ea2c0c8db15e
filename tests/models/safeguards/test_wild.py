"""Wild values do not carry the bound, and tame data are left alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyfairml as pf
from tests.hard_data import RESPONSES, changed, first, over_aim, people

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")
TABLE, R = people(), 0.05


def spoilt(value=9999, count=1, table=TABLE):
    """Some women whose outcomes agree with their wild value of z."""
    rows = first(table.assign(sex=table.sex.where(table.event == (value > 0))), count, "f")
    return changed(table, rows, z=value, y=value), rows


@pytest.mark.parametrize(("value", "count"), [(40, 1), (99, 8), (-9999, 3), (999, 25), (1e9, 1)])
@pytest.mark.parametrize("model", [pf.frrm, pf.nclm, pf.zlm, pf.fgrrm, pf.zlrm])
def test_every_size_and_number(value, count, model):
    table, rows = spoilt(value, count)
    response = "event" if model in (pf.fgrrm, pf.zlrm) else "y"
    assert over_aim(model(f"{response} ~ x + z", table, sensitive="sex", r=R), table, ~rows, R) <= 1


@pytest.mark.parametrize("family", RESPONSES)
def test_every_family(family):
    table, rows = spoilt()
    for model in (pf.fgrrm, pf.zglm)[: 1 + (family != "multinomial")]:
        result = model(f"{RESPONSES[family]} ~ x + z", table, sensitive="sex", r=R, family=family)
        assert over_aim(result, table, ~rows, R) <= 1
        assert np.isfinite(result.predict(table)).all(axis=None)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (pf.frrm, {"r": 0.1, "definition": "eo-conditional"}),
        (pf.frrm, {"r": 0.2, "definition": "eo-komiyama"}),
        (pf.frrm, {"r": R, "definition": "if-berk"}),
        (pf.frrm, {"r": R, "weights": "w"}),
        (pf.facil, {"r": R, "kernel": "linear", "lambda_": 0.01}),
    ],
)
def test_the_other_rows_get_the_fit_that_they_would_alone(model, options):
    table, rows = spoilt()
    result, alone = (
        model("y ~ x + z", part, sensitive="sex", **options) for part in (table, table[~rows])
    )
    assert list(result.set_aside.index) == list(table.index[rows])
    assert_allclose(result.fittedvalues[~rows], alone.fittedvalues, atol=1e-4)


def test_a_wild_value_makes_no_bound_infeasible():
    table, rows = spoilt()
    options = {"sensitive": "sex", "r": 0.1, "definition": "eo-conditional"}
    with pytest.raises(pf.InfeasibleError):
        pf.fgrrm("event ~ x + z", table, outliers="keep", **options)
    assert pf.fgrrm("event ~ x + z", table, **options).unfairness(table[~rows]).value <= 0.1 + 1e-7


def test_a_wild_sensitive_value():
    rows = first(TABLE, 1)
    table = changed(TABLE.assign(age=TABLE.age + 5 * TABLE.x), rows, age=9999)
    for model in (pf.frrm, pf.zlm):
        assert over_aim(model("y ~ x", table, sensitive="age", r=R), table, ~rows, R, ["age"]) <= 1


def test_one_wild_row_is_found_among_many():
    table = people(70_000)
    rows = np.arange(len(table)) == 11  # which the evenly spread rows do not hold
    result = pf.frrm("y ~ x + z", changed(table, rows, z=9999, y=9999), sensitive="sex", r=R)
    assert list(result.set_aside.index) == [11]


def test_keep_fits_every_row():
    table, rows = spoilt()
    kept = pf.frrm("y ~ x + z", table, sensitive="sex", r=R, outliers="keep")
    assert kept.set_aside.empty
    assert over_aim(kept, table, ~rows, R) > 2


def test_skewed_data_are_left_alone():
    table = TABLE.assign(z=np.exp(TABLE.z), y=TABLE.y + np.exp(TABLE.z) / 2)
    assert pf.frrm("y ~ x + z", table, sensitive="sex", r=R).set_aside.empty


def test_a_long_tail_tightens_the_bound_and_keeps_its_rows():
    tail = np.where(TABLE.index < 12, np.geomspace(7, 24, 12)[TABLE.index % 12], TABLE.z)
    table = TABLE.assign(z=tail, y=TABLE.y + tail - TABLE.z)
    result, kept = (
        pf.frrm("y ~ x + z", table, sensitive="sex", r=R, outliers=o) for o in ("set-aside", "keep")
    )
    ordinary = (table.z < 17).to_numpy()
    assert over_aim(kept, table, table.index >= 12, R) > 1 >= over_aim(result, table, ordinary, R)
    assert result.set_aside.empty and "tightened" in result.notes[0]
    assert result.fairness.value < result.fairness.bound == R
    assert_allclose(result.params[["x", "z"]], kept.params[["x", "z"]])


def test_a_wild_new_row_does_not_decide_the_unfairness():
    result, (new, rows) = (
        pf.frrm("y ~ x + z", TABLE, sensitive="sex", r=1),
        spoilt(table=people(seed=1)),
    )
    with pytest.warns(pf.FairModelWarning, match="leaves out 1 row"):
        found = result.unfairness(new)
    assert found.value == pytest.approx(result.unfairness(new[~rows]).value)
