"""Rows that a model can move at no cost: those of separated levels, and of other separated terms.

The likelihood does not hold such rows' η in place. A bounded fit can therefore push them far out,
to swell Var(η) or to cancel a covariance with S, and leave all the other rows as unequal as ever.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyfairml.core.linalg import independent, regression, varying
from pyfairml.core.types import Array, Indices, Mask
from pyfairml.engines.newton import SeparationError, has_events
from pyfairml.engines.separation import column_effects, diverging_columns
from pyfairml.families.base import Family
from pyfairml.responses import Survival
from pyfairml.rows.block import Block, Linear, Predictor
from pyfairml.rows.moments import moments
from pyfairml.rows.quantiles import quantiles
from pyfairml.rows.rows import Rows
from pyfairml.rows.terms import Term

# A level with no more than this share of the weight is small.
_SMALL = 0.05
# A level is nearly separated if it has under this many rows of another outcome, or this share of
# the weight, and if it is ``_depleted`` or its mean η is this far from that of the other rows.
_FEW, _RARE, _DISTANT = 10, 0.01, 3.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Separated(ABC):
    """Terms that predict some rows' response perfectly, or all but. A call marks those rows.

    Attributes:
        reason: Why, for the list of rows that are set aside.
        names: The levels or columns, for a message.
        columns: The positions in Z of the terms' columns.
        can_carry: Whether the rows can carry the bound, so that it must hold without them too.
        is_small: Whether to set them aside before trying the prior.
    """

    reason: str
    names: tuple[str, ...]
    columns: Indices
    can_carry: bool
    is_small: bool = False

    @abstractmethod
    def __call__(self, block: Block) -> Mask: ...

    @abstractmethod
    def effects(self, rows: Rows) -> Array:
        """The rows that turn the slopes on Z into the effects on η that the prior is for."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _Levels(Separated):
    """Some levels of a term. Each one's effect is against the other rows, whatever the coding."""

    term: Term
    codes: Indices

    def __call__(self, block: Block) -> Mask:
        return np.isin(self.term.codes(block), self.codes)

    def effects(self, rows: Rows) -> Array:
        indicators = _indicators(rows, self.term, self.codes)[1:]
        at, effects = self.columns, np.zeros(indicators.T.shape)
        effects[:, at] = indicators[at].T @ moments(rows).cov[np.ix_(at, at)]
        variance = np.einsum("kd,dk->k", effects, indicators)
        return effects[variance > 1e-12] / variance[variance > 1e-12, None]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Columns(Separated):
    """The columns along which a solver diverged, with the rows that it moved."""

    direction: Linear
    least: float

    def __call__(self, block: Block) -> Mask:
        return np.abs(self.direction(block)).max(axis=1) > self.least

    def effects(self, rows: Rows) -> Array:
        found = moments(rows)
        return column_effects(rows, self.columns[varying(found.variance, found.mean)[self.columns]])


def diverged(rows: Rows, error: SeparationError, known: Sequence[Separated]) -> Separated:
    """What a solver found to be separated, although no level shows it alone."""
    held = [part.columns for part in known if isinstance(part, _Columns)]
    columns = diverging_columns(rows, error, np.concatenate([np.zeros(0, np.intp), *held]))
    return separated_along(rows, error.direction, columns)


def separated_along(rows: Rows, direction: Linear, columns: Indices) -> Separated:
    """Some columns, with the rows whose η changes along a direction in them."""
    layout, names = rows.layout, tuple(rows.layout.names[j] for j in columns)
    if isinstance(layout.response, Survival):  # its likelihood cannot see a constant
        coefs = direction.coefs.copy()
        coefs[0] -= quantiles(rows, direction, [0.5])[0]
        direction = Linear(direction.centre, coefs)
    part = _Columns(
        reason=f"it is separated by {', '.join(names)}",
        names=names,
        columns=columns,
        can_carry=False,
        direction=direction,
        least=1e-3 * max(rows.each(lambda block: np.abs(direction(block)).max())),
    )
    events = rows.sum(lambda block: (part(block) * block.weights) @ layout.response.events(block.y))
    # With more than two classes, rows that only lack one of them are held in place by the others.
    is_free = len(events) <= 2 or np.count_nonzero(events) == 1
    return replace(part, can_carry=is_free and columns[-1] >= layout.q)


