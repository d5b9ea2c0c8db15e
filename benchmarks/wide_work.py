"""Memory and time where a plain method would need a huge matrix: python -m benchmarks.wide_work."""

import time
from functools import partial

import numpy as np

import pyfairml as pf
from benchmarks.measure import Call, peak_bytes, print_header, print_row
from benchmarks.workloads import SENSITIVE, TIGHT, simulate

N_ROWS = 200_000


def if_berk() -> Call:
    """Its definition sums over all pairs of rows."""
    table = simulate("gaussian", N_ROWS, 20)
    return partial(pf.frrm, "y ~ .", table, sensitive=SENSITIVE, r=TIGHT, definition="if-berk")


def many_levels() -> Call:
    """A dense design would take 3 GiB."""
    table = simulate("binomial", N_ROWS, 20)
    table["postcode"] = np.random.default_rng(0).integers(2000, size=N_ROWS)
    return partial(pf.fgrrm, "y ~ . - postcode + C(postcode)", table, sensitive=SENSITIVE, r=TIGHT)


def main() -> None:
    """Print one line for each."""
    print_header(f"{N_ROWS:,} rows × 20 columns", "Seconds", "MiB above the input")
    for title, prepare in {"if-berk": if_berk, "Binomial, with 2,000 levels": many_levels}.items():
        call, start = prepare(), time.perf_counter()
        assert call().fairness.active
        print_row(title, f"{time.perf_counter() - start:.1f}", peak_bytes(prepare) >> 20)


if __name__ == "__main__":
    main()
