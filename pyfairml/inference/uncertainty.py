"""The sampling error of a fit as frozen numbers, and the intervals and p-values that follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from pyfairml.core.errors import Note
from pyfairml.core.linalg import share
from pyfairml.core.records import NOTES, Record
from pyfairml.core.types import Array, Indices, Mask


def critical_value(alpha: float, df: float) -> float:
    """The z with P(|T| > z) = alpha, for Student's T; the normal if ``df`` is infinite."""
    return -float(ndtri(alpha / 2) if np.isinf(df) else stdtrit(df, alpha / 2))


def two_sided(statistic: Array, df: float) -> Array:
    """P(|T| > |statistic|)."""
    return 2 * (ndtr(-np.abs(statistic)) if np.isinf(df) else stdtr(df, -np.abs(statistic)))


def percentiles(draws: Array, alpha: float) -> Array:
    """Limits (2, m): the order statistics of draws (B, m) at which their p-value crosses alpha."""
    count = np.count_nonzero(~np.isnan(draws), axis=0)
    rank = np.maximum(np.ceil(alpha / 2 * (count + 1) - 1e-9).astype(int) - 2, 0)
    ranks = np.stack([rank, np.maximum(count - 1 - rank, 0)])
    return np.take_along_axis(np.sort(draws, axis=0), ranks, axis=0)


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

    def widened(self, errors: Array, params: Array) -> "KinkRegions":
        """With further errors of the coefficients.

        Where the bound sets their size, an error δ is one of scale, which does not carry θ to 0: it
        counts as θδ / (θ + δ), but as at least δ / 2, so that a 95% interval reaches θ ± δ.
        """
        errors, size = errors[self.at], np.abs(params[self.at])
        if self.reach is not None:
            errors = errors * np.maximum(share(size, size + errors), 0.5)
        return replace(self, spread=np.hypot(self.spread, errors), reach=None)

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