def by_level(rows: Rows, terms: Sequence[Term], values: Predictor) -> list[Array]:
    """For each term, a row for each level: its weight, then its weighted totals of some values."""

    def of_block(block: Block) -> tuple[Array, ...]:
        columns = [block.weights, *(values(block).T * block.weights)]
        return tuple(
            np.column_stack([np.bincount(codes, part, len(term.levels)) for part in columns])
            for term in terms
            for codes in [term.codes(block)]
        )

    return list(rows.sum(of_block)) if terms else []


class Outcomes:
    """How often each kind of event occurs in each level of a model's terms.

    Args:
        rows: The sample.
        columns: The positions in Z of the columns that the model has coefficients for.
    """

    def __init__(self, rows: Rows, columns: Indices) -> None:
        layout, response = rows.layout, rows.layout.response
        terms = [t for t in layout.terms if t.levels and t.start in columns] * has_events(layout)
        self._rows, self._columns = rows, columns
        self._counts = dict(
            zip(terms, by_level(rows, terms, lambda b: response.events(b.y)), strict=True)
        )

    def separated(self, of_predictors: bool) -> list[Separated]:
        """The levels that lack some kind of event. Those of S only ever get the prior."""
        found, nobs = [], self._rows.layout.nobs
        for term, counts in self._counts.items():
            if not (term.is_sensitive or of_predictors):
                continue
            lacking = (counts[:, 0] > 0) & (counts[:, 1:] == 0).any(axis=1)
            alike = lacking & (_unusual(counts) == 0) & (not term.is_sensitive)
            small = counts[:, 0] <= _SMALL * nobs
            reason = f"its level of {term.label} has one outcome"
            found += self._levels(term, alike & small, reason, can_carry=True, is_small=True)
            found += self._levels(term, alike & ~small, reason, can_carry=True)
            found += self._levels(term, lacking & ~alike, reason, can_carry=False)
        return found

    def nearly_separated(self, link: Predictor, known: Sequence[Separated]) -> list[Separated]:
        """The levels whose few events, or few rows, have let a fit put them far from the rest."""
        nobs, candidates, found = self._rows.layout.nobs, {}, []
        for term, counts in self._counts.items():
            wanted = (counts[:, 0] <= _RARE * nobs) | (_unusual(counts) < _FEW)
            for part in known:
                if isinstance(part, _Levels) and part.term is term and part.can_carry:
                    wanted[part.codes] = False
            wanted &= (counts[:, 0] > 0) & (counts[:, 0] < nobs / 2)
            if wanted.any() and not term.is_sensitive:
                candidates[term] = wanted
        totals = by_level(self._rows, list(candidates), link)
        for (term, wanted), own in zip(candidates.items(), totals, strict=True):
            others = own.sum(axis=0) - own
            with np.errstate(divide="ignore", invalid="ignore"):
                gaps = own[:, 1:] / own[:, :1] - others[:, 1:] / others[:, :1]
            distant = wanted & (
                (np.abs(gaps) > _DISTANT).any(axis=1) | _depleted(self._counts[term])
            )
            reason = f"its level of {term.label} is nearly separated"
            small = own[:, 0] <= _SMALL * nobs
            found += self._levels(term, distant & small, reason, can_carry=True, is_small=True)
            found += self._levels(term, distant & ~small, reason, can_carry=True)
        return found

    def _levels(self, term: Term, chosen: Mask, reason: str, **kind: bool) -> list[Separated]:
        """Some levels, if there are any and the model's columns can single them out."""
        codes, layout = np.flatnonzero(chosen), self._rows.layout
        if len(codes) == 0:
            return []
        parts = [t.at for t in layout.terms if set(t.factors) <= set(term.factors)]
        columns = np.r_[tuple(parts)]
        if (
            _indicators(self._rows, term, codes) is None
            or not np.isin(columns, self._columns).all()
        ):
            return []
        names = tuple(f"{term.label}[{term.levels[code]}]" for code in codes)
        return [
            _Levels(reason=reason, names=names, columns=columns, term=term, codes=codes, **kind)
        ]


def _unusual(counts: Array) -> Array:
    """Each level's events; or if there are several kinds, those not of its commonest kind."""
    events = np.sort(counts[:, 1:], axis=1)
    return events[:, : max(events.shape[1] - 1, 1)].sum(axis=1)


