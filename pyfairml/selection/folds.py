"""The work of the folds: learn all from the training rows, measure on the test rows, and pool."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import FairModelError, InfeasibleError, InputError, Note
from pyfairml.design.sample import Sample
from pyfairml.evaluation.groups import ALL, FEWEST_SHOWN, find_groups, read_attributes, row_count
from pyfairml.evaluation.losses import Sums, averaged, disparities, losses, measure_fits, ratios
from pyfairml.evaluation.options import AuditOptions
from pyfairml.evaluation.scores import DecisionRule
from pyfairml.families.base import Family
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.responses.base import rows_text
from pyfairml.rows.rows import Rows, add
from pyfairml.selection.candidates import Candidates
from pyfairml.selection.notes import bounds_text, merge_notes, notes_along_r
from pyfairml.selection.splits import Split


@dataclass(eq=False)
class Fold:
    """The outcome of one fold.

    Attributes:
        sums: Each candidate's, with the weights that the rows have in the whole sample.
        errors: The reason for each candidate whose sums are empty, by its position.
        n_unseen: The test rows that were not used, for a level or class that no training row has.
        families: A fit's family and its own rule, by the name of each definition that was used.
    """

    sums: list[Sums]
    errors: dict[int, FairModelError] = field(default_factory=dict)
    n_train: int = 0
    n_test: int = 0
    n_unseen: int = 0
    families: dict[str, tuple[Family, DecisionRule]] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)


def run_folds(
    sample: Sample, candidates: Candidates, options: AuditOptions, splits: Any, n_jobs: int | None
) -> tuple[dict[tuple[int, int], Fold], list[Note]]:
    """Every fold's outcome by its run and number, and one note on each kind of trouble."""
    from joblib import Parallel, delayed
    from tqdm import tqdm

    work = (delayed(_run_fold)(sample, candidates, options, split) for split in splits)
    # Partitions are already spread over Dask's own workers.
    done = Parallel(n_jobs=n_jobs if sample.rows.in_memory else 1, return_as="generator")(work)
    quiet = not (sys.stderr is not None and sys.stderr.isatty())
    folds = list(tqdm(done, "Cross-validating", len(splits), False, unit="fold", disable=quiet))
    if not any(fold.families for fold in folds):
        error = folds[0].errors[max(folds[0].errors)]
        lowest = [error.lowest] if isinstance(error, InfeasibleError) else []
        raise type(error)(f"No fold could be fitted and tested. In the first: {error}", *lowest)
    by_key = {(split.run, split.fold): fold for split, fold in zip(splits, folds, strict=True)}
    return by_key, list(_fold_notes(sample, candidates, folds))


def fix_groups(sample: Sample, data: Any, options: AuditOptions) -> tuple[AuditOptions, list[Note]]:
    """Options under which every fold has the groups of the whole sample."""
    rows, _, levels = read_attributes(sample, data, options)
    groupings, notes = find_groups(sample, rows, levels, options, crossed=False)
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
        fold.n_train, fold.n_test = row_count(train.rows.layout), row_count(test.rows.layout)
        fold.n_unseen, fold.notes = test.n_unseen, [*train.notes, *test.notes]
        if not fold.n_test:
            raise InputError("Every test row has a level or a class that no training row has.")
    except InputError as error:
        return replace(fold, errors=dict.fromkeys(range(len(fold.sums)), error))
    scale = np.array([weight / test.rows.layout.nobs] * 2 + [1])
    for fitted in filter(None, candidates.fit(train.rows, fold.errors)):
        (estimator, loosest), notes = fitted[max(fitted)], {}
        model, fits = FittedModel.of(estimator, train, loosest), [f for _, f in fitted.values()]
        measured, _ = measure_fits(model, fits, test, None, options)
        for (at, (estimator, fit)), sums in zip(fitted.items(), measured, strict=True):
            notes[estimator.r or 0.0] = fit.notes + _add_unfairness(sums, estimator, fit, test.rows)
            fold.sums[at] = {key: scale * values for key, values in sums.items()}
            fold.families[fit.fairness.definition] = fit.family, DecisionRule.of(estimator, fit)
        fold.notes += notes_along_r(dict(sorted(notes.items())))
    return fold


def _add_unfairness(sums: Sums, estimator: Estimator, fit: Fit, test: Rows) -> tuple[Note, ...]:
    """Add a fit's unfairness on the test rows to its sums, and give the notes on it."""
    nobs = test.layout.nobs
    sums |= averaged("train", ALL, fit.fairness.value, nobs)
    # With one value of S there is no dependence to measure, and a 0 would flatter the model.
    if not any(key[0] == "dp" for key in sums):
        return ()
    try:
        found = estimator.unfairness(fit, test)
    except FairModelError as error:
        return (Note(f"The test rows' unfairness could not be measured. {error}"),)
    if any(np.isnan(pair).any() for own in found.ratios for pair in own.values()):
        return found.notes
    sums |= averaged("test", ALL, found.value, nobs)
    for name, part in found.components.items():
        sums |= averaged("component", name, part, nobs)
    parts = () if np.isnan(found.value) else found.ratios or [{"": (found.value, 1.0)}]
    for k, own in enumerate(parts):
        sums |= {("unfairness", str(k), key, ALL): nobs * np.r_[own[key], 0] for key in own}
    return found.notes


