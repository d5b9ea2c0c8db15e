"""One model fitted at every r of a grid, and the tables that follow."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pyfairml.core.errors import InfeasibleError, Note
from pyfairml.design.sample import Sample
from pyfairml.evaluation.losses import Scored
from pyfairml.fairness.value import Fairness
from pyfairml.fitted.measured import require_groups
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.estimator import Estimator, Fit


@dataclass(frozen=True, eq=False)
class Profile:
    """Fits along r, measured on some rows. Each table is computed when it is first asked for.

    Attributes:
        estimator: The model's settings, at any r.
        sample: The training rows.
        fits: The fit at each r that can be met, in rising order.
        infeasible: The reason at each r that cannot.
        held_out: The rows to measure on, if not the training rows.
    """

    estimator: Estimator
    sample: Sample
    fits: Mapping[float, Fit]
    infeasible: Mapping[float, InfeasibleError]
    held_out: Sample | None = None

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
    def notes(self) -> dict[float, tuple[Note, ...]]:
        """What to know when reading each unfairness."""
        return {r: fairness.notes for r, fairness in self.fairness.items()}

    @property
    def unfairness(self) -> pd.Series:
        """The unfairness at each r."""
        return self._table(lambda r: {"unfairness": self.fairness[r].value})["unfairness"]

    @property
    def components(self) -> pd.DataFrame:
        """The named parts of the unfairness at each r."""
        return self._table(lambda r: self.fairness[r].components)

    @cached_property
    def losses(self) -> pd.DataFrame:
        """The losses at each r."""
        return self._measured(Scored.losses)

    @cached_property
    def dependence(self) -> pd.DataFrame:
        """FACIL's measures, ``"dp"`` and ``"eo"``, at each r."""
        return self._measured(Scored.dependence)

    def coefficients(self) -> pd.DataFrame:
        """One row for each r. With several linear predictors, columns are (class, term)."""
        trained = self.loosest
        first = trained.fit.coefficients()
        terms, outputs = trained.terms(first), trained.outputs(first.values.shape[1])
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
        details = self._table(lambda r: fits[r].settings).select_dtypes("number")
        table = pd.concat(
            [pd.DataFrame(state, index), self.unfairness, self.losses, details], axis=1
        )
        # A component may be named after one of the user's columns.
        return table.join(self.components, rsuffix=" (component)")

    def _measured(self, figures: Callable[[Scored], Mapping]) -> pd.DataFrame:
        rows = (self.held_out or self.sample).rows
        scored = Scored.each(self.sample.design, list(self.fits.values()), rows)
        return self._table(dict(zip(self.fits, map(figures, scored), strict=True)).__getitem__)

    def _table(self, row: Callable[[float], Mapping]) -> pd.DataFrame:
        return pd.DataFrame([dict(row(r)) for r in self.fits], list(self.fits)).reindex(self.index)
