"""How often the audit's 95% intervals cover: python -m benchmarks.audit_coverage [--samples N].

Samples are drawn from a population of 200,000 rows, whose own audit gives the true values.
"""

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import pyfairml as pf
from benchmarks.measure import print_header, print_row

POPULATION = 200_000
CLUSTER = 10
FIGURE = ["estimate", "conf_low", "conf_high"]
FRAMES = ["overall", "by_group", "gaps", "cost", "gap_differences", "reference", "lift"]
KEYS = ["frame", "model", "against", "measure", "attribute", "group", "comparison", "band"]

DECISIONS = {"prediction": ["p", "q"], "response": "event", "positive": 1}
AMOUNTS = {"prediction": ["mean", "rough"], "exposure": "years"}
#: The number of rows in a sample, and the audit's arguments.
CASES: dict[str, tuple[int, dict[str, Any]]] = {
    "A threshold": (600, DECISIONS),
    "A rate": (600, DECISIONS | {"rate": 0.3}),
    "Weights": (600, DECISIONS | {"weights": "years"}),
    "60 clusters": (600, DECISIONS | {"groups": "cluster"}),
    "Counts": (1000, AMOUNTS | {"response": "claims"}),
    "Amounts": (2000, AMOUNTS | {"response": "cost"}),
}


def population(n: int = POPULATION) -> pd.DataFrame:
    """Rows in clusters, with two models of an event and two of claims. Two races are alike."""
    rng, cluster = np.random.default_rng(0), np.arange(n) // CLUSTER
    sex, race = rng.choice(["f", "m"], n), rng.choice(list("abc"), n, p=[0.6, 0.25, 0.15])
    x, z, noise = rng.normal(size=(3, n))
    x += 0.6 * (sex == "m") + 0.4 * (race == "a") + 0.5 * rng.normal(size=n // CLUSTER)[cluster]
    eta, years = x + z - 1, rng.uniform(0.2, 2, n)
    mean = years * np.exp(0.3 * eta)
    claims = rng.poisson(mean * rng.gamma(2, 0.5, n))
    columns = {
        "cluster": cluster,
        "sex": sex,
        "race": race,
        "years": years,
        "event": 1 * (rng.random(n) < expit(eta)),
        "claims": claims,
        "cost": rng.gamma(claims, 1.0),
        "p": expit(eta),
        "q": expit(eta - 0.4 * (sex == "m") + 0.3 * noise),
        "mean": mean,
        "rough": years * np.exp(0.3 * (z - 0.4)),
    }
    return pd.DataFrame(columns)


def figures(data: pd.DataFrame, arguments: dict[str, Any]) -> pd.DataFrame:
    """Every figure of an audit that has an interval, and is not marked as small."""
    options = {"by": ["sex", "race"], "intersections": False, "permutations": 0}
    audit = pf.audit(data, reference={"race": "a"}, **options, **arguments)
    frames = [getattr(audit, name).assign(frame=name) for name in FRAMES]
    found = pd.concat(frame for frame in frames if len(frame))
    found = found[found["among"].isin(["all", np.nan]) & ~found["small"].eq(True)]
    found = found.dropna(subset="conf_low")
    return found.reindex(columns=KEYS + FIGURE).fillna(dict.fromkeys(KEYS, "")).set_index(KEYS)


def coverage(rows: pd.DataFrame, case: str, samples: int) -> pd.Series:
    """The share of samples in which each figure's interval holds the population's value."""
    size, arguments = CASES[case]
    truth, rng, covered = figures(rows, arguments)["estimate"], np.random.default_rng(1), []
    step = CLUSTER if "groups" in arguments else 1
    for _ in range(samples):
        starts = step * rng.choice(len(rows) // step, size // step, replace=False)
        found = figures(rows.iloc[np.add.outer(starts, np.arange(step)).ravel()], arguments)
        true = truth.reindex(found.index)
        covered.append(true.between(found["conf_low"] - 1e-12, found["conf_high"] + 1e-12))
    each = pd.concat(covered).groupby(KEYS, sort=False).agg(["mean", "size"])
    return each.loc[each["size"] > samples / 2, "mean"]


def main() -> None:
    """Print one row for each case and frame."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--samples", type=int, default=500)
    arguments, rows = parser.parse_args(), population()
    warnings.simplefilter("ignore", pf.FairModelWarning)
    print_header("Case", "Frame", "Figures", "Median", "Lowest", "Which")
    for case in arguments.cases:
        for frame, own in coverage(rows, case, arguments.samples).groupby("frame", sort=False):
            which = " ".join(str(part) for part in own.idxmin()[1:] if part)
            print_row(case, frame, len(own), f"{own.median():.1%}", f"{own.min():.1%}", which)


if __name__ == "__main__":
    main()
