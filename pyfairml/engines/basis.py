"""The coordinates in which models are solved: standardised, and with X uncorrelated with S."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.core.linalg import independent, solve, varying
from pyfairml.core.types import Array, Indices, Mask
from pyfairml.families.base import Family
from pyfairml.families.pointwise import Pointwise
from pyfairml.responses import Survival
from pyfairml.rows.block import Block, Layout, Linear
from pyfairml.rows.moments import Moments, moments
from pyfairml.rows.rows import Rows

# A predictor that keeps less than this share of its variance is rounding noise; the margin above
# double precision allows for a proxy that was once stored as float32.
_PROXY = 1e-10
_COLLINEAR = "collinear with earlier columns"
_DETERMINED = "the sensitive attributes determine {it} exactly (a perfect proxy)"


@dataclass(frozen=True, eq=False)
class Basis:
    """The map from Z = [S, X] to the coordinates [1, S̃, Ũ] in which models are solved.

    S̃ is S, and Ũ is U = X − [1, S]B, each centred and scaled to unit variance. The map is applied
    to coefficients and to small matrices, so U is never stored. Coefficients θ in these
    coordinates have shape (1 + q + p, K).

    Attributes:
        centre: The mean of each column of Z.
        sensitive: The positions in Z of the q sensitive columns that are kept.
        predictors: The positions in Z of the p predictors that are kept.
        first_stage: The slopes in B, (q, p).
        scale: The sd of each kept column of [S, U], with divisor n.
    """

    centre: Array
    sensitive: Indices
    predictors: Indices
    first_stage: Array
    scale: Array

    @property
    def q(self) -> int:
        """The number of sensitive coordinates."""
        return len(self.sensitive)

    @property
    def kept(self) -> Indices:
        """The positions in Z of all kept columns."""
        return np.concatenate([self.sensitive, self.predictors])

    @property
    def alpha(self) -> slice:
        """The rows of θ that belong to S."""
        return slice(1, 1 + self.q)

    @property
    def beta(self) -> slice:
        """The rows of θ that belong to U."""
        return slice(1 + self.q, 1 + len(self.scale))

    def linear(self, theta: Array) -> Linear:
        """The linear predictor that θ stands for, as a function of Z."""
        slopes = theta[1:] / self.scale[:, None]
        coefs = np.zeros((1 + len(self.centre), theta.shape[1]))
        coefs[0] = theta[0]
        coefs[1 + self.predictors] = slopes[self.q :]
        coefs[1 + self.sensitive] = slopes[: self.q] - self.first_stage @ slopes[self.q :]
        return Linear(self.centre, coefs)

    def theta(self, linear: Linear) -> Array:
        """The θ of a linear predictor, leaving out any slopes on columns that are not kept."""
        slopes = linear.coefs[1:]
        on_u = slopes[self.predictors]
        on_s = slopes[self.sensitive] + self.first_stage @ on_u
        intercept = linear.coefs[0] + (self.centre - linear.centre) @ slopes
        return np.vstack([intercept, np.vstack([on_s, on_u]) * self.scale[:, None]])

    def params(self, theta: Array) -> Array:
        """(a, α, β) of η = a + Sα + Uβ, with a row for each of [1, Z]; NaN where not kept."""
        params = np.full((1 + len(self.centre), theta.shape[1]), np.nan)
        params[1 + self.kept] = theta[1:] / self.scale[:, None]
        params[0] = theta[0] - self.centre[self.sensitive] @ params[1 + self.sensitive]
        return params

    def pull(self, values: Array) -> Array:
        """Turn sums against [1, Z − centre], along the first axis, into sums against [1, S̃, Ũ]."""
        flat = values.reshape(len(values), -1)
        result = flat[np.concatenate([[0], 1 + self.kept])]
        result[self.beta] -= self.first_stage.T @ result[self.alpha]
        result[1:] /= self.scale[:, None]
        return result.reshape(len(result), *values.shape[1:])

    def pull_twice(self, values: Array) -> Array:
        """``pull`` on both sides of a matrix (D, D) or a Hessian (D, K, D, K)."""
        axis = values.ndim // 2
        return self.pull(self.pull(values).swapaxes(0, axis)).swapaxes(0, axis)

    def coordinates(self, block: Block) -> Array:
        """A block's rows as a dense [S̃, Ũ]."""
        values = block.columns.array(self.kept, self.centre[self.kept])
        values[:, self.q :] -= values[:, : self.q] @ self.first_stage
        values /= self.scale
        return values


