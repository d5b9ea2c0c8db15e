"""Plots of an audit. Like its tables, they show no figure that rests on a few people."""

from typing import Any

import pandas as pd

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError, UnavailableError
from pyfairml.display.audit import AuditTables, decimals
from pyfairml.display.plots.coefficients import forest
from pyfairml.display.plots.style import PALETTE, finish, panels, plain, series
from pyfairml.evaluation.measures import LABELS

_MOST_LINES, _MOST_PANELS = 36, 6
_FIGURE = ["estimate", "conf_low", "conf_high"]


def plot_audit(tables: AuditTables, kind: str, ax: Any, measure: str | None = None) -> Any:
    """Draw one kind of plot, and return its figure."""
    audit = tables.audit
    if check_choice("kind", kind, ("groups", "calibration", "lift")) == "groups":
        known = list(audit.by_group["measure"].unique())
        measure = check_choice("measure", measure or tables.headline, known)
        outputs = audit.by_group.query("measure == @measure")["output"].unique()[:_MOST_PANELS]
        most = max(_MOST_LINES // len(tables.attributes) - 1, 2)
        table = pd.concat(
            points(tables, o, measure, name, most).assign(output=tables.of(o, "", always=True))
            for o in outputs
            for name in tables.attributes
            if (o, measure, name) in tables.figures
        )
        return forest(table, ax, LABELS[measure], None, 40)
    if measure is not None:
        raise InputError(f"The {kind!r} plot takes no measure. It belongs to 'groups'.")
    if (frame := getattr(audit, kind)).empty:
        needs = "a response that is a count or an amount" if kind == "lift" else "the response"
        raise UnavailableError(f"The {kind!r} plot needs {needs}.")
    known, scales = list(frame["measure"]), ("predicted_rate", "observed_rate")
    if scales[0] not in known:
        observed = ("mean_observed", "observed_over_expected", "observed_rate")
        scales = "mean_prediction", next(name for name in observed if name in known)
    return (_lift if kind == "lift" else _calibration)(tables, ax, *scales)


def points(
    tables: AuditTables, output: str, measure: str, name: str, most: int, ends: Any = ()
) -> pd.DataFrame:
    """What ``forest`` draws of a measure: in the groups at a gap's ``ends``, and the largest."""
    heading, groups = tables.largest(name, most, ends)
    found = pd.DataFrame(rows := tables.figures[output, measure, name])
    found = found.round(dict.fromkeys(_FIGURE, decimals(rows, tables.blur(name))))
    found = found[found["group"].isin([one.group for one in groups]) & ~found["suppressed"]]
    titles = found["model"].map(tables.titles)
    return found.assign(model=titles, term=found["group"], heading=heading)[titles.notna()]


def _bands(frame: pd.DataFrame, measure: str, blur: float = 0.0) -> pd.DataFrame:
    rows = frame[(frame["measure"] == measure) & ~frame["small"] & ~frame["suppressed"]]
    return rows.set_index("band")[_FIGURE].round(decimals(rows.itertuples(), blur) if blur else 15)


def _calibration(tables: AuditTables, ax: Any, across: str, up: str) -> Any:
    """The first model's outcomes against its predictions, in each attribute's groups."""
    audit, setting = tables.audit, tables.audit.setting
    shown = [(o, name) for o in setting.outputs for name in tables.attributes][:_MOST_PANELS]
    figure, axes = panels(len(shown), ax, (4.2, 3.5))
    for panel, (output, name) in zip(axes, shown, strict=True):
        frame = audit.calibration.query("output == @output and attribute == @name")
        heading, groups = tables.largest(name, len(PALETTE))
        for k, group in enumerate(one.group for one in groups):
            own, blur = frame[frame["group"] == group], tables.blur(name)
            x, y = _bands(own, across, blur).align(_bands(own, up, blur), join="inner")
            if len(x):
                panel.plot(x["estimate"], y["estimate"], label=plain(group, 30), **series(k, lw=1))
                panel.vlines(x["estimate"], y["conf_low"], y["conf_high"], PALETTE[k], alpha=0.4)
        line = (0, 1) if up == "observed_over_expected" else (1, 0)
        title = heading + tables.of(output)
        finish(panel, title, LABELS[across], LABELS[up], line if setting.are_means[0] else None)
    return figure


def _lift(tables: AuditTables, ax: Any, predicted: str, observed: str) -> Any:
    """Each model's observed and predicted rates, in tenths of the exposure."""
    frame, outputs = tables.audit.lift.assign(small=False), tables.audit.setting.outputs
    figure, axes = panels(len(outputs), ax)
    for panel, output in zip(axes, outputs, strict=True):
        for k, (model, title) in enumerate(tables.titles.items()):
            own, look = frame[(frame["model"] == model) & (frame["output"] == output)], series(k)
            y = _bands(own, observed)
            x = y.index + 0.4 * ((k + 0.5) / len(tables.titles) - 0.5)
            panel.plot(x, y["estimate"], label=plain(title, 24), **look | {"ls": ""})
            panel.vlines(x, y["conf_low"], y["conf_high"], look["color"], alpha=0.5)
            panel.plot(_bands(own, predicted)["estimate"], color=look["color"], lw=1)
        title = f"Lift: observed (points) and predicted (lines){tables.of(output)}"
        finish(panel, title, "Tenth of the exposure, by rising prediction", LABELS[observed])
        panel.set_xticks(range(1, 11))
        panel.get_legend().set_loc("upper left")
    return figure
