"""Diagnostic panels for each kind of response."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from pyfairml.core.errors import UnavailableError, listing
from pyfairml.core.types import Array
from pyfairml.design.sample import Sample
from pyfairml.display.plots import marks
from pyfairml.display.plots.groups import group_panels
from pyfairml.display.plots.style import PALETTE, line_style, panels, plain
from pyfairml.evaluation.diagnostics import Diagnostics, binned_means, members
from pyfairml.evaluation.options import AuditOptions
from pyfairml.evaluation.scores import is_amount
from pyfairml.fitted.model import FittedModel
from pyfairml.responses import Binary, Classes, Response, Survival

Panel: TypeAlias = Callable[[Any], None]

#: The name of every single panel.
PANEL_KINDS = (
    *("fitted", "residuals", "qq"),
    *("confusion", "roc", "calibration"),
    *("martingale", "cox-snell"),
)
_MOST_LISTED = 10
_MOST_GROUPS = 12
_MOST_GROUP_PANELS = 6


def _against(seen: Diagnostics, ax: Any, x: Array, y: Array, slope: float) -> None:
    marks.cloud(ax, x, y)
    marks.trend(ax, x, y, seen.weights)
    marks.reference(ax, slope)


def _fitted(seen: Diagnostics, j: int, ax: Any) -> None:
    name = seen.response.names[j]
    _against(seen, ax, seen.mean[:, j], seen.y[:, j], slope=1)
    marks.label(ax, "Observed against fitted", f"Fitted {name}", f"Observed {name}")


def _fitted_amount(seen: Diagnostics, j: int, ax: Any) -> None:
    mean, y, name = seen.mean[:, j], seen.y[:, j], seen.response.names[j]
    marks.cloud(ax, np.log1p(mean), np.log1p(y))
    # The log of a bin's mean follows the diagonal; the mean of its logs would lie below it.
    ax.plot(*np.log1p(binned_means(mean, y, seen.weights)), color=PALETTE[1], lw=1.6)
    marks.reference(ax)
    marks.label(ax, "Observed against fitted", "log(1 + fitted)", f"log(1 + {name})")


def _fitted_survival(seen: Diagnostics, j: int, ax: Any) -> None:
    failed, name = seen.y[:, 1] == 1, seen.response.names[0]
    x, y = seen.eta[failed, 0], seen.outcome[failed]
    marks.cloud(ax, x, y)
    marks.trend(ax, x, y, seen.weights[failed])
    marks.label(ax, "Event times against fitted", "Linear predictor", f"−log {name}")


def _residuals(seen: Diagnostics, j: int, ax: Any) -> None:
    _against(seen, ax, seen.mean[:, j], seen.residuals[:, j], slope=0)
    marks.label(ax, "Residuals", f"Fitted {seen.response.names[j]}", "Residual")


def _deviance_residuals(seen: Diagnostics, j: int, ax: Any) -> None:
    # No trend is drawn: even under the true model, these residuals do not average 0.
    marks.cloud(ax, seen.eta[:, 0], seen.residuals[:, 0])
    marks.reference(ax, slope=0)
    marks.label(ax, "Residuals", "Linear predictor", "Deviance residual")


def _class_residuals(seen: Diagnostics, j: int, ax: Any) -> None:
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(seen.y))
    marks.cloud(ax, seen.called + jitter, seen.residuals[:, 0])
    ax.set_xlim(-0.6, len(seen.response.classes) - 0.4)
    marks.reference(ax, slope=0)
    marks.level_ticks(ax.xaxis, seen.response.classes)
    marks.label(ax, "Residuals", "Predicted class", "Deviance residual")


def _martingale(seen: Diagnostics, j: int, ax: Any) -> None:
    _against(seen, ax, seen.eta[:, 0], seen.martingale, slope=0)
    marks.label(ax, "Martingale residuals", "Linear predictor", "Events less expected events")


def _cox_snell(seen: Diagnostics, j: int, ax: Any) -> None:
    ax.step(*marks.thinned(*seen.residual_hazard()), where="post", color=PALETTE[0])
    marks.reference(ax)
    marks.label(ax, "Cox-Snell residuals", "Residual", "Their cumulative hazard")


def _qq(seen: Diagnostics, j: int, ax: Any) -> None:
    normal, residuals, line = seen.normal_scores(j)
    ax.scatter(*marks.thinned(normal, residuals), s=10, color=PALETTE[0], linewidths=0)
    marks.reference(ax, *line)
    name = f"Residual of {seen.response.names[j]}" if seen.family.quadratic else "Deviance residual"
    marks.label(ax, "Normal Q-Q", "Normal quantile", name)


def _confusion(seen: Diagnostics, j: int, ax: Any) -> None:
    table = seen.confusion()
    shades = table / np.maximum(table.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    ax.imshow(shades, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if len(table) <= _MOST_LISTED:
        size = "medium" if len(table) < 5 else "x-small"
        for (row, column), value in np.ndenumerate(table):
            colour = "white" if shades[row, column] > 0.6 else "black"
            ax.text(column, row, f"{value:,.0f}", ha="center", va="center", c=colour, size=size)
    for axis in (ax.xaxis, ax.yaxis):
        marks.level_ticks(axis, seen.response.classes)
    marks.label(ax, "Confusion matrix", "Predicted class", "Observed class")


def _events(seen: Diagnostics) -> list[tuple[int, str]]:
    """The column of y and the name of each class to draw: the commonest, if there are many."""
    if seen.y.shape[1] == 1:
        return [(0, seen.response.event_label)]
    commonest = np.sort(np.argsort(-seen.weights @ seen.y, kind="stable")[:_MOST_LISTED])
    return [(k, seen.response.classes[k]) for k in commonest]


def _roc(seen: Diagnostics, j: int, ax: Any) -> None:
    for position, (k, name) in enumerate(events := _events(seen)):
        false, true, area = seen.roc(k)
        label = plain(f"{name}: AUC {area:.3f}", 40)
        ax.plot(*marks.thinned(false, true), label=label, **line_style(position))
    marks.reference(ax)
    ax.legend(frameon=False, fontsize="small" if len(events) < 5 else "x-small", loc=4)
    marks.label(ax, "ROC curve", "False positive rate", "True positive rate")


def _calibration(seen: Diagnostics, j: int, ax: Any) -> None:
    for position, (k, name) in enumerate(events := _events(seen)):
        x, y = binned_means(seen.mean[:, k], seen.y[:, k], seen.weights, most=10)
        ax.plot(x, y, marker="o", ms=3.5, label=plain(name, 36), **line_style(position))
    marks.reference(ax)
    ax.legend(frameon=False, fontsize="small" if len(events) < 5 else "x-small")
    marks.label(ax, "Calibration", "Predicted probability", "Observed share")


def _known(response: Response) -> dict[str, Callable[[Diagnostics, int, Any], None]]:
    """The panels of a response, in the order in which they are drawn."""
    residuals = {"residuals": _deviance_residuals, "qq": _qq}
    if isinstance(response, Survival):
        hazards = {"martingale": _martingale, "cox-snell": _cox_snell}
        return {"fitted": _fitted_survival, **residuals, **hazards}
    if response.classes:
        own = {} if isinstance(response, Binary) else {"residuals": _class_residuals}
        return {"confusion": _confusion, "roc": _roc, "calibration": _calibration} | residuals | own
    if is_amount(response):
        return {"fitted": _fitted_amount, **residuals}
    return {"fitted": _fitted, "residuals": _residuals, "qq": _qq}


def usual_panels(response: Response) -> list[str]:
    """All but the normal Q-Q where the outcomes are events, whose residuals are never normal."""
    has_events = response.events(np.zeros((0, len(response.names)))).shape[1] > 0
    return [name for name in _known(response) if name != "qq" or not has_events]


def _panels(seen: Diagnostics, names: Sequence[str]) -> list[Panel]:
    known, outputs = _known(seen.response), range(seen.residuals.shape[1])
    for name in (name for name in names if name not in known):
        raise UnavailableError(
            f"This {seen.family.name} model has no {name!r} plot. Its panels are "
            f"{listing([*known, 'groups'])}."
        )
    outputs = outputs[:1] if seen.response.classes else outputs
    return [partial(known[name], seen, j) for j in outputs for name in names]


def _draw(seen: Diagnostics, drawn: Sequence[Panel], ax: Any) -> Any:
    roomy = isinstance(seen.response, Classes)
    size = (5.6, 4.0) if len(drawn) == 1 else (5.0, 3.9) if roomy else (4.2, 3.4)
    figure, axes = panels(len(drawn), ax, columns=2 if len(drawn) == 4 else 3, size=size)
    if roomy and ax is None:
        # In a cell of its own, one panel's long class names do not squeeze the others.
        for panel in axes:
            panel.set_subplotspec(panel.get_subplotspec().subgridspec(1, 1)[0])
    for draw, panel in zip(drawn, axes, strict=True):
        draw(panel)
    return figure


def plot_diagnostics(model: FittedModel, sample: Sample, ax: Any = None) -> Any:
    """The usual panels of this response, then the predictions by each sensitive attribute."""
    seen = Diagnostics(model, sample)
    groups = group_panels(seen, members(sample, None, AuditOptions(), _MOST_GROUPS))
    drawn = _panels(seen, usual_panels(seen.response)) + groups[:_MOST_GROUP_PANELS]
    return _draw(seen, drawn, ax)


def plot_panels(names: Sequence[str], model: FittedModel, sample: Sample, ax: Any = None) -> Any:
    """Some of ``PANEL_KINDS``, drawn for each response."""
    seen = Diagnostics(model, sample)
    return _draw(seen, _panels(seen, names), ax)


def plot_groups(
    model: FittedModel, sample: Sample, ax: Any = None, data: Any = None, by: Any = None
) -> Any:
    """The distribution of the predictions by each sensitive attribute, or by those in ``by``."""
    seen = Diagnostics(model, sample)
    attributes = members(sample, data, AuditOptions(by=by), _MOST_GROUPS)
    return _draw(seen, group_panels(seen, attributes), ax)
