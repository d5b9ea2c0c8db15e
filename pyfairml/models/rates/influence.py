"""The influence of each row on a ``rate_logit`` fit, and on the gaps of a fixed rule.

With x a row in the coordinates of the search, the fit solves, in turn,

    mean(x (p − y)) = 0                              for the unbounded model γ,
    Q (u − u₀) + mean(x D′ ℓ) = 0 along the sphere   for the point u and the multipliers in ℓ,
    R_g = the edge of its band                       for each cell whose multiplier is not 0,
    mean([z, 1] (σ(t + s z) − y)) = 0                for s, and under a fixed rate for t,

where ℓ is a row's cost plus the multipliers of its cells over their shares of the rows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import eigh, null_space
from scipy.special import expit, ndtri

from pyfairml.core.linalg import share
from pyfairml.core.types import Array
from pyfairml.fairness.influence import UnfairnessInfluence
from pyfairml.inference.influence import Influence
from pyfairml.inference.resample import Folds
from pyfairml.models.influence import likelihood_scores, prior_errors
from pyfairml.models.rates.cells import Cells
from pyfairml.models.rates.scores import SHRINKAGE, Smoothed
from pyfairml.models.rates.search import Search
from pyfairml.models.rates.solver import RateFit, Solution
from pyfairml.rows.block import Block
from pyfairml.rows.linear import Linear
from pyfairml.rows.per_row import PerRow
from pyfairml.rows.products import Factors, Terms
from pyfairml.rows.rows import Rows

_LEVELS = (np.arange(4000) + 0.5) / 4000


def fit_influence(solution: Solution) -> Influence:
    """The influence of the training rows on the coefficients."""
    solver, search = solution.solver, solution.search
    axes, problem = solver.axes, solver.problem
    scores, factors = likelihood_scores(problem, solver.point, solver.rows)
    moves = -solver.sign * axes.inverse.T / axes.information
    if search is None:
        terms = Terms.of(PerRow.join(lambda block, f: [block.y[:, :0], f], factors), scores)
    else:
        function, moves = _bounded(solution, search, moves)
        terms = Terms.of(PerRow.join(function, factors), replace(scores, information=None), scores)
    raw, prior = solver.sign * axes.matrix @ moves, prior_errors(problem, 1)
    return Influence(
        rows=solver.rows,
        terms=terms,
        params=Linear(axes.centre, raw).uncentred()[solver.at],
        raw=raw,
        n_parameters=len(moves),
        prior=np.pad(prior, ((moves.shape[1] - len(prior), 0), (0, 0))),
    )


def _bounded(
    solution: Solution, search: Search, of_unbounded: Array
) -> tuple[Callable[[Block, Factors], list[Any]], Array]:
    """The terms ψ, and the matrix that turns their mean into the error of s u + t e₀.

    ψ holds the indicators of the cells over their shares, those times the decision, the scores of
    the calibration, x D′ ℓ, and the unbounded model's scores, which ``of_unbounded`` turns into γ.
    """
    smoother, rows, rule = search.smoother, search.rows, solution.rule
    axes, cells, h, point = smoother.axes, smoother.cells, smoother.bandwidth, rule.centred
    scale, log_odds, identity = solution.scale, solution.log_odds, np.eye(len(point))
    combination = np.append(search.multipliers, search.cost_weight)
    calibrated = np.column_stack([point, identity[0]])[:, : 2 if search.rate else 1]
    scores = axes.score(np.column_stack([axes.free, calibrated]))

    def by_row(block: Block) -> tuple[Array, Array, Array, Array]:
        """[z, 1], D′, the unbounded probability and the fitted one."""
        free, own = np.split(scores(block), [1], axis=1)
        decisions, fitted = expit(own[:, 0] / h), expit(log_odds + scale * own[:, 0])
        return own, decisions * (1 - decisions) / h, expit(free[:, 0]), fitted

    def derivatives(block: Block) -> tuple[Array, Array]:
        (own, slopes, free, fitted), weights = by_row(block), block.weights / cells.nobs
        values = np.column_stack(
            [fitted - cells.outcome(block), own * (fitted - fitted**2)[:, None]]
        )
        return (
            block.columns.gram(weights * slopes * (free - free**2), axes.centre),
            block.columns.sums(values * weights[:, None], axes.centre),
        )

    def terms(block: Block, unbounded: Factors) -> list[Any]:
        own, slopes, free, fitted = by_row(block)
        loadings = cells.nobs * smoother.loadings(block, free)
        shares, errors = loadings[:, :-1].toarray(), own * (fitted - cells.outcome(block))[:, None]
        force = Factors(block.columns, (slopes * (loadings @ combination))[:, None])
        return [np.hstack([shares, shares * (own[:, :1] > 0), errors]), force, unbounded]

    near, sums = rows.sum(derivatives)
    near, sums = axes.matrix.T @ near @ axes.matrix, axes.matrix.T @ sums
    found = smoother.at(rows, point, combination)
    by_force, by_rates = _responses(search, point, found, near)
    origin = (identity - np.outer(search.origin, np.append(0, search.origin[1:]))) / axes.spread
    of_point = [
        -by_rates * rule.rates - by_force @ found.gradients[:-1].T * search.multipliers,
        by_rates,
        0 * calibrated,
        by_force @ axes.inverse.T,
        -by_force @ (search.anchor @ origin + search.cost_weight * SHRINKAGE * near) @ of_unbounded,
    ]
    curvature = sums[:, 1:] + axes.penalty @ calibrated
    by_scores = -calibrated @ np.linalg.inv(calibrated.T @ curvature)
    by_point = scale * (identity + by_scores @ curvature.T) + np.outer(by_scores[:, 0], sums[:, 0])
    moves = [by_point @ part for part in of_point]
    return terms, np.hstack([*moves[:2], by_scores, *moves[3:]])


def _responses(search: Search, point: Array, found: Smoothed, near: Array) -> tuple[Array, Array]:
    """How u answers an error in the Lagrangian's gradient, and errors in the rates."""
    _, hessian, tangents = search.expand(point, found)
    multipliers = search.multipliers
    held = np.abs(multipliers) > 1e-9
    floors = search.comparisons * np.where(multipliers > 0, search.stretch, 1.0)[:, None]
    contrasts = np.eye(len(held))[:, held] @ null_space(floors[held].T)
    normals = contrasts.T @ found.gradients[:-1] @ tangents
    free = null_space(normals)
    anchor = tangents.T @ search.anchor @ tangents
    near = tangents.T @ near @ tangents
    size = np.trace(free.T @ (hessian - anchor) @ free) / max(
        np.trace(free.T @ near @ free), 1e-300
    )
    typical = anchor + max(size, 0) * near
    values, vectors = (
        eigh(free.T @ hessian @ free, free.T @ typical @ free)
        if free.size
        else (np.zeros(0), np.zeros((0, 0)))
    )
    values = np.maximum((1 + values) / 2, 0.5)
    free = free @ vectors / np.sqrt(values)
    inverse = free @ free.T
    to_rates = (inverse @ hessian - np.eye(len(hessian))) @ np.linalg.pinv(normals) @ contrasts.T
    return -tangents @ inverse @ tangents.T, tangents @ to_rates


