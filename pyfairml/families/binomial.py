"""Logistic regression."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from pyfairml.core.types import Array
from pyfairml.families.pointwise import Pointwise
from pyfairml.responses import Binary


def _softplus(log_odds: Array) -> tuple[Array, Array, Array]:
    """2 log(1 + odds), with the odds and 1 + odds. It works in place, on ``log_odds`` too."""
    odds = np.minimum(log_odds, 700.0)
    log_odds -= odds
    total = np.exp(odds, out=odds) + 1
    # This is log1p, with what the sum lost to rounding put back. numpy's can be three times slower.
    log_odds += (odds - (total - 1)) / total
    log_odds += np.log(total)
    log_odds *= 2
    return log_odds[:, 0], odds, total


@dataclass(frozen=True)
class Binomial(Pointwise):
    """Deviance 2 log(1 + exp(−η)) for an event, and 2 log(1 + exp(η)) otherwise."""

    name = "binomial"
    link = "logit"
    response = Binary()
    in_glmnet = True
    eta_meaning = "the log odds of the event"
    ratio = "odds"
    is_canonical = True

    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        # In terms of the log odds of the wrong class, no digits are lost near 0 or 1.
        sign = np.copysign(1.0, 0.5 - y)
        deviance, wrong, total = _softplus(sign * eta)
        wrong /= total
        return deviance, np.multiply(sign, wrong, out=sign), np.divide(wrong, total, out=total)

    def row_deviance(self, y: Array, eta: Array) -> Array:
        return _softplus(np.copysign(1.0, 0.5 - y) * eta)[0]

    def inverse_link(self, eta: Array) -> Array:
        return expit(eta)

    def link_of(self, mean: Array) -> Array:
        return logit(np.clip(mean, 1e-15, 1 - 1e-15))
