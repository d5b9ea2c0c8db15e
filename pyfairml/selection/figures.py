"""The tables of a cross-validation, pooled from the sums of its folds."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.evaluation.groups import ALL, FEWEST_SHOWN
from pyfairml.evaluation.losses import Sums, disparities, losses, ratios
from pyfairml.evaluation.profile import with_components
from pyfairml.responses import Response
from pyfairml.rows.rows import add
from pyfairml.selection.folds import Fold


def tables(
    response: Response, index: pd.Index, folds: Mapping[tuple[int, int], Fold], min_size: int
) -> dict[str, pd.DataFrame]:
    """The figures by candidate, by run and by fold, given the folds by their run and number."""

    def table(some: Sequence[Fold], runs: int = 1) -> pd.DataFrame:
        rows, components = [], []
        for at in range(len(index)):
            used = [fold for fold in some if fold.sums[at]]
            sums: Sums = reduce(add, (fold.sums[at] for fold in used), {})
            row = {"n_folds": len(used), "n_test": sum(fold.n_test for fold in used)}
            row |= {"n_unseen": sum(fold.n_unseen for fold in some)} | losses(response, sums)
            row |= _unfairness([fold.sums[at] for fold in used], runs)
            row |= {name: value for (name, *_), value in ratios(sums, "mean").items()}
            rows.append(row | disparities(sums, runs * max(min_size, FEWEST_SHOWN)))
            components.append({name: v for (name, *_), v in ratios(sums, "component").items()})
        found = pd.DataFrame(rows, index, list(max(rows, key=len)))
        return with_components(found, pd.DataFrame(components, index))

    runs = {run: [folds[key] for key in folds if key[0] == run] for run, _ in folds}
    overall = table(list(folds.values()), len(runs))

    def stacked(parts: dict[Any, pd.DataFrame], names: list[str]) -> pd.DataFrame:
        order = np.arange(len(parts) * len(index)).reshape(len(parts), -1).T.ravel()
        found = pd.concat(parts, names=names).iloc[order].reindex(columns=overall.columns)
        return found.reorder_levels([*index.names, *names])

    by_run = stacked({run: table(own) for run, own in runs.items()}, ["run"])
    by_fold = stacked({key: table([fold]) for key, fold in folds.items()}, ["run", "fold"])
    by_fold["unfairness"] = by_fold.pop("fold_unfairness")
    by_fold.insert(0, "n_train", [fold.n_train for fold in folds.values()] * len(index))
    return {
        "candidate": overall.drop(columns="fold_unfairness"),
        "run": by_run.drop(columns="fold_unfairness"),
        "fold": by_fold.drop(columns=["n_folds", "unfairness_se"]),
    }


def _unfairness(folds: Sequence[Sums], runs: int) -> dict[str, Any]:
    """The pooled unfairness, and its standard error by the jackknife over the folds.

    A share of a gain that cannot be told from no gain may be any number, and so has no value.
    """
    parts = [own for sums in folds if (own := {k: sums[k] for k in sums if k[0] == "unfairness"})]
    total: Sums = reduce(add, parts, {})
    value, error, count = _value(total), np.nan, len(parts)
    if count > 1:
        others = [_value({key: total[key] - own.get(key, 0) for key in total}) for own in parts]
        error = float(np.sqrt(runs * (count - 1) * np.var(others)))
        below = [sum(values[1] for values in own.values()) for own in parts]
        if value and sum(below) < 2 * np.sqrt(runs * count) * np.std(below, ddof=1):
            error = np.inf
        if abs(value) > 1 and not value >= 2 * error:
            value = np.nan
    return {"unfairness": np.maximum(value, 0.0), "unfairness_se": error}


def _value(sums: Sums) -> float:
    """The sum, over the parts of a definition, of the largest ratio in each."""
    largest: dict[str, float] = {}
    for (part, key, _), value in ratios(sums, "unfairness").items():
        value = value if sums["unfairness", part, key, ALL][0] else 0.0
        largest[part] = np.fmax(largest.get(part, np.nan), value)
    return float(sum(largest.values())) if largest else np.nan
