"""``pyfairml audit``."""

from argparse import Namespace
from typing import Any

import pandas as pd

from pyfairml.api.load import load
from pyfairml.cli.console import Console
from pyfairml.cli.options import AUDIT_OPTIONS, NEW_ROLES, given
from pyfairml.cli.plain import to_json
from pyfairml.cli.reading import read_for_model, require_columns
from pyfairml.design.request import ROLES
from pyfairml.results import Results


def run(options: Namespace, console: Console) -> None:
    """Print the audit of a saved model on a file's rows."""
    results = load(options.model, trusted=options.trusted)
    table = rows_to_audit(options, console, results)
    with console.step("Auditing"):
        audit = results.audit(table, **audit_arguments(options), **given(options, NEW_ROLES))
    console.show(to_json(audit.to_dict()) if options.json else audit.summary(full=options.full))


def audit_arguments(options: Namespace) -> dict[str, Any]:
    """The keywords of ``audit`` and ``report`` that the user gave."""
    seed = {} if options.seed is None else {"random_state": options.seed}
    return given(options, AUDIT_OPTIONS) | seed


def rows_to_audit(options: Namespace, console: Console, results: Results) -> pd.DataFrame:
    """DATA, of which the model's columns matter, and those to audit by."""
    design = results._trained.design
    roles = [vars(options).get(role) or getattr(design, role) for role in ROLES]
    used = [*design.types, *filter(None, roles), *(options.by or ())]
    table = read_for_model(options, console, design, used)
    require_columns(table, "--by", options.by or ())
    return table
