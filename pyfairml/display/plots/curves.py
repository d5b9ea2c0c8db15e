"""Plots along r: of a path, and of a cross-validation."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError, UnavailableError, listing
from pyfairml.core.types import Indices
from pyfairml.display.plots.style import GREY, LEGEND, PALETTE, finish, panels, plain, series
from pyfairml.display.validation import Curves, figure_label, settings_text, value_text
from pyfairml.evaluation.losses import LOSSES, choose_loss, stem, worst

_MOST_NAMED = 10
_R = "Bound on unfairness, r"
_BOUND = {"color": "black", "lw": 0.8, "ls": "--", "label": "the bound"}
_LOSSES = {"rmse": ["rmse"], "precision-recall": ["precision", "recall", "f1"]}
_SCALES = "_pyfairml_scales"


def check_plot(kind: str, kinds: Mapping[str, Sequence[str]], given: Mapping[str, Any]) -> None:
    """Refuse a kind of plot that is not known, and options that it does not take."""
    takes = kinds[check_choice("kind", kind, kinds)]
    for name in (name for name, value in given.items() if value is not None and name not in takes):
        others = listing(other for other in kinds if name in kinds[other])
        raise InputError(f"The {kind!r} plot takes no {name}. It belongs to {others}.")


def plot_curves(
    found: Curves, kind: str, ax: Any, outside: pd.DataFrame | None, label: Any, **chosen: Any
) -> Any:
    """Draw losses, unfairness or their trade-off. ``outside`` has other predictions' figures."""
    loss, measure = _scales(found, ax, outside, **chosen)
    if not set(losses := _LOSSES.get(kind, [loss])) <= set(found.table):
        raise UnavailableError(
            f"This model's response has no {losses[0]}. Use kind='loss', with loss= one of "
            f"{listing(name for name in found.table if name in LOSSES)}."
        )
    shown = {"profile": [losses, [measure]], "unfairness": [[measure]]}.get(kind, [losses])
    figure, axes = panels(len(shown), ax)
    for panel, columns in zip(axes, shown, strict=True):
        if kind == "tradeoff":
            _tradeoff(panel, found, loss, measure, label or found.model, outside)
        else:
            _against(panel, found, columns, label)
    return figure


def _drawn(ax: Any) -> list[tuple[str, str, str]]:
    """The loss, the measure and the definition of each trade-off curve that ``ax`` holds."""
    lines = getattr(np.ravel(ax)[0], "lines", [])
    return [getattr(line, _SCALES) for line in lines if hasattr(line, _SCALES)]


def _scales(found: Curves, ax: Any, outside: Any, loss: Any, measure: Any) -> tuple[str, str]:
    """The loss and the measure: as given, or as already drawn, or what suits every point."""
    for before in _drawn(ax)[:1]:
        loss, measure = loss or before[0], measure or before[1]
    shared = [name for name in found.table if outside is None or name in outside]
    if measure is None and (found.decides or outside is not None):
        usual = ("impact_ratio", "prediction_ratio", "prediction_gap")
        measure = next((name for name in usual if name in map(stem, shared)), None)
    if loss is None and found.decides and "accuracy" in shared:
        loss = "accuracy"
    loss = choose_loss(loss, found.table if loss else shared, found.family)
    worst(found.table, measure := measure or "unfairness")
    if outside is not None and (loss not in outside or measure == "unfairness"):
        raise InputError(
            f"The outside predictions have no {measure if loss in outside else loss}. Their losses "
            f"are {listing(n for n in shared if n in LOSSES)}, and their measures are the gaps."
        )
    return loss, measure


def _curves(found: Curves, label: str | None) -> Iterator[tuple[str, pd.Index, Indices]]:
    """Curves along the last setting that varies: each one's name, values and rows."""
    settings = found.table.index.to_frame(index=False)
    *others, along = [n for n in settings if settings[n].nunique() > 1] or settings.columns[-1:]
    for _, own in settings.groupby(others or np.zeros(len(settings)), sort=False):
        fixed = settings_text({name: own[name].iloc[0] for name in others})
        name = ", ".join(str(part) for part in (label, fixed) if part)
        yield name, pd.Index(own[along]), own.index.to_numpy()


def _values(table: pd.DataFrame, column: str) -> pd.Series:
    return table[column] if stem(column) in LOSSES else worst(table, column)


def _against(ax: Any, found: Curves, columns: Sequence[str], label: str | None) -> None:
    """Some figures along each curve. A lone curve has its folds behind it."""
    curves, folds = list(_curves(found, label)), found.folds
    along, drawn = curves[0][1], sum(line.get_gid() == "curve" for line in ax.lines)
    x = along.to_numpy()
    if along.name != "r" or len(x) == 1:  # any other setting stands at even steps
        x, step = np.arange(len(x)), 1 + len(x) // 9
        ax.set_xticks(x[::step], [plain(value_text(value), 18) for value in along[::step]])
        ax.set_xlim(-0.4, len(x) - 0.6)
    if folds is not None and len(curves) == 1 and label is None and len(folds) > len(x):
        each = _values(folds, columns[0]).to_numpy().reshape(len(x), -1)
        ax.plot(x, each, ".-", color=GREY, alpha=0.6, lw=0.6, ms=2)[0].set_label("each fold")
    for k, ((name, _, rows), column) in enumerate(product(curves, columns), drawn):
        name = ": ".join(filter(None, [name, figure_label(column) if len(columns) > 1 else ""]))
        name = name or "all folds" * (folds is not None)
        look = series(k, gid="curve", label=plain(name), ms=3.5 * (len(x) < 12))
        ax.plot(x, _values(found.comparable, column).iloc[rows], **look)
    if columns == ["unfairness"] and along.name == "r" and not drawn:
        top, ends = max(ax.get_ylim()[1], along[0]), x[[0, -1]] if len(x) > 1 else ax.get_xlim()
        ax.plot(ends, along[[0, -1]], **_BOUND)
        ax.set_ylim(-0.03 * top, 1.03 * top)
    _mark_limits(ax, found)
    ylabel = figure_label(columns[0], found.definition) if len(columns) == 1 else "Score"
    finish(ax, found.rows, _R if along.name == "r" else str(along.name), ylabel)


def _mark_limits(ax: Any, found: Curves) -> None:
    """Mark where a path's bound stops binding, and shade the r that cannot be met."""
    if "feasible" not in found.table:
        return
    grid, limit = found.table.index.to_numpy(), found.binds_below
    if limit is not None and grid[0] < limit < grid[-1]:
        ax.axvline(limit, color="black", lw=0.8, ls=":", label=f"binds below r = {limit:.3g}")
    edges = np.concatenate([grid[:1], (grid[1:] + grid[:-1]) / 2, grid[-1:]])
    for k, at in enumerate(np.flatnonzero(~found.table["feasible"])):
        ax.axvspan(*edges[at : at + 2], color=GREY, alpha=0.2, lw=0, label="infeasible" * (k == 0))


def _tradeoff(ax: Any, found: Curves, loss: str, measure: str, label: str, outside: Any) -> None:
    """Add curves of a loss against a measure to any that the axes hold."""
    scales, before = (loss, measure, found.definition), _drawn(ax)
    names, held = ([figure_label(n, s[2]) for n in s[:2]] for s in (scales, [*before, scales][0]))
    if held != names:
        raise InputError(
            f"These axes show {held[0]} against {held[1]}, so they cannot also show {names[0]} "
            f"against {names[1]}. Give every plot the same loss=, and a measure that means the "
            "same for all models, such as measure='dp' or measure='impact_ratio'."
        )
    for k, name in enumerate(() if outside is None else outside.index):
        look = {"marker": "*XPh"[k % 4], "ms": 11, "ls": "", "color": "black", "zorder": 4}
        ax.plot(worst(outside, measure)[name], outside[loss][name], label=plain(name), **look)
    ax.margins(0.12)
    for k, (name, along, rows) in enumerate(_curves(found, label), len(before)):
        own = found.comparable.iloc[rows].set_axis(along)
        points = pd.concat([worst(own, measure), own[loss]], axis=1)
        (line,) = ax.plot(*points.to_numpy().T, label=plain(name), **series(k))
        setattr(line, _SCALES, scales)
        _name_points(ax, points.dropna(), line.get_color())
    title = found.rows if not before or ax.get_title() == found.rows else ""
    finish(ax, title, names[1], names[0])


def _name_points(ax: Any, curve: pd.DataFrame, colour: str) -> None:
    """Label a curve's points with their r: both ends, then each other one that has room."""
    points, named = curve.drop_duplicates(), list[int]()  # past the bound's reach, they coincide
    places = points.to_numpy() / np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    last = len(points) - 1
    for at in [0, last, *range(last)] if len(points) else ():
        if not (np.abs(places[named] - places[at]) < (0.13, 0.05)).all(axis=1).any():
            named.append(at)
            sign = "≥" if at == last < len(curve) - 1 and curve.index.name == "r" else "="
            text = plain(f"{curve.index.name} {sign} {value_text(points.index[at])}")
            # The label goes above the curve, on the side that it leaves free.
            rises = (places[min(at + 1, last)] - places[max(at - 1, 0)]).prod() > 0
            look = {"ha": "right" if rises else "left", "color": colour, "fontsize": "x-small"}
            ax.annotate(text, points.iloc[at], (3 - 6 * rises, 3), "data", "offset points", **look)


def _lines(ax: Any, table: pd.DataFrame, named: Any, crowd: str, **look: Any) -> None:
    """A line of its own for each ``named`` column, and the others in grey under one name."""
    for k, name in enumerate(named, sum(line.get_gid() == "named" for line in ax.lines)):
        own = series(k, label=plain(name, 32), gid="named", ms=3.5 * (len(table) < 12), **look)
        ax.plot(table.index, table[name], zorder=3, **own)
    if count := (rest := table.drop(columns=named)).shape[1]:
        lines = ax.plot(table.index, rest.to_numpy(), ".-", color=GREY, alpha=0.6, lw=0.7, ms=1)
        lines[0].set_label(f"{crowd} ({count:,})")


def _widest(sizes: pd.Series) -> pd.Index:
    return sizes.index[sizes.index.isin(sizes.nlargest(_MOST_NAMED).index)]


def plot_constraints(found: Curves, components: pd.DataFrame, ax: Any) -> Any:
    """The unfairness and its components against r."""
    figure, (ax,) = panels(1, ax, (7.0, 4.2))
    ax.plot(*[components.index[[0, -1]]] * 2, **_BOUND)
    ax.plot(found.table["unfairness"], ".-", color="black", lw=3, alpha=0.6, label="unfairness")
    _lines(ax, components, _widest(components.abs().max()), "others")
    _mark_limits(ax, found)
    finish(ax, found.rows, _R, f"{found.definition} and its components")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), **LEGEND)
    return figure


def plot_slopes(found: Curves, parts: Mapping[Any, pd.DataFrame], sensitive: Any, ax: Any) -> Any:
    """Each output's coefficients against r. The sensitive ones are named, or those that move."""
    moves = pd.concat([part.max() - part.min() for part in parts.values()], axis=1).sum(axis=1)
    sensitive = moves.index[moves.index.isin(sensitive)]
    followed = sensitive if len(sensitive) else moves.index
    named, rest = _widest(moves[followed]), moves.index.drop(followed)
    figure, axes = panels(len(parts), ax, (7.0, 4.2) if len(parts) == 1 else (4.2, 3.0))
    for panel, (output, part) in zip(axes, parts.items(), strict=True):
        panel.axhline(0, color="black", lw=0.5)
        _lines(panel, part[followed], named, "other sensitive" if len(sensitive) else "others")
        few = rest if len(named) + len(rest) <= len(PALETTE) else rest[:0]
        _lines(panel, part[rest], few, "predictors", ls="--", lw=0.9)
        # Far larger coefficients would flatten the followed ones, so they are left off the scale.
        sizes = part.abs().max()
        kept = part.loc[:, sizes <= 5 * sizes[followed].max()]
        low, high = min(kept.min(axis=None), 0), max(kept.max(axis=None), 0)
        if (count := part.shape[1] - kept.shape[1]) and high > low:
            panel.set_ylim(low - (high - low) / 8, high + (high - low) / 20)
            text = f"{count:,} more off the scale"
            panel.text(0.02, 0.02, text, transform=panel.transAxes, size="small", color="dimgrey")
        _mark_limits(panel, found)
        panel.set(xlabel=_R, ylabel="Coefficient")
        panel.set_title(plain(output), fontsize="medium")
    place: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    owner, place = (figure, {"loc": "outside right upper"}) if ax is None else (axes[-1], place)
    owner.legend(*axes[0].get_legend_handles_labels(), **place, **LEGEND)
    return figure
