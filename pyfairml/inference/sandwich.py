"""The sandwich covariance of any model that gives its influence functions."""

from dataclasses import replace

import numpy as np

from pyfairml.core.errors import Note
from pyfairml.core.types import Array
from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.inference.influence import Influence
from pyfairml.inference.intervals import critical_value, limits
from pyfairml.inference.meat import FEW_CLUSTERS, mean_covariance
from pyfairml.inference.uncertainty import Uncertainty
from pyfairml.rows.rows import Rows

_WIDE = 1.5
_WIDE_NOTE = Note(
    f"Some intervals for coefficients that the bound shapes are over {_WIDE} times as wide as "
    "their derivatives suggest, because the data leave open how hard it binds. They may be wider "
    "than they need be.",
    warn=False,
)


def sandwich(estimator: Estimator, fit: Fit, rows: Rows) -> Uncertainty | None:
    """A Var(ψ̄) Aᵀ, clustered if the rows have groups; ``None`` if the fit has no derivative."""
    influence = estimator.influence(fit, rows)
    return None if influence is None else from_influence(influence, fit)


def from_influence(influence: Influence, fit: Fit) -> Uncertainty:
    """The covariances and intervals that follow from a model's influence functions."""
    layout = influence.rows.layout
    meat = mean_covariance(influence.rows, influence.terms, influence.n_parameters)
    if influence.bias is not None:
        meat = replace(meat, cov=meat.cov + np.outer(influence.bias, influence.bias))
    notes = list(influence.notes)
    if layout.has_groups:
        method, df = "cluster", meat.n_units - 1
        description = f"sandwich, {meat.n_units:,} clusters"
        if meat.n_units < FEW_CLUSTERS:
            notes.append(
                Note(
                    f"With only {meat.n_units} clusters, clustered errors tend to be too small "
                    "and intervals too narrow."
                )
            )
    else:
        method, description = "HC1", "sandwich (HC1)"
        df = meat.n_units - influence.n_parameters if fit.family.quadratic else np.inf
    defined = bool(np.isfinite(meat.cov).all())
    if defined and influence.floor is not None:
        meat = replace(meat, cov=influence.floor(meat.cov))
    if not defined:
        df = np.inf
        notes.append(
            Note(
                "There are no standard errors: the model has at least as many coefficients as "
                "rows. Use fewer predictors, or bootstrap()."
            )
        )

    def through(matrix: Array) -> Array:
        cov = matrix @ meat.cov @ matrix.T
        return (cov + cov.T) / 2

    params, cov, raw_cov, pieces = np.zeros(0), np.zeros((0, 0)), through(influence.raw), None
    if influence.params is not None:
        params, cov = fit.coefficients().values.ravel(), through(influence.params)
        pieces = influence.kink(meat.cov) if influence.kink and defined else None
        if pieces is not None:
            # Near a kink the derivative at the estimate understates the error, so it is raised
            # until the 95% Wald interval holds the true one. Contrasts then stay valid too.
            z = critical_value(0.05, df)
            found, variances = limits(pieces, z), np.diag(cov)[pieces.at]
            needed = np.abs(found - params[pieces.at, None]).max(axis=1) / z
            extra = np.maximum(needed**2 - variances, 0.0)
            if (np.ptp(found, axis=1) > 2 * z * _WIDE * np.sqrt(np.abs(variances))).any():
                notes.append(_WIDE_NOTE)
            if influence.follow is None:
                cov[pieces.at, pieces.at] += extra
            else:
                moved, raw_moved = np.split(influence.follow * np.sqrt(extra), [len(params)])
                cov += moved @ moved.T
                raw_cov += raw_moved @ raw_moved.T
        absent = np.isnan(params) | ~influence.params.any(axis=1)
        absent[list(influence.unbounded)] = True
        cov[absent] = cov[:, absent] = np.nan
    return Uncertainty(
        method=method,
        description=description,
        df=float(df),
        params=params,
        cov=cov,
        raw_cov=raw_cov,
        null_cov=None if influence.null is None else through(influence.null),
        pieces=pieces,
        notes=tuple(notes),
    )


def null_covariance(estimator: Estimator, fit: Fit, rows: Rows) -> Array | None:
    """``Uncertainty.null_cov`` for a bootstrap, whose replicates each have their own penalty."""
    held = estimator.at_penalty_of(fit)
    found = None if held is None else sandwich(held, held.fit(rows, fit), rows)
    if found is None or len(found.params) == 0:
        return None
    coefficients = fit.coefficients()
    is_sensitive = (coefficients.at >= 1) & (coefficients.at <= rows.layout.q)
    at = np.flatnonzero(np.repeat(is_sensitive, coefficients.values.shape[1]))
    return np.nan_to_num(found.cov[np.ix_(at, at)]) if len(at) else None
