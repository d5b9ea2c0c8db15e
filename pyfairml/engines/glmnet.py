"""The engine that hands each penalised fit to glmnet, as R fairml does."""

import warnings

import numpy as np
from scipy.linalg import LinAlgError, block_diag

from pyfairml.core.errors import ConvergenceError
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array
from pyfairml.engines.base import Engine
from pyfairml.engines.bindings import Task, find_binding
from pyfairml.engines.newton import Newton
from pyfairml.engines.problem import Point, Problem, Trajectory, flat_part

# An answer counts as the optimum if a Newton step from it moves η by less than this share of sd(η).
_ACCEPTED = 2e-7
# glmnet's steps are not damped, so from a cold start they can diverge (Cox on flchain), and its
# rounding can keep it from the tightest threshold. It is then led in along a path of larger
# penalties, with looser thresholds.
_APPROACH = (10.0, 1.0, 0.1, 0.01, 0.0)
_ATTEMPTS = [(1e-20, (0.0,)), (1e-18, _APPROACH), (1e-16, _APPROACH)]


class Glmnet(Engine):
    """Coordinate descent by glmnet, with every answer checked.

    glmnet can fail with nothing but an error code and zero coefficients, or stop short with no
    code at all. Where the likelihood has no maximum, Newton's method takes over for good, and
    ``name`` says so.
    """

    name = "glmnet"
    precision = 1e-7

    def __init__(self) -> None:
        self._successor: Newton | None = None
        self._prepared: tuple[Problem, _Whitened] | None = None

    def solve(self, problem: Problem, lambda_r: float, start: Point) -> Point:
        if self._successor is not None:
            return self._successor.solve(problem, lambda_r, start)
        try:
            return self._checked(problem, lambda_r, start)
        except ConvergenceError:
            point = Newton().solve(problem, lambda_r, start)
            if not problem.guard:
                raise
        self._successor, self.name = Newton(), f"{Newton.name} (separation)"
        return point

    def _checked(self, problem: Problem, lambda_r: float, start: Point) -> Point:
        if self._prepared is None or self._prepared[0] is not problem:
            self._prepared = problem, _Whitened(problem)
        theta = self._prepared[1].solve(lambda_r)
        point = problem.at(theta, start)
        try:
            error = problem.size(Trajectory(problem, point)(lambda_r) - theta)
        except LinAlgError:
            error = np.inf
        spread = problem.size(theta - problem.start.theta)
        if not error < _ACCEPTED * max(spread, 1e-2):
            raise _failure(lambda_r, "stopped short of the optimum")
        if flat_part(problem, point, lambda_r) is not None:
            raise _failure(lambda_r, "found no finite optimum")
        return point


class _Whitened:
    """A problem with S̃ and Ũ each rotated to uncorrelated columns of unit variance.

    Coordinate descent crawls on correlated columns. A ridge penalty is the same after a rotation,
    and rescaling a column only rescales its penalty factor.
    """

    def __init__(self, problem: Problem) -> None:
        layout, basis = problem.rows.layout, problem.basis
        self._problem, self._attempts = problem, _ATTEMPTS
        self._binding = find_binding(
            problem.family, layout.has_offset and not problem.family.quadratic
        )
        require_memory(
            32.0 * layout.n_rows * len(basis.scale),
            "glmnet's dense copies of the design",
            "Pass engine='newton', which needs no copy.",
        )
        parts = [np.linalg.eigh(problem.space.cov[at, at]) for at in (basis.alpha, basis.beta)]
        variance = np.concatenate([values for values, _ in parts])
        useful = variance > 1e-12
        self._variance, self._sensitive = variance[useful], np.flatnonzero(useful) < basis.q
        rotation = block_diag(*(vectors for _, vectors in parts))
        self._rotation = rotation[:, useful] / np.sqrt(self._variance)
        block = problem.space.rows.to_arrays()
        self._columns = basis.coordinates(block) @ self._rotation
        self._y, self._weights, self._offset = block.y, block.weights, block.offset
        if problem.family.quadratic:
            outcome = problem.family.outcome(problem.rows)(block)
            self._y, self._offset = outcome - problem.null.intercept, None

    def solve(self, lambda_r: float) -> Array:
        """glmnet's θ at λ_r."""
        problem = self._problem
        penalties = np.where(self._sensitive, lambda_r, problem.ridge) / self._variance
        used = np.isfinite(penalties)
        if not used.any():
            return problem.start.theta
        strength = float(penalties[used].mean())
        factors = penalties[used] / strength if strength else np.ones(used.sum())
        coefs = self._call(self._columns[:, used], strength, factors, lambda_r)
        theta = np.vstack([coefs[0], self._rotation[:, used] @ coefs[1:]])
        if problem.family.quadratic or not problem.family.has_intercept:
            theta[0] += problem.null.intercept
        if problem.family.n_free(theta.shape[1]) < theta.shape[1]:
            theta -= theta.mean(axis=1, keepdims=True)
        return theta

    def _call(self, columns: Array, strength: float, factors: Array, lambda_r: float) -> Array:
        """glmnet's coefficients, under the first of the remaining settings that it can meet."""
        while True:
            threshold, approach = self._attempts[0]
            if strength == 0 and not self._problem.family.has_intercept:
                threshold = _ATTEMPTS[-1][0]  # an unpenalised Cox fit never meets a tighter one
            strengths = strength + np.array(approach) * self._problem.null.curvature
            task = Task(
                columns, self._y, self._weights, self._offset, strengths, factors, threshold
            )
            try:
                with warnings.catch_warnings(), np.errstate(all="ignore"):
                    warnings.simplefilter("ignore")
                    coefs, code = self._binding(task)
            except (ValueError, RuntimeError, IndexError) as error:
                raise _failure(lambda_r, f"failed ({error})") from error
            if code == 0:
                return coefs
            if len(self._attempts) == 1:
                raise _failure(lambda_r, f"returned error code {code}")
            self._attempts = self._attempts[1:]


def _failure(lambda_r: float, what: str) -> ConvergenceError:
    return ConvergenceError(
        f"glmnet {what} at lambda_r = {lambda_r:.4g}. Pass engine='newton', the default."
    )
