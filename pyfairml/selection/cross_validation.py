"""The result of a cross-validation, and the choice among its candidates."""

from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Literal

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice, check_number
from pyfairml.core.errors import InfeasibleError, InputError, announce
from pyfairml.design.sample import Sample
from pyfairml.display.document import Summary
from pyfairml.display.plots.curves import check_plot, plot_curves
from pyfairml.display.validation import Curves, choice_text, settings_text, validation_summary
from pyfairml.evaluation.losses import (
    GAINS,
    GAPS,
    LOSSES,
    choose_loss,
    is_ratio,
    small_groups,
    stem,
    worst,
)
from pyfairml.evaluation.options import DECISION_OPTIONS, AuditOptions
from pyfairml.evaluation.outside import outside_figures
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.estimator import Estimator
from pyfairml.models.safeguards.codes import check_codes, coded_terms
from pyfairml.results import Results
from pyfairml.rows.rows import add
from pyfairml.selection.candidates import Candidates
from pyfairml.selection.folds import fix_groups, pooled_tables, run_folds
from pyfairml.selection.splits import Splits

_PLOTS = {"profile": (), "loss": (), "unfairness": (), "tradeoff": ("outside",)}


@dataclass(frozen=True, eq=False, repr=False)
class Best:
    """The settings that cross-validation chose. ``fit()`` fits them to all the rows.

    Attributes:
        settings: r and whatever else was compared, as arguments of the fitting function.
        loss: Their cross-validated losses, by name.
        unfairness: Their unfairness on the test folds, or on the training folds where that is
            higher and the test figure is noise.
        reason: How they were chosen, in words. The fitted model keeps this for its report.
    """

    settings: dict[str, Any]
    loss: pd.Series
    unfairness: float
    reason: str
    _estimator: Estimator = field(repr=False)
    _sample: Sample = field(repr=False)

    @property
    def r(self) -> float | None:
        """The chosen bound, or ``None`` if something stood in for it."""
        return self._estimator.r

    def fit(self) -> Results:
        """Fit the model with these settings to all the rows."""
        fit = self._estimator.fit(self._sample.rows)
        announce(fit.notes)
        model = FittedModel.of(self._estimator, self._sample, fit)
        return Results(replace(model, choice=self.reason))

    def __repr__(self) -> str:
        return f"<Best {self._estimator.name}: {self.reason}>"


