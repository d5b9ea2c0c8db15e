"""The results of ``t_test``, ``wald_test`` and ``wald_test_terms``, shaped as in statsmodels."""

from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.types import Array
from pyfairml.display.coefficients import figures, inference_header, joint_result
from pyfairml.display.document import Shown, Summary
from pyfairml.display.tables import Table, count, pvalue, statistic
from pyfairml.fitted.estimates import level
from pyfairml.fitted.hypotheses import (
    JointTest,
    doubts,
    joint_test,
    read_contrasts,
    term_tests,
)
from pyfairml.fitted.model import FittedModel


class TTest(Shown):
    """A t or z test of each equation of a hypothesis Rb = q.

    Attributes:
        effect: Rb, one value for each equation.
        sd: Its standard error.
        tvalue: (Rb − q) / ``sd``. It is also ``statistic``.
        pvalue: The two-sided p-value: a scalar array if there is one equation.
        distribution: ``"t"``, with ``df_denom`` degrees of freedom, or ``"norm"``.
    """

    def __init__(self, model: FittedModel, hypothesis: Any) -> None:
        self._model = model
        self._contrasts, self.c_names = read_contrasts(model, hypothesis)
        found, self.df_denom = self._contrasts.each(0.05), self._contrasts.source.df
        self.effect, self.sd = found["estimate"], found["std_error"]
        self.tvalue = self.statistic = found["statistic"]
        self.pvalue = np.squeeze(found["p_value"])
        self.distribution = "t" if np.isfinite(self.df_denom) else "norm"
        unanswered = bool(np.isnan(self.pvalue).any())
        self._notes = doubts(model, unanswered)

    def _frame(self, alpha: float) -> pd.DataFrame:
        return pd.DataFrame(self._contrasts.each(level(self._model, alpha)), self.c_names)

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The lower and upper limits of each ``effect``."""
        return self._frame(alpha)[["conf_low", "conf_high"]].to_numpy()

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row for each equation."""
        tests = inference_header(self.df_denom, 0.05)[:3]
        labels = ["coef", *tests, "Conf. Int. Low", "Conf. Int. Upp."]
        return self._frame(alpha).set_axis(labels, axis=1)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The same as a table."""
        cells = figures(self._frame(alpha), self.df_denom)
        rows = [[name, *row] for name, row in zip(self.c_names, cells, strict=True)]
        table = Table(rows, "lrrrrrr", ["", "coef", *inference_header(self.df_denom, alpha)])
        return Summary("Test for Constraints", [table], [note.text for note in self._notes])


class WaldTest(JointTest):
    """A joint test of all the equations of a hypothesis.

    Attributes:
        statistic: χ², or F.
        pvalue: Its p-value.
        distribution: ``"chi2"`` or ``"F"``.
        df_num: The number of distinct equations.
        df_denom: The denominator's degrees of freedom; for χ², as in statsmodels, ``df_num``.
    """

    @classmethod
    def of(cls, model: FittedModel, hypothesis: Any, use_f: bool | None) -> "WaldTest":
        """Test a hypothesis as a user gives it."""
        found = joint_test(read_contrasts(model, hypothesis)[0], use_f)
        doubts(model, bool(np.isnan(found.pvalue)))
        return cls(**vars(found))

    @property
    def fvalue(self) -> float:
        """The statistic on the scale of F."""
        return self.statistic if self.distribution == "F" else self.statistic / self.df_num

    def summary(self) -> str:
        """The result in one line."""
        return joint_result(self)

    def __repr__(self) -> str:
        return f"<Wald test: {self.summary()}>"


class TermTests(Shown):
    """A joint test for each term of a model, and for all the sensitive ones together.

    Attributes:
        table: The ``statistic``, ``pvalue`` and ``df_constraint`` of each, and for F ``df_denom``.
    """

    def __init__(self, model: FittedModel, skip_single: bool) -> None:
        tests = term_tests(model, skip_single)
        rows = [
            (t.statistic, t.pvalue, t.df_num) if t else (np.nan, np.nan, 0) for t in tests.values()
        ]
        self.table = pd.DataFrame(rows, list(tests), ["statistic", "pvalue", "df_constraint"])
        self.distribution = "F" if np.isfinite(model.uncertainty.df) else "chi2"
        if self.distribution == "F":
            self.table["df_denom"] = model.uncertainty.df
        unanswered = any(test and np.isnan(test.pvalue) for test in tests.values())
        self._notes = doubts(model, unanswered)

    def summary_frame(self) -> pd.DataFrame:
        """``table`` under the headings that statsmodels prints."""
        labels = [self.distribution, f"P>{self.distribution}", "df constraint", "df denom"]
        return self.table.set_axis(labels[: self.table.shape[1]], axis=1)

    def summary(self) -> Summary:
        """The same as a table."""
        frame = self.summary_frame()
        rows = [
            [label, statistic(value), pvalue(p), *map(count, df)]
            for label, value, p, *df in frame.itertuples(name=None)
        ]
        table = Table(rows, "l" + "r" * frame.shape[1], ["", *frame.columns])
        return Summary("Wald Tests", [table], [note.text for note in self._notes])
