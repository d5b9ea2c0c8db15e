"""What all plots share: the palette, the panels, labels that stay text, and ways to draw rows."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyfairml.core.errors import InputError, UnavailableError
from pyfairml.core.types import Array
from pyfairml.display.escape import one_line
from pyfairml.evaluation.diagnostics import binned_means

#: Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY, PALE = "#8C8C8C", "#BBD9EC"
LEGEND = {"frameon": False, "fontsize": "small"}
_MOST_POINTS = 5_000


def series(position: int, **changes: Any) -> dict[str, Any]:
    """The look of one of several series. Dashes change when the colours run out."""
    turn, k = divmod(position, len(PALETTE))
    dashes = ("-", "--", ":", "-.")[turn % 4]
    return {"color": PALETTE[k], "ls": dashes, "marker": "osD^vPX"[k], "ms": 3.5} | changes


def plain(text: object, width: int = 48) -> str:
    """A user's name or level as a label: wrapped, never maths, and never hidden from a legend."""
    label = textwrap.fill(one_line(str(text)), width, max_lines=5, placeholder="…")
    label = label.replace("$", r"\$")
    # A legend leaves out any label that starts with an underscore.
    return f" {label}" if label.startswith("_") else label


def panels(count: int, ax: Any, size: tuple[float, float] = (5.6, 4.0)) -> tuple[Any, list[Any]]:
    """A figure and its axes: the caller's, or new ones of a size. ``ax`` may be an empty figure."""
    if not count:
        raise UnavailableError("There is nothing to draw: no group has enough rows to be shown.")
    if ax is not None and not hasattr(ax, "savefig"):
        if len(axes := list(np.ravel(ax))) < count:
            raise InputError(
                f"This plot has {count} panels, but ax holds {len(axes)}. Pass that many axes, "
                "ask for a single panel, or leave ax out."
            )
        return axes[0].figure, axes[:count]
    if (figure := ax) is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(layout="constrained")
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    figure.set_size_inches(size[0] * columns, size[1] * rows)
    axes = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def finish(ax: Any, title: str, x: str, y: str, line: tuple[float, float] | None = None) -> None:
    """Name a panel, its axes and its series, and add the line of a slope and an intercept."""
    ax.set_title(plain(title, 50), fontsize="medium")
    ax.set(xlabel=plain(x, 50), ylabel=plain(y, 44))
    if line is not None:
        limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
        ax.axline((0, line[1]), slope=line[0], color=GREY, lw=1, ls="--")
        ax.set(**limits)
    if names := ax.get_legend_handles_labels()[1]:
        ax.legend(**LEGEND, ncols=1 + len(names) // 11)


def cloud(ax: Any, x: Array, y: Array, weights: Array | None = None) -> None:
    """Rows as points, or if many as shaded hexagons. Given weights, the mean of y along x too."""
    from matplotlib.colors import LinearSegmentedColormap

    if weights is not None:
        ax.plot(*binned_means(x, y, weights), color=PALETTE[1], lw=1.6)
    x, y = (values[np.isfinite(x) & np.isfinite(y)] for values in (x, y))
    if len(x) <= _MOST_POINTS:
        alpha = float(np.clip(12 / np.sqrt(len(x) + 1), 0.15, 0.7))
        ax.scatter(x, y, s=10, color=PALETTE[0], alpha=alpha, linewidths=0)
    else:
        shades = LinearSegmentedColormap.from_list("rows", [PALE, PALETTE[0], "#002B45"])
        ax.hexbin(x, y, gridsize=60, bins="log", mincnt=1, cmap=shades, linewidths=0.2)


def thinned(x: Array, y: Array, most: int = 1_000) -> tuple[Array, Array]:
    """Points of a curve that keep its shape: even steps, and more at both ends."""
    if (count := len(x)) <= 2 * most:
        return x, y
    tail = np.geomspace(1, count / 2, most // 2).astype(np.intp) - 1
    at = np.unique([*tail, *np.linspace(0, count - 1, most).astype(np.intp), *(count - 1 - tail)])
    return x[at], y[at]


def level_ticks(axis: Any, levels: Sequence[Any]) -> None:
    """Name the levels that stand at 0, 1, 2 and so on, at a slant if they would collide."""
    at = range(0, len(levels), 1 + len(levels) // 31)
    labels = [plain(levels[k], 28) for k in at]
    crowded = axis.axis_name == "x" and max(map(len, labels)) * len(labels) > 36
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(at, labels, fontsize="x-small" if len(labels) > 4 else None, **slant)
