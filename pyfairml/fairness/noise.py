"""How the unfairness of a fixed model varies from sample to sample."""

from dataclasses import dataclass

from pyfairml.data.per_row import PerRow
from pyfairml.data.rows import Rows


@dataclass(frozen=True, eq=False)
class Noise:
    """The influence of each row on the unfairness of a model that is held fixed.

    Attributes:
        rows: The rows, in the order that ``terms`` needs.
        value: The unfairness on these rows.
        terms: Gives (n, 1 + m). The weighted mean of the first column is the value's error to
            first order. For a value that is a squared length ‖v‖², the other columns are the
            influence on v, which gives the second order; that is all there is where v = 0.
        squared: Whether the value is a square, whose root is closer to normal than it is itself.
    """

    rows: Rows
    value: float
    terms: PerRow
    squared: bool = True
