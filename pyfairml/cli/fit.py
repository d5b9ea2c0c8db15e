"""``pyfairml fit``, with its choice of r by cross-validation."""

import re
from argparse import Namespace
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pyfairml.api.common import MODELS, fit_model, plan
from pyfairml.api.public import CrossValidation, cross_validate
from pyfairml.api.scope import in_empty_scope
from pyfairml.cli.audit import audit_arguments
from pyfairml.cli.console import Console, json_values, to_json
from pyfairml.cli.options import AUDIT_OPTIONS, VALIDATION_OPTIONS, flag, given, model_options
from pyfairml.cli.reading import read_data, require_columns
from pyfairml.core.arguments import check_count, check_number
from pyfairml.core.errors import InputError, Note, UnavailableError, announce
from pyfairml.design.request import ROLES
from pyfairml.files import check_output
from pyfairml.fitted.estimates import has_coefficients
from pyfairml.results import Results

_FOLDS = 10


@dataclass(frozen=True)
class Choice:
    """A cross-validation, the r that it chose, and a sentence that says by what rule."""

    validation: CrossValidation
    r: float | None
    reason: str

    def __str__(self) -> str:
        return f"{self.validation.summary()}\n\n{self.reason}".rstrip()

    def facts(self) -> dict[str, Any]:
        """The same, for JSON."""
        table, notes = self.validation.to_frame(), self.validation.notes
        return {"chosen_r": self.r, "reason": self.reason, "candidates": table, "notes": notes}


def fit(options: Namespace, console: Console) -> None:
    """Check everything that can be checked, then read, fit, write the files, and print."""
    model, arguments = _call(options)
    bounds = [{"r": r} for r in options.r] if options.r else [{}]
    for bound in bounds:
        plan(model, options.formula, **arguments, **bound)
    validates = _validates(options)
    _check_outputs(options)

    by = options.by or []
    table = read_data(
        options,
        console,
        [*options.sensitive, *given(options, ROLES).values(), *by],
        options.formula,
    )
    require_columns(table, "--by", by)
    choice = _choose_r(options, console, model, arguments, table) if validates else None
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
    chosen = given(options, [name for group in model_options().values() for name in group])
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


def _validates(options: Namespace) -> bool:
    """Whether to cross-validate. Its options are checked too."""
    wanted = options.cv is not None or len(options.r or ()) > 1
    for name in given(options, VALIDATION_OPTIONS):
        if not wanted and not (name == "n_jobs" and options.bootstrap):
            raise InputError(
                f"{flag(name)} belongs to cross-validation. Give --r several values, as in "
                "--r 0:0.2:0.02, or add --cv 10."
            )
    if options.max_unfairness is not None:
        check_number("--max-unfairness", options.max_unfairness)
    if options.cv is not None:
        check_count("--cv", options.cv, least=2)
    return wanted


def _choose_r(
    options: Namespace, console: Console, model: str, arguments: dict[str, Any], table: pd.DataFrame
) -> Choice:
    """Of the values of r within the limit on the test folds, the one with the best loss."""
    # In cross_validate, a list is a grid, and the groups and the seed make the folds.
    lists = {n: [v] for n, v in arguments.items() if isinstance(v, list) and n != "sensitive"}
    rest = {n: v for n, v in arguments.items() if n not in (*lists, "cov_type", "random_state")}
    with console.step("Cross-validating"):
        validation = in_empty_scope(
            cross_validate,
            model,
            options.formula,
            table,
            r=options.r,
            cv=options.cv or _FOLDS,
            runs=1 if options.runs is None else options.runs,
            n_jobs=options.n_jobs,
            random_state=options.seed or 0,
            grid=lists,
            **rest,
        )
    limit = options.max_unfairness
    if len(options.r or ()) < 2 and limit is None and options.loss is None:
        return Choice(validation, options.r and options.r[0], "")
    best = validation.best(limit, loss=options.loss)
    if best.r is None:
        return Choice(validation, None, "")
    if limit is None:
        text = (
            "r was chosen for accuracy alone, which favours the loosest bound in the list. To "
            "limit the unfairness on the test folds, give --max-unfairness."
        )
        announce([Note(text)])
    among = "" if limit is None else f" whose unfairness on the test folds is at most {limit:g}"
    reason = (
        f"Chose r = {best.r:g}: the best {best._criterion} of the values{among}. Its unfairness on "
        f"the test folds is {best.unfairness:.4g}."
    )
    return Choice(validation, best.r, reason)


def describe(results: Results) -> dict[str, Any]:
    """What the summary shows."""
    model, estimates, interval = results._model, results.tidy(), None
    with suppress(UnavailableError):
        interval = results.fairness.conf_int()
    is_linear = has_coefficients(model)
    return {
        "model": model.estimator.name,
        "family": model.fit.family.name,
        "formula": model.design.formula,
        "sensitive": list(model.design.sensitive_terms),
        "classes": model.design.response.classes or None,
        "r": model.estimator.r,
        "nobs": results.nobs,
        "rows_dropped": model.training.n_dropped,
        "converged": results.converged,
        "fairness": json_values(results.fairness) | {"conf_int": interval},
        "settings": dict(model.fit.settings),
        "statistics": model.statistics,
        "goodness": model.goodness,
        "cov_type": model.uncertainty.method,
        "coefficients": estimates if is_linear else None,
        "marginal_effects": None if is_linear else estimates,
        "notes": list(results.summary().notes),
    }
