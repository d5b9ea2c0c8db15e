"""scikit-learn's X and fairlearn's ``sensitive_features`` as named columns, matched by position."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.utils.validation import validate_data

from pyfairml.core.errors import InputError, listing

Columns = dict[str, Any]


def _frame_columns(table: Any) -> list[tuple[Any, Any]]:
    """The names and columns of a data frame, with their types kept; none for anything else."""
    if isinstance(table, pd.DataFrame):
        return [(name, column.array) for name, column in table.items()]
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    names = frame.columns if isinstance(frame, nw.DataFrame) else []
    return [(name, frame.get_column(name).to_native()) for name in names]


def _typed(cells: np.ndarray) -> np.ndarray:
    """A column of a mixed array: numbers if every cell is one, and otherwise labels."""
    if cells.dtype.kind not in "OUS":
        return cells
    try:
        return cells.astype(np.float64)
    except ValueError:
        return cells.astype(object)


def require_one_order(**arguments: Any) -> None:
    """Refuse pandas arguments that have the same row labels in different orders.

    scikit-learn matches rows by position, so each would be paired with another person's values.
    """
    seen: dict[str, pd.Index] = {}
    for name, value in arguments.items():
        for part in value.values() if isinstance(value, Mapping) else [value]:
            if not isinstance(part, pd.Series | pd.DataFrame):
                continue
            for other, index in seen.items():
                differs = len(index) == len(part) and not index.equals(part.index)
                if differs and Counter(index) == Counter(part.index):
                    raise InputError(
                        f"The index of {name} has the labels of {other} in another order, but rows "
                        f"are matched by position. If the labels identify the rows, pass "
                        f"{name}.loc[{other}.index]; if the order is right, pass "
                        f"{name}.to_numpy()."
                    )
            seen.setdefault(name, part.index)


def require_length(name: str, values: Any, table: Columns) -> None:
    """Refuse values that are not one for each row of X."""
    if len(values) != (n_rows := len(next(iter(table.values())))):
        raise InputError(
            f"{name} has {len(values):,} rows but X has {n_rows:,}. Give one for each row of X."
        )


def feature_columns(estimator: Any, X: Any, reset: bool) -> Columns:
    """X's columns, checked as scikit-learn does. Those of an array are named x0, x1, ..."""
    columns = [column for _, column in _frame_columns(X)]
    checked = validate_data(estimator, X, reset=reset, skip_check_array=bool(columns), dtype=None)
    columns = columns or [_typed(cells) for cells in checked.T]
    names = getattr(estimator, "feature_names_in_", [f"x{j}" for j in range(len(columns))])
    return _by_name("X", names, columns)


def _by_name(owner: str, names: Collection[str], columns: Iterable[Any]) -> Columns:
    if len(set(names)) < len(names):
        raise InputError(f"{owner} has columns that share a name. Rename or remove them.")
    return dict(zip(names, columns, strict=True))


def sensitive_terms(sensitive: Any, names: list[str], is_named: bool) -> list[str]:
    """``sensitive`` as names and terms, with each position replaced by its column's name."""
    is_many = isinstance(sensitive, Iterable) and not isinstance(sensitive, str)
    terms = []
    for entry in sensitive if is_many else [sensitive]:
        if isinstance(entry, Integral) and not isinstance(entry, bool):
            if not -len(names) <= int(entry) < len(names):
                raise InputError(
                    f"sensitive has the position {entry}, but X has {len(names)} feature(s), "
                    "counted from 0."
                )
            entry = names[int(entry)]
        elif not isinstance(entry, str):
            raise InputError(
                f"sensitive takes the names or positions of columns of X, not {entry!r}. Pass "
                "the attributes' values to fit, as sensitive_features."
            )
        elif not is_named and entry.isidentifier() and entry not in names:
            raise InputError(
                f"sensitive names {entry!r}, but X has no column names. Give its position, or "
                "pass a data frame; in a Pipeline, call set_output(transform='pandas')."
            )
        terms.append(entry)
    return terms


def sensitive_columns(given: Any, table: Columns, expected: Collection[str] = ()) -> Columns:
    """The columns of ``sensitive_features``. At prediction, ``expected`` has their names."""
    if hasattr(given, "dtype") and np.ndim(given) == 1:
        given = {getattr(given, "name", None): given}
    found = list(given.items()) if isinstance(given, Mapping) else _frame_columns(given)
    if not found:
        cells = np.asarray(given, dtype=None if hasattr(given, "dtype") else object)
        if cells.ndim not in (1, 2) or cells.size == 0:
            raise InputError(
                "sensitive_features must hold the attributes' values, with one row for each row "
                "of X. To name columns of X instead, give the estimator sensitive=."
            )
        found = [(None, column) for column in cells.reshape(len(cells), -1).T]
    names, columns = [], []
    for j, (name, column) in enumerate(found):
        require_length("sensitive_features", column, table)
        names.append(name if isinstance(name, str) and name else f"sensitive_feature_{j}")
        columns.append(column.array if isinstance(column, pd.Series) else column)
    if expected and set(names) != set(expected):
        unnamed = any(name.startswith("sensitive_feature_") for name in (*names, *expected))
        if len(names) != len(expected) or not unnamed:
            raise InputError(
                f"sensitive_features has {listing(names)}, but the model was fitted with "
                f"{listing(expected)}. Pass the same attributes."
            )
        names = list(expected)
    return _by_name("sensitive_features", names, columns)
