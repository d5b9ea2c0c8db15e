"""The definitions of a gap in decisions, and the cells of rows whose rates they compare."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
from scipy import sparse as sp

from pyfairml.core.errors import InputError, listing
from pyfairml.core.linalg import share
from pyfairml.core.types import Array, Indices
from pyfairml.rows.block import Block
from pyfairml.rows.rows import Rows
from pyfairml.rows.terms import Term

_MOST_DENSE = 16


@dataclass(frozen=True)
class RateDefinition:
    """Which rates of selection are compared between groups, and how.

    Attributes:
        name: The name that users pass.
        measure: What is bounded, as a noun phrase.
        outcomes: The rows on which groups are compared: those of the selected class (1), those
            of the other class (0), or each in turn. With none, all rows count.
        relative: Whether a gap is taken as a share of the higher rate.
    """

    name: str
    measure: str
    outcomes: tuple[int, ...] = ()
    relative: bool = False

    @property
    def is_symmetric(self) -> bool:
        """Whether the value is the same whichever class counts as selected."""
        return not self.relative and len(self.outcomes) != 1

    def denominator(self, higher: Array) -> Array:
        """What the difference between two rates is divided by."""
        return higher if self.relative else np.ones_like(higher)


_LARGEST = "the largest difference between two groups in"
DEFINITIONS = {
    definition.name: definition
    for definition in (
        RateDefinition("selection-gap", f"{_LARGEST} the share selected"),
        RateDefinition(
            "impact-ratio",
            "one minus the impact ratio, which is the lowest share selected in any group over the "
            "highest",
            relative=True,
        ),
        RateDefinition("tpr-gap", f"{_LARGEST} the true positive rate", (1,)),
        RateDefinition("fpr-gap", f"{_LARGEST} the false positive rate", (0,)),
        RateDefinition("equalised-odds", f"{_LARGEST} the true or false positive rate", (1, 0)),
    )
}


@dataclass(frozen=True, eq=False)
class Cells:
    """The m cells that have rows. A cell is a group, or a group's rows of one class.

    A comparison is a set of cells whose rates must be close: one term's groups, in one class.

    Attributes:
        definition: What is compared.
        selected: The position of the class that counts as selected.
        terms: The sensitive terms.
        lookups: For each term, the cell of each (outcome, level), or m where there is none.
        labels: The name of each cell.
        weights: The total weight of each cell.
        counts: The number of observations in each cell.
        comparisons: The cells of each comparison, by its name.
        nobs: The total weight of all rows.
    """

    definition: RateDefinition
    selected: int
    terms: tuple[Term, ...]
    lookups: tuple[Indices, ...]
    labels: list[str]
    weights: Array
    counts: Array
    comparisons: dict[str, slice]
    nobs: float

    @classmethod
    def of(cls, rows: Rows, definition: RateDefinition, selected: int) -> "Cells":
        """Find the cells in one pass."""
        layout = rows.layout
        terms = tuple(_require_levels(term) for term in layout.terms if term.is_sensitive)

        def by_level(block: Block) -> tuple[Any, ...]:
            outcome, found = (block.y[:, 0] == selected).astype(np.intp), []
            for term in terms:
                size = len(term.levels)
                codes = outcome * size + _require_known(term, term.codes(block))
                totals = [np.bincount(codes, w, 2 * size) for w in (block.weights, None)]
                found.append(np.reshape(totals, (2, 2, size)))
            return tuple(found)

        labels: list[str] = []
        lookups, sizes, comparisons = [], [], {}
        for term, totals in zip(terms, rows.sum(by_level), strict=True):
            lookups.append(np.full((2, len(term.levels)), -1))
            for among in [[outcome] for outcome in definition.outcomes] or [[0, 1]]:
                size, first, suffix = totals[:, among].sum(axis=1), len(labels), ""
                if definition.outcomes:
                    actual = layout.response.classes[selected if among[0] else 1 - selected]
                    suffix = f", where {layout.response.label} is {actual}"
                present = np.flatnonzero(size[0])
                present = present if len(present) > 1 else present[:0]
                lookups[-1][np.array(among)[:, None], present] = first + np.arange(len(present))
                labels += [f"{term.label} = {term.levels[level]}{suffix}" for level in present]
                sizes.append(size[:, present])
                if len(present):
                    comparisons[term.label + suffix] = slice(first, len(labels))
        if not comparisons:
            raise InputError(
                f"The {definition.name} cannot be measured: the rows that it compares are all in "
                f"one group of {listing(term.label for term in terms)}. Use rows from several."
            )
        weights, counts = np.hstack(sizes)
        places = tuple(np.where(lookup < 0, len(labels), lookup) for lookup in lookups)
        counts = weights if layout.frequency else counts
        return cls(
            definition, selected, terms, places, labels, weights, counts, comparisons, layout.nobs
        )

    def __len__(self) -> int:
        return len(self.labels)

    def outcome(self, block: Block) -> Array:
        """1 for a row of the class that counts as selected, and 0 for the others."""
        return block.y[:, 0] if self.selected else 1 - block.y[:, 0]

    def members(self, block: Block) -> Indices:
        """Each row's cell under each term, (terms, n), with m for none."""
        outcome = self.outcome(block).astype(np.intp)
        pairs = zip(self.terms, self.lookups, strict=True)
        return np.array([lookup[outcome, term.codes(block)] for term, lookup in pairs])

    def loadings(self, block: Block, *further: Array) -> Any:
        """A matrix (n, m + 1) that turns weighted values into a block's part of means.

        The means are those of each cell and then of all rows. ``further`` columns follow them.
        With many cells the matrix is sparse.
        """
        members, size = self.members(block), len(self)
        others = np.repeat(size + np.arange(1 + len(further))[:, None], len(block), axis=1)
        values = [*np.append(1 / self.weights, 0.0)[members], np.full(len(block), 1 / self.nobs)]
        at, entries = np.vstack([members, others]).T, np.column_stack([*values, *further])
        starts = np.arange(len(block) + 1) * at.shape[1]
        found = sp.csr_array((entries.ravel(), at.ravel(), starts), (len(block), at.max() + 1))
        return found if size > _MOST_DENSE else found.toarray(order="F")

    def rates(self, rows: Rows, decisions: Callable[[Block], Array]) -> Array:
        """The share selected in each cell, and last in all rows."""
        return rows.sum(lambda block: (block.weights * decisions(block)) @ self.loadings(block))

    def gaps(self, rates: Array) -> Array:
        """The gap in each comparison, from rates with the cells along their first axis."""
        ends = [(rates[at].min(axis=0), rates[at].max(axis=0)) for at in self.comparisons.values()]
        return np.array(
            [share(high - low, self.definition.denominator(high)) for low, high in ends]
        )

    def pairs(self) -> Iterator[tuple[int, int]]:
        """Every ordered pair of cells that are compared."""
        for at in self.comparisons.values():
            yield from permutations(range(at.start, at.stop), 2)


def _require_levels(term: Term) -> Term:
    """Refuse a term that is an amount, and show how to make groups of it."""
    amounts = [factor for factor in term.factors if factor not in term.factor_levels]
    if not amounts:
        return term
    name = amounts[0]
    remedy = (
        f"Cut it at points of your choice, as in sensitive='I({name} > 40)' or "
        f"sensitive='pd.cut({name}, [-np.inf, 25, 60, np.inf])'."
    )
    if term.values:
        remedy = f"If its values are codes for groups, write sensitive='C({name})'. {remedy}"
    raise InputError(f"rate_logit compares groups, but {name!r} is a number. {remedy}")


def _require_known(term: Term, codes: Indices) -> Indices:
    if (codes < 0).any():
        raise InputError(
            f"{term.label!r} has a value besides the groups that the model was fitted to, "
            f"{listing(term.levels)}. Correct those rows, or leave them out."
        )
    return codes
