"""The percentile bootstrap of the whole fit: first stage, penalty and all."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyfairml.core.errors import Note, UnavailableError, announce, listing
from pyfairml.core.linalg import cholesky, regression, solve_factored
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array, Indices, Mask
from pyfairml.inference.confidence import Confident
from pyfairml.inference.estimator import Estimator, Fit, LinearFit
from pyfairml.inference.meat import FEW_CLUSTERS
from pyfairml.inference.resample import Failure, Resampler, refit
from pyfairml.inference.sandwich import null_covariance
from pyfairml.inference.uncertainty import Uncertainty
from pyfairml.rows.block import Block
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows

DEFAULT_REPLICATES = 999
# A level that one row alone has is missing from 37% of samples; one that two have, from 14%.
_MOST_MISSING = 0.25
# Losing a share of the replicates above this can move a 95% limit, and so is worth a warning.
_NOTABLE = 0.01
_PATIENCE_SECONDS = 20
_PROJECTED_ROWS = 5000


def default_bootstrap(estimator: Estimator, fit: Fit, rows: Rows) -> Uncertainty:
    """The bootstrap that stands in for the sandwich. If it will be slow, it says so first."""
    if not rows.in_memory:
        raise UnavailableError(
            "This model has no derivative, so its standard errors take the bootstrap, which cannot "
            "resample partitioned rows. Use summary(inference=False), a smooth definition such "
            "as 'eo-conditional', or a sample of the rows in memory."
        )

    def forecast(seconds: float) -> None:
        if seconds > _PATIENCE_SECONDS:
            wait = f"{seconds / 60:.0f} minutes" if seconds > 120 else f"{seconds:.0f} seconds"
            text = (
                f"This model has no derivative, so its standard errors take {DEFAULT_REPLICATES} "
                f"bootstrap fits: about {wait}. To do without them, interrupt and use "
                "summary(inference=False). To get them sooner, use "
                "bootstrap(n=199, n_jobs=-1).summary()."
            )
            announce([Note(text)])

    return bootstrap(estimator, fit, rows, forecast=forecast)


def bootstrap(
    estimator: Estimator,
    fit: Fit,
    rows: Rows,
    n: int = DEFAULT_REPLICATES,
    seed: int = 0,
    n_jobs: int | None = None,
    forecast: Callable[[float], None] | None = None,
) -> Uncertainty:
    """Refit to n resamples of the observations, or of the clusters."""
    resampler = Resampler.of(rows, seed, _needs_copies(estimator))
    whole = resampler.rows.to_arrays()
    linear = isinstance(fit, LinearFit)
    params = fit.coefficients().values.ravel() if linear else np.zeros(0)
    first = whole.take(slice(1))
    size = (1 + fit.features(first).width) * fit.link(first).shape[1]
    require_memory(
        8.0 * size * (6 * n + 2 * size),
        f"{n:,} bootstrap replicates of {size:,} coefficients",
        "Use fewer replicates.",
    )
    measure: Any = _Coefficients(fit) if isinstance(fit, LinearFit) else _Function.of(fit, whole)
    results = refit(estimator.settled(fit), fit, resampler, measure, n, n_jobs, forecast)
    fitted = [result for result in results if not isinstance(result, Failure)]
    notes = _failure_notes(results)
    units = "" if resampler.n_clusters is None else f" of {resampler.n_clusters:,} clusters"
    if (resampler.n_clusters or FEW_CLUSTERS) < FEW_CLUSTERS:
        text = f"With only {resampler.n_clusters} clusters, the intervals tend to be too narrow."
        notes.append(Note(text))
    if 2 * len(fitted) < n:
        draws, raw_draws = np.full((2, len(params)), np.nan), np.full((2, size), np.nan)
    else:
        draws = np.array([replicate[0] for replicate in fitted])
        raw_draws = measure.errors(np.array([replicate[1] for replicate in fitted]))
        if isinstance(fit, LinearFit):
            notes += _screen(draws, fit, ("Intercept", *rows.layout.names))
    cov = _covariance(draws)
    null_cov = null_covariance(estimator, fit, rows) if linear and 2 * len(fitted) >= n else None
    return Uncertainty(
        method="bootstrap",
        description=f"bootstrap, {len(fitted):,} resamples{units}, seed {seed}",
        df=np.inf,
        params=params,
        cov=cov,
        raw_cov=np.atleast_2d(np.cov(raw_draws, rowvar=False)),
        null_cov=null_cov,
        draws=draws,
        raw_draws=raw_draws,
        notes=tuple(notes),
    )


def _needs_copies(estimator: Estimator) -> bool:
    """Whether a row that is drawn twice must occur twice; else it gets weight 2, which is quicker.

    A user's function may ignore weights, and ``confidence`` would read them as sampling weights.
    """

    def has_function(value: Any) -> bool:
        if isinstance(value, tuple):
            return any(map(has_function, value))
        return callable(value) and not type(value).__module__.startswith("pyfairml.")

    return isinstance(estimator, Confident) or has_function(tuple(vars(estimator).values()))


@dataclass(frozen=True, eq=False)
class _Coefficients:
    """Measures a replicate of a linear fit: its coefficients, and the error of its raw ones.

    A coefficient that the resample does not determine is NaN, and one that diverges is infinite.
    """

    original: LinearFit

    def __call__(self, fit: LinearFit, rows: Rows) -> tuple[Array, Array]:
        start, at = self.original, self.original.params.at
        values, error = fit.params.values.copy(), fit.linear.coefs - start.linear.coefs
        error[0] += (start.linear.centre - fit.linear.centre) @ fit.linear.coefs[1:]
        diverged = np.isin(at - 1, getattr(fit, "separated", ()))
        values[diverged] = np.copysign(np.inf, values[diverged])
        kept = ~np.isnan(values[:, 0])
        lost = ~kept & ~np.isnan(start.params.values[:, 0])
        if lost.any():
            free, touched = self._undetermined(rows, at[lost] - 1, at[kept & (at > 0)] - 1)
            values[touched[at]] = np.nan
            # Along these directions the resample says nothing, so the estimate stays as it was.
            error -= free @ np.linalg.lstsq(free[1:], error[1:])[0]
        return values.ravel(), error.ravel()

    def _undetermined(self, rows: Rows, lost: Indices, kept: Indices) -> tuple[Array, Mask]:
        """The changes of the raw coefficients that move no row's η, and the terms in them.

        When a baseline level vanishes, the fit drops another level in its place, and every
        coefficient of that factor changes its meaning. These directions find them all.
        """
        found = moments(rows, lambda block: np.zeros((len(block), 1)))
        mean, sd = found.mean[:-1], np.sqrt(found.variance[:-1])
        slopes = np.zeros((len(mean), len(lost)))
        slopes[lost, np.arange(len(lost))] = 1.0
        slopes[kept] = -regression(found.cov[np.ix_(kept, kept)], found.cov[np.ix_(kept, lost)])
        noise = 1e-6 * sd[lost] + 1e-12 * np.maximum(np.abs(mean[lost]), 1.0)
        touched = np.append(
            (np.abs(mean @ slopes) > noise).any(),
            (np.abs(slopes) * sd[:, None] > noise).any(axis=1),
        )
        touched[1 + lost] = True
        return np.vstack([(self.original.linear.centre - mean) @ slopes, slopes]), touched

    def errors(self, measured: Array) -> Array:
        return measured


@dataclass(frozen=True, eq=False)
class _Function:
    """Measures a replicate of a kernel fit, which has features of its own, by its predictions.

    Least squares then expresses their errors in the features of the original fit.
    """

    original: Fit
    block: Block

    @classmethod
    def of(cls, fit: Fit, whole: Block) -> "_Function":
        most = max(_PROJECTED_ROWS, 2 * fit.features(whole.take(slice(1))).width)
        chosen = np.random.default_rng(0).permutation(len(whole))[:most]
        return cls(fit, whole.take(np.sort(chosen)))

    def __call__(self, fit: Fit, rows: Rows) -> tuple[Array, Array]:
        return np.zeros(0), fit.link(self.block)

    def errors(self, measured: Array) -> Array:
        features, count = self.original.features(self.block), len(measured)
        centre = np.zeros(features.width)
        gram = features.gram(None, centre)
        gram[np.diag_indices(len(gram))] += 1e-11 * np.trace(gram)
        errors = np.hstack(list(measured - self.original.link(self.block)))
        coefs = solve_factored(cholesky(gram), features.sums(errors, centre))
        return coefs.reshape(len(gram), count, -1).transpose(1, 0, 2).reshape(count, -1)


def _failure_notes(results: Sequence[Any]) -> list[Note]:
    reasons = Counter(result.reason for result in results if isinstance(result, Failure))
    failed, n = reasons.total(), len(results)
    if not failed:
        return []
    causes = "; ".join(f"in {count:,}, {reason}" for reason, count in reasons.most_common())
    outcome = "They are left out, so the intervals may be too narrow."
    if 2 * failed > n:
        outcome = "Too few are left for any standard error. Use a larger r, or more rows."
    text = f"{failed:,} of {n:,} bootstrap replicates failed: {causes}. {outcome}"
    return [Note(text, warn=failed > _NOTABLE * n)]


def _screen(draws: Array, fit: LinearFit, names: Sequence[str]) -> list[Note]:
    """Blank out, in place, the coefficients that the replicates cannot judge, and say which."""
    at, n = fit.params.at, len(draws)
    by_term = draws.reshape(n, len(at), -1)
    judged = ~np.isnan(fit.params.values[:, 0]) & ~np.isin(at - 1, getattr(fit, "separated", ()))
    fixed = ~fit.params.values.any(axis=1) & ~np.nan_to_num(by_term).any(axis=(0, 2))
    judged &= ~fixed
    missing, infinite = np.isnan(by_term[:, :, 0]) & judged, np.isinf(by_term[:, :, 0]) & judged
    too_rare = missing.mean(axis=0) > _MOST_MISSING
    by_term[:, ~judged | too_rare] = np.nan

    def note(affected: Mask, cause: str, outcome: str) -> list[Note]:
        counts = affected.sum(axis=0)
        worst = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        text = (
            f"In {affected.any(axis=1).sum():,} of {n:,} bootstrap replicates, {cause} "
            f"{listing(names[j] for j in at[worst])}. {outcome}"
        )
        return [Note(text, warn=counts.max() > _NOTABLE * n)] if counts.any() else []

    vanished = "a rare level or value was absent, which left no estimate of"
    return [
        *note(missing & ~too_rare, vanished, "Their errors come from the other replicates."),
        *note(
            missing & too_rare,
            vanished,
            "These rest on about one row or cluster and get no error, and intervals for "
            "predictions at such a level are too narrow. Merge rare levels.",
        ),
        *note(
            infinite & ~too_rare,
            "separation sent to infinity the coefficient of",
            "Intervals and p-values count those as infinite; standard errors leave them out, and "
            "so are too small. Merge rare levels.",
        ),
    ]


def _covariance(draws: Array) -> Array:
    """The covariance, in which each variance is that of a coefficient's finite replicates."""
    finite = np.isfinite(draws)
    count = np.where(finite.sum(axis=0) > 1, finite.sum(axis=0), np.nan)
    mean = np.where(finite, draws, 0.0).sum(axis=0) / count
    scaled = np.where(finite, draws - mean, 0.0) / np.sqrt(count - 1)
    return scaled.T @ scaled
