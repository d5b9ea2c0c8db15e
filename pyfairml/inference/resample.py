"""Drawing bootstrap samples, and refitting a model to each."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from pyfairml.core.errors import ConvergenceError, InfeasibleError, InputError
from pyfairml.core.types import Indices
from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.inference.meat import require_clusters
from pyfairml.rows.rows import MemoryRows, Rows

T = TypeVar("T")

# Replicates are handed to workers in batches that take about this many seconds.
_BATCH_SECONDS = 1.0
# The time of one replicate is judged from up to this many.
_TIMED = 10


@dataclass(frozen=True)
class Failure:
    """A replicate that gave no fit. ``reason`` completes "in 3 of them, ..."."""

    reason: str


def with_clusters(rows: Rows, clusters: Indices | None) -> Rows:
    """The rows with these clusters in place of their own, if any are given."""
    if clusters is None:
        return rows
    whole = replace(rows.to_arrays(), groups=clusters)
    return MemoryRows.split(whole, replace(rows.layout, has_groups=True))


@dataclass(frozen=True, eq=False)
class Resampler:
    """Draws replicate i from a stream of its own, so the order of the work changes nothing.

    It draws clusters if there are any; else observations, of which a row stands for several
    under frequency weights. With ``copies``, rows are repeated and not given more weight.
    """

    rows: MemoryRows
    clusters: Indices | None
    seed: int
    copies: bool

    @classmethod
    def of(cls, rows: Rows, seed: int, copies: bool = False) -> "Resampler":
        """Resample these rows."""
        whole = rows.to_arrays()
        clusters = whole.groups
        if clusters is not None:
            # Numbered by first appearance, so that the labels' type changes no draw.
            first, codes = np.unique(clusters, return_index=True, return_inverse=True)[1:]
            require_clusters(len(first))
            clusters = first.argsort().argsort()[codes]
        return cls(MemoryRows([whole], rows.layout), clusters, seed, copies)

    @property
    def n_clusters(self) -> int | None:
        """The number of clusters, if clusters are drawn."""
        return None if self.clusters is None else int(self.clusters.max()) + 1

    def draw(self, replicate: int) -> MemoryRows:
        """One bootstrap sample."""
        rng, layout = np.random.default_rng([self.seed, replicate]), self.rows.layout
        weights = self.rows.to_arrays().weights
        if self.clusters is None and layout.frequency and (weights != 1).any():
            counts = rng.multinomial(max(round(layout.nobs), 1), weights / weights.sum())
            return self.rows.reweighted(counts / weights)  # type: ignore[arg-type]
        size = self.n_clusters or layout.n_rows
        counts = np.bincount(rng.integers(size, size=size), minlength=size)
        counts = counts if self.clusters is None else counts[self.clusters]
        return self._copied(counts) if self.copies else self.rows.reweighted(counts)

    def _copied(self, counts: Indices) -> MemoryRows:
        at = np.repeat(np.arange(len(counts)), counts)
        block = self.rows.to_arrays().take(at)
        if self.clusters is not None:
            # Each copy of a cluster is a cluster of its own.
            copy = np.arange(len(at)) - np.searchsorted(at, at)
            block = replace(block, groups=self.clusters[at] * counts.max() + copy)
        layout = self.rows.layout.resized(len(at), float(block.weights.sum()))
        return MemoryRows.split(block, layout)


@dataclass(frozen=True, eq=False)
class _Job:
    estimator: Estimator
    start: Fit
    resampler: Resampler
    measure: Callable[[Fit, Rows], Any]

    def __call__(self, replicates: range) -> list[Any]:
        return [self._one(self.resampler.draw(replicate)) for replicate in replicates]

    def _one(self, rows: Rows) -> Any:
        if _lacks_an_outcome(self.start, rows):
            return Failure("the response was constant, or lacked a class or any event")
        try:
            fit = self.estimator.fit(rows, self.start)
        except InfeasibleError:
            return Failure("no model met the bound")
        except InputError:
            return Failure("too few distinct rows or sensitive values were left")
        except (ConvergenceError, np.linalg.LinAlgError):
            return Failure("the fit did not converge")
        return self.measure(fit, rows) if fit.converged else Failure("the fit did not converge")


def _lacks_an_outcome(fit: Fit, rows: Rows) -> bool:
    """Whether the response is one that a fitting function would have refused."""
    y = rows.collect(lambda block: block.y)
    if fit.family.response == "survival":
        return not y[:, 1].any()
    return bool((y == y[0]).all(axis=0).any())


def refit(
    estimator: Estimator,
    fit: Fit,
    resampler: Resampler,
    measure: Callable[[Fit, Rows], T],
    n: int,
    n_jobs: int | None = None,
    forecast: Callable[[float], None] | None = None,
) -> list[T | Failure]:
    """Redo the whole fit on n samples, each started from ``fit``, and measure each result.

    ``forecast`` is told, after the first few, how many seconds the rest would take one by one.
    """
    from tqdm import tqdm

    job = _Job(estimator, fit, resampler, measure)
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
        size = int(_BATCH_SECONDS / each) + 1
        for batch in _run(job, range(len(results), n), size, n_jobs):
            results += batch
            bar.update(len(batch))
    return results


def _run(job: _Job, replicates: range, size: int, n_jobs: int | None) -> Iterator[list[Any]]:
    from joblib import Parallel, delayed, effective_n_jobs

    size = max(1, min(size, len(replicates) // (4 * effective_n_jobs(n_jobs))))
    batches = (replicates[start : start + size] for start in range(0, len(replicates), size))
    return Parallel(n_jobs, return_as="generator")(delayed(job)(batch) for batch in batches)
