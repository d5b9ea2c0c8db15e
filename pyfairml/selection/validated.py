"""The result of a cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice, check_number
from pyfairml.core.errors import InfeasibleError, InputError, Note, announce
from pyfairml.design.sample import Sample
from pyfairml.display.document import Summary
from pyfairml.display.plots.tradeoff import check_measure, inherit
from pyfairml.display.plots.validation import plot_validation
from pyfairml.display.validation import Validated, settings_text, summarise
from pyfairml.evaluation.losses import choose_loss, is_gain
from pyfairml.results import Results
from pyfairml.selection.candidates import Candidate, Candidates
from pyfairml.selection.figures import Figures
from pyfairml.selection.fold import Fold
from pyfairml.selection.splits import Splits


@dataclass(frozen=True, eq=False, repr=False)
class Best:
    """The settings that cross-validation chose. ``fit()`` fits them to all the rows.

    Attributes:
        settings: r and whatever else was compared, as arguments of the fitting function.
        loss: Their cross-validated losses, by name.
        unfairness: Their unfairness on the test folds.
    """

    settings: dict[str, Any]
    loss: pd.Series
    unfairness: float
    _criterion: str
    _candidate: Candidate = field(repr=False)
    _sample: Sample = field(repr=False)

    @property
    def r(self) -> float | None:
        """The chosen bound, or ``None`` if something stood in for it."""
        return self._candidate.estimator.r

    def fit(self) -> Results:
        """Fit the model with these settings to all the rows."""
        estimator = self._candidate.estimator
        fit = estimator.fit(self._sample.rows)
        announce(fit.notes)
        return self._candidate.plan.results(estimator, self._sample, fit)

    def __repr__(self) -> str:
        call = f"{self._candidate.estimator.name}({settings_text(self.settings)})"
        loss = f"{self._criterion} = {self.loss[self._criterion]:.4g}"
        return f"<Best: {call}, with {loss} and unfairness = {self.unfairness:.4g} on test folds>"


class CrossValidation:
    """Losses and unfairness on test folds, for each r and each combination of other settings."""

    def __init__(
        self,
        sample: Sample,
        candidates: Candidates,
        splits: Splits,
        folds: Sequence[Fold],
        notes: Sequence[Note],
    ) -> None:
        self._sample, self._candidates, self._splits = sample, candidates.each(), splits
        self._figures = Figures(sample.design, candidates.index, splits.folds, folds)
        self._notes = tuple(dict.fromkeys(note.text for note in notes))

    @property
    def loss(self) -> pd.DataFrame:
        """The losses of the pooled test rows, with one row for each candidate."""
        return self._figures.overall[self._figures.loss_names].copy()

    @property
    def unfairness(self) -> pd.Series:
        """Each candidate's unfairness on the test folds: their mean, weighted by size."""
        return self._figures.overall["unfairness"].copy()

    @property
    def folds(self) -> list[np.ndarray]:
        """The positions in ``data`` of each fold's test rows, run after run. ``cv`` takes this."""
        kept = np.flatnonzero(self._sample.complete)
        return [kept[split.test] for split in self._splits.folds]

    @property
    def notes(self) -> tuple[str, ...]:
        """The warnings and notes on the data and the folds."""
        return self._notes

    def to_frame(self, by: Literal["candidate", "run", "fold"] = "candidate") -> pd.DataFrame:
        """All figures, with one row for each candidate, or for each of its runs or folds."""
        tables = {"candidate": "overall", "run": "by_run", "fold": "by_fold"}
        return getattr(self._figures, tables[check_choice("by", by, tables)]).copy()

    def best(
        self,
        max_unfairness: float | None = None,
        *,
        loss: str | None = None,
        measure: str | None = None,
    ) -> Best:
        """The candidate with the best loss, of those whose test unfairness is within a limit.

        A candidate that failed in a fold where another did not is left out. Of equally good ones,
        the first is chosen, which has the smallest r.

        Args:
            max_unfairness: The most unfairness allowed on the test folds.
            loss: A column of ``loss``; by default the customary one.
            measure: ``"dp"`` or ``"eo"`` applies the limit to that measure of dependence instead.

        Raises:
            InfeasibleError: No candidate is within the limit.
        """
        name, measure = self._loss_name(loss), check_measure(measure)
        table = self._figures.overall.reset_index(drop=True)
        usable = table[(table["n_folds"] == self._figures.n_usable) & table[name].notna()]
        if usable.empty:
            raise InputError(
                f"No candidate has a {name} in every fold, so none can be compared. See the "
                "summary's notes; use fewer folds, or another loss."
            )
        if max_unfairness is not None:
            usable = self._within(usable, measure, check_number("max_unfairness", max_unfairness))
        costs = -usable[name] if is_gain(name) else usable[name]
        at = (costs <= costs.min() + 1e-10 * costs.abs().min()).idxmax()
        candidate, losses = self._candidates[at], self.loss.iloc[at].rename(None)
        unfairness = float(table["unfairness"][at])
        return Best(dict(candidate.settings), losses, unfairness, name, candidate, self._sample)

    def _within(self, table: pd.DataFrame, measure: str, limit: float) -> pd.DataFrame:
        values = table[measure].dropna()
        if values.empty:
            raise InputError("The test folds are too small to measure unfairness. Use fewer folds.")
        if values.min() > limit:
            fairest = settings_text(self._candidates[values.idxmin()].settings)
            raise InfeasibleError(
                f"No candidate's {measure} on the test folds is within {limit:g}: the lowest is "
                f"{values.min():.4g}{f', at {fairest}' if fairest else ''}. Add smaller values of "
                "r, or allow more. Small test folds show some unfairness by chance alone, so "
                "fewer folds may help too.",
                values.min(),
            )
        return table[table[measure] <= limit]

    def summary(self) -> Summary:
        """A table of the losses and the unfairness, with the method and any notes."""
        return summarise(self._validated(None, "unfairness"), self._notes)

    def plot(
        self,
        kind: str = "profile",
        *,
        ax: Any = None,
        label: str | None = None,
        loss: str | None = None,
        measure: str | None = None,
    ) -> Any:
        """Draw the results, and return the matplotlib figure.

        Args:
            kind: ``"loss"`` or ``"unfairness"`` against r, or against the last setting that
                varies; ``"profile"``, which is both; or ``"tradeoff"``, one against the other.
            ax: The axes to draw on. Several cross-validations and paths can share those of a
                trade-off plot.
            label: This model's name in the legend.
            loss: A column of ``loss``; by default the customary one.
            measure: The model's own ``"unfairness"``, or ``"dp"`` or ``"eo"``, FACIL's measures
                of dependence, which mean the same for every model.
        """
        return plot_validation(self._validated(*inherit(ax, loss, measure)), kind, ax, label)

    def _loss_name(self, loss: str | None) -> str:
        return choose_loss(loss, self._figures.loss_names, self._figures.measured[0].family)

    def _validated(self, loss: str | None, measure: str) -> Validated:
        figures, splits = self._figures, self._splits
        runs = splits.folds[-1].run + 1
        return Validated(
            model=self._candidates[0].estimator.name,
            design=self._sample.design,
            n_rows=len(self._sample.index),
            method=splits.method + (f", {runs} runs" if runs > 1 else ""),
            definition=", ".join(dict.fromkeys(m.trained.definition for m in figures.measured)),
            overall=figures.overall,
            by_fold=figures.by_fold,
            loss_names=figures.loss_names,
            loss=self._loss_name(loss),
            measure=measure,
        )

    def __repr__(self) -> str:
        call = f"{self._candidates[0].estimator.name}({self._sample.design.formula!r})"
        count = len(self._candidates)
        candidates = f"{count} candidate{'s' * (count > 1)}"
        return f"<CrossValidation of {call}: {self._splits.method}; {candidates}>"
