"""Dividing rows into training and test folds."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_count
from pyfairml.core.errors import InputError, Note
from pyfairml.core.types import Array, Indices, Mask
from pyfairml.design.sample import Sample
from pyfairml.design.table import InputTable
from pyfairml.rows.block import uniform

_FORMS = (
    "cv must be a number of folds (10), the share of rows to hold out (0.25), a fold label for "
    "each row, a list of test positions or of (train, test) pairs, or a scikit-learn splitter"
)


@dataclass(frozen=True, eq=False)
class Split:
    """One fold of one run.

    ``test`` holds the positions of its test rows among a sample's, and ``train`` those of its
    training rows if they are not all the others. Of partitioned rows, ``test`` is the range in
    which a test row's uniform draw under ``seed`` lies.
    """

    run: int
    fold: int
    test: Any
    train: Indices | None = None
    seed: int | None = None

    def divide(self, sample: Sample) -> tuple[Sample, Sample, float]:
        """The training rows, the test rows, and the weight that those have in the sample."""
        rows, seed = sample.rows, self.seed
        if seed is None:
            train, test = sample.split(self.test, train=self.train)
            is_kept = np.isin(sample.input_positions, test.input_positions)
            return train, test, float(rows.collect(lambda block: block.weights) @ is_kept)
        low, high = self.test

        def is_test(draws: Array) -> Mask:
            return (low <= draws) & (draws < high)

        train, test = sample.split(is_test, seed)
        weight = rows.sum(lambda block: block.weights @ is_test(uniform(block.keys, seed)))
        kept = test.rows.layout.n_rows
        return train, test, float(weight * kept / max(kept + test.n_unseen, 1))


class Splits(NamedTuple):
    """All folds, the method in words, and what to tell the user."""

    folds: list[Split]
    method: str
    notes: tuple[Note, ...] = ()


def make_splits(sample: Sample, cv: Any, runs: Any, random_state: Any) -> Splits:
    """The folds that ``cv`` asks for."""
    runs = check_count("runs", runs)
    if not sample.rows.in_memory:
        return _hashed(cv, runs, _generator(random_state))
    response, groups = sample.design.response, None
    strata = np.concatenate(list(sample.rows.each(lambda block: response.categories(block.y))))
    if sample.design.groups is not None:
        groups = pd.factorize(sample.table([sample.design.groups]).iloc[:, 0], sort=True)[0]
    if isinstance(cv, Real):
        # The successes and the failures of one row of a table stay together.
        rows = np.unique(sample.input_positions, return_inverse=True)[1]
        units, what = (rows, "rows") if groups is None else (groups, "groups")
        return _drawn(cv, runs, _generator(random_state), strata, units, what)
    if runs > 1:
        raise InputError(
            "runs repeats a random division, but cv fixes the folds. Give cv as a number, or put "
            "the repeats in cv itself, as scikit-learn's RepeatedKFold does."
        )
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        column = f" For a column of fold labels, pass data[{cv!r}]." if isinstance(cv, str) else ""
        raise InputError(f"{_FORMS}, not {cv!r}.{column}")
    if hasattr(cv, "split"):
        return _from_splitter(cv, sample, strata, groups)
    return _fixed(_listed(cv, sample), sample, groups, "given folds", [])


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    if not (random_state is None or isinstance(random_state, np.random.Generator)):
        check_count("random_state", random_state, least=0)
    return np.random.default_rng(random_state)


def _method(cv: Any, runs: int) -> tuple[int, str]:
    """The number of folds that a number asks for, and the method in words."""
    repeats = f", {runs} runs" * (runs > 1)
    if isinstance(cv, Integral) and int(cv) >= 2:
        return int(cv), f"{cv}-fold{repeats}"
    if 0 < cv < 1:
        return 1, f"hold-out of {100 * cv:.3g}%{repeats}"
    raise InputError(f"{_FORMS}, not {cv!r}.")


def _hashed(cv: Any, runs: int, rng: np.random.Generator) -> Splits:
    """Folds that each partition can find by itself, from a hash of each row or cluster."""
    if not isinstance(cv, Real):
        raise InputError(
            "With a Dask frame or a folder, cv must be a number of folds, or the share of rows to "
            "hold out. For folds of your own, fit a path to some rows, and pass others to to_frame."
        )
    n_folds, method = _method(cv, runs)
    ends = np.linspace(0, 1, n_folds + 1) if n_folds > 1 else [0, cv]
    seeds = enumerate(rng.integers(2**31, size=runs).tolist())
    folds = [Split(run, k, ends[k : k + 2], seed=s) for run, s in seeds for k in range(n_folds)]
    return Splits(folds, method)


def _drawn(cv: Any, runs: int, rng: Any, strata: Indices, units: Indices, what: str) -> Splits:
    """Shuffle the rows or clusters within strata, and deal them out in turn.

    Unlike scikit-learn's splitters, this takes strata of any size, down to one row.
    """
    count, (n_folds, method) = int(units.max()) + 1, _method(cv, runs)
    # A cluster belongs to the stratum of its rarest class.
    rarity = np.argsort(np.argsort(-np.bincount(strata), kind="stable"))
    of_unit = np.zeros(count, dtype=np.intp)
    np.maximum.at(of_unit, units, rarity[strata])
    if n_folds > count:
        raise InputError(f"cv={cv} asks for more folds than there are {what} ({count:,}).")
    if n_folds == 1 and not 0 < (held := round(cv * count)) < count:
        raise InputError(f"cv={cv:g} holds out {held:,} of {count:,} {what}. Use another share.")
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


def _from_splitter(splitter: Any, sample: Sample, strata: Indices, groups: Any) -> Splits:
    """Split all the caller's rows, so that a splitter which counts them sees the same table."""

    def padded(codes: Indices) -> Indices:
        whole = np.full(len(sample.complete), np.bincount(codes).argmax())
        whole[sample.input_positions] = codes
        return whole

    rows, clusters = np.zeros((len(sample.complete), 1)), None if groups is None else padded(groups)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            pairs = list(splitter.split(rows, padded(strata), clusters))
        except (TypeError, ValueError) as error:
            advice = " Pass groups=." if groups is None and "groups" in str(error) else ""
            raise InputError(f"The splitter given as cv failed: {error}{advice}") from None
    notes = [Note(f"The splitter says: {warning.message}") for warning in caught]
    return _fixed(pairs, sample, groups, type(splitter).__name__, notes)


