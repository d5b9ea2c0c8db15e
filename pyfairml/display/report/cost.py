"""The cost of the bound: accuracy and disparity along r."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from pyfairml.display.audit import AuditTables
from pyfairml.display.plots.style import GREY, MARKERS, line_style, panels, plain
from pyfairml.display.report.content import Caption, Part, Picture
from pyfairml.display.report.front import main_gaps
from pyfairml.display.tables import Table, number
from pyfairml.display.validation import figure_label
from pyfairml.evaluation.comparators import ModelAudit
from pyfairml.evaluation.losses import GAPS, choose_loss, worst
from pyfairml.evaluation.review import along_r
from pyfairml.evaluation.scores import is_amount


def other_bounds(audited: ModelAudit, tables: AuditTables) -> Iterator[Part]:
    """A figure and a table of the same model under tighter and looser bounds."""
    setting, curve = audited.findings.setting, along_r(audited)
    loss = choose_loss(None, curve, audited.model.fit.family)
    if tables.headline == "selection_rate":
        is_named = setting.other_class is None and len(setting.outputs) == 1
        measure = "impact_ratio" if is_named else "selection_gap"
    else:
        measure = "prediction_ratio" if is_amount(setting.response) else "prediction_gap"
    gaps = pd.DataFrame({name: worst(curve, f"{measure}[{name}]") for name in main_gaps(tables)})
    caption = f"The same model under other bounds, measured on {tables.rows}."
    yield Picture("cost", caption, partial(_draw, curve, loss, gaps, GAPS[measure]))
    titles = {name: figure_label(name) for name in (loss, "accuracy", "concordance")}
    titles = {"unfairness": "Unfairness", **titles, "selection_rate": "Share selected"}
    figures = curve[[name for name in titles if name in curve]].rename(columns=titles)
    figures = figures.join(gaps.add_prefix(f"{GAPS[measure]}: ")).round(12)
    rows = [
        [_bound_label(r, own), *map(number, values)]
        for r, own, values in zip(curve["r"], curve["own"], figures.to_numpy(), strict=True)
    ]
    yield Table(rows, "l" + "r" * figures.shape[1], ["r", *figures])
    yield Caption(
        "Each is fitted to the training rows, and the unfairness is that on those rows. Groups of "
        f"fewer than {setting.min_size} rows are left out, as is any r that no model meets."
    )


def _bound_label(r: float, own: bool) -> str:
    if pd.isna(r):
        return "This model"
    return f"{r:g}" + (" (this model)" if own else " (no bound)" * (r == 1))


def _draw(curve: pd.DataFrame, loss: str, gaps: pd.DataFrame, gap: str, figure: Any) -> None:
    (left, right), x = panels(2, figure)[1], curve["unfairness"]
    left.plot(x, curve[loss], marker="o", ms=3.5, color="0.15")
    for k, (name, values) in enumerate(gaps.items()):
        right.plot(x, values, marker=MARKERS[k], ms=3.5, label=plain(name, 24), **line_style(k))
    for panel, label in ((left, figure_label(loss)), (right, gap)):
        name = "This model" if panel is left or gaps.empty else None
        panel.axvline(x[curve["own"]].item(), color=GREY, ls="--", lw=1, label=name)
        panel.set(xlabel="Unfairness on the training rows", ylabel=label)
        panel.ticklabel_format(axis="y", useOffset=False)
        panel.locator_params(nbins=5)
        panel.legend(frameon=False)
    right.set_ylim(bottom=0)
