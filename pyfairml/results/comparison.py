"""The result of ``compare``."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from pyfairml.display.compare import Style, entry_name, latex_table, regression_table, stack
from pyfairml.display.document import Summary
from pyfairml.display.plots.coefficients import draw
from pyfairml.fitted.model import FittedModel


@dataclass(frozen=True, repr=False)
class Comparison(Summary):
    """A regression table. Print it for text; a notebook shows it as HTML."""

    _estimates: pd.DataFrame = field(kw_only=True, compare=False)
    _entries: Mapping[str, str] = field(kw_only=True)
    _alpha: float = field(kw_only=True)

    @classmethod
    def of(cls, models: Mapping[str, FittedModel], style: Style) -> "Comparison":
        """The estimates, the fairness and the fit of some named models."""
        table = stack(models, style.estimates, style.alpha, style.terms)
        entries = {name: entry_name(model, style.estimates) for name, model in models.items()}
        shown, notes = regression_table(models, table, entries, style)
        return cls(
            style.title, [shown], notes, _estimates=table, _entries=entries, _alpha=style.alpha
        )

    def tidy(self) -> pd.DataFrame:
        """The numbers behind the table: ``model``, ``output``, and the columns of ``tidy``."""
        return self._estimates.copy()

    def plot(self, ax: Any = None) -> Any:
        """Draw the estimates with their intervals, and return the figure."""
        return draw(self._estimates, self._entries, self._alpha, ax)

    def as_latex(self, label: str | None = None) -> str:
        """A ``table`` with the title as its caption, and an optional ``label`` to refer to it by.

        It needs the booktabs package. One too long for a page is a ``longtable``, and needs that.
        """
        return latex_table(self, label)
