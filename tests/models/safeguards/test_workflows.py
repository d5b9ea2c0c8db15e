"""The safeguards act wherever a model is fitted."""

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyfairml as pf
from pyfairml.sklearn import FairRidgeClassifier
from tests.hard_data import changed, first, over_aim, people, without_events

pytestmark = [
    pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]
CLEAN = people()
WILD, PILOTS, DEBTORS = first(CLEAN, 1, "f"), first(CLEAN, 3), first(CLEAN, 30)
DEBTORS &= ~PILOTS
TABLE = without_events(without_events(CLEAN, PILOTS, job="pilot"), DEBTORS)
TABLE = changed(TABLE, WILD, z=9999, event=1, status=1, time=1e-6).assign(debt=DEBTORS * CLEAN.age)
ORDINARY = ~(WILD | PILOTS | DEBTORS)
CALLS = {
    "fgrrm": (pf.fgrrm, "event", {"definition": "sp-variance"}),
    "zlrm": (pf.zlrm, "event", {}),
    "cox": (pf.fgrrm, "Surv(time, status)", {"family": "cox"}),
}


@pytest.fixture(scope="module", params=CALLS)
def case(request):
    model, response, options = CALLS[request.param]
    call = {"formula": f"{response} ~ x + z + job + debt", "sensitive": "sex", **options}
    return model, call, model(data=TABLE, r=0.05, **call)


def test_all_kinds_at_once(case):
    result = case[2]
    assert over_aim(result, TABLE, ORDINARY, 0.05) <= 1
    assert list(result.set_aside.index) == list(TABLE.index[~ORDINARY])


def test_a_path_equals_separate_fits(case):
    model, call, result = case
    path = pf.path(model, data=TABLE, r=[1, 0.2, 0.05, 0.01], **call)
    assert_allclose(path[0.05].params, result.params, atol=1e-6)
    assert all(over_aim(path[r], TABLE, ORDINARY, r) <= 1 for r in (0.2, 0.01))


def test_partitions_give_the_same_fit(case):
    model, call, result = case
    found = model(data=dd.from_pandas(TABLE, npartitions=2), r=0.05, **call)
    assert_allclose(found.params, result.params, atol=1e-6)
    assert list(found.set_aside.reason) == list(result.set_aside.reason)


def test_cross_validation_sees_the_ordinary_rows_unfairness(case):
    model, call, _ = case
    found = pf.cross_validate(model, data=TABLE, r=0.05, random_state=0, **call)
    assert 0.01 < np.ravel(found.unfairness)[0] < 0.1


def test_the_bootstrap_agrees_with_the_sandwich(case):
    result = case[2]
    ratios = (result.bootstrap(30, random_state=0).bse / result.bse).filter(regex="^(sex|x$|z$)")
    assert ratios.between(0.6, 1.6).all()


def test_a_saved_model_predicts_for_every_row(case, tmp_path):
    result = case[2]
    result.save(tmp_path / "model.pfm")
    assert_allclose(pf.load(tmp_path / "model.pfm").predict(TABLE), result.predict(TABLE))


def test_scikit_learn():
    X = TABLE[["x", "z", "debt"]].assign(pilot=1.0 * PILOTS)
    model = FairRidgeClassifier(r=0.05, definition="sp-variance")
    scores = model.fit(X, TABLE.event, sensitive_features=TABLE.sex).decision_function(
        X, sensitive_features=TABLE.sex
    )
    assert np.corrcoef(scores[ORDINARY], TABLE.sex[ORDINARY] == "m")[0, 1] ** 2 < 0.08
