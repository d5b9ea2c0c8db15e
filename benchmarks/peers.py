"""Time one fair fit beside one fit by each Python peer: python -m benchmarks.peers [family ...].

Every peer gets the loosest tolerance, in decades, at which its linear predictor is within 1e-6 of
sd(η) of the optimum on a tenth of the rows. Its error on all rows is shown beside its time.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.measure import Call, median_seconds, peak_bytes, print_header, print_row
from benchmarks.peer_fits import PEERS, Fit, Predictor, ours
from benchmarks.workloads import simulate

SHAPES = {
    "gaussian": (1_000_000, 50),
    "binomial": (1_000_000, 50),
    "poisson": (1_000_000, 50),
    "multinomial": (200_000, 50),
    "cox": (200_000, 50),
}
REPEATS = 5
PATIENCE = 8.0
ACCURACY = 1e-6


def optimum(name: str, family: str, table: pd.DataFrame) -> np.ndarray:
    """The linear predictor that a peer should reach."""
    return ours(family, table, 0.0, r=0 if name == "fairlearn" else 1)()


def error(predictor: Predictor, truth: np.ndarray) -> float:
    """The root mean square gap over sd(η), apart from shifts that change no model."""
    gap = predictor().reshape(truth.shape) - truth
    gap -= gap.mean(axis=0)
    if gap.ndim == 2:
        gap -= gap.mean(axis=1, keepdims=True)
    return float(gap.std() / truth.std())


def tolerance_for(name: str, family: str, table: pd.DataFrame) -> float:
    """The loosest tolerance that is accurate enough, or the tightest tried."""
    truth = optimum(name, family, table)
    for tolerance in 10.0 ** -np.arange(2, 13):
        if error(PEERS[family][name](family, table, tolerance), truth) <= ACCURACY:
            break
    return float(tolerance)


def prepared(fit: Fit, family: str, tolerance: float) -> Call:
    """A fit that is ready to run, with its imports done and its table made."""
    warnings.simplefilter("ignore")
    fit(family, simulate(family, 2000, 10), tolerance)
    return partial(fit, family, simulate(family, *SHAPES[family]), tolerance)


def compare(family: str) -> None:
    """Print our row and each peer's."""
    n_rows, n_columns = SHAPES[family]
    table = simulate(family, n_rows, n_columns)
    tenth = table.iloc[: n_rows // 10]
    fits: dict[str, Fit] = {"pyfairml": ours, **PEERS[family]}
    tolerances = {name: tolerance_for(name, family, tenth) for name in PEERS[family]}
    tolerances["pyfairml"] = 0.0
    latest: dict[str, Predictor] = {}

    def run(name: str) -> None:
        latest[name] = fits[name](family, table, tolerances[name])

    seconds = median_seconds({n: partial(run, n) for n in fits}, REPEATS, patience=PATIENCE)
    for name, fit in fits.items():
        gap = "" if fit is ours else f"{error(latest[name], optimum(name, family, table)):.0e}"
        del latest[name]
        memory = peak_bytes(partial(prepared, fit, family, tolerances[name]))
        ratios = (seconds["pyfairml"] / seconds[name], memory / (8 * n_rows * n_columns))
        shape = f"{family}, {n_rows:,} × {n_columns}"
        print_row(shape, name, f"{seconds[name]:.2f}", *(f"{x:.2f}" for x in ratios), gap)


def scaling(family: str) -> float:
    """Our time on all the rows over that on a tenth of them."""
    n_rows, n_columns = SHAPES[family]
    tables = {str(n): simulate(family, n, n_columns) for n in (n_rows // 10, n_rows)}
    calls = {name: partial(ours, family, table, 0.0) for name, table in tables.items()}
    tenth, whole = median_seconds(calls, REPEATS).values()
    return whole / tenth


def main(argv: list[str] | None = None) -> None:
    """Print the comparison, then the scaling."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(SHAPES))
    families = parser.parse_args(argv).families
    warnings.simplefilter("ignore")
    print_header("Work", "Library", "Seconds", "Our time over its", "Memory over design", "Error")
    for family in families:
        compare(family)
    print_header("Family", "Time for ten times the rows")
    for family in families:
        print_row(family, f"{scaling(family):.1f}")


if __name__ == "__main__":
    main()
