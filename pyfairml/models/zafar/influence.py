"""The influence of each row on a fit under Zafar's bound, and on its unfairness.

With the active constraints A and their multipliers ν, the fit solves

    the penalised score + cov(X, S_A) ν = 0,   cov(S_j, η) = ±c for j in A,

and, if c was found from r, |cor(S_k, η)| = r for the column k that is the most correlated.

A *form* is an array whose rows hold a value, then its slopes on the error of the mean of ψ.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import qr
from scipy.special import ndtri

from pyfairml.core.linalg import share, solve, varying
from pyfairml.core.types import Array, Indices
from pyfairml.engines.problem import Point, Problem
from pyfairml.fairness.influence import UnfairnessInfluence
from pyfairml.inference.estimator import Influence
from pyfairml.inference.uncertainty import KinkRegions, remaining_sd, variances
from pyfairml.models.influence import likelihood_scores, prior_curvature, prior_errors, squares
from pyfairml.models.zafar.programme import Constraints
from pyfairml.models.zafar.search import quadratic_model
from pyfairml.rows.block import Block, Linear
from pyfairml.rows.moments import moments
from pyfairml.rows.products import Psi, RowScores, leading
from pyfairml.rows.rows import PerRow, Rows

# Regimes more than this many standard errors away are left out.
_FAR = 8.0
# How far η may move, in root mean square, before a logistic loss is expanded afresh.
_STRIDE = 0.25
_MAX_STRETCHES = 60
# A level that the constraints push far out has no curvature left, and is given this share.
_FLOOR = 1e-13
# Where the knots fall along a stretch of c. They are densest next to the estimate.
_EVEN = np.linspace(0, 1, 9)
_GRADED = np.unique(np.r_[_EVEN, 0.125 * 0.6 ** np.arange(1, 16)])
_LEVELS = (np.arange(10_000) + 0.5) / 10_000


def zafar_influence(
    problem: Problem,
    constraints: Constraints,
    groups: Array,
    theta: Array,
    c: float,
    r: float | None,
    active: bool,
) -> Influence | None:
    """The influence of the training rows on the fit θ at the limit c, which r gave, if not None.

    The bounded columns are S @ ``groups``.
    """
    basis, space, family, rows = problem.basis, problem.space, problem.family, problem.rows
    point, linear, (q, k) = problem.at(theta), basis.linear(theta), groups.shape
    if not point.is_exact:
        return None
    scores, factors = likelihood_scores(problem, point, rows)
    scales, squared = squares(space, of_u=True) if problem.ridge else (None, None)
    products = [scores] if scales is None else [scores, scales]

    # ψ holds Sν, the squared response, S η, S², η², the score with Sν added, and any X².
    unit = np.eye(3 + 2 * k + sum(len(part.matrix) for part in products))
    added, response, with_eta, of_s, of_eta, score, of_x = np.split(
        unit, np.cumsum([1, 1, k, k, 1, len(theta)])
    )
    errors = prior_errors(problem, 1)
    prior, score = score.T @ errors, score.copy()
    score[0] -= added[0]
    if problem.ridge:
        pulled = (problem.fixed_penalty - prior_curvature(problem)) @ theta
        score[1:] += pulled[1:] * (of_x - family.quadratic * response / 2)
    noise = Errors(constraints.axes.T @ score, with_eta, of_s, of_eta[0])
    local = Local(problem, constraints, noise, point)
    binding = local.binding(c) if active else local.unbound
    multipliers = np.zeros((k, 1))
    multipliers[binding.active, 0] = binding.signs * at_limit(binding.multipliers, c)[:, 0]
    cov = space.moments.cov[:q, :q]
    standard = groups / np.sqrt(np.sum(groups * (cov @ groups), axis=0))
    towards = standard @ multipliers
    outcome = family.outcome(rows) if family.quadratic and problem.ridge else None
    mean, size = space.outcome_mean, problem.unit

    def combine(block: Block, own: RowScores) -> list[Any]:
        s = leading(block.columns, q).dot(standard, linear.centre[:q])
        eta = linear(block) - theta[0]
        y = 0 * eta if outcome is None else (outcome(block) - mean) / size
        pull = s @ multipliers
        own = replace(own, values=own.values + pull)
        found = [np.hstack([pull, y**2, s * eta, s**2, eta**2]), own]
        return found if squared is None else [*found, squared(block)]

    at = np.append(0, np.arange(1 + q, 1 + len(basis.centre)))[int(not family.has_intercept) :]

    def raw_of(z: Array) -> Array:
        raw = basis.linear(constraints.axes @ z).coefs
        if not family.has_intercept:
            raw[0] = basis.centre @ raw[1:]
        return raw

    def params_of(raw: Array) -> Array:
        return Linear(basis.centre, raw).uncentred()[at]

    constant, from_r = active and not theta[1:].any(), r is not None and active and c > 0
    moved = at_limit(binding.z, local.limit(binding, c, r) if from_r and r else c)[:, 1:]
    if constant:
        moved = np.zeros_like(moved)
        moved[0] = -score[0] / point.hessian[0, 0]
    raw, kept = raw_of(moved), np.flatnonzero(np.isin(at, np.append(0, 1 + basis.predictors)))
    follow = np.eye(len(raw))[:, at[kept]]
    follow[0] = 0 if family.has_intercept else basis.centre @ follow[1:]
    smooth = r == 1 or (active and c == 0) or not theta[1:].any()
    to_params = params_of(raw_of(np.eye(len(moved))))[kept]
    return Influence(
        rows=rows,
        terms=Psi.of(PerRow.join(combine, factors), *products),
        params=params_of(raw),
        raw=raw,
        n_parameters=family.has_intercept + (0 if constant else len(theta) - 1),
        kink=None if smooth else partial(kink_regions, local, binding, c, r, kept, to_params),
        follow=np.vstack([params_of(follow), follow]),
        prior=prior,
        pull=0.0 if family.quadratic else float(np.sum(towards * (cov @ towards))),
    )


class Errors(NamedTuple):
    """What turns ψ's mean into errors: of the Lagrangian's gradient in z, of each standardised
    sensitive column's covariance with η, and of the variances of those columns and of η."""

    gradient: Array
    covariance: Array
    variance_s: Array
    variance_eta: Array


