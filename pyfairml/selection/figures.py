"""The tables of a cross-validation, pooled from the outcomes of its folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.evaluation.losses import Sums, disparities, losses, pool, ratios
from pyfairml.evaluation.profile import with_components
from pyfairml.responses import Response
from pyfairml.selection.folds import Fold, Trial
from pyfairml.selection.splits import Split


@dataclass(frozen=True, eq=False)
class Figures:
    """Each candidate's figures for a fold, a run or all folds. A table is made when first read."""

    response: Response
    index: pd.Index
    splits: Sequence[Split]
    folds: Sequence[Fold]
    min_size: int

    @cached_property
    def trials(self) -> list[Trial]:
        """Every result that there is."""
        return [one for fold in self.folds for one in fold.trials if isinstance(one, Trial)]

    @property
    def n_runs(self) -> int:
        """How many times the rows were divided."""
        return self.splits[-1].run + 1

    @property
    def n_usable(self) -> int:
        """The number of folds in which any candidate has a result."""
        return sum(any(isinstance(one, Trial) for one in fold.trials) for fold in self.folds)

    @cached_property
    def overall(self) -> pd.DataFrame:
        """One row for each candidate."""
        return self._table([self.folds], self.n_runs).set_axis(self.index)

    @property
    def is_noise(self) -> pd.Series:
        """Whether each candidate's unfairness fails to lie two standard errors above 0."""
        return ~(self.overall["unfairness"] >= 2 * self.overall["unfairness_se"])

    @cached_property
    def by_run(self) -> pd.DataFrame:
        """One row for each candidate and run."""
        size = len(self.folds) // self.n_runs
        runs = [self.folds[k * size : (k + 1) * size] for k in range(self.n_runs)]
        return self._table(runs).set_axis(self._within(run=range(self.n_runs)))

    @cached_property
    def by_fold(self) -> pd.DataFrame:
        """One row for each candidate and fold, with the unfairness of that fold's rows alone."""
        table = self._table([[fold] for fold in self.folds])
        table = table.drop(columns=["n_folds", "unfairness_se"])
        table.insert(0, "n_train", [fold.n_train for fold in self.folds] * len(self.index))
        each = [fold.trials[at] for at in range(len(self.index)) for fold in self.folds]
        table["unfairness"] = [t.fairness.value if isinstance(t, Trial) else np.nan for t in each]
        runs, folds = zip(*((split.run, split.fold) for split in self.splits), strict=True)
        return table.set_axis(self._within(run=runs, fold=folds))

    def pooled(self, at: int) -> Sums:
        """One candidate's sums over all folds."""
        return pool(_parts(at, self.folds), self.n_runs)

    def _within(self, **levels: Sequence[int]) -> pd.MultiIndex:
        count = len(next(iter(levels.values())))
        frame = self.index.repeat(count).to_frame(index=False)
        tiled = {name: np.tile(values, len(self.index)) for name, values in levels.items()}
        return pd.MultiIndex.from_frame(frame.assign(**tiled))

    def _table(self, sets: Sequence[Sequence[Fold]], runs: int = 1) -> pd.DataFrame:
        rows, components = [], []
        for at, folds in ((at, folds) for at in range(len(self.index)) for folds in sets):
            parts = _parts(at, folds)
            sums = pool(parts, runs)
            row: dict[str, Any] = {
                "n_folds": len(parts),
                "n_test": sum(f.n_test for f in folds if isinstance(f.trials[at], Trial)),
                "n_unseen": sum(fold.n_unseen for fold in folds),
            }
            row |= losses(self.response, sums) | _unfairness(parts, runs)
            rows.append(row | disparities(sums, self.min_size))
            components.append({name: v for (name,), v in ratios(sums, "component").items()})
        table = pd.DataFrame(rows)
        table = table[list(dict.fromkeys([*max(rows, key=len), *table]))]
        return with_components(table, pd.DataFrame(components))


def _parts(at: int, folds: Sequence[Fold]) -> list[tuple[Sums, float]]:
    return [(one.sums, fold.scale) for fold in folds if isinstance(one := fold.trials[at], Trial)]


def _unfairness(parts: Sequence[tuple[Sums, float]], runs: int) -> dict[str, Any]:
    """The pooled unfairness, and its standard error by the jackknife over the folds.

    A share of a gain that cannot be told from no gain may be any number, and so has no value.
    """
    own = [({k: v for k, v in sums.items() if k[0] == "unfairness"}, w) for sums, w in parts]
    own = [part for part in own if part[0]]
    total, count = pool(own), len(own)
    value, error = _value(total), np.nan
    if count > 1:
        others = [_value(pool([(total, 1.0), (sums, -scale)])) for sums, scale in own]
        error = float(np.sqrt(runs * (count - 1) * np.var(others)))
        below = [scale * sum(values[1] for values in sums.values()) for sums, scale in own]
        if value and sum(below) < 2 * np.sqrt(runs * count) * np.std(below, ddof=1):
            error = np.inf
    if count > 1 and abs(value) > 1 and not value >= 2 * error:
        value = np.nan
    return {"unfairness": np.maximum(value, 0.0), "unfairness_se": error}


def _value(sums: Sums) -> float:
    """The sum, over the parts of a definition, of the largest ratio in each."""
    largest: dict[int, float] = {}
    for (part, key), value in ratios(sums, "unfairness").items():
        value = value if abs(sums["unfairness", part, key][0]) > 0 else 0.0
        largest[part] = np.fmax(largest.get(part, np.nan), value)
    return float(sum(largest.values())) if largest else np.nan
