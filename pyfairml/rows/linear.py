"""A linear function of the encoded columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from pyfairml.core.types import Array
from pyfairml.rows.block import Block

#: Gives a block's linear predictor η, of shape (n, K), without the offset.
Predictor: TypeAlias = Callable[[Block], Array]


@dataclass(frozen=True, eq=False)
class Linear:
    """η = c + (Z − centre)γ, where ``coefs`` stacks c on γ and has one column for each of K."""

    centre: Array
    coefs: Array

    def __call__(self, block: Block) -> Array:
        eta = block.columns.dot(self.coefs[1:], self.centre)
        eta += self.coefs[0]
        return eta

    def uncentred(self) -> Array:
        """The same function as an intercept and slopes on Z itself."""
        return np.vstack([self.coefs[0] - self.centre @ self.coefs[1:], self.coefs[1:]])


def constant(value: Array) -> Predictor:
    """The predictor that gives every row the same K values."""
    return lambda block: np.broadcast_to(value, (len(block), len(value)))
