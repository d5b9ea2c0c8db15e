"""nclm, zlm and zlrm against R. See reference_outputs/README.md."""

import numpy as np
import pytest

from tests.reference import assert_within, cases, distance, fairness_errors, fit_errors

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.core.errors.FairModelWarning")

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
def test_zafar_equals_r(case):
    result = case.fit()
    assert_within(fit_errors(result, case))
    assert result.fairness.value == pytest.approx(case.expected["value"], rel=5e-3)
    each_column = [v for k, v in result.fairness.components.items() if k != "probability_cor"]
    assert distance(each_column, case.expected["constrained"], case.expected["value"]) < 1e-2
