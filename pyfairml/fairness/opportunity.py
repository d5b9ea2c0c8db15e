"""Equality of opportunity: how much S explains of the prediction, beside the true response."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pyfairml.core.errors import Note
from pyfairml.core.linalg import quadratic_form, regression, share
from pyfairml.core.types import Array
from pyfairml.engines.basis import Space, standardise
from pyfairml.engines.newton import Newton
from pyfairml.engines.problem import Point, Problem
from pyfairml.fairness.base import Definition, Derivative, rank
from pyfairml.fairness.influence import variance_share_influence
from pyfairml.fairness.value import Fairness
from pyfairml.families.base import Family
from pyfairml.families.binomial import Binomial
from pyfairml.responses import Binary
from pyfairml.rows.block import Block, Columns, Linear
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import PerRow, Rows

# A class that is predicted for fewer rows than this tells nothing about who gets it.
_FEW_ROWS = 10
_ONE_CLASS = Note(
    "Every row, or nearly, gets the same predicted class, which leaves eo-komiyama nothing to "
    "compare. The unfairness here is eo-conditional instead, which measures the scores."
)


class ConditionalOpportunity(Definition):
    """Var(Sφ) / Var(yψ + Sφ), from the least-squares fit η = c + yψ + Sφ + ε."""

    name = "eo-conditional"
    description = (
        "the share that the sensitive attributes take, with the true outcome held fixed, of all "
        "that they and the outcome explain of the model's score (equality of opportunity)"
    )
    zero_is_minimiser = True
    #: Whether φ is estimated with y held fixed.
    given = True

    def __init__(self, space: Space, reference: Any = None, held_out: bool = False) -> None:
        super().__init__(space, reference, held_out)
        alpha, q = self.basis.alpha, self.basis.q
        #: The covariance of [S̃, y*] with [1, S̃, Ũ], and with itself.
        self.cross = np.vstack([space.cov[alpha], space.cross.T])
        with_outcome = np.vstack([space.cross[alpha], space.outcome_cov])
        self.joint = np.hstack([self.cross[:, alpha], with_outcome])
        #: The number of columns of [S̃, y*] in the regression that gives φ.
        self.width = k = len(self.joint) if self.given else q
        #: The maps from θ to the slopes on [S̃, y*], and to φ.
        self.slopes = regression(self.joint, self.cross)
        self.to_phi = regression(self.joint[:k, :k], self.cross[:k])[:q]

    def _variances(self, theta: Array) -> tuple[Array, Array]:
        q = self.basis.q
        of_s = quadratic_form(self.joint[:q, :q], self.to_phi @ theta)
        return of_s, quadratic_form(self.joint, self.slopes @ theta)

    def derivative(self, point: Point) -> Derivative:
        theta, q, (of_s, whole) = point.theta, self.basis.q, self._variances(point.theta)
        gradient = self.to_phi.T @ (self.joint[:q, :q] @ self.to_phi @ theta)
        gradient -= share(of_s, whole) * self.cross.T @ (self.slopes @ theta)
        return Derivative(gradient * share(2.0, whole), lambda at: share(*self._variances(at)))

    def influence(self, theta: Array, rows: Rows) -> PerRow:
        return variance_share_influence(self.space, rows, theta, of_fit=True, given=self.given)

    def measure(self, theta: Array) -> Fairness:
        q, total = self.basis.q, float(quadratic_form(self.space.cov, theta))
        of_s, whole = map(float, self._variances(theta))
        of_y = float(quadratic_form(self.joint[q:, q:], self.slopes[q:] @ theta))
        found = _shares(self.name, of_s, of_y if self.given else whole - of_s, whole, total)
        if not self.held_out:
            return found

        def by_chance(width: int, of: int) -> float:
            """What chance adds to the variance of the first columns' part of a regression."""
            joint = self.joint[:width, :width]
            inverse = regression(joint, np.eye(width))
            residual = total - float(quadratic_form(inverse, self.cross[:width] @ theta))
            return self.chance(residual, rank(joint)) * np.sum((joint * inverse)[:of, :of])

        k = len(self.joint)
        ratio = of_s - by_chance(self.width, q), whole - by_chance(k, k)
        return replace(found, ratios=({"": ratio},))


