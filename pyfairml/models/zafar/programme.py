"""A quadratic loss under limits on covariances, solved exactly at every limit c.

The solution is piecewise affine in c. daqp finds the constraints that are active at one c, and
the piece follows from them, so the c at which a correlation reaches r is the root of a quadratic.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import daqp
import numpy as np
from scipy.linalg import block_diag, lapack

from pyfairml.core.errors import ConvergenceError
from pyfairml.core.linalg import cholesky, share
from pyfairml.core.types import Array, Indices

# Directions of X whose correlations with S are smaller than this are left unconstrained.
_UNCORRELATED = 1e-10
# Slopes that are this small beside the unconstrained ones are a constant, blurred by rounding.
_CONSTANT = 1e-8
_DAQP = {
    "dual_tol": 1e-15,
    "progress_tol": 0,
    "sing_tol": 1e-14,
    "zero_tol": 1e-14,
    "cycle_tol": 100,
}
_FAILED = (
    "The quadratic programme for the covariance constraints did not converge. Look for sensitive "
    "columns that are nearly collinear, and remove one of them."
)


def _divide(factor: Array, right: Array, transposed: bool = False) -> Array:
    """L⁻¹ or L⁻ᵀ times ``right``. At these sizes scipy's wrapper costs more than the solve."""
    return lapack.dtrtrs(factor, right, lower=True, trans=transposed)[0] if right.size else right


@dataclass(frozen=True, eq=False)
class Constraints:
    """The covariances of S with η, in coordinates z that make them simple.

    θ = ``axes`` z. The first of z is the intercept, Var(η) is the sum of squares of the others,
    and only the last m, called u, have any covariance with S: cov(S_j, η) = ``scale``_j (Au)_j.

    Attributes:
        axes: The map from z to θ.
        loadings: A, of shape (q, m) and rank m. Au / sd(η) holds the correlations.
        scale: The sd of each sensitive column, times n / (n − 1).
    """

    axes: Array
    loadings: Array
    scale: Array

    @classmethod
    def of(
        cls, cov: Array, correlations: Array, scale: Array, ridge: bool = False
    ) -> "Constraints":
        """From the covariance of the standardised predictors, and their correlations with S.

        Under a ``ridge`` the predictors may be collinear. z then leaves out the directions that do
        not move η, in which the penalty holds θ at 0.
        """
        if len(cov) == 0:
            return cls(np.eye(1), correlations, scale)
        if ridge:
            values, vectors = np.linalg.eigh(cov)
            moving = values > 1e-12 * values[-1]
            whiten = vectors[:, moving] / np.sqrt(values[moving])
        else:
            whiten = _divide(cholesky(cov), np.eye(len(cov)), transposed=True)
        whitened = correlations @ whiten
        _, sizes, turn = np.linalg.svd(whitened)
        rank = int(np.sum(sizes > _UNCORRELATED))
        turn = np.roll(turn, -rank, axis=0).T
        return cls(block_diag(1.0, whiten @ turn), whitened @ turn[:, len(turn) - rank :], scale)

    def relative(self, z: Array) -> Array:
        """Au: each covariance over its ``scale``."""
        return self.loadings @ z[len(z) - self.loadings.shape[1] :]

    def correlation(self, z: Array) -> Any:
        """The largest absolute correlation, for z or for each of its columns; 0 for a constant."""
        return share(np.abs(self.relative(z)).max(axis=0), np.linalg.norm(z[1:], axis=0))


@dataclass(frozen=True, eq=False)
class Piece:
    """The solution z = ``base`` + c ``slope``, for c from ``low`` to ``high``.

    ``active`` holds the positions of the constraints that bind, and ``signs`` their sides.
    """

    low: float
    high: float
    base: Array
    slope: Array
    active: Indices
    signs: Array


