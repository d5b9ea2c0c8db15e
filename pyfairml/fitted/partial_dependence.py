"""Partial dependence: the mean prediction when one predictor has the same value in every row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.types import Array
from pyfairml.design.sample import encode
from pyfairml.fitted.measured import rows_to_average
from pyfairml.fitted.model import FittedModel

_MOST_ROWS = 300
_GRID = 30
_FEW_VALUES = 12


@dataclass(frozen=True, eq=False)
class PartialDependence:
    """Predictions along one predictor.

    Attributes:
        grid: Its values.
        curves: Each row's predictions at those, (grid, rows, K).
        mean: Their weighted mean over the rows, (grid, K).
        deciles: Where the rows lie, if the predictor is an amount and not a set of levels.
    """

    grid: Any
    curves: Array
    mean: Array
    deciles: Array | None


def partial_dependence(model: FittedModel, names: list[str], data: Any) -> list[PartialDependence]:
    """Each named predictor's, on up to 300 rows, at an offset of 0 and an exposure of 1."""
    design, fit = replace(model.design, offset=None, exposure=None), model.fit
    if data is None:
        sample = model.require_sample("This plot", "Pass the rows as data=.")
    else:
        sample = rows_to_average(design, data, fit.needs_sensitive)
    sensitive = design.sensitive_variables if fit.needs_sensitive else ()
    chosen = np.random.default_rng(0).permutation(sample.rows.layout.n_rows)[:_MOST_ROWS]
    weights = sample.rows.collect(lambda block: block.weights)[chosen]
    table = sample.table([*design.predictor_variables, *sensitive]).iloc[chosen]
    factors = design.factors_of(design.predictors)
    coded = {name for f in factors if f.levels is not None for name in f.variables}

    def along(name: str) -> PartialDependence:
        column, grid = table[name], table[name].drop_duplicates().sort_values()
        is_amount = design.types[name].kind == "number" and name not in coded and len(grid) > 2
        if is_amount and len(grid) > _FEW_VALUES:
            low, high = column.quantile([0.02, 0.98])
            grid = pd.Series(np.linspace(low, high, _GRID))
        elif len(grid) > _GRID:
            grid = grid[grid.isin(column.value_counts().index[:_GRID])]
        stacked = table.iloc[np.tile(np.arange(len(table)), len(grid))].reset_index(drop=True)
        stacked[name] = grid.repeat(len(table)).reset_index(drop=True)
        rows = encode(design, stacked, response=False, sensitive=fit.needs_sensitive).rows
        curves = rows.collect(lambda block: fit.family.inverse_link(fit.link(block)))
        curves = curves.reshape(len(grid), len(table), -1)
        deciles = np.quantile(column, np.arange(1, 10) / 10) if is_amount else None
        return PartialDependence(grid.to_numpy(), curves, np.average(curves, 1, weights), deciles)

    return list(map(along, names))
