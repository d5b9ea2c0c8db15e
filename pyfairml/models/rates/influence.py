"""The sampling error of a rule's gaps, and of the coefficients where the bound does not bind.

Where it binds, the search has many local minima, and a sandwich from its smoothed equations gave
as little as a quarter of the true error. Those fits are left to the bootstrap.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse as sp
from scipy.linalg import inv
from scipy.special import ndtri

from pyfairml.core.linalg import share
from pyfairml.core.types import Array
from pyfairml.fairness.influence import UnfairnessInfluence
from pyfairml.inference.estimator import Influence
from pyfairml.inference.resample import Folds
from pyfairml.models.influence import likelihood_scores, prior_errors
from pyfairml.models.rates.cells import Cells
from pyfairml.models.rates.solver import RateFit, Solver
from pyfairml.rows.block import Block, Linear
from pyfairml.rows.products import Psi
from pyfairml.rows.rows import PerRow, Rows

_LEVELS = (np.arange(4000) + 0.5) / 4000
# The shift's variance counts once for its own noise, and twice more because ``confidence`` tries
# several bounds and stops where that noise is low.
_SHIFT_VARIANCES = 3


def unbounded_influence(solver: Solver) -> Influence:
    """The influence of the training rows on ordinary logistic regression."""
    problem, axes = solver.problem, solver.axes
    scores, factors = likelihood_scores(problem, solver.point, solver.rows)
    raw = -problem.basis.linear(inv(solver.point.curvature.matrix)).coefs
    return Influence(
        rows=solver.rows,
        terms=Psi.of(PerRow.join(lambda block, f: [block.y[:, :0], f], factors), scores),
        params=Linear(axes.centre, raw).uncentred()[solver.at],
        raw=raw,
        n_parameters=raw.shape[1],
        prior=prior_errors(problem, 1),
    )


def gap_influence(
    rows: Rows, cells: Cells, *parts: Callable[[Block], Array]
) -> UnfairnessInfluence:
    """The influence of each row on each cell's rate, which is the sum of the means of ``parts``."""
    means, size = [cells.rates(rows, part) for part in parts], len(cells)

    def terms(block: Block) -> Array:
        loadings = cells.nobs * sp.csr_array(cells.loadings(block)).toarray()
        pairs = zip(parts, means, strict=True)
        return np.hstack([(loadings * (f(block)[:, None] - mean))[:, :size] for f, mean in pairs])

    rates = np.clip(sum(means), 0, 1)[:size]
    value, draws = float(cells.gaps(rates).max()), partial(_limits, cells, rates)
    return UnfairnessInfluence(rows, value, PerRow(terms), squared=False, draws=draws)


def cross_fitted_gap(
    solver: Solver, fit: RateFit, refit: Callable[[Rows], RateFit]
) -> UnfairnessInfluence:
    """The training rates, plus the shift from rows that a fit saw to rows that it did not.

    A row's shift is its decision by the fit without its fold, less the mean of the other fits'.
    """
    folds = Folds.of(solver.rows)
    fits = [replace(refit(rows), solver=None) for rows in folds.training()]

    def shift(fold: int, block: Block) -> Array:
        made = np.column_stack([other.decisions(block) for other in fits])
        return made[:, [fold]] - np.delete(made, fold, axis=1).mean(axis=1, keepdims=True)

    rows = folds.scored([partial(shift, fold) for fold in range(len(fits))])
    return gap_influence(
        rows, solver.cells, fit.decisions, lambda block: np.asarray(block.extra)[:, 0]
    )


def _limits(cells: Cells, rates: Array, cov: Array, held_out: bool) -> Array:
    """Numbers whose quantiles are confidence limits for the largest gap.

    For an upper limit the rates scatter about their estimates, and any pair may come out on top.
    A lower limit is that of the pair that is furthest apart, adjusted for the number of pairs.
    """
    size = len(rates)
    cov = cov[:size, :size] + (_SHIFT_VARIANCES * cov[size:, size:] if len(cov) > size else 0)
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
