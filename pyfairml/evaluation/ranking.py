"""Concordance in each group, with its variance. AUC is the concordance of a binary outcome.

Ranks are not sums, so this works on gathered rows.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pyfairml.core.types import Array, Indices
from pyfairml.evaluation.estimates import GroupEstimate
from pyfairml.evaluation.groups import Grouping
from pyfairml.evaluation.scores import each_class
from pyfairml.responses import Response, Survival
from pyfairml.rows.block import Block


def _totals(codes: Indices, values: Array) -> Array:
    return np.asarray(np.bincount(codes, values), dtype=float)


def _ranks(first: Indices | Array, second: Indices | Array) -> Indices:
    """Dense ranks by one key, then another."""
    return np.unique(first + 1j * second, return_inverse=True)[1]


def _runs(*sorted_keys: Indices | Array) -> tuple[Indices, Indices]:
    """Where the run of equal keys that holds each position starts, and where it stops."""
    changes = np.any([key[1:] != key[:-1] for key in sorted_keys], axis=0)
    edges = np.flatnonzero(np.r_[True, changes, True])
    return np.repeat(edges[:-1], np.diff(edges)), np.repeat(edges[1:], np.diff(edges))


def _running(values: Array) -> Array:
    return np.append(0.0, np.cumsum(values))


def _around(group: Indices, key: Indices | Array, weights: Array, ties: float = 0.0) -> Array:
    """In each row's group, the first of two weights at higher keys, and the second at lower ones.

    Rows with the same key count ``ties`` times their weight.
    """
    order, found = np.argsort(key), np.empty(weights.shape)
    order = order[np.argsort(group[order].astype(np.min_scalar_type(group.max())), kind="stable")]
    (start, stop), (first, last) = _runs(group[order]), _runs(group[order], key[order])
    later, earlier = (_running(own[order]) for own in weights)
    found[0, order] = later[stop] - (1 - ties) * later[last] - ties * later[first]
    found[1, order] = (1 - ties) * earlier[first] + ties * earlier[last] - earlier[start]
    return found


def _inversions(group: Indices, key: Indices, rank: Indices, weights: Array) -> Array:
    """The same as ``_around``, among rows that are lower in rank at higher keys, and the reverse.

    Two ranks agree down to one bit, where the larger has a 1, so each pair is counted there. A
    stable split by each bit in turn keeps the rows that still agree together.
    """
    order, found = np.lexsort((rank, key, group)), np.zeros(weights.shape)
    for bit in reversed(range(int(rank.max()).bit_length())):
        (start, stop), high = _runs(rank[order] >> (bit + 1)), (rank[order] >> bit) & 1 == 1
        later, earlier = _running(weights[0, order] * ~high), _running(weights[1, order] * high)
        found[0, order] += high * (later[stop] - later[1:])
        found[1, order] += ~high * (earlier[:-1] - earlier[start])
        order = np.append(order[~high], order[high])
    return found


class Ranking:
    """Gathered rows with their groups and outcomes, against which any risk can be judged.

    The outcome is a survival response, or the 0/1 column of a class.
    """

    def __init__(self, block: Block, group: Indices, outcome: Survival | Array) -> None:
        self.group, self.clusters, y = group, block.groups, block.y
        if not isinstance(outcome, Survival):
            self.name, self.event, self.weights = "auc", outcome, block.weights
            self.signs, self.sides = np.ones(1), block.weights * np.array([1 - outcome, outcome])
            self.pairs = self._by_row(np.array([_totals(group, w)[group] for w in self.sides]))
            return
        self.name, self.event = "concordance", outcome.event(y)
        self.weights = outcome.case_weights(y, block.weights)
        stratum, start = outcome.stratum(y), outcome.start(y)
        # A row that enters late is one at risk from the first, less one that leaves at its start.
        self.signs = np.array([1.0] if start is None else [1.0, -1.0])
        time = outcome.time(y) if start is None else np.append(outcome.time(y), start)
        status = np.outer(self.signs > 0, self.event).ravel()
        self.sets = np.tile(group if stratum is None else _ranks(group, stratum), len(self.signs))
        self.order = _ranks(time, 1 - status)
        self.sides = np.outer(self.signs, self.weights).ravel() * np.array([status**0, status])
        self.pairs = self._by_row(_around(self.sets, self.order, self.sides))

    @classmethod
    def each(
        cls, block: Block, grouping: Grouping, response: Response, classes: Sequence[int]
    ) -> list["Ranking"]:
        """That of a survival response, or one for each of some classes."""
        if isinstance(response, Survival):
            return [cls(block, grouping.codes(block), response)]
        return [cls(block, grouping.codes(block), each_class(block.y)[:, at]) for at in classes]

    def _by_row(self, counts: Array) -> Array:
        """The weight of a row's pairs: as the one that fails, and as the one that outlives."""
        later, earlier = counts.reshape(2, len(self.signs), -1)
        outlives = 1 - self.event if self.name == "auc" else 1.0
        return self.event * later[0] + outlives * (self.signs @ earlier)

    def _total(self, values: Array) -> Array:
        return _totals(self.group, self.weights * values)

    @np.errstate(all="ignore")
    def measure(self, risk: Array) -> tuple[Array, Array]:
        """Harrell's C in each group, and each row's influence on it, whose weighted total is 0.

        Equal risks count a half. A row censored at an event's time outlives it.
        """
        if self.name == "auc":
            counts = _around(self.group, -risk, self.sides, ties=0.5)
        else:
            rank = _ranks(self.sets, np.tile(risk, len(self.signs)))
            counts = _inversions(self.sets, self.order, rank, self.sides)
            counts += _around(rank, self.order, self.sides) / 2
        agreeing, total = self._by_row(counts), self._total(self.pairs)
        is_known = total > 1e-9 * self._total(self.event)
        value = np.where(is_known, self._total(agreeing) / total, np.nan)
        influence = 2 * (agreeing - value[self.group] * self.pairs) / total[self.group]
        return np.clip(value, 0, 1), influence

    @np.errstate(all="ignore")
    def estimates(self, risks: list[Array], frequency: bool) -> list[GroupEstimate]:
        """Each risk's estimate, paired with the first. n is the events', or the rarer class's."""
        again = 1.0 if frequency else self.weights
        kinds = [1 - self.event, self.event] if self.name == "auc" else [self.event]
        n = np.min([np.nan_to_num(self._total(k) ** 2 / self._total(k * again)) for k in kinds], 0)
        blank = GroupEstimate("probability", n, n, n, n, n, 0.5 / n, self.clusters is not None)
        values, influences = zip(*map(self.measure, risks), strict=True)
        owner, scale = self.group, self.weights * again
        if self.clusters is not None:
            unit = _ranks(self.group, np.unique(self.clusters, return_inverse=True)[1])
            owner, scale = self.group[np.unique(unit, return_index=True)[1]], np.ones(1)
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
