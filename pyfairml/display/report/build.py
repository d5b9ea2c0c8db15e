"""From a model and its audit, or from an audit alone, to a report."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from pyfairml.core.errors import FairModelError, InputError, Note
from pyfairml.design.table import is_path
from pyfairml.display.audit import AuditTables
from pyfairml.display.report import front, groups
from pyfairml.display.report.call import reproduction
from pyfairml.display.report.content import Part, Sections, attempt, items, omission, paragraph
from pyfairml.display.report.layout import check_report_path
from pyfairml.display.report.model import account, data_and_fit, diagnostics, estimates
from pyfairml.display.summary import doubts
from pyfairml.evaluation.comparators import audit_model
from pyfairml.evaluation.options import AuditOptions
from pyfairml.evaluation.review import rare_columns
from pyfairml.files import check_output
from pyfairml.fitted.estimates import has_coefficients
from pyfairml.fitted.model import FittedModel

_SCOPE = "This report states measurements. It makes no finding on fairness or lawfulness."


def write_report(
    model: FittedModel, path: Any, data: Any, title: Any, given: Mapping[str, Any]
) -> list[Note]:
    """Write a model's report, and return what to warn of."""
    output, options, audited = _request(path, title, data), AuditOptions.of("report", given), None
    call = [*reproduction(model, output, data, ({"title": title} if title else {}) | {**given})]
    if data is not None or model.sample is not None or set(given) - {"alpha"}:
        audited = audit_model(model, data, options)
        model = audited.model
    alpha, rare, notes = options.alpha, rare_columns(model), list[Note]()
    first = [*front.introduction(model, audited, alpha, notes)]
    body = {"model": ("The model", attempt("its effects", account(model, alpha, rare)))}
    effects = "Coefficients" if has_coefficients(model) else "Average effects"
    appendix = {
        "data": ("The data and the fit", attempt("the fit", data_and_fit(model, audited, rare))),
        "coefficients": (effects, attempt("the estimates", estimates(model, alpha, rare))),
    }
    known, measured = list(model.notes), list[Part]()
    with suppress(FairModelError):
        known = doubts(model, alpha)
    if audited is None:
        advice = "A saved model holds none: pass them as data=."
        measured.append(omission("the audit and the diagnostics", "It was given no rows.", advice))
    else:
        tables, notes = AuditTables(audited.findings), [*audited.findings.warnings, *notes]
        measured += front.measurements(tables)
        body["groups"] = "The groups", [*groups.by_group(tables, audited)]
        body["cost"] = "The cost of the bound", attempt("the cost", groups.cost(tables, audited))
        appendix["audit"] = "The whole audit", [*groups.whole_audit(tables)]
        appendix["diagnostics"] = "Diagnostics", attempt("a test", diagnostics(audited))
        for note in notes:
            lead = "In the rows given: " * (data is not None and note in audited.sample.notes)
            known.append(Note(lead + note.finding, note.warn))
    title, of = title or f"Model report: {model.design.response.label}", model.estimator.title
    appendix["call"] = "To reproduce", call
    return notes + _publish(output, title, f"{of}, ", first, measured, known, body, appendix)


def write_audit_report(tables: AuditTables, path: Any, title: Any) -> list[Note]:
    """Write the report of an audit alone, and return what to warn of."""
    output, label = _request(path, title, None), tables.audit.setting.response.label
    body = {"groups": ("The groups", [*groups.by_group(tables)])}
    body["cost"] = "Differences between the models", [*groups.cost(tables)]
    appendix = {"audit": ("The whole audit", [*groups.whole_audit(tables)])}
    first = [front.decision_rule(tables)], [*front.measurements(tables)], tables.audit.warnings
    title = title or "Audit report" + f": {label}" * bool(label)
    return _publish(output, title, "", *first, body, appendix)


def _request(path: str | os.PathLike[str], title: Any, data: Any) -> Path:
    if title is not None and not isinstance(title, str):
        raise InputError(f"title must be text, not {type(title).__name__}.")
    check_report_path(path)
    return check_output(path, [data] if is_path(data) else [])


def _publish(
    output: Path,
    title: str,
    of: str,
    first: Sequence[Part],
    measured: Sequence[Part],
    notes: Sequence[Note],
    body: Sections,
    appendix: Sections,
) -> list[Note]:
    """Add the warnings and the remarks, leave out of the appendix what the body has, and write."""
    if lines := [*dict.fromkeys(note.finding for note in notes if note.warn)]:
        text = f"There {'is one' if len(lines) == 1 else f'are {len(lines)}'}, on the next page."
        first = [*first, paragraph(text, "Warnings.")]
        body = {"warnings": ("Warnings", [items(lines)]), **body}
    if remarks := [*dict.fromkeys(note.finding for note in notes if note.finding not in lines)]:
        appendix = {"notes": ("Notes", [items(remarks)]), **appendix}
    shown = [part for _, parts in body.values() for part in parts]
    appendix = {k: (n, [p for p in parts if p not in shown]) for k, (n, parts) in appendix.items()}
    body = {"summary": ("Summary", [*first, *measured]), **body}
    byline = f"{of}pyfairml {sys.modules['pyfairml'].__version__}, {date.today()}. {_SCOPE}"
    return check_report_path(output).write(output, title, byline, body, appendix)
