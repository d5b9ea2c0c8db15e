"""A small share of a large sample, to find a starting point on."""

from dataclasses import replace

import numpy as np

from pyfairml.data.block import Block
from pyfairml.data.rows import MemoryRows, Rows


def thinned(rows: Rows, step: int) -> Rows:
    """The first 1 / ``step`` of every block, which spans the sample however it is sorted."""

    def head(block: Block) -> Block:
        return block.take(np.arange(-(-len(block) // step)))

    kept = rows.map(head).cached()
    n_rows, total = kept.sum(lambda block: (len(block), float(block.weights.sum())))
    layout = replace(rows.layout, n_rows=n_rows, nobs=total, repeats=total)
    if rows.in_memory:
        return MemoryRows.split(kept.to_arrays(), layout)
    return kept.map(lambda block: block, layout)
