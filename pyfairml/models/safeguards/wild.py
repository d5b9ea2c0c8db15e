"""Rows that lie far from all the others: in η, or in a column of the table.

One such row can hold most of the variance of which unfairness is a share.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from pyfairml.core.types import Array, Indices, Mask
from pyfairml.fairness.set_aside import Rule
from pyfairml.inference.estimator import Fit, LinearFit, score_cov
from pyfairml.responses import Numeric
from pyfairml.rows.block import Block
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows

# A value is wild beyond this many median absolute deviations, which is 8 robust sd.
_WILD = 8 * 1.4826
_FEW_ROWS = 1000


def wild_scores(rows: Rows, fit: Fit) -> list[Rule]:
    """The rows that are wild in η, if any: first the very wild, which may be all that matter."""
    is_known = isinstance(fit, LinearFit) and rows.glimpse() is not rows
    variance = np.diag(score_cov(rows, fit))[rows.layout.q :] if is_known else np.inf
    median, reach, furthest = _spread(rows, fit.link, variance, gap=1.0)
    reaches = [times * reach for times in (8, 1) if (furthest > times * reach).any()]
    return [Rule("its score is extreme", partial(beyond, fit.link, median, at)) for at in reaches]


def wild_inputs(rows: Rows, of_predictors: bool = True) -> list[Rule]:
    """The rows with a wild amount in S, X or y, or a wild offset.

    Shares, counts and costs are skewed by nature, so a value must also lie beyond a gap: 4 times as
    far from the median as the next one in.
    """
    layout, few = rows.layout, rows.glimpse()
    names = np.array([*layout.names, *layout.response.names, "the offset"])
    terms = [t for t in layout.terms if not t.factor_levels and (of_predictors or t.is_sensitive)]
    of_y = slice(len(layout.names), len(names) - 1) if isinstance(layout.response, Numeric) else ()
    columns = np.r_[(slice(0, 0), *(t.at for t in terms), of_y)].astype(np.intp)
    # Only a value that swells its column's variance can matter, and a few rows show that.
    # A normal variable's sd is 1.25 times its mean absolute deviation.
    variance, step = moments(rows).variance[columns], -(-few.layout.n_rows // _FEW_ROWS)
    sample = np.vstack(few.sum(lambda b: [_amounts(columns, False, b.take(slice(0, None, step)))]))
    is_swollen = np.sqrt(variance) > 1.45 * np.abs(sample - sample.mean(axis=0)).mean(axis=0)
    columns, variance = columns[is_swollen], variance[is_swollen]
    values = partial(_amounts, columns, layout.has_offset)
    if layout.has_offset:
        columns, variance = np.append(columns, -1), np.append(variance, np.inf)
    if len(columns) == 0:
        return []
    median, reach, furthest = _spread(rows, values, variance, gap=4.0)
    wild = " or ".join(names[columns][furthest > reach])
    rule = Rule(f"its value of {wild} is extreme", partial(beyond, values, median, reach))
    return [rule] if wild else []


def beyond(values: Callable[[Block], Array], median: Array, reach: Array, block: Block) -> Mask:
    """The rows in which any of some values is over ``reach`` from its ``median``."""
    return np.max(np.abs(values(block) - median) > reach, axis=1)


def _amounts(columns: Indices, with_offset: bool, block: Block) -> Array:
    """Some columns of [Z, y], and then the offset."""
    of_z, of_y = np.split(columns, [np.searchsorted(columns, block.columns.width)])
    parts = [block.columns.array(of_z), block.y[:, of_y - block.columns.width]]
    return np.hstack([*parts, block.with_offset(np.zeros((len(block), 1)))[:, : int(with_offset)]])


def _spread(
    rows: Rows, values: Callable[[Block], Array], variance: Array | float, gap: float
) -> tuple[Array, Array, Array]:
    """Each column's median, the distance from it past which a row is wild, and the greatest one.

    The quantiles are those of a ``glimpse``. If that has no wild row, and accounts for the
    ``variance`` of all the rows, then the others hold none that matters, and are not read.
    """
    few = rows.glimpse()
    parts = few.sum(lambda block: [(values(block), block.weights)])
    sample, weights = map(np.concatenate, zip(*parts, strict=True))
    median, reach = np.array([_reach(column, weights, gap) for column in sample.T]).T
    furthest = np.abs(sample - median).max(axis=0)
    if few.layout.n_rows < rows.layout.n_rows:
        seen = np.diag(np.atleast_2d(np.cov(sample.T, aweights=weights)))
        if ((furthest > reach) | (variance > 1.03 * seen)).any():
            furthest = np.max(rows.sum(lambda b: [np.abs(values(b) - median).max(0)]), axis=0)
    return median, reach, furthest


def _reach(column: Array, weights: Array, gap: float) -> tuple[float, float]:
    distances = np.abs(column - column.mean())
    if distances.max() < 6 * distances.mean():  # as tame as a normal, which saves sorting it
        return column.mean(), max(10 * distances.mean(), gap * distances.max())
    (median,) = _quantiles(column, weights, 0.5)
    distances = np.abs(column - median)
    # Rows at the median say nothing of the spread: most counts, say, may be 0.
    if not (moved := distances > 1e-12 * abs(median)).any():
        return median, np.inf
    typical, large = _quantiles(distances[moved], weights[moved], 0.5, 0.9)
    # Where a tenth of the rows lie far out, they are no longer a few.
    reach = max(_WILD * typical, 2 * large)
    outer = np.append(np.sort(distances[distances >= large]), np.inf)
    edge = outer[np.argmax(outer[1:] > np.maximum(gap * outer[:-1], reach))]
    return median, max(reach, gap * edge)


def _quantiles(values: Array, weights: Array, *shares: float) -> Array:
    if weights.min() == weights.max():
        return np.sort(values)[np.ceil(np.multiply(shares, len(values)) - 1e-9).astype(int) - 1]
    return np.quantile(values, shares, weights=weights, method="inverted_cdf")
