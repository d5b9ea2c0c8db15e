"""The encoded columns against formulaic's own model matrix."""

import json

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pyfairml.core.errors import InputError
from pyfairml.design.design import Design
from pyfairml.design.sample import encode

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


@pytest.mark.parametrize("side", SIDES)
def test_predictors_equal_formulaic(df, prep, side):
    sample = prep(f"y ~ {side}", df)
    expected = model_matrix(side, df).iloc[:, 1:]
    assert sample.rows.layout.predictors == tuple(expected.columns)
    assert_allclose(sample.rows.to_arrays().X, expected.to_numpy(float), atol=1e-12)


@pytest.mark.parametrize("side", SIDES)
def test_saved_design_encodes_any_batch_alike(df, prep, side):
    sample = prep(f"y ~ {side}", df)
    design = Design.from_dict(json.loads(json.dumps(sample.design.to_dict(), allow_nan=False)))
    whole = sample.rows.to_arrays().columns.array()
    for rows in ([7], [150, 3, 3], range(200)):
        new = sample.table().iloc[list(rows), ::-1].assign(extra=np.nan)
        again = encode(design, new, response=False, sensitive=True)
        assert again.index.equals(new.index)
        assert_allclose(again.rows.to_arrays().columns.array(), whole[list(rows)], atol=1e-12)


FACTORS = ["x", "flag", "job", "grade", "C(k, contr.sum)", "bs(z, df=4, include_intercept=True)"]


@settings(max_examples=15)
@given(st.lists(st.lists(st.sampled_from(FACTORS), min_size=1, max_size=3), min_size=1, max_size=4))
def test_any_set_of_terms_equals_formulaic(df, prep, terms):
    test_predictors_equal_formulaic(df, prep, " + ".join(map(":".join, terms)))


def test_sensitive_terms_equal_formulaic(df, prep):
    terms = ["sex", "job", "sex:job", "bs(age, df=3)"]
    sample = prep("y ~ x", df, terms)
    expected = model_matrix(" + ".join(terms), df).iloc[:, 1:]
    assert sample.rows.layout.sensitive == tuple(expected.columns)
    assert_allclose(sample.rows.to_arrays().S, expected, atol=1e-12)
    assert sample.design.sensitive_variables == ("sex", "job", "age")
    assert sample.design.sensitive_terms["sex:job"] == tuple(expected.columns[-2:])


@pytest.mark.parametrize("side", ["x + town + job", "town*x + z", "poly(x, 2):town + town:job"])
def test_many_levels_are_sparse_and_equal_formulaic(df, prep, side):
    df = pd.concat([df] * 2, ignore_index=True).assign(town=[f"t{i % 70}" for i in range(400)])
    sample = prep(f"y ~ {side}", df)
    block = sample.rows.to_arrays()
    expected = model_matrix(side, df).iloc[:, 1:]
    assert block.columns.dense.shape[1] <= 4
    assert sample.rows.layout.predictors == tuple(expected.columns)
    assert_allclose(block.X, expected, atol=1e-12)
    assert_allclose(sample.table()["x"], df["x"], atol=1e-15)


def test_sparse_sensitive_columns_are_zero_when_not_read(df, prep):
    df["town"] = [f"t{i % 70}" for i in range(200)]
    design = prep("y ~ x", df, "town").design
    block = encode(design, df[["x"]], response=False, sensitive=False).rows.to_arrays()
    assert_array_equal(block.S, np.zeros((200, 69)))
    assert_allclose(block.X[:, 0], df["x"])


def test_several_blocks_with_dropped_rows(prep):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(70_000, 4)) + np.array([0, 0, 1e9, 0])
    values[::7, 3] = np.nan
    df = pd.DataFrame(values, columns=["y", "s", "a", "b"])
    sample = prep("y ~ .", df, "s")
    assert len(list(sample.rows.each(len))) > 1
    assert all(sample.rows.each(lambda block: block.columns.dense.flags.f_contiguous))
    assert max(sample.rows.each(lambda block: np.abs(block.columns.dense).max())) < 10
    assert_array_equal(sample.rows.collect(lambda b: b.columns.array()), df.dropna().iloc[:, 1:])
    pd.testing.assert_frame_equal(sample.table(), df.dropna(), check_exact=True)


def test_a_design_past_the_memory_limit_is_refused(prep):
    codes = np.arange(8000)
    df = pd.DataFrame({"y": codes, "s": codes % 2, "a": codes % 1999, "b": codes % 2003})
    with pytest.raises(InputError, match=r"GiB.*'C\(a\):C\(b\)' makes 4,003,996"):
        prep("y ~ C(a):C(b)", df, "s")


def test_an_interaction_that_overflows_is_refused(df, prep):
    with pytest.raises(InputError, match="'x:z' is too large"):
        prep("y ~ x:z", df.assign(x=df.x * 1e200, z=df.z * 1e200))
