"""The estimating equations of a two-stage ridge fit, with the first stage and the scales folded in.

Hold the basis fixed. An error in the first stage then changes how η is split, and nothing else:
it moves (a, α) by the regression of Uβ on [1, S̃], here called the shift. The penalty's slope in α,
μ = λ_r α, adds ũ (s̃ᵀC⁻¹μ) to a row's score for β, where C is the covariance of S̃; and an error in a
column's variance multiplies its penalty. So the q × p first-stage slopes never appear one by one.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from pyfairml.core.linalg import solve, solve_factored
from pyfairml.core.types import Array
from pyfairml.engines.basis import Basis
from pyfairml.engines.problem import Point, Problem, for_each_output
from pyfairml.families.base import Family
from pyfairml.models.influence import (
    first_stage,
    likelihood_scores,
    on_sensitive,
    prior_curvature,
    prior_errors,
    squares,
)
from pyfairml.rows.block import Block
from pyfairml.rows.per_row import PerRow
from pyfairml.rows.products import Factors, Terms, leading
from pyfairml.rows.rows import Rows


class Equations:
    """Each row's terms ψ, and the errors at a fixed λ_r as matrices that multiply their mean.

    With e a row's slope plus s̃ᵀC⁻¹μ, the columns of ψ are: the squared response; any ``extra``;
    [1, s̃, ũ] ⊗ e; [1, s̃] ⊗ (Uβ − κe); [1, s̃] ⊗ s̃ᵀC⁻¹μ; s̃²; and ũ², under ``lambda_``. With 1 / κ
    the mean curvature, Uβ − κe is about the residual of the working response on S alone, so each
    of the first two products is the score of one regression, and is corrected for its leverage.

    Attributes:
        shift: The error in (a, α) that leaves η as it is, as rows of the flattened θ.
        rotated: Minus the error of the score for α, with the rest profiled out, along the
            eigenvectors of its curvature.
        follow: How θ moves with each element of α when the rest is refitted.
        error: The error of the flattened (a, α, β), on the scale of θ.
        prior: As in ``Influence``.
        pull: As in ``Influence``.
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
) -> tuple[Terms, float]:
    """ψ and κ, given the slopes C⁻¹μ."""
    basis, space, family, n_outputs = problem.basis, problem.space, problem.family, slopes.shape[1]
    scores, factors = likelihood_scores(problem, point, rows)
    assert scores.information is not None
    kappa = family.n_free(n_outputs) / float(scores.information[0, 0])
    towards, only_u = on_sensitive(space, slopes), point.theta.copy()
    only_u[: 1 + basis.q] = 0
    u_beta, q = basis.linear(only_u), rows.layout.q
    scales, squared = squares(space, of_u=problem.ridge > 0)
    # Only least squares divides its penalties by sd(y).
    outcome = family.outcome(rows) if family.quadratic else None
    mean, unit = space.outcome_mean, problem.unit

    def combine(block: Block, score: Factors, *more: Array) -> list[Any]:
        s = leading(block.columns, q)
        added = s.dot(towards.coefs[1 : 1 + q], towards.centre[:q])
        y = 0 * block.weights if outcome is None else (outcome(block) - mean) / unit
        score = replace(score, values=score.values + added)
        rest = None if score.rest is None else -kappa * score.rest[:, :q]
        marginal = Factors(s, u_beta(block) - kappa * score.values, rest=rest)
        return [np.column_stack([y**2, *more]), score, marginal, Factors(s, added), squared(block)]

    on_s = first_stage(space, n_outputs)
    joined = PerRow.join(combine, factors, *([] if extra is None else [extra]))
    return Terms.of(joined, scores, on_s, replace(on_s, information=None), scales), kappa
