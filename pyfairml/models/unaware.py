"""The model that merely omits S: the same kind of model on X alone, with no bound."""

from dataclasses import dataclass, replace
from functools import singledispatch

import numpy as np

from pyfairml.core.linalg import varying
from pyfairml.engines.basis import Basis, standardise
from pyfairml.engines.newton import Newton
from pyfairml.engines.problem import Problem
from pyfairml.engines.space import Space
from pyfairml.fairness.value import Fairness
from pyfairml.families.base import Family
from pyfairml.families.gaussian import Gaussian
from pyfairml.inference.estimator import Coefficients, Estimator, Fit, LinearFit
from pyfairml.models.facil.estimator import Facil
from pyfairml.models.facil.gaussian_eo import GaussianEO
from pyfairml.models.facil.kernels import Dot
from pyfairml.models.nclm.estimator import Nclm
from pyfairml.models.ridge.estimator import Ridge
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows


@dataclass(frozen=True, eq=False, kw_only=True)
class _UnawareFit(LinearFit):
    @property
    def needs_sensitive(self) -> bool:
        return False


def _on_predictors(family: Family, rows: Rows, ridge: float) -> Fit:
    """The family's usual model on X, with a ridge penalty on the standardised columns."""
    layout, found = rows.layout, moments(rows, family.outcome(rows))
    basis, _ = standardise(found, layout)
    if ridge > 0:  # the penalty settles collinear columns, so they stay
        at = np.arange(layout.q, len(layout.names))
        at = at[varying(found.variance[at], found.mean[at])]
        basis = Basis(basis.centre, at[:0], at, np.zeros((0, len(at))), np.sqrt(found.variance[at]))
    problem = Problem(Space(rows, family, basis, found), ridge)
    linear = basis.linear(Newton().solve(problem, 0.0, problem.start).theta)
    params = Coefficients(np.arange(len(linear.coefs)), linear.uncentred())
    return _UnawareFit(
        family=family, fairness=Fairness(np.nan, "none"), linear=linear, params=params
    )


@singledispatch
def fit_unaware(estimator: Estimator, free: Fit, rows: Rows) -> Fit:
    """The fit that never sees S, given the estimator's fit ``free`` with no bound.

    A model that predicts from S registers how to leave it out, keeping its other settings.
    """
    return _on_predictors(free.family, rows, 0.0) if free.needs_sensitive else free


@fit_unaware.register
def _(estimator: Ridge, free: Fit, rows: Rows) -> Fit:
    return _on_predictors(estimator.family, rows, estimator.lambda_)


@fit_unaware.register
def _(estimator: Nclm, free: Fit, rows: Rows) -> Fit:
    # nclm adds λ/n to the correlations, where a Problem adds λ/sd(y).
    sd = np.sqrt(moments(rows, lambda block: block.y).variance[-1])
    return _on_predictors(Gaussian(), rows, estimator.lambda_ / rows.layout.repeats * sd)


@fit_unaware.register
def _(estimator: Facil, free: Fit, rows: Rows) -> Fit:
    return replace(estimator, aware=False).unconstrained(rows) if estimator.aware else free


@fit_unaware.register
def _(estimator: GaussianEO, free: Fit, rows: Rows) -> Fit:
    return Facil(kernel=Dot(), lambda_=0.0).unconstrained(rows)
