"""How the unfairness of a fixed model varies from sample to sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyfairml.core.linalg import quadratic_form, regression, share
from pyfairml.core.types import Array
from pyfairml.engines.basis import Space
from pyfairml.rows.block import Block, Linear
from pyfairml.rows.products import Psi, RowScores, ScoreForm, leading
from pyfairml.rows.rows import PerRow, Rows


@dataclass(frozen=True, eq=False)
class UnfairnessInfluence:
    """The influence of each row on the unfairness of a model that is held fixed.

    Attributes:
        rows: The rows, in the order that ``terms`` needs.
        value: The unfairness on these rows.
        terms: Gives (n, 1 + m). The weighted mean of the first column is the value's error to
            first order. For a value that is a squared length ‖v‖², the other columns are the
            influence on v, which gives the second order; that is all there is where v = 0.
        squared: Whether the value is a square, whose root is closer to normal than it is itself.
        gains: For a ratio of two gains in deviance, part / whole: the number of coefficients behind
            the part, and behind the rest of the whole. The other columns of ``terms`` are then the
            influence on the log of the whole, and the linear term of each gain over the whole.
        draws: For a value that is not smooth. Given the covariance of the mean of ``terms``, and
            whether the rows are held out, it gives numbers whose quantiles are the limits.
    """

    rows: Rows
    value: float
    terms: PerRow
    squared: bool = True
    draws: Callable[[Array, bool], Array] | None = None
    gains: tuple[int, int] | None = None


def variance_share_influence(
    space: Space, rows: Rows, theta: Array, *, of_fit: bool = False, given: bool = False
) -> Psi:
    """The influence of rows on Var(Sφ) / Var(η), where φ are the slopes of η on S.

    With ``of_fit`` the denominator is the variance of the regression of η on [S, y*], and with
    ``given`` φ comes from that regression too.
    """
    found, q, d = space.moments, rows.layout.q, len(space.basis.centre)
    at = np.r_[:q, d : len(found.mean) if of_fit else d]
    joint, mean, coefs = found.cov[np.ix_(at, at)], found.mean[at], space.basis.linear(theta).coefs
    cross, eta_of = found.cov[at, :d] @ coefs[1:], Linear(found.mean[:d], coefs)
    coefs[0] = 0.0
    # The value is ‖v‖² for v = Rᵀφ, where RRᵀ is the covariance of S over the denominator.
    used = slice(None if given else q)
    inverse = np.zeros(joint.shape)
    inverse[used, used] = regression(joint[used, used], np.eye(len(at))[used, used])
    slopes, fitted = inverse @ cross, regression(joint, cross) if of_fit else None
    whole = quadratic_form(space.cov, theta) if fitted is None else quadratic_form(joint, fitted)
    unit, sd = float(share(1.0, whole)), np.sqrt(found.variance[:q])
    sizes, axes = np.linalg.eigh(share(joint[:q, :q], np.outer(sd, sd)))
    root = sd[:, None] * axes * np.sqrt(np.maximum(sizes, 0.0) * unit)
    whiten, v = inverse[:, :q] @ root, root.T @ slopes[:q]
    value, pull, of_s = float(np.sum(v**2)), 2 * whiten @ v, slopes * (at < q)[:, None]
    outcome = space.family.outcome(rows) if of_fit else None
    origin = found.origin[at]

    def of_block(block: Block) -> list[Any]:
        columns, eta = leading(block.columns, q), eta_of(block)
        if outcome is not None:
            dense = np.hstack([columns.dense, outcome(block) - origin[q:]])
            columns = replace(columns, dense=dense, origin=np.append(columns.origin, origin[q:]))
        residuals = eta - columns.dot(slopes, mean)
        explained = eta if fitted is None else columns.dot(fitted, mean)
        first = (columns.dot(of_s, mean) ** 2 - value * explained * (2 * eta - explained)) * unit
        first += columns.dot(pull, mean) * residuals
        return [first.sum(axis=1), RowScores(columns, residuals)]

    matrix = np.column_stack([(origin - mean) @ whiten, whiten.T])
    return Psi(of_block, products=(ScoreForm(origin, matrix, theta.shape[1], of_design=False),))


def weighted_sum(parts: Sequence[PerRow], weights: Sequence[float], squared: bool) -> Psi:
    """The influence on a weighted sum of values, which is ‖v‖² if all of them are ``squared``."""
    terms = list(map(Psi.of, parts))

    def combine(block: Block, *found: Any) -> list[Any]:
        plain = [np.reshape(values[0], (len(block), -1)) for values in found]
        first = sum(w * values[:, 0] for w, values in zip(weights, plain, strict=True))
        if not squared:
            return [first]
        second = [w**0.5 * values[:, 1:] for w, values in zip(weights, plain, strict=True)]
        return [np.column_stack([first, *second]), *(f for values in found for f in values[1:])]

    pairs = zip(terms, weights, strict=True) if squared else ()
    products = [replace(p, matrix=w**0.5 * p.matrix) for part, w in pairs for p in part.products]
    joined = PerRow.join(combine, *terms)
    return Psi(joined.function, joined.carried, tuple(products))


def first_order(terms: PerRow) -> PerRow:
    """The first column alone, (n, 1)."""
    return PerRow.join(lambda b, found: np.reshape(found[0], (len(b), -1))[:, :1], Psi.of(terms))


def centred_sensitive(space: Space) -> Callable[[Block], Array]:
    """A function that gives S̃ less its mean in these rows."""
    at = space.basis.sensitive
    mean, scale = space.moments.mean[at], space.basis.scale[: len(at)]
    return lambda block: block.columns.array(at, mean) / scale
