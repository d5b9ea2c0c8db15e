"""The estimating functions that the linear models share."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse as sp

from pyfairml.core.types import Array
from pyfairml.engines.basis import Basis, Space
from pyfairml.engines.problem import Point, Problem
from pyfairml.rows.block import Block
from pyfairml.rows.columns import Columns
from pyfairml.rows.linear import Linear, constant
from pyfairml.rows.per_row import PerRow
from pyfairml.rows.products import Factors, Products
from pyfairml.rows.rows import Rows


def coordinates(space: Space, n_outputs: int = 1, *, only_s: bool = False) -> Products:
    """The terms [1, S̃, Ũ] ⊗ v, whose columns F are Z; or [1, S̃] ⊗ v, whose columns are S."""
    basis = space.basis
    if only_s:
        centre, none = basis.centre[: space.rows.layout.q], basis.predictors[:0]
        basis = Basis(
            centre, basis.sensitive, none, basis.first_stage[:, :0], basis.scale[: basis.q]
        )
    anchor = space.moments.origin[: len(basis.centre)]
    uncentre = np.eye(1 + len(anchor))
    uncentre[1:, 0] = anchor - basis.centre
    return Products(anchor, basis.pull(uncentre), n_outputs)


def first_stage(space: Space, n_outputs: int = 1) -> Products:
    """The scores of least squares on [1, S̃]."""
    gram = space.cov[: 1 + space.basis.q, : 1 + space.basis.q].copy()
    gram[0, 0] = 1.0
    return replace(coordinates(space, n_outputs, only_s=True), information=gram)


def on_sensitive(space: Space, slopes: Array) -> Linear:
    """S̃ times some slopes, as a function of Z."""
    theta = np.zeros((len(space.cov), slopes.shape[1]))
    theta[space.basis.alpha] = slopes
    return space.basis.linear(theta)


def likelihood_scores(problem: Problem, point: Point, rows: Rows) -> tuple[Products, PerRow]:
    """The scores in θ, and what gives their ``Factors``, for rows that the family has arranged."""
    basis, family, n_outputs = problem.basis, problem.family, point.theta.shape[1]

    def as_factors(block: Block, found: tuple[Array, Array | None, Array]) -> Factors:
        slope, rest, curvature = found
        return Factors(block.columns, slope, curvature, None if rest is None else rest[:, 1:, None])

    factors = PerRow.join(as_factors, family.scores(rows, basis.linear(point.theta)))
    if family.quadratic or (family.is_canonical and n_outputs == 1):
        information = point.hessian
    else:
        centre = basis.centre
        grams = PerRow.join(lambda b, f: b.columns.gram(b.weights * f.curvature, centre), factors)
        information = basis.pull_twice(rows.sum(grams.function, *grams.carried)) / rows.layout.nobs
    penalty = problem.fixed_penalty * family.n_free(n_outputs)
    products = coordinates(problem.space, n_outputs)
    return replace(products, information=information, penalty=penalty), factors


def _prior_root(problem: Problem) -> Array:
    if problem.prior is None:
        return np.zeros((len(problem.gram), 0))
    return problem.basis.pull(np.insert(problem.prior.T, 0, 0.0, axis=0))


def prior_curvature(problem: Problem) -> Array:
    """The part of the fixed penalty that is a prior, and so does not move with the scales."""
    root = _prior_root(problem)
    return root @ root.T / problem.rows.layout.nobs


def prior_errors(problem: Problem, n_outputs: int) -> Array:
    """The errors of the mean score that make a prior's share of the posterior variance.

    Rows that a term separates have residuals near 0, and alone would make that term look precise.
    """
    family, root, nobs = problem.family, _prior_root(problem), problem.rows.layout.nobs
    if root.size and family.has_scale:
        root *= family.likelihood(problem.rows, constant(problem.null.intercept), nobs).scale ** 0.5
    free = np.eye(n_outputs) - (family.n_free(n_outputs) < n_outputs) / n_outputs
    return np.kron(root / nobs, free)


def squares(space: Space, of_u: bool) -> tuple[Products, Callable[[Block], Factors]]:
    """The terms S̃², then Ũ² if asked, each less a constant, and what gives their ``Factors``.

    For a sparse x with fitted value f, (x − f)² is x (x − 2f), which is as sparse, plus f², which
    is linear in the products of [1, S̃].
    """
    basis, q = space.basis, space.basis.q
    at = basis.kept if of_u else basis.sensitive
    slopes = np.zeros((1 + q, len(at)))
    slopes[0] = basis.centre[at]
    slopes[1:, q:] = (basis.first_stage * basis.scale[:q, None])[:, : len(at) - q]
    is_thin = np.zeros(len(basis.centre), dtype=bool)
    for term in space.rows.layout.terms:
        is_thin[term.at] = [part.is_sparse for part in term.products for _ in range(part.width)]
    is_thin = is_thin[at]
    is_thin[q:] &= (crossed := is_thin[q:].sum() > (1 + q) ** 2)
    full, thin = np.flatnonzero(~is_thin), np.flatnonzero(is_thin)
    cross = np.einsum("aj,bj->jab", *[slopes[: crossed * (1 + q)] * is_thin] * 2).reshape(
        len(at), -1
    )
    own = np.eye(len(at))
    matrix = np.hstack([np.zeros((len(at), 1)), own[:, full], cross, own[:, thin]])
    to_s = on_sensitive(space, slopes[1:, full])
    width = matrix.shape[1] - 1

    def of_block(block: Block) -> Factors:
        columns, n = block.columns, len(block)
        dense = columns.array(at[full], slopes[0, full])
        dense = (dense - to_s(block) if of_u else dense) ** 2
        if len(thin) == 0:
            return Factors(Columns(dense, np.zeros(width)), np.ones((n, 1)))
        assert columns.sparse_at is not None
        x = sp.coo_array(columns.sparse[:, np.searchsorted(columns.sparse_at, at[thin])])
        fitted = slopes[0, thin[x.col]]
        if crossed:
            head = np.ones((n, 1 + q))
            head[:, 1:] = columns.array(basis.sensitive, slopes[0, :q]) / basis.scale[:q]
            fitted = np.einsum("ij,ij->i", head[x.row], slopes.T[thin[x.col]])
            dense = np.hstack([dense, (head[:, :, None] * head[:, None]).reshape(n, -1)])
        values = sp.csr_array((x.data * (x.data - 2 * fitted), (x.row, x.col)), x.shape)
        places = np.arange(dense.shape[1], width)
        return Factors(Columns(dense, np.zeros(width), values, places), np.ones((n, 1)))

    matrix /= basis.scale[: len(at), None] ** 2
    return Products(np.zeros(width), matrix, of_design=False), of_block
