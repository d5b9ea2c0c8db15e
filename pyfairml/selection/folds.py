"""The work of the folds: learn everything from the training rows, and measure on the test rows."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import FairModelError, InfeasibleError, InputError, Note
from pyfairml.design.sample import Sample
from pyfairml.evaluation.groups import find_groups, read_attributes
from pyfairml.evaluation.losses import Sums, weighted
from pyfairml.evaluation.options import AuditOptions
from pyfairml.evaluation.profile import measure_fits
from pyfairml.fairness.value import Fairness
from pyfairml.families.base import Family
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.responses.base import rows_text
from pyfairml.rows.rows import Rows
from pyfairml.selection.candidates import Candidates
from pyfairml.selection.notes import bounds_text, merge_notes, notes_along_r
from pyfairml.selection.splits import Split


@dataclass(frozen=True, eq=False)
class Trial:
    """What one candidate's fit gave on one test fold.

    Attributes:
        family: The fit's family.
        fairness: Its unfairness on the test rows, which is NaN if they are too few to tell.
        sums: The sums behind its losses, gaps and unfairness.
        notes: The notes on the fit and on its unfairness.
    """

    family: Family
    fairness: Fairness
    sums: Sums
    notes: tuple[Note, ...]


@dataclass(frozen=True, eq=False)
class Fold:
    """The outcome of one fold.

    Attributes:
        trials: For each candidate, its figures or the reason that it has none.
        n_train: The number of training rows.
        n_test: The number of test rows that were used.
        n_unseen: The number that were not, for a level or class that no training row has.
        scale: What turns the test rows' weights into those that they have in the whole sample.
        notes: The notes on the rows and the fits.
    """

    trials: list[Trial | FairModelError]
    n_train: int = 0
    n_test: int = 0
    n_unseen: int = 0
    scale: float = 0.0
    notes: list[Note] = field(default_factory=list)


def run_folds(
    sample: Sample,
    data: Any,
    candidates: Candidates,
    splits: Sequence[Split],
    options: AuditOptions,
    n_jobs: int | None,
) -> tuple[list[Fold], list[Note]]:
    """Every fold's outcome, and one note on each kind of trouble."""
    from joblib import Parallel, delayed
    from tqdm import tqdm

    options, notes = _fix_groups(sample, data, options)
    work = (delayed(_run_fold)(sample, candidates, options, split) for split in splits)
    # Partitions are already spread over Dask's own workers.
    done = Parallel(n_jobs=n_jobs if sample.rows.in_memory else 1, return_as="generator")(work)
    quiet = not (sys.stderr is not None and sys.stderr.isatty())
    folds = list(tqdm(done, "Cross-validating", len(splits), False, unit="fold", disable=quiet))
    if not any(isinstance(trial, Trial) for fold in folds for trial in fold.trials):
        error = folds[0].trials[-1]
        assert isinstance(error, FairModelError)
        text = f"No fold could be fitted and tested. In the first: {error}"
        if isinstance(error, InfeasibleError):
            raise InfeasibleError(text, error.lowest)
        raise type(error)(text)
    return folds, [*notes, *_fold_notes(sample, candidates, folds)]


def _fix_groups(
    sample: Sample, data: Any, options: AuditOptions
) -> tuple[AuditOptions, list[Note]]:
    """Options under which every fold has the groups of the whole sample."""
    options = replace(options, intersections=False)
    rows, _, levels = read_attributes(sample, data, options)
    groupings, notes = find_groups(sample, rows, levels, options)
    if not rows.in_memory:
        bins = {one.name: one.cuts for one in groupings if one.cuts is not None}
        return replace(options, by=[one.name for one in groupings], bins=bins), notes
    by, codes = {}, np.zeros(len(sample.complete), dtype=np.intp)
    for one in groupings:
        codes[sample.input_positions] = np.concatenate(list(rows.each(one.codes)))
        by[one.name] = pd.Categorical.from_codes(codes.copy(), one.labels)
    return replace(options, by=by, bins={}), notes


def _run_fold(sample: Sample, candidates: Candidates, options: AuditOptions, split: Split) -> Fold:
    count = len(candidates.index)
    try:
        train, test, weight = split.divide(sample)
    except InputError as error:
        return Fold([error] * count)
    sizes = train.rows.layout.n_rows, test.rows.layout.n_rows, test.n_unseen
    if not test.rows.layout.n_rows:
        reason = InputError("Every test row has a level or a class that no training row has.")
        return Fold([reason] * count, *sizes)
    notes, trials = [*train.notes, *test.notes], []
    for estimator in candidates.estimators:
        found = list(_fits(estimator, train.rows, candidates.bounds))[::-1]
        own = _trials(found, train, test, options)
        pairs = zip(candidates.bounds or [np.nan], own, strict=True)
        notes += notes_along_r({r: one.notes for r, one in pairs if isinstance(one, Trial)})
        trials += own
    return Fold(trials, *sizes, weight / test.rows.layout.nobs, notes)


