"""The parts of a summary that describe the model, its fit and its fairness."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from pyfairml.core.figures import FigureTable
from pyfairml.display.tables import Table, count, number
from pyfairml.fitted.model import FittedModel

Pairs = Sequence[tuple[str, str]]


def side_by_side(left: Pairs, right: Pairs) -> Table:
    """Two lists of labelled values, as statsmodels heads its summaries."""
    rows = [
        [f"{a}:" if a else "", b, f" {c}:" if c else "", d]
        for (a, b), (c, d) in zip_longest(left, right, fillvalue=("", ""))
    ]
    return Table(rows, "lrlr")


def specification(model: FittedModel) -> list[str]:
    """The formula and the other columns that the model reads."""
    design = model.design
    lines = [f"Formula: {design.formula}", f"Sensitive: {', '.join(design.sensitive_terms)}"]
    lines[1] += f" ({'' if model.fit.needs_sensitive else 'not '}read in prediction)"
    if design.response.event_label:
        lines.append(f"Event: {design.response.event_label}")
    if design.weights is not None:
        lines.append(f"Weights: {design.weights} ({design.weight_type} weights)")
    others = {
        "Offset": design.offset,
        "Exposure": design.exposure,
        "Strata": ", ".join(design.strata),
        "Persons": design.id,
    }
    return lines + [f"{name}: {label}" for name, label in others.items() if label]


def model_facts(model: FittedModel) -> list[tuple[str, str]]:
    """What was fitted, to how much data."""
    fit, statistics = model.fit, model.statistics
    facts = [
        ("Model", model.estimator.name),
        ("Family", fit.family.name),
        ("Link", fit.family.link),
        ("No. observations", count(model.layout.nobs)),
    ]
    if model.training.n_dropped:
        facts.append(("Rows dropped", count(model.training.n_dropped)))
    if n_aside := sum(model.fit.set_aside.counts.values()):
        facts.append(("Rows set aside", count(n_aside)))
    facts += [
        ("Df model", count(statistics.df_model)),
        ("Df residuals", count(statistics.df_resid)),
    ]
    return [*facts, ("Converged", "yes" if fit.converged else "NO")]


def fit_facts(model: FittedModel) -> list[tuple[str, str]]:
    """How well it fits."""
    statistics = model.statistics
    facts = [
        (name, count(value) if name.startswith("No.") else number(value))
        for name, value in model.goodness.items()
    ]
    own = model.fit.family.facts(statistics.scale)
    facts += [(name, v if isinstance(v, str) else number(v)) for name, v in own.items()]
    figures = {
        "Log-likelihood": statistics.llf,
        "Deviance": statistics.deviance,
        "AIC": statistics.aic,
        "BIC": statistics.bic,
    }
    return facts + [(name, number(value, 2)) for name, value in figures.items()]


def fairness_facts(model: FittedModel) -> list[tuple[str, str]]:
    """The bound, the value reached, and whether the bound binds."""
    fairness = model.fit.fairness
    facts = [("Definition", fairness.definition)]
    if fairness.bound is None:
        return [*facts, ("Bound", "none (fixed penalty)"), ("Unfairness", number(fairness.value))]
    label = "Bound" if model.estimator.r is None else "Bound (r)"
    unbounded = model.estimator.r == 1
    return [
        *facts,
        (label, "1 (no bound)" if unbounded else f"{fairness.bound:g}"),
        ("Unfairness", number(fairness.value)),
        ("Bound binds", "yes" if fairness.active else "no"),
    ]


def setting_facts(model: FittedModel) -> list[tuple[str, str]]:
    """The penalties, the engine and whatever else is particular to the model."""
    return [
        (name.replace("engine", "Engine"), _setting(value))
        for name, value in model.fit.settings.items()
    ]


def _setting(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "by column" if isinstance(value, Mapping) else f"{value:.6g}"


def relevance(model: FittedModel) -> list[Table]:
    """The columns ranked by 1 / length scale, if each has a length scale of its own."""
    scales: Any = model.fit.settings.get("length_scale")
    if not isinstance(scales, Mapping):
        return []
    ranked = sorted(scales.items(), key=lambda item: item[1])
    rows = [[name, number(scale), number(1 / scale)] for name, scale in ranked]
    return [Table(rows, "lrr", ["Relevance", "length scale", "1 / length scale"])]


def figure_table(found: FigureTable) -> Table:
    """A model's own figures. A column of whole numbers holds counts."""
    is_count = [(c[~np.isnan(c)] % 1 == 0).all() and (c > 1).any() for c in found.values.T]
    rows = [
        [
            label,
            *(count(v) if n and v == v else number(v) for v, n in zip(row, is_count, strict=True)),
        ]
        for label, row in zip(found.rows, found.values, strict=True)
    ]
    return Table(rows, "l" + "r" * len(found.columns), [found.heading, *found.columns])


def overview(model: FittedModel) -> list[Table]:
    """The tables at the head of a summary."""
    components = [(f"  {k}", number(v)) for k, v in model.fit.fairness.components.items()]
    return [
        *map(figure_table, model.fit.tables),
        side_by_side(model_facts(model), fit_facts(model)),
        side_by_side(fairness_facts(model) + components, setting_facts(model)),
        *relevance(model),
    ]
