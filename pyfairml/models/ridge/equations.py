"""The estimating equations of a two-stage ridge fit, with the first stage and the scales folded in.

Hold the basis fixed. An error in the first stage then changes how η is split, and nothing else:
it moves (a, α) by the regression of Uβ on [1, S̃], here called the shift. The penalty's slope in α,
μ = λ_r α, adds ũ (s̃ᵀC⁻¹μ) to a row's score for β, where C is the covariance of S̃; and an error in a
column's variance multiplies its penalty. So the q × p first-stage slopes never appear one by one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse as sp

from pyfairml.core.linalg import solve, solve_factored
from pyfairml.core.types import Array
from pyfairml.engines.basis import Basis
from pyfairml.engines.problem import Point, Problem, for_each_output
from pyfairml.fairness.noise import centred_sensitive, row_products
from pyfairml.rows.block import Block
from pyfairml.rows.columns import Columns
from pyfairml.rows.per_row import PerRow
from pyfairml.rows.rows import Rows


class Equations:
    """Each row's terms ψ, and the errors at a fixed λ_r as matrices that multiply their mean.

    The columns of ψ are: the score on [1, Z], one output after another; [1, s̃] ⊗ s̃ᵀC⁻¹μ;
    [1, s̃] ⊗ Uβ; s̃²; the squared response; those for ũ², under ``lambda_``; and any ``extra``.

    Attributes:
        shift: The error in (a, α) that leaves η as it is, as rows of the flattened θ.
        rotated: Minus the error of the score for α, with the rest profiled out, along the
            eigenvectors of its curvature.
        sensitive_scores: The columns of ψ that enter the score for α, and nothing else.
        error: The error of the flattened (a, α, β), on the scale of θ.
    """

    def __init__(
        self,
        problem: Problem,
        point: Point,
        lambda_r: float,
        rows: Rows,
        extra: PerRow | None = None,
    ) -> None:
        basis, space, theta = problem.basis, problem.space, point.theta
        q, alpha, beta, n_outputs = basis.q, basis.alpha, basis.beta, theta.shape[1]
        #: The slope of the penalties in θ.
        pulled = problem.fixed_penalty @ theta
        if np.isinf(lambda_r):
            pulled[alpha] = -point.gradient[alpha]
        else:
            pulled[alpha] += lambda_r / problem.unit * theta[alpha]
        squares, to_squares = _squares(basis, rows) if problem.ridge else (None, np.zeros((0, 0)))
        self.terms = _terms(problem, theta, pulled[alpha], rows, squares, extra)

        n_raw, n_head = 1 + len(basis.centre), (1 + q) * n_outputs
        widths = [n_raw * n_outputs, n_head, n_head, q, 1, to_squares.shape[1], extra is not None]
        ends = np.cumsum(widths)
        raw, taken, moved, scales, response, others, _ = map(slice, ends - widths, ends)
        uncentre = np.eye(n_raw)
        uncentre[1:, 0] = space.moments.origin[: n_raw - 1] - basis.centre
        to_basis = basis.pull(uncentre)
        score = np.zeros((*theta.shape, ends[-1]))
        for output in range(n_outputs):
            score[:, output, raw][:, output * n_raw : (output + 1) * n_raw] = to_basis
        score[alpha, :, scales] = np.eye(q)[:, None] * pulled[alpha, :, None]
        if problem.family.quadratic:
            score[:, :, response] = -pulled[:, :, None] / 2
        if problem.ridge:
            score[beta, :, others] = to_squares[:, None] * pulled[beta, :, None]
        score = score.reshape(theta.size, -1)
        score[:n_head, taken] = -np.eye(n_head)
        self.sensitive_scores = slice(taken.start + n_outputs, taken.stop)

        gram = problem.gram[: 1 + q, : 1 + q]
        self.shift = np.zeros((n_head, ends[-1]))
        self.shift[:, moved] = for_each_output(solve(gram, np.eye(1 + q)), n_outputs)
        score[:, moved] -= point.hessian[:, :n_head] @ self.shift[:, moved]

        curvature = point.curvature
        factor, coupling, values, vectors = curvature.factors
        self.rotated = vectors.T @ (coupling.T @ score[curvature.rest] - score[curvature.alpha])
        #: How θ moves with each element of α when the rest is refitted.
        self.follow = np.empty((theta.size, len(values)))
        self.follow[curvature.alpha], self.follow[curvature.rest] = np.eye(len(values)), -coupling
        self.error = self.follow @ (vectors / (values + lambda_r / problem.unit)) @ self.rotated
        self.error[curvature.rest] -= solve_factored(factor, score[curvature.rest])


def _terms(
    problem: Problem,
    theta: Array,
    multiplier: Array,
    rows: Rows,
    squares: Callable[[Block, Array], Columns] | None,
    extra: PerRow | None,
) -> PerRow:
    basis, space = problem.basis, problem.space
    sensitive, origin = centred_sensitive(space), space.moments.origin[: len(basis.centre)]
    towards = solve(space.cov[basis.alpha, basis.alpha], multiplier)
    only_u = theta.copy()
    only_u[: 1 + basis.q] = 0
    u_beta, gap = basis.linear(only_u), basis.centre - origin
    # Only least squares divides its penalties by sd(y).
    outcome = problem.family.outcome(rows) if problem.family.quadratic else None
    mean, unit = space.outcome_mean, problem.unit

    def combine(block: Block, score: tuple[Array, Array | None], *more: Array) -> Columns:
        (slope, rest), s = score[:2], sensitive(block)
        head, added = np.column_stack([np.ones(len(block)), s]), s @ towards
        columns = block.columns
        if rest is not None:
            columns = Columns(columns.array(centre=origin), origin)
        parts = [_times(columns, origin, weights) for weights in (slope + added).T]
        if rest is not None:
            parts[0].dense[:] += rest
            parts[0].dense[:, 1:] += np.outer(gap, rest[:, 0]).T
        response = head[:, :1] if outcome is None else ((outcome(block) - mean) / unit) ** 2
        small = [row_products(head, added), row_products(head, u_beta(block)), s**2, response]
        others = [] if squares is None else [squares(block, head)]
        return side_by_side([*parts, *small, *others, *(values[:, :1] for values in more)])

    scores = problem.family.scores(rows, basis.linear(theta))
    return PerRow.join(combine, scores, *([] if extra is None else [extra]))


def _times(columns: Columns, origin: Array, weights: Array) -> Columns:
    """[1, Z − origin], with each row times its weight. A sparse column's origin is 0."""
    dense = np.empty((len(columns), 1 + columns.dense.shape[1]), order="F")
    dense[:, 0] = weights
    gap = (columns.origin - origin)[columns.dense_at]
    np.multiply(columns.dense + gap if gap.any() else columns.dense, dense[:, :1], out=dense[:, 1:])
    if columns.sparse_at is None:
        return Columns(dense, np.zeros(1 + columns.width))
    sparse = sp.diags_array(weights) @ columns.sparse
    return Columns(dense, np.zeros(1 + columns.width), sparse, columns.sparse_at + 1)


