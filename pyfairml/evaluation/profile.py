"""One model fitted at every r of a grid, and the tables that follow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InfeasibleError, Note
from pyfairml.design.sample import Sample
from pyfairml.evaluation.groups import find_groups, read_attributes
from pyfairml.evaluation.losses import LOSSES, Sums, figure_table, small_groups, sums_of
from pyfairml.evaluation.options import AuditOptions
from pyfairml.evaluation.scores import Scores, scorers_of
from pyfairml.fairness.value import Fairness
from pyfairml.fitted.measured import require_groups
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.rows.rows import Rows

_MOST_CELLS = 2**23  # 64 MiB of predictions


def measure_fits(
    model: FittedModel, fits: Sequence[Fit], sample: Sample, data: Any, options: AuditOptions
) -> tuple[list[Sums], list[Note]]:
    """The sums, on a sample of ``data``, of some fits to a model's training rows.

    A few extreme predictions would decide a gap in means alone. So where the model's own
    unfairness leaves rows out, the gaps do too. The losses are always those of all the rows.
    """
    options, response = replace(options, intersections=False), sample.design.response
    rows, _, levels = read_attributes(sample, data, options)
    groupings, notes = find_groups(sample, rows, levels, options)
    size = max(1, _MOST_CELLS // (rows.layout.n_rows * len(response.outputs)))

    def measured(rows: Rows) -> Iterator[Sums]:
        for batch in (fits[start : start + size] for start in range(0, len(fits), size)):
            scorers = scorers_of(model, {str(k): copy(fit) for k, fit in enumerate(batch)})
            # The fits of a kernel's path predict side by side at about the cost of one.
            along = all(hasattr(fit, "along") for fit in batch)
            links = batch[0].along(batch) if along else None  # type: ignore[attr-defined]
            yield from sums_of(Scores.of(rows, response, scorers, groupings, options, links))

    found = list(measured(rows))
    ordinary = rows if response.classes else model.usable(rows)
    if ordinary.layout.n_rows < rows.layout.n_rows:
        for sums, own in zip(found, measured(ordinary), strict=True):
            sums |= {key: own.get(key, np.zeros(3)) for key in sums if key[0] not in LOSSES}
    return found, notes


def with_components(table: pd.DataFrame, components: pd.DataFrame) -> pd.DataFrame:
    """Add the components of the unfairness, which may be named after the user's columns."""
    return table.join(components, rsuffix=" (component)")


@dataclass(frozen=True, eq=False)
class Profile:
    """Fits along r, measured on some rows. Each table is computed when it is first asked for.

    Attributes:
        estimator: The model's settings, at any r.
        sample: The training rows.
        fits: The fit at each r that can be met, in rising order.
        infeasible: The reason at each r that cannot.
        held_out: The rows to measure on, if not the training rows.
        data: The table that those came from.
        options: Who is selected, and which groups are compared.
    """

    estimator: Estimator
    sample: Sample
    fits: Mapping[float, Fit]
    infeasible: Mapping[float, InfeasibleError]
    held_out: Sample | None = None
    data: Any = None
    options: AuditOptions = field(default_factory=AuditOptions)

    @classmethod
    def of(cls, estimator: Estimator, sample: Sample, grid: Iterable[float]) -> "Profile":
        """Fit at each r. If none can be met, raise the loosest bound's reason."""
        falling = sorted(set(grid), reverse=True)
        found = list(zip(falling, estimator.path(sample.rows, falling), strict=True))[::-1]
        fits = {r: fit for r, fit in found if isinstance(fit, Fit)}
        infeasible = {r: error for r, error in found if isinstance(error, InfeasibleError)}
        if not fits:
            raise infeasible[falling[0]]
        return cls(estimator, sample, fits, infeasible)

    @property
    def index(self) -> pd.Index:
        """Every r of the grid."""
        return pd.Index(sorted([*self.fits, *self.infeasible]), name="r")

    @property
    def loosest(self) -> FittedModel:
        """The model at the largest r."""
        r = max(self.fits)
        return FittedModel.of(self.estimator.at(r), self.sample, self.fits[r])

    @property
    def binds_below(self) -> float | None:
        """The unconstrained model's unfairness, if the grid reaches an r that does not bind."""
        fairness = self.fits[max(self.fits)].fairness
        return None if fairness.active else min(fairness.value, 1.0)

    @cached_property
    def fairness(self) -> dict[float, Fairness]:
        """The unfairness of each fit."""
        if self.held_out is None:
            return {r: fit.fairness for r, fit in self.fits.items()}
        require_groups(rows := self.held_out.rows)
        return {r: self.estimator.at(r).unfairness(fit, rows) for r, fit in self.fits.items()}

    @property
    def unfairness(self) -> pd.Series:
        """The unfairness at each r."""
        return self._table({"unfairness": f.value} for f in self.fairness.values())["unfairness"]

    @property
    def components(self) -> pd.DataFrame:
        """The named parts of the unfairness at each r."""
        return self._table(fairness.components for fairness in self.fairness.values())

    @cached_property
    def _measured(self) -> tuple[list[Sums], list[Note]]:
        fits, sample = list(self.fits.values()), self.held_out or self.sample
        return measure_fits(self.loosest, fits, sample, self.data, self.options)

    @property
    def notes(self) -> list[Note]:
        """What to know of the groups that the gaps compare."""
        sums, notes = self._measured
        return [*notes, *small_groups(sums[0], self.options.min_size)]

    @property
    def figures(self) -> pd.DataFrame:
        """The unfairness, the losses and the gaps at each r."""
        table = figure_table(self.sample.design.response, self._measured[0], self.options.min_size)
        return self.unfairness.to_frame().join(table.set_axis(list(self.fits)))

    def coefficients(self) -> pd.DataFrame:
        """One row for each r. With several linear predictors, columns are (class, term)."""
        model = self.loosest
        first = model.fit.coefficients()
        terms, outputs = model.terms(first), model.outputs(first.values.shape[1])
        columns = terms if outputs is None else pd.MultiIndex.from_product([outputs, terms])
        values = np.array([fit.coefficients().values.T.ravel() for fit in self.fits.values()])
        return pd.DataFrame(values, list(self.fits), columns).reindex(self.index)

    def frame(self) -> pd.DataFrame:
        """Everything but the coefficients, with one row for each r."""
        index, fits = self.index, self.fits
        state = {
            "feasible": [r in fits for r in index],
            "active": [r not in fits or fits[r].fairness.active for r in index],
        }
        settings = self._table(fit.settings for fit in fits.values()).select_dtypes("number")
        table = pd.concat([pd.DataFrame(state, index), self.figures, settings], axis=1)
        return with_components(table, self.components)

    def _table(self, rows: Iterable[Mapping]) -> pd.DataFrame:
        return pd.DataFrame(list(map(dict, rows)), list(self.fits)).reindex(self.index)
