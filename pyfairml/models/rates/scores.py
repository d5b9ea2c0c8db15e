"""Linear scores in the coordinates of the search, and what one pass over the rows says of one.

A row is selected if its score z is positive. Scaling z changes no decision, so a score is a point
u = (a, v) with ‖v‖ = 1: a is its mean and v the direction of its slopes. The axes make the mean and
the unit variance hold under the weights p(1 − p) of the unbounded model, which give next to nothing
to wild values and separated levels.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit

from pyfairml.core.linalg import cholesky
from pyfairml.core.types import Array, Mask
from pyfairml.engines.problem import Point, Problem
from pyfairml.models.rates.cells import Cells
from pyfairml.rows.block import Block, Linear
from pyfairml.rows.rows import Rows

_HALF, _FINEST, _WIDEST = 512, 1e-5, 50.0
_STEP = np.arcsinh(_WIDEST / _FINEST) / _HALF
#: The cut-offs of z at which every pass counts decisions. They are dense near 0, and none is a
#: round number, so that no row ties with one. ``CUTS[ZERO]`` is the least positive one.
CUTS, ZERO = _FINEST * np.sinh(_STEP * (np.arange(-_HALF, _HALF) + 0.5)), _HALF
#: The middle of each bin that the cut-offs make.
MIDDLES = _FINEST * np.sinh(_STEP * np.arange(-_HALF, _HALF + 1))
#: A cut-off this near 0 is as good as 0.
NEAR = 3e-3
#: Sums of weights depend on their order by less than this share, which must decide nothing.
ROUNDING = 1e-12
# Rows further than this many bandwidths from the threshold add nothing of note to a Hessian.
_REACH = 8


@dataclass(frozen=True, eq=False)
class Axes:
    """The map from a point u to its score.

    Attributes:
        centre: The mean of each column of Z.
        matrix: Turns u into coefficients on [1, Z − centre].
        free: The unbounded model's log odds of the selected class, in these coordinates.
        information: The mean of p(1 − p) under that model.
        penalty: The matrix of that model's penalty on its coefficients.
    """

    centre: Array
    matrix: Array
    free: Array
    information: float
    penalty: Array

    @classmethod
    def of(cls, problem: Problem, point: Point, sign: int) -> "Axes":
        """From the unbounded fit. ``sign`` is −1 if the selected class is not the event."""
        basis, information = problem.basis, float(point.curvature.matrix[0, 0])
        factor = cholesky(point.curvature.matrix / information)
        inverse = solve_triangular(factor, np.eye(len(factor)), lower=True).T
        free = sign * point.theta[:, 0] @ factor
        penalty = inverse.T @ problem.fixed_penalty @ inverse
        return cls(basis.centre, basis.linear(inverse).coefs, free, information, penalty)

    @property
    def spread(self) -> float:
        """The length of the unbounded model's slopes: the log odds in one unit of its score."""
        return max(float(np.linalg.norm(self.free[1:])), 1e-6)

    def score(self, point: Array) -> Linear:
        """The score of a point, or those of the columns of a matrix."""
        return Linear(self.centre, self.matrix @ point.reshape(len(point), -1))


@dataclass(frozen=True, eq=False)
class Histogram:
    """The weight in each bin of the score: in each cell, then in all rows of either class."""

    cells: Cells
    weights: Array

    @classmethod
    def of(cls, cells: Cells, block: Block, score: Array) -> "Histogram":
        """Count one block's rows."""
        bins = np.arcsinh(score / _FINEST) / _STEP + _HALF + 0.5
        bins = np.clip(bins, 0, 2 * _HALF).astype(np.intp)
        members = np.vstack([cells.members(block), len(cells) + 1 + cells.outcome(block)])
        at, size = members.astype(np.intp) * len(MIDDLES) + bins, (len(cells) + 3) * len(MIDDLES)
        found = np.bincount(at.ravel(), np.tile(block.weights, len(at)), size)
        return cls(cells, np.delete(found.reshape(-1, len(MIDDLES)), len(cells), axis=0))

    def __add__(self, other: "Histogram") -> "Histogram":
        return Histogram(self.cells, self.weights + other.weights)

    @cached_property
    def rates(self) -> Array:
        """The share selected at each cut-off: in each cell, and last in all rows."""
        above = self.weights[:, :0:-1].cumsum(axis=1)[:, ::-1]
        overall = above[-2:].sum(axis=0) / self.cells.nobs
        return np.vstack([above[:-2] / self.cells.weights[:, None], overall])

    def cuts(self, rate: float | None) -> tuple[int, Mask]:
        """The cut-off that is meant, and all those that may be used.

        That is 0, and any. For a fixed rate, they are those that come closest to it, provided
        that the bins there are fine enough to tell: it is met to half a row, or as ties allow.
        """
        if rate is None:
            return ZERO, np.ones(len(CUTS), dtype=bool)
        miss = np.abs(self.rates[-1] - rate)
        closest = miss <= miss.min() + ROUNDING
        meant = self.nearest(closest)
        return meant, closest & (miss[meant] * self.cells.nobs <= 0.5001 or abs(CUTS[meant]) < NEAR)

    @staticmethod
    def nearest(cuts: Mask) -> int:
        """The position of the chosen cut-off that is nearest to 0; of a pair, the positive one."""
        return int(np.argmin(np.where(cuts, np.abs(CUTS - CUTS[ZERO] / 2), np.inf)))


class Smoothed(NamedTuple):
    """Means of the smoothed decisions: in each cell, in all rows, and last weighted by their cost.

    Attributes:
        histogram: The hard decisions.
        values: The means.
        gradients: Their derivatives in u, with a row for each.
        hessian: The second derivatives of one combination of them.
    """

    histogram: Histogram
    values: Array
    gradients: Array
    hessian: Array


def smoothed(
    rows: Rows, axes: Axes, cells: Cells, c: float, h: float, point: Array, combination: Array
) -> Smoothed:
    """The means at a point, in one pass, with each decision replaced by D = σ(z / h).

    Selecting a row costs c − y, where c is the threshold. The outcome y is shrunk towards the row's
    unbounded probability, which has less noise, by more the more coefficients could fit that noise.
    """
    shrinkage = len(point) / (len(point) + 50)
    scores = axes.score(np.column_stack([point, axes.free]))

    def of_block(block: Block) -> tuple[Histogram, Array, Array, Array]:
        (score, log_odds), columns = scores(block).T, block.columns
        outcome = (1 - shrinkage) * cells.outcome(block) + shrinkage * expit(log_odds)
        loadings, decisions = cells.loadings(block, (c - outcome) / cells.nobs), expit(score / h)
        slopes = block.weights * decisions * (1 - decisions) / h
        bends = (loadings @ combination) * slopes * (1 - 2 * decisions) / h
        bends[np.abs(score) > _REACH * h] = 0.0
        upward, downward = (
            columns.take(at).gram(np.abs(bends[at]), axes.centre)
            for at in (np.flatnonzero(bends > 0), np.flatnonzero(bends < 0))
        )
        return (
            Histogram.of(cells, block, score),
            (block.weights * decisions) @ loadings,
            columns.sums(loadings * slopes[:, None], axes.centre),
            upward - downward,
        )

    histogram, values, gradients, hessian = rows.sum(of_block)
    matrix = axes.matrix
    return Smoothed(histogram, values, gradients.T @ matrix, matrix.T @ hessian @ matrix)
