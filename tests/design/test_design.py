"""Saving a design, and what a restored one may run."""

import datetime as dt
import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pyfairml.core.errors import InputError
from pyfairml.design.design import Design
from pyfairml.design.sample import encode


def saved(design):
    return json.loads(json.dumps(design.to_dict(), allow_nan=False))


def columns(design, data):
    return encode(design, data, response=True, sensitive=True).rows.to_arrays().columns.array()


@pytest.mark.parametrize(
    "levels",
    [
        (1, 2),
        ("1", "2"),
        (0.5, 2.0),
        (False, True),
        (1, "a"),
        (pd.Timestamp("2020-01-01"), pd.Timestamp("2021-01-01")),
        (dt.date(2020, 1, 1), dt.date(2021, 1, 1)),
        (pd.Timedelta(days=1), pd.Timedelta(days=2)),
        (pd.Interval(0.0, 1.0), pd.Interval(1.0, np.inf)),
        (pd.Period("2020Q1"), pd.Period("2020Q2")),
    ],
)
def test_levels_keep_their_types(df, prep, levels):
    df["g"] = [levels[f] for f in df.flag]
    design = Design.from_dict(saved(prep("y ~ C(g)", df).design))
    assert repr(design.levels["g"]) == repr(levels)
    assert_array_equal(columns(design, df)[:, 1], df.flag)


def test_a_design_pickles_and_holds_no_rows(df, prep):
    formula, scope = "y ~ bs(x, df=5) + job + pd.cut(z, [10, 11, 12])", {"pd": pd, "df": df}
    small, large = (prep(formula, d, scope=scope).design for d in (df, pd.concat([df] * 50)))
    assert len(pickle.dumps(large)) < len(pickle.dumps(small)) + 50 < 4000
    assert_array_equal(columns(pickle.loads(pickle.dumps(small)), df), columns(small, df))
    assert_array_equal(
        columns(Design.from_dict(saved(small), trusted=True), df), columns(small, df)
    )


def test_constants_and_numpy_from_the_scope_need_no_trust(df, prep):
    scope = {"knots": np.array([-0.5, 0.5]), "power": 2, "root": np.sqrt, "numpy": np}
    design = prep(
        "y ~ bs(x, knots=knots) + I(root(z)**power) + numpy.log(z)", df, scope=scope
    ).design
    assert_array_equal(columns(Design.from_dict(saved(design)), df), columns(design, df))


def test_a_function_of_the_callers_is_never_replaced_by_a_built_in(df, prep):
    scope = {"log": lambda v: v.map(math.log2)}
    design = prep("y ~ log(z)", df, scope=scope).design
    with pytest.raises(InputError, match="trusted=True"):
        Design.from_dict(saved(design))
    with pytest.raises(InputError, match="your own 'log'"):
        columns(Design.from_dict(saved(design), trusted=True), df)
    restored = Design.from_dict(saved(design), trusted=True, scope=scope)
    assert_array_equal(columns(restored, df), columns(design, df))


@pytest.mark.parametrize(
    "code",
    [
        "__import__('math').pi + X",
        "X.__class__",
        "X.abs()",
        "np.load('model.npy')",
        "np.add(X, 1, X)",
        "np.log(X, out=X)",
        "np.ones(10**12)",
        "X + 9**9**9",
        "X + I(9)**I(9)",
        "X + abs(9)**abs(9)",
        "X + (1 << 10**12)",
        "X == 'a' * 10**12",
        "T * 10**12",
        "I(T) * 10**12",
        "np.multiply(T, 10**12)",
        "np.where(X, T, T) * 10**12",
        "bs(X, df=10**9)",
        "bs(X, 10**9)",
        "bs(X, knots=[0] * 10**9)",
        "bs(X, **{'df': 10**9})",
        "bs(X, df=4, _state={})",
        "poly(X, 10**6)",
        "poly(poly(X, 99), 99)",
        "C(X, contr.mro)",
        "C(X, levels=range(10**12))",
        "[X for _ in X]",
        "(lambda: X)()",
        "f'{X}'",
        "X[0]",
    ],
)
def test_code_outside_the_list_needs_trust(df, prep, code):
    text = json.dumps(saved(prep("y ~ I(x + (job == 'cook'))", df).design))
    original = "I(_column0 + (_column1 == 'cook'))"
    assert original in text
    Design.from_dict(json.loads(text))
    changed = text.replace(original, code.replace("X", "_column0").replace("T", "_column1"))
    with pytest.raises(InputError, match="trusted=True"):
        Design.from_dict(json.loads(changed))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"columns"', '"kinds"'),
        ('"tuple"', '"set"'),
        ('"clerk", ', ""),
        ('"omitted": 0', '"omitted": 7'),
    ],
)
def test_a_damaged_design_is_refused(df, prep, old, new):
    text = json.dumps(saved(prep("y ~ job", df).design))
    with pytest.raises(InputError, match="damaged"):
        Design.from_dict(json.loads(text.replace(old, new)))
