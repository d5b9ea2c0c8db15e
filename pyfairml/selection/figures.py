"""The tables of a cross-validation, from the outcomes of its folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, repeat
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.design.design import Design
from pyfairml.evaluation.losses import finish, pool, ratio, weighted
from pyfairml.selection.fold import Fold, Measured
from pyfairml.selection.splits import Split


@dataclass(frozen=True, eq=False)
class Figures:
    """Each candidate's figures for a fold, a run or all folds. A table is made when first read.

    Losses pool the test rows of the folds. Unfairness is the mean of theirs, by their weight.
    """

    design: Design
    index: pd.Index
    splits: Sequence[Split]
    folds: Sequence[Fold]

    @cached_property
    def measured(self) -> list[Measured]:
        """Every result that there is."""
        return [m for fold in self.folds for m in fold.outcomes if isinstance(m, Measured)]

    @cached_property
    def loss_names(self) -> list[str]:
        """The losses that this response has."""
        return list(finish(self.design, pool((m.sums for m in self.measured), repeat(1.0))))

    @cached_property
    def overall(self) -> pd.DataFrame:
        """One row for each candidate."""
        return self._table([self.folds]).set_axis(self.index)

    @cached_property
    def by_run(self) -> pd.DataFrame:
        """One row for each candidate and run."""
        pairs = groupby(zip(self.splits, self.folds, strict=True), lambda pair: pair[0].run)
        runs = {run: [fold for _, fold in group] for run, group in pairs}
        return self._table(list(runs.values())).set_axis(self._within(run=list(runs)))

    @cached_property
    def by_fold(self) -> pd.DataFrame:
        """One row for each candidate and fold."""
        table = self._table([[fold] for fold in self.folds]).drop(columns="n_folds")
        table.insert(0, "n_train", [fold.n_train for fold in self.folds] * len(self.index))
        runs, folds = zip(*((split.run, split.fold) for split in self.splits), strict=True)
        return table.set_axis(self._within(run=runs, fold=folds))

    @property
    def n_usable(self) -> int:
        """The number of folds in which any candidate has a result."""
        return sum(any(isinstance(m, Measured) for m in fold.outcomes) for fold in self.folds)

    def _within(self, **levels: Sequence[int]) -> pd.MultiIndex:
        count = len(next(iter(levels.values())))
        frame = self.index.repeat(count).to_frame(index=False)
        tiled = {name: np.tile(values, len(self.index)) for name, values in levels.items()}
        return pd.MultiIndex.from_frame(frame.assign(**tiled))

    def _table(self, parts: Sequence[Sequence[Fold]]) -> pd.DataFrame:
        rows = [self._row(at, folds) for at in range(len(self.index)) for folds in parts]
        table = pd.DataFrame(rows)
        first = ["n_folds", "n_test", "n_unseen", *self.loss_names, "unfairness"]
        return table.reindex(columns=[*first, *table.columns.difference(first, sort=False)])

    def _row(self, at: int, folds: Sequence[Fold]) -> dict[str, Any]:
        found = [(fold, m) for fold in folds if isinstance(m := fold.outcomes[at], Measured)]
        row: dict[str, Any] = {
            "n_folds": len(found),
            "n_test": sum(fold.n_test for fold, _ in found),
            "n_unseen": sum(fold.n_unseen for fold in folds),
        }
        if not found:
            return row
        row |= finish(self.design, pool((m.sums for _, m in found), (f.scale for f, _ in found)))
        means: dict[str, Any] = {}
        for fold, m in found:
            own = {"unfairness": m.fairness.value, "train_unfairness": m.trained.value}
            own |= m.dependence
            for name, value in m.fairness.components.items():
                # A component may be named after one of the user's columns.
                own[f"{name} (component)" if name in own or name in row else name] = value
            for name, value in own.items():
                means[name] = means.get(name, 0.0) + weighted(value, fold.weight)
        return row | {name: ratio(pair) for name, pair in means.items()}
