"""Small dense linear algebra on covariance matrices."""

import numpy as np
from scipy.linalg import LinAlgError, lapack

from pyfairml.core.types import Array, Mask

# A little above the rounding error in a correlation matrix.
_JITTER = 1e-13


def cholesky(matrix: Array) -> Array:
    """The lower Cholesky factor. LAPACK is called directly because most matrices here are tiny."""
    factor, info = lapack.dpotrf(matrix, lower=True, clean=True)
    if info != 0 or not np.isfinite(np.trace(factor)):
        raise LinAlgError("the matrix is not positive definite")
    return factor


def solve_factored(factor: Array, right: Array) -> Array:
    """Solve Ax = right, given the lower Cholesky factor of A."""
    if right.size == 0:
        return np.zeros(right.shape)
    return lapack.dpotrs(factor, right, lower=True)[0]


def solve(cov: Array, right: Array) -> Array:
    """Solve cov x = right for a positive definite matrix."""
    return solve_factored(cholesky(cov), right)


def independent(cov: Array, variance: Array | None = None) -> Mask:
    """Which columns are not, to rounding, linear combinations of earlier ones.

    Row j of the inverse Cholesky factor holds the regression of column j on those before it,
    divided by its residual sd. One over that row's squared length is thus the residual variance
    relative to the size of the combination, which is what rounding error scales with.

    Args:
        cov: Their covariance matrix.
        variance: The positive variances to judge residuals against, if not the diagonal.
    """
    if len(cov) == 0:
        return np.zeros(0, dtype=bool)
    sd = np.sqrt(np.diag(cov) if variance is None else variance)
    correlation = cov / np.outer(sd, sd)
    for jitter in _JITTER * 10.0 ** np.arange(12):
        factor, info = lapack.dpotrf(correlation + jitter * np.eye(len(sd)), lower=True, clean=True)
        if info == 0:
            inverse = lapack.dtrtri(factor, lower=True)[0]
            return 20 * jitter * np.einsum("ij,ij->i", inverse, inverse) < 1
    raise LinAlgError("the matrix is not a covariance matrix")


def varying(variance: Array, mean: Array) -> Mask:
    """Which columns vary by more than the rounding of their values."""
    return np.sqrt(variance) > 1e-14 * np.abs(mean)


def regression(cov: Array, cross: Array) -> Array:
    """Least-squares slopes from moments. Constant and redundant columns get a slope of 0."""
    kept = np.flatnonzero(np.diag(cov) > 0)
    kept = kept[independent(cov[np.ix_(kept, kept)])]
    slopes = np.zeros(cross.shape)
    slopes[kept] = solve(cov[np.ix_(kept, kept)], cross[kept])
    return slopes


def quadratic_form(matrix: Array, coefs: Array) -> Array:
    """Σ_k c_kᵀ M c_k over the columns of ``coefs``. Leading axes hold separate problems."""
    return (coefs * (matrix @ coefs)).sum(axis=(-2, -1))


def share(part: Array | float, whole: Array | float) -> Array:
    """part / whole, where any share of nothing is 0."""
    return np.asarray(part / np.where(np.greater(whole, 0), whole, np.inf))
