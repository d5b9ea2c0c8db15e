"""The main measurements, for a reader who goes no further than the first page."""

from collections.abc import Iterator
from contextlib import suppress

from pyfairml.core.errors import FairModelError, Note
from pyfairml.display.audit import AuditTables
from pyfairml.display.report.account import bound, joined, use_of_sensitive
from pyfairml.display.report.content import Part, Text
from pyfairml.display.tables import Table, number
from pyfairml.evaluation.audit import LARGE, Findings
from pyfairml.evaluation.comparators import OMITTED, ModelAudit
from pyfairml.fitted.measured import require_groups
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.unfairness import UnfairnessError, unfairness_error

_OF_ERROR = ("rmse", "error_rate", "auc", "concordance")


def summary(
    model: FittedModel, audited: ModelAudit | None, alpha: float, notes: list[Note]
) -> Iterator[Part]:
    """The first section. What a reviewer should be warned of is added to ``notes``."""
    names = joined(model.design.sensitive_variables)
    yield Text(
        f"It predicts {model.design.response.target}. Its sensitive attributes, S: {names}.",
        "The model.",
    )
    yield use_of_sensitive(model)
    text = bound(model)
    with suppress(FairModelError):
        interval = _interval(model.unfairness_error(), alpha)
        text += f" For the population, the unfairness has a {interval}."
    yield Text(text + _on_other_rows(model, audited, alpha, notes), "Unfairness.")
    if audited is not None:
        yield from measurements(audited.findings)


def _interval(error: UnfairnessError, alpha: float) -> str:
    low, high = (number(error.limit(level)) for level in (alpha / 2, 1 - alpha / 2))
    return f"{100 * (1 - alpha):g}% interval of {low} to {high}"


def _on_other_rows(
    model: FittedModel, audited: ModelAudit | None, alpha: float, notes: list[Note]
) -> str:
    if audited is None or audited.sample is model.sample:
        return ""
    setting, rows = audited.findings.setting, audited.sample.rows
    if not setting.has_response:
        return ""
    try:
        require_groups(rows)
        found = model.estimator.unfairness(model.fit, rows)
    except FairModelError as error:
        return f" It could not be measured on {AuditTables(audited.findings).rows}. {error}"
    text = f"On {AuditTables(audited.findings).rows}, the unfairness is {number(found.value)}"
    with suppress(FairModelError):
        text += f" ({_interval(unfairness_error(model.estimator, model.fit, rows, True), alpha)})"
    notes += found.notes
    limit = model.fit.fairness.bound
    if limit is not None and model.estimator.r != 1 and found.value > limit + 1e-7:
        text += f", which is above the bound of {limit:g}"
        notes.append(Note(f"{text}."))
    return f" {text}."


def measurements(audit: Findings) -> Iterator[Part]:
    """One table of accuracy and of each attribute's gaps, with a column for each model."""
    setting, text = audit.setting, AuditTables(audit)
    rows = text.by_measure(audit.overall[audit.overall["measure"].isin(_OF_ERROR)])
    rows = [["Accuracy on all rows"], *rows] if rows else []
    main = [text.headline, "impact_ratio", "prediction_ratio"]
    gaps = text.shown_gaps(audit.gaps[audit.gaps["measure"].isin(main)], large=True)
    for name in text.attributes:
        own = gaps[gaps["attribute"] == name]
        widest = own[own["measure"] == text.headline].nlargest(1, "estimate")["output"]
        if len(setting.outputs) > 1:
            own = own[own["output"].isin(widest)]
        if len(own):
            aside = " (small groups set aside)" * bool((own["among"] == LARGE).any())
            found = text.by_measure(own, named=main)
            found[0][0] = f"Gap in {found[0][0][0].lower()}{found[0][0][1:]}"
            rows += [[name + aside], *found]
    if not rows:
        return
    said = f"These are measured on {text.rows}, with {text.level} intervals in brackets."
    if selection := text.selection():
        said += (
            f" A row is selected if {selection}. The impact ratio is the lowest group's "
            "selection rate over the highest's."
        )
    else:
        said += f" A prediction is {text.prediction()}."
    if len(setting.outputs) > 1:
        said += " For each attribute, the class or response with the widest gap is shown."
    if setting.model and len(text.titles) > 1:
        said += " For comparison, the other columns have no bound"
        said += ", and the last never sees S." if OMITTED in text.titles else "."
    if any(cell.startswith("!") for row in rows for cell in row[1:]):
        said += f" ! marks a figure that rests on fewer than {setting.min_size} rows."
    yield Text(said, "Accuracy and gaps.")
    yield Table(rows, "l" + "r" * len(text.titles), ["", *text.titles.values()])
