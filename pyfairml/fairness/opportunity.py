"""Equality of opportunity: how much S explains of the prediction, beside the true response."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pyfairml.core.errors import Note
from pyfairml.core.linalg import quadratic_form, regression, share
from pyfairml.core.types import Array
from pyfairml.engines.basis import Basis, Space, standardise
from pyfairml.engines.newton import Newton
from pyfairml.engines.problem import Point, Problem
from pyfairml.fairness.base import Context, Definition, Derivative, rank
from pyfairml.fairness.influence import variance_share_influence
from pyfairml.fairness.value import Fairness
from pyfairml.families.base import Family
from pyfairml.families.binomial import Binomial
from pyfairml.families.pointwise import Pointwise
from pyfairml.responses import Binary
from pyfairml.rows.block import Block, Columns, Linear
from pyfairml.rows.moments import Moments, moments
from pyfairml.rows.rows import PerRow, Rows

# A class that is predicted for fewer rows than this tells nothing about who gets it.
_FEW_ROWS = 10
_ONE_CLASS = Note(
    "Every row, or nearly, gets the same predicted class, which leaves eo-komiyama nothing to "
    "compare. The unfairness here is eo-conditional instead, which measures the scores."
)


class _LeastSquares(Definition):
    """A definition built on the least-squares regression of η on [1, S, y*]."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        alpha, space = self.basis.alpha, self.space
        #: The covariance of [S̃, y*], and theirs with [1, S̃, Ũ].
        self.joint = np.block(
            [
                [space.cov[alpha, alpha], space.cross[alpha]],
                [space.cross[alpha].T, space.outcome_cov],
            ]
        )
        self.cross = np.vstack([space.cov[alpha], space.cross.T])
        #: Maps θ to the slopes of that regression.
        self.slopes = regression(self.joint, self.cross)

    @abstractmethod
    def sensitive_slopes(self) -> Array:
        """The map from θ to the slopes φ on S̃, where the value is Var(S̃φ) over that of the fit."""

    def ratio(self, theta: Array) -> Array:
        """The value at θ, or at each θ along leading axes."""
        q = self.basis.q
        of_s = quadratic_form(self.joint[:q, :q], self.sensitive_slopes() @ theta)
        return share(of_s, quadratic_form(self.joint, self.slopes @ theta))

    def derivative(self, point: Point) -> Derivative:
        theta, q, to_phi = point.theta, self.basis.q, self.sensitive_slopes()
        gradient = to_phi.T @ (self.joint[:q, :q] @ to_phi @ theta)
        gradient -= self.ratio(theta) * self.cross.T @ (self.slopes @ theta)
        whole = quadratic_form(self.joint, self.slopes @ theta)
        return Derivative(gradient * share(2.0, whole), self.ratio)

    def _pooled(self, found: Fairness, theta: Array, n_regressors: int) -> Fairness:
        """Add the ``ratios``, when φ comes from regressing η on that many columns of [S̃, y*]."""
        if not self.context.held_out:
            return found
        total = float(quadratic_form(self.space.cov, theta))

        def by_chance(width: int, of: int) -> float:
            """What chance adds to the variance of the first columns' part of a regression."""
            joint = self.joint[:width, :width]
            inverse = regression(joint, np.eye(width))
            residual = total - float(quadratic_form(inverse, self.cross[:width] @ theta))
            return self.context.chance(residual, rank(joint)) * np.sum((joint * inverse)[:of, :of])

        whole, width = float(quadratic_form(self.joint, self.slopes @ theta)), len(self.joint)
        part = found.value * whole - by_chance(n_regressors, self.basis.q)
        return replace(found, ratios=({"": (part, whole - by_chance(width, width))},))


class KomiyamaSquares(_LeastSquares):
    """The share of the explained sum of squares of η that S takes when it enters before y."""

    name = "eo-komiyama"
    description = (
        "the share that the sensitive attributes take, when they are counted first, of all that "
        "they and the true outcome explain of the predictions (equality of opportunity)"
    )

    @classmethod
    def form(cls, family: Family) -> type[Definition]:
        return cls if family.variance_form else KomiyamaDeviances

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        q = self.basis.q
        self.slopes_alone = regression(self.joint[:q, :q], self.cross[:q])

    def sensitive_slopes(self) -> Array:
        return self.slopes_alone

    def influence(self, theta: Array, rows: Rows) -> PerRow:
        return variance_share_influence(self.space, rows, theta, of_fit=True)

    def measure(self, theta: Array) -> Fairness:
        cross = self.cross @ theta
        by_s = np.sum(cross[: self.basis.q] * (self.slopes_alone @ theta))
        by_both = np.sum(cross * (self.slopes @ theta))
        found = _sequential(self.name, by_s, by_both, float(quadratic_form(self.space.cov, theta)))
        return self._pooled(found, theta, self.basis.q)


