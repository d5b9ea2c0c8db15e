"""Concordance in each group, with its variance. AUC is the concordance of a binary outcome.

Ranks are not sums, so this works on gathered rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyfairml.core.types import Array, Indices
from pyfairml.evaluation.audit.intervals import Figure
from pyfairml.evaluation.audit.scored import totals_by
from pyfairml.rows.block import Block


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
    """For each row, the weight in its group that outlives it, and that fails before it."""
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


@dataclass(frozen=True, eq=False)
class Ranking:
    """Gathered rows with their groups and outcomes, against which any risk can be judged."""

    block: Block
    group: Indices
    time: Array
    status: Array
    frequency: bool

    def _total(self, values: Array) -> Array:
        return totals_by(self.group, self.block.weights * values)

    @np.errstate(all="ignore")
    def measure(self, risk: Array) -> tuple[Array, Array]:
        """Harrell's C in each group, and each row's influence on it, whose weighted total is 0.

        Equal risks count a half. A row censored at an event's time outlives it.
        """
        group, status, weights = self.group, self.status, self.block.weights
        survival, rank, failing = (
            _ranks(self.time, 1 - status),
            _ranks(group, risk),
            weights * status,
        )
        pairs = _comparable(group, survival, failing, weights)
        agreeing = _comparable(rank, survival, failing, weights) / 2
        if survival.max() == 1:  # with two outcomes, the pairs need no order but that of risk
            sides = np.array([1 - survival, survival])
            falling = rank.max() - rank
            agreeing += sides * _comparable(group, falling, failing * sides[0], weights * sides[1])
        else:
            agreeing += _concordant(group, survival, rank, failing, weights)
        pairs, agreeing = (status * part[0] + part[1] for part in (pairs, agreeing))
        total = self._total(pairs)
        value = np.where(total > 1e-9 * self._total(status), self._total(agreeing) / total, np.nan)
        return np.clip(value, 0, 1), 2 * (agreeing - value[group] * pairs) / total[group]

    @np.errstate(all="ignore")
    def figure(self, value: Array, influence: Array) -> Figure:
        """A figure with this influence. Its n is that of the events, or for AUC the rarer class."""
        weights, clusters = self.block.weights, self.block.groups
        again = 1.0 if self.frequency else weights
        is_binary = bool((self.time == 1 - self.status).all())
        kinds = [self.status, 1 - self.status] if is_binary else [self.status]
        n = np.min([np.nan_to_num(self._total(k) ** 2 / self._total(k * again)) for k in kinds], 0)
        variance, units = self._total(again * influence**2), n
        if clusters is not None:
            unit = _ranks(self.group, clusters)
            owner = np.zeros(unit.max() + 1, dtype=np.intp)
            owner[unit] = self.group
            variance = totals_by(owner, totals_by(unit, weights * influence) ** 2)
            events = np.bincount(unit, weights * self.status)
            units = np.minimum(n, self._total(self.status) ** 2 / np.bincount(owner, events**2))
        return Figure("probability", value, variance, n, units, 0.5 / n, clusters is not None)
