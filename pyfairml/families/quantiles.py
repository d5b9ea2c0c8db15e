"""Quantiles of a new observation, from its family's distribution with a given mean and variance."""

from typing import Any

import numpy as np
from scipy.special import gammainc, gammaln, xlogy

from pyfairml.core.types import Array

_GRID_STEP = 0.01
_TERMS = 128


def matched_quantile(name: str, source: Any, share: float, mean: Array, variance: Array) -> Array:
    """A quantile in the statsmodels family ``source``, at the dispersion that gives a variance."""
    from scipy.stats import nbinom

    if name == "negative-binomial":
        return nbinom.ppf(share, mean**2 / (variance - mean), mean / variance)
    if name != "tweedie":
        return source.get_distribution(mean, variance / source.variance(mean)).ppf(share)
    # Over its mean, the quantile depends only on the expected number of claims, so a grid serves.
    power = source.var_power
    position = np.log(mean**2 / variance / (2 - power)) / _GRID_STEP
    below = np.unique(np.floor(position[np.isfinite(position)]))
    grid = np.unique([0.0, *below, *(below + 1)])
    found = _compound_poisson(share, np.exp(grid * _GRID_STEP), (2 - power) / (power - 1))
    is_zero = np.exp(-np.exp(position * _GRID_STEP)) >= share
    return np.where(is_zero, 0.0, mean * np.interp(position, grid, found))


def _compound_poisson(share: float, rates: Array, shape: float) -> Array:
    """The quantile, over its mean, of the sum of a Poisson number of gamma amounts."""
    rate = rates[:, None]
    reach = 8 * np.sqrt(rate) + 12
    counts = np.floor(np.maximum(rate - reach, 0)) + np.ceil(2 * reach / _TERMS) * np.arange(_TERMS)
    chances = np.exp(xlogy(counts, rate) - rate - gammaln(counts + 1))
    chances /= chances.sum(axis=1, keepdims=True)
    low, step = np.full(rate.shape, -40.0), 64.0
    for _ in range(32):  # bisection on the log scale
        step /= 2
        below = chances * gammainc(counts * shape, np.exp(low + step) * rate * shape)
        low += step * (below.sum(axis=1, keepdims=True) < share)
    return np.exp(low[:, 0])
