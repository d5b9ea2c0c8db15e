"""Dividing rows into training and test folds."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_count
from pyfairml.core.errors import InputError, Note
from pyfairml.core.types import Indices
from pyfairml.design.sample import Sample
from pyfairml.design.source import Source
from pyfairml.evaluation.losses import each_class

_FORMS = (
    "cv must be a number of folds (10), the share of rows to hold out (0.25), a fold label for "
    "each row, a list of test positions or of (train, test) pairs, or a scikit-learn splitter"
)


@dataclass(frozen=True, eq=False)
class Split:
    """One fold of one run, as positions among a sample's rows. By default all others train."""

    run: int
    fold: int
    test: Indices
    only: Indices | None = None

    def train(self, n_rows: int) -> Indices:
        """The training rows."""
        return np.delete(np.arange(n_rows), self.test) if self.only is None else self.only


@dataclass(frozen=True)
class Splits:
    """All folds, the method in words, and what to tell the user."""

    folds: list[Split]
    method: str
    notes: tuple[Note, ...] = ()


def make_splits(sample: Sample, cv: Any, runs: Any, random_state: Any) -> Splits:
    """The folds that ``cv`` asks for."""
    runs = check_count("runs", runs)
    strata = _strata(sample)
    groups = None
    if sample.design.groups is not None:
        labels = sample.table([sample.design.groups]).iloc[:, 0]
        groups = pd.factorize(labels, sort=True)[0]
    if isinstance(cv, Real):
        return _drawn(cv, runs, _generator(random_state), strata, groups)
    if runs > 1:
        raise InputError(
            "runs repeats a random division, but cv fixes the folds. Give cv as a number, or put "
            "the repeats in cv itself, as scikit-learn's RepeatedKFold does."
        )
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        column = f" For a column of fold labels, pass data[{cv!r}]." if isinstance(cv, str) else ""
        raise InputError(f"{_FORMS}, not {cv!r}.{column}")
    if hasattr(cv, "split"):
        given, notes = _from_splitter(cv, sample, strata, groups)
        return _fixed(given, sample, groups, type(cv).__name__, notes)
    return _fixed(_listed(cv, sample), sample, groups, "given folds", [])


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    if not (random_state is None or isinstance(random_state, np.random.Generator)):
        check_count("random_state", random_state, least=0)
    return np.random.default_rng(random_state)


def _strata(sample: Sample) -> Indices:
    """Each row's class, or whether it has an event. Other responses are one stratum."""
    if sample.design.classes:
        return sample.rows.collect(lambda block: each_class(block.y).argmax(axis=1)).astype(np.intp)
    if sample.design.kind == "survival":
        return sample.rows.collect(lambda block: block.y[:, 1]).astype(np.intp)
    return np.zeros(len(sample.index), dtype=np.intp)


