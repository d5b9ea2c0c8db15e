"""The cells of a text file or a sheet, before they have types."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow.compute as pc

from pyfairml.core.types import Indices, Mask

#: An Arrow array of text, chunked or not.
Strings: TypeAlias = Any


def mask(flags: Any) -> Mask:
    """Arrow booleans as a numpy mask, with null as false."""
    return np.asarray(pc.fill_null(flags, False))


@dataclass(frozen=True)
class Grid:
    """Trimmed cells under their names. An empty cell is ``""``.

    Attributes:
        place: The file, and the sheet if any, as messages name it.
        names: The header's cells, one for each column.
        columns: The cells below the header.
        lines: The line of the file, or row of the sheet, on which each row starts.
        lengths: The number of cells that each row had before it was padded, in a text file.
        stored: For each column of a sheet, the cells that it holds as numbers.
    """

    place: str
    names: list[str]
    columns: list[Strings]
    lines: Indices
    lengths: Indices | None = None
    stored: list[Mask] | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def rows(self, start: int, stop: int) -> list[list[str]]:
        """A few rows as lists."""
        parts = [column[start:stop].to_pylist() for column in self.columns]
        return [list(row) for row in zip(*parts, strict=True)]

    def keep(self, rows: Mask) -> "Grid":
        """Some of the rows."""
        count = int(rows.sum())
        leading = rows[:count].all()  # a slice copies nothing
        return replace(
            self,
            columns=[cells[:count] if leading else cells.filter(rows) for cells in self.columns],
            lines=self.lines[rows],
            lengths=None if self.lengths is None else self.lengths[rows],
            stored=None if self.stored is None else [cells[rows] for cells in self.stored],
        )

    def select(self, columns: list[int]) -> "Grid":
        """Some of the columns."""
        return replace(
            self,
            names=[self.names[at] for at in columns],
            columns=[self.columns[at] for at in columns],
            stored=None if self.stored is None else [self.stored[at] for at in columns],
        )

    def matching(self, row: list[str]) -> Mask:
        """The rows that equal a given one."""
        found = np.ones(len(self), dtype=bool)
        for cells, value in zip(self.columns, row, strict=True):
            found &= mask(pc.equal(cells, value))
            if not found.any():
                break
        return found
