"""Cox's proportional hazards model, with strata, delayed entry and either rule for ties."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import xlogy

from pyfairml.core.linalg import independent, varying
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array, Indices
from pyfairml.families.base import Baseline, Expansion, Family, Null, finite_exp
from pyfairml.families.concordance import concordance
from pyfairml.families.pointwise import weighted_mean
from pyfairml.families.risk_sets import Emphasis, RiskSets, Timeline, accumulate, runs
from pyfairml.responses import Survival
from pyfairml.rows.block import Block, Columns, Layout, Linear, Predictor
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import PerRow, Rows

_NO_COLUMNS = np.zeros(0)
_TIMELINES: WeakKeyDictionary[Rows, Timeline] = WeakKeyDictionary()


@dataclass(frozen=True)
class Cox(Family):
    """Deviance −2 Σ_events w (η − log Σ_{at risk} w exp(η)), in O(n) once the rows are sorted.

    Under Efron's rule tied events leave the risk set by degrees, and under Breslow's all at once.
    """

    name = "cox"
    link = "log hazard ratio"
    response = Survival()
    eta_meaning = "the log of the hazard"
    effect_on = "{} exp(η)"
    ratio = "hazard"
    has_intercept = False
    variance_form = True

    efron: bool = False

    def to_data(self) -> str:
        return "Cox(efron=True)" if self.efron else "cox"

    def glmnet_name(self, layout: Layout) -> str | None:
        response = _response(layout)
        return None if self.efron or response.has_start or response.strata else self.name

    def facts(self, scale: float) -> dict[str, float | str]:
        return {"Ties": "Efron"} if self.efron else {}

    def arrange(self, rows: Rows) -> Rows:
        response = _response(rows.layout)
        name = "strata" if response.strata else self.name
        return rows.sorted_by(lambda block: response.order(block.y), split_ties=True, name=name)

    def timeline(self, rows: Rows) -> Timeline:
        """The timeline of rows from ``arrange``, which lasts as long as they do."""
        if rows not in _TIMELINES or _TIMELINES[rows].efron != self.efron:
            _TIMELINES[rows] = Timeline(rows, self.efron)
        return _TIMELINES[rows]

    def expand(
        self, rows: Rows, linear: Linear, hessian: bool, emphasis: Emphasis = None
    ) -> Expansion:
        """With an ``emphasis``, each event time's share of the derivatives is multiplied by it."""
        centre, timeline = linear.centre, self.timeline(rows)
        response = timeline.response

        def of_block(block: Block, own: RiskSets, integral: Any) -> tuple[float, Array, Array]:
            slots, weights = own.slots, response.case_weights(block.y, block.weights)
            expected = weights * np.exp(own.eta) * np.maximum(integral(own)[:, 0], 0.0)
            observed, events = weights * response.event(block.y), slots.events
            deviance, second = _deviance(own, observed), np.zeros(0)
            if emphasis:
                factors = emphasis(response.time(block.y)[slots.ends])
                observed, events = observed * slots.by_row(factors), events * factors
            if hessian:
                means = own.means * np.sqrt(slots.by_term(events) * slots.chances)[:, None]
                second = block.columns.gram(expected, centre) - means.T @ means
            return deviance, block.columns.sums((expected - observed)[:, None], centre), second

        # A trial step may overflow. Its deviance is then not finite, and the solver backs off.
        with np.errstate(all="ignore"):
            sets, scalars = timeline.risk_sets(rows, linear, centre if hessian else _NO_COLUMNS)
            both = PerRow.join(of_block, sets, timeline.integrals(rows, scalars, 1, emphasis))
            deviance, gradient, second = rows.sum(both.function, *both.carried)
        gradient[0] = 0
        if not hessian:
            return Expansion(deviance, gradient, None)
        second[0, :] = second[:, 0] = 0
        return Expansion(deviance, gradient, second[:, None, :, None])

    def scores(self, rows: Rows, linear: Linear) -> PerRow:
        """Minus the score residuals of Lin and Wei: ∫ (Z − Z̄(t)) (exp(η) Y(t) dΛ(t) − dN(t))."""
        timeline = self.timeline(rows)
        response = timeline.response

        def of_block(block: Block, own: RiskSets, integral: Any) -> tuple[Array, Array, Array]:
            slots, event = own.slots, response.event(block.y)
            whole = response.case_weights(block.y, np.ones(len(block)))
            rest = integral(own)
            rest *= -(whole * np.exp(own.eta))[:, None]
            expected, observed = -rest[:, 0], whole * event
            rest += slots.by_row(slots.average(own.means)) * observed[:, None]
            return (expected - observed)[:, None], rest, np.maximum(expected, 0.0)

        sets, width = timeline.risk_sets(rows, linear, linear.centre)[0], 1 + len(linear.centre)
        return PerRow.join(of_block, sets, timeline.integrals(rows, sets, width))

    def aliased(self, rows: Rows) -> Indices:
        """Predictors that, given earlier columns, are the same for all who are at risk together."""
        layout, found, d = rows.layout, moments(rows), len(rows.layout.names)
        if not (_response(layout).strata or _response(layout).has_start):
            return super().aliased(rows)
        at = np.flatnonzero(varying(found.variance, found.mean)[:d])
        at = at[independent(found.cov[np.ix_(at, at)])]
        # Columns that a few rows tell apart need no pass over them all.
        for part in map(self.arrange, dict.fromkeys([rows.glimpse(), rows])):
            null = Linear(found.mean[:d], np.vstack([self.null(part).intercept, np.zeros((d, 1))]))
            hessian = np.asarray(self.expand(part, null, True).hessian)[1:, 0, 1:, 0]
            whole = 30 * max(self.sample_size(part), 1.0) * found.variance[at]
            if (seen := independent(hessian[np.ix_(at, at)], whole)).all():
                break
        return at[~seen & (at >= layout.q)]

    def pin(self, hessian: Array, curvature: float) -> None:
        hessian[0, 0, 0, 0] += curvature

    def null(self, rows: Rows) -> Null:
        # The intercept has no effect on the likelihood; this one keeps exp(η + offset) in range.
        offset = weighted_mean(rows, lambda block: block.with_offset(np.zeros((len(block), 1))))
        return Null(-offset, self.sample_size(rows) / rows.layout.nobs)

    def risk_sets(
        self, rows: Rows, predict: Predictor, centre: Array = _NO_COLUMNS
    ) -> tuple[Rows, PerRow, float]:
        """Any rows sorted, what gives their ``RiskSets`` at η less a level, and that level.

        A wild η is held where its risk cannot overflow, nor swamp the others' before it enters.
        """
        etas = rows.glimpse().collect(lambda block: block.with_offset(predict(block)))
        level = float(np.median(etas).round())
        most = 30.0 if _response(rows.layout).has_start else 600.0

        def held(block: Block) -> Array:
            offset = block.with_offset(np.zeros((1, 1)))
            return np.clip(predict(block) + offset - level, -600.0, most) - offset

        if rows.in_memory and rows not in _TIMELINES and not len(centre):  # then sort η, not Z
            given, predict = predict, lambda block: block.columns.dense
            rows = rows.map(lambda b: replace(b, columns=Columns(given(b), np.zeros(1)), q=0))
        rows = self.arrange(rows)
        return rows, self.timeline(rows).risk_sets(rows, held, centre)[0], level

    def deviance(self, rows: Rows, predict: Predictor) -> float:
        rows, sets, _ = self.risk_sets(rows, predict)
        events = self.timeline(rows).events
        shares = PerRow.join(lambda block, own: _deviance(own, events(block)[0]), sets)
        return rows.sum(shares.function, *shares.carried)

    def hazards(
        self,
        rows: Rows,
        predict: Predictor,
        further: Callable[[RiskSets], Array] | None = None,
        centre: Array = _NO_COLUMNS,
    ) -> tuple[Baseline, Array]:
        """The baseline, and each time's total over its events of ``further`` values."""
        rows, sets, level = self.risk_sets(rows, predict, centre)
        timeline = self.timeline(rows)

        def steps(block: Block, own: RiskSets) -> tuple[Any, Array, Any]:
            slots = own.slots
            values = np.hstack([own.rates(1), further(own)]) if further else own.rates(1)
            keys, kept = timeline.keys(block.y[slots.ends]), slots.events > 0
            values = slots.average(values) * slots.events[:, None]
            return keys[kept], values[kept], timeline.keys(block.y[slots.row_strata[:-1]])

        if not rows.in_memory or len(centre):
            event = timeline.response.event
            count = rows.sum(lambda b: len(np.unique(timeline.keys(b.y[event(b.y) > 0]))))
            what = f"A baseline hazard at {count:,} event times"
            remedy = "Round the times, to days say, and fit again."
            require_memory(24.0 * count * (3 + len(centre)), what, remedy)
        found = PerRow.join(steps, sets)
        parts = zip(*rows.each(found.function, *found.carried), strict=True)
        keys, values, latest = map(np.concatenate, parts)
        keys, at = np.unique(keys.conj(), return_inverse=True)  # by rising time
        totals = np.zeros((len(keys), values.shape[1]))
        ends = np.full(len(timeline.response.strata) or 1, -np.inf)
        np.add.at(totals, at, values)
        np.maximum.at(ends, latest.real.astype(np.intp), -latest.imag)
        hazard = accumulate(totals[:, 0].copy(), runs(keys.real))
        return Baseline(keys.imag, hazard, level, keys.real.astype(np.intp), ends), totals[:, 1:]

    def baseline(self, rows: Rows, predict: Predictor) -> Baseline:
        return self.hazards(rows, predict)[0]

    def residuals(self, rows: Rows, predict: Predictor) -> Callable[[Block], Array]:
        response = _response(rows.layout)
        baseline, spared = self.hazards(rows, predict, RiskSets.spared)

        def of_block(block: Block) -> Array:
            y, eta = block.y, block.with_offset(predict(block))[:, 0]
            at, event = baseline.steps(response.time(y), response.stratum(y)), response.event(y)
            totals = np.append(baseline.hazard, 0.0)
            hazard = totals[at] - event * np.append(spared, 0.0)[at]
            if (start := response.start(y)) is not None:
                hazard -= totals[baseline.steps(start, response.stratum(y))]
            expected = hazard * finite_exp(eta - baseline.level)
            squared = 2 * (expected - event - xlogy(event, expected))
            return np.sign(event - expected) * np.sqrt(np.maximum(squared, 0.0))

        return of_block

    def inverse_link(self, eta: Array) -> Array:
        return finite_exp(eta)

    def goodness(self, rows: Rows, predict: Predictor, deviance: float) -> dict[str, float]:
        response, measures = _response(rows.layout), {"No. events": self.sample_size(rows)}
        if rows.in_memory:
            eta = rows.collect(lambda block: block.with_offset(predict(block)))[:, 0]
            y = rows.collect(lambda block: block.y)
            weights = response.case_weights(y, rows.collect(lambda block: block.weights))
            measures["Concordance"] = concordance(response, y, eta, weights)
        return measures

    def sample_size(self, rows: Rows) -> float:
        of = _response(rows.layout)
        return float(rows.sum(lambda b: of.case_weights(b.y, b.weights) @ of.event(b.y)))

    def outcome(self, rows: Rows) -> Callable[[Block], Array]:
        """−log of the person's time at risk. A time of 0 counts as half the shortest other one."""
        response = _response(rows.layout)

        def follow_up(block: Block) -> Array:
            start = response.start(block.y)
            length = response.time(block.y) - (0.0 if start is None else start)
            return response.case_weights(block.y, length)

        floor = 0.0
        if not response.has_start:
            each = rows.sum(lambda b: [b.y[:, 0].min(where=b.y[:, 0] > 0, initial=np.inf)])
            floor = min(each) / 2 if np.isfinite(min(each)) else 1.0
        return lambda block: -np.log(np.maximum(follow_up(block), floor))[:, None]

    def distance(self, block: Block) -> tuple[Array | None, Array | None]:
        event = self.response.event(block.y)
        return self.response.time(block.y), np.column_stack([1 - event, event])


def _response(layout: Layout) -> Survival:
    assert isinstance(layout.response, Survival)
    return layout.response


def _deviance(own: RiskSets, observed: Array) -> float:
    """A block's share of −2 × the log partial likelihood."""
    return 2 * float(own.slots.events @ own.slots.average(np.log(own.at_risk)) - observed @ own.eta)
