import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pyfairml.core.errors import InputError
from pyfairml.design.sample import encode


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
def test_whole_weights_teach_what_repeated_rows_would(df, prep, term):
    weighted = prep(f"y ~ {term}", df, weights="k").rows.to_arrays().X
    repeated = prep(f"y ~ {term}", df.loc[df.index.repeat(df.k)]).rows.to_arrays().X
    assert_allclose(np.repeat(weighted, df.k, axis=0), repeated, atol=1e-11)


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
def test_a_term_that_depends_on_the_batch_is_refused(df, prep, term):
    with pytest.raises(InputError, match="depends on the other rows"):
        prep(f"y ~ {term}", df, scope={"pd": pd, "outside": df.x.to_numpy()})


def test_terms_of_one_row_alone_are_accepted(df, prep):
    df["day"] = pd.date_range("2020", periods=200)
    formula = "y ~ pd.cut(z, [10, 11, 12]) + day.dt.month.abs() + job.map(pay) + exp10(x)"
    scope = {"pd": pd, "pay": {"clerk": 1, "cook": 2, "smith": 4}}
    sample = prep(formula, df, scope=scope)
    expected = np.c_[df.z > 11, df.day.dt.month, df.job.map(scope["pay"]), 10**df.x]
    assert_allclose(sample.rows.to_arrays().X, expected)
    again = encode(sample.design, df.astype({"day": str}), response=False, sensitive=True)
    assert_allclose(again.rows.to_arrays().X, expected)


@pytest.mark.parametrize("term", ["np.log(x)", "I(1 / (k - 1))", "pd.cut(x, [0, 1, 9])"])
def test_a_term_may_not_turn_values_into_nan(df, prep, term):
    with pytest.raises(InputError, match="is missing or infinite in") as caught:
        prep(f"y ~ {term}", df, scope={"pd": pd})
    assert term in str(caught.value)


def test_nor_may_it_in_new_rows(df, prep):
    design = prep("y ~ np.log(z)", df).design
    with pytest.raises(InputError, match=r"first in row 0 \(z = 0"):
        encode(design, df.assign(z=0), response=False, sensitive=True)


@pytest.mark.parametrize(("term", "degree"), [("bs(z, df=3)", 3), ("cr(z, df=4)", 1)])
def test_splines_extrapolate_with_a_note(df, prep, term, degree):
    design = prep(f"y ~ {term}", df).design
    new = encode(design, {"z": df.z.max() + np.arange(6)}, response=False, sensitive=False)
    assert "extrapolated for 5 rows" in new.notes[0].text
    # From the last knot on, each column is one polynomial of that degree.
    X = new.rows.to_arrays().X
    assert_allclose(np.diff(X, degree + 1, axis=0), 0, atol=1e-9)
    assert np.abs(np.diff(X, degree, axis=0)).max() > 0.1
    assert encode(design, df, response=False, sensitive=True).notes == ()


def test_a_spline_is_held_past_an_end_where_its_knots_coincide(df, prep):
    design = prep("y ~ bs(x, df=6)", df.assign(x=df.x.clip(-0.3, 0.3))).design
    new = encode(design, {"x": [-0.3, -0.31, 0.3, 0.31]}, response=False, sensitive=False)
    X = new.rows.to_arrays().X
    assert_allclose(X[[1, 3]], X[[0, 2]])
    assert "2 rows" in new.notes[0].text


@pytest.mark.parametrize("term", ["poly(k, 4)", "scale(tenth)", "bs(tenth, df=3)"])
def test_rounding_noise_is_never_scaled_up(df, prep, term):
    with pytest.raises(InputError, match="distinct values, and the rows used have"):
        prep(f"y ~ {term}", df.assign(tenth=0.1))
