"""The model that merely omits S."""

from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.rows.rows import Rows


def fit_unaware(estimator: Estimator, free: Fit, rows: Rows) -> Fit:
    """``Estimator.unaware``."""
    return estimator.unaware(free, rows)
