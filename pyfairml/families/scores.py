"""Least squares on several responses or on class indicators, as the kernel models fit them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pyfairml.core.types import Array
from pyfairml.families.base import Family
from pyfairml.families.gaussian import Gaussian
from pyfairml.families.pointwise import weighted_mean
from pyfairml.responses import Binary, Classes
from pyfairml.rows.block import Block, Layout, Predictor
from pyfairml.rows.rows import Rows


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
