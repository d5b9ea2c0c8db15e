"""The sections on the model: how it works, its data, its estimates and its diagnostics."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from pyfairml.display.coefficients import baselines, estimate_tables, method_note
from pyfairml.display.overview import figure_table, fit_facts, model_facts, relevance, setting_facts
from pyfairml.display.plots.diagnostics import plot_panels, usual_panels
from pyfairml.display.plots.survival import plot_schoenfeld
from pyfairml.display.report.content import (
    Part,
    Picture,
    caption,
    facts,
    heading,
    if_short,
    items,
    paragraph,
)
from pyfairml.display.summary import tidy
from pyfairml.display.tables import DASH, Table, count, number, pvalue, statistic
from pyfairml.evaluation.comparators import UNCONSTRAINED, ModelAudit, comparators
from pyfairml.evaluation.groups import FEWEST_SHOWN
from pyfairml.evaluation.review import moved_coefficients
from pyfairml.fitted.estimates import both_effects, has_coefficients, is_two_stage
from pyfairml.fitted.model import FittedModel
from pyfairml.fitted.survival import TimeTrend
from pyfairml.responses import Binary, Survival

_LIMITS = (
    "It is imposed on the training rows. On other rows the unfairness may be higher.",
    "It limits one measure of unfairness. Other gaps between groups may remain, or grow.",
    "It covers the sensitive attributes as they were declared, and no others.",
    "It takes the recorded outcomes as they are. If those reflect past discrimination, so may the "
    "predictions.",
)


def _unit(model: FittedModel) -> str:
    return "the prediction" if model.fit.family.quadratic else model.fit.family.eta_meaning


def _names(model: FittedModel, table: pd.DataFrame) -> list[str]:
    """Each row's term, with its class or response if there are several."""
    if table.columns[0] == "term":
        return list(table["term"])
    return [f"{term} ({of})" for of, term in zip(table.iloc[:, 0], table["term"], strict=True)]


def account(model: FittedModel, alpha: float, rare: set[str]) -> Iterator[Part]:
    """How the model was fitted, and what the bound does to it. ``rare`` terms are left out."""
    yield from map(paragraph, filter(None, [model.estimator.description]))
    yield from if_short(map(figure_table, model.fit.tables), 24, "the model's own figures")
    yield heading("What the bound does not promise")
    yield items(_LIMITS)
    free = comparators(model)[0].get(UNCONSTRAINED)
    if has_coefficients(model) and model.fit.needs_sensitive:
        yield from _sensitive_effects(model, alpha, rare)
    elif has_coefficients(model) and free is not None and model.fit.fairness.active:
        moved = moved_coefficients(model, free, rare)
        rows = [
            [name, number(row.free), number(row.estimate), "reversed" * row.reversed]
            for name, row in zip(_names(model, moved), moved.itertuples(), strict=True)
        ]
        yield heading("The coefficients that the bound moved most, or reversed")
        yield paragraph(
            "The model meets its bound by changing what the predictors count for. A reversed "
            "coefficient now counts the other way, which may be hard to justify to those scored."
        )
        yield Table(rows, "lrrr", ["", "With no bound", "This model", "Sign"])
        yield caption(
            f"Each is the change in {_unit(model)} for one more unit, or against the baseline "
            "level. They are ranked by how far the move shifts a score: between the two levels, or "
            "over two standard deviations of a number."
        )


def _sensitive_effects(model: FittedModel, alpha: float, rare: set[str]) -> Iterator[Part]:
    table = both_effects(model, alpha)
    table = table[~table["role"].isin(["intercept", "predictor"]) & ~table["term"].isin(rare)]
    cells: dict[str, list[str]] = {}
    for name, row in zip(_names(model, table), table.itertuples(), strict=True):
        limits = f" [{number(row.conf_low)}, {number(row.conf_high)}]" * pd.notna(row.conf_low)
        cells.setdefault(name, [name]).append(number(row.estimate) + limits)
    header = ["", *["Overall effect"] * is_two_stage(model), "Effect at equal predictors"]
    yield heading("How the sensitive attributes enter a prediction")
    text = (
        f"The effect at equal predictors is the difference in {_unit(model)} between two people "
        "who differ only in that respect."
    )
    if is_two_stage(model):
        text += (
            " The overall effect, which the bound shrinks, includes what passes through the "
            "predictors. To offset that, the first may be large, or of the opposite sign."
        )
    yield paragraph(f"{text} The intervals are at {100 * (1 - alpha):g}%.")
    effects = Table(list(cells.values()), "l" + "r" * (len(header) - 1), header)
    yield from if_short([effects] if cells else [], 20, "these effects")


