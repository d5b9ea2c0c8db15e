"""The coefficients and the fit statistics."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from pyfairml.core.errors import UnavailableError
from pyfairml.fitted.predictions import baseline_hazard, predictions, residuals
from pyfairml.results.base import Members


class Estimates(Members):
    """The coefficients and the fit statistics."""

    @property
    def params(self) -> Any:
        """The coefficients: the intercept, the sensitive ones, then the predictors.

        A series, or a frame with one column for each class. A dropped column's is NaN.
        """
        return self._trained.labelled(self._trained.fit.coefficients())

    @property
    def sensitive_params(self) -> Any:
        """The coefficients of the sensitive columns."""
        sensitive = self._trained.is_sensitive(self._trained.fit.coefficients())
        if not sensitive.any():
            raise UnavailableError(
                f"{self._trained.estimator.name} has no coefficients on the sensitive attributes, "
                "which enter only its constraint. See fairness.components."
            )
        return self.params[sensitive]

    @property
    def raw_params(self) -> Any:
        """The same model as coefficients on S and the original X: a scorecard to apply by hand.

        Leave out the columns whose coefficient is NaN. A Cox model has no intercept, so its
        scorecard gives ``linear_predictor`` up to a constant, and the same hazard ratios.
        """
        return self._trained.labelled(self._trained.fit.raw_coefficients())

    @property
    def lambda_r(self) -> float:
        """The ridge penalty on the sensitive coefficients, on the scale of R's ``lr``."""
        return self._detail("lambda_r")

    @property
    def lambda_(self) -> float:
        """The ridge penalty that does not depend on the bound."""
        return self._detail("lambda_")

    @property
    def max_abs_cov(self) -> float:
        """The limit on the covariances of ``zlm`` or ``zlrm``: as given, or as found from r."""
        return self._detail("max_abs_cov")

    @property
    def mu(self) -> float:
        """The weight of FACIL's dependence penalty."""
        return self._detail("mu")

    @property
    def length_scale(self) -> Any:
        """The length scale of the kernel on the predictors; a series if each has its own."""
        return self._detail("length_scale")

    @property
    def engine(self) -> str:
        """The engine that produced the numbers."""
        return self._detail("engine")

    def _detail(self, name: str) -> Any:
        details = self._trained.fit.details()
        if name not in details:
            has = f"It has {', '.join(details)}." if details else "See fairness."
            raise UnavailableError(f"This {self._trained.estimator.name} fit has no {name}. {has}")
        value = details[name]
        return pd.Series(value) if isinstance(value, Mapping) else value

    @property
    def fittedvalues(self) -> Any:
        """The predictions for the training rows, on the scale of the response."""
        self._trained.require_sample("fittedvalues", "Use predict(data).")
        return predictions(self._trained, "response")

    @property
    def linear_predictor(self) -> Any:
        """η for the training rows, offset included."""
        self._trained.require_sample("linear_predictor", "Use predict(data, type='link').")
        return predictions(self._trained, "link")

    @property
    def resid(self) -> Any:
        """The deviance residuals, before weighting: y less the fitted value for least squares."""
        return residuals(self._trained)

    @property
    def deviance(self) -> float:
        """The deviance: the residual sum of squares for least squares, −2 ``llf`` for Cox."""
        return self._trained.statistics.deviance

    @property
    def llf(self) -> float:
        """The log-likelihood; for Cox, Breslow's partial one."""
        return self._trained.statistics.llf

    @property
    def aic(self) -> float:
        """−2 ``llf`` + 2k, where k counts the non-zero coefficients and a Gaussian variance."""
        return self._trained.statistics.aic

    @property
    def bic(self) -> float:
        """−2 ``llf`` + k log n, where n is the number of events for Cox."""
        return self._trained.statistics.bic

    @property
    def sigma(self) -> float:
        """√(``deviance`` / ``df_resid``)."""
        return self._trained.statistics.sigma

    @property
    def nobs(self) -> float:
        """The number of rows used, or under frequency weights their total weight."""
        nobs = self._trained.layout.nobs
        return int(nobs) if float(nobs).is_integer() else nobs

    @property
    def df_model(self) -> float:
        """The number of free coefficients besides the intercept."""
        return self._trained.statistics.df_model

    @property
    def df_resid(self) -> float:
        """``nobs`` less the number of free coefficients."""
        return self._trained.statistics.df_resid

    @property
    def converged(self) -> bool:
        """Whether the solver reached the optimum."""
        return self._trained.fit.converged

    @property
    def rsquared(self) -> float:
        """The share of the response's variance that a least-squares fit explains."""
        return self._goodness("R-squared", "rsquared")

    @property
    def concordance(self) -> float:
        """Harrell's concordance index of a Cox model on its training rows."""
        if self._trained.design.kind == "survival" and "Concordance" not in self._trained.goodness:
            raise UnavailableError(
                "Concordance compares all pairs of rows, which is not done across partitions. "
                "audit() estimates it from a random sample, with an interval."
            )
        return self._goodness("Concordance", "concordance")

    def _goodness(self, label: str, member: str) -> float:
        if label not in self._trained.goodness:
            raise UnavailableError(
                f"This {self._trained.fit.family.name} model has no {member}. Use deviance or llf, "
                "or see the summary."
            )
        return self._trained.goodness[label]

    @property
    def baseline_hazard(self) -> pd.DataFrame:
        """Breslow's hazard, cumulative hazard and survival at each event time, where η = 0."""
        return baseline_hazard(self._trained)
