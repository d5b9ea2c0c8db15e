"""A report's figures. Each function fills an empty figure, at a width that suits a page."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.types import Array
from pyfairml.display.plots.style import GREY, MARKERS, line_style, plain

_WIDTH = 9.0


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
        right.plot(x, values, marker=MARKERS[k], ms=4, label=plain(name, 24), **line_style(k))
    for panel, label in ((left, loss), (right, gap)):
        if curve.own is not None:
            name = "This model" if panel is left else None
            panel.axvline(min(curve.own, free), color=GREY, ls="--", lw=1, label=name)
        limit = f"; from {free:.3g} on, it changes nothing" if free < 1 else ""
        panel.set(xlabel=f"r{limit}", ylabel=label)
        panel.ticklabel_format(axis="y", useOffset=False)
        if panel.get_legend_handles_labels()[1]:
            panel.legend(frameon=False, fontsize="small")
    right.set_ylim(bottom=0)
