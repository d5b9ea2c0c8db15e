"""Sums over all pairs of rows, weighted by the distance between their responses, in O(n log n)."""

from collections.abc import Callable

import numpy as np

from pyfairml.core.types import Array
from pyfairml.families.base import Family
from pyfairml.rows.block import Block
from pyfairml.rows.per_row import PerRow
from pyfairml.rows.rows import Rows


def by_position(rows: Rows, family: Family) -> Rows:
    """The rows by falling position of the response, where the distance depends on one."""

    def key(block: Block) -> Array:
        position = family.distance(block)[0]
        return np.zeros(0) if position is None else -position

    if rows.layout.response.classes:
        return rows
    return rows.sorted_by(key, split_ties=True, name=family.name)


def pair_sums(rows: Rows, family: Family, values: Callable[[Block], Array]) -> PerRow:
    """Σ_j w_j d(y_i, y_j) v_j for every row i, (n, m).

    With rows in rising order of t, Σ_j w_j |t_i − t_j| v_j = t_i (2P_i − P) − (2Q_i − Q), where P_i
    and Q_i are the running sums of w v and w t v, and P and Q their totals. Where the distance also
    takes different groups, such sums are kept for each group.

    Args:
        rows: The sample, by falling position; t is minus the position.
        family: Defines the distance d.
        values: Gives v for a block, (n, m).
    """

    def middle(block: Block) -> float:
        position = family.distance(block)[0]
        return 0.0 if position is None else position[len(position) // 2]

    origin = float(np.median(list(rows.each(middle))))

    def totals(block: Block) -> Array:
        position, groups = family.distance(block)
        members = block.weights[:, None] * (1.0 if groups is None else groups)
        t = 0.0 if position is None else origin - position[:, None]
        v = values(block)
        return np.stack([members.T @ v, (members * t).T @ v])

    total = rows.sum(totals)

    def sums(block: Block, before: Array) -> Array:
        position, groups = family.distance(block)
        others = np.ones((len(block), 1)) if groups is None else 1 - groups
        if position is None:
            return others @ total[0]
        t, v = origin - position[:, None], values(block)
        result = np.zeros(v.shape)
        for group in range(others.shape[1]):
            members = block.weights if groups is None else block.weights * groups[:, group]
            weighted = v * members[:, None]
            plain = 2 * (before[0, group] + np.cumsum(weighted, axis=0)) - total[0, group]
            moment = 2 * (before[1, group] + np.cumsum(weighted * t, axis=0)) - total[1, group]
            result += others[:, [group]] * (t * plain - moment)
        return result

    return PerRow(sums, (rows.scan(totals),))
