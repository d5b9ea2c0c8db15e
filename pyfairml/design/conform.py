"""Reading the columns of new rows as the types that they had in training."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, listing, suggestion
from pyfairml.design.complete import missing_cells
from pyfairml.design.design import ColumnType, Design
from pyfairml.design.levels import level_codes, unseen_error
from pyfairml.design.source import Source
from pyfairml.design.variable import Variable, as_numbers


def file_types(design: Design, names: Collection[str]) -> tuple[list[str], list[str]]:
    """Of the columns named, those that a file must give as numbers, and those it must keep text."""
    levels = design.levels
    if column := design.response.factors[0].expression.column:
        levels[column] = design.classes
    types = {name: design.types[name] for name in names}
    text = [
        name
        for name, known in types.items()
        if known.kind == "text" or _has_text(known.categories or levels.get(name, ()))
    ]
    return [name for name, known in types.items() if known.kind == "number"], text


def _has_text(levels: tuple) -> bool:
    return any(isinstance(level, str) for level in levels)


def conform(name: str, variable: Variable, known: ColumnType, computed: bool) -> Variable:
    """A new column as its training type. ``computed`` says that code will look at its values."""
    if known.kind in ("number", "boolean"):
        return as_numbers(name, variable, "the model was fitted with numbers there")
    absent = missing_cells(variable)
    if absent.all():
        return variable
    if known.kind in ("date", "duration") and variable.kind != known.kind:
        return _as_times(name, variable, known.kind)
    if known.categories is not None:
        return _as_categories(name, variable, known, absent)
    if computed and known.kind == "text":
        if variable.is_numeric:
            raise InputError(
                f"Column {name!r} holds numbers, but the model was fitted with text there. "
                "Convert it to the same labels."
            )
        return replace(variable, kind="text", ordered=False)
    return variable


def _as_times(name: str, variable: Variable, kind: str) -> Variable:
    try:
        if variable.is_numeric:
            raise ValueError
        text = variable.levels.astype(str)
        times = pd.to_datetime(text, format="ISO8601") if kind == "date" else pd.to_timedelta(text)
    except ValueError:
        raise InputError(
            f"Column {name!r} held {kind}s when the model was fitted, but now holds "
            f"{listing(variable.coded().levels, most=2)}. Convert it; write dates as 2024-01-31."
        ) from None
    return replace(variable, kind=kind, levels=times, ordered=False)


def _as_categories(
    name: str, variable: Variable, known: ColumnType, absent: np.ndarray
) -> Variable:
    """Give a column its training categories, so that ``grade > "B"`` keeps its meaning."""
    categories = list(known.categories or ())
    present = variable.take(np.flatnonzero(~absent))
    found = level_codes(present, categories)
    if (found < 0).any():
        if known.ordered:
            raise unseen_error(name, present, found, categories)
        categories += present.take(np.flatnonzero(found < 0)).counts()
        found = level_codes(present, categories)
    codes = np.full(len(variable), -1)
    codes[~absent] = found
    levels = pd.Index(categories, tupleize_cols=False)
    return Variable("category", codes, levels, absent if absent.any() else None, known.ordered)


def require_columns(design: Design, source: Source, names: Sequence[str]) -> None:
    """Refuse new rows that lack a column, and say why the model needs it."""
    lacking = [name for name in names if name not in source]
    if not lacking:
        return
    close = suggestion(lacking[0], (name for name in source.names if name not in design.types))
    if set(lacking) <= set(design.sensitive_variables):
        raise InputError(
            f"The data lacks the sensitive {listing(lacking)}.{close} This model needs the "
            "sensitive attributes of each row: to take their influence out of the predictors, or "
            "to measure fairness. Add them to the data. To predict without them, fit zlm, zlrm or "
            "facil, which do not need them."
        )
    what = "the response " if set(lacking) <= set(design.response_variables) else ""
    raise InputError(
        f"The data lacks {what}{listing(lacking)}, which the model was fitted with.{close} "
        "Add or rename the column."
    )
