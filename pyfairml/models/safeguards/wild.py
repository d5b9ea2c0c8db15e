"""Rows that lie far from all the others: in η, or in a sensitive value, the response or the offset.

One such row can hold most of the variance of which unfairness is a share.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pyfairml.core.types import Array, Indices, Mask
from pyfairml.responses import Numeric
from pyfairml.rows.block import Block
from pyfairml.rows.linear import Predictor
from pyfairml.rows.rows import Rows

#: A score or an offset is wild beyond this many robust sd from its median.
WILD_SD = 8.0
_SD_PER_MAD = 1.4826
# Quantiles are those of all the rows up to this many, and beyond it of evenly spaced ones.
_MOST_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Wild:
    """Marks the rows in which any of some values is over ``reach`` from its ``median``."""

    reason: str
    values: Callable[[Block], Array]
    median: Array
    reach: Array

    def __call__(self, block: Block) -> Mask:
        return (np.abs(self.values(block) - self.median) > self.reach).any(axis=1)


def wild_scores(rows: Rows, link: Predictor) -> list[Wild]:
    """The rows that are wild in η, if any: first the very wild, which may be all that matter."""
    median, reach, furthest = _spread(rows, link, gap=1.0)
    reaches = [times * reach for times in (8, 1) if (furthest > times * reach).any()]
    return [Wild("its score is extreme", link, median, reach) for reach in reaches]


def wild_inputs(rows: Rows) -> list[Wild]:
    """The rows that are wild in a sensitive amount, in a numeric response or in the offset.

    Shares, counts and costs are skewed by nature, so a value must also lie beyond a gap: 4 times as
    far from the median as the next one in.
    """
    layout, has_amount = rows.layout, isinstance(rows.layout.response, Numeric)
    amounts = [term.at for term in layout.terms if term.is_sensitive and not term.levels]
    if not (amounts or has_amount or layout.has_offset):
        return []
    values = partial(_inputs, np.r_[(slice(0, 0), *amounts)], has_amount)
    median, reach, furthest = _spread(rows, values, gap=4.0)
    reason = "a sensitive value, the response or the offset is extreme"
    return [Wild(reason, values, median, reach)] if (furthest > reach).any() else []


def _inputs(sensitive: Indices, has_amount: bool, block: Block) -> Array:
    parts = [block.columns.array(sensitive), block.y[:, : None if has_amount else 0]]
    return np.column_stack(parts if block.offset is None else [*parts, block.offset])


def _spread(rows: Rows, values: Callable[[Block], Array], gap: float) -> Array:
    """Each column's median, the distance from it past which a row is wild, and the greatest one."""
    step = -(-rows.layout.n_rows // _MOST_ROWS)

    def of_block(block: Block) -> tuple[Array, Array, Array]:
        found = values(block)
        return found[::step], block.weights[::step], np.array([found.min(0), found.max(0)])

    sample, weights, ends = map(np.concatenate, zip(*rows.each(of_block), strict=True))
    found = []
    for column, extremes in zip(sample.T, ends.T, strict=True):
        (median,) = _quantiles(column, weights, 0.5)
        distances, reach = np.abs(column - median), np.inf
        # Rows at the median say nothing of the spread: most counts, say, may be 0.
        if (moved := distances > 1e-12 * abs(median)).any():
            typical, large = _quantiles(distances[moved], weights[moved], 0.5, 0.9)
            # Where a tenth of the rows lie far out, they are no longer a few.
            reach = max(WILD_SD * _SD_PER_MAD * typical, 2 * large)
            outer = np.append(np.sort(distances[distances >= large]), np.inf)
            edge = outer[np.argmax(outer[1:] > np.maximum(gap * outer[:-1], reach))]
            reach = max(reach, gap * edge)
        found.append([median, reach, np.abs(extremes - median).max()])
    return np.array(found).T


def _quantiles(values: Array, weights: Array, *shares: float) -> Array:
    if weights.min() == weights.max():
        return np.sort(values)[np.ceil(np.multiply(shares, len(values)) - 1e-9).astype(int) - 1]
    return np.quantile(values, shares, weights=weights, method="inverted_cdf")
