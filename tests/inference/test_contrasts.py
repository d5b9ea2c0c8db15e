import numpy as np
import pandas as pd
import pytest

from pyfairml import InputError
from pyfairml.inference.contrasts import read_hypothesis

NAMES = ["x", "x1", "x:g[T.a, b]", "np.log(x - 1)", "2nd try"]


def read(given):
    found = read_hypothesis(given, NAMES, {"other": 1})
    return np.column_stack([found.matrix, found.values]).tolist()


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("x", [[1, 0, 0, 0, 0, 0]]),
        ("x = x1", [[1, -1, 0, 0, 0, 0]]),
        ("x==other", [[1, -1, 0, 0, 0, 0]]),
        ("x = x1 = 2", [[1, -1, 0, 0, 0, 0], [0, 1, 0, 0, 0, 2]]),
        ("(x = 1), (x1/2 = -1e-1)", [[1, 0, 0, 0, 0, 1], [0, 0.5, 0, 0, 0, -0.1]]),
        ("2*(x:g[T.a, b] - np.log(x - 1)) = 3 - x", [[1, 0, 2, -2, 0, 3]]),
        (["2nd try = 2", "`2nd try` * 3"], [[0, 0, 0, 0, 1, 2], [0, 0, 0, 0, 3, 0]]),
        ([1, -1, 0, 0, 0], [[1, -1, 0, 0, 0, 0]]),
        ((np.eye(5)[:2], [3, 4]), [[1, 0, 0, 0, 0, 3], [0, 1, 0, 0, 0, 4]]),
        (pd.Series({"x1": 1, "x": -1}), [[-1, 1, 0, 0, 0, 0]]),
    ],
)
def test_reads(given, expected):
    assert read(given) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("x11 = 0", "'x11'.*Did you mean 'x1'"),
        ("x:g[T.c] = 0", r"'x:g\[T.c\]'.*not a coefficient"),
        ("x:g", r"Write 'x:g\[T.a, b\]'"),
        ("x * x1 = 0", "linear equations"),
        ("x / x1", "linear equations"),
        ("x / 0", "linear equations"),
        ("x > 0", "linear equations"),
        ("x = ", "linear equations"),
        ("", "linear equations"),
        ("x = x", "no coefficient"),
        ([1, 0], "5 columns"),
        ((np.eye(5), [1, 2]), "2 values"),
        ([np.nan, 0, 0, 0, 1], "finite"),
        ({"x": 1}, "matrix R"),
    ],
)
def test_refuses(given, message):
    with pytest.raises(InputError, match=message):
        read(given)


def test_labels():
    found = read_hypothesis("x = 2 * x1, -x = 1", NAMES, {})
    assert found.labels(NAMES) == ["x - 2 * x1 = 0", "- x = 1"]