class Regime(NamedTuple):
    """The solution under one active set: forms at c = 0, whose last column is their rate in c.

    The multipliers are positive while the regime holds.
    """

    active: Indices
    signs: Array
    z: Array
    multipliers: Array


def at_limit(form: Array, limit: Array | float) -> Array:
    """One of a regime's forms at a limit c, which is a number or a form itself."""
    found = form[:, :-1].copy()
    found[:, : np.size(limit)] += np.outer(form[:, -1], limit)
    return found


class Local:
    """The problem's quadratic model at one point, with the noise in it.

    Attributes:
        anchor: The z of that point.
        normals: The rows R for which Rz holds the covariances of the standardised S with η.
        unbound: The regime with no active constraint.
    """

    def __init__(
        self, problem: Problem, constraints: Constraints, errors: Errors, point: Point
    ) -> None:
        self.problem, self.constraints, self.errors = problem, constraints, errors
        self.programme, axes = quadratic_model(problem, constraints, point), constraints.axes
        self.anchor = axes.T @ problem.gram @ point.theta[:, 0]
        self.normals = constraints.relative(np.eye(axes.shape[1]))
        hessian = axes.T @ point.curvature.matrix @ axes
        hessian += _FLOOR * problem.null.curvature * np.eye(len(hessian))
        free = [self.programme.free, -solve(hessian, errors.gradient), np.zeros(len(hessian))]
        z, self._response = np.column_stack(free), solve(hessian, self.normals.T)
        self.unbound = Regime(np.zeros(0, np.intp), np.zeros(0), z, z[:0])

    def room(self, z: Array, chosen: Indices, signs: Array) -> Array:
        """How far some constraints are from binding, given a regime's z and in the same form."""
        form = self.normals[chosen] @ z
        form[:, 1:-1] += self.errors.covariance[chosen]
        form *= -signs[:, None]
        form[:, -1] += 1 / self.constraints.scale[chosen]
        return form

    def regime(self, active: Indices, signs: Array) -> Regime:
        """The solution on which these constraints hold with equality."""
        response, free = self._response[:, active] * signs, self.unbound.z
        inner = signs[:, None] * self.normals[active] @ response
        multipliers = np.linalg.solve(inner, -self.room(free, active, signs)).astype(float)
        return Regime(active, signs, free - response @ multipliers, multipliers)

    def binding(self, c: float) -> Regime:
        """The regime that holds at a limit."""
        if c > 0:
            piece = self.programme.piece(c)
            return self.regime(piece.active, piece.signs)
        loadings = self.constraints.loadings
        active = qr(loadings.T, mode="r", pivoting=True)[1][: loadings.shape[1]]
        return self.regime(active, np.ones(len(active)))

    def correlations(self, z: Array, noise: Array) -> tuple[Array, Array]:
        """At each z (K, D) with errors (D, m): the correlations (K, q) and theirs (K, q, m)."""
        errors, variance = self.errors, np.sum(z[:, 1:] ** 2, axis=1)
        sd = np.sqrt(variance)[:, None]
        values = z @ self.normals.T / sd
        relative = (2 * z[:, 1:] @ noise[1:] + errors.variance_eta) / variance[:, None]
        moved = (self.normals @ noise + errors.covariance) / sd[..., None]
        return values, moved - values[..., None] / 2 * (errors.variance_s + relative[:, None])

    def limit(self, regime: Regime, c: float, r: float) -> Array:
        """The form of the limit, near c, at which the largest correlation is r."""
        form = at_limit(regime.z, c)
        z, rate = form[:, 0], regime.z[:, -1]
        values, moved = self.correlations(z[None], form[:, 1:])
        k = int(np.abs(self.normals @ self.anchor).argmax())
        value, variance = values[0, k], z[1:] @ z[1:]
        speed = self.normals[k] @ rate / np.sqrt(variance) - value * (z[1:] @ rate[1:]) / variance
        if np.sign(value) * speed * c <= 1e-9 * r:  # lowering c would not lower the correlation
            return np.append(c, 0 * moved[0, k])
        return np.append(c + (np.copysign(r, value) - value) / speed, -moved[0, k] / speed)


