"""The estimating equations that the linear models share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse as sp

from pyfairml.core.linalg import solve, solve_factored
from pyfairml.core.types import Array
from pyfairml.engines.basis import Basis, Space
from pyfairml.engines.problem import Point, Problem, for_each_output
from pyfairml.families.base import Family
from pyfairml.rows.block import Block, Columns, Linear, constant
from pyfairml.rows.products import Psi, RowScores, ScoreForm, leading
from pyfairml.rows.rows import PerRow, Rows


def _coordinates(basis: Basis, anchor: Array, n_outputs: int) -> ScoreForm:
    """The terms [1, S̃, Ũ] ⊗ v. With an ``anchor`` for S alone, they are [1, S̃] ⊗ v."""
    uncentre = np.eye(1 + len(basis.centre), 1 + len(anchor))
    uncentre[1 : 1 + len(anchor), 0] = anchor - basis.centre[: len(anchor)]
    size = 1 + np.count_nonzero(basis.kept < len(anchor))
    return ScoreForm(anchor, basis.pull(uncentre)[:size], n_outputs)


def _on_sensitive(space: Space, slopes: Array) -> Linear:
    """S̃ times some slopes, as a function of Z."""
    theta = np.zeros((len(space.cov), slopes.shape[1]))
    theta[space.basis.alpha] = slopes
    return space.basis.linear(theta)


def likelihood_scores(problem: Problem, point: Point, rows: Rows) -> tuple[ScoreForm, PerRow]:
    """The scores in θ, and what gives their values, for rows that the family has arranged."""
    basis, family, n_outputs = problem.basis, problem.family, point.theta.shape[1]

    def as_factors(block: Block, found: tuple[Array, Array | None, Array]) -> RowScores:
        slope, rest, curvature = found
        return RowScores(
            block.columns, slope, curvature, None if rest is None else rest[:, 1:, None]
        )

    factors = PerRow.join(as_factors, family.scores(rows, basis.linear(point.theta)))
    if family.quadratic or (family.is_canonical and n_outputs == 1):
        information = point.hessian
    else:
        centre = basis.centre
        grams = PerRow.join(lambda b, f: b.columns.gram(b.weights * f.curvature, centre), factors)
        information = basis.pull_twice(rows.sum(grams.function, *grams.carried)) / rows.layout.nobs
    penalty = problem.fixed_penalty * family.n_free(n_outputs)
    products = _coordinates(basis, problem.space.moments.origin[: len(basis.centre)], n_outputs)
    surplus = None if family.has_intercept else -point.gradient[:, 0]
    return replace(products, information=information, penalty=penalty, surplus=surplus), factors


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
    return np.asarray(np.kron(root / nobs, free), float)


def squares(space: Space, of_u: bool) -> tuple[ScoreForm, Callable[[Block], RowScores]]:
    """The terms S̃², then Ũ² if asked, each less a constant, and what gives their ``RowScores``.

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
    head = slopes[: crossed * (1 + q)] * is_thin
    cross = np.einsum("aj,bj->jab", head, head).reshape(len(at), -1)
    own = np.eye(len(at))
    matrix = np.hstack([np.zeros((len(at), 1)), own[:, full], cross, own[:, thin]])
    to_s = _on_sensitive(space, slopes[1:, full])
    width = matrix.shape[1] - 1

    def of_block(block: Block) -> RowScores:
        columns, n = block.columns, len(block)
        dense = columns.array(at[full], slopes[0, full])
        dense = (dense - to_s(block) if of_u else dense) ** 2
        if len(thin) == 0:
            return RowScores(Columns(dense, np.zeros(width)), np.ones((n, 1)))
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
        return RowScores(Columns(dense, np.zeros(width), values, places), np.ones((n, 1)))

    matrix /= basis.scale[: len(at), None] ** 2
    return ScoreForm(np.zeros(width), matrix, of_design=False), of_block


