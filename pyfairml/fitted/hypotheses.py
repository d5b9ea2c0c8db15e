"""The results of ``t_test``, ``wald_test`` and ``wald_test_terms``, shaped as in statsmodels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import Note, announce
from pyfairml.core.types import Array, Indices
from pyfairml.display.coefficients import figures, inference_header
from pyfairml.display.document import Shown, Summary
from pyfairml.display.tables import Table, count, pvalue, statistic
from pyfairml.fitted.estimates import contrasts, level
from pyfairml.fitted.model import INTERCEPT, FittedModel
from pyfairml.fitted.thin import thin_levels, thin_note
from pyfairml.inference.contrasts import Hypothesis, read_hypothesis
from pyfairml.inference.derived import Contrasts

ALL_SENSITIVE = "All sensitive terms"
_NO_ANSWER = Note(
    "The test is NaN. Either it involves a coefficient that has no standard error (one that is "
    "dropped, fixed at zero or separated), or its equations contradict each other, or there are "
    "more of them than clusters."
)


def by_output(trained: FittedModel) -> Indices:
    """The positions, in coefficients flattened row by row, of one class's after another's."""
    values = trained.fit.coefficients().values
    return np.arange(values.size).reshape(values.shape).T.ravel()


def _read(trained: FittedModel, given: Any) -> tuple[Contrasts, list[str]]:
    coefficients = trained.fit.coefficients()
    names = list(trained.terms(coefficients))
    outputs, aliases = trained.outputs(coefficients.values.shape[1]), {}
    if outputs is not None:
        pairs = [(output, name) for output in outputs for name in names]
        names = [f"{output}:{name}" for output, name in pairs]
        aliases = {f"y{output}_{name}": j for j, (output, name) in enumerate(pairs)}  # MNLogit's
    found = read_hypothesis(given, names, aliases)
    flat = Hypothesis(found.matrix[:, by_output(trained).argsort()], found.values)
    return contrasts(trained, flat), found.labels(names)


def _doubts(trained: FittedModel, sensitive: bool, unanswered: bool) -> list[Note]:
    """Warn of what spoils a test, and return all that should be read with it."""
    source, thin = trained.uncertainty, thin_levels(trained) if sensitive else ()
    own = [*([_NO_ANSWER] if unanswered else []), *([thin_note(thin)] if thin else [])]
    announce(own)
    return [Note(f"Covariance: {source.description}.", warn=False), *own, *source.notes]


class TTest(Shown):
    """A t or z test of each equation of a hypothesis Rb = q.

    Attributes:
        effect: Rb, one value for each equation.
        sd: Its standard error.
        tvalue: (Rb − q) / ``sd``. It is also ``statistic``.
        pvalue: The two-sided p-value: a scalar array if there is one equation.
        distribution: ``"t"``, with ``df_denom`` degrees of freedom, or ``"norm"``.
    """

    def __init__(self, trained: FittedModel, hypothesis: Any) -> None:
        self._trained = trained
        self._contrasts, self.c_names = _read(trained, hypothesis)
        found, self.df_denom = self._contrasts.each(0.05), self._contrasts.source.df
        self.effect, self.sd = found["estimate"], found["std_error"]
        self.tvalue = self.statistic = found["statistic"]
        self.pvalue = np.squeeze(found["p_value"])
        self.distribution = "t" if np.isfinite(self.df_denom) else "norm"
        unanswered = bool(np.isnan(self.pvalue).any())
        self._notes = _doubts(trained, self._contrasts.involves_sensitive, unanswered)

    def _frame(self, alpha: float) -> pd.DataFrame:
        return pd.DataFrame(self._contrasts.each(level(self._trained, alpha)), self.c_names)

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
        cells = figures(self._frame(alpha))
        rows = [[name, *row] for name, row in zip(self.c_names, cells, strict=True)]
        table = Table(rows, "lrrrrrr", ["", "coef", *inference_header(self.df_denom, alpha)])
        return Summary("Test for Constraints", [table], [note.text for note in self._notes])


@dataclass(frozen=True, repr=False)
class WaldTest:
    """A joint test of all the equations of a hypothesis.

    Attributes:
        statistic: χ², or F.
        pvalue: Its p-value.
        distribution: ``"chi2"`` or ``"F"``.
        df_num: The number of distinct equations.
        df_denom: The denominator's degrees of freedom; for χ², as in statsmodels, ``df_num``.
    """

    statistic: float
    pvalue: float
    distribution: str
    df_num: int
    df_denom: float

    @classmethod
    def of(cls, tests: Contrasts, use_f: bool | None) -> "WaldTest":
        """Test with F or χ²; by default, with F where single coefficients are tested with t."""
        use_f = bool(np.isfinite(tests.source.df) if use_f is None else use_f)
        value, p, rank = tests.joint(use_f)
        return cls(value, p, "F" if use_f else "chi2", rank, tests.source.df if use_f else rank)

    @property
    def fvalue(self) -> float:
        """The statistic on the scale of F."""
        return self.statistic if self.distribution == "F" else self.statistic / self.df_num

    def summary(self) -> str:
        """The result in one line."""
        df = f"{self.df_num}, {self.df_denom:.0f}" if self.distribution == "F" else self.df_num
        p = f"p = {pvalue(self.pvalue)}".replace("= <", "< ")
        return f"{self.distribution}({df}) = {statistic(self.statistic)}, {p}"

    def __repr__(self) -> str:
        return f"<Wald test: {self.summary()}>"


def wald_test(trained: FittedModel, hypothesis: Any, use_f: bool | None) -> WaldTest:
    """Test a hypothesis as a user gives it."""
    tests = _read(trained, hypothesis)[0]
    found = WaldTest.of(tests, use_f)
    _doubts(trained, tests.involves_sensitive, bool(np.isnan(found.pvalue)))
    return found


def zero_test(trained: FittedModel, names: tuple[str, ...]) -> WaldTest | None:
    """Test that these columns' coefficients are 0, leaving out any that have no error."""
    coefficients = trained.fit.coefficients()
    chosen = np.repeat(trained.terms(coefficients).isin(names), coefficients.values.shape[1])
    at = np.flatnonzero(chosen & ~np.isnan(trained.uncertainty.errors))
    if len(at) == 0:
        return None
    matrix = np.zeros((len(at), len(chosen)))
    matrix[np.arange(len(at)), at] = 1.0
    return WaldTest.of(contrasts(trained, Hypothesis(matrix, np.zeros(len(at)))), None)


