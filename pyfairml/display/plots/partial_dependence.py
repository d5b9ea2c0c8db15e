"""The plot of partial dependence."""

from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError
from pyfairml.display.plots.style import GREY, LEGEND, level_ticks, panels, plain, series
from pyfairml.fitted.model import FittedModel
from pyfairml.fitted.partial_dependence import partial_dependence

_MOST_PANELS, _CURVES = 12, 40


def plot_partial_dependence(
    model: FittedModel, ax: Any, variables: Any = None, data: Any = None
) -> Any:
    """A panel for each predictor. Where single rows' grey lines are not parallel, it interacts."""
    known, target = model.design.predictor_variables, model.design.response.target
    chosen = known[:_MOST_PANELS] if variables is None else variables
    names = list(chosen) if pd.api.types.is_list_like(chosen) else [str(chosen)]
    if not names:
        raise InputError("There is no predictor to plot. Name one of the formula's in variables=.")
    found = partial_dependence(model, [check_choice("variables", n, known) for n in names], data)
    figure, axes = panels(len(names), ax, (3.8, 3.2))
    outputs = model.outputs(found[0].mean.shape[1])
    for name, own, panel in zip(names, found, axes, strict=True):
        at, look = own.grid, dict[str, Any](marker="")
        if ax is None and panel is not axes[0]:  # one scale, so that effects can be compared
            panel.sharey(axes[0])
        if own.deciles is None:
            at, look = np.arange(len(at)), {"ls": "", "ms": 6}
            level_ticks(panel.xaxis, own.grid)
            panel.set_xlim(-0.4, len(at) - 0.6)
        if outputs is None:
            panel.plot(at, own.curves[:, :_CURVES, 0], color=GREY, alpha=0.25, linewidth=0.6)
        for k, label in enumerate(["mean"] if outputs is None else outputs):
            panel.plot(at, own.mean[:, k], linewidth=2.2, label=plain(label), **series(k, **look))
        if own.deciles is not None:
            panel.plot(own.deciles, [0.02] * 9, "k|", transform=panel.get_xaxis_transform())
        panel.set_xlabel(plain(name, 36))
    axes[0].set_ylabel(plain(target[0].upper() + target[1:], 36))
    if outputs is not None:
        axes[0].legend(**LEGEND)
    if variables is None and len(names) < len(known):
        figure.suptitle(f"The first {len(names)} of {len(known)} predictors; see variables=")
    return figure
