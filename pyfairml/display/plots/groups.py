"""The distribution of predictions in each sensitive group."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pyfairml.core.types import Array
from pyfairml.display.plots.style import PALETTE, plain
from pyfairml.evaluation.diagnostics import Diagnostics, Members, quantiles
from pyfairml.responses import Classes, Survival

_KEY = "5%, quartiles, 95%; diamonds are means"
_HATCHES = ("", "///", "...", "xxx")


def _label(members: Members, ax: Any, xlabel: str) -> None:
    labels = [plain(f"{name} ({len(rows):,})", 30) for name, rows in members.groups]
    ax.set_yticks(range(len(labels)), labels, fontsize="small")
    ax.set(ylim=(len(labels) - 0.4, -0.6), xlabel=xlabel)
    ax.set_title(plain(f"Predictions by {members.attribute}", 40), fontsize="medium")


def _boxes(members: Members, values: Array, weights: Array, xlabel: str, ax: Any) -> None:
    """Whiskers from the 5th to the 95th percentile, a box of the quartiles, and the mean."""
    means = members.means(values, weights)
    for at, (_, rows) in enumerate(members.groups):
        levels = quantiles(values[rows], weights[rows], [0.05, 0.25, 0.5, 0.75, 0.95])
        low, first, median, third, high = levels
        ax.plot([low, high], [at, at], color=PALETTE[0], lw=1, zorder=1)
        ax.barh(at, third - first, 0.5, first, color="#BBD9EC", edgecolor=PALETTE[0], zorder=2)
        ax.plot([median, median], [at - 0.25, at + 0.25], color=PALETTE[0], lw=1.5, zorder=3)
        ax.plot(means[at], at, "D", color=PALETTE[1], ms=4.5, zorder=4)
    ax.use_sticky_edges = False
    _label(members, ax, plain(xlabel, 40))
    ax.set_ylim(1.08 * len(means) - 0.4, -0.6)
    ax.text(0.01, 0.01, _KEY, transform=ax.transAxes, fontsize="x-small", color="dimgrey")


def _shares(members: Members, seen: Diagnostics, ax: Any) -> None:
    """Each group's mean probability of each class, end to end."""
    means, classes = members.means(seen.mean, seen.weights), seen.response.classes
    starts = np.cumsum(means, axis=1) - means
    for k, level in enumerate(classes):
        turn, colour = divmod(k, len(PALETTE))
        look = {"color": PALETTE[colour], "hatch": _HATCHES[turn % len(_HATCHES)], "ec": "white"}
        ax.barh(range(len(means)), means[:, k], 0.7, starts[:, k], label=plain(level, 24), **look)
    if len(classes) <= 2 * len(PALETTE):
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0.1}
        ax.legend(frameon=False, fontsize="x-small", handlelength=1, **place)
    ax.set_xlim(0, 1)
    _label(members, ax, "Mean predicted probability")


def group_panels(seen: Diagnostics, attributes: list[Members]) -> list[Callable[[Any], None]]:
    """A function that draws each panel: one for each attribute and each response."""
    response, columns = seen.response, seen.mean.T
    if isinstance(response, Classes):
        return [partial(_shares, members, seen) for members in attributes]
    labels = [f"Predicted {name}" for name in response.names]
    if isinstance(response, Survival):
        columns, labels = seen.eta.T, ["Log hazard ratio"]
    elif response.classes:
        labels = [f"P({response.event_label})"]
    return [
        partial(_boxes, members, values, seen.weights, label)
        for members in attributes
        for values, label in zip(columns, labels, strict=True)
    ]
