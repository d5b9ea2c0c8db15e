"""The covariance of a weighted mean over the rows: the middle of the sandwich.

By default each row or cluster is judged by the fit that leaves it out. With H the information and
H_g the unit's part of it, its score is then (I − H_g H⁻¹)⁻¹ times its own, exactly so in least
squares. For a row that is the score over 1 − h, where h is its leverage.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from scipy import sparse as sp
from scipy.linalg import blas, block_diag, solve_triangular

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError
from pyfairml.core.linalg import cholesky, independent, regression, share
from pyfairml.core.types import Array, Indices
from pyfairml.rows.block import Block, Columns, Layout
from pyfairml.rows.moments import moments
from pyfairml.rows.products import Psi, RowScores, ScoreForm, anchored, stored
from pyfairml.rows.rows import PerRow, Rows

_Named: TypeAlias = Literal["HC3", "jackknife", "HC0", "HC1", "cluster"]
#: How errors are found. ``None`` is ``"HC3"`` for rows, and ``"jackknife"`` for clusters.
CovType: TypeAlias = _Named | None
COV_TYPES: tuple[str, ...] = get_args(_Named)
#: Those that judge each unit by the fit that leaves it out.
CORRECTED = (None, "HC3", "jackknife")

# The most cluster totals held at once. More clusters than that take further passes.
_CELLS = 2**24
# A cluster whose rows have less leverage than this in all needs no correction for it.
_LIGHT = 1e-3
_HIGH_LEVERAGE, _MOST_LEVERAGE = 0.75, 1 - 1e-9
_TOLERANCE, _MOST_STEPS = 1e-5, 40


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


def require_clusters(count: int) -> None:
    """Refuse a single cluster, which shows no variation and would give errors of 0."""
    if count < 2:
        raise InputError(
            "groups has one value in these rows, and clustered errors need at least two clusters. "
            "Leave groups out, or use a finer grouping."
        )


class Meat(NamedTuple):
    """A mean, its covariance, and the number of independent rows or clusters behind it.

    ``residuals`` has sums for each regression among the terms, by its position in their products.
    With residuals v and working weights c, they are Σ v vᵀ, weighted as in the sandwich, Σ w c,
    Σ w v² and Σ w v⁴. ``dominant`` has the positions of the rows of high leverage in the first.
    """

    mean: Array
    cov: Array
    n_units: float
    residuals: dict[int, tuple[Array, float, Array, Array]]
    dominant: set[int]


def mean_covariance(
    rows: Rows,
    terms: PerRow,
    n_parameters: float = 1,
    cov_type: str | None = None,
    lone: Array | None = None,
) -> Meat:
    """c Σ_g t_g t_gᵀ / (Σw)², where t_g is the total of w (ψ − ψ̄) in a row or a cluster.

    A row with frequency weight w counts as w rows of weight 1, and c is a small-sample factor.
    ``lone`` has the directions that one unit determines, as coefficients on [1, Z − mean].
    """
    layout, psi, corrected = rows.layout, Psi.of(terms), cov_type in CORRECTED
    n = layout.nobs if layout.frequency or layout.has_groups else layout.n_rows
    products = enumerate(psi.products if corrected else ())
    hats = {j: _Hat(part, rows, lone) for j, part in products if part.information is not None}
    by_unit = _by_cluster if layout.has_groups else _by_row
    found = by_unit(rows, psi, hats, corrected)
    count = found.n_units
    if n <= n_parameters:
        factor = np.nan
    elif corrected:
        factor = (count - 1) / count if layout.has_groups else 1.0
    else:
        factor = 1.0 if cov_type == "HC0" else count / (count - 1) * (n - 1) / (n - n_parameters)
    cov = psi.from_stored(psi.from_stored(found.cov).T) * (factor / layout.nobs**2)
    return found._replace(mean=psi.from_stored(found.mean), cov=cov)


def left_out_share(weights: Array, layout: Layout) -> Array:
    """The share of the total weight that leaves with one observation of each row."""
    return (np.minimum(weights, 1.0) if layout.frequency else weights) / layout.nobs


def inverse_factor(matrix: Array) -> Array:
    """An R with RᵀMR = I, which leaves out the columns of M that add nothing."""
    kept = np.flatnonzero(np.diag(matrix) > 0)
    kept = kept[independent(matrix[np.ix_(kept, kept)])]
    found, factor = np.zeros((len(matrix), len(kept))), cholesky(matrix[np.ix_(kept, kept)])
    found[kept] = solve_triangular(factor, np.eye(len(kept)), lower=True).T
    return found


def design_gram(rows: Rows) -> Array:
    """The mean cross-products of [1, Z − mean]."""
    d = len(rows.layout.names)
    return block_diag(1.0, moments(rows).cov[:d, :d])


def in_coordinates(product: ScoreForm, rows: Rows, directions: Array) -> tuple[Array, Array]:
    """Functions of [1, Z − mean] as coefficients of a regression on Z's first columns.

    Also gives the mean cross-products of what that regression leaves of them.
    """
    d, gram, matrix = len(product.anchor), design_gram(rows), product.matrix.copy()
    matrix[:, 0] += matrix[:, 1:] @ (moments(rows).mean[:d] - product.anchor)
    pushed = gram @ directions
    cross = matrix @ pushed[: 1 + d]
    coefs = regression(matrix @ gram[: 1 + d, : 1 + d] @ matrix.T, cross)
    return coefs, directions.T @ pushed - coefs.T @ cross


class _Hat:
    """A regression's hat matrix less the lone directions. H⁻¹ is ``factor`` times its transpose."""

    def __init__(self, product: ScoreForm, rows: Rows, lone: Array | None) -> None:
        assert product.information is not None
        information = product.information + product.penalty
        factor = inverse_factor(information)
        if lone is not None and product.of_design and lone.size:
            coefs, left = in_coordinates(product, rows, lone)
            sizes, axes = np.linalg.eigh(left)
            inside = factor.T @ information @ coefs @ axes[:, sizes < 1e-7]
            factor = factor @ np.linalg.qr(inside, "complete")[0][:, inside.shape[1] :]
        self.factor: Array = product.matrix.T @ factor
        self._inverse = self.factor @ self.factor.T
        # A wild row may have no working weight left, and still move the fit through the bound.
        self._least = 1e-3 * product.information[0, 0]

    @cached_property
    def _triangle(self) -> Array:
        """A triangular T with H⁻¹ = TᵀT, which halves the work of a product."""
        found = np.zeros(self._inverse.shape, order="F")
        found[: self.factor.shape[1]] = np.linalg.qr(self.factor.T, "r")
        return found

    def __call__(self, part: RowScores) -> Array:
        """Each row's working weight times [1, F] H⁻¹ [1, F]ᵀ, for ``anchored`` factors."""
        columns, curvature = part.columns, np.maximum(part.curvature, self._least)
        dense = np.empty((len(columns), 1 + columns.dense.shape[1]), order="F")
        dense[:, 0], dense[:, 1:] = 1.0, columns.dense
        if columns.sparse_at is None:
            turned = blas.dtrmm(1.0, self._triangle, dense, side=1, trans_a=1, overwrite_b=1)
            return curvature * np.einsum("ij,ij->i", turned, turned)
        inverse, thin, at = self._inverse, sp.csr_array(columns.sparse), 1 + columns.sparse_at
        full = np.delete(np.arange(len(inverse)), at)
        pushed = dense @ inverse[np.ix_(full, full)] + 2 * (thin @ inverse[np.ix_(at, full)])
        found, counts = np.einsum("ij,ij->i", pushed, dense), np.diff(thin.indptr)
        for a, b in zip(*np.triu_indices(counts.max(initial=0)), strict=True):
            rows = np.flatnonzero(counts > b)
            i, j = thin.indptr[rows] + a, thin.indptr[rows] + b
            pair = thin.data[i] * thin.data[j] * inverse[at[thin.indices[i]], at[thin.indices[j]]]
            found[rows] += pair if a == b else 2 * pair
        return curvature * found


