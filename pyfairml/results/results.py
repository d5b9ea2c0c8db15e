"""The one class that every fitting function returns."""

import os
import pickle
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice, check_level
from pyfairml.core.errors import InputError, UnavailableError, announce
from pyfairml.display.document import Summary
from pyfairml.display.plot_kinds import plot_model
from pyfairml.display.summary import summary, tidy
from pyfairml.evaluation.comparators import audit_model
from pyfairml.evaluation.options import AuditOptions
from pyfairml.files import check_output
from pyfairml.fitted import estimates, explanations
from pyfairml.fitted.estimates import level
from pyfairml.fitted.hypotheses import by_output
from pyfairml.fitted.margins import marginal_effects
from pyfairml.fitted.measured import held_out_rows, require_groups
from pyfairml.fitted.model import FittedModel
from pyfairml.fitted.prediction_intervals import Prediction
from pyfairml.fitted.predictions import for_rows, predictions, residuals, rows_to_predict
from pyfairml.fitted.resampled import bootstrapped
from pyfairml.fitted.survival import baseline_hazard, predict_survival
from pyfairml.inference.bootstrap import DEFAULT_REPLICATES
from pyfairml.inference.estimator import Coefficients
from pyfairml.inference.unfairness import unfairness_error
from pyfairml.responses import Survival
from pyfairml.results.audit import Audit
from pyfairml.results.fairness import MeasuredFairness
from pyfairml.results.hypotheses import TermTests, TTest, WaldTest
from pyfairml.results.margins import MarginalEffects
from pyfairml.results.survival import ProportionalHazardsTest
from pyfairml.storage.model import write_model


