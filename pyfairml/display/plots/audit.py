"""Plots of an audit. Like its tables, they show no figure that rests on a few people."""

from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError, UnavailableError
from pyfairml.display.audit import AuditTables, decimals
from pyfairml.display.plots.style import GREY, MARKERS, PALETTE, line_style, panels, plain
from pyfairml.evaluation.audit import Findings
from pyfairml.evaluation.measures import LABELS

_MOST_LINES = 36
_MOST_PANELS = 6
_FIGURE = ["estimate", "conf_low", "conf_high"]


def plot_audit(audit: Findings, kind: str, ax: Any = None, measure: str | None = None) -> Any:
    """Draw one kind of plot, and return its figure."""
    tables, kinds = (
        AuditTables(audit),
        {"groups": _groups, "calibration": _calibration, "lift": _lift},
    )
    if check_choice("kind", kind, kinds) == "groups":
        known = list(audit.by_group["measure"].unique())
        return _groups(tables, ax, check_choice("measure", measure or tables.headline, known))
    if measure is not None:
        raise InputError(f"The {kind!r} plot takes no measure. It belongs to 'groups'.")
    if getattr(audit, kind).empty:
        needs = "a response that is a count or an amount" if kind == "lift" else "the response"
        raise UnavailableError(f"The {kind!r} plot needs {needs}.")
    return (_lift if kind == "lift" else _calibration)(tables, ax)


def _largest(audit: Findings, attribute: str, most: int) -> tuple[str, list[str]]:
    """A heading for an attribute, and the largest of its groups that may be shown."""
    own = audit.groups[(audit.groups["attribute"] == attribute) & ~audit.groups["suppressed"]]
    heading = plain(attribute, 40) + f" (largest {most})" * (len(own) > most)
    return heading, list(own.nlargest(most, "n").sort_index()["group"])


