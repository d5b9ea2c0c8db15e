"""Diagnostic panels for each kind of response."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from scipy.special import ndtri

from pyfairml.core.errors import UnavailableError, listing
from pyfairml.core.types import Array
from pyfairml.design.sample import Sample
from pyfairml.display.plots import marks
from pyfairml.display.plots.groups import group_panels
from pyfairml.display.plots.style import PALETTE, line_style, panels, plain
from pyfairml.evaluation.groups import extra_columns
from pyfairml.evaluation.ranking import confusion, roc
from pyfairml.evaluation.scores import each_class, scorers_of
from pyfairml.fitted.model import FittedModel
from pyfairml.responses import Survival
from pyfairml.rows.columns import Columns

Panel: TypeAlias = Callable[[Any], None]

_link = partial(extra_columns, slice(None))

_MOST_LISTED = 10
_MOST_GROUP_PANELS = 6


class _Observed:
    """A sample's responses beside a model's predictions for it."""

    def __init__(self, trained: FittedModel, sample: Sample) -> None:
        self.trained, self.sample, self.design = trained, sample, trained.design
        self.family = trained.fit.family
        link, none = trained.fit.link, Columns.of(np.zeros((0, 0)))
        self.rows = sample.rows.map(
            lambda b: replace(b, columns=replace(none, dense=b.y[:, :0]), q=0, extra=link(b))
        ).cached()
        self.block = block = self.rows.to_arrays()
        self.y, self.weights, self.eta = block.y, block.weights, block.with_offset(_link(block))

    @cached_property
    def mean(self) -> Array:
        return self.family.inverse_link(self.eta)

    @cached_property
    def residuals(self) -> Array:
        """Deviance residuals, with a column for each response."""
        if self.design.kind == "numeric":
            return self.y - self.mean
        return self.family.residuals(self.rows, _link)(self.block).reshape(len(self.y), -1)

    @cached_property
    def expected(self) -> Array:
        """Cox-Snell residuals: each row's cumulative hazard by its own time."""
        (scorer,) = scorers_of(self.trained, {"": self.trained.fit})
        assert isinstance(response := self.design.response, Survival)
        return replace(scorer, link=_link).expected_events(response, self.block)[:, 0]

    def name(self, output: int) -> str:
        return plain(self.design.response.names[output], 30)

    def label(self, ax: Any, title: str, x: str, y: str) -> None:
        ax.set_title(title, fontsize="medium")
        ax.set(xlabel=x, ylabel=y)

    def against(self, ax: Any, x: Array, y: Array, slope: float) -> None:
        marks.cloud(ax, x, y)
        marks.trend(ax, x, y, self.weights)
        marks.reference(ax, slope)


def _fitted(seen: _Observed, ax: Any, j: int) -> None:
    seen.against(ax, seen.mean[:, j], seen.y[:, j], slope=1)
    seen.label(ax, "Observed against fitted", f"Fitted {seen.name(j)}", f"Observed {seen.name(j)}")


def _fitted_count(seen: _Observed, ax: Any, j: int) -> None:
    mean, y = seen.mean[:, j], seen.y[:, j]
    marks.cloud(ax, np.log1p(mean), np.log1p(y))
    # The log of a bin's mean follows the diagonal; the mean of its logs would lie below it.
    ax.plot(*np.log1p(marks.binned_means(mean, y, seen.weights)), color=PALETTE[1], lw=1.6)
    marks.reference(ax)
    seen.label(ax, "Observed against fitted", "log(1 + fitted)", f"log(1 + {seen.name(j)})")


def _fitted_survival(seen: _Observed, ax: Any, j: int) -> None:
    outcome, failed = seen.family.outcome(seen.rows)(seen.block)[:, 0], seen.y[:, 1] == 1
    marks.cloud(ax, seen.eta[failed, 0], outcome[failed])
    if failed.any():
        marks.trend(ax, seen.eta[failed, 0], outcome[failed], seen.weights[failed])
    seen.label(ax, "Event times against fitted", "Linear predictor", f"−log {seen.name(0)}")


def _residuals(seen: _Observed, ax: Any, j: int) -> None:
    seen.against(ax, seen.mean[:, j], seen.residuals[:, j], slope=0)
    seen.label(ax, "Residuals", f"Fitted {seen.name(j)}", "Residual")