class Programme:
    """Minimise ½ zᵀHz − gᵀz subject to |cov(S_j, η)| ≤ c for every j.

    With H = LLᵀ and w the last m of Lᵀz, the rest is unconstrained, and w is the point of a
    polytope in m ≤ q dimensions that is nearest to the unconstrained w.
    """

    def __init__(self, constraints: Constraints, hessian: Array, pull: Array) -> None:
        self.constraints, self._factor = constraints, cholesky(hessian)
        self._whitened = _divide(self._factor, pull)
        self._split = split = len(pull) - constraints.loadings.shape[1]
        #: The unconstrained solution.
        self.free = self._unwhiten(self._whitened)
        self._target = self._whitened[split:]
        self._lift = self._unwhiten(np.eye(len(pull), len(self._target), -split))
        self._rest = self._unwhiten(np.append(self._whitened[:split], 0 * self._target))
        normals = constraints.loadings @ self._lift[split:]
        lengths = np.linalg.norm(normals, axis=1)
        self._live = np.flatnonzero(np.linalg.norm(constraints.loadings, axis=1) > _UNCORRELATED)
        # Constraint j is |normal_j · w| ≤ c · width_j, with a normal of unit length.
        self._normals = normals[self._live] / lengths[self._live, None]
        self._widths = 1 / (constraints.scale * lengths)[self._live]
        #: The c at and above which no constraint binds.
        self.slack = float(np.max(np.abs(self._normals @ self._target) / self._widths, initial=0))
        self._pieces: list[Piece] = []

    def _unwhiten(self, values: Array) -> Array:
        return _divide(self._factor, values, transposed=True)

    def at(self, c: float) -> Array:
        """The solution at a limit."""
        if c >= self.slack:
            return self.free
        if c == 0:
            return self._rest
        piece = self.piece(c)
        return piece.base + c * piece.slope

    def piece(self, c: float) -> Piece:
        """The piece that holds a positive limit."""
        for piece in self._pieces:
            if piece.low <= c <= piece.high:
                return piece
        active, signs = self._active(c)
        normals, widths, target = self._normals, self._widths, self._target
        span, triangle = np.linalg.qr((normals[active] * signs[:, None]).T)
        along, inward = span.T @ target, np.linalg.solve(triangle.T, widths[active])
        base = target - span @ along if len(active) < len(target) else 0 * target
        base -= span @ (span.T @ base)
        slope = span @ inward
        # The piece lasts while each fixed + c · rate is not negative: the multipliers of the
        # active constraints, and the room on both sides of the others.
        idle = np.ones(len(widths), bool)
        idle[active] = False
        offset, drift = normals[idle] @ base, normals[idle] @ slope
        offset[np.abs(offset) < 1e-14 * np.linalg.norm(target)] = 0.0
        room = widths[idle] * (1 + 1e-12)
        multipliers = np.linalg.solve(triangle, np.column_stack([along, -inward]))
        fixed = np.concatenate([multipliers[:, 0], -offset, offset])
        rate = np.concatenate([multipliers[:, 1], room - drift, room + drift])
        low = np.max(-fixed[rate > 0] / rate[rate > 0], initial=0.0)
        high = np.min(-fixed[rate < 0] / rate[rate < 0], initial=np.inf)
        ends, line = (min(float(low), c), max(float(high), c)), self._lift @ np.c_[base, slope]
        piece = Piece(*ends, self._rest + line[:, 0], line[:, 1], self._live[active], signs)
        self._pieces.append(piece)
        return piece

    def _active(self, c: float) -> tuple[Indices, Array]:
        """A linearly independent set of the constraints that bind at c, and their sides."""
        if c >= self.slack:
            return np.zeros(0, np.intp), np.zeros(0)
        size = float(np.linalg.norm(self._target))
        bounds = np.minimum(c * self._widths / size, 2.0)
        identity, linear = np.eye(len(self._target)), -self._target / size
        # Nearly parallel constraints can make the solver cycle at a tolerance close to rounding.
        for tolerance in (1e-14, 1e-12, 1e-10):
            *_, status, found = daqp.solve(
                identity, linear, self._normals, bounds, -bounds, primal_tol=tolerance, **_DAQP
            )
            active = np.flatnonzero(found["lam"])
            if status == 1 and len(active) <= len(identity):
                return active, np.sign(found["lam"][active])
        raise ConvergenceError(_FAILED)

    def pieces(self, top: float) -> Iterator[tuple[Piece, float]]:
        """The pieces from ``top`` down to 0, each with the c at which it takes over."""
        floor = 1e-13 * float(np.linalg.norm(self._target) / np.max(self._widths, initial=1e-300))
        for _ in range(1000 + 100 * len(self._widths)):
            piece = self.piece(0.9 * top)
            while piece.high < top * (1 - 1e-10):
                piece = self.piece((piece.high + top) / 2)
            yield piece, top
            top = piece.low
            if top <= floor:
                return
        raise ConvergenceError(_FAILED)

    def limit(self, r: float, top: float = np.inf) -> float:
        """The largest c up to ``top`` at which no correlation exceeds r; 0 if there is none.

        The largest correlation can rise as c falls, so several c may give r. The largest fits best.
        """
        top, constraints = min(top, self.slack), self.constraints
        if top == 0:
            return 0.0
        least = _CONSTANT * np.linalg.norm(self.free[1:])
        for piece, high in self.pieces(top):
            candidates = np.append(high, self._crossings(piece, r))
            inside = (candidates >= piece.low * (1 - 1e-12)) & (candidates <= high)
            candidates = candidates[inside]
            z = piece.base[:, None] + np.outer(piece.slope, candidates)
            varies = np.linalg.norm(z[1:], axis=0) > least
            if (met := varies & (constraints.correlation(z) <= r + 1e-12)).any():
                return float(candidates[met].max())
        return 0.0

    def dip(self, r: float, low: float, top: float) -> float:
        """A c just above the first dip in the correlation that comes near r; 0 if there is none.

        Where this is only a model of the loss, the true correlation may reach r there.
        """
        top, grids, points = min(top, self.slack), [np.zeros(0)], [np.zeros((len(self.free), 0))]
        for piece, high in takewhile(lambda pair: pair[1] > low, self.pieces(top) if top else ()):
            grids.append(np.linspace(high, max(piece.low, low), 25)[1:])
            points.append(piece.base[:, None] + np.outer(piece.slope, grids[-1]))
        curve = self.constraints.correlation(np.hstack(points))
        dips = (curve[1:-1] < curve[:-2] - 1e-13) & (curve[1:-1] <= np.minimum(curve[2:], 1.5 * r))
        return float(np.concatenate(grids)[:-2][dips].max(initial=0.0))

    def _crossings(self, piece: Piece, r: float) -> Array:
        """Each c at which (a_j + b_j c)² = r² (v₀ + 2v₁c + v₂c²) for some column j."""
        a, b = self.constraints.relative(piece.base), self.constraints.relative(piece.slope)
        base, slope = piece.base[1:], piece.slope[1:]
        v0, v1, v2 = base @ base, base @ slope, slope @ slope
        # The a²b² terms of the discriminant cancel, and are left out to keep a small r precise.
        inner = b * b * v0 - 2 * a * b * v1 + a * a * v2 - r * r * (v0 * v2 - v1 * v1)
        half = a * b - r * r * v1
        with np.errstate(divide="ignore", invalid="ignore"):
            far = -half - np.copysign(r * np.sqrt(inner), half)
            return np.concatenate([far / (b * b - r * r * v2), (a * a - r * r * v0) / far])
