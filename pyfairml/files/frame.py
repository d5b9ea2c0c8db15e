"""From a grid of cells to a data frame: names, row names and types."""

from collections import Counter
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.files.column import Column
from pyfairml.files.grid import Grid, Strings
from pyfairml.files.numbers import all_match, cast, some
from pyfairml.files.options import Options
from pyfairml.files.trim import ends_in_sums


def to_frame(
    grid: Grid, options: Options, notes: list[Note], comma_likely: bool = False
) -> pd.DataFrame:
    """Type the columns. ``comma_likely`` says that the file's style suggests decimal commas."""
    if len(grid) == 0:
        raise InputError(f"{grid.place} has no rows under {listing(filter(None, grid.names))}.")
    grid = grid.select(
        [
            at
            for at, name in enumerate(grid.names)
            if name or some(pc.not_equal(grid.columns[at], ""))
        ]
    )
    index = None
    if grid.names[0] == "" and _are_row_names(grid.columns[0]):
        index = row_index(grid.columns[0])
        grid = grid.select(list(range(1, len(grid.names))))
    grid = _name_columns(grid, options, notes)

    columns = [
        Column(name, cells, options, grid.place, grid.lines, notes, stored)
        for name, cells, stored in zip_longest(grid.names, grid.columns, grid.stored or ())
    ]
    for column in columns:
        column.study()
    proven = {column.evidence for column in columns} - {""}
    values = {}
    while columns:  # each column's working copies are freed as soon as it is done
        column = columns.pop(0)
        values[column.name] = column.finish(proven, comma_likely)
    frame = pd.DataFrame(values, index=index, copy=False)

    if ends_in_sums(frame):
        notes.append(
            Note(
                f"Skipped line {grid.lines[-1]:,} of {grid.place}, which holds the sums of the "
                "rows above. If it is data, move it higher up."
            )
        )
        return frame.iloc[:-1].copy()
    return frame


def _are_row_names(cells: Strings) -> bool:
    """Row names are all there, all different, and not measurements."""
    if some(pc.equal(cells, "")) or len(pc.unique(cells)) < len(cells):
        return False
    return all_match(cells, r"\d+") or not all_match(cells, r"[-+]?[\d.,]+([eE][-+]?\d+)?")


def row_index(names: Strings) -> pd.Index:
    """Row names as an index; the default one if they only count the rows."""
    counts = cast(names, pa.int64()) if all_match(names, r"0|[1-9]\d*") else None
    if counts is None:
        return pd.Index(names.to_pandas().array)
    numbers = np.asarray(counts)
    if len(numbers) == 0 or (numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()):
        return pd.RangeIndex(len(numbers))
    return pd.Index(numbers)


def _name_columns(grid: Grid, options: Options, notes: list[Note]) -> Grid:
    """Name the nameless columns, and tell apart those that share a name."""
    names = [" ".join(name.split()) if "\n" in name else name for name in grid.names]
    names = options.respelt(names, grid.place, notes)
    taken, kept = set(names), []
    first: dict[str, int] = {}
    copies: Counter[str] = Counter()
    for at, name in enumerate(list(names)):
        if name and name not in first:
            first[name] = at
        elif name and grid.columns[at].equals(grid.columns[first[name]]):
            notes.append(Note(f"{grid.place} has the column {name!r} twice; one copy was kept."))
            continue
        elif name and options.uses(name):
            raise InputError(
                f"Columns {first[name] + 1} and {at + 1} of {grid.place} are both named {name!r}, "
                "but hold different values. Rename one of them."
            )
        else:
            stem = name or f"V{at + 1}"
            names[at] = stem
            while names[at] in taken:
                copies[stem] += 1
                names[at] = f"{stem}.{copies[stem]}"
            taken.add(names[at])
            if not name and options.uses(names[at]):
                notes.append(
                    Note(f"A column of {grid.place} has no name, and was called {names[at]!r}.")
                )
        kept.append(at)
    return replace(grid, names=names).select(kept)
