"""Kolmogorov–Smirnov distances between groups' predictions, from histograms."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import kolmogi, ndtri

from pyfairml.core.types import Array, Indices
from pyfairml.evaluation.audit.bins import quantiles
from pyfairml.evaluation.audit.scored import Scored, totals_by
from pyfairml.rows.block import Block

#: With more distinct predictions than this, distributions are compared at as many quantiles.
MOST_STEPS = 4096


def _edges(values: Array, weights: Array) -> Array:
    distinct = np.unique(values)
    if np.ptp(distinct) <= 1e-13 * np.abs(distinct).max():  # a constant, but for rounding
        return distinct[:0]
    if len(distinct) <= MOST_STEPS:
        return distinct
    # The value before each quantile shows the foot of any tall step.
    at = np.searchsorted(distinct, quantiles(values, weights, MOST_STEPS // 2))
    return distinct[np.unique(np.maximum([at - 1, at], 0))]


@dataclass(frozen=True, eq=False)
class Distributions:
    """The weight at or below each of some values, in each group; the last column is all of it.

    Attributes:
        units: The effective number of independent units in each group.
    """

    below: Array
    units: Array

    @classmethod
    def of(
        cls, scored: Scored, score: Callable[[Block], Array], sample: Block, units: Array
    ) -> "Distributions":
        """The distributions of one score, at values that are chosen from a sample of the rows."""
        places, edges = scored.places, _edges(score(sample), sample.weights)
        steps = len(edges) + 1

        def histogram(block: Block) -> Array:
            cells = places.codes(block) * steps + np.searchsorted(edges, score(block))[:, None]
            return totals_by(cells, block.weights, places.n_groups * steps)

        return cls(scored.light.sum(histogram).reshape(-1, steps).cumsum(axis=1), units)

    def from_the_rest(self, groups: slice, alpha: float) -> tuple[Array, Array, Array]:
        """Each group's distance from all other rows, with limits."""
        own, units = self.below[groups], self.units[groups]
        rest = own.sum(axis=0) - own
        distance = np.abs(own / own[:, -1:] - rest / rest[:, -1:]).max(axis=1)
        share = own[:, -1] / rest[:, -1:]  # of group j among the rows outside group i
        np.fill_diagonal(share, 0.0)
        noise = np.sqrt(1 / units + share**2 @ (1 / units))
        return distance, *_limits(distance, noise, alpha, 1)

    def widest(self, groups: Indices, alpha: float) -> tuple[float, float, float, int, int]:
        """The largest distance between two groups, its limits, and the higher and lower group."""
        from scipy.spatial.distance import pdist

        curves = self.below[groups] / self.below[groups, -1:]
        distance, (left, right) = pdist(curves, "chebyshev"), np.triu_indices(len(groups), 1)
        noise = np.sqrt(1 / self.units[groups[left]] + 1 / self.units[groups[right]])
        lower, upper = _limits(distance, noise, alpha, len(distance))
        furthest = distance.round(12).argmax()  # so that rounding breaks no tie
        pair = [left[furthest], right[furthest]]
        apart = (curves[pair[0]] - curves[pair[1]]).round(12)
        high, low = pair if apart[np.abs(apart).argmax()] < 0 else pair[::-1]
        return distance.max(), lower.max(), upper.max(), groups[high], groups[low]


def _limits(distance: Array, noise: Array, alpha: float, comparisons: int) -> tuple[Array, Array]:
    """Limits that hold whatever the distributions are, and so are wider than most need.

    The lower is from Kolmogorov's band for the difference of the curves. The upper needs only the
    point where the true curves are furthest apart, at which the sd is at most ``noise`` / 2.
    """
    lower = distance - kolmogi(alpha / comparisons) * noise
    return np.maximum(lower, 0.0), np.minimum(distance - ndtri(alpha / 2) * noise / 2, 1.0)
