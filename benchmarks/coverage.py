"""Coverage of 95% intervals, the size of 5% tests, and what ``confidence=0.95`` delivers.

    python benchmarks/coverage.py [--part main harder definitions confidence] [--cells REGEX]
                                  [--replications 1000] [--store FOLDER]

The targets come from a fit to a million rows, or are exactly 0. The exit status is 1 if a figure
misses its target by more than chance explains.
"""

import argparse
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from coverage_cells import PROMISE, Cell, tables
from scipy.special import ndtri

from pyfairml.core.types import Array

WIDEST = 1.5
#: What gives a cell's figures, their titles, and the cells.
Table = tuple[Callable[..., list[str]], list[str], Iterable[Any]]


class Verdicts:
    """Marks figures that are outside their targets, and counts those that chance cannot explain."""

    def __init__(self, replications: int) -> None:
        self.replications, self.misses = replications, 0

    def rate(self, value: float, low: float = 0.0, high: float = 1.0) -> str:
        """A rate as a percentage: † if it is outside, ‡ if by over two simulation errors."""
        limit = low if value < low else high
        gap = max(low - value, value - high) - 1e-12
        clear = gap > 2 * np.sqrt(limit * (1 - limit) / self.replications)
        self.misses += clear
        return f"{100 * value:.1f}{'‡' if clear else '†' if gap > 0 else ''}"

    def span(self, values: Array, low: float, high: float) -> str:
        return f"{self.rate(values.min(), low, high)}–{self.rate(values.max(), low, high)}"

    def width(self, ratio: float) -> str:
        self.misses += ratio > WIDEST
        return f"{ratio:.2f}{'‡' if ratio > WIDEST else ''}"


def coefficients(cell: Cell, found: dict[str, Array], verdicts: Verdicts) -> list[str]:
    """Coverage, the mean and the median width over that of the true spread, and size."""
    truth = found["truth"]
    kinds = np.repeat(np.array(list("issxxxx"))[-len(truth) :], truth.shape[1])
    truth, sensitive = truth.ravel(), kinds == "s"
    null = sensitive & (truth == 0)
    low, high = np.moveaxis(found["intervals"], 2, 0)
    covered = ((low <= truth) & (truth <= high)).mean(axis=0)
    widths, sizes = [], []
    if cell.situation == "binding hard":
        ratios = ((high - low) / (2 * ndtri(0.975) * found["estimates"].std(axis=0)))[:, sensitive]
        widths = [ratios.mean(axis=0).max(), np.median(ratios, axis=0).max()]
    if null.any():
        sizes.append((found["pvalues"][:, null] < 0.05).mean(axis=0).max())
    if null[sensitive].all():
        sizes.append((found["joint"] < 0.05).mean())
    return [
        verdicts.span(covered[kinds == "x"], 0.93, 0.97),
        verdicts.span(covered[sensitive], 0.92, 1.0),
        ", ".join(map(verdicts.width, widths)),
        ", ".join(verdicts.rate(size, high=0.07) for size in sizes),
        _held(found["unfairness"], verdicts) if "unfairness" in found else "",
    ]


def confidence(cell: Cell, found: dict[str, Array], verdicts: Verdicts) -> list[str]:
    """How often the population's unfairness exceeds r, and how often its intervals hold it."""
    return [
        verdicts.rate(np.mean(found["unfairness"][:, 1] > PROMISE)),
        verdicts.rate(np.mean(found["tightened"] > PROMISE), high=0.07),
        _held(found["unfairness"], verdicts),
        _held(found["held_out"], verdicts),
    ]


def _held(triples: Array, verdicts: Verdicts) -> str:
    low, value, high = triples.T
    return verdicts.rate(np.mean((low <= value) & (value <= high)), 0.92)


def arguments(doc: str, example: str) -> argparse.ArgumentParser:
    """The options that every coverage benchmark takes."""
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--cells", default="", help=f"a regular expression, such as {example!r}")
    parser.add_argument(
        "--store", type=Path, help="keep and resume from results here; empty it if the code changes"
    )
    return parser


def print_tables(wanted: Iterable[Table], options: argparse.Namespace) -> int:
    """Run and print the cells that the options choose, and give the exit status."""
    if options.store:
        options.store.mkdir(parents=True, exist_ok=True)
    verdicts = Verdicts(options.replications)
    for line, titles, cells in wanted:
        columns = ["Model", "Bound", "n", *titles]
        print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
        for cell in cells:
            if re.search(options.cells, cell.label):
                found = cell.run(options.replications, options.store)
                lost = options.replications - len(found.get("number", range(options.replications)))
                label = cell.label + (f" ({lost} refused)" if lost else "")
                print(f"| {' | '.join([label, *line(cell, found, verdicts)])} |", flush=True)
    print("\n† outside the target; ‡ by more than two simulation errors, or too wide")
    return int(verdicts.misses > 0)


def main() -> int:
    parts, parser = tables(), arguments(__doc__, "cox.*300$")
    parser.add_argument("--part", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    usual = coefficients, ["Predictors", "Sensitive", "Width", "Size", "Unfairness"]
    promised = confidence, ["Over r", "With `confidence`", "Interval", "On new rows"]
    wanted = [
        (*(promised if part == "confidence" else usual), parts[part]) for part in options.part
    ]
    return print_tables(wanted, options)


if __name__ == "__main__":
    sys.exit(main())