def _fold_notes(sample: Sample, candidates: Candidates, folds: Sequence[Fold]) -> Iterator[Note]:
    def where(places: Sequence[Any]) -> str:
        return f"In {len(places)} of {len(folds)} folds"

    def failures(fold: Fold) -> Iterator[Note]:
        for kind in dict.fromkeys(map(type, fold.errors.values())):
            places = sorted(at for at, error in fold.errors.items() if type(error) is kind)
            which = "" if len(places) == len(fold.sums) else " for some settings"
            if which and candidates.bounds and len(candidates.estimators) == 1:
                which = f" at {bounds_text([candidates.bounds[at] for at in places])}"
            yield Note(f"There is no result{which}. {fold.errors[places[-1]]}")

    yield from merge_notes(dict(enumerate(fold.notes for fold in folds)), where, sample.notes)
    if unseen := [fold.n_unseen for fold in folds if fold.n_unseen]:
        yield Note(
            f"{where(unseen)}, some test rows have a level or a class that no training row has. "
            f"That cost {rows_text(sum(unseen))} in all, which no figure includes.",
            advice="To test on them too, merge rare levels.",
        )
    if blind := [f for f in folds if any(own and np.isnan(_mean(own, "test")) for own in f.sums)]:
        yield Note(
            f"{where(blind)}, the test rows are too few, or too alike in the sensitive attributes, "
            "to measure unfairness, so it leaves those folds out.",
            advice="Use fewer, larger folds.",
        )
    yield from merge_notes({k: list(failures(fold)) for k, fold in enumerate(folds)}, where)


def _mean(sums: Sums, name: str) -> float:
    return ratios(sums, name).get((ALL, ALL, ALL), np.nan)


def pooled_tables(
    sample: Sample, index: pd.Index, folds: Mapping[tuple[int, int], Fold], min_size: int
) -> dict[str, pd.DataFrame]:
    """The figures by candidate, by run and by fold."""
    response = sample.design.response

    def table(some: Sequence[Fold], runs: int = 1, lone: bool = False) -> pd.DataFrame:
        rows, components = list[dict[str, Any]](), []
        for at in range(len(index)):
            used = [fold for fold in some if fold.sums[at]]
            sums: Sums = reduce(add, (fold.sums[at] for fold in used), {})
            row: dict[str, Any] = {"n_train": some[0].n_train} if lone else {"n_folds": len(used)}
            row["n_test"] = sum(fold.n_test for fold in used)
            row |= {"n_unseen": sum(fold.n_unseen for fold in some)} | losses(response, sums)
            own = [fold.sums[at] for fold in used]
            row |= {"unfairness": _mean(sums, "test")} if lone else _pooled_unfairness(own, runs)
            row["train_unfairness"] = _mean(sums, "train")
            rows.append(row | disparities(sums, runs * max(min_size, FEWEST_SHOWN)))
            components.append({name: v for (name, *_), v in ratios(sums, "component").items()})
        found = pd.DataFrame(rows, index, sorted(map(list, rows), key=len)[-1])
        return found.join(pd.DataFrame(components, index), rsuffix=" (component)")

    def stacked(parts: dict[Any, pd.DataFrame], *names: str) -> pd.DataFrame:
        order = np.arange(len(parts) * len(index)).reshape(len(parts), -1).T.ravel()
        return pd.concat(parts, names=names).iloc[order].reorder_levels([*index.names, *names])

    runs = {run: [folds[key] for key in folds if key[0] == run] for run, _ in folds}
    return {
        "candidate": table(list(folds.values()), len(runs)),
        "run": stacked({run: table(own) for run, own in runs.items()}, "run"),
        "fold": stacked({k: table([one], lone=True) for k, one in folds.items()}, "run", "fold"),
    }


def _pooled_unfairness(folds: Sequence[Sums], runs: int) -> dict[str, Any]:
    """The pooled unfairness, and its standard error by the jackknife over the folds.

    A share of a gain that cannot be told from no gain may be any number, so its error is infinite.
    """
    parts = [own for sums in folds if (own := {k: sums[k] for k in sums if k[0] == "unfairness"})]
    total: Sums = reduce(add, parts, {})
    value, error, count = _value(total), np.nan, len(parts)
    if count > 1:
        others = [_value({key: total[key] - own.get(key, 0) for key in total}) for own in parts]
        error = float(np.sqrt(runs * (count - 1) * np.var(others)))
        below = [sum(values[1] for values in own.values()) for own in parts]
        if value and sum(below) < 2 * np.sqrt(runs * count) * np.std(below, ddof=1):
            error = np.inf
        if abs(value) > 1 and not value >= 2 * error:
            value = np.nan
    if 2 * count < len(folds):  # the few that can be measured are those that lack some group
        value = error = np.nan
    return {"unfairness": np.maximum(value, 0.0), "unfairness_se": error}


def _value(sums: Sums) -> float:
    """The sum, over the parts of a definition, of the largest ratio in each."""
    largest: dict[str, float] = {}
    for (part, key, _), value in ratios(sums, "unfairness").items():
        value = value if sums["unfairness", part, key, ALL][0] else 0.0
        largest[part] = np.fmax(largest.get(part, np.nan), value)
    return float(sum(largest.values())) if largest else np.nan
