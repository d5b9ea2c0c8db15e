"""``frrm`` and ``fgrrm`` as estimators."""

from typing import Any

from sklearn.utils import Tags

from pyfairml.core.arguments import check_choice
from pyfairml.sklearn.base import FairClassifier, FairRegressor


class FairRidgeRegressor(FairRegressor):
    """Fair ridge regression of a measurement or a count. Prediction needs the attributes.

    The other parameters are those of ``pyfairml.fgrrm``.

    Args:
        sensitive: The names or positions of the sensitive columns of X, or terms such as
            ``"C(race)"``. Leave it out to pass ``sensitive_features`` to each method instead.
        r: The most unfairness allowed, from 0 (none) to 1 (no bound).
        family: ``"gaussian"`` or ``"poisson"``.
        lambda_r: A fixed penalty, which overrides ``r``.

    Attributes:
        results_: The fitted ``Results``, with the coefficients, the summary and the audit.
    """

    _model, _instead_of_r = "fgrrm", "lambda_r"

    def __init__(
        self,
        *,
        sensitive: Any = None,
        r: float | None = 0.05,
        family: str = "gaussian",
        definition: Any = "sp-komiyama",
        lambda_: float = 0.0,
        lambda_r: float | None = None,
        engine: str = "auto",
        weight_type: str = "sampling",
    ) -> None:
        self.sensitive = sensitive
        self.r = r
        self.family = family
        self.definition = definition
        self.lambda_ = lambda_
        self.lambda_r = lambda_r
        self.engine = engine
        self.weight_type = weight_type

    def _arguments(self) -> dict[str, Any]:
        check_choice("family", self.family, ("gaussian", "poisson"))
        return super()._arguments()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = isinstance(self.family, str) and self.family == "poisson"
        return tags


class FairRidgeClassifier(FairClassifier):
    """Fair logistic ridge regression, binomial or multinomial. Prediction needs the attributes.

    The parameters are as in ``FairRidgeRegressor``.
    """

    _model, _instead_of_r = "fgrrm", "lambda_r"

    def __init__(
        self,
        *,
        sensitive: Any = None,
        r: float | None = 0.05,
        definition: Any = "sp-komiyama",
        lambda_: float = 0.0,
        lambda_r: float | None = None,
        engine: str = "auto",
        weight_type: str = "sampling",
    ) -> None:
        self.sensitive = sensitive
        self.r = r
        self.definition = definition
        self.lambda_ = lambda_
        self.lambda_r = lambda_r
        self.engine = engine
        self.weight_type = weight_type

    def _arguments(self) -> dict[str, Any]:
        family = "binomial" if len(self.classes_) == 2 else "multinomial"
        return {**super()._arguments(), "family": family}
