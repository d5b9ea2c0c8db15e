"""``pyfairml audit`` and ``pyfairml report``."""

from argparse import Namespace
from typing import Any

import pandas as pd

from pyfairml import api
from pyfairml.api.scope import in_empty_scope
from pyfairml.cli.console import Console, to_json
from pyfairml.cli.messages import flag
from pyfairml.cli.options import AUDIT, DECISION, given
from pyfairml.cli.reading import read_data, read_for_model
from pyfairml.core.errors import InputError
from pyfairml.design.request import ROLES
from pyfairml.files import check_output

_OF_SCORES = ("response", "weight_type", "groups")
_OF_ROWS = ("weights", "offset", "exposure")


def audit(options: Namespace, console: Console) -> None:
    """Print the audit of a saved model, of columns of scores, or of both side by side."""
    check_report(options.report, options.title, [options.model, options.data])
    if options.model is None and not (options.scores and options.by):
        raise InputError(
            "Give a saved model before DATA; or name DATA's scores and the attributes to compare, "
            "as in --scores score --by sex."
        )
    for name in given(options, ["offset"] if options.scores else _OF_SCORES):
        needs = "cannot go with" if options.scores else "needs"
        raise InputError(f"{flag(name)} {needs} --scores.")
    if options.model is None:
        results, table = None, read_data(options, console, columns_named(options))
    else:
        results = api.load(options.model, trusted=bool(options.trusted))
        table = _rows_to_audit(options, console, results)
    arguments = audit_arguments(options) | given(options, [*_OF_ROWS, *_OF_SCORES])
    with console.step("Auditing"):
        found = audit_rows(table, results, options.scores, arguments)
    if options.report is not None:
        with console.step("Writing the report", f"Wrote the report to {options.report}."):
            found.report(options.report, title=options.title)
    console.show(to_json(found.to_dict()) if options.json else found.summary(bool(options.full)))


def report(options: Namespace, console: Console) -> None:
    """Write the report of a saved model."""
    check_report(options.output, options.title, [options.model, options.data])
    results = api.load(options.model, trusted=bool(options.trusted))
    table = None if options.data is None else _rows_to_audit(options, console, results)
    arguments = audit_arguments(options) | given(options, _OF_ROWS)
    write_report(results, options.output, table, arguments, options, console)
    if options.json:
        console.show(to_json({"output": options.output}))


def write_report(
    results: api.Results, path: str, rows: Any, arguments: Any, options: Namespace, console: Console
) -> None:
    """Write a model's report, with any ``--scores`` among its comparators."""
    arguments = arguments | {"title": options.title, "outside": options.scores}
    with console.step("Writing the report", f"Wrote the report to {path}."):
        in_empty_scope(results.report, path, rows, **arguments)


def check_report(path: str | None, title: str | None, inputs: list[str | None]) -> None:
    """Refuse, before any work, a report that cannot be written."""
    if path is not None:
        from pyfairml.display.report import check_report_path

        check_output(path, inputs)
        check_report_path(path)
    elif title is not None:
        raise InputError("--title belongs to the report. Add --report report.html.")


def audit_arguments(options: Namespace) -> dict[str, Any]:
    """The keywords of ``audit`` and ``report`` that the user gave."""
    seed = {} if options.seed is None else {"random_state": options.seed}
    reference = {"reference": dict(options.reference)} if options.reference else {}
    return given(options, DECISION | AUDIT) | seed | reference


def audit_rows(
    table: pd.DataFrame, results: Any, scores: list[str] | None, arguments: dict[str, Any]
) -> api.Audit:
    """A model beside its comparators; or columns of scores, beside the model if there is one."""
    if not scores:
        return in_empty_scope(results.audit, table, **arguments)
    prediction: Any = scores
    if results is not None:
        prediction = {"fair model": results} | {name: name for name in scores}
        arguments = {"by": list(results._model.design.sensitive_terms)} | arguments
    return in_empty_scope(api.audit, table, prediction=prediction, **arguments)


def columns_named(options: Namespace) -> list[str]:
    """The columns and terms that options name."""
    lists = given(options, ["sensitive", "by", "scores"]).values()
    single = given(options, [*ROLES, "id", "response"]).values()
    return [*(term for terms in lists for term in terms), *single]


def _rows_to_audit(options: Namespace, console: Console, results: api.Results) -> pd.DataFrame:
    design = results._model.design
    used = [*design.types, *design.roles.values(), *columns_named(options)]
    return read_for_model(options, console, design, used)
