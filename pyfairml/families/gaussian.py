"""Least squares: on a number, and for the kernel models on several or on class indicators."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from pyfairml.core.types import Array
from pyfairml.families.base import Family, Likelihood
from pyfairml.families.pointwise import Pointwise, weighted_mean
from pyfairml.responses import Binary, Classes, Numeric
from pyfairml.rows.block import Block, Layout, Predictor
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


@dataclass(frozen=True)
class Outputs(Gaussian):
    """Several numeric responses, whose squared errors add."""

    def to_data(self) -> str:
        return "least squares on numeric"

    def residuals(self, rows: Rows, predict: Predictor) -> Callable[[Block], Array]:
        return lambda block: block.y - predict(block)


@dataclass(frozen=True)
class BinaryScore(Outputs):
    """One score for a 0/1 response, which is the event's probability unless it is near 0 or 1.

    Attributes:
        margin: Below this m, the probability is m² / (2m − η), and likewise near 1. It is then
            never 0 or 1, and keeps the order of the scores. With a margin of 0 they are clipped.
    """

    name = "binary (least squares)"
    response = Binary()  # type: ignore[assignment]
    effect_on = "score (the probability before it is brought within 0 to 1)"
    has_quantiles = False

    margin: float = 0.01

    def to_data(self) -> str:
        of = "binary" if isinstance(self.response, Binary) else "classes"
        return f"least squares on {of}" + ", inside 0 to 1" * bool(self.margin)

    def inverse_link(self, eta: Array) -> Array:
        margin, nearer = self.margin, np.minimum(eta, 1 - eta)
        # The limit keeps 1 − tail from rounding to 1.
        tail = margin**2 / (2 * margin - np.clip(nearer, -1e10, margin)) if margin else 0.0
        return np.where(nearer < margin, np.where(eta < 0.5, tail, 1 - tail), eta)

    def goodness(self, rows: Rows, predict: Predictor, deviance: float) -> dict[str, float]:
        right = weighted_mean(rows, lambda b: self.classify(predict(b)) == self.classify(b.y))
        return {**super().goodness(rows, predict, deviance), "Accuracy": float(right)}


@dataclass(frozen=True)
class ClassScores(BinaryScore):
    """One score for each class. Brought within 0 to 1 and rescaled, they are probabilities."""

    name = "classes (least squares)"
    response = Classes()  # type: ignore[assignment]

    def inverse_link(self, eta: Array) -> Array:
        shares = super().inverse_link(eta)
        return shares / shares.sum(axis=1, keepdims=True)

    def n_free(self, n_outputs: int) -> int:
        return n_outputs - 1


def least_squares_family(layout: Layout) -> Family:
    """The family for whatever the response holds: numbers, one indicator, or one for each class."""
    if layout.response.classes:
        return BinaryScore() if isinstance(layout.response, Binary) else ClassScores()
    return Gaussian() if len(layout.response.names) == 1 else Outputs()
