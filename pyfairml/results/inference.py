"""Standard errors, intervals and tests. Nothing is computed until one of them is asked for."""

from collections.abc import Mapping
from copy import copy
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice
from pyfairml.core.types import Array
from pyfairml.fitted import estimates
from pyfairml.fitted.forecast import Prediction, residual_variance
from pyfairml.fitted.hypotheses import TermTests, TTest, WaldTest, by_output, wald_test
from pyfairml.fitted.margins import MarginalEffects, marginal_effects
from pyfairml.fitted.predictions import rows_to_predict
from pyfairml.fitted.resampled import bootstrapped
from pyfairml.inference.bootstrap import DEFAULT_REPLICATES
from pyfairml.inference.estimator import Coefficients
from pyfairml.results.base import Members


class Inference(Members):
    """Standard errors, intervals and tests, for the population's fair model."""

    def _like_params(self, column: str, raw: bool = False) -> Any:
        trained = self._trained
        at, table = trained.fit.coefficients().at, estimates.coefficient_frame(trained, 0.05, raw)
        return trained.labelled(Coefficients(at, table[column].to_numpy().reshape(-1, len(at)).T))

    @property
    def bse(self) -> Any:
        """The standard errors of ``params``; NaN for one that is fixed, dropped or separated."""
        return self._like_params("std_error")

    @property
    def raw_bse(self) -> Any:
        """The standard errors of ``raw_params``. ``tidy(raw=True)`` has their intervals."""
        return self._like_params("std_error", raw=True)

    @property
    def tvalues(self) -> Any:
        """``params`` over ``bse``."""
        return self._like_params("statistic")

    @property
    def pvalues(self) -> Any:
        """Two-sided p-values for a coefficient of 0. They agree with ``conf_int`` at any level."""
        return self._like_params("p_value")

    @property
    def cov_type(self) -> str:
        """Where the errors come from: ``"HC1"``, ``"cluster"`` or ``"bootstrap"``."""
        return self._trained.uncertainty.method

    @property
    def use_t(self) -> bool:
        """Whether tests refer to Student's t and to F, not to the normal and χ²."""
        return bool(np.isfinite(self._trained.uncertainty.df))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The limits of each coefficient's interval of level 1 − alpha, in columns 0 and 1.

        With several classes or responses the rows are indexed by class and term, and the columns
        are ``lower`` and ``upper``, as in statsmodels' MNLogit.
        """
        table = estimates.coefficient_frame(self._trained, estimates.level(self._trained, alpha))
        limits = estimates.indexed(table)[["conf_low", "conf_high"]]
        return limits.set_axis([0, 1] if limits.index.nlevels == 1 else ["lower", "upper"], axis=1)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of ``params``, labelled on both sides as the rows of ``conf_int`` are."""
        trained, order = self._trained, by_output(self._trained)
        labels = estimates.indexed(estimates.coefficient_frame(trained, None)).index
        return pd.DataFrame(trained.uncertainty.cov[np.ix_(order, order)], labels, labels)

    def ratios(self, alpha: float = 0.05, *, raw: bool = False) -> pd.DataFrame:
        """Odds, rate or hazard ratios, with ``conf_low``, ``conf_high`` and ``p_value``.

        Each class of a multinomial model is set against the first. With ``raw``, they are the
        ratios of ``raw_params``.
        """
        table = estimates.ratio_frame(self._trained, estimates.level(self._trained, alpha), raw)
        table = estimates.indexed(table)[["estimate", "conf_low", "conf_high", "p_value"]]
        return table.rename(columns={"estimate": f"{estimates.ratio_name(self._trained)}_ratio"})

    def t_test(self, r_matrix: Any) -> TTest:
        """Test each equation of a linear hypothesis on its own.

        Args:
            r_matrix: Text such as ``"x1 = x2, race[T.b] = 0"``; a matrix R, with the columns of
                ``cov_params()``, for Rb = 0; or a pair (R, q) for Rb = q. With several classes,
                ``"b:x1"`` is the coefficient of x1 in class b.
        """
        return TTest(self._trained, r_matrix)

    def wald_test(
        self, r_matrix: Any, *, use_f: bool | None = None, scalar: bool = True
    ) -> WaldTest:
        """Test all the equations of a hypothesis, written as for ``t_test``, together.

        The statistic is F if ``use_f``, which defaults to ``use_t``, and else χ². It is always a
        scalar: ``scalar`` is accepted for code written for statsmodels.
        """
        return wald_test(self._trained, r_matrix, use_f)

    def f_test(self, r_matrix: Any) -> WaldTest:
        """``wald_test`` with an F statistic."""
        return wald_test(self._trained, r_matrix, True)

    def wald_test_terms(self, skip_single: bool = False, *, scalar: bool = True) -> TermTests:
        """Test that each term's coefficients are all 0, and that all sensitive ones are.

        ``skip_single`` leaves out terms that have one column.
        """
        return TermTests(self._trained, skip_single)

    def get_prediction(
        self,
        data: Any = None,
        type: Literal["response", "link"] = "response",
        *,
        offset: Any = None,
        exposure: Any = None,
    ) -> Prediction:
        """``predict`` with standard errors and intervals: see its ``summary_frame()``."""
        link = check_choice("type", type, ("response", "link")) == "link"
        return Prediction(
            self._trained, rows_to_predict(self._trained, data, offset, exposure), link
        )

    @property
    def _residual_variance(self) -> Array:
        """Read before saving, so that a loaded model has intervals for new observations."""
        return residual_variance(self._trained)

    def get_margeff(
        self,
        at: Literal["overall", "mean"] = "overall",
        method: Literal["dydx", "eyex", "dyex", "eydx"] = "dydx",
        atexog: Mapping[str, Any] | None = None,
        dummy: bool = False,
        *,
        data: Any = None,
    ) -> MarginalEffects:
        """The effect of each of your variables on the prediction, with all others held fixed.

        A numeric variable's is its slope, through every interaction and spline that it enters. A
        factor's is the change from its baseline level.

        Args:
            at: ``"overall"`` averages the rows' effects. ``"mean"`` takes the effect where numeric
                variables are at their means and the levels of factors at their shares.
            method: ``"dydx"``; or with ``ey`` for log y and ``ex`` for log x, an elasticity.
            atexog: Values at which to hold variables, such as ``{"age": 40, "sex": "f"}``.
            dummy: Whether a numeric 0/1 variable gets the change from 0 to 1, not a slope.
            data: The rows to average over. By default, the training rows.
        """
        return marginal_effects(self._trained, data, at, method, atexog, dummy)

    def bootstrap(
        self,
        n: int = DEFAULT_REPLICATES,
        random_state: Any = 0,
        n_jobs: int | None = None,
        groups: Any = None,
        *,
        data: Any = None,
    ) -> Self:
        """The same model, with errors and percentile intervals from n refits to resampled rows.

        Each redoes the first stage and the search for the penalty. Replicates that fail, or in
        which a level vanishes or separates, are counted in the summary's notes.

        Args:
            n: The number of replicates. No p-value can be below 2 / (n + 1).
            random_state: A seed or a numpy generator; ``None`` for a fresh seed.
            n_jobs: The number of processes, −1 for all cores. It changes no result.
            groups: Each row's cluster, to resample whole clusters: a Series, an array, or the name
                of a column that the model or ``data`` has. By default, those given in fitting.
            data: The table that the model was fitted to, which a loaded model needs.
        """
        result = copy(self)
        result._trained = bootstrapped(self._trained, n, random_state, n_jobs, groups, data)
        return result
