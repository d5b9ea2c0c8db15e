"""Harrell's concordance index."""

import numpy as np

from pyfairml.core.types import Array, Indices
from pyfairml.responses import Survival


def concordance(response: Survival, y: Array, risk: Array, weights: Array) -> float:
    """The share of comparable pairs in which the row that fails first has the higher risk.

    An event is compared with the other rows of its stratum that are at risk then, unless they fail
    then too. A pair counts w_i w_j, and half that if its risks are equal. With no pair, it is NaN.
    """
    time, status = response.time(y), response.event(y)
    start, stratum = response.start(y), response.stratum(y)
    rank, failed = _ranks(risk), np.flatnonzero(status)
    times, steps = np.unique(time if start is None else np.append(time, start), return_inverse=True)
    # Within a stratum, keys fall with time, and a row censored at an event's time outlives it.
    first = np.zeros_like(rank) if stratum is None else stratum * 2 * len(times)
    keys = first + 2 * (len(times) - 1 - steps.reshape(-1, len(time)))
    keys[0] += status > 0
    failed = failed[np.argsort(keys[0, failed])]
    pairs = np.zeros(2)
    for sign, key in zip((1, -1), keys, strict=False):  # those who outlive it, less those to come
        order = np.argsort(key)
        spans = np.searchsorted(key[order], [first[failed], keys[0, failed]])
        pairs += sign * _lower(rank[order], weights[order], spans, rank[failed]) @ weights[failed]
    return float(pairs[0] / pairs[1]) if pairs[1] > 0 else float("nan")


def _ranks(risk: Array) -> Indices:
    """Dense ranks. Equal rows can get risks that differ by rounding, and those tie."""
    values, which = np.unique(risk, return_inverse=True)
    sizes = np.abs(values)
    with np.errstate(invalid="ignore"):
        is_tied = np.diff(values) < 1e-13 * (np.minimum(sizes[1:], sizes[:-1]) + np.median(sizes))
    return np.append(0, np.cumsum(~is_tied))[which]


def _lower(ranks: Indices, weights: Array, spans: Indices, limits: Indices) -> Array:
    """In each span of rows, the weight of ranks below its limit (half if equal), and of all.

    From the highest bit down, rows are put in stable order of that bit, and each span follows the
    rows that still agree with its limit: a wavelet matrix, in O(n log n).
    """

    def within(values: Array) -> Array:
        totals = np.append(0.0, np.cumsum(values))
        return totals[spans[1]] - totals[spans[0]]

    lower, total = np.zeros(len(limits)), within(weights)
    for bit in reversed(range(int(ranks.max()).bit_length())):
        is_low, goes_high = ranks & (1 << bit) == 0, limits & (1 << bit) > 0
        lower += goes_high * within(weights * is_low)
        n_low = np.append(0, np.cumsum(is_low))
        moved = n_low[spans]
        spans = np.where(goes_high, n_low[-1] + spans - moved, moved)
        order = np.argsort(~is_low, kind="stable")
        ranks, weights = ranks[order], weights[order]
    return np.stack([lower + within(weights) / 2, total])
