"""What the estimators share: ``fit``, ``predict`` and ``score`` over a ``Results``."""

from collections.abc import Callable
from contextlib import suppress
from inspect import Parameter, Signature
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from pyfairml.api.common import MODELS, fit_model
from pyfairml.api.scope import in_empty_scope
from pyfairml.core.errors import InputError, listing
from pyfairml.core.types import Array
from pyfairml.design.formula import mentions, quote
from pyfairml.families import find_family
from pyfairml.fitted import predictions
from pyfairml.responses import Numeric
from pyfairml.sklearn.inputs import (
    Columns,
    feature_columns,
    require_length,
    require_one_order,
    sensitive_columns,
    sensitive_terms,
)

_REQUESTED = {"sensitive_features": True}
# The keywords that describe the rows, which an estimator gets from ``fit`` or not at all.
_OF_ROWS = {"formula", "data", "weights", "offset", "exposure", "id", "groups", "missing", "ties"}
_INSTEAD_OF_R = ("lambda_r", "max_abs_cov", "min_ratio", "mu")


class FairEstimator(BaseEstimator):
    """``class Name(FairRegressor, model="nclm")`` makes an estimator of any registered model."""

    # Under metadata routing, the attributes arrive with no call of set_fit_request.
    __metadata_request__fit = __metadata_request__predict = __metadata_request__score = _REQUESTED

    _model: ClassVar[str]
    __init__: Callable[..., None]
    sensitive: Any
    r: float | None

    def __init_subclass__(cls, model: str | None = None, **defaults: Any) -> None:
        """Give a class its model's keywords as parameters, with any other ``defaults``."""
        super().__init_subclass__()
        if model is None:
            return
        own = {n: p.default for n, p in MODELS[model].signature.parameters.items()}
        defaults = own | {"sensitive": None, "r": 0.05} | defaults
        kind, names = Parameter.KEYWORD_ONLY, [name for name in own if name not in _OF_ROWS]
        keywords = [Parameter(name, kind, default=defaults[name]) for name in names]
        signature = Signature([Parameter("self", Parameter.POSITIONAL_ONLY), *keywords])

        def __init__(self: object, /, **given: Any) -> None:
            call = signature.bind(self, **given)
            call.apply_defaults()
            vars(self).update(call.kwargs)

        __init__.__signature__ = signature  # type: ignore[attr-defined]
        cls.__init__, cls._model = __init__, model  # type: ignore[misc]

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> Self:
        """Fit the model. Rows are matched by position, and none may have a missing value.

        Args:
            X: An array, or a data frame whose text and categorical columns are encoded for you.
            y: The response.
            sample_weight: Whole weights give the predictions of repeated rows.
            sensitive_features: The sensitive attributes that are not in X: one column or several.
        """
        self.__dict__.pop("results_", None)  # a failed fit must not leave the last one in place
        if y is None:
            name = type(self).__name__
            raise InputError(f"{name} requires y to be passed, but the target y is None.")
        given = {"y": y, "sample_weight": sample_weight, "sensitive_features": sensitive_features}
        require_one_order(X=X, **given)
        table, terms = feature_columns(self, X, reset=True), []
        if self.sensitive is not None:
            is_named = hasattr(self, "feature_names_in_")
            terms = sensitive_terms(self.sensitive, list(table), is_named)
        if (n_rows := len(next(iter(table.values())))) < 2:
            raise InputError(f"X has {n_rows} sample(s), which is too few to fit to.")
        beside = self._beside(table, terms, sensitive_features)
        if set(table) <= {*terms, *mentions(terms).names}:
            raise InputError(
                f"X has {len(table)} feature(s), and every one is sensitive. Add a predictor."
            )
        weights = None if sample_weight is None else _weights(sample_weight, n_rows)
        table, self._beside_names = table | beside, tuple(beside)
        responses = _named(self._responses(y, table, weights), y, table)
        self.results_ = in_empty_scope(
            fit_model,
            formula=f"{' + '.join(map(quote, responses))} ~ .",
            data=table | responses,
            sensitive=[*terms, *(name for name in beside if name not in mentions(terms).names)],
            **({} if weights is None else {"weights": weights}),
            **self._arguments(),
        )
        return self

    def _beside(self, table: Columns, terms: list[str], given: Any) -> Columns:
        if given is None and not terms:
            raise InputError(
                f"{type(self).__name__} needs the sensitive attributes. Name columns of X, as in "
                "sensitive=['sex'], or pass sensitive_features= to fit."
            )
        beside = {} if given is None else sensitive_columns(given, table)
        if twice := [name for name in beside if name in table]:
            raise InputError(
                f"{listing(twice)} is in both X and sensitive_features. Drop it from X, or name it "
                "in sensitive= and pass no sensitive_features (with metadata routing, set this "
                "estimator's requests for them to False)."
            )
        return beside

    def _responses(self, y: Any, table: Columns, weights: Array | None) -> list[Any]:
        raise NotImplementedError

    def _arguments(self) -> dict[str, Any]:
        arguments = {"model": self._model, **self.get_params(deep=False)}
        del arguments["sensitive"]
        if "missing" in MODELS[self._model].signature.parameters:
            arguments["missing"] = "raise"
        if any(arguments.get(name) is not None for name in _INSTEAD_OF_R):
            arguments["r"] = None
        if not isinstance(seed := arguments.get("random_state", 0), Integral):
            arguments["random_state"] = check_random_state(seed).randint(2**31 - 1)
        return arguments

    def _predict(self, X: Any, sensitive_features: Any, scale: str) -> Array:
        check_is_fitted(self)
        require_one_order(X=X, sensitive_features=sensitive_features)
        model, table = self.results_._model, feature_columns(self, X, reset=False)
        if self._beside_names and model.fit.needs_sensitive:
            if sensitive_features is None:
                raise InputError(
                    f"{type(self).__name__} was fitted with sensitive_features, and needs them to "
                    "predict too. Named scorers and cross_val_predict cannot pass them on: for "
                    "those, put the attributes in X and name them in sensitive=."
                )
            table |= sensitive_columns(sensitive_features, table, self._beside_names)
        sample = predictions.rows_to_predict(model, table)
        if sample.missing_counts:
            raise InputError(
                f"The input has missing values (NaN) in {listing(sample.missing_counts)}. Impute "
                "them first, or use results_.predict, which gives NaN for those rows."
            )
        return predictions.predict(model, sample, scale).to_numpy(copy=True)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """R², or the share of rows classified rightly. Either favours a looser bound."""
        beside = {"sensitive_features": sensitive_features}
        require_one_order(X=X, y=y, sample_weight=sample_weight, **beside)
        measure = accuracy_score if is_classifier(self) else r2_score
        return float(measure(y, self.predict(X, **beside), sample_weight=sample_weight))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "results_")  # the name lambda_ looks like a fitted attribute's


