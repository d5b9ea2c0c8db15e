"""``pyfairml fit``, with its choice of r and its held-out rows."""

import re
from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.api import CrossValidation, Results, cross_validate
from pyfairml.api.common import MODELS, Plan, fit_model, plan
from pyfairml.api.scope import in_empty_scope
from pyfairml.cli.audit import (
    audit_arguments,
    audit_rows,
    check_report,
    columns_named,
    write_report,
)
from pyfairml.cli.console import Console, json_values, to_json
from pyfairml.cli.messages import flag
from pyfairml.cli.options import AUDIT, CHOICE, DECISION, FOLDS, given, model_keywords
from pyfairml.cli.reading import read_data, read_for_model, report_faults
from pyfairml.core.arguments import check_count, check_level
from pyfairml.core.errors import InputError, UnavailableError, listing
from pyfairml.design.sample import encode
from pyfairml.evaluation.options import DECISION_OPTIONS, AuditOptions
from pyfairml.files import check_output
from pyfairml.fitted.estimates import has_coefficients
from pyfairml.selection.splits import make_splits


def fit(options: Namespace, console: Console) -> None:
    """Check everything that can be checked, then read, fit, write the files, and print."""
    model, arguments = _call(options)
    bounds = [{"r": r} for r in options.r or ()] or [{}]
    planned, *_ = [plan(model, options.formula, **arguments, **bound) for bound in bounds]
    of_audit = {k: v for k, v in audit_arguments(options).items() if k not in arguments}
    limits = {k: v for k, v in given(options, CHOICE).items() if k not in arguments}
    _check_options(options, of_audit, limits)

    table, test = read_data(options, console, columns_named(options), options.formula), None
    labels = table.index
    if options.test is not None:
        table, test = _hold_out(options, console, planned, table)
    validation, best = None, None
    if options.cv is not None or len(bounds) > 1:
        decisions = {k: v for k, v in of_audit.items() if k in DECISION_OPTIONS}
        with console.step("Cross-validating"):
            validation = _cross_validate(options, model, table, arguments, decisions)
        best = validation.best(**limits) if limits else None
    bound = bounds[0] if best is None or best.r is None else {"r": best.r}
    with console.step("Fitting"):
        results = in_empty_scope(fit_model, model, options.formula, table, **arguments, **bound)
        results = Results(replace(results._model, choice=best.reason)) if best else results
    aside = np.flatnonzero(labels.isin(results.set_aside.index)) + 1
    if len(aside):
        console.tell(f"The rows set aside, counting the data's from 1: {listing(aside, 20)}.")
    with console.step("Finding the standard errors"):
        if options.bootstrap is not None:
            results = results.bootstrap(options.bootstrap, options.seed or 0, options.n_jobs)
        summary = results.summary()
    # The model is saved first, so that it outlives a report that fails or a pipe that closes.
    if options.save is not None:
        with console.step("Saving the model", f"Saved the model as {options.save}."):
            results.save(options.save)
    rows = _scorable(test, results) if test is not None else None
    if rows is None and (options.by or options.scores):
        rows = table
    audit = None
    if options.test is not None or options.scores:
        with console.step("Auditing"):
            audit = audit_rows(rows, results, options.scores, of_audit)
    if options.report is not None:
        write_report(results, options.report, rows, of_audit, options, console)
    reason = best.reason if best else ""
    if options.json:
        chosen = {"chosen_r": results._model.estimator.r, "reason": reason}
        folds = validation and {"candidates": validation.to_frame(), "notes": validation.notes}
        more = {"cross_validation": folds and chosen | folds, "audit": audit and audit.to_dict()}
        console.show(to_json(describe(results) | {"rows_set_aside": aside} | more))
    else:
        parts = [validation and validation.summary(), reason, summary, audit and audit.summary()]
        console.show("\n\n".join(str(part) for part in parts if part))