@dataclass(frozen=True)
class Resampling:
    """The arguments that repeat a bootstrap.

    Attributes:
        n: The number of replicates that were asked for, those that failed included.
        seed: The seed.
        own_groups: Whether it was given clusters in place of any that the model was fitted with.
    """

    n: int
    seed: int
    own_groups: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Uncertainty:
    """Covariances, intervals and p-values. Coefficients (P, K) are flattened row by row.

    Attributes:
        method: One of ``COV_TYPES``, or ``"bootstrap"``.
        n_clusters: The number of clusters, if the errors are clustered.
        resampling: How a bootstrap was drawn.
        df: The degrees of freedom of the reference t distribution; ∞ for the normal.
        params: The flattened ``Fit.coefficients()``, (PK,); empty if the model has none.
        cov: Their covariance. It is NaN for a coefficient that is fixed, dropped or separated.
        raw_cov: The covariance of the coefficients of ``Fit.features``, (DK, DK), first stage
            included. It has no NaN: a dropped column's entries are 0.
        null_cov: The covariance for a Wald test that sensitive coefficients are 0, (qK, qK): that
            at a fixed penalty. ``None`` if ``cov`` serves.
        regions: Gives the intervals and p-values of the coefficients that have a kink.
        draws: Replicates of ``params``, (B, PK). If given, intervals are their percentiles.
        raw_draws: Each replicate's coefficients of ``Fit.features``, less the fit's own, (B, DK).
        notes: What to know when reading these numbers.
    """

    method: str
    n_clusters: int | None = None
    resampling: Resampling | None = None
    df: float
    params: Array
    cov: Array
    raw_cov: Array
    null_cov: Array | None = None
    regions: KinkRegions | None = None
    draws: Array | None = None
    raw_draws: Array | None = None
    notes: tuple[Note, ...] = ()

    @property
    def description(self) -> str:
        """The method in a few words."""
        clusters = f"{self.n_clusters or 0:,} clusters"
        if self.resampling is not None:
            draws = self.raw_draws
            count = int(self.df) + 1 if draws is None else np.count_nonzero(~np.isnan(draws[:, 0]))
            units = f" of {clusters}" if self.n_clusters else ""
            return f"bootstrap, {count:,} resamples{units}, seed {self.resampling.seed}"
        name = {"jackknife": "jackknife", "cluster": "sandwich"}.get(self.method)
        name = name or f"sandwich ({self.method})"
        return f"{name}, {clusters}" if self.n_clusters else name

    @property
    def errors(self) -> Array:
        """The standard errors, (PK,)."""
        return np.sqrt(np.maximum(np.diag(self.cov), 0.0))

    def conf_int(self, alpha: float) -> Array:
        """Intervals at level 1 − alpha, (PK, 2). One excludes 0 when its p-value is below alpha."""
        z, errors = critical_value(alpha, self.df), self.errors
        found = self.params[:, None] + np.outer(errors, [-z, z])
        if self.draws is not None:
            found = percentiles(self.draws, alpha).T
        elif self.regions is not None:
            found[self.regions.at] = self.regions.limits(z)
        return np.where(np.isnan(errors)[:, None], np.nan, found)

    def pvalues(self) -> Array:
        """Two-sided p-values for a target of 0, (PK,)."""
        errors = self.errors
        if self.draws is not None:
            beyond = np.minimum((self.draws <= 0).sum(axis=0), (self.draws >= 0).sum(axis=0))
            found = np.minimum(2 * (beyond + 1) / ((~np.isnan(self.draws)).sum(axis=0) + 1), 1.0)
        else:
            with np.errstate(divide="ignore", invalid="ignore"):
                distance = self.params / errors
            if self.regions is not None:
                distance[self.regions.at] = self.regions.distance_to_zero()
            found = two_sided(distance, self.df)
        return np.where(np.isnan(errors), np.nan, found)

    def derived(self, values: Array, cov: Array, draws: Array | None) -> "Uncertainty":
        """The uncertainty, by the same method, of other values. One with no variance gets NaN."""
        absent = np.isnan(values) | ~(np.diag(cov) > 0)
        cov[absent] = cov[:, absent] = np.nan
        method = {
            name: getattr(self, name) for name in ("method", "n_clusters", "resampling", "df")
        }
        return Uncertainty(**method, params=values, cov=cov, draws=draws, raw_cov=np.zeros((0, 0)))


UNCERTAINTY = Record(
    Uncertainty,
    "method n_clusters df params cov raw_cov null_cov draws raw_draws",
    resampling=Record(Resampling, "n seed own_groups"),
    regions=Record(KinkRegions, "at low high centre slope spread reach reach_error"),
    notes=NOTES,
)


def of_raw(source: Uncertainty, values: Array, gradient: Array) -> Uncertainty:
    """The uncertainty of values whose error is ``gradient`` @ that of the raw coefficients."""
    draws = None if source.raw_draws is None else values + source.raw_draws @ gradient.T
    return source.derived(values, gradient @ source.raw_cov @ gradient.T, draws)


def columns(found: Uncertainty, alpha: float) -> dict[str, Array]:
    """The usual columns of a table of estimates."""
    errors, (low, high) = found.errors, found.conf_int(alpha).T
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "estimate": found.params.copy(),
            "std_error": errors,
            "statistic": found.params / errors,
            "p_value": found.pvalues(),
            "conf_low": low,
            "conf_high": high,
        }


def resolution_notes(source: Uncertainty, alpha: float) -> list[Note]:
    """A warning if a bootstrap has too few replicates for percentile limits at this level."""
    needed, draws = int(np.ceil(2 / alpha - 1e-9)) - 1, source.raw_draws
    if draws is None or len(draws) >= needed or np.isnan(draws).all():
        return []
    text = (
        f"{len(draws):,} bootstrap replicates are too few for {100 * (1 - alpha):g}% intervals, "
        "which are therefore too narrow."
    )
    return [Note(text, advice=f"Use n={needed} at the very least.")]
