"""The sections that set out an audit, and what the bound costs."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from pyfairml.display.audit import AuditTables
from pyfairml.display.plots.audit import plot_audit
from pyfairml.display.plots.style import GREY, finish, panels, plain, series
from pyfairml.display.plots.survival import plot_survival
from pyfairml.display.report.content import Part, Picture, caption, if_short, omission
from pyfairml.display.report.front import main_gaps
from pyfairml.display.tables import Table, number
from pyfairml.display.validation import figure_label
from pyfairml.evaluation.comparators import UNCONSTRAINED, ModelAudit, comparators
from pyfairml.evaluation.losses import GAPS, choose_loss, worst
from pyfairml.evaluation.review import along_r
from pyfairml.evaluation.scores import is_amount
from pyfairml.responses import Survival


def by_group(tables: AuditTables, audited: ModelAudit | None = None) -> Iterator[Part]:
    """How each group is treated, how well it is predicted, and what stands in for it."""
    audit, setting = tables.audit, tables.audit.setting
    yield from if_short(tables.headlines(), 30, "each group's figures")
    yield from if_short(tables.reference(), 24, "the comparisons with the reference groups")
    yield from if_short(tables.by_group(), 24, "each group's errors")
    if len(audit.lift):
        text = f"With {tables.level} intervals. A steeper curve tells low risks from high better."
        yield Picture("lift", text, partial(plot_audit, tables, "lift"))
    elif audited and isinstance(setting.response, Survival) and setting.has_response:
        text = "The survival that the model expects in each group, over that observed."
        rows = audited.sample, audited.data, audited.options.by, audited.options.bins
        yield Picture("survival", text, lambda figure: plot_survival(audited.model, figure, *rows))
    elif len(audit.calibration) and len(setting.outputs) == 1:
        text = (
            f"Outcomes against predictions ({next(iter(tables.titles.values()))}), by fifths, with "
            f"{tables.level} intervals. In a group that lies above the others, the same "
            "prediction goes with a higher outcome."
        )
        yield Picture("calibration", text, partial(plot_audit, tables, "calibration"))
    yield from if_short(tables.proxies(), 15, "the proxies of each attribute")


def cost(tables: AuditTables, audited: ModelAudit | None = None) -> Iterator[Part]:
    """The first model less each other, and then a fitted one under tighter and looser bounds."""
    yield from tables.cost()
    yield from if_short(tables.gap_differences(), 12, "the differences in gaps")
    if audited and UNCONSTRAINED not in comparators(audited.model)[0]:
        reason = "It needs refits to the training rows, which could not be made."
        advice = "A saved model does not hold those rows: report on the model as it was fitted."
        yield omission("the cost along r", reason, advice * (audited.model.sample is None))
    elif audited and not tables.audit.setting.has_response:
        yield omission("the cost along r", "It needs the response, which the rows given lack.")
    elif audited:
        yield from _other_bounds(tables, audited)


def _other_bounds(tables: AuditTables, audited: ModelAudit) -> Iterator[Part]:
    setting, curve = tables.audit.setting, along_r(audited)
    loss = choose_loss(None, curve, audited.model.fit.family)
    measure = "prediction_ratio" if is_amount(setting.response) else "prediction_gap"
    if tables.headline == "selection_rate":
        is_named = setting.other_class is None and len(setting.outputs) == 1
        measure = "impact_ratio" if is_named else "selection_gap"
    gaps = pd.DataFrame({name: worst(curve, f"{measure}[{name}]") for name in main_gaps(tables)})

    def draw(figure: Any) -> None:
        axes, x = panels(2, figure)[1], curve["unfairness"]
        axes[0].plot(x, curve[loss], marker="o", ms=3.5, color="0.15")
        for k, (name, values) in enumerate(gaps.items()):
            axes[1].plot(x, values, label=plain(name, 24), **series(k))
        for panel, label in zip(axes, (figure_label(loss), GAPS[measure]), strict=True):
            name = "This model" * (panel is axes[0])
            panel.axvline(x[curve["own"]].item(), color=GREY, ls="--", lw=1, label=name)
            panel.ticklabel_format(axis="y", useOffset=False)
            panel.locator_params(nbins=5)
            finish(panel, "", "Unfairness on the training rows", label)
        axes[1].set_ylim(bottom=0)

    yield Picture("cost", f"The same model under other bounds, measured on {tables.rows}.", draw)
    titles = {name: figure_label(name) for name in (loss, "accuracy", "concordance")}
    titles = {"unfairness": "Unfairness", **titles, "selection_rate": "Share selected"}
    figures = curve.filter(titles).rename(columns=titles)
    figures = figures.join(gaps.add_prefix(f"{GAPS[measure]}: ")).round(12).map(number)
    bounds = curve["r"].map("{:g}".format).replace({"1": "1 (no bound)", "nan": ""})
    figures.insert(0, "r", bounds.mask(curve["own"], bounds + " (this model)").str.strip())
    yield Table(figures.to_numpy().tolist(), "l" + "r" * (figures.shape[1] - 1), list(figures))
    yield caption(
        "Each is fitted to the training rows, and the unfairness is that on those rows. Groups of "
        f"fewer than {setting.min_size} rows are left out, as is any r that no model meets."
    )


def whole_audit(brief: AuditTables) -> Iterator[Part]:
    """Every table of an audit. With many classes, every measure of each would fill a book."""
    whole = brief if len(brief.audit.setting.outputs) > 2 else AuditTables(brief.audit, full=True)
    for found in (whole.overall, whole.headlines, whole.reference, whole.by_group, whole.gaps):
        yield from found()
    yield from (*brief.gap_differences(), *whole.lift(), *brief.proxies())
    for tests in whole.dependence():
        yield tests
        yield caption(
            "A small p-value shows that some dependence remains, but not how much. A large one "
            "does not show that there is none."
        )
