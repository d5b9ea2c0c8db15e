"""Harrell's concordance index."""

import numpy as np

from pyfairml.core.types import Array, Indices


def concordance(time: Array, status: Array, risk: Array, weights: Array | None = None) -> float:
    """The share of comparable pairs in which the row that fails first has the higher risk.

    Equal risks count a half. It is NaN if no pair is comparable. lifelines computes it, unless
    there are unequal weights, which lifelines does not take: a pair then counts w_i w_j.
    """
    if weights is not None and np.ptp(weights) > 0:
        return weighted_concordance(time, status, risk, weights)
    from lifelines.utils import concordance_index

    try:
        return float(concordance_index(time, -risk, status))
    except ZeroDivisionError:
        return float("nan")


def weighted_concordance(time: Array, status: Array, risk: Array, weights: Array) -> float:
    # A row censored at an event's time outlives it; two events at one time are not comparable.
    survival = 2 * np.unique(time, return_inverse=True)[1] + (status == 0)
    rank = np.unique(risk, return_inverse=True)[1]
    span = survival.max() + 1

    def outliving(group: Indices, failing: Array, others: Array) -> float:
        """Σ failing_i others_j over the pairs within a group in which j outlives i."""
        key = group * span + survival
        order = np.argsort(key)
        totals = np.append(0.0, np.cumsum(others[order]))
        after = np.searchsorted(key[order], key, side="right")
        stop = np.searchsorted(key[order], (group + 1) * span)
        return float(failing @ (totals[stop] - totals[after]))

    failing = weights * status
    pairs = outliving(np.zeros_like(rank), failing, weights)
    agreeing = outliving(rank, failing, weights) / 2
    # Two unequal ranks agree down to one bit, where the larger has a 1: count each pair there.
    for bit in range(int(rank.max()).bit_length()):
        larger = (rank >> bit) & 1
        agreeing += outliving(rank >> (bit + 1), failing * larger, weights * (1 - larger))
    return agreeing / pairs if pairs > 0 else float("nan")
