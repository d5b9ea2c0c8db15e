"""The bound holds, with the least penalty, or the error says what is within reach."""

import re
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyfairml as pf
from pyfairml.fairness.registry import DEFINITIONS
from pyfairml.models.ridge import solver
from tests.oracle import eta_gap, fit
from tests.simulate import FAMILIES, simulate


@pytest.fixture(scope="module")
def table():
    return simulate(300)


@settings(max_examples=120)
@given(
    family=st.sampled_from(FAMILIES),
    definition=st.sampled_from([*DEFINITIONS, {"sp-komiyama": 0.5, "eo-conditional": 0.5}]),
    n=st.integers(25, 200),
    seed=st.integers(0, 10**6),
    effect=st.floats(-3, 3),
    origin=st.sampled_from([0, -5, 2000]),
    r=st.floats(1e-7, 0.999),
    lambda_=st.sampled_from([0, 0.01, 5]),
)
def test_the_bound_holds(family, definition, n, seed, effect, origin, r, lambda_):
    table = simulate(n, seed, effect)
    table["age"] += origin
    options = {"definition": definition, "lambda_": lambda_}
    with warnings.catch_warnings(action="ignore", category=pf.FairModelWarning):
        try:
            result = fit(family, table, r=r, **options)
        except pf.InfeasibleError as error:
            assert definition not in ("sp-komiyama", "sp-variance", "if-berk")
            assert (
                r
                < error.lowest
                <= fit(family, table, lambda_r=np.inf, **options).fairness.value + 1e-7
            )
            return
        assert result.fairness.value <= r
        assert result.unfairness(table).value <= r + 1e-7
        unbounded = fit(family, table, r=1, **options).fairness.value
    assert result.fairness.active == (not unbounded <= r)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("definition", ["sp-komiyama", "if-berk"])
@pytest.mark.parametrize("r", [1e-6, 0.03])
def test_the_quick_and_the_careful_search_agree(table, family, definition, r, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(solver.RidgeSolver, "_by_scan")
        quick = fit(family, table, r=r, definition=definition)
    monkeypatch.setattr(solver, "descend", lambda *_: None)
    assert eta_gap(quick, fit(family, table, r=r, definition=definition)) < 1e-7
    assert quick.fairness.value == pytest.approx(r, abs=1e-9)


def alpha_size(fit):
    return abs(fit.alpha[0])


def test_a_narrow_dip_is_found_at_its_near_edge(table):
    def dip(fit):
        return abs(alpha_size(fit) - 0.123)

    result = fit("gaussian", table, r=1e-4, definition=dip)
    assert result.params["age"] == pytest.approx(0.1231, abs=1e-7)


def test_a_step_is_met_where_it_begins(table):
    result = fit("gaussian", table, r=0.2, definition=lambda f: np.ceil(alpha_size(f) * 10) / 10)
    assert 0.2 - 1e-6 < result.params["age"] <= 0.2


def test_an_infeasible_bound_names_one_that_is_feasible(table):
    def floor(fit):
        return 0.0517 + (alpha_size(fit) - 0.2) ** 2

    with pytest.raises(
        pf.InfeasibleError, match=r"lowest unfairness within reach is 0\.0517"
    ) as caught:
        fit("binomial", table, r=0.01, definition=floor)
    assert caught.value.lowest == pytest.approx(0.0517)
    suggested = float(re.search(r"Use r=(\S+)", str(caught.value))[1])
    assert fit("binomial", table, r=suggested, definition=floor).fairness.value <= suggested < 0.052


@pytest.mark.parametrize("family", FAMILIES)
def test_r_zero_removes_the_sensitive_coefficients(table, family):
    result = fit(family, table, r=0)
    assert not result.sensitive_params.to_numpy().any()
    assert (result.lambda_r, result.fairness.value, result.fairness.active) == (np.inf, 0, True)


def test_r_zero_reports_a_value_that_is_not_zero(table):
    with pytest.warns(
        pf.FairModelWarning, match=r"its unfairness is 0\.2\. A lower one, .* use r="
    ):
        result = fit("gaussian", table, r=0, definition=lambda f: abs(alpha_size(f) - 0.2))
    assert (result.lambda_r, result.fairness.value) == (np.inf, 0.2)


def test_r_zero_gives_the_minimiser_of_eo_conditional(table):
    options = {"definition": "eo-conditional"}
    with pytest.warns(pf.FairModelWarning, match="fairest model within reach"):
        result = fit("gaussian", table, r=0, **options)
    others = [fit("gaussian", table, lambda_r=result.lambda_r * k, **options) for k in (0.99, 1.01)]
    assert all(result.fairness.value < other.fairness.value for other in others)


def test_r_one_is_no_bound_even_above_one(table):
    result = fit("gaussian", table, r=1, definition=lambda fit: 3.0)
    assert (result.lambda_r, result.fairness.value, result.fairness.active) == (0, 3, False)
