"""Ways to draw rows that stay legible however many there are."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyfairml.core.types import Array
from pyfairml.display.plots.style import GREY, PALETTE, plain
from pyfairml.evaluation.diagnostics import binned_means

_MOST_POINTS = 5_000


def cloud(ax: Any, x: Array, y: Array) -> None:
    """A scatter plot, or for many rows hexagons shaded by the log of their number."""
    finite = np.isfinite(x) & np.isfinite(y)
    x, y = x[finite], y[finite]
    if len(x) <= _MOST_POINTS:
        alpha = float(np.clip(12 / np.sqrt(len(x) + 1), 0.15, 0.7))
        ax.scatter(x, y, s=10, color=PALETTE[0], alpha=alpha, linewidths=0)
        return
    from matplotlib.colors import LinearSegmentedColormap

    shades = LinearSegmentedColormap.from_list("rows", ["#BBD9EC", PALETTE[0], "#002B45"])
    ax.hexbin(x, y, gridsize=60, bins="log", mincnt=1, cmap=shades, linewidths=0.2)


def trend(ax: Any, x: Array, y: Array, weights: Array) -> None:
    """The mean of y along x."""
    ax.plot(*binned_means(x, y, weights), color=PALETTE[1], lw=1.6)


def reference(ax: Any, slope: float = 1.0, intercept: float = 0.0) -> None:
    """The line that a well-specified model would follow. It leaves the limits as they are."""
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    ax.axline((0, intercept), slope=slope, color=GREY, lw=1, ls="--")
    ax.set(**limits)


def thinned(x: Array, y: Array, most: int = 1_000) -> tuple[Array, Array]:
    """Points of a curve that keep its shape: even steps, and more at both ends."""
    if (count := len(x)) <= 2 * most:
        return x, y
    tail = np.geomspace(1, count / 2, most // 2).astype(np.intp) - 1
    even = np.linspace(0, count - 1, most).astype(np.intp)
    at = np.unique(np.concatenate([tail, even, count - 1 - tail]))
    return x[at], y[at]


def label(ax: Any, title: str, x: str, y: str) -> None:
    """Name a panel and its axes."""
    ax.set_title(plain(title, 40), fontsize="medium")
    ax.set(xlabel=plain(x, 40), ylabel=plain(y, 30))


def level_ticks(axis: Any, levels: Sequence[Any]) -> None:
    """Name the levels that stand at 0, 1, 2 and so on, at a slant if they would collide."""
    at = range(0, len(levels), 1 + len(levels) // 31)
    labels = [plain(levels[k], 28) for k in at]
    crowded = axis.axis_name == "x" and max(map(len, labels)) * len(labels) > 36
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(at, labels, fontsize="x-small" if len(labels) > 4 else None, **slant)
