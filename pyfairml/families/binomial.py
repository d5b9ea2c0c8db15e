"""Logistic regression."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from pyfairml.core.types import Array, Indices
from pyfairml.families.pointwise import Pointwise
from pyfairml.rows.block import Block, Layout


@dataclass(frozen=True)
class Binomial(Pointwise):
    """Deviance 2 log(1 + exp(−η)) for an event, and 2 log(1 + exp(η)) otherwise."""

    name = "binomial"
    link = "logit"
    response = "binary"
    eta_meaning = "the log odds of the event"
    ratio = "odds"
    is_canonical = True

    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        # In terms of the log odds of the wrong class, no digits are lost near 0 or 1.
        sign = 1 - 2 * y
        wrong = sign * eta
        tail = np.exp(-np.abs(eta))
        larger = 1 / (1 + tail)
        smaller = tail * larger
        deviance = 2 * (np.maximum(wrong, 0.0) + np.log1p(tail))
        return deviance[:, 0], sign * np.where(wrong > 0, larger, smaller), larger * smaller

    def row_deviance(self, y: Array, eta: Array) -> Array:
        wrong = (1 - 2 * y[:, 0]) * eta[:, 0]
        return 2 * (np.maximum(wrong, 0.0) + np.log1p(np.exp(-np.abs(wrong))))

    def glmnet_name(self, layout: Layout) -> str | None:
        return self.name

    def inverse_link(self, eta: Array) -> Array:
        return expit(eta)

    def link_of(self, mean: Array) -> Array:
        return logit(np.clip(mean, 1e-15, 1 - 1e-15))

    def distance(self, block: Block) -> tuple[Array | None, Array | None]:
        return None, np.hstack([1 - block.y, block.y])

    def classify(self, eta: Array) -> Indices:
        return (eta[:, 0] > 0).astype(np.intp)
