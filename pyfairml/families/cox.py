"""Cox's proportional hazards model, with Breslow's treatment of ties."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from pyfairml.core.types import Array, Indices
from pyfairml.data.block import Block
from pyfairml.data.linear import Linear, Predictor
from pyfairml.data.per_row import PerRow
from pyfairml.data.rows import Rows
from pyfairml.families.base import Baseline, Expansion, Family, Null
from pyfairml.families.concordance import concordance
from pyfairml.families.pointwise import weighted_mean


@dataclass(frozen=True, eq=False)
class RiskSets:
    """The Breslow sums of one block, whose rows run from the latest time to the earliest.

    A risk set is then everything up to the end of a run of tied times, so all are prefix sums.

    Attributes:
        eta: Each row's linear predictor, offset included.
        risk: Each row's w exp(η).
        ends: The last row of each run of tied times that has an event.
        events: The weight of the events in each such run.
        at_risk: The total risk at each such run, that of preceding blocks included.
    """

    eta: Array
    risk: Array
    ends: Indices
    events: Array
    at_risk: Array

    @classmethod
    def of(cls, block: Block, predict: Predictor, preceding: float) -> "RiskSets":
        """The sums of a block, given the total risk in the blocks before it."""
        time = block.y[:, 0]
        eta = block.with_offset(predict(block))[:, 0]
        risk = block.weights * np.exp(eta)
        starts = np.flatnonzero(np.append(True, time[1:] != time[:-1]))
        events = np.add.reduceat(block.weights * block.y[:, 1], starts)
        ends = (np.append(starts[1:], len(time)) - 1)[events > 0]
        return cls(eta, risk, ends, events[events > 0], preceding + np.cumsum(risk)[ends])

    @property
    def jumps(self) -> Array:
        """The step of the cumulative hazard at each run."""
        return self.events / self.at_risk

    def deviance(self, block: Block) -> float:
        """The block's share of −2 × the log partial likelihood."""
        observed = (block.weights * block.y[:, 1]) @ self.eta
        return float(2 * (self.events @ np.log(self.at_risk) - observed))

    def hazard(self, following: float) -> Array:
        """The cumulative hazard at each row's time, given that of the blocks after this one."""
        jumps = np.zeros(len(self.risk))
        jumps[self.ends] = self.jumps
        return following + np.cumsum(jumps[::-1])[::-1]

    def means(self, block: Block, centre: Array, preceding: Array) -> Array:
        """The risk-weighted mean of Z − centre in each risk set, given earlier blocks' sums."""
        weighted = block.columns.array(centre=centre)
        weighted *= self.risk[:, None]
        np.cumsum(weighted, axis=0, out=weighted)
        return (weighted.T.take(self.ends, axis=1).T + preceding) / self.at_risk[:, None]


def _risk(block: Block, predict: Predictor) -> Array:
    return block.weights[:, None] * np.exp(block.with_offset(predict(block)))


