"""The ridge regression at μ = 0, and with it the whole trade-off: on features, or exactly."""

import numpy as np
from scipy.linalg import solve_triangular

from pyfairml.core.linalg import cholesky, solve_factored
from pyfairml.core.types import Array
from pyfairml.models.facil.dependence import Covariances, Dependence
from pyfairml.models.facil.features import Features, Scaling
from pyfairml.models.facil.kernels import Kernel
from pyfairml.models.facil.smoothers import Dual, Primal, centred_kernel, factorise
from pyfairml.models.facil.tradeoff import NOISE, Tradeoff
from pyfairml.rows.rows import Rows


def solve_on_features(found: Covariances, lambda_: float, cross: Array | None = None) -> Tradeoff:
    """The fits along μ, where ω has dependence ‖crossᵀω‖². By default that is its predictions'."""
    cross = found.cross if cross is None else cross
    cov, target = found.cov[found.x, found.x], found.cov[found.x, found.y]
    factor = cholesky(cov + lambda_ * np.eye(len(cov)))
    start = solve_factored(factor, target)
    whitened = solve_triangular(factor, cross, lower=True)
    left, roots, right = np.linalg.svd(whitened, full_matrices=False)
    kept = roots**2 > max(1e-18 * roots[0] ** 2, NOISE * np.trace(found.cov[found.s, found.s]))
    directions = solve_triangular(factor, (left * roots)[:, kept], lower=True, trans="T")
    turned = cross @ right[kept].T
    return Tradeoff(
        smoother=Primal(found.of_x, found.mean[found.x], factor, lambda_),
        mean=found.mean[found.y],
        start=start,
        explained=float((target * start).sum()),
        unexplained=np.diag(found.cov)[found.y] - (target * start).sum(axis=0),
        log_det=float(np.log(np.diag(factor) ** 2 / lambda_).sum()) if lambda_ else np.inf,
        directions=directions,
        strength=roots[kept] ** 2,
        loading=turned.T @ start,
        spread=(directions * (cov @ directions)).sum(axis=0),
        overlap=turned.T @ turned,
    )


def solve_exactly(
    rows: Rows,
    measure: Dependence,
    of_s: Features,
    kernel: Kernel,
    scaling: Scaling,
    lambda_: float,
) -> Tradeoff:
    """The same in n × n form. At μ = 0, f = Σ √p_i a_i k(·, x_i) with a = (K̃ + λI)⁻¹√p(y − ȳ)."""
    whole, found = rows.to_arrays(), Covariances(rows, measure, lambda b: b.y[:, :0], of_s)
    points, shares = scaling(whole), whole.weights / whole.weights.sum()
    row, root = found.centred(whole), np.sqrt(shares)[:, None]
    target, contrasts = row.y * root, row.s_given @ found.whitening * root
    matrix, means = centred_kernel(kernel, points, shares)
    pushed = matrix @ contrasts
    factor = factorise(matrix, lambda_)
    start, solved = solve_factored(factor, target), solve_factored(factor, contrasts)
    inner, floor = pushed.T @ solved, NOISE * np.trace(found.cov[found.s, found.s])
    strength, turn = np.linalg.eigh((inner + inner.T) / 2)
    # Rounding shows in d as an asymmetry of this matrix, and as negative eigenvalues.
    noise = max(np.abs(inner - inner.T).max(), -strength[0], 1e-15 * strength[-1], floor)
    kept = strength > 4 * noise
    contrasts, pushed, solved = (part @ turn[:, kept] for part in (contrasts, pushed, solved))

    def coefs(values: Array) -> Array:
        return values * root - np.outer(shares, root[:, 0] @ values)

    return Tradeoff(
        smoother=Dual(scaling, kernel, points, shares, means, lambda_),
        mean=found.mean[found.y],
        start=coefs(start),
        explained=float((target * (target - lambda_ * start)).sum()),
        unexplained=lambda_ * (target * start).sum(axis=0),
        log_det=float(np.log(np.diag(factor) ** 2 / lambda_).sum()),
        directions=coefs(solved),
        strength=strength[kept],
        loading=pushed.T @ start,
        spread=((contrasts - lambda_ * solved) ** 2).sum(axis=0),
        overlap=contrasts.T @ pushed,
    )