def _pass(rows: Rows, terms: Psi, hats: dict[int, _Hat], function: Callable[..., Any]) -> Any:
    """The total of ``function(block, [1, plain], scores, hats' values)``, and ψ̄ as ``stored``.

    They are followed by ``Meat``'s residuals and dominant rows.
    """
    values, products, layout = terms.function, terms.products, rows.layout
    anchors = [part.anchor for part in products]
    regressions = [j for j, part in enumerate(products) if part.information is not None]

    def residuals(part: RowScores, w: Array) -> tuple[Any, ...]:
        squares, v = part.values**2, part.values
        noise = (v.T * (w if layout.frequency else w**2)) @ v
        return noise, np.sum(w * part.curvature), w @ squares, w @ squares**2

    def of_block(block: Block, *items: Any) -> Any:
        (plain, *parts), w = values(block, *items), block.weights
        plain, parts = np.vstack([np.ones(len(w)), plain.T]).T, list(map(anchored, parts, anchors))
        totals = np.concatenate([w @ plain, *(part.total(w) for part in parts)], axis=None)
        own = {j: hat(parts[j]) for j, hat in hats.items()}
        is_high = left_out_share(w, layout) * own.get(0, 0.0) > _HIGH_LEVERAGE
        dominant = set(() if block.positions is None else block.positions[is_high].tolist())
        sums = {j: residuals(parts[j], w) for j in regressions}
        return function(block, plain, parts, own), totals, sums, dominant

    found, totals, *sums = rows.sum(of_block, *terms.carried)
    return found, totals[1:] / totals[0], *sums


