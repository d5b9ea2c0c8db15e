"""Coverage of 95% intervals, the size of 5% tests, and what ``confidence=0.95`` delivers.

    python -m benchmarks.coverage [--cells REGEX] [--replications 1000] [--store FOLDER]

It prints a line for each cell, and then the worst case of each model. A target is exactly 0, or
comes from a fit to 300 times as many rows, less any that the sample's fit would set aside as
wild. The exit status is 1 if a figure misses its aim by more
than chance explains.
"""

import argparse
import re
import sys
import warnings
import zlib
from collections import defaultdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

import pyfairml as pf
from benchmarks.coverage_cases import CONFIDENCE, HARD, SITUATIONS, Cell, cells
from benchmarks.measure import print_header, print_row
from pyfairml.core.types import Array

#: The least and the most that each figure may be. All but the width are shares.
AIMS = {
    "Predictors": (0.93, 1.0),
    "Sensitive": (0.92, 1.0),
    "Unfairness": (0.92, 1.0),
    "Size": (0.0, 0.07),
    "Over r": (0.0, 0.07),
    "Width": (0.0, 1.5),
}
_TINY_BOUND = 0.001
_BATCH = 50


class Simulation:
    """The replications of one cell. Each has its own seed, so a run may stop and resume."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell

    def _fit(self, table: pd.DataFrame, bound: float, **more: Any) -> pf.Results:
        return getattr(pf, self.cell.model)(data=table, **self.cell.call(bound), **more)

    def target(self) -> dict[str, Array]:
        """The bound, and the coefficients of the population's fair model with their roles."""
        cell, share = self.cell, SITUATIONS[self.cell.situation][1]
        table, bound = cell.draw(300 * cell.n, np.random.default_rng(0)), _TINY_BOUND
        if share is not None:
            most = self._fit(table, 1e9 if cell.twist == "max_abs_cov" else 1).fairness.value
            least = self._fit(table, 0).fairness.value if "eo-" in cell.twist else 0.0
            bound = min(least + share * (most - least), 0.99)
        found = self._fit(table, 0 if share is None else bound).tidy(inference=False)
        is_zero = found["term"].str[:2].isin([f"s{j + 1}" for j in np.flatnonzero(cell.alpha == 0)])
        truth, roles = found["estimate"].mask(is_zero, 0.0), found["role"].to_numpy(str)
        return {"bound": np.array(bound), "truth": truth.to_numpy(), "roles": roles}

    @cached_property
    def _population(self) -> Any:
        """Rows that stand for the population, encoded once."""
        table = self.cell.draw(100 * self.cell.n, np.random.default_rng(1))
        return self._fit(table, 1)._model.sample.rows

    def _in_population(self, res: pf.Results) -> tuple[Any, Any]:
        """A fit's bare model, and the population less the rows that the fit would call wild."""
        model = res._model
        bare = model.estimator.as_fitted(model.fit, model.sample.rows)[0]
        return bare, model.fit.set_aside.usable(self._population)

    def _unfairness(self, res: pf.Results) -> float:
        bare, rows = self._in_population(res)
        return bare.unfairness(res._model.fit, rows).value

    def record(self, bound: float, truth: Array, number: int) -> dict[str, Any]:
        """One replication, with estimates and limits less their targets; empty if infeasible."""
        cell = self.cell
        table = cell.draw(cell.n, np.random.default_rng([zlib.crc32(cell.label.encode()), number]))
        try:
            if cell.situation == CONFIDENCE:
                return {"over": self._unfairness(self._fit(table, bound, confidence=0.95)) > bound}
            res = self._fit(table, bound)
        except pf.InfeasibleError:
            return {}
        found = {"table": res.tidy()[["estimate", "conf_low", "conf_high", "p_value"]].to_numpy()}
        bare, rows = self._in_population(res)
        if rows.layout.n_rows < self._population.layout.n_rows:
            truth = bare.fit(rows).params.values.T.ravel() * (truth != 0)
        found["table"][:, :3] -= truth[:, None]
        if not cell.alpha.any():
            found["joint"] = res.wald_test_terms().table["pvalue"].iloc[-1]
        if cell.n < 1000:
            low, high = res.fairness.conf_int()
            found["held"] = low <= self._unfairness(res) <= high
        return found

    def run(self, count: int, store: Path | None) -> dict[str, Array]:
        """The target, and the stacked records of at least ``count`` replications."""
        file = store and store / (re.sub(r"\W+", "-", self.cell.label) + ".npz")
        known = dict(np.load(file)) if file and file.exists() else self.target()
        while (done := int(known.get("done", 0))) < count:
            numbers = range(done, min(done + _BATCH, count))
            record = partial(self.record, float(known["bound"]), known["truth"])
            records = list(filter(None, map(record, numbers)))
            for key in records[0] if records else ():
                known[key] = np.array([*known.get(key, ()), *(each[key] for each in records)])
            known["done"] = np.array(numbers.stop)
            if file:
                np.savez(file.with_suffix(".part.npz"), allow_pickle=False, **known)
                file.with_suffix(".part.npz").replace(file)
        return known


