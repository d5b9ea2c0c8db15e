"""Intervals for coefficients that a penalty shrinks just enough to meet a bound.

At any fixed penalty λ, the coefficients α(λ) and the unfairness u(λ) are smooth in the data. The
target is α(0) if u(0) ≤ r, and otherwise α(λ) at the λ with u(λ) = r. Each λ is thus one hypothesis
about smooth quantities, and the interval is the range of α over all those that the data allow.
"""

from dataclasses import dataclass

import numpy as np

from pyfairml.core.types import Array, Indices
from pyfairml.inference.influence import Pieces

# No p-value tells distances beyond this many standard errors apart.
_FAR = 40.0
_LEAST_ERROR = 1e-9
_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """A fit's sensitive coefficients and unfairness along a rising penalty that starts at 0.

    At penalty l the error of α is ``vectors`` @ (``gains[l]`` · g), for one random vector g.

    Attributes:
        penalties: (L,).
        alphas: (L, m).
        values: The unfairness, (L,).
        current: The position of the fit's own penalty.
        vectors: (m, m).
        gains: (L, m).
        metric: (W, w), if the unfairness goes as αᵀ(W + wλI)α; see ``Derivative``.
    """

    penalties: Array
    alphas: Array
    values: Array
    current: int
    vectors: Array
    gains: Array
    metric: tuple[Array, float] | None


def penalty_grid(halving: Array, current: float, log_error: float) -> tuple[Array, int]:
    """Penalties from 0 to far past ``halving``, close together within reach of the current one.

    Returns them with the position of the current one, whose log has the given standard error.
    """
    top = max(float(np.max(halving)), current)
    wide = np.exp(np.arange(np.log(np.min(halving)) - 10, np.log(top) + 7, 0.2))
    step = np.clip(np.nan_to_num(log_error), _LEAST_ERROR, 0.8) / 4
    grid = np.unique(np.concatenate([[0.0], wide, current * np.exp(step * np.arange(-20, 21))]))
    return grid, int(np.searchsorted(grid, current))


def shrinkage_pieces(
    path: Shrinkage, bound: float, cov: Array, at: Indices, scale: Array
) -> Pieces | None:
    """The pieces for α / ``scale``, given the covariance of g and, last, the fit's unfairness.

    The bound is ‖α‖ ≤ k ‖α̂‖ (1 + c), with k = √(r / û). The relative error of ‖α‖ is known at each
    penalty, and c, the rest, is taken from the fit's own. This is Fieller's form, which stays right
    where ‖α‖ or the rest of the model is weak.
    """
    value = path.values[path.current]
    if not value > 0:
        return None
    # The least penalty that meets the bound is taken, so only a new low can be the target's.
    values, later = np.nan_to_num(path.values), slice(path.current, None)
    kept = values >= value
    kept[later] = (values[later] <= np.minimum.accumulate(values[later])) & (values[later] > 0)
    current = int(kept[: path.current].sum())
    alphas, gains = path.alphas[kept], path.gains[kept]
    ratio = np.sqrt((value if path.current else bound) / values[kept])

    # Each penalty's statistic T, as a combination of g and the unfairness.
    statistic, rest, reach = np.zeros((len(alphas), len(cov))), np.zeros(len(cov)), None
    rest[-1] = -0.5 / value
    if path.metric is None:
        rest /= ratio[current]
    else:
        matrix, added = path.metric[0], path.metric[1] * path.penalties[kept, None]
        normal = alphas @ matrix + added * alphas
        length = np.sum(normal * alphas, axis=1, keepdims=True)
        if not (length > 0).all():
            return None
        statistic[:, :-1] = normal @ path.vectors * gains / length
        rest += statistic[current]
        sizes, axes = np.linalg.eigh(matrix)
        widths = (1 / (np.maximum(sizes, 1e-14 * sizes[-1]) + added)) @ axes.T**2
        reach = ratio[:, None] * np.sqrt(length * widths) / scale
    statistic -= np.outer(ratio, rest)
    shared = statistic @ cov
    error = np.sqrt(np.maximum(np.sum(shared * statistic, axis=1), _LEAST_ERROR**2))
    distance = (ratio - 1) / error

    slope = (shared[:, :-1] * gains) @ path.vectors.T / error[:, None] / scale
    variance = _variances(path.vectors, gains, cov[:-1, :-1]) / scale**2
    spread = np.sqrt(np.maximum(variance - slope**2, 0.0))
    centre = alphas / scale + slope * distance[:, None]

    # The first piece is the slack bound. Each other joins two neighbouring penalties.
    gap = np.diff(distance)[:, None]
    joining = np.diff(centre, axis=0) / np.where(np.abs(gap) > 1e-9, gap, np.inf)
    low = np.append(-np.inf, np.minimum(distance[:-1], distance[1:]))
    high = np.append(distance[0], np.maximum(distance[:-1], distance[1:]))
    near = (low < _FAR) & (high > -_FAR)
    near[0] &= kept[0]
    if not near.any():
        return None
    if reach is not None:
        reach = np.vstack([reach[:1], np.maximum(reach[:-1], reach[1:])])[near]
    return Pieces(
        at,
        low[near],
        high[near],
        np.vstack([alphas[:1] / scale, centre[:-1] - joining * distance[:-1, None]])[near],
        np.vstack([slope[:1], joining])[near],
        np.vstack([spread[:1], (spread[:-1] + spread[1:]) / 2])[near],
        reach,
        abs(float(rest @ cov @ rest)) ** 0.5,
    )


def _variances(vectors: Array, gains: Array, cov: Array) -> Array:
    """The variance of each element of vectors @ (gains[l] · g), (L, m)."""
    parts = []
    for chunk in np.array_split(gains, 1 + gains.size * len(cov) // _CELLS):
        maps = vectors * chunk[:, None, :]
        parts.append(np.sum(maps @ cov * maps, axis=2))
    return np.concatenate(parts)
