"""Logistic regression."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from pyfairml.core.types import Array
from pyfairml.families.pointwise import Pointwise
from pyfairml.responses import Binary


def _softplus(log_odds: Array) -> tuple[Array, Array, Array]:
    """2 log(1 + odds), with the probabilities odds / (1 + odds) and 1 / (1 + odds)."""
    held = np.minimum(log_odds, 700.0)
    odds = np.exp(held)
    total = 1 + odds
    other = 1 / total
    # This is log1p, with what the sum lost to rounding put back. numpy's is three times slower.
    logs = np.log(total) + (odds - (total - 1)) * other
    return 2 * (logs + (log_odds - held)), odds * other, other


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
        deviance, wrong, right = _softplus(sign * eta)
        return deviance[:, 0], sign * wrong, wrong * right

    def inverse_link(self, eta: Array) -> Array:
        return expit(eta)

    def link_of(self, mean: Array) -> Array:
        return logit(np.clip(mean, 1e-15, 1 - 1e-15))
