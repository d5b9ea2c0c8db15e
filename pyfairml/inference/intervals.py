"""Reference distributions, and the intervals and tests that follow from ``Pieces``."""

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from pyfairml.core.types import Array
from pyfairml.inference.influence import Pieces


def critical_value(alpha: float, df: float) -> float:
    """The z with P(|T| > z) = alpha, for Student's T; the normal if ``df`` is infinite."""
    return -float(ndtri(alpha / 2) if np.isinf(df) else stdtrit(df, alpha / 2))


def two_sided(statistic: Array, df: float) -> Array:
    """P(|T| > |statistic|)."""
    return 2 * (ndtr(-np.abs(statistic)) if np.isinf(df) else stdtr(df, -np.abs(statistic)))


def limits(pieces: Pieces, z: float) -> Array:
    """The least and the greatest target within distance z of the data, (m, 2)."""
    near = (pieces.low <= z) & (pieces.high >= -z)
    low, high = np.maximum(pieces.low[near, None], -z), np.minimum(pieces.high[near, None], z)
    centre, slope, spread = pieces.centre[near], pieces.slope[near], pieces.spread[near]
    best = z * slope / np.maximum(np.hypot(slope, spread), np.finfo(float).tiny)
    found = []
    for sign in (-1, 1):
        d = np.clip(sign * best, low, high)
        ends = centre + slope * d + sign * spread * np.sqrt(z**2 - d**2)
        if pieces.reach is not None:
            reach = pieces.reach[near] * (1 + z * pieces.reach_error)
            ends = np.clip(ends, -reach, reach)
        found.append(sign * np.max(sign * ends, axis=0))
    return np.column_stack(found)


def distance_to_zero(pieces: Pieces) -> Array:
    """The least z at which ``limits`` holds 0, (m,).

    Either one piece reaches 0, or the target jumps and there is a piece on each side of 0.
    """
    centre, slope = pieces.centre, pieces.slope
    # The floor stands in for a spread of 0, at which only one D gives a target of 0.
    spread = np.maximum(pieces.spread, 1e-8 * np.abs(slope))
    with np.errstate(divide="ignore", invalid="ignore"):
        best = np.nan_to_num(-centre * slope / (slope**2 + spread**2))
        d = np.clip(best, pieces.low[:, None], pieces.high[:, None])
        reached = np.fmin.reduce(np.hypot(d, (centre + slope * d) / spread), axis=0)
    nearest = np.clip(0.0, pieces.low, pieces.high)[:, None]
    values = centre + slope * nearest
    sides = [np.where(sign * values > 0, np.abs(nearest), np.inf).min(axis=0) for sign in (-1, 1)]
    return np.fmin(reached, np.maximum(*sides))
