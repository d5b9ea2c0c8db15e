"""``pyfairml audit`` and ``pyfairml report``."""

from argparse import Namespace
from typing import Any

import pandas as pd

from pyfairml.api.load import load
from pyfairml.cli.console import Console, to_json
from pyfairml.cli.options import AUDIT_OPTIONS, NEW_ROLES, given
from pyfairml.cli.reading import read_for_model, require_columns
from pyfairml.design.request import ROLES
from pyfairml.files import check_output
from pyfairml.results import Results


def audit(options: Namespace, console: Console) -> None:
    """Print the audit of a saved model on a file's rows."""
    results = load(options.model, trusted=options.trusted)
    table = rows_to_audit(options, console, results)
    with console.step("Auditing"):
        found = results.audit(table, **audit_arguments(options), **given(options, NEW_ROLES))
    console.show(to_json(found.to_dict()) if options.json else found.summary(full=options.full))


def report(options: Namespace, console: Console) -> None:
    """Write the report of a saved model."""
    check_output(options.output, [options.model, options.data])
    results = load(options.model, trusted=options.trusted)
    table = None if options.data is None else rows_to_audit(options, console, results)
    arguments = audit_arguments(options) | given(options, NEW_ROLES)
    with console.step("Writing the report"):
        results.report(options.output, table, title=options.title, **arguments)
    console.tell(f"Wrote the report to {options.output}.")
    if options.json:
        console.show(to_json({"output": options.output}))


def audit_arguments(options: Namespace) -> dict[str, Any]:
    """The keywords of ``audit`` and ``report`` that the user gave."""
    seed = {} if options.seed is None else {"random_state": options.seed}
    return given(options, AUDIT_OPTIONS) | seed


def rows_to_audit(options: Namespace, console: Console, results: Results) -> pd.DataFrame:
    """DATA, of which the model's columns matter, and those to audit by."""
    design = results._model.design
    roles = [vars(options).get(role) or getattr(design, role) for role in ROLES]
    used = [*design.types, *filter(None, roles), *(options.by or ())]
    table = read_for_model(options, console, design, used)
    require_columns(table, "--by", options.by or ())
    return table
