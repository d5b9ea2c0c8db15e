"""The engine that hands each penalised fit to glmnet, as R fairml does.

Two Python bindings both import as ``glmnet``. glmstar, by glmnet's authors, has five families.
python-glmnet has three, and no offset.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import LinAlgError, block_diag

from pyfairml.core.errors import ConvergenceError, InputError, listing
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array
from pyfairml.engines.newton import Newton
from pyfairml.engines.problem import Beside, Point, Problem, Trajectory
from pyfairml.families.base import Family
from pyfairml.rows.block import Block, Layout

_MAX_PASSES = 10_000
# An answer counts as the optimum if a Newton step from it moves η by less than this share of sd(η).
_ACCEPTED = 2e-7
# glmnet's steps are not damped, so from a cold start they can diverge (Cox on flchain), and its
# rounding can keep it from the tightest threshold. It is then led in along a path of larger
# penalties, with looser thresholds.
_APPROACH = (10.0, 1.0, 0.1, 0.01, 0.0)
_ATTEMPTS = [(1e-20, (0.0,)), (1e-18, _APPROACH), (1e-16, _APPROACH)]
#: Each family's estimator in glmstar, and in python-glmnet.
_ESTIMATORS = {
    "gaussian": ("GaussNet", "ElasticNet"),
    "binomial": ("LogNet", "LogitNet"),
    "poisson": ("FishNet", ""),
    "multinomial": ("MultiClassNet", "LogitNet"),
    "cox": ("CoxNet", ""),
}


class Task(NamedTuple):
    """A ridge problem in glmnet's terms: the penalty is ½ strength Σ factor_j θ_j²."""

    columns: Array
    y: Array
    weights: Array
    offset: Array | None
    strengths: Array  # a falling path, of which the last is the one wanted
    factors: Array  # with a mean of 1, to which glmnet would rescale them
    threshold: float  # glmnet stops when no update gains this share of the null deviance


