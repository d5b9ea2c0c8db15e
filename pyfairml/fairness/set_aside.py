"""The training rows that a bound was not imposed on, and why."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from pyfairml.core.types import Array, Indices, Mask
from pyfairml.rows.block import Block
from pyfairml.rows.rows import Rows


@dataclass(frozen=True, eq=False)
class Rule:
    """Marks rows of a block, for a reason that completes "A row is set aside because …"."""

    reason: str
    marks: Callable[[Block], Mask]


def marked(rules: Sequence[Rule], block: Block) -> Mask:
    """The rows that any of some rules marks."""
    return np.any([np.zeros(len(block), bool), *(rule.marks(block) for rule in rules)], axis=0)


def without(rows: Rows, rules: Sequence[Rule]) -> Rows:
    """The rows that none of some rules marks."""
    return rows.where(lambda block: ~marked(rules, block)) if rules else rows


def _first_for(reason: str, rules: Sequence[Rule], block: Block) -> Mask:
    """The rows that have this reason. One with several has that of the first rule to mark it."""
    first = np.argmax([*(rule.marks(block) for rule in rules), np.ones(len(block), bool)], axis=0)
    return np.array([*(rule.reason == reason for rule in rules), False])[first]


def count(rows: Rows, rules: Sequence[Rule]) -> dict[str, int]:
    """The number of rows for each reason."""
    reasons = list(dict.fromkeys(rule.reason for rule in rules))
    counts = rows.sum(lambda b: np.array([_first_for(one, rules, b).sum() for one in reasons]))
    return {reason: int(count) for reason, count in zip(reasons, counts, strict=True) if count}


@dataclass(frozen=True, eq=False)
class SetAside:
    """What a fit set aside. A saved one keeps only the ``counts``.

    Attributes:
        counts: The number of rows for each reason.
        rules: What marks those rows.
        wild: The rules for rows whose η or data no statistic should rest on.
        held: The separated terms, whether they were set aside or kept under a prior.
        core: The ``Fit`` to the other rows.
        directions: V, (1 + d, m), if some columns were determined by the set-aside rows alone.
            The coefficients of ``linear`` are the core's plus Vδ, and V is 0 on the core's rows.
        prior: R, (k, d). δ minimises half the deviance plus ½ ‖Rγ‖², for the slopes γ on Z.
    """

    counts: Mapping[str, int] = field(default_factory=dict)
    rules: tuple[Rule, ...] = ()
    wild: tuple[Rule, ...] = ()
    held: tuple[Any, ...] = ()
    core: Any = None
    directions: Array | None = None
    prior: Array | None = None

    def positions(self, rows: Rows) -> dict[str, Indices]:
        """For each reason, the positions of its rows among the training rows."""
        return {one: rows.positions(partial(_first_for, one, self.rules)) for one in self.counts}

    def usable(self, rows: Rows) -> Rows:
        """The training rows that fit statistics rest on: all but the wild ones."""
        return without(rows, self.wild)
