"""The encoded columns against formulaic's own model matrix."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pyfairml as pf
from tests.design.tables import (
    clean_table,
    fit,
    quiet,
)

pytestmark = quiet

SIDES = [
    "x + z + k + flag + job + grade",
    "job:x + z",
    "job*grade",
    "job:grade",
    "x:z + job:grade:x + grade",
    "(x + job + grade)**3",
    "job/x",
    "C(k) + C(flag)",
    "C(k // 2)",
    "C(job, contr.sum)*x",
    "C(grade, contr.poly) + C(job, contr.helmert):C(k, contr.diff)",
    "C(job, contr.treatment('cook')) + C(grade, contr.SAS)",
    "C(job, Treatment(reference='smith')):grade",
    "C(job, levels=['smith', 'cook', 'clerk'])",
    "C(job, [[1, 0], [0, 2], [-1, 3]])",
    "C(job, {'a': [1, 0, -1]}):x",
    "bs(x, df=5) + cr(z, df=4) + cc(age, df=3)",
    "bs(x, df=5, include_intercept=True):job",
    "bs(x, knots=[-1, 0.5], degree=2)*job",
    "cr(z, df=4, constraints='center')",
    "poly(x, 3):poly(z, 2) + poly(k, 2, raw=True)",
    "scale(x) + center(z) + standardize(k) + I(scale(x)**2)",
    "np.log(z) + I(x**2) + {x + z} + log(k) + np.maximum(x, 0) + np.clip(x, -1, 1)",
    "I(job == 'cook') + I((x > 0) & flag) + I(grade > 'mid') + I(~flag)",
    "C(np.digitize(x, [-1, 0, 1])) + I(x / np.log(2) * 10**3)",
    "Q('x') + z",
]


def equals_formulaic(side, data, sensitive=("sex",)):
    """A ridge gives every column a coefficient, so that predictions show all of them."""
    res = fit(f"y ~ {side}", data, sensitive=list(sensitive), lambda_=0.01)
    of_s, of_x = model_matrix(" + ".join(sensitive), data), model_matrix(side, data).iloc[:, 1:]
    matrix = pd.concat([of_s, of_x], axis=1).astype(float)
    matrix = matrix.loc[:, (matrix.nunique() > 1) | (matrix.columns == "Intercept")]
    slopes = res.raw_params.dropna()
    assert [name for name in res.params.index if name in matrix] == list(matrix.columns)
    assert_allclose(res.fittedvalues, matrix @ slopes.reindex(matrix.columns).fillna(0), atol=1e-9)
    return res


@pytest.mark.parametrize("side", SIDES)
def test_columns_equal_formulaic_in_any_batch_and_once_saved(df, side, tmp_path):
    res = equals_formulaic(side, df)
    res.save(tmp_path / "model.pfm")
    loaded = pf.load(tmp_path / "model.pfm")
    for rows in ([7], [150, 3, 3], range(200)):
        new = df.iloc[list(rows), ::-1].assign(extra=np.nan)
        pd.testing.assert_series_equal(loaded.predict(new), res.fittedvalues.iloc[list(rows)])


FACTORS = ["x", "flag", "job", "grade", "C(k, contr.sum)", "bs(z, df=4, include_intercept=True)"]


@settings(max_examples=15)
@given(st.lists(st.lists(st.sampled_from(FACTORS), min_size=1, max_size=3), min_size=1, max_size=4))
def test_any_set_of_terms_equals_formulaic(terms):
    equals_formulaic(" + ".join(map(":".join, terms)), clean_table(600))


def test_sensitive_terms_equal_formulaic(df):
    equals_formulaic("x", df, ["sex", "job", "bs(age, df=3)", "sex:job"])


@pytest.mark.parametrize("side", ["x + town + job", "town*x + z", "poly(x, 2):town + town:job"])
def test_many_levels_equal_formulaic(side):
    equals_formulaic(side, clean_table(1400).assign(town=[f"t{i % 70}" for i in range(1400)]))


def test_many_sensitive_levels_need_not_be_read():
    data = clean_table(1400).assign(town=[f"t{i % 70}" for i in range(1400)])
    res = pf.zlm("y ~ x", data, sensitive="town", r=1)
    assert_allclose(res.predict(data[["x"]]), np.polyval(np.polyfit(data.x, data.y, 1), data.x))


def test_several_blocks_with_dropped_rows_and_a_column_far_from_zero():
    values = np.random.default_rng(1).normal(size=(70_000, 4)).round(3) + np.array([0, 0, 1e9, 0])
    values[::7, 3] = np.nan
    data = pd.DataFrame(values, columns=["y", "s", "a", "b"])
    res, near = fit("y ~ .", data, sensitive="s"), data.dropna().assign(a=lambda d: d.a - 1e9)
    slopes = np.linalg.lstsq(near.assign(y=1.0), near.y)[0]
    assert_allclose(res.raw_params.iloc[1:], slopes[1:], rtol=1e-9)
    assert res.fittedvalues.index.equals(near.index)


def test_a_design_past_the_memory_limit_is_refused():
    codes = np.arange(8000)
    data = pd.DataFrame({"y": codes, "s": codes % 2, "a": codes % 1999, "b": codes % 2003})
    with pytest.raises(pf.InputError, match=r"GiB.*'C\(a\):C\(b\)' makes 4,003,996"):
        fit("y ~ C(a):C(b)", data, sensitive="s")


def test_an_interaction_that_overflows_is_refused(df):
    with pytest.raises(pf.InputError, match="'x:z' is too large"):
        fit("y ~ x:z", df.assign(x=df.x * 1e200, z=df.z * 1e200))
