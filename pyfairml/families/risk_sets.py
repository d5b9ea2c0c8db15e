"""Breslow's sums over rows that run from the latest time to the earliest, in any number of blocks.

A risk set is everything up to the end of a run of tied times, so all are prefix sums, and a
cumulative hazard is a suffix sum. A run may span blocks, so no block need hold all of a large tie.
What a block takes from the others is a *carry*, (2, m): the total of the blocks that the sum has
passed, and that of the rows still to come which tie with the last row that it meets here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyfairml.core.types import Array, Indices
from pyfairml.rows.block import Block
from pyfairml.rows.linear import Predictor
from pyfairml.rows.rows import Rows


def carries(
    rows: Rows,
    width: int,
    sums: Callable[..., tuple[Any, Any]],
    *carried: Sequence[Any],
    reverse: bool = False,
) -> list[Array]:
    """Each block's carry. ``sums`` gives a block's total, and that of the first run met in it."""
    found = np.zeros((rows.n_blocks, 2, width))
    if len(found) == 1:
        return list(found)
    step = -1 if reverse else 1

    def of_block(block: Block, *items: Any) -> Array:
        return np.hstack([block.y[[0, -1], 0][::step], *sums(block, *items)])

    parts = np.array(list(rows.each(of_block, *carried)))[::step]
    (first, last), totals, leading = parts[:, :2].T, *np.hsplit(parts[:, 2:], 2)
    np.cumsum(totals[:-1], axis=0, out=found[1:, 0])
    for at in np.flatnonzero(first[1:] == last[:-1])[::-1] + 1:
        found[at - 1, 1] = leading[at] + (found[at, 1] if first[at] == last[at] else 0.0)
    return list(found[::step])


def first_run(block: Block) -> slice:
    """The rows that tie with the first."""
    rising = block.y[::-1, 0]
    return slice(len(rising) - int(np.searchsorted(rising, rising[-1])))


def risk_carries(rows: Rows, predict: Predictor, centre: Array | None = None) -> list[Array]:
    """The carries of w exp(η), and if there is a ``centre``, of that times Z − centre too."""

    def sums(block: Block) -> tuple[Array, Array]:
        risk = block.weights[:, None] * np.exp(block.with_offset(predict(block)))
        run = first_run(block)
        if centre is None:
            return risk.sum(), risk[run].sum()
        whole, leading = block.columns, block.columns.take(run)
        return whole.sums(risk, centre)[:, 0], leading.sums(risk[run], centre)[:, 0]

    return carries(rows, 1 if centre is None else 1 + len(centre), sums)


@dataclass(frozen=True, eq=False)
class RiskSets:
    """The sums of one block.

    Attributes:
        eta: Each row's linear predictor, offset included.
        risk: Each row's w exp(η).
        ends: The last row of each run of tied times that has an event in this block.
        events: The weight of those events.
        at_risk: The total risk at each such run, that of other blocks included.
        is_open: Whether the last of those runs ends with the block, and so may go on in the next.
    """

    eta: Array
    risk: Array
    ends: Indices
    events: Array
    at_risk: Array
    is_open: bool

    @classmethod
    def of(cls, block: Block, predict: Predictor, carry: Array) -> "RiskSets":
        """The sums of a block, given its item of ``risk_carries``."""
        time = block.y[:, 0]
        eta = block.with_offset(predict(block))[:, 0]
        risk = block.weights * np.exp(eta)
        starts = np.flatnonzero(np.append(True, time[1:] != time[:-1]))
        events = np.add.reduceat(block.weights * block.y[:, 1], starts)
        ends = (np.append(starts[1:], len(time)) - 1)[events > 0]
        at_risk, is_open = carry[0, 0] + np.cumsum(risk)[ends], bool(events[-1] > 0)
        if is_open:
            at_risk[-1] += carry[1, 0]
        return cls(eta, risk, ends, events[events > 0], at_risk, is_open)

    @property
    def jumps(self) -> Array:
        """The step that this block's events add to the cumulative hazard at each run."""
        return self.events / self.at_risk

    def totals(self, steps: Array) -> tuple[Array, Array]:
        """For a reverse carry of values at each run: their total, and that of the last run."""
        return steps.sum(axis=0), steps[len(steps) - self.is_open :].sum(axis=0)

    def deviance(self, block: Block) -> float:
        """The block's share of −2 × the log partial likelihood."""
        observed = (block.weights * block.y[:, 1]) @ self.eta
        return float(2 * (self.events @ np.log(self.at_risk) - observed))

    def hazard(self, block: Block, carry: Array) -> Array:
        """The cumulative hazard at each row's time, given the reverse carry of the jumps."""
        jumps = np.zeros(len(self.risk))
        jumps[self.ends] = self.jumps
        hazard: Array = carry[0, 0] + np.cumsum(jumps[::-1])[::-1]
        if carry[1, 0]:
            hazard[first_run(block)] += carry[1, 0]
        return hazard

    def means(self, block: Block, centre: Array, carry: Array) -> Array:
        """The risk-weighted mean of Z − centre in each risk set."""
        weighted = block.columns.array(centre=centre)
        weighted *= self.risk[:, None]
        np.cumsum(weighted, axis=0, out=weighted)
        sums: Array = weighted.T.take(self.ends, axis=1).T + carry[0, 1:]
        if self.is_open:
            sums[-1] += carry[1, 1:]
        sums /= self.at_risk[:, None]
        return sums
