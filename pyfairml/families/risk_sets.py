"""Sums over the risk sets of Cox's model, for rows that lie in any number of blocks.

Rows are sorted by stratum, and within each from the latest time to the earliest. A risk set is
then the rows so far, less those that start later, so its sums are running sums; and a cumulative
hazard is a running sum from the other end. A *key*, stratum − i·time, sorts in that order.

Blocks meet only at *marks*: the first and last key of each, and the keys at which rows start.
Each block reports what it adds between marks, the running sums at the marks follow, and from those
a block completes its own. So no block need hold a whole stratum, or all of a large tie.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse as sp
from scipy.linalg import eigh_tridiagonal

from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array, Indices
from pyfairml.responses import Survival
from pyfairml.rows.block import Block, Columns, Predictor
from pyfairml.rows.rows import PerRow, Rows

#: Gives a weight for each event time.
Emphasis: TypeAlias = Callable[[Array], Any] | None

_NODES = 10
_CACHED_ROWS = 2048


def keys_of(times: Array, strata: Any) -> Any:
    """The keys of some times. Complex numbers sort by their real part first."""
    return (0 if strata is None else strata) - 1j * times


def runs(values: Any) -> Indices:
    """Where each run of equal values starts, and then their number."""
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1], [True]]))


def _distinct(keys: Any) -> Any:
    """``np.unique``, which would hash the keys first, at three times the cost."""
    return (keys := np.sort(keys))[runs(keys)[:-1]]


def accumulate(values: Array, bounds: Indices, step: int = 1) -> Array:
    """Running sums, in place, that start afresh at each of ``bounds``; backwards if step is −1."""
    for start, stop in pairwise(bounds.tolist()):
        for at in range(0, stop - start, _CACHED_ROWS):
            part = values[start:stop][::step][max(at - 1, 0) : at + _CACHED_ROWS]
            np.cumsum(part, axis=0, out=part)
    return values


def _repeat(values: Any, counts: Indices) -> Any:
    """``np.repeat`` of rows, by a way that is quick for columns that are contiguous."""
    return values.T.take(np.repeat(np.arange(len(counts)), counts), axis=-1).T


@cache
def _efron_rule(count: int) -> Array:
    """Nodes and weights for a mean over f = 0, 1/m, …, (m − 1)/m, where m events are tied.

    Each doubling of 1 − f gets a Gauss rule for equally spaced points, which is exact to rounding
    for functions of 1 / (1 − cf). A tie of any size then costs next to nothing.
    """
    parts = []
    for low in 2 ** np.arange(count.bit_length()):
        size = float(min(low, count + 1 - low))
        k = np.arange(1, min(size, _NODES))
        beside = k * np.sqrt((size**2 - k**2) / (16 * k**2 - 4))
        nodes, vectors = eigh_tridiagonal(np.zeros(len(k) + 1), beside)
        parts.append([count - (low + (size - 1) / 2 + nodes), size * vectors[0] ** 2])
    return np.hstack(parts) / count


class Slots:
    """What a block's times say, whatever the coefficients.

    A *slot* is a key with its risk set: each event time, the block's first key, and the last key of
    each stratum. It has one *term* in the likelihood, or under Efron's rule several if its events
    are tied, each with a risk set that has lost a fraction of those events.

    Attributes:
        ends: The last row of each slot. A row is at risk in its own slot and those that follow.
        events: The weight of the block's own events in each slot.
        strata: Where each stratum starts among the slots, and ``row_strata`` among the rows.
        marks: The marks from the block's first key to its last. A lone block may have none.
        mark: For each slot, the last of those up to it, or −1 if that is in another stratum.
        starts: The marks at which the block's rows start, and ``start`` which of them each has.
        n_terms: The number of terms of each slot, or ``None`` if all have one.
        fractions: For each term, the fraction lost; ``chances``, its weight within its slot.
        all_events: As ``events``, with those of other blocks.
    """

    def __init__(self, timeline: "Timeline", block: Block) -> None:
        response, marks = timeline.response, timeline.marks
        keys, start = timeline.keys(block.y), response.start(block.y)
        bounds, self.row_strata = runs(keys), runs(keys.real)
        totals = np.add.reduceat(timeline.events(block), bounds[:-1], axis=1)
        is_slot = (totals[0] > 0) | np.isin(bounds[1:], [bounds[1], *self.row_strata])
        self.ends, totals = bounds[1:][is_slot] - 1, totals[:, is_slot]
        self.events, own = totals[0].copy(), keys[self.ends]
        self.strata = runs(own.real)
        self.marks = marks[marks.searchsorted(own[0]) : marks.searchsorted(own[-1], "right")]
        if len(marks):
            mark = self.marks.searchsorted(own, "right") - 1
            self.mark = np.where(self.marks[mark].real == own.real, mark, -1)
            totals[:, 0], totals[:, -1] = (timeline.events_at[key] for key in own[[0, -1]])
        self.starts = None
        if start is not None:
            found, self.start = np.unique(keys_of(start, keys.real), return_inverse=True)
            self.starts = marks.searchsorted(found)
        self.n_terms, self.fractions, self.chances = None, np.zeros(1), np.ones(1)
        sizes = np.where(self.events > 0, np.maximum(np.rint(totals[1]), 1), 1).astype(np.intp)
        if timeline.efron and sizes.max() > 1:
            sizes, which = np.unique(sizes, return_inverse=True)
            rules = list(map(_efron_rule, sizes.tolist()))
            lengths = np.array([rule.shape[1] for rule in rules])
            self.n_terms, self.all_events = lengths[which], totals[0]
            shift = self.by_term(np.cumsum(lengths)[which] - np.cumsum(self.n_terms))
            self.fractions, self.chances = np.hstack(rules)[:, shift + np.arange(len(shift))]

    def by_row(self, values: Array) -> Array:
        """Each row's value, from those of the slots."""
        return _repeat(values, np.diff(self.ends, prepend=-1))

    def by_term(self, values: Any) -> Any:
        """Each term's value, from those of the slots."""
        return values if self.n_terms is None else _repeat(values, self.n_terms)

    def average(self, values: Array) -> Array:
        """Each slot's average of the values of its terms."""
        if self.n_terms is None:
            return values
        firsts = np.cumsum(self.n_terms) - self.n_terms
        return np.add.reduceat(values.T * self.chances, firsts, axis=-1).T


