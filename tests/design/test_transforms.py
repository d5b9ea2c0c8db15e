"""Transforms that learn from the rows, and terms that may not."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose

import pyfairml as pf
from tests.design.tables import (
    clean_table,
    fit,
    has_columns,
    quiet,
)

pytestmark = quiet


@pytest.mark.parametrize(
    "term",
    [
        "bs(x, df=7)",
        "bs(age, 5, degree=1, include_intercept=True)",
        "bs(x, df=5, lower_bound=-1, upper_bound=1, extrapolation='clip')",
        "cr(x, df=4)",
        "cc(x, df=4, constraints='center')",
        "poly(z, 4)",
        "poly(z, 2, raw=True)",
        "center(z)",
        "scale(z)",
        "scale(z, center=False)",
        "standardize(z, 3.0)",
        "bs(scale(z), df=5)",
    ],
)
def test_whole_weights_teach_what_repeated_rows_would(df, term):
    repeated = df.loc[df.index.repeat(df.k)]
    weighted = fit(f"y ~ {term}", df, weights="k", lambda_=0.01)
    has_columns(weighted, repeated, model_matrix(term, repeated).iloc[:, 1:])


@pytest.mark.parametrize(
    "term",
    [
        "bs(x, df=6)",
        "cr(x, df=5)",
        "cr(age, df=4)",
        "cc(z, df=4, constraints='center')",
        "poly(scale(z), 3)",
        "scale(poly(x, 2, raw=True))",
    ],
)
def test_a_long_table_teaches_what_it_teaches_formulaic(term):
    data = clean_table(3000)
    has_columns(fit(f"y ~ {term}", data, lambda_=0.01), data, model_matrix(term, data).iloc[:, 1:])


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "I(z / z.max())",
        "I(x > np.median(x))",
        "lag(x)",
        "pd.cut(x, 3)",
        "pd.qcut(x, 4)",
        "C(pd.cut(x, 3, labels=False))",
        "x.rank()",
        "np.cumsum(z)",
        "x.clip(upper=x.quantile(0.99))",
        "I(z * outside)",
        "I(1e-12 * (x - x.mean()))",
        "pd.get_dummies(job)",
    ],
)
def test_a_term_that_depends_on_the_batch_is_refused(df, term):
    outside = df.x.to_numpy()  # noqa: F841
    with pytest.raises(pf.InputError, match="depends on the other rows"):
        fit(f"y ~ {term}", df)


def test_terms_of_one_row_alone_are_accepted(df):
    df["day"], pay = pd.date_range("2020", periods=200), {"clerk": 1, "cook": 2, "smith": 4}
    res = fit("y ~ pd.cut(z, [10, 11, 12]) + day.dt.month.abs() + job.map(pay) + exp10(x)", df)
    for data in (df, df.astype({"day": str})):
        has_columns(res, data, df.z > 11, df.day.dt.month, df.job.map(pay), 10**df.x)


@pytest.mark.parametrize("term", ["np.log(x)", "I(1 / (k - 1))", "pd.cut(x, [0, 1, 9])"])
def test_a_term_may_not_turn_values_into_nan(df, term):
    with pytest.raises(pf.InputError, match="is missing or infinite in") as caught:
        fit(f"y ~ {term}", df)
    assert term in str(caught.value)


def test_nor_may_it_in_new_rows(df):
    with pytest.raises(pf.InputError, match=r"first in row 0 \(z = 0"):
        fit("y ~ np.log(z)", df).predict(df.assign(z=0))


@pytest.mark.parametrize(("term", "degree"), [("bs(z, df=3)", 3), ("cr(z, df=4)", 1)])
def test_splines_extrapolate_with_a_warning(df, term, degree):
    res = fit(f"y ~ {term}", df)
    with pytest.warns(pf.FairModelWarning, match="extrapolated for 5 rows"):
        found = res.predict({"z": df.z.max() + np.arange(6), "sex": "F"})
    # From the last knot on, the curve is one polynomial of that degree.
    assert_allclose(np.diff(found, degree + 1), 0, atol=1e-9)
    assert np.abs(np.diff(found, degree)).max() > 1e-3


def test_a_spline_is_held_past_an_end_where_its_knots_coincide(df):
    res = fit("y ~ bs(x, df=6)", df.assign(x=df.x.clip(-0.3, 0.3)))
    with pytest.warns(pf.FairModelWarning, match="2 rows"):
        found = res.predict({"x": [-0.3, -0.31, 0.3, 0.31], "sex": "F"})
    assert_allclose(found[[1, 3]], found[[0, 2]])


@pytest.mark.parametrize("term", ["poly(k, 4)", "scale(tenth)", "bs(tenth, df=3)"])
def test_rounding_noise_is_never_scaled_up(df, term):
    with pytest.raises(pf.InputError, match="distinct values, and the rows used have"):
        fit(f"y ~ {term}", df.assign(tenth=0.1))
