"""Choosing r by cross-validation, for ``pyfairml fit``."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pyfairml.api.scope import in_empty_scope
from pyfairml.cli.console import Console
from pyfairml.cli.options import VALIDATION_OPTIONS, flag, given
from pyfairml.core.arguments import check_count, check_number
from pyfairml.core.errors import InputError, Note, announce
from pyfairml.selection.validated import CrossValidation
from pyfairml.selection.validation import cross_validate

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


def is_asked_for(options: Namespace) -> bool:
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


def choose_r(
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
