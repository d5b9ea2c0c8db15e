"""The percentile bootstrap of the whole fit: first stage, penalty, safeguards and all."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pyfairml.core.errors import (
    ConvergenceError,
    InfeasibleError,
    InputError,
    Note,
    UnavailableError,
    announce,
)
from pyfairml.core.linalg import cholesky, solve_factored
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array, Mask
from pyfairml.inference.confidence import untightened
from pyfairml.inference.estimator import Estimator, Fit, LinearFit
from pyfairml.inference.rare import estimated_columns, moved_columns, unresampled, withhold
from pyfairml.inference.resample import numbered, resample
from pyfairml.inference.sandwich import sandwich, with_tail
from pyfairml.inference.uncertainty import Resampling, Uncertainty, critical_value
from pyfairml.rows.block import Block, uniform
from pyfairml.rows.rows import Rows

DEFAULT_REPLICATES = 999
# Losing a share of the replicates above this can move a 95% limit, and so is worth a warning.
_NOTABLE = 0.01
_PATIENCE_SECONDS = 20
_PROJECTED_ROWS = 5000


def default_bootstrap(estimator: Estimator, fit: Fit, rows: Rows) -> Uncertainty:
    """The bootstrap that stands in for the sandwich. If it will be slow, it says so first."""
    n = estimator.as_fitted(fit, rows)[0].replicates
    if not (n or rows.in_memory):
        raise UnavailableError(
            "This model has no derivative, so its standard errors take the bootstrap, which would "
            "read the partitions thousands of times. Ask for it with bootstrap(n=99), or use "
            "summary(inference=False) or a smooth definition such as 'eo-conditional'."
        )
    return bootstrap(estimator, fit, rows, Resampling(n or DEFAULT_REPLICATES, 0), forecast=True)


def bootstrap(
    estimator: Estimator,
    fit: Fit,
    rows: Rows,
    resampling: Resampling,
    n_jobs: int | None = None,
    forecast: bool = False,
) -> Uncertainty:
    """Refit to resamples of the observations, or of the clusters."""
    n, fitted, aside = resampling.n, estimator.as_fitted(fit, rows), fit.set_aside
    # The fit is that of the rows that are not wild, unless those alone determine some effect.
    rows, n_clusters = numbered(aside.usable(rows) if aside.directions is None else rows)
    measure: Callable[[Any], Array | str]
    if isinstance(fit, LinearFit):
        params, rare = fit.params.values.ravel(), unresampled(rows, estimated_columns(fit))
        needed = ~moved_columns(rare, rows)[fit.params.at] & ~np.isnan(fit.params.values[:, 0])
        measure, size = partial(_coefficient_errors, fit, needed), fit.linear.coefs.size
    else:
        probe, size = _probe(fit, rows)
        params, measure = np.zeros(0), partial(_predictions, probe)
    what = f"{n:,} bootstrap replicates of {size:,} coefficients"
    require_memory(8.0 * size * (6 * n + 2 * size), what, "Use fewer replicates.")
    settings = untightened(estimator, fit).settled(fit)
    job = partial(_replicate, settings, fit, rows, resampling.seed, measure)
    results = _run(job, n, n_jobs if rows.in_memory else None, forecast)

    # Each row holds a replicate's errors: of the coefficients, and then of the raw ones.
    errors, p = np.array([each for each in results if not isinstance(each, str)]), len(params)
    if not (enough := 2 * len(errors) >= n):
        errors = np.full((2, p + size), np.nan)
    elif not isinstance(fit, LinearFit):
        errors = _in_features(fit, probe, errors)
    # The seed gives each replicate's weights, so in their own order they would reveal the rows.
    shown = np.flatnonzero(np.repeat(needed, p // len(needed))) if p else slice(None)
    errors = errors[np.argsort(np.abs(errors[:, shown]).sum(axis=1))]
    errors[:, :p][:, ~np.nan_to_num(params + errors[:, :p]).any(axis=0)] = np.nan  # fixed at 0
    # Every replicate shares the bias, so none would show it.
    influence = fitted[0].influence(*fitted[1:])
    influence = influence and with_tail(influence, *fitted)
    if influence and (bias := influence.bias) is not None:
        errors += np.random.default_rng(0).normal(size=(len(errors), bias.shape[1])) @ bias.T
    if n_clusters:
        # Percentiles know nothing of t, and are too close together when clusters are few.
        errors *= critical_value(0.05, n_clusters - 1) / critical_value(0.05, np.inf)
        errors *= np.sqrt(n_clusters / (n_clusters - 1))
    multiple = fitted[0].bias_per_shift * enough
    spread = (errors - errors.mean(axis=0)) / np.sqrt(len(errors) - 1)
    own, raw = np.hsplit(np.vstack([spread, multiple * errors.mean(axis=0)]), [p])
    found = Uncertainty(
        method="bootstrap",
        n_clusters=n_clusters,
        resampling=resampling,
        df=(len(errors) if multiple else n_clusters or np.inf) - 1.0,
        params=params,
        cov=own.T @ own,
        raw_cov=raw.T @ raw,
        draws=None if multiple else params + errors[:, :p],
        raw_draws=None if multiple else errors[:, p:],
        notes=(*_failure_notes(results), *(influence.notes if influence else ())),
    )
    if not (enough and isinstance(fit, LinearFit)):
        return found
    null_cov = _null_covariance(*fitted)
    return withhold(replace(found, null_cov=null_cov), fit, rows, rare)


def _null_covariance(estimator: Estimator, fit: Fit, rows: Rows) -> Array | None:
    """``Uncertainty.null_cov``, which replicates cannot give, as each has its own penalty."""
    held = estimator.at_penalty_of(fit)
    found = None if held is None else sandwich(held, held.fit(rows, fit), rows)
    coefficients = fit.coefficients()
    is_sensitive = (coefficients.at >= 1) & (coefficients.at <= rows.layout.q)
    at = np.flatnonzero(np.repeat(is_sensitive, coefficients.values.shape[1]))
    return np.nan_to_num(found.cov[np.ix_(at, at)]) if found and len(at) else None


def _coefficient_errors(original: LinearFit, needed: Mask, fit: LinearFit) -> Array | str:
    is_whole = not np.isnan(fit.params.values[needed]).any()
    return original.change_to(fit) if is_whole else "a rare level or value was absent"


def _probe(fit: Fit, rows: Rows) -> tuple[Block, int]:
    """Rows on which to compare kernel fits, whose features differ, and the number of raw errors."""
    first = next(iter(list(rows.each(lambda block: block.take(np.arange(1))))))
    width = 1 + fit.features(first).width
    rate = max(_PROJECTED_ROWS, 2 * width) / rows.layout.n_rows
    parts = rows.each(lambda b: b.take(np.flatnonzero(uniform(b.positions, 0) < rate)))
    return Block.stack(list(parts)), width * fit.link(first).shape[1]


def _predictions(probe: Block, fit: Fit) -> Array:
    return fit.link(probe)


def _in_features(fit: Fit, probe: Block, predictions: Array) -> Array:
    """The errors of replicates' predictions, by least squares on the original fit's features."""
    features, count = fit.features(probe), len(predictions)
    centre, errors = np.zeros(features.width), np.hstack(list(predictions - fit.link(probe)))
    gram = features.gram(None, centre)
    gram[np.diag_indices(len(gram))] += 1e-11 * np.trace(gram)
    coefs = solve_factored(cholesky(gram), features.sums(errors, centre))
    return coefs.reshape(len(gram), count, -1).transpose(1, 0, 2).reshape(count, -1)


def _replicate(
    estimator: Estimator, start: Fit, rows: Rows, seed: int, measure: Any, number: int
) -> Array | str:
    """A replicate's measures, or text that completes "in 3 of them, ..." if it fails."""
    # A user's function may ignore weights, so a row that is drawn twice must occur twice.
    rows = resample(rows, seed, number, copies=_has_function(estimator.arguments()))
    events = rows.layout.response.events
    if not rows.layout.n_rows or not rows.sum(lambda b: events(b.y).sum(axis=0)).all():
        return "the response lacked a class or any event"
    try:
        fit = estimator.fit(rows, start)
    except InfeasibleError:
        return "no model met the bound"
    except InputError:
        return "too few distinct rows or sensitive values were left"
    except (ConvergenceError, np.linalg.LinAlgError):
        return "the fit did not converge"
    return measure(fit) if fit.converged else "the fit did not converge"


