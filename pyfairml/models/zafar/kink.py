"""How a zlm or zlrm fit responds to noise in the data, within and between active sets.

A *form* is an array whose rows hold a value, then its slopes on the error of the mean of ψ.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from pyfairml.core.linalg import share, solve
from pyfairml.core.types import Array, Indices
from pyfairml.engines.problem import Point, Problem
from pyfairml.inference.uncertainty import KinkRegions, remaining_sd, variances
from pyfairml.models.zafar.programme import Constraints
from pyfairml.models.zafar.search import quadratic_model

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
