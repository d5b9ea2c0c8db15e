"""``pyfairml fit``."""

import re
from argparse import Namespace
from typing import Any

from pyfairml.api.common import MODELS, fit_model, plan
from pyfairml.api.scope import in_empty_scope
from pyfairml.cli.audit import audit_arguments
from pyfairml.cli.choose import choose_r, is_asked_for
from pyfairml.cli.console import Console
from pyfairml.cli.options import AUDIT_OPTIONS, MODEL_KEYWORDS, flag, given
from pyfairml.cli.plain import describe, to_json
from pyfairml.cli.reading import read_for_formula, require_columns
from pyfairml.core.arguments import check_count
from pyfairml.core.errors import InputError
from pyfairml.design.request import ROLES
from pyfairml.files import check_output
from pyfairml.results import Results


def run(options: Namespace, console: Console) -> None:
    """Check everything that can be checked, then read, fit, write the files, and print."""
    model, arguments = _call(options)
    bounds = [{"r": r} for r in options.r] if options.r else [{}]
    for bound in bounds:
        plan(model, options.formula, **arguments, **bound)
    validates = is_asked_for(options)
    _check_outputs(options)

    by = options.by or []
    table = read_for_formula(options, console, [*given(options, ROLES).values(), *by])
    require_columns(table, "--by", by)
    choice = choose_r(options, console, model, arguments, table) if validates else None
    bound = bounds[0] if choice is None or choice.r is None else {"r": choice.r}
    with console.step("Fitting"):
        results = in_empty_scope(fit_model, model, options.formula, table, **arguments, **bound)
    with console.step("Finding the standard errors"):
        if options.bootstrap is not None:
            results = results.bootstrap(options.bootstrap, options.seed or 0, options.n_jobs)
        if options.json:
            output = to_json(describe(results) | {"cross_validation": choice and choice.facts()})
        else:
            output = "\n\n".join(str(part) for part in (choice, results.summary()) if part)
    # Files come first, so that they are written even if the reader of stdout has gone.
    _write(options, console, results, table if by else None)
    console.show(output)


def _check_outputs(options: Namespace) -> None:
    if options.save is not None:
        check_output(options.save, [options.data])
    if options.report is not None:
        check_output(options.report, [options.data, options.save])
    elif unused := list(given(options, ["title", *AUDIT_OPTIONS])):
        raise InputError(f"{flag(unused[0])} belongs to the report. Add --report report.html.")


def _write(options: Namespace, console: Console, results: Results, table: Any) -> None:
    """The model is saved first, so that a report that fails does not cost the fit."""
    if options.save is not None:
        with console.step("Saving the model"):
            results.save(options.save)
        console.tell(f"Saved the model as {options.save}.")
    if options.report is not None:
        with console.step("Writing the report"):
            results.report(options.report, table, title=options.title, **audit_arguments(options))
        console.tell(f"Wrote the report to {options.report}.")


def _call(options: Namespace) -> tuple[str, dict[str, Any]]:
    """The name of the fitting function, and its arguments other than r."""
    chosen = given(options, MODEL_KEYWORDS)
    if options.model in (None, "fgrrm") and re.match(r"\s*Surv\s*\(", options.formula):
        chosen.setdefault("family", "cox")
    model = options.model or ("fgrrm" if chosen.keys() & {"family", "offset"} else "frrm")
    if model == "fgrrm" and options.model is None:
        chosen.setdefault("family", "gaussian")
    for name in chosen:
        if name not in _parameters(model):
            owners = " or ".join(other for other in MODELS if name in _parameters(other))
            raise InputError(f"{model} takes no {flag(name)}. It belongs to --model {owners}.")
    if options.seed is not None:
        check_count("--seed", options.seed, least=0)
        if "random_state" in _parameters(model):
            chosen["random_state"] = options.seed
    return model, {"sensitive": options.sensitive, **chosen}


def _parameters(model: str) -> list[str]:
    return list(MODELS[model].signature.parameters)
