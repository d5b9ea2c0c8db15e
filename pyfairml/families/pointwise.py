"""Families whose deviance is a sum of one term for each row."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from pyfairml.core.linalg import share
from pyfairml.core.types import Array
from pyfairml.families.base import Expansion, Family
from pyfairml.rows.block import Block
from pyfairml.rows.linear import Linear, Predictor, constant
from pyfairml.rows.per_row import PerRow
from pyfairml.rows.rows import Rows


class Pointwise(Family):
    """A generalised linear model. A subclass gives each row's terms, and the passes follow."""

    @abstractmethod
    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        """Each row's deviance (n,), and half its first and second derivatives in η, (n, K)."""

    def row_deviance(self, y: Array, eta: Array) -> Array:
        """The first of ``terms``, which a family may find more quickly alone."""
        return self.terms(y, eta)[0]

    def block_hessian(self, block: Block, curvature: Array, centre: Array) -> Array:
        """A block's share of the Hessian, from the last of ``terms``."""
        return block.columns.gram(block.weights * curvature[:, 0], centre)[:, None, :, None]

    def signs(self, y: Array, slope: Array) -> Array:
        """The sign of each deviance residual."""
        return -np.sign(slope[:, 0])

    def expand(self, rows: Rows, linear: Linear, hessian: bool) -> Expansion:
        def of_block(block: Block) -> tuple[float, Array, Array]:
            # A trial step may overflow. Its deviance is then not finite, and the solver backs off.
            with np.errstate(over="ignore", invalid="ignore"):
                deviance, slope, curvature = self.terms(block.y, block.with_offset(linear(block)))
                return (
                    float(block.weights @ deviance),
                    block.columns.sums(slope * block.weights[:, None], linear.centre),
                    self.block_hessian(block, curvature, linear.centre) if hessian else np.zeros(0),
                )

        with np.errstate(over="ignore", invalid="ignore"):
            deviance, gradient, second = rows.sum(of_block)
        return Expansion(deviance, gradient, second if hessian else None)

    def scores(self, rows: Rows, linear: Linear) -> PerRow:
        return PerRow(lambda b: (self.terms(b.y, b.with_offset(linear(b)))[1], None))

    def deviance(self, rows: Rows, predict: Predictor) -> float:
        def of_block(block: Block) -> Array:
            with np.errstate(over="ignore"):
                return block.weights @ self.row_deviance(block.y, block.with_offset(predict(block)))

        return float(rows.sum(of_block))

    def residuals(self, rows: Rows, predict: Predictor) -> Callable[[Block], Array]:
        def of_block(block: Block) -> Array:
            deviance, slope, _ = self.terms(block.y, block.with_offset(predict(block)))
            return self.signs(block.y, slope) * np.sqrt(np.maximum(deviance, 0.0))

        return of_block

    def explained(self, rows: Rows, predict: Predictor) -> float:
        """The share of the null model's deviance that the predictor removes."""
        null = self.deviance(rows, constant(self.null(rows).intercept))
        return float(share(null - self.deviance(rows, predict), null))

    def goodness(self, rows: Rows, predict: Predictor) -> dict[str, float]:
        return {"Deviance explained": self.explained(rows, predict)}


def weighted_mean(rows: Rows, values: Callable[[Block], Array]) -> Array:
    """The weighted mean of the columns that ``values`` gives for each block."""
    return rows.sum(lambda block: block.weights @ values(block)) / rows.layout.nobs
