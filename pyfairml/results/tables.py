"""A model's summary, and its estimates as a table."""

import pandas as pd

from pyfairml.core.arguments import check_level
from pyfairml.display.document import Summary
from pyfairml.display.summary import summary, tidy
from pyfairml.fitted.estimates import level
from pyfairml.results.base import Members


class Tables(Members):
    """A model's summary, and its estimates as a table."""

    def summary(self, alpha: float = 0.05, *, raw: bool = False, inference: bool = True) -> Summary:
        """The fit, the bound and the coefficients. A kernel fit shows average marginal effects.

        Print it, or use ``as_text``, ``as_html``, ``as_latex``, ``as_markdown`` or ``as_csv``.

        Args:
            alpha: The intervals have level 1 − alpha.
            raw: Whether to show ``raw_params`` in place of ``params``.
            inference: With ``False``, no errors are computed, and so no bootstrap is run.
        """
        return summary(self._trained, check_level("alpha", alpha) if inference else None, raw)

    def tidy(
        self, alpha: float = 0.05, *, raw: bool = False, inference: bool = True
    ) -> pd.DataFrame:
        """The summary's estimates, one to a row. The arguments are those of ``summary``.

        The columns are ``term``, ``role``, ``estimate``, ``std_error``, ``statistic``, ``p_value``,
        ``conf_low`` and ``conf_high``, after ``class`` or ``response`` where there are several.
        """
        return tidy(self._trained, level(self._trained, alpha) if inference else None, raw)
