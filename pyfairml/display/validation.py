"""The summary of a cross-validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.types import Array
from pyfairml.design.design import Design
from pyfairml.display.document import Summary
from pyfairml.display.tables import Table, number

_LEFT_OUT = ("accuracy", "f1")


@dataclass(frozen=True, eq=False)
class Validated:
    """What the summary and the plots of a cross-validation are made from.

    Attributes:
        model: The name of the fitting function.
        design: The encoding of all the rows.
        n_rows: Their number.
        method: How they were divided, in words.
        definition: The name of what the unfairness measures.
        overall: The figures of each candidate.
        by_fold: Those of each of its folds.
        loss_names: The columns that are losses.
        loss: The one to show first.
        measure: The column of unfairness to show.
    """

    model: str
    design: Design
    n_rows: int
    method: str
    definition: str
    overall: pd.DataFrame
    by_fold: pd.DataFrame
    loss_names: Sequence[str]
    loss: str
    measure: str

    @property
    def n_folds(self) -> int:
        """The number of folds in all runs."""
        return len(self.by_fold) // len(self.overall)

    def comparable(self, column: str) -> pd.Series:
        """A figure of each candidate, or NaN for one that lacks folds which another has."""
        counts = self.overall["n_folds"]
        return self.overall[column].where(counts == counts.max())

    def of_folds(self, column: str) -> Array:
        """A figure with one row for each candidate and one column for each fold."""
        return self.by_fold[column].to_numpy(float).reshape(len(self.overall), -1)

    def spread(self, column: str) -> Array:
        """Each candidate's standard deviation of a figure between folds."""
        return pd.DataFrame(self.of_folds(column)).std(axis=1).to_numpy()


def value_text(value: Any) -> str:
    """A setting as a short text."""
    return f"{value:g}" if isinstance(value, float) else getattr(value, "__name__", str(value))


def settings_text(settings: Mapping[str, Any]) -> str:
    """Settings as the arguments of a call."""
    return ", ".join(
        f"{name}={repr(value) if isinstance(value, str) else value_text(value)}"
        for name, value in settings.items()
    )


def summarise(found: Validated, notes: Sequence[str]) -> Summary:
    """One row for each candidate: its losses, then its unfairness in training and in test."""
    design, table = found.design, found.overall
    others = [n for n in found.loss_names if "[" not in n and n not in (found.loss, *_LEFT_OUT)]
    columns: list[tuple[str, Any]] = [
        (found.loss, table[found.loss]),
        ("sd", found.spread(found.loss)),
        *((name, table[name]) for name in others),
        ("train", table["train_unfairness"]),
        ("test", table["unfairness"]),
        ("sd", found.spread("unfairness")),
    ]
    if "r_squared_eta" in table:
        columns.append(("test R²", table["r_squared_eta"]))
    cells = [(str(name), list(map(value_text, v))) for name, v in table.index.to_frame().items()]
    cells += [
        (
            name,
            [number(0.0 if abs(value) < 1e-12 and name == "train" else value) for value in values],
        )
        for name, values in columns
        if name != "sd" or not np.isnan(values).all()
    ]
    remarks = [
        f"train and test are the unfairness ({found.definition}) on each side of a fold, averaged "
        "over the folds. The bound holds on training rows alone, and small test folds show some "
        "unfairness by chance.",
        "Losses are those of all test rows together; AUC, concordance and the partial deviance "
        "compare rows within a fold. sd is the standard deviation between folds.",
    ]
    if "r_squared_eta" in table:
        remarks.append(
            "In this family sp-komiyama is 0 on any rows when the sensitive coefficients are. "
            "test R², that of the linear predictor on the sensitive columns, is not."
        )
    if (table["n_folds"] < found.n_folds).any():
        cells.append(("folds", list(map(str, table["n_folds"]))))
        remarks.append("folds counts those with a result. Compare only rows that have them all.")
    header, body = zip(*cells, strict=True)
    grouped = "" if design.groups is None else f", keeping each {design.groups} together"
    preamble = [f"Formula: {design.formula}", f"Sensitive: {', '.join(design.sensitive_terms)}"]
    preamble += (
        [f"Event: {design.response_label} = {design.classes[1]}"] if design.kind == "binary" else []
    )
    preamble += [f"Method: {found.method}{grouped}; {found.n_rows:,} rows"]
    align = "l" * table.index.nlevels + "r" * (len(cells) - table.index.nlevels)
    tables = [Table(list(zip(*body, strict=True)), align, header)]
    return Summary(f"Cross-Validation of {found.model}", tables, [*remarks, *notes], preamble)
