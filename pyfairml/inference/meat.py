"""The covariance of a weighted mean over the rows: the middle of the sandwich."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from scipy import sparse as sp

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError
from pyfairml.core.types import Array
from pyfairml.rows.block import Block
from pyfairml.rows.columns import Columns
from pyfairml.rows.per_row import PerRow
from pyfairml.rows.rows import Rows

_Named: TypeAlias = Literal["HC3", "jackknife", "HC0", "HC1", "cluster"]
#: How errors are found. ``None`` is ``"HC3"`` for rows, and ``"jackknife"`` for clusters.
CovType: TypeAlias = _Named | None
COV_TYPES: tuple[str, ...] = get_args(_Named)

#: With fewer clusters than this, clustered errors tend to be too small.
FEW_CLUSTERS = 30
# The most cluster totals held at once. More clusters than that take several passes.
_CELLS = 2**24


def check_cov_type(cov_type: object) -> str | None:
    """The ``cov_type`` argument of a fitting function."""
    if cov_type == "bootstrap":
        raise InputError("For bootstrap errors, fit without cov_type and call .bootstrap().")
    return None if cov_type is None else check_choice("cov_type", cov_type, COV_TYPES)


def check_clusters(cov_type: str | None, has_groups: bool) -> None:
    """Errors are clustered exactly when the rows have groups, so ``cov_type`` must agree."""
    if cov_type in ("jackknife", "cluster") and not has_groups:
        raise InputError(f"cov_type={cov_type!r} needs each row's cluster, as in groups='school'.")
    if cov_type in ("HC3", "HC1") and has_groups:
        raise InputError(
            f"cov_type={cov_type!r} treats rows as independent and would ignore groups. Leave "
            "cov_type out, use cov_type='cluster', or leave groups out."
        )


@dataclass(frozen=True, eq=False)
class Meat:
    """The covariance of a mean, and the number of independent rows or clusters behind it."""

    cov: Array
    n_units: float


def mean_covariance(rows: Rows, terms: PerRow, n_parameters: float = 1) -> Meat:
    """c Σ_g t_g t_gᵀ / (Σw)², where t_g is the total of w (ψ − ψ̄) in a row or a cluster.

    A row with frequency weight w counts as w rows of weight 1. The factor c is n / (n − k) for
    rows, and G / (G − 1) · (n − 1) / (n − k) for G clusters.
    """
    layout, function = rows.layout, terms.function
    n = layout.nobs if layout.frequency else layout.n_rows
    frequency = layout.frequency

    def of_block(block: Block, *items: Any) -> tuple[Array, Array]:
        values, weights = _as_columns(function(block, *items)), block.weights
        plain, zero = bool((weights == 1).all()), np.zeros(values.width)
        gram = values.gram(None if plain else weights if frequency else weights**2, zero)
        return gram, gram[0] if plain or frequency else values.sums(weights[:, None], zero)[:, 0]

    n_units: float
    if layout.has_groups:
        gram, totals, n_units = _by_cluster(rows, terms)
        factor = n_units / (n_units - 1) * (n - 1)
    else:
        gram, totals = rows.sum(of_block, *terms.carried)
        n_units = factor = n
    mean = totals[1:] / totals[0]
    half = np.outer(mean, gram[0, 1:] - gram[0, 0] * mean / 2)
    factor = factor / (n - n_parameters) if n > n_parameters else np.nan
    return Meat((gram[1:, 1:] - half - half.T) * (factor / totals[0] ** 2), n_units)


def require_clusters(count: int) -> None:
    """Refuse a single cluster, which shows no variation and would give errors of 0."""
    if count < 2:
        raise InputError(
            "groups has one value in these rows, and clustered errors need at least two clusters "
            f"({FEW_CLUSTERS} or more to be reliable). Leave groups out, or use a finer grouping."
        )


def _as_columns(values: Array | Columns) -> Columns:
    return values if isinstance(values, Columns) else Columns(values, np.zeros(values.shape[1]))


@dataclass(frozen=True, eq=False)
class _Totals:
    """The total of w [1, ψ] in each cluster, as parts that are merged once they have doubled."""

    parts: tuple[tuple[Any, Columns], ...]

    @classmethod
    def of(cls, codes: Any, values: Columns, weights: Array) -> "_Totals":
        found, position = np.unique(codes, return_inverse=True)
        add = sp.csr_array((weights, (position, np.arange(len(codes)))), (len(found), len(codes)))
        sparse = None if values.sparse is None else add @ values.sparse
        return cls(((found, replace(values, dense=add @ values.dense, sparse=sparse)),))

    def __add__(self, other: "_Totals") -> "_Totals":
        joined = _Totals(self.parts + other.parts)
        sizes = [len(codes) for codes, _ in joined.parts]
        return joined.merged() if sum(sizes) > 2 * sizes[0] else joined

    def merged(self) -> "_Totals":
        codes, values = zip(*self.parts, strict=True)
        joined = np.concatenate(codes)
        return _Totals.of(joined, Columns.stack(values), np.ones(len(joined)))


def _by_cluster(rows: Rows, terms: PerRow) -> tuple[Array, Array, int]:
    """The cross-products and the sum of the clusters' totals of w [1, ψ], and their number."""
    function = terms.function

    def extent(block: Block) -> tuple[int, int, int]:
        return len(np.unique(block.groups)), int(block.groups.min()), int(block.groups.max())

    counts, lowest, highest = zip(*rows.each(extent), strict=True)
    most = min(sum(counts), max(highest) - min(lowest) + 1)
    n_passes = 1 + most * min(len(rows.layout.names) + 8, 256) // _CELLS

    def of_block(block: Block, *items: Any, share: int) -> _Totals:
        values = _as_columns(function(block, *items))
        dense = np.column_stack(
            [np.ones(len(block)), values.dense + values.origin[values.dense_at]]
        )
        at = None if values.sparse_at is None else values.sparse_at + 1
        values = Columns(dense, np.zeros(1 + values.width), values.sparse, at)
        if n_passes == 1:
            return _Totals.of(block.groups, values, block.weights)
        chosen = np.flatnonzero(block.groups % n_passes == share)
        return _Totals.of(block.groups[chosen], values.take(chosen), block.weights[chosen])

    gram: Any = 0.0
    for share in range(n_passes):
        totals = rows.sum(partial(of_block, share=share), *terms.carried).merged().parts[0][1]
        gram = gram + totals.gram(None, np.zeros(totals.width))
    n_clusters = round(gram[0, 0])
    require_clusters(n_clusters)
    return gram[1:, 1:], gram[0, 1:], n_clusters