class Glmnet(Newton):
    """Coordinate descent by glmnet, with every answer checked.

    glmnet can fail with nothing but an error code and zero coefficients, or stop short with no
    code at all. It has no form for the prior on separated terms, so Newton's method fits those.
    """

    name = "glmnet"
    precision = 1e-7
    _attempts = _ATTEMPTS
    _block: Block | None = None

    def solve(self, problem: Problem, lambda_r: float, start: Point) -> Point:
        self._block = self._block or self._prepare(problem)
        if problem.prior is not None:
            self.name = f"{Newton.name} (separation)"
            return super().solve(problem, lambda_r, start)
        theta, fault = self._theta(problem, self._block, lambda_r)
        if not fault:
            point, fault = problem.at(theta, start), "stopped short of the optimum"
            spread = max(problem.size(theta - problem.start.theta), 1e-2)
            with suppress(LinAlgError):
                if problem.size(Trajectory(problem, point)(lambda_r) - theta) < _ACCEPTED * spread:
                    return point
        super().solve(problem, lambda_r, start)  # raises if separation is the cause
        raise ConvergenceError(
            f"glmnet {fault} at lambda_r = {lambda_r:.4g}. Pass engine='newton', the default."
        )

    def advance(self, problem: Problem, lambda_r: float, start: Point, beside: Beside) -> Point:
        return self.solve(problem, lambda_r, start)

    def _prepare(self, problem: Problem) -> Block:
        """Rotate S̃ and Ũ, each to uncorrelated columns of unit variance.

        Coordinate descent crawls on correlated columns. A ridge penalty is the same after a
        rotation, and rescaling a column only rescales its penalty factor.
        """
        layout, basis = problem.rows.layout, problem.basis
        self._binding = find_binding(problem.family, layout)
        size, remedy = 32.0 * layout.n_rows * len(basis.scale), "Pass engine='newton', the default."
        require_memory(size, "glmnet's dense copies of the design", remedy)
        parts = [np.linalg.eigh(problem.space.cov[at, at]) for at in (basis.alpha, basis.beta)]
        variance = np.concatenate([values for values, _ in parts])
        useful = np.flatnonzero(variance > 1e-12)
        self._variance, self._sensitive = variance[useful], useful < basis.q
        self._rotation = block_diag(*(part[1] for part in parts))[:, useful] / self._variance**0.5
        block = problem.space.rows.to_arrays("engine='glmnet'", remedy)
        self._columns = basis.coordinates(block) @ self._rotation
        if not problem.family.quadratic:
            return block
        y = problem.family.outcome(problem.rows)(block) - problem.null.intercept
        return replace(block, y=y, offset=None)

    def _theta(self, problem: Problem, block: Block, lambda_r: float) -> tuple[Array, str]:
        """glmnet's θ at λ_r under the first of the attempts that it can meet, or else its fault."""
        family, theta = problem.family, problem.start.theta
        penalties = np.where(self._sensitive, lambda_r, problem.ridge) / self._variance
        used = np.isfinite(penalties)
        if not used.any():
            return theta, ""
        strength = float(penalties[used].mean())
        factors = penalties[used] / strength if strength else np.ones(used.sum())
        data = self._columns[:, used], block.y, block.weights, block.offset
        for at, (threshold, approach) in enumerate(attempts := self._attempts):
            if strength == 0 and not family.has_intercept:
                threshold = _ATTEMPTS[-1][0]  # an unpenalised Cox fit never meets a tighter one
            strengths = strength + np.array(approach) * problem.null.curvature
            try:
                with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                    coefs, code = self._binding(Task(*data, strengths, factors, threshold))
            except (ValueError, RuntimeError, IndexError) as error:
                return theta, f"failed ({error})"
            if code == 0:
                self._attempts = attempts[at:]
                break
        else:
            return theta, f"returned error code {code}"
        theta = np.vstack([coefs[0], self._rotation[:, used] @ coefs[1:]])
        if family.quadratic or not family.has_intercept:
            theta[0] += problem.null.intercept
        if family.n_free(theta.shape[1]) < theta.shape[1]:
            theta -= theta.mean(axis=1, keepdims=True)
        return theta, ""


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
        binary = task._replace(y=task.y[:, 1:], strengths=task.strengths / 2)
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
    weights, factors = task.weights.copy(), task.factors.copy()
    columns, y = task.columns.copy(order="F"), _labels(task.y)
    model.fit(columns, y, sample_weight=weights, relative_penalties=factors)
    if model.jerr_:
        return np.zeros(0), int(model.jerr_)
    slopes = model.coef_path_[..., -1].reshape(-1, len(task.factors)).T
    return np.vstack([np.reshape(model.intercept_path_[..., -1], (1, -1)), slopes]), 0


def _labels(y: Array) -> Array:
    return y[:, 0].copy() if y.shape[1] == 1 else y.argmax(axis=1).astype(float)


def find_binding(family: Family, layout: Layout) -> Callable[[Task], tuple[Array, int]]:
    """What solves a task, giving the intercept stacked on the slopes, and glmnet's error code."""
    name, has_offset = family.glmnet_name(layout), layout.has_offset and not family.quadratic
    if name not in _ESTIMATORS:
        raise InputError(
            f"glmnet cannot fit this {family.name} model. It has {listing(_ESTIMATORS)} with "
            "their usual links, and for Cox only Breslow's ties, with no strata or entry times. "
            "Pass engine='newton', the default."
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            import glmnet
    except ImportError as error:
        raise InputError(
            f"glmnet cannot be imported ({error}). Pass engine='newton', the default, which gives "
            "the same fit. Or install glmstar, which has wheels for Linux on x86-64, Windows and "
            "Apple silicon, or elsewhere python-glmnet from conda-forge."
        ) from error
    starred, plain = _ESTIMATORS[name]
    if hasattr(glmnet, starred):
        return partial(_glmstar, glmnet, starred)
    if hasattr(glmnet, plain) and not has_offset:
        return partial(_python_glmnet, glmnet, plain)
    lacking = "an offset" if plain else f"the {name} family"
    raise InputError(
        f"The installed glmnet is not glmstar, and cannot fit {lacking}. Install glmstar (and "
        "uninstall python-glmnet), or pass engine='newton', the default."
    )
