"""Families whose deviance is a sum of one term for each row."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import entr

from pyfairml.core.linalg import share
from pyfairml.core.types import Array
from pyfairml.families.base import Expansion, Family, Null
from pyfairml.rows.block import Block, Linear, Predictor, constant
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import PerRow, Rows


class Pointwise(Family):
    """A generalised linear model. A subclass gives each row's terms, and the passes follow."""

    @abstractmethod
    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        """Each row's deviance (n,), and half its first and second derivatives in η, (n, K)."""

    @abstractmethod
    def link_of(self, mean: Array) -> Array:
        """The η, (K,), that gives a mean response."""

    def row_deviance(self, y: Array, eta: Array) -> Array:
        """The first of ``terms``, which a family may find more quickly alone."""
        return self.terms(y, eta)[0]

    def block_hessian(self, block: Block, curvature: Array, centre: Array) -> Array:
        """A block's share of the Hessian, from the last of ``terms``."""
        weights = block.weights * curvature[:, 0]
        hessian = block.columns.gram(np.maximum(weights, 0.0), centre)
        if len(concave := np.flatnonzero(weights < 0)):
            hessian -= block.columns.take(concave).gram(-weights[concave], centre)
        return hessian[:, None, :, None]

    def expected_curvature(self, eta: Array, curvature: Array) -> Array:
        """The expected value, (n,), of the last of ``terms``, which is linear in y."""
        found = curvature if self.is_canonical else self.terms(self.inverse_link(eta), eta)[2]
        return found[:, 0]

    def signs(self, y: Array, eta: Array) -> Array:
        """The sign of each deviance residual."""
        return np.sign(y - self.inverse_link(eta))[:, 0]

    def null(self, rows: Rows) -> Null:
        """Beside an offset, the intercept takes damped Newton steps."""
        known, d = rows.known_moments, len(rows.layout.names)
        mean = known.mean[d:] if known else weighted_mean(rows, lambda block: block.y)
        best = self.link_of(mean)
        typical = float(self.terms(mean[None], best[None])[2][0, 0])
        if not rows.layout.has_offset:
            return Null(best, typical)

        def expansion(value: Array) -> Array:
            def of_block(block: Block) -> Array:
                eta = block.with_offset(0 * block.y + value)
                with np.errstate(over="ignore", invalid="ignore"):
                    terms = self.terms(block.y, eta)
                    return np.column_stack([*terms, self.expected_curvature(eta, terms[2])])

            return weighted_mean(rows, of_block)

        best = best - weighted_mean(rows, lambda block: block.with_offset(0 * block.y))
        (least, slope, curvature, expected), damping = expansion(best), 1.0
        for _ in range(200):
            step = -damping * slope / max(abs(curvature), 1e-6 * typical)
            if abs(step * slope) <= 1e-13 * abs(least):
                break
            if (found := expansion(best + step))[0] < least:
                best, (least, slope, curvature, expected), damping = best + step, found, 1.0
            else:
                damping /= 4
        return Null(best + step, float(expected) if 0 < expected < np.inf else typical)

    def expand(self, rows: Rows, linear: Linear, hessian: bool, beside: Any = None) -> Expansion:
        def of_block(block: Block) -> tuple[float, Array, Array | None, Any]:
            # A trial step may overflow. Its deviance is then not finite, and the solver backs off.
            with np.errstate(over="ignore", invalid="ignore"):
                eta = block.with_offset(linear(block))
                deviance, slope, curvature = self.terms(block.y, eta)
                return (
                    float(block.weights @ deviance),
                    block.columns.sums(slope * block.weights[:, None], linear.centre),
                    self.block_hessian(block, curvature, linear.centre) if hessian else None,
                    beside and beside(block, eta),
                )

        with np.errstate(over="ignore", invalid="ignore"):
            deviance, gradient, second, total = rows.sum(of_block)
        return Expansion(deviance, gradient, second, beside=total)

    def scores(self, rows: Rows, linear: Linear) -> PerRow:
        def of_block(block: Block) -> tuple[Array, None, Array]:
            eta = block.with_offset(linear(block))
            _, slope, curvature = self.terms(block.y, eta)
            return slope, None, self.expected_curvature(eta, curvature)

        return PerRow(of_block)

    def deviance(self, rows: Rows, predict: Predictor) -> float:
        def of_block(block: Block) -> Array:
            with np.errstate(over="ignore"):
                return block.weights @ self.row_deviance(block.y, block.with_offset(predict(block)))

        return float(rows.sum(of_block))

    def residuals(self, rows: Rows, predict: Predictor) -> Callable[[Block], Array]:
        def of_block(block: Block) -> Array:
            eta = block.with_offset(predict(block))
            deviance = np.maximum(self.row_deviance(block.y, eta), 0.0)
            return self.signs(block.y, eta) * np.sqrt(deviance)

        return of_block

    def goodness(self, rows: Rows, predict: Predictor, deviance: float) -> dict[str, float]:
        """The share of the null model's deviance that is removed. Moments often give the former."""
        found, y = moments(rows), slice(len(rows.layout.names), None)
        if rows.layout.has_offset or not (self.quadratic or rows.layout.response.classes):
            null = self.deviance(rows, constant(self.null(rows).intercept))
        elif self.quadratic:
            null = np.trace(found.scatter[y, y])
        else:
            null = 2 * found.total * entr(self.response.events(found.mean[None, y])).sum()
        name = "R-squared" if self.quadratic else "Deviance explained"
        return {name: float(share(null - deviance, null))}


def weighted_mean(rows: Rows, values: Callable[[Block], Array]) -> Array:
    """The weighted mean of the columns that ``values`` gives for each block."""
    return rows.sum(lambda block: block.weights @ values(block)) / rows.layout.nobs