def _by_row(rows: Rows, terms: Psi, hats: dict[int, _Hat], corrected: bool) -> Meat:
    """Σ t tᵀ for independent rows."""
    layout = rows.layout

    def of_block(block: Block, plain: Array, parts: list[RowScores], hat: Any) -> Array:
        own = left_out_share(block.weights, layout) * corrected
        size = np.sqrt(block.weights) if layout.frequency else block.weights
        common = size / (1 - np.minimum(own, _MOST_LEVERAGE))
        scales = [common] * len(parts)
        for j in hat:
            scales[j] = size / (1 - np.minimum(own * hat[j], _MOST_LEVERAGE))
        return stored(plain * common[:, None], parts, scales).square(None)

    gram, mean, *sums = _pass(rows, terms, hats, of_block)
    half = np.outer(mean, gram[0, 1:] - gram[0, 0] * mean / 2)
    count = layout.nobs if layout.frequency else layout.n_rows
    return Meat(mean, gram[1:, 1:] - half - half.T, count, *sums)


def _by_cluster(rows: Rows, terms: Psi, hats: dict[int, _Hat], corrected: bool) -> Meat:
    """Σ t tᵀ for clusters, in as many batches as it takes to keep their totals small."""
    nobs, n_batches = rows.layout.nobs, 1
    widths = [(1 + len(part.anchor)) * part.n_outputs for part in terms.products]
    if rows.layout.n_rows * (8 + sum(widths)) > _CELLS:
        seen = rows.sum(lambda b: _Totals.of(b.groups, Columns.of(b.y[:, :0]), b.weights))
        n_batches += len(seen.merged()[0]) * (8 + sum(widths)) // _CELLS

    def of_block(batch: int, block: Block, plain: Array, parts: Any, hat: Any) -> _Totals:
        """The totals of [leverage, w, w ψ]."""
        leverage = sum(hat.values(), 0 * block.weights) / nobs
        values = stored(np.column_stack([leverage, plain]), parts, [plain[:, 0]] * len(parts))
        return _Totals.of(block.groups, values, block.weights * (block.groups % n_batches == batch))

    gram: Any = 0.0
    count = 0
    for batch in range(n_batches):
        seen, mean, *sums = _pass(rows, terms, hats, partial(of_block, batch))
        codes, totals = seen.merged()
        centred, heavy = totals[:, 2:] - totals[:, 1:2] * mean, totals[:, 0] > _LIGHT
        found = centred / (1 - np.minimum(totals[:, 1:2] / nobs, _MOST_LEVERAGE) * corrected)
        if heavy.any():
            places = np.split(np.arange(len(mean)), len(mean) - np.cumsum(widths[::-1])[::-1])
            at = np.ix_(heavy, np.concatenate([places[1 + j] for j in hats]))
            found[at] = _left_out(rows, terms, hats, codes[heavy], centred[at])
        gram, count = gram + found.T @ found, count + len(codes)
    require_clusters(count)
    return Meat(mean, gram, count, *sums)


