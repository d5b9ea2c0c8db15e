"""Ways to draw rows that stay legible however many there are."""

from typing import Any

import numpy as np

from pyfairml.core.types import Array, Indices
from pyfairml.display.plots.style import GREY, PALETTE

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


def quantiles(values: Array, weights: Array, levels: Any) -> Array:
    """Weighted quantiles, each of which is one of the values."""
    return np.quantile(values, levels, weights=weights, method="inverted_cdf")


def binned_means(x: Array, y: Array, weights: Array, most: int = 20) -> tuple[Array, Array]:
    """The means of x and of y, in bins of x of about equal weight."""
    finite = np.isfinite(x) & np.isfinite(y)
    x, y, weights = x[finite], y[finite], weights[finite]
    count = int(np.clip(np.sqrt(len(x)) / 2, 2, most))
    edges = quantiles(x, weights, np.arange(1, count) / count)
    bins = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
    total = np.bincount(bins, weights)
    return np.bincount(bins, weights * x) / total, np.bincount(bins, weights * y) / total


def trend(ax: Any, x: Array, y: Array, weights: Array) -> None:
    """The mean of y along x."""
    ax.plot(*binned_means(x, y, weights), color=PALETTE[1], lw=1.6)


def reference(ax: Any, slope: float = 1.0, intercept: float = 0.0) -> None:
    """The line that a well-specified model would follow. It leaves the limits as they are."""
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    ax.axline((0, intercept), slope=slope, color=GREY, lw=1, ls="--")
    ax.set(**limits)


def thinned(count: int, most: int = 1_000) -> Indices:
    """Positions in a sorted sample that keep its shape: even steps, and more in both tails."""
    if count <= 2 * most:
        return np.arange(count)
    tail = np.geomspace(1, count / 2, most // 2).astype(np.intp) - 1
    even = np.linspace(0, count - 1, most).astype(np.intp)
    return np.unique(np.concatenate([tail, even, count - 1 - tail]))
