"""From a trained model and its audit to the sections of a report."""

import sys
from collections.abc import Callable, Iterator
from datetime import date
from functools import partial

from pyfairml.core.errors import Note, UnavailableError
from pyfairml.display.audit import AuditTables
from pyfairml.display.overview import fit_facts, model_facts
from pyfairml.display.plots.diagnostics import plot_diagnostics
from pyfairml.display.report import drawing, tables
from pyfairml.display.report.account import account
from pyfairml.display.report.content import (
    Facts,
    Gap,
    Items,
    Part,
    Picture,
    Report,
    Section,
    Text,
    attempt,
)
from pyfairml.display.report.cost import cost
from pyfairml.display.report.findings import measurements, summary
from pyfairml.evaluation.audit import Findings
from pyfairml.evaluation.comparators import ModelAudit
from pyfairml.fitted.estimates import has_coefficients
from pyfairml.fitted.model import FittedModel

_SCOPE = (
    "This report states measurements. It makes no finding on the fairness or the lawfulness of the "
    "model: those depend on how it is used, and on the rules that apply."
)
_NEEDS_ROWS = "needs rows, which a saved model does not hold. Pass them as data=."
_PANELS = {
    "numeric": "Residuals should scatter evenly about zero, and follow the line in the Q-Q plot.",
    "count": "The trend of the observed counts should follow the dashed line.",
    "binary": "The confusion matrix is at a threshold of 0.5.",
    "classes": "The confusion matrix is that of the most probable class.",
    "survival": "Cox-Snell residuals should follow the dashed line.",
}


def build(
    model: FittedModel,
    audited: ModelAudit | None,
    title: str | None,
    alpha: float,
    notes: list[Note],
) -> Report:
    """Every section up to the warnings. Parts that cannot be made are added to ``notes``."""

    def of_rows(what: str, parts: Callable[[ModelAudit], Iterator[Part]]) -> list[Part]:
        if audited is None:
            return [Gap(f"This part {_NEEDS_ROWS}")]
        return attempt(what, parts(audited), notes)

    if audited is None:
        notes.append(Note(f"The report has no audit, cost or diagnostic plots: each {_NEEDS_ROWS}"))
    estimates = attempt("the estimates", tables.estimates(model, alpha), notes)
    fit = attempt("the measures of fit", _fit(model), notes)
    sections = [
        Section("summary", "Summary", list(summary(model, audited, alpha, notes))),
        Section("model", "The model and the bound", list(account(model))),
        Section("data", "The data", list(tables.data(model, audited))),
        Section(
            "coefficients",
            "Coefficients" if has_coefficients(model) else "Average effects",
            estimates,
        ),
        Section(
            "audit", "Audit by group", of_rows("the audit", lambda one: tables.audit(one.findings))
        ),
        Section("cost", "The cost of fairness", of_rows("the cost along r", cost)),
        Section("diagnostics", "Diagnostics", fit + of_rows("the diagnostic plots", _plots)),
    ]
    version = sys.modules["pyfairml"].__version__
    return Report(
        title or f"Model report: {model.design.response.label}",
        f"{model.estimator.name}, pyfairml {version}, {date.today().isoformat()}",
        _SCOPE,
        sections,
    )


def audit_report(findings: Findings, title: str | None) -> Report:
    """The report of an audit alone."""
    text, version = AuditTables(findings, full=True), sys.modules["pyfairml"].__version__
    differences = [*text.cost(), *text.gap_differences()]
    sections = [
        Section("summary", "Summary", list(measurements(findings))),
        Section("audit", "Audit by group", [*tables.audit(findings), *differences]),
    ]
    byline = f"pyfairml {version}, {date.today().isoformat()}"
    return Report(title or f"Audit: {findings.setting.response.label}", byline, _SCOPE, sections)


def _fit(model: FittedModel) -> Iterator[Part]:
    yield Text("These figures describe the fit to the training rows.")
    yield Facts([*model_facts(model), *fit_facts(model)])


def _plots(audited: ModelAudit) -> Iterator[Part]:
    model, setting = audited.model, audited.findings.setting
    if not setting.has_response:
        raise UnavailableError("They need the response, which the rows given do not have.")
    plot = partial(plot_diagnostics, model, audited.sample)
    kind = model.design.kind
    most = 11 if kind != "numeric" else 6 + 3 * len(setting.outputs)
    caption = f"Diagnostics on {AuditTables(audited.findings).rows}. {_PANELS[kind]}"
    yield Picture("diagnostics", caption, partial(drawing.borrowed, plot, most))


def warnings_section(model: FittedModel, audited: ModelAudit | None, notes: list[Note]) -> Section:
    """All that was warned of in fitting, in inference, in the audit and in the report."""
    found = [*(n for n in model.training.notes if n.warn), *model.fit.notes]
    if "uncertainty" in model.figures:
        found += model.uncertainty.notes
    lines = [note.text for note in found]
    if not model.fit.converged:
        lines.insert(0, "The fit did not converge, so no figure here can be relied on.")
    if audited is not None:
        setting, small = audited.findings.setting, audited.findings.groups["small"]
        own = audited.sample.notes if not setting.training else ()
        lines += [f"In the rows given: {note.text}" for note in own if note.warn]
        lines += [note.text for note in audited.findings.warnings if note.warn and note not in own]
        if small.any():
            lines.append(
                f"Audited groups with fewer than {setting.min_size} rows: {small.sum():,} of "
                f"{len(small):,}. Their figures are marked with !, and tell little."
            )
        if setting.training:
            lines.append("The audit is of the training rows. Expect larger errors on new rows.")
    lines = list(dict.fromkeys([*lines, *(note.text for note in notes)]))
    return Section("warnings", "Warnings", [Items(lines) if lines else Text("There are none.")])