class TermTests(Shown):
    """A joint test for each term of a model, and for all the sensitive ones together.

    Attributes:
        table: The ``statistic``, ``pvalue`` and ``df_constraint`` of each, and for F ``df_denom``.
    """

    def __init__(self, trained: FittedModel, skip_single: bool) -> None:
        design, present = trained.design, set(trained.terms(trained.fit.coefficients()))
        terms = {INTERCEPT: (INTERCEPT,), **design.sensitive_terms, **design.predictor_terms}
        if design.kind == "classes" and trained.fit.family.quadratic:
            del terms[INTERCEPT]  # those of class scores sum to 1, and so cannot all be 0
        terms = {
            label: names for label, names in terms.items() if len(names) > 1 or not skip_single
        }
        terms[ALL_SENSITIVE] = design.sensitive_names
        tests = {k: zero_test(trained, v) for k, v in terms.items() if present.intersection(v)}
        rows = [
            (t.statistic, t.pvalue, t.df_num) if t else (np.nan, np.nan, 0) for t in tests.values()
        ]
        self.table = pd.DataFrame(rows, list(tests), ["statistic", "pvalue", "df_constraint"])
        self.distribution = "F" if np.isfinite(trained.uncertainty.df) else "chi2"
        if self.distribution == "F":
            self.table["df_denom"] = trained.uncertainty.df
        unanswered = any(test and np.isnan(test.pvalue) for test in tests.values())
        self._notes = _doubts(trained, tests.get(ALL_SENSITIVE) is not None, unanswered)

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
