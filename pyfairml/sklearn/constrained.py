"""``nclm``, ``zlm`` and ``zlrm`` as estimators."""

from typing import Any

from sklearn.utils import Tags

from pyfairml.sklearn.base import FairClassifier, FairEstimator, FairRegressor


class NclmRegressor(FairRegressor):
    """Komiyama's fair linear regression. Prediction needs the sensitive attributes.

    ``sensitive`` is as in ``FairRidgeRegressor``, and the rest as in ``pyfairml.nclm``.
    """

    _model = "nclm"

    def __init__(
        self,
        *,
        sensitive: Any = None,
        r: float | None = 0.05,
        lambda_: float = 0.0,
        covfun: Any = None,
        weight_type: str = "sampling",
    ) -> None:
        self.sensitive = sensitive
        self.r = r
        self.lambda_ = lambda_
        self.covfun = covfun
        self.weight_type = weight_type


class _Zafar(FairEstimator):
    _instead_of_r = "max_abs_cov"

    def __init__(
        self,
        *,
        sensitive: Any = None,
        r: float | None = 0.05,
        max_abs_cov: float | None = None,
        weight_type: str = "sampling",
    ) -> None:
        self.sensitive = sensitive
        self.r = r
        self.max_abs_cov = max_abs_cov
        self.weight_type = weight_type


class ZafarRegressor(FairRegressor, _Zafar):
    """Zafar's fair linear regression. Prediction does not use the sensitive attributes.

    ``sensitive`` is as in ``FairRidgeRegressor``, and the rest as in ``pyfairml.zlm``.
    ``max_abs_cov`` overrides ``r``.
    """

    _model = "zlm"


class ZafarClassifier(FairClassifier, _Zafar):
    """Zafar's fair logistic regression of two classes, with ``ZafarRegressor``'s parameters."""

    _model = "zlrm"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
