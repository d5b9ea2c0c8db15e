"""Plots of a time to an event: survival in each group, and hazard ratios along time."""

from typing import Any

from pyfairml.design.sample import Sample
from pyfairml.display.plots.style import GREY, PALETTE, cloud, finish, panels, plain, thinned
from pyfairml.display.tables import pvalue
from pyfairml.evaluation.diagnostics import members
from pyfairml.fitted.model import FittedModel
from pyfairml.fitted.survival import TimeTrend, cox_parts, expected_survival, observed_survival

_MOST_ATTRIBUTES, _MOST_COLUMNS = 6, 12


def plot_survival(
    model: FittedModel, ax: Any, sample: Sample, data: Any, by: Any = None, bins: Any = 4
) -> Any:
    """The survival that the model expects in each group, over the group's Kaplan–Meier curve."""
    response, block = cox_parts(model)[2], sample.rows.to_arrays()
    attributes = members(sample, data, len(PALETTE), by=by, bins=bins)[:_MOST_ATTRIBUTES]
    figure, axes = panels(len(attributes), ax, (5.0, 3.8))
    for panel, (attribute, groups) in zip(axes, attributes, strict=True):
        for colour, (name, at) in zip(PALETTE, groups.items(), strict=False):
            rows, look = block.take(at), {"where": "post", "color": colour}
            panel.step(*thinned(*observed_survival(response, rows)), **look, lw=3, alpha=0.3)
            expected = thinned(*expected_survival(model, rows))
            panel.step(*expected, **look, lw=1.2, label=plain(name, 30))
        ylabel = "Survival (pale: Kaplan–Meier)"
        finish(panel, f"Survival by {attribute}", response.names[0], ylabel)
    return figure


def plot_schoenfeld(model: FittedModel, ax: Any, terms: Any = None, transform: str = "km") -> Any:
    """Scaled Schoenfeld residuals. Their mean is the coefficient at that time."""
    trend = TimeTrend.of(model, transform)
    chosen, tests = trend.columns_of(terms), trend.tests()["pvalue"]
    shown = chosen[:_MOST_COLUMNS] if terms is None else chosen
    term_of = {column: term for term, columns in trend.terms.items() for column in columns}
    times, weights, residuals = trend.residuals()
    figure, axes = panels(len(shown), ax, (4.2, 3.2))
    for panel, column in zip(axes, shown, strict=True):
        cloud(panel, times, residuals[:, column], weights)
        panel.axhline(trend.linear.coefs[trend.at[column], 0], color=GREY, lw=1, ls="--")
        test = f"p = {pvalue(tests[term_of[column]])}".replace("= <", "< ")
        time = model.design.response.names[0]
        finish(panel, f"{trend.names[column]} ({test})", time, "Coefficient at that time")
    if len(shown) < len(chosen):
        figure.suptitle(f"The first {len(shown)} of {len(chosen)} columns")
    return figure