def _listed(cv: Iterable[Any], sample: Sample) -> list[Any]:
    """The folds of a list as they are, and those of a label for each row as test positions."""
    items = cv if isinstance(cv, pd.Series | np.ndarray) and cv.ndim else list(cv)
    first = next(iter(items), None)
    if first is None or not pd.api.types.is_scalar(first):
        return list(items)
    column = InputTable([], str, sample.input_index, labelled=True).align("cv", items)
    codes = column.values.astype(float)
    if column.absent is not None:
        codes[column.absent] = np.nan
    if np.isnan(codes[sample.complete]).any():
        raise InputError("cv has missing fold labels. Give one to every row.")
    if not column.is_numeric and column.kind != "category":
        codes = np.argsort(np.argsort(column.levels.astype(str)))[column.values]
    return [np.flatnonzero(codes == label) for label in np.unique(codes[sample.complete])]


def _fixed(given: list, sample: Sample, groups: Any, method: str, notes: list[Note]) -> Splits:
    """Check folds of the caller's rows, and restate them among the rows that were kept."""
    folds, n_rows = [], len(sample.index)
    for k, item in enumerate(given):
        paired = isinstance(item, tuple | list) and len(item) == 2 and np.ndim(item[0]) > 0
        only = _positions(item[0], sample, k) if paired else None
        split = Split(0, k, _positions(item[1] if paired else item, sample, k), only)
        train = np.delete(np.arange(n_rows), split.test) if only is None else only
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
    # A row of the table is none of the sample's if it is incomplete, and two if it is grouped.
    first, last = np.searchsorted(sample.input_positions, [at, at + 1])
    return np.column_stack([first, first + 1])[np.arange(2) < (last - first)[:, None]]
