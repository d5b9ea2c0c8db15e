"""Any kind of table or column gives the same numbers."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import pyfairml as pf
from tests.design.tables import (
    clean_table,
    fit,
    has_columns,
    quiet,
    same_fits,
)

pytestmark = quiet

FORMULA = "y ~ x + k + flag + job + C(k):x + I(age**4) + I(flag + flag + z)"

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
def test_kinds_of_table(df, convert, holes):
    clean = df
    if holes:
        df = df.astype({"k": "Int64", "flag": "boolean"})
        for row, name in enumerate(["x", "k", "flag", "job", "sex"]):
            df.loc[row, name] = None
        clean = clean.iloc[5:]
    expected = fit(FORMULA, clean)
    same_fits(fit(FORMULA, convert(df)), expected)
    assert_allclose(expected.predict(convert(df)).dropna(), expected.fittedvalues)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32", "float16", ">f8", "Sparse[int]"])
def test_narrow_types_do_not_overflow(df, dtype):
    formula = "y ~ age + age:k + I(age**3) + I(k - age)"
    same_fits(fit(formula, df.astype({"age": dtype, "k": dtype})), fit(formula, df))


NARROW = {
    "float32": lambda d: d.astype({"dti": "float32"}),
    "float16": lambda d: d.astype({"dti": "float16"}),
    "nullable": lambda d: d.astype({"dti": "Float32"}),
    "arrow": lambda d: d.astype({"dti": "float32[pyarrow]"}),
    "objects": lambda d: d.assign(dti=pd.Series(list(d.dti.to_numpy("float32")), dtype=object)),
    "polars": lambda d: pl.from_pandas(d).cast({"dti": pl.Float32}),
}


@pytest.mark.parametrize("narrow", NARROW.values(), ids=NARROW)
@pytest.mark.parametrize(
    "term",
    [
        "I(dti > 0.43)",
        "I(dti >= 0.35) + I(dti == 0.43)",
        "I(100 * dti > 43)",
        "pd.cut(dti, [0, 0.35, 0.43, 1])",
        "np.digitize(dti, [0.35, 0.43])",
        "C(dti)",
        "C(dti, levels=[0.5, 0.43, 0.35, 0.3])",
    ],
)
def test_a_narrow_float_is_the_decimal_that_it_stands_for(df, narrow, term):
    df["dti"] = np.array([0.3, 0.35, 0.43, 0.5])[df.k - 1]
    wide, found = fit(f"y ~ {term}", df), fit(f"y ~ {term}", narrow(df))
    pd.testing.assert_series_equal(found.params, wide.params)
    assert_allclose(wide.predict(narrow(df)), wide.fittedvalues)
    assert_allclose(found.predict(df), wide.fittedvalues)


def test_a_narrow_float_equals_a_cut_that_was_made_from_it(df):
    df["dti"] = np.array([0.2, 1 / 3, 0.43, 0.5], dtype=np.float32)[df.k - 1]
    cut = float(df.dti[df.k == 3].max())  # noqa: F841
    has_columns(fit("y ~ I(dti >= cut) + I(dti > 1 / 3):x", df), df, df.k >= 3, (df.k > 2) * df.x)


def test_decimals_and_booleans_are_numbers(df):
    formula = "y ~ k + I(-flag) + I(~flag & (k > 1))"
    other = df.assign(k=[Decimal(int(k)) for k in df.k], flag=df.flag.astype(int))
    same_fits(fit(formula, other), fit(formula, df))


def test_long_text_columns_with_shared_and_separate_objects(df):
    long = pd.concat([df] * 30, ignore_index=True)
    long.loc[5000:, "job"] = ["".join(job) for job in long.job[5000:]]
    long.loc[[9, 5500], "job"] = [None, np.nan]
    same_fits(fit(FORMULA, long), fit(FORMULA, long.astype({"job": "category"})))


def test_weights_align_by_index(df):
    shuffled = df.sample(frac=1, random_state=0)
    expected = fit("y ~ x", shuffled, weights="k")
    same_fits(fit("y ~ x", shuffled, weights=df.k), expected)
    same_fits(fit("y ~ x", shuffled, weights=shuffled.k.to_list()), expected)
    same_fits(fit("y ~ x", pl.from_pandas(shuffled), weights=shuffled.k), expected)
    twice = shuffled.set_axis([0, 1] * 100)
    same_fits(fit("y ~ x", twice, weights=twice.k), expected)
    for data, weights, message in [
        (twice, df.k, "repeated labels"),
        (df, df.k[1:], "lacks '0'"),
        (df, np.ones(3), "3 values but the data has 200"),
        (df, np.ones((200, 2)), "one-dimensional"),
        (df, "job", "not a number"),
        (df, "K", "Did you mean 'k'"),
    ]:
        with pytest.raises(pf.InputError, match=message):
            fit("y ~ x", data, weights=weights)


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
def test_unusable_columns_say_how_to_leave_them_out(df, cells, message):
    df["bad one"] = cells
    with pytest.raises(pf.InputError, match=f'{message}.*"y ~ \\. - `bad one`"'):
        fit("y ~ .", df)
    assert fit("y ~ . - `bad one`", df).nobs == 200


def test_one_word_among_very_many_numbers_is_shown():
    data = clean_table(110_000).assign(pay=[*map(str, range(109_999)), "unknown"])
    for formula in ("y ~ pay", "pay ~ x"):
        with pytest.raises(pf.InputError, match="such as 'unknown'"):
            fit(formula, data)


def test_what_is_not_a_table(df):
    with pytest.raises(pf.InputError, match="not ndarray"):
        fit("y ~ x", df.to_numpy())
    with pytest.raises(pf.InputError, match="no rows"):
        fit("y ~ x", df.iloc[:0])
    with pytest.raises(pf.InputError, match="reset_index"):
        fit("y ~ x", df.set_index("x"))


def test_a_file_keeps_the_types_of_training(df, tmp_path):
    df["job"] = df.job.map({"clerk": "01", "cook": "1", "smith": "x"})
    df["price"] = "1,234"  # ambiguous, but never used
    df.to_csv(tmp_path / "all.csv", index=False)
    same_fits(fit("y ~ x + np.log(z)", tmp_path / "all.csv"), fit("y ~ x + np.log(z)", df))
    res, new = fit("y ~ x + job", df), df[df.job != "x"].assign(y="unknown")
    new.to_csv(tmp_path / "new.csv", index=False)
    assert_allclose(res.predict(tmp_path / "new.csv"), res.fittedvalues[new.index])


def test_later_files_are_read_as_the_training_file_was(df, tmp_path):
    df.assign(x=df.x.mask(df.index == 3, -999)).to_csv(tmp_path / "rows.csv", index=False)
    table = pf.read_table(tmp_path / "rows.csv", na_values=[-999])
    fit("y ~ x", table).save(tmp_path / "model.pfm")
    found = pf.load(tmp_path / "model.pfm").predict(tmp_path / "rows.csv")
    assert list(found.index[found.isna()]) == [3]


def test_one_row_as_a_dict_of_values(df):
    res = fit("y ~ x + job", df)
    found = res.predict({"x": 2, "job": "smith", "sex": "M"})
    assert_allclose(found, [res.raw_params @ [1, 1, 2, 0, 1]])


def test_very_wide_integers(df):
    huge = np.uint64(2**64 - 1) // df.k.astype("uint64")
    same_fits(fit("y ~ k", df.assign(k=huge)), fit("y ~ k", df.assign(k=huge.astype(float))))
    same_fits(fit("y ~ k", pl.from_pandas(df).cast({"k": pl.Int128})), fit("y ~ k", df))
