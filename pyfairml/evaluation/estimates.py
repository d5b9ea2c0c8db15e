"""Ratios of sums in every group, with closed-form intervals, from one pass over the rows."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from scipy import sparse as sp
from scipy.special import expit, logit, ndtri, stdtrit

from pyfairml.core.types import Array, Indices
from pyfairml.evaluation.measures import Scale, Term
from pyfairml.responses import Survival
from pyfairml.rows.block import Block, Layout
from pyfairml.rows.rows import Rows

Key = TypeVar("Key", bound=Hashable)

_BY_GROUP = ("ratio", "variance", "covariance", "n", "units", "step")


@dataclass(frozen=True, eq=False)
class GroupEstimate:
    """One measure in each group. It is NaN in a group that has no rows for it.

    Attributes:
        ratio: Σwa / Σwb.
        variance: Its sampling variance, with no correction for degrees of freedom.
        covariance: That with the estimate which it is paired with, in the same group.
        n: The effective number of rows behind it, (Σw)² / Σw².
        units: The same for independent units: clusters if there are any, or else rows.
        step: How far one row's rare outcome would move it, or 0.
    """

    scale: Scale
    ratio: Array
    variance: Array
    covariance: Array
    n: Array
    units: Array
    step: Array
    clustered: bool = False

    @property
    def value(self) -> Array:
        """The measure itself."""
        return np.sqrt(self.ratio) if self.scale == "root" else self.ratio

    @property
    def slope(self) -> Array:
        """The derivative of ``value`` in ``ratio``."""
        if self.scale == "root":
            return 0.5 / np.where(self.ratio > 0, self.value, np.inf)
        return np.ones_like(self.ratio)

    @staticmethod
    def join(parts: Sequence["GroupEstimate"]) -> "GroupEstimate":
        """The same measure in the groups of all parts."""
        joined: Any = {n: np.concatenate([getattr(part, n) for part in parts]) for n in _BY_GROUP}
        return replace(parts[0], **joined)

    def less(self, other: "GroupEstimate") -> "GroupEstimate":
        """The difference from an estimate that is paired with this one."""
        own, theirs = self.slope, other.slope
        variance = own**2 * self.variance + theirs**2 * other.variance
        variance = np.maximum(variance - 2 * own * theirs * other.covariance, 0.0)
        # Two sets of decisions may differ in a rare row, although they agree in all of these.
        step = (self.scale == "share") / np.maximum(self.n, 1.0)
        ratio = self.value - other.value
        return replace(self, scale="mean", ratio=ratio, variance=variance, step=step)

    @np.errstate(all="ignore")
    def limits(self, alpha: float) -> tuple[Array, Array]:
        """The interval at level 1 − alpha. With too few rows, it is the measure's whole range."""
        value, z = self.ratio, -float(ndtri(alpha / 2))
        df = np.where(self.units > 1 + 1e-9, self.units - 1, np.nan)
        t = -stdtrit(np.maximum(df, 1.0), alpha / 2) * np.sqrt(self.units / df)
        if self.scale in ("share", "count"):
            limits = self._wilson if self.scale == "share" else self._poisson
            low, high = limits(t if self.clustered else z)
        else:
            half = np.hypot(t * np.sqrt(self.variance), z * z * self.step * 0.5)
            low, high = self._transformed(half)
        least = -np.inf if self.scale == "mean" else 0.0
        most = 1.0 if self.scale in ("share", "probability") else np.inf
        low, high = np.minimum(np.fmax(low, least), value), np.maximum(np.fmin(high, most), value)
        return (np.sqrt(low), np.sqrt(high)) if self.scale == "root" else (low, high)

    def _transformed(self, half: Array) -> tuple[Array, Array]:
        """The ratio ± half, carried to the log or the logit and back, which follows the skew."""
        value, bounded = self.ratio, self.scale == "probability"
        if self.scale == "mean":
            return value - half, value + half
        room = value * (1 - value) if bounded else value
        forth, back = (logit, expit) if bounded else (np.log, np.exp)
        low, high = (back(forth(value) + sign * half / room) for sign in (-1, 1))
        # Squared errors have so long a tail that a sample which looks precise often lacks it.
        tail = np.exp(2 * np.fmin(half / room, 1.0) ** 2) if self.scale == "root" else 1.0
        # Close to an end of the range the transform would stretch a short interval across it all.
        return np.fmax(low, value - 2 * half), tail * np.fmin(high, value + 2 * half)

    @property
    def trials(self) -> Array:
        """For a share, the number of equal, independent rows that would have its variance."""
        spread = self.ratio * (1 - self.ratio)
        with np.errstate(all="ignore"):
            return np.where(spread > 1e-14, np.fmin(spread / self.variance, self.n), self.units)

    def _wilson(self, z: Array | float) -> tuple[Array, Array]:
        p, n = self.ratio, self.trials
        centre, half = p + z * z / (2 * n), z * np.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
        return (centre - half) / (1 + z * z / n), (centre + half) / (1 + z * z / n)

    def _poisson(self, z: Array | float) -> tuple[Array, Array]:
        """The score interval of a count whose variance is φ times its mean, at least Poisson's."""
        rate = self.ratio
        phi = np.fmax(np.where(rate > 0, self.variance / rate, 0.0), self.step)
        centre, half = rate + z * z * phi / 2, z * np.sqrt(phi * rate + (z * phi) ** 2 / 4)
        return centre - half, centre + half


