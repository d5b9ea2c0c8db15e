"""The plots of one model, by name."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError, listing
from pyfairml.display.plots.coefficients import plot_coefficients
from pyfairml.display.plots.diagnostics import PANELS, plot_diagnostics, plot_groups, plot_panels
from pyfairml.display.plots.partial_dependence import plot_partial_dependence
from pyfairml.display.plots.survival import plot_schoenfeld, plot_survival
from pyfairml.fitted.measured import held_out_rows
from pyfairml.fitted.model import FittedModel

#: What draws each kind. It takes the model, the axes, its own options and, if it shows rows,
#: ``sample``. With ``data`` too, it gets the table that those came from.
_KINDS: dict[str, Callable[..., Any]] = {
    "diagnostics": plot_diagnostics,
    **{name: partial(plot_panels, [name]) for name in PANELS},
    "groups": plot_groups,
    "coefficients": plot_coefficients,
    "partial-dependence": plot_partial_dependence,
    "survival": plot_survival,
    "schoenfeld": plot_schoenfeld,
}
_OF_THE_ROWS = ("data", "weights", "offset", "exposure")


def plot_model(model: FittedModel, kind: str, ax: Any, options: dict[str, Any]) -> Any:
    """Draw one kind of plot, refusing options that it does not take."""
    draw = _KINDS[check_choice("kind", kind, _KINDS)]
    takes = [name for name in inspect.signature(draw).parameters if name != "attributes"][1:]
    known = {n: n for name in takes for n in (_OF_THE_ROWS if name == "sample" else [name])}
    for name in (name for name in options if name not in known):
        raise InputError(f"The {kind!r} plot takes no {name!r}. It takes {listing(known)}.")
    if "sample" in takes:
        given = {name: options.pop(name, None) for name in _OF_THE_ROWS}
        options |= {"data": given["data"]} if "data" in takes else {}
        rows = held_out_rows(model.design, **given)
        options["sample"] = rows or model.require_sample("This plot", "Pass the rows as data=.")
    return draw(model, ax, **options)