def _depleted(counts: Array) -> Mask:
    """Which levels have far fewer ``_unusual`` events than their size would give: 2 for 6, say."""
    rates, kinds = counts[:, 1:].sum(axis=0) / counts[:, 0].sum(), counts[:, 1:].argmax(axis=1)
    expected = counts[:, 0] * (1 - rates[kinds] if len(rates) > 1 else rates)
    return 1.5 * _unusual(counts) ** 2 < expected


def _indicators(rows: Rows, term: Term, codes: Indices) -> Array:
    """The indicators of some levels, as coefficients on [1, Z]; None if there are none."""
    return rows.layout.level_coefficients(
        term, 1.0 * (np.arange(len(term.levels))[:, None] == codes)
    )  # type: ignore[return-value]


def is_representative(kept: Rows, rows: Rows) -> bool:
    """Whether some rows hold a tenth of the weight, half of each group in S, and every event."""
    if kept.layout.nobs < rows.layout.nobs / 10:
        return False
    layout = rows.layout
    groups = [term for term in layout.terms if term.is_sensitive and term.levels]
    before, after = (by_level(part, groups, lambda block: block.y[:, :0]) for part in (rows, kept))
    events = kept.sum(lambda block: layout.response.events(block.y).sum(axis=0))
    halves = all(
        (2 * left >= whole * (1 - 1e-9)).all() for whole, left in zip(before, after, strict=True)
    )
    return halves and bool(events.all())


def lost_columns(kept: Rows, rows: Rows, columns: Indices) -> tuple[Indices, Array]:
    """Those of a model's columns that all the rows determine, and the kept ones do not.

    With each comes a function that is 0 on the kept rows, as coefficients on [1, Z − their mean]:
    the column less its regression on the others. For a level it is that level's indicator.
    """

    def determined(part: Rows, at: Indices) -> Indices:
        found = moments(part)
        at = at[varying(found.variance[at], found.mean[at])]
        return at[independent(found.cov[np.ix_(at, at)])]

    wanted = determined(rows, columns)
    left, cov = determined(kept, wanted), moments(kept).cov
    lost = np.setdiff1d(wanted, left)
    directions = np.zeros((1 + len(rows.layout.names), len(lost)))
    directions[1 + lost, np.arange(len(lost))] = 1.0
    directions[1 + left] = -regression(cov[np.ix_(left, left)], cov[np.ix_(left, lost)])
    return lost, directions


def estimate_along(
    family: Family, rows: Rows, linear: Linear, directions: Array, prior: Array, strength: float
) -> Linear:
    """The best predictor ``linear`` + Vδ, for ``directions`` V and ½ ‖strength · prior · γ‖²."""
    rows, n_outputs = family.arrange(rows), linear.coefs.shape[1]
    root = np.insert(prior, 0, 0.0, axis=1)
    penalty = np.kron((root @ directions).T @ (root @ directions), np.eye(n_outputs)) * strength**2

    def expanded(coefs: Array) -> tuple[float, Callable[[], Array]]:
        """The objective, and what gives the Newton step."""
        found, effects = family.expand(rows, Linear(linear.centre, coefs), True), root @ coefs

        def step() -> Array:
            gradient = directions.T @ (found.gradient + strength**2 * root.T @ effects)
            half = np.tensordot(directions, found.hessian, (0, 0))  # type: ignore[arg-type]
            hessian = np.einsum("akdl,db->akbl", half, directions, optimize=True)
            matrix = hessian.reshape(penalty.shape) + penalty
            return -directions @ regression(matrix, gradient.reshape(-1, 1)).reshape(-1, n_outputs)

        return (found.deviance + float(np.sum((strength * effects) ** 2))) / 2, step

    coefs = linear.coefs - directions @ np.linalg.lstsq(root @ directions, root @ linear.coefs)[0]
    objective, step = expanded(coefs)
    for _ in range(100 if np.isfinite(objective) else 0):
        change, before = step(), objective
        for _ in range(60):
            objective, step = expanded(coefs + change)
            if objective <= before + 1e-12 * abs(before):
                coefs = coefs + change
                break
            change /= 2
        if not before - objective > 1e-12 * abs(before):
            break
    return Linear(linear.centre, coefs)