def outcome_moments(rows: Rows, family: Family) -> Moments:
    """The moments of [S, X, y*]. They take no pass over a training sample if y* is y."""
    is_y = isinstance(family, Pointwise) and not (family.quadratic and rows.layout.has_offset)
    return moments(rows, None if is_y else family.outcome(rows))


@dataclass(frozen=True, eq=False)
class Space:
    """Rows, their family and their moments, in a basis that may have been learnt on other rows.

    ``moments`` are those of [S, X, y*], where y* is the family's ``outcome``. All covariances have
    the total weight as their divisor.
    """

    rows: Rows
    family: Family
    basis: Basis
    moments: Moments

    @cached_property
    def cov(self) -> Array:
        """The covariance of [1, S̃, Ũ], so that Var(η) = θᵀ cov θ."""
        d = len(self.basis.centre)
        cov = np.zeros((1 + d, 1 + d))
        cov[1:, 1:] = self.moments.cov[:d, :d]
        cov = self.basis.pull_twice(cov)
        return (cov + cov.T) / 2

    @cached_property
    def cross(self) -> Array:
        """The covariance of [1, S̃, Ũ] with y*."""
        d = len(self.basis.centre)
        cross = self.moments.scatter[:d, d:] / self.moments.total
        return self.basis.pull(np.vstack([0 * cross[:1], cross]))

    @property
    def outcome_mean(self) -> Array:
        """The mean of y*."""
        return self.moments.mean[len(self.basis.centre) :]

    @cached_property
    def outcome_cov(self) -> Array:
        """The covariance of y*."""
        d = len(self.basis.centre)
        return self.moments.scatter[d:, d:] / self.moments.total


def estimable_moments(rows: Rows, family: Family) -> Moments:
    """``outcome_moments``, in which a predictor that the likelihood cannot see is constant."""
    found = outcome_moments(rows, family)
    seen = ~np.isin(np.arange(len(found.origin)), family.aliased(rows))
    return replace(found, scatter=found.scatter * np.outer(seen, seen))


def decorrelate(
    moments: Moments, layout: Layout, *, ridge: bool = False
) -> tuple[Basis, list[Note]]:
    """Regress X on [1, S], leaving out the columns that add nothing, later ones first.

    Under a ``ridge`` penalty on the predictors, collinear ones are kept.
    """
    cov = moments.cov
    sensitive, notes = usable_sensitive(moments, layout)
    predictors = _varying_predictors(moments, layout, notes)
    cross = cov[np.ix_(sensitive, predictors)]
    first_stage = solve(cov[np.ix_(sensitive, sensitive)], cross)
    residual = cov[np.ix_(predictors, predictors)] - cross.T @ first_stage
    variance = moments.variance[predictors]
    # Far from zero, the rounding of the values themselves is the larger noise.
    size = np.abs(moments.mean[predictors]) + np.abs(moments.mean[sensitive]) @ np.abs(first_stage)
    kept = (np.diag(residual) > _PROXY * variance) & varying(np.abs(np.diag(residual)), size / 10)
    reason = f"{_DETERMINED}, so nothing is left after decorrelation"
    notes += dropped(layout, predictors[~kept], reason)
    if not ridge:
        at = np.flatnonzero(kept)
        kept[at] = independent(residual[np.ix_(at, at)], variance[at])
        notes += dropped(layout, predictors[at[~kept[at]]], _COLLINEAR)
    scale = np.sqrt(np.concatenate([moments.variance[sensitive], np.diag(residual)[kept]]))
    centre = moments.mean[: len(layout.names)]
    return Basis(centre, sensitive, predictors[kept], first_stage[:, kept], scale), notes


