"""Time fits, in CPU time on one thread: python -m benchmarks.fits [large] [path] [engines].

A fit is the whole call, from a data frame to a model whose bound binds.
"""

import argparse
import time
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import pyfairml as pf
from benchmarks.measure import median_seconds, print_header, print_row
from benchmarks.workloads import SENSITIVE, TIGHT, formula, simulate

FAMILIES = ("gaussian", "binomial", "poisson", "multinomial", "cox")
SHAPES = ((500, 10), (20_000, 20), (3_000, 100), (5_000, 400))


def call(family: str, table: pd.DataFrame) -> dict[str, Any]:
    """The arguments of a fit to a simulated table, but for the bound."""
    return {"formula": formula(family), "data": table, "sensitive": SENSITIVE, "family": family}


def large() -> None:
    """Large fits, in units of a bare ZᵀZ on the same rows, which no exact method can skip."""
    print_header("1,000,000 × 50", "Unit, s", "fgrrm, units", "Target", "zglm, units")
    for family, target in {"gaussian": 2, "binomial": 8}.items():
        table = simulate(family, 1_000_000, 50)
        Z = np.ascontiguousarray(table.drop(columns="y"))
        fits = {m.__name__: partial(m, **call(family, table), r=TIGHT) for m in (pf.fgrrm, pf.zglm)}
        assert all(fit().fairness.active for fit in fits.values())
        calls = {"unit": partial(np.matmul, Z.T, Z), **fits}
        unit, ridge, zafar = median_seconds(calls, 5, time.process_time).values()
        print_row(family, f"{unit:.3f}", f"{ridge / unit:.1f}", target, f"{zafar / unit:.1f}")


def path() -> None:
    """A path of 51 values, in fits: on the default grid, and on one where every bound binds."""
    given = call("binomial", simulate("binomial", 40_000, 32))
    top = pf.fgrrm(**given, r=1).fairness.value
    calls = {
        "fit": partial(pf.fgrrm, **given, r=0.05),
        "default": lambda: pf.path("fgrrm", **given).params,
        "binding": lambda: pf.path("fgrrm", **given, r=np.linspace(0, 0.99 * top, 51)).params,
    }
    fit, default, binding = median_seconds(calls, 5, time.process_time).values()
    print_header("40,000 × 32", "Fit, s", "Path, fits", "Target", "If all 51 bind")
    print_row("binomial", f"{fit:.3f}", f"{default / fit:.1f}", 4, f"{binding / fit:.1f}")


def engines() -> None:
    """glmnet's time over Newton's, once it is imported."""
    start = time.process_time()
    __import__("glmnet")
    print(f"\nImporting glmnet takes {time.process_time() - start:.1f} s.")
    print_header("Rows × columns", "Fit", *FAMILIES)
    for shape in SHAPES:
        for name, value in {"r": TIGHT, "lambda_r": 1}.items():
            ratios = []
            for family in FAMILIES:
                fit = partial(pf.fgrrm, **call(family, simulate(family, *shape)), **{name: value})
                calls = {engine: partial(fit, engine=engine) for engine in ("glmnet", "newton")}
                theirs, ours = median_seconds(calls, 7, time.process_time, patience=0.3).values()
                ratios.append(f"{theirs / ours:.1f}")
            print_row("{:,} × {}".format(*shape), f"`{name}={value}`", *ratios)


def main() -> None:
    """Print a table for each part."""
    parts = {part.__name__: part for part in (large, path, engines)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    warnings.simplefilter("ignore", pf.FairModelWarning)
    with threadpool_limits(1):
        for name in parser.parse_args().parts:
            parts[name]()


if __name__ == "__main__":
    main()