def _left_out(rows: Rows, terms: Psi, hats: dict[int, _Hat], codes: Any, scores: Array) -> Array:
    """(I − H_g H⁻¹)⁻¹ times some clusters' scores, by conjugate gradients on all of them at once.

    Each step multiplies a vector for each cluster by its H_g in one pass, so no H_g is ever held.
    """
    factors = [np.kron(hat.factor, np.eye(terms.products[j].n_outputs)) for j, hat in hats.items()]
    ends, factor = np.cumsum(list(map(len, factors)))[:-1], block_diag(*factors)

    def times_own(vectors: Array, block: Block, plain: Array, parts: Any, _: Any) -> _Totals:
        which, moved = np.minimum(np.searchsorted(codes, block.groups), len(codes) - 1), []
        for j, vector in zip(hats, np.split(vectors, ends, axis=1), strict=True):
            columns, curvature = parts[j].columns, np.reshape(parts[j].curvature, (-1, 1))
            coefs = vector.reshape(len(codes), 1 + columns.width, -1)
            moved.append(RowScores(columns, curvature * _row_by_row(columns, coefs, which)))
        values = stored(plain[:, :0], moved, [plain[:, 0]] * len(moved))
        return _Totals.of(block.groups, values, block.weights * (codes[which] == block.groups))

    found, residual = scores.copy(), scores @ factor
    direction, size = residual.copy(), np.sum(residual**2, axis=1)
    enough = _TOLERANCE**2 * size.sum()
    for _ in range(_MOST_STEPS):
        if not size.sum() > enough:
            break
        pushed = _pass(rows, terms, {}, partial(times_own, direction @ factor.T))[0].merged()[1]
        pushed *= _MOST_LEVERAGE / rows.layout.nobs
        image = direction - pushed @ factor
        step = share(size, np.sum(direction * image, axis=1))[:, None]
        found += step * pushed
        residual -= step * image
        size, last = np.sum(residual**2, axis=1), size
        direction = residual + share(size, last)[:, None] * direction
    return found


def _row_by_row(columns: Columns, coefs: Array, which: Indices) -> Array:
    """[1, F] times each row's own coefficients, ``coefs[which]``, of shape (1 + d, K)."""
    slopes, found = coefs[:, 1:], coefs[which, 0]
    found += np.einsum("id,idk->ik", columns.dense, slopes[:, columns.dense_at][which])
    if columns.sparse_at is not None:
        thin = sp.coo_array(columns.sparse)
        parts = thin.data[:, None] * slopes[which[thin.row], columns.sparse_at[thin.col]]
        np.add.at(found, thin.row, parts)
    return found


@dataclass(frozen=True, eq=False)
class _Totals:
    """Clusters' codes and their totals, in parts that are merged once they have doubled."""

    parts: Sequence[tuple[Any, Array]]

    @classmethod
    def of(cls, codes: Any, values: Columns, weights: Array) -> "_Totals":
        """The weighted totals. A cluster that has no weight is left out."""
        used = np.flatnonzero(weights)
        found, position = np.unique(codes[used], return_inverse=True)
        add = sp.csr_array((weights[used], (position, used)), (len(found), len(codes)))
        sparse = None if values.sparse is None else add @ values.sparse
        return cls([(found, replace(values, dense=add @ values.dense, sparse=sparse).array())])

    def __add__(self, other: "_Totals") -> "_Totals":
        joined = _Totals([*self.parts, *other.parts])
        sizes = [len(codes) for codes, _ in joined.parts]
        return _Totals([joined.merged()]) if sum(sizes) > 2 * sizes[0] else joined

    def merged(self) -> tuple[Any, Array]:
        """The codes in rising order, and the totals."""
        codes, values = map(np.concatenate, zip(*self.parts, strict=True))
        columns = Columns(values, np.zeros(values.shape[1]))
        return _Totals.of(codes, columns, np.ones(len(codes))).parts[0]
