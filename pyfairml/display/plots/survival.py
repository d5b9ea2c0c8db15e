"""Plots of a time to an event: survival in each group, and hazard ratios along time."""

from typing import Any

from pyfairml.design.sample import Sample
from pyfairml.display.plots import marks
from pyfairml.display.plots.style import GREY, PALETTE, panels, plain
from pyfairml.display.tables import pvalue
from pyfairml.evaluation.diagnostics import members
from pyfairml.evaluation.options import AuditOptions
from pyfairml.fitted.model import FittedModel
from pyfairml.fitted.survival import TimeTrend, cox_parts, expected_survival, observed_survival

_MOST_ATTRIBUTES = 6
_MOST_COLUMNS = 12


def plot_survival(
    model: FittedModel,
    sample: Sample,
    ax: Any = None,
    data: Any = None,
    by: Any = None,
    bins: Any = 4,
) -> Any:
    """The survival that the model expects in each group, over the group's Kaplan–Meier curve."""
    response, block = cox_parts(model)[2], sample.rows.to_arrays()
    options = AuditOptions(by=by, bins=bins)
    attributes = members(sample, data, options, len(PALETTE))[:_MOST_ATTRIBUTES]
    figure, axes = panels(len(attributes), ax, columns=2 if len(attributes) == 4 else 3)
    for panel, one in zip(axes, attributes, strict=True):
        for colour, (name, at) in zip(PALETTE, one.groups, strict=False):
            rows, look = block.take(at), {"where": "post", "color": colour}
            panel.step(*marks.thinned(*observed_survival(response, rows)), **look, lw=3, alpha=0.3)
            expected = marks.thinned(*expected_survival(model, rows))
            panel.step(*expected, **look, lw=1.2, label=plain(name, 30))
        panel.legend(frameon=False, fontsize="small")
        ylabel = "Survival: model (thin), Kaplan–Meier (broad)"
        marks.label(panel, f"Survival by {one.attribute}", response.names[0], ylabel)
    return figure


def plot_schoenfeld(
    model: FittedModel, ax: Any = None, terms: Any = None, transform: str = "km"
) -> Any:
    """Scaled Schoenfeld residuals against time, for the columns of some terms."""
    return draw_schoenfeld(TimeTrend.of(model, transform), terms, ax)


def draw_schoenfeld(trend: TimeTrend, terms: Any, ax: Any) -> Any:
    """The mean of a column's residuals is its coefficient at that time, and should stay level."""
    chosen, tests = trend.columns_of(terms), trend.tests()["pvalue"]
    shown = chosen[:_MOST_COLUMNS] if terms is None else chosen
    term_of = {column: term for term, columns in trend.terms.items() for column in columns}
    times, weights, residuals = trend.residuals()
    figure, axes = panels(len(shown), ax, columns=2 if len(shown) == 4 else 3, size=(4.2, 3.2))
    for panel, column in zip(axes, shown, strict=True):
        marks.cloud(panel, times, residuals[:, column])
        marks.trend(panel, times, residuals[:, column], weights)
        panel.axhline(trend.linear.coefs[trend.at[column], 0], color=GREY, lw=1, ls="--")
        title = f"{trend.names[column]} (p = {pvalue(tests[term_of[column]])})"
        time = trend.model.design.response.names[0]
        marks.label(panel, title.replace("(p = <", "(p < "), time, "Coefficient at that time")
    if len(shown) < len(chosen):
        figure.suptitle(f"The first {len(shown)} of {len(chosen)} columns")
    return figure
