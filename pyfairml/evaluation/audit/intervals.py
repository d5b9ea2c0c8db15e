"""Closed-form intervals for a figure in each group, and for the gaps between groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from pyfairml.core.types import Array, Indices

#: ``"share"`` is a mean of 0s and 1s, ``"probability"`` of values between them, ``"count"`` a
#: number of events over an exposure, and ``"root"`` the root of a mean square.
Scale: TypeAlias = Literal["mean", "positive", "root", "probability", "share", "count"]

_BY_GROUP = ("ratio", "variance", "n", "units", "step")


@dataclass(frozen=True, eq=False)
class Figure:
    """One measure in each group. It is NaN in a group that has no rows for it.

    Attributes:
        ratio: Σwa / Σwb.
        variance: Its sampling variance, with no correction for degrees of freedom.
        n: The effective number of rows behind it, (Σw)² / Σw².
        units: The same for independent units: clusters if there are any, or else rows.
        step: How far one row's rare outcome would move it, or 0.
        clustered: Whether the variance comes from clusters.
    """

    scale: Scale
    ratio: Array
    variance: Array
    n: Array
    units: Array
    step: Array
    clustered: bool = False

    @property
    def estimate(self) -> Array:
        """The figure itself."""
        return np.sqrt(self.ratio) if self.scale == "root" else self.ratio

    def take(self, groups: slice | Indices) -> "Figure":
        """The figure in some of the groups."""
        return replace(self, **{name: getattr(self, name)[groups] for name in _BY_GROUP})

    @staticmethod
    def join(parts: Sequence["Figure"]) -> "Figure":
        """The same figure in the groups of all parts."""
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _BY_GROUP
        }
        return replace(parts[0], **joined)

    @np.errstate(all="ignore")
    def limits(self, alpha: float) -> tuple[Array, Array]:
        """The interval at level 1 − alpha. With too few rows, it is the figure's whole range."""
        value, z = self.ratio, -float(ndtri(alpha / 2))
        df = np.where(self.units > 1 + 1e-9, self.units - 1, np.nan)
        t = -stdtrit(np.maximum(df, 1.0), alpha / 2) * np.sqrt(self.units / df)
        if self.scale in ("share", "count"):
            limits = _wilson if self.scale == "share" else _poisson
            low, high = limits(self, t if self.clustered else z)
        else:
            half = np.hypot(t * np.sqrt(self.variance), z * z * self.step * 0.5)
            low, high = _transformed(self.scale, value, half)
        least = -np.inf if self.scale == "mean" else 0.0
        most = 1.0 if self.scale in ("share", "probability") else np.inf
        low = np.minimum(np.where(np.isnan(low), least, np.maximum(low, least)), value)
        high = np.maximum(np.where(np.isnan(high), most, np.minimum(high, most)), value)
        return (np.sqrt(low), np.sqrt(high)) if self.scale == "root" else (low, high)


def _transformed(scale: Scale, value: Array, half: Array) -> tuple[Array, Array]:
    """value ± half, carried to the log or the logit and back, which follows the skew."""
    if scale == "mean":
        return value - half, value + half
    room = value * (1 - value) if scale == "probability" else value
    forth, back = (logit, expit) if scale == "probability" else (np.log, np.exp)
    low, high = (back(forth(value) + sign * half / room) for sign in (-1, 1))
    # Close to an end of the range the transform would stretch a short interval across all of it.
    low, high = np.fmax(low, value - 2 * half), np.fmin(high, value + 2 * half)
    return low, high


def _wilson(figure: Figure, z: Array | float) -> tuple[Array, Array]:
    """Wilson's interval, with the number of equal, independent rows that has this variance."""
    p = figure.ratio
    spread = p * (1 - p)
    n = np.where(spread > 1e-14, np.fmin(spread / figure.variance, figure.n), figure.units)
    centre, half = p + z * z / (2 * n), z * np.sqrt(spread / n + z * z / (4 * n * n))
    return (centre - half) / (1 + z * z / n), (centre + half) / (1 + z * z / n)


def _poisson(figure: Figure, z: Array | float) -> tuple[Array, Array]:
    """The score interval of a count whose variance is φ times its mean, and at least Poisson's."""
    rate = figure.ratio
    phi = np.fmax(np.where(rate > 0, figure.variance / rate, 0.0), figure.step)
    centre, half = rate + z * z * phi / 2, z * np.sqrt(phi * rate + (z * phi) ** 2 / 4)
    return centre - half, centre + half


def difference(figure: Figure, alpha: float) -> tuple[float, float, float]:
    """The largest less the smallest of two or more groups, with its interval.

    A pair's limits are Newcombe's, from those of each group. The lower limit allows for having
    chosen among all pairs (Bonferroni). The upper one need not: it is at least the true pair's.
    """
    value = figure.estimate
    gaps, others = value[:, None] - value, ~np.eye(len(value), dtype=bool)
    low, high = figure.limits(alpha)
    upper = gaps + np.hypot((high - value)[:, None], value - low)
    low, high = figure.limits(2 * alpha / others.sum())
    lower = gaps - np.hypot((value - low)[:, None], high - value)
    return float(gaps.max()), max(float(lower[others].max()), 0.0), float(upper[others].max())


@np.errstate(all="ignore")
def _ratio_floor(figure: Figure, alpha: float) -> Array:
    """The lower limit of p_i / p_j for each pair, by Donner and Zou's form of Newcombe's method."""
    p, (low, high) = figure.ratio, figure.limits(alpha)
    product, top = np.outer(p, p), (low * (2 * p - low))[:, None]
    root = np.sqrt(np.maximum(product**2 - top * (high * (2 * p - high)), 0.0))
    floor = np.where(top > 0, top / (product + root), 0.0)
    np.fill_diagonal(floor, 1.0)
    return floor


@np.errstate(all="ignore")
def impact(figure: Figure, alpha: float, comparisons: int) -> tuple[Array, Array, Array]:
    """Each group's rate over the highest, with limits that allow for so many comparisons."""
    ratio = figure.ratio / figure.ratio.max()
    lower = _ratio_floor(figure, alpha).min(axis=1)
    upper = 1 / _ratio_floor(figure, alpha / max(comparisons, 1)).max(axis=0)
    return ratio, np.minimum(lower, ratio), np.maximum(upper, ratio)
