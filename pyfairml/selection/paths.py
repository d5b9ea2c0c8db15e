"""A model over a grid of r."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_bound
from pyfairml.core.errors import InfeasibleError, InputError, Note, announce
from pyfairml.design.sample import Sample
from pyfairml.display.plots.paths import plot_path
from pyfairml.display.plots.tradeoff import PlotOptions
from pyfairml.evaluation.options import DECISION_OPTIONS, AuditOptions
from pyfairml.evaluation.outside import outside_figures
from pyfairml.evaluation.profile import Profile
from pyfairml.fitted.measured import held_out_rows
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.estimator import Estimator
from pyfairml.models.safeguards.codes import check_codes
from pyfairml.results import Results
from pyfairml.selection.notes import bounds_text, notes_along_r


class Path:
    """A model fitted over a grid of r. ``path[r]`` is the ``Results`` at one value.

    Iterating gives each r that has a fit, in rising order.
    """

    def __init__(self, estimator: Estimator, sample: Sample, grid: Sequence[float]) -> None:
        self._profile = profile = Profile.of(estimator, sample, grid)
        for r, fit in profile.fits.items():
            check_codes(estimator.at(r), fit, sample.rows)
        self._results: dict[float, Results] = {}
        self._notes = [*sample.notes, *notes_along_r({r: f.notes for r, f in profile.fits.items()})]
        if unmet := list(profile.infeasible):
            text = f"The path has no fit at {bounds_text(unmet)}. {profile.infeasible[unmet[-1]]}"
            self._notes.append(Note(text))
        announce(self._notes)

    @property
    def r(self) -> np.ndarray:
        """The grid, in rising order, with any values that cannot be met."""
        return self._profile.index.to_numpy()

    @property
    def binds_below(self) -> float | None:
        """The r from which the bound changes nothing, or ``None`` if the grid stops short of it."""
        return self._profile.binds_below

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, with a row for each r. For classes, columns are (class, term)."""
        return self._profile.coefficients()

    @property
    def notes(self) -> tuple[str, ...]:
        """The warnings and notes on the data and the fits."""
        return tuple(dict.fromkeys(note.text for note in self._notes))

    def to_frame(self, data: Any = None, **options: Any) -> pd.DataFrame:
        """For each r: whether it is feasible and binds, the unfairness, losses, gaps and penalties.

        Args:
            data: The rows to measure on; by default the training rows.
            **options: The audit's ``threshold``, ``rate``, ``positive``, ``by``, ``bins``,
                ``horizon`` and ``min_size``, which say who is selected and which groups are
                compared; and the ``weights``, ``offset`` and ``exposure`` of ``data``, if they
                are not columns of it.
        """
        profile = self._on("to_frame", data, options)
        announce(profile.notes)
        return profile.frame()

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
            ax: The axes to draw on: for coefficients, one for each class. Several paths and
                cross-validations can share those of a trade-off plot.
            label: This path's name in the legend.
            loss: One of the losses in ``to_frame``; by default the customary one.
            measure: The trade-off's x axis: the model's own ``"unfairness"``, ``"dp"``, ``"eo"``,
                or a gap or ratio in ``to_frame``. ``"impact_ratio"`` is the lowest of any
                attribute, and is the default if the call says who is selected or has ``outside``.
            outside: Other predictions to mark on a trade-off, measured on the same rows. It takes
                what ``pyfairml.audit`` takes as ``prediction``.
            **options: As in ``to_frame``.
        """
        profile, points = self._on("plot", data, options), None
        if outside is not None:
            rows = profile.held_out or profile.sample
            points, notes = outside_figures(rows, data, outside, profile.options)
            announce(notes)
        chosen = PlotOptions(ax, label, loss, measure, points, profile.options.decides)
        return plot_path(profile, kind, chosen)

    def _on(self, caller: str, data: Any, given: dict[str, Any]) -> Profile:
        options = AuditOptions.of(caller, given, [*DECISION_OPTIONS, *AuditOptions().roles])
        rows = held_out_rows(self._profile.sample.design, data, **options.roles)
        if rows is None and not given:
            return self._profile
        profile = replace(self._profile, held_out=rows, data=data, options=options)
        if rows is not None:
            announce(notes_along_r({r: found.notes for r, found in profile.fairness.items()}))
        return profile

    def __getitem__(self, r: float) -> Results:
        profile, wanted = self._profile, check_bound(r)
        nearest = float(self.r[np.abs(self.r - wanted).argmin()])
        if not np.isclose(nearest, wanted, rtol=1e-7, atol=0):
            raise InputError(
                f"r = {wanted:g} is not on the path's grid; the nearest is {nearest:g}. Use that, "
                "or fit the model at the r that you want."
            )
        if reason := profile.infeasible.get(nearest):
            raise InfeasibleError(str(reason), reason.lowest)
        if nearest not in self._results:
            estimator, fit = profile.estimator.at(nearest), profile.fits[nearest]
            self._results[nearest] = Results(FittedModel.of(estimator, profile.sample, fit))
        return self._results[nearest]

    def __iter__(self) -> Iterator[float]:
        return iter(self._profile.fits)

    def __len__(self) -> int:
        return len(self._profile.fits)

    def __repr__(self) -> str:
        profile, limit = self._profile, self.binds_below
        facts = [bounds_text(list(self.r))]
        facts += [f"{len(profile.infeasible)} infeasible"] if profile.infeasible else []
        facts += [] if limit is None else [f"binds below r = {limit:.4g}"]
        call = f"{profile.estimator.name}({profile.sample.design.formula!r})"
        return f"<Path of {call}: {'; '.join(facts)}>"