def data_and_fit(model: FittedModel, audited: ModelAudit | None, rare: set[str]) -> Iterator[Part]:
    """The columns that the model reads, the rows that it left out, and its fit statistics."""
    design, fit = model.design, model.fit
    pairs = [
        ("Formula", design.formula),
        ("Classes", ", ".join(map(str, design.response.classes))),
        ("Sensitive", ", ".join(design.sensitive_terms)),
        ("Predictors", ", ".join(design.predictor_terms) or "none"),
        *((role.capitalize(), label) for role, label in design.roles.items()),
        ("Weight type", design.weight_type if design.weights else ""),
    ]
    yield facts([(name, value) for name, value in pairs if value])
    left_out = {
        "Training rows set aside": fit.set_aside.counts,
        "Training rows dropped, by the column that is missing": model.training.missing_counts,
    }
    if audited is not None and audited.sample is not model.sample:
        left_out["Rows given that were dropped, likewise"] = audited.sample.missing_counts
    for title, counts in left_out.items():
        if counts:
            yield Table([[why, count(n)] for why, n in counts.items()], "lr", [title, "Rows"])
    yield heading("The fit to the training rows")
    yield facts([*model_facts(model), *fit_facts(model), *setting_facts(model)])
    yield from map(figure_table, fit.tables)
    parts = [(name, number(x)) for name, x in fit.fairness.components.items() if name not in rare]
    if parts:
        yield heading("The parts of the unfairness")
        yield facts(parts)


def estimates(model: FittedModel, alpha: float, rare: set[str]) -> Iterator[Part]:
    """The coefficients or the average effects, with intervals and p-values."""
    linear, source = has_coefficients(model), model.uncertainty
    table = (both_effects(model, alpha) if linear else tidy(model, alpha)).copy()
    is_rare = table["term"].isin(rare)
    table.loc[is_rare, "estimate":] = float("nan")
    lead = "This model has no coefficients. Each figure is the average change in the prediction"
    lead = f"A coefficient is the change in {_unit(model)}" if linear else lead
    levels = baselines([model.design], model.fit.needs_sensitive)
    yield paragraph(f"{lead} for one more unit, or against the baseline level. {' '.join(levels)}")
    yield from estimate_tables(table, model.design, "coef" if linear else "dy/dx", source.df, alpha)
    text = f" A dash ({DASH}) stands where no figure can be given."
    if is_rare.any():
        text += f" None is shown that describes a level of fewer than {FEWEST_SHOWN} rows."
    yield caption(method_note(source, alpha) + text)
    yield from relevance(model)


def diagnostics(audited: ModelAudit) -> Iterator[Part]:
    """The plots that add to the audit."""
    model, response = audited.model, audited.model.design.response
    names, text = usual_panels(response), "A model that fits follows the dashed lines."
    if isinstance(response, Survival):
        names = ["martingale", "cox-snell"]
    elif response.classes:
        names = ["roc"] if isinstance(response, Binary) else ["confusion", "roc", "calibration"]
        text = "A model that ranks the rows at random has its ROC curve on the dashed line."
    if audited.findings.setting.has_response:
        draw = partial(plot_panels, names, model, sample=audited.sample)
        yield Picture("diagnostics", text, draw)
    if isinstance(response, Survival) and model.sample is not None:
        tests = TimeTrend.of(model, "km").tests().itertuples(name=None)
        rows = [[term, statistic(value), count(df), pvalue(p)] for term, value, p, df in tests]
        yield heading("Proportional hazards")
        yield paragraph(
            "A small p-value says that a term's hazard ratio changes with time. The test is of the "
            "training rows and the fit with no bound, and allows for no clusters."
        )
        yield Table(rows, "lrrr", ["", "chi2", "df", "p"])
        text = "Scaled Schoenfeld residuals. Under proportional hazards their trend is level."
        yield Picture("schoenfeld", text, partial(plot_schoenfeld, model))
