"""Any kind of table or column gives the same numbers."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyfairml.core.errors import InputError
from pyfairml.design.sample import encode

FORMULA = "y ~ x + k + flag + job + C(k):x + I(age**4) + I(flag + flag)"


def same(left, right):
    # Whole numbers beside a NaN are floats, and so are their levels.
    assert repr(left.rows.layout).replace(".0]", "]") == repr(right.rows.layout)
    one, other = left.rows.to_arrays(), right.rows.to_arrays()
    assert_allclose(one.columns.array(), other.columns.array(), atol=1e-13)
    assert_array_equal(one.y, other.y)
    assert_allclose(one.weights, other.weights)


TABLES = {
    "nullable": lambda df: df.convert_dtypes(),
    "arrow-backed": lambda df: df.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda df: df.astype(object),
    "categories": lambda df: df.astype({"job": "category", "sex": "category"}),
    "dict": lambda df: {name: df[name].to_numpy() for name in df},
    "lists": lambda df: df.to_dict("list"),
    "records": lambda df: df.to_dict("records"),
    "polars": pl.from_pandas,
    "polars categorical": lambda df: pl.from_pandas(df).cast({"job": pl.Categorical}).lazy(),
    "arrow": pa.Table.from_pandas,
    "arrow dictionary": lambda df: pa.Table.from_pandas(df.astype({"job": "category"})),
    "dict of polars": lambda df: pl.from_pandas(df).to_dict(),
    "text index": lambda df: df.set_axis([f"r{i % 9}" for i in range(len(df))]),
    "multi-index": lambda df: df.set_index([df.k.to_numpy(), df.index]),
}


@pytest.mark.parametrize("convert", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize("holes", [False, True])
def test_kinds_of_table(df, prep, convert, holes):
    clean = df
    if holes:
        df = df.astype({"k": "Int64", "flag": "boolean"})
        for row, name in enumerate(["y", "x", "k", "flag", "job", "sex"]):
            df.loc[row, name] = None
        clean = clean.iloc[6:]
    sample, expected = prep(FORMULA, convert(df)), prep(FORMULA, clean)
    same(sample, expected)
    same(encode(expected.design, convert(df), response=True, sensitive=True), expected)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32", "float16", ">f8", "Sparse[int]"])
def test_narrow_types_do_not_overflow(df, prep, dtype):
    formula = "y ~ age + age:k + I(age**3) + I(k - age)"
    same(prep(formula, df.astype({"age": dtype, "k": dtype})), prep(formula, df))


def test_decimals_and_booleans_are_numbers(df, prep):
    formula = "y ~ k + flag + I(-flag) + I(~flag & (k > 1))"
    other = df.assign(k=[Decimal(int(k)) for k in df.k], flag=df.flag.astype(int))
    same(prep(formula, other), prep(formula, df))


def test_long_text_columns_with_shared_and_separate_objects(df, prep):
    long = pd.concat([df] * 30, ignore_index=True)
    long.loc[5000:, "job"] = ["".join(job) for job in long.job[5000:]]
    long.loc[[9, 5500], "job"] = [None, np.nan]
    same(prep(FORMULA, long), prep(FORMULA, long.astype({"job": "category"})))


def test_weights_align_by_index(df, prep):
    shuffled = df.sample(frac=1, random_state=0)
    expected = prep("y ~ x", shuffled, weights="k")
    same(prep("y ~ x", shuffled, weights=df.k), expected)
    same(prep("y ~ x", shuffled, weights=shuffled.k.to_list()), expected)
    same(prep("y ~ x", pl.from_pandas(shuffled), weights=shuffled.k), expected)
    twice = shuffled.set_axis([0, 1] * 100)
    same(prep("y ~ x", twice, weights=twice.k), expected)
    for data, weights, message in [
        (twice, df.k, "repeated labels"),
        (df, df.k[1:], "lacks '0'"),
        (df, np.ones(3), "3 values but the data has 200"),
        (df, np.ones((200, 2)), "one-dimensional"),
        (df, "job", "not a number"),
        (df, "K", "Did you mean 'k'"),
    ]:
        with pytest.raises(InputError, match=message):
            prep("y ~ x", data, weights=weights)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (pd.date_range("2020", periods=200), "holds dates"),
        (pd.date_range("2020", periods=200).date, "holds dates"),
        (pd.to_timedelta(range(200), "D"), "holds durations"),
        ([[1]] * 200, "lists"),
        (np.arange(200) * 1j, "complex"),
        ([f"id{i}" for i in range(200)], "identifier"),
        ([*map(str, range(199)), "n/a"], "numbers stored as text.*'n/a'"),
        ([f"${i},000" for i in range(200)], r"numbers stored as text.*'\$0,000'"),
        (np.nan, "No rows are left"),
        ([*range(199), np.inf], "infinite in 1 row, first in row 199"),
    ],
)
def test_unusable_columns_say_how_to_leave_them_out(df, prep, cells, message):
    df["bad one"] = cells
    with pytest.raises(InputError, match=f'{message}.*"y ~ \\. - `bad one`"'):
        prep("y ~ .", df)
    assert prep("y ~ . - `bad one`", df).rows.layout.n_rows == 200


def test_what_is_not_a_table(df, prep):
    with pytest.raises(InputError, match="not ndarray"):
        prep("y ~ x", df.to_numpy())
    with pytest.raises(InputError, match="no rows"):
        prep("y ~ x", df.iloc[:0])
    with pytest.raises(InputError, match="reset_index"):
        prep("y ~ x", df.set_index("x"))


def test_a_file_keeps_the_types_of_training(df, prep, tmp_path):
    df["job"] = df.job.map({"clerk": "01", "cook": "1", "smith": "x"})
    df["price"] = "1,234"  # ambiguous, but never used
    df.to_csv(tmp_path / "all.csv", index=False)
    from_file = prep("y ~ x + np.log(z)", tmp_path / "all.csv").rows.to_arrays().X
    assert_allclose(from_file, np.c_[df.x, np.log(df.z)], atol=1e-13)
    sample = prep("y ~ x + job", df)
    new = df[df.job != "x"].assign(y="unknown")
    new.to_csv(tmp_path / "new.csv", index=False)
    again = encode(sample.design, tmp_path / "new.csv", response=False, sensitive=True)
    assert_allclose(again.rows.to_arrays().X, sample.rows.to_arrays().X[new.index], atol=1e-13)


def test_one_row_as_a_dict_of_values(df, prep):
    design = prep("y ~ x + job", df).design
    one = encode(design, {"x": 2, "job": "smith", "sex": "M"}, response=False, sensitive=True)
    assert_array_equal(one.rows.to_arrays().columns.array(), [[1, 2, 0, 1]])


def test_very_wide_integers(df, prep):
    huge = np.uint64(2**64 - 1) // df.k.astype("uint64")
    assert_allclose(prep("y ~ k", df.assign(k=huge)).table()["k"], huge.astype(float))
    same(prep("y ~ k", pl.from_pandas(df).cast({"k": pl.Int128})), prep("y ~ k", df))
