"""A model's summary, and its coefficients as a table."""

import pandas as pd

from pyfairml.reporting.document import Summary
from pyfairml.reporting.summary import summary, tidy
from pyfairml.results.base import Members


class Tables(Members):
    """A model's summary, and its coefficients as a table."""

    def summary(self) -> Summary:
        """The fit, the bound and the coefficients. Print it, or use ``as_html`` or ``as_latex``."""
        return summary(self._trained)

    def tidy(self) -> pd.DataFrame:
        """The coefficients, one to a row, with each term's ``role`` and ``estimate``."""
        return tidy(self._trained)
