"""Estimates with their intervals, a line for each, under one model or several."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice, check_level
from pyfairml.core.errors import InputError
from pyfairml.display.coefficients import SUBHEADINGS
from pyfairml.display.compare import ESTIMATES, Terms, entry_name, stack
from pyfairml.display.plots.style import GREY, panels, plain, series
from pyfairml.fitted.model import FittedModel

_MOST_TERMS = 300


def plot_coefficients(
    model: FittedModel, ax: Any, estimates: str = "params", terms: Terms = None, alpha: float = 0.05
) -> Any:
    """One model's estimates with their intervals. The arguments are those of ``compare``."""
    check_choice("estimates", estimates, ESTIMATES)
    table = stack({"": model}, estimates, check_level("alpha", alpha), terms)
    return draw(table, {"": entry_name(model, estimates)}, alpha, ax)


def draw(table: pd.DataFrame, entries: Mapping[str, str], alpha: float, ax: Any = None) -> Any:
    """Draw a frame from ``stack``, without the intercept. A point with no interval is hollow."""
    if (table["role"] != "intercept").any():
        table = table[table["role"] != "intercept"]
    if (count := table["term"].nunique()) > _MOST_TERMS:
        raise InputError(f"{count:,} terms are too many for one plot. Choose some with terms=.")
    what = " or ".join(dict.fromkeys(entries.values())).capitalize()
    table = table.assign(heading=table["role"].map(SUBHEADINGS), small=table["conf_low"].isna())
    ratios = all(entry.endswith("ratio") for entry in entries.values())
    return forest(table, ax, f"{what}, with {100 * (1 - alpha):g}% interval", float(ratios))


def forest(table: pd.DataFrame, ax: Any, xlabel: str, null: float | None, wrap: int = 80) -> Any:
    """A panel for each ``output``, a line for each ``term`` under its ``heading``, and a mark for
    each ``model``, which is hollow if ``small``. A ``null`` of 1 makes the scale one of ratios.
    """
    table, models = table.fillna({"heading": ""}), table["model"].unique()
    parts = dict(iter(table.groupby("output", sort=False)))
    tallest = table.groupby("output")["term"].nunique().max() + table["heading"].nunique()
    margin = 0.075 * min(max(map(len, [*table["term"], *table["heading"]]), default=0), wrap)
    size = 3.2 + (1.8 + margin) / min(len(parts) or 1, 3), 1.3 + tallest * (0.13 + len(models) / 12)
    (figure, axes), keys, before = panels(len(parts), ax, size), {}, None
    is_own = ax is None or ax is figure
    for panel, (output, part) in zip(axes, parts.items(), strict=True):
        each = part.groupby("heading", sort=False)["term"].unique().items()
        lines = [(top, term) for top, terms in each for term in [*[None] * bool(top), *terms]]
        if is_own and panel is not axes[0]:
            panel.sharex(axes[0])
        for k, own in part.groupby(pd.Index(models).get_indexer(part["model"])):
            at = np.array([*map(lines.index, zip(own["heading"], own["term"], strict=True))])
            keys[models[k]] = _marks(panel, own, at + 0.75 * ((k + 0.5) / len(models) - 0.5), k)
        labels = [plain(top if term is None else term, wrap) for top, term in lines]
        panel.set_yticks(range(len(lines)), labels, fontsize="small")
        for y, ((_, term), label) in enumerate(zip(lines, panel.get_yticklabels(), strict=True)):
            label.set_fontweight("bold" if term is None else "normal")
            if term is not None and y % 2:
                panel.axhspan(y - 0.5, y + 0.5, color="0.95", linewidth=0, zorder=0)
        is_named = not is_own or lines != before or panel.get_subplotspec().is_first_col()
        panel.tick_params(axis="y", length=0, labelleft=is_named)
        panel.tick_params(axis="x", labeltop=len(lines) > 40)
        panel.set(ylim=(len(lines) - 0.5, -0.5), xlabel=plain(xlabel))
        panel.set_title(plain(output, 36), fontsize="medium")
        before = lines
    for panel in axes:
        _scale(panel, null)
    if len(models) > 1:
        place = {"loc": "outside upper center", "ncols": 4} if is_own else {}
        (figure if is_own else axes[0]).legend(handles=list(keys.values()), frameon=False, **place)
    return figure


def _marks(panel: Any, rows: pd.DataFrame, y: Any, position: int) -> Any:
    """Draw one model's points and intervals, and return its key in the legend."""
    look, small = series(position, ls="", ms=4), rows["small"].to_numpy(bool)
    x, limits = rows["estimate"].to_numpy(), rows[["conf_low", "conf_high"]].to_numpy()
    for at, ends in zip(y, limits, strict=True):
        if not np.isnan(ends[0]):
            panel.plot(ends, [at, at], color=look["color"], lw=1.2, gid="interval")
    # The size of a separated coefficient means nothing, so a hollow point does not set the scale.
    panel.plot([], [], markerfacecolor="white", **look)[0].set_data(x[small], y[small])
    return panel.plot(x[~small], y[~small], label=plain(rows["model"].iloc[0], 30), **look)[0]


def _scale(panel: Any, null: float | None) -> None:
    """Mark the value of no effect, and run each unbounded interval to the edge of the panel."""
    from matplotlib import ticker

    panel.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5]))
    if null is not None:
        panel.axvline(null, color=GREY, linewidth=0.8, zorder=1)
    if null == 1:
        panel.set_xscale("log")
        decades = np.ptp(np.log10(panel.get_xlim()))
        steps = ticker.LogLocator(subs=(1, 2, 5) if decades < 2.5 else (1,))
        panel.xaxis.set_major_locator(steps if decades > 0.7 else ticker.MaxNLocator(5))
        panel.xaxis.set(major_formatter="{x:g}", minor_formatter=ticker.NullFormatter())
    edges = panel.set_xlim(panel.get_xlim())
    for line in (line for line in panel.lines if line.get_gid() == "interval"):
        line.set_xdata(np.clip(line.get_xdata(), *edges))
