"""Cox's proportional hazards model, with Breslow's treatment of ties."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array
from pyfairml.families.base import Baseline, Expansion, Family, Null, finite_exp
from pyfairml.families.concordance import concordance
from pyfairml.families.pointwise import weighted_mean
from pyfairml.families.risk_sets import RiskSets, carries, first_run, risk_carries
from pyfairml.rows.block import Block, Layout
from pyfairml.rows.linear import Linear, Predictor
from pyfairml.rows.per_row import PerRow
from pyfairml.rows.rows import Rows


@dataclass(frozen=True)
class Cox(Family):
    """Deviance −2 Σ_events w (η − log Σ_{at risk} w exp(η)), in O(n) once the rows are sorted."""

    name = "cox"
    link = "log hazard ratio"
    response = "survival"
    eta_meaning = "the log of the hazard"
    ratio = "hazard"
    has_intercept = False
    variance_form = True
    ordered = True

    def effect_on(self, quantity: str) -> str:
        return f"{quantity} exp(η)"

    def arrange(self, rows: Rows) -> Rows:
        return rows.sorted_by(lambda block: -block.y[:, 0], split_ties=True, name=self.name)

    def expand(self, rows: Rows, linear: Linear, hessian: bool) -> Expansion:
        centre = linear.centre

        def jumps(block: Block, risk: Array) -> tuple[Array, Array]:
            sets = RiskSets.of(block, linear, risk)
            return sets.totals(sets.jumps)

        def of_block(block: Block, risk: Array, hazard: Array) -> tuple[float, Array, Array]:
            sets = RiskSets.of(block, linear, risk)
            expected = sets.risk * sets.hazard(block, hazard)
            slope = expected - block.weights * block.y[:, 1]
            second = np.zeros(0)
            if hessian:
                means = sets.means(block, centre, risk)
                means *= np.sqrt(sets.events)[:, None]
                second = block.columns.gram(expected, centre)
                second[1:, 1:] -= means.T @ means
            return sets.deviance(block), block.columns.sums(slope[:, None], centre), second

        # A trial step may overflow. Its deviance is then not finite, and the solver backs off.
        with np.errstate(all="ignore"):
            risks = risk_carries(rows, linear, centre if hessian else None)
            hazards = carries(rows, 1, jumps, risks, reverse=True)
            deviance, gradient, second = rows.sum(of_block, risks, hazards)
        gradient[0] = 0
        if not hessian:
            return Expansion(deviance, gradient, None)
        second[0, :] = second[:, 0] = 0
        return Expansion(deviance, gradient, second[:, None, :, None])

    def scores(self, rows: Rows, linear: Linear) -> PerRow:
        """Minus the score residuals of Lin and Wei: ∫ (Z − Z̄(t)) (exp(η) Y(t) dΛ(t) − dN(t))."""
        centre = linear.centre

        def steps(block: Block, risk: Array) -> tuple[RiskSets, Array]:
            sets = RiskSets.of(block, linear, risk)
            means = np.ones((len(sets.ends), 1 + len(centre)), order="F")
            means[:, 1:] = sets.means(block, centre, risk)
            return sets, means

        def totals(block: Block, risk: Array) -> tuple[Array, Array]:
            sets, means = steps(block, risk)
            return sets.totals(means * sets.jumps[:, None])

        def of_block(block: Block, risk: Array, carry: Array) -> tuple[Array, ...]:
            sets, means = steps(block, risk)
            integral = np.zeros((len(means) + 1, 1 + len(centre)), order="F")
            np.cumsum((means * sets.jumps[:, None])[::-1], axis=0, out=integral[-2::-1])
            integral += carry[0]
            # The latest event time that each row lives to see; an event's is its own.
            run = np.searchsorted(sets.ends, np.arange(len(block)))
            status, events = block.y[:, 1], np.flatnonzero(block.y[:, 1])
            rest = integral.T.take(run, axis=1).T
            rest[first_run(block)] += carry[1]
            rest *= -np.exp(sets.eta)[:, None]
            slope = -rest[:, :1] - status[:, None]
            rest[events] += means[run[events]]
            return slope, rest, slope[:, 0] + status

        risks = risk_carries(rows, linear, centre)
        integrals = carries(rows, 1 + len(centre), totals, risks, reverse=True)
        return PerRow(of_block, (risks, integrals))

    def pin(self, hessian: Array, curvature: float) -> None:
        hessian[0, 0, 0, 0] += curvature

    def null(self, rows: Rows) -> Null:
        # The intercept has no effect on the likelihood; this one keeps exp(η + offset) in range.
        offset = weighted_mean(rows, lambda block: block.with_offset(np.zeros((len(block), 1))))
        return Null(-offset, self.sample_size(rows) / rows.layout.nobs)

    def _risk_sets(
        self, rows: Rows, predict: Predictor
    ) -> tuple[Rows, Callable[[Block, Array], RiskSets], list[Array], float]:
        """Sorted rows, a maker of their sums at the centred η, what it carries, and that centre."""
        level = float(weighted_mean(rows, lambda block: block.with_offset(predict(block)))[0])

        def centred(block: Block) -> Array:
            return predict(block) - level

        rows = self.arrange(rows)
        risks = risk_carries(rows, centred)
        return rows, lambda block, risk: RiskSets.of(block, centred, risk), risks, level

    def deviance(self, rows: Rows, predict: Predictor) -> float:
        rows, sets, risks, _ = self._risk_sets(rows, predict)
        return rows.sum(lambda block, risk: sets(block, risk).deviance(block), risks)

    def baseline(self, rows: Rows, predict: Predictor) -> Baseline:
        rows, sets, risks, level = self._risk_sets(rows, predict)

        def steps(block: Block, risk: Array) -> Array:
            sums = sets(block, risk)
            return np.column_stack([block.y[sums.ends, 0], sums.jumps])

        if not rows.in_memory:
            count = rows.sum(lambda block: len(np.unique(block.y[block.y[:, 1] > 0, 0])))
            what = f"A baseline hazard at {count:,} event times"
            require_memory(64.0 * count, what, "Round the times, to days say, and fit again.")
        times, jumps = np.concatenate(list(rows.each(steps, risks)))[::-1].T
        ends = np.append(times[1:] != times[:-1], True)[: len(times)]
        return Baseline(times[ends], np.cumsum(jumps)[ends], level)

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

    def glmnet_name(self, layout: Layout) -> str | None:
        return self.name

    def inverse_link(self, eta: Array) -> Array:
        return finite_exp(eta)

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
