"""The distribution of predictions in each sensitive group."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError
from pyfairml.core.types import Array, Indices
from pyfairml.design.design import Design
from pyfairml.design.sample import Sample
from pyfairml.design.variable import spelling
from pyfairml.display.plots.marks import quantiles
from pyfairml.display.plots.style import PALETTE, plain

_MOST_GROUPS = 12
_MOST_VALUES = 6
_KEY = "5%, quartiles, 95%; diamonds are means"
_HATCHES = ("", "///", "...", "xxx")


@dataclass(frozen=True, eq=False)
class _Groups:
    """The rows of each group of one attribute, under the group's label."""

    title: str
    members: list[tuple[str, Indices]]

    @classmethod
    def of(cls, name: str, column: pd.Series, weights: Array, categorical: bool) -> "_Groups":
        """Levels as they are, a measurement in quarters, and the rarest of many levels as one."""
        numeric = pd.api.types.is_numeric_dtype(column) and not categorical
        if numeric and column.nunique() > _MOST_VALUES:
            values = column.to_numpy(float)
            codes = np.searchsorted(quantiles(values, weights, [0.25, 0.5, 0.75]), values)
            parts = [np.flatnonzero(codes == code) for code in np.unique(codes)]
            return cls(name, [(_span(values[rows]), rows) for rows in parts])
        codes, levels = pd.factorize(column, sort=True)
        sizes = np.bincount(codes, weights)
        most = len(sizes) if len(sizes) <= _MOST_GROUPS else _MOST_GROUPS - 1
        kept = np.sort(np.argsort(-sizes, kind="stable")[:most])
        members = [(spelling(levels[k]), np.flatnonzero(codes == k)) for k in kept]
        if most < len(sizes):
            members.append((f"{len(sizes) - most:,} others", np.flatnonzero(~np.isin(codes, kept))))
        return cls(name, members)

    def label(self, ax: Any, xlabel: str) -> None:
        labels = [f"{plain(name, 22)} ({len(rows):,})" for name, rows in self.members]
        ax.set_yticks(range(len(labels)), labels, fontsize="small")
        ax.set(ylim=(len(labels) - 0.4, -0.6), xlabel=xlabel)
        ax.set_title(f"Predictions by {plain(self.title, 24)}", fontsize="medium")


def _span(values: Array) -> str:
    ends = values.min(), values.max()
    for digits in range(3, 18):
        low, high = (f"{end:.{digits}g}" for end in ends)
        if ends[0] == ends[1] or (low != high and ("e+" not in low + high or digits > 6)):
            break
    return f"{ends[0]:g}" if ends[0] == ends[1] else f"{low} to {high}"


def _boxes(groups: _Groups, values: Array, weights: Array, xlabel: str, ax: Any) -> None:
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


def _shares(
    groups: _Groups, values: Array, weights: Array, classes: Sequence[Any], ax: Any
) -> None:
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


def _axis_labels(design: Design) -> list[str]:
    if design.kind == "binary":
        return [f"P({plain(design.response_label, 20)} = {plain(design.classes[1], 16)})"]
    if design.kind == "survival":
        return ["Log hazard ratio"]
    return [f"Predicted {plain(name, 30)}" for name in design.response_names]


def group_panels(
    sample: Sample, predicted: Array, weights: Array, by: Any = None
) -> list[Callable[[Any], None]]:
    """A function that draws each panel: one for each attribute and each response."""
    design = sample.design
    known = design.sensitive_variables
    names = known if by is None else list(by) if pd.api.types.is_list_like(by) else [by]
    if not names:
        raise InputError("by is empty. Name a sensitive attribute, or leave it out for all.")
    table = sample.table([check_choice("by", name, known) for name in names])
    as_levels = {
        name
        for factor in design.factors_of(design.sensitive)
        if factor.levels is not None and len(factor.levels) > _MOST_VALUES
        for name in factor.expression.variables
    }
    drawn: list[Callable[[Any], None]] = []
    for name in table:
        groups = _Groups.of(name, table[name], weights, name in as_levels)
        if design.kind == "classes":
            drawn.append(partial(_shares, groups, predicted, weights, design.classes))
            continue
        for values, xlabel in zip(predicted.T, _axis_labels(design), strict=True):
            drawn.append(partial(_boxes, groups, values, weights, xlabel))
    return drawn
