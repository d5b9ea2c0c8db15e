"""Calls into the two Python bindings of glmnet, which both import as ``glmnet``.

glmstar, by glmnet's authors, has all five families. python-glmnet has three, and no offset.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, listing
from pyfairml.core.types import Array
from pyfairml.families.base import Family

_MAX_PASSES = 10_000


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


def find_binding(family: Family, has_offset: bool) -> Binding:
    """The installed binding's solver for a family, or an ``InputError`` that says what to do."""
    name = family.to_data()
    if not (isinstance(name, str) and name in _GLMSTAR):
        raise InputError(
            f"glmnet cannot fit this {family.name} model. It has {listing(_GLMSTAR)}, with their "
            "usual links, and Breslow's ties for Cox. Pass engine='newton', the default."
        )
    remedy = "Install glmstar (and uninstall python-glmnet), or pass engine='newton', the default."
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            import glmnet
    except ImportError as error:
        raise InputError(f"glmnet cannot be imported ({error}). {remedy}") from error
    if hasattr(glmnet, "GaussNet"):
        return partial(_glmstar, glmnet, _GLMSTAR[name])
    if hasattr(glmnet, "LogitNet") and name in _PYTHON_GLMNET and not has_offset:
        return partial(_python_glmnet, glmnet, _PYTHON_GLMNET[name])
    lacking = "an offset" if name in _PYTHON_GLMNET else f"the {name} family"
    raise InputError(f"The installed glmnet is not glmstar, and cannot fit {lacking}. {remedy}")
