"""Least squares."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from pyfairml.core.types import Array
from pyfairml.families.base import Likelihood
from pyfairml.families.pointwise import Pointwise
from pyfairml.responses import Numeric
from pyfairml.rows.block import Block, Predictor
from pyfairml.rows.rows import Rows


def _net_of_offset(block: Block) -> Array:
    return block.y if block.offset is None else block.y - block.offset[:, None]


def log_precisions(rows: Rows) -> float:
    """Σ log w, twice what weights add to a normal likelihood in which a row's variance is σ² / w.

    It is 0 under frequency weights, where a row stands for w rows of variance σ².
    """
    return 0.0 if rows.layout.frequency else float(rows.sum(lambda b: np.log(b.weights).sum()))


@dataclass(frozen=True)
class Gaussian(Pointwise):
    """Deviance (y − η)². An offset is the same as subtracting it from the response."""

    name = "gaussian"
    link = "identity"
    response = Numeric()
    in_glmnet = True
    eta_meaning = "the prediction"
    is_linear = True
    has_quantiles = True
    is_canonical = True
    quadratic = True
    variance_form = True
    n_nuisance = 1
    has_scale = True

    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        error = eta - y
        return np.einsum("ik,ik->i", error, error), error, np.ones_like(error)

    def inverse_link(self, eta: Array) -> Array:
        return eta

    def link_of(self, mean: Array) -> Array:
        return mean

    def likelihood(self, rows: Rows, predict: Predictor, df_resid: float) -> Likelihood:
        deviance, n = self.deviance(rows, predict), rows.layout.nobs
        with np.errstate(divide="ignore"):
            llf = float(log_precisions(rows) - n * (np.log(2 * np.pi * deviance / n) + 1)) / 2
        return Likelihood(deviance, llf, deviance / df_resid if df_resid > 0 else np.nan)

    def facts(self, scale: float) -> dict[str, float | str]:
        return {"Residual sd": scale**0.5}

    def quantile(self, share: float, mean: Array, error: Array, scale: Array, df: float) -> Array:
        multiple = stdtrit(df, share) if np.isfinite(df) else ndtri(share)
        return mean + multiple * np.sqrt(scale + error**2)

    def outcome(self, rows: Rows) -> Callable[[Block], Array]:
        return _net_of_offset

    def distance(self, block: Block) -> tuple[Array | None, Array | None]:
        return _net_of_offset(block)[:, 0], None