def standardise(
    moments: Moments, layout: Layout, *, ridge: bool = False, without: Sequence[int] = ()
) -> tuple[Basis, list[Note]]:
    """Coordinates for a model on X alone, less the columns in ``without``: no decorrelation."""
    notes: list[Note] = []
    predictors = np.setdiff1d(_varying_predictors(moments, layout, notes), np.array(without, int))
    if not ridge:
        kept = independent(moments.cov[np.ix_(predictors, predictors)])
        notes += dropped(layout, predictors[~kept], _COLLINEAR)
        predictors = predictors[kept]
    centre, scale = moments.mean[: len(layout.names)], np.sqrt(moments.variance[predictors])
    return Basis(centre, predictors[:0], predictors, np.zeros((0, len(scale))), scale), notes


def without_proxies(
    moments: Moments, layout: Layout, *, ridge: bool = False
) -> tuple[Basis, list[Note]]:
    """``standardise``, for a model that must not read S: exact proxies of S are left out too."""
    others = decorrelate(moments, layout, ridge=True)[0].predictors
    proxies = np.setdiff1d(_varying_predictors(moments, layout, []), others)
    basis, notes = standardise(moments, layout, ridge=ridge, without=proxies.tolist())
    reason = f"{_DETERMINED}, and this model must predict without them"
    return basis, notes + dropped(layout, proxies, reason)


def usable_sensitive(moments: Moments, layout: Layout) -> tuple[Indices, list[Note]]:
    """The positions of the sensitive columns that vary and are not combinations of earlier ones."""
    q = layout.q
    kept = np.flatnonzero(varying(moments.variance[:q], moments.mean[:q]))
    if len(kept) == 0:
        raise InputError(
            f"The sensitive column {listing(layout.sensitive)} has one value in these rows, so "
            "there is nothing to be fair about. Use rows in which it varies."
        )
    kept = kept[independent(moments.scatter[np.ix_(kept, kept)])]
    reason = "empty, or collinear with other sensitive columns; the bound still covers every group"
    return kept, dropped(layout, np.delete(np.arange(q), kept), reason)


def is_indicator(moments: Moments) -> Mask:
    """Which columns hold only 0 and 1."""
    return np.isclose(moments.variance, moments.mean * (1 - moments.mean), rtol=1e-9, atol=0)


def require_enough_rows(layout: Layout, n_columns: int, remedy: str) -> None:
    """Refuse a model with more columns, the intercept included, than rows."""
    if n_columns > layout.n_rows:
        raise InputError(
            f"The model has more columns ({n_columns:,}, with the intercept) than rows "
            f"({layout.n_rows:,}), so its coefficients are not determined. {remedy}"
        )


def _varying_predictors(moments: Moments, layout: Layout, notes: list[Note]) -> Indices:
    predictors = np.arange(layout.q, len(layout.names))
    kept = varying(moments.variance[predictors], moments.mean[predictors])
    where = "among those at risk" if isinstance(layout.response, Survival) else "in these rows"
    notes += dropped(layout, predictors[~kept], f"constant {where}")
    return predictors[kept]


@dataclass(frozen=True)
class Dropped(Note):
    """The note on columns that a fit left out, from which one on fewer of them can be made."""

    columns: tuple[int, ...] = ()
    reason: str = ""


def dropped(layout: Layout, columns: Indices, reason: str) -> list[Note]:
    """The note, if any, on columns of Z that a fit leaves out. ``{it}`` stands for them."""
    if len(columns) == 0:
        return []
    one = len(columns) == 1
    names = listing(layout.names[j] for j in columns)
    ending = "Its coefficient is NaN." if one else "Their coefficients are NaN."
    text = f"Dropped {names}: {reason.format(it='it' if one else 'them')}. {ending}"
    return [Dropped(text, columns=tuple(columns), reason=reason)]
