"""Sorting rows across partitions, by ranges of the key that a small sample of it decides."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from pyfairml.core.types import Array, Indices
from pyfairml.partitions.tasks import Graph, Step, Task, new_name
from pyfairml.rows.block import Block
from pyfairml.rows.rows import Parts, cut_sorted

#: Rows on their way, with the key and the final partition of each; or None if there are none.
_Moving: TypeAlias = tuple[Block, Any, Indices] | None

# A partition is cut into no more pieces than this at once, so that n partitions take n log n tasks.
_MOST_PIECES = 32
_SAMPLED_KEYS = 128  # for each sorted partition, whose size is then within about 10% of the mean


def addressed(
    parts: Parts, lengths: Sequence[int], count: int, key: Callable[[Block], Array], split: bool
) -> Any:
    """Lists of blocks as rows bound for ``count`` partitions, which may ``split`` equal keys."""
    *starts, n_rows = accumulate(lengths, initial=0)
    step = max(n_rows // (_SAMPLED_KEYS * count), 1)

    def sampled(start: int, blocks: list[Block]) -> tuple[Any, Indices] | None:
        at = np.arange(-start % step, sum(map(len, blocks)), step)
        return (np.concatenate(list(map(key, blocks)))[at], start + at) if blocks else None

    found = filter(None, parts.then(sampled, starts).gather())
    sample, positions = map(np.concatenate, zip(*found, strict=True))
    # The last row of each partition but the final one. Position decides between equal keys.
    last = np.argsort(sample, kind="stable")[np.arange(1, count) * len(sample) // count]
    limits, span = sample[last], n_rows + 1
    ends = limits.searchsorted(limits) * span + (positions[last] if split else n_rows)

    def moving(start: int, blocks: list[Block]) -> _Moving:
        if not blocks:
            return None
        keys = np.concatenate(list(map(key, blocks)))
        below = limits.searchsorted(keys)
        places = (limits.searchsorted(keys, side="right") > below) * (start + np.arange(len(keys)))
        return Block.stack(blocks), keys, ends.searchsorted(below * span + places)

    return parts.then(moving, starts)


def exchange(graph: Graph, count: int, split_ties: bool, put: Step) -> Graph:
    """Send ``addressed`` rows on a digit at a time, from the lowest. Ties keep their order."""
    tasks, keys = graph
    most, stages = max(len(keys), count), 1
    while _MOST_PIECES**stages < most:
        stages += 1
    base = next(base for base in range(1, _MOST_PIECES + 1) if base**stages >= most)
    holds = {at: [key] for at, key in enumerate(keys)}
    for unit in (base**stage for stage in range(stages)):
        cut, send, sent = new_name("sort"), new_name("send"), defaultdict(list)
        for at in sorted(holds):
            tasks[cut, at] = (Task(_join, partial(_cut, unit, base, put)), *holds[at])
            for digit in range(base):
                if (to := at + (digit - at // unit % base) * unit) % (unit * base) < count:
                    tasks[send, at, digit] = (Task(dict.get), (cut, at), digit)
                    sent[to].append((send, at, digit))
        holds = sent
    name, finish = new_name("sorted"), Task(_join, partial(_sorted, split_ties), put)
    last = {(name, at): (finish, *holds[at]) for at in range(count)}
    return tasks | last, list(last)


def _join(*pieces: _Moving) -> _Moving:
    if not any(pieces):
        return None
    blocks, keys, targets = zip(*filter(None, pieces), strict=True)
    return Block.stack(blocks), np.concatenate(keys), np.concatenate(targets)


def _cut(unit: int, base: int, put: Step, moving: _Moving) -> dict[int, Any]:
    """Pieces of the rows, by one digit of their targets."""
    if moving is None:
        return {}
    block, keys, targets = moving
    digits = targets // unit % base
    rows = {digit: np.flatnonzero(digits == digit) for digit in np.unique(digits).tolist()}
    return {digit: put((block.take(at), keys[at], targets[at])) for digit, at in rows.items()}


def _sorted(split_ties: bool, moving: _Moving) -> list[Block]:
    return [] if moving is None else cut_sorted(moving[0], moving[1], split_ties)
