"""The summary names the columns whose errors rest on a handful of rows."""

import numpy as np
import pytest

import pyfairml as pf
from tests.simulate import simulate

TABLE = simulate(600)


def notes(model, response, table, **options):
    summary = model(f"{response} ~ x1 + x2 + region", table, sensitive="sex", r=0.1, **options)
    return " ".join(str(summary.summary()).split())


@pytest.mark.parametrize("model", [pf.frrm, pf.nclm, pf.zlm])
def test_a_gross_outlier(model):
    assert "sd from the mean" not in notes(model, "y", TABLE.assign(x2=TABLE.x2 + 1e6))
    table = TABLE.assign(x2=TABLE.x2.mask(TABLE.index == 7, -40) + 1e6)
    assert "over 8 sd from the mean of 'x2', so" in notes(model, "y", table)


@pytest.mark.parametrize("model", [pf.fgrrm, pf.zlrm])
@pytest.mark.parametrize("rare", [0, 1])
@pytest.mark.parametrize(("count", "is_named"), [(1, True), (3, True), (4, False)])
def test_a_level_that_is_nearly_separated(model, rare, count, is_named):
    table, west = TABLE.copy(), TABLE.region == "west"
    table.loc[west, "event"] = np.where(np.arange(west.sum()) < count, rare, 1 - rare)
    assert ("4 times in 'region[T.west]'." in notes(model, "event", table)) == is_named
