"""Diagnostic panels for each kind of response, and the predictions in each group."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from pyfairml.core.errors import UnavailableError, listing
from pyfairml.design.sample import Sample
from pyfairml.display.plots.style import (
    PALE,
    PALETTE,
    cloud,
    finish,
    level_ticks,
    panels,
    plain,
    series,
    thinned,
)
from pyfairml.evaluation.diagnostics import Diagnostics, Members, binned_means, members, quantiles
from pyfairml.evaluation.scores import is_amount
from pyfairml.fitted.model import FittedModel
from pyfairml.responses import Classes, Response, Survival

#: Draws on some axes, for the response at a position.
Panel: TypeAlias = Callable[[Diagnostics, int, Any], None]

PANELS = ("fitted", "residuals", "qq", "confusion", "roc", "calibration", "martingale", "cox-snell")
_LEVEL, _DIAGONAL = (0, 0), (1, 0)
_MOST_CLASSES, _MOST_GROUPS, _MOST_GROUP_PANELS = 10, 12, 6


def _fitted(seen: Diagnostics, j: int, ax: Any) -> None:
    mean, y, name = seen.mean[:, j], seen.y[:, j], seen.response.names[j]
    labels = f"Fitted {name}", f"Observed {name}"
    if is_amount(seen.response):
        cloud(ax, np.log1p(mean), np.log1p(y))
        # The log of a bin's mean follows the diagonal; the mean of its logs would lie below it.
        ax.plot(*np.log1p(binned_means(mean, y, seen.weights)), color=PALETTE[1], lw=1.6)
        labels = "log(1 + fitted)", f"log(1 + {name})"
    else:
        cloud(ax, mean, y, seen.weights)
    finish(ax, "Observed against fitted", *labels, _DIAGONAL)


def _event_times(seen: Diagnostics, j: int, ax: Any) -> None:
    failed = seen.y[:, 1] == 1
    cloud(ax, seen.eta[failed, 0], seen.outcome[failed], seen.weights[failed])
    finish(ax, "Event times against fitted", "Linear predictor", f"−log {seen.response.names[0]}")


def _residuals(seen: Diagnostics, j: int, ax: Any) -> None:
    response, labels = seen.response, ("Linear predictor", "Deviance residual")
    if isinstance(response, Classes):
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(seen.y))
        cloud(ax, seen.called + jitter, seen.residuals[:, 0])
        level_ticks(ax.xaxis, response.classes)
        labels = "Predicted class", labels[1]
    elif seen.family.quadratic and not response.classes:
        cloud(ax, seen.mean[:, j], seen.residuals[:, j], seen.weights)
        labels = f"Fitted {response.names[j]}", "Residual"
    else:  # with no trend: even under the true model, deviance residuals do not average 0
        cloud(ax, seen.eta[:, 0], seen.residuals[:, 0])
    finish(ax, "Residuals", *labels, _LEVEL)


def _martingale(seen: Diagnostics, j: int, ax: Any) -> None:
    cloud(ax, seen.eta[:, 0], seen.y[:, 1] - seen.expected_events, seen.weights)
    finish(ax, "Martingale residuals", "Linear predictor", "Events less expected events", _LEVEL)


def _cox_snell(seen: Diagnostics, j: int, ax: Any) -> None:
    ax.step(*thinned(*seen.residual_hazard()), where="post", color=PALETTE[0])
    finish(ax, "Cox-Snell residuals", "Residual", "Their cumulative hazard", _DIAGONAL)


def _qq(seen: Diagnostics, j: int, ax: Any) -> None:
    normal, residuals, line = seen.normal_scores(j)
    ax.scatter(*thinned(normal, residuals), s=10, color=PALETTE[0], linewidths=0)
    name = f"Residual of {seen.response.names[j]}" if seen.family.quadratic else "Deviance residual"
    finish(ax, "Normal Q-Q", "Normal quantile", name, line)


def _confusion(seen: Diagnostics, j: int, ax: Any) -> None:
    table = seen.confusion()
    shades = table / np.maximum(table.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    ax.imshow(shades, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    size = "medium" if len(table) < 5 else "x-small"
    for (row, column), value in np.ndenumerate(table) if len(table) <= _MOST_CLASSES else ():
        colour = "white" if shades[row, column] > 0.6 else "black"
        ax.text(column, row, f"{value:,.0f}", ha="center", va="center", c=colour, size=size)
    for axis in (ax.xaxis, ax.yaxis):
        level_ticks(axis, seen.response.classes)
    finish(ax, "Confusion matrix", "Predicted class", "Observed class")


def _events(seen: Diagnostics) -> list[tuple[int, str]]:
    """The column of y and the name of each class to draw: the commonest, if there are many."""
    names = [seen.response.event_label] if seen.y.shape[1] == 1 else seen.response.classes
    commonest = np.argsort(-seen.weights @ seen.y, kind="stable")[:_MOST_CLASSES]
    return [(k, names[k]) for k in np.sort(commonest)]


def _roc(seen: Diagnostics, j: int, ax: Any) -> None:
    for position, (k, name) in enumerate(_events(seen)):
        false, true, area = seen.roc(k)
        label = plain(f"{name}: AUC {area:.3f}", 40)
        ax.plot(*thinned(false, true), label=label, **series(position, marker=""))
    finish(ax, "ROC curve", "False positive rate", "True positive rate", _DIAGONAL)


def _calibration(seen: Diagnostics, j: int, ax: Any) -> None:
    for position, (k, name) in enumerate(_events(seen)):
        x, y = binned_means(seen.mean[:, k], seen.y[:, k], seen.weights, most=10)
        ax.plot(x, y, label=plain(name, 36), **series(position))
    finish(ax, "Calibration", "Predicted probability", "Observed share", _DIAGONAL)


def _boxes(groups: Members, attribute: str, seen: Diagnostics, j: int, ax: Any) -> None:
    """Whiskers from the 5th to the 95th percentile, a box of the quartiles, and the mean."""
    response, values, what = seen.response, seen.mean[:, j], f"Predicted {seen.response.names[j]}"
    if isinstance(response, Survival):
        values, what = seen.eta[:, 0], "Log hazard ratio"
    elif response.classes:
        what = f"P({response.event_label})"
    for at, rows in enumerate(groups.values()):
        own, weights = values[rows], seen.weights[rows]
        low, first, median, third, high = quantiles(own, weights, [0.05, 0.25, 0.5, 0.75, 0.95])
        ax.plot([low, high], [at, at], color=PALETTE[0], lw=1, zorder=1)
        ax.barh(at, third - first, 0.5, first, color=PALE, edgecolor=PALETTE[0], zorder=2)
        ax.plot([median, median], [at - 0.25, at + 0.25], color=PALETTE[0], lw=1.5, zorder=3)
        ax.plot(np.average(own, weights=weights), at, "D", color=PALETTE[1], ms=4.5, zorder=4)
    ax.use_sticky_edges = False
    _name_groups(ax, groups, attribute, what)
    ax.set_xlabel(f"{plain(what, 36)}\n5%, quartiles, 95%; ◆ mean")


def _shares(groups: Members, attribute: str, seen: Diagnostics, j: int, ax: Any) -> None:
    """Each group's mean probability of each class, end to end."""
    means = np.array([np.average(seen.mean[at], 0, seen.weights[at]) for at in groups.values()])
    _name_groups(ax, groups, attribute, "Mean predicted probability")
    for k, level in enumerate(seen.response.classes):
        hatch = ("", "///", "...", "xxx")[k // len(PALETTE) % 4]
        look = {"color": series(k)["color"], "hatch": hatch, "label": plain(level, 24)}
        ax.barh(range(len(means)), means[:, k], 0.7, means[:, :k].sum(axis=1), ec="white", **look)
    if means.shape[1] <= 2 * len(PALETTE):
        ax.legend(frameon=False, fontsize="x-small", loc="upper left", bbox_to_anchor=(1, 1))


def _name_groups(ax: Any, groups: Members, attribute: str, xlabel: str) -> None:
    labels = [plain(f"{name} ({len(rows):,})", 30) for name, rows in groups.items()]
    ax.set_yticks(range(len(labels)), labels, fontsize="small")
    ax.set_ylim(len(labels) - 0.4, -0.6)
    finish(ax, f"Predictions by {attribute}", xlabel, "")


def _known(response: Response) -> dict[str, Panel]:
    """The panels of a response, in the order in which they are drawn."""
    shared = {"residuals": _residuals, "qq": _qq}
    if isinstance(response, Survival):
        hazards = {"martingale": _martingale, "cox-snell": _cox_snell}
        return {"fitted": _event_times, **shared, **hazards}
    if response.classes:
        return {"confusion": _confusion, "roc": _roc, "calibration": _calibration, **shared}
    return {"fitted": _fitted, **shared}


def usual_panels(response: Response) -> list[str]:
    """All but the normal Q-Q where the outcomes are events, whose residuals are never normal."""
    has_events = response.events(np.zeros((0, len(response.names)))).shape[1] > 0
    return [name for name in _known(response) if name != "qq" or not has_events]


def plot_panels(
    names: Sequence[str], model: FittedModel, ax: Any, sample: Sample, attributes: Any = None
) -> Any:
    """Some of ``PANELS`` for each response, then the predictions in some attributes' groups."""
    seen, known = Diagnostics(model, sample), _known(model.design.response)
    for name in (name for name in names if name not in known):
        others = f"Its panels are {listing([*known, 'groups'])}."
        raise UnavailableError(f"This {seen.family.name} model has no {name!r} plot. {others}")
    is_roomy = isinstance(seen.response, Classes)
    outputs, by_group = range(1 if is_roomy else seen.eta.shape[1]), _shares if is_roomy else _boxes
    drawn = [partial(known[name], seen, j) for j in outputs for name in names]
    groups = [partial(by_group, own, n, seen, j) for n, own in attributes or () for j in outputs]
    drawn += groups[: _MOST_GROUP_PANELS if names else None]
    figure, axes = panels(len(drawn), ax, (5.4, 4.0) if is_roomy or len(drawn) == 1 else (4.2, 3.4))
    for draw, panel in zip(drawn, axes, strict=True):
        if is_roomy and ax is None:  # in a cell of its own, long class names squeeze no other
            panel.set_subplotspec(panel.get_subplotspec().subgridspec(1, 1)[0])
        draw(panel)
    return figure


def plot_diagnostics(model: FittedModel, ax: Any, sample: Sample) -> Any:
    """The usual panels of this response, then the predictions by each sensitive attribute."""
    names = usual_panels(model.design.response)
    return plot_panels(names, model, ax, sample, members(sample, None, _MOST_GROUPS))


def plot_groups(model: FittedModel, ax: Any, sample: Sample, data: Any, by: Any = None) -> Any:
    """The distribution of the predictions by each sensitive attribute, or by those in ``by``."""
    return plot_panels([], model, ax, sample, members(sample, data, _MOST_GROUPS, by=by))
