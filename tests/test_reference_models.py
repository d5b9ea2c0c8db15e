"""nclm, zlm and zlrm against R. See reference_outputs/README.md."""

import numpy as np
import pytest
from formulaic import model_matrix

from tests.reference import assert_within, cases, distance, fairness_errors, fit_errors

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

COVFUNS = {
    "sample": None,
    "shrunk": lambda z: 0.8 * np.cov(z, rowvar=False) + 0.2 * np.eye(z.shape[1]),
}


def each(part, *kinds):
    return pytest.mark.parametrize("case", cases(part, *kinds), ids=str)


def fit_nclm(case):
    return case.fit(covfun=COVFUNS[case.options["covfun"]])


def is_plain(case):
    """Whether the bound applies to the sample variances, which are what R reports."""
    return case.options["covfun"] == "sample" and case.options["lambda_"] == 0


@each("nclm")
def test_nclm_reaches_the_optimum(case):
    result = fit_nclm(case)
    eta, optimum = np.asarray(result.linear_predictor), case.expected["optimum_head"]
    assert distance(eta[: len(optimum)], optimum, eta.std()) < 1e-4
    assert result.fairness.value <= case.options["r"] + 1e-9
    if is_plain(case) and case.kind == "better":
        assert result.deviance < case.expected["deviance"]


@each("nclm", "solver")
def test_nclm_equals_r(case):
    result = fit_nclm(case)
    assert_within(fit_errors(result, case), fairness_errors(result, case) if is_plain(case) else [])
    if not is_plain(case):
        sample = result.fairness.components["sample_value"]
        assert sample == pytest.approx(case.expected["value"], abs=5e-3)


@each("zafar")
def test_zafar_meets_the_bound(case):
    (bound,) = case.options.values()
    result = case.fit()
    assert result.fairness.value <= bound + 1e-9
    if case.kind == "better":
        assert result.deviance <= case.expected["deviance"] * (1 + 1e-9)


@each("zafar", "solver")
def test_zafar_equals_r_unless_r_leaves_a_baseline_over_the_bound(case):
    result, rows, expected = case.fit(), case.task.rows, case.expected
    eta = (
        model_matrix(" + ".join(case.task.predictors), rows)[result.params.index] @ expected["coef"]
    )
    factors = rows[case.task.sensitive].select_dtypes("category")
    measure = eta.corr if "r" in case.options else eta.cov
    baselines = [abs(measure(factors[name].cat.codes == 0)) for name in factors]
    (bound,) = case.options.values()
    if max(baselines, default=0) > bound * 1.001:
        assert result.fairness.value == pytest.approx(bound)
        assert result.deviance > expected["deviance"]
        return
    assert_within(fit_errors(result, case))
    assert result.fairness.value == pytest.approx(max([expected["value"], *baselines]), rel=5e-3)
    each_column = list(result.fairness.components.values())[: len(expected["constrained"])]
    assert distance(each_column, expected["constrained"], expected["value"]) < 1e-2
