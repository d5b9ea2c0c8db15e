"""How the unfairness of a fixed model varies from sample to sample."""

from collections.abc import Callable

import numpy as np

from pyfairml.core.types import Array
from pyfairml.engines.space import Space
from pyfairml.fairness import influence
from pyfairml.rows.block import Block
from pyfairml.rows.linear import Linear

Gains, Noise = influence.Gains, influence.UnfairnessInfluence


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
