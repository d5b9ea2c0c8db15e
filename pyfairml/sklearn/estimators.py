"""One estimator for each model and kind of response. Its fields are the model's keywords."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from sklearn.utils import Tags, check_random_state

from pyfairml.sklearn.base import FairClassifier, FairEstimator, FairRegressor


@dataclass(kw_only=True, repr=False, eq=False)
class _Ridge(FairEstimator):
    _model, _instead_of_r = "fgrrm", "lambda_r"

    definition: Any = "sp-komiyama"
    lambda_: float = 0.0
    lambda_r: float | None = None
    engine: str = "auto"
    outliers: str = "set-aside"


@dataclass(kw_only=True, repr=False, eq=False)
class FairRidgeRegressor(FairRegressor, _Ridge):
    """Fair ridge regression of a measurement or a count. Prediction needs the attributes.

    The other parameters are those of ``pyfairml.fgrrm``.

    Args:
        sensitive: The names or positions of the sensitive columns of X, or terms such as
            ``"C(race)"``. Leave it out to pass ``sensitive_features`` to each method instead.
        r: The most unfairness allowed, from 0 (none) to 1 (no bound).
        family: Any family of numbers, such as ``"poisson"``, ``"gamma"`` or one of statsmodels.
        lambda_r: A fixed penalty, which overrides ``r``.

    Attributes:
        results_: The fitted ``Results``, with the coefficients, the summary and the audit.
    """

    family: Any = "gaussian"


@dataclass(kw_only=True, repr=False, eq=False)
class FairRidgeClassifier(FairClassifier, _Ridge):
    """Fair ridge regression of classes. Prediction needs the attributes.

    The parameters are as in ``FairRidgeRegressor``. Unless ``family`` is given, it is binomial
    for two classes and multinomial for more.
    """

    family: Any = None

    def _arguments(self) -> dict[str, Any]:
        usual = "binomial" if len(self.classes_) == 2 else "multinomial"
        return {**super()._arguments(), "family": self.family or usual}


@dataclass(kw_only=True, repr=False, eq=False)
class NclmRegressor(FairRegressor):
    """Komiyama's fair linear regression. Prediction needs the sensitive attributes.

    ``sensitive`` is as in ``FairRidgeRegressor``, and the rest as in ``pyfairml.nclm``.
    """

    _model = "nclm"

    lambda_: float = 0.0
    covfun: Any = None
    outliers: str = "set-aside"


@dataclass(kw_only=True, repr=False, eq=False)
class _Zafar(FairEstimator):
    _instead_of_r = "max_abs_cov"

    family: Any = None
    max_abs_cov: float | None = None
    lambda_: float = 0.0
    outliers: str = "set-aside"

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments()
        family = arguments.pop("family")
        return arguments if family is None else arguments | {"model": "zglm", "family": family}


class ZafarRegressor(FairRegressor, _Zafar):
    """Zafar's fair regression of numbers. Prediction does not use the sensitive attributes.

    ``sensitive`` is as in ``FairRidgeRegressor``. The rest is as in ``pyfairml.zlm``, or given a
    ``family``, as in ``pyfairml.zglm``. ``max_abs_cov`` overrides ``r``.
    """

    _model = "zlm"


class ZafarClassifier(FairClassifier, _Zafar):
    """Zafar's fair regression of two classes: ``zlrm``, or given a ``family``, ``zglm``."""

    _model, _is_binary = "zlrm", True


@dataclass(kw_only=True, repr=False, eq=False)
class RateLogitClassifier(FairClassifier):
    """Logistic regression whose decisions, as ``predict`` gives them, meet a bound on their gaps.

    Prediction uses the sensitive attributes only if ``aware``. They must be groups: for an age,
    write ``sensitive="I(age > 40)"``. The other parameters are those of ``pyfairml.rate_logit``.
    ``min_ratio`` overrides ``r``.
    """

    _model, _instead_of_r, _is_binary = "rate_logit", "min_ratio", True

    definition: str | None = None
    min_ratio: float | None = None
    threshold: float | None = None
    rate: float | None = None
    positive: Any = None
    aware: bool = False
    lambda_: float = 0.0


@dataclass(kw_only=True, repr=False, eq=False)
class _Facil(FairEstimator):
    _model, _instead_of_r = "facil", "mu"

    mu: float | None = None
    definition: str = "eo"
    normalised: bool | str = False
    kernel: Any = "rbf"
    length_scale: Any = None
    sensitive_kernel: Any = "linear"
    sensitive_length_scale: Any = None
    eps: float = 1e-3
    lambda_: float | None = None
    landmarks: Any = None
    gp: bool = False
    aware: bool = False
    random_state: Any = 0
    outliers: str = "set-aside"

    def _arguments(self) -> dict[str, Any]:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        return {**super()._arguments(), "random_state": seed}


class FacilRegressor(FairRegressor, _Facil):
    """Fair kernel regression of one response or several.

    Prediction uses the sensitive attributes only if ``aware``. ``sensitive`` is as in
    ``FairRidgeRegressor``, and the rest as in ``pyfairml.facil``. ``mu`` overrides ``r``.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class FacilClassifier(FairClassifier, _Facil):
    """Fair kernel least squares on class indicators, with ``FacilRegressor``'s parameters.

    The bound applies to ``decision_function``.
    """


@dataclass(kw_only=True, repr=False, eq=False)
class GaussianEORegressor(FairRegressor):
    """The Gaussian equalised-odds predictor. Prediction needs the sensitive attributes.

    ``sensitive`` is as in ``FairRidgeRegressor``, and the rest as in ``pyfairml.gaussian_eo``.
    """

    _model = "gaussian_eo"

    r: float = 0.0
    outliers: str = "set-aside"
