"""rate_logit in simulation: python -m benchmarks.rates_coverage {confidence,intervals}.

Each cell draws samples from a population of 400,000 rows. The true coefficients are those of the
fit to all of them, and a fit's true gap is that of its decisions on all of them.
"""

import argparse
import sys
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import pyfairml as pf
from benchmarks.measure import print_header, print_row

_POPULATION = 400_000
_FORMULAS = {
    "generated": "y ~ x1 + x2 + x3 + x4 + level",
    "wide": "y ~ level + " + " + ".join(f"x{j}" for j in range(1, 21)),
    "COMPAS": "y ~ age + sex + juv_fel_count + juv_misd_count + juv_other_count + priors_count",
}


@cache
def population(name: str) -> pd.DataFrame:
    """COMPAS's rows drawn with replacement, or generated rows with groups that differ in x."""
    if name == "COMPAS":
        data = pf.datasets.load("compas").sample(_POPULATION, replace=True, random_state=0)
        race = data.race.astype(str).replace(["Asian", "Native American"], "Other")
        return data.assign(y=(data.two_year_recid == "Yes").astype(int), four=pd.Categorical(race))
    rng, n = np.random.default_rng(0), _POPULATION
    two, four = rng.random(n) < 0.35, rng.choice(4, n, p=[0.55, 0.3, 0.1, 0.05])
    x = rng.normal(size=(n, 20))
    x[:, 0] += two + 0.5 * (four == 1)
    x[:, 1] += 0.6 * (four == 3) - 0.4 * (four == 2) - 0.4 * two
    x[:, 2] = np.exp(x[:, 2] / 2 + 0.2 * two)
    level = np.digitize(rng.normal(0.3 * two), [-0.3, 0.9])
    log_odds = x[:, :4] @ [1.0, 0.7, 0.6, 0.0] + 0.4 * level + 0.3 * two - 1.8
    return pd.DataFrame(x, columns=[f"x{j}" for j in range(1, 21)]).assign(
        y=(rng.random(n) < expit(log_odds)).astype(int),
        two=two,
        four=pd.Categorical(four),
        level=pd.Categorical(level),
    )


@dataclass(frozen=True)
class Cell:
    """A population, the size of its samples, and the arguments of the fit."""

    data: str
    n: int
    sensitive: str
    r: float
    options: dict[str, Any] = field(default_factory=dict)

    def fit(self, rows: pd.DataFrame, **more: Any) -> pf.Results:
        """The model, on some rows."""
        options = {"sensitive": self.sensitive, "r": self.r, "positive": 1} | self.options | more
        return pf.rate_logit(_FORMULAS[self.data], rows, **options)

    def sample(self, seed: int) -> pd.DataFrame:
        """One replication's rows."""
        rows = population(self.data)
        return rows.iloc[np.random.default_rng(1000 + seed).integers(len(rows), size=self.n)]

    def true_gap(self, res: pf.Results) -> float:
        """The gap of a fit's decisions in the population."""
        rows, definition = population(self.data), self.options.get("definition")
        selected = res.predict(rows, type="class").astype(int)
        parts = [rows.y == 0, rows.y == 1] if definition == "equalised-odds" else [rows.y >= 0]
        groups = rows[self.sensitive]
        rates = [selected[at].groupby(groups[at], observed=True).mean() for at in parts]
        gap = max(part.max() - part.min() for part in rates)
        return gap / rates[0].max() if definition == "impact-ratio" else gap


CELLS = {
    "Two groups, 500 rows": Cell("generated", 500, "two", 0.15),
    "Two groups, 5,000 rows": Cell("generated", 5000, "two", 0.05),
    "The bound barely binds": Cell("generated", 2000, "two", 0.3),
    "22 columns, 1,000 rows": Cell("wide", 1000, "two", 0.12),
    "Four groups": Cell("generated", 4000, "four", 0.12),
    "Ratio at a fixed rate": Cell(
        "generated", 2000, "two", 0.2, {"definition": "impact-ratio", "rate": 0.4}
    ),
    "Equalised odds": Cell("generated", 3000, "two", 0.1, {"definition": "equalised-odds"}),
    "Aware": Cell("generated", 2000, "two", 0.08, {"aware": True}),
    "COMPAS, four groups": Cell("COMPAS", 4000, "four", 0.12),
}


def intervals(cell: Cell, replications: int) -> tuple[list[float], bool]:
    """The shares of 95% intervals that hold the true coefficients and the true gap."""
    truth, coefficients, gaps = cell.fit(population(cell.data)).params, [], []
    for seed in range(replications):
        res = cell.fit(cell.sample(seed))
        low, high = res.conf_int().to_numpy().T
        coefficients.append((low <= truth) & (truth <= high))
        low, high = res.fairness.conf_int()
        gaps.append(low <= cell.true_gap(res) <= high)
    covered, gap = np.mean(coefficients, axis=0), float(np.mean(gaps))
    return [covered.mean(), covered.min(), gap], min(covered.min(), gap) >= 0.9


def confidence(cell: Cell, replications: int) -> tuple[list[float], bool]:
    """With confidence=0.95, the shares of samples whose fit's true gap is over r, or is refused."""
    gaps = np.full(replications, np.nan)
    for seed in range(replications):
        with suppress(pf.InfeasibleError):
            gaps[seed] = cell.true_gap(cell.fit(cell.sample(seed), confidence=0.95))
    over = float(np.mean(gaps > cell.r))
    return [over, float(np.isnan(gaps).mean())], over <= 0.07


STUDIES = {
    "intervals": (intervals, ["Coefficients, mean", "Coefficients, lowest", "Gap"]),
    "confidence": (confidence, ["Gap over r", "Refused"]),
}


def main() -> int:
    """Print the table. Fail if an interval covers under 90%, or over 7% of true gaps pass r."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--replications", type=int, default=100)
    parser.add_argument("--cell", action="append", choices=CELLS, help="by default, all")
    options, failed = parser.parse_args(), False
    study, titles = STUDIES[options.study]
    warnings.simplefilter("ignore", pf.FairModelWarning)
    print_header("Cell", "r", *titles)
    for name in options.cell or CELLS:
        shares, is_met = study(CELLS[name], options.replications)
        print_row(name, CELLS[name].r, *(f"{share:.0%}" for share in shares))
        failed |= not is_met
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
