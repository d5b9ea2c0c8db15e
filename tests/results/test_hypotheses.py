import numpy as np
import pandas as pd
import pytest

import pyfairml as pf
from pyfairml import InputError

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.uniform(2, 5, (80, 4)), columns=["y", "x", "x1", "2nd try"])
TABLE["g"] = RNG.choice(["a", "a, b"], 80)
RES = pf.zlm(
    "y ~ x + x1 + np.log(x - 1) + `2nd try` + x:g",
    TABLE.assign(s=RNG.normal(size=80)),
    sensitive="s",
    r=1,
)
NAMES = ["x", "x1", "x:g[T.a, b]", "np.log(x - 1)", "2nd try"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("x", [[1, 0, 0, 0, 0, 0]]),
        ("x = x1", [[1, -1, 0, 0, 0, 0]]),
        ("x==x1", [[1, -1, 0, 0, 0, 0]]),
        ("x = x1 = 2", [[1, -1, 0, 0, 0, 0], [0, 1, 0, 0, 0, 2]]),
        ("(x = 1), (x1/2 = -1e-1)", [[1, 0, 0, 0, 0, 1], [0, 0.5, 0, 0, 0, -0.1]]),
        ("2*(x:g[T.a, b] - np.log(x - 1)) = 3 - x", [[1, 0, 2, -2, 0, 3]]),
        (["2nd try = 2", "`2nd try` * 3"], [[0, 0, 0, 0, 1, 2], [0, 0, 0, 0, 3, 0]]),
        ("x = -1, x * -2 = x1 + -3", [[1, 0, 0, 0, 0, -1], [-2, -1, 0, 0, 0, -3]]),
        ([0, 1, -1, 0, 0, 0], [[1, -1, 0, 0, 0, 0]]),
        ((np.eye(6)[1:3], [3, 4]), [[1, 0, 0, 0, 0, 3], [0, 1, 0, 0, 0, 4]]),
        (pd.Series({"x1": 1, "x": -1}), [[-1, 1, 0, 0, 0, 0]]),
    ],
)
def test_reads(given, expected):
    test, expected = RES.t_test(given), np.array(expected)
    effect = expected[:, :-1] @ RES.params[NAMES]
    assert test.effect == pytest.approx(effect)
    assert test.tvalue * test.sd == pytest.approx(effect - expected[:, -1])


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
        ([1, 0], "6 columns"),
        ((np.eye(6), [1, 2]), "2 values"),
        ([np.nan, 0, 0, 0, 0, 1], "finite"),
        ({"x": 1}, "matrix R"),
    ],
)
def test_refuses(given, message):
    with pytest.raises(InputError, match=message):
        RES.t_test(given)


def test_labels():
    assert RES.t_test("x = 2 * x1, -x = 1").c_names == ["x - 2 * x1 = 0", "- x = 1"]
