"""Least squares."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pyfairml.core.types import Array
from pyfairml.families.base import Null
from pyfairml.families.pointwise import Pointwise, weighted_mean
from pyfairml.rows.block import Block
from pyfairml.rows.linear import Predictor
from pyfairml.rows.rows import Rows


def _net_of_offset(block: Block) -> Array:
    return block.y if block.offset is None else block.y - block.offset[:, None]


@dataclass(frozen=True)
class Gaussian(Pointwise):
    """Deviance (y − η)². An offset is the same as subtracting it from the response."""

    name = "gaussian"
    link = "identity"
    response = "numeric"
    quadratic = True
    variance_form = True
    n_nuisance = 1

    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        error = eta - y
        return np.einsum("ik,ik->i", error, error), error, np.ones_like(error)

    def inverse_link(self, eta: Array) -> Array:
        return eta

    def null(self, rows: Rows) -> Null:
        return Null(weighted_mean(rows, _net_of_offset), 1.0)

    def loglik(self, rows: Rows, deviance: float) -> float:
        n = rows.layout.nobs
        with np.errstate(divide="ignore"):
            return float(-n / 2 * (np.log(2 * np.pi * deviance / n) + 1))

    def goodness(self, rows: Rows, predict: Predictor) -> dict[str, float]:
        return {"R-squared": self.explained(rows, predict)}

    def outcome(self, rows: Rows) -> Callable[[Block], Array]:
        return _net_of_offset

    def distance(self, block: Block) -> tuple[Array | None, Array | None]:
        return _net_of_offset(block)[:, 0], None