def _deviance_residuals(seen: _Observed, ax: Any, j: int) -> None:
    # No trend is drawn: even under the true model, these residuals do not average 0.
    marks.cloud(ax, seen.eta[:, 0], seen.residuals[:, 0])
    marks.reference(ax, slope=0)
    seen.label(ax, "Residuals", "Linear predictor", "Deviance residual")


def _class_residuals(seen: _Observed, ax: Any, j: int) -> None:
    called = each_class(seen.mean).argmax(axis=1)
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(called))
    marks.cloud(ax, called + jitter, seen.residuals[:, 0])
    ax.set_xlim(-0.6, len(seen.design.response.classes) - 0.4)
    marks.reference(ax, slope=0)
    _class_ticks(ax.xaxis, seen.design.response.classes, slanted=True)
    seen.label(ax, "Residuals", "Predicted class", "Deviance residual")


def _martingale(seen: _Observed, ax: Any, j: int) -> None:
    seen.against(ax, seen.eta[:, 0], seen.y[:, 1] - seen.expected, slope=0)
    seen.label(ax, "Martingale residuals", "Linear predictor", "Events less expected events")


def _cox_snell(seen: _Observed, ax: Any, j: int) -> None:
    """Under the model these are censored unit exponentials, whose cumulative hazard is t."""
    values, runs = np.unique(seen.expected, return_inverse=True)
    events = np.bincount(runs, seen.weights * seen.y[:, 1])
    at_risk = np.cumsum(np.bincount(runs, seen.weights)[::-1])[::-1]
    x, hazard = values[events > 0], np.cumsum(events / at_risk)[events > 0]
    shown = marks.thinned(len(x))
    ax.step(x[shown], hazard[shown], where="post", color=PALETTE[0])
    marks.reference(ax)
    seen.label(ax, "Cox-Snell residuals", "Residual", "Their cumulative hazard")


def _qq(seen: _Observed, ax: Any, j: int) -> None:
    residuals, weights = seen.residuals[:, j], seen.weights
    order = np.argsort(residuals)
    levels = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    shown = marks.thinned(len(order))
    ax.scatter(ndtri(levels[shown]), residuals[order[shown]], s=10, color=PALETTE[0], linewidths=0)
    low, high = marks.quantiles(residuals, weights, [0.25, 0.75])
    marks.reference(ax, (high - low) / (2 * ndtri(0.75)), (low + high) / 2)
    name = f"Residual of {seen.name(j)}" if seen.design.kind == "numeric" else "Deviance residual"
    seen.label(ax, "Normal Q-Q", "Normal quantile", name)


def _class_ticks(axis: Any, classes: Sequence[Any], slanted: bool = False) -> None:
    at = range(0, len(classes), 1 + len(classes) // 25)
    labels = [plain(classes[k], 24) for k in at]
    crowded = slanted and max(map(len, labels)) * len(labels) > 36
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(at, labels, fontsize="small" if len(labels) > 4 else None, **slant)


def _confusion(seen: _Observed, ax: Any, j: int) -> None:
    table = confusion(each_class(seen.y), each_class(seen.mean), seen.weights)
    shares = table / np.maximum(table.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if len(table) <= _MOST_LISTED:
        size = "medium" if len(table) < 5 else "x-small"
        for (row, column), value in np.ndenumerate(table):
            colour = "white" if shares[row, column] > 0.6 else "black"
            ax.text(column, row, f"{value:,.0f}", ha="center", va="center", c=colour, size=size)
    _class_ticks(ax.xaxis, seen.design.response.classes, slanted=True)
    _class_ticks(ax.yaxis, seen.design.response.classes)
    seen.label(ax, "Confusion matrix", "Predicted class", "Observed class")


def _events(seen: _Observed) -> list[tuple[int, str]]:
    """The column of y and the name of each class to draw: the commonest, if there are many."""
    names = seen.design.response.classes
    if seen.y.shape[1] == 1:
        return [(0, f"{plain(seen.design.response.label, 20)} = {plain(names[1], 16)}")]
    sizes = seen.weights @ seen.y
    commonest = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_LISTED])
    return [(k, plain(names[k], 24)) for k in commonest]


