"""Plots of a cross-validation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError
from pyfairml.core.types import Indices
from pyfairml.display.plots.style import GREY, line_style, panels, plain
from pyfairml.display.plots.tradeoff import PlotOptions, draw_tradeoff, mark_outside
from pyfairml.display.validation import ValidationTables, figure_label, settings_text, value_text
from pyfairml.evaluation.losses import LOSSES, stem, worst

_KINDS = ("profile", "loss", "unfairness", "tradeoff")
_ROWS = "Test folds"


def plot_validation(found: ValidationTables, kind: str, options: PlotOptions) -> Any:
    """Draw one kind of plot, and return its figure."""
    both, table, label = (
        check_choice("kind", kind, _KINDS) == "profile",
        found.comparable,
        options.label,
    )
    if options.outside is not None and kind != "tradeoff":
        raise InputError(f"The {kind!r} plot takes no outside. It belongs to 'tradeoff'.")
    loss, measure = options.scales(table, found.family)
    figure, axes = panels(1 + both, options.ax, size=(5.0, 3.8) if both else (5.6, 4.0))
    if kind == "tradeoff":
        mark_outside(axes[0], options.outside, loss, measure)
        for name, along, rows in _curves(found, found.model if label is None else label):
            own = table.iloc[rows].set_axis(along)
            draw_tradeoff(axes[0], own, (loss, measure, found.definition), name, _ROWS)
    if kind in ("profile", "loss"):
        _against(axes[0], found, loss, label)
    if kind in ("profile", "unfairness"):
        _against(axes[-1], found, measure, label)
    return figure


def _curves(found: ValidationTables, label: str | None) -> Iterator[tuple[str, pd.Index, Indices]]:
    """Curves along the last setting that varies: each one's name, values and rows."""
    settings = found.overall.index.to_frame(index=False)
    varied = [name for name in settings if settings[name].nunique() > 1] or [settings.columns[-1]]
    *others, along = varied
    groups = settings.groupby(others, sort=False).ngroup() if others else np.zeros(len(settings))
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        fixed = settings_text({name: settings[name].iloc[rows[0]] for name in others})
        name = ", ".join(str(part) for part in (label, fixed) if part)
        yield name, pd.Index(settings[along].iloc[rows], name=along), rows


def _against(ax: Any, found: ValidationTables, column: str, label: str | None) -> None:
    """A figure along each curve. A lone curve has its folds behind it."""
    curves = list(_curves(found, label))
    drawn = sum(line.get_gid() == "curve" for line in ax.lines)
    along = curves[0][1]
    x = _place(ax, along)
    values, folds = (
        table[column] if stem(column) in LOSSES else worst(table, column)
        for table in (found.comparable, found.by_fold)
    )
    if len(curves) == 1 and label is None and len(folds) > len(values):
        look: dict[str, Any] = {"marker": "."} if len(x) == 1 else {"lw": 0.6}
        ax.plot(x, found.of_folds(folds), color=GREY, alpha=0.6, **look)[0].set_label("each fold")
    for position, (name, _, rows) in enumerate(curves, drawn):
        look = {"marker": "o", "ms": 3.5, "gid": "curve", **line_style(position)}
        ax.plot(x, values.iloc[rows], label=plain(name or "all folds"), **look)
    if column == "unfairness" and along.name == "r" and not drawn:
        top = ax.get_ylim()[1]
        if len(x) > 1:
            ax.plot(x[[0, -1]], x[[0, -1]], color="black", lw=0.8, ls="--", label="the bound")
            ax.set_ylim(-0.03 * top, top)
        else:
            ax.axhline(along[0], color="black", lw=0.8, ls="--", label="the bound")
    xlabel = "Bound on unfairness, r" if along.name == "r" else plain(along.name)
    ax.set(xlabel=xlabel, ylabel=plain(figure_label(column, found.definition), 70))
    ax.set_title(_ROWS, fontsize="medium")
    ax.legend(frameon=False, fontsize="small", ncols=1 + len(curves) // 10)


def _place(ax: Any, along: pd.Index) -> Any:
    """Where each value goes: r as it is, and any other setting at even steps."""
    if along.name == "r" and len(along) > 1:
        return along.to_numpy()
    steps = np.arange(len(along))
    shown = steps[:: 1 + len(along) // 9]
    texts = (
        f"{along[k]:.3g}" if isinstance(along[k], float) else value_text(along[k]) for k in shown
    )
    ax.set_xticks(shown, [plain(text, 18) for text in texts])
    ax.set_xlim(-0.4, len(along) - 0.6)
    return steps
