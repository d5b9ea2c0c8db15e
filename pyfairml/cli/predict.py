"""``pyfairml predict``."""

import sys
from argparse import Namespace
from typing import Any

import pandas as pd

from pyfairml.api.load import load
from pyfairml.cli.console import Console, to_json
from pyfairml.cli.reading import read_for_model, require_columns
from pyfairml.core.arguments import check_level
from pyfairml.core.errors import InputError, Note, announce
from pyfairml.design.design import Design
from pyfairml.files import check_output, write_table
from pyfairml.files.write import check_table_path, write_csv
from pyfairml.fitted import predictions
from pyfairml.fitted.model import FittedModel


def predict(options: Namespace, console: Console) -> None:
    """Write each row of the data with its scores."""
    if options.output is not None:
        check_output(options.output, [options.model, options.data])
        check_table_path(options.output)
    model = load(options.model, trusted=options.trusted)._model
    design = model.design
    _check_options(options, design)
    used = [
        *design.predictor_variables,
        *(design.sensitive_variables if model.fit.needs_sensitive else ()),
        *filter(None, [options.offset or design.offset, options.exposure or design.exposure]),
    ]
    table = read_for_model(options, console, design, used, verbatim=True)
    copied = _input_columns(table, options.keep)
    with console.step("Predicting"):
        scores = _scores(model, table.reset_index(drop=True), options).add_prefix(options.prefix)
    if taken := [name for name in scores.columns if name in copied.columns]:
        raise InputError(
            f"The data already has a column {taken[0]!r}. Give the new columns other names, as "
            f"with --prefix new_{options.prefix}, or choose the columns to copy with --keep."
        )
    scored = pd.concat([copied, scores], axis=1)
    n_scored = int(scores.iloc[:, 0].notna().sum())
    if options.output is not None:
        with console.step("Writing the scores"):
            write_table(scored, options.output)
        console.tell(f"Scored {n_scored:,} of {len(scored):,} rows, in {options.output}.")
    if options.json:
        facts = {"rows": len(scored), "scored": n_scored, "columns": list(scores.columns)}
        rest = {"predictions": scored} if options.output is None else {"output": options.output}
        console.show(to_json(facts | rest))
    elif options.output is None:
        write_csv(scored, sys.stdout)


def _check_options(options: Namespace, design: Design) -> None:
    if options.times is not None and design.kind != "survival":
        raise InputError("--times is for survival curves, which only a Cox model has.")
    if options.threshold is not None:
        if len(design.classes) != 2:
            raise InputError("--threshold needs a model whose response has two classes.")
        check_level("--threshold", options.threshold)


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


def _scores(model: FittedModel, table: pd.DataFrame, options: Namespace) -> pd.DataFrame:
    sample = predictions.rows_to_predict(model, table, options.offset, options.exposure)
    if n_lost := len(table) - len(sample.index):
        counts = ", ".join(f"{name!r}: {n:,}" for name, n in sample.missing_counts.items())
        text = f"{n_lost:,} of {len(table):,} rows get no score, for missing values ({counts})."
        announce([Note(text)])
    classes, response = model.design.classes, predictions.predict(model, sample, "response")
    if classes:
        columns = _named("probability", response, classes[1])
        if options.threshold is None:
            chosen = predictions.predict(model, sample, "class")
        else:
            event = response if response.ndim == 1 else response.iloc[:, 1]
            chosen = (
                (event > options.threshold).map(dict(enumerate(classes)).get).mask(event.isna())
            )
        columns["predicted_class"] = chosen.convert_dtypes()
    else:
        is_cox = model.design.kind == "survival"
        columns = _named("hazard_ratio" if is_cox else "prediction", response)
    if options.link:
        columns |= _named("linear_predictor", predictions.predict(model, sample, "link"))
    if options.times is not None:
        survival = predictions.predict_survival(model, sample, options.times)
        columns |= _named("survival", survival.rename(columns="{:.15g}".format))
    return pd.DataFrame(columns)


def _named(stem: str, values: Any, label: Any = None) -> dict[str, pd.Series]:
    if values.ndim == 2:
        return {f"{stem}_{name}": column for name, column in values.items()}
    return {stem if label is None else f"{stem}_{label}": values}