def kink_regions(
    local: Local,
    regime: Regime,
    c: float,
    r: float | None,
    at: Indices,
    to_params: Array,
    cov: Array,
) -> KinkRegions:
    """The coefficients under every active set, and every limit, that the data leave plausible."""

    def region(regime: Regime, gap: Array, low: float, high: float) -> KinkRegions:
        form = to_params @ at_limit(regime.z, limit)
        slope = gap[None] @ cov @ form[:, 1:].T
        spread = remaining_sd(variances(form[:, 1:], cov), slope)
        return KinkRegions(at, np.array([low]), np.array([high]), form.T[:1], slope, spread)

    found, limit = [], np.append(c, np.zeros(len(cov)))
    if r is not None and len(regime.active):
        # Each neighbour keeps this regime's tangent to the root, since its own can be flat. Where
        # the tangent would soon take c below 0, it is the path that says how far the root can go.
        limit = local.limit(regime, c, r)
        limit[1:] /= max(1.0, 2 * np.sqrt(variances(limit[None, 1:], cov)[0]) / c)
    if r is None or len(regime.active):
        found = sorted(_neighbours(local, regime, limit, cov), key=lambda near: near[0])
    parts = [region(other, gap, distance, np.inf) for distance, gap, other in found]
    if r is not None:
        parts += _along_path(local, c, r, at, to_params, cov)
    else:
        distance, gap, _ = found[0] if found else (np.inf, np.zeros(len(cov)), regime)
        parts.append(region(regime, gap, -np.inf, distance))
    return KinkRegions.union(parts)


