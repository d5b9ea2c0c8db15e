"""The penalised likelihood, and the quadratic model of it that steps and searches are made on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import LinAlgError, eigh

from pyfairml.core.linalg import cholesky, quadratic_form, solve_factored
from pyfairml.core.types import Array
from pyfairml.engines.space import Space
from pyfairml.families.base import Null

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
        values, vectors = np.linalg.eigh(self.matrix[self.alpha, self.alpha] - mixed.T @ response)
        if len(values) and not values[0] > 0:
            raise LinAlgError("the Hessian is singular")
        return factor, response, values, vectors


@dataclass(frozen=True, eq=False)
class Point:
    """Coefficients θ, with the loss (deviance / 2n) and its derivatives there.

    ``hessian`` is that of the loss alone, as a square matrix over the flattened θ. It was computed
    at ``curvature.anchor``, which is θ or a point close to it. ``moved`` is the size of the step
    that led here.
    """

    theta: Array
    loss: float
    gradient: Array
    hessian: Array
    curvature: Curvature
    moved: float = np.inf


class Problem:
    """Minimise deviance / 2n + ½ λ_r ‖θ_S‖² + ½ λ ‖θ_U‖² over θ, for any λ_r.

    For least squares both penalties are divided by sd(y), as in glmnet.

    Attributes:
        guard: Zero unless the likelihood has no maximum. A further penalty of
            ½ guard · c · Var(η), with c a row's curvature under the null model, then makes the
            fit finite and unique.
        unit: The size of η that tolerances refer to: sd(y) for least squares, otherwise 1.
    """

    def __init__(self, space: Space, ridge: float = 0.0) -> None:
        self.space, self.ridge, self.guard = space, ridge, 0.0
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

    @cached_property
    def gram(self) -> Array:
        """The mean cross-products of [1, S̃, Ũ]."""
        gram = self.space.cov.copy()
        gram[0, 0] = 1.0
        return gram

    @cached_property
    def fixed_penalty(self) -> Array:
        """The matrix P of the penalties that do not depend on λ_r, ½ θᵀPθ."""
        penalty = self.guard * self.null.curvature * self.space.cov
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

    def raise_guard(self) -> None:
        """Turn the guard on, or make it stronger. Points made before this are no longer valid."""
        self.guard = max(1e-8, 100 * self.guard)
        for name in ("fixed_penalty", "start"):
            self.__dict__.pop(name, None)

    def size(self, step: Array) -> float:
        """How far a change in θ moves η, in root mean square."""
        return float(np.sqrt(max(float(quadratic_form(self.gram, step)), 0.0))) / self.unit

    def objective(self, point: Point, lambda_r: float) -> float:
        """The penalised loss."""
        alpha = point.theta[self.basis.alpha]
        shrinkage = lambda_r / self.unit * np.sum(alpha**2) if alpha.any() else 0.0
        return point.loss + float(quadratic_form(self.fixed_penalty, point.theta) + shrinkage) / 2

    def at(self, theta: Array, near: Point | None = None) -> Point:
        """Expand the loss at θ, keeping the Hessian of a ``near`` point if it is near enough."""
        if near is not None and not self.family.quadratic:
            moved = self.size(theta - near.curvature.anchor)
            near = None if self.guard or not moved < _REUSE else near
        nobs, hessian = self.rows.layout.nobs, self.gram
        if self.closed_form:
            loss, gradient = self._least_squares(theta)
        else:
            fresh = near is None and not self.family.quadratic
            found = self.family.expand(self.rows, self.basis.linear(theta), hessian=fresh)
            with np.errstate(over="ignore", invalid="ignore"):
                loss, gradient = found.deviance / (2 * nobs), self.basis.pull(found.gradient) / nobs
                if found.hessian is not None:
                    hessian = self.basis.pull_twice(found.hessian) / nobs
                    self.family.pin(hessian, self.null.curvature)
                    hessian = hessian.reshape(theta.size, theta.size)
        if near is not None:
            return replace(near, theta=theta, loss=loss, gradient=gradient, moved=np.inf)
        return self.point(theta, loss, gradient, hessian)

    def point(self, theta: Array, loss: float, gradient: Array, hessian: Array) -> Point:
        """A point from its parts, under this problem's penalties."""
        matrix = hessian + for_each_output(self.fixed_penalty, theta.shape[1])
        return Point(theta, loss, gradient, hessian, Curvature(matrix, theta, self.basis.alpha))

    def extrapolate(self, point: Point, theta: Array) -> Point:
        """The point at a θ so close that the quadratic model is exact to rounding."""
        step = theta - point.theta
        change = (point.hessian @ step.ravel()).reshape(step.shape)
        loss = point.loss + float(np.sum(step * (point.gradient + change / 2)))
        return replace(point, theta=theta, loss=loss, gradient=point.gradient + change)

    def _least_squares(self, theta: Array) -> tuple[float, Array]:
        space, error = self.space, theta.copy()
        error[0] -= space.outcome_mean
        gradient = self.gram @ error - space.cross
        loss = np.sum(error * (gradient - space.cross)) + np.trace(space.outcome_cov)
        return float(loss) / 2, gradient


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


def flat_part(problem: Problem, point: Point, lambda_r: float) -> Array | None:
    """The part of θ along which the penalised likelihood has no curvature, if there is any.

    Under separation the fitted probabilities, and with them the curvature, go to zero along the
    direction that diverges. It counts as none below 1e-6 of the null model's, or 100 guards.
    """
    if problem.family.quadratic:
        return None
    typical, alpha = problem.null.curvature, point.curvature.alpha
    matrix = point.curvature.matrix / typical
    diagonal = np.arange(len(matrix))
    matrix[diagonal[alpha], diagonal[alpha]] += min(lambda_r / typical, 1e3)
    gram = for_each_output(problem.gram, point.theta.shape[1])
    least = max(1e-6, 100 * problem.guard)
    try:
        cholesky(matrix - least * gram)
    except LinAlgError:
        values, vectors = eigh(gram, matrix + least * gram)
        flat = values * 2 * least >= min(1.0, values[-1] * 2 * least)
        part = vectors[:, flat] @ (point.theta.ravel() @ gram @ vectors[:, flat] / values[flat])
        return part.reshape(point.theta.shape)
    return None
