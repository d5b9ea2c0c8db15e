"""The engine that hands each penalised fit to glmnet, as R fairml does.

Two Python bindings both import as ``glmnet``. glmstar, by glmnet's authors, has five families.
python-glmnet has three, and no offset.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import LinAlgError, block_diag

from pyfairml.core.errors import ConvergenceError, InputError, listing
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array
from pyfairml.engines.newton import Newton
from pyfairml.engines.problem import Point, Problem, Trajectory
from pyfairml.families.base import Family
from pyfairml.rows.block import Layout

_MAX_PASSES = 10_000
# An answer counts as the optimum if a Newton step from it moves η by less than this share of sd(η).
_ACCEPTED = 2e-7
# glmnet's steps are not damped, so from a cold start they can diverge (Cox on flchain), and its
# rounding can keep it from the tightest threshold. It is then led in along a path of larger
# penalties, with looser thresholds.
_APPROACH = (10.0, 1.0, 0.1, 0.01, 0.0)
_ATTEMPTS = [(1e-20, (0.0,)), (1e-18, _APPROACH), (1e-16, _APPROACH)]


class Glmnet(Newton):
    """Coordinate descent by glmnet, with every answer checked.

    glmnet can fail with nothing but an error code and zero coefficients, or stop short with no
    code at all. It has no form for the prior on separated terms, so Newton's method fits those.
    """

    name = "glmnet"
    precision = 1e-7
    _whitened: "_Whitened | None" = None

    def solve(self, problem: Problem, lambda_r: float, start: Point) -> Point:
        self._whitened = self._whitened or _Whitened(problem)
        if problem.prior is not None:
            self.name = f"{Newton.name} (separation)"
            return super().solve(problem, lambda_r, start)
        try:
            return self._checked(problem, lambda_r, self._whitened.solve(lambda_r), start)
        except ConvergenceError:
            super().solve(problem, lambda_r, start)  # raises if separation is the cause
            raise

    def advance(self, problem: Problem, lambda_r: float, start: Point) -> Point:
        return self.solve(problem, lambda_r, start)

    def _checked(self, problem: Problem, lambda_r: float, theta: Array, start: Point) -> Point:
        point = problem.at(theta, start)
        try:
            error = problem.size(Trajectory(problem, point)(lambda_r) - theta)
        except LinAlgError:
            error = np.inf
        spread = problem.size(theta - problem.start.theta)
        if not error < _ACCEPTED * max(spread, 1e-2):
            raise _failure(lambda_r, "stopped short of the optimum")
        return point


class _Whitened:
    """A problem with S̃ and Ũ each rotated to uncorrelated columns of unit variance.

    Coordinate descent crawls on correlated columns. A ridge penalty is the same after a rotation,
    and rescaling a column only rescales its penalty factor.
    """

    def __init__(self, problem: Problem) -> None:
        layout, basis = problem.rows.layout, problem.basis
        self._problem, self._attempts = problem, _ATTEMPTS
        self._binding = find_binding(problem.family, layout)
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


@dataclass(frozen=True, eq=False)
class Task:
    """A ridge problem in glmnet's terms: the penalty is ½ strength Σ factor_j θ_j².

    Attributes:
        strengths: A falling path of strengths. The last is the one wanted.
        factors: glmnet rescales them to a mean of 1, so they are given with that mean.
        threshold: glmnet stops when no update gains this share of the null deviance.
    """

    columns: Array
    y: Array
    weights: Array
    offset: Array | None
    strengths: Array
    factors: Array
    threshold: float


#: Solves a task, giving the intercept stacked on the slopes, and glmnet's error code.
Binding = Callable[[Task], tuple[Array, int]]


def _glmstar(glmnet: ModuleType, estimator: str, task: Task) -> tuple[Array, int]:
    from glmnet.cox import CoxFamily
    from glmnet.paths.fastnet import FastNetControl

    table = pd.DataFrame({"weight": task.weights})
    options: dict[str, Any] = {"weight_id": "weight"}
    if task.offset is not None:
        table["offset"], options["offset_id"] = task.offset, "offset"
    if estimator == "CoxNet":
        # Only the order of the times matters, and glmnet refuses a time of 0.
        table["time"] = 1.0 + np.unique(task.y[:, 0], return_inverse=True)[1]
        table["status"] = task.y[:, 1]
        options["family"] = CoxFamily(tie_breaking="breslow", event_id="time", status_id="status")
    else:
        table["y"], options["response_id"] = _labels(task.y), "y"
    model = getattr(glmnet, estimator)(
        alpha=0.0,
        lambda_values=task.strengths.copy(),
        penalty_factor=task.factors.copy(),
        standardize=False,
        control=FastNetControl(thresh=task.threshold, maxit=_MAX_PASSES, pmin=1e-15, mxitnr=100),
        **options,
    )
    model.fit(task.columns.copy(order="F"), table)
    code = int(model._fit["jerr"])
    if code:
        return np.zeros(0), code
    slopes = model.coefs_[-1].reshape(len(task.factors), -1)
    return np.vstack([np.reshape(model.intercepts_[-1], (1, -1)), slopes]), 0


def _python_glmnet(glmnet: ModuleType, estimator: str, task: Task) -> tuple[Array, int]:
    if task.y.shape[1] == 2:
        # It fits any two classes as a binomial, whose slope b stands for (−b/2, b/2).
        binary = replace(task, y=task.y[:, 1:], strengths=task.strengths / 2)
        coefs, code = _python_glmnet(glmnet, estimator, binary)
        return np.hstack([-coefs, coefs]) / 2, code
    model = getattr(glmnet, estimator)(
        alpha=0.0,
        lambda_path=task.strengths.copy(),
        n_splits=0,
        standardize=False,
        tol=task.threshold,
        max_iter=_MAX_PASSES,
    )
    model.fit(
        task.columns.copy(order="F"),
        _labels(task.y),
        sample_weight=task.weights.copy(),
        relative_penalties=task.factors.copy(),
    )
    if model.jerr_:
        return np.zeros(0), int(model.jerr_)
    slopes = model.coef_path_[..., -1].reshape(-1, len(task.factors)).T
    return np.vstack([np.reshape(model.intercept_path_[..., -1], (1, -1)), slopes]), 0


def _labels(y: Array) -> Array:
    return y[:, 0].copy() if y.shape[1] == 1 else y.argmax(axis=1).astype(float)


_GLMSTAR = {
    "gaussian": "GaussNet",
    "binomial": "LogNet",
    "poisson": "FishNet",
    "multinomial": "MultiClassNet",
    "cox": "CoxNet",
}
_PYTHON_GLMNET = {"gaussian": "ElasticNet", "binomial": "LogitNet", "multinomial": "LogitNet"}


def find_binding(family: Family, layout: Layout) -> Binding:
    """The installed binding's solver for a family, or an ``InputError`` that says what to do."""
    name, has_offset = family.glmnet_name(layout), layout.has_offset and not family.quadratic
    if name not in _GLMSTAR:
        raise InputError(
            f"glmnet cannot fit this {family.name} model. It has {listing(_GLMSTAR)} with their "
            "usual links, and for Cox only Breslow's ties, with no strata or entry times. Pass "
            "engine='newton', the default."
        )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            import glmnet
    except ImportError as error:
        raise InputError(
            f"glmnet cannot be imported ({error}). Pass engine='newton', the default, which gives "
            "the same fit. Or install glmstar, which has wheels for Linux on x86-64, Windows and "
            "Apple silicon, or elsewhere python-glmnet from conda-forge."
        ) from error
    if hasattr(glmnet, "GaussNet"):
        return partial(_glmstar, glmnet, _GLMSTAR[name])
    if hasattr(glmnet, "LogitNet") and name in _PYTHON_GLMNET and not has_offset:
        return partial(_python_glmnet, glmnet, _PYTHON_GLMNET[name])
    lacking = "an offset" if name in _PYTHON_GLMNET else f"the {name} family"
    raise InputError(
        f"The installed glmnet is not glmstar, and cannot fit {lacking}. Install glmstar (and "
        "uninstall python-glmnet), or pass engine='newton', the default."
    )
