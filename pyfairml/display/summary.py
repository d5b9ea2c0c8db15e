"""The summary of one model, and its estimates as a tidy table."""

from contextlib import suppress

import numpy as np
import pandas as pd

from pyfairml.core.errors import UnavailableError, listing
from pyfairml.display.coefficients import baselines, estimate_tables, method_note
from pyfairml.display.document import Summary
from pyfairml.display.overview import overview, specification
from pyfairml.display.tables import Table, number
from pyfairml.fitted.estimates import coefficient_frame, has_coefficients, ratio_name
from pyfairml.fitted.hypotheses import zero_test
from pyfairml.fitted.margins import marginal_effects
from pyfairml.fitted.model import FittedModel
from pyfairml.fitted.thin import thin_levels, thin_note
from pyfairml.models.ridge.estimator import TwoStageFit

NOT_DIRECT = (
    "A sensitive coefficient is not a direct effect: it includes what passes through the "
    "predictors, and what shrinkage borrows from correlated attributes."
)
_COMPONENTS = (
    "The bound applies to Unfairness, on these rows. The figures that follow it are its "
    "components (fairness.components), which need not add up to it and may exceed the bound."
)
_RAW = (
    "These are raw_params: coefficients on the original columns. A sensitive one includes the "
    "model's correction for the predictors, so it need not be 0 in a fair model."
)


def tidy(trained: FittedModel, alpha: float | None = 0.05, raw: bool = False) -> pd.DataFrame:
    """One row for each coefficient, or for each marginal effect if there are no coefficients.

    With no ``alpha`` there is no inference.
    """
    if has_coefficients(trained) or raw or alpha is None:
        return coefficient_frame(trained, alpha, raw)
    return marginal_effects(trained).tidy(alpha)


def coefficient_tables(
    trained: FittedModel, alpha: float | None = 0.05, raw: bool = False
) -> list[Table]:
    """``tidy`` under subheadings, in one table for each class or response."""
    if alpha is None and not raw and not has_coefficients(trained):
        return []
    label = "coef" if has_coefficients(trained) else "dy/dx"
    df = np.inf if alpha is None else trained.uncertainty.df
    return estimate_tables(tidy(trained, alpha, raw), trained.design, label, df, alpha or 0.05)


def is_two_stage(trained: FittedModel) -> bool:
    """Whether ``params`` are on decorrelated predictors, and so differ from ``raw_params``."""
    return isinstance(trained.fit, TwoStageFit)


def coefficient_notes(
    trained: FittedModel, alpha: float | None = 0.05, raw: bool = False
) -> list[str]:
    """How to read ``coefficient_tables``."""
    design, linear = trained.design, has_coefficients(trained)
    if alpha is None and not linear:
        return []
    table = tidy(trained, alpha, raw)
    notes = [] if linear else marginal_effects(trained).notes
    if alpha is not None:
        source = trained.uncertainty
        notes += [method_note(source, alpha), *(note.text for note in source.notes)]
    sensitive = table[table["role"] == "sensitive"]
    if is_two_stage(trained) and (raw or sensitive["estimate"].any()):
        notes.append(_RAW if raw else NOT_DIRECT)
    if alpha is not None and linear:
        if sensitive["std_error"].notna().any() and (thin := thin_levels(trained)):
            notes.append(thin_note(thin).text)
        fixed = table["term"][(table["estimate"] == 0) & table["std_error"].isna()].unique()
        if len(fixed):
            notes.append(
                f"The bound fixes {listing(fixed)} at zero, so there is no standard error or "
                "p-value, and a dash is shown."
            )
        notes += _not_from_ratio(trained, table, alpha)
    if linear and "class" in table and not trained.fit.family.quadratic:
        notes.append(
            "Each term's coefficients sum to zero over the classes. ratios() sets each class "
            "against the first."
        )
    elif linear and not trained.fit.family.quadratic:
        notes.append(f"ratios() gives exp(coef): the {ratio_name(trained)} ratios, with intervals.")
    return notes + baselines([design], not sensitive.empty)


def _not_from_ratio(trained: FittedModel, table: pd.DataFrame, alpha: float) -> list[str]:
    """Say so where a reader who divides an estimate by its error would get other figures."""
    source = trained.uncertainty
    reach = source.critical(alpha) * table["std_error"]
    gap = (table["conf_high"] - table["conf_low"] - 2 * reach).abs()
    if source.draws is not None or not (gap > 0.01 * reach).any():
        return []
    return [
        "Where the bound shapes a coefficient, its interval and p-value allow for that, and do not "
        "follow from the standard error alone."
    ]


def _tests(trained: FittedModel, alpha: float, raw: bool) -> Table:
    """The covariance, and what inference says of the model as a whole."""
    rows = [["Covariance type:", trained.uncertainty.description]]
    with suppress(UnavailableError):
        error = trained.unfairness_error()
        limits = error.limit(alpha / 2), error.limit(1 - alpha / 2)
        low, high = (f"{limit:.4f}" if limits[1] >= 0.001 else number(limit) for limit in limits)
        label = f"Unfairness in the population ({100 * (1 - alpha):g}% interval):"
        rows.append([label, f"{low} to {high}"])
    testable = has_coefficients(trained) and not raw
    if testable and (test := zero_test(trained, trained.design.sensitive_names)):
        shown = "withheld: see notes" if thin_levels(trained) else test.summary()
        rows.append(["Test that all sensitive coefficients are 0:", shown])
    return Table(rows, "lr")


def summary(trained: FittedModel, alpha: float | None = 0.05, raw: bool = False) -> Summary:
    """The whole summary. With no ``alpha`` there is no inference."""
    estimates, tables = coefficient_tables(trained, alpha, raw), overview(trained)
    if alpha is not None:
        tables.append(_tests(trained, alpha, raw))
    notes = [note.text for note in trained.notes]
    if trained.fit.fairness.components:
        notes.append(_COMPONENTS)
    notes += [*coefficient_notes(trained, alpha, raw), *trained.fit.remarks()]
    return Summary(
        f"{trained.estimator.title} Results",
        [*tables, *estimates],
        list(dict.fromkeys(notes)),
        specification(trained),
    )
