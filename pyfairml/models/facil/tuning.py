"""Choosing λ at μ = 0, by leave-one-out error or by the marginal likelihood.

The regression is diagonalised once, so that each λ costs little.
"""

import numpy as np
from scipy.optimize import minimize_scalar

from pyfairml.core.errors import Note
from pyfairml.core.types import Array
from pyfairml.inference.leverage import left_out_share
from pyfairml.models.facil.dependence import Covariances
from pyfairml.models.facil.features import sum_of_pieces
from pyfairml.rows.block import Block
from pyfairml.rows.rows import Rows

# As multiples of the features' total variance, six to a decade.
_GRID = np.logspace(-9, 3, 73)


def choose_penalty(rows: Rows, found: Covariances, gp: bool) -> tuple[float, list[Note]]:
    """The best λ for a regression on ``found.of_x``, and a warning if that interpolates."""
    layout, free = rows.layout, rows.layout.nobs - 1
    values, vectors = np.linalg.eigh(found.cov[found.x, found.x])
    values, cross = np.maximum(values, 0.0), vectors.T @ found.cov[found.x, found.y]
    grid = _GRID * (values.sum() or 1.0)
    if 0 < round(free) <= len(values):
        # Far below the last eigenvalue the fit passes through every row, and only rounding changes.
        grid = grid[grid >= 1e-3 * values[-round(free)]]
    inverse = 1 / (values[:, None] + grid)

    def unexplained(lambda_: float) -> Array:
        return np.maximum(np.diag(found.cov)[found.y] - (1 / (values + lambda_)) @ cross**2, 1e-300)

    def cost(log_lambda: float) -> float:
        """−2 × the log marginal likelihood, with the noise variance profiled out."""
        left, log_det = unexplained(np.exp(log_lambda)), np.log1p(values / np.exp(log_lambda)).sum()
        return float(free * np.log(left).sum() + len(left) * log_det)

    def left_out(piece: Block) -> Array:
        """The exact sum of squared leave-one-out errors at each λ."""
        rotated = (found.of_x(piece) - found.mean[found.x]) @ vectors
        share = left_out_share(piece.weights, layout)[:, None]
        slack = np.maximum(1 - share * (1 + rotated**2 @ inverse), 1e-150)
        pairs = zip((piece.y - found.mean[found.y]).T, cross.T, strict=True)
        errors = ((y[:, None] - rotated @ (inverse * c[:, None])) / slack for y, c in pairs)
        return np.sum([piece.weights @ error**2 for error in errors], axis=0)

    logs = np.log(grid)
    if gp:
        best = int(np.argmin(list(map(cost, logs))))
        bounds = logs[max(best - 1, 0)], logs[min(best + 1, len(logs) - 1)]
        log_lambda = minimize_scalar(cost, bounds=bounds, method="bounded").x
    else:
        log_lambda = _lowest(logs, sum_of_pieces(rows, left_out))
    # The optimum is flat, so further digits would only carry rounding error into the fit.
    lambda_ = float(f"{np.exp(log_lambda):.3g}")
    is_exact = unexplained(lambda_).sum() < 1e-5 * unexplained(grid[-1]).sum()
    note = Note(
        f"At the chosen ridge penalty, {lambda_:.3g}, the unconstrained model all but passes "
        "through every training row, so its fairness there says little about new rows. Repeated "
        "rows, a response with no noise or a predictor that copies it can cause this.",
        advice="Check unfairness(data) on other rows, or pass a larger lambda_.",
    )
    interpolates = is_exact or (values / (values + lambda_)).sum() > 0.95 * free
    return lambda_, [note] if interpolates else []


def _lowest(grid: Array, errors: Array) -> float:
    """Where the errors are least, placed between the points of an even grid by a parabola."""
    # Where the curve is level but for rounding, take the smoother fit.
    best = int(np.flatnonzero(errors <= errors.min() * (1 + 1e-9))[-1])
    if best in (0, len(grid) - 1):
        return float(grid[best])
    before, middle, after = errors[best - 1 : best + 2]
    bend = before - 2 * middle + after
    shift = np.clip((before - after) / (2 * bend), -1, 1) if bend > 0 else 0.0
    return float(grid[best] + shift * (grid[1] - grid[0]))