class FairRegressor(RegressorMixin, FairEstimator):
    """An estimator of a numeric response."""

    _is_multi_output: ClassVar[bool] = False
    score = FairEstimator.score

    def _response(self) -> Any:
        return find_family(getattr(self, "family", "gaussian")).response

    def _responses(self, y: Any, table: Columns, weights: Array | None) -> list[Any]:
        if not isinstance(self._response(), Numeric):
            raise InputError(
                f"{type(self).__name__} needs a family of numbers, such as 'gaussian' or 'gamma'. "
                "For classes use a classifier, and for survival times pyfairml.fgrrm or zglm."
            )
        values = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        if not self._is_multi_output:
            values = column_or_1d(values, warn=True)
        require_length("y", values, table)
        self._row_shape = values.shape[1:]
        return list(values.reshape(len(values), -1).T)

    def predict(self, X: Any, *, sensitive_features: Any = None) -> Array:
        """The mean response. ``sensitive_features`` is ignored by a model that does not use it."""
        check_is_fitted(self)
        # The link is not clipped when a response happens to hold only 0 and 1.
        scale = "link" if self.results_._model.fit.family.link == "identity" else "response"
        return self._predict(X, sensitive_features, scale).reshape(-1, *self._row_shape)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        with suppress(InputError, AttributeError):  # a wrong family is for fit to refuse
            tags.target_tags.positive_only = self._response().support.low >= 0
        tags.target_tags.multi_output = self._is_multi_output
        tags.regressor_tags.poor_score = self.r != 1  # a bound may cost any amount of accuracy
        return tags


