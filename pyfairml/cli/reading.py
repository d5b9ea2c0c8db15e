"""Reading a command's file with the file options, minding only the columns that it needs."""

from argparse import Namespace
from collections.abc import Collection, Iterable
from typing import Any

import pandas as pd

from pyfairml.cli.console import Console
from pyfairml.cli.options import FILE, given
from pyfairml.core.errors import InputError, Note, announce
from pyfairml.design.design import Design
from pyfairml.design.formula import mentions
from pyfairml.design.table import open_table
from pyfairml.files import read_with_defaults


def read_data(
    options: Namespace, console: Console, terms: Iterable[str], formula: str | None = None
) -> pd.DataFrame:
    """DATA, of which the columns in some terms and in a formula matter."""
    found = mentions(terms, formula)
    columns = {"names": found.names, "used": found.used, "unused": found.unused}
    return _read(options, console, given(options, FILE) | columns, {})


def read_for_model(
    options: Namespace, console: Console, design: Design, used: Collection[str], **more: Any
) -> pd.DataFrame:
    """New rows for a model, read and typed as its training rows were."""
    stated, used = given(options, FILE), {*used, *mentions(used).names}
    defaults, types = dict(design.reading), design.file_types(used)
    for name, own in types.items():
        others = [column for column in defaults.get(name, ()) if column not in design.types]
        defaults[name] = [*own, *others]
    keywords = stated | {"names": used, "used": used} | more
    return _read(options, console, keywords, defaults)


def _read(options: Namespace, console: Console, keywords: Any, defaults: Any) -> pd.DataFrame:
    with console.step("Reading the data"):
        table = read_with_defaults(options.data, defaults, **keywords)
    for name, columns in given(options, ["text", "numeric", "by", "scores"]).items():
        names = columns if name in FILE else [term for term in columns if term.isidentifier()]
        require_columns(table, f"--{name}", names)
    return table


def require_columns(table: pd.DataFrame, option: str, names: Collection[str]) -> None:
    """Refuse an option that names a column which the table lacks."""
    source = open_table(table)
    for name in names:
        if name not in source:
            raise source.unknown(name, option)


def report_faults(reasons: pd.Series, outcome: str) -> None:
    """Warn of the rows that get no score. If that is every row, the file or the model is wrong."""
    counts = reasons.value_counts()
    commonest = "; ".join(f"{fault.rstrip('.')} ({n:,})" for fault, n in counts[:3].items())
    if reasons.notna().all():
        raise InputError(f"No row can be scored: {commonest}.")
    said = f"{reasons.count():,} of {len(reasons):,} rows get no score: {commonest}."
    announce([Note(said, advice=outcome)])
