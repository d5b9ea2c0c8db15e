"""The search for an accurate linear rule whose decisions meet the bound.

Newton steps minimise the cost of the smoothed decisions, plus the distance from the unbounded
model, by an augmented Lagrangian. Each step moves the limits on the smoothed rates by their
difference from the hard ones. Least steps then bring the hard rates within the bound. A step takes
one pass over the rows, and nothing is drawn at random.
"""

from dataclasses import dataclass
from functools import partial

import daqp
import numpy as np
from scipy.linalg import null_space
from scipy.special import expit, logit

from pyfairml.core.types import Array, Mask
from pyfairml.models.rates.cells import Cells
from pyfairml.models.rates.scores import CUTS, NEAR, ROUNDING, Axes, Histogram, Smoothed, smoothed
from pyfairml.rows.rows import Rows

_MOST_STEPS = 24


def within(gaps: Array | float, r: float) -> Mask:
    """Whether gaps meet a bound, by more than any rounding."""
    return np.less_equal(gaps, np.inf if r == 1 else max(r - ROUNDING, ROUNDING / 100))


@dataclass(frozen=True, eq=False)
class Rule:
    """A point, its score on the rows, and the place in ``CUTS`` above which rows are selected."""

    point: Array
    histogram: Histogram
    cut: int

    @classmethod
    def unbounded(
        cls, rows: Rows, cells: Cells, axes: Axes, threshold: float, rate: float | None
    ) -> "Rule":
        """The decisions of the unbounded model, at a threshold or at a fixed rate."""
        point = axes.free / axes.spread
        point[0] = 0.0 if rate else point[0] - logit(threshold) / axes.spread
        for _ in range(8):  # each pass places a rate's cut-off about 25 times as finely as the last
            score = axes.score(point)
            found = rows.sum(lambda block, z=score: Histogram.of(cells, block, z(block)[:, 0]))
            meant, allowed = found.cuts(rate)
            rule = cls(point, found, meant)
            if allowed[meant]:
                break
            point = rule.centred
        return rule

    @property
    def rates(self) -> Array:
        """The share selected in each cell, and last in all rows."""
        return self.histogram.rates[:, self.cut]

    @property
    def gap(self) -> float:
        """The largest gap."""
        return float(self.histogram.cells.gaps(self.rates).max())

    @property
    def centred(self) -> Array:
        """The point whose score is 0 at the cut-off."""
        return np.append(self.point[0] - CUTS[self.cut], self.point[1:])

    def cost(self, threshold: float) -> float:
        """Σ (c − y) over the selected rows, rounded so that the order of the sum breaks no tie."""
        selected = self.histogram.weights[-2:, self.cut + 1 :].sum(axis=1)
        return round(float(selected @ [threshold, threshold - 1]), 5)


