"""The summary of a cross-validation, and the sentence that says how a candidate was chosen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.types import Array
from pyfairml.design.design import Design
from pyfairml.display.document import Summary
from pyfairml.display.tables import Table, number
from pyfairml.evaluation.losses import DEPENDENCE, GAPS, LOSSES, choose_loss, is_ratio, stem
from pyfairml.evaluation.options import AuditOptions
from pyfairml.families.base import Family

_SECOND_LOSSES = ("rmse", "log_loss", "brier", "precision", "recall", "auc", "concordance")


def value_text(value: Any) -> str:
    """A setting as a short text."""
    return f"{value:g}" if isinstance(value, float) else getattr(value, "__name__", str(value))


def settings_text(settings: Mapping[str, Any]) -> str:
    """Settings as the arguments of a call."""
    return ", ".join(
        f"{name}={repr(value) if isinstance(value, str) else value_text(value)}"
        for name, value in settings.items()
    )


def figure_label(name: str, definition: str = "") -> str:
    """A loss or a measure of unfairness in words."""
    if name == "unfairness":
        return f"Unfairness ({definition})"
    if name in DEPENDENCE:
        return f"Dependence ({DEPENDENCE[name]})"
    of = name.removeprefix(stem(name))[1:-1].replace("][", ", ")
    if stem(name) in LOSSES:
        return LOSSES[stem(name)] + f" of {of}" * bool(of)
    return f"{GAPS[stem(name)]} ({of or ('lowest' if is_ratio(name) else 'widest')})"


@dataclass(frozen=True, eq=False)
class ValidationTables:
    """What the summary and the plots of a cross-validation are made from.

    Attributes:
        model: The name of the fitting function.
        design: The encoding of all the rows.
        n_rows: Their number.
        method: How they were divided, in words.
        definition: The name of what the unfairness measures.
        overall: The figures of each candidate.
        by_fold: Those of each of its folds.
    """

    model: str
    design: Design
    family: Family
    n_rows: int
    method: str
    definition: str
    options: AuditOptions
    overall: pd.DataFrame
    by_fold: pd.DataFrame

    @property
    def is_noise(self) -> pd.Series:
        """Whether each candidate's unfairness fails to lie two standard errors above 0."""
        return ~(self.overall["unfairness"] >= 2 * self.overall["unfairness_se"])

    @property
    def comparable(self) -> pd.DataFrame:
        """The figures of each candidate, which are NaN if it lacks folds that another has."""
        counts = self.overall["n_folds"]
        return self.overall.where(counts == counts.max(), axis=0)

    def of_folds(self, values: pd.Series) -> Array:
        """A column of ``by_fold``, with one row for each candidate and a column for each fold."""
        return values.to_numpy(float).reshape(len(self.overall), -1)

    @property
    def rule(self) -> str:
        """The options that say who is selected, as in a call."""
        given = {n: getattr(self.options, n) for n in ("threshold", "rate", "positive", "horizon")}
        return settings_text({name: value for name, value in given.items() if value is not None})

    def choice(
        self,
        settings: Mapping[str, Any],
        loss: str,
        value: float,
        limits: Mapping[str, tuple[float, float]],
    ) -> str:
        """How some settings were chosen, given each measure's limit and their own value of it."""

        def lowered(name: str) -> str:
            label = figure_label(name, self.definition)
            return label if label[:2].isupper() else label[0].lower() + label[1:]

        within = " and ".join(
            f"{lowered(name)} of at {'least' if is_ratio(name) else 'most'} {limit:g}"
            for name, (limit, _) in limits.items()
        )
        figures = [(loss, value), *((name, own) for name, (_, own) in limits.items())]
        levels = self.overall.index.to_frame(index=False)
        tried = "; ".join(
            f"{name} = {', '.join(map(value_text, values.unique()))}"
            if values.nunique() <= 8
            else f"{values.nunique()} values of {name} from {values.min()} to {values.max()}"
            for name, values in levels.items()
        )
        return (
            f"{settings_text(settings) or self.model} was chosen by cross-validation "
            f"({self.method}{f'; {self.rule}' * bool(self.rule)}) from {tried}. It has the best "
            f"{lowered(loss)} on the test folds{f' of those with {within}' * bool(within)}. Its "
            f"figures: {'; '.join(f'{lowered(name)} {own:.4g}' for name, own in figures)}."
        )

    def summary(self, notes: Sequence[str]) -> Summary:
        """A row for each candidate: its losses and its unfairness, and then its gaps."""
        design, table = self.design, self.overall
        first = choose_loss(None, table, self.family)
        spread = pd.DataFrame(self.of_folds(self.by_fold[first])).std(axis=1)
        test = [
            "! " * noise + number(v)
            for v, noise in zip(table["unfairness"], self.is_noise, strict=True)
        ]
        columns: list[tuple[str, Any]] = [
            (first, table[first]),
            ("sd", spread),
            *((name, table[name]) for name in _SECOND_LOSSES if name in table and name != first),
            ("train", table["train_unfairness"].round(12)),
            ("test", test),
            ("se", table["unfairness_se"].round(12)),
        ]
        remarks = [
            f"train and test are the unfairness ({self.definition}) on each side of the folds. "
            "Test figures are those of all test rows together; sd is between folds."
        ]
        if self.is_noise.any():
            remarks.append(
                "! marks a test figure that is not clearly above 0, and so may be noise. There, "
                "best() goes by the training figure too."
            )
        if (table["n_folds"] < len(self.by_fold) // len(table)).any():
            columns.append(("folds", list(map(str, table["n_folds"]))))
            remarks.append(
                "folds counts those with a result. Compare only rows that have them all."
            )
        decides = "selection_rate" in table
        shown = ("impact_ratio",) if decides else ("prediction_ratio", "prediction_gap")
        gaps = [n for n in ("accuracy", "selection_rate") if decides and n in table]
        gaps += [name for name in table if stem(name) in shown]
        tables = [self._table(columns)]
        for start in range(0, len(gaps), 4):
            tables.append(self._table([(name, table[name]) for name in gaps[start : start + 4]]))
        grouped = "" if design.groups is None else f", keeping each {design.groups} together"
        event = design.response.event_label
        preamble = [f"Formula: {design.formula}", f"Sensitive: {', '.join(design.sensitive_terms)}"]
        preamble += [f"Event: {event}"] if event else []
        preamble += [f"Decisions: {self.rule}"] if self.rule else []
        preamble += [f"Method: {self.method}{grouped}; {self.n_rows:,} rows"]
        return Summary(f"Cross-Validation of {self.model}", tables, [*remarks, *notes], preamble)

    def _table(self, columns: Sequence[tuple[str, Any]]) -> Table:
        settings = self.overall.index.to_frame()
        cells = [(str(name), list(map(value_text, values))) for name, values in settings.items()]
        cells += [
            (name, [value if isinstance(value, str) else number(value) for value in values])
            for name, values in columns
            if name not in ("sd", "se") or not np.isnan(values).all()
        ]
        header, body = zip(*cells, strict=True)
        align = "l" * settings.shape[1] + "r" * (len(cells) - settings.shape[1])
        return Table(list(zip(*body, strict=True)), align, header)