def _neighbours(
    local: Local, regime: Regime, limit: Array, cov: Array
) -> Iterator[tuple[float, Array, Regime]]:
    """Each regime that one constraint's turning on or off leads to: how many standard errors
    away it is, and the standardised error that leads there."""
    active, signs, multipliers = regime.active, regime.signs, at_limit(regime.multipliers, limit)
    idle = np.tile(np.delete(np.arange(len(local.normals)), active), 2)
    sides = np.repeat([1.0, -1.0], len(idle) // 2)
    margins = np.vstack([multipliers, at_limit(local.room(regime.z, idle, sides), limit)])
    errors = np.sqrt(variances(margins[:, 1:], cov))
    # A copy of an active constraint has neither room nor noise, beyond rounding.
    least = 1e-6 * np.sqrt(variances(local.errors.covariance, cov)).max()
    for k in np.flatnonzero((margins[:, 0] < _FAR * errors) & (errors > least)):
        if k < len(active):
            members, turned = np.delete(active, k), np.delete(signs, k)
        else:
            j, side = idle[k - len(active)], sides[k - len(active)]
            members, turned = np.append(active, j), np.append(signs, side)
            held, normal = (local.normals[active] * signs[:, None]).T, side * local.normals[j]
            mix = np.linalg.lstsq(held, normal)[0]
            if np.linalg.norm(held @ mix - normal) < 1e-7:
                # The newcomer depends on the others, and displaces the first to run out.
                if not (mix > 1e-7).any():
                    continue
                out = np.argmin(np.where(mix > 1e-7, share(multipliers[:, 0], mix), np.inf))
                members, turned = np.delete(members, out), np.delete(turned, out)
        distance = max(float(margins[k, 0] / errors[k]), 0.0)
        yield distance, -margins[k, 1:] / errors[k], local.regime(members, turned)


def _along_path(
    local: Local, c: float, r: float, at: Indices, to_params: Array, cov: Array
) -> list[KinkRegions]:
    """The target as noise moves the largest correlation, and with it the root c.

    Each c on the path is some number D of standard errors from giving r. The root can jump, since
    the correlation is not monotone, so the whole path is followed instead of its tangent.
    """
    knots = []
    for direction in (1, -1):
        side: list[tuple[Array, ...]] = []
        for near, regime, limits in _stretches(local, c, direction):
            side.append(_knots(near, regime, limits, r, to_params, cov))
            if direction < 0 and side[-1][0].max() > _FAR:
                break
        if direction > 0:
            top = near if side else local
            side = [tuple(part[::-1] for part in stretch) for stretch in side[::-1]]
        knots += side
    first = _knots(top, top.unbound, np.zeros(1), r, to_params, cov)
    d, values, spreads, slopes = (np.concatenate(part) for part in zip(first, *knots, strict=True))
    # Before the first knot the bound is slack, and past the last one c can fall no further.
    ends = [0, -1]
    centres = values[ends] - slopes[ends] * d[ends, None]
    low, high = np.array([-np.inf, d.max()]), np.array([d[0], np.inf])
    outer = KinkRegions(at, low, high, centres, slopes[ends], spreads[ends])
    return [outer, KinkRegions.through(at, d, values, spreads)]


def _stretches(local: Local, c: float, direction: int) -> Iterator[tuple[Local, Regime, Array]]:
    """From c up to the unconstrained fit, or down to 0: knots for each active set in turn."""
    problem, constraints = local.problem, local.constraints
    for count in range(_MAX_STRETCHES):
        inside = c * (1 + direction * 1e-7)
        if not 0 < inside < local.programme.slack:
            return
        piece = local.programme.piece(inside)
        end = min(piece.high, local.programme.slack) if direction > 0 else piece.low
        length = abs(end - c) * np.linalg.norm(piece.slope)
        if not problem.family.quadratic and length > _STRIDE:
            end = c + (end - c) * _STRIDE / length
        limits = c + (end - c) * (_EVEN if count else _GRADED)
        if end == 0:  # z may vanish there, and with it the correlations' meaning
            limits[-1] = 1e-3 * c
        yield local, local.regime(piece.active, piece.signs), limits
        c, z = end, piece.base + end * piece.slope
        is_far = np.linalg.norm(z - local.anchor) > _STRIDE / 2
        if c > 0 and is_far and not problem.family.quadratic:
            point = problem.at((constraints.axes @ z)[:, None])
            local = Local(problem, constraints, local.errors, point)


def _knots(
    local: Local, regime: Regime, limits: Array, r: float, to_params: Array, cov: Array
) -> tuple[Array, Array, Array, Array]:
    """At each limit: the displacement D that makes it the root, and the coefficients' values
    there, their spreads and their slopes on D.

    What is held fixed is the multiplier of max_j |cov(S_j, η)|, not c. That penalty is 0 for the
    unconstrained fit, so the errors are continuous where the bound starts to bind.
    """
    noise, z = regime.z[:, 1:-1], regime.z[:, 0] + np.outer(limits, regime.z[:, -1])
    if len(regime.active):
        penalty = 1 / local.constraints.scale[regime.active] @ regime.multipliers
        noise = noise - np.outer(regime.z[:, -1], penalty[1:-1] / penalty[-1])
    values, moved = local.correlations(z, noise)
    errors = np.sqrt(np.maximum(np.sum(moved @ cov * moved, axis=-1), 1e-24))
    excess = (np.abs(values) - r) / errors
    worst = np.arange(len(z)), excess.argmax(axis=1)
    d, noise = -excess[worst], to_params @ noise
    slope = (np.sign(values) / errors)[worst][:, None] * moved[worst] @ cov @ noise.T
    spread = remaining_sd(variances(noise, cov), slope)
    return d, z @ to_params.T + slope * d[:, None], spread, slope


def bound_influence(
    rows: Rows, linear: Linear, groups: Array, correlation: bool
) -> UnfairnessInfluence:
    """The influence of rows on the covariance or correlation of a fixed η with S @ ``groups``."""
    layout, found, (q, k) = rows.layout, moments(rows), groups.shape
    d = len(layout.names)
    both = np.column_stack([np.vstack([groups, np.zeros((d - q, k))]), linear.coefs[1:]])
    cov, mean = both.T @ found.cov[:d, :d] @ both, found.mean[:d]
    variance = np.maximum(np.diag(cov), 0.0)
    # A level that these rows lack leaves the variance of the baseline's indicator as rounding.
    sd = np.sqrt(variance) * varying(variance, 1e7 * np.sqrt(found.variance[:d] @ both**2))
    inverse = share(np.ones(k + 1), sd)
    cor = cov[:k, k] * inverse[:k] * inverse[k]
    unit = np.ones(k) if correlation else share(sd[:k] * sd[k], 1 - 1 / layout.repeats)

    def terms(block: Block) -> Array:
        s, eta = np.hsplit(block.columns.dot(both * inverse, mean), [k])
        return unit * (s * eta - cor / 2 * (s**2 + eta**2) if correlation else s * eta)

    values = cor * unit
    largest, draws = float(np.abs(values).max()), partial(_largest, values)
    return UnfairnessInfluence(rows, largest, PerRow(terms), squared=False, draws=draws)


def _largest(values: Array, cov: Array, held_out: bool) -> Array:
    """Numbers whose quantiles are confidence limits for the largest absolute value."""
    sd = np.sqrt(np.maximum(np.diag(cov), 0.0))
    # On new rows, an upper limit need only hold for the truly largest; a lower one, for all.
    columns = max(int(np.count_nonzero(sd)), 1) if held_out else 1
    z = ndtri(np.where(_LEVELS < 0.5, _LEVELS / columns, _LEVELS))
    limits = np.maximum((np.abs(values)[:, None] + np.outer(sd, z)).max(axis=0), 0.0)
    if not held_out:
        # Fitting pinned the values on these rows, so the population's scatter around them, and any
        # may come out on top. One that X cannot move does not, so lower limits do not count on it.
        sizes, axes = np.linalg.eigh(share(cov, np.outer(sd, sd)))
        root = (axes * np.sqrt(np.maximum(sizes, 0.0))) @ axes.T
        draws = np.abs(values[:, None] + sd[:, None] * (root @ _normals(len(values)))).max(axis=0)
        limits[len(z) // 2 :] = np.sort(draws)[len(z) // 2 :]
    return limits


@lru_cache(maxsize=1)
def _normals(q: int) -> Array:
    """A seeded Latin hypercube of standard normals, (q, draws)."""
    return np.random.default_rng(0).permuted(np.tile(ndtri(_LEVELS), (q, 1)), axis=1)