def _fits(
    estimator: Estimator, rows: Rows, bounds: Sequence[float] | None
) -> Iterator[tuple[Estimator, Fit] | FairModelError]:
    """The fit at each r, from the largest down. One failure does not cost the others."""
    left: list[Any] = list(bounds or [np.nan])
    while left:
        try:
            for fit in estimator.path(rows, left[::-1]) if bounds else [estimator.fit(rows)]:
                r = left.pop()
                yield (
                    (estimator.at(r) if bounds else estimator, fit) if isinstance(fit, Fit) else fit
                )
        except FairModelError as error:
            left.pop()
            yield error


def _trials(
    found: Sequence[tuple[Estimator, Fit] | FairModelError],
    train: Sample,
    test: Sample,
    options: AuditOptions,
) -> list[Trial | FairModelError]:
    fitted = [one for one in found if isinstance(one, tuple)]
    if not fitted:
        return [one for one in found if not isinstance(one, tuple)]
    model = FittedModel.of(fitted[0][0], train, fitted[0][1])
    sums = iter(measure_fits(model, [fit for _, fit in fitted], test, None, options)[0])
    return [_trial(*one, next(sums), test.rows) if isinstance(one, tuple) else one for one in found]


def _trial(estimator: Estimator, fit: Fit, sums: Sums, test: Rows) -> Trial:
    fairness, nobs = Fairness(np.nan, fit.fairness.definition), test.layout.nobs
    # With one value of S there is no dependence to measure, and a 0 would flatter the model.
    if any(key[0] == "dp" for key in sums):
        try:
            fairness = estimator.unfairness(fit, test)
        except FairModelError as error:
            note = Note(f"The test rows' unfairness could not be measured. {error}")
            fairness = replace(fairness, notes=(note,))
    sums["mean", "train_unfairness"] = weighted(fit.fairness.value, nobs)
    sums |= {("component", name): weighted(v, nobs) for name, v in fairness.components.items()}
    if not np.isnan(fairness.value):
        for k, part in enumerate(fairness.ratios or [{"": (fairness.value, 1.0)}]):
            sums |= {("unfairness", k, key): np.array([*v, 0]) * nobs for key, v in part.items()}
    return Trial(fit.family, fairness, sums, fit.notes + fairness.notes)


def _fold_notes(sample: Sample, candidates: Candidates, folds: Sequence[Fold]) -> list[Note]:
    def where(places: Sequence[Any]) -> str:
        return f"In {len(places)} of {len(folds)} folds"

    notes = merge_notes(dict(enumerate(fold.notes for fold in folds)), where, sample.notes)
    if unseen := [fold.n_unseen for fold in folds if fold.n_unseen]:
        text = (
            f"{where(unseen)}, some test rows have a level or a class that no training row has. "
            f"That cost {rows_text(sum(unseen))} in all, which no figure includes. To test on "
            "them too, merge rare levels."
        )
        notes.append(Note(text))
    trials = ([one for one in fold.trials if isinstance(one, Trial)] for fold in folds)
    if blind := [own for own in trials if any(np.isnan(one.fairness.value) for one in own)]:
        text = (
            f"{where(blind)}, the test rows do not differ enough in the sensitive attributes to "
            "measure unfairness, so it leaves those folds out. Use fewer, larger folds."
        )
        notes.append(Note(text))
    failures = {k: list(_failures(fold, candidates)) for k, fold in enumerate(folds)}
    return notes + merge_notes(failures, where)


def _failures(fold: Fold, candidates: Candidates) -> Iterable[Note]:
    """A note on each kind of error that left a fold without a result."""
    by_kind: dict[type, list[int]] = {}
    for at, trial in enumerate(fold.trials):
        if not isinstance(trial, Trial):
            by_kind.setdefault(type(trial), []).append(at)
    for places in by_kind.values():
        which = "" if len(places) == len(fold.trials) else " for some settings"
        if which and candidates.bounds and len(candidates.estimators) == 1:
            which = f" at {bounds_text([candidates.bounds[at] for at in places])}"
        yield Note(f"There is no result{which}. {fold.trials[places[-1]]}")
