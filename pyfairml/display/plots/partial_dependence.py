"""The plot of partial dependence."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, listing, suggestion
from pyfairml.display.plots.marks import level_ticks
from pyfairml.display.plots.style import GREY, line_style, panels, plain
from pyfairml.fitted.model import FittedModel
from pyfairml.fitted.partial_dependence import PartialDependence, partial_dependence

_MOST_PANELS = 12
_CURVES = 40


def plot_partial_dependence(
    model: FittedModel,
    variables: str | Sequence[str] | None = None,
    *,
    data: Any = None,
    ax: Any = None,
) -> Any:
    """One panel for each predictor, by default the first twelve.

    Grey lines show single rows: where they are not parallel, the predictor interacts with others.
    """
    known, response = model.design.predictor_variables, model.design.response
    chosen = known[:_MOST_PANELS] if variables is None else variables
    names = list(chosen) if pd.api.types.is_list_like(chosen) else [str(chosen)]
    if not names:
        raise InputError("There is no predictor to plot. Name one of the formula's in variables=.")
    for name in (name for name in names if name not in known):
        raise InputError(
            f"{name!r} is not a predictor of this model.{suggestion(name, known)} "
            f"Choose from {listing(known)}."
        )
    found = partial_dependence(model, names, data)
    figure, axes = panels(len(names), ax, columns=3, size=(3.8, 3.2))
    for name, own, panel in zip(names, found, axes, strict=True):
        _draw(panel, own, model.outputs(own.mean.shape[1]))
        panel.set_xlabel(plain(name, 36))
    if ax is None:
        limits = np.array([panel.get_ylim() for panel in axes])
        for panel in axes:  # one scale, so that the sizes of effects can be compared
            panel.set_ylim(limits.min(), limits.max())
    for panel in axes[::3]:
        panel.set_ylabel(plain(response.target[0].upper() + response.target[1:], 36))
    if len(axes[0].get_legend_handles_labels()[1]) > 1:
        axes[0].legend(frameon=False, fontsize="small")
    if variables is None and len(names) < len(known):
        title = f"The first {len(names)} of {len(known)} predictors; name others in variables="
        figure.suptitle(title)
    return figure


def _draw(panel: Any, found: PartialDependence, outputs: pd.Index | None) -> None:
    at, look = found.grid, {}
    if found.deciles is None:
        at, look = np.arange(len(at)), {"linestyle": "none", "marker": "o"}
        level_ticks(panel.xaxis, found.grid)
        panel.set_xlim(-0.4, len(at) - 0.6)
    else:
        panel.plot(found.deciles, [0.02] * 9, "k|", transform=panel.get_xaxis_transform())
    if outputs is None:
        panel.plot(at, found.curves[:, :_CURVES, 0], color=GREY, alpha=0.25, linewidth=0.6)
    for k, mean in enumerate(found.mean.T):
        label = plain("mean" if outputs is None else outputs[k])
        panel.plot(at, mean, linewidth=2.2, label=label, **line_style(k) | look)