class Search:
    """One search, from the unbounded rule to a bound that it misses.

    It minimises κ · (the mean cost of the decisions, and of moving rare levels) + ½ (the squared
    Wald distance from the unbounded model), scaled so that the curvature is about 1. In each
    comparison the rates must lie in a band from a floor f, which is free, to f + r, or to
    f / (1 − r) for a ratio. That takes two constraints for each cell, and not one for each pair.

    Attributes:
        cost_weight: What the cost of the decisions is multiplied by.
        anchor: The Q of the rest of the objective, ½ (u − u₀)ᵀ Q (u − u₀).
        comparisons: For each mean but the cost, the indicator of its comparison.
        multipliers: Each one's Lagrange multiplier: positive at the top of its band.
    """

    def __init__(
        self, rows: Rows, axes: Axes, free: Rule, r: float, rate: float | None, indicators: Mask
    ) -> None:
        self.cells, self.origin, self.r, self.rate = free.histogram.cells, free.point, r, rate
        cells, spread, size = self.cells, axes.spread, len(free.point)
        # κ grows from 0 as the bound begins to bind, so the fit does not jump there.
        kappa = min(100.0, cells.nobs / (5 * size)) * (1 - r / free.gap) ** 2
        self.cost_weight = kappa / (axes.information * spread * (spread + kappa))
        self.least_curvature = spread / (spread + kappa)
        # A level may have few rows near the threshold. Moving it by 2 in log odds costs an error.
        levels = spread * axes.matrix[1:][indicators]
        self.anchor = self.cost_weight / (2 * cells.nobs) * levels.T @ levels
        self.anchor += self.least_curvature * np.eye(size)
        # Many coefficients and a small cell invite overfitting, so they widen the bandwidth.
        self.narrow = float(np.clip(0.09 * (size**3 / cells.counts.min()) ** 0.25, 0.13, 0.45))
        self.threshold = float(expit(axes.free[0] - spread * free.point[0]))
        self._smoothed = partial(smoothed, rows, axes, cells, self.threshold)
        self.comparisons = np.zeros((len(cells) + 1, len(cells.comparisons)))
        for j, at in enumerate(cells.comparisons.values()):
            self.comparisons[at, j] = 1.0
        self.stretch, self.width = (1 / (1 - r), 0.0) if cells.definition.relative else (1.0, r)
        self.point, self.multipliers = free.point, np.zeros(len(cells) + 1)
        self._floors = free.rates @ self.comparisons / self.comparisons.sum(axis=0)
        self._stiffness, self._damping, self._best = 5.0, 2.0, free

    def run(self) -> Rule:
        """A rule that meets the bound, or else the closest that was found."""
        self._descend(max(0.4, self.narrow + 0.15), 0.15)  # first, the broad shape of the problem
        self._descend(self.narrow, 0.3 * np.sqrt(len(self.point) / self.cells.nobs))
        for count in range(_MOST_STEPS):
            rule = self._nearest_rule()
            if rule and within(rule.gap, self.r) and abs(CUTS[rule.cut]) < NEAR * (1 + count):
                return rule
            self._repair(self.narrow * 0.85 ** max(count - 3, 0))
        return self._best

    def _expand(self) -> tuple[Array, Array, Array]:
        """The objective's gradient, the Lagrangian's Hessian on the sphere, and its tangents."""
        point, found = self.point, self._found
        gradient = self.cost_weight * found.gradients[-1] + self.anchor @ (point - self.origin)
        normal = np.append(0.0, point[1:])
        outward = normal @ (gradient + self.multipliers @ found.gradients[:-1])
        hessian = found.hessian + self.anchor - outward * np.diag(np.arange(len(point)) > 0)
        tangents = null_space(normal[None])
        return gradient, tangents.T @ hessian @ tangents, tangents

    def _look(self, point: Array, multipliers: Array, bandwidth: float) -> Smoothed:
        return self._smoothed(bandwidth, point, np.append(multipliers, self.cost_weight))

    def _descend(self, bandwidth: float, tolerance: float) -> None:
        """Damped Newton steps, until they are shorter than ``tolerance`` and the bands are met."""
        self._found = self._look(self.point, self.multipliers, bandwidth)
        offset = np.zeros(len(self.multipliers))
        for count in range(_MOST_STEPS):
            found = self._found
            # The hard rates of small cells jump about, so the later steps follow their average.
            offset += (self._hard_rates() - found.values[:-1] - offset) / (1 if count < 4 else 2)
            shift = offset + self.multipliers / self._stiffness
            step, floors, multipliers, model = self._step(found.values[:-1] + shift, downhill=True)
            point = _on_sphere(self.point + step)
            trial = self._look(point, multipliers, bandwidth)
            objective, penalty = self._merit(self.point, found, shift, self._floors)
            gained = objective + penalty - sum(self._merit(point, trial, shift, floors))
            ratio = (gained + ROUNDING) / (abs(penalty - model) + ROUNDING)
            if ratio < 0.05:
                self._damping = max(5 * self._damping, 0.3)
                continue
            self._damping *= 0.25 if ratio > 0.6 else 1 if ratio > 0.3 else 2
            excess = np.abs(multipliers - self.multipliers).max() / self._stiffness
            self.point, self._found = point, trial
            self._floors, self.multipliers = floors, multipliers
            self._nearest_rule()
            settled = np.linalg.norm(step) < tolerance and self._damping < 0.3
            if settled and excess < tolerance / 10:
                return
            # A penalty that is stiff from the start drives the search to a poor local minimum.
            self._stiffness = min(self._stiffness * (3 if settled else 1.15), 1e5)

    def _repair(self, bandwidth: float) -> None:
        """Take the least step that should bring the hard rates within the bound."""
        self._stiffness, self._damping = 1e6, 1.0
        step, self._floors, _, _ = self._step(self._hard_rates(), downhill=False)
        self.point = _on_sphere(self.point + step / max(1, np.linalg.norm(step) / bandwidth))
        self._found = self._look(self.point, self.multipliers, bandwidth)

    def _hard_rates(self) -> Array:
        """The hard rates. Those at the cut-off for a fixed rate are carried back to 0."""
        histogram = self._found.histogram
        meant, _ = histogram.cuts(self.rate)
        rates = np.append(histogram.rates[:-1, meant], self.rate or 0.0)
        return rates + CUTS[meant] * self._found.gradients[:-1, 0]

    def _band(self, floors: Array) -> tuple[Array, Array]:
        """The limits on each rate. They keep a quarter of a row inside the bound."""
        low = self.comparisons @ floors
        high = self.stretch * low + self.width
        low[-1], high[-1] = (self.rate, self.rate) if self.rate else (-1e6, 1e6)
        inset = np.append(np.minimum(0.25 / self.cells.counts, self.r / 20), 0.0)
        return low + inset, high - inset

    def _merit(
        self, point: Array, found: Smoothed, shift: Array, floors: Array
    ) -> tuple[float, float]:
        """The objective, and the penalty on the rates that are outside their bands."""
        rates, moved = found.values[:-1] + shift, point - self.origin
        excess = rates - np.clip(rates, *self._band(floors))
        objective = self.cost_weight * found.values[-1] + moved @ self.anchor @ moved / 2
        return objective, self._stiffness * float(excess @ excess) / 2

    def _step(self, rates: Array, downhill: bool) -> tuple[Array, Array, Array, float]:
        """The step, floors and multipliers that minimise a model of the merit, and that minimum.

        The variables are the step, the changes of the floors and each rate's excess over its band,
        scaled so that the matrix of the quadratic programme is the identity.
        """
        gradient, hessian, tangents = self._expand()
        values, vectors = np.linalg.eigh(hessian)
        curvatures = np.maximum(np.abs(values), self.least_curvature / 2) + self._damping
        axes, root = tangents @ vectors / np.sqrt(curvatures), np.sqrt(self._stiffness)
        moves, (low, high) = self._found.gradients[:-1] @ axes, self._band(self._floors)
        excess, floors = np.eye(len(rates)) / root, 10 * self.comparisons
        limits = np.block([[-moves, floors, excess], [moves, -self.stretch * floors, -excess]])
        linear = np.zeros(limits.shape[1])
        linear[: len(values)] = downhill * gradient @ axes
        room = np.concatenate([rates - low, high - rates])
        x, least, status, _ = daqp.solve(
            np.eye(len(linear)), linear, limits, room, primal_tol=1e-11
        )
        if status < 1:  # bands of no width can make the programme degenerate; then stay put
            x, least = np.zeros(len(linear)), np.inf
        step, change, over = np.split(x, [len(values), len(x) - len(rates)])
        return axes @ step, self._floors + 10 * change, over * root, least

    def _nearest_rule(self) -> Rule | None:
        """The nearest cut-off that meets the bound, or failing that comes closest. Keeps the best.

        Selecting nobody or everybody would meet any bound, and so does not count.
        """
        histogram, threshold = self._found.histogram, self.threshold
        gaps, shares = histogram.cells.gaps(histogram.rates).max(axis=0), histogram.rates[-1]
        allowed = histogram.cuts(self.rate)[1] & (np.abs(shares - 0.5) < 0.5 - ROUNDING)
        if not allowed.any():
            return None
        meets = within(gaps, self.r) | (gaps <= gaps[allowed].min() + ROUNDING)
        rule = Rule(self.point, histogram, histogram.nearest(allowed & meets))

        def shortfall(rule: Rule) -> tuple[float, float]:
            return round(rule.gap, 10) * (not within(rule.gap, self.r)), rule.cost(threshold)

        self._best = min(self._best, rule, key=shortfall)
        return rule


def _on_sphere(point: Array) -> Array:
    """The point with the same decisions whose slopes have length 1."""
    return point / np.linalg.norm(point[1:])
