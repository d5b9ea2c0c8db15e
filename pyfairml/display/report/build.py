"""From a model and its audit, or from an audit alone, to the sections of a report."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date

from pyfairml.core.errors import FairModelError, Note
from pyfairml.display.audit import AuditTables
from pyfairml.display.report import front, groups
from pyfairml.display.report.content import (
    Items,
    Part,
    Report,
    Section,
    Text,
    attempt,
    omission,
)
from pyfairml.display.report.cost import other_bounds
from pyfairml.display.report.model import account, data_and_fit, diagnostics, estimates
from pyfairml.display.summary import doubts
from pyfairml.evaluation.audit import Findings
from pyfairml.evaluation.comparators import UNCONSTRAINED, ModelAudit, comparators
from pyfairml.evaluation.review import rare_columns
from pyfairml.fitted.estimates import has_coefficients
from pyfairml.fitted.model import FittedModel

_SCOPE = "This report states measurements. It makes no finding on fairness or lawfulness."


def model_report(
    model: FittedModel, audited: ModelAudit | None, alpha: float, call: Iterable[Part]
) -> tuple[Report, list[Note]]:
    """The report of a model, and what was found to warn of in making it."""
    notes, rare, sections = list[Note](), rare_columns(model), list[Section]()
    first = list(front.introduction(model, audited, alpha, notes))
    title = "Coefficients" if has_coefficients(model) else "Average effects"
    body = [Section("model", "The model", attempt("its effects", account(model, alpha, rare)))]
    sections = [
        Section(
            "data", "The data and the fit", attempt("the fit", data_and_fit(model, audited, rare))
        ),
        Section("coefficients", title, attempt("the estimates", estimates(model, alpha, rare))),
    ]
    if audited is None:
        what, reason = (
            "the audit, the cost of the bound and the diagnostics",
            "It was given no rows.",
        )
        first.append(omission(what, reason, "A saved model holds none: pass them as data=."))
    else:
        tables = AuditTables(audited.findings)
        first += front.measurements(tables)
        body.append(Section("groups", "The groups", list(groups.by_group(tables, audited))))
        body.append(
            Section("cost", "The cost of the bound", attempt("the cost", _cost(audited, tables)))
        )
        sections.append(
            Section("audit", "The whole audit", list(groups.whole_audit(audited.findings)))
        )
        if audited.findings.setting.has_response:
            sections.append(
                Section("diagnostics", "Diagnostics", attempt("a test", diagnostics(audited)))
            )
        of_rows = () if audited.sample is model.sample else audited.sample.notes
        notes[:0] = audited.findings.warnings
    sections.append(Section("call", "To reproduce", list(call)))
    known = list(model.notes)
    with suppress(FairModelError):
        known = doubts(model, alpha)
    for note in notes:
        is_given = audited is not None and note in of_rows
        known.append(
            replace(note, finding=f"In the rows given: {note.finding}") if is_given else note
        )
    title = f"Model report: {model.design.response.label}"
    return _assemble(title, f"{model.estimator.title}, ", first, known, body, sections), notes


def _cost(audited: ModelAudit, tables: AuditTables) -> Iterator[Part]:
    yield from groups.differences(tables)
    if UNCONSTRAINED not in comparators(audited.model)[0]:
        reason = "It needs refits to the training rows, which could not be made."
        advice = "A saved model does not hold those rows: report on the model as it was fitted."
        yield omission("the cost along r", reason, advice * (audited.model.sample is None))
    elif not audited.findings.setting.has_response:
        yield omission("the cost along r", "It needs the response, which the rows given lack.")
    else:
        yield from other_bounds(audited, tables)


def audit_report(audit: Findings) -> Report:
    """The report of an audit alone."""
    tables, label = AuditTables(audit), audit.setting.response.label
    first = [front.decision_rule(tables), *front.measurements(tables)]
    body = [
        Section("groups", "The groups", list(groups.by_group(tables))),
        Section("cost", "Differences between the models", list(groups.differences(tables))),
    ]
    appendix = [Section("audit", "The whole audit", list(groups.whole_audit(audit)))]
    title = "Audit report" + f": {label}" * bool(label)
    return _assemble(title, "", first, audit.warnings, body, appendix)


def _assemble(
    title: str,
    of: str,
    first: list[Part],
    notes: Sequence[Note],
    body: list[Section],
    appendix: list[Section],
) -> Report:
    """Add the warnings and the remarks, and leave out of the appendix what the body has."""
    lines = list(dict.fromkeys(note.finding for note in notes if note.warn))
    if lines:
        at = sum(isinstance(part, Text) for part in first)
        first.insert(at, Text(f"Section 2 has {len(lines)}. Read it first.", "Warnings."))
        body.insert(0, Section("warnings", "Warnings", [Items(lines)]))
    if remarks := [*dict.fromkeys(note.finding for note in notes if note.finding not in lines)]:
        appendix.insert(0, Section("notes", "Notes", [Items(remarks)]))
    shown = [part for section in body for part in section.parts]
    appendix = [replace(one, parts=[p for p in one.parts if p not in shown]) for one in appendix]
    body = [Section("summary", "Summary", first), *(one for one in body if one.parts)]
    byline = f"{of}pyfairml {sys.modules['pyfairml'].__version__}, {date.today()}. {_SCOPE}"
    return Report(title, byline, body, appendix)
