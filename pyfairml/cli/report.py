"""``pyfairml report``."""

from argparse import Namespace

from pyfairml.api.load import load
from pyfairml.cli.audit import audit_arguments, rows_to_audit
from pyfairml.cli.console import Console
from pyfairml.cli.options import NEW_ROLES, given
from pyfairml.cli.plain import to_json
from pyfairml.files import check_output


def run(options: Namespace, console: Console) -> None:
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
