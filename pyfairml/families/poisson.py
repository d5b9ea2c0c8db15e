"""Log-linear models for counts."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, logsumexp, xlogy

from pyfairml.core.types import Array
from pyfairml.families.base import Null
from pyfairml.families.pointwise import Pointwise, weighted_mean
from pyfairml.rows.rows import Rows

_TINY = float(np.finfo(float).tiny)


@dataclass(frozen=True)
class Poisson(Pointwise):
    """Deviance 2 (y log(y / μ) − y + μ), with μ = exp(η)."""

    name = "poisson"
    link = "log"
    response = "count"
    eta_meaning = "the log of the expected count"
    ratio = "rate"

    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        mean = np.exp(eta)
        error = mean - y
        deviance = 2 * (y * (np.log(np.maximum(y, _TINY)) - eta) + error)
        return deviance[:, 0], error, mean

    def inverse_link(self, eta: Array) -> Array:
        return np.exp(eta)

    def null(self, rows: Rows) -> Null:
        rate = np.maximum(weighted_mean(rows, lambda block: block.y), _TINY)
        intercept = np.log(rate)
        if rows.layout.has_offset:
            parts = list(rows.each(lambda block: logsumexp(block.offset, b=block.weights)))
            intercept -= logsumexp(parts) - np.log(rows.layout.nobs)
        return Null(intercept, float(rate[0]))

    def loglik(self, rows: Rows, deviance: float) -> float:
        saturated = weighted_mean(rows, lambda b: xlogy(b.y, b.y) - b.y - gammaln(b.y + 1))
        return float(saturated[0] * rows.layout.nobs - deviance / 2)
