"""The influence of each row on a fit under Zafar's bound, and on its unfairness.

With the active constraints A and their multipliers ν, the fit solves

    the penalised score + cov(X, S_A) ν = 0,   cov(S_j, η) = ±c for j in A,

and, if c was found from r, |cor(S_k, η)| = r for the column k that is the most correlated.
"""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from pyfairml.core.linalg import share, varying
from pyfairml.core.types import Array
from pyfairml.engines.problem import Problem
from pyfairml.fairness.influence import UnfairnessInfluence
from pyfairml.inference.influence import Influence
from pyfairml.models.influence import likelihood_scores, prior_curvature, prior_errors, squares
from pyfairml.models.zafar.kink import Errors, Local, at_limit, kink_regions
from pyfairml.models.zafar.programme import Constraints
from pyfairml.rows.block import Block, Linear
from pyfairml.rows.moments import moments
from pyfairml.rows.products import Psi, RowScores, leading
from pyfairml.rows.rows import PerRow, Rows

_LEVELS = (np.arange(10_000) + 0.5) / 10_000


def zafar_influence(
    problem: Problem,
    constraints: Constraints,
    groups: Array,
    theta: Array,
    c: float,
    r: float | None,
    active: bool,
) -> Influence | None:
    """The influence of the training rows on the fit θ at the limit c, which r gave, if not None.

    The bounded columns are S @ ``groups``.
    """
    basis, space, family, rows = problem.basis, problem.space, problem.family, problem.rows
    point, linear, (q, k) = problem.at(theta), basis.linear(theta), groups.shape
    if not point.is_exact:
        return None
    scores, factors = likelihood_scores(problem, point, rows)
    scales, squared = squares(space, of_u=True) if problem.ridge else (None, None)
    products = [scores] if scales is None else [scores, scales]

    # ψ holds Sν, the squared response, S η, S², η², the score with Sν added, and any X².
    unit = np.eye(3 + 2 * k + sum(len(part.matrix) for part in products))
    added, response, with_eta, of_s, of_eta, score, of_x = np.split(
        unit, np.cumsum([1, 1, k, k, 1, len(theta)])
    )
    errors = prior_errors(problem, 1)
    prior, score = score.T @ errors, score.copy()
    score[0] -= added[0]
    if problem.ridge:
        pulled = (problem.fixed_penalty - prior_curvature(problem)) @ theta
        score[1:] += pulled[1:] * (of_x - family.quadratic * response / 2)
    noise = Errors(constraints.axes.T @ score, with_eta, of_s, of_eta[0])
    local = Local(problem, constraints, noise, point)
    binding = local.binding(c) if active else local.unbound
    multipliers = np.zeros((k, 1))
    multipliers[binding.active, 0] = binding.signs * at_limit(binding.multipliers, c)[:, 0]
    cov = space.moments.cov[:q, :q]
    standard = groups / np.sqrt(np.sum(groups * (cov @ groups), axis=0))
    towards = standard @ multipliers
    outcome = family.outcome(rows) if family.quadratic and problem.ridge else None
    mean, size = space.outcome_mean, problem.unit

    def combine(block: Block, own: RowScores) -> list[Any]:
        s = leading(block.columns, q).dot(standard, linear.centre[:q])
        eta = linear(block) - theta[0]
        y = 0 * eta if outcome is None else (outcome(block) - mean) / size
        pull = s @ multipliers
        own = replace(own, values=own.values + pull)
        found = [np.hstack([pull, y**2, s * eta, s**2, eta**2]), own]
        return found if squared is None else [*found, squared(block)]

    at = np.append(0, np.arange(1 + q, 1 + len(basis.centre)))[int(not family.has_intercept) :]

    def raw_of(z: Array) -> Array:
        raw = basis.linear(constraints.axes @ z).coefs
        if not family.has_intercept:
            raw[0] = basis.centre @ raw[1:]
        return raw

    def params_of(raw: Array) -> Array:
        return Linear(basis.centre, raw).uncentred()[at]

    constant, from_r = active and not theta[1:].any(), r is not None and active and c > 0
    moved = at_limit(binding.z, local.limit(binding, c, r) if from_r and r else c)[:, 1:]
    if constant:
        moved = np.zeros_like(moved)
        moved[0] = -score[0] / point.hessian[0, 0]
    raw, kept = raw_of(moved), np.flatnonzero(np.isin(at, np.append(0, 1 + basis.predictors)))
    follow = np.eye(len(raw))[:, at[kept]]
    follow[0] = 0 if family.has_intercept else basis.centre @ follow[1:]
    smooth = r == 1 or (active and c == 0) or not theta[1:].any()
    to_params = params_of(raw_of(np.eye(len(moved))))[kept]
    return Influence(
        rows=rows,
        terms=Psi.of(PerRow.join(combine, factors), *products),
        params=params_of(raw),
        raw=raw,
        n_parameters=family.has_intercept + (0 if constant else len(theta) - 1),
        kink=None if smooth else partial(kink_regions, local, binding, c, r, kept, to_params),
        follow=np.vstack([params_of(follow), follow]),
        prior=prior,
        pull=0.0 if family.quadratic else float(np.sum(towards * (cov @ towards))),
    )


