"""Time the whole call under each engine: python -m benchmarks.engines.

The rule of engine="auto" follows from this table.
"""

import time
import warnings
from functools import partial

from threadpoolctl import threadpool_limits

import pyfairml as pf
from benchmarks.measure import median_seconds, print_header, print_row
from benchmarks.workloads import SENSITIVE, TIGHT, formula, simulate

FAMILIES = ("gaussian", "binomial", "poisson", "multinomial", "cox")
SHAPES = ((500, 10), (20_000, 20), (3_000, 100), (5_000, 400))
WORK = {f"r={TIGHT}": {"r": TIGHT}, "lambda_r=1": {"lambda_r": 1.0}}


def ratio(family: str, shape: tuple[int, int], options: dict[str, float]) -> float:
    """glmnet's CPU time over Newton's."""
    table = simulate(family, *shape)
    fit = partial(pf.fgrrm, formula(family), table, sensitive=SENSITIVE, family=family, **options)
    assert "r" not in options or fit().fairness.active
    calls = {engine: partial(fit, engine=engine) for engine in ("glmnet", "newton")}
    seconds = median_seconds(calls, 7, time.process_time, patience=0.5)
    return seconds["glmnet"] / seconds["newton"]


def main() -> None:
    """Print the time that glmnet takes to load, and the ratios once it has."""
    warnings.simplefilter("ignore")
    start = time.process_time()
    __import__("glmnet")
    print(
        f"Importing glmnet takes {time.process_time() - start:.1f} s, which the table leaves out."
    )
    print_header("Rows × columns", "Fit", *FAMILIES)
    with threadpool_limits(1):
        for shape in SHAPES:
            for label, options in WORK.items():
                ratios = (f"{ratio(family, shape, options):.1f}" for family in FAMILIES)
                print_row("{:,} × {}".format(*shape), f"`{label}`", *ratios)


if __name__ == "__main__":
    main()
