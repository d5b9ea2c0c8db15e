"""Levels with so few rows or clusters that their own residuals cannot tell their variance.

A direction is a function of the columns, given by its coefficients on [1, Z − mean].
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import orth

from pyfairml.core.errors import Note, listing
from pyfairml.core.linalg import share
from pyfairml.core.types import Array, Indices, Mask
from pyfairml.inference.estimator import LinearFit
from pyfairml.inference.meat import (
    Meat,
    design_gram,
    in_coordinates,
    inverse_factor,
    left_out_share,
)
from pyfairml.inference.uncertainty import Uncertainty
from pyfairml.rows.block import Block, Linear, uniform
from pyfairml.rows.moments import moments
from pyfairml.rows.products import Psi
from pyfairml.rows.rows import Rows

_ROUNDING = 1e-8
_LEAST_FREEDOM = 20
_LEAST_RESAMPLED = 10
# An error on the scale of η that is this large says that next to nothing is known.
_VAGUE = 2.5


def estimated_columns(fit: LinearFit) -> Indices:
    """The positions in Z of the columns that have a coefficient."""
    at = fit.params.at
    return at[(at > 0) & ~np.isnan(fit.params.values[:, 0])] - 1


def _whitening(rows: Rows, columns: Indices) -> Array:
    """Directions in these columns that span them all, and whose mean cross-products are I."""
    at, gram = np.append(0, 1 + columns), design_gram(rows)
    factor = inverse_factor(gram[np.ix_(at, at)])
    found = np.zeros((len(gram), factor.shape[1]))
    found[at] = factor
    return found


def lone_directions(rows: Rows, columns: Indices) -> Array:
    """The directions in these columns that are 0 outside one observation, or one cluster."""
    layout, found, whiten = rows.layout, moments(rows), _whitening(rows, columns)
    d = len(layout.names)
    mean = found.mean[:d]
    if layout.has_groups:
        # With a number u for each cluster, u f is a multiple of f only if f is such a direction.
        def grams(block: Block) -> Array:
            u = 1 + uniform(block.groups, 0)
            return np.array([block.columns.gram(block.weights * u**k, mean) for k in (1, 2)])

        first, second = whiten.T @ rows.sum(grams) @ whiten / layout.nobs
        means, axes = np.linalg.eigh(first)
        return whiten @ axes[:, np.sum(axes * (second @ axes), axis=0) - means**2 < _ROUNDING]
    # Least squares fits a row of leverage 1 exactly, which rules out the others at little cost.
    mix = share(np.sqrt(np.arange(1, len(found.mean) - d + 1)), np.sqrt(found.variance[d:]))
    slopes = whiten[1:] @ (whiten[1:].T @ (found.cov[:d, d:] @ mix))[:, None]

    def of_block(block: Block) -> Array:
        residuals = (block.y - found.mean[d:]) @ mix - block.columns.dot(slopes, mean)[:, 0]
        exact = block.take(np.flatnonzero(np.abs(residuals) < 1e-4))
        axes = whiten[0] + exact.columns.dot(whiten[1:], mean)
        axes *= np.sqrt(left_out_share(exact.weights, layout))[:, None]
        return axes[np.sum(axes**2, axis=1) > 1 - 10 * _ROUNDING]

    return whiten @ np.vstack(list(rows.each(of_block))).T


def levels_of(rows: Rows, sensitive_only: bool = False) -> Array:
    """The indicator of each level that has rows, and at most half of them. Baselines count too."""
    layout, found = rows.layout, [np.zeros((1 + len(rows.layout.names), 0))]
    for term in layout.terms:
        if term.levels and (term.is_sensitive or not sensitive_only):
            levels = layout.level_coefficients(term, np.eye(len(term.levels)))
            found += [] if levels is None else [levels]
    levels = np.hstack(found)
    levels[0] += moments(rows).mean[: len(layout.names)] @ levels[1:]
    return levels[:, (levels[0] * layout.nobs > 1e-6) & (levels[0] < 0.5)]


def unresampled(rows: Rows, columns: Indices) -> Array:
    """Orthonormal directions in these columns, along which a bootstrap cannot show the error.

    Those are the lone ones, and the levels that lack an outcome or have under 10 observations.
    Percentiles of such a level cover under 90%, and a replicate may fit one of its rows exactly.
    """
    layout, levels, whiten = rows.layout, levels_of(rows), _whitening(rows, columns)
    events, mean = layout.response.events, moments(rows).mean[: len(layout.names)]
    counts = levels.T @ rows.sum(lambda b: b.columns.sums(events(b.y) * b.weights[:, None], mean))
    rare = (levels[0] * layout.nobs < _LEAST_RESAMPLED - 0.5) | (counts < 1e-6).any(axis=1)
    directions = np.hstack([lone_directions(rows, columns), levels[:, rare]])
    pushed = design_gram(rows) @ directions
    axes = whiten.T @ pushed
    inside = np.sum(axes**2, axis=0) > (1 - _ROUNDING) * np.sum(directions * pushed, axis=0)
    return whiten @ orth(axes[:, inside], 1e-6) if inside.any() else directions[:, :0]


def raise_thin(meat: Meat, terms: Psi, rows: Rows, pull: float, sensitive_only: bool) -> Array:
    """Raise the variance of each thin level's score to that which the model itself implies.

    A level with no events, say, has residuals that are all alike, and so would look precise. The
    variance of m residuals with kurtosis κ has about 2m / (κ − 1) degrees of freedom, and a level
    is thin if those are under 20: it then has under 20 rows, or expects under 10 rare events.
    Early deaths lower the number that a level expects, so in survival it is at least those seen.

    The bound's ``pull`` gives a level's mean a relative error x that does not shrink as the mean
    does. The lower limit of its effect is then log(1 − zx), so x is raised to −log(1 − zx) / z.
    """
    cov, places, nobs = meat.cov, terms.places(len(meat.cov) - terms.width), rows.layout.nobs
    regressions = {j: sums for j, sums in meat.residuals.items() if terms.products[j].of_design}
    if not regressions:
        return cov
    second, fourth = next(iter(regressions.values()))[2:]
    kurtosis = max(float(share(nobs * fourth, second**2).max()), 3.0)
    levels = levels_of(rows, sensitive_only)
    levels = levels[:, levels[0] * nobs < _LEAST_FREEDOM * (kurtosis - 1) / 2 - 0.5]
    for j, (noise, curvature, *_) in regressions.items() if levels.size else ():
        product, count = terms.products[j], terms.products[j].n_outputs
        coefs, left = in_coordinates(product, rows, levels)
        pushed = np.asarray(product.information) @ coefs
        information = np.sum(coefs * pushed, axis=0)
        kept = (np.diag(left) < 1e-6 * levels[0]) & (information > 0)
        coefs, shocks = coefs[:, kept], pushed[:, kept] / information[kept]
        own = cov[places[j], places[j]].reshape(len(coefs), count, len(coefs), count)
        seen = np.einsum("lkdm,dl->lkm", np.tensordot(coefs, own, (0, 0)), coefs)
        surplus = 0 if product.surplus is None else np.maximum(product.surplus @ coefs, 0)
        implied = np.multiply.outer((information[kept] + surplus) / nobs, noise / curvature)
        sizes, axes = np.linalg.eigh(implied - seen)
        x = np.sqrt(pull * (j == 0) * levels[0, kept] / nobs) / information[kept]
        wide = -np.log(np.maximum(1 - 1.96 * x, np.exp(-1.96 * _VAGUE))) / 1.96
        further = np.sqrt(np.maximum(wide**2 - x**2, 0)) * information[kept]
        shape = share(noise, float(np.linalg.norm(noise)))
        roots = [axes * np.sqrt(np.maximum(sizes, 0))[:, None], np.multiply.outer(further, shape)]
        missing = np.einsum("dl,lkm->dklm", shocks, np.concatenate(roots, axis=2))
        missing = missing.reshape(len(coefs) * count, -1)
        cov[places[j], places[j]] += missing @ missing.T
    return cov


def moved_columns(directions: Array, rows: Rows) -> Mask:
    """Which coefficients on [1, Z] some orthonormal directions move."""
    found, d = moments(rows), len(rows.layout.names)
    moved = np.linalg.norm(directions[1:], axis=1) * np.sqrt(found.variance[:d]) > 1e-2
    intercepts = directions[0] - found.mean[:d][moved] @ directions[1:][moved]
    return np.append(np.linalg.norm(intercepts) > 1e-2, moved)


def _hide(cov: Array, hidden: Mask) -> Array:
    return np.where(hidden | hidden[:, None], np.nan, cov)


def withhold(found: Uncertainty, fit: LinearFit, rows: Rows, directions: Array) -> Uncertainty:
    """Give no error to coefficients that move along some orthonormal directions.

    The rows that make such a direction show no variance in it. Their level's covariance with the
    slopes is minus their mean times the slopes' own, and so would also give their values away.
    Predictions at such a level get the variance that other directions have on average.
    """
    if directions.shape[1] == 0:
        return found
    d, (size, count) = len(rows.layout.names), fit.linear.coefs.shape
    mean, moved = moments(rows).mean[:d], moved_columns(directions, rows)
    slopes = directions[1:] * moved[1:, None]
    directions = np.vstack([directions[0] + (fit.linear.centre - mean) @ slopes, slopes])
    axes, each = orth(directions), np.eye(count)
    keep = np.kron(np.eye(size) - axes @ axes.T, each)
    raw_cov = keep @ found.raw_cov @ keep
    others = max(1 + len(estimated_columns(fit)) - directions.shape[1], 1)
    typical = np.einsum("ab,akbl->kl", design_gram(rows), raw_cov.reshape(size, count, size, count))
    raw_cov += np.kron(directions @ directions.T, typical / others)

    hidden = np.repeat(moved[fit.params.at], count)
    found = replace(found, raw_cov=raw_cov, cov=_hide(found.cov, hidden))
    if found.null_cov is not None:
        sensitive = np.repeat(moved[1 : 1 + rows.layout.q], count)
        found = replace(found, null_cov=np.nan_to_num(_hide(found.null_cov, sensitive)))
    if found.raw_draws is not None and found.draws is not None:
        spread = np.kron(directions, np.diag(np.sqrt(np.diag(typical) / others)))
        noise = np.random.default_rng(0).normal(size=(len(found.draws), spread.shape[1]))
        raw_draws = found.raw_draws @ keep + noise @ spread.T
        found = replace(found, draws=np.where(hidden, np.nan, found.draws), raw_draws=raw_draws)
    names = np.array(["Intercept", *rows.layout.names])[fit.params.at[moved[fit.params.at]]]
    units = "clusters" if rows.layout.has_groups else "rows"
    note = Note(
        f"There is no standard error for {listing(names)}: a level has too few {units} to show "
        "how it varies.",
        warn=False,
        advice="Merge it with another, or if it is the baseline, choose another baseline.",
    )
    regions = found.regions and found.regions.without(hidden)
    return replace(found, regions=regions, notes=(*found.notes, note))


def with_set_aside_levels(found: Uncertainty, fit: LinearFit, rows: Rows) -> Uncertainty:
    """Add to the errors of the core of a fit those of what only its set-aside rows determine.

    Each such effect has its posterior variance. Its covariance with the other coefficients is far
    smaller, and is left out because it would give away those rows' values.
    """
    aside, family, (size, count) = fit.set_aside, fit.family, fit.linear.coefs.shape
    assert aside.directions is not None and aside.prior is not None
    hessian = family.expand(family.arrange(aside.usable(rows)), fit.linear, True).hessian
    assert hessian is not None
    directions, prior = np.kron(aside.directions, np.eye(count)), aside.prior @ aside.directions[1:]
    information = directions.T @ hessian.reshape(size * count, -1) @ directions
    information += np.kron(prior.T @ prior, np.eye(count))
    raw = directions @ inverse_factor(information)
    if family.has_scale:
        raw *= np.sqrt(fit.statistics(aside.usable(rows)).scale)
    if family.n_free(count) < count:
        raw = np.kron(np.eye(size), np.eye(count) - 1 / count) @ raw

    def of_params(values: Any) -> Array:
        """With a first stage, a and α do not move."""
        moved = Linear(fit.linear.centre, values.reshape(size, -1)).uncentred()
        moved[: (1 + rows.layout.q) * fit.needs_sensitive] = 0.0
        return moved[fit.params.at].reshape(len(found.params), -1)

    moved, params = of_params(raw), fit.params.values.ravel()
    touched: Any = np.abs(of_params(directions)) > 1e-6
    # Wild rows alone tell nothing of an effect that has no prior.
    hidden = np.isnan(found.errors) & ~(np.isnan(found.params) & ~np.isnan(params))
    hidden |= touched[:, np.diag(information) < _ROUNDING].any(axis=1)
    cov = _hide(np.nan_to_num(found.cov) + moved @ moved.T, hidden)
    regions = found.regions and found.regions.without(touched.any(axis=1))
    return replace(
        found, params=params, cov=cov, raw_cov=found.raw_cov + raw @ raw.T, regions=regions
    )