def side_by_side(parts: list[Any]) -> Columns:
    """Join arrays and ``Columns`` whose origin is 0."""
    dense, sparse, sparse_at, width = [], [], [], 0
    for part in parts:
        if isinstance(part, Columns) and part.sparse_at is not None:
            sparse.append(part.sparse)
            sparse_at.append(width + part.sparse_at)
        dense.append((part.dense if isinstance(part, Columns) else part).T)
        width += part.width if isinstance(part, Columns) else part.shape[1]
    joined = np.empty((sum(map(len, dense)), dense[0].shape[1]))
    np.concatenate(dense, out=joined)
    if not sparse:
        return Columns(joined.T, np.zeros(width))
    return Columns(joined.T, np.zeros(width), sp.hstack(sparse, "csr"), np.concatenate(sparse_at))


def _squares(basis: Basis, rows: Rows) -> tuple[Callable[[Block, Array], Columns], Array]:
    """What gives columns from a block and its [1, s̃], and the matrix that turns them into ũ².

    For a sparse x with fitted value f, (x − f)² is x (x − 2f), which is as sparse, plus f², which
    is linear in the products of [1, s̃].
    """
    q, at = basis.q, basis.predictors
    slopes = np.vstack([basis.centre[at], basis.first_stage * basis.scale[:q, None]])
    sparse_at = next(iter(list(rows.each(lambda block: block.columns.sparse_at))))
    is_thin = np.isin(at, [] if sparse_at is None else sparse_at)
    if is_thin.sum() <= (1 + q) ** 2:
        is_thin[:] = False
    full, thin = np.flatnonzero(~is_thin), np.flatnonzero(is_thin)
    matrix = np.zeros((len(at), len(at) + (1 + q) ** 2 * (len(thin) > 0)))
    matrix[np.concatenate([full, thin]), np.arange(len(at))] = 1
    if len(thin):
        matrix[thin, len(at) :] = row_products(slopes.T[thin], slopes.T[thin])

    def of_block(block: Block, head: Array) -> Columns:
        columns = block.columns
        u = columns.array(at[full], slopes[0, full]) - head[:, 1:] @ slopes[1:, full]
        if len(thin) == 0:
            return side_by_side([u**2])
        assert columns.sparse_at is not None
        x = sp.coo_array(columns.sparse[:, np.searchsorted(columns.sparse_at, at[thin])])
        fitted = np.einsum("ij,ij->i", head[x.row], slopes.T[thin[x.col]])
        values = sp.csr_array((x.data * (x.data - 2 * fitted), (x.row, x.col)), x.shape)
        own = Columns(u[:, :0], np.zeros(len(thin)), values, np.arange(len(thin)))
        return side_by_side([u**2, own, row_products(head, head)])

    return of_block, matrix / basis.scale[q:, None] ** 2
