"""One fit by each Python peer, from the same frame that we start from.

Each takes the family, the frame and a tolerance, and returns what gives its linear predictor.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import pyfairml as pf
from benchmarks.workloads import SENSITIVE, formula

Predictor = Callable[[], np.ndarray]
Fit = Callable[[str, pd.DataFrame, float], Predictor]
R = 0.05


def ours(family: str, table: pd.DataFrame, tolerance: float, r: float = R) -> Predictor:
    """A fair fit whose bound binds. It has no tolerance to set."""
    result = pf.fgrrm(formula(family), table, sensitive=SENSITIVE, family=family, r=r)
    assert result.fairness.active == (r < 1)
    return lambda: result.linear_predictor.to_numpy()


def _split(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    return table.drop(columns="y"), table["y"]


def _scikit_learn(solver: str, family: str, table: pd.DataFrame, tolerance: float) -> Predictor:
    from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

    x, y = _split(table)
    options = {"solver": solver, "tol": tolerance, "max_iter": 1000}
    if family == "gaussian":
        model = Ridge(alpha=0, **options)
    elif family == "poisson":
        model = PoissonRegressor(alpha=0, **options)
    else:
        model = LogisticRegression(C=np.inf, **options)
    model.fit(x, y)
    return lambda: x.to_numpy() @ model.coef_.T


def _glum(family: str, table: pd.DataFrame, tolerance: float) -> Predictor:
    from glum import GeneralizedLinearRegressor

    x, y = _split(table)
    model = GeneralizedLinearRegressor(family=family, alpha=0, gradient_tol=tolerance).fit(x, y)
    return lambda: x.to_numpy() @ model.coef_


def _statsmodels(family: str, table: pd.DataFrame, tolerance: float) -> Predictor:
    import statsmodels.api as sm

    x, y = _split(table)
    x = sm.add_constant(x)
    if family == "gaussian":
        result = sm.OLS(y, x).fit()
    else:
        model = {"binomial": sm.Logit, "poisson": sm.Poisson}[family]
        result = model(y, x).fit(tol=tolerance, disp=False)
    return lambda: x.to_numpy() @ result.params.to_numpy()


def _lifelines(family: str, table: pd.DataFrame, tolerance: float) -> Predictor:
    from lifelines import CoxPHFitter

    options = {"precision": tolerance, "r_precision": tolerance / 100}
    model = CoxPHFitter().fit(table, "time", "status", fit_options=options)
    return lambda: model.predict_log_partial_hazard(table).to_numpy()


def _fairlearn(family: str, table: pd.DataFrame, tolerance: float) -> Predictor:
    """Its nearest model: ours at r = 0, as decorrelation and then an ordinary fit."""
    from fairlearn.preprocessing import CorrelationRemover

    x, y = _split(table)
    residuals = CorrelationRemover(sensitive_feature_ids=SENSITIVE).fit_transform(x)
    solver = "cholesky" if family == "gaussian" else "newton-cholesky"
    return _scikit_learn(solver, family, pd.DataFrame(residuals).assign(y=y), tolerance)


_SOLVERS: dict[str, Fit] = {
    f"scikit-learn, {solver}": partial(_scikit_learn, solver)
    for solver in ("newton-cholesky", "lbfgs")
}
_OTHERS: dict[str, Fit] = {"glum": _glum, "statsmodels": _statsmodels, "fairlearn": _fairlearn}

#: The peers that can fit each family.
PEERS: dict[str, dict[str, Fit]] = {
    "gaussian": {"scikit-learn, cholesky": partial(_scikit_learn, "cholesky"), **_OTHERS},
    "binomial": _SOLVERS | _OTHERS,
    "poisson": _SOLVERS | _OTHERS,
    "multinomial": _SOLVERS,
    "cox": {"lifelines": _lifelines},
}
