"""Sandwich errors beside the bootstrap's on real data, and what the sandwich costs.

    python benchmarks/bootstrap_agreement.py [--replicates 2000] [--data adult] [--cost]

It reads fairml's data sets with ``pf.datasets``, and R's ``survival::flchain`` from ``flchain.csv``
in the folder ``PYFAIRML_DATA``. The exit status is 1 if a figure misses its target.
"""

import argparse
import os
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import pyfairml as pf

TOLERANCE, MOST_FITS = 0.1, 2.0
#: A level is well populated with this many rows, and in a model of events, this many of each kind.
LEAST_ROWS = 50
#: The fit, its table, and the column of events if it has one.
Case = tuple[partial[pf.Results], pd.DataFrame, str | None]


def law_school() -> Case:
    data = pf.datasets.load("law.school.admissions")
    return partial(pf.frrm, "ugpa ~ .", data, sensitive=["race1", "age"], r=0.05), data, None


def adult() -> Case:
    data = pf.datasets.load("adult")
    # None of these 14 people has a high income, so their coefficient has no finite estimate.
    data = data[data["workclass"] != "Without-pay"]
    return partial(pf.fgrrm, "income ~ .", data, sensitive=["sex", "race"], r=0.05), data, "income"


def flchain() -> Case:
    data = pd.read_csv(Path(os.environ["PYFAIRML_DATA"]) / "flchain.csv")
    data = data.drop(columns="chapter").dropna().query("futime > 0")
    formula = "Surv(futime, death) ~ ."
    fit = partial(pf.fgrrm, formula, data, sensitive=["age", "sex"], family="cox", r=0.05)
    return fit, data, "death"


def adult_merged() -> Case:
    """As the summary advises: two occupations have one high income each, so they join another."""
    fit, data, event = adult()
    rare = data["occupation"].isin(["Priv-house-serv", "Armed-Forces"])
    data = data.assign(occupation=data["occupation"].mask(rare, "Other-service"))
    return partial(fit.func, fit.args[0], data, **fit.keywords), data, event


def flchain_logged() -> Case:
    """As the summary advises: three assays have values over 20 sd out, so they are logged."""
    fit, data, event = flchain()
    data = data.assign(**np.log(data[["kappa", "lambda", "creatinine"]]))
    return partial(fit.func, fit.args[0], data, **fit.keywords), data, event


CASES = {"law": law_school, "adult": adult, "flchain": flchain}
CASES |= {"adult-merged": adult_merged, "flchain-logged": flchain_logged}


def well_populated(term: str, data: pd.DataFrame, event: str | None) -> bool:
    """Whether a term is numeric, or a level with enough rows."""
    name, _, level = term.removesuffix("]").partition("[T.")
    if not level:
        return True
    chosen = data[name].astype(str) == level
    if event is None:
        return bool(chosen.sum() >= LEAST_ROWS)
    return bool(pd.crosstab(chosen, data[event]).loc[True].min() >= LEAST_ROWS)


def cost(fit: Callable[[], pf.Results]) -> float:
    """The median CPU time of the errors over that of the fit."""
    seconds = []
    for _ in range(7):
        start = time.process_time()
        result = fit()
        middle = time.process_time()
        result.conf_int()
        seconds.append([middle - start, time.process_time() - middle])
    fitting, errors = np.median(seconds, axis=0)
    return float(errors / fitting)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--replicates", type=int, default=2000)
    parser.add_argument("--cost", action="store_true", help="time the sandwich instead")
    options, missed = parser.parse_args(), False
    warnings.simplefilter("ignore", pf.FairModelWarning)
    for name in options.data:
        fit, data, event = CASES[name]()
        if options.cost:
            fits = cost(fit)
            print(f"{name}: the sandwich costs {fits:.2f} fits", flush=True)
            missed |= fits > MOST_FITS
            continue
        result = fit()
        ratios = (result.bse / result.bootstrap(options.replicates).bse).drop(
            "Intercept", errors="ignore"
        )
        sensitive = ratios.index.isin(result.sensitive_params.index)
        full = np.array([well_populated(term, data, event) for term in ratios.index])
        missed |= not ((ratios[full & ~sensitive] - 1).abs() <= TOLERANCE).all()
        print(f"\n{name}, {result.nobs:,.0f} rows: sandwich error over the bootstrap's")
        kinds = {"well populated": full & ~sensitive, "other predictors": ~full & ~sensitive}
        for kind, chosen in {**kinds, "sensitive": sensitive}.items():
            if len(part := ratios[chosen]):
                ends = f"{part.min():.3f} ({part.idxmin()}) to {part.max():.3f} ({part.idxmax()})"
                print(f"  {kind}, {len(part)}: {ends}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
