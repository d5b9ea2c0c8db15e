"""Saving a design, and what a restored one may run."""

import datetime as dt
import json
import math
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyfairml as pf
from tests.design.tables import (
    clean_table,
    fit,
    glm,
    has_columns,
    quiet,
)

pytestmark = quiet


@pytest.fixture
def df():
    return clean_table()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pfm"


def saved_design(path):
    with zipfile.ZipFile(path) as archive:
        return json.dumps(json.loads(archive.read("model.json"))["design"])


def edit(path, old, new):
    """Change some text in a file's design."""
    design = saved_design(path)
    assert old in design
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["model.json"]) | {"design": json.loads(design.replace(old, new))}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, content)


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
def test_levels_and_classes_keep_their_types(df, levels, path):
    df["g"], df["h"] = [levels[f] for f in df.flag], [levels[k % 2] for k in df.k]
    res = glm("C(h) ~ C(g) + x", df)
    res.save(path)
    has_columns(pf.load(path), df, df.flag, df.x)
    assert list(map(repr, pf.load(path).predict(df, "class"))) == list(
        map(repr, res.predict(df, "class"))
    )


def test_a_design_holds_no_rows_and_no_values_that_it_does_not_need(df, path):
    df["gain"], df["age"] = np.where(df.flag, 98765, 0), df.k * 1111
    sizes = []
    for data in (df, pd.concat([df] * 50)):
        fit("y ~ bs(x, df=5) + job + gain", data, sensitive=["sex", "I(age)"]).save(path)
        sizes.append(len(saved_design(path)))
    assert abs(sizes[0] - sizes[1]) < 20
    assert "98765" not in saved_design(path) and "3333" not in saved_design(path)


def test_constants_and_numpy_from_the_scope_need_no_trust(df, path):
    knots, power, root, numpy = np.array([-0.5, 0.5]), 2, np.sqrt, np  # noqa: F841
    res = fit("y ~ bs(x, knots=knots) + I(root(z)**power) + numpy.log(z)", df)
    res.save(path)
    assert_allclose(pf.load(path).predict(df), res.fittedvalues)


def test_a_function_of_the_callers_is_never_replaced_by_a_built_in(df, path):
    def log(values):
        return values.map(math.log2)

    def load_elsewhere():
        return pf.load(path, trusted=True)

    fit("y ~ log(z)", df).save(path)
    with pytest.raises(pf.InputError, match="trusted=True"):
        pf.load(path)
    with pytest.raises(pf.InputError, match="your own 'log'"):
        load_elsewhere().predict(df)
    has_columns(pf.load(path, trusted=True), df, np.log2(df.z))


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
def test_code_outside_the_list_needs_trust(df, code, path):
    fit("y ~ I(x + (job == 'cook'))", df).save(path)
    pf.load(path)
    code = code.replace("X", "_column0").replace("T", "_column1")
    edit(path, "I(_column0 + (_column1 == 'cook'))", code)
    with pytest.raises(pf.InputError, match="trusted=True"):
        pf.load(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"columns"', '"kinds"'),
        ('"tuple"', '"set"'),
        ('"clerk", ', ""),
        ('"omitted": 0', '"omitted": 7'),
        ('"codes": [0', '"codes": [70'),
    ],
)
def test_a_damaged_design_is_refused(df, old, new, path):
    fit("y ~ job * grade", df[(df.job != "cook") | (df.grade != "low")]).save(path)
    edit(path, old, new)
    with pytest.raises(pf.InputError, match="damaged"):
        pf.load(path)
