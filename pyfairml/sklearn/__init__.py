"""The models as scikit-learn estimators.

The sensitive attributes are columns of X that ``sensitive=`` names, or they are passed beside X
as ``sensitive_features=``, as in fairlearn. A fitted estimator's ``results_`` is its ``Results``.
"""

from pyfairml.sklearn.estimators import (
    FacilClassifier,
    FacilRegressor,
    FairRidgeClassifier,
    FairRidgeRegressor,
    GaussianEORegressor,
    NclmRegressor,
    RateLogitClassifier,
    ZafarClassifier,
    ZafarRegressor,
)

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
