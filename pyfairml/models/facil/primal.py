"""Ridge regression on explicit features, from their moments: the linear and landmark fits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import solve_triangular

from pyfairml.core.linalg import cholesky, solve_factored
from pyfairml.core.types import Array
from pyfairml.inference.leverage import left_out_share
from pyfairml.models.facil.features import Features, Scaling, by_pieces, joint_moments, pieces
from pyfairml.models.facil.tradeoff import NOISE, Smoother, Tradeoff
from pyfairml.models.facil.tuning import Spectrum
from pyfairml.rows.block import Block
from pyfairml.rows.moments import Moments
from pyfairml.rows.rows import Rows


@dataclass(frozen=True, eq=False)
class Primal(Smoother):
    """Linear functions of features with mean ``centre``. ``factor`` is A's Cholesky factor."""

    features: Features
    centre: Array
    factor: Array
    lambda_: float

    def evaluate(self, block: Block, coefs: Array) -> Array:
        return self.features.dot(block, coefs) - self.centre @ coefs

    def leverage(self) -> Callable[[Block], Array]:
        def of_piece(piece: Block) -> Array:
            values = self.features(piece)
            solved = solve_triangular(self.factor, (values - self.centre).T, lower=True)
            # What the landmarks miss keeps its prior variance, so that intervals widen far away.
            return (solved**2).sum(axis=0) + self.features.missed(piece, values) / self.lambda_

        return partial(by_pieces, of_piece)

    @cached_property
    def trace(self) -> float:
        inverse = solve_triangular(self.factor, np.eye(len(self.factor)), lower=True)
        return len(inverse) - self.lambda_ * float((inverse**2).sum())

    def as_features(self) -> Features:
        return self.features


@dataclass(frozen=True, eq=False)
class FeatureMoments:
    """The mean and the covariance of [y, ψ(S), φ(X)]."""

    of_s: Features
    of_x: Features
    mean: Array
    cov: Array

    @classmethod
    def of(
        cls, rows: Rows, of_s: Features, of_x: Features, first: Moments | None = None
    ) -> "FeatureMoments":
        """One pass, or none if both maps are linear and ``first`` has the moments of [S, X, y]."""
        if first is None or not (isinstance(of_s, Scaling) and isinstance(of_x, Scaling)):
            joint = joint_moments(rows, lambda block: block.y, of_s, of_x)
            return cls(of_s, of_x, joint.mean, joint.cov)
        y = np.arange(len(rows.layout.names), len(first.mean))
        at = np.concatenate([y, of_s.at, of_x.at])
        scale = np.concatenate([np.ones(len(y)), of_s.scale, of_x.scale])
        mean = np.append(first.mean[y], np.zeros(len(at) - len(y)))
        return cls(of_s, of_x, mean, first.cov[np.ix_(at, at)] / np.outer(scale, scale))

    @property
    def y(self) -> slice:
        """The places of the responses."""
        return slice(len(self.mean) - self.of_s.width - self.of_x.width)

    @property
    def s(self) -> slice:
        """The places of ψ."""
        return slice(self.y.stop, self.y.stop + self.of_s.width)

    @property
    def x(self) -> slice:
        """The places of φ."""
        return slice(self.s.stop, None)

    def spectrum(self, rows: Rows) -> Spectrum:
        """What choosing λ needs. Its leave-one-out errors take one more pass."""
        values, vectors = np.linalg.eigh(self.cov[self.x, self.x])
        values, cross = np.maximum(values, 0.0), vectors.T @ self.cov[self.x, self.y]
        features, centre, mean, layout = (
            self.of_x,
            self.mean[self.x],
            self.mean[self.y],
            rows.layout,
        )

        def unexplained(lambda_: float) -> Array:
            return np.diag(self.cov)[self.y] - (1 / (values + lambda_)) @ cross**2

        def left_out(grid: Array) -> Array:
            inverse = 1 / (values[:, None] + grid)

            def of_piece(piece: Block) -> Array:
                rotated = (features(piece) - centre) @ vectors
                share = left_out_share(piece.weights, layout)[:, None]
                slack = np.maximum(1 - share * (1 + rotated**2 @ inverse), 1e-150)
                errors = (
                    (y[:, None] - rotated @ (inverse * c[:, None])) / slack
                    for y, c in zip((piece.y - mean).T, cross.T, strict=True)
                )
                return np.sum([piece.weights @ error**2 for error in errors], axis=0)

            return rows.sum(lambda b: np.sum(list(map(of_piece, pieces(b))), axis=0)) / layout.nobs

        return Spectrum(values, layout.nobs, unexplained, left_out)

    def solve(self, lambda_: float, cross: Array) -> Tradeoff:
        """The fits along μ, where ω has dependence ‖crossᵀω‖²."""
        cov, target = self.cov[self.x, self.x], self.cov[self.x, self.y]
        factor = cholesky(cov + lambda_ * np.eye(len(cov)))
        start = solve_factored(factor, target)
        whitened = solve_triangular(factor, cross, lower=True)
        left, roots, right = np.linalg.svd(whitened, full_matrices=False)
        floor = NOISE * np.trace(self.cov[self.s, self.s])
        kept = roots**2 > max(1e-18 * roots[0] ** 2, floor)
        directions = solve_triangular(factor, (left * roots)[:, kept], lower=True, trans="T")
        turned = cross @ right[kept].T
        log_det = np.log(np.diag(factor) ** 2 / lambda_).sum() if lambda_ else np.inf
        return Tradeoff(
            smoother=Primal(self.of_x, self.mean[self.x], factor, lambda_),
            mean=self.mean[self.y],
            start=start,
            explained=float((target * start).sum()),
            unexplained=np.diag(self.cov)[self.y] - (target * start).sum(axis=0),
            log_det=float(log_det),
            directions=directions,
            strength=roots[kept] ** 2,
            loading=turned.T @ start,
            spread=(directions * (cov @ directions)).sum(axis=0),
            overlap=turned.T @ turned,
        )
