"""How the unfairness of a fixed model varies from sample to sample."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pyfairml.core.types import Array
from pyfairml.engines.space import Space
from pyfairml.rows.block import Block
from pyfairml.rows.linear import Linear
from pyfairml.rows.per_row import PerRow
from pyfairml.rows.rows import Rows


@dataclass(frozen=True)
class Gains:
    """What makes a ratio of two gains in deviance, part / whole, look better on the training rows.

    A gain is about slope − curvature, and only the slope has an error. Coefficients that were
    fitted in k directions follow that error, which adds (k − 1) Var(gain) / slope to the gain.

    Attributes:
        slopes: The slope of the part and of the whole, each over the whole.
        n_directions: For the part, and for what the whole has besides it.
    """

    slopes: tuple[float, float]
    n_directions: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Noise:
    """The influence of each row on the unfairness of a model that is held fixed.

    Attributes:
        rows: The rows, in the order that ``terms`` needs.
        value: The unfairness on these rows.
        terms: Gives (n, 1 + m). The weighted mean of the first column is the value's error to
            first order. For a value that is a squared length ‖v‖², the other columns are the
            influence on v, which gives the second order; that is all there is where v = 0.
        squared: Whether the value is a square, whose root is closer to normal than it is itself.
        gains: Given for a ratio of gains in deviance. The second and last column of ``terms`` is
            then the influence on the log of the whole.
        draws: For a value that is not smooth. Given the covariance of the mean of ``terms``, and
            whether the rows are held out, it gives numbers whose quantiles are the limits.
    """

    rows: Rows
    value: float
    terms: PerRow
    squared: bool = True
    draws: Callable[[Array, bool], Array] | None = None
    gains: Gains | None = None


def centred_sensitive(space: Space) -> Callable[[Block], Array]:
    """A function that gives S̃ less its mean in these rows."""
    at = space.basis.sensitive
    mean, scale = space.moments.mean[at], space.basis.scale[: len(at)]
    return lambda block: block.columns.array(at, mean) / scale


def centred_eta(space: Space, theta: Array) -> Linear:
    """η less its mean in these rows."""
    coefs = space.basis.linear(theta).coefs
    coefs[0] = 0
    return Linear(space.moments.mean[: len(coefs) - 1], coefs)


def root(cov: Array) -> Array:
    """A matrix R with RRᵀ = cov, which may be singular."""
    values, vectors = np.linalg.eigh(cov)
    return vectors * np.sqrt(np.maximum(values, 0.0))


def row_products(left: Array, right: Array) -> Array:
    """Each row's outer product, flattened: (n, a) and (n, b) give (n, ab)."""
    return (left.T[:, None] * right.T[None]).reshape(-1, len(left)).T


def explained(fitted: Array, eta: Array) -> Array:
    """Each row's influence on the variance of a least-squares fit to η, summed over outputs."""
    return np.einsum("ik,ik->i", fitted, 2 * eta - fitted)