class Equations:
    """The equations of a two-stage ridge fit at a fixed λ_r, with the first stage folded in.

    Hold the basis fixed. An error in the first stage then changes how η is split, and nothing else:
    it moves (a, α) by the regression of Uβ on [1, S̃], here called the shift. The penalty's slope in
    α, μ = λ_r α, adds ũ (s̃ᵀC⁻¹μ) to a row's score for β, where C is the covariance of S̃; and an
    error in a column's variance multiplies its penalty. So the first-stage slopes never appear.

    With e a row's slope plus s̃ᵀC⁻¹μ, the columns of ψ are: the squared response; any ``extra``;
    [1, s̃, ũ] ⊗ e; [1, s̃] ⊗ (Uβ − κe); [1, s̃] ⊗ s̃ᵀC⁻¹μ; s̃²; and ũ², under ``lambda_``. With 1 / κ
    the mean curvature, Uβ − κe is about the residual of the working response on S alone, so each
    of the first two products is the score of one regression, and is corrected for its leverage.

    Attributes:
        terms: ψ. The next four are matrices, and all but ``follow`` multiply its mean.
        shift: The error in (a, α) that leaves η as it is, as rows of the flattened θ.
        rotated: Minus the error of the score for α, with the rest profiled out, along the
            eigenvectors of its curvature.
        follow: How θ moves with each element of α when the rest is refitted.
        error: The error of the flattened (a, α, β), on the scale of θ.
    """

    def __init__(
        self,
        problem: Problem,
        point: Point,
        lambda_r: float,
        rows: Rows,
        extra: PerRow | None = None,
        n_extra: int = 1,
    ) -> None:
        basis, theta, prior = problem.basis, point.theta, prior_curvature(problem)
        q, alpha, n_outputs = basis.q, basis.alpha, theta.shape[1]
        # The slope in θ of the penalties on standardised columns.
        pulled = (problem.fixed_penalty - prior) @ theta
        if np.isinf(lambda_r):
            pulled[alpha] = -(point.gradient + prior @ theta)[alpha]
        else:
            pulled[alpha] = lambda_r / problem.unit * theta[alpha]
        towards = solve(problem.gram[alpha, alpha], pulled[alpha])
        self.pull = 0.0 if problem.family.quadratic else float(np.sum(pulled[alpha] * towards))
        self.terms, kappa = _terms(problem, point, towards, rows, extra)
        own, marginal, taken, scales = self.terms.places(1 + (n_extra if extra else 0))
        n_head, head = (1 + q) * n_outputs, slice(own.start, own.start + (1 + q) * n_outputs)

        score = np.zeros((*theta.shape, scales.stop))
        scaled = np.arange(scales.stop - scales.start)
        score[1 + scaled, :, scales.start + scaled] = pulled[1 + scaled]
        if problem.family.quadratic:
            score[:, :, 0] = -pulled / 2
        score = score.reshape(theta.size, -1)
        score[:, own], score[:n_head, taken] = np.eye(theta.size), -np.eye(n_head)

        inverse = for_each_output(solve(problem.gram[: 1 + q, : 1 + q], np.eye(1 + q)), n_outputs)
        self.shift = np.zeros((n_head, scales.stop))
        self.shift[:, marginal], self.shift[:, head] = inverse, kappa * inverse
        moved = (point.hessian + for_each_output(prior, n_outputs))[:, :n_head] @ inverse
        score[:, marginal] -= moved
        score[:, head] -= kappa * moved
        errors = prior_errors(problem, n_outputs)
        self.prior = np.zeros((scales.stop, errors.shape[1]))
        self.prior[own], self.prior[marginal] = errors, -kappa * errors[:n_head]

        curvature = point.curvature
        factor, coupling, values, vectors = curvature.factors
        self.rotated = vectors.T @ (coupling.T @ score[curvature.rest] - score[curvature.alpha])
        self.follow = np.empty((theta.size, len(values)))
        self.follow[curvature.alpha], self.follow[curvature.rest] = np.eye(len(values)), -coupling
        self.error = self.follow @ (vectors / (values + lambda_r / problem.unit)) @ self.rotated
        self.error[curvature.rest] -= solve_factored(factor, score[curvature.rest])


def coefficient_errors(
    basis: Basis, family: Family, error: Array, shift: Array | None = None
) -> tuple[Array, Array]:
    """``Influence.params`` and ``raw``, from the errors of the flattened θ, one in each column.

    ``shift`` is the part of the errors of (a, α) that leaves η as it is.
    """
    width, size = error.shape[1], 1 + len(basis.scale)
    params = np.nan_to_num(basis.params(error.reshape(size, -1)), copy=False)
    if shift is not None:
        error = np.vstack([error[: len(shift)] - shift, error[len(shift) :]])
    raw = basis.linear(error.reshape(size, -1)).coefs
    if not family.has_intercept:
        raw[0] -= params[0]
        params = params[1:]
    return params.reshape(-1, width), raw.reshape(-1, width)


def _terms(
    problem: Problem, point: Point, slopes: Array, rows: Rows, extra: PerRow | None
) -> tuple[Psi, float]:
    """ψ and κ, given the slopes C⁻¹μ."""
    basis, space, family, n_outputs = problem.basis, problem.space, problem.family, slopes.shape[1]
    scores, factors = likelihood_scores(problem, point, rows)
    assert scores.information is not None
    kappa = family.n_free(n_outputs) / float(scores.information[0, 0])
    towards, only_u = _on_sensitive(space, slopes), point.theta.copy()
    only_u[: 1 + basis.q] = 0
    u_beta, q = basis.linear(only_u), rows.layout.q
    scales, squared = squares(space, of_u=problem.ridge > 0)
    # Only least squares divides its penalties by sd(y).
    outcome = family.outcome(rows) if family.quadratic else None
    mean, unit = space.outcome_mean, problem.unit

    def combine(block: Block, score: RowScores, *more: Array) -> list[Any]:
        s = leading(block.columns, q)
        added = s.dot(towards.coefs[1 : 1 + q], towards.centre[:q])
        y = 0 * block.weights if outcome is None else (outcome(block) - mean) / unit
        score = replace(score, values=score.values + added)
        rest = None if score.rest is None else -kappa * score.rest[:, :q]
        marginal = RowScores(s, u_beta(block) - kappa * score.values, rest=rest)
        return [
            np.column_stack([y**2, *more]),
            score,
            marginal,
            RowScores(s, added),
            squared(block),
        ]

    on_s = _coordinates(basis, space.moments.origin[:q], n_outputs)
    first_stage = replace(on_s, information=problem.gram[: 1 + basis.q, : 1 + basis.q])
    joined = PerRow.join(combine, factors, *([] if extra is None else [extra]))
    return Psi.of(joined, scores, first_stage, on_s, scales), kappa