@dataclass(frozen=True, eq=False)
class RiskSets:
    """The sums of one block at some coefficients.

    Attributes:
        eta: Each row's linear predictor, offset included.
        at_risk: The total of w exp(η) in each term's risk set.
        means: The mean of [1, Z − centre] there, weighted by risk.
    """

    slots: Slots
    eta: Array
    at_risk: Array
    means: Array

    def rates(self, width: int | None = None) -> Array:
        """Z̄ dΛ for each term and unit of events. Its first column is the hazard."""
        return self.means[:, :width] / self.at_risk[:, None]

    def spared(self, width: int = 1) -> Array:
        """The part of ``rates`` that tied events escape, since they leave by degrees."""
        return self.rates(width) * np.reshape(self.slots.fractions, (-1, 1))


class Timeline:
    """The marks of some sorted rows, and the sums that go through them.

    Attributes:
        events_at: For the first and last key of each block, the totals of ``events`` there.
    """

    def __init__(self, rows: Rows, efron: bool) -> None:
        assert isinstance(rows.layout.response, Survival)
        self.response, self.efron = rows.layout.response, efron
        self._frequency = rows.layout.frequency
        ends, events, starts = map(np.concatenate, zip(*rows.each(self._own_marks), strict=True))
        self.marks = _distinct(np.append(ends, starts)) if len(ends) + len(starts) > 2 else ends[:0]
        self._ends = self.marks.searchsorted(ends).reshape(-1, 2)
        self._strata = runs(self.marks.real)
        self.events_at: dict[complex, Array] = {}
        for key, totals in zip(ends, events, strict=True):
            self.events_at[key] = self.events_at.get(key, 0.0) + totals
        # Rows in memory keep their slots from pass to pass; others find them again.
        self._slots: list[Any] = [None] * rows.n_blocks
        if rows.in_memory:
            self._slots = list(rows.each(partial(Slots, self)))

    def keys(self, y: Array) -> Any:
        """The key at which each row's follow-up ends."""
        return keys_of(self.response.time(y), self.response.stratum(y))

    def events(self, block: Block) -> Array:
        """The weight of each row's event, and how many events it stands for, (2, n)."""
        event = self.response.event(block.y)
        weight = event * self.response.case_weights(block.y, block.weights)
        return np.stack([weight, weight if self._frequency else event])

    def _own_marks(self, block: Block) -> tuple[Any, Array, Any]:
        keys, start = self.keys(block.y), self.response.start(block.y)
        at_ends = np.stack([keys == keys[0], (keys == keys[-1]) & (keys != keys[0])])
        starts = keys[:0] if start is None else _distinct(keys_of(start, keys.real))
        return keys[[0, -1]], at_ends @ self.events(block).T, starts

    def _table(self, width: int) -> Array:
        what = f"The sums of the risk sets at {len(self.marks):,} entry times"
        require_memory(16.0 * len(self.marks) * width, what, "Round the times, to days say.")
        return np.zeros((len(self.marks), width))

    def risk_sets(self, rows: Rows, predict: Predictor, centre: Array) -> tuple[PerRow, PerRow]:
        """What gives each block's ``RiskSets``, and the same without Z, which costs far less.

        An empty ``centre`` leaves Z out of both.
        """

        def parts_of(
            block: Block, slots: Slots | None, centre: Array
        ) -> tuple[Slots, Array, Array, Columns]:
            eta = block.with_offset(predict(block))[:, 0]
            risk = self.response.case_weights(block.y, block.weights) * np.exp(eta)
            columns = block.columns if len(centre) else Columns(block.y[:, :0], centre)
            return slots or Slots(self, block), eta, risk, columns

        def weighted(columns: Columns, risk: Array, centre: Array) -> Array:
            values = np.empty((len(risk), 1 + len(centre)), order="F")
            values[:, 0] = risk
            np.multiply(columns.array(centre=centre), risk[:, None], out=values[:, 1:])
            return values

        def added(block: Block, known: Slots | None) -> tuple[Array, Any, Any]:
            """At the block's first and last marks, the risk added and that of the events there."""
            slots, _, risk, columns = parts_of(block, known, centre)
            first, last = slots.ends[0] + 1, slots.ends[-2:][0] + 1
            rest, failing = max(first, slots.row_strata[-2]), risk * self.response.event(block.y)
            parts = np.zeros((len(risk), 4), order="F")
            parts[:first, 0], parts[rest:, 1] = risk[:first], risk[rest:]
            parts[:first, 2], parts[last:, 3] = failing[:first], failing[last:]
            later = None
            if slots.starts is not None:
                by_start = sp.csc_array((np.ones(len(risk)), slots.start, np.arange(len(risk) + 1)))
                later = by_start @ weighted(columns, risk, centre)
            return columns.sums(parts, centre).T, slots.starts, later

        def of_block(centre: Array, block: Block, known: Slots | None, carry: Any) -> RiskSets:
            slots, eta, risk, columns = parts_of(block, known, centre)
            carry = carry and [table[:, : 1 + len(centre)] for table in carry]
            values, lost = weighted(columns, risk, centre), None
            if slots.n_terms is not None:
                failing = values.T * self.response.event(block.y)
                lost = np.add.reduceat(failing, np.append(0, slots.ends[:-1] + 1), axis=1).T
            if carry:
                values[: slots.ends[0] + 1] = 0
            sums = accumulate(values, slots.row_strata).T.take(slots.ends, axis=1).T
            if carry:
                sums[-1] = 0
                carried = carry[0].take(slots.mark, axis=0)
                carried[slots.mark < 0] = 0
                sums += carried
            sums[slots.events == 0] = 1.0
            if lost is not None:
                if carry:
                    lost[0], lost[-1] = carry[1]
                sums = slots.by_term(sums) - slots.by_term(lost) * slots.fractions[:, None]
            at_risk = sums[:, 0].copy()
            sums /= at_risk[:, None]
            return RiskSets(slots, eta, at_risk, sums)

        carries: list[Any] = [None] * rows.n_blocks
        if len(self.marks):
            running = self._table(1 + len(centre))
            failing: dict[int, Array] = {}
            found = rows.each(added, self._slots)
            for ends, (sums, starts, later) in zip(self._ends, found, strict=True):
                for end, mark in enumerate(ends):
                    running[mark] += sums[end]
                    failing[mark] = failing.get(mark, 0.0) + sums[2 + end]
                if starts is not None:
                    running[starts] -= later
            accumulate(running, self._strata)
            carries = [
                (running[a : b + 1], np.stack([failing[a], failing[b]])) for a, b in self._ends
            ]
        full, scalar = partial(of_block, centre), partial(of_block, centre[:0])
        return PerRow(full, (self._slots, carries)), PerRow(scalar, (self._slots, carries))

    def integrals(self, rows: Rows, sets: PerRow, width: int, emphasis: Emphasis = None) -> PerRow:
        """What gives, from a block and its ``RiskSets``, each row's ∫ Z̄ dΛ over its time at risk.

        It has ``width`` columns, of which the first is the cumulative hazard. An ``emphasis``
        multiplies dΛ.
        """

        def by_slot(block: Block, own: RiskSets, rates: Array, events: Array) -> Array:
            if emphasis:
                events = events * emphasis(self.response.time(block.y)[own.slots.ends])
            return own.slots.average(rates) * events[:, None]

        def added(block: Block, own: RiskSets) -> Array:
            mark, steps = own.slots.mark, by_slot(block, own, own.rates(width), own.slots.events)
            firsts, totals = runs(mark)[:-1], np.zeros((len(own.slots.marks) + 1, width))
            totals[mark[firsts]] = np.add.reduceat(steps, firsts)
            return totals[:-1]

        def of_block(block: Block, carry: Any) -> Callable[[RiskSets], Array]:
            def integral(own: RiskSets) -> Array:
                slots = own.slots
                steps = by_slot(block, own, own.rates(width), slots.events)
                if carry:
                    steps[-1] = carry[0][1]
                accumulate(steps, slots.strata, -1)
                if carry:
                    steps[0] = carry[0][0]
                found = slots.by_row(steps)
                if slots.starts is not None:
                    found -= carry[1][slots.starts[slots.start]]
                if slots.n_terms is not None:
                    spared = by_slot(block, own, own.spared(width), slots.all_events)
                    found -= slots.by_row(spared) * self.response.event(block.y)[:, None]
                return found

            return integral

        carries: list[Any] = [None] * rows.n_blocks
        if len(self.marks):
            running, joined = self._table(width), PerRow.join(added, sets)
            found = rows.each(joined.function, *joined.carried)
            for (first, last), totals in zip(self._ends, found, strict=True):
                running[first : last + 1] += totals
            accumulate(running, self._strata, -1)
            at_starts = running if self.response.has_start else None
            carries = [(running[ends], at_starts) for ends in self._ends]
        return PerRow(of_block, (carries,))
