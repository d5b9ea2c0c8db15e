"""Plots of one model."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError, listing
from pyfairml.display.plots import diagnostics
from pyfairml.display.plots.coefficients import plot_coefficients
from pyfairml.display.plots.partial_dependence import partial_dependence
from pyfairml.fitted.measured import held_out_rows
from pyfairml.results.base import Members

#: What draws each kind. It takes ``trained``, ``ax``, its own options and, if it shows rows,
#: ``sample``.
_KINDS: dict[str, Callable[..., Any]] = {
    "diagnostics": diagnostics.plot_diagnostics,
    **{name: partial(diagnostics.plot_panel, name) for name in diagnostics.PANEL_KINDS},
    "groups": diagnostics.plot_groups,
    "coefficients": plot_coefficients,
    "partial-dependence": partial_dependence,
}
_OF_THE_ROWS = ("data", "weights", "offset", "exposure")


class Plots(Members):
    """Plots of one model."""

    def plot(self, kind: str = "diagnostics", *, ax: Any = None, **options: Any) -> Any:
        """Draw the model, and return the matplotlib figure.

        Args:
            kind: ``"diagnostics"`` draws every panel that suits the response, then ``"groups"``,
                the predictions by sensitive group. Single panels are ``"residuals"`` and ``"qq"``;
                ``"fitted"`` for numbers, counts and times; ``"confusion"``, ``"roc"`` and
                ``"calibration"`` for classes; ``"martingale"`` and ``"cox-snell"`` for Cox.
                ``"partial-dependence"`` draws the prediction against each of ``variables``.
                ``"coefficients"`` draws the estimates with their intervals; it takes
                ``estimates``, ``terms`` and ``alpha`` as ``compare`` does.
            ax: The axes to draw on: one for each panel.
            **options: ``data`` draws other rows than the training rows, with their ``weights``,
                ``offset`` and ``exposure`` if these are not columns. ``by`` chooses the sensitive
                attributes of ``"groups"``.
        """
        trained, draw = self._trained, _KINDS[check_choice("kind", kind, _KINDS)]
        takes = [name for name in inspect.signature(draw).parameters if name != "ax"][1:]
        known = [n for name in takes for n in (_OF_THE_ROWS if name == "sample" else [name])]
        for name in options:
            if name not in known:
                others = f"It takes {listing(['ax', *known], most=20)}."
                raise InputError(f"The {kind!r} plot takes no {name!r}. {others}")
        if "sample" in takes:
            given = {name: options.pop(name, None) for name in _OF_THE_ROWS}
            options["sample"] = held_out_rows(trained.design, **given) or trained.require_sample(
                "This plot", "Pass the rows as data=."
            )
        return draw(trained, ax=ax, **options)
