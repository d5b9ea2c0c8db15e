"""Estimates with their intervals, for one model or several."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice, check_level
from pyfairml.core.errors import InputError
from pyfairml.display.coefficients import SUBHEADINGS
from pyfairml.display.compare import ESTIMATES, Terms, entry_name, stack
from pyfairml.display.plots.style import GREY, MARKERS, PALETTE, panels, plain
from pyfairml.fitted.model import FittedModel

_MOST_TERMS = 300
_WIDEST = 80
# A panel with more lines than this has its scale at the top too.
_TALL = 40


def plot_coefficients(
    model: FittedModel,
    ax: Any = None,
    *,
    estimates: str = "params",
    terms: Terms = None,
    alpha: float = 0.05,
) -> Any:
    """One model's estimates with their intervals. The arguments are those of ``compare``."""
    check_choice("estimates", estimates, ESTIMATES)
    table = stack({"": model}, estimates, check_level("alpha", alpha), terms)
    return draw(table, {"": entry_name(model, estimates)}, alpha, ax)


def draw(table: pd.DataFrame, entries: Mapping[str, str], alpha: float, ax: Any = None) -> Any:
    """Draw a frame from ``stack``, without the intercept: one panel for each class or response."""
    if (table["role"] != "intercept").any():
        table = table[table["role"] != "intercept"]
    # Each role's heading takes a line of its own, above its terms.
    lines: list[tuple[str, str | None]] = []
    for role, part in table.groupby("role", sort=False):
        lines += [(role, None), *((role, term) for term in part["term"].unique())]
    if len(lines) > _MOST_TERMS:
        raise InputError(
            f"{len(lines):,} terms are too many for one plot. Choose some with terms=."
        )
    outputs, pitch = table["output"].unique(), 0.13 + 0.08 * len(entries)
    columns = min(len(outputs), 4)
    margin = 0.075 * max(
        min(len(term or SUBHEADINGS.get(role, "")), _WIDEST) for role, term in lines
    )
    size = (max(3.2, 5.0 / columns) + margin / columns, 1.3 + pitch * len(lines))
    figure, axes = panels(len(outputs), ax, columns=columns, size=size)
    ratios = all(entry.endswith("ratio") for entry in entries.values())
    what = " or ".join(dict.fromkeys(entries.values())).capitalize()
    handles: dict[str, Any] = {}
    for k, (output, panel) in enumerate(zip(outputs, axes, strict=True)):
        if k and ax is None:
            panel.sharex(axes[0])
        handles |= _marks(panel, table[table["output"] == output], lines, list(entries), ratios)
        _terms_axis(panel, lines, labelled=ax is not None or k % columns == 0)
        panel.set_xlabel(f"{what}, with {100 * (1 - alpha):g}% interval")
        panel.set_title(plain(output), fontsize="medium")
    for panel in axes:
        _reach_edges(panel)
    if len(entries) > 1:
        keys = list(handles.values()), [plain(name, 30) for name in handles]
        if ax is None:
            figure.legend(
                *keys, loc="outside upper center", ncols=min(len(entries), 4), frameon=False
            )
        else:
            axes[0].legend(*keys, frameon=False)
    return figure


def _marks(
    panel: Any, table: pd.DataFrame, lines: list[Any], models: list[str], ratios: bool
) -> dict[str, Any]:
    """Draw each model's points and intervals. A point with no interval is hollow."""
    from matplotlib.ticker import AutoLocator, LogLocator, NullFormatter, StrMethodFormatter

    places, handles = {line: k for k, line in enumerate(lines)}, {}
    if ratios:
        panel.set_xscale("log")
        shown = table[["conf_low", "conf_high"]].to_numpy()
        shown = np.log10(np.append(shown[np.isfinite(shown) & (shown > 0)], 1.0))
        if np.ptp(shown) > 0.7:
            panel.xaxis.set_major_locator(
                LogLocator(subs=(1, 2, 5) if np.ptp(shown) < 2.5 else (1,))
            )
        else:
            panel.xaxis.set_major_locator(AutoLocator())
        panel.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        panel.xaxis.set_minor_formatter(NullFormatter())
    panel.axvline(float(ratios), color=GREY, linewidth=0.8)
    for k, name in enumerate(models):
        part = table[(table["model"] == name) & table["estimate"].notna()]
        y = np.array([places[line] for line in zip(part["role"], part["term"], strict=True)], float)
        y += 0.75 * ((k + 0.5) / len(models) - 0.5)
        x, low, high = (part[c].to_numpy() for c in ("estimate", "conf_low", "conf_high"))
        colour, known = PALETTE[k % len(PALETTE)], ~np.isnan(low)
        style = {"color": colour, "marker": MARKERS[k % len(MARKERS)], "ms": 4.5, "ls": ""}
        (handles[name],) = panel.plot(x[known], y[known], **style)
        # A separated coefficient's size means nothing, so it must not set the scale.
        hollow = panel.plot([], [], markerfacecolor="white", **style)[0]
        hollow.set_data(x[~known], y[~known])
        for at, start, stop in zip(y[known], low[known], high[known], strict=True):
            panel.plot([start, stop], [at, at], color=colour, linewidth=1.4, gid="interval")
    return handles


def _reach_edges(panel: Any) -> None:
    """Run each unbounded interval to the edge of the panel."""
    edges = panel.set_xlim(panel.get_xlim())
    for line in panel.lines:
        if line.get_gid() == "interval":
            line.set_xdata(np.clip(line.get_xdata(), *edges))


def _terms_axis(panel: Any, lines: list[tuple[str, str | None]], labelled: bool) -> None:
    labels = [
        SUBHEADINGS.get(role, "") if term is None else plain(term, _WIDEST) for role, term in lines
    ]
    panel.set_yticks(range(len(lines)), labels)
    panel.set_ylim(len(lines) - 0.4, -0.6)
    panel.tick_params(axis="y", length=0, labelleft=labelled, labelsize="small")
    panel.tick_params(axis="x", labeltop=len(lines) > _TALL)
    panel.grid(axis="x", color="0.9", linewidth=0.6)
    for label, (_, term) in zip(panel.get_yticklabels(), lines, strict=False):
        if term is None:
            label.set_fontweight("bold")
    for k, (_, term) in enumerate(lines):
        if term is not None and k % 2:
            panel.axhspan(k - 0.5, k + 0.5, color="0.96", linewidth=0, zorder=0)