class KomiyamaSquares(ConditionalOpportunity):
    """The share of the explained sum of squares of η that S takes when it enters before y."""

    name = "eo-komiyama"
    description = (
        "the share that the sensitive attributes take, when they are counted first, of all that "
        "they and the true outcome explain of the predictions (equality of opportunity)"
    )
    zero_is_minimiser = given = False

    @classmethod
    def form(cls, family: Family) -> type[Definition]:
        return cls if family.variance_form else KomiyamaDeviances


def _shares(name: str, of_s: float, of_y: float, whole: float, total: float) -> Fairness:
    """The result, from what S explains, what y does, what both do, and the total."""
    parts = {"r_squared_S": float(share(of_s, total)), "r_squared_y": float(share(of_y, total))}
    return Fairness(float(share(of_s, whole)), name, parts)


def _auxiliary(response: Callable[[Block], Array], block: Block) -> Block:
    """The rows with [S, y] as their predictors, and another response."""
    columns = Columns.of(np.hstack([block.S, block.y]))
    return replace(block, y=response(block), columns=columns, q=0)


class _Regressions(NamedTuple):
    """The GLMs of a prediction on nothing, on S, and on S and y; and the value that they give.

    ``weights`` turn a row's three deviances into its influence on the value. Each GLM is at its
    optimum, so the errors of its coefficients do not move the value to first order.
    """

    fairness: Fairness
    linears: list[Linear]
    weights: Array


