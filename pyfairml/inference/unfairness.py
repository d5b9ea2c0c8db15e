"""Intervals for the unfairness that a fitted model has in the population."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chndtr, chndtrinc, chndtrix, ndtr, ndtri, stdtrit

from pyfairml.core.errors import InputError, UnavailableError
from pyfairml.core.records import Record
from pyfairml.core.types import Array
from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.inference.meat import mean_covariance
from pyfairml.inference.resample import numbered, resample
from pyfairml.rows.rows import Rows

_RESAMPLES = 399
# Past this noncentrality the root of a χ² variable is normal to well within its use here.
_NORMAL = 1e4


@dataclass(frozen=True, eq=False, kw_only=True)
class UnfairnessError:
    """How far the unfairness on some rows may be from that in the population.

    Attributes:
        value: The unfairness on the rows.
        variance: The variance of its first-order error.
        bias: For a value ‖v‖², the trace of the covariance V of v.
        bias_variance: 2 tr V², the variance of the second-order error.
        squared: Whether the value is a square.
        whole: For a ratio, the covariance of the first-order error with the relative error of the
            denominator, and the variance of the latter.
        optimism: For a ratio, how much fitting added to its numerator and to its denominator, each
            over the denominator. For a cross-fitted square, the first is what the folds' smaller
            samples added, which only the lower limit takes off.
        held_out: Whether the rows are other than those that the model was fitted to.
        cross_fitted: Whether the value is that of each training row's prediction by a model that
            was fitted without it.
        df: The degrees of freedom of the variance.
        draws: The values on resampled rows, which are used instead where there is no derivative.
    """

    value: float
    variance: float = 0.0
    bias: float = 0.0
    bias_variance: float = 0.0
    squared: bool = True
    whole: tuple[float, float] = (0.0, 0.0)
    optimism: tuple[float, float] = (0.0, 0.0)
    held_out: bool = False
    cross_fitted: bool = False
    df: float = np.inf
    draws: Array | None = None

    def limit(self, level: float) -> float:
        """The number that the population's value is below, with confidence ``level``."""
        if self.draws is not None:
            return float(np.quantile(self.draws, level))
        z = float(ndtri(level) if np.isinf(self.df) else stdtrit(self.df, level))
        value = self.value
        if not self.squared:
            return self._ratio_limit(z)
        value = max(value - self.optimism[0] * (z < 0), 0.0)
        if self.variance + self.bias_variance <= 0 or value + self.bias <= 0:
            return value
        # ‖v + error‖² is taken as scale · χ²(df, value / scale), with its mean and variance.
        scale = (self.variance + self.bias_variance) / (4 * value + 2 * self.bias)
        df, centre = self.bias / scale, value / scale
        # A cross-fitted value lies between the two kinds, so each limit is the further one.
        held_out = self.held_out or (self.cross_fitted and z < 0)
        if df == 0 or centre + df > _NORMAL:
            shift = -self.bias if held_out else self.bias
            return max(max(value + shift, 0.0) ** 0.5 + z * scale**0.5, 0.0) ** 2
        level = float(ndtr(z))
        if not held_out:
            # Fitting fixed v on these rows, so the population's is the one that has the error.
            return scale * float(chndtrix(level, df, centre))
        least = 0.0 if level < 0.5 else scale * z**2
        if chndtr(centre, df, 0.0) <= 1 - level:
            return least
        return max(scale * float(chndtrinc(centre, df, 1 - level)), least)

    def _ratio_limit(self, z: float) -> float:
        """Fieller's limit: the u at which part − u · whole is z standard errors below 0."""
        if self.variance == 0:
            return self.value
        (cross, variance), whole = self.whole, 1 - self.optimism[1]
        if whole <= abs(z) * variance**0.5:
            return float(np.copysign(np.inf, z))
        # With u = value + x, that is (excess − x · whole)² = z² (Var − 2x · cross + x² · variance).
        # Overfitting the rest of the model raises the part in the population, and can cancel its
        # optimism, so an upper limit takes no credit for that.
        excess = self.value * self.optimism[1] - self.optimism[0] * (z < 0)
        a, b = whole**2 - z**2 * variance, excess * whole - z**2 * cross
        root = max(b**2 - a * (excess**2 - z**2 * self.variance), 0.0) ** 0.5
        return float(self.value + (b + np.sign(z) * root) / a)


UNFAIRNESS_ERROR = Record(
    UnfairnessError,
    "value variance bias bias_variance squared whole optimism held_out cross_fitted df draws",
)


def unfairness_error(
    estimator: Estimator, fit: Fit, rows: Rows, held_out: bool = False
) -> UnfairnessError:
    """The sampling error of a fixed model's unfairness on these rows."""
    cov_type, crossed = estimator.cov_type, None
    if not held_out:
        estimator, fit, rows = estimator.as_fitted(fit, rows)
        crossed = estimator.cross_fitted(fit, rows)
    influence = crossed or estimator.unfairness_influence(fit, rows)
    if influence is None:
        value = estimator.unfairness(fit, rows).value
        return UnfairnessError(value=value, draws=_resampled(estimator, fit, rows))
    meat = mean_covariance(influence.rows, influence.terms, cov_type=cov_type)
    found = UnfairnessError(value=influence.value, cross_fitted=crossed is not None)
    if influence.draws is not None:
        return replace(found, draws=influence.draws(meat.cov, held_out))
    found = replace(found, variance=max(float(meat.cov[0, 0]), 0.0), df=meat.n_units - 1)
    if influence.gains is not None:
        # Only a gain's linear term has an error. Coefficients that were fitted in k directions
        # follow it, which adds (k − 1) Var(gain) over that term to the gain, and no more than it.
        cov, slopes, (own, others) = meat.cov[:2, :2], np.maximum(meat.mean[2:], 0), influence.gains
        added = [(own - 1) * ([1, found.value] @ cov @ [1, found.value]), others * cov[1, 1]]
        part, rest = np.minimum(added / np.maximum(slopes, 1e-300), slopes).tolist()
        optimism = (0.0, 0.0) if held_out else (part, part + rest)
        whole = float(cov[0, 1]), max(float(cov[1, 1]), 0.0)
        return replace(found, squared=False, whole=whole, optimism=optimism)
    second = meat.cov[1:, 1:]
    return replace(
        found,
        bias=float(np.trace(second)),
        bias_variance=2 * float(np.sum(second**2)),
        squared=influence.squared,
        # Overfitting goes as 1 / n, so a fifth of it is due to fitting on four folds of five.
        optimism=(max(found.value - fit.fairness.value, 0.0) / 5 if crossed else 0.0, 0.0),
        held_out=held_out,
    )


def _resampled(estimator: Estimator, fit: Fit, rows: Rows) -> Array:
    """The fixed model's unfairness on seeded resamples of the rows, or of their clusters."""
    rows = numbered(rows)[0]
    # A user's function may ignore weights, so a row that is drawn twice must occur twice.
    resamples = (resample(rows, 0, i, copies=True) for i in range(_RESAMPLES))
    try:
        return np.array([estimator.unfairness(fit, drawn).value for drawn in resamples])
    except InputError as error:
        raise UnavailableError(
            "This unfairness has no interval: it cannot be measured on some resamples of the rows, "
            "as happens when a small group is missing from one. Merge rare levels, or use a "
            f"built-in definition. In that resample: {error}"
        ) from error
