"""Loss against unfairness: the one plot that several models can share."""

from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError
from pyfairml.display.plots.style import line_style, plain
from pyfairml.evaluation.losses import loss_label
from pyfairml.models.facil.dependence import DEFINITIONS

MEASURES = ("unfairness", *DEFINITIONS)

_CURVE = "_pyfairml_scales"
_MARKERS = "osD^vPX"


def check_measure(measure: str | None) -> str:
    """The name of a measure of unfairness, by default the model's own."""
    return "unfairness" if measure is None else check_choice("measure", measure, MEASURES)


def measure_label(measure: str, definition: str) -> str:
    """A measure of unfairness in words."""
    if measure == "unfairness":
        return f"Unfairness ({definition})"
    return f"Dependence ({DEFINITIONS[measure]})"


def drawn_before(ax: Any) -> list[tuple[str, str, str]]:
    """The loss, the measure and the definition of each trade-off curve that ``ax`` holds."""
    lines = [] if ax is None else np.ravel(ax)[0].lines
    return [getattr(line, _CURVE) for line in lines if hasattr(line, _CURVE)]


def inherit(ax: Any, loss: str | None, measure: str | None) -> tuple[str | None, str]:
    """A loss or measure that is not given is that of the curves which are already drawn."""
    first = next(iter(drawn_before(ax)), (None, None, None))
    return loss or first[0], check_measure(measure or first[1])


def draw_tradeoff(
    ax: Any, unfairness: pd.Series, loss: pd.Series, *, definition: str, label: str, rows: str
) -> None:
    """Add one curve. Each series is named for its measure, and indexed by what varies along it."""
    scales = (str(loss.name), str(unfairness.name), definition)
    names = (loss_label(scales[0]), measure_label(scales[1], definition))
    before = drawn_before(ax)
    if before:
        held = (loss_label(before[0][0]), measure_label(*before[0][1:]))
        if held != names:
            raise InputError(
                f"These axes show {held[0]} against {held[1]}, so they cannot also show {names[0]} "
                f"against {names[1]}. Give every plot the same loss=, and measure='dp' or "
                "measure='eo', which mean the same for all models."
            )
    style, marker = line_style(len(before)), _MARKERS[len(before) % len(_MARKERS)]
    (line,) = ax.plot(unfairness, loss, marker=marker, ms=3.5, label=plain(label), **style)
    setattr(line, _CURVE, scales)
    if not before:
        ax.margins(y=0.09)
        _name_ends(ax, unfairness, loss, style["color"])
    ax.set(xlabel=plain(names[1], 70), ylabel=plain(names[0]))
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", nbins=6)
    ax.set_title(rows if not before or ax.get_title() == rows else "", fontsize="medium")
    ax.legend(frameon=False, fontsize="small")


def _name_ends(ax: Any, x: pd.Series, y: pd.Series, colour: str) -> None:
    """Say which r each end of a curve has: for the loose end, the first that reaches it."""
    points = pd.DataFrame({"x": x, "y": y}).dropna().drop_duplicates()
    if x.index.name is None or points.empty:
        return
    middle = (points["x"].min() + points["x"].max()) / 2
    repeated = len(points) < x.count()
    for at in dict.fromkeys([0, len(points) - 1]):
        value, (across, up) = points.index[at], points.iloc[at]
        sign = "≥" if repeated and at == len(points) - 1 and x.index.name == "r" else "="
        shown = f"{value:g}" if isinstance(value, float) else value
        left = across <= middle
        ax.annotate(
            plain(f"{x.index.name} {sign} {shown}"),
            (across, up),
            (6, 3) if left else (2, -12),
            textcoords="offset points",
            ha="left" if left else "right",
            color=colour,
            fontsize="small",
        )
