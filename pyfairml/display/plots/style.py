"""What all plots share: the palette, the panels, and text that stays text."""

import math
import textwrap
from typing import Any

import numpy as np

from pyfairml.core.errors import InputError, UnavailableError
from pyfairml.display.escape import one_line

#: Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#8C8C8C"
MARKERS = "osD^vPX"
_DASHES = ("-", "--", ":", "-.")


def line_style(position: int) -> dict[str, str]:
    """The colour and dashes of a series. Dashes change when the colours run out."""
    turn, colour = divmod(position, len(PALETTE))
    return {"color": PALETTE[colour], "linestyle": _DASHES[turn % len(_DASHES)]}


def plain(text: object, width: int = 48) -> str:
    """A user's name or level as a label: wrapped, never maths, and never hidden from a legend."""
    label = textwrap.fill(one_line(str(text)), width, max_lines=5, placeholder="…")
    label = label.replace("$", r"\$")
    # A legend leaves out any label that starts with an underscore.
    return f" {label}" if label.startswith("_") else label


def panels(
    count: int, ax: Any = None, *, columns: int = 2, size: tuple[float, float] = (5.0, 3.8)
) -> tuple[Any, list[Any]]:
    """A figure and ``count`` axes: the caller's own, or a new grid of panels of this size.

    ``ax`` may also be an empty figure to hold the grid.
    """
    if not count:
        raise UnavailableError("There is nothing to draw: no group has enough rows to be shown.")
    if ax is not None and not hasattr(ax, "savefig"):
        axes = list(np.ravel(ax))
        if len(axes) < count:
            raise InputError(
                f"This plot has {count} panels, but ax holds {len(axes)}. Pass that many axes, "
                "ask for a single panel, or leave ax out."
            )
        return axes[0].figure, axes[:count]
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    if (figure := ax) is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(layout="constrained")
    figure.set_size_inches(size[0] * columns, size[1] * rows)
    axes = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes
