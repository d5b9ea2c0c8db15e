"""A model over a grid of r."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_bound
from pyfairml.core.errors import InfeasibleError, InputError, Note, UnavailableError, announce
from pyfairml.design.sample import Sample
from pyfairml.display.plots.curves import check_plot, plot_constraints, plot_curves, plot_slopes
from pyfairml.display.validation import Curves
from pyfairml.evaluation.losses import figures, measure_fits, small_groups
from pyfairml.evaluation.options import DECISION_OPTIONS, ROLES, AuditOptions
from pyfairml.evaluation.outside import outside_figures
from pyfairml.evaluation.scores import DecisionRule
from pyfairml.fitted.measured import held_out_rows, require_groups
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.models.safeguards.codes import check_codes
from pyfairml.results import Results
from pyfairml.selection.notes import bounds_text, notes_along_r

_OF_LOSSES = ("data", "label", "decision rule")
#: Each kind of plot, and the options that it takes.
_PLOTS = {
    "coefficients": (),
    "constraints": ("data",),
    "loss": (*_OF_LOSSES, "loss"),
    "rmse": ("data", "label"),
    "precision-recall": _OF_LOSSES,
    "tradeoff": (*_OF_LOSSES, "loss", "measure", "outside"),
}


class Path:
    """A model fitted over a grid of r. ``path[r]`` is the ``Results`` at one value.

    Iterating gives each r that has a fit, in rising order.
    """

    def __init__(self, estimator: Estimator, sample: Sample, grid: Sequence[float]) -> None:
        found = list(zip(grid[::-1], estimator.path(sample.rows, grid[::-1]), strict=True))[::-1]
        self._sample, self._index = sample, pd.Index(grid, name="r")
        self._fits = {r: fit for r, fit in found if isinstance(fit, Fit)}
        self._unmet = {r: error for r, error in found if isinstance(error, InfeasibleError)}
        if not self._fits:
            raise self._unmet[grid[-1]]
        self._results = {}
        for r, fit in self._fits.items():
            check_codes(estimator.at(r), fit, sample.rows)
            self._results[r] = Results(FittedModel.of(estimator.at(r), sample, fit))
        self._loosest = self._results[max(self._fits)]._model
        self._notes = [*sample.notes, *notes_along_r({r: f.notes for r, f in self._fits.items()})]
        if unmet := list(self._unmet):
            text = f"The path has no fit at {bounds_text(unmet)}. {self._unmet[unmet[-1]]}"
            self._notes.append(Note(text))
        announce(self._notes)

    @property
    def r(self) -> np.ndarray:
        """The grid, in rising order, with any values that cannot be met."""
        return self._index.to_numpy(copy=True)

    @property
    def binds_below(self) -> float | None:
        """The r from which the bound changes nothing, or ``None`` if the grid stops short of it."""
        fairness = self._loosest.fit.fairness
        return None if fairness.active else min(fairness.value, 1.0)

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, with a row for each r. For classes, columns are (class, term)."""
        first = self._results[max(self._fits)].params
        columns = first.index if first.ndim == 1 else first.unstack().index
        values = np.array([fit.coefficients().values.T.ravel() for fit in self._fits.values()])
        return pd.DataFrame(values, list(self._fits), columns).reindex(self._index)

    @property
    def notes(self) -> tuple[str, ...]:
        """The warnings and notes on the data and the fits."""
        return tuple(dict.fromkeys(note.text for note in self._notes))

    def to_frame(self, data: Any = None, **options: Any) -> pd.DataFrame:
        """For each r: whether it is feasible and binds, the unfairness, losses, gaps and penalties.

        Args:
            data: The rows to measure on; by default the training rows.
            **options: The audit's ``threshold``, ``rate``, ``positive``, ``by``, ``bins``,
                ``horizon`` and ``min_size``; and the ``weights``, ``offset`` and ``exposure`` of
                ``data``, if they are not columns of it.
        """
        chosen = AuditOptions.of("to_frame", options, DECISION_OPTIONS + ROLES)
        rows, table, components = self._unfairness(data, chosen)
        settings = self._table(fit.settings for fit in self._fits.values()).select_dtypes("number")
        table = pd.concat([table, self._figures(rows, data, chosen), settings], axis=1)
        return table.join(components, rsuffix=" (component)")

    def plot(
        self,
        kind: str = "coefficients",
        *,
        data: Any = None,
        ax: Any = None,
        label: str | None = None,
        loss: str | None = None,
        measure: str | None = None,
        outside: Any = None,
        **options: Any,
    ) -> Any:
        """Draw the path, and return the matplotlib figure.

        Args:
            kind: ``"coefficients"``, ``"constraints"``, ``"rmse"``, ``"precision-recall"`` or any
                ``"loss"`` against r; or ``"tradeoff"``, the loss against the unfairness.
            data: Held-out rows to measure on.
            ax: The axes to draw on. Paths and cross-validations can share those of a trade-off.
            label: This path's name in the legend.
            loss: One of the losses in ``to_frame``; by default the customary one.
            measure: The trade-off's x axis, as in ``CrossValidation.best``. By default it is the
                impact ratio if the call says who is selected, and else the model's own unfairness.
            outside: Other predictions to mark on a trade-off, as ``pyfairml.audit`` takes them.
            **options: As in ``to_frame``.
        """
        chosen, model = AuditOptions.of("plot", options, DECISION_OPTIONS + ROLES), self._loosest
        given = {"data": data, "label": label, "loss": loss, "measure": measure, "outside": outside}
        check_plot(kind, _PLOTS, given | {"decision rule": chosen.decides or None})
        rows, table, components = self._unfairness(data, chosen)
        if "label" in _PLOTS[kind]:
            table = table.join(self._figures(rows, data, chosen))
        which = "Training rows" if data is None else "Held-out rows"
        about = model.estimator.name, model.fit.family, model.fit.fairness.definition
        own = DecisionRule.of(model.estimator, model.fit)
        found = Curves(*about, own, chosen, which, table, binds_below=self.binds_below)
        if kind == "coefficients":
            return plot_slopes(found, self._slopes(), model.layout.sensitive, ax)
        if kind == "constraints":
            return plot_constraints(found, components, ax)
        points = outside_figures(rows, data, outside, chosen, own)
        return plot_curves(found, kind, ax, points, label, loss=loss, measure=measure)

    def _table(self, rows: Iterable[Mapping]) -> pd.DataFrame:
        return pd.DataFrame(list(map(dict, rows)), list(self._fits)).reindex(self._index)

    def _unfairness(self, data: Any, options: AuditOptions) -> tuple[Sample, Any, Any]:
        """The rows to measure on, a table of the unfairness there, and one of its components."""
        fits, found = self._fits, {r: fit.fairness for r, fit in self._fits.items()}
        if rows := held_out_rows(self._sample.design, data, **options.roles):
            require_groups(rows.rows)
            at = self._loosest.estimator.at
            found = {r: at(r).unfairness(fit, rows.rows) for r, fit in fits.items()}
            announce(notes_along_r({r: own.notes for r, own in found.items()}))
        table = self._table({"unfairness": own.value} for own in found.values())
        table.insert(0, "feasible", [r in fits for r in self._index])
        table.insert(1, "active", [r not in fits or fits[r].fairness.active for r in self._index])
        return rows or self._sample, table, self._table(own.components for own in found.values())

    def _figures(self, rows: Sample, data: Any, options: AuditOptions) -> pd.DataFrame:
        sums, notes = measure_fits(self._loosest, list(self._fits.values()), rows, data, options)
        announce([*notes, *small_groups(sums[0], options.min_size)])
        return self._table(figures(rows.design.response, own, options.min_size) for own in sums)

    def _slopes(self) -> dict[Any, pd.DataFrame]:
        """For each class, the coefficients to draw."""
        try:
            table = self.params.dropna(axis=1, how="all")
        except UnavailableError as error:
            others = f"The path's other plots are {', '.join(map(repr, list(_PLOTS)[1:]))}."
            raise UnavailableError(f"{error} {others}") from None
        outputs = table.columns.unique(0) if table.columns.nlevels > 1 else ()
        parts = {output: table[output] for output in outputs} or {"": table}
        return {key: part.filter(self._loosest.layout.names) for key, part in parts.items()}

    def __getitem__(self, r: float) -> Results:
        nearest = float(self.r[np.abs(self.r - check_bound(r)).argmin()])
        if not np.isclose(nearest, r, rtol=1e-7, atol=0):
            raise InputError(
                f"r = {r:g} is not on the path's grid; the nearest is {nearest:g}. Use that, or "
                "fit the model at the r that you want."
            )
        if reason := self._unmet.get(nearest):
            raise InfeasibleError(str(reason), reason.lowest)
        return self._results[nearest]

    def __iter__(self) -> Iterator[float]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def __repr__(self) -> str:
        facts = [bounds_text(list(self.r)), *[f"{len(self._unmet)} infeasible"] * bool(self._unmet)]
        facts += [] if self.binds_below is None else [f"binds below r = {self.binds_below:.4g}"]
        call = f"{self._loosest.estimator.name}({self._sample.design.formula!r})"
        return f"<Path of {call}: {'; '.join(facts)}>"
