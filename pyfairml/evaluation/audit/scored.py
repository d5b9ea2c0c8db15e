"""The rows of an audit, with their groups and every model's linear predictor beside them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from scipy import sparse as sp

from pyfairml.core.types import Array, Indices
from pyfairml.evaluation.audit.bins import beside
from pyfairml.evaluation.audit.groups import Assigned, Grouping
from pyfairml.evaluation.audit.references import Model
from pyfairml.rows.block import Block
from pyfairml.rows.columns import Columns
from pyfairml.rows.rows import Rows

ALL = "(all)"
#: The most rows that are ever gathered in one place, beyond those of small groups.
MOST_GATHERED = 200_000


def totals_by(codes: Indices, values: Array, size: int = 0) -> Array:
    """The total of the rows' values at each code. A row may have several codes."""
    each = np.repeat(values, codes.shape[1]) if codes.ndim == 2 else values
    return np.asarray(np.bincount(codes.ravel(), each, size), dtype=float)


@dataclass(frozen=True, eq=False)
class Places:
    """Where things are in a scored block's y: the response, links, groups, then binned numbers.

    Attributes:
        groupings: The one group of all rows, the attributes, then their intersections.
    """

    groupings: tuple[Grouping, ...]
    n_responses: int
    n_models: int
    n_links: int

    @cached_property
    def spans(self) -> list[slice]:
        """The place of each grouping's groups in the list of all groups."""
        ends = accumulate((len(grouping.labels) for grouping in self.groupings), initial=0)
        return [slice(start, stop) for start, stop in pairwise(ends)]

    @property
    def n_groups(self) -> int:
        """The number of groups in all groupings."""
        return self.spans[-1].stop

    @property
    def attributes(self) -> list[int]:
        """The positions of the groupings by one attribute."""
        return [at for at, one in enumerate(self.groupings) if at and not one.crossed]

    @property
    def _first_code(self) -> int:
        return self.n_responses + self.n_models * self.n_links

    def response(self, block: Block) -> Array:
        """The response, which has no columns if the rows came without it."""
        return block.y[:, : self.n_responses]

    def link(self, block: Block, model: int) -> Array:
        """One model's linear predictor, without the offset."""
        start = self.n_responses + model * self.n_links
        return block.y[:, start : start + self.n_links]

    def codes(self, block: Block) -> Indices:
        """Each row's place in the list of all groups, with a column for each grouping."""
        return block.y[:, self._first_code :][:, : len(self.groupings)].astype(np.intp)

    def encoded(self, block: Block, at: int) -> sp.csr_array:
        """An attribute as its number, or else as an indicator of each group."""
        grouping, n = self.groupings[at], len(block)
        if grouping.numeric:
            before = sum(one.numeric for one in self.groupings[:at])
            return sp.csr_array(block.y[:, [self._first_code + len(self.groupings) + before]])
        codes = block.y[:, self._first_code + at].astype(np.intp) - self.spans[at].start
        return sp.csr_array((np.ones(n), codes, np.arange(n + 1)), (n, len(grouping.labels)))

    def width(self, at: int) -> int:
        """The number of columns of an encoded attribute."""
        return 1 if self.groupings[at].numeric else len(self.groupings[at].labels)


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows whose y holds what ``places`` says. Passes may refer to ``places``, but not to this."""

    rows: Rows
    places: Places

    @classmethod
    def of(cls, rows: Rows, assigned: Sequence[Assigned], models: Sequence[Model]) -> "Scored":
        """Predict for rows that have the attributes beside them, and find their groups."""
        links = [model.fit.link for model in models]
        groupings = (Grouping(ALL, (ALL,)), *(one.grouping for one in assigned))
        spans = Places(groupings, 0, 0, 0).spans[1:]
        numbers = [one.column for one in assigned if one.column is not None]

        def scored(block: Block) -> Block:
            parts = [block.y, *(link(block) for link in links), np.zeros(len(block))]
            parts += [one.codes(block) + at.start for one, at in zip(assigned, spans, strict=True)]
            y = np.asfortranarray(np.column_stack([*parts, beside(block, numbers)]))
            return replace(block, y=y, beside=None)

        first = next(iter(rows.each(lambda block: block.take(slice(1)))))
        places = Places(groupings, first.y.shape[1], len(models), links[0](first).shape[1])
        return cls(rows.map(scored).cached(), places)

    @cached_property
    def light(self) -> Rows:
        """The rows without S and X, and with each cluster whole in one block."""
        rows = self.rows.map(lambda b: replace(b, columns=Columns.of(np.zeros((len(b), 0))), q=0))
        return rows.sorted_by(lambda block: block.groups) if rows.layout.has_groups else rows

    @cached_property
    def counts(self) -> Array:
        """The number of rows in each group."""
        places = self.places
        return self.light.sum(
            lambda b: totals_by(places.codes(b), np.ones(len(b)), places.n_groups)
        )

    @cached_property
    def weights(self) -> Array:
        """The total weight of each group."""
        places = self.places
        return self.light.sum(lambda b: totals_by(places.codes(b), b.weights, places.n_groups))

    def gather(self, at: int, seed: int) -> Block:
        """All rows, or if they are many, a random share of each large group of one grouping."""
        places, counts, rows = self.places, self.counts, self.light
        most = MOST_GATHERED / len(places.groupings[at].labels)
        chance = np.minimum(most / counts, 1.0) if self.is_thinned else np.ones(len(counts))

        def drawn(block: Block, start: Array) -> Block:
            draws = np.random.default_rng([seed, int(start)]).random(len(block))
            return block.take(np.flatnonzero(draws < chance[places.codes(block)[:, at]]))

        return Block.stack(list(rows.each(drawn, rows.scan(lambda block: np.array(len(block))))))

    @property
    def is_thinned(self) -> bool:
        """Whether ``gather`` leaves rows out."""
        return self.rows.layout.n_rows > MOST_GATHERED
