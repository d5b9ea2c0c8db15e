"""frrm and fgrrm against R. reference_outputs/README.md explains the kinds of case."""

from itertools import product

import numpy as np
import pytest

import pyfairml as pf
from tests.reference import TASKS, assert_within, cases, distance, fairness_errors, fit_errors

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

both_engines = pytest.mark.parametrize("engine", ["newton", "glmnet"])


def each(part, *kinds):
    return pytest.mark.parametrize("case", cases(part, *kinds), ids=str)


def assert_bound(result, r):
    if 0 < r < 1:
        assert result.fairness.value <= r + 1e-9


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_the_table_is_the_one_that_r_saw(task):
    table = task.all_rows
    table = table.assign(**{name: table[name].cat.codes + 1 for name in task.levels})
    sums = table.mul(np.arange(1.0, len(table) + 1), axis=0).sum()
    assert sums.to_dict() == pytest.approx(task.sums, rel=1e-9)


def test_every_family_and_definition_has_a_binding_case():
    covered = {
        (case.task.family, "sum" if isinstance(definition, dict) else definition)
        for case in cases("ridge", "exact", "step")
        for definition in [case.options["definition"]]
        if 0 < float(case.expected["lambda_r"]) < np.inf
    }
    families = ["gaussian", "binomial", "poisson", "multinomial", "cox"]
    definitions = ["sp-komiyama", "sp-variance", "eo-komiyama", "eo-conditional", "if-berk", "sum"]
    assert covered == set(product(families, definitions))


@both_engines
@each("ridge", "exact", "solver")
def test_equals_r(case, engine):
    result = case.fit(engine=engine)
    assert_bound(result, case.options["r"])
    assert_within(fit_errors(result, case), fairness_errors(result, case))
    if case.kind == "exact":
        assert result.lambda_r == pytest.approx(float(case.expected["lambda_r"]), rel=1e-3)


@both_engines
@each("ridge", "step", "missed")
def test_equals_r_at_its_penalty(case, engine):
    result = case.fit(engine=engine, r=None, lambda_r=case.expected["lambda_r"])
    assert_within(fit_errors(result, case), fairness_errors(result, case))


@both_engines
@each("ridge", "step", "missed", "failed")
def test_meets_the_bound_at_no_greater_cost_than_r(case, engine):
    r = case.options["r"]
    result = case.fit(engine=engine)
    assert_bound(result, r)
    if r == 1:
        assert result.lambda_r == 0
    if "first_root" in case.expected:
        assert result.lambda_r == pytest.approx(case.expected["first_root"], rel=1e-3)
    if case.kind != "failed" and case.expected["value"] <= r:
        assert result.deviance <= 1.01 * case.expected["deviance"]


@both_engines
@each("ridge", "infeasible")
def test_a_bound_out_of_reach_raises(case, engine):
    with pytest.raises(pf.InfeasibleError) as raised:
        case.fit(engine=engine)
    # R's lowest value is the least on a grid, so a finer search can only improve on it.
    assert case.options["r"] < raised.value.lowest <= case.expected["lowest"] + 0.01


@both_engines
@each("coxph")
def test_cox_equals_coxph_with_breslow_ties(case, engine):
    expected, rows = case.expected, case.task.rows
    time, width = case.task.response[0], expected["width"]
    if width:
        rows = rows.assign(**{time: np.ceil(rows[time] / width) * width})
    result = case.fit(rows, engine=engine)

    assert np.asarray(result.params) == pytest.approx(expected["coef"], rel=2e-5, abs=2e-6)
    assert [result.llf, result.aic, result.bic] == pytest.approx(
        [expected["loglik"], expected["aic"], expected["bic"]], rel=1e-8
    )
    assert distance(result.resid, expected["resid"]) < 2e-5

    # R has one row for each time, and we have one column.
    survival = np.asarray(result.predict_survival(case.task.new, expected["times"])).T
    assert distance(survival, expected["survival_new"]) < 2e-5
    hazard_ratio = np.asarray(result.predict(case.task.new))
    baseline = -np.log(survival[:, 0]) / hazard_ratio[0]
    assert baseline == pytest.approx(expected["baseline_hazard"], rel=1e-4)
