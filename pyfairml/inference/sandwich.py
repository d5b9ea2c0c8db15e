"""The sandwich covariance of any model that gives its influence functions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pyfairml.core.errors import FairModelError, Note
from pyfairml.core.linalg import quadratic_form
from pyfairml.core.types import Array
from pyfairml.inference.estimator import Estimator, Fit, Influence, LinearFit
from pyfairml.inference.meat import CORRECTED, mean_covariance
from pyfairml.inference.rare import (
    estimated_columns,
    lone_directions,
    raise_thin,
    with_set_aside_levels,
    withhold,
)
from pyfairml.inference.uncertainty import Uncertainty, critical_value
from pyfairml.rows.block import Block
from pyfairml.rows.moments import moments
from pyfairml.rows.products import Psi
from pyfairml.rows.rows import Rows

# With fewer clusters than this, their plain sandwich is too small.
_FEW_CLUSTERS = 30
# A score is extreme this many sd above the mean, and the tail is at most this many such rows.
_EXTREME_SD, _TAIL_ROWS = 5, 10
_HEAVY_TAIL = Note(
    "The errors include the change from leaving out a few rows with extreme values, on which the "
    "fit depends heavily.",
    warn=False,
    advice="Check those values, or take the log of a skewed predictor.",
)
_TOO_FEW_ROWS = Note(
    "There are no standard errors: the model has at least as many coefficients as rows.",
    advice="Use fewer predictors, or bootstrap().",
)


def sandwich(estimator: Estimator, fit: Fit, rows: Rows) -> Uncertainty | None:
    """A Var(ψ̄) Aᵀ, clustered if the rows have groups; ``None`` if the fit has no derivative."""
    cov_type, (bare, core, kept) = estimator.cov_type, estimator.as_fitted(fit, rows)
    influence, lone = bare.influence(core, kept), None
    if influence is None:
        return None
    if isinstance(core, LinearFit) and influence.n_parameters < kept.layout.nobs:
        lone = lone_directions(kept, estimated_columns(core))
    terms, corrected = Psi.of(influence.terms), cov_type in CORRECTED
    options = influence.n_parameters, cov_type, lone
    meat = mean_covariance(influence.rows, terms, *options)
    # Dividing by 1 − h is exact in least squares. Elsewhere it overshoots as h nears 1.
    dominant = [] if core.family.quadratic else sorted(meat.dominant)
    influence, plain = with_tail(influence, bare, core, kept, dominant), influence
    if dominant and influence is not plain:
        meat = mean_covariance(influence.rows, terms.without(dominant), *options)
    middle = meat.cov
    # Under another name than the default, what has a twin in statsmodels keeps its numbers.
    if np.isfinite(middle).all() and (corrected or bare.r != 1):
        middle = raise_thin(meat, terms, kept, influence.pull, sensitive_only=not corrected)
    found = _propagate(influence, middle, meat.n_units, core, cov_type)
    if isinstance(core, LinearFit) and lone is not None:
        found = withhold(found, core, kept, lone)
    if isinstance(fit, LinearFit) and fit.set_aside.directions is not None:
        found = with_set_aside_levels(found, fit, rows)
    return found


def with_tail(
    influence: Influence, estimator: Estimator, fit: Fit, rows: Rows, dominant: Sequence[int] = ()
) -> Influence:
    """With a ``bias``: the change from leaving out any ``dominant`` rows, and a log link's tail.

    Under that link a row's weight in the fit grows as exp(η), so the most extreme rows of a
    population can decide its slopes, and a sample that lacks them shows nothing of that.
    """
    is_log = fit.family.link.split()[0] == "log" and estimator.cov_type in CORRECTED
    if not (isinstance(fit, LinearFit) and (is_log or dominant)):
        return influence
    slopes, centre = fit.linear.coefs[1:, :1], fit.centre
    sd = abs(quadratic_form(moments(rows).cov[: len(slopes), : len(slopes)], slopes)) ** 0.5

    def excess(block: Block) -> Array:
        return is_log * (block.columns.dot(slopes, centre)[:, 0] - _EXTREME_SD * sd)

    def beyond(block: Block) -> Array:
        both = np.column_stack([excess(block), block.weights])
        return both[both[:, 0] > 0]

    far = np.vstack(list(rows.each(beyond)))
    far = far[np.argsort(-far[:, 0])]
    cut = far[np.cumsum(far[:, 1]) > _TAIL_ROWS + 1e-9, 0].max(initial=0.0) * (1 + 1e-9)
    if not (dominant or (far[:, 0] > cut).any()):
        return influence
    others = rows.where(lambda block: (excess(block) <= cut) & ~np.isin(block.positions, dominant))
    try:
        change = fit.change_to(estimator.fit(others, fit))
    except FairModelError:
        return influence
    if np.isnan(change).sum() > np.isnan(fit.params.values).sum():
        return influence  # the rows make up a level, which has errors of its own
    notes = (*influence.notes, _HEAVY_TAIL)
    return replace(influence, bias=np.nan_to_num(change)[:, None], notes=notes)


def _propagate(
    influence: Influence, middle: Array, n_units: float, fit: Fit, cov_type: str | None
) -> Uncertainty:
    """The covariances and intervals that follow from the covariance of the mean of ψ."""
    notes, n_clusters = list(influence.notes), None
    if influence.prior is not None and influence.prior.size:
        middle = middle + influence.prior @ influence.prior.T
    df = n_units - influence.n_parameters if fit.family.quadratic else np.inf
    if influence.rows.layout.has_groups:
        df, n_clusters = n_units - 1, int(n_units)
        if n_clusters < _FEW_CLUSTERS and cov_type not in CORRECTED:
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
            if influence.bias is not None:
                regions = regions.widened(np.linalg.norm(influence.bias, axis=1), params)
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