def _roc(seen: _Observed, ax: Any, j: int) -> None:
    scores = seen.eta if seen.eta.shape[1] == 1 else seen.mean
    for position, (k, name) in enumerate(_events(seen)):
        false, true = roc(seen.y[:, k], scores[:, k], seen.weights)
        shown, label = marks.thinned(len(true)), f"{name}: AUC {np.trapezoid(true, false):.3f}"
        ax.plot(false[shown], true[shown], label=label, **line_style(position))
    marks.reference(ax)
    ax.legend(frameon=False, fontsize="small" if scores.shape[1] < 5 else "x-small", loc=4)
    seen.label(ax, "ROC curve", "False positive rate", "True positive rate")


def _calibration(seen: _Observed, ax: Any, j: int) -> None:
    events = _events(seen)
    for position, (k, name) in enumerate(events):
        x, y = marks.binned_means(seen.mean[:, k], seen.y[:, k], seen.weights, most=10)
        ax.plot(x, y, marker="o", ms=3.5, label=name, **line_style(position))
    marks.reference(ax)
    ax.legend(frameon=False, fontsize="small" if len(events) < 5 else "x-small")
    seen.label(ax, "Calibration", "Predicted probability", "Observed share")


_OF_CLASSES = {"confusion": _confusion, "roc": _roc, "calibration": _calibration}

#: The panels of each kind of response, in the order in which they are drawn.
_PANELS: dict[str, dict[str, Callable[..., None]]] = {
    "numeric": {"fitted": _fitted, "residuals": _residuals, "qq": _qq},
    "count": {"fitted": _fitted_count, "residuals": _deviance_residuals, "qq": _qq},
    "binary": {**_OF_CLASSES, "residuals": _deviance_residuals, "qq": _qq},
    "classes": {**_OF_CLASSES, "residuals": _class_residuals, "qq": _qq},
    "survival": {
        "fitted": _fitted_survival,
        "residuals": _deviance_residuals,
        "qq": _qq,
        "martingale": _martingale,
        "cox-snell": _cox_snell,
    },
}

#: The name of every single panel.
PANEL_KINDS = tuple(dict.fromkeys(name for kinds in _PANELS.values() for name in kinds))


def _panels(seen: _Observed, names: Sequence[str]) -> list[Panel]:
    outputs = range(seen.y.shape[1] if seen.design.kind == "numeric" else 1)
    known = _PANELS[seen.design.kind]
    return [partial(known[name], seen, j=j) for j in outputs for name in names]


def _draw(seen: _Observed, drawn: Sequence[Panel], ax: Any) -> Any:
    roomy = seen.design.kind == "classes"
    size = (5.6, 4.0) if len(drawn) == 1 else (5.0, 3.9) if roomy else (4.2, 3.4)
    figure, axes = panels(len(drawn), ax, columns=2 if len(drawn) == 4 else 3, size=size)
    if roomy and ax is None:
        # In a cell of its own, one panel's long class names do not squeeze the others.
        for panel in axes:
            panel.set_subplotspec(panel.get_subplotspec().subgridspec(1, 1)[0])
    for draw, panel in zip(drawn, axes, strict=True):
        draw(panel)
    return figure


def _by_group(seen: _Observed, by: Any) -> list[Panel]:
    values = seen.eta if seen.design.kind == "survival" else seen.mean
    return group_panels(seen.sample, values, seen.weights, by)


def plot_diagnostics(trained: FittedModel, sample: Sample, ax: Any = None) -> Any:
    """Every panel of this kind of response, then the predictions by each sensitive attribute."""
    seen = _Observed(trained, sample)
    drawn = _panels(seen, list(_PANELS[trained.design.kind]))
    return _draw(seen, drawn + _by_group(seen, None)[:_MOST_GROUP_PANELS], ax)


def plot_panel(name: str, trained: FittedModel, sample: Sample, ax: Any = None) -> Any:
    """One of ``PANEL_KINDS``, drawn for each response."""
    known = _PANELS[trained.design.kind]
    if name not in known:
        raise UnavailableError(
            f"This {trained.fit.family.name} model has no {name!r} plot. Its panels are "
            f"{listing([*known, 'groups'])}."
        )
    seen = _Observed(trained, sample)
    return _draw(seen, _panels(seen, [name]), ax)


def plot_groups(trained: FittedModel, sample: Sample, ax: Any = None, by: Any = None) -> Any:
    """The distribution of the predictions by each sensitive attribute, or by those in ``by``."""
    seen = _Observed(trained, sample)
    return _draw(seen, _by_group(seen, by), ax)
