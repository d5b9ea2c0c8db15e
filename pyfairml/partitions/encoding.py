"""Encoding partitions with a finished design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note
from pyfairml.core.types import Array
from pyfairml.design.assemble import WeightTotals
from pyfairml.design.beside import Levels, attach, beside_values, present
from pyfairml.design.complete import Attrition
from pyfairml.design.encoder import Encoded, Encoder
from pyfairml.design.evaluate import Value, extrapolation_notes
from pyfairml.design.response import censored_code, read_status
from pyfairml.design.source import open_source
from pyfairml.design.variable import Variable
from pyfairml.partitions.keeping import has_room, kept
from pyfairml.partitions.rows import Extent, PartitionedRows
from pyfairml.partitions.table import Table
from pyfairml.partitions.tally import Named, Tally
from pyfairml.rows.block import Block, Layout
from pyfairml.rows.rows import add


@dataclass(frozen=True, eq=False)
class Census:
    """What encoding found in one partition.

    Attributes:
        statuses: The values that a survival status takes.
        beyond: The number of rows that each spline was extrapolated for.
        signature: Sums of squares, by which a later pass knows that it has the same rows.
    """

    extent: Extent
    layout: Layout
    lost: Attrition
    totals: WeightTotals
    statuses: frozenset[float]
    beyond: Named
    signature: Array


def _signature(blocks: Sequence[Block]) -> Array:
    def of_block(block: Block) -> Array:
        columns, offset = block.columns, np.zeros(1) if block.offset is None else block.offset
        dense, origin = columns.dense, columns.origin[columns.dense_at]
        squares = np.vecdot(dense.T, dense.T) + origin * (2 * dense.sum(0) + len(block) * origin)
        thin = 0 if columns.sparse is None else columns.sparse.indices.sum(dtype=float)
        rest = [len(block), block.weights.sum(), offset @ offset, thin]
        return np.concatenate([rest, (block.y**2).sum(axis=0), squares])

    with np.errstate(over="ignore", invalid="ignore"):
        return reduce(add, map(of_block, blocks)) if blocks else np.zeros(0)


@dataclass(frozen=True, eq=False)
class Encoding:
    """How to turn any partition of a table into blocks.

    Attributes:
        given: The column of each role that the rows have.
        beside: The columns to set beside the rows, with their levels.
    """

    encoder: Encoder
    given: Mapping[str, str]
    beside: Levels = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return tuple(dict.fromkeys([*self.encoder.needed, *self.given.values(), *self.beside]))

    def complete(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of a partition that have every value, and a weight above 0."""
        return table[self.encoder.read(open_source(table), self.given)[1].kept]

    def _encode(self, table: pd.DataFrame) -> tuple[list[Block], Encoded, Any]:
        source = open_source(table)
        variables, found = self.encoder.read(source, self.given)
        made = self.encoder.build(variables, source.index, found.kept, self.given, alone=False)
        rows = made.rows
        if self.beside:
            others = {name: source.read(name).within(made.kept) for name in self.beside}
            rows = attach(rows, beside_values(others, self.beside))
        lost = partial(found.attrition, variables, self.encoder.protected, alone=False)
        return list(rows.each(lambda block: block)), made, lost

    def census(self, table: pd.DataFrame) -> Census:
        """Encode a partition, and keep only what was found."""
        blocks, made, lost = self._encode(table)
        weights = np.concatenate([np.zeros(0), *(block.weights for block in blocks)])
        response, statuses = self.encoder.design.response, frozenset[float]()
        if response.kind == "survival" and made.response:
            statuses = frozenset(np.unique(read_status(response.names[1], made.response[1])))
        return Census(
            Extent.of(blocks),
            made.rows.layout,
            lost(),
            WeightTotals.of(weights),
            statuses,
            Named(made.beyond),
            _signature(blocks),
        )

    def blocks(self, totals: WeightTotals, signature: Array, table: pd.DataFrame) -> list[Block]:
        """A partition's blocks, with their weights on the scale of the whole table's."""
        blocks, made, _ = self._encode(table)
        found = _signature(blocks)
        if found.shape != signature.shape or not np.allclose(found, signature, 1e-9, 0, True):
            raise InputError(
                "The rows have changed since they were first read. Partitions are read again for "
                "each pass, so their files must stay as they are, and random steps such as "
                "sample() need a random_state. Call persist() on a Dask frame to fix its rows."
            )
        if "weights" not in self.given:
            return blocks
        frequency = made.rows.layout.frequency
        return [replace(b, weights=totals.rescaled(b.weights, frequency)) for b in blocks]

    def tallies(self, names: Sequence[str], table: pd.DataFrame) -> Named:
        """A tally of the values that some columns have in the complete rows."""
        source = open_source(table)
        rows = self.encoder.read(source, self.given)[1].kept
        columns = {name: present(source.read(name).within(rows)) for name in names}
        return Named({n: Tally.of(v, None, False) for n, v in columns.items() if len(v)})


def encode_table(
    table: Table, encoding: Encoding
) -> tuple[Encoding, PartitionedRows, Attrition, list[Note]]:
    """The rows, after a pass that counts and checks them, with the encoding that gives them."""
    parts = table.parts(encoding.names)
    found: list[Census] = parts.then(encoding.census).gather()
    if statuses := frozenset().union(*(census.statuses for census in found)):
        settled = _with_statuses(encoding, np.array(sorted(statuses)))
        if settled is not encoding:
            return encode_table(table, settled)
    lost, totals, beyond = reduce(add, ((c.lost, c.totals, c.beyond) for c in found))
    parts = parts.then(partial(encoding.blocks, totals), [census.signature for census in found])
    extents = [census.extent for census in found]
    if has_room(sum(extent.n_bytes for extent in extents)):
        parts = kept(parts)
    rows = PartitionedRows(parts, extents, totals.counted(found[0].layout))
    return encoding, rows, lost, extrapolation_notes(beyond.items)


def _with_statuses(encoding: Encoding, statuses: Array) -> Encoding:
    """A partition whose statuses are all 1 must read them as the whole table does."""
    design = encoding.encoder.design
    name = design.response.names[1]
    statuses = read_status(name, Value({name: Variable("number", statuses)}))
    censored = censored_code(design.response, statuses)
    if censored == design.response.censored:
        return encoding
    design = replace(design, response=replace(design.response, censored=censored))
    return replace(encoding, encoder=replace(encoding.encoder, design=design))
