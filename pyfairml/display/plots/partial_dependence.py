"""Partial dependence: the mean prediction when one predictor has the same value in every row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, listing, suggestion
from pyfairml.core.types import Array
from pyfairml.design.design import Design
from pyfairml.design.sample import encode
from pyfairml.display.plots.style import GREY, line_style, panels, plain
from pyfairml.fitted.measured import rows_to_average
from pyfairml.fitted.model import FittedModel

_MOST_ROWS = 300
_MOST_PANELS = 12
_GRID = 30
_FEW_VALUES = 12
_CURVES = 40


def partial_dependence(
    trained: FittedModel,
    variables: str | Sequence[str] | None = None,
    *,
    data: Any = None,
    ax: Any = None,
) -> Any:
    """One panel for each predictor, by default the first twelve. Returns the figure.

    Predictions are averaged over up to 300 rows of ``data``, or of the training rows. Grey lines
    show single rows: where they are not parallel, the predictor interacts with others.
    """
    names = _chosen(trained, variables)
    table, weights = _background(trained, data)
    figure, axes = panels(len(names), ax, columns=3, size=(3.8, 3.2))
    for name, panel in zip(names, axes, strict=True):
        grid, curves = row_curves(trained, table, name)
        _draw(panel, trained, table[name], grid, curves, weights)
    if ax is None:
        limits = np.array([panel.get_ylim() for panel in axes])
        for panel in axes:  # one scale, so that the sizes of effects can be compared
            panel.set_ylim(limits.min(), limits.max())
    for panel in axes[::3]:
        panel.set_ylabel(_label(trained))
    if len(axes[0].get_legend_handles_labels()[1]) > 1:
        axes[0].legend(frameon=False, fontsize="small")
    if variables is None and len(names) < (count := len(trained.design.predictor_variables)):
        figure.suptitle(f"The first {len(names)} of {count} predictors; name others in variables=")
    return figure


def row_curves(trained: FittedModel, table: pd.DataFrame, name: str) -> tuple[Any, Array]:
    """A grid of one column's values, and each row's predictions along it: (grid, rows, K)."""
    column, fit = table[name], trained.fit
    grid = column.drop_duplicates().sort_values()
    if _is_continuous(trained, column) and len(grid) > _FEW_VALUES:
        low, high = column.quantile([0.02, 0.98])
        grid = pd.Series(np.linspace(low, high, _GRID))
    elif len(grid) > _GRID:
        grid = grid[grid.isin(column.value_counts().index[:_GRID])]
    stacked = table.iloc[np.tile(np.arange(len(table)), len(grid))].reset_index(drop=True)
    stacked[name] = grid.repeat(len(table)).reset_index(drop=True)
    design = _without_offset(trained.design)
    rows = encode(design, stacked, response=False, sensitive=fit.needs_sensitive).rows
    values = rows.collect(lambda block: fit.family.inverse_link(fit.link(block)))
    return grid.to_numpy(), values.reshape(len(grid), len(table), -1)


def _chosen(trained: FittedModel, variables: str | Sequence[str] | None) -> list[str]:
    known = trained.design.predictor_variables
    if variables is None:
        variables = known[:_MOST_PANELS]
    names = list(variables) if pd.api.types.is_list_like(variables) else [str(variables)]
    if not names:
        raise InputError("There is no predictor to plot. Name one of the formula's in variables=.")
    for name in names:
        if name not in known:
            raise InputError(
                f"{name!r} is not a predictor of this model.{suggestion(name, known)} "
                f"Choose from {listing(known)}."
            )
    return names


def _without_offset(design: Design) -> Design:
    """Curves are drawn at an offset of 0 and an exposure of 1, so rows need neither."""
    return replace(design, offset=None, exposure=None)


def _background(trained: FittedModel, data: Any) -> tuple[pd.DataFrame, Array]:
    design = _without_offset(trained.design)
    if data is None:
        sample = trained.require_sample("This plot", "Pass the rows as data=.")
    else:
        sample = rows_to_average(design, data, trained.fit.needs_sensitive)
    sensitive = design.sensitive_variables if trained.fit.needs_sensitive else ()
    chosen = np.random.default_rng(0).permutation(sample.rows.layout.n_rows)[:_MOST_ROWS]
    weights = sample.rows.collect(lambda block: block.weights)[chosen]
    table = sample.table([*design.predictor_variables, *sensitive])
    return table.iloc[chosen], weights / weights.sum()


def _is_continuous(trained: FittedModel, column: pd.Series) -> bool:
    design = trained.design
    factors = design.factors_of(design.predictors)
    coded = [factor for factor in factors if factor.levels is not None]
    as_levels = any(column.name in factor.expression.variables for factor in coded)
    return design.types[column.name].kind == "number" and not as_levels and column.nunique() > 2


def _label(trained: FittedModel) -> str:
    design = trained.design
    if design.kind == "binary":
        return plain(f"P({design.response.label} = {design.response.classes[1]})", 36)
    names = {"classes": "Probability", "survival": "Hazard ratio"}
    return names.get(design.kind) or f"Predicted {plain(design.response.label, 26)}"


def _draw(
    panel: Any, trained: FittedModel, column: pd.Series, grid: Any, curves: Array, weights: Array
) -> None:
    continuous = _is_continuous(trained, column)
    at = grid if continuous else np.arange(len(grid))
    outputs = trained.outputs(curves.shape[2])
    if outputs is None:
        panel.plot(at, curves[:, :_CURVES, 0], color=GREY, alpha=0.25, linewidth=0.6)
    for k, mean in enumerate((weights @ curves).T):
        style = line_style(k) | ({} if continuous else {"linestyle": "none", "marker": "o"})
        panel.plot(
            at, mean, linewidth=2.2, label=plain("mean" if outputs is None else outputs[k]), **style
        )
    if continuous:  # the deciles show where the rows lie
        deciles = np.quantile(column, np.arange(1, 10) / 10)
        panel.plot(deciles, [0.02] * 9, "k|", transform=panel.get_xaxis_transform())
    else:
        labels = [plain(level, 22) for level in grid]
        slant = {"rotation": 50, "ha": "right", "rotation_mode": "anchor", "fontsize": "x-small"}
        panel.set_xticks(at, labels, **(slant if len("".join(labels)) > 32 else {}))
        panel.set_xlim(-0.4, len(at) - 0.6)
    panel.set_xlabel(plain(column.name, 36))