def figures(cell: Cell, found: dict[str, Array]) -> dict[str, float]:
    """Each figure of ``AIMS`` that the cell has, for its worst coefficient. A dash is no miss."""
    if cell.situation == CONFIDENCE:
        return {"Over r": found["over"].mean()}
    truth, sensitive = found["truth"], found["roles"] == "sensitive"
    estimates, low, high, pvalues = np.moveaxis(found["table"], 2, 0)
    covered = ((low <= 0) & (high >= 0)).sum(axis=0) / np.isfinite(low).sum(axis=0)
    result = {"Predictors": covered[found["roles"] == "predictor"].min()}
    if sensitive.any():
        result["Sensitive"] = covered[sensitive].min()
    if "held" in found:
        result["Unfairness"] = found["held"].mean()
    if (truth == 0).any():
        tests = np.column_stack([pvalues[:, truth == 0], found.get("joint", pvalues[:, :0])])
        result["Size"] = (tests < 0.05).mean(axis=0).max()
    if cell.situation == HARD and cell.twist != "wild":
        widths = np.nanmedian(high - low, axis=0) / (2 * ndtri(0.975) * estimates.std(axis=0))
        result["Width"] = widths[found["roles"] != "intercept"].max()
    return result


def shown(name: str, value: float, count: int) -> str:
    """A figure, with † if it misses its aim, or ‡ if it does so by over two simulation errors."""
    aim = np.clip(value, *AIMS[name])
    error = aim / np.sqrt(2 * count) if name == "Width" else np.sqrt(aim * (1 - aim) / count)
    mark = "‡" if abs(value - aim) > 2 * error else "†" if abs(value - aim) > 1e-12 else ""
    return (f"{value:.2f}" if name == "Width" else f"{100 * value:.1f}") + mark


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cells", default="", help="a regular expression, such as 'cox.*hard'")
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument(
        "--store", type=Path, help="keep and resume from results here; empty it if the code changes"
    )
    options, missed = parser.parse_args(), False
    warnings.simplefilter("ignore", pf.FairModelWarning)
    if options.store:
        options.store.mkdir(parents=True, exist_ok=True)
    by_model = defaultdict(list)
    print_header("Model", "Bound", "n", "Replications", *AIMS)
    for cell in (cell for cell in cells() if re.search(options.cells, cell.label)):
        found = Simulation(cell).run(options.replications, options.store)
        values, count = figures(cell, found), len(found.get("table", found.get("over")))
        line = [shown(name, values[name], count) if name in values else "" for name in AIMS]
        print_row(cell.label, count, *line)
        by_model[cell.model].append((values, count))
        missed |= "‡" in "".join(line)
    print_header("Model", "Cells", *AIMS)
    for model, results in by_model.items():
        line = []
        for name, (least, _) in AIMS.items():
            pairs = [(values[name], count) for values, count in results if name in values]
            line.append(shown(name, *(min if least else max)(pairs)) if pairs else "")
        print_row(model, len(results), *line)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
