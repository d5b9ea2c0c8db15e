"""The summary of one model, and its estimates as a tidy table."""

from contextlib import suppress

import numpy as np
import pandas as pd

from pyfairml.core.errors import Note, UnavailableError
from pyfairml.display.coefficients import baselines, estimate_tables, joint_result, method_note
from pyfairml.display.document import Summary
from pyfairml.display.overview import overview, specification
from pyfairml.display.tables import DASH, Table, number
from pyfairml.fitted.estimates import (
    both_effects,
    coefficient_frame,
    has_coefficients,
    is_two_stage,
    wald_statistics,
)
from pyfairml.fitted.hypotheses import zero_test
from pyfairml.fitted.margins import marginal_effects, margins_frame
from pyfairml.fitted.model import FittedModel

_TWO_EFFECTS = (
    "A sensitive term's overall effect (params), which the bound shrinks, includes what passes "
    "through the predictors. Its effect at equal predictors (raw_params) is the difference between "
    "two people who differ only in that term, and need not be 0 in a fair model."
)
_RAW = (
    "These are raw_params, on the original columns. A sensitive one is the difference between two "
    "people who differ only in that term, and need not be 0 in a fair model."
)


def tidy(model: FittedModel, alpha: float | None = 0.05, raw: bool = False) -> pd.DataFrame:
    """One row for each coefficient, or for each marginal effect if there are no coefficients.

    With no ``alpha`` there is no inference.
    """
    if has_coefficients(model) or raw or alpha is None:
        return coefficient_frame(model, alpha, raw)
    return margins_frame(model, marginal_effects(model), alpha)


def coefficient_tables(
    model: FittedModel, alpha: float | None = 0.05, raw: bool = False
) -> list[Table]:
    """``tidy`` under subheadings, in one table for each class or response."""
    if alpha is None and not raw and not has_coefficients(model):
        return []
    label = "coef" if has_coefficients(model) else "dy/dx"
    df = np.inf if alpha is None else model.uncertainty.df
    is_plain = raw or not has_coefficients(model)
    table = tidy(model, alpha, raw) if is_plain else both_effects(model, alpha)
    return estimate_tables(table, model.design, label, df, alpha or 0.05)


def coefficient_notes(
    model: FittedModel, alpha: float | None = 0.05, raw: bool = False
) -> list[str]:
    """How to read ``coefficient_tables``."""
    notes = [_RAW if raw else _TWO_EFFECTS] if is_two_stage(model) else []
    if alpha is None:
        return notes
    if not has_coefficients(model):
        notes += [note.text for note in marginal_effects(model).notes if not note.warn][:1]
    table, source = tidy(model, alpha, raw), model.uncertainty
    text = method_note(source, alpha)
    if (np.isnan(wald_statistics(table, source.df)) & table["p_value"].notna()).any():
        text += " Where a p-value does not follow from coef / std err, that ratio is left out."
    if ((table["estimate"] == 0) & table["std_error"].isna()).any():
        text += " A coefficient that the bound fixes at zero has no error."
    return [*notes, text]


def doubts(model: FittedModel, alpha: float | None) -> list[Note]:
    """What is particular to this fit, its data and its errors, with the warnings first."""
    notes = [*model.notes, *model.statistics.notes]
    if alpha is not None:
        notes += model.uncertainty.notes
        if not has_coefficients(model):
            notes += [note for note in marginal_effects(model).notes if note.warn]
    return sorted(notes, key=lambda note: not note.warn)


def _tests(model: FittedModel, alpha: float, raw: bool) -> Table:
    """The covariance, and what inference says of the model as a whole."""
    rows = [["Covariance type:", model.uncertainty.description]]
    with suppress(UnavailableError):
        error = model.unfairness_error()
        if error.cross_fitted:
            rows.append(["Unfairness on rows left out (cross-fitted):", number(error.value)])
        limits = error.limit(alpha / 2), error.limit(1 - alpha / 2)
        low, high = (f"{limit:.4f}" if limits[1] >= 0.001 else number(limit) for limit in limits)
        label = f"Unfairness in the population ({100 * (1 - alpha):g}% interval):"
        rows.append([label, f"{low} to {high}" if np.isfinite(limits).all() else DASH])
    testable = has_coefficients(model) and not raw
    if testable and (test := zero_test(model, model.design.sensitive_names)):
        rows.append(["Test that all sensitive coefficients are 0:", joint_result(test)])
    return Table(rows, "lr")


def summary(model: FittedModel, alpha: float | None = 0.05, raw: bool = False) -> Summary:
    """The whole summary. With no ``alpha`` there is no inference."""
    estimates, tables = coefficient_tables(model, alpha, raw), overview(model)
    if alpha is not None:
        tables.append(_tests(model, alpha, raw))
    notes = [*(note.text for note in doubts(model, alpha)), *coefficient_notes(model, alpha, raw)]
    return Summary(
        f"{model.estimator.title} Results",
        [*tables, *estimates],
        list(dict.fromkeys(notes)),
        specification(model) + baselines([model.design], model.fit.needs_sensitive),
    )
