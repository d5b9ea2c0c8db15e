"""Coverage of 95% intervals, the size of 5% tests, and what ``confidence=0.95`` delivers.

    python benchmarks/coverage.py [--part main twists definitions confidence] [--replications 1000]

The targets come from a fit to a million rows, or are exactly 0. The exit status is 1 if a figure
misses its target by more than chance explains.
"""

import argparse
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from coverage_cases import Population, large_sample
from scipy.stats import chi2, norm

from pyfairml.core.errors import InfeasibleError
from pyfairml.core.types import Array
from pyfairml.families import FAMILIES
from pyfairml.inference.confidence import Confident
from pyfairml.inference.sandwich import sandwich
from pyfairml.inference.unfairness import unfairness_error

#: Each situation's α, and its r as a share of the unfairness of the population's unbounded model.
SITUATIONS = {
    "slack": ((0.5, 0.7), 1.5),
    "just binding": ((0.5, 0.7), 0.97),
    "binding hard": ((0.5, 0.7), 0.1),
    "α = 0": ((0.0, 0.0), None),
    "one α = 0": ((0.6, 0.0), 0.1),
}
TINY_BOUND = 0.001
SIZES = (300, 3000)


@dataclass(frozen=True)
class Cell:
    """One line of a table."""

    family: str
    situation: str
    n: int
    twist: str = ""
    definition: str = "sp-komiyama"

    @property
    def population(self) -> Population:
        return Population(self.family, self.twist, SITUATIONS[self.situation][0])

    @property
    def label(self) -> str:
        extra = self.twist or ("" if self.definition == "sp-komiyama" else self.definition)
        return f"{', '.join(filter(None, [self.family, extra]))} | {self.situation} | {self.n:,}"

    def samples(self, count: int) -> Iterator:
        rng = np.random.default_rng(zlib.crc32(self.label.encode()))
        return (self.population.draw(self.n, rng) for _ in range(count))


@cache
def target(population: Population, definition: str, share: float | None) -> tuple[float, Array]:
    """The bound, and the coefficients of the population's fair model."""
    rows, r = large_sample(population), TINY_BOUND
    if share is not None:
        unbounded = population.estimator(definition, 1.0).fit(rows).fairness.value
        floor = population.estimator(definition, 0.0).fit(rows) if "eo" in definition else None
        least = 0.0 if floor is None else floor.fairness.value
        r = min(least + share * (unbounded - least), 0.99)
    params = population.estimator(definition, r).fit(rows).params
    values = params.values.copy()
    values[np.isin(params.at, 1 + np.flatnonzero(np.array(population.alpha) == 0))] = 0
    return r, values


class Verdicts:
    """Marks figures that are outside their targets, and counts those that chance cannot explain."""

    def __init__(self, replications: int) -> None:
        self.replications, self.misses = replications, 0

    def rate(self, value: float, low: float = 0.0, high: float = 1.0) -> str:
        """A rate as a percentage: * if it is outside, ** if by over two simulation errors."""
        gap = max(low - value, value - high) - 1e-12
        clear = gap > 2 * np.sqrt(value * (1 - value) / self.replications)
        self.misses += clear
        return f"{100 * value:.1f}{'*' * (int(gap > 0) + int(clear))}"

    def span(self, values: Array, low: float, high: float) -> str:
        return f"{self.rate(values.min(), low)}–{self.rate(values.max(), high=high)}"


