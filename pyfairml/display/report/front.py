"""The first page: the decision rule, the bound, one figure and one table."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import FairModelError, Note
from pyfairml.display.audit import AuditTables
from pyfairml.display.plots.style import MARKERS, PALETTE, panels, plain
from pyfairml.display.report.content import Caption, Part, Picture, Text, joined
from pyfairml.display.tables import Table, count, number
from pyfairml.evaluation.audit import LARGE
from pyfairml.evaluation.comparators import OMITTED, UNCONSTRAINED, ModelAudit, comparators
from pyfairml.evaluation.groups import FEWEST_SHOWN
from pyfairml.evaluation.measures import LABELS
from pyfairml.fitted.measured import require_groups
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.unfairness import UnfairnessError, unfairness_error

_OVERALL = ("selection_rate", "observed_over_expected", "error_rate", "rmse", "auc", "concordance")
_RATIOS = ("impact_ratio", "prediction_ratio")
_COMPARATORS = {
    UNCONSTRAINED: "is the same model with no bound",
    OMITTED: "has no bound, and never sees the sensitive attributes",
}
_MOST_ATTRIBUTES = 3
_MOST_GROUPS = 7


def introduction(
    model: FittedModel, audited: ModelAudit | None, alpha: float, notes: list[Note]
) -> Iterator[Part]:
    """What the model is, and how it decides. What to warn of is added to ``notes``."""
    design, fit, n_rows = model.design, model.fit, count(model.layout.n_rows)
    text = f"It predicts {design.response.target}, and was fitted to {n_rows} rows."
    if n_aside := sum(fit.set_aside.counts.values()):
        text += f" Rows set aside, on which the bound was not imposed: {count(n_aside)}."
    if model.training.n_dropped:
        text += f" Further rows dropped for missing values: {count(model.training.n_dropped)}."
    if not fit.converged:
        yield Text("No figure here can be relied on.", "The fit did not converge.")
    yield Text(text, "The model.")
    own = fit.decision_rule()
    if audited is not None:
        given = audited.options.threshold is not None or audited.options.rate is not None
        source = "The model has no threshold of its own, so this customary rule is assumed."
        if given or own:
            source = f"This rule {'was given for the report' if given else 'is part of the model'}."
        yield decision_rule(AuditTables(audited.findings), source)
    elif own is not None:
        event = f"{design.response.label} is {design.response.classes[own[1]]}"
        text = f"A row is selected if the probability that {event} is above {own[0]:.4g}."
        yield Text(text, "The decision rule.")
    names = joined(design.sensitive_variables)
    if fit.needs_sensitive:
        text = f"Scoring needs {names}. Two people alike in all else can get different scores."
        yield Text(text, "Prediction uses the sensitive attributes.")
    else:
        text = f"Only the fit and the audit need {names}. Predictors can still stand in for them."
        yield Text(text, "Prediction does not use the sensitive attributes.")
    yield Text(_bound(model, alpha) + _on_other_rows(audited, alpha, notes), "The bound.")
    what = "the penalty or limit" if model.estimator.r is None else "r"
    text = model.choice or "It was given by the analyst. The model holds no record of a search."
    yield Text(text, f"How {what} was chosen.")


def decision_rule(tables: AuditTables, source: str = "") -> Text:
    """What each prediction is, and when it selects a row."""
    outputs = tables.audit.setting.outputs
    as_class = tables.of(outputs[0], " as ", always=True) * (len(outputs) == 1)
    rules: dict[str, list[str]] = {}
    for k, title in enumerate(tables.titles.values()):
        selection, text = tables.selection(k), f"the prediction is {tables.prediction(k)}"
        text += f", and a row is selected{as_class} if {selection}." if selection else "."
        rules.setdefault(text, []).append(title)
    first = next(iter(rules))
    if len(rules) == 1 or tables.audit.setting.model:
        text = first[0].upper() + first[1:]
    else:
        text = " ".join(f"For {joined(titles)}, {rule}" for rule, titles in rules.items())
    if tables.headline != "selection_rate":
        text += " No threshold was given, so the predictions themselves are compared."
    elif source:
        text += f" {source}"
        text += " Each comparator has a threshold of its own." * (len(rules) > 1)
    return Text(text, "The decision rule.")


def _interval(error: UnfairnessError, alpha: float) -> str:
    low, high = (number(error.limit(level)) for level in (alpha / 2, 1 - alpha / 2))
    return f"{100 * (1 - alpha):g}% interval for the population: {low} to {high}"


def _bound(model: FittedModel, alpha: float) -> str:
    fairness, estimator = model.fit.fairness, model.estimator
    measures = estimator.measures(model.fit)
    parts = [f"{weight:g} × " * (len(measures) > 1) + meaning for weight, meaning in measures]
    text = f"Unfairness here ({fairness.definition}) is {'; plus '.join(parts)}. "
    if fairness.bound is None or estimator.r == 1:
        text += f"It has no bound{', only a fixed penalty' * (fairness.bound is None)}."
    else:
        text += f"Its bound is {'r = ' * (estimator.r is not None)}{fairness.bound:g}"
        text += "." if fairness.active else ", which did not change the model."
    text += f" On the training rows it is {number(fairness.value)}"
    with suppress(FairModelError):
        text += f" ({_interval(model.unfairness_error(), alpha)})"
    if _exceeds(model, fairness.value):
        text += ", which is above the bound"
    free = comparators(model)[0].get(UNCONSTRAINED, model.fit).fairness
    if free.definition == fairness.definition and number(free.value) != number(fairness.value):
        text += f", against {number(free.value)} with no bound"
    return f"{text}."


def _exceeds(model: FittedModel, value: float) -> bool:
    bound = model.fit.fairness.bound
    return bound is not None and model.estimator.r != 1 and value > bound + 1e-7 * max(bound, 1)


def _on_other_rows(audited: ModelAudit | None, alpha: float, notes: list[Note]) -> str:
    if (
        not audited
        or audited.findings.setting.training
        or not audited.findings.setting.has_response
    ):
        return ""
    model, rows, where = audited.model, audited.sample.rows, AuditTables(audited.findings).rows
    try:
        require_groups(rows)
        found = model.estimator.unfairness(model.fit, rows)
    except FairModelError as error:
        notes.append(Note(f"The unfairness could not be measured on {where}. {error}"))
        return ""
    notes += found.notes
    text = f" On {where} it is {number(found.value)}"
    with suppress(FairModelError):
        text += f" ({_interval(unfairness_error(model.estimator, model.fit, rows, True), alpha)})"
    if _exceeds(model, found.value):
        bound = model.fit.fairness.bound
        notes.append(Note(f"On {where}, the unfairness is above the bound of {bound:g}."))
        text += ", which is above the bound"
    return f"{text}."


def main_gaps(tables: AuditTables) -> dict[str, pd.DataFrame]:
    """The main gaps and ratios of the attributes that have the widest.

    Of several classes or responses, each attribute has only the one where its gap is widest.
    """
    gaps = tables.audit.gaps
    gaps = gaps[gaps["measure"].isin([tables.headline, *_RATIOS])]
    gaps = tables.shown_gaps(gaps[gaps["attribute"].isin(tables.attributes)], large=True)
    own = gaps[(gaps["measure"] == tables.headline) & (gaps["model"] == next(iter(tables.titles)))]
    widest = own.sort_values("estimate", ascending=False).drop_duplicates("attribute")
    found = {}
    for row in widest[:_MOST_ATTRIBUTES].sort_index().itertuples():
        is_shown = (gaps["output"] == row.output) | (len(tables.audit.setting.outputs) == 1)
        found[row.attribute] = gaps[(gaps["attribute"] == row.attribute) & is_shown]
    return found


def measurements(tables: AuditTables) -> Iterator[Part]:
    """The figure, and the table of accuracy and disparity, with a column for each model."""
    audit, setting, gaps = tables.audit, tables.audit.setting, main_gaps(tables)
    if gaps:
        caption = f"{LABELS[tables.headline]} in each group, with {tables.level} intervals."
        yield Picture("groups", caption, partial(_draw_groups, tables, gaps))
    measures = _OVERALL[2:] if len(setting.outputs) > 1 else _OVERALL
    rows = [
        ["All rows"],
        *tables.by_measure(audit.overall[audit.overall["measure"].isin(measures)]),
    ]
    rows = rows if len(rows) > 1 else []
    for name, own in gaps.items():
        ratios, is_cut = own[own["measure"].isin(_RATIOS)], (own["among"] == LARGE).any()
        rows.append([name + f", among groups of {setting.min_size} rows or more" * bool(is_cut)])
        named = [tables.headline] if ratios.empty else []
        (label, *cells), *ends = tables.by_measure(own.drop(ratios.index), named)
        rows += [[f"Gap in {label[0].lower()}{label[1:]}", *cells], *ends]
        rows += tables.by_measure(ratios, _RATIOS)
    if rows:
        caption = f"Accuracy and disparity on {tables.rows}, with {tables.level} intervals"
        yield Table(rows, "l" + "r" * len(tables.titles), ["", *tables.titles.values()], caption)
        yield Caption(" ".join(_key(tables, len(gaps))))


def _key(tables: AuditTables, n_shown: int) -> Iterator[str]:
    """How to read the first page."""
    setting, by_group = tables.audit.setting, tables.audit.by_group
    if setting.model:
        yield from (f'"{tables.titles[n]}" {_COMPARATORS[n]}.' for n in list(tables.titles)[1:])
    yield "A gap is the highest group's figure less the lowest's; a ratio, lowest over highest."
    if setting.other_class is not None and tables.headline == "selection_rate":
        yield "No class was named as favourable, so read the impact ratio of the one people want."
    if len(setting.outputs) > 1:
        yield "Each attribute is shown for the class or response where its gap is widest."
    if n_shown == _MOST_ATTRIBUTES < len(tables.attributes):
        yield f"Of {len(tables.attributes)} attributes, these {n_shown} have the widest gaps."
    if setting.undeclared:
        yield f"The bound does not cover {joined(setting.undeclared)}."
    if by_group["small"].any():
        yield f"Here and below, ! or a hollow mark means fewer than {setting.min_size} rows."
    if by_group["suppressed"].any():
        yield f"No figure is shown that rests on fewer than {FEWEST_SHOWN}."
    if setting.training:
        yield "On new rows, expect larger errors and a bound that is met less closely."


def _draw_groups(tables: AuditTables, gaps: dict[str, pd.DataFrame], figure: Any) -> None:
    """A panel for each attribute. Of many groups, it has the gap's two ends and the largest."""
    _, axes = panels(len(gaps), figure, columns=_MOST_ATTRIBUTES)
    for panel, (name, own) in zip(axes, gaps.items(), strict=True):
        gap = own[own["measure"] == tables.headline].iloc[0]
        groups = tables.audit.groups.query("attribute == @name and not suppressed")
        is_end = groups["group"].isin([gap["highest"], gap["lowest"]])
        shown = groups["group"][groups["n"].mask(is_end, np.inf).nlargest(_MOST_GROUPS).index]
        shown = list(shown.sort_index())
        figures, digits = tables.figures(gap["output"], tables.headline, name)
        for k, (model, title) in enumerate(tables.titles.items()):
            found = ((y, figures.get((model, group))) for y, group in enumerate(shown))
            points = [
                (y, row.small, *np.round([row.estimate, row.conf_low, row.conf_high], digits))
                for y, row in found
                if row is not None and not row.suppressed
            ]
            y, small, x, low, high = np.reshape(points, (-1, 5)).T
            y += 0.7 * ((k + 0.5) / len(tables.titles) - 0.5)
            colour = PALETTE[k % len(PALETTE)]
            look = {"color": colour, "marker": MARKERS[k % len(MARKERS)], "ms": 3.5, "ls": ""}
            panel.hlines(y, low, high, color=colour, lw=1)
            panel.plot(x[small == 0], y[small == 0], label=plain(title, 24), **look)
            panel.plot(x[small == 1], y[small == 1], markerfacecolor="white", **look)
        panel.set_yticks(range(len(shown)), [plain(group, 54 // len(gaps)) for group in shown])
        panel.hlines(
            np.arange(1, len(shown)) - 0.5,
            0,
            1,
            "0.88",
            lw=0.6,
            transform=panel.get_yaxis_transform(),
        )
        xlabel = LABELS[tables.headline] + tables.of(gap["output"], always=True)
        panel.set(ylim=(len(shown) - 0.5, -0.5), xlabel=plain(xlabel, 84 // len(gaps)))
        some = f" ({len(shown)} of {len(groups)} groups)" * (len(shown) < len(groups))
        panel.set_title(plain(name + some, 72 // len(gaps)), fontsize="medium", fontweight="bold")
        panel.tick_params(axis="y", length=0)
        panel.locator_params(axis="x", nbins=4)
    keys = axes[0].get_legend_handles_labels()
    figure.legend(*keys, loc="outside upper center", ncols=4, frameon=False, borderpad=0)