def _drawn(
    cv: Any, runs: int, rng: np.random.Generator, strata: Indices, groups: Indices | None
) -> Splits:
    """Shuffle the rows or clusters within strata, and deal them out in turn.

    Unlike scikit-learn's splitters, this takes strata of any size, down to one row.
    """
    units = np.arange(len(strata)) if groups is None else groups
    count, what = int(units.max()) + 1, "rows" if groups is None else "groups"
    # A cluster belongs to the stratum of its rarest class.
    rarity = np.argsort(np.argsort(-np.bincount(strata), kind="stable"))
    of_unit = np.zeros(count, dtype=np.intp)
    np.maximum.at(of_unit, units, rarity[strata])
    if isinstance(cv, Integral) and int(cv) >= 2:
        if int(cv) > count:
            raise InputError(f"cv={cv} asks for more folds than there are {what} ({count:,}).")
        n_folds, method = int(cv), f"{cv}-fold"
    elif 0 < cv < 1:
        held = round(cv * count)
        if not 0 < held < count:
            raise InputError(
                f"cv={cv:g} holds out {held:,} of {count:,} {what}. Use another share."
            )
        n_folds, method = 1, f"hold-out of {100 * cv:.3g}%"
    else:
        raise InputError(f"{_FORMS}, not {cv!r}.")
    folds, dealt = [], np.empty(count, dtype=np.intp)
    for run in range(runs):
        order = np.lexsort((rng.permutation(count), of_unit))
        if n_folds > 1:
            dealt[order] = np.arange(count) % n_folds
        else:
            dealt[:] = -1
            dealt[order[(np.arange(held) * count + rng.integers(count)) // held]] = 0
        of_row = dealt[units]
        folds += [Split(run, k, np.flatnonzero(of_row == k)) for k in range(n_folds)]
    return Splits(folds, method + (", stratified" if strata.any() else ""))


def _from_splitter(
    splitter: Any, sample: Sample, strata: Indices, groups: Indices | None
) -> tuple[list[Any], list[Note]]:
    """Split all the caller's rows, so that a splitter which counts them sees the same table."""

    def padded(codes: Indices) -> Indices:
        whole = np.full(len(sample.complete), np.bincount(codes).argmax())
        whole[sample.complete] = codes
        return whole

    rows = np.zeros((len(sample.complete), 1))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            pairs = list(
                splitter.split(rows, padded(strata), None if groups is None else padded(groups))
            )
        except (TypeError, ValueError) as error:
            advice = " Pass groups=." if groups is None and "groups" in str(error) else ""
            raise InputError(f"The splitter given as cv failed: {error}{advice}") from None
    return pairs, [Note(f"The splitter says: {warning.message}") for warning in caught]


def _listed(cv: Iterable[Any], sample: Sample) -> list[Any]:
    """The folds of a list as they are, and those of a label for each row as test positions."""
    items = cv if isinstance(cv, pd.Series | np.ndarray) and cv.ndim else list(cv)
    first = next(iter(items), None)
    if first is None or not pd.api.types.is_scalar(first):
        return list(items)
    column = Source([], str, sample.input_index, labelled=True).align("cv", items)
    codes = column.values.astype(float)
    if column.absent is not None:
        codes[column.absent] = np.nan
    if np.isnan(codes[sample.complete]).any():
        raise InputError("cv has missing fold labels. Give one to every row.")
    if not column.is_numeric and column.kind != "category":
        codes = np.argsort(np.argsort(column.levels.astype(str)))[column.values]
    return [np.flatnonzero(codes == label) for label in np.unique(codes[sample.complete])]


def _fixed(
    given: list[Any], sample: Sample, groups: Indices | None, method: str, notes: list[Note]
) -> Splits:
    """Check folds of the caller's rows, and restate them among the rows that were kept."""
    folds, n_rows = [], len(sample.index)
    for k, item in enumerate(given):
        paired = isinstance(item, tuple | list) and len(item) == 2 and np.ndim(item[0]) > 0
        only = _positions(item[0], sample, k) if paired else None
        split = Split(0, k, _positions(item[1] if paired else item, sample, k), only)
        train = split.train(n_rows)
        if np.isin(split.test, train).any():
            raise InputError(f"Fold {k} of cv tests on rows that it trains on. Keep them apart.")
        if groups is not None and np.isin(groups[split.test], groups[train]).any():
            raise InputError(
                f"Fold {k} of cv has rows of one group on both sides. Give cv as a number, or use "
                "a splitter that keeps groups together, such as GroupKFold."
            )
        if len(train) == 0:
            raise InputError(f"Fold {k} of cv leaves no complete rows to train on.")
        if len(split.test):
            folds.append(split)
    if not folds:
        raise InputError("cv has no fold with complete rows to test on.")
    if empty := len(given) - len(folds):
        notes.append(Note(f"{empty} of {len(given)} folds have no complete rows to test on."))
    return Splits(folds, method, tuple(notes))


def _positions(rows: Any, sample: Sample, fold: int) -> Indices:
    complete = sample.complete
    try:
        at = np.asarray(rows)
    except ValueError:  # lists of unequal length
        at = np.empty(())
    if at.ndim != 1:
        raise InputError(f"{_FORMS}. Fold {fold} is none of these.")
    if at.dtype == bool and len(at) == len(complete):
        at = np.flatnonzero(at)
    if len(at) and (at.dtype.kind not in "iu" or at.min() < 0 or at.max() >= len(complete)):
        raise InputError(
            f"Fold {fold} of cv must hold row positions from 0 to {len(complete) - 1:,}, or a true "
            "or false for each row. For index labels, use data.index.get_indexer(labels)."
        )
    at = at.astype(np.intp)
    return (np.cumsum(complete) - 1)[at[complete[at]]]
