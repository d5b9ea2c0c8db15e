"""The distribution of predictions in each sensitive group."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pyfairml.core.types import Array, Indices
from pyfairml.design.sample import Sample
from pyfairml.display.plots.marks import quantiles
from pyfairml.display.plots.style import PALETTE, plain
from pyfairml.evaluation.groups import FEWEST_SHOWN, find_groups, read_attributes
from pyfairml.evaluation.options import AuditOptions
from pyfairml.responses import Binary, Response, Survival

_MOST_GROUPS = 12
_KEY = "5%, quartiles, 95%; diamonds are means"
_HATCHES = ("", "///", "...", "xxx")


@dataclass(frozen=True, eq=False)
class Groups:
    """The rows of each group of one attribute, under the group's label."""

    title: str
    members: list[tuple[str, Indices]]

    def label(self, ax: Any, xlabel: str) -> None:
        labels = [f"{plain(name, 22)} ({len(rows):,})" for name, rows in self.members]
        ax.set_yticks(range(len(labels)), labels, fontsize="small")
        ax.set(ylim=(len(labels) - 0.4, -0.6), xlabel=xlabel)
        ax.set_title(f"Predictions by {plain(self.title, 24)}", fontsize="medium")


def attribute_groups(sample: Sample, by: Any = None) -> list[Groups]:
    """The audit's groups, with the rarest of many as one, and none that is too small to show."""
    options, found = AuditOptions(by=by, intersections=False), []
    rows, _, levels = read_attributes(sample, None, options)
    weights = rows.collect(lambda block: block.weights)
    counts = weights if rows.layout.frequency else np.ones(len(weights))
    for one in find_groups(sample, rows, levels, options)[0]:
        codes = np.concatenate(list(rows.each(one.codes)))
        sizes = np.bincount(codes, weights)
        most = len(sizes) if len(sizes) <= _MOST_GROUPS else _MOST_GROUPS - 1
        kept = np.sort(np.argsort(-sizes, kind="stable")[:most])
        members = [(one.labels[k], np.flatnonzero(codes == k)) for k in kept]
        members.append((f"{len(sizes) - most:,} others", np.flatnonzero(~np.isin(codes, kept))))
        if shown := [(name, at) for name, at in members if counts[at].sum() >= FEWEST_SHOWN]:
            found.append(Groups(one.name, shown))
    return found


def _boxes(groups: Groups, values: Array, weights: Array, xlabel: str, ax: Any) -> None:
    """Whiskers from the 5th to the 95th percentile, a box of the quartiles, and the mean."""
    for at, (_, rows) in enumerate(groups.members):
        levels = quantiles(values[rows], weights[rows], [0.05, 0.25, 0.5, 0.75, 0.95])
        low, first, median, third, high = levels
        ax.plot([low, high], [at, at], color=PALETTE[0], lw=1, zorder=1)
        ax.barh(at, third - first, 0.5, first, color="#BBD9EC", edgecolor=PALETTE[0], zorder=2)
        ax.plot([median, median], [at - 0.25, at + 0.25], color=PALETTE[0], lw=1.5, zorder=3)
        mean = np.average(values[rows], weights=weights[rows])
        ax.plot(mean, at, "D", color=PALETTE[1], ms=4.5, zorder=4)
    ax.use_sticky_edges = False
    ax.axvline(np.average(values, weights=weights), color=PALETTE[1], lw=0.8, ls=":")
    groups.label(ax, xlabel)
    ax.set_ylim(1.08 * len(groups.members) - 0.4, -0.6)
    ax.text(0.01, 0.01, _KEY, transform=ax.transAxes, fontsize="x-small", color="dimgrey")


def _shares(groups: Groups, values: Array, weights: Array, classes: Sequence[Any], ax: Any) -> None:
    """Each group's mean probability of each class, end to end."""
    means = np.array([np.average(values[rows], 0, weights[rows]) for _, rows in groups.members])
    starts = np.cumsum(means, axis=1) - means
    for k, level in enumerate(classes):
        turn, colour = divmod(k, len(PALETTE))
        look = {"color": PALETTE[colour], "hatch": _HATCHES[turn % len(_HATCHES)], "ec": "white"}
        ax.barh(range(len(means)), means[:, k], 0.7, starts[:, k], label=plain(level, 24), **look)
    if len(classes) <= 2 * len(PALETTE):
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0.1}
        ax.legend(frameon=False, fontsize="x-small", handlelength=1, **place)
    ax.set_xlim(0, 1)
    groups.label(ax, "Mean predicted probability")


def _axis_labels(response: Response) -> list[str]:
    if isinstance(response, Binary):
        return [f"P({plain(response.label, 20)} = {plain(response.classes[1], 16)})"]
    if isinstance(response, Survival):
        return ["Log hazard ratio"]
    return [f"Predicted {plain(name, 30)}" for name in response.names]


def group_panels(
    sample: Sample, predicted: Array, weights: Array, by: Any = None
) -> list[Callable[[Any], None]]:
    """A function that draws each panel: one for each attribute and each response."""
    response = sample.design.response
    drawn: list[Callable[[Any], None]] = []
    for groups in attribute_groups(sample, by):
        if response.classes and not isinstance(response, Binary):
            drawn.append(partial(_shares, groups, predicted, weights, response.classes))
            continue
        for values, xlabel in zip(predicted.T, _axis_labels(response), strict=True):
            drawn.append(partial(_boxes, groups, values, weights, xlabel))
    return drawn
