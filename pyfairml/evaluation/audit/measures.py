"""What an audit measures for each kind of response. Each measure is a ratio of sums, Σwa / Σwb."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from pyfairml.core.types import Array
from pyfairml.design.design import Design
from pyfairml.evaluation.audit.intervals import Scale
from pyfairml.evaluation.audit.options import Options
from pyfairml.evaluation.audit.references import Model
from pyfairml.families.base import Baseline, Family
from pyfairml.rows.block import Block


@dataclass(frozen=True, eq=False)
class Term:
    """Each row's a and b, with a column for each output, or one for all. No b means 1.

    Attributes:
        scale: Which interval suits the ratio.
        jump: How far a rare outcome, of which these rows may hold none, would move one row's a.
    """

    scale: Scale
    a: Array
    b: Array | None = None
    jump: float = 0.0


Terms: TypeAlias = dict[str, Term]

#: Every measure, in the order in which it is shown, with its name in print.
LABELS = {
    "mean_observed": "Mean observed",
    "observed_rate": "Observed rate",
    "mean_prediction": "Mean prediction",
    "predicted_rate": "Predicted rate",
    "selection_rate": "Selection rate",
    "impact_ratio": "Impact ratio",
    "true_positive_rate": "True-positive rate",
    "false_positive_rate": "False-positive rate",
    "precision": "Precision",
    "mean_residual": "Observed - predicted",
    "observed_over_expected": "Observed / expected",
    "error_rate": "Error rate",
    "brier": "Brier score",
    "rmse": "RMSE",
    "mae": "Mean absolute error",
    "auc": "AUC",
    "concordance": "Concordance",
    "distance": "Distance (KS)",
}
#: Those that describe the rows, and so are the same under every model.
OF_THE_DATA = ("mean_observed", "observed_rate")
#: Those that say how well a model predicts.
OF_ERROR = ("error_rate", "brier", "rmse", "mae", "auc", "concordance")


@dataclass(frozen=True, eq=False)
class Reading:
    """How one model's linear predictor is read as predictions and decisions.

    Attributes:
        classes: The positions of the classes that are audited, each against the rest.
        threshold: A prediction above it is a selection. With none, the most probable class is.
        horizon: The time by which a Cox model's probability of the event is taken.
    """

    kind: str
    family: Family
    baseline: Baseline | None
    classes: tuple[int, ...]
    threshold: float | None
    horizon: float | None

    @classmethod
    def of(cls, design: Design, model: Model, options: Options) -> "Reading":
        """Settle the defaults."""
        binary, chosen = design.kind == "binary", options.positive_class(design)
        classes = (1,) if binary else tuple(range(len(design.classes)))
        threshold = 0.5 if binary and options.threshold is None else options.threshold
        horizon = options.horizon
        if horizon is None and model.baseline is not None:
            horizon = float(model.baseline.times[(len(model.baseline.times) - 1) // 2])
        classes = classes if chosen is None else (chosen,)
        return cls(design.kind, model.fit.family, model.baseline, classes, threshold, horizon)

    def outputs(self, design: Design) -> list[str]:
        """The name of each class or response that is audited."""
        if self.kind == "survival":
            return [design.response_label]
        return [str(design.classes[at]) for at in self.classes] or list(design.response_names)

    def of_classes(self, values: Array) -> Array:
        """The audited classes' columns of indicators or probabilities."""
        both = np.hstack([1 - values, values]) if self.kind == "binary" else values
        return both[:, self.classes] if self.classes else both

    def prediction(self, eta: Array) -> Array:
        """The mean, each audited class's probability, or that of the event by the horizon."""
        if self.baseline is not None:
            return -np.expm1(-self.baseline.cumulative(np.array(self.horizon), eta))
        return self.of_classes(self.family.inverse_link(eta))

    def score(self, link: Array) -> Array:
        """What rises with each output's prediction, and keeps apart values that it would round."""
        if self.kind == "classes":
            return self.prediction(link)
        return -link if self.classes == (0,) else link

    def selected(self, eta: Array, predicted: Array) -> Array | None:
        """Whether each row is selected, as 0 or 1, if the model makes decisions."""
        if self.threshold is not None:
            return (predicted > self.threshold).astype(float)
        if self.classes:
            return (self.family.classify(eta)[:, None] == self.classes).astype(float)
        return None

    def terms(self, block: Block, y: Array, link: Array) -> Terms:
        """Every measure's terms. With no response, only those of the predictions."""
        eta = block.with_offset(link)
        predicted = self.prediction(eta)
        scale, of_outcomes = _KINDS[self.kind]
        terms = {"mean_prediction": Term(scale, predicted)}
        if self.kind == "count" and block.offset is not None:
            terms["predicted_rate"] = Term("positive", predicted, np.exp(block.offset)[:, None])
        if (selected := self.selected(eta, predicted)) is not None:
            terms["selection_rate"] = Term("share", selected)
        if y.shape[1]:
            terms |= of_outcomes(self, block, y, eta, predicted)
        return terms


def _of_numbers(reading: Reading, block: Block, y: Array, eta: Array, predicted: Array) -> Terms:
    residual = y - predicted
    return {
        "mean_observed": Term("mean", y),
        "mean_residual": Term("mean", residual),
        "rmse": Term("root", residual**2),
        "mae": Term("positive", np.abs(residual)),
    }


def _of_counts(reading: Reading, block: Block, y: Array, eta: Array, predicted: Array) -> Terms:
    terms = {
        "mean_observed": Term("count", y),
        "observed_over_expected": Term("count", y, predicted),
        "rmse": Term("root", (y - predicted) ** 2, jump=1.0),
        "mae": Term("positive", np.abs(y - predicted), jump=1.0),
    }
    if block.offset is not None:
        terms["observed_rate"] = Term("count", y, np.exp(block.offset)[:, None])
    return terms


def _of_classes(reading: Reading, block: Block, y: Array, eta: Array, predicted: Array) -> Terms:
    actual, selected = reading.of_classes(y), reading.selected(eta, predicted)
    assert selected is not None
    hit, wrong = selected * actual, np.abs(selected - actual)
    if len(reading.classes) > 1:
        wrong = 1 - np.take_along_axis(y, reading.family.classify(eta)[:, None], axis=1)
    return {
        "mean_observed": Term("share", actual),
        "true_positive_rate": Term("share", hit, actual),
        "false_positive_rate": Term("share", selected - hit, 1 - actual),
        "precision": Term("share", hit, selected),
        "mean_residual": Term("mean", actual - predicted, jump=1.0),
        "error_rate": Term("share", wrong),
        "brier": Term("probability", (actual - predicted) ** 2, jump=1.0),
    }


def _of_survival(reading: Reading, block: Block, y: Array, eta: Array, predicted: Array) -> Terms:
    assert reading.baseline is not None
    time, status = y[:, :1], y[:, 1:]
    return {
        "observed_rate": Term("count", status, time),
        "observed_over_expected": Term("count", status, reading.baseline.cumulative(time, eta)),
    }


_KINDS: dict[str, tuple[Scale, Callable[[Reading, Block, Array, Array, Array], Terms]]] = {
    "numeric": ("mean", _of_numbers),
    "count": ("positive", _of_counts),
    "binary": ("probability", _of_classes),
    "classes": ("probability", _of_classes),
    "survival": ("probability", _of_survival),
}