def _groups(tables: AuditTables, ax: Any, measure: str) -> Any:
    """A measure in each attribute's groups, under each model. A small group's mark is hollow."""
    audit, labels, places = tables.audit, list[str](), {}
    for name in tables.attributes:
        heading, groups = _largest(audit, name, max(_MOST_LINES // len(tables.attributes) - 1, 2))
        places[name] = {group: len(labels) + k for k, group in enumerate(groups, start=1)}
        labels += [heading, *(plain(group, 40) for group in groups)]
    frame = audit.by_group[audit.by_group["measure"] == measure]
    outputs, models = frame["output"].unique()[:_MOST_PANELS], tables.titles
    height = 1.3 + len(labels) * (0.18 + 0.04 * len(models))
    size = (2.2 / len(outputs) + max(4.8 / len(outputs), 2.0), height)
    figure, axes = panels(len(outputs), ax, columns=_MOST_PANELS, size=size)
    for panel, output in zip(axes, outputs, strict=True):
        for k, (model, title) in enumerate(models.items()):
            points = []
            for name, own in places.items():
                rows, digits = tables.figures(output, measure, name)
                found = ((rows.get((model, group)), y) for group, y in own.items())
                points += [
                    (y, row.small, *np.round([row.estimate, row.conf_low, row.conf_high], digits))
                    for row, y in found
                    if row is not None and not row.suppressed
                ]
            y, small, x, low, high = np.reshape(points, (-1, 5)).T
            y += 0.7 * ((k + 0.5) / len(models) - 0.5)
            colour = PALETTE[k % len(PALETTE)]
            look = {"color": colour, "marker": MARKERS[k % len(MARKERS)], "ms": 4.5, "ls": ""}
            panel.hlines(y, low, high, color=colour, lw=1.2)
            panel.plot(x[small == 0], y[small == 0], label=plain(title, 24), **look)
            panel.plot(x[small == 1], y[small == 1], markerfacecolor="white", **look)
        lines = [y for own in places.values() for y in own.values()]
        for y in lines[::2]:
            panel.axhspan(y - 0.5, y + 0.5, color="0.96", linewidth=0, zorder=0)
        panel.set_yticks(range(len(labels)), labels if panel is axes[0] else [""] * len(labels))
        for y, label in enumerate(panel.get_yticklabels()):
            label.set_fontweight("normal" if y in lines else "bold")
        panel.set(ylim=(len(labels) - 0.4, -0.6), xlabel=LABELS[measure])
        panel.set_title(plain(tables.of(output, "", always=True), 28), fontsize="medium")
        panel.tick_params(axis="y", length=0)
        panel.locator_params(axis="x", nbins=3 if len(outputs) > 2 else 7)
    keys = axes[0].get_legend_handles_labels()
    if ax is None or ax is figure:
        figure.legend(*keys, loc="outside upper center", ncols=4, frameon=False)
    else:
        axes[-1].legend(*keys, frameon=False, fontsize="small")
    return figure


def _bands(frame: pd.DataFrame, measure: str, blur: float = 0.0) -> pd.DataFrame:
    rows = frame[(frame["measure"] == measure) & ~frame["small"] & ~frame["suppressed"]]
    return rows.set_index("band")[_FIGURE].round(decimals(rows, blur) if blur else 15)


def _axes_of(frame: pd.DataFrame) -> tuple[str, str]:
    """The predicted measure, and the observed one to draw against it."""
    known = set(frame["measure"])
    if "predicted_rate" in known:
        return "predicted_rate", "observed_rate"
    observed = ("mean_observed", "observed_over_expected", "observed_rate")
    return "mean_prediction", next(name for name in observed if name in known)


def _calibration(tables: AuditTables, ax: Any) -> Any:
    """The first model's outcomes against its predictions, in each attribute's groups."""
    audit, setting = tables.audit, tables.audit.setting
    shown = [(o, name) for o in setting.outputs for name in tables.attributes][:_MOST_PANELS]
    across, up = _axes_of(audit.calibration)
    figure, axes = panels(len(shown), ax, columns=2 if len(shown) == 4 else 3, size=(4.2, 3.5))
    for panel, (output, name) in zip(axes, shown, strict=True):
        frame = audit.calibration.query("output == @output and attribute == @name")
        heading, groups = _largest(audit, name, len(PALETTE))
        for k, group in enumerate(groups):
            own, blur = frame[frame["group"] == group], tables.blurs.get(name, 0.0)
            x, y = _bands(own, across, blur).align(_bands(own, up, blur), join="inner")
            if len(x):
                look = {"marker": MARKERS[k], "ms": 4, "lw": 1, **line_style(k)}
                panel.plot(x["estimate"], y["estimate"], label=plain(group, 30), **look)
                panel.vlines(x["estimate"], y["conf_low"], y["conf_high"], PALETTE[k], alpha=0.4)
        limits = {"xlim": panel.get_xlim(), "ylim": panel.get_ylim()}
        if panel.has_data():
            panel.legend(frameon=False, fontsize="small")
        if setting.are_means[0]:
            is_ratio = up == "observed_over_expected"
            panel.axline((0, 1.0 * is_ratio), slope=1.0 - is_ratio, color=GREY, lw=1, ls="--")
        panel.set(xlabel=LABELS[across], ylabel=LABELS[up], **limits)
        panel.set_title(heading + plain(tables.of(output), 30), fontsize="medium")
    return figure


def _lift(tables: AuditTables, ax: Any) -> Any:
    """Each model's observed and predicted rates, in tenths of the exposure."""
    frame, outputs = tables.audit.lift, tables.audit.setting.outputs
    across, up = _axes_of(frame)
    figure, axes = panels(len(outputs), ax, size=(6.4, 4.0))
    for panel, output in zip(axes, outputs, strict=True):
        for k, (model, title) in enumerate(tables.titles.items()):
            own = frame[(frame["model"] == model) & (frame["output"] == output)].assign(small=False)
            predicted, observed, colour = (
                _bands(own, across),
                _bands(own, up),
                line_style(k)["color"],
            )
            x = observed.index + 0.4 * ((k + 0.5) / len(tables.titles) - 0.5)
            look = {"color": colour, "marker": MARKERS[k % len(MARKERS)], "ms": 4.5, "ls": ""}
            panel.plot(x, observed["estimate"], label=plain(title, 24), **look)
            panel.vlines(x, observed["conf_low"], observed["conf_high"], colour, alpha=0.5)
            panel.plot(predicted.index, predicted["estimate"], color=colour, lw=1)
        xlabel = "Tenth of the exposure, from the lowest prediction to the highest"
        panel.set(xlabel=xlabel, ylabel=LABELS[up], xticks=range(1, 11))
        title = f"Lift: observed (points) and predicted (lines){tables.of(output)}"
        panel.set_title(plain(title, 70), fontsize="medium")
        panel.legend(frameon=False, fontsize="small")
    return figure
