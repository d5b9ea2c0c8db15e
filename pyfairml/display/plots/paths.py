"""Plots of a model along r."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError, UnavailableError, listing
from pyfairml.display.plots.style import GREY, PALETTE, line_style, panels, plain
from pyfairml.display.plots.tradeoff import PlotOptions, draw_tradeoff, mark_outside
from pyfairml.display.validation import figure_label
from pyfairml.evaluation.losses import LOSSES, choose_loss
from pyfairml.evaluation.profile import Profile

_MOST_NAMED = 10
_MOST_DWARFED = 5


def plot_path(profile: Profile, kind: str, options: PlotOptions) -> Any:
    """Draw one kind of plot, and return its figure."""
    draw, takes = _KINDS[check_choice("kind", kind, _KINDS)]
    given = {name: getattr(options, name) for name in ("label", "loss", "measure", "outside")}
    given |= {"data": profile.held_out, "decision rule": options.decides or None}
    for name, value in given.items():
        if value is not None and name not in takes:
            kinds = [other for other, (_, names) in _KINDS.items() if name in names]
            raise InputError(f"The {kind!r} plot takes no {name}. It belongs to {listing(kinds)}.")
    return draw(profile, options)


def _rows(profile: Profile) -> str:
    return "Training rows" if profile.held_out is None else "Held-out rows"


def _finish(ax: Any, profile: Profile, ylabel: str) -> None:
    """Label the axes, mark where the bound stops binding, and shade the r that cannot be met."""
    grid, limit = profile.index.to_numpy(), profile.binds_below
    if limit is not None and grid[0] < limit < grid[-1]:
        ax.axvline(limit, color="black", lw=0.8, ls=":", label=f"binds below r = {limit:.3g}")
    edges = np.concatenate([grid[:1], (grid[1:] + grid[:-1]) / 2, grid[-1:]])
    for count, at in enumerate(np.flatnonzero(profile.index.isin(list(profile.infeasible)))):
        name = None if count else "infeasible"
        ax.axvspan(edges[at], edges[at + 1], color=GREY, alpha=0.2, lw=0, label=name)
    ax.set(xlabel="Bound on unfairness, r", ylabel=plain(ylabel, 70))


def _line(ax: Any, values: pd.Series, **style: Any) -> None:
    ax.plot(values.index, values, marker="." if values.count() < 12 else None, **style)


def _legend_beside(ax: Any, handles: Any = None) -> None:
    ax.legend(
        handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small"
    )


def _coefficients(profile: Profile, options: PlotOptions) -> Any:
    try:
        model, table = profile.loosest, profile.coefficients()
    except UnavailableError as error:
        others = listing(kind for kind in _KINDS if kind != "coefficients")
        raise UnavailableError(f"{error} The path's other plots are {others}.") from None
    first = model.fit.coefficients()
    terms, outputs = model.terms(first), model.outputs(first.values.shape[1])
    tables = [table] if outputs is None else [table[output] for output in outputs]
    slopes = terms[(first.at > 0) & ~np.isnan(first.values[:, 0])]
    sensitive = slopes.intersection(terms[model.is_sensitive(first)], sort=False)
    # With no sensitive coefficients, the ones to follow are those that the bound moves most.
    moves = pd.concat([part.max() - part.min() for part in tables], axis=1).sum(axis=1)
    followed = sensitive if len(sensitive) else slopes
    named = followed[followed.isin(moves[followed].nlargest(_MOST_NAMED).index)]
    columns = min(len(tables), 2 if len(tables) == 4 else 3)
    size = (7.0, 4.2) if outputs is None else (3.3 + 2.0 / columns, 3.0)
    figure, axes = panels(len(tables), options.ax, columns=columns, size=size)
    for k, (ax, part) in enumerate(zip(axes, tables, strict=True)):
        ax.axhline(0, color="black", lw=0.5)
        for position, term in enumerate(named):
            _line(ax, part[term], lw=1.8, zorder=3, label=plain(term, 32), **line_style(position))
        unnamed = sensitive.difference(named)
        rest = slopes.difference(named.union(sensitive), sort=False)
        _crowd(ax, part[unnamed], "other sensitive", color="black", lw=0.7)
        if len(sensitive) and len(named) + len(rest) <= len(PALETTE):
            for colour, term in zip(PALETTE[len(named) :], rest, strict=False):
                _line(ax, part[term], color=colour, lw=0.9, ls="--", label=plain(term, 32))
        else:
            _crowd(ax, part[rest], "predictors" if len(sensitive) else "others", color=GREY, lw=0.7)
        _keep_in_view(ax, part[named.union(sensitive)], part[rest])
        _finish(ax, profile, "Coefficient" if k % columns == 0 else "")
        if outputs is not None:
            ax.set_title(plain(outputs[k]), fontsize="medium")
    handles = axes[0].get_legend_handles_labels()[0]
    if options.ax is None:
        figure.legend(handles=handles, loc="outside right upper", frameon=False, fontsize="small")
    else:
        _legend_beside(axes[-1], handles)
    return figure


def _keep_in_view(ax: Any, followed: pd.DataFrame, rest: pd.DataFrame) -> None:
    """Leave off the scale any coefficients so large that they would flatten the followed ones."""
    outside = rest.abs().max() > _MOST_DWARFED * followed.abs().max(axis=None)
    shown = pd.concat([followed, rest.loc[:, ~outside]], axis=1)
    low, high = min(shown.min(axis=None), 0), max(shown.max(axis=None), 0)
    if outside.any() and high > low:
        ax.set_ylim(low - (high - low) / 8, high + (high - low) / 20)
        text = f"{outside.sum():,} more off the scale"
        ax.text(0.02, 0.02, text, transform=ax.transAxes, fontsize="small", color="dimgrey")


def _crowd(ax: Any, table: pd.DataFrame, name: str, **style: Any) -> None:
    """Many lines under one entry of the legend."""
    if table.shape[1]:
        marker = "." if len(table) == 1 else None
        lines = ax.plot(table.index, table.to_numpy(), alpha=0.6, marker=marker, **style)
        lines[0].set_label(f"{name} ({table.shape[1]:,})")


def _constraints(profile: Profile, options: PlotOptions) -> Any:
    figure, (ax,) = panels(1, options.ax, size=(7.0, 4.2))
    components, ends = profile.components, profile.index[[0, -1]]
    named = components.columns.isin(components.abs().max().nlargest(_MOST_NAMED).index)
    ax.plot(ends, ends, color=GREY, lw=0.8, ls="--", label="the bound")
    _line(ax, profile.unfairness, color="black", lw=3.0, alpha=0.75, label="unfairness")
    for position, (name, values) in enumerate(components.loc[:, named].items()):
        # The palette's last colour is black, which the unfairness has.
        _line(ax, values, label=plain(name, 32), **line_style(position + position // 6))
    _crowd(ax, components.loc[:, ~named], "others", color=GREY, lw=0.7)
    _finish(ax, profile, f"{profile.loosest.fit.fairness.definition} and its components")
    ax.set_title(_rows(profile), fontsize="medium")
    _legend_beside(ax)
    return figure


def _losses(profile: Profile, options: PlotOptions, names: list[str]) -> Any:
    losses = profile.figures
    if not set(names) <= set(losses):
        raise UnavailableError(
            f"This model's response has no {names[0]}. Use kind='loss', with loss= one of "
            f"{listing(name for name in losses if name in LOSSES)}."
        )
    figure, (ax,) = panels(1, options.ax, size=(5.6, 4.0))
    drawn = sum(line.get_gid() == "loss" for line in ax.lines)
    for position, name in enumerate(names, drawn):
        parts = [options.label, figure_label(name) if len(names) > 1 else None]
        label = plain(": ".join(str(part) for part in parts if part is not None))
        _line(ax, losses[name], label=label or None, gid="loss", **line_style(position))
    averaged = "Mean over classes" if len(profile.sample.design.response.classes) > 2 else "Score"
    _finish(ax, profile, figure_label(names[0]) if len(names) == 1 else averaged)
    ax.set_title(_rows(profile), fontsize="medium")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize="small")
    return figure


def _loss(profile: Profile, options: PlotOptions) -> Any:
    name = choose_loss(options.loss, profile.figures, profile.loosest.fit.family)
    return _losses(profile, options, [name])


def _tradeoff(profile: Profile, options: PlotOptions) -> Any:
    table, fit = profile.figures, profile.loosest.fit
    loss, measure = options.scales(table, fit.family)
    figure, (ax,) = panels(1, options.ax, size=(5.6, 4.0))
    label = profile.estimator.name if options.label is None else options.label
    mark_outside(ax, options.outside, loss, measure)
    draw_tradeoff(ax, table, (loss, measure, fit.fairness.definition), label, _rows(profile))
    return figure


_OF_LOSSES = ("data", "label", "decision rule")
#: Each kind of plot, and the options that it takes.
_KINDS: dict[str, tuple[Callable[[Profile, PlotOptions], Any], tuple[str, ...]]] = {
    "coefficients": (_coefficients, ()),
    "constraints": (_constraints, ("data",)),
    "loss": (_loss, (*_OF_LOSSES, "loss")),
    "rmse": (partial(_losses, names=["rmse"]), ("data", "label")),
    "precision-recall": (partial(_losses, names=["precision", "recall", "f1"]), _OF_LOSSES),
    "tradeoff": (_tradeoff, (*_OF_LOSSES, "loss", "measure", "outside")),
}
