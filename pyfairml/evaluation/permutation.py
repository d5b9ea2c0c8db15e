"""A permutation test that predictions are independent of the sensitive attributes.

The statistic is HSIC, ‖Cov(φ(f), ψ(S))‖², with RBF kernels on both sides, so it sees a difference
in spread or shape as well as in mean. Under ``"eo"`` rows are permuted only among those with the
same response or, for a continuous one, among a few nearest neighbours in it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from pyfairml.core.linalg import varying
from pyfairml.core.types import Array, Indices
from pyfairml.models.facil.features import pivoted_cholesky
from pyfairml.models.facil.kernels import RBF
from pyfairml.models.facil.landmarks import median_between
from pyfairml.rows.block import Block
from pyfairml.rows.linear import Predictor
from pyfairml.rows.rows import Rows

_LANDMARKS = 200
_MOST_FEATURES = 24
_NEIGHBOURS = 8


@dataclass(frozen=True)
class DependenceTest:
    """The result of a permutation test.

    Attributes:
        statistic: HSIC, conditional on the response under ``"eo"``.
        pvalue: The share of arrangements, the observed one included, with HSIC as large.
        definition: ``"dp"`` or ``"eo"``.
        n_permutations: The number of random arrangements.
        n_rows: The number of rows that the test used.
    """

    statistic: float
    pvalue: float
    definition: str
    n_permutations: int
    n_rows: int


def permutation_test(
    rows: Rows,
    predict: Predictor,
    definition: str = "dp",
    *,
    n_permutations: int = 999,
    most_rows: int = 10_000,
    seed: int = 0,
) -> DependenceTest:
    """Test that the predictions are independent of S: given y, if ``definition`` is ``"eo"``.

    Permuting needs rows that are exchangeable. The test therefore runs on a random sample of about
    ``most_rows`` at most, drawn in proportion to any weights, with one row from each cluster.
    """
    rng = np.random.default_rng(seed)
    sample = _exchangeable(rows, most_rows, rng)
    n = len(sample)
    if n < 3:
        return DependenceTest(np.nan, np.nan, definition, n_permutations, n)
    of_f, of_s = _features(predict(sample), rng), _features(sample.S, rng)
    strata = _strata(sample.y) if definition == "eo" else np.zeros(n, dtype=np.intp)
    of_f, of_s = _centred_within(of_f, strata), _centred_within(of_s, strata)
    lost = 0.0
    if definition == "eo":
        # Neighbours still differ a little in y. Take out what a smooth function of it explains.
        trend = np.hstack([_standardised(sample.y), _features(sample.y, rng)])
        basis, sizes, _ = np.linalg.svd(_centred_within(trend, strata), full_matrices=False)
        free = n - 1 - int(strata.max())
        basis = basis[:, sizes > 1e-8][:, : free // 10]
        lost = basis.shape[1] / max(free, 1)
        of_f, of_s = (side - basis @ (basis.T @ side) for side in (of_f, of_s))

    order = np.argsort(strata, kind="stable")
    fixed, moved = sorted((of_f[order], of_s[order]), key=np.size, reverse=True)
    strata = strata[order]

    def hsic(arrangement: Indices) -> float:
        return float(((fixed.T @ moved.take(arrangement, axis=0) / n) ** 2).sum())

    observed = hsic(np.arange(n))
    null = np.array([hsic(np.argsort(strata + rng.random(n))) for _ in range(n_permutations)])
    # Both sides avoid the same directions until one is permuted, which thins their overlap.
    null /= 1 - lost
    as_large = int((null >= observed * (1 - 1e-9) - 1e-24).sum())
    pvalue = (1 + as_large) / (1 + n_permutations)
    return DependenceTest(observed, pvalue, definition, n_permutations, n)


def _exchangeable(rows: Rows, most: int, rng: np.random.Generator) -> Block:
    """Lay the rows end to end, each as long as its weight, and take those at random marks."""
    layout = rows.layout
    # A mark for each observation; under sampling weights, so far apart that no row holds two.
    unit = 1.0 if layout.frequency else max(rows.each(lambda block: block.weights.max()))
    count = int(layout.nobs / unit + 1e-6)
    marks = (np.sort(rng.choice(count, min(count, most), replace=False)) + 0.5**0.5) * unit

    def marked(block: Block, start: Array) -> Block:
        ends = start + np.cumsum(block.weights)
        return block.take(np.searchsorted(ends, marks[(marks > start) & (marks <= ends[-1])]))

    sample = Block.stack(list(rows.each(marked, rows.scan(lambda block: block.weights.sum()))))
    shuffled = rng.permutation(len(sample))
    if sample.groups is not None:
        shuffled = shuffled[np.sort(np.unique(sample.groups[shuffled], return_index=True)[1])]
    return sample.take(shuffled)


def _standardised(values: Array) -> Array:
    values = values[:, varying(values.var(axis=0), values.mean(axis=0))]
    return (values - values.mean(axis=0)) / values.std(axis=0)


def _features(values: Array, rng: np.random.Generator) -> Array:
    """The leading principal components of an RBF kernel at the median distance."""
    points = _standardised(values)
    if points.shape[1] == 0:
        return np.zeros((len(values), 1))
    distinct, counts = np.unique(points, axis=0, return_counts=True)
    chosen = rng.permutation(len(distinct))[:_LANDMARKS]
    scale = median_between(distinct[chosen], counts[chosen].astype(float))
    landmarks = distinct[chosen] / scale
    kept, factor = pivoted_cholesky(RBF()(landmarks, landmarks), tolerance=1e-6)
    features = solve_triangular(factor, RBF()(landmarks[kept], points / scale), lower=True).T
    features -= features.mean(axis=0)
    return features @ np.linalg.eigh(features.T @ features)[1][:, -_MOST_FEATURES:]


def _strata(y: Array) -> Indices:
    """Halve the rows along the widest column of y until each part is constant or small."""
    y = _standardised(y)
    is_label = np.array([len(np.unique(column)) == 2 for column in y.T], dtype=bool)
    strata, count, parts = np.zeros(len(y), dtype=np.intp), 0, [np.arange(len(y))]
    while parts:
        part = parts.pop()
        spread = np.ptp(y[part], axis=0)
        mixed = is_label & (spread > 0)
        if not mixed.any() and (len(part) <= _NEIGHBOURS or not spread.any()):
            strata[part], count = count, count + 1
            continue
        column = y[part, np.argmax(mixed if mixed.any() else spread)]
        middle = np.median(column)
        lower = column <= middle if middle < column.max() else column < middle
        parts += [part[lower], part[~lower]]
    return strata


def _centred_within(values: Array, strata: Indices) -> Array:
    sums = np.zeros((strata.max() + 1, values.shape[1]))
    np.add.at(sums, strata, values)
    return values - (sums / np.bincount(strata)[:, None])[strata]
