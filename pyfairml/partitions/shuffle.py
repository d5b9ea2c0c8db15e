"""Sorting rows across partitions, by ranges of the key that a small sample of it decides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from math import ceil
from typing import Any

import numpy as np

from pyfairml.core.types import Array, Indices
from pyfairml.partitions.keeping import Kept
from pyfairml.partitions.tasks import Failed, Graph, Step, Tasks, loaded, new_name
from pyfairml.rows.block import Block
from pyfairml.rows.rows import cut_sorted

Key = Callable[[Block], Array]

# A partition is cut into no more pieces than this at once, so that n partitions take n log n tasks.
_MOST_PIECES = 32
_SAMPLED_KEYS = 128  # for each sorted partition, whose size is then within about 10% of the mean
_PARTITION_BYTES = 2**26


@dataclass(frozen=True, eq=False)
class _Moving:
    """Rows on their way, with the key and the final partition of each."""

    block: Block
    keys: Any
    targets: Indices

    def __sizeof__(self) -> int:
        return int(self.block.n_bytes + self.keys.nbytes + self.targets.nbytes)

    def take(self, rows: Indices) -> "_Moving":
        return _Moving(self.block.take(rows), self.keys[rows], self.targets[rows])


@dataclass(frozen=True, eq=False)
class _Ranges:
    """The key and the position of the last row of each sorted partition but the final one."""

    keys: Any
    positions: Indices
    n_rows: int

    def targets(self, keys: Any, start: int) -> Indices:
        """The partition of each row. Position decides between equal keys."""
        below = np.searchsorted(self.keys, keys)
        is_tied = np.searchsorted(self.keys, keys, side="right") > below
        span = self.n_rows + 1
        ends = np.searchsorted(self.keys, self.keys) * span + self.positions
        return np.searchsorted(ends, below * span + is_tied * (start + np.arange(len(keys))))


def _sampled(key: Key, step: int, start: int, blocks: list[Block]) -> tuple[Any, Indices] | None:
    if not blocks:
        return None
    keys = np.concatenate([key(block) for block in blocks])
    at = np.arange(-start % step, len(keys), step)
    return keys[at], start + at


def _address(key: Key, ranges: _Ranges, start: int, blocks: list[Block]) -> _Moving | None:
    if not blocks:
        return None
    keys = np.concatenate([key(block) for block in blocks])
    return _Moving(Block.stack(blocks), keys, ranges.targets(keys, start))


def _join(pieces: Sequence[Any]) -> _Moving | None:
    found = [loaded(piece) for piece in pieces if piece is not None]
    if not found:
        return None
    keys, targets = (np.concatenate([getattr(m, n) for m in found]) for n in ("keys", "targets"))
    return _Moving(Block.stack([moving.block for moving in found]), keys, targets)


def _cut(unit: int, base: int, put: Step, *pieces: Any) -> dict[int, Any]:
    """Pieces of the rows, by one digit of their targets."""
    moving = _join(pieces)
    if moving is None:
        return {}
    digits = moving.targets // unit % base
    return {d: put(moving.take(np.flatnonzero(digits == d))) for d in np.unique(digits).tolist()}


def _finish(split_ties: bool, put: Step, *pieces: Any) -> Any:
    moving = _join(pieces)
    return put([] if moving is None else cut_sorted(moving.block, moving.keys, split_ties))


def _unless_failed(function: Callable[..., Any], *values: Any) -> Any:
    return next((v for v in values if isinstance(v, Failed)), None) or function(*values)


def _exchange(parts: Tasks, count: int, split_ties: bool, put: Step) -> tuple[Graph, list[Any]]:
    """Send rows to their targets a digit at a time, from the lowest. Ties keep their order."""
    most, stages = max(len(parts), count), 1
    while _MOST_PIECES**stages < most:
        stages += 1
    base = next(base for base in range(1, _MOST_PIECES + 1) if base**stages >= most)
    graph: Graph = {}
    holds: dict[int, list[Any]] = {}
    for unit in (base**stage for stage in range(stages)):
        cut = partial(_cut, unit, base, put)
        if holds:
            name, cut = new_name("sort"), partial(_unless_failed, cut)
            whole = {at: (name, at) for at in sorted(holds)}
            graph |= {key: (cut, *holds[at]) for at, key in whole.items()}
        else:
            graph, keys = parts.then(cut).graph("sort")
            whole = dict(enumerate(keys))
        name, holds = new_name("send"), {}
        for at, key in whole.items():
            for digit in range(base):
                to = at + (digit - at // unit % base) * unit
                if to % (unit * base) < count:
                    graph[name, at, digit] = (partial(_unless_failed, dict.get), key, digit)
                    holds.setdefault(to, []).append((name, at, digit))
    name, finish = new_name("sorted"), partial(_unless_failed, partial(_finish, split_ties, put))
    last = {(name, at): (finish, *holds[at]) for at in range(count)}
    return graph | last, list(last)


def sort_parts(
    parts: Tasks, lengths: Sequence[int], n_bytes: float, key: Key, split_ties: bool
) -> Tasks:
    """Lists of blocks in rising order of a key, from lists with ``lengths`` rows in each."""
    *starts, n_rows = accumulate(lengths, initial=0)
    count = max(sum(map(bool, lengths)), ceil(n_bytes / _PARTITION_BYTES))
    step = max(n_rows // (_SAMPLED_KEYS * count), 1)
    found = filter(None, parts.then(partial(_sampled, key, step), starts).gather())
    keys, positions = map(np.concatenate, zip(*found, strict=True))
    ends = np.argsort(keys, kind="stable")[np.arange(1, count) * len(keys) // count]
    ranges = _Ranges(keys[ends], positions[ends] if split_ties else 0 * ends + n_rows, n_rows)
    moving = parts.then(partial(_address, key, ranges), starts)
    return Tasks.of(Kept(partial(_exchange, moving, count, split_ties)), count)
