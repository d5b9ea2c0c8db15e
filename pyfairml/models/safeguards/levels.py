"""Rows that a model can move at no cost: those of separated levels, and of other separated terms.

The likelihood does not hold such rows' η in place. A bounded fit can therefore push them far out,
to swell Var(η) or to cancel a covariance with S, and leave all the other rows as unequal as ever.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from pyfairml.core.linalg import independent, regression, varying
from pyfairml.core.types import Array, Indices, Mask
from pyfairml.engines.newton import has_events
from pyfairml.engines.separation import column_effects
from pyfairml.fairness.set_aside import Rule
from pyfairml.families.base import Family
from pyfairml.models.safeguards.wild import beyond
from pyfairml.responses import Survival
from pyfairml.rows.block import Block, Layout, Linear, Predictor
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows
from pyfairml.rows.terms import Term

# A level with no more than this share of the weight is small.
_SMALL = 0.05
# A level is distant if it has under this many rows of another outcome, or this share of
# the weight, and if it is ``_depleted`` or its mean η is this far from that of the other rows.
_FEW, _RARE, _DISTANT = 10, 0.01, 3.0

#: For each term, a row for each level: its weight, then its weighted totals of some values.
Totals: TypeAlias = dict[Term, Array]


@dataclass(frozen=True, eq=False)
class Separated(Rule):
    """Terms that predict some rows' response perfectly, or all but.

    Attributes:
        names: The levels or columns.
        columns: The positions in Z of the terms' columns.
        effects: Gives the rows that turn the slopes on Z into the effects that the prior is for.
        can_carry: Whether the rows can carry the bound, so that it must hold without them too.
        is_small: Whether to set them aside before trying the prior.
        is_counted: Whether the outcomes in a term's levels show it. If not, a solver found it.
    """

    names: tuple[str, ...]
    columns: Indices
    effects: Callable[[Rows], Array]
    can_carry: bool
    is_small: bool = False
    is_counted: bool = False


def by_level(rows: Rows, terms: Sequence[Term], values: Predictor) -> Totals:
    """The totals of some values in each level of some terms."""

    def of_block(block: Block) -> tuple[Array, ...]:
        columns = [block.weights, *(values(block).T * block.weights)]
        return tuple(
            np.column_stack([np.bincount(codes, part, len(term.levels)) for part in columns])
            for term in terms
            for codes in [term.codes(block)]
        )

    return dict(zip(terms, rows.sum(of_block), strict=True)) if terms else {}


def count_events(rows: Rows, columns: Indices) -> Totals:
    """Each kind of event by level, for the terms in a model's columns that may have too few."""
    layout, events = rows.layout, rows.layout.response.events
    terms = [t for t in layout.terms if t.levels] if has_events(layout) else []
    if not (terms := [t for t in terms if np.isin(_columns(layout, t), columns).all()]):
        return {}
    few = rows.glimpse()
    doubtful = {
        term: own
        for term, own in by_level(few, terms, lambda block: events(block.y)).items()
        if own[:, 1:].min() < _FEW or own[:, 0].min() < 2 * _RARE * few.layout.nobs
    }
    is_whole = few.layout.n_rows == layout.n_rows
    return doubtful if is_whole else by_level(rows, list(doubtful), lambda block: events(block.y))


def separated_levels(layout: Layout, counts: Totals, of_predictors: bool) -> list[Separated]:
    """The levels that lack some kind of event. Those of S only ever get the prior."""
    found = []
    for term, own in counts.items():
        if term.is_sensitive or of_predictors:
            lacking = (own[:, 0] > 0) & (own[:, 1:] == 0).any(axis=1)
            alike = lacking & (_unusual(own) == 0) & (not term.is_sensitive)
            found += _levels(layout, term, alike, own[:, 0], "has one outcome")
            found += _levels(layout, term, lacking & ~alike, own[:, 0], "", can_carry=False)
    return found


