import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import Matern

from pyfairml import FairModelError, FairModelWarning, InputError, facil
from tests.kernel_data import PREDICTORS, SENSITIVE, curved, fit

DATA = curved()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"r": None}, "Give r"),
        ({"mu": 1}, "only one of"),
        ({"r": 10}, "r=0.1"),
        ({"r": None, "mu": -1}, "mu must be"),
        ({"definition": "sp-komiyama"}, "Choose from 'dp', 'eo'"),
        ({"kernel": "rfb"}, "Did you mean 'rbf'"),
        ({"normalised": "yes"}, "True or False or 'full'"),
        ({"normalized": True}, "Did you mean 'normalised'"),
        ({"normalised": "full"}, "needs kernel='linear'"),
        ({"normalised": "full", "kernel": "linear"}, "Give mu"),
        ({"length_scale": 0}, "above 0"),
        ({"length_scale": "ard"}, "gp=True"),
        ({"length_scale": [1, 2]}, "2 values for the 3 columns"),
        ({"length_scale": {"x1": 1, "X2": 2}}, "Did you mean 'x2'"),
        ({"length_scale": {"x1": 1}}, "no value for 'x2', 'x3'"),
        ({"sensitive_length_scale": [1, 2, 3]}, "3 values for the 2 columns 's1', 's2'"),
        ({"lambda_": 0}, "above 0"),
        ({"lambda_": 1e-30, "length_scale": 100}, "too small"),
        ({"landmarks": 0}, "1 or more"),
        ({"landmarks": True}, "whole number"),
        ({"landmarks": [0.5]}, "row positions"),
        ({"landmarks": [0, 70]}, "only 70 rows"),
        ({"kernel": cdist}, "not a distance"),
        ({"sensitive_kernel": cdist}, "not a distance"),
        ({"kernel": lambda a, b: np.sum(a * b)}, "each pair of rows"),
        ({"kernel": lambda a, b: a @ b.T * np.nan}, "NaN"),
    ],
)
def test_bad_arguments_name_the_remedy(options, message):
    with pytest.raises(InputError, match=message):
        fit(DATA, **{"r": 0.1, **options})


def test_an_exact_fit_that_is_too_large_is_refused_before_it_allocates():
    with pytest.raises(InputError, match=r"exact kernel fit to 200,000 rows.*landmarks=1000"):
        fit(curved(200_000), r=0.1, landmarks=False)


def test_a_model_needs_a_predictor():
    with pytest.raises(InputError, match="predictor"):
        facil("y ~ 1", DATA, sensitive=SENSITIVE, r=0.1)


def test_a_constant_predictor_is_dropped_and_keeps_its_place_among_length_scales():
    with pytest.warns(FairModelWarning, match="'x2': constant"):
        result = fit(DATA.assign(x2=3), r=0.1, length_scale=[1, 9, 2])
    without = facil("y ~ x1 + x3", DATA, sensitive=SENSITIVE, r=0.1, length_scale=np.array([1, 2]))
    np.testing.assert_allclose(result.predict(DATA), without.predict(DATA), atol=1e-10)


def test_a_callable_gives_the_named_kernels_fit():
    named = fit(DATA, r=0.1, kernel="matern", length_scale=2)
    called = fit(DATA, r=0.1, kernel=Matern(2.0))
    np.testing.assert_allclose(called.fittedvalues, named.fittedvalues, atol=1e-8)


def test_only_an_aware_model_needs_s_to_predict():
    new = DATA[PREDICTORS].iloc[:3].copy()
    new.iloc[1, 0] = np.nan
    assert list(fit(DATA, r=0.1).predict(new).isna()) == [False, True, False]
    assert fit(DATA, r=0.1).predict(new.iloc[1:2]).isna().all()
    with pytest.raises(InputError, match="lacks the sensitive"):
        fit(DATA, r=0.1, aware=True).predict(new)


def test_a_kernel_fit_has_no_coefficients():
    with pytest.raises(FairModelError, match="get_margeff"):
        fit(DATA, r=0.1).params  # noqa: B018


def test_more_columns_than_rows():
    wide = DATA.iloc[:30].assign(**{f"z{j}": np.sin(j * DATA.x3) for j in range(1, 50)})
    formula = "y ~ " + " + ".join(f"z{j}" for j in range(1, 50))
    options = {"sensitive": "s1", "r": 0.1, "kernel": "linear"}
    assert facil(formula, wide, **options).unfairness(wide).value == pytest.approx(0.1)
    with pytest.raises(InputError, match="lambda_ > 0"):
        facil(formula, wide, lambda_=0, **options)
