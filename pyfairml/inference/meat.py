"""The covariance of a weighted mean over the rows: the middle of the sandwich."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from scipy import sparse as sp
from scipy.linalg import block_diag

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError
from pyfairml.core.types import Array
from pyfairml.inference.leverage import MOST_LEVERAGE, Hat, left_out, left_out_share, row_by_row
from pyfairml.rows.block import Block
from pyfairml.rows.columns import Columns
from pyfairml.rows.moments import Moments
from pyfairml.rows.per_row import PerRow
from pyfairml.rows.products import Factors, Terms, anchored, stored
from pyfairml.rows.rows import Rows

_Named: TypeAlias = Literal["HC3", "jackknife", "HC0", "HC1", "cluster"]
#: How errors are found. ``None`` is ``"HC3"`` for rows, and ``"jackknife"`` for clusters.
CovType: TypeAlias = _Named | None
COV_TYPES: tuple[str, ...] = get_args(_Named)

# The most cluster totals held at once. More clusters than that take further passes.
_CELLS = 2**24
# A cluster whose rows have less leverage than this in all needs no correction for it.
_LIGHT = 1e-3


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


def is_corrected(cov_type: str | None) -> bool:
    """Whether each row or cluster is judged by the fit that leaves it out."""
    return cov_type in (None, "HC3", "jackknife")


def require_clusters(count: int) -> None:
    """Refuse a single cluster, which shows no variation and would give errors of 0."""
    if count < 2:
        raise InputError(
            "groups has one value in these rows, and clustered errors need at least two clusters. "
            "Leave groups out, or use a finer grouping."
        )


@dataclass(frozen=True, eq=False)
class Residuals:
    """Sums over the rows of a regression's residuals v and working weights c.

    Attributes:
        noise: Σ v vᵀ, each row weighted as in the sandwich.
        curvature: Σ w c.
        powers: Σ w v² and Σ w v⁴, (2, K).
    """

    noise: Array
    curvature: float
    powers: Array

    @classmethod
    def of(cls, part: Factors, weights: Array, frequency: bool) -> "Residuals":
        """The sums in one block."""
        squares = part.values**2
        noise = (part.values.T * (weights if frequency else weights**2)) @ part.values
        powers = np.array([weights @ squares, weights @ squares**2])
        return cls(noise, float(np.sum(weights * part.curvature)), powers)

    def __add__(self, other: "Residuals") -> "Residuals":
        return Residuals(*map(np.add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True, eq=False)
class Meat:
    """The covariance of a mean.

    Attributes:
        n_units: The number of independent rows or clusters behind it.
        residuals: Those of each regression among the terms, by its position in their products.
    """

    cov: Array
    n_units: float
    residuals: dict[int, Residuals]


def mean_covariance(
    rows: Rows,
    terms: PerRow,
    n_parameters: float = 1,
    cov_type: str | None = None,
    lone: tuple[Moments, Array] | None = None,
) -> Meat:
    """c Σ_g t_g t_gᵀ / (Σw)², where t_g is the total of w (ψ − ψ̄) in a row or a cluster.

    A row with frequency weight w counts as w rows of weight 1. By default t_g is taken about the
    estimates that leave that unit out, and c is 1 for rows and (G − 1) / G for G clusters. Under
    ``"HC1"`` c is n / (n − k), under ``"cluster"`` G / (G − 1) · (n − 1) / (n − k), and under
    ``"HC0"`` 1. ``lone`` has the moments of Z, and the directions that one unit determines.
    """
    layout, passes = rows.layout, _Passes(rows, Terms.of(terms), is_corrected(cov_type), lone)
    n = layout.nobs if layout.frequency or layout.has_groups else layout.n_rows
    gram, count, residuals = passes.by_cluster() if layout.has_groups else passes.by_row(n)
    if n <= n_parameters:
        factor = np.nan
    elif passes.corrected:
        factor = (count - 1) / count if layout.has_groups else 1.0
    else:
        factor = 1.0 if cov_type == "HC0" else count / (count - 1) * (n - 1) / (n - n_parameters)
    cov = passes.terms.from_stored(passes.terms.from_stored(gram).T)
    return Meat(cov * (factor / layout.nobs**2), count, residuals)


class _Passes:
    """The passes that find Σ_g t_g t_gᵀ, in the columns that ``stored`` makes."""

    def __init__(
        self, rows: Rows, terms: Terms, corrected: bool, lone: tuple[Moments, Array] | None
    ) -> None:
        self.rows, self.terms, self.corrected = rows, terms, corrected
        found = [j for j, part in enumerate(terms.products) if part.information is not None]
        self.regressions = found
        self.hats = {j: Hat(terms.products[j], lone) for j in found if corrected}

    def _sum(self, function: Callable[..., Any]) -> Any:
        """The total of ``function(block, plain, factors)``, and each regression's residuals."""
        values, frequency, found = self.terms.function, self.rows.layout.frequency, self.regressions
        anchors = [part.anchor for part in self.terms.products]

        def of_block(block: Block, *items: Any) -> Any:
            plain, *parts = values(block, *items)
            plain = np.column_stack([np.ones(len(block)), plain])
            residuals = {j: Residuals.of(parts[j], block.weights, frequency) for j in found}
            return function(block, plain, list(map(anchored, parts, anchors))), residuals

        return self.rows.sum(of_block, *self.terms.carried)

    def by_row(self, n: float) -> tuple[Array, float, dict[int, Residuals]]:
        """For independent rows, of which there are n."""
        layout, hats, corrected = self.rows.layout, self.hats, self.corrected

        def of_block(block: Block, plain: Array, parts: list[Factors]) -> tuple[Array, Array]:
            weights, own = block.weights, left_out_share(block.weights, layout) * corrected
            size = np.sqrt(weights) if layout.frequency else weights
            leverages = [
                own * part.curvature * hats[j].diagonal(part.columns) if j in hats else own
                for j, part in enumerate(parts)
            ]
            common, *scales = (size / (1 - np.minimum(h, MOST_LEVERAGE)) for h in (own, *leverages))
            values = stored(plain * common[:, None], parts, scales)
            totals = [weights @ plain, *(part.total(weights) for part in parts)]
            return values.gram(None, values.origin)[1:, 1:], np.concatenate(totals, axis=None)

        (gram, totals), residuals = self._sum(of_block)
        mean = totals[1:] / totals[0]
        half = np.outer(mean, gram[0, 1:] - gram[0, 0] * mean / 2)
        return gram[1:, 1:] - half - half.T, n, residuals

    def by_cluster(self) -> tuple[Array, float, dict[int, Residuals]]:
        """For clusters, in as many batches as it takes to keep their totals small."""
        layout, hats, products = self.rows.layout, self.hats, self.terms.products
        widths = [(1 + len(part.anchor)) * part.n_outputs for part in products]
        n_batches = 1
        if layout.n_rows * (8 + sum(widths)) > _CELLS:
            found = self.rows.sum(lambda b: _Totals.of(b.groups, Columns.of(b.y[:, :0]), b.weights))
            n_batches += len(found.merged()[0]) * (8 + sum(widths)) // _CELLS

        def totals_in(batch: int) -> tuple[Any, Array, dict[int, Residuals]]:
            """The codes, and the totals of [leverage, w, w ψ]."""

            def of_block(block: Block, plain: Array, parts: list[Factors]) -> _Totals:
                each = (parts[j].curvature * hats[j].diagonal(parts[j].columns) for j in hats)
                plain = np.column_stack([sum(each, 0 * block.weights) / layout.nobs, plain])
                values = stored(plain, parts, [np.ones(len(block))] * len(parts))
                return _Totals.of(
                    block.groups, values, block.weights * (block.groups % n_batches == batch)
                )

            totals, residuals = self._sum(of_block)
            return *totals.merged(), residuals

        codes, totals, residuals = totals_in(0)
        overall = totals.sum(axis=0) + sum(totals_in(b)[1].sum(axis=0) for b in range(1, n_batches))
        gram: Any = 0.0
        count = 0
        for batch in range(n_batches):
            if batch:
                codes, totals, _ = totals_in(batch)
            count += len(codes)
            centred = totals[:, 2:] - np.outer(totals[:, 1], overall[2:] / overall[1])
            own = np.minimum(totals[:, 1:2] / overall[1], MOST_LEVERAGE) * self.corrected
            found, heavy = centred / (1 - own), np.flatnonzero(totals[:, 0] > _LIGHT)
            if len(heavy):
                places = np.split(
                    np.arange(found.shape[1]), found.shape[1] - np.cumsum(widths[::-1])[::-1]
                )
                at = np.ix_(heavy, np.concatenate([places[1 + j] for j in hats]))
                found[at] = self._left_out(codes[heavy], centred[at])
            gram = gram + found.T @ found
        require_clusters(count)
        return gram, count, residuals

    def _left_out(self, codes: Any, scores: Array) -> Array:
        """The scores of some clusters, in all the regressions, at the fits that leave them out."""
        hats, nobs, products = self.hats, self.rows.layout.nobs, self.terms.products
        factors = [np.kron(hat.factor, np.eye(products[j].n_outputs)) for j, hat in hats.items()]
        ends, chosen = np.cumsum([len(factor) for factor in factors])[:-1], list(hats)

        def own_information(vectors: Array) -> Array:
            def of_block(block: Block, plain: Array, parts: list[Factors]) -> _Totals:
                which = np.minimum(np.searchsorted(codes, block.groups), len(codes) - 1)
                moved = []
                for j, vector in zip(chosen, np.split(vectors, ends, axis=1), strict=True):
                    columns, curvature = parts[j].columns, np.reshape(parts[j].curvature, (-1, 1))
                    coefs = vector.reshape(len(codes), 1 + columns.width, -1)
                    moved.append(Factors(columns, curvature * row_by_row(columns, coefs, which)))
                values = stored(plain[:, :0], moved, [np.ones(len(block))] * len(moved))
                return _Totals.of(
                    block.groups, values, block.weights * (codes[which] == block.groups)
                )

            return self._sum(of_block)[0].merged()[1] / nobs

        return left_out(scores, block_diag(*factors), own_information)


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
        if len(self.parts) == 1:
            return self.parts[0]
        codes, values = map(np.concatenate, zip(*self.parts, strict=True))
        return _Totals.of(
            codes, Columns(values, np.zeros(values.shape[1])), np.ones(len(codes))
        ).parts[0]
