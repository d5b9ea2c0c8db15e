"""Reading DATA with the file options, minding only the columns that the command needs."""

import re
import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Sequence

import pandas as pd

from pyfairml.cli.console import Console
from pyfairml.cli.options import FILE_OPTIONS
from pyfairml.core.errors import FairModelWarning
from pyfairml.design.conform import file_types
from pyfairml.design.design import Design
from pyfairml.design.formula import column_names, parse_side
from pyfairml.design.plan import sides
from pyfairml.design.source import open_source
from pyfairml.files import read_table
from pyfairml.files.source import local_path
from pyfairml.files.source import open_source as open_file

_PLAIN_NUMBER = r"-?(0|[1-9]\d{0,14})([.,]\d+)?(e-\d\d+)?"
_NAME = re.compile(r"""`([^`]*)`|"([^"]*)"|'([^']*)'|([\w.]+)""")


def read_for_formula(options: Namespace, console: Console, columns: Sequence[str]) -> pd.DataFrame:
    """The table to fit to. ``columns`` are needed besides the formula's and the sensitive ones."""
    mentions = Counter([*options.sensitive, *columns])
    for found in _NAME.finditer(" ".join([options.formula, *options.sensitive])):
        name = found[found.lastindex or 0]
        # In code, income.clip(0) reads income.
        mentions.update({name.rsplit(".", cut)[0] for cut in range(name.count(".") + 1)})
    names = column_names([options.formula, *options.sensitive, *columns])
    side = parse_side(sides(options.formula)[1])
    if not side.has_dot:
        return _read(options, console, names, list(mentions))
    added = {token.text for term in side.terms for token in term}
    left_out = [name for name in side.written if name not in added and mentions[name] == 1]
    return _read(options, console, names, None, text=left_out)


def read_for_model(
    options: Namespace, console: Console, design: Design, used: Collection[str]
) -> pd.DataFrame:
    """New rows for a model, with the ``used`` columns typed as they were in training."""
    numeric, text = file_types(design, [name for name in used if name in design.types])
    return _read(options, console, used, used, numeric, text)


def as_written(options: Namespace, table: pd.DataFrame, used: Collection[str]) -> pd.DataFrame:
    """The table to copy to the output. Columns that reading would alter have the file's own text.

    An id such as 12E3 is no number, and the country NA is not missing.
    """
    kept = {*used, *(options.numeric or ())}
    others = [name for name in table if name not in kept and table[name].dtype.kind != "M"]
    if not others or open_file(local_path(options.data)).kind not in ("text", "excel"):
        return table
    given = {name: getattr(options, name) for name in FILE_OPTIONS}
    given |= {"text": list(table), "numeric": (), "na_values": [""]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FairModelWarning)  # the first reading gave them
        cells = read_table(options.data, used=(), names=used, **given)
    written = table.copy(deep=False)
    # A last row of sums is noticed, and skipped, only when it is read as numbers.
    for name, text in cells[others][: len(table)].set_axis(table.index).items():
        column = table[name]
        is_plain = text[column.notna()].astype(str).str.fullmatch(_PLAIN_NUMBER).all()
        if not (column.dtype.kind in "iuf" and is_plain):
            written[name] = text
    return written


def _read(
    options: Namespace,
    console: Console,
    names: Collection[str],
    used: Collection[str] | None,
    numeric: Collection[str] = (),
    text: Collection[str] = (),
) -> pd.DataFrame:
    given = {name: getattr(options, name) for name in FILE_OPTIONS}
    stated = [*(options.numeric or ()), *(options.text or ())]
    for name, implied in (("numeric", numeric), ("text", text)):
        given[name] = [*(given[name] or ()), *(c for c in implied if c not in stated)]
    with console.step("Reading the data"):
        table = read_table(options.data, used=used, names=names, **given)
    require_columns(table, "--text or --numeric", stated)
    return table


def require_columns(table: pd.DataFrame, option: str, names: Collection[str]) -> None:
    """Refuse an option that names a column which the table lacks."""
    source = open_source(table)
    for name in names:
        if name not in source:
            raise source.unknown(name, option)