def distant_levels(
    rows: Rows, counts: Totals, link: Predictor, known: Sequence[Separated]
) -> list[Separated]:
    """The levels whose few events, or few rows, have let a fit put them far from the rest."""
    nobs, candidates, found = rows.layout.nobs, {}, []
    names = {name for part in known if part.can_carry for name in part.names}
    for term, own in counts.items():
        wanted = (own[:, 0] <= _RARE * nobs) | (_unusual(own) < _FEW)
        wanted &= (own[:, 0] > 0) & (own[:, 0] < nobs / 2)
        wanted &= [f"{term.label}[{level}]" not in names for level in term.levels]
        if wanted.any() and not term.is_sensitive:
            candidates[term] = wanted
    # The scores are clipped, or one level's rows would move the means of the other terms' levels.
    for term, own in by_level(rows, list(candidates), lambda b: link(b).clip(-30, 30)).items():
        others = own.sum(axis=0) - own
        with np.errstate(divide="ignore", invalid="ignore"):
            gaps = own[:, 1:] / own[:, :1] - others[:, 1:] / others[:, :1]
        far = candidates[term] & ((np.abs(gaps) > _DISTANT).any(axis=1) | _depleted(counts[term]))
        found += _levels(rows.layout, term, far, own[:, 0], "is far from the others")
    return found


def _unusual(counts: Array) -> Array:
    """Each level's events; or if there are several kinds, those not of its commonest kind."""
    events = np.sort(counts[:, 1:], axis=1)
    return events[:, : max(events.shape[1] - 1, 1)].sum(axis=1)


def _depleted(counts: Array) -> Mask:
    """Which levels have far fewer ``_unusual`` events than their size would give: 2 for 6, say."""
    rates, kinds = counts[:, 1:].sum(axis=0) / counts[:, 0].sum(), counts[:, 1:].argmax(axis=1)
    expected = counts[:, 0] * (1 - rates[kinds] if len(rates) > 1 else rates)
    return 1.5 * _unusual(counts) ** 2 < expected


def _columns(layout: Layout, term: Term) -> Indices:
    """The positions in Z of the columns that tell a term's levels apart."""
    return np.r_[tuple(t.at for t in layout.terms if set(t.factors) <= set(term.factors))]


def _levels(
    layout: Layout, term: Term, chosen: Mask, sizes: Array, fault: str, can_carry: bool = True
) -> list[Separated]:
    """The small ones of some levels and the others, if the columns can single them out."""
    small, found = (sizes <= _SMALL * layout.nobs) & can_carry, []
    for codes in filter(len, (np.flatnonzero(chosen & small), np.flatnonzero(chosen & ~small))):
        indicators = layout.level_coefficients(
            term, 1.0 * (np.arange(len(sizes))[:, None] == codes)
        )
        if indicators is not None:
            at, names = _columns(layout, term), [f"{term.label}[{term.levels[k]}]" for k in codes]
            rule = f"its level of {term.label} {fault}", partial(_in_levels, term, codes)
            effects, kind = (
                partial(_level_effects, at, indicators[1:]),
                (can_carry, small[codes[0]]),
            )
            found.append(Separated(*rule, tuple(names), at, effects, *kind, is_counted=True))
    return found


def _in_levels(term: Term, codes: Indices, block: Block) -> Mask:
    return np.isin(term.codes(block), codes)


def _level_effects(at: Indices, indicators: Array, rows: Rows) -> Array:
    """Each level's effect is against all the other rows, whatever the coding."""
    effects = np.zeros(indicators.T.shape)
    effects[:, at] = indicators[at].T @ moments(rows).cov[np.ix_(at, at)]
    variance = np.einsum("kd,dk->k", effects, indicators)
    return effects[variance > 1e-12] / variance[variance > 1e-12, None]


