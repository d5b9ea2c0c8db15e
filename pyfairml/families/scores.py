"""Least squares on several responses or on class indicators, as the kernel models fit them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pyfairml.core.types import Array, Indices
from pyfairml.families.base import Family
from pyfairml.families.gaussian import Gaussian
from pyfairml.families.pointwise import weighted_mean
from pyfairml.rows.block import Block, Layout
from pyfairml.rows.linear import Predictor
from pyfairml.rows.rows import Rows


@dataclass(frozen=True)
class Outputs(Gaussian):
    """Several numeric responses, whose squared errors add."""

    def to_data(self) -> str:
        return f"least squares on {self.response}"

    def residuals(self, rows: Rows, predict: Predictor) -> Callable[[Block], Array]:
        return lambda block: block.y - predict(block)


@dataclass(frozen=True)
class BinaryScore(Outputs):
    """One score for a 0/1 response. Clipped to [0, 1], it is the event's probability."""

    name = "binary (least squares)"
    response: ClassVar[Any] = "binary"

    def inverse_link(self, eta: Array) -> Array:
        return np.clip(eta, 0.0, 1.0)

    def classify(self, eta: Array) -> Indices:
        return (eta[:, 0] > 0.5).astype(np.intp)

    def goodness(self, rows: Rows, predict: Predictor) -> dict[str, float]:
        right = weighted_mean(rows, lambda b: self.classify(predict(b)) == self.classify(b.y))
        return {**super().goodness(rows, predict), "Accuracy": float(right)}


@dataclass(frozen=True)
class ClassScores(BinaryScore):
    """One score for each class. They sum to 1; clipped and rescaled, they are probabilities."""

    name = "classes (least squares)"
    response = "classes"

    def inverse_link(self, eta: Array) -> Array:
        clipped = np.clip(eta, 0.0, 1.0)
        return clipped / clipped.sum(axis=1, keepdims=True)

    def classify(self, eta: Array) -> Indices:
        return eta.argmax(axis=1)

    def n_free(self, n_outputs: int) -> int:
        return n_outputs - 1


def least_squares_family(layout: Layout) -> Family:
    """The family for whatever the response holds: numbers, one indicator, or one for each class."""
    if layout.kind in ("binary", "classes"):
        return BinaryScore() if layout.kind == "binary" else ClassScores()
    return Gaussian() if len(layout.response) == 1 else Outputs()