class ConditionalOpportunity(_LeastSquares):
    """Var(Sφ) / Var(yψ + Sφ), from the least-squares fit η = c + yψ + Sφ + ε."""

    name = "eo-conditional"
    description = (
        "the share that the sensitive attributes take, with the true outcome held fixed, of all "
        "that they and the outcome explain of the model's score (equality of opportunity)"
    )
    zero_is_minimiser = True

    def sensitive_slopes(self) -> Array:
        return self.slopes[: self.basis.q]

    def influence(self, theta: Array, rows: Rows) -> PerRow:
        return variance_share_influence(self.space, rows, theta, of_fit=True, given=True)

    def measure(self, theta: Array) -> Fairness:
        q, slopes = self.basis.q, self.slopes @ theta
        of_s = quadratic_form(self.joint[:q, :q], slopes[:q])
        of_y = quadratic_form(self.joint[q:, q:], slopes[q:])
        total = quadratic_form(self.space.cov, theta)
        components = {
            "r_squared_S": float(share(of_s, total)),
            "r_squared_y": float(share(of_y, total)),
        }
        found = Fairness(float(self.ratio(theta)), self.name, components)
        return self._pooled(found, theta, len(self.joint))


def _sequential(name: str, by_s: float, by_both: float, total: float) -> Fairness:
    """The result, from what S explains alone, what S and y explain, and the total."""
    components = {
        "r_squared_S": float(share(by_s, total)),
        "r_squared_y": float(share(by_both - by_s, total)),
    }
    return Fairness(float(share(by_s, by_both)), name, components)


def _auxiliary(response: Callable[[Block], Array], block: Block) -> Block:
    columns = Columns.of(np.hstack([block.S, block.y]))
    return replace(block, y=response(block), columns=columns, q=0)


def _infimum(point: Point) -> float:
    """The least loss, of which the ridge keeps a separated GLM short.

    The loss that is left decays exponentially, so it equals the Newton decrement gᵀH⁻¹g.
    """
    gradient = point.gradient.ravel()
    return point.loss - float(gradient @ regression(point.hessian, gradient[:, None])[:, 0])


