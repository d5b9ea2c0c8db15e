"""Concordance in each group, with its variance. AUC is the concordance of a binary outcome.

Ranks are not sums, so this works on gathered rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from pyfairml.core.types import Array, Indices
from pyfairml.evaluation.estimates import GroupEstimate
from pyfairml.responses import Survival
from pyfairml.rows.block import Block


def roc(event: Array, score: Array, weights: Array) -> tuple[Array, Array]:
    """The false and true positive rates as the threshold falls. NaN without both outcomes."""
    order = np.argsort(-score)
    ends = np.flatnonzero(np.append(np.diff(score[order]) != 0, True))
    totals = (np.append(0.0, np.cumsum((weights * e)[order])[ends]) for e in (1 - event, event))
    with np.errstate(invalid="ignore"):
        false, true = (total / total[-1] for total in totals)
    return false, true


def confusion(y: Array, probability: Array, weights: Array) -> Array:
    """The weight of rows by observed class (down) and most probable class (across)."""
    k = y.shape[1]
    cells = y.argmax(axis=1) * k + probability.argmax(axis=1)
    return np.bincount(cells, weights, k * k).reshape(k, k).astype(float)


def _totals(codes: Indices, values: Array) -> Array:
    return np.asarray(np.bincount(codes, values), dtype=float)


def _ranks(*keys: Array | Indices) -> Indices:
    """Dense ranks by the first key, then the next."""
    ranks = np.unique(keys[0], return_inverse=True)[1]
    for key in keys[1:]:
        within = np.unique(key, return_inverse=True)[1]
        ranks = np.unique(ranks * (within.max() + 1) + within, return_inverse=True)[1]
    return ranks


def _runs(sorted_keys: Indices) -> tuple[Indices, Indices]:
    """Where the run of equal keys that holds each position starts, and where it stops."""
    edges = np.flatnonzero(np.r_[True, sorted_keys[1:] != sorted_keys[:-1], True])
    lengths = np.diff(edges)
    return np.repeat(edges[:-1], lengths), np.repeat(edges[1:], lengths)


def _running(values: Array) -> Array:
    return np.append(0.0, np.cumsum(values))


def _comparable(group: Indices, survival: Indices, failing: Array, weights: Array) -> Array:
    """For each row, the weight in its group that outlives it, and that fails before it, (2, n)."""
    key = group * (survival.max() + 1) + survival
    order = np.argsort(key)
    (start, stop), (first, last) = _runs(group[order]), _runs(key[order])
    later, earlier = _running(weights[order]), _running(failing[order])
    found = np.empty((2, len(key)))
    found[:, order] = later[stop] - later[last], earlier[first] - earlier[start]
    return found


def _concordant(
    group: Indices, survival: Indices, rank: Indices, failing: Array, w: Array
) -> Array:
    """The same, among rows that are lower in rank if they outlive it and higher if they fail first.

    In order of survival those pairs are the inversions of rank. Two ranks agree down to one bit,
    where the larger has a 1, so each pair is counted there; a stable split by each bit in turn
    keeps the rows that still agree together.
    """
    order = np.lexsort((rank, survival, group))
    state: list[Any] = [
        order,
        rank[order],
        failing[order],
        w[order],
        np.zeros(len(w)),
        np.zeros(len(w)),
    ]
    for bit in reversed(range(int(rank.max()).bit_length())):
        _, ranks, fails, weights, after, before = state
        (start, stop), high = _runs(ranks >> (bit + 1)), (ranks >> bit) & 1 == 1
        later, earlier = _running(weights * ~high), _running(fails * high)
        after += high * (later[stop] - later[1:])
        before += ~high * (earlier[:-1] - earlier[start])
        split = np.concatenate([np.flatnonzero(~high), np.flatnonzero(high)])
        state = [values[split] for values in state]
    found = np.empty((2, len(w)))
    found[:, state[0]] = state[-2:]
    return found


class Ranking:
    """Gathered rows with their groups and outcomes, against which any risk can be judged.

    The outcome is a survival response, or the 0/1 column of a class.
    """

    def __init__(self, block: Block, group: Indices, outcome: Survival | Array) -> None:
        self.group, self.clusters, y = group, block.groups, block.y
        self.survival = outcome if isinstance(outcome, Survival) else None
        if not isinstance(outcome, Survival):
            self.event, self.weights = outcome, block.weights
            return
        self.event, self.weights = outcome.event(y), outcome.case_weights(y, block.weights)
        stratum, start = outcome.stratum(y), outcome.start(y)
        # A row that enters late is one at risk from the first, less one that leaves at its start.
        self.signs = np.array([1.0] if start is None else [1.0, -1.0])
        time = outcome.time(y) if start is None else np.append(outcome.time(y), start)
        status = np.outer(self.signs > 0, self.event).ravel()
        self.sets = np.tile(group if stratum is None else _ranks(group, stratum), len(self.signs))
        self.order = _ranks(time, 1 - status)
        self.signed = np.outer(self.signs, self.weights).ravel()
        self.failing = self.signed * status
        self.pairs = self._by_row(_comparable(self.sets, self.order, self.failing, self.signed))

    def _by_row(self, counts: Array) -> Array:
        later, earlier = counts.reshape(2, len(self.signs), -1)
        return self.event * later[0] + self.signs @ earlier

    def _total(self, values: Array) -> Array:
        return _totals(self.group, self.weights * values)

    def _agreement(self, risk: Array) -> tuple[Array, Array]:
        """The weight of the pairs that each row is in, and of those that the risk puts in order."""
        if self.survival is not None:
            rank = _ranks(self.sets, np.tile(risk, len(self.signs)))
            agreeing = _comparable(rank, self.order, self.failing, self.signed) / 2
            agreeing += _concordant(self.sets, self.order, rank, self.failing, self.signed)
            return self.pairs, self._by_row(agreeing)
        cell = _ranks(self.group, risk)
        owner = np.zeros(cell.max() + 1, dtype=np.intp)
        owner[cell] = self.group
        (start, stop), sides = _runs(owner), []
        for outcome in (1 - self.event, self.event):
            running = _running(_totals(cell, self.weights * outcome))
            below = (running[:-1] + running[1:]) / 2 - running[start]
            sides.append(((running[stop] - running[start])[cell], below[cell]))
        (others, under), (events, over) = sides
        return np.where(self.event, others, events), np.where(self.event, under, events - over)

    @np.errstate(all="ignore")
    def measure(self, risk: Array) -> tuple[Array, Array]:
        """Harrell's C in each group, and each row's influence on it, whose weighted total is 0.

        Equal risks count a half. A row censored at an event's time outlives it.
        """
        pairs, agreeing = self._agreement(risk)
        total = self._total(pairs)
        is_known = total > 1e-9 * self._total(self.event)
        value = np.where(is_known, self._total(agreeing) / total, np.nan)
        influence = 2 * (agreeing - value[self.group] * pairs) / total[self.group]
        return np.clip(value, 0, 1), influence

    @np.errstate(all="ignore")
    def estimates(self, risks: list[Array], frequency: bool) -> list[GroupEstimate]:
        """Each risk's estimate, paired with the first. n is the events', or the rarer class's."""
        again = 1.0 if frequency else self.weights
        kinds = [1 - self.event, self.event] if self.survival is None else [self.event]
        n = np.min([np.nan_to_num(self._total(k) ** 2 / self._total(k * again)) for k in kinds], 0)
        blank = GroupEstimate("probability", n, n, n, n, n, 0.5 / n, self.clusters is not None)
        values, influences = zip(*map(self.measure, risks), strict=True)
        owner, scale = self.group, self.weights * again
        if self.clusters is not None:
            unit = _ranks(self.group, self.clusters)
            owner, scale = np.zeros(unit.max() + 1, dtype=np.intp), np.ones(1)
            owner[unit] = self.group
            events = _totals(unit, self.weights * self.event)
            influences = tuple(_totals(unit, self.weights * own) for own in influences)
            units = self._total(self.event) ** 2 / _totals(owner, events**2)
            blank = replace(blank, units=np.minimum(n, units))
        return [
            replace(
                blank,
                ratio=value,
                variance=_totals(owner, scale * own**2),
                covariance=_totals(owner, scale * own * influences[0]),
            )
            for value, own in zip(values, influences, strict=True)
        ]