def _has_function(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_has_function, [*value, *value.values()]))
    return callable(value)


def _run(job: Callable[[int], Any], n: int, n_jobs: int | None, forecast: bool) -> list[Any]:
    from joblib import Parallel, delayed
    from tqdm import tqdm

    results, began = [], time.perf_counter()
    running = Parallel(n_jobs, return_as="generator")(map(delayed(job), range(n)))
    for result in tqdm(running, "Bootstrap", n, leave=False, unit="fit", disable=None, delay=0.5):
        results.append(result)
        if forecast and (spent := time.perf_counter() - began) > 1:
            seconds, forecast = spent * (n / len(results) - 1), False
            wait = f"{seconds / 60:.0f} minutes" if seconds > 120 else f"{seconds:.0f} seconds"
            text = (
                f"This model has no derivative, so its standard errors take {n} bootstrap fits: "
                f"about {wait}. To do without them, interrupt and use summary(inference=False). "
                f"To get them sooner, use bootstrap(n={min(n, 199)}, n_jobs=-1).summary()."
            )
            announce([Note(text)] * (seconds > _PATIENCE_SECONDS))
    return results


def _failure_notes(results: Sequence[Any]) -> tuple[Note, ...]:
    reasons = Counter(result for result in results if isinstance(result, str))
    failed, n = reasons.total(), len(results)
    causes = "; ".join(f"in {count:,}, {reason}" for reason, count in reasons.most_common())
    outcome = "They are left out, so the intervals may be too narrow."
    if 2 * failed > n:
        outcome = "Too few are left for any standard error. Use a larger r, or more rows."
    text = f"{failed:,} of {n:,} bootstrap replicates failed: {causes}. {outcome}"
    return (Note(text, warn=failed > _NOTABLE * n),) if failed else ()