def gap_influence(
    rows: Rows, cells: Cells, decisions: Callable[[Block], Array], shift: Array | float = 0.0
) -> UnfairnessInfluence:
    """The influence of each row on each cell's rate. ``shift`` is added to the rates."""
    rates, size = cells.rates(rows, decisions), len(cells)

    def terms(block: Block) -> Array:
        errors = decisions(block)[:, None] - rates
        return (cells.nobs * cells.loadings(block).toarray() * errors)[:, :size]

    centre = np.clip(rates + shift, 0, 1)[:size]
    value, draws = float(cells.gaps(centre).max()), partial(_limits, cells, centre)
    return UnfairnessInfluence(rows, value, PerRow(terms), squared=False, draws=draws)


def overfitting(solution: Solution, refit: Callable[[Rows], RateFit]) -> Array:
    """How much higher each rate is on rows that a fit did not see than on those that it saw."""
    folds, cells = Folds.of(solution.solver.rows), solution.solver.cells
    fits = [replace(refit(rows), solver=None) for rows in folds.training()]

    def by_fold(block: Block) -> Array:
        assert block.extra is not None
        unseen, loadings = block.extra[:, :1] == np.arange(len(fits)), cells.loadings(block)
        decisions = np.column_stack([fit.decisions(block) for fit in fits])
        values = np.hstack([unseen, unseen * decisions, decisions]) * block.weights[:, None]
        return loadings.T @ values

    share_unseen, unseen, overall = np.split(folds.rows.sum(by_fold), 3, axis=1)
    return np.sum(unseen - share_unseen * share(overall - unseen, 1 - share_unseen), axis=1)


def _limits(cells: Cells, rates: Array, cov: Array, held_out: bool) -> Array:
    """Numbers whose quantiles are confidence limits for the largest gap.

    For an upper limit the rates scatter about their estimates, and any pair may come out on top.
    A lower limit is that of the pair that is furthest apart, adjusted for the number of pairs.
    """
    # A rate of 0 or 1 shows no variance, so each cell gets that of two more rows of each kind.
    padded = (rates * cells.counts + 2) / (cells.counts + 4)
    cov = cov + np.diag(np.maximum(padded * (1 - padded) - rates * (1 - rates), 0) / cells.counts)
    values, vectors = np.linalg.eigh(cov)
    normals = np.random.default_rng(0).permuted(np.tile(ndtri(_LEVELS), (len(cov), 1)), axis=1)
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    draws, gaps = np.clip(rates[:, None] + root @ normals, 0, 1), cells.gaps(rates)
    at = list(cells.comparisons.values())[gaps.argmax()]
    high, low = draws[at][np.argsort(rates[at], kind="stable")[[-1, 0]]]
    sd = share(high - low, cells.definition.denominator(high)).std()
    lower = np.maximum(gaps.max() + sd * ndtri(2 * _LEVELS[:2000] / len(list(cells.pairs()))), 0)
    return np.append(lower, np.sort(cells.gaps(draws).max(axis=0))[2000:])
