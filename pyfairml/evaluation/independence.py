"""A permutation test that predictions are independent of the sensitive attributes.

The statistic is HSIC, ‖Cov(φ(f), ψ(S))‖², with RBF kernels on both sides, so it sees a difference
in spread or shape as well as in mean. Under ``"eo"`` rows are permuted only among those with the
same response or, for a continuous one, among a few nearest neighbours in it.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import fft
from scipy import sparse as sp
from scipy.spatial.distance import cdist, pdist

from pyfairml.core.linalg import varying
from pyfairml.core.types import Array, Indices
from pyfairml.evaluation.scores import Scores, without_offset
from pyfairml.responses import Survival
from pyfairml.rows.block import Block
from pyfairml.rows.rows import Rows

_COLUMNS = ["model", "definition", "statistic", "pvalue", "n_rows", "n_permutations"]
_MOST_ROWS = 5000
_LANDMARKS = 100
_MOST_FEATURES = 24
_NEIGHBOURS = 8


def independence(scores: Scores, n_permutations: int, seed: int) -> pd.DataFrame:
    """HSIC of each scorer and all attributes: outright (``"dp"``), and given y (``"eo"``).

    Permuting needs rows that are exchangeable. The test therefore runs on a random sample, drawn
    in proportion to any weights, with one row from each cluster.
    """
    if not n_permutations:
        return pd.DataFrame(columns=_COLUMNS)
    rng, response = np.random.default_rng(seed), scores.response
    sample = without_offset(_exchangeable(scores.light, _MOST_ROWS, rng))
    y = sample.y[:, :2] if isinstance(response, Survival) else sample.y
    of_s = _features(sp.hstack([one.encode(sample) for one in scores.attributes]).toarray())
    of_f = [_features(scorer.risk(sample)) for scorer in scores.scorers]
    tests = {
        definition: _test(of_f, of_s, given, n_permutations, rng)
        for definition, given in [("dp", y[:, :0]), ("eo", y)][: 1 + scores.has_response]
    }
    rows = [
        [name, definition, *found[k], len(sample), n_permutations]
        for k, scorer in enumerate(scores.scorers)
        for definition, found in tests.items()
        for name in scorer.names
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _test(
    of_f: Sequence[Array], of_s: Array, y: Array, count: int, rng: np.random.Generator
) -> Array:
    """The statistic and the p-value for each set of features of predictions."""
    n, starts = len(y), np.cumsum([0, *(part.shape[1] for part in of_f[:-1])])
    if n < 3:
        return np.full((len(of_f), 2), np.nan)
    strata = _strata(y)
    left, right, lost = _centred_within(np.hstack(of_f), strata), _centred_within(of_s, strata), 0.0
    if y.shape[1]:
        # Neighbours still differ a little in y. Take out what a smooth function of it explains.
        trend = np.hstack([_standardised(y), _features(y, share=1e-7)])
        basis, sizes, _ = np.linalg.svd(_centred_within(trend, strata), full_matrices=False)
        free = n - 1 - int(strata.max())
        basis = basis[:, sizes > 1e-8][:, : free // 10]
        lost = basis.shape[1] / max(free, 1)
        left, right = (side - basis @ (basis.T @ side) for side in (left, right))
    observed = np.add.reduceat(((left.T @ right / n) ** 2).sum(axis=1), starts)
    null = np.add.reduceat(_rotated(left, right, strata, count, rng) / n**2, starts, axis=1)
    # Both sides avoid the same directions until one is permuted, which thins their overlap.
    as_large = (null / (1 - lost) >= observed * (1 - 1e-9) - 1e-24).sum(axis=0)
    return np.column_stack([observed, (1 + as_large) / (1 + count)])


def _rotated(
    left: Array, right: Array, strata: Indices, count: int, rng: np.random.Generator
) -> Array:
    """‖leftᵀ right‖² for each column of ``left``, under each of ``count`` random permutations.

    The rows are in random order, and each stratum is dealt into rings. A permutation turns every
    ring by a random amount. Such turns form a group, so the test is exact, and one Fourier
    transform gives a ring's cross-products at all turns.
    """
    sizes = np.bincount(strata)
    place = np.argsort(np.argsort(strata, kind="stable")) - (np.cumsum(sizes) - sizes)[strata]
    # A power of two is quick to transform, and several rings make the group large.
    length = np.maximum(2 ** np.floor(np.log2(sizes / 2)), _NEIGHBOURS).astype(np.intp)
    ring = np.unique(strata * len(strata) + place // length[strata], return_inverse=True)[1]
    order, lengths = np.argsort(ring, kind="stable"), np.bincount(ring)
    first = np.cumsum(lengths) - lengths
    turns = first + rng.integers(lengths, size=(count, len(lengths)))
    choice = (np.ones(turns.size), turns.ravel(), np.arange(count + 1) * len(lengths))
    chosen = sp.csr_array(choice, (count, len(strata)))
    places = [first[lengths == k, None] + np.arange(k) for k in np.unique(lengths)]
    spectra = [[fft.rfft(side.T[:, order[at]]) for side in (left, right)] for at in places]
    found, products = np.empty((count, left.shape[1])), np.empty(right.shape[::-1])
    for j in range(left.shape[1]):
        for at, (own, other) in zip(places, spectra, strict=True):
            products[:, at] = fft.irfft(own[j].conj() * other, at.shape[1])
        found[:, j] = ((chosen @ products.T) ** 2).sum(axis=1)
    return found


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


def _features(values: Array, share: float = 1e-4) -> Array:
    """The principal components of an RBF kernel at the median distance, down to a ``share``.

    The rows are in random order, so the first distinct ones serve as landmarks.
    """
    points = _standardised(values)
    if points.shape[1] == 0:
        return np.zeros((len(values), 1))
    first = ~pd.DataFrame(points).duplicated().to_numpy()
    landmarks = points[first][:_LANDMARKS]
    distances = pdist(np.vstack([points[: 2 * _LANDMARKS], landmarks[:2]]), "sqeuclidean")
    scale = -0.5 / np.median(distances[distances > 0])
    sizes, vectors = np.linalg.eigh(np.exp(scale * cdist(landmarks, landmarks, "sqeuclidean")))
    whiten = vectors[:, sizes > 1e-8] / np.sqrt(sizes[sizes > 1e-8])
    features = np.exp(scale * cdist(points, landmarks, "sqeuclidean")) @ whiten
    features -= features.mean(axis=0)
    sizes, vectors = np.linalg.eigh(features.T @ features)
    return features @ vectors[:, sizes >= share * sizes[-1]][:, -_MOST_FEATURES:]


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
    means = [np.bincount(strata, column) / np.bincount(strata) for column in values.T]
    return values - np.column_stack(means)[strata]