def bound_influence(
    rows: Rows, linear: Linear, groups: Array, correlation: bool
) -> UnfairnessInfluence:
    """The influence of rows on the covariance or correlation of a fixed η with S @ ``groups``."""
    layout, found, (q, k) = rows.layout, moments(rows), groups.shape
    d = len(layout.names)
    both = np.column_stack([np.vstack([groups, np.zeros((d - q, k))]), linear.coefs[1:]])
    cov, mean = both.T @ found.cov[:d, :d] @ both, found.mean[:d]
    variance = np.maximum(np.diag(cov), 0.0)
    # A level that these rows lack leaves the variance of the baseline's indicator as rounding.
    sd = np.sqrt(variance) * varying(variance, 1e7 * np.sqrt(found.variance[:d] @ both**2))
    inverse = share(np.ones(k + 1), sd)
    cor = cov[:k, k] * inverse[:k] * inverse[k]
    unit = np.ones(k) if correlation else share(sd[:k] * sd[k], 1 - 1 / layout.repeats)

    def terms(block: Block) -> Array:
        s, eta = np.hsplit(block.columns.dot(both * inverse, mean), [k])
        return unit * (s * eta - cor / 2 * (s**2 + eta**2) if correlation else s * eta)

    values = cor * unit
    largest, draws = float(np.abs(values).max()), partial(_largest, values)
    return UnfairnessInfluence(rows, largest, PerRow(terms), squared=False, draws=draws)


def _largest(values: Array, cov: Array, held_out: bool) -> Array:
    """Numbers whose quantiles are confidence limits for the largest absolute value."""
    sd = np.sqrt(np.maximum(np.diag(cov), 0.0))
    # On new rows, an upper limit need only hold for the truly largest; a lower one, for all.
    columns = max(int(np.count_nonzero(sd)), 1) if held_out else 1
    z = ndtri(np.where(_LEVELS < 0.5, _LEVELS / columns, _LEVELS))
    limits = np.maximum((np.abs(values)[:, None] + np.outer(sd, z)).max(axis=0), 0.0)
    if not held_out:
        # Fitting pinned the values on these rows, so the population's scatter around them, and any
        # may come out on top. One that X cannot move does not, so lower limits do not count on it.
        sizes, axes = np.linalg.eigh(share(cov, np.outer(sd, sd)))
        root = (axes * np.sqrt(np.maximum(sizes, 0.0))) @ axes.T
        draws = np.abs(values[:, None] + sd[:, None] * (root @ _normals(len(values)))).max(axis=0)
        limits[len(z) // 2 :] = np.sort(draws)[len(z) // 2 :]
    return limits


@lru_cache(maxsize=1)
def _normals(q: int) -> Array:
    """A seeded Latin hypercube of standard normals, (q, draws)."""
    return np.random.default_rng(0).permuted(np.tile(ndtri(_LEVELS), (q, 1)), axis=1)
