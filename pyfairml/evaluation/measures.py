"""What is measured on predictions. Each measure is a ratio of sums over rows, Σwa / Σwb."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from pyfairml.core.types import Array
from pyfairml.evaluation.scores import Scorer, each_class, exposure, is_amount
from pyfairml.responses import Count, Response, Survival
from pyfairml.rows.block import Block

#: Which interval suits a ratio. ``"share"`` is a mean of 0s and 1s, ``"probability"`` of values
#: between them, ``"count"`` is events over an exposure, and ``"root"`` the root of a mean square.
Scale: TypeAlias = Literal["mean", "positive", "root", "probability", "share", "count"]

#: Every measure of an audit, in the order in which it is shown, with its name in print.
LABELS = {
    "mean_observed": "Mean observed",
    "observed_rate": "Observed rate",
    "mean_prediction": "Mean prediction",
    "predicted_rate": "Predicted rate",
    "prediction_ratio": "Ratio of predictions",
    "standardised_difference": "Standardised difference",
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
#: The mean predictions, of which the first is per unit of exposure.
OF_PREDICTIONS = ("predicted_rate", "mean_prediction")
#: Those that say how well a model predicts.
OF_ACCURACY = ("error_rate", "brier", "rmse", "mae", "auc", "concordance")


@dataclass(frozen=True, eq=False)
class Term:
    """Each row's a and b, with a column for each output, or one for all. No b means 1.

    ``jump`` is how far a rare outcome, of which these rows may hold none, would move one row's a.
    """

    scale: Scale
    a: Array
    b: Array | None = None
    jump: float = 0.0

    def column(self, output: int) -> "Term":
        """The term of one output."""
        b = None if self.b is None else np.broadcast_to(self.b, self.a.shape)[:, [output]]
        return Term(self.scale, self.a[:, [output]], b, self.jump)


def terms(response: Response, scorer: Scorer, block: Block) -> dict[str, Term]:
    """The terms of every measure that these rows and this scorer allow."""
    predicted = scorer.prediction(block)
    scale: Scale = "positive" if is_amount(response) else "mean"
    if scorer.is_mean and (response.classes or scorer.baseline is not None):
        scale = "probability"
    found = {"mean_prediction": Term(scale, predicted)}
    if is_amount(response) and block.offset is not None:
        found["predicted_rate"] = Term("positive", predicted, exposure(block))
    if (selected := scorer.selected(block, predicted)) is not None:
        found["selection_rate"] = Term("share", selected)
    if block.y.shape[1] < len(response.names):
        return found
    if response.classes:
        return found | _of_classes(scorer, block, predicted, selected)
    if isinstance(response, Survival):
        return found | _of_survival(response, scorer, block)
    return found | _of_numbers(response, block, predicted)


def _of_numbers(response: Response, block: Block, predicted: Array) -> dict[str, Term]:
    y, residual, counts = block.y, block.y - predicted, isinstance(response, Count)
    scale: Scale = "count" if counts else "positive" if is_amount(response) else "mean"
    found = {
        "mean_observed": Term(scale, y),
        "rmse": Term("root", residual**2, jump=counts),
        "mae": Term("positive", np.abs(residual), jump=counts),
    }
    if not counts:
        found["mean_residual"] = Term("mean", residual)
    if is_amount(response):
        found["observed_over_expected"] = Term(scale, y, predicted)
    if is_amount(response) and block.offset is not None:
        found["observed_rate"] = Term(scale, y, exposure(block))
    return found


def _of_classes(scorer: Scorer, block: Block, predicted: Array, selected: Any) -> dict[str, Term]:
    every = each_class(block.y)
    actual = every[:, scorer.rule.classes]
    found = {"mean_observed": Term("share", actual)}
    if selected is not None:
        hit, wrong = selected * actual, np.abs(selected - actual)
        if actual.shape[1] > 1:
            wrong = 1 - np.take_along_axis(every, predicted.argmax(axis=1)[:, None], axis=1)
        found["true_positive_rate"] = Term("share", hit, actual)
        found["false_positive_rate"] = Term("share", selected - hit, 1 - actual)
        found["precision"] = Term("share", hit, selected)
        found["error_rate"] = Term("share", wrong)
    if scorer.is_mean:
        found["mean_residual"] = Term("mean", actual - predicted, jump=1.0)
        found["brier"] = Term("probability", (actual - predicted) ** 2, jump=1.0)
    return found


def _of_survival(response: Survival, scorer: Scorer, block: Block) -> dict[str, Term]:
    y, start = block.y, response.start(block.y)
    # A person's rows share one weight, but each counts in full towards events and time at risk.
    whole = response.case_weights(y, np.ones(len(y)))[:, None]
    time, events = response.time(y)[:, None], response.event(y)[:, None] * whole
    at_risk = time if start is None else time - start[:, None]
    found = {"observed_rate": Term("count", events, at_risk * whole)}
    if scorer.baseline is not None:
        expected = scorer.expected_events(response, block)
        followed = events * (time <= scorer.follow_up(block)[1])
        found["observed_over_expected"] = Term("count", followed, expected * whole)
    return found
