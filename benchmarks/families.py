"""The speed of the Gamma, Tweedie and Cox fits.

    python -m benchmarks.families [--rows 1000000] [--repeats 3] [glm] [cox]

Times are CPU seconds on one thread.
"""

import argparse
import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import pyfairml as pf
from benchmarks.measure import Call, median_seconds, peak_bytes, print_header, print_row
from benchmarks.workloads import SENSITIVE, TIGHT, simulate

N_COLUMNS = 50


def with_amounts(family: str, table: pd.DataFrame, eta: np.ndarray) -> pd.DataFrame:
    """A table with a Gamma or Tweedie response y, drawn at these linear predictors."""
    rng, mean = np.random.default_rng(0), np.exp(eta / 2)
    if family == "gamma":
        return table.assign(y=rng.gamma(2.0, mean / 2))
    return table.assign(y=rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean)))


def _fit(formula: str, table: pd.DataFrame, **options: Any) -> pf.Results:
    return pf.fgrrm(formula, table, sensitive=SENSITIVE, r=TIGHT, **options)


def _seconds(calls: dict[str, Call], repeats: int) -> dict[str, float]:
    return median_seconds(calls, repeats, time.process_time)


def against_glum(n_rows: int, repeats: int) -> None:
    """Fair Gamma and Tweedie fits, against glum's ordinary ones."""
    from glum import GeneralizedLinearRegressor

    print_header("Family", "pyfairml, fair (s)", "glum, no bound (s)", "Ratio")
    table = simulate("gaussian", n_rows, N_COLUMNS)
    eta, X = table.pop("y").to_numpy() / 2, table.to_numpy()
    for form, name in (("gamma", "gamma"), ("tweedie", "tweedie (1.5)")):
        data = with_amounts(form, table, eta)
        peer = GeneralizedLinearRegressor(family=name, link="log", alpha=0)
        _fit("y ~ .", data.head(2000), family=form)  # imports are not its time
        calls = {
            "ours": partial(_fit, "y ~ .", data, family=form),
            "glum": partial(peer.fit, X, data["y"].to_numpy()),
        }
        ours, theirs = _seconds(calls, repeats).values()
        print_row(form, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}")


def _plain_cox(n_rows: int) -> Call:
    table = simulate("cox", n_rows, N_COLUMNS)
    _fit("Surv(time, status) ~ .", table.head(2000), family="cox")  # imports are not its memory
    return partial(_fit, "Surv(time, status) ~ .", table, family="cox")


def cox(n_rows: int, repeats: int) -> None:
    """Cox with every feature against the plain fit; the summary; and the peak memory."""
    table, rng = simulate("cox", n_rows, N_COLUMNS), np.random.default_rng(0)
    start = table["time"] * rng.uniform(0, 0.9, n_rows)
    exact = table.assign(start=start, site=rng.integers(0, 10, n_rows))
    days = exact.assign(start=np.floor(1000 * start), time=np.ceil(1000 * table["time"]))
    full = partial(_fit, "Surv(start, time, status) ~ . + strata(site)", family="cox", ties="efron")
    small = partial(_fit, "Surv(time, status) ~ .", table.head(n_rows // 5), family="cox")
    calls = {
        "plain": partial(_fit, "Surv(time, status) ~ .", table, family="cox"),
        "days": partial(full, days),
        "exact": partial(full, exact),
        "small": small,
        "summary": lambda: small().summary(),
    }
    found = _seconds(calls, repeats)
    peak = peak_bytes(partial(_plain_cox, n_rows)) / (8 * n_rows * N_COLUMNS)
    print_header("Cox", "Figure")
    print_row("The plain fit (s)", f"{found['plain']:.2f}")
    for name, times in (("days", "times in days"), ("exact", "no two times alike")):
        print_row(f"Strata, entry and Efron, {times} (fits)", f"{found[name] / found['plain']:.2f}")
    print_row(
        f"summary(), {n_rows // 5:,} rows (fits)", f"{found['summary'] / found['small'] - 1:.2f}"
    )
    print_row("Peak memory (designs)", f"{peak:.2f}")


def main() -> None:
    """Run the parts that the command line names, or all."""
    parts = {"glm": against_glum, "cox": cox}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.parts or parts:
            parts[name](options.rows, options.repeats)


if __name__ == "__main__":
    main()
