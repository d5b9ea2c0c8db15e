"""The pass that counts encoded rows, and what only the whole table tells about its blocks."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import sparse as sp

from pyfairml.core.errors import InputError, Note
from pyfairml.core.linalg import regression
from pyfairml.core.threads import in_order
from pyfairml.core.types import Array
from pyfairml.design.encoder import Encoder
from pyfairml.design.frame import Attrition, Frame
from pyfairml.responses import Survival
from pyfairml.responses.base import refuse_rows, rows_text
from pyfairml.rows.block import Block, Layout
from pyfairml.rows.moments import Moments, block_moments, moments
from pyfairml.rows.quantiles import near_ties, tied
from pyfairml.rows.rows import Extent, Parts, Rows, add


@dataclass(frozen=True, eq=False)
class Census:
    """The counts of a table's encoded rows, and so how to finish its blocks.

    Attributes:
        extents: How much each partition holds.
        checksums: What each partition is known again by. A table in memory needs none.
        unit: What the weights are divided by.
        ties: The first and last of each run of times that differ only by rounding.
    """

    layout: Layout
    lost: Attrition
    n_skipped: int
    notes: list[Note]
    extents: list[Extent]
    checksums: list[Array | None]
    unit: float
    moments: Moments | None
    ties: tuple[Array, Array] | None = None

    @classmethod
    def of(cls, encoder: Encoder, encoded: Parts, with_moments: bool) -> "Census":
        """Make the pass. A fit's first step is the moments, so they can be found on the way."""
        found = encoded.then(partial(_count, with_moments)).total()
        lost, n_skipped, totals, beyond, extents, checksums, sums = found
        layout = encoder.design.layout(
            has_response=encoder.response,
            has_offset="offset" in encoder.roles or "exposure" in encoder.roles,
            has_groups="groups" in encoder.roles,
            **totals.counts(encoder.design.weight_type == "frequency"),
        )
        notes = [
            Note(
                f"{label!r} is extrapolated for {rows_text(count)} outside the range that the "
                "spline was fitted on. Treat those predictions with care."
            )
            for label, count in beyond.items()
        ]
        unit = totals.unit(layout.frequency)
        sums = sums and sums.scaled(1 / unit)
        census = cls(layout, lost, n_skipped, notes, extents, checksums, unit, sums)
        if layout.n_rows and (times := layout.response.time_columns):
            ties = near_ties(census.rows(encoded, keep=False), lambda block: block.y[:, times])
            return replace(census, ties=ties) if len(ties[0]) else census
        return census

    def placed(self, frames: Parts) -> Parts:
        """The frames, with their ``start`` if their rows are in the order of the census."""
        starts = list(accumulate((extent.n_rows for extent in self.extents[:-1]), initial=0))
        return frames.then(_placed, starts, self.checksums)

    def rows(self, encoded: Parts, keep: bool = True) -> Rows:
        """The finished rows, which are kept for later passes where there is room."""
        finish = partial(_finished, self.unit, self.layout.response.time_columns, self.ties)
        n_bytes = sum(extent.n_bytes for extent in self.extents) if keep else np.inf
        rows = self.placed(encoded).then(finish).kept(n_bytes).rows(self.layout, self.extents)
        rows.known_moments = self.moments
        return rows


def _count(with_moments: bool, frame: Frame) -> tuple[Any, ...]:
    each = in_order(
        lambda block: block_moments(block, block.y), frame.blocks if with_moments else []
    )
    with np.errstate(over="ignore", invalid="ignore"):
        sums = reduce(add, each, None)
    beyond = {label: value.beyond for label, value in frame.values.items() if value.beyond}
    own = [Extent.of(frame.blocks)], [None if frame.table is None else frame.checksums()]
    return frame.lost, frame.n_skipped, frame.totals(), beyond, *own, sums


def _placed(start: int, checksums: Array | None, frame: Frame) -> Frame:
    if checksums is None:
        return frame
    again = frame.checksums()
    if again.shape != checksums.shape or not np.allclose(again[0], checksums[0], 1e-9, 0):
        raise InputError(
            "The rows have changed since they were first read. Partitions are read again for each "
            "pass, so their files must stay as they are, and random steps such as sample() need a "
            "random_state. Call persist() on a Dask frame to fix its rows."
        )
    return replace(frame, start=start if np.allclose(again, checksums, 1e-9, 0) else None)


def _finished(
    unit: float, times: list[int], ties: tuple[Array, Array] | None, frame: Frame
) -> list[Block]:
    """A partition's blocks, with the weights, positions and tied times of the whole table."""
    blocks, first = [], 0
    for block in frame.blocks:
        changes: dict[str, Any] = {} if unit == 1 else {"weights": block.weights / unit}
        if frame.start is not None:
            changes["positions"] = np.arange(frame.start + first, frame.start + first + len(block))
        if ties is not None:
            changes["y"] = y = block.y.copy()
            y[:, times] = tied(y[:, times], *ties)
            if len(times) > 1:
                fault, time = "The time differs from its start only by rounding", y[:, times[0]]
                refuse_rows(time <= y[:, times[1]], fault, time, frame.index[first:])
        blocks.append(replace(block, **changes))
        first += len(block)
    return blocks


def check_strata(rows: Rows) -> None:
    """Refuse strata that explain most of S, or of any combination of its columns."""
    response, layout = rows.layout.response, rows.layout
    assert isinstance(response, Survival)
    count, q = len(response.strata), layout.q
    if count > 0.9 * layout.nobs:
        raise InputError(
            f"There are {count:,} strata in {rows_text(layout.n_rows)}, so few rows have another "
            "to be compared with. Cut a measurement into bands, or make it a predictor."
        )
    whole = moments(rows).take(np.arange(q))

    def totals(block: Block) -> Array:
        where = response.stratum(block.y), np.arange(len(block))
        members = sp.csr_array((block.weights, where), (count, len(block)))
        return members @ np.column_stack([np.ones(len(block)), block.S - whole.mean])

    sums = rows.sum(totals)
    between = sums[:, 1:].T @ (sums[:, 1:] / sums[:, :1])
    shares = regression(whole.scatter, between)
    explained = float(np.linalg.eigvals(shares).real.max())
    # Small strata explain a part of anything by chance.
    chance = min((np.sqrt(count - 1) + np.sqrt(q - 1)) ** 2 / max(layout.nobs - 1, 1), 0.98)
    if explained - chance > (1 - chance) / 2:
        name = layout.sensitive[
            int(np.argmax(np.diag(between) / np.maximum(np.diag(whole.scatter), 1e-300)))
        ]
        raise InputError(
            f"The strata stand for the sensitive attributes, above all {name!r}: they explain "
            f"{explained:.0%} of their variance. Each stratum has a baseline hazard of its own, "
            "which would escape the bound. Take that column out of strata(), and make it a "
            "predictor."
        )
