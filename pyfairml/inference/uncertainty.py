"""The sampling error of a fit, as frozen numbers."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from pyfairml.core.errors import Note
from pyfairml.core.types import Array
from pyfairml.inference.kink import KinkRegions


def critical_value(alpha: float, df: float) -> float:
    """The z with P(|T| > z) = alpha, for Student's T; the normal if ``df`` is infinite."""
    return -float(ndtri(alpha / 2) if np.isinf(df) else stdtrit(df, alpha / 2))


def two_sided(statistic: Array, df: float) -> Array:
    """P(|T| > |statistic|)."""
    return 2 * (ndtr(-np.abs(statistic)) if np.isinf(df) else stdtr(df, -np.abs(statistic)))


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

    def critical(self, alpha: float) -> float:
        """The multiple of a standard error that gives a two-sided Wald interval."""
        return critical_value(alpha, self.df)

    def conf_int(self, alpha: float) -> Array:
        """Intervals at level 1 − alpha, (PK, 2). One excludes 0 when its p-value is below alpha."""
        z, errors = self.critical(alpha), self.errors
        found = self.params[:, None] + np.outer(errors, [-z, z])
        if self.draws is not None:
            # The order statistics at which the p-value of ``pvalues`` crosses alpha.
            ordered, count = np.sort(self.draws, axis=0), (~np.isnan(self.draws)).sum(axis=0)
            rank = np.maximum(np.ceil(alpha / 2 * (count + 1) - 1e-9).astype(int) - 2, 0)
            ranks = np.stack([rank, np.maximum(count - 1 - rank, 0)])
            found = np.take_along_axis(ordered, ranks, axis=0).T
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
