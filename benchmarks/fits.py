"""Time large fits against the one product that no exact method can skip: python -m benchmarks.fits.

The unit is a bare ZᵀZ on the same rows, in CPU time on one thread. A fit is the whole call, from a
data frame to a model whose bound binds.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import pyfairml as pf
from benchmarks.measure import median_seconds, print_header, print_row
from benchmarks.workloads import SENSITIVE, TIGHT, formula, simulate

N_COLUMNS = 50
TARGETS = {"gaussian": 2, "binomial": 8}


def seconds(family: str, n_rows: int) -> dict[str, float]:
    """The times of the unit, of fgrrm and of zglm."""
    table = simulate(family, n_rows, N_COLUMNS)
    Z = np.ascontiguousarray(table.drop(columns="y"))
    call = {"formula": formula(family), "data": table, "sensitive": SENSITIVE, "family": family}
    calls = {model.__name__: partial(model, **call, r=TIGHT) for model in (pf.fgrrm, pf.zglm)}
    assert all(fit().fairness.active for fit in calls.values())
    return median_seconds({"unit": lambda: Z.T @ Z, **calls}, 5, time.process_time)


def main() -> None:
    """Print a row for each family."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    n_rows = parser.parse_args().rows
    warnings.simplefilter("ignore", pf.FairModelWarning)
    print_header(f"{n_rows:,} × {N_COLUMNS}", "Unit, s", "fgrrm, units", "Target", "zglm, units")
    with threadpool_limits(1):
        for family, target in TARGETS.items():
            unit, ridge, zafar = seconds(family, n_rows).values()
            print_row(family, f"{unit:.3f}", f"{ridge / unit:.1f}", target, f"{zafar / unit:.1f}")


if __name__ == "__main__":
    main()
