"""Choosing λ at μ = 0, by leave-one-out error or by the marginal likelihood."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from pyfairml.core.types import Array

# As multiples of the features' total variance, six to a decade.
_GRID = np.logspace(-9, 3, 73)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A ridge regression, diagonalised so that each λ costs little.

    Attributes:
        values: The eigenvalues of the features' covariance.
        nobs: The number of observations.
        unexplained: Gives the least value of each response's objective at one λ.
        left_out: Gives the exact mean squared leave-one-out error at each of many λ.
    """

    values: Array
    nobs: float
    unexplained: Callable[[float], Array]
    left_out: Callable[[Array], Array]

    @property
    def grid(self) -> Array:
        """The values of λ that bracket the search."""
        grid, free = _GRID * (self.values.sum() or 1.0), round(self.nobs) - 1
        if not 0 < free <= len(self.values):
            return grid
        # Far below the last eigenvalue the fit passes through every row, and only rounding changes.
        return grid[grid >= 1e-3 * np.sort(self.values)[-free]]

    def interpolates(self, lambda_: float) -> bool:
        """Whether the fit at this λ all but passes through every row."""
        slopes = (self.values / (self.values + lambda_)).sum()
        left, whole = (self.unexplained(value).sum() for value in (lambda_, self.grid[-1]))
        return bool(slopes > 0.95 * (self.nobs - 1) or left < 1e-5 * whole)

    def by_leave_one_out(self) -> float:
        """The λ with the least error, placed between grid points by a parabola in log λ."""
        grid = self.grid
        errors = self.left_out(grid)
        # Where the curve is level but for rounding, take the smoother fit.
        best = int(np.flatnonzero(errors <= errors.min() * (1 + 1e-9))[-1])
        if best in (0, len(grid) - 1):
            return float(grid[best])
        before, middle, after = errors[best - 1 : best + 2]
        bend = before - 2 * middle + after
        shift = np.clip((before - after) / (2 * bend), -1, 1) if bend > 0 else 0.0
        return float(grid[best] * (grid[1] / grid[0]) ** shift)

    def by_marginal_likelihood(self) -> float:
        """The λ with the greatest marginal likelihood, the noise variance being profiled out."""

        def cost(log_lambda: float) -> float:
            left = np.maximum(self.unexplained(np.exp(log_lambda)), 1e-300)
            log_det = np.log1p(self.values / np.exp(log_lambda)).sum()
            return float((self.nobs - 1) * np.log(left).sum() + len(left) * log_det)

        logs = np.log(self.grid)
        best = int(np.argmin([cost(value) for value in logs]))
        bounds = logs[max(best - 1, 0)], logs[min(best + 1, len(logs) - 1)]
        return float(np.exp(minimize_scalar(cost, bounds=bounds, method="bounded").x))
