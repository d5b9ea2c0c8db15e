"""How well a model predicts, for each kind of response.

Every measure is a ratio of two sums, so the sums of several test folds pool by addition.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError
from pyfairml.core.types import Array
from pyfairml.design.design import Design
from pyfairml.families.base import Family
from pyfairml.families.concordance import concordance
from pyfairml.inference.estimator import Fit
from pyfairml.models.facil.dependence import DEFINITIONS, Dependence
from pyfairml.rows.block import Block
from pyfairml.rows.columns import Columns
from pyfairml.rows.linear import Predictor
from pyfairml.rows.rows import Rows

#: The numerator and the denominator of each measure, by its name and its class or response.
Sums: TypeAlias = dict[tuple[str, Any], Array]

LABELS = {
    "rmse": "RMSE",
    "deviance": "Mean Poisson deviance",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "auc": "AUC",
    "partial_deviance": "Partial deviance per event",
    "concordance": "Concordance",
}
_GAINS = {"accuracy", "precision", "recall", "f1", "auc", "concordance"}
_MOST_CELLS = 2**23  # 64 MiB of predictions
_LEAST_PROBABILITY = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows whose predictors are replaced by a fit's linear predictor, which is computed once."""

    design: Design
    family: Family
    rows: Rows

    @classmethod
    def of(cls, design: Design, fit: Fit, rows: Rows) -> "Scored":
        """Apply a fit to rows that hold the response and S."""
        return cls(design, fit.family, _with_predictions(rows, fit.link, _outputs(design)))

    @classmethod
    def each(cls, design: Design, fits: Sequence[Fit], rows: Rows) -> Iterator["Scored"]:
        """Apply the fits of one path. Those that can predict side by side share the pass."""
        outputs = _outputs(design)
        k = len(outputs)
        size = max(1, _MOST_CELLS // (rows.layout.n_rows * k))
        for batch in (fits[start : start + size] for start in range(0, len(fits), size)):
            if len(batch) == 1 or not all(hasattr(fit, "along") for fit in batch):
                yield from (cls.of(design, fit, rows) for fit in batch)
                continue
            first: Any = batch[0]
            together = _with_predictions(rows, first.along(batch), outputs * len(batch))
            for at, fit in enumerate(batch):
                own = slice(rows.layout.q + at * k, rows.layout.q + (at + 1) * k)
                link = partial(_columns, own)
                yield cls(design, fit.family, _with_predictions(together, link, outputs))

    def sums(self) -> Sums:
        """The sums behind this kind of response's losses."""
        return _KINDS[self.design.kind](self)

    def losses(self) -> dict[str, float]:
        """The losses on these rows."""
        return finish(self.design, self.sums())

    def dependence(self) -> dict[str, float]:
        """FACIL's two measures of dependence, on a scale that all models of a response share.

        That is the mean or the probability, without any offset; for Cox, the log hazard ratio.
        """
        family, logarithmic = self.family, self.design.kind == "survival"

        def predict(block: Block) -> Array:
            return block.X if logarithmic else family.inverse_link(block.X)

        found = dict.fromkeys(DEFINITIONS, np.nan)
        with suppress(InputError):  # S has one value in these rows
            found = {name: Dependence(name)(self.rows, predict) for name in DEFINITIONS}
        return found


def _outputs(design: Design) -> tuple[str, ...]:
    """A name for each linear predictor."""
    return design.response_names[: 1 if design.kind == "survival" else None]


def _with_predictions(rows: Rows, predict: Predictor, names: tuple[str, ...]) -> Rows:
    def predicted(block: Block) -> Block:
        origin = block.columns.origin[: block.q]
        values = np.hstack([block.columns.array(slice(block.q), origin), predict(block)])
        # With an origin of 0, predictions that are tied stay tied across blocks.
        return replace(block, columns=Columns(values, np.append(origin, np.zeros(len(names)))))

    return rows.map(predicted, replace(rows.layout, predictors=names)).cached()


def _columns(which: slice, block: Block) -> Array:
    return block.columns.array(which)


def _link(block: Block) -> Array:
    return block.X


def _numeric(scored: Scored) -> Sums:
    family, layout = scored.family, scored.rows.layout
    squares = scored.rows.sum(
        lambda b: b.weights @ (b.y - family.inverse_link(b.with_offset(b.X))) ** 2
    )
    sums: Sums = {("rmse", None): np.array([squares.mean(), layout.nobs])}
    if len(squares) > 1:
        for name, total in zip(layout.response, squares, strict=True):
            sums["rmse", name] = np.array([total, layout.nobs])
    return sums


def _count(scored: Scored) -> Sums:
    deviance = scored.family.deviance(scored.rows, _link)
    return {("deviance", None): np.array([deviance, scored.rows.layout.nobs]), **_numeric(scored)}


def _survival(scored: Scored) -> Sums:
    family, rows = scored.family, scored.rows
    events = family.sample_size(rows)
    sums: Sums = {("partial_deviance", None): np.array([family.deviance(rows, _link), events])}
    if rows.in_memory:
        b = rows.to_arrays()
        index = concordance(b.y[:, 0], b.y[:, 1], b.with_offset(b.X)[:, 0], b.weights)
        sums["concordance", None] = weighted(index, events)
    return sums


def each_class(values: Array) -> Array:
    """One column for each class, given those or the one column of a binary event."""
    return np.hstack([1 - values, values]) if values.shape[1] == 1 else values


def confusion(y: Array, probability: Array, weights: Array) -> Array:
    """The weight of rows by observed class (down) and most probable class (across)."""
    k = y.shape[1]
    cells = y.argmax(axis=1) * k + probability.argmax(axis=1)
    return np.bincount(cells, weights, k * k).reshape(k, k).astype(float)


def _classes(scored: Scored) -> Sums:
    family, rows, classes = scored.family, scored.rows, scored.design.classes

    def of_block(block: Block) -> tuple[float, float, Array]:
        y, p = each_class(block.y), each_class(family.inverse_link(block.with_offset(block.X)))
        observed = np.maximum(np.einsum("ik,ik->i", y, p), _LEAST_PROBABILITY)
        weights = block.weights
        return -weights @ np.log(observed), np.sum(weights @ (y - p) ** 2), confusion(y, p, weights)

    log_loss, brier, table = rows.sum(of_block)
    totals = {"log_loss": log_loss, "brier": brier, "accuracy": np.trace(table)}
    sums: Sums = {(name, None): np.array([t, rows.layout.nobs]) for name, t in totals.items()}
    for level, hits, called, observed in zip(
        classes, np.diag(table), table.sum(axis=0), table.sum(axis=1), strict=True
    ):
        sums["precision", level] = np.array([hits, called])
        sums["recall", level] = np.array([hits, observed])
        sums["f1", level] = np.array([2 * hits, called + observed])
    if rows.in_memory:
        b = rows.to_arrays()
        scores = class_scores(family, b.with_offset(b.X))
        areas = [auc(y, score, b.weights) for y, score in zip(b.y.T, scores.T, strict=True)]
        for level, area in zip(classes, areas * 2 if len(areas) == 1 else areas, strict=True):
            sums["auc", level] = weighted(area, rows.layout.nobs)
    return sums


_KINDS: dict[str, Callable[[Scored], Sums]] = {
    "numeric": _numeric,
    "count": _count,
    "binary": _classes,
    "classes": _classes,
    "survival": _survival,
}


def class_scores(family: Family, eta: Array) -> Array:
    """What ranks the rows for each class. One event needs only η, which never saturates."""
    return eta if eta.shape[1] == 1 else family.inverse_link(eta)


def roc(event: Array, score: Array, weights: Array) -> tuple[Array, Array]:
    """The false and true positive rates as the threshold falls. NaN without both outcomes."""
    order = np.argsort(-score)
    ends = np.flatnonzero(np.append(np.diff(score[order]) != 0, True))
    totals = (np.append(0.0, np.cumsum((weights * e)[order])[ends]) for e in (1 - event, event))
    with np.errstate(invalid="ignore"):
        false, true = (total / total[-1] for total in totals)
    return false, true


def auc(event: Array, score: Array, weights: Array) -> float:
    """The chance that an event scores above a non-event, with ties counting a half."""
    false, true = roc(event, score, weights)
    return float(np.trapezoid(true, false))


def weighted(value: float, weight: float) -> Array:
    """The sums of a figure that pools as a weighted mean, over the folds where it exists."""
    return np.zeros(2) if np.isnan(value) else np.array([value * weight, weight])


def pool(parts: Iterable[Sums], scales: Iterable[float]) -> Sums:
    """The sums of several sets of rows, each times the factor that restores its weights."""
    total: Sums = {}
    for sums, scale in zip(parts, scales, strict=False):
        for key, pair in sums.items():
            total[key] = total.get(key, 0.0) + scale * pair
    return total


def ratio(pair: Array) -> float:
    """A numerator over its denominator, or NaN if nothing was counted."""
    return float(pair[0] / pair[1]) if pair[1] > 0 else np.nan


def finish(design: Design, sums: Sums) -> dict[str, float]:
    """The losses by name, with those of one class or response as ``"recall[a]"``.

    A binary response reports its event's. More classes also get the mean over those that are
    observed or predicted; one that is only observed has a precision of 0, and likewise for recall.
    """
    values = {key: ratio(pair) for key, pair in sums.items()}
    for (name, part), value in values.items():
        if name == "rmse":
            values[name, part] = float(np.sqrt(value))
        elif name in ("precision", "recall") and np.isnan(value) and sums["f1", part][1] > 0:
            values[name, part] = 0.0
    overall = {name: value for (name, part), value in values.items() if part is None}
    names = list(dict.fromkeys(name for name, part in values if part is not None))
    if design.kind == "binary":
        overall["brier"] /= 2
        return overall | {name: values.get((name, design.classes[1]), np.nan) for name in names}
    parts = design.classes or design.response_names
    for name in names:
        known = [v for part in parts if not np.isnan(v := values.get((name, part), np.nan))]
        overall.setdefault(name, sum(known) / len(known) if known else np.nan)
    return overall | {f"{n}[{p}]": values.get((n, p), np.nan) for n in names for p in parts}


def choose_loss(loss: str | None, names: Sequence[str], family: Family) -> str:
    """Check the name of a loss, or give the customary one, which comes first."""
    if loss is not None:
        return check_choice("loss", loss, names)
    # Least squares on classes can give a probability of 0, which would swamp a log loss.
    return "brier" if family.quadratic and "brier" in names else names[0]


def is_gain(loss: str) -> bool:
    """Whether more of this measure is better."""
    return loss.partition("[")[0] in _GAINS


def loss_label(loss: str) -> str:
    """A measure's name in words."""
    name, bracket, part = loss.partition("[")
    return f"{LABELS[name]} of {part[:-1]}" if bracket else LABELS[name]
