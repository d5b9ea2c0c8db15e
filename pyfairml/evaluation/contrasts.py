"""Comparing groups: differences, ratios and distances, the widest of each, and their intervals."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np
from scipy.special import kolmogi, ndtr, ndtri, stdtr, stdtrit

from pyfairml.core.types import Array, Indices
from pyfairml.evaluation.estimates import GroupEstimate
from pyfairml.evaluation.groups import FEWEST_SHOWN

#: Estimates, with their lower and upper limits.
Intervals: TypeAlias = tuple[Array, Array, Array]
#: Some groups, a figure in each, and the number of rows behind it.
InGroups: TypeAlias = tuple[Indices, Intervals, Array]


def _rounded(values: Array) -> Array:
    """Values to 12 digits of the largest, so that the order of a sum breaks no tie."""
    return (values / (np.abs(values[np.isfinite(values)]).max(initial=0.0) or 1.0)).round(12)


class Gap(NamedTuple):
    """The widest contrast among some groups, and its ends. Its limits may pass equality."""

    value: float
    low: float
    high: float
    highest: int
    lowest: int


@dataclass(frozen=True, eq=False)
class Contrast(ABC):
    """A way to set one group against another. ``base`` ranks the groups, and gives their sizes."""

    #: The value for two groups that are alike.
    equal: ClassVar[float] = 0.0

    base: GroupEstimate

    @abstractmethod
    def between(self, i: Indices, j: Indices, alpha: float) -> Intervals:
        """Groups i against groups j, pair by pair."""

    def by_group(self, spans: Sequence[Indices], alpha: float) -> Iterator[InGroups]:
        """The figure that each group has by itself, if it has one, in each of some groupings."""
        yield from ()

    def widest(self, groups: Indices, alpha: float) -> Gap:
        """The pair that is furthest from equal.

        The limit nearer to equality allows for having chosen among all pairs (Bonferroni). The
        other need not, since it is at least as far out as the true pair's.
        """
        groups = groups[np.argsort(-_rounded(self.base.ratio[groups]), kind="stable")]
        high, low = (groups[at] for at in np.nonzero(~np.eye(len(groups), dtype=bool)))
        sign, pairs = (-1, (low, high)) if self.equal else (1, (high, low))
        plain = self.between(*pairs, alpha)
        strict = plain if len(groups) == 2 else self.between(*pairs, 2 * alpha / len(high))
        lower, upper = (plain[1], strict[2]) if self.equal else (strict[1], plain[2])
        at = np.fmax(_rounded(sign * plain[0]), -np.inf).argmax()
        limits = (sign * np.fmax.reduce(sign * values) for values in (lower, upper))
        return Gap(plain[0][at], *limits, high[at], low[at])  # type: ignore[call-arg]

    def bounded(self, gap: Gap) -> tuple[float, float, float]:
        """A gap and its limits, which stop at equality."""
        if self.equal:
            return gap.value, min(gap.low, gap.value), max(min(gap.high, 1.0), gap.value)
        return gap.value, min(max(gap.low, 0.0), gap.value), max(gap.high, gap.value)

    def gradient(self, gap: Gap) -> Array:
        """How a gap moves with ``base.ratio`` in each group, up to a factor."""
        found = np.zeros(len(self.base.ratio))
        found[[gap.highest, gap.lowest]] = 1, -1
        return found * self.base.slope

    @np.errstate(all="ignore")
    def paired(self, gap: Gap, other: "Contrast", theirs: Gap) -> tuple[float, float, float]:
        """This gap less another model's on the same rows.

        The limits combine those of the two gaps, given their correlation (Zou and Donner's MOVER).
        If both gaps may truly run the other way, so may their difference, and the limits allow it.
        """
        u, v = self.gradient(gap), other.gradient(theirs)
        spread = np.nansum(u * u * self.base.variance) * np.nansum(v * v * other.base.variance)
        rho = np.clip(np.nan_to_num(np.nansum(u * v * other.base.covariance) / spread**0.5), -1, 1)

        def margin(a: float, b: float) -> float:
            return float(np.nan_to_num(np.sqrt((a - b) ** 2 + 2 * (1 - rho) * a * b), nan=np.inf))

        value = gap.value - theirs.value
        low = value - margin(gap.value - gap.low, theirs.high - theirs.value)
        high = value + margin(gap.high - gap.value, theirs.value - theirs.low)
        if all(one.low < self.equal < one.high for one in (gap, theirs)):
            low, high = min(low, -high), max(high, -low)
        return value, low, high

    @np.errstate(all="ignore")
    def pvalues(self, i: Indices, j: Indices) -> Array:
        """Tests that the groups are alike: the pooled z test for shares, and otherwise Welch's."""
        base = self.base
        gap = np.abs(base.ratio[i] - base.ratio[j])
        variance = base.variance * base.units / (base.units - 1)
        total = variance[i] + variance[j]
        df = total**2 / sum(variance[k] ** 2 / (base.units[k] - 1) for k in (i, j))
        if base.scale == "share":
            n, m = base.trials[i], base.trials[j]
            pooled = (n * base.ratio[i] + m * base.ratio[j]) / (n + m)
            total = pooled * (1 - pooled) * (1 / n + 1 / m)
        elif base.scale == "count":  # a group with no events still varies as Poisson's would
            pooled = base.ratio[i] / base.step[i] + base.ratio[j] / base.step[j]
            total = np.fmax(total, pooled * base.step[i] * base.step[j])
        z = np.where(gap > 0, gap / np.sqrt(total), 0 * gap)
        is_normal = base.scale in ("share", "count") and not base.clustered
        return 2 * (ndtr(-z) if is_normal else stdtr(np.fmax(df, 1.0), -z))


class Difference(Contrast):
    """θ_i − θ_j, with Newcombe's limits, which combine those of each group."""

    def between(self, i: Indices, j: Indices, alpha: float) -> Intervals:
        value, (low, high) = self.base.value, self.base.limits(alpha)
        gap, down, up = value[i] - value[j], value - low, high - value
        return gap, gap - np.hypot(down[i], up[j]), gap + np.hypot(up[i], down[j])

    def by_group(self, spans: Sequence[Indices], alpha: float) -> Iterator[InGroups]:
        at, (low, high) = np.concatenate(spans), self.base.limits(alpha)
        yield at, (self.base.value[at], low[at], high[at]), self.base.n[at]


class Ratio(Contrast):
    """θ_i / θ_j, with Donner and Zou's form of Newcombe's limits."""

    equal = 1.0

    @np.errstate(all="ignore")
    def between(self, i: Indices, j: Indices, alpha: float) -> Intervals:
        value, (low, high) = self.base.value, self.base.limits(alpha)
        down, up = low * (2 * value - low), high * (2 * value - high)

        def floor(i: Indices, j: Indices) -> Array:
            product = value[i] * value[j]
            root = np.sqrt(np.maximum(product**2 - down[i] * up[j], 0.0))
            return np.where(down[i] > 0, down[i] / (product + root), 0.0)

        return value[i] / value[j], floor(i, j), 1 / floor(j, i)

    def gradient(self, gap: Gap) -> Array:
        found, ends = super().gradient(gap), [gap.highest, gap.lowest]
        found[ends] *= -self.base.ratio[ends[::-1]]
        return found

    def by_group(self, spans: Sequence[Indices], alpha: float) -> Iterator[InGroups]:
        """Each group over the highest of those that may be printed, allowing for that choice."""
        value, n = self.base.value, self.base.n
        for at in (span for span in spans if len(span) > 1):
            shown = n[at] >= FEWEST_SHOWN
            i, j = np.meshgrid(at, at[shown] if shown.any() else at, indexing="ij")
            limits = self.between(i, j, alpha)[1], self.between(i, j, alpha / (len(at) - 1))[2]
            lower, upper = (np.where(i == j, 1.0, limit).min(axis=1) for limit in limits)
            ratio = value[at] / (value[j[0]].max() or np.nan)
            yield at, (ratio, np.minimum(lower, ratio), np.maximum(upper, ratio)), n[at]


@dataclass(frozen=True, eq=False)
class Standardised(Contrast):
    """Cohen's d: a difference in means over the two groups' pooled standard deviation.

    ``squares`` is the mean square in each group, paired with the mean, which is ``base``.
    """

    squares: GroupEstimate

    @np.errstate(all="ignore")
    def between(self, i: Indices, j: Indices, alpha: float) -> Intervals:
        """The limits are the delta method's, which needs the scores to have no given shape."""
        mean, squares, n = self.base, self.squares, self.base.n
        spread = np.maximum(squares.ratio - mean.ratio**2, 0.0)
        scatter = n[i] * spread[i] + n[j] * spread[j]
        sd = np.sqrt(scatter / (n[i] + n[j] - 2))
        gap = mean.ratio[i] - mean.ratio[j]
        value, variance = np.where(gap == 0, 0.0, gap / sd), np.zeros(len(gap))
        for sign, k in ((1, i), (-1, j)):
            by_square = -value * n[k] / (2 * scatter)
            by_mean = sign / sd - 2 * mean.ratio[k] * by_square
            own = by_mean**2 * mean.variance[k] + by_square**2 * squares.variance[k]
            own += 2 * by_mean * by_square * squares.covariance[k]
            variance += own * mean.units[k] / (mean.units[k] - 1)
        df = np.maximum(np.minimum(mean.units[i], mean.units[j]) - 1, 1.0)
        half = -stdtrit(df, alpha / 2) * np.sqrt(np.maximum(variance, 0.0))
        half = np.where(np.isnan(half), np.where(gap == 0, 0.0, np.inf), half)
        return value, np.fmax(value - half, -np.inf), value + half


@dataclass(frozen=True, eq=False)
class Distance(Contrast):
    """Kolmogorov and Smirnov's distance, max (F_j − F_i): how far group i's scores lie above j's.

    The limits hold for any distributions, and so are wider than most need. The lower is from
    Kolmogorov's band. The upper needs only the point where the true curves are furthest apart.
    ``below`` is each group's weight at or below some values, of which the last is above all.
    """

    below: Array

    def between(self, i: Indices, j: Indices, alpha: float) -> Intervals:
        from scipy.spatial.distance import cdist

        groups, at = np.unique([i, j], return_inverse=True)
        curves = self.below[groups] / self.below[groups, -1:]
        at = at.reshape(2, -1)
        # With 1 added, the largest absolute difference is the largest signed one.
        distance = (cdist(curves + 1, curves, "chebyshev") - 1)[at[1], at[0]].round(12)
        return self._limits(distance, 1 / self.base.units[i] + 1 / self.base.units[j], alpha)

    def by_group(self, spans: Sequence[Indices], alpha: float) -> Iterator[InGroups]:
        """Each group's distance from all other rows."""
        for at in (span for span in spans if len(span) > 1):
            own, units, n = self.below[at], self.base.units[at], self.base.n[at]
            rest = own.sum(axis=0) - own
            distance = np.abs(own / own[:, -1:] - rest / rest[:, -1:]).max(axis=1)
            share = own[:, -1] / rest[:, -1:]  # of group j among the rows outside group i
            np.fill_diagonal(share, 0.0)
            _, lower, upper = self._limits(distance, 1 / units + share**2 @ (1 / units), alpha)
            yield at, (distance, np.maximum(lower, 0.0), upper), np.minimum(n, n.sum() - n)

    def gradient(self, gap: Gap) -> Array:
        """Two models' distances are combined as if independent, which widens their interval."""
        return np.zeros(len(self.below))

    @staticmethod
    def _limits(distance: Array, variance: Array, alpha: float) -> Intervals:
        noise = np.sqrt(variance)
        upper = np.minimum(distance - ndtri(alpha / 2) * noise / 2, 1.0)
        return distance, distance - kolmogi(alpha) * noise, upper
