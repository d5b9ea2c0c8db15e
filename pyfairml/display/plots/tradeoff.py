"""Loss against unfairness: the one plot that several models can share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, listing
from pyfairml.display.plots.style import MARKERS, line_style, plain
from pyfairml.display.validation import figure_label, value_text
from pyfairml.evaluation.losses import LOSSES, choose_loss, stem, worst
from pyfairml.families.base import Family

_SCALES = "_pyfairml_scales"


@dataclass(frozen=True, eq=False)
class PlotOptions:
    """The keywords that the plots of paths and cross-validations share.

    Attributes:
        outside: The figures of other predictions, with a row for each.
        decides: Whether the user said who is selected.
    """

    ax: Any
    label: str | None
    loss: str | None
    measure: str | None
    outside: pd.DataFrame | None
    decides: bool

    def scales(self, table: pd.DataFrame, family: Family) -> tuple[str, str]:
        """The loss and the measure: as given, or as already drawn, or what suits every point."""
        loss, measure, _ = next(iter(_drawn(self.ax)), (None, None, None))
        loss, measure, outside = self.loss or loss, self.measure or measure, self.outside
        shared = [name for name in table if outside is None or name in outside]
        if measure is None and (self.decides or outside is not None):
            stems = set(map(stem, shared))
            measure = next(
                m for m in ("impact_ratio", "prediction_ratio", "prediction_gap") if m in stems
            )
        if loss is None and self.decides and "accuracy" in shared:
            loss = "accuracy"
        loss, measure = (
            choose_loss(loss, table if loss else shared, family),
            measure or "unfairness",
        )
        worst(table, measure)
        if outside is not None and (loss not in outside or measure == "unfairness"):
            raise InputError(
                f"The outside predictions have no {measure if loss in outside else loss}. Their "
                f"losses are {listing(n for n in shared if n in LOSSES)}, and their measures are "
                "the gaps and ratios."
            )
        return loss, measure


def _drawn(ax: Any) -> list[tuple[str, str, str]]:
    """The loss, the measure and the definition of each trade-off curve that ``ax`` holds."""
    lines = [] if ax is None else np.ravel(ax)[0].lines
    return [getattr(line, _SCALES) for line in lines if hasattr(line, _SCALES)]


def draw_tradeoff(
    ax: Any, table: pd.DataFrame, scales: tuple[str, str, str], label: str, rows: str
) -> None:
    """Add a curve of a loss against a measure. The table is indexed by what varies along it."""
    before = _drawn(ax)
    names, held = ([figure_label(n, s[2]) for n in s[:2]] for s in (scales, [*before, scales][0]))
    if held != names:
        raise InputError(
            f"These axes show {held[0]} against {held[1]}, so they cannot also show {names[0]} "
            f"against {names[1]}. Give every plot the same loss=, and a measure that means the "
            "same for all models, such as measure='dp' or measure='impact_ratio'."
        )
    x, y = worst(table, scales[1]), table[scales[0]]
    style, marker = line_style(len(before)), MARKERS[len(before) % len(MARKERS)]
    (line,) = ax.plot(x, y, marker=marker, ms=3.5, label=plain(label), **style)
    setattr(line, _SCALES, scales)
    ax.margins(0.09)
    _name_points(ax, x, y, style["color"])
    ax.set(xlabel=plain(names[1], 70), ylabel=plain(names[0]))
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", nbins=6)
    ax.set_title(rows if not before or ax.get_title() == rows else "", fontsize="medium")
    ax.legend(frameon=False, fontsize="small")


def mark_outside(ax: Any, points: pd.DataFrame | None, loss: str, measure: str) -> None:
    """Add a point for each of some other predictions."""
    for k, name in enumerate(() if points is None else points.index):
        assert points is not None
        look = {"marker": "*XPh"[k % 4], "ms": 11, "ls": "", "color": "black", "zorder": 4}
        ax.plot(worst(points, measure)[name], points[loss][name], label=plain(name), **look)
        ax.legend(frameon=False, fontsize="small")


def _name_points(ax: Any, x: pd.Series, y: pd.Series, colour: str) -> None:
    """Label the points of a curve with their r: both ends, then each other one that has room.

    Past the r from which the bound changes nothing, the points coincide, and the first is named.
    """
    points = pd.DataFrame({"x": x, "y": y}).dropna().drop_duplicates()
    limits = np.array([ax.get_xlim(), ax.get_ylim()])
    places, last = (points.to_numpy() - limits[:, 0]) / np.ptp(limits, axis=1), len(points) - 1
    named: list[int] = []
    for at in dict.fromkeys([0, last, *range(last)]) if len(points) and x.index.name else ():
        if any((np.abs(places[at] - places[other]) < (0.13, 0.05)).all() for other in named):
            continue
        named.append(at)
        sign = "≥" if at == last < x.count() - 1 and x.index.name == "r" else "="
        # The label goes on the side that the curve leaves free.
        ahead = places[min(at + 1, last)] - places[max(at - 1, 0)]
        right = (ahead.prod() <= 0 and places[at, 0] < 0.85) or places[at, 0] < 0.15
        above = right == (ahead.prod() <= 0)
        ax.annotate(
            plain(f"{x.index.name} {sign} {value_text(points.index[at])}"),
            points.iloc[at],
            (3 if right else -3, 3 if above else -10),
            textcoords="offset points",
            ha="left" if right else "right",
            color=colour,
            fontsize="x-small",
        )
