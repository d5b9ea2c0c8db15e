"""Rows that lie far from all the others: in η, or in a column of the table.

One such row can hold most of the variance of which unfairness is a share.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pyfairml.core.types import Array, Indices, Mask
from pyfairml.responses import Numeric
from pyfairml.rows.block import Block, Predictor
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows

#: A score or an offset is wild beyond this many robust sd from its median.
WILD_SD = 8.0
_SD_PER_MAD = 1.4826
# Quantiles are those of all the rows up to this many, and beyond it of evenly spaced ones.
_MOST_ROWS = 50_000
_FEW_ROWS = 1000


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


def wild_inputs(rows: Rows, of_predictors: bool = True) -> list[Wild]:
    """The rows with a wild amount in S, X or y, or a wild offset.

    Shares, counts and costs are skewed by nature, so a value must also lie beyond a gap: 4 times as
    far from the median as the next one in.
    """
    layout = rows.layout
    terms = [t for t in layout.terms if not t.levels and (of_predictors or t.is_sensitive)]
    columns = np.r_[(slice(0, 0), *(t.at for t in terms if not t.factor_levels))]
    if isinstance(layout.response, Numeric):
        columns = np.r_[columns, len(layout.names) + np.arange(len(layout.response.names))]
    if len(columns):
        # Only a value that swells its column's variance can matter, and a few rows show that.
        step, values = -(-layout.n_rows // _FEW_ROWS), partial(_amounts, columns, False)
        sample = np.vstack(list(rows.each(lambda b: values(b.take(slice(None, None, step))))))
        usual = np.quantile(np.abs(sample - np.median(sample, axis=0)), 0.9, axis=0)
        columns = columns[np.sqrt(moments(rows).variance[columns]) > 0.7 * usual]
    if len(columns) == 0 and not layout.has_offset:
        return []
    values = partial(_amounts, columns, layout.has_offset)
    median, reach, furthest = _spread(rows, values, gap=4.0)
    names = np.array([*layout.names, *layout.response.names, "the offset"])
    wild = names[np.append(columns, [-1] * layout.has_offset).astype(int)][furthest > reach]
    reason = f"its value of {' or '.join(wild)} is extreme"
    return [Wild(reason, values, median, reach)] if len(wild) else []


def _amounts(columns: Indices, with_offset: bool, block: Block) -> Array:
    """Some columns of [Z, y], and then the offset."""
    of_z, of_y = np.split(columns, [np.searchsorted(columns, block.columns.width)])
    parts = [block.columns.array(of_z), block.y[:, of_y - block.columns.width]]
    return np.column_stack([*parts, block.offset] if with_offset else parts)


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
