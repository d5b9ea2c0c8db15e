"""The terms of S and X: the columns that each makes, and the levels that those stand for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse as sp

from pyfairml.core.types import Array, Indices

#: A product of indicators with more columns than this is stored sparse.
SPARSE_ABOVE = 64


@dataclass(frozen=True, eq=False)
class Coding:
    """The columns that one factor brings to a product.

    Attributes:
        indicators: Whether the columns are 0/1 indicators of levels.
        omitted: The position of the level or numeric column that is left out, if one is.
        contrasts: A row of values for each level, for any other coding of levels.
    """

    factor: str
    names: tuple[str, ...]
    indicators: bool = False
    omitted: int | None = None
    contrasts: Array | None = None

    def by_level(self, levels: Sequence[Any]) -> Any:
        """The columns' values at each level, as a sparse matrix. A number's level is its value."""
        if self.indicators:
            kept = [at for at in range(len(levels)) if at != self.omitted]
            return sp.eye_array(len(levels), format="csc")[:, kept]
        values = np.array(levels, float)[:, None] if self.contrasts is None else self.contrasts
        return sp.csc_array(values)


@dataclass(frozen=True, eq=False)
class Product:
    """Every product of one column from each coding. The first coding's column changes fastest."""

    codings: tuple[Coding, ...]

    @cached_property
    def width(self) -> int:
        return math.prod(len(coding.names) for coding in self.codings)

    @property
    def indicators(self) -> int:
        """The number of cells that the indicators make, of which a row is in one at most."""
        return math.prod(len(coding.names) for coding in self.codings if coding.indicators)

    @property
    def is_sparse(self) -> bool:
        return self.width > SPARSE_ABOVE and self.indicators > SPARSE_ABOVE

    @property
    def names(self) -> Sequence[str]:
        if len(self.codings) == 1:
            return self.codings[0].names
        choices = product(*(coding.names for coding in reversed(self.codings)))
        return [":".join(reversed(choice)) for choice in choices]


@dataclass(frozen=True, eq=False)
class Term:
    """One term of a formula, as columns of Z = [S, X].

    Booleans and numbers with just two values count as having levels, as text and categories do.

    Attributes:
        factors: The labels of its factors.
        start: The position in Z of its first column.
        factor_levels: The levels of each of its factors that has any.
        slots: Where ``Block.codes`` holds the level of each of those. A lone predictor with two
            values has no slot, since its own column tells.
        column: The table's column, if the term is a numeric one as it stands: ``race``, and not
            ``I(race)`` or ``C(race)``.
        values: The distinct values of a term that is one number, if it is sensitive and has 12
            or fewer. A loaded model knows them only if there are two.
    """

    factors: tuple[str, ...]
    products: tuple[Product, ...]
    start: int
    is_sensitive: bool
    factor_levels: dict[str, tuple[Any, ...]]
    slots: tuple[int, ...] = ()
    column: str | None = None
    values: tuple[Any, ...] = ()

    @property
    def label(self) -> str:
        return ":".join(self.factors)

    @cached_property
    def width(self) -> int:
        return sum(part.width for part in self.products)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name for part in self.products for name in part.names)

    @property
    def at(self) -> slice:
        """The positions of its columns in Z."""
        return slice(self.start, self.start + self.width)

    @cached_property
    def levels(self) -> tuple[str, ...]:
        """The name of each level, or of each combination as "F:white"; none if it holds an amount.

        The first factor's level changes fastest. A combination may have no rows.
        """
        if len(self.factor_levels) < len(self.factors):
            return ()
        choices = product(*reversed(self.factor_levels.values()))
        return tuple(":".join(map(str, reversed(choice))) for choice in choices)

    @property
    def baseline(self) -> int | None:
        """The position in ``levels`` of a lone factor's level that has no column of its own.

        Under other contrasts than the default no level has one, and this is None.
        """
        if len(self.factors) > 1 or not self.factor_levels:
            return None
        coding = self.products[0].codings[0]
        return coding.omitted if coding.indicators or coding.contrasts is not None else 0

    def codes(self, block: Any) -> Indices:
        """Each row's position in ``levels``, or −1 where a number has neither of its two values."""
        levels = list(self.factor_levels.values())
        if not self.slots:
            values = block.columns.array(self.at)[:, 0]
            return (values > levels[0][0] / 2 + levels[0][1] / 2).astype(np.intp)
        return combine([block.codes[:, slot] for slot in self.slots], list(map(len, levels)))


def combine(codes: Sequence[Any], sizes: Sequence[int]) -> Indices:
    """One code for each combination of codes, with the first fastest; −1 where any is −1."""
    combined = np.ravel_multi_index(tuple(codes), sizes, mode="clip", order="F")
    return np.where(reduce(np.minimum, codes) < 0, -1, combined)


def level_coefficients(terms: Sequence[Term], term: Term, values: Array) -> Array | None:
    """See ``Layout.level_coefficients``.

    The intercept and the products of only this term's factors, in whichever term they stand, make
    a square matrix with a row for each level. The coefficients solve it.
    """
    coefficients = np.zeros((1 + sum(other.width for other in terms), *values.shape[1:]))
    if (base := term.baseline) is not None and term.products[0].codings[0].indicators:
        coefficients[0] = values[base]  # the usual coding needs no solving
        coefficients[1:][term.at] = np.delete(values, base, axis=0) - coefficients[0]
        return coefficients
    from scipy.sparse.linalg import splu

    def by_level(codings: Sequence[Coding]) -> Any:
        own = {coding.factor: coding for coding in codings}
        matrices = [
            own[label].by_level(levels) if label in own else np.ones((len(levels), 1))
            for label, levels in term.factor_levels.items()
        ]
        whole = reduce(lambda fast, slow: sp.kron(slow, fast, "csc"), map(sp.csc_array, matrices))
        # A product may list its factors in another order than this term does.
        order = [label for label in term.factor_levels if label in own]
        places = np.arange(whole.shape[1]).reshape([len(own[f].names) for f in order], order="F")
        return whole[:, places.transpose([order.index(f) for f in own]).ravel(order="F")]

    at, matrices = [0], [by_level(())]
    for other in terms:
        start = 1 + other.start
        for part in other.products:
            if part.width and all(c.factor in term.factor_levels for c in part.codings):
                at += range(start, start + part.width)
                matrices.append(by_level(part.codings))
            start += part.width
    if len(at) != len(term.levels):
        return None
    try:
        coefficients[at] = splu(sp.hstack(matrices, "csc")).solve(np.asarray(values, float))
    except RuntimeError:  # the user's own contrasts are singular
        return None
    return coefficients
