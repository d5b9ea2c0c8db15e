"""Figures along r in words: the summary of a cross-validation, and how a candidate was chosen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.design.sample import Sample
from pyfairml.display.document import Summary
from pyfairml.display.tables import Table, number
from pyfairml.evaluation.groups import row_count
from pyfairml.evaluation.losses import DEPENDENCE, GAPS, LOSSES, choose_loss, is_ratio, stem
from pyfairml.evaluation.options import AuditOptions
from pyfairml.evaluation.scores import DecisionRule
from pyfairml.families.base import Family

_SECOND_LOSSES = ("rmse", "log_loss", "brier", "precision", "recall", "auc", "concordance")
_NOISE = (
    "! marks a test figure that is not clearly above 0, and so may be noise. There best() goes by "
    "the higher of it and the training figure."
)


def value_text(value: Any) -> str:
    """A setting as a short text."""
    return f"{value:g}" if isinstance(value, float) else getattr(value, "__name__", str(value))


def settings_text(settings: Mapping[str, Any]) -> str:
    """Settings as the arguments of a call."""
    texts = {n: repr(v) if isinstance(v, str) else value_text(v) for n, v in settings.items()}
    return ", ".join(f"{name}={text}" for name, text in texts.items())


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
class Curves:
    """A model's figures on some ``rows``, along r and any other settings.

    ``table`` has a row for each candidate, and ``folds`` one for each fold of each.
    """

    model: str
    family: Family
    definition: str
    own: DecisionRule
    options: AuditOptions
    rows: str
    table: pd.DataFrame
    folds: pd.DataFrame | None = None
    binds_below: float | None = None

    @property
    def comparable(self) -> pd.DataFrame:
        """The table, with NaN for a candidate that lacks folds which another has."""
        counts = self.table.get("n_folds")
        return self.table if counts is None else self.table.where(counts == counts.max(), axis=0)

    @property
    def decides(self) -> bool:
        """Whether the call or the model's ``own`` rule says who is selected."""
        return self.options.decides or bool(self.own.classes)

    @property
    def rule(self) -> str:
        """The options that say who is selected, as in a call."""
        given = {n: getattr(self.options, n) for n in ("threshold", "rate", "positive", "horizon")}
        return settings_text({name: value for name, value in given.items() if value is not None})


def choice_text(found: Curves, method: str, chosen: str, figures: dict, limits: dict) -> str:
    """How some settings were chosen, given their loss and then their limited ``figures``."""
    labels = {name: figure_label(name, found.definition) for name in figures}
    words = {n: s if s[:2].isupper() else s[0].lower() + s[1:] for n, s in labels.items()}
    within = " and ".join(
        f"{words[name]} of at {'least' if is_ratio(name) else 'most'} {limit:g}"
        for name, limit in limits.items()
    )
    tried = "; ".join(
        f"{name} = {', '.join(map(value_text, values.unique()))}"
        if values.nunique() <= 8
        else f"{values.nunique()} values of {name} from {values.min()} to {values.max()}"
        for name, values in found.table.index.to_frame().items()
    )
    return (
        f"{chosen or found.model} was chosen by cross-validation "
        f"({method}{f'; {found.rule}' * bool(found.rule)}) from {tried}. It has the best "
        f"{next(iter(words.values()))} on the test folds{f' of those with {within}' * bool(within)}"
        f". Its figures: {'; '.join(f'{words[name]} {x:.4g}' for name, x in figures.items())}."
    )


def validation_summary(
    found: Curves, sample: Sample, method: str, is_noise: pd.Series, notes: Sequence[str]
) -> Summary:
    """A row for each candidate: its losses and its unfairness, and then its gaps."""
    design, table, folds = sample.design, found.table, found.folds
    assert folds is not None
    first = choose_loss(None, table, found.family)
    spread = pd.DataFrame(folds[first].to_numpy().reshape(len(table), -1)).std(axis=1)
    figures = table[[first, *(n for n in _SECOND_LOSSES if n in table and n != first)]].copy()
    figures.insert(1, "sd", spread.to_numpy())
    figures["train"], figures["test"] = table["train_unfairness"], table["unfairness"]
    figures["se"] = table["unfairness_se"].replace(np.inf, np.nan)
    empty = [name for name in ("sd", "se") if figures[name].isna().all()]
    cells = figures.drop(columns=empty).round(12).map(number)
    cells["test"] = cells["test"].mask(is_noise, "! " + cells["test"])
    remarks = [
        f"train and test are the unfairness ({found.definition}) on each side of the folds. Test "
        "figures are those of all test rows together; sd is between folds.",
        *[_NOISE] * bool(is_noise.any()),
    ]
    if (table["n_folds"] < len(folds) // len(table)).any():
        cells["folds"] = table["n_folds"].map(str)
        remarks.append("folds counts those with a result. Compare only rows that have them all.")
    shown = ["prediction_ratio", "prediction_gap"]
    shown = ["accuracy", "selection_rate", "impact_ratio"] if "selection_rate" in table else shown
    gaps = table[[name for name in table if stem(name) in shown]].map(number)
    parts = [cells, *(gaps.iloc[:, start : start + 4] for start in range(0, gaps.shape[1], 4))]
    settings = table.index.to_frame().map(value_text)
    tables = [
        Table(
            np.hstack([settings, part]).tolist(),
            "l" * settings.shape[1] + "r" * part.shape[1],
            [*settings, *part],
        )
        for part in parts
    ]
    grouped = "" if design.groups is None else f", keeping each {design.groups} together"
    facts = {"Formula": design.formula, "Sensitive": ", ".join(design.sensitive_terms)}
    own = (f"the model's own, for {design.response.classes[k]}" for k in found.own.classes)
    facts |= {"Event": design.response.event_label, "Decisions": found.rule or "".join(own)}
    facts["Method"] = f"{method}{grouped}; {row_count(sample.rows.layout):,} rows"
    preamble = [f"{name}: {text}" for name, text in facts.items() if text]
    return Summary(f"Cross-Validation of {found.model}", tables, [*remarks, *notes], preamble)