class Results:
    """A fitted fair model. Fitting functions make it; its members follow statsmodels.

    A member that has no meaning for the model raises an error that says what to use instead.
    """

    def __init__(self, model: FittedModel) -> None:
        self._model = model

    def fit(self) -> Self:
        """Return this object, which is already fitted."""
        return self

    @property
    def notes(self) -> tuple[str, ...]:
        """The warnings and notes on the data and the fit, as shown under the summary."""
        return tuple(note.text for note in (*self._model.notes, *self._model.statistics.notes))

    @property
    def set_aside(self) -> pd.DataFrame:
        """The training rows that were kept from carrying the bound, with the ``reason`` for each.

        They are in levels that predict the response perfectly, or have extreme values. They still
        get predictions.
        """
        return self._model.set_aside()

    def __repr__(self) -> str:
        model = self._model
        fairness = model.fit.fairness
        bound = "" if fairness.bound is None else f" (bound {fairness.bound:g})"
        return (
            f"<Results of {model.estimator.name}({model.design.formula!r}): "
            f"{fairness.definition} = {fairness.value:.4g}{bound}, {self.nobs:,} observations>"
        )

    # Coefficients and fit statistics

    @property
    def params(self) -> Any:
        """The coefficients: the intercept, the sensitive ones, then the predictors.

        A series, or a frame with one column for each class. A dropped column's is NaN.
        """
        return self._model.labelled(self._model.fit.coefficients())

    @property
    def sensitive_params(self) -> Any:
        """The coefficients of the sensitive columns."""
        sensitive = self._model.is_sensitive(self._model.fit.coefficients())
        if not sensitive.any():
            raise UnavailableError(
                f"{self._model.estimator.name} has no coefficients on the sensitive attributes, "
                "which enter only its constraint. See fairness.components."
            )
        return self.params[sensitive]

    @property
    def raw_params(self) -> Any:
        """The same model as coefficients on S and the original X: a scorecard to apply by hand.

        Leave out the columns whose coefficient is NaN. A Cox model has no intercept, so its
        scorecard gives ``linear_predictor`` up to a constant, and the same hazard ratios.
        """
        return self._model.labelled(self._model.fit.raw_coefficients())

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
        details = self._model.fit.settings
        if name not in details:
            has = f"It has {', '.join(details)}." if details else "See fairness."
            raise UnavailableError(f"This {self._model.estimator.name} fit has no {name}. {has}")
        value = details[name]
        return pd.Series(value) if isinstance(value, Mapping) else value

    @property
    def fittedvalues(self) -> Any:
        """The predictions for the training rows, on the scale of the response."""
        self._model.require_sample("fittedvalues", "Use predict(data).")
        return predictions(self._model, "response")

    @property
    def linear_predictor(self) -> Any:
        """η for the training rows, offset included."""
        self._model.require_sample("linear_predictor", "Use predict(data, type='link').")
        return predictions(self._model, "link")

    @property
    def resid(self) -> Any:
        """The deviance residuals, before weighting: y less the fitted value for least squares."""
        return residuals(self._model)

    @property
    def deviance(self) -> float:
        """The deviance: the residual sum of squares for least squares, −2 ``llf`` for Cox."""
        return self._model.statistics.deviance

    @property
    def llf(self) -> float:
        """The log-likelihood, at the estimated dispersion; for Cox, the partial one."""
        return self._model.statistics.llf

    @property
    def aic(self) -> float:
        """−2 ``llf`` + 2k, where k counts the non-zero coefficients and a Gaussian variance."""
        return self._model.statistics.aic

    @property
    def bic(self) -> float:
        """−2 ``llf`` + k log n, where n is the number of events for Cox."""
        return self._model.statistics.bic

    @property
    def sigma(self) -> float:
        """√(``deviance`` / ``df_resid``)."""
        return self._model.statistics.sigma

    @property
    def scale(self) -> float:
        """The dispersion: Pearson's χ² over ``df_resid``, or 1 if the family fixes it."""
        return self._model.statistics.scale

    @property
    def nobs(self) -> float:
        """The number of rows used, or under frequency weights their total weight."""
        nobs = self._model.layout.nobs
        return int(nobs) if float(nobs).is_integer() else nobs

    @property
    def df_model(self) -> float:
        """The number of free coefficients besides the intercept."""
        return self._model.statistics.df_model

    @property
    def df_resid(self) -> float:
        """``nobs`` less the number of free coefficients."""
        return self._model.statistics.df_resid

    @property
    def converged(self) -> bool:
        """Whether the solver reached the optimum."""
        return self._model.fit.converged

    @property
    def rsquared(self) -> float:
        """The share of the response's variance that a least-squares fit explains."""
        return self._goodness("R-squared", "rsquared")

    @property
    def concordance(self) -> float:
        """Harrell's concordance index of a Cox model on its training rows."""
        model = self._model
        if isinstance(model.design.response, Survival) and "Concordance" not in model.goodness:
            raise UnavailableError(
                "Concordance compares all pairs of rows, which is not done across partitions. "
                "audit() estimates it from a random sample, with an interval."
            )
        return self._goodness("Concordance", "concordance")

    def _goodness(self, label: str, member: str) -> float:
        if label not in self._model.goodness:
            raise UnavailableError(
                f"This {self._model.fit.family.name} model has no {member}. Use deviance or llf, "
                "or see the summary."
            )
        return self._model.goodness[label]

    @property
    def baseline_hazard(self) -> pd.DataFrame:
        """The hazard, cumulative hazard and survival where η = 0, by stratum and event time."""
        return baseline_hazard(self._model)

    # Unfairness

    @property
    def fairness(self) -> MeasuredFairness:
        """The unfairness on the training rows, with its bound and its components."""
        model = self._model
        return MeasuredFairness.of(model.fit.fairness, partial(FittedModel.unfairness_error, model))

    def unfairness(
        self, data: Any, *, weights: Any = None, offset: Any = None, exposure: Any = None
    ) -> MeasuredFairness:
        """The unfairness on other rows, which must hold the response and the sensitive attributes.

        The bound holds on the training rows alone, so this value may exceed it. ``weights``,
        ``offset`` and ``exposure`` are needed only if the model has them and ``data`` does not.
        """
        model, roles = self._model, {"weights": weights, "offset": offset, "exposure": exposure}
        sample = held_out_rows(model.design, data, **roles)
        if sample is None:
            raise InputError("unfairness needs other rows. For the training rows, see fairness.")
        require_groups(sample.rows)
        found = model.estimator.unfairness(model.fit, sample.rows)
        announce(found.notes)
        error = partial(unfairness_error, model.estimator, model.fit, sample.rows, True)
        return MeasuredFairness.of(found, error)

    # Errors, intervals and tests. Nothing is computed until one of them is asked for.

    def _like_params(self, column: str, raw: bool = False) -> Any:
        model = self._model
        at, table = model.fit.coefficients().at, estimates.coefficient_frame(model, 0.05, raw)
        return model.labelled(Coefficients(at, table[column].to_numpy().reshape(-1, len(at)).T))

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
        """Where the errors come from, such as ``"HC3"``, ``"jackknife"`` or ``"bootstrap"``."""
        return self._model.uncertainty.method

    @property
    def use_t(self) -> bool:
        """Whether tests refer to Student's t and to F, not to the normal and χ²."""
        return bool(np.isfinite(self._model.uncertainty.df))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The limits of each coefficient's interval of level 1 − alpha, in columns 0 and 1.

        With several classes or responses the rows are indexed by class and term, and the columns
        are ``lower`` and ``upper``, as in statsmodels' MNLogit.
        """
        table = estimates.coefficient_frame(self._model, estimates.level(self._model, alpha))
        limits = estimates.indexed(table)[["conf_low", "conf_high"]]
        return limits.set_axis([0, 1] if limits.index.nlevels == 1 else ["lower", "upper"], axis=1)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of ``params``, labelled on both sides as the rows of ``conf_int`` are."""
        model, order = self._model, by_output(self._model)
        labels = estimates.indexed(estimates.coefficient_frame(model, None)).index
        return pd.DataFrame(model.uncertainty.cov[np.ix_(order, order)], labels, labels)

    def ratios(self, alpha: float = 0.05, *, raw: bool = False) -> pd.DataFrame:
        """Odds, rate or hazard ratios, with ``conf_low``, ``conf_high`` and ``p_value``.

        Each class of a multinomial model is set against the first. With ``raw``, they are the
        ratios of ``raw_params``.
        """
        table = estimates.ratio_frame(self._model, estimates.level(self._model, alpha), raw)
        table = estimates.indexed(table)[["estimate", "conf_low", "conf_high", "p_value"]]
        return table.rename(columns={"estimate": f"{estimates.ratio_name(self._model)}_ratio"})

    def t_test(self, r_matrix: Any) -> TTest:
        """Test each equation of a linear hypothesis on its own.

        Args:
            r_matrix: Text such as ``"x1 = x2, race[T.b] = 0"``; a matrix R, with the columns of
                ``cov_params()``, for Rb = 0; or a pair (R, q) for Rb = q. With several classes,
                ``"b:x1"`` is the coefficient of x1 in class b.
        """
        return TTest(self._model, r_matrix)

    def wald_test(
        self, r_matrix: Any, *, use_f: bool | None = None, scalar: bool = True
    ) -> WaldTest:
        """Test all the equations of a hypothesis, written as for ``t_test``, together.

        The statistic is F if ``use_f``, which defaults to ``use_t``, and else χ². It is always a
        scalar: ``scalar`` is accepted for code written for statsmodels.
        """
        return WaldTest.of(self._model, r_matrix, use_f)

    def f_test(self, r_matrix: Any) -> WaldTest:
        """``wald_test`` with an F statistic."""
        return WaldTest.of(self._model, r_matrix, True)

    def wald_test_terms(self, skip_single: bool = False, *, scalar: bool = True) -> TermTests:
        """Test that each term's coefficients are all 0, and that all sensitive ones are.

        ``skip_single`` leaves out terms that have one column.
        """
        return TermTests(self._model, skip_single)

    def test_proportional_hazards(
        self, transform: Literal["km", "identity", "log"] = "km"
    ) -> ProportionalHazardsTest:
        """Test each term of a Cox model, and all of them, for a trend in time, as R's cox.zph does.

        ``transform`` is the function of time along which a trend is sought.
        """
        return ProportionalHazardsTest(self._model, transform)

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
        return Prediction(self._model, rows_to_predict(self._model, data, offset, exposure), link)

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
        found = marginal_effects(self._model, data, at, method, atexog, dummy)
        return MarginalEffects(self._model, found)

    def bootstrap(
        self,
        n: int = DEFAULT_REPLICATES,
        random_state: Any = 0,
        n_jobs: int | None = None,
        groups: Any = None,
        *,
        data: Any = None,
        weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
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
            weights: The weights of ``data``, if the fit was given them as an array.
            offset: Likewise.
            exposure: Likewise.
        """
        roles = {"weights": weights, "offset": offset, "exposure": exposure}
        return type(self)(bootstrapped(self._model, n, random_state, n_jobs, groups, data, **roles))

    # Predictions

    def predict(
        self,
        data: Any = None,
        type: Literal["response", "link", "class", "terms"] = "response",
        *,
        offset: Any = None,
        exposure: Any = None,
    ) -> Any:
        """Predict for each row of ``data``, keeping its index. An incomplete row gets NaN.

        For a Dask frame or a folder of Parquet files, the result is a lazy Dask series or frame.

        Args:
            data: A table or the path of a file. By default, the training rows.
            type: ``"response"`` gives the mean, the event's probability, a frame of class
                probabilities, or Cox's hazard ratio exp(η). ``"link"`` gives η, and ``"class"``
                the label that ``threshold`` gives, or the most probable one. ``"terms"`` gives
                each term's contribution to η, as in R: a row's terms add up to η less the offset
                and ``attrs["constant"]``, and are 0 at the training means.
            offset: The new rows' offset, if the model has one and ``data`` lacks its column.
            exposure: The same for the exposure.
        """
        if check_choice("type", type, ("response", "link", "class", "terms")) == "terms":
            return for_rows(self._model, explanations.terms, data, offset, exposure)
        return predictions(self._model, type, data, offset, exposure)

    @property
    def threshold(self) -> float:
        """The probability above which ``predict(type="class")`` selects a row."""
        if len(self._model.design.response.classes) != 2:
            raise UnavailableError("Only a model of two classes has a threshold.")
        return (self._model.fit.decision_rule() or (0.5,))[0]

    def reasons(
        self,
        data: Any = None,
        top: int = 4,
        *,
        positive: Any = None,
        lowered: bool = True,
        offset: Any = None,
        exposure: Any = None,
    ) -> Any:
        """The variables that most lowered each row's score, in the columns ``reason_1`` and on.

        A variable lowers a score if the score would be higher with that variable at its training
        mean. Variables that interact are one reason. Where fewer than ``top`` lowered the score,
        the last columns are missing. ``attrs["meaning"]`` says which score is meant.

        Args:
            data: A table or the path of a file. By default, the training rows.
            top: The most reasons to give for a row.
            positive: The class whose probability is the score. By default it is the one that the
                model selects, or else the event. For ``default ~ ...``, the reasons for a denial
                are those of ``positive=0``.
            lowered: With ``False``, the variables that most raised it: for a price or a hazard.
            offset: As in ``predict``.
            exposure: As in ``predict``.
        """
        explain = explanations.Reasons.of(self._model, top, positive, lowered)
        return for_rows(self._model, explain, data, offset, exposure)

    def predict_survival(
        self, data: Any = None, times: Any = None, *, offset: Any = None, alpha: float | None = None
    ) -> Any:
        """A Cox model's probability of surviving past each time, or NaN past the end of follow-up.

        The frame has the rows of ``data``, and one column for each of ``times``, which by default
        are the training event times. With ``alpha``, those columns stand under ``"estimate"``, and
        the limits of level 1 − alpha under ``"conf_low"`` and ``"conf_high"``.
        """
        return predict_survival(self._model, data, times, offset, alpha)

    # Tables and plots

    def summary(self, alpha: float = 0.05, *, raw: bool = False, inference: bool = True) -> Summary:
        """The fit, the bound and the coefficients. A kernel fit shows average marginal effects.

        Print it, or use ``as_text``, ``as_html``, ``as_latex``, ``as_markdown`` or ``as_csv``.

        Args:
            alpha: The intervals have level 1 − alpha.
            raw: Whether to show ``raw_params`` in place of ``params``.
            inference: With ``False``, no errors are computed, and so no bootstrap is run.
        """
        return summary(self._model, check_level("alpha", alpha) if inference else None, raw)

    def tidy(
        self, alpha: float = 0.05, *, raw: bool = False, inference: bool = True
    ) -> pd.DataFrame:
        """The summary's estimates, one to a row. The arguments are those of ``summary``.

        The columns are ``term``, ``role``, ``estimate``, ``std_error``, ``statistic``, ``p_value``,
        ``conf_low`` and ``conf_high``, after ``class`` or ``response`` where there are several.
        """
        return tidy(self._model, level(self._model, alpha) if inference else None, raw)

    def plot(self, kind: str = "diagnostics", *, ax: Any = None, **options: Any) -> Any:
        """Draw the model, and return the matplotlib figure.

        Args:
            kind: ``"diagnostics"`` draws every panel that suits the response, then ``"groups"``,
                the predictions by sensitive group. Single panels are ``"residuals"`` and ``"qq"``;
                ``"fitted"`` for numbers, counts and times; ``"confusion"``, ``"roc"`` and
                ``"calibration"`` for classes; ``"martingale"``, ``"cox-snell"``, ``"survival"`` and
                ``"schoenfeld"`` for Cox.
                ``"partial-dependence"`` draws the prediction against each of ``variables``.
                ``"coefficients"`` draws the estimates with their intervals; it takes
                ``estimates``, ``terms`` and ``alpha`` as ``compare`` does.
            ax: The axes to draw on: one for each panel.
            **options: ``data`` draws other rows than the training rows, with their ``weights``,
                ``offset`` and ``exposure`` if these are not columns. ``by`` chooses the sensitive
                attributes of ``"groups"`` and ``"survival"``. ``"schoenfeld"`` takes ``terms`` and
                the ``transform`` of ``test_proportional_hazards``.
        """
        return plot_model(self._model, kind, ax, options)

    # Review

    def audit(self, data: Any = None, **options: Any) -> Audit:
        """Measure predictions, errors and calibration in each group, and the gaps between groups.

        Beside the model stand the same one with no bound and the one that merely omits the
        sensitive attributes, both fitted to the training rows. A loaded model has them only
        if ``data`` holds those rows.

        Args:
            data: A table or the path of a file. By default, the training rows. If it lacks the
                response, only the predictions are audited.
            **options: The keywords of ``pyfairml.audit`` from ``by`` to ``random_state``, less
                ``response``. By default ``by`` is the sensitive attributes as they were declared,
                and the decision rule is the model's own. ``outside`` sets other predictions beside
                the model's. ``weights``, ``offset`` and ``exposure`` are as in ``unfairness``.
        """
        return Audit._of(audit_model(self._model, data, AuditOptions.of("audit", options)).findings)

    def report(
        self,
        path: str | os.PathLike[str],
        data: Any = None,
        *,
        title: str | None = None,
        **options: Any,
    ) -> None:
        """Write a report for a reviewer: the model, its audit, what the bound costs, and the call.

        It states measurements, and makes no finding on fairness or lawfulness.

        Args:
            path: A ``.html`` file, which needs no other file and no network; or a ``.tex`` or
                ``.md`` file, whose figures go in a folder beside it, such as ``report_files``.
            data: The rows to audit and to measure on: a table, or the path of a file. By default,
                the training rows. Without it, a loaded model's report says which parts need it.
            title: The heading.
            **options: Any of the keywords of ``audit``, such as ``by`` and ``threshold``.

        Raises:
            InputError: The path cannot be written, or the data or an option cannot be used.
        """
        from pyfairml.display.report import write_report

        announce(write_report(self._model, path, data, title, options))

    # Saving

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, such as ``"model.pfm"``, for ``pyfairml.load``.

        The covariance and the summary's figures are computed first. The file holds no code and no
        training rows, except those that a kernel needs, of which a warning tells. Of your own
        functions it keeps only the names. It is written whole or not at all.

        Raises:
            InputError: The path cannot be written, or the model's kernel is a function.
        """
        check_output(path)
        announce(write_model(self._model, path, sys.modules["pyfairml"].__version__))

    def __getstate__(self) -> dict[str, Any] | bytes:
        """Lambdas and local functions cannot be pickled by name, so they are pickled whole."""
        try:
            pickle.dumps((self._model.estimator, self._model.design.helpers))
        except (pickle.PicklingError, AttributeError, TypeError):
            import cloudpickle

            return cloudpickle.dumps(vars(self))
        return vars(self)

    def __setstate__(self, state: dict[str, Any] | bytes) -> None:
        vars(self).update(pickle.loads(state) if isinstance(state, bytes) else state)
