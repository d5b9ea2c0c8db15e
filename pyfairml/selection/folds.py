"""The work of the folds: learn everything from the training rows, and measure on the test rows."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import FairModelError, InfeasibleError, InputError, Note
from pyfairml.design.sample import Sample
from pyfairml.evaluation.groups import ALL, find_groups, read_attributes
from pyfairml.evaluation.losses import Sums, averaged
from pyfairml.evaluation.options import AuditOptions
from pyfairml.evaluation.profile import measure_fits
from pyfairml.families.base import Family
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.responses.base import rows_text
from pyfairml.rows.rows import Rows
from pyfairml.selection.candidates import Candidates
from pyfairml.selection.notes import bounds_text, merge_notes, notes_along_r
from pyfairml.selection.splits import Split


@dataclass(eq=False)
class Fold:
    """The outcome of one fold.

    Attributes:
        sums: Each candidate's, with the weights that the rows have in the whole sample.
        errors: The reason for each candidate whose sums are empty, by its position.
        n_train: The number of training rows.
        n_test: The number of test rows that were used.
        n_unseen: The number that were not, for a level or class that no training row has.
        families: The family of a fit under each definition that was used, by its name.
    """

    sums: list[Sums]
    errors: dict[int, FairModelError] = field(default_factory=dict)
    n_train: int = 0
    n_test: int = 0
    n_unseen: int = 0
    families: dict[str, Family] = field(default_factory=dict)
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
    if not any(fold.families for fold in folds):
        error = folds[0].errors[max(folds[0].errors)]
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
        codes[sample.input_positions] = rows.collect(one.codes)  # type: ignore[arg-type]
        by[one.name] = pd.Categorical.from_codes(codes.copy(), one.labels)
    return replace(options, by=by, bins={}), notes


def _run_fold(sample: Sample, candidates: Candidates, options: AuditOptions, split: Split) -> Fold:
    fold = Fold([{} for _ in candidates.index])
    try:
        train, test, weight = split.divide(sample)
        fold.n_train, fold.n_test = train.rows.layout.n_rows, test.rows.layout.n_rows
        fold.n_unseen, fold.notes = test.n_unseen, [*train.notes, *test.notes]
        if not fold.n_test:
            raise InputError("Every test row has a level or a class that no training row has.")
    except InputError as error:
        return replace(fold, errors=dict.fromkeys(range(len(fold.sums)), error))
    scale = np.array([weight / test.rows.layout.nobs] * 2 + [1])
    for found in candidates.fit(train.rows):
        fitted = {at: one for at, one in found.items() if isinstance(one, tuple)}
        fold.errors |= {at: one for at, one in found.items() if not isinstance(one, tuple)}
        if not fitted:
            continue
        (estimator, loosest), notes = fitted[max(fitted)], {}
        model, fits = FittedModel.of(estimator, train, loosest), [f for _, f in fitted.values()]
        measured, _ = measure_fits(model, fits, test, None, options)
        for (at, (estimator, fit)), sums in zip(fitted.items(), measured, strict=True):
            notes[estimator.r or 0.0] = _add_unfairness(sums, estimator, fit, test.rows)
            fold.sums[at] = {key: scale * values for key, values in sums.items()}
            fold.families[fit.fairness.definition] = fit.family
        fold.notes += notes_along_r(dict(sorted(notes.items())))
    return fold


def _add_unfairness(sums: Sums, estimator: Estimator, fit: Fit, test: Rows) -> tuple[Note, ...]:
    """Add a fit's unfairness on the test rows to its sums, and give the notes on both."""
    fairness = replace(fit.fairness, value=np.nan, components={}, notes=())
    # With one value of S there is no dependence to measure, and a 0 would flatter the model.
    if any(key[0] == "dp" for key in sums):
        try:
            fairness = estimator.unfairness(fit, test)
        except FairModelError as error:
            note = Note(f"The test rows' unfairness could not be measured. {error}")
            fairness = replace(fairness, notes=(note,))
    nobs, value = test.layout.nobs, fairness.value
    sums |= averaged("mean", "train_unfairness", fit.fairness.value, nobs)
    sums |= averaged("mean", "fold_unfairness", value, nobs)
    for name, part in fairness.components.items():
        sums |= averaged("component", name, part, nobs)
    for k, own in enumerate(() if np.isnan(value) else fairness.ratios or [{"": (value, 1.0)}]):
        sums |= {("unfairness", str(k), key, ALL): nobs * np.r_[own[key], 0] for key in own}
    return fit.notes + fairness.notes


def _fold_notes(sample: Sample, candidates: Candidates, folds: Sequence[Fold]) -> Iterator[Note]:
    def where(places: Sequence[Any]) -> str:
        return f"In {len(places)} of {len(folds)} folds"

    yield from merge_notes(dict(enumerate(fold.notes for fold in folds)), where, sample.notes)
    if unseen := [fold.n_unseen for fold in folds if fold.n_unseen]:
        yield Note(
            f"{where(unseen)}, some test rows have a level or a class that no training row has. "
            f"That cost {rows_text(sum(unseen))} in all, which no figure includes.",
            advice="To test on them too, merge rare levels.",
        )
    key = "mean", "fold_unfairness", ALL, ALL
    if blind := [fold for fold in folds if any(own and not own[key][1] for own in fold.sums)]:
        yield Note(
            f"{where(blind)}, the test rows do not differ enough in the sensitive attributes to "
            "measure unfairness, so it leaves those folds out.",
            advice="Use fewer, larger folds.",
        )
    yield from merge_notes({k: [*_failures(f, candidates)] for k, f in enumerate(folds)}, where)


def _failures(fold: Fold, candidates: Candidates) -> Iterator[Note]:
    """A note on each kind of error that left a fold without a result."""
    for kind in dict.fromkeys(map(type, fold.errors.values())):
        places = sorted(at for at, error in fold.errors.items() if type(error) is kind)
        which = "" if len(places) == len(fold.sums) else " for some settings"
        if which and candidates.bounds and len(candidates.estimators) == 1:
            which = f" at {bounds_text([candidates.bounds[at] for at in places])}"
        yield Note(f"There is no result{which}. {fold.errors[places[-1]]}")
