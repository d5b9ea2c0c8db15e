"""The percentile bootstrap of the whole fit: first stage, penalty and all."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyfairml.core.errors import ConvergenceError, InfeasibleError, InputError, Note, announce
from pyfairml.core.linalg import cholesky, solve_factored
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array, Mask
from pyfairml.inference.confidence import untightened
from pyfairml.inference.estimator import Estimator, Fit, LinearFit
from pyfairml.inference.rare import estimated_columns, moved_columns, unresampled, withhold
from pyfairml.inference.resample import numbered, resample
from pyfairml.inference.sandwich import null_covariance
from pyfairml.inference.uncertainty import Resampling, Uncertainty, critical_value
from pyfairml.rows.block import Block, uniform
from pyfairml.rows.rows import Rows

DEFAULT_REPLICATES = 999
# Losing a share of the replicates above this can move a 95% limit, and so is worth a warning.
_NOTABLE = 0.01
_PATIENCE_SECONDS = 20
_PROJECTED_ROWS = 5000
# Replicates are handed to workers in batches that take about this many seconds.
_BATCH_SECONDS = 1.0
# The time of one replicate is judged from up to this many.
_TIMED = 10


def default_bootstrap(estimator: Estimator, fit: Fit, rows: Rows) -> Uncertainty:
    """The bootstrap that stands in for the sandwich. If it will be slow, it says so first."""

    n = estimator.as_fitted(fit, rows)[0].replicates or DEFAULT_REPLICATES

    def forecast(seconds: float) -> None:
        if seconds > _PATIENCE_SECONDS:
            wait = f"{seconds / 60:.0f} minutes" if seconds > 120 else f"{seconds:.0f} seconds"
            text = (
                f"This model has no derivative, so its standard errors take {n} "
                f"bootstrap fits: about {wait}. To do without them, interrupt and use "
                "summary(inference=False). To get them sooner, use "
                f"bootstrap(n={min(n, 199)}, n_jobs=-1).summary()."
            )
            announce([Note(text)])

    return bootstrap(estimator, fit, rows, Resampling(n, 0), forecast=forecast)


def bootstrap(
    estimator: Estimator,
    fit: Fit,
    rows: Rows,
    resampling: Resampling,
    n_jobs: int | None = None,
    forecast: Callable[[float], None] | None = None,
) -> Uncertainty:
    """Refit to resamples of the observations, or of the clusters.

    ``forecast`` is told, after the first few, how many seconds the rest would take one by one.
    """
    n, (rows, n_clusters) = resampling.n, numbered(rows)
    measure = _Coefficients.of(fit, rows) if isinstance(fit, LinearFit) else _Function.of(fit, rows)
    params, size = measure.params, measure.size
    require_memory(
        8.0 * size * (6 * n + 2 * size),
        f"{n:,} bootstrap replicates of {size:,} coefficients",
        "Use fewer replicates.",
    )
    job = _Job(untightened(estimator, fit).settled(fit), fit, rows, resampling.seed, measure)
    results = _run(job, n, n_jobs if rows.in_memory else None, forecast)
    fitted = [result for result in results if not isinstance(result, str)]
    draws, raw_draws = np.full((2, len(params)), np.nan), np.full((2, size), np.nan)
    if enough := 2 * len(fitted) >= n:
        draws, raw_draws = map(np.array, zip(*fitted, strict=True))
        raw_draws = measure.errors(raw_draws)
        draws[:, ~np.nan_to_num(draws).any(axis=0) | np.isnan(params)] = np.nan  # fixed or dropped
        if (bias := _bias(estimator, fit, rows)) is not None:
            errors = np.random.default_rng(0).normal(size=(len(draws), bias.shape[1])) @ bias.T
            draws, raw_draws = (
                draws + errors[:, : len(params)],
                raw_draws + errors[:, len(params) :],
            )
    if n_clusters:
        # Percentiles know nothing of t, and are too close together when clusters are few.
        widen = critical_value(0.05, n_clusters - 1) / critical_value(0.05, np.inf)
        widen *= np.sqrt(n_clusters / (n_clusters - 1))
        draws, raw_draws = params + widen * (draws - params), widen * raw_draws
    found = Uncertainty(
        method="bootstrap",
        n_clusters=n_clusters,
        resampling=resampling,
        df=np.inf,
        params=params,
        cov=_covariance(draws),
        raw_cov=_covariance(raw_draws),
        draws=draws,
        raw_draws=raw_draws,
        notes=_failure_notes(results),
    )
    if not (enough and isinstance(measure, _Coefficients)):
        return found
    if multiple := estimator.as_fitted(fit, rows)[0].bias_per_shift:
        shift, raw_shift = (
            multiple * (draws.mean(axis=0) - params),
            multiple * raw_draws.mean(axis=0),
        )
        cov = found.cov + np.outer(shift, shift)
        raw_cov = found.raw_cov + np.outer(raw_shift, raw_shift)
        found = replace(
            found, df=len(draws) - 1.0, cov=cov, raw_cov=raw_cov, draws=None, raw_draws=None
        )
    found = replace(found, null_cov=null_covariance(estimator, fit, rows))
    return withhold(found, measure.original, rows, measure.rare)


def _bias(estimator: Estimator, fit: Fit, rows: Rows) -> Array | None:
    """``Influence.bias``. Every replicate shares it, so none would show it."""
    estimator, fit, rows = estimator.as_fitted(fit, rows)
    influence = estimator.influence(fit, rows)
    return None if influence is None else influence.bias


def _covariance(draws: Array) -> Array:
    centred = draws - draws.mean(axis=0)
    return centred.T @ centred / (len(draws) - 1)


@dataclass(frozen=True, eq=False)
class _Coefficients:
    """Measures a replicate of a linear fit: its coefficients, and the error of its raw ones.

    Attributes:
        rare: The directions of the levels that are too rare to get an error.
        needed: Which of the coefficients every replicate must have.
    """

    original: LinearFit
    rare: Array
    needed: Mask

    @classmethod
    def of(cls, fit: LinearFit, rows: Rows) -> "_Coefficients":
        rare = unresampled(rows, estimated_columns(fit))
        needed = ~moved_columns(rare, rows)[fit.params.at] & ~np.isnan(fit.params.values[:, 0])
        return cls(fit, rare, needed)

    @property
    def params(self) -> Array:
        return self.original.params.values.ravel()

    @property
    def size(self) -> int:
        return self.original.linear.coefs.size

    def __call__(self, fit: Any) -> tuple[Array, Array] | str:
        if np.isnan(fit.params.values[self.needed]).any():
            return "a rare level or value was absent"
        start = self.original.linear
        error = fit.linear.coefs - start.coefs
        error[0] += (start.centre - fit.linear.centre) @ fit.linear.coefs[1:]
        return fit.params.values.ravel(), error.ravel()

    def errors(self, measured: Array) -> Array:
        return measured


@dataclass(frozen=True, eq=False)
class _Function:
    """Measures a replicate of a kernel fit, which has features of its own, by its predictions.

    Least squares then expresses their errors in the features of the original fit.
    """

    original: Fit
    block: Block
    size: int
    params = np.zeros(0)

    @classmethod
    def of(cls, fit: Fit, rows: Rows) -> "_Function":
        first = next(iter(list(rows.each(lambda block: block.take(np.arange(1))))))
        width = 1 + fit.features(first).width
        rate = max(_PROJECTED_ROWS, 2 * width) / rows.layout.n_rows
        parts = rows.each(lambda b: b.take(np.flatnonzero(uniform(b.positions, 0) < rate)))
        return cls(fit, Block.stack(list(parts)), width * fit.link(first).shape[1])

    def __call__(self, fit: Fit) -> tuple[Array, Array]:
        return np.zeros(0), fit.link(self.block)

    def errors(self, measured: Array) -> Array:
        features, count = self.original.features(self.block), len(measured)
        centre = np.zeros(features.width)
        gram = features.gram(None, centre)
        gram[np.diag_indices(len(gram))] += 1e-11 * np.trace(gram)
        errors = np.hstack(list(measured - self.original.link(self.block)))
        coefs = solve_factored(cholesky(gram), features.sums(errors, centre))
        return coefs.reshape(len(gram), count, -1).transpose(1, 0, 2).reshape(count, -1)


@dataclass(frozen=True, eq=False)
class _Job:
    """Gives each replicate's measures, or text that completes "in 3 of them, ..." if it fails."""

    estimator: Estimator
    start: Fit
    rows: Rows
    seed: int
    measure: Callable[[Fit], Any]

    def __call__(self, replicates: range) -> list[Any]:
        # A user's function may ignore weights, so a row that is drawn twice must occur twice.
        copies = _has_function(self.estimator.arguments())
        return [self._one(resample(self.rows, self.seed, i, copies)) for i in replicates]

    def _one(self, rows: Rows) -> Any:
        events = rows.layout.response.events
        if not rows.layout.n_rows or not rows.sum(lambda b: events(b.y).sum(axis=0)).all():
            return "the response lacked a class or any event"
        try:
            fit = self.estimator.fit(rows, self.start)
        except InfeasibleError:
            return "no model met the bound"
        except InputError:
            return "too few distinct rows or sensitive values were left"
        except (ConvergenceError, np.linalg.LinAlgError):
            return "the fit did not converge"
        return self.measure(fit) if fit.converged else "the fit did not converge"


