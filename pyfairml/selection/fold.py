"""The work of one fold: learn everything from its training rows, and measure on its test rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pyfairml.core.errors import FairModelError, InputError, Note
from pyfairml.design.sample import Sample, encode
from pyfairml.evaluation.losses import Scored, Sums
from pyfairml.fairness.value import Fairness
from pyfairml.families.base import Family
from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.rows.rows import Rows
from pyfairml.selection.notes import notes_along_r
from pyfairml.selection.splits import Split


@dataclass(frozen=True, eq=False)
class Measured:
    """What one candidate's fit gave on one test fold.

    Attributes:
        family: The fit's family.
        sums: The sums behind its losses.
        trained: Its unfairness on the training rows.
        fairness: Its unfairness on the test rows, which is NaN if they are too few to tell.
        dependence: FACIL's measures on the test rows.
        notes: The notes on the fit and on its unfairness.
    """

    family: Family
    sums: Sums
    trained: Fairness
    fairness: Fairness
    dependence: dict[str, float]
    notes: tuple[Note, ...]


@dataclass(frozen=True, eq=False)
class Fold:
    """The outcome of one fold.

    Attributes:
        outcomes: For each candidate, its figures or the reason that it has none.
        n_train: The number of training rows.
        n_test: The number of test rows that were used.
        n_unseen: The number that were not, for a level or class that no training row has.
        weight: The share of the whole sample's weight that the test rows hold.
        scale: What turns the weights behind ``sums`` into such shares.
        notes: The notes on the rows and the fits.
    """

    outcomes: list[Measured | FairModelError]
    n_train: int
    n_test: int = 0
    n_unseen: int = 0
    weight: float = 0.0
    scale: float = 0.0
    notes: list[Note] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Job:
    """What all folds share.

    Attributes:
        sample: All the rows.
        table: Their columns, from which a fold's test rows are encoded.
        estimators: One for each combination of the settings other than r.
        bounds: The values of r in rising order, or ``None`` to fit each estimator as it is.
    """

    sample: Sample
    table: pd.DataFrame
    estimators: Sequence[Estimator]
    bounds: Sequence[float] | None

    def __call__(self, split: Split) -> Fold:
        rows = split.train(len(self.table))
        try:
            train = self._training(rows)
            test = encode(
                train.design,
                self.table.take(split.test),
                response=True,
                sensitive=True,
                skip_unseen=True,
            )
        except InputError as error:
            return Fold(self._failed(error), len(rows))
        if len(test.index) == 0:
            reason = InputError("Every test row has a level or a class that no training row has.")
            return Fold(self._failed(reason), len(rows), n_unseen=test.n_unseen)
        notes = [*train.notes, *test.notes]
        outcomes: list[Measured | FairModelError] = []
        for estimator in self.estimators:
            found = list(self._fits(estimator, train.rows))[::-1]
            fits = [fitted[1] for fitted in found if isinstance(fitted, tuple)]
            scored = Scored.each(test.design, fits, test.rows)
            measured = [
                _measure(*f, next(scored), test.rows) if isinstance(f, tuple) else f for f in found
            ]
            pairs = zip(self.bounds or [np.nan], measured, strict=True)
            notes += notes_along_r({r: m.notes for r, m in pairs if isinstance(m, Measured)})
            outcomes += measured
        weights = self.sample.rows.collect(lambda block: block.weights)
        weight = float(weights[split.test[test.complete]].sum() / weights.sum())
        scale = weight / test.rows.layout.nobs
        return Fold(outcomes, len(rows), len(test.index), test.n_unseen, weight, scale, notes)

    def _training(self, rows: np.ndarray) -> Sample:
        train, whole = self.sample.subset(rows), self.sample.design
        design = train.design
        # Under the coding 1/2, rows that are all censored would be read as all events.
        if design.response.censored != whole.response.censored:
            raise InputError(f"The training rows of {whole.response_label!r} have no events.")
        if design.classes and not whole.classes:
            raise InputError(f"The training rows of {whole.response_label!r} are all 0 or 1.")
        return train

    def _failed(self, error: FairModelError) -> list[Measured | FairModelError]:
        return [error] * (len(self.estimators) * len(self.bounds or [None]))

    def _fits(
        self, estimator: Estimator, rows: Rows
    ) -> Iterator[tuple[Estimator, Fit] | FairModelError]:
        """The fit at each r, from the largest down. One failure does not cost the others."""
        if self.bounds is None:
            try:
                yield estimator, estimator.fit(rows)
            except FairModelError as error:
                yield error
            return
        left = list(self.bounds)
        while left:
            try:
                for fit in estimator.path(rows, left[::-1]):
                    r = left.pop()
                    yield (estimator.at(r), fit) if isinstance(fit, Fit) else fit
            except FairModelError as error:
                left.pop()
                yield error


def _measure(estimator: Estimator, fit: Fit, scored: Scored, test: Rows) -> Measured:
    fairness, dependence = Fairness(np.nan, fit.fairness.definition), scored.dependence()
    # With one value of S there is no dependence to measure, and a 0 would flatter the model.
    if not np.isnan(dependence["dp"]):
        try:
            fairness = estimator.unfairness(fit, test)
        except FairModelError as error:
            note = Note(f"The test rows' unfairness could not be measured. {error}")
            fairness = replace(fairness, notes=(note,))
    notes = fit.notes + fairness.notes
    return Measured(fit.family, scored.sums(), fit.fairness, fairness, dependence, notes)
