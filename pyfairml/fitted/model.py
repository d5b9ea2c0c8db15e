"""A fit together with what it was made from, and the labelled numbers that follow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pyfairml.core.errors import FairModelError, Note, UnavailableError, announce
from pyfairml.core.types import Array
from pyfairml.design.design import Design
from pyfairml.design.sample import Sample
from pyfairml.families.base import Baseline
from pyfairml.inference.estimator import Coefficients, Estimator, Fit, Statistics
from pyfairml.inference.sandwich import sandwich
from pyfairml.inference.uncertainty import Uncertainty
from pyfairml.inference.unfairness import UnfairnessError, unfairness_error
from pyfairml.responses import Survival
from pyfairml.rows.block import Block, Columns, Layout
from pyfairml.rows.rows import Rows

T = TypeVar("T")

INTERCEPT = "Intercept"


@dataclass(frozen=True)
class Training:
    """What is remembered of the training rows when the rows themselves are gone."""

    layout: Layout
    n_dropped: int
    missing_counts: Mapping[str, int]
    notes: tuple[Note, ...]


@dataclass(frozen=True, eq=False)
class FittedModel:
    """An estimator, a design and a fit: all that tables, plots and files are made from.

    Attributes:
        sample: The training rows. A loaded model has none.
        figures: Those that take a pass over the rows, kept by name once they are computed. They
            are saved with the model, which is how a loaded one still has them.
        choice: A sentence that says how cross-validation chose the settings, if it did.
    """

    estimator: Estimator
    design: Design
    fit: Fit
    training: Training
    sample: Sample | None = None
    figures: dict[str, Any] = field(default_factory=dict)
    choice: str | None = None

    @classmethod
    def of(cls, estimator: Estimator, sample: Sample, fit: Fit) -> "FittedModel":
        """A fit that was just made to a sample."""
        training = Training(
            sample.rows.layout, sample.n_dropped, dict(sample.missing_counts), sample.notes
        )
        return cls(estimator, sample.design, fit, training, sample)

    @property
    def layout(self) -> Layout:
        """The names and counts of the training rows."""
        return self.training.layout

    @property
    def notes(self) -> tuple[Note, ...]:
        """The notes on the data, then those on the fit."""
        return tuple(dict.fromkeys(self.training.notes + self.fit.notes))

    def require_sample(self, member: str, instead: str = "") -> Sample:
        """The training rows, or an error that says that ``member`` needs them."""
        if self.sample is None:
            raise UnavailableError(
                f"{member} needs the training rows, which a saved model does not hold. "
                f"{instead or 'Refit the model to the data.'}"
            )
        return self.sample

    def usable(self, rows: Rows) -> Rows:
        """The training rows that fit statistics rest on: all but those set aside as wild."""
        return self.fit.set_aside.usable(rows)

    def set_aside(self) -> pd.DataFrame:
        """The training rows that the bound was not imposed on, with the ``reason`` for each."""
        aside = self.fit.set_aside
        if not aside.counts:
            return pd.DataFrame({"reason": pd.Series([], dtype=object)})
        sample = self.require_sample("set_aside", "The summary gives their number.")
        if not aside.rules:
            raise UnavailableError("A saved model keeps only the number of rows that it set aside.")
        found = aside.positions(sample.rows)
        reasons = pd.concat([pd.Series(reason, at) for reason, at in found.items()]).sort_index()
        table = pd.DataFrame(
            {"reason": reasons.to_numpy()}, sample.labels(reasons.index.to_numpy())
        )
        is_grouped = getattr(self.design.response, "grouped", False)
        return table[~table.index.duplicated()] if is_grouped else table

    def figure(self, name: str, compute: Callable[[Rows], T]) -> T:
        """A figure of the training rows, computed when it is first asked for."""
        if name not in self.figures:
            self.figures[name] = compute(self.require_sample(name).rows)
        return self.figures[name]

    @property
    def statistics(self) -> Statistics:
        """The deviance, the likelihood and what follows from them."""
        return self.figure("statistics", lambda rows: self.fit.statistics(self.usable(rows)))

    @property
    def goodness(self) -> dict[str, float]:
        """The family's customary measures of fit."""
        goodness, link = self.fit.family.goodness, self.fit.link
        return self.figure(
            "goodness", lambda rows: goodness(self.usable(rows), link, self.statistics.deviance)
        )

    @property
    def uncertainty(self) -> Uncertainty:
        """The sampling error: by the sandwich, or by the bootstrap where there is no derivative."""

        def compute(rows: Rows) -> Uncertainty:
            found = sandwich(self.estimator, self.fit, rows)
            if found is None:
                from pyfairml.inference.bootstrap import default_bootstrap

                found = default_bootstrap(self.estimator, self.fit, rows)
            announce(found.notes)
            return found

        return self.figure("uncertainty", compute)

    def unfairness_error(self) -> UnfairnessError:
        """How far the unfairness in the population may be from that on the training rows."""
        return self.figure("unfairness_error", partial(unfairness_error, self.estimator, self.fit))

    @property
    def baseline(self) -> Baseline:
        """The baseline cumulative hazard."""
        if not isinstance(self.design.response, Survival):
            raise UnavailableError(
                f"A {self.fit.family.name} model has no survival curve or hazard. Use predict, or "
                "fit 'Surv(time, status) ~ ...' with fgrrm and family='cox'."
            )
        return self.figure(
            "baseline", lambda rows: self.fit.family.baseline(self.usable(rows), self.fit.link)
        )

    def fits_as_in_training(self, rows: Rows) -> bool:
        """Whether some rows give the training deviance, as only the training rows would."""
        aside = self.fit.set_aside
        if aside.counts and not aside.rules:  # a saved model does not know which rows they were
            try:
                aside = self.estimator.fit(rows).set_aside
            except FairModelError:
                return False
        found = self.fit.family.deviance(aside.usable(rows), self.fit.link)
        return bool(np.isclose(found, self.statistics.deviance, rtol=1e-6, atol=0))

    def outputs(self, count: int) -> pd.Index | None:
        """The labels of ``count`` linear predictors: classes or responses. One needs no label."""
        if count == 1:
            return None
        return pd.Index(self.design.response.outputs)

    def terms(self, coefficients: Coefficients) -> pd.Index:
        """The name of each coefficient."""
        return pd.Index(np.array([INTERCEPT, *self.layout.names], dtype=object)[coefficients.at])

    def is_sensitive(self, coefficients: Coefficients) -> Any:
        """Whether each coefficient belongs to a sensitive column."""
        return (coefficients.at >= 1) & (coefficients.at <= self.layout.q)

    def labelled(self, coefficients: Coefficients) -> Any:
        """A copy as a series, or as a frame with one column for each linear predictor."""
        values, terms = coefficients.values.copy(), self.terms(coefficients)
        columns = self.outputs(values.shape[1])
        if columns is None:
            return pd.Series(values[:, 0], terms)
        return pd.DataFrame(values, terms, columns)

    def by_row(self, sample: Sample, function: Callable[[Block], Array], fill: bool = False) -> Any:
        """A function's values (n, K) for a sample's rows, labelled with their index.

        With ``fill``, incomplete rows are kept as NaN.
        """
        rows = sample.rows
        values = rows.collect(function) if rows.layout.n_rows else function(self._no_rows())
        if values.ndim == 1 or values.shape[1] == 1:
            return sample.label(values.ravel(), fill=fill)
        return sample.label(values, columns=self.outputs(values.shape[1]), fill=fill)

    def frame_by_row(
        self, sample: Sample, function: Callable[[Block], Array], columns: pd.Index
    ) -> pd.DataFrame:
        """A function's columns for a sample's rows. New rows that are incomplete are NaN."""
        rows = sample.rows
        values = rows.collect(function) if rows.layout.n_rows else np.zeros((0, len(columns)))
        return sample.label(values, columns=columns, fill=sample is not self.sample)

    def eta(self, block: Block) -> Array:
        """A block's linear predictor, offset included."""
        return block.with_offset(self.fit.link(block))

    def _no_rows(self) -> Block:
        columns = Columns.of(np.zeros((0, len(self.layout.names))))
        y = np.zeros((0, len(self.layout.response.names)))
        return Block(y, columns, self.layout.q, np.zeros(0))