def separated_along(rows: Rows, direction: Linear, columns: Indices, noise: float) -> Separated:
    """Some columns, with the rows that a direction in them moves by more than its ``noise``."""
    layout, response, still = rows.layout, rows.layout.response, np.zeros(1)
    if isinstance(response, Survival):  # its likelihood cannot see a constant
        still = np.median(rows.glimpse().collect(direction), axis=0)
    least = noise * max(rows.sum(lambda block: [np.abs(direction(block) - still).max()]))
    marks = partial(beyond, direction, still, least)
    size, *events = rows.sum(
        lambda b: (marks(b) * b.weights) @ np.column_stack([np.ones(len(b)), response.events(b.y)])
    )
    # With more than two classes, rows that only lack one of them are held in place by the others.
    can_carry = (len(events) <= 2 or np.count_nonzero(events) == 1) and columns[-1] >= layout.q
    names, effects = (
        tuple(layout.names[j] for j in columns),
        partial(column_effects, columns=columns),
    )
    reason = f"it is singled out by {', '.join(names)}"
    return Separated(
        reason, marks, names, columns, effects, can_carry, size <= _SMALL * layout.nobs
    )


def separated_amounts(rows: Rows) -> list[Separated]:
    """The numeric predictors that are 0 in all the rows with some kind of event.

    This marks their rows exactly, and works under a ridge too, where no solver diverges.
    """
    layout, events, found = rows.layout, rows.layout.response.events, moments(rows)
    amounts = [t.at for t in layout.terms if not (t.levels or t.is_sensitive)]
    at, zero = np.r_[(slice(0, 0), *amounts)].astype(np.intp), np.zeros(len(layout.names))
    sums = rows.sum(lambda block: block.columns.sums(events(block.y), zero))[1 + at]
    at = at[np.abs(sums).min(axis=1, initial=np.inf) < 1e-10 * np.sqrt(found.variance[at])]
    axes = np.eye(1 + len(zero))[:, 1 + at] / np.sqrt(found.variance[at])
    return [separated_along(rows, Linear(zero, axes), at, 1e-12)] if len(at) else []


def is_representative(kept: Rows, rows: Rows) -> bool:
    """Whether some rows hold a tenth of the weight, half of each group in S, and every event."""
    if kept.layout.nobs < rows.layout.nobs / 10:
        return False
    response, groups = rows.layout.response, [t for t in rows.layout.terms if t.is_sensitive]
    groups = [term for term in groups if term.levels]
    before, after = (by_level(part, groups, lambda block: block.y[:, :0]) for part in (rows, kept))
    halves = all((2 * after[term] >= before[term] * (1 - 1e-9)).all() for term in groups)
    return halves and bool(kept.sum(lambda block: response.events(block.y).sum(axis=0)).all())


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
    root, axes = np.insert(prior, 0, 0.0, axis=1), np.kron(directions, np.eye(n_outputs))
    penalty = np.kron((root @ directions).T @ (root @ directions), np.eye(n_outputs)) * strength**2

    def expanded(coefs: Array) -> tuple[float, Any]:
        found = family.expand(rows, Linear(linear.centre, coefs), True)
        return (found.deviance + float(np.sum((strength * root @ coefs) ** 2))) / 2, found

    coefs = linear.coefs - directions @ np.linalg.lstsq(root @ directions, root @ linear.coefs)[0]
    (least, found), damping = expanded(coefs), 1.0
    for _ in range(200 if np.isfinite(least) else 0):
        gradient = axes.T @ (found.gradient + strength**2 * root.T @ (root @ coefs)).reshape(-1, 1)
        matrix = axes.T @ found.hessian.reshape(coefs.size, -1) @ axes + penalty
        step = -damping * regression(matrix, gradient)
        trial = coefs + (axes @ step).reshape(coefs.shape)
        if not -np.sum(step * gradient) > 1e-12 * abs(least):
            return Linear(linear.centre, trial)
        if (other := expanded(trial))[0] <= least:
            coefs, (least, found), damping = trial, other, 1.0
        else:
            damping /= 4
    return Linear(linear.centre, coefs)
