"""The result of ``get_margeff``."""

import numpy as np
import pandas as pd

from pyfairml.core.types import Array
from pyfairml.display.coefficients import baselines, estimate_tables, method_note
from pyfairml.display.document import Shown, Summary
from pyfairml.fitted.estimates import level
from pyfairml.fitted.margins import Margins, margins_frame
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.uncertainty import Uncertainty, columns


class MarginalEffects(Shown):
    """Marginal effects, with one column for each class or response where there are several.

    Attributes:
        margeff: The effects.
        margeff_se: Their standard errors.
        tvalues: Their ratios.
        pvalues: Two-sided p-values.
        margeff_cov: Their covariance, one class after another.
    """

    def __init__(self, model: FittedModel, found: Margins) -> None:
        self._model, self._found = model, found
        self._uncertainty: Uncertainty = found.uncertainty
        self._outputs = model.outputs(found.n_outputs)
        self._shape = (len(found.terms), *(() if self._outputs is None else self._outputs.shape))
        values = {k: v.reshape(self._shape) for k, v in columns(self._uncertainty, 0.05).items()}
        self.margeff, self.margeff_se = values["estimate"], values["std_error"]
        self.tvalues, self.pvalues = values["statistic"], values["p_value"]
        order = np.arange(self.margeff.size).reshape(self._shape).T.ravel()
        self.margeff_cov = self._uncertainty.cov[np.ix_(order, order)]

    @property
    def notes(self) -> list[str]:
        """How to read the effects."""
        return [note.text for note in self._found.notes]

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The lower and upper limits, along the second axis."""
        limits = self._uncertainty.conf_int(level(self._model, alpha))
        return np.moveaxis(limits.reshape(*self._shape, 2), -1, 1)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """The effects in the columns of ``Results.tidy``."""
        return margins_frame(self._model, self._found, alpha)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The effects under statsmodels' headings."""
        table = self.tidy(alpha).drop(columns="role")
        table = table.set_index(list(table.columns[:-6]))
        labels = ["Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Cont. Int. Hi."]
        table.index.names = [None] if self._outputs is None else ["endog", "exog"]
        return table.set_axis([self._found.label, *labels], axis=1)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The effects as a table, with notes."""
        design, source = self._model.design, self._model.uncertainty
        tables = estimate_tables(self.tidy(alpha), design, self._found.label, source.df, alpha)
        notes = [*self.notes, *baselines([design], self._model.fit.needs_sensitive)]
        notes += [method_note(source, alpha), *(note.text for note in source.notes)]
        return Summary("Marginal Effects", tables, notes, [f"Formula: {design.formula}"])