class FairClassifier(ClassifierMixin, FairEstimator):
    """An estimator of classes."""

    __metadata_request__predict_proba = __metadata_request__predict_log_proba = _REQUESTED
    __metadata_request__decision_function = _REQUESTED

    _is_binary: ClassVar[bool] = False
    score = FairEstimator.score

    def _responses(self, y: Any, table: Columns, weights: Array | None) -> list[Any]:
        labels = column_or_1d(y, warn=True)
        labels = check_array(labels, ensure_2d=False, dtype=None, input_name="y")
        require_length("y", labels, table)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels if weights is None else labels[weights > 0])
        if len(self.classes_) < 2:
            raise InputError(f"y has one class, {listing(self.classes_)}. It needs two or more.")
        if len(self.classes_) > 2 and self._is_binary:
            raise InputError(
                f"Only binary classification is supported. y has {len(self.classes_)} classes: "
                "use FairRidgeClassifier or FacilClassifier."
            )
        return [pd.Categorical(labels, categories=np.unique(labels))]

    def decision_function(self, X: Any, *, sensitive_features: Any = None) -> Array:
        """A score for each class; of two, one that is positive where the second is predicted."""
        scores = self._predict(X, sensitive_features, "link")
        if scores.ndim == 2:
            return scores
        fit = self.results_._model.fit
        threshold, positive = fit.decision_rule() or (0.5, 1)
        if fit.family.link == "identity":
            return scores - threshold
        if fit.family.link != "logit":
            scores = logit(fit.family.inverse_link(scores[:, None])[:, 0].clip(1e-300, 1 - 1e-16))
        return scores - logit(threshold) * (1 if positive else -1)

    def predict(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """The most probable class, or that which the model's own threshold gives."""
        return self._predict(X, sensitive_features, "class").astype(self.classes_.dtype)

    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> Array:
        """The probability of each of ``classes_``."""
        found = self._predict(X, sensitive_features, "response")
        return np.column_stack([1 - found, found]) if found.ndim == 1 else found

    def predict_log_proba(self, X: Any, *, sensitive_features: Any = None) -> Array:
        """The logarithm of ``predict_proba``."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, sensitive_features=sensitive_features))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = not self._is_binary
        tags.classifier_tags.poor_score = self.r != 1  # a bound may cost any amount of accuracy
        return tags


def _weights(given: Any, n_rows: int) -> Array:
    given = np.full(n_rows, given) if np.isscalar(given) else given
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight must have shape ({n_rows},), not {weights.shape}.")
    if (weights < 0).any() or not weights.any():
        raise InputError("No sample_weight may be negative, and the weights cannot all be zero.")
    return weights


def _named(responses: list[Any], y: Any, taken: Columns) -> Columns:
    """The responses under their own names where they have any, so that summaries read well."""
    own = list(getattr(y, "columns", [getattr(y, "name", None)]))
    named: Columns = {}
    for j, values in enumerate(responses):
        name = own[j] if len(own) == len(responses) else None
        if not isinstance(name, str) or not name.strip() or "`" in name:
            name = "y" if len(responses) == 1 else f"y{j}"
        while name in taken or name in named:
            name += "_"
        named[name] = values
    return named