def _call(options: Namespace) -> tuple[str, dict[str, Any]]:
    """The name of the fitting function, and its arguments other than r."""
    chosen = given(options, model_keywords())
    form = re.match(r"\s*(Surv|cbind)\s*\(", options.formula)
    model = options.model or ("fgrrm" if form or chosen.keys() & {"family", "offset"} else "frrm")
    own = MODELS[model].signature.parameters
    if "family" in own and (form or options.model is None):
        usual = {"Surv": "cox", "cbind": "binomial"}[form[1]] if form else "gaussian"
        chosen.setdefault("family", usual)
    for name in chosen.keys() - own.keys() - DECISION.keys() - CHOICE.keys():
        owners = " or ".join(m for m, other in MODELS.items() if name in other.signature.parameters)
        raise InputError(f"{model} takes no {flag(name)}. It belongs to --model {owners}.")
    if options.seed is not None:
        chosen["random_state"] = check_count("--seed", options.seed, least=0)
    if options.r:  # and so --min-ratio limits the choice among its values
        chosen.pop("min_ratio", None)
    return model, {"sensitive": options.sensitive} | {k: v for k, v in chosen.items() if k in own}


def _check_options(options: Namespace, of_audit: dict[str, Any], limits: dict[str, Any]) -> None:
    """Refuse options that would have no effect, and outputs that cannot be written."""
    is_grid = len(options.r or ()) > 1
    if is_grid and not limits.keys() & {"max_unfairness", "min_ratio"}:
        raise InputError(
            "With no limit, the most accurate of several --r is simply the loosest. Say how much "
            "unfairness is allowed on the test folds, as in --max-unfairness 0.05, or the least "
            "impact ratio, as in --min-ratio 0.8."
        )
    validates = is_grid or options.cv is not None
    for name in () if validates else [*limits, *given(options, FOLDS)]:
        if not (name == "n_jobs" and options.bootstrap):
            raise InputError(
                f"{flag(name)} belongs to cross-validation. Give --r several values, as in "
                "--r 0:0.2:0.02, or add --cv 10."
            )
    if options.cv is not None:
        check_count("--cv", options.cv, least=2)
    for name in () if given(options, ["report", "test", "scores"]) else DECISION | AUDIT:
        if name in of_audit and not (validates and name in DECISION_OPTIONS):
            raise InputError(f"{flag(name)} belongs to the audit. Add --report or --test.")
    AuditOptions(**of_audit)
    if options.save is not None:
        check_output(options.save, [options.data, options.test])
    check_report(options.report, options.title, [options.data, options.test, options.save])


def _hold_out(
    options: Namespace, console: Console, planned: Plan, table: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training and test rows. A share is drawn within classes, and keeps clusters whole."""
    sample = in_empty_scope(planned.prepare, table)
    if not re.fullmatch(r"[-+]?[\d.,]*\d%?", options.test):
        used = [*sample.design.types, *columns_named(options)]
        return table, read_for_model(Namespace(data=options.test), console, sample.design, used)
    share = float(options.test) if re.fullmatch(r"\d*\.?\d+", options.test) else options.test
    (split,) = make_splits(sample, check_level("--test", share), 1, options.seed or 0).folds
    is_test = pd.RangeIndex(len(table)).isin(sample.input_positions[split.test])
    console.tell(f"Held out {is_test.sum():,} of {len(table):,} rows. The model sees the others.")
    return table[~is_test], table[is_test]


def _scorable(test: pd.DataFrame, results: Results) -> pd.DataFrame:
    """The test rows, less any with a level that no training row has."""
    design, reads = results._model.design, results._model.fit.needs_sensitive
    sample = encode(design, test, response=False, sensitive=reads, skip=True)
    if not sample.n_unseen:
        return test
    report_faults(sample.reasons, "They are left out of the test.")
    return test[sample.complete]


def _cross_validate(
    options: Namespace, model: str, table: pd.DataFrame, arguments: Any, decisions: Any
) -> CrossValidation:
    # In cross_validate a list is a grid, and the seed makes the folds.
    lists = {n: [v] for n, v in arguments.items() if isinstance(v, list) and n != "sensitive"}
    rest = {n: v for n, v in arguments.items() if n not in lists} | decisions
    rest |= {"random_state": options.seed or 0} | given(options, FOLDS)
    formula, r = options.formula, options.r
    return in_empty_scope(cross_validate, model, formula, table, r=r, grid=lists, **rest)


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
