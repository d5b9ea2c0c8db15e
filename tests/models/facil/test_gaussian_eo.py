import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from pyfairml import FairModelWarning, InputError, gaussian_eo
from tests.kernel_data import PREDICTORS, SENSITIVE, curved

DATA = curved(120)


def fit(data=DATA, **options):
    return gaussian_eo("y ~ x1 + x2 + x3", data, sensitive=SENSITIVE, **options)


def given_y(data):
    cov = data[["y", *SENSITIVE, *PREDICTORS]].cov(ddof=0)
    return cov - np.outer(cov.y, cov.y) / cov.y.y


def test_equals_the_closed_form():
    cov = given_y(DATA)
    A = cov.loc[PREDICTORS, SENSITIVE].to_numpy() @ np.linalg.inv(cov.loc[SENSITIVE, SENSITIVE])
    Z = DATA[PREDICTORS].to_numpy() - DATA[SENSITIVE].to_numpy() @ A.T
    b, *beta = np.linalg.lstsq(np.column_stack([np.ones(120), Z]), DATA.y)[0]
    params = fit().params
    assert list(params.index) == ["Intercept", *SENSITIVE, *PREDICTORS]
    np.testing.assert_allclose(params, [b, *(-A.T @ beta), *beta], rtol=1e-9)


@pytest.mark.parametrize("r", [0, 0.4, 1])
def test_the_price_is_the_error_above_least_squares(r):
    ols, result = smf.ols("y ~ s1 + s2 + x1 + x2 + x3", DATA).fit(), fit(r=r)
    price = (result.resid**2).mean() - (ols.resid**2).mean()
    assert result.fairness.components["price"] == pytest.approx(price, abs=1e-12)
    new = curved(50, seed=1)
    price = ((new.y - result.predict(new)) ** 2 - (new.y - ols.predict(new)) ** 2).mean()
    assert result.unfairness(new).components["price"] == pytest.approx(price, abs=1e-12)
    assert result.unfairness(DATA).value == pytest.approx(r)


def test_the_papers_simulation_at_its_population_moments():
    cov = np.array([[10, 0.1, 0.1, 0], [0.1, 2, 0, 0], [0.1, 0, 3, 0], [0, 0, 0, 1]])
    white = np.vstack([2 * np.eye(4), -2 * np.eye(4)])  # mean 0 and covariance I, exactly
    s, x1, x2, noise = (white @ np.linalg.cholesky(cov).T).T
    data = pd.DataFrame({"s": s, "x1": x1, "x2": x2, "y": 0.1 * s + 2 * x1 + x2 + noise})
    result = gaussian_eo("y ~ x1 + x2", data, sensitive="s")
    assert result.fairness.components["price"] == pytest.approx(0.00116, abs=5e-6)
    left = smf.ols("f ~ y", data.assign(f=result.fittedvalues)).fit().resid
    assert left @ s == pytest.approx(0, abs=1e-12)


def test_whole_weights_equal_repeated_rows():
    repeated = fit(DATA.loc[DATA.index.repeat(DATA.w)])
    pd.testing.assert_series_equal(fit(weights="w").params, repeated.params)


def test_a_perfect_proxy_is_dropped():
    with pytest.warns(FairModelWarning, match="proxy"):
        assert np.isnan(fit(DATA.assign(x3=2 * DATA.s1)).params["x3"])


def test_prediction_needs_the_sensitive_attributes():
    with pytest.raises(InputError, match="lacks the sensitive"):
        fit().predict(DATA[PREDICTORS])
