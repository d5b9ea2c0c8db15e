"""A small table of labelled numbers, by which a model adds to its own summary."""

from dataclasses import dataclass

from pyfairml.core.types import Array


@dataclass(frozen=True, eq=False)
class FigureTable:
    """Numbers with a label for each row and column.

    Attributes:
        heading: What the rows are. It stands above their labels.
        rows: The label of each row.
        columns: The label of each column. A column of whole numbers above 1 is shown as counts.
        values: The figures. NaN is shown as a dash.
    """

    heading: str
    rows: tuple[str, ...]
    columns: tuple[str, ...]
    values: Array