def members(codes: Indices, weights: Array, size: int) -> sp.csc_array:
    """The matrix (groups, rows) that holds each row's weight in every group that it is in."""
    n, each = codes.shape
    starts = np.arange(0, n * each + 1, each)
    return sp.csc_array((np.repeat(weights, each), codes.ravel(), starts), (size, n))


def whole_weights(block: Block, layout: Layout) -> Array:
    """Each row's weight, or where a person has several rows, the person's."""
    response = layout.response
    if isinstance(response, Survival) and response.names:
        return response.case_weights(block.y, block.weights)
    return block.weights


class GroupSums:
    """Sums one block's terms in each group. A unit is a row, or a cluster's rows in one group."""

    def __init__(self, block: Block, codes: Indices, size: int, layout: Layout) -> None:
        weights = block.weights
        squares = weights if layout.frequency else weights * whole_weights(block, layout)
        self.by_weight, self.by_square = (members(codes, w, size) for w in (weights, squares))
        self.to_units, self.over_units = None, self.by_square
        if block.groups is not None:
            cluster = np.unique(block.groups, return_inverse=True)[1]
            found, unit = np.unique(cluster[:, None] * size + codes, return_inverse=True)
            self.to_units = members(unit.reshape(codes.shape), weights, len(found))
            self.over_units = members(found[:, None] % size, np.ones(len(found)), size)
        self.ones = np.ones((len(block), 1))
        self.unit_ones = self.units(self.ones)
        self.sizes = self.by_weight @ self.ones, self.by_square @ self.ones

    def units(self, values: Array) -> Array:
        """The total of some values in each unit."""
        return values if self.to_units is None else self.to_units @ values

    def products(self, first: Term, second: Term) -> list[Array]:
        """The units' Σaa', Σab', Σba' and Σbb'."""
        left, right = (
            (self.units(term.a), self.unit_ones if term.b is None else self.units(term.b))
            for term in (first, second)
        )
        return [self.over_units @ (u * v) for u in left for v in right]

    def totals(self, term: Term) -> Array:
        """Σwa and Σwb, then Σw and Σw² of the rows that count."""
        total, sizes = self.sizes[0] if term.b is None else self.by_weight @ term.b, self.sizes
        if term.b is not None and term.scale == "share":  # b says which rows count
            sizes = total, self.by_square @ term.b
        return np.stack(np.broadcast_arrays(self.by_weight @ term.a, total, *sizes))

    def __call__(self, term: Term, partner: Term) -> Array:
        """The ``totals``, then the products with itself and with its partner."""
        own = self.products(term, term)
        paired = own if partner is term else self.products(term, partner)
        return np.stack(np.broadcast_arrays(*self.totals(term), *own, *paired))


def estimate(
    rows: Rows,
    codes: Callable[[Block], Indices],
    size: int,
    terms: Callable[[Block], Mapping[Key, Term]],
    partner: Callable[[Key], Key] = lambda key: key,
) -> dict[Key, list[GroupEstimate]]:
    """Each term's estimate in each of ``size`` groups, in a list with one for each of its columns.

    The variance of θ = Σwa / Σwb is Σ_units (Σ w(a − θb))² / (Σwb)², and its covariance with its
    ``partner`` is alike. A row of frequency weight w is w units. No cluster may be split between
    blocks.
    """
    layout, clustered = rows.layout, rows.layout.has_groups
    example = terms(next(iter(rows.each(lambda block: block.take(slice(1))))))
    partners = {key: partner(key) if partner(key) in example else key for key in example}
    # Sums of squares about one of the values keep their digits when the values sit far from 0.
    origins = {key: t.a[0] * (t.scale == "mean" and t.b is None) for key, t in example.items()}

    def of_block(block: Block) -> tuple[Array, ...]:
        add = GroupSums(block, codes(block), size, layout)
        found = {key: replace(t, a=t.a - origins[key]) for key, t in terms(block).items()}
        return tuple(add(term, found[partners[key]]) for key, term in found.items())

    sums, found = dict(zip(example, rows.sum(of_block), strict=True)), {}
    for key, term in example.items():
        columns = (np.moveaxis(sums[name], 2, 0) for name in (key, partners[key]))
        each = zip(*columns, origins[key], strict=True)
        found[key] = [_from_sums(term, own, other, at, clustered) for own, other, at in each]
    return found


@np.errstate(all="ignore")
def _from_sums(term: Term, sums: Array, partner: Array, at: Any, clustered: bool) -> GroupEstimate:
    a, b, weight, square = sums[:4]
    ratio = np.where(b > 0, a / b, np.nan)

    def covariance(products: Array, other: Array) -> Array:
        (ac, ad, bc, bd), theirs = products, other[0] / other[1]
        return (ac - theirs * ad - ratio * bc + ratio * theirs * bd) / (b * other[1])

    return GroupEstimate(
        scale=term.scale,
        ratio=ratio + at,
        variance=np.maximum(covariance(sums[4:8], sums), 0.0),
        covariance=covariance(sums[8:], partner),
        n=np.where(b > 0, weight**2 / square, 0.0),
        units=b**2 / sums[7],
        step=(1.0 if term.scale == "count" else term.jump) * square / weight / b,
        clustered=clustered,
    )
