"""A report's figures. Each function fills an empty figure, at a width that suits a page."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.types import Array
from pyfairml.display.plots.style import GREY, PALETTE, line_style, plain
from pyfairml.evaluation.audit import Audit
from pyfairml.evaluation.audit.display import Display
from pyfairml.evaluation.audit.measures import LABELS
from pyfairml.evaluation.audit.references import FITTED
from pyfairml.evaluation.audit.scored import ALL
from pyfairml.evaluation.audit.wording import TITLES

_WIDTH = 9.0
_MARKERS = "osD^vPX"
_MOST_LINES = 36
_MOST_PANELS = 6


def _grid(figure: Any, count: int, height: float, columns: int = 3, **options: Any) -> list[Any]:
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure.set_size_inches(_WIDTH, height * rows)
    axes = figure.subplots(rows, columns, squeeze=False, **options).ravel()
    for spare in axes[count:]:
        spare.remove()
    return list(axes[:count])


def borrowed(plot: Callable[..., Any], most: int, figure: Any) -> None:
    """One of the package's own plots, which draws on up to ``most`` axes."""
    axes = [figure.add_subplot(1, 1, 1) for _ in range(most)]
    plot(ax=axes)
    used = [panel for panel in axes if panel.has_data()]
    columns = 2 if len(used) == 4 else min(len(used), 3)
    rows = math.ceil(len(used) / columns)
    figure.set_size_inches(10.5 if columns == 3 else _WIDTH, 3.0 * rows)
    for panel in axes[len(used) :]:
        panel.remove()
    grid = figure.add_gridspec(rows, columns)
    for at, panel in enumerate(used):
        panel.set_subplotspec(grid[at])


def _largest(groups: pd.DataFrame, most: int) -> pd.DataFrame:
    return groups.nlargest(most, "n").sort_index()


def groups(audit: Audit, figure: Any) -> None:
    """The headline measure in each attribute's groups, under each model."""
    display, outputs = Display(audit, full=False), audit._setting.outputs[:_MOST_PANELS]
    single = audit.groups[~audit.groups["intersection"]]
    each = max(_MOST_LINES // single["attribute"].nunique() - 1, 2)
    labels: list[str] = []
    places = {}
    for name, own in single.groupby("attribute", sort=False):
        shown = _largest(own, each)
        labels.append(plain(name, 30) + f" (largest {each})" * (len(shown) < len(own)))
        for at, group in shown["group"].items():
            places[at] = len(labels)
            labels.append(plain(group, 30))
    axes = _grid(figure, len(outputs), 1.1 + 0.27 * len(labels), _MOST_PANELS, sharey=True)
    for panel, output in zip(axes, outputs, strict=True):
        for k, model in enumerate(display.models):
            rows = display.figures[output, display.headline].loc[model].loc[list(places)]
            y = np.array([*places.values()]) + 0.24 * (k - (len(display.models) - 1) / 2)
            style = {"color": PALETTE[k], "marker": _MARKERS[k], "ms": 4.5, "ls": ""}
            small = rows["small"].to_numpy()
            panel.hlines(y, rows["conf_low"], rows["conf_high"], color=PALETTE[k], lw=1.2)
            panel.plot(rows["estimate"][~small], y[~small], label=TITLES[model], **style)
            panel.plot(rows["estimate"][small], y[small], markerfacecolor="white", **style)
        for at in list(places.values())[::2]:
            panel.axhspan(at - 0.5, at + 0.5, color="0.96", linewidth=0, zorder=0)
        panel.set_title(plain(display.of(output, ""), 22), fontsize="medium")
        panel.tick_params(axis="y", length=0)
        panel.locator_params(axis="x", nbins=3 if len(outputs) > 2 else 7)
    axes[0].set_yticks(range(len(labels)), labels)
    axes[0].set_ylim(len(labels) - 0.4, -0.6)
    for at, label in enumerate(axes[0].get_yticklabels()):
        label.set_fontweight("normal" if at in places.values() else "bold")
    figure.supxlabel(LABELS[display.headline], fontsize="medium")
    keys = axes[0].get_legend_handles_labels()
    figure.legend(*keys, loc="outside upper center", ncols=3, frameon=False)


def calibration(audit: Audit, figure: Any) -> None:
    """The fitted model's outcomes against its predictions, in each attribute's groups."""
    frame = audit.calibration[~audit.calibration["small"] & (audit.calibration["attribute"] != ALL)]
    single = audit.groups[~audit.groups["intersection"]]
    names = single["attribute"].unique()[:_MOST_PANELS]
    is_ratio = audit._setting.kind == "survival"
    measure = "observed_over_expected" if is_ratio else "mean_observed"
    axes = _grid(figure, len(names), 3.4, 2 if len(names) == 4 else 3)
    for panel, name in zip(axes, names, strict=True):
        own = single[single["attribute"] == name]
        for k, group in enumerate(_largest(own, len(PALETTE))["group"]):
            rows = frame[(frame["attribute"] == name) & (frame["group"] == group)]
            x, y = (
                rows[rows["measure"] == m].set_index("band") for m in ("mean_prediction", measure)
            )
            x, y = x["estimate"].align(y, join="inner")
            if len(x):
                style = {"marker": _MARKERS[k], "ms": 4, "lw": 1, **line_style(k)}
                panel.plot(x, y["estimate"], label=plain(group, 24), **style)
                panel.vlines(x, y["conf_low"], y["conf_high"], color=PALETTE[k], alpha=0.4)
        limits = {"xlim": panel.get_xlim(), "ylim": panel.get_ylim()}
        if panel.has_data():
            panel.legend(frameon=False, fontsize="small")
        panel.axline((0, float(is_ratio)), slope=float(not is_ratio), color=GREY, lw=1, ls="--")
        panel.set(xlabel="Mean prediction", ylabel=LABELS[measure], **limits)
        more = f" (largest {len(PALETTE)})" * (len(own) > len(PALETTE))
        panel.set_title(plain(name, 30) + more, fontsize="medium")


@dataclass(frozen=True, eq=False)
class Curve:
    """A loss and some gaps at each r.

    Attributes:
        own: The model's own r, if it has one.
        free: The unfairness with no bound, past which r changes nothing.
    """

    r: Array
    loss: pd.Series
    gaps: pd.DataFrame
    own: float | None
    free: float


def cost(curve: Curve, loss: str, gap: str, figure: Any) -> None:
    """The loss against r, and the gaps against r."""
    left, right = _grid(figure, 2, 3.3, sharex=True)
    free = min(max(curve.free, 0.0), 1.0)
    x = np.minimum(curve.r, free)
    left.plot(x, curve.loss, marker="o", ms=4, color="0.15")
    for k, (name, values) in enumerate(curve.gaps.items()):
        right.plot(x, values, marker=_MARKERS[k], ms=4, label=plain(name, 24), **line_style(k))
    for panel, label in ((left, loss), (right, gap)):
        if curve.own is not None:
            name = TITLES[FITTED] if panel is left else None
            panel.axvline(min(curve.own, free), color=GREY, ls="--", lw=1, label=name)
        limit = f"; from {free:.3g} on, it changes nothing" if free < 1 else ""
        panel.set(xlabel=f"r{limit}", ylabel=label)
        panel.ticklabel_format(axis="y", useOffset=False)
        if panel.get_legend_handles_labels()[1]:
            panel.legend(frameon=False, fontsize="small")
    right.set_ylim(bottom=0)
