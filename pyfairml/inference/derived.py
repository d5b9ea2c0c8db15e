"""Errors, intervals and tests of linear functions of a fit's coefficients."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, fdtrc

from pyfairml.core.errors import Note
from pyfairml.core.types import Array, Mask
from pyfairml.inference.contrasts import Hypothesis
from pyfairml.inference.uncertainty import Uncertainty, critical_value

# An eigenvalue of a correlation matrix below this is rounding error.
_SINGULAR = 1e-10
# A smaller p-value cannot be turned back into its statistic.
_LEAST_P = 1e-100


def resolution_notes(source: Uncertainty, alpha: float) -> list[Note]:
    """A warning if a bootstrap has too few replicates for percentile limits at this level."""
    needed = int(np.ceil(2 / alpha - 1e-9)) - 1
    if source.raw_draws is None or len(source.raw_draws) >= needed:
        return []
    if np.isnan(source.raw_draws).all():
        return []
    text = (
        f"{len(source.raw_draws):,} bootstrap replicates are too few for {100 * (1 - alpha):g}% "
        f"intervals, which are therefore too narrow."
    )
    return [Note(text, advice=f"Use n={needed} at the very least.")]


def columns(found: Uncertainty, alpha: float) -> dict[str, Array]:
    """The usual columns of a table of estimates."""
    errors, limits = found.errors, found.conf_int(alpha)
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "estimate": found.params.copy(),
            "std_error": errors,
            "statistic": found.params / errors,
            "p_value": found.pvalues(),
            "conf_low": limits[:, 0],
            "conf_high": limits[:, 1],
        }


def _derived(source: Uncertainty, values: Array, cov: Array, draws: Array | None) -> Uncertainty:
    absent = np.isnan(values) | ~(np.diag(cov) > 0)
    cov[absent] = cov[:, absent] = np.nan
    return replace(
        source,
        params=values,
        cov=cov,
        draws=draws,
        raw_cov=np.zeros((0, 0)),
        raw_draws=None,
        null_cov=None,
        regions=None,
        notes=(),
    )


def of_raw(source: Uncertainty, values: Array, gradient: Array) -> Uncertainty:
    """The uncertainty of values whose error is ``gradient`` @ that of the raw coefficients."""
    draws = None if source.raw_draws is None else values + source.raw_draws @ gradient.T
    return _derived(source, values, gradient @ source.raw_cov @ gradient.T, draws)


def of_params(source: Uncertainty, matrix: Array) -> Uncertainty:
    """The uncertainty of ``matrix`` @ the coefficients; NaN where one of them has no error."""
    used = matrix != 0
    values = np.where(used @ np.isnan(source.params), np.nan, matrix @ np.nan_to_num(source.params))
    cov = matrix @ np.nan_to_num(source.cov) @ matrix.T
    unknown = used @ np.isnan(source.errors)
    cov[unknown, unknown] = np.nan
    draws = None
    if source.draws is not None:
        with np.errstate(invalid="ignore"):  # ∞ − ∞ says nothing, and is skipped as NaN
            parts = [source.draws[:, at] @ row[at] for row, at in zip(matrix, used, strict=True)]
        draws = np.column_stack(parts)
    return _derived(source, values, cov, draws)


@dataclass(frozen=True, eq=False)
class Contrasts:
    """Tests of a hypothesis Rb = q about the flattened coefficients b.

    Attributes:
        sensitive: Which coefficients belong to sensitive columns. A hypothesis that they are 0, or
            equal, needs ``null_cov``: where it is true the bound fixes their length whatever the
            noise, so their own covariance would make noise look significant.
    """

    source: Uncertainty
    hypothesis: Hypothesis
    sensitive: Mask

    def _null_cov(self) -> tuple[Mask, Array]:
        """Which equations need ``null_cov``, and the covariance of Rb that it gives."""
        matrix, null_cov = self.hypothesis.matrix, self.source.null_cov
        if null_cov is None:
            return np.zeros(len(matrix), dtype=bool), np.zeros((len(matrix),) * 2)
        needs = ~matrix[:, ~self.sensitive].any(axis=1) & (self.hypothesis.values == 0)
        return needs, matrix[:, self.sensitive] @ null_cov @ matrix[:, self.sensitive].T

    def each(self, alpha: float) -> dict[str, Array]:
        """``columns`` for each equation alone: the estimate of Rb, and the test that it is q."""
        matrix, values = self.hypothesis.matrix, self.hypothesis.values
        found, (needs, null_cov) = of_params(self.source, matrix), self._null_cov()
        alone = (np.count_nonzero(matrix, axis=1) == 1) & (values == 0)
        if found.draws is None:
            # With the larger variance, the interval and the test both hold, and they agree.
            at = np.flatnonzero(needs & ~alone)
            found.cov[at, at] = np.maximum(found.cov[at, at], null_cov[at, at])
        draws = None if found.draws is None else found.draws - values
        table = columns(replace(found, params=found.params - values, draws=draws), alpha)
        table["estimate"] = found.params
        table["conf_low"], table["conf_high"] = found.conf_int(alpha).T
        if alone.any():
            at = np.nonzero(matrix[alone])[1]
            limits = self.source.conf_int(alpha)[at] * matrix[alone].sum(axis=1)[:, None]
            table["conf_low"][alone], table["conf_high"][alone] = np.sort(limits, axis=1).T
            table["p_value"][alone] = self.source.pvalues()[at]
        return table

    def joint(self, use_f: bool) -> tuple[float, float, int]:
        """Wald's χ², or F = χ² / rank, with its p-value and the number of distinct equations.

        Both are NaN if a coefficient has no error, or if Rb − q lies in a direction that has no
        variance, as with fewer clusters than equations.
        """
        found, (needs, null_cov) = of_params(self.source, self.hypothesis.matrix), self._null_cov()
        if np.isnan(found.errors).any():
            return np.nan, np.nan, len(needs)
        cov = null_cov if needs.all() and (np.diag(null_cov) > 0).all() else found.cov
        scale = np.sqrt(np.diag(cov))
        spread, directions = np.linalg.eigh(cov / np.outer(scale, scale))
        gap = directions.T @ ((found.params - self.hypothesis.values) / scale)
        seen = spread > _SINGULAR
        rank = int(seen.sum())
        if np.abs(gap[~seen]).max(initial=0.0) > 1e-4 * (1 + np.abs(gap).max()):
            return np.nan, np.nan, len(needs)
        chi2, df = float(np.sum(gap[seen] ** 2 / spread[seen])), self.source.df
        if rank == 1:
            # One equation has one answer, whichever test asks.
            first = self.each(0.05)
            chi2, p = float(first["statistic"][0]) ** 2, first["p_value"][0]
            if found.draws is not None:
                return chi2, float(p), rank
            if p > _LEAST_P:
                chi2 = critical_value(p, df) ** 2
        p = fdtrc(rank, df, chi2 / rank) if use_f and np.isfinite(df) else chdtrc(rank, chi2)
        return chi2 / rank if use_f else chi2, float(p), rank
