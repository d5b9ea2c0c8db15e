"""From the rows to a finished fit: the unbounded model, the search, the calibration and a check."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from pyfairml.core.errors import InfeasibleError, Note, listing
from pyfairml.core.figures import FigureTable
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array
from pyfairml.engines.basis import (
    Space,
    is_indicator,
    require_enough_rows,
    standardise,
    without_proxies,
)
from pyfairml.engines.separation import PRIOR_SD, solve_finite
from pyfairml.fairness.value import Fairness
from pyfairml.families.binomial import Binomial
from pyfairml.inference.estimator import Coefficients, LinearFit
from pyfairml.models.rates.cells import Cells
from pyfairml.models.rates.scores import CUTS, MIDDLES, ROUNDING, Axes
from pyfairml.models.rates.search import Rule, Search, within
from pyfairml.rows.block import Block
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows

_LEAST_SHOWN = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class RateFit(LinearFit):
    """A logistic model with its own rule of decision.

    Attributes:
        threshold: A row is selected if its probability of the selected class is above this.
        selected: The position of that class.
    """

    threshold: float
    selected: int

    def decision_rule(self) -> tuple[float, int]:
        return self.threshold, self.selected

    def decisions(self, block: Block) -> Array:
        """1 for each row that is selected, by the same arithmetic as ``predict``."""
        event = self.family.inverse_link(self.link(block))[:, 0]
        return ((event if self.selected else 1 - event) > self.threshold).astype(float)


class Solver:
    """The work that the fits to one sample share, whatever their bounds."""

    def __init__(
        self,
        rows: Rows,
        cells: Cells,
        threshold: float,
        rate: float | None,
        aware: bool,
        ridge: float,
    ) -> None:
        self.rows, self.cells, self.threshold, self.rate = rows, cells, threshold, rate
        layout, self.aware, self.sign = rows.layout, aware, 2 * cells.selected - 1
        require_memory(
            8.0 * 12 * (len(layout.names) + len(cells)) ** 2,
            f"The search over {len(layout.names):,} columns and {len(cells):,} groups",
            "Use fewer predictors, or merge rare levels.",
        )
        found = moments(rows)
        if aware:
            layout = replace(layout, sensitive=(), predictors=layout.names)
        if not ridge:
            varied = int(np.count_nonzero(found.variance[layout.q : len(layout.names)]))
            require_enough_rows(layout, 1 + varied, "Set lambda_ above 0, or use fewer predictors.")
        usable = standardise if aware else without_proxies
        self.basis, self.notes = usable(found, layout, ridge=ridge > 0)
        space = Space(rows, Binomial(), self.basis, found)
        self.problem, point, separated = solve_finite(space, ridge)
        self.point = self.problem.at(point.theta)  # Newton's last Hessian may be from a step back
        if len(separated):
            text = (
                "Separation: one class never or hardly ever occurs with "
                f"{listing(layout.names[j] for j in separated)}, so those effects have a normal "
                f"prior with sd {PRIOR_SD}."
            )
            self.notes.append(Note(text))
        self.axes = Axes.of(self.problem, self.point, self.sign)
        self.free = Rule.unbounded(rows, cells, self.axes, threshold, rate)
        self.indicators = is_indicator(found)[: len(layout.names)]
        #: The places, among [Intercept, S, X], of the coefficients to report.
        self.at = np.append(0, np.arange(1 + layout.q, 1 + len(layout.names)))

    def within(self, r: float) -> RateFit:
        """The fit at a bound, checked on the decisions that ``predict`` will make."""
        fit, cells = self.closest(r), self.cells
        rates = cells.rates(self.rows, fit.decisions)
        if self.rate and abs(rates[-1] - 0.5) > 0.5 - ROUNDING:
            raise InfeasibleError(
                f"No threshold selects about {self.rate:.1%} of the rows, because too many have "
                "the same score. Add predictors that tell them apart."
            )
        if within(gap := float(cells.gaps(rates).max()), r):
            return fit
        smallest = int(cells.counts.argmin())
        others = f"at rate={self.rate:g}" if self.rate else "and that tells any rows apart"
        raise InfeasibleError(
            f"No rule was found whose {cells.definition.name} is at most {r:g} {others}. The "
            f"closest has {gap:.3g}. Rates move a row at a time, and the smallest group "
            f"({cells.labels[smallest]}) has {cells.counts[smallest]:,.0f}. Try a larger r, "
            f"another {'rate' if self.rate else 'threshold'}, more predictors, or fewer groups.",
            gap,
        )

    def closest(self, r: float) -> RateFit:
        """The fit that meets a bound, or else comes closest to it."""
        axes, rule, binds = self.axes, self.free, not within(self.free.gap, r)
        scale, log_odds = axes.spread, axes.free[0] - axes.spread * rule.centred[0]
        if binds:
            rule = Search(self.rows, axes, rule, r, self.rate, self.indicators).run()
            scale, log_odds = self._calibration(rule, log_odds)
        elif not self.rate:
            # The ordinary model stays exactly as it is, unless some rows tie with the threshold.
            tied = rule.histogram.weights[-2:, rule.cut].any()
            log_odds = logit(self.threshold) + (0.0 if tied else scale * CUTS[rule.cut])
        point = scale * rule.centred
        point[0] += log_odds
        linear = axes.score(self.sign * point)
        values = linear.uncentred()[self.at]
        values[1:][~np.isin(self.at[1:] - 1, self.basis.predictors)] = np.nan
        gaps = dict(zip(self.cells.comparisons, self.cells.gaps(rule.rates).tolist(), strict=True))
        return RateFit(
            family=Binomial(),
            fairness=Fairness(rule.gap, self.cells.definition.name, gaps, r, bool(binds)),
            notes=(*self._selection_notes(rule), *self.notes),
            needs_sensitive=self.aware,
            tables=(self._table(rule),),
            solver=self,
            linear=linear,
            params=Coefficients(self.at, values),
            threshold=float(expit(log_odds)) if self.rate else self.threshold,
            selected=self.cells.selected,
        )

    def _calibration(self, rule: Rule, log_odds: float) -> tuple[float, float]:
        """The s, and for a fixed rate the t, that make t + s z the likeliest log odds.

        Neither changes a decision. The histogram of z stands in for the rows.
        """
        score, (others, events) = MIDDLES - CUTS[rule.cut], rule.histogram.weights[-2:]
        penalty = self.cells.nobs * rule.centred @ self.axes.penalty @ rule.centred

        def loss(parameters: Array) -> tuple[float, Array]:
            scale, eta = parameters[0], parameters[1] + parameters[0] * score
            errors = (others + events) * expit(eta) - events
            value = others @ np.logaddexp(0, eta) + events @ np.logaddexp(0, -eta)
            slopes = np.array([errors @ score + penalty * scale, errors.sum()])
            return (value + penalty * scale**2 / 2) / self.cells.nobs, slopes / self.cells.nobs

        spread, fixed = self.axes.spread, float(logit(self.threshold))
        bounds = [(spread / 100, None), (None, None) if self.rate else (fixed, fixed)]
        options = {"ftol": 0, "gtol": 1e-10}
        found = minimize(loss, [spread, log_odds], jac=True, bounds=bounds, options=options)
        return float(found.x[0]), float(found.x[1])

    def _table(self, rule: Rule) -> FigureTable:
        """Each cell's rate and the share of all rows, with and without the bound."""
        counts = np.append(self.cells.counts, self.cells.nobs)
        values = np.column_stack([counts.round(), self.free.rates, rule.rates])
        values[counts < _LEAST_SHOWN] = np.nan
        response = self.rows.layout.response
        return FigureTable(
            f"Share selected as {response.label} = {response.classes[self.cells.selected]}",
            (*self.cells.labels, "All rows"),
            ("rows", "without the bound", "with the bound"),
            values,
        )

    def _selection_notes(self, rule: Rule) -> list[Note]:
        """A warning if the share selected is not what the user will expect."""
        share, before = rule.rates[-1], self.free.rates[-1]
        if self.rate:
            text = f"Rows with tied scores leave {share:.1%} selected, and not {self.rate:.1%}."
            return [Note(text)] if abs(share - self.rate) > 0.01 + 1 / self.cells.nobs else []
        advice = "To choose the share selected, give it, as in rate=0.5."
        if abs(share - 0.5) > 0.5 - ROUNDING:
            text = (
                f"At a threshold of {self.threshold:g} the model selects "
                f"{'everybody' if share > 0.5 else 'nobody'}, which meets any bound."
            )
            return [Note(text, advice=advice)]
        text = (
            f"The bound changes the share selected from {before:.1%} to {share:.1%}, which closes "
            "gaps by treating more rows alike."
        )
        is_levelled = 1.5 * share < before or 1.5 * (1 - share) < 1 - before
        return [Note(text, advice=advice)] if is_levelled else []
