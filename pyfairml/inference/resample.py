"""Bootstrap samples and folds, drawn by a hash of each row so that partitions change nothing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import pdtr

from pyfairml.core.linalg import share
from pyfairml.core.types import Array
from pyfairml.inference.meat import require_clusters
from pyfairml.rows.block import Block, uniform
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows

_N_FOLDS = 5
# The distribution function of a Poisson count with mean 1, to the last digit of a uniform draw.
_POISSON = pdtr(np.arange(20), 1.0)


def numbered(rows: Rows) -> tuple[Rows, int | None]:
    """The rows with their clusters numbered by first appearance, and the number of those.

    The labels of the clusters then change no draw.
    """
    if not rows.layout.has_groups:
        return rows, None

    def first_rows(block: Block) -> Array:
        codes, first = np.unique(block.groups, return_index=True)
        return np.column_stack([block.positions[first], codes.astype(np.int64)])

    found = np.vstack(list(rows.each(first_rows)))
    codes, first = np.unique(found[found[:, 0].argsort(), 1], return_index=True)
    require_clusters(len(codes))
    numbers = first.argsort().argsort()

    def renumber(block: Block) -> Block:
        return replace(block, groups=numbers[codes.searchsorted(block.groups.astype(np.int64))])

    return rows.map(renumber), len(codes)


def resample(rows: Rows, seed: int, replicate: int, copies: bool = False) -> Rows:
    """One bootstrap sample, in which each cluster or observation occurs a Poisson number of times.

    That number multiplies a row's weight, unless the row is to be repeated in ``copies``.
    """
    counted = rows.layout.frequency and not rows.layout.has_groups

    def draw(block: Block) -> Block:
        u, weights = uniform(block.keys, (seed, replicate)), block.weights
        counts = np.searchsorted(_POISSON, u)
        if counted and (weights != 1).any():
            from scipy.stats import poisson

            counts, weights = np.maximum(poisson.ppf(u, weights), 0).astype(int), np.ones(len(u))
        if copies:
            return replace(block, weights=weights).take(np.repeat(np.arange(len(u)), counts))
        return replace(block, weights=weights * counts).take(np.flatnonzero(counts))

    return rows.derived(draw)


@dataclass(frozen=True, eq=False)
class Folds:
    """Rows with their fold in ``Block.extra``, for judging a model on rows that it did not see.

    A cluster stays whole, and a row that stands for several observations is shared out.
    """

    rows: Rows

    @classmethod
    def of(cls, rows: Rows) -> "Folds":
        """Rows are first sorted by their values, so that their order changes nothing."""
        layout, found = rows.layout, moments(rows)
        d, counted = len(layout.names), layout.frequency and not layout.has_groups
        mix = share(np.random.default_rng(0).normal(size=len(found.mean)), np.sqrt(found.variance))

        def key(block: Block) -> Array:
            return block.columns.dot(mix[:d, None], found.mean[:d])[:, 0] + block.y @ mix[d:]

        def assign(block: Block, start: Array) -> Block:
            keys = start + np.arange(len(block))
            folds = np.floor(_N_FOLDS * uniform(keys, 0))
            if block.groups is not None:
                folds = (block.groups % _N_FOLDS).astype(float)
            if not counted or (block.weights <= 1).all():
                return replace(block, extra=folds[:, None])
            from scipy.stats import binom

            left, parts = np.ceil(block.weights), []
            unit = block.weights / left
            for fold in range(_N_FOLDS):
                taken = np.maximum(binom.ppf(uniform(keys, fold), left, 1 / (_N_FOLDS - fold)), 0)
                left, extra = left - taken, np.full((len(block), 1), float(fold))
                parts.append(
                    replace(block, weights=unit * taken, extra=extra).take(np.flatnonzero(taken))
                )
            return Block.stack(parts)

        ordered = numbered(rows)[0] if layout.has_groups else rows.sorted_by(key, split_ties=True)
        return cls(ordered.derived(assign, ordered.scan(lambda block: np.array(len(block)))))

    def training(self) -> Iterator[Rows]:
        """For each fold, the rows of the others."""
        for fold in range(_N_FOLDS):
            yield self.rows.where(partial(lambda own, block: block.extra[:, 0] != own, fold))

    def scored(self, functions: Sequence[Callable[[Block], Array]]) -> Rows:
        """The rows, with the values (n, k) of their own fold's function in ``Block.extra``."""

        def score(block: Block) -> Block:
            assert block.extra is not None
            at = [np.flatnonzero(block.extra[:, 0] == fold) for fold in range(_N_FOLDS)]
            pairs = zip(functions, at, strict=True)
            values = np.vstack([function(block.take(own)) for function, own in pairs if len(own)])
            return replace(block, extra=values[np.concatenate(at).argsort()])

        return self.rows.derived(score)
