"""``facil`` and ``gaussian_eo`` as estimators."""

from numbers import Integral
from typing import Any

from sklearn.utils import Tags, check_random_state

from pyfairml.sklearn.base import FairClassifier, FairEstimator, FairRegressor


class _Facil(FairEstimator):
    _model, _instead_of_r = "facil", "mu"

    def __init__(
        self,
        *,
        sensitive: Any = None,
        r: float | None = 0.05,
        mu: float | None = None,
        definition: str = "eo",
        normalised: bool | str = False,
        kernel: Any = "rbf",
        length_scale: Any = None,
        sensitive_kernel: Any = "linear",
        sensitive_length_scale: Any = None,
        eps: float = 1e-3,
        lambda_: float | None = None,
        landmarks: Any = None,
        gp: bool = False,
        aware: bool = False,
        random_state: Any = 0,
        weight_type: str = "sampling",
    ) -> None:
        self.sensitive = sensitive
        self.r = r
        self.mu = mu
        self.definition = definition
        self.normalised = normalised
        self.kernel = kernel
        self.length_scale = length_scale
        self.sensitive_kernel = sensitive_kernel
        self.sensitive_length_scale = sensitive_length_scale
        self.eps = eps
        self.lambda_ = lambda_
        self.landmarks = landmarks
        self.gp = gp
        self.aware = aware
        self.random_state = random_state
        self.weight_type = weight_type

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

    The bound applies to ``decision_function``. The probabilities are those scores clipped to
    [0, 1], so some are exactly 0 or 1.
    """

    _boundary = 0.5


class GaussianEORegressor(FairRegressor):
    """The Gaussian equalised-odds predictor. Prediction needs the sensitive attributes.

    ``sensitive`` is as in ``FairRidgeRegressor``, and the rest as in ``pyfairml.gaussian_eo``.
    """

    _model = "gaussian_eo"

    def __init__(
        self, *, sensitive: Any = None, r: float = 0.0, weight_type: str = "sampling"
    ) -> None:
        self.sensitive = sensitive
        self.r = r
        self.weight_type = weight_type