@dataclass(frozen=True)
class Cox(Family):
    """Deviance −2 Σ_events w (η − log Σ_{at risk} w exp(η)), in O(n) once the rows are sorted."""

    name = "cox"
    link = "log hazard ratio"
    response = "survival"
    has_intercept = False
    variance_form = True
    ordered = True

    def arrange(self, rows: Rows) -> Rows:
        return rows.sorted_by(lambda block: -block.y[:, 0])

    def expand(self, rows: Rows, linear: Linear, hessian: bool) -> Expansion:
        centre = linear.centre

        # A trial step may overflow. Its deviance is then not finite, and the solver backs off.
        @np.errstate(all="ignore")
        def risk_sums(block: Block) -> Array:
            return block.columns.sums(_risk(block, linear), centre)[:, 0]

        @np.errstate(all="ignore")
        def hazard_total(block: Block, preceding: Array) -> Array:
            return RiskSets.of(block, linear, preceding[0]).jumps.sum()

        @np.errstate(all="ignore")
        def of_block(
            block: Block, preceding: Array, following: float
        ) -> tuple[float, Array, Array]:
            sets = RiskSets.of(block, linear, preceding[0])
            expected = sets.risk * sets.hazard(following)
            slope = expected - block.weights * block.y[:, 1]
            second = np.zeros(0)
            if hessian:
                means = sets.means(block, centre, preceding[1:]) * np.sqrt(sets.events)[:, None]
                second = block.columns.gram(expected, centre)
                second[1:, 1:] -= means.T @ means
            return sets.deviance(block), block.columns.sums(slope[:, None], centre), second

        with np.errstate(all="ignore"):
            preceding = rows.scan(risk_sums)
            following = rows.scan(hazard_total, preceding, reverse=True)
            deviance, gradient, second = rows.sum(of_block, preceding, following)
        gradient[0] = 0
        if not hessian:
            return Expansion(deviance, gradient, None)
        second[0, :] = second[:, 0] = 0
        return Expansion(deviance, gradient, second[:, None, :, None])

    def scores(self, rows: Rows, linear: Linear) -> PerRow:
        """Minus the score residuals of Lin and Wei: ∫ (Z − Z̄(t)) (exp(η) Y(t) dΛ(t) − dN(t))."""
        centre = linear.centre

        def steps(block: Block, preceding: Array) -> tuple[RiskSets, Array]:
            sets = RiskSets.of(block, linear, preceding[0])
            means = np.ones((len(sets.ends), 1 + len(centre)), order="F")
            means[:, 1:] = sets.means(block, centre, preceding[1:])
            return sets, means

        def total(block: Block, preceding: Array) -> Array:
            sets, means = steps(block, preceding)
            return sets.jumps @ means

        def of_block(block: Block, preceding: Array, following: Array) -> tuple[Array, Array]:
            sets, means = steps(block, preceding)
            integral = np.zeros((len(means) + 1, len(following)), order="F")
            np.cumsum((means * sets.jumps[:, None])[::-1], axis=0, out=integral[-2::-1])
            integral += following
            # The latest event time that each row lives to see; an event's is its own.
            run = np.searchsorted(sets.ends, np.arange(len(block)))
            status, events = block.y[:, 1], np.flatnonzero(block.y[:, 1])
            rest = integral.T.take(run, axis=1).T
            rest *= -np.exp(sets.eta)[:, None]
            slope = -rest[:, :1] - status[:, None]
            rest[events] += means[run[events]]
            return slope, rest

        preceding = rows.scan(lambda block: block.columns.sums(_risk(block, linear), centre)[:, 0])
        return PerRow(of_block, (preceding, rows.scan(total, preceding, reverse=True)))

    def pin(self, hessian: Array, curvature: float) -> None:
        hessian[0, 0, 0, 0] += curvature

    def null(self, rows: Rows) -> Null:
        # The intercept has no effect on the likelihood; this one keeps exp(η + offset) in range.
        offset = weighted_mean(rows, lambda block: block.with_offset(np.zeros((len(block), 1))))
        return Null(-offset, self.sample_size(rows) / rows.layout.nobs)

    def _risk_sets(
        self, rows: Rows, predict: Predictor
    ) -> tuple[Rows, Callable[[Block, float], RiskSets], list[Array], float]:
        """Sorted rows, a maker of their sums at the centred η, what it carries, and that centre."""
        level = float(weighted_mean(rows, lambda block: block.with_offset(predict(block)))[0])

        def centred(block: Block) -> Array:
            return predict(block) - level

        rows = self.arrange(rows)
        preceding = rows.scan(lambda block: _risk(block, centred).sum())
        return rows, lambda block, before: RiskSets.of(block, centred, before), preceding, level

    def deviance(self, rows: Rows, predict: Predictor) -> float:
        rows, sets, preceding, _ = self._risk_sets(rows, predict)
        return rows.sum(lambda block, before: sets(block, before).deviance(block), preceding)

    def baseline(self, rows: Rows, predict: Predictor) -> Baseline:
        rows, sets, preceding, level = self._risk_sets(rows, predict)

        def steps(block: Block, before: float) -> Array:
            sums = sets(block, before)
            return np.column_stack([block.y[sums.ends, 0], sums.jumps])

        times, jumps = np.concatenate(list(rows.each(steps, preceding)))[::-1].T
        return Baseline(times.copy(), np.cumsum(jumps), level)

    def martingale(self, rows: Rows, predict: Predictor) -> Callable[[Block], Array]:
        """A function that gives a block's events less those that the model expects."""
        baseline = self.baseline(rows, predict)

        def of_block(block: Block) -> Array:
            eta = block.with_offset(predict(block))[:, 0]
            return block.y[:, 1] - baseline.cumulative(block.y[:, 0], eta)

        return of_block

    def residuals(self, rows: Rows, predict: Predictor) -> Callable[[Block], Array]:
        martingale = self.martingale(rows, predict)

        def of_block(block: Block) -> Array:
            status, excess = block.y[:, 1], martingale(block)
            squared = -2 * (excess + xlogy(status, status - excess))
            return np.sign(excess) * np.sqrt(np.maximum(squared, 0.0))

        return of_block

    def inverse_link(self, eta: Array) -> Array:
        return np.exp(eta)

    def goodness(self, rows: Rows, predict: Predictor) -> dict[str, float]:
        measures = {"No. events": self.sample_size(rows)}
        if rows.in_memory:
            time, status, eta, weights = rows.collect(
                lambda b: np.column_stack([b.y, b.with_offset(predict(b)), b.weights])
            ).T
            measures["Concordance"] = concordance(time, status, eta, weights)
        return measures

    def sample_size(self, rows: Rows) -> float:
        return float(rows.sum(lambda block: block.weights @ block.y[:, 1]))

    def outcome(self, rows: Rows) -> Callable[[Block], Array]:
        """−log time. A time of 0 has no log, and counts as half the shortest positive time."""
        shortest = min(rows.each(lambda b: b.y[:, 0].min(where=b.y[:, 0] > 0, initial=np.inf)))
        floor = shortest / 2 if np.isfinite(shortest) else 1.0
        return lambda block: -np.log(np.maximum(block.y[:, :1], floor))

    def distance(self, block: Block) -> tuple[Array | None, Array | None]:
        return block.y[:, 0], np.column_stack([1 - block.y[:, 1], block.y[:, 1]])