@dataclass(frozen=True, eq=False)
class _Models:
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

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.smooth = not self.space.rows.layout.response.classes
        is_binary = isinstance(self.space.rows.layout.response, Binary)
        self.family = Binomial() if is_binary else self.space.family
        self._known: dict[bytes, _Models] = {}
        self._latest: dict[tuple[int, ...], Array] = {}

    def _auxiliary_rows(self, response: Callable[[Block], Array]) -> Rows:
        """Rows with [S, y] as their predictors, and another response."""
        layout = self.space.rows.layout
        names = layout.sensitive + layout.response.names
        return self.space.rows.map(
            partial(_auxiliary, response), replace(layout, sensitive=(), predictors=names)
        )

    @cached_property
    def _bases(self) -> tuple[Moments, Basis, Basis]:
        """The moments of [S, y], and the bases of the GLMs on S alone and on both."""
        rows = self._auxiliary_rows(lambda block: block.y)
        found = moments(rows)
        both, _ = standardise(found, rows.layout)
        count = int(np.sum(both.predictors < self.space.rows.layout.q))
        alone = replace(
            both,
            predictors=both.predictors[:count],
            first_stage=both.first_stage[:, :count],
            scale=both.scale[:count],
        )
        return found, alone, both

    def _solve(self, problem: Problem) -> Point:
        """An auxiliary GLM's optimum, from that of the latest one of its shape."""
        shape, start = (len(problem.gram), len(problem.null.intercept)), None
        if shape in self._latest:
            start = problem.at(self._latest[shape])
        if start is None or not start.loss < problem.start.loss:
            start = problem.start
        point = Newton().solve(problem, 0.0, start)
        self._latest[shape] = point.theta
        return point

    def _fit(self, rows: Rows) -> _Models:
        found, *bases = self._bases
        # Predicted classes are often separated. Where they are not, so slight a ridge moves the
        # deviance by its square, which is below rounding.
        ridge = 0.0 if self.smooth else 1e-8
        problems = [Problem(Space(rows, self.family, basis, found), ridge) for basis in bases]
        points = [self._solve(problem) for problem in problems]
        null = problems[0].start
        by_s, by_both = (null.loss - _infimum(point) for point in points)
        fairness = _sequential(self.name, max(by_s, 0.0), by_both, null.loss)
        if self.context.held_out:
            # A useless coefficient gains a χ² of deviance, times the dispersion: 1 for classes.
            free = self.space.family.n_free(null.theta.shape[1]) / (2 * self.context.n_effective)
            part, whole = (
                gain - k * (self.context.chance(null.loss - gain, k) if self.smooth else free)
                for gain, k in ((by_s, len(bases[0].scale)), (by_both, len(bases[1].scale)))
            )
            fairness = replace(fairness, ratios=({"": (part, whole)},))
        linears = [
            b.linear(p.theta) for b, p in zip([bases[0], *bases], [null, *points], strict=True)
        ]
        weights = np.array([1 - fairness.value, -1, fairness.value]) * share(0.5, by_both)
        return _Models(fairness, linears, weights)

    def _models(self, theta: Array) -> tuple[Callable[[Block], Array], _Models] | None:
        """What gives the prediction at θ, and its GLMs; ``None`` if it is nearly one class."""
        family, linear = self.space.family, self.basis.linear(theta)

        def mean(block: Block) -> Array:
            return family.inverse_link(block.with_offset(linear(block)))

        if self.smooth:
            return mean, self._fit(self._auxiliary_rows(mean).cached())
        # One indicator for each class; a binary response has only that of its second.
        labels = np.arange(theta.shape[1]) if theta.shape[1] > 1 else np.array([1])

        def classes(block: Block) -> Array:
            return (family.classify(block.with_offset(linear(block)))[:, None] == labels) * 1.0

        def totals(block: Block) -> tuple[Array, Array]:
            chosen = block.y * block.weights[:, None]
            return block.columns.sums(chosen, centre), block.weights @ (1 - block.y)

        rows, centre = self._auxiliary_rows(classes).cached(), self._bases[1].centre
        sums, others = rows.sum(totals)
        present = sums[0] > 0
        nobs = rows.layout.nobs
        if min(others.min(), sums[0].sum()) < min(_FEW_ROWS, nobs / 20):
            return None
        # The GLMs depend on the classes through these sums alone, and a search revisits them.
        key = sums.tobytes()
        if key not in self._known:
            rows = rows.map(lambda block: replace(block, y=block.y[:, present]))
            self._known[key] = self._fit(rows.cached())
        return lambda block: classes(block)[:, present], self._known[key]

    def measure(self, theta: Array) -> Fairness:
        found = self._models(theta)
        if found is None:
            return replace(self._instead.measure(theta), notes=(_ONE_CLASS,))
        return found[1].fairness

    @cached_property
    def _instead(self) -> Definition:
        return ConditionalOpportunity(self.context)

    def derivative(self, point: Point) -> Derivative | None:
        found = self._models(point.theta) if self.smooth else None
        if found is None:
            return None
        (mean, models), centre, family = found, self.basis.centre, self.family
        assert isinstance(family, Pointwise)
        linear, step = self.basis.linear(point.theta), 1e-5 * family.null(self.space.rows).unit

        def of_block(block: Block) -> Array:
            # Each GLM is at its optimum, so only its response moves its deviance.
            other, eta = _auxiliary(mean, block), block.with_offset(linear(block))
            fitted = [other.with_offset(glm(other)) for glm in models.linears]
            above, below = (
                models.weights @ [family.row_deviance(family.inverse_link(at), f) for f in fitted]
                for at in (eta + step, eta - step)
            )
            slope = block.weights * (above - below) / (2 * step)
            return block.columns.sums(slope[:, None], centre)

        rows = self.space.rows
        gradient = self.basis.pull(rows.sum(of_block)) / rows.layout.nobs
        value = models.fairness.value

        def surrogate(theta: Array) -> Array:
            """Linear on the scale of roots."""
            change = np.sum(gradient * (theta - point.theta), axis=(-2, -1))
            return value * np.maximum(1 + share(change, 2 * value), 0.0) ** 2

        return Derivative(gradient, surrogate)

    def influence(self, theta: Array, rows: Rows) -> PerRow | None:
        found, family = self._models(theta), self.family
        if found is None:
            return self._instead.influence(theta, rows)
        assert isinstance(family, Pointwise)
        response, models = found

        def of_block(block: Block) -> Array:
            other = _auxiliary(response, block)
            deviances = [
                family.terms(other.y, other.with_offset(f(other)))[0] for f in models.linears
            ]
            return np.column_stack(deviances) @ models.weights[:, None]

        return PerRow(of_block)