def coefficients(cell: Cell, verdicts: Verdicts) -> str:
    """The line of one cell."""
    population = cell.population
    r, truth = target(population, cell.definition, SITUATIONS[cell.situation][1])
    estimator, n_outputs = population.estimator(cell.definition, r), truth.shape[1]
    kinds = np.repeat(np.array(list("issxxxx"))[-len(truth) :], n_outputs)
    truth, sensitive = truth.ravel(), kinds == "s"
    null = truth[sensitive] == 0
    estimates, intervals, rejected, jointly, held = [], [], [], [], []
    for rows in cell.samples(verdicts.replications):
        try:
            fit = estimator.fit(rows)
        except InfeasibleError:
            continue
        found = sandwich(estimator, fit, rows)
        estimates.append(found.params)
        intervals.append(found.conf_int(0.05))
        rejected.append(found.pvalues()[sensitive][null] < 0.05)
        if null.all():
            alpha = found.params[sensitive]
            statistic = alpha @ np.linalg.pinv(found.null_cov, 1e-9, hermitian=True) @ alpha
            jointly.append(chi2.sf(statistic, 2 * fit.family.n_free(n_outputs)) < 0.05)
        if cell.definition.startswith("sp") and not cell.twist:
            error = unfairness_error(estimator, fit, rows)
            value = population.parity(fit, cell.definition)
            held.append(error.limit(0.025) <= value <= error.limit(0.975))
    low, high = np.moveaxis(intervals, 2, 0)
    covered = ((low <= truth) & (truth <= high)).mean(axis=0)
    width = size = ""
    if cell.situation == "binding hard":
        spread = 2 * norm.ppf(0.975) * np.std(estimates, axis=0)
        ratio = ((high - low).mean(axis=0) / spread)[sensitive].max()
        verdicts.misses += ratio > 1.5
        width = f"{ratio:.2f}{'**' * int(ratio > 1.5)}"
    if null.any():
        size = verdicts.rate(np.mean(rejected, axis=0).max(), high=0.07)
        size += f", {verdicts.rate(np.mean(jointly), high=0.07)}" if jointly else ""
    lost = verdicts.replications - len(estimates)
    figures = [
        cell.label + (f" ({lost} infeasible)" if lost else ""),
        verdicts.span(covered[kinds == "x"], 0.93, 0.97),
        verdicts.span(covered[sensitive], 0.92, 1.0),
        width,
        size,
        f"{100 * np.mean(held):.1f}" if held else "",
    ]
    return " | ".join(figures)


def confidence(cell: Cell, verdicts: Verdicts) -> str:
    """How often the population's unfairness exceeds r = 0.1, without and with confidence=0.95."""
    population, exceeded, refused = cell.population, [], 0
    plain = population.estimator(cell.definition, 0.1)
    for rows in cell.samples(verdicts.replications):
        fit = plain.fit(rows)
        try:
            fits = fit, Confident.of(plain, 0.95).fit(rows, fit)
        except InfeasibleError:
            refused += 1
            continue
        exceeded.append([population.parity(each, cell.definition) > 0.1 for each in fits])
    without, tightened = np.mean(exceeded, axis=0)
    return f"{cell.label} | {100 * without:.1f} | {verdicts.rate(tightened, high=0.07)} | {refused}"


def cells(part: str) -> list[Cell]:
    """The cells of one table."""
    bounds = ("just binding", "binding hard")
    if part == "main":
        return [Cell(f, s, n) for f in FAMILIES for s in SITUATIONS for n in SIZES]
    if part == "twists":
        pairs = [
            *(("gaussian", t) for t in ("skewed", "heteroskedastic", "clustered", "weighted")),
            ("binomial", "clustered"),
            ("poisson", "heteroskedastic"),
            ("cox", "skewed"),
        ]
        return [Cell(f, s, n, t) for f, t in pairs for s, n in zip(bounds, SIZES[::-1], strict=True)]
    if part == "definitions":
        pairs = [
            *(("gaussian", d) for d in ("eo-komiyama", "eo-conditional", "if-berk")),
            *(("binomial", d) for d in ("sp-variance", "if-berk")),
        ]
        return [Cell(f, s, SIZES[0], "", d) for f, d in pairs for s in bounds]
    found = [Cell(f, "binding hard", SIZES[0]) for f in FAMILIES]
    return [*found, *(Cell(f, "binding hard", SIZES[1]) for f in ("gaussian", "binomial"))]


def main() -> int:
    parts = ["main", "twists", "definitions", "confidence"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--part", nargs="+", choices=parts, default=parts)
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--only", default="", help="run the cells whose label holds this text")
    options = parser.parse_args()
    verdicts = Verdicts(options.replications)
    for part in options.part:
        line, columns = coefficients, ["Predictors", "Sensitive", "Width", "Size", "Unfairness"]
        if part == "confidence":
            line, columns = confidence, ["Over r", "With confidence=0.95", "Refused"]
        columns = ["Model", "Bound", "n", *columns]
        print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
        latest = None
        for cell in cells(part):
            if options.only in cell.label:
                if cell.population != latest:
                    large_sample.cache_clear()
                latest = cell.population
                print(f"| {line(cell, verdicts)} |", flush=True)
    print("\n* outside the target; ** by more than two simulation errors")
    return int(verdicts.misses > 0)


if __name__ == "__main__":
    sys.exit(main())
