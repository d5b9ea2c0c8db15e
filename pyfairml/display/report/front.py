"""The first page: the decision rule, the bound, one figure and one table."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd

from pyfairml.core.errors import FairModelError, Note
from pyfairml.display.audit import RATIOS, AuditTables, only, shown_gaps
from pyfairml.display.plots.audit import points
from pyfairml.display.plots.coefficients import forest
from pyfairml.display.report.content import Part, Picture, caption, paragraph
from pyfairml.display.tables import DASH, count, number
from pyfairml.evaluation.audit import LARGE
from pyfairml.evaluation.comparators import UNCONSTRAINED, ModelAudit, comparators
from pyfairml.evaluation.measures import LABELS
from pyfairml.fitted.measured import require_groups
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.unfairness import unfairness_error

_OVERALL = ("selection_rate", "observed_over_expected", "error_rate", "rmse", "auc", "concordance")
_MOST_ATTRIBUTES, _MOST_GROUPS = 3, 7


def introduction(
    model: FittedModel, audited: ModelAudit | None, alpha: float, notes: list[Note]
) -> Iterator[Part]:
    """What the model is, and how it decides. What to warn of is added to ``notes``."""
    design, fit, own = model.design, model.fit, model.fit.decision_rule()
    if not fit.converged:
        yield paragraph("No figure here can be relied on.", "The fit did not converge.")
    size = count(round(model.layout.nobs, 6))
    text = f"It predicts {design.response.target}, and was fitted to {size} observations."
    if n_aside := sum(fit.set_aside.counts.values()):
        text += f" Rows set aside, on which the bound was not imposed: {count(n_aside)}."
    if model.training.n_dropped:
        text += f" Further rows dropped for missing values: {count(model.training.n_dropped)}."
    yield paragraph(text, "The model.")
    if audited is not None:
        source = " The model has no threshold of its own, so this customary rule is assumed."
        if audited.options.threshold is not None or audited.options.rate is not None:
            source = " This rule was given for the report."
        elif own:
            source = " The threshold is part of the model."
        yield decision_rule(AuditTables(audited.findings), source)
    elif own is not None:
        event = f"{design.response.label} is {design.response.classes[own[1]]}"
        text = f"A row is selected if the probability that {event} is above {own[0]:.4g}."
        yield paragraph(text, "The decision rule.")
    *others, last = design.sensitive_variables
    names = f"{', '.join(others)} and {last}" if others else last
    if fit.needs_sensitive:
        text = f"Scoring needs {names}. Two people alike in all else can get different scores."
        yield paragraph(text, "Prediction uses the sensitive attributes.")
    else:
        text = f"Only the fit and the audit need {names}. Predictors can still stand in for them."
        yield paragraph(text, "Prediction does not use the sensitive attributes.")
    text = _bound(model, alpha)
    if audited and audited.findings.setting.has_response and not audited.findings.setting.training:
        text += _on_other_rows(audited, alpha, notes)
    yield paragraph(text, "The bound.")
    what = "the penalty or limit" if model.estimator.r is None else "r"
    text = model.choice or "It was given by the analyst. The model holds no record of a search."
    yield paragraph(text, f"How {what} was chosen.")


def decision_rule(tables: AuditTables, source: str = "") -> Part:
    """What each prediction is, when it selects a row, and the ``source`` of that rule."""
    if tables.headline != "selection_rate":
        source = " No threshold was given, so the predictions themselves are compared."
    return paragraph(f"{'. '.join(tables.rules())}.{source}", "The decision rule.")


def _exceeds(model: FittedModel, value: float) -> bool:
    bound = model.fit.fairness.bound
    return bound is not None and model.estimator.r != 1 and value > bound + 1e-7 * max(bound, 1)


def _value(model: FittedModel, value: float, find_error: Any, alpha: float) -> str:
    """An unfairness, with its interval if it has one, and whether it is above the bound."""
    text = number(value)
    with suppress(FairModelError):
        error = find_error()
        limits = [error.limit(level) for level in (alpha / 2, 1 - alpha / 2)]
        shown = " to ".join(map(number, limits)) if all(map(math.isfinite, limits)) else DASH
        crossed = f"{number(error.value)} on rows left out of the fit; " * error.cross_fitted
        text += f" ({crossed}{100 * (1 - alpha):g}% interval for the population: {shown})"
    return text + ", which is above the bound" * _exceeds(model, value)


def _bound(model: FittedModel, alpha: float) -> str:
    fairness, estimator = model.fit.fairness, model.estimator
    measures = estimator.measures(model.fit)
    parts = [f"{weight:g} × " * (len(measures) > 1) + meaning for weight, meaning in measures]
    text = f"Unfairness here ({fairness.definition}) is {'; plus '.join(parts)}. "
    if fairness.bound is None or estimator.r == 1:
        text += f"It has no bound{', only a fixed penalty' * (fairness.bound is None)}."
    else:
        text += f"Its bound is {'r = ' * (estimator.r is not None)}{fairness.bound:g}"
        if confidence := estimator.arguments().get("confidence"):
            text += f", to hold in the population with {100 * confidence:g}% confidence"
        text += "." if fairness.active else ", which did not change the model."
    text += " On the training rows it is "
    text += _value(model, fairness.value, model.unfairness_error, alpha)
    free = comparators(model)[0].get(UNCONSTRAINED, model.fit).fairness
    if free.definition == fairness.definition and number(free.value) != number(fairness.value):
        text += f", against {number(free.value)} with no bound"
    return f"{text}."


def _on_other_rows(audited: ModelAudit, alpha: float, notes: list[Note]) -> str:
    model, rows, where = audited.model, audited.sample.rows, AuditTables(audited.findings).rows
    try:
        require_groups(rows)
        found = model.estimator.unfairness(model.fit, rows)
    except FairModelError as error:
        notes.append(Note(f"The unfairness could not be measured on {where}. {error}"))
        return ""
    notes += found.notes
    if _exceeds(model, found.value):
        bound = model.fit.fairness.bound
        notes.append(Note(f"On {where}, the unfairness is above the bound of {bound:g}."))
    find_error = partial(unfairness_error, model.estimator, model.fit, rows, True)
    return f" On {where} it is {_value(model, found.value, find_error, alpha)}."


def main_gaps(tables: AuditTables) -> dict[str, pd.DataFrame]:
    """The main gaps and ratios of the attributes that have the widest.

    Of several classes or responses, each attribute has only the one where its gap is widest.
    """
    gaps = only(tables.audit.gaps, [tables.headline, *RATIOS])
    gaps = shown_gaps(gaps[gaps["attribute"].isin(tables.attributes)], large=True)
    own = gaps[(gaps["measure"] == tables.headline) & (gaps["model"] == next(iter(tables.titles)))]
    widest = own.sort_values("estimate", ascending=False).drop_duplicates("attribute")
    is_single = len(tables.audit.setting.outputs) == 1
    return {
        name: gaps[(gaps["attribute"] == name) & ((gaps["output"] == output) | is_single)]
        for name, output in widest[:_MOST_ATTRIBUTES].sort_index()[["attribute", "output"]].values
    }


def measurements(tables: AuditTables) -> Iterator[Part]:
    """The figure, and the table of accuracy and disparity, with a column for each model."""
    setting, gaps, key = tables.audit.setting, main_gaps(tables), list(tables.key())
    several, drawn = len(setting.outputs) > 1, []
    rows = tables.by_measure(only(tables.audit.overall, _OVERALL[2:] if several else _OVERALL))
    rows = [["All rows"], *rows] if rows else []
    for name, own in gaps.items():
        ratios, main = only(own, RATIOS), only(own, [tables.headline])
        among = f", among groups of {setting.min_size} rows or more" * (LARGE in set(own["among"]))
        (label, *cells), *ends = tables.by_measure(main, [tables.headline] * ratios.empty)
        rows += [[name + among], [f"Gap in {label[0].lower()}{label[1:]}", *cells], *ends]
        rows += tables.by_measure(ratios, RATIOS)
        output, *ends = main[["output", "highest", "lowest"]].iloc[0]
        part = points(tables, output, tables.headline, name, _MOST_GROUPS, ends)
        drawn.append(part.assign(output=part["heading"] + tables.of(output), heading=""))
    if drawn:
        label = LABELS[tables.headline] + tables.of(setting.outputs[0], always=True) * (not several)
        draw = partial(forest, pd.concat(drawn), xlabel=label, null=None, wrap=54 // len(drawn))
        text = f"{LABELS[tables.headline]} in each group, with {tables.level} intervals."
        yield Picture("groups", text, draw)
    if several:
        key.append("Each attribute is shown for the class or response where its gap is widest.")
    if len(gaps) == _MOST_ATTRIBUTES < len(tables.attributes):
        key.append(f"Of {len(tables.attributes)} attributes, these have the widest gaps.")
    text = f"Accuracy and disparity on {tables.rows}, with {tables.level} intervals"
    yield from tables.table(text, rows)
    yield caption(" ".join(key))
