"""A table in awkward partitions, and the comparison of a fit on them with one in memory."""

from itertools import pairwise

import dask.dataframe as dd
import numpy as np
from numpy.testing import assert_allclose

from tests.simulate import simulate

TABLE = simulate(600).assign(w=1 + np.arange(600) % 3, school=np.arange(600) * 7 % 40)
TABLE.loc[450:489, "region"] = "capital"  # the baseline level, in the last partition alone
TABLE.loc[[5, 300], "x2"] = np.nan
TABLE.loc[0, "x1"] = np.nan  # so that the first partition with a row has no complete one
TABLE["time"] = TABLE["time"].round(1) + 0.1  # ties that span partitions
CUTS = [0, 0, 1, 40, 40, 430, 600, 600]


def partitioned(table=TABLE, cuts=CUTS):
    """Some partitions are empty, and the others very uneven."""
    return dd.from_map(lambda ends: table.iloc[slice(*ends)], list(pairwise(cuts)), meta=table[:0])


def close(found, expected):
    assert_allclose(np.asarray(found, float), np.asarray(expected, float), rtol=1e-8, atol=1e-8)