class CrossValidation:
    """Losses, unfairness and gaps on test folds, for each r and combination of other settings."""

    def __init__(
        self,
        sample: Sample,
        data: Any,
        candidates: Candidates,
        splits: Splits,
        options: AuditOptions,
        n_jobs: int | None,
    ) -> None:
        self._sample, self._candidates, self._splits = sample, candidates, splits
        # A view of the table keeps its order, should the caller's be sorted in place.
        self._data = data.copy(deep=False) if isinstance(data, pd.DataFrame) else data
        self._n_jobs = n_jobs
        for fitted in candidates.fit(sample.rows, {}) if coded_terms(sample.rows.layout) else ():
            for estimator, fit in fitted.values():
                check_codes(estimator, fit, sample.rows)
        fixed, of_groups = fix_groups(sample, data, options)
        folds, notes = run_folds(sample, candidates, fixed, splits.folds, n_jobs)
        self._frames = pooled_tables(sample, candidates.index, folds, options.min_size)
        families = {name: own for fold in folds.values() for name, own in fold.families.items()}
        family, own = next(iter(families.values()))
        about = candidates.estimators[0].name, family, ", ".join(families), own
        table, by_fold = self._frames["candidate"], self._frames["fold"]
        self._curves = Curves(*about, options, "Test folds", table, by_fold)
        self._is_noise = ~(table["unfairness"] >= 2 * table["unfairness_se"] - 1e-12)
        self._n_usable = sum(bool(fold.families) for fold in folds.values())
        first_run = (max(fold.sums, key=len) for key, fold in folds.items() if key[0] == 0)
        self._small = small_groups(reduce(add, first_run), options.min_size)
        self._notes = [*sample.notes, *splits.notes, *of_groups, *notes, *self._small]
        announce(self._notes)

    @property
    def loss(self) -> pd.DataFrame:
        """The losses of the pooled test rows, with one row for each candidate."""
        table = self.to_frame().loc[:, :"unfairness"]
        return table[[name for name in table if stem(name) in LOSSES]]

    @property
    def unfairness(self) -> pd.Series:
        """Each candidate's unfairness on the pooled test rows."""
        return self.to_frame()["unfairness"]

    @property
    def folds(self) -> list[np.ndarray]:
        """The positions in ``data`` of each fold's test rows, run after run. ``cv`` takes this."""
        kept = self._sample.input_positions
        return [np.unique(kept[split.test]) for split in self._splits.folds]

    @property
    def notes(self) -> tuple[str, ...]:
        """The warnings and notes on the data and the folds."""
        return tuple(dict.fromkeys(note.text for note in self._notes))

    def to_frame(self, by: Literal["candidate", "run", "fold"] = "candidate") -> pd.DataFrame:
        """All figures, with one row for each candidate, or for each of its runs or folds."""
        return self._frames[check_choice("by", by, self._frames)].copy()

    def best(
        self,
        max_unfairness: float | None = None,
        *,
        loss: str | None = None,
        measure: str | None = None,
        min_ratio: float | None = None,
    ) -> Best:
        """The candidate with the best loss, of those that are fair enough on the test folds.

        A candidate that failed in a fold where another did not is left out. Of equally good ones,
        the first is chosen, which has the smallest r. To choose among bounds, a limit is needed.

        Args:
            max_unfairness: The most unfairness allowed. Where the test figure is noise, the
                training figure must be within the limit too.
            loss: A column of ``loss``; by default the customary one.
            measure: What the limit applies to, if not the model's own unfairness: ``"dp"``,
                ``"eo"``, or a gap or ratio in ``to_frame``. ``"selection_gap"`` means that of
                every attribute, and ``"selection_gap[sex]"`` that of one.
            min_ratio: The least impact ratio allowed, or the least of another ratio ``measure``.

        Raises:
            InfeasibleError: No candidate is within the limit.
        """
        found, each = self._curves, self._candidates.each()
        name, test = choose_loss(loss, self.loss, found.family), self.unfairness
        judged = test.mask(self._is_noise, np.fmax(test, found.table["train_unfairness"]))
        table = found.table.assign(unfairness=judged).reset_index(drop=True)
        table = table[(table["n_folds"] == self._n_usable) & table[name].notna()]
        if table.empty:
            raise InputError(
                f"No candidate has a {name} in every fold, so none can be compared. See the "
                "summary's notes; use fewer folds, or another loss."
            )
        limits = self._limits(max_unfairness, min_ratio, measure)
        for one, limit in limits.items():
            table = table.loc[self._within(worst(table, one), limit)]
        costs = -table[name] if stem(name) in GAINS else table[name]
        at = (costs <= costs.min() + 1e-10 * costs.abs().min()).idxmax()
        (settings, estimator), unfairness = each[at], float(judged.iloc[at])
        reached = {name: table[name][at]} | {one: worst(table, one)[at] for one in limits}
        reason = choice_text(found, self._splits.method, settings_text(settings), reached, limits)
        if "unfairness" in limits and unfairness != test.iloc[at]:
            reason += " That unfairness is the training folds', since the test figure is noise."
        if any(stem(one) in GAPS for one in limits):
            reason += "".join(f" {note.text}" for note in self._small)
        losses = self.loss.iloc[at].rename(None)
        return Best(dict(settings), losses, unfairness, reason, estimator, self._sample)

    def _limits(self, most: Any, least: Any, measure: str | None) -> dict[str, float]:
        """The limit on each measure."""
        limits, of_ratio = {}, measure is not None and is_ratio(str(measure))
        if most is not None:
            if of_ratio and least is None:
                raise InputError(f"{measure} is fairer when higher. Limit it with min_ratio=0.8.")
            own = "unfairness" if of_ratio else measure or "unfairness"
            limits[own] = check_number("max_unfairness", most, infinite=True)
        if least is not None:
            if measure is not None and not of_ratio and most is None:
                raise InputError(f"{measure} is not a ratio. Limit it with max_unfairness.")
            limits[str(measure) if of_ratio else "impact_ratio"] = check_number("min_ratio", least)
        if not limits and (bound := self._candidates.varied_bound):
            raise InputError(
                f"With no limit, the best loss is simply that of the loosest {bound}. Say how much "
                "unfairness is allowed on the test folds, as in max_unfairness=0.05, or the least "
                "impact ratio, as in min_ratio=0.8."
            )
        return limits

    def _within(self, values: pd.Series, limit: float) -> pd.Index:
        """The candidates whose measure meets its limit."""
        measure, sign = str(values.name), -1 if is_ratio(str(values.name)) else 1
        if values.isna().all():
            raise InputError(
                f"The test rows are too few to measure {measure}: a gap needs two groups of "
                f"min_size={self._curves.options.min_size} rows. Use more rows, or another measure."
            )
        if not (met := sign * values <= sign * limit).any():
            at = (sign * values).idxmin()
            fairest = settings_text(self._candidates.each()[at][0])
            side, end = ("within", "lowest") if sign > 0 else ("at least", "highest")
            raise InfeasibleError(
                f"No candidate's {measure} on the test folds is {side} {limit:g}: the {end} is "
                f"{values[at]:.4g}{f', at {fairest}' if fairest else ''}. Add smaller values of r, "
                "try another model, or allow more.",
                values[at],
            )
        return values.index[met]

    def summary(self) -> Summary:
        """Tables of the losses, the unfairness and the gaps, with the method and any notes."""
        about = self._sample, self._splits.method, self._is_noise, self.notes
        return validation_summary(self._curves, *about)

    def plot(
        self,
        kind: str = "profile",
        *,
        ax: Any = None,
        label: str | None = None,
        loss: str | None = None,
        measure: str | None = None,
        outside: Any = None,
        **options: Any,
    ) -> Any:
        """Draw the results, and return the matplotlib figure.

        Args:
            kind: ``"loss"`` or ``"unfairness"`` against r, or against the last setting that
                varies; ``"profile"``, which is both; or ``"tradeoff"``, one against the other.
            ax: As in ``Path.plot``, and so are ``label``, ``loss`` and ``measure``.
            outside: Other predictions to mark on a trade-off, measured on all the rows.
            **options: The decision options of ``cross_validate``. The folds are then run again.
        """
        check_plot(kind, _PLOTS, {"outside": outside})
        found, given = self._curves, AuditOptions.of("plot", options, DECISION_OPTIONS)
        if options.keys() & {"threshold", "rate"}:  # either replaces the other
            options |= {"threshold": given.threshold, "rate": given.rate}
        if options:
            parts = self._sample, self._data, self._candidates, self._splits
            found = CrossValidation(*parts, replace(found.options, **options), self._n_jobs)._curves
        points = outside_figures(self._sample, self._data, outside, found.options, found.own)
        return plot_curves(found, kind, ax, points, label, loss=loss, measure=measure)

    def __repr__(self) -> str:
        call, count = f"{self._curves.model}({self._sample.design.formula!r})", len(self.loss)
        candidates = f"{count} candidate{'s' * (count > 1)}"
        return f"<CrossValidation of {call}: {self._splits.method}; {candidates}>"