class KomiyamaDeviances(Definition):
    """The same share in deviances, from GLMs of the prediction on S, and on S and y.

    The prediction is the mean for a count. For classes it is the predicted class, which makes the
    value a step function of θ. If all rows, or all but a few, get one class, that says nothing of
    the model, and ``eo-conditional`` is measured instead.
    """

    name = "eo-komiyama"
    description = KomiyamaSquares.description

    def __init__(self, space: Space, reference: Any = None, held_out: bool = False) -> None:
        super().__init__(space, reference, held_out)
        own, self._instead = space.rows.layout, ConditionalOpportunity(space, None, held_out)
        self.smooth = not own.response.classes
        self.family: Any = Binomial() if isinstance(own.response, Binary) else space.family
        self._layout = replace(own, sensitive=(), predictors=own.sensitive + own.response.names)
        self._moments = found = moments(self._rows(lambda block: block.y))
        of_y = range(own.q, len(self._layout.names))
        self._bases = [standardise(found, self._layout, without=at)[0] for at in (of_y, ())]
        self._known: dict[bytes, _Regressions] = {}
        self._latest: dict[tuple[int, ...], Array] = {}

    def _rows(self, response: Callable[[Block], Array]) -> Rows:
        return self.space.rows.map(partial(_auxiliary, response), self._layout).cached()

    def _solve(self, problem: Problem) -> tuple[Linear, float]:
        """An auxiliary GLM, from the latest one of its shape, and what it gains in loss."""
        null = problem.start
        latest = self._latest.get(null.theta.shape)
        start = null if latest is None else problem.at(latest)
        point = Newton().solve(problem, 0.0, start if start.loss < null.loss else null)
        self._latest[null.theta.shape], gradient = point.theta, point.gradient.ravel()
        # The ridge keeps a separated GLM short of its least loss. What is left decays
        # exponentially, so it equals the Newton decrement gᵀH⁻¹g.
        left = float(gradient @ regression(point.hessian, gradient[:, None])[:, 0])
        return problem.basis.linear(point.theta), null.loss - point.loss + left

    def _fit(self, rows: Rows) -> _Regressions:
        # Predicted classes are often separated. Where they are not, so slight a ridge moves the
        # deviance by its square, which is below rounding.
        ridge, bases = 0.0 if self.smooth else 1e-8, self._bases
        problems = [Problem(Space(rows, self.family, at, self._moments), ridge) for at in bases]
        ((on_s, by_s), (on_both, by_both)), null = map(self._solve, problems), problems[0].start
        fairness = _shares(self.name, max(by_s, 0.0), by_both - max(by_s, 0.0), by_both, null.loss)
        if self.held_out:
            # A useless coefficient gains a χ² of deviance, times the dispersion: 1 for classes.
            free = self.space.family.n_free(null.theta.shape[1]) / (2 * self.n_effective)
            part, whole = (
                gain - k * (self.chance(null.loss - gain, k) if self.smooth else free)
                for gain, k in ((by_s, len(bases[0].scale)), (by_both, len(bases[1].scale)))
            )
            fairness = replace(fairness, ratios=({"": (part, whole)},))
        weights = np.array([1 - fairness.value, -1, fairness.value]) * share(0.5, by_both)
        return _Regressions(fairness, [bases[0].linear(null.theta), on_s, on_both], weights)

    def _regressions(self, theta: Array) -> tuple[Callable[[Block], Array], _Regressions] | None:
        """What gives the prediction at θ, and its GLMs; ``None`` if it is nearly one class."""
        family, linear, centre = self.space.family, self.basis.linear(theta), self._bases[1].centre

        def mean(block: Block) -> Array:
            return family.inverse_link(block.with_offset(linear(block)))

        if self.smooth:
            return mean, self._fit(self._rows(mean))
        # One indicator for each class; a binary response has only that of its second.
        labels = np.arange(theta.shape[1]) if theta.shape[1] > 1 else np.array([1])

        def classes(block: Block) -> Array:
            return (family.classify(block.with_offset(linear(block)))[:, None] == labels) * 1.0

        rows, nobs = self._rows(classes), self._layout.nobs
        sums = rows.sum(lambda block: block.columns.sums(block.y * block.weights[:, None], centre))
        if min(nobs - sums[0].max(), sums[0].sum()) < min(_FEW_ROWS, nobs / 20) - 1e-9:
            return None
        # The GLMs depend on the classes through these sums alone, and a search revisits them.
        key, present = sums.tobytes(), sums[0] > 0
        if key not in self._known:
            rows = rows.map(lambda block: replace(block, y=block.y[:, present]))
            self._known[key] = self._fit(rows.cached())
        return lambda block: classes(block)[:, present], self._known[key]

    def measure(self, theta: Array) -> Fairness:
        if found := self._regressions(theta):
            return found[1].fairness
        return replace(self._instead.measure(theta), notes=(_ONE_CLASS,))

    def derivative(self, point: Point) -> Derivative | None:
        if not (found := self.smooth and self._regressions(point.theta)):
            return None
        (mean, (fairness, linears, weights)), family, rows = found, self.family, self.space.rows
        linear, step = self.basis.linear(point.theta), 1e-5 * family.null(rows).unit

        def of_block(block: Block) -> Array:
            # Each GLM is at its optimum, so only its response moves its deviance.
            other, eta = _auxiliary(mean, block), block.with_offset(linear(block))
            fitted = [other.with_offset(glm(other)) for glm in linears]
            above, below = (
                weights @ [family.row_deviance(family.inverse_link(at), f) for f in fitted]
                for at in (eta + step, eta - step)
            )
            slope = block.weights * (above - below) / (2 * step)
            return block.columns.sums(slope[:, None], linear.centre)

        gradient = self.basis.pull(rows.sum(of_block)) / rows.layout.nobs

        def surrogate(theta: Array) -> Array:
            """Linear on the scale of roots."""
            change = np.sum(gradient * (theta - point.theta), axis=(-2, -1))
            return fairness.value * np.maximum(1 + share(change, 2 * fairness.value), 0.0) ** 2

        return Derivative(gradient, surrogate)

    def influence(self, theta: Array, rows: Rows) -> PerRow | None:
        if not (found := self._regressions(theta)):
            return self._instead.influence(theta, rows)
        (response, (_, linears, weights)), family = found, self.family

        def of_block(block: Block) -> Array:
            other = _auxiliary(response, block)
            deviances = [family.terms(other.y, other.with_offset(f(other)))[0] for f in linears]
            return np.column_stack(deviances) @ weights[:, None]

        return PerRow(of_block)
