"""The models as scikit-learn estimators, whose parameters are their models' keywords.

The sensitive attributes are columns of X that ``sensitive=`` names, or they are passed beside X
as ``sensitive_features=``, as in fairlearn. A fitted estimator's ``results_`` is its ``Results``.
"""

from typing import Any

from pyfairml.sklearn.base import FairClassifier, FairRegressor

__all__ = [
    "FacilClassifier",
    "FacilRegressor",
    "FairRidgeClassifier",
    "FairRidgeRegressor",
    "GaussianEORegressor",
    "NclmRegressor",
    "RateLogitClassifier",
    "ZafarClassifier",
    "ZafarRegressor",
]


class FairRidgeRegressor(FairRegressor, model="fgrrm", family="gaussian"):
    """Fair ridge regression of a measurement or a count. Prediction needs the attributes.

    ``sensitive`` holds the names or positions of the sensitive columns of X, or terms such as
    ``"C(race)"``. Leave it out to pass ``sensitive_features`` to each method instead. The other
    parameters are those of ``pyfairml.fgrrm``, with any ``family`` of numbers. ``r`` is 0.05 by
    default, and ``lambda_r`` overrides it.
    """


class FairRidgeClassifier(FairClassifier, model="fgrrm", family=None):
    """The same for classes. By default ``family`` is binomial for two, and multinomial for more."""

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments()
        usual = "binomial" if len(self.classes_) == 2 else "multinomial"
        return arguments | {"family": arguments["family"] or usual}


class NclmRegressor(FairRegressor, model="nclm"):
    """Komiyama's fair regression, ``pyfairml.nclm``. Prediction needs the attributes."""


class ZafarRegressor(FairRegressor, model="zglm", family="gaussian"):
    """Zafar's regression of numbers, ``pyfairml.zglm``. Prediction does not use the attributes."""


class ZafarClassifier(FairClassifier, model="zglm"):
    """The same for two classes. In both, ``max_abs_cov`` overrides ``r``."""

    _is_binary = True


class RateLogitClassifier(FairClassifier, model="rate_logit"):
    """``pyfairml.rate_logit``, whose decisions, as ``predict`` gives them, meet a bound.

    Prediction uses the attributes only if ``aware``. They must be groups: for an age, write
    ``sensitive="I(age > 40)"``. ``min_ratio`` overrides ``r``.
    """

    _is_binary = True


class FacilRegressor(FairRegressor, model="facil"):
    """Fair kernel regression of one response or several, ``pyfairml.facil``.

    Prediction uses the attributes only if ``aware``. ``mu`` overrides ``r``.
    """

    _is_multi_output = True


class FacilClassifier(FairClassifier, model="facil"):
    """The same on class indicators. The bound applies to ``decision_function``."""


class GaussianEORegressor(FairRegressor, model="gaussian_eo", r=0.0):
    """``pyfairml.gaussian_eo``, for equalised odds. Prediction needs the attributes."""
