"""The penalised likelihood, and the quadratic model of it that steps and searches are made on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import solve_triangular

from pyfairml.core.linalg import cholesky, quadratic_form, solve_factored
from pyfairml.core.types import Array
from pyfairml.engines.basis import Space
from pyfairml.families.base import Null
from pyfairml.rows.block import Block

#: Gives, for a θ, a function of a block and its η, to sum in the pass that expands the loss.
Beside: TypeAlias = Callable[[Array], Callable[[Block, Array], Any]] | None

# A Hessian serves for points whose η is this close to its own, in root mean square.
_REUSE = 3e-3
# Moments give least squares its Hessian. Past this condition number they no longer give it a
# precise gradient, and passes over the rows refine the solution.
_MOMENTS_CONDITION = 1e6


class Curvature:
    """A Hessian, factorised once so that the Newton step at any λ_r costs a small product.

    With A the Hessian plus the fixed penalties, α the sensitive coefficients and R the rest,
    eliminating R leaves the Schur complement M = A_αα − A_αR A_RR⁻¹ A_Rα = V diag(e) Vᵀ, and
    λ_r only shifts its eigenvalues e.
    """

    def __init__(self, matrix: Array, anchor: Array, alpha: slice) -> None:
        self.matrix, self.anchor = matrix, anchor
        n_outputs = anchor.shape[1]
        self.alpha = slice(alpha.start * n_outputs, alpha.stop * n_outputs)
        self.rest = np.r_[: self.alpha.start, self.alpha.stop : anchor.size]

    @cached_property
    def factors(self) -> tuple[Array, Array, Array, Array]:
        """The Cholesky factor of A_RR, A_RR⁻¹ A_Rα, e and V."""
        factor = cholesky(self.matrix[np.ix_(self.rest, self.rest)])
        mixed = self.matrix[self.rest, self.alpha]
        response = solve_factored(factor, mixed)
        own = self.matrix[self.alpha, self.alpha]
        values, vectors = np.linalg.eigh(own - mixed.T @ response)
        # A level that is pushed far out leaves a direction with no curvature but that of λ_r.
        return factor, response, np.maximum(values, 1e-16 * own.max(initial=0.0)), vectors


@dataclass(frozen=True, eq=False)
class Point:
    """Coefficients θ, with the loss (deviance / 2n) and its derivatives there.

    Attributes:
        hessian: That of the loss alone, as a square matrix over the flattened θ. It was computed
            at ``curvature.anchor``, which is θ or a point close to it.
        moved: The size of the step that led here.
        is_exact: If not, the Hessian is a stand-in: Fisher's, or that of a similar sample.
        beside: The θ of the latest pass, and the total there of a ``Beside`` function.
    """

    theta: Array
    loss: float
    gradient: Array
    hessian: Array
    curvature: Curvature
    moved: float = np.inf
    is_exact: bool = True
    beside: tuple[Array, Any] | None = None


class Problem:
    """Minimise deviance / 2n + ½ λ_r ‖θ_S‖² + ½ λ ‖θ_U‖² over θ, for any λ_r.

    For least squares both penalties are divided by sd(y), as in glmnet.

    Attributes:
        prior: None unless the likelihood has no maximum. Then a matrix R, with a column for each
            of Z, and the slopes γ on Z have the normal prior that adds ½ ‖Rγ‖² / n.
        unit: What the penalties are divided by: sd(y) for least squares, otherwise 1.
    """

    def __init__(self, space: Space, ridge: float = 0.0, prior: Array | None = None) -> None:
        self.space, self.ridge, self.prior = space, ridge, prior
        self.basis, self.family = space.basis, space.family
        self.rows = self.family.arrange(space.rows)
        if self.family.quadratic:
            self.null = Null(space.outcome_mean, 1.0)
            self.unit = float(np.sqrt(space.outcome_cov[0, 0])) or 1.0
        else:
            self.null, self.unit = self.family.null(self.rows), 1.0

    @cached_property
    def start(self) -> Point:
        """The model with no slopes."""
        theta = np.zeros((len(self.space.cov), len(self.null.intercept)))
        theta[0] = self.null.intercept
        return self.at(theta)

    def starting_at(
        self, guess: Array, like: "tuple[Problem, Point] | None" = None, beside: Beside = None
    ) -> Point:
        """The point at a θ that may be near the optimum, or ``start`` if it is of no use.

        The Hessian of a similar sample, which is ``like`` this one, saves most of a pass. It is
        corrected for the difference between the two samples' covariances.
        """
        if self.closed_form:
            return self.start
        near, is_tall = None, self.rows.layout.n_rows > 100 * guess.size
        if like and is_tall and np.array_equal(like[0].basis.kept, self.basis.kept):
            jitter = 1e-9 * np.eye(len(guess))
            theirs, ours = (cholesky(problem.gram + jitter) for problem in (like[0], self))
            carry = for_each_output(solve_triangular(theirs.T, ours.T), guess.shape[1])
            near = self._curved(guess, carry.T @ like[1].hessian @ carry, is_exact=False)
        point = self.at(guess, near, beside)
        return point if np.isfinite(point.loss) else self.start

    @cached_property
    def gram(self) -> Array:
        """The mean cross-products of [1, S̃, Ũ]."""
        gram = self.space.cov.copy()
        gram[0, 0] = 1.0
        return gram

    @cached_property
    def fixed_penalty(self) -> Array:
        """The matrix P of the penalties that do not depend on λ_r, ½ θᵀPθ."""
        penalty = np.zeros_like(self.space.cov)
        if self.prior is not None:
            root = self.basis.pull(np.insert(self.prior.T, 0, 0.0, axis=0))
            penalty = root @ root.T / self.rows.layout.nobs
        diagonal = np.arange(len(penalty))[self.basis.beta]
        penalty[diagonal, diagonal] += self.ridge / self.unit
        return penalty

    @cached_property
    def closed_form(self) -> bool:
        """Whether the moments alone give the solution, with no further pass over the rows."""
        if not self.family.quadratic:
            return False
        pivots = np.diag(cholesky(self.gram + self.fixed_penalty)) ** 2
        spread = self.space.moments.variance[self.basis.kept] / self.basis.scale**2
        return bool(np.max(spread / pivots[1:], initial=1.0) < _MOMENTS_CONDITION)

    def size(self, step: Array) -> float:
        """How far a change in θ moves η, in root mean square."""
        size = float(np.sqrt(max(float(quadratic_form(self.gram, step)), 0.0)))
        return size / (self.unit * self.null.unit)

    def objective(self, point: Point, lambda_r: float) -> float:
        """The penalised loss."""
        alpha = point.theta[self.basis.alpha]
        shrinkage = lambda_r / self.unit * np.sum(alpha**2) if alpha.any() else 0.0
        return point.loss + float(quadratic_form(self.fixed_penalty, point.theta) + shrinkage) / 2

    def at(self, theta: Array, near: Point | None = None, beside: Beside = None) -> Point:
        """Expand the loss at θ, keeping the Hessian of a ``near`` point if it is near enough."""
        family, nobs, totals = self.family, self.rows.layout.nobs, None
        if near and not family.quadratic and not self.size(theta - near.curvature.anchor) < _REUSE:
            near = None
        hessian, is_exact = self.gram, True
        if self.closed_form:
            error = theta.copy()
            error[0] -= self.null.intercept
            gradient = self.gram @ error - self.space.cross
            loss = (
                np.sum(error * (gradient - self.space.cross)) + self.space.outcome_cov[0, 0]
            ) / 2
        else:
            also = {"beside": beside(theta)} if beside else {}
            is_fresh = not (near or family.quadratic)
            found = family.expand(self.rows, self.basis.linear(theta), is_fresh, **also)
            totals = None if found.beside is None else (theta, found.beside)
            with np.errstate(over="ignore", invalid="ignore"):
                loss, gradient = found.deviance / (2 * nobs), self.basis.pull(found.gradient) / nobs
                if found.hessian is not None:
                    hessian = self.basis.pull_twice(found.hessian) / nobs
                    family.pin(hessian, self.null.curvature)
                    hessian, is_exact = hessian.reshape(theta.size, theta.size), found.is_exact
        near = near or self._curved(theta, hessian, is_exact)
        return replace(near, theta=theta, loss=loss, gradient=gradient, moved=np.inf, beside=totals)

    def _curved(self, theta: Array, hessian: Array, is_exact: bool) -> Point:
        """A point with a Hessian, whose loss and gradient are still to be filled in."""
        matrix = hessian + for_each_output(self.fixed_penalty, theta.shape[1])
        curvature = Curvature(matrix, theta, self.basis.alpha)
        return Point(theta, np.nan, theta, hessian, curvature, is_exact=is_exact)

    def extrapolate(self, point: Point, theta: Array) -> Point:
        """The point at a θ so close that the quadratic model is exact to rounding."""
        step = theta - point.theta
        change = (point.hessian @ step.ravel()).reshape(step.shape)
        loss = point.loss + float(np.sum(step * (point.gradient + change / 2)))
        return replace(point, theta=theta, loss=loss, gradient=point.gradient + change)


class Trajectory:
    """The minimiser of the quadratic model at a point, as a function of λ_r."""

    def __init__(self, problem: Problem, point: Point) -> None:
        curvature, theta = point.curvature, point.theta.ravel()
        factor, response, values, vectors = curvature.factors
        gradient = (point.gradient + problem.fixed_penalty @ point.theta).ravel()
        alpha, rest = curvature.alpha, curvature.rest
        reduced = gradient[alpha] - response.T @ gradient[rest]
        self._shape = point.theta.shape
        self._pull = (values * (theta[alpha] @ vectors) - reduced @ vectors) * problem.unit
        self._base = np.zeros(theta.size)
        self._base[rest] = (
            theta[rest] - solve_factored(factor, gradient[rest]) + response @ theta[alpha]
        )
        self._directions = np.empty((len(values), theta.size))
        self._directions[:, alpha] = vectors.T
        self._directions[:, rest] = -(response @ vectors).T
        #: The values of λ_r at which each direction of α is shrunk by half, rising.
        self.halving = values * problem.unit

    def __call__(self, lambda_r: Array | float) -> Array:
        """θ at λ_r, which may be 0 or ∞. An array of penalties gives a leading axis."""
        weights = self._pull / np.add.outer(lambda_r, self.halving)
        return (self._base + weights @ self._directions).reshape(np.shape(lambda_r) + self._shape)


def for_each_output(matrix: Array, n_outputs: int) -> Array:
    """A matrix over the rows of θ, as one over the flattened θ."""
    return matrix if n_outputs == 1 else np.asarray(np.kron(matrix, np.eye(n_outputs)), float)
