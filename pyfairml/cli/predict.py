"""``pyfairml predict``."""

import sys
from argparse import Namespace
from typing import Any

import pandas as pd

from pyfairml.api.load import load
from pyfairml.cli.console import Console, to_json
from pyfairml.cli.reading import read_for_model, report_faults, require_columns
from pyfairml.core.arguments import check_level
from pyfairml.core.errors import InputError, announce
from pyfairml.design.sample import Sample, encode
from pyfairml.files import check_output, write_table
from pyfairml.files.write import check_table_path, write_csv
from pyfairml.fitted import predictions
from pyfairml.fitted.explanations import Reasons, terms
from pyfairml.fitted.model import FittedModel
from pyfairml.responses import Response, Survival


def predict(options: Namespace, console: Console) -> None:
    """Write each row of the data with its scores."""
    if options.output is not None:
        check_output(options.output, [options.model, options.data])
        check_table_path(options.output)
    results = load(options.model, trusted=bool(options.trusted))
    model, design = results._model, results._model.design
    _check_options(options, design.response)
    explain = options.reasons is not None and Reasons.of(
        model, options.reasons, options.positive, not options.raised
    )
    roles = {role: vars(options)[role] for role in ("offset", "exposure")}
    needs = {"sensitive": model.fit.needs_sensitive, "strata": options.times is not None}
    used = [
        *design.predictor_variables,
        *(design.sensitive_variables if needs["sensitive"] else ()),
        *(design.strata_variables if needs["strata"] else ()),
        *filter(None, (column or design.roles.get(role) for role, column in roles.items())),
    ]
    unreadable: dict[int, str] = {}
    table = read_for_model(options, console, design, used, batch=unreadable)
    copied, rows = _input_columns(table, options.keep), table.reset_index(drop=True)
    with console.step("Predicting"):
        sample = encode(design, rows, response=False, skip=True, **needs, **roles)
        announce(sample.notes)
        scores = _scores(model, sample, options)
        if options.times is not None and sample.complete.any():
            curves = results.predict_survival(
                rows[sample.complete], options.times, offset=options.offset
            )
            scores = scores.join(curves.rename(columns="survival_{:.15g}".format))
        if explain:
            scores = scores.join(explain(model, sample))
            console.tell(f"The reasons are {explain.meaning}.")
    faults = pd.Series(unreadable, dtype=object).reindex(rows.index)
    faults = faults.where(faults.notna(), sample.reasons)
    n_scored = int(faults.isna().sum())
    if n_scored < len(rows):
        report_faults(faults, "The column not_scored gives each one's reason.")
        scores.insert(0, "not_scored", faults)
    scores = scores.add_prefix(options.prefix)
    if taken := [name for name in scores.columns if name in copied.columns]:
        raise InputError(
            f"The data already has a column {taken[0]!r}. Give the new columns other names, as "
            f"with --prefix new_{options.prefix}, or choose the columns to copy with --keep."
        )
    scored = pd.concat([copied, scores], axis=1)
    if options.output is not None:
        done = f"Scored {n_scored:,} of {len(scored):,} rows, in {options.output}."
        with console.step("Writing the scores", done):
            write_table(scored, options.output)
    if options.json:
        facts = {"rows": len(scored), "scored": n_scored, "columns": list(scores.columns)}
        rest = {"predictions": scored} if options.output is None else {"output": options.output}
        console.show(to_json(facts | rest))
    elif options.output is None:
        write_csv(scored, sys.stdout)


def _check_options(options: Namespace, response: Response) -> None:
    if options.times is not None and not isinstance(response, Survival):
        raise InputError("--times is for survival curves, which only a Cox model has.")
    if options.threshold is not None:
        if len(response.classes) != 2:
            raise InputError("--threshold needs a model whose response has two classes.")
        check_level("--threshold", options.threshold)
    if options.reasons is None and (options.positive is not None or options.raised):
        raise InputError("--positive and --raised say which reasons to give. Add --reasons.")


def _input_columns(table: pd.DataFrame, keep: list[str] | None) -> pd.DataFrame:
    """The columns to copy, led by the file's row names if it has any."""
    copied = table.reset_index(drop=True)
    if not table.index.equals(copied.index):
        name = "row_name"
        while name in copied.columns:
            name += "_"
        copied.insert(0, name, table.index)
    if keep is not None:
        require_columns(copied, "--keep", keep)
        copied = copied[list(dict.fromkeys(keep))].copy()
    for name, column in copied.items():
        # Reading made floats of whole numbers that have gaps, but an id of 7 should not be 7.0.
        has_gaps = column.dtype.kind == "f" and column.hasnans
        if has_gaps and (known := column.dropna()).abs().lt(2**53).all() and not (known % 1).any():
            copied[name] = column.astype("Int64")
    return copied


def _scores(model: FittedModel, sample: Sample, options: Namespace) -> pd.DataFrame:
    response, values = model.design.response, predictions.predict(model, sample, "response")
    if classes := response.classes:
        columns = _named("probability", values, classes[1])
        if options.threshold is None:
            chosen = predictions.predict(model, sample, "class")
        else:
            at = (model.fit.decision_rule() or (0.5, 1))[1]
            event = values if values.ndim == 1 else values.iloc[:, 1]
            is_selected = (event if at else 1 - event) > options.threshold
            chosen = is_selected.map({True: classes[at], False: classes[1 - at]}).mask(event.isna())
        columns["predicted_class"] = chosen.convert_dtypes()
    else:
        columns = _named("hazard_ratio" if isinstance(response, Survival) else "prediction", values)
    if options.link or options.type in ("link", "terms"):
        columns |= _named("linear_predictor", predictions.predict(model, sample, "link"))
    if options.type == "terms":
        parts = terms(model, sample)
        labels = [name if isinstance(name, str) else "_".join(map(str, name)) for name in parts]
        columns |= _named("term", parts.set_axis(labels, axis=1))
    return pd.DataFrame(columns)


def _named(stem: str, values: Any, label: Any = None) -> dict[str, pd.Series]:
    if values.ndim == 2:
        return {f"{stem}_{name}": column for name, column in values.items()}
    return {stem if label is None else f"{stem}_{label}": values}
