"""Each definition against its formula, computed the slow way."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import pyfairml as pf
from tests.oracle import distances, encoded, fit, matrix, residuals, response_columns
from tests.simulate import FAMILIES, simulate


@pytest.fixture(scope="module")
def table():
    return simulate(300)


@pytest.fixture(scope="module")
def other():
    shifted = simulate(200, seed=1)
    return shifted.assign(x1=shifted.x1 + shifted.age)


def variance(values):
    return matrix(values).var(axis=0).sum()


def sensitive_part(result, table):
    return encoded(table)[0] @ matrix(result.sensitive_params)


def link(result, table):
    return matrix(result.predict(table, type="link"))


@pytest.mark.parametrize("family", FAMILIES)
def test_sp_variance(table, other, family):
    result = fit(family, table, r=0.04, definition="sp-variance")
    assert variance(sensitive_part(result, table)) / variance(link(result, table)) == pytest.approx(
        0.04
    )
    assert result.unfairness(table).value == pytest.approx(0.04)
    eta, found = link(result, other), result.unfairness(other)
    assert found.value == pytest.approx(
        1 - variance(residuals(eta, encoded(other)[0])) / variance(eta)
    )
    plug_in = variance(sensitive_part(result, other)) / variance(eta)
    assert found.components["plug_in"] == pytest.approx(plug_in)
    assert float(found) > 2 * plug_in


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
def test_sp_komiyama_in_deviances(table, other, family):
    result = fit(family, table, r=0.1)
    for rows, found in ((table, result.fairness), (other, result.unfairness(other))):

        def deviance(eta, rows=rows):
            if family == "multinomial":
                return (
                    -2
                    * np.log(softmax(eta, axis=1)[rows.grade.to_numpy()[:, None] == [*"abc"]]).sum()
                )
            if family == "binomial":
                return sm.families.Binomial().deviance(rows.event, expit(eta[:, 0]))
            return sm.families.Poisson().deviance(rows["count"], np.exp(eta[:, 0]))

        eta, of_s = link(result, rows), sensitive_part(result, rows)
        intercept = 0 * eta + matrix(result.params)[0]
        ab, a0, b0, null = map(deviance, (eta, intercept + of_s, eta - of_s, intercept))
        assert found.value == pytest.approx((ab - b0) / (ab - null))
        assert found.components["r_squared_S"] == pytest.approx((a0 - null) / (ab - null))
    r_squared = 1 - variance(residuals(eta, encoded(other)[0])) / variance(eta)
    assert found.components["r_squared_eta"] == pytest.approx(r_squared)


@pytest.mark.parametrize("family", FAMILIES)
def test_eo_conditional(table, other, family):
    result = fit(family, table, lambda_r=0.5, definition="eo-conditional")
    for rows, found in ((table, result.fairness), (other, result.unfairness(other))):
        S, y = encoded(rows)[0], response_columns(family, rows)
        design = sm.add_constant(np.hstack([S, y]))
        slopes = np.linalg.lstsq(design, link(result, rows), rcond=None)[0]
        assert found.value == pytest.approx(variance(S @ slopes[1:3]) / variance(design @ slopes))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("lambda_r", [0.5, np.inf])
@pytest.mark.filterwarnings("ignore:Maximum Likelihood optimization failed")
def test_eo_komiyama(table, family, lambda_r):
    result = fit(family, table, lambda_r=lambda_r, definition="eo-komiyama")
    S, y = encoded(table)[0], response_columns(family, table)

    def deviance(*columns):
        design = np.column_stack([np.ones(len(table)), *columns])
        if family == "poisson":
            return sm.GLM(result.fittedvalues, design, sm.families.Poisson()).fit().deviance
        if family in ("binomial", "multinomial"):
            return -2 * sm.MNLogit(result.predict(type="class"), design).fit(disp=0).llf
        return sm.OLS(result.linear_predictor, design).fit().ssr

    null, with_s, with_both = deviance(), deviance(S), deviance(S, y)
    expected = (null - with_s) / (null - with_both)
    assert result.fairness.value == pytest.approx(expected, abs=1e-8)
    assert result.fairness.components["r_squared_y"] == pytest.approx((with_s - with_both) / null)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("lambda_", [0, 0.2])
def test_if_berk_equals_the_double_sum(table, other, family, lambda_):
    result = fit(family, table, r=0.2, definition="if-berk", lambda_=lambda_)
    free = fit(family, table, r=1, lambda_=lambda_ * (family == "cox"))

    def ratio(rows):
        def total(model):
            part = sensitive_part(model, rows)
            return np.sum(distances(family, rows) * ((part[:, None] - part) ** 2).sum(axis=2))

        return total(result) / total(free)

    assert ratio(table) == pytest.approx(0.2, abs=1e-8)
    assert result.unfairness(other).value == pytest.approx(ratio(other))


def test_if_berk_without_censoring_is_vacuous(table):
    with pytest.warns(pf.FairModelWarning, match="vacuous"):
        assert fit("cox", table.assign(status=1), r=0.1, definition="if-berk").fairness.value == 0


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_one_predicted_class_is_measured_by_eo_conditional(family, other):
    table = simulate(3000)
    event = table.event * (table.index % 3 == 0) * (table.x1 < 2)
    table = table.assign(event=event, grade=table.grade.where(event == 1, "a"))
    with pytest.warns(pf.FairModelWarning, match="same predicted class.*eo-conditional"):
        result = fit(family, table, "x2", r=0.3, definition="eo-komiyama")
    expected = fit(family, table, "x2", r=0.3, definition="eo-conditional")
    assert result.fairness.active and result.fairness.definition == "eo-conditional"
    assert_allclose(result.params, expected.params, rtol=1e-5)
    assert result.unfairness(other).value == pytest.approx(expected.unfairness(other).value, 1e-4)


def test_a_combination_is_the_weighted_mean(table):
    result = fit("poisson", table, r=0.1, definition={"sp-komiyama": 0.7, "if-berk": 0.3})
    parts = {
        name: fit("poisson", table, lambda_r=result.lambda_r, definition=name).fairness.value
        for name in ("sp-komiyama", "if-berk")
    }
    assert result.fairness.components == pytest.approx(parts)
    assert 0.7 * parts["sp-komiyama"] + 0.3 * parts["if-berk"] == pytest.approx(0.1)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_callable_sees_the_fit_in_the_order_of_the_table(table, other, family):
    seen = []

    def share(fit):
        seen.append(fit)
        return variance(fit.S @ fit.alpha) / variance(fit.eta)

    result = fit(family, table, r=0.04, definition=share)
    assert_allclose(
        result.params, fit(family, table, r=0.04, definition="sp-variance").params, atol=1e-7
    )
    S, X = encoded(table)
    last = seen[-1]
    assert_allclose(last.U, residuals(X, S), atol=1e-12)
    assert_allclose(last.intercept + S @ last.alpha + last.U @ last.beta, last.eta, atol=1e-12)
    assert (last.family, len(last.y), result.fairness.definition) == (family, 300, "share")
    assert result.unfairness(other).value == pytest.approx(share(seen[-1]))
    assert len(seen[-1].y) == len(other)


@pytest.mark.parametrize("returned", [np.nan, -1.0, "fair", None, np.ones(2)])
def test_a_callable_must_return_a_number(table, returned):
    with pytest.raises(pf.InputError, match="one finite number"):
        fit("gaussian", table, r=0.1, definition=lambda fit: returned)


def pooled(results):
    """The unfairness from the sums of several samples' numerators and denominators."""
    parts = zip(*(found.ratios for found in results), strict=True)
    return sum(np.divide(*np.sum([ratios[""] for ratios in part], axis=0)) for part in parts)


def test_the_pooled_share_is_the_adjusted_r_squared(table, other):
    result = fit("gaussian", table, r=0.04)
    adjusted = sm.OLS(link(result, other), sm.add_constant(encoded(other)[0])).fit().rsquared_adj
    assert pooled([result.unfairness(other)]) == pytest.approx(adjusted)


@pytest.mark.parametrize(
    ("family", "definition"),
    [
        ("gaussian", "eo-komiyama"),
        ("poisson", "eo-komiyama"),
        ("binomial", "sp-komiyama"),
        ("binomial", {"sp-variance": 0.5, "eo-conditional": 0.5}),
    ],
)
def test_small_samples_pool_to_the_value_of_all_their_rows(table, family, definition):
    result, rows = fit(family, table, lambda_r=5, definition=definition), simulate(3000, seed=1)
    parts = [result.unfairness(rows[start::60]) for start in range(60)]
    whole = result.unfairness(rows).value
    assert abs(pooled(parts) - whole) < abs(np.mean([part.value for part in parts]) - whole) / 2
