"""Equality of opportunity: how much S explains of the prediction, beside the true response."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from pyfairml.core.linalg import quadratic_form, regression, share
from pyfairml.core.types import Array
from pyfairml.engines.problem import Point
from pyfairml.fairness.base import Context, Definition, Derivative, rank
from pyfairml.fairness.noise import centred_eta, centred_sensitive, explained, root, row_products
from pyfairml.fairness.opportunity_glm import KomiyamaDeviances, sequential
from pyfairml.fairness.value import Fairness
from pyfairml.families.base import Family
from pyfairml.rows.block import Block
from pyfairml.rows.per_row import PerRow
from pyfairml.rows.rows import Rows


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

    def _noise(self, theta: Array, rows: Rows, n_regressors: int) -> PerRow:
        """The noise when φ comes from regressing η on that many columns of [S̃, y*]."""
        q, space, joint = self.basis.q, self.space, self.joint[:n_regressors, :n_regressors]
        sensitive, eta_of = centred_sensitive(space), centred_eta(space, theta)
        outcome, mean = space.family.outcome(rows), space.outcome_mean
        slopes, own = self.slopes @ theta, regression(joint, self.cross[:n_regressors] @ theta)
        value, unit = (
            float(self.ratio(theta)),
            float(share(1.0, quadratic_form(self.joint, slopes))),
        )
        # v = Rᵀφ has the squared length of the value.
        scale = root(joint[:q, :q] * unit)
        v, whiten = scale.T @ own[:q], regression(joint, np.eye(n_regressors, q) @ scale)

        def of_block(block: Block) -> Array:
            s, eta = sensitive(block), eta_of(block)
            both = np.hstack([s, outcome(block) - mean])
            used = both[:, :n_regressors]
            second = row_products(used @ whiten, eta - used @ own)
            first = ((s @ own[:q]) ** 2).sum(axis=1) - value * explained(both @ slopes, eta)
            return np.column_stack([first * unit + 2 * second @ v.ravel(), second])

        return PerRow(of_block)


class KomiyamaSquares(_LeastSquares):
    """The share of the explained sum of squares of η that S takes when it enters before y."""

    name = "eo-komiyama"
    description = KomiyamaDeviances.description

    @classmethod
    def form(cls, family: Family) -> type[Definition]:
        return cls if family.variance_form else KomiyamaDeviances

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        q = self.basis.q
        self.slopes_alone = regression(self.joint[:q, :q], self.cross[:q])

    def sensitive_slopes(self) -> Array:
        return self.slopes_alone

    def noise(self, theta: Array, rows: Rows) -> PerRow:
        return self._noise(theta, rows, self.basis.q)

    def measure(self, theta: Array) -> Fairness:
        cross = self.cross @ theta
        by_s = np.sum(cross[: self.basis.q] * (self.slopes_alone @ theta))
        by_both = np.sum(cross * (self.slopes @ theta))
        found = sequential(self.name, by_s, by_both, float(quadratic_form(self.space.cov, theta)))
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

    def noise(self, theta: Array, rows: Rows) -> PerRow:
        return self._noise(theta, rows, len(self.joint))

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
