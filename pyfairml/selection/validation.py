"""``cross_validate``."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyfairml.core.arguments import check_jobs
from pyfairml.core.errors import FairModelError, InfeasibleError, InputError, Note, announce
from pyfairml.design.evaluate import rows_text
from pyfairml.design.sample import Sample
from pyfairml.selection.candidates import Candidates
from pyfairml.selection.fold import Fold, Job, Measured
from pyfairml.selection.notes import bounds_text, merge_notes
from pyfairml.selection.splits import Split, make_splits
from pyfairml.selection.validated import CrossValidation


def cross_validate(
    model: Any,
    formula: str,
    data: Any = None,
    *,
    sensitive: str | Sequence[str],
    r: Any = None,
    cv: Any = 10,
    runs: int = 1,
    groups: Any = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    **arguments: Any,
) -> CrossValidation:
    """Measure a model's loss and unfairness on rows that it was not fitted to.

    The encoding, the first stage and the fit are all learnt inside each training fold.

    Args:
        model: A fitting function, such as ``pf.frrm``, or its name.
        formula: As for that function.
        data: Likewise.
        sensitive: Likewise.
        r: One bound, or a list of them to compare.
        cv: A number of folds, stratified by class or event; the share of rows to hold out; a fold
            label for each row; a list of test positions, or of (train, test) pairs; or a
            scikit-learn splitter. Positions count all rows of ``data``, incomplete ones too.
        runs: How many times to repeat a random division.
        groups: A column name or an array. The rows of one group stay in one fold.
        grid: Lists of values to compare, by setting. It is needed only where a list could also be
            one value, as with ``length_scale``.
        n_jobs: The number of joblib workers, or −1 for all cores. It changes no result.
        random_state: Seeds the division into folds.
        **arguments: The model's other arguments. A list, such as ``lambda_=[0, 0.1]``, is a grid,
            and every combination is tried.
    """
    check_jobs(n_jobs)
    arguments["sensitive"] = sensitive
    if "cov_type" in arguments:  # which the model checks against the groups
        arguments["groups"] = groups
    candidates = Candidates.of(model, formula, r, grid, arguments)
    first = candidates.plans[0]
    sample = replace(first, request=replace(first.request, groups=groups)).prepare(data)
    if not sample.rows.in_memory:
        raise InputError(
            "cross_validate cannot split partitioned rows. Use a sample in memory, or fit a path "
            "to some rows and pass others to its to_frame."
        )
    candidates.refuse_ambiguous(sample.rows.layout)
    splits = make_splits(sample, cv, runs, random_state)
    estimators = [planned.estimator for planned in candidates.plans]
    folds = _run(Job(sample, sample.table(), estimators, candidates.bounds), splits.folds, n_jobs)
    _require_a_result(folds)
    notes = [*sample.notes, *splits.notes, *_fold_notes(sample, candidates, folds)]
    announce(notes)
    return CrossValidation(sample, candidates, splits, folds, notes)


def _run(job: Job, splits: Sequence[Split], n_jobs: int | None) -> list[Fold]:
    from joblib import Parallel, delayed
    from tqdm import tqdm

    done = Parallel(n_jobs=n_jobs, return_as="generator")(delayed(job)(split) for split in splits)
    quiet = not (sys.stderr is not None and sys.stderr.isatty())
    return list(tqdm(done, "Cross-validating", len(splits), False, unit="fold", disable=quiet))


def _require_a_result(folds: Sequence[Fold]) -> None:
    outcomes = [outcome for fold in folds for outcome in fold.outcomes]
    if not any(isinstance(outcome, Measured) for outcome in outcomes):
        error = folds[0].outcomes[-1]
        assert isinstance(error, FairModelError)
        text = f"No fold could be fitted and tested. In the first: {error}"
        if isinstance(error, InfeasibleError):
            raise InfeasibleError(text, error.lowest)
        raise type(error)(text)


def _fold_notes(sample: Sample, candidates: Candidates, folds: Sequence[Fold]) -> list[Note]:
    def where(places: Sequence[int]) -> str:
        return f"In {len(places)} of {len(folds)} folds"

    notes = merge_notes(dict(enumerate(fold.notes for fold in folds)), where, sample.notes)
    if unseen := [fold.n_unseen for fold in folds if fold.n_unseen]:
        text = (
            f"{where(unseen)}, some test rows have a level or a class that no training row has. "
            f"That cost {rows_text(sum(unseen))} in all, which no figure includes. To test on "
            "them too, merge rare levels."
        )
        notes.append(Note(text))
    blind = [k for k, fold in enumerate(folds) if any(map(_is_blind, fold.outcomes))]
    if blind:
        text = (
            f"{where(blind)}, the test rows do not differ enough in the sensitive attributes to "
            "measure unfairness, so it leaves those folds out. Use fewer, larger folds."
        )
        notes.append(Note(text))
    if erratic := [k for k, fold in enumerate(folds) if any(map(_is_erratic, fold.outcomes))]:
        text = (
            f"{where(erratic)}, the test rows' unfairness is beyond ±1, so its mean is erratic. In "
            "this family sp-komiyama divides by the deviance that the model saves, which is near 0 "
            "there. Use definition='sp-variance', or fewer, larger folds."
        )
        notes.append(Note(text))
    failures = {k: list(_failures(fold, candidates)) for k, fold in enumerate(folds)}
    return notes + merge_notes(failures, where)


def _is_blind(outcome: Measured | FairModelError) -> bool:
    return isinstance(outcome, Measured) and bool(np.isnan(outcome.fairness.value))


def _is_erratic(outcome: Measured | FairModelError) -> bool:
    if not isinstance(outcome, Measured):
        return False
    # Only a ratio of deviances has this component.
    return "r_squared_eta" in outcome.fairness.components and abs(outcome.fairness.value) > 1


def _failures(fold: Fold, candidates: Candidates) -> Iterable[Note]:
    """A note on each kind of error that left a fold without a result."""
    bounds = candidates.bounds or []
    by_kind: dict[type, list[int]] = {}
    for at, outcome in enumerate(fold.outcomes):
        if not isinstance(outcome, Measured):
            by_kind.setdefault(type(outcome), []).append(at)
    for places in by_kind.values():
        which = "" if len(places) == len(fold.outcomes) else " for some settings"
        if which and len(candidates.plans) == 1:
            which = f" at {bounds_text([bounds[at] for at in places])}"
        yield Note(f"There is no result{which}. {fold.outcomes[places[-1]]}")
