"""scikit-learn's own estimator checks."""

import pytest
from sklearn.base import clone, is_classifier
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

from pyfairml import InfeasibleError, InputError
from pyfairml import sklearn as fair

pytestmark = pytest.mark.filterwarnings("ignore")

WEIGHTS = "check_sample_weight_equivalence_on_dense_data"
#: Two checks' first column holds 1, 2, 3 and 4, which is refused if it stands bare.
AMOUNT = "I(x0)"
#: Two groups in any of the checks' tables.
GROUPS = "I(np.cos(1000 * x0) > 0)"
UNPENALISED = [
    fair.FairRidgeRegressor,
    fair.FairRidgeClassifier,
    fair.NclmRegressor,
    fair.ZafarRegressor,
    fair.ZafarClassifier,
    fair.GaussianEORegressor,
]


def failures(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert sum(result["status"] == "passed" for result in results) > 45
    return {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


@pytest.mark.parametrize(
    "estimator",
    [
        fair.FairRidgeRegressor(sensitive=AMOUNT, lambda_=0.01),
        fair.FairRidgeRegressor(sensitive=AMOUNT, lambda_=0.01, family="poisson"),
        fair.FairRidgeClassifier(sensitive=AMOUNT, lambda_=0.01),
        fair.NclmRegressor(sensitive=AMOUNT, lambda_=0.01),
        fair.ZafarRegressor(sensitive=AMOUNT, lambda_=0.01, family="gamma"),
        fair.ZafarClassifier(sensitive=AMOUNT, lambda_=0.01),
        fair.FacilRegressor(sensitive=AMOUNT, weight_type="frequency"),
        fair.FacilClassifier(sensitive=AMOUNT, weight_type="frequency"),
        # At r = 1 the checks also demand a good score.
        fair.FairRidgeRegressor(sensitive=AMOUNT, lambda_=0.01, r=1),
        fair.FairRidgeClassifier(sensitive=AMOUNT, lambda_=0.01, r=1),
        fair.RateLogitClassifier(sensitive=GROUPS, lambda_=0.01, r=1),
        fair.FacilRegressor(sensitive=AMOUNT, lambda_=0.01, r=1),
        fair.FacilClassifier(sensitive=AMOUNT, lambda_=0.01, r=1, aware=True),
    ],
    ids=repr,
)
def test_every_check_passes(estimator):
    assert failures(estimator) == {}


@pytest.mark.parametrize("kind", UNPENALISED)
def test_with_no_penalty_only_the_check_with_more_columns_than_rows_fails(kind):
    """It fits 30 columns to 15 rows. tests/sklearn/test_estimators.py checks weights instead."""
    failed = failures(kind(sensitive=AMOUNT))
    assert list(failed) == [WEIGHTS]
    assert isinstance(failed[WEIGHTS], InputError)
    assert "more columns" in str(failed[WEIGHTS])


@pytest.mark.parametrize("kind", [fair.FacilRegressor, fair.FacilClassifier])
def test_tuning_under_sampling_weights_is_facils_only_exception(kind):
    """Leave-one-out leaves out a whole row of weight 3, but only one of three repeated rows."""
    assert set(failures(kind(sensitive=AMOUNT))) <= {WEIGHTS}


def test_rate_logit_fails_only_where_a_dozen_rows_cannot_meet_its_bound():
    model = fair.RateLogitClassifier(sensitive=GROUPS, lambda_=0.01, r=0.2, weight_type="frequency")
    for error in failures(model).values():
        assert isinstance(error.__context__ or error, InfeasibleError)


@pytest.mark.parametrize("name", fair.__all__)
def test_column_names_are_checked(name):
    estimator = getattr(fair, name)(sensitive="I(col_0 > 0)")
    check_dataframe_column_names_consistency(name, clone(estimator))
    assert is_classifier(estimator) == name.endswith("Classifier")
