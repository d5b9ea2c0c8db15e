"""The learnt form of a formula's terms: factors, and the columns that their products make."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

from pyfairml.core.types import Array
from pyfairml.design.expression import Expression
from pyfairml.design.transforms import State

#: A product of indicators with more columns than this is stored sparse.
SPARSE_ABOVE = 64


@dataclass(frozen=True, eq=False)
class Factor:
    """An expression and what it learnt from the training rows.

    Attributes:
        expression: How to compute it.
        state: What each stateful call in it learnt, such as a spline's knots.
        levels: Its levels in order, or None if it is numeric.
        width: Its number of columns, if it is numeric.
    """

    expression: Expression
    state: dict[int, State]
    levels: tuple[Any, ...] | None = None
    width: int = 1


@dataclass(frozen=True, eq=False)
class Coding:
    """The columns that one factor brings to a product.

    Attributes:
        factor: The factor's label.
        names: The name of each column.
        indicators: Whether the columns are 0/1 indicators of levels.
        omitted: The position of the level or numeric column that is left out, if one is.
        contrasts: A row of values for each level, for any other coding of levels.
    """

    factor: str
    names: tuple[str, ...]
    indicators: bool = False
    omitted: int | None = None
    contrasts: Array | None = None


@dataclass(frozen=True, eq=False)
class Product:
    """Every product of one column from each coding. The first coding's column changes fastest."""

    codings: tuple[Coding, ...]

    @property
    def width(self) -> int:
        """The number of columns."""
        return math.prod(len(coding.names) for coding in self.codings)

    @property
    def indicators(self) -> int:
        """The number of cells that the indicators make, of which a row is in one at most."""
        return math.prod(len(coding.names) for coding in self.codings if coding.indicators)

    @property
    def is_sparse(self) -> bool:
        """Whether the columns are stored sparse."""
        return self.indicators > SPARSE_ABOVE

    @property
    def names(self) -> list[str]:
        """The name of each column."""
        choices = product(*(coding.names for coding in reversed(self.codings)))
        return [":".join(reversed(choice)) for choice in choices]


@dataclass(frozen=True, eq=False)
class Term:
    """One term of a formula: the labels of its factors, and the products that give its columns."""

    factors: tuple[str, ...]
    products: tuple[Product, ...]

    @property
    def label(self) -> str:
        """The term as it is named in the results."""
        return ":".join(self.factors)

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each column."""
        return tuple(name for part in self.products for name in part.names)
