"""Intervals for coefficients that have a kink, where a bound starts to bind.

The interval is the range of the target over all the regimes that the data allow.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyfairml.core.types import Array, Indices, Mask

# No p-value tells distances beyond this many standard errors apart.
_FAR = 40.0
_LEAST_ERROR = 1e-9


def variances(matrix: Array, cov: Array) -> Array:
    """The diagonal of matrix · cov · matrixᵀ."""
    return np.maximum(np.einsum("ij,ij->i", matrix @ cov, matrix), 0.0)


def remaining_sd(variance: Array, slope: Array) -> Array:
    """The sd that is left of a variance once a standard normal with this slope is known."""
    return np.sqrt(np.maximum(variance - slope**2, 0.0))


@dataclass(frozen=True, eq=False)
class KinkRegions:
    """What some coefficients' targets may be, where they are only piecewise smooth in the data.

    In region l the error of the data is described by independent standard normals D and E, with
    ``low[l]`` ≤ D ≤ ``high[l]``, and the target is ``centre[l] + slope[l] D + spread[l] E``. The
    interval for a critical value z is the range of that over all regions and D² + E² ≤ z². One
    region with no limits on D gives Wald's interval.

    Attributes:
        at: The m positions, in the flattened coefficients, that this describes.
        low: (L,), may be −∞.
        high: (L,), may be ∞.
        centre: (L, m).
        slope: (L, m).
        spread: (L, m).
        reach: If given, (L, m): the bound keeps |target| below reach · (1 + z reach_error).
        reach_error: The relative standard error of ``reach``.
    """

    at: Indices
    low: Array
    high: Array
    centre: Array
    slope: Array
    spread: Array
    reach: Array | None = None
    reach_error: float = 0.0

    @classmethod
    def one(
        cls, at: Indices, low: float, high: float, centre: Array, slope: Array, variance: Array
    ) -> "KinkRegions":
        """A single region, in which the coefficients have this variance in all."""
        parts = (low, high, centre, slope, remaining_sd(variance, slope))
        lows, highs, centres, slopes, spreads = (np.array([part]) for part in parts)
        return cls(at, lows, highs, centres, slopes, spreads)

    @classmethod
    def through(cls, at: Indices, d: Array, values: Array, spreads: Array) -> "KinkRegions":
        """Regions that join targets (K, m) at displacements ``d`` (K,) by straight lines.

        Where ``d`` falls back, the knots are passed over until it exceeds its earlier maximum: the
        target jumps there.
        """
        reached = np.maximum.accumulate(d)[:-1]
        k = np.flatnonzero(d[1:] > reached + 1e-7)
        slope = (values[k + 1] - values[k]) / (d[k + 1] - d[k])[:, None]
        centre = values[k] - slope * d[k, None]
        return cls(at, reached[k], d[k + 1], centre, slope, (spreads[k] + spreads[k + 1]) / 2)

    @classmethod
    def union(cls, parts: Sequence["KinkRegions"]) -> "KinkRegions":
        """All the regions of several descriptions of the same coefficients."""
        names = ("low", "high", "centre", "slope", "spread")
        joined: Any = (np.concatenate([getattr(part, name) for part in parts]) for name in names)
        return cls(parts[0].at, *joined)

    def without(self, hidden: Mask) -> "KinkRegions":
        """The same for all but some of the flattened coefficients."""
        parts = {name: getattr(self, name) for name in ("at", "centre", "slope", "spread", "reach")}
        kept = ~hidden[self.at]
        return replace(self, **{k: v[..., kept] for k, v in parts.items() if v is not None})

    def limits(self, z: float) -> Array:
        """The least and the greatest target within distance z of the data, (m, 2)."""
        near = (self.low <= z) & (self.high >= -z)
        low, high = np.maximum(self.low[near, None], -z), np.minimum(self.high[near, None], z)
        centre, slope, spread = self.centre[near], self.slope[near], self.spread[near]
        best = z * slope / np.maximum(np.hypot(slope, spread), np.finfo(float).tiny)
        found = []
        for sign in (-1, 1):
            d = np.clip(sign * best, low, high)
            ends = centre + slope * d + sign * spread * np.sqrt(z**2 - d**2)
            if self.reach is not None:
                reach = self.reach[near] * (1 + z * self.reach_error)
                ends = np.clip(ends, -reach, reach)
            found.append(sign * np.max(sign * ends, axis=0))
        return np.column_stack(found)

    def distance_to_zero(self) -> Array:
        """The least z at which ``limits`` holds 0, (m,).

        Either one region reaches 0, or the target jumps and there is a region on each side of 0.
        """
        centre, slope = self.centre, self.slope
        # The floor stands in for a spread of 0, at which only one D gives a target of 0.
        spread = np.maximum(self.spread, 1e-8 * np.abs(slope))
        with np.errstate(divide="ignore", invalid="ignore"):
            best = np.nan_to_num(-centre * slope / (slope**2 + spread**2))
            d = np.clip(best, self.low[:, None], self.high[:, None])
            reached = np.fmin.reduce(np.hypot(d, (centre + slope * d) / spread), axis=0)
        nearest = np.clip(0.0, self.low, self.high)[:, None]
        values = centre + slope * nearest
        sides = [
            np.where(sign * values > 0, np.abs(nearest), np.inf).min(axis=0) for sign in (-1, 1)
        ]
        return np.fmin(reached, np.maximum(*sides))


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """A fit's sensitive coefficients and unfairness along a rising penalty that starts at 0.

    At any fixed penalty λ, the coefficients α(λ) and the unfairness u(λ) are smooth in the data.
    The target is α(0) if u(0) ≤ r, and otherwise α(λ) at the λ with u(λ) = r. Each λ is thus one
    hypothesis about smooth quantities, under which the error of α is ``vectors`` @ (g / (λ +
    ``halving``)), for one random vector g.

    Attributes:
        penalties: (L,).
        alphas: (L, m).
        values: The unfairness, (L,).
        current: The position of the fit's own penalty.
        vectors: (m, m).
        halving: (m,).
        metric: (W, w), if the unfairness goes as αᵀ(W + wλI)α; see ``Derivative``.
    """

    penalties: Array
    alphas: Array
    values: Array
    current: int
    vectors: Array
    halving: Array
    metric: tuple[Array, float] | None


def penalty_grid(halving: Array, current: float, log_error: float) -> tuple[Array, int]:
    """Penalties from 0 to far past ``halving``, close together within reach of the current one.

    Returns them with the position of the current one, whose log has the given standard error.
    """
    top = max(float(np.max(halving)), current)
    wide = np.exp(np.arange(np.log(np.min(halving)) - 10, np.log(top) + 7, 0.2))
    step = np.clip(np.nan_to_num(log_error), _LEAST_ERROR, 0.8) / 4
    grid = np.unique(np.concatenate([[0.0], wide, current * np.exp(step * np.arange(-20, 21))]))
    return grid, int(np.searchsorted(grid, current))


def shrinkage_regions(
    path: Shrinkage, bound: float, cov: Array, at: Indices, scale: Array
) -> KinkRegions | None:
    """The regions for α / ``scale``, given the covariance of g and, last, the fit's unfairness.

    The bound is ‖α‖ ≤ k ‖α̂‖ (1 + c), with k = √(r / û). The relative error of ‖α‖ is known at each
    penalty, and c, the rest, is taken from the fit's own. This is Fieller's form, which stays right
    where ‖α‖ or the rest of the model is weak.
    """
    value = path.values[path.current]
    if not value > 0:
        return None
    # The least penalty that meets the bound is taken, so only a new low can be the target's.
    values, later = np.nan_to_num(path.values), slice(path.current, None)
    kept = values >= value
    kept[later] = (values[later] <= np.minimum.accumulate(values[later])) & (values[later] > 0)
    current = int(kept[: path.current].sum())
    alphas, gains = path.alphas[kept], 1 / np.add.outer(path.penalties[kept], path.halving)
    ratio = np.sqrt((value if path.current else bound) / values[kept])

    # Each penalty's statistic T, as a combination of g and the unfairness.
    statistic, rest, reach = np.zeros((len(alphas), len(cov))), np.zeros(len(cov)), None
    rest[-1] = -0.5 / value
    if path.metric is None:
        rest /= ratio[current]
    else:
        matrix, added = path.metric[0], path.metric[1] * path.penalties[kept, None]
        normal = alphas @ matrix + added * alphas
        length = np.sum(normal * alphas, axis=1, keepdims=True)
        if not (length > 0).all():
            return None
        statistic[:, :-1] = normal @ path.vectors * gains / length
        rest += statistic[current]
        sizes, axes = np.linalg.eigh(matrix)
        widths = (1 / (np.maximum(sizes, 1e-14 * sizes[-1]) + added)) @ axes.T**2
        reach = ratio[:, None] * np.sqrt(length * widths) / scale
    statistic -= np.outer(ratio, rest)
    shared = statistic @ cov
    error = np.sqrt(np.maximum(np.sum(shared * statistic, axis=1), _LEAST_ERROR**2))
    distance = (ratio - 1) / error

    slope = (shared[:, :-1] * gains) @ path.vectors.T / error[:, None] / scale
    variance = _variances(path.vectors, path.halving, gains, cov[:-1, :-1]) / scale**2
    spread = remaining_sd(variance, slope)
    centre = alphas / scale + slope * distance[:, None]

    # The first region is the slack bound. Each other joins two neighbouring penalties.
    gap = np.diff(distance)[:, None]
    joining = np.diff(centre, axis=0) / np.where(np.abs(gap) > 1e-9, gap, np.inf)
    low = np.append(-np.inf, np.minimum(distance[:-1], distance[1:]))
    high = np.append(distance[0], np.maximum(distance[:-1], distance[1:]))
    near = (low < _FAR) & (high > -_FAR)
    near[0] &= kept[0]
    if not near.any():
        return None
    if reach is not None:
        reach = np.vstack([reach[:1], np.maximum(reach[:-1], reach[1:])])[near]
    return KinkRegions(
        at,
        low[near],
        high[near],
        np.vstack([alphas[:1] / scale, centre[:-1] - joining * distance[:-1, None]])[near],
        np.vstack([slope[:1], joining])[near],
        np.vstack([spread[:1], (spread[:-1] + spread[1:]) / 2])[near],
        reach,
        abs(float(rest @ cov @ rest)) ** 0.5,
    )


def _variances(vectors: Array, halving: Array, gains: Array, cov: Array) -> Array:
    """The variance of each element of vectors @ (gains[l] · g), (L, m).

    Gains go as 1 / (λ + halving). The product of two is then a multiple of their difference, so
    one product of matrices serves for every penalty.
    """
    gaps = halving - halving[:, None]
    tied = np.abs(gaps) <= 1e-5 * halving
    tied |= tied.T
    apart = vectors * (vectors @ (cov / np.where(tied, np.inf, gaps)).T)
    together = vectors * (vectors @ (cov * tied))
    return 2 * gains @ apart.T + gains**2 @ together.T
