"""Time the whole call under each engine. The rule of engine="auto" follows from this table.

Run with: uv run python -m benchmarks.engines
"""

import time
from functools import partial

import pyfairml as pf
from benchmarks.workloads import SENSITIVE, formula, median_seconds, simulate

FAMILIES = ("gaussian", "binomial", "poisson", "multinomial", "cox")
SHAPES = ((500, 10), (50_000, 20), (3_000, 150), (3_000, 600))
WORK = {"r=0.05": {"r": 0.05}, "lambda_r=1": {"lambda_r": 1.0}}


def main() -> None:
    print("glmnet's CPU time over Newton's\n")
    print("| Rows × columns | Fit | " + " | ".join(FAMILIES) + " |")
    print("|---|---|" + "--:|" * len(FAMILIES))
    for n_rows, n_columns in SHAPES:
        tables = {family: simulate(family, n_rows, n_columns) for family in FAMILIES}
        for label, options in WORK.items():
            ratios = []
            for family, table in tables.items():
                fit = partial(pf.fgrrm, formula(family), table, sensitive=SENSITIVE, family=family)
                calls = {e: partial(fit, engine=e, **options) for e in ("glmnet", "newton")}
                seconds = median_seconds(calls, 3, time.process_time)
                ratios.append(f"{seconds['glmnet'] / seconds['newton']:.1f}")
            print(f"| {n_rows:,} × {n_columns} | `{label}` | {' | '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    main()
