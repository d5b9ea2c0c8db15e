"""Reading DATA with the file options, minding only the columns that the command needs."""

import re
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from pyfairml.cli.console import Console
from pyfairml.cli.options import FILE_OPTIONS, given
from pyfairml.design.conform import file_types
from pyfairml.design.design import Design
from pyfairml.design.formula import column_names, parse_side
from pyfairml.design.plan import sides
from pyfairml.design.source import open_source
from pyfairml.files import read_with_defaults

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
        return _read(options, console, {}, names=names, used=list(mentions))
    added = {token.text for term in side.terms for token in term}
    left_out = [name for name in side.written if name not in added and mentions[name] == 1]
    return _read(options, console, {}, names=names, unused=left_out)


def read_for_model(
    options: Namespace, console: Console, design: Design, used: Collection[str], **more: Any
) -> pd.DataFrame:
    """New rows for a model, with the ``used`` columns typed as they were in training."""
    numeric, text = file_types(design, [name for name in used if name in design.types])
    return _read(options, console, {}, names=used, used=used, numeric=numeric, text=text, **more)


def _read(options: Namespace, console: Console, defaults: Any, **known: Any) -> pd.DataFrame:
    keywords = given(options, FILE_OPTIONS)
    stated = [*keywords.get("numeric", ()), *keywords.get("text", ())]
    for name in known.keys() & {"numeric", "text"}:
        known[name] = [*keywords.get(name, ()), *(c for c in known[name] if c not in stated)]
    with console.step("Reading the data"):
        table = read_with_defaults(options.data, defaults, **keywords | known)
    require_columns(table, "--text or --numeric", stated)
    return table


def require_columns(table: pd.DataFrame, option: str, names: Collection[str]) -> None:
    """Refuse an option that names a column which the table lacks."""
    source = open_source(table)
    for name in names:
        if name not in source:
            raise source.unknown(name, option)
