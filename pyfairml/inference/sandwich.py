"""The sandwich covariance of any model that gives its influence functions."""

import numpy as np

from pyfairml.core.errors import Note
from pyfairml.core.types import Array
from pyfairml.inference.estimator import Estimator, Fit, LinearFit
from pyfairml.inference.influence import Influence
from pyfairml.inference.meat import Meat, is_corrected, mean_covariance
from pyfairml.inference.rare import (
    estimated_columns,
    lone_directions,
    raise_thin,
    with_set_aside_levels,
    withhold,
)
from pyfairml.inference.uncertainty import Uncertainty, critical_value
from pyfairml.rows.moments import moments
from pyfairml.rows.products import Terms
from pyfairml.rows.rows import Rows

# With fewer clusters than this, their plain sandwich is too small.
_FEW_CLUSTERS = 30
_TOO_FEW_ROWS = Note(
    "There are no standard errors: the model has at least as many coefficients as rows.",
    advice="Use fewer predictors, or bootstrap().",
)


def sandwich(estimator: Estimator, fit: Fit, rows: Rows) -> Uncertainty | None:
    """A Var(ψ̄) Aᵀ, clustered if the rows have groups; ``None`` if the fit has no derivative."""
    found = _sandwich(*estimator.as_fitted(fit, rows), estimator.cov_type)
    if found is None or not isinstance(fit, LinearFit) or fit.set_aside.directions is None:
        return found
    return with_set_aside_levels(found, fit, rows)


def _sandwich(
    estimator: Estimator, fit: Fit, rows: Rows, cov_type: str | None
) -> Uncertainty | None:
    influence = estimator.influence(fit, rows)
    if influence is None:
        return None
    lone = None
    if isinstance(fit, LinearFit) and influence.n_parameters < rows.layout.nobs:
        lone = moments(rows), lone_directions(rows, estimated_columns(fit))
    terms = Terms.of(influence.terms)
    meat = mean_covariance(influence.rows, terms, influence.n_parameters, cov_type, lone)
    # Under another name than the default, what has a twin in statsmodels keeps its numbers.
    if np.isfinite(meat.cov).all() and (is_corrected(cov_type) or estimator.r != 1):
        meat = raise_thin(
            meat, terms, rows, influence.pull, sensitive_only=not is_corrected(cov_type)
        )
    found = _propagate(influence, meat, fit, cov_type)
    if isinstance(fit, LinearFit) and lone is not None:
        found = withhold(found, fit, rows, lone[1])
    return found


def _propagate(influence: Influence, meat: Meat, fit: Fit, cov_type: str | None) -> Uncertainty:
    """The covariances and intervals that follow from the covariance of the mean of ψ."""
    middle, notes, n_clusters = meat.cov, list(influence.notes), None
    if influence.prior is not None:
        middle = middle + influence.prior @ influence.prior.T
    df = meat.n_units - influence.n_parameters if fit.family.quadratic else np.inf
    if influence.rows.layout.has_groups:
        df, n_clusters = meat.n_units - 1, int(meat.n_units)
        if n_clusters < _FEW_CLUSTERS and not is_corrected(cov_type):
            text = f"With only {n_clusters} clusters, these errors are too small."
            notes.append(Note(text, advice="Leave cov_type out."))
    if not (defined := np.isfinite(middle).all()):
        df, notes = np.inf, [_TOO_FEW_ROWS]

    def through(matrix: Array) -> Array:
        cov = matrix @ middle @ matrix.T
        return (cov + cov.T) / 2

    params, cov, raw_cov, regions = np.zeros(0), np.zeros((0, 0)), through(influence.raw), None
    further = [] if influence.bias is None else [influence.bias]
    if influence.params is not None:
        params, cov = fit.coefficients().values.ravel(), through(influence.params)
        regions = influence.kink(middle) if influence.kink and defined else None
        if regions is not None:
            # Near a kink the derivative at the estimate understates the error, so it is raised
            # until the 95% Wald interval holds the true one. Contrasts then stay valid too.
            z = critical_value(0.05, df)
            needed = np.abs(regions.limits(z) - params[regions.at, None]).max(axis=1) / z
            extra = np.sqrt(np.maximum(needed**2 - np.diag(cov)[regions.at], 0.0))
            further.append(influence.follow * extra)
        absent = np.isnan(params) | ~influence.params.any(axis=1)
        cov[absent] = cov[:, absent] = np.nan
    for moved, raw_moved in (np.split(errors, [len(params)]) for errors in further):
        cov += moved @ moved.T
        raw_cov += raw_moved @ raw_moved.T
    return Uncertainty(
        method=cov_type or ("jackknife" if n_clusters else "HC3"),
        n_clusters=n_clusters,
        df=float(df),
        params=params,
        cov=cov,
        raw_cov=raw_cov,
        null_cov=None if influence.null is None else through(influence.null),
        regions=regions,
        notes=tuple(notes),
    )


def null_covariance(estimator: Estimator, fit: Fit, rows: Rows) -> Array | None:
    """``Uncertainty.null_cov`` for a bootstrap, whose replicates each have their own penalty."""
    estimator, fit, rows = estimator.as_fitted(fit, rows)
    held = estimator.at_penalty_of(fit)
    found = None if held is None else sandwich(held, held.fit(rows, fit), rows)
    if found is None or len(found.params) == 0:
        return None
    coefficients = fit.coefficients()
    is_sensitive = (coefficients.at >= 1) & (coefficients.at <= rows.layout.q)
    at = np.flatnonzero(np.repeat(is_sensitive, coefficients.values.shape[1]))
    return np.nan_to_num(found.cov[np.ix_(at, at)]) if len(at) else None