def _has_function(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_has_function, [*value, *value.values()]))
    return callable(value)


def _run(
    job: _Job, n: int, n_jobs: int | None, forecast: Callable[[float], None] | None
) -> list[Any]:
    from joblib import Parallel, delayed, effective_n_jobs
    from tqdm import tqdm

    with tqdm(total=n, desc="Bootstrap", unit="fit", leave=False, disable=None, delay=0.5) as bar:
        results: list[Any] = []
        began = time.perf_counter()
        while len(results) < min(_TIMED, n) and (
            not results or time.perf_counter() - began < _BATCH_SECONDS
        ):
            results += job(range(len(results), len(results) + 1))
        each = max((time.perf_counter() - began) / len(results), 1e-4)
        if forecast is not None:
            forecast(each * (n - len(results)))
        bar.update(len(results))
        most = (n - len(results)) // (4 * effective_n_jobs(n_jobs))
        size = max(min(int(_BATCH_SECONDS / each), most), 1)
        batches = [range(start, min(start + size, n)) for start in range(len(results), n, size)]
        for batch in Parallel(n_jobs, return_as="generator")(map(delayed(job), batches)):
            results += batch
            bar.update(len(batch))
    return results


def _failure_notes(results: Sequence[Any]) -> tuple[Note, ...]:
    reasons = Counter(result for result in results if isinstance(result, str))
    failed, n = reasons.total(), len(results)
    if not failed:
        return ()
    causes = "; ".join(f"in {count:,}, {reason}" for reason, count in reasons.most_common())
    outcome = "They are left out, so the intervals may be too narrow."
    if 2 * failed > n:
        outcome = "Too few are left for any standard error. Use a larger r, or more rows."
    text = f"{failed:,} of {n:,} bootstrap replicates failed: {causes}. {outcome}"
    return (Note(text, warn=failed > _NOTABLE * n),)
