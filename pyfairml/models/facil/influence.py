"""How each row moves a FACIL fit: the derivative of (b, ω) in that row's share of the weight.

With C = Cov(φ, ψ | y), M the metric of the dependence and ν = μM⁻¹Cᵀω, the fit solves

    Cov(φ, y) − (Cov φ + λI)ω − Cν = 0,      Mν/μ = Cᵀω,

and, when r is given, dependence(ω) = r · dependence(ω₀). These are differentiated together, through
the means, the regression on y and the scales of linear features. λ, the length scales and the
landmarks are held fixed. Writing the penalty with 1/μ keeps r = 0 an ordinary case.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pyfairml.core.errors import Note
from pyfairml.core.linalg import share, solve_factored
from pyfairml.core.types import Array
from pyfairml.fairness.influence import UnfairnessInfluence
from pyfairml.inference.estimator import Influence
from pyfairml.models.facil.dependence import Centred, Covariances
from pyfairml.models.facil.features import Features, Scaling, by_pieces
from pyfairml.models.facil.fit import KernelFit, LinearKernelFit
from pyfairml.models.facil.smoothers import Primal
from pyfairml.models.facil.tradeoff import NOISE, solve_on_features
from pyfairml.rows.block import Block, Columns, Linear
from pyfairml.rows.moments import moments
from pyfairml.rows.products import Psi, RowScores, ScoreForm
from pyfairml.rows.rows import PerRow, Rows

# No more of a strength than this is put down to chance, or the correction would have no limit.
_MOST_CHANCE = 0.5
# Errors that are widened by this share of the fit itself get a note.
_NOTABLE = 0.1
_WEAK = Note(
    "The errors are wide because part of the dependence that the bound removes is hard to tell "
    "from chance, so that other rows could give a very different fit.",
    warn=False,
    advice="More rows, fewer predictors, a larger r or merging rare levels would narrow them.",
)
_FLEXIBLE = Note(
    "There are no standard errors: the fit is too flexible for the kernel's leading features.",
    advice="Use gp=True or bootstrap().",
)


def effective_rows(rows: Rows) -> float:
    """The number of equally weighted rows that would be as precise as these."""
    layout = rows.layout
    if layout.frequency:
        return layout.nobs
    return layout.nobs**2 / float(rows.sum(lambda block: block.weights @ block.weights))


def _outer(left: Array, right: Array) -> Array:
    """The outer product of each pair of rows."""
    return left[:, :, None] * right[:, None, :]


def _variance_change(features: Features, values: Array) -> Array:
    """Each row's relative effect on the variances that linear features are standardised by."""
    if isinstance(features, Scaling):
        return (values * features.length_scale) ** 2 - 1
    return 0 * values


def _covariance_change(found: Covariances, row: Centred, coefs: Array) -> Array:
    """Each row's effect on t, at fixed ω."""
    return _outer(row.s_given, row.x_given @ coefs) - found.partial @ coefs


def _metric_change(found: Covariances, row: Centred, vectors: Array) -> Array:
    """Each row's effect on M, times the vectors."""
    scaled = _variance_change(found.of_s, row.s)[:, :, None] * vectors
    if not found.measure.normalised:
        return scaled
    whitened = _outer(row.s, row.s @ vectors) - found.cov[found.s, found.s] @ vectors
    return whitened + found.measure.eps * scaled


class _Derivative:
    """The influence of rows on f(x) = b + φ(x)ᵀω, where φ is the fit's ``basis``.

    With c = ψᵀν and e = y − f − c, the columns of a row's terms are: its relative effect on the
    dependence at μ = 0; [1, y] ⊗ c; its effects on Cᵀω and on Mν; those on the variances of linear
    features; and [1, φ] ⊗ e.
    """

    def __init__(self, fit: KernelFit, rows: Rows, follows_r: bool) -> None:
        found = self.covariances = Covariances(rows, fit.dependence, fit.basis)
        tradeoff = self.tradeoff = solve_on_features(found, fit.tradeoff.smoother.lambda_)
        self.mu, self.follows_r = fit.mu, follows_r and 0 < fit.mu < np.inf
        # Takes ψ to the coordinates in which the trade-off is diagonal.
        self.turn = found.whitening @ (found.cross.T @ tradeoff.directions / tradeoff.strength)
        self.steps, self.is_linear = tradeoff.steps(fit.mu)[:, None], isinstance(fit.basis, Scaling)
        self.pull = self.steps * tradeoff.loading  # ν, in those coordinates
        self.coefs = tradeoff.solution(fit.mu, fit.nobs).coefs

    def scores(self, rows: Rows) -> ScoreForm:
        """[1, φ] ⊗ e. Linear features are read from Z itself."""
        found, scaling = self.covariances, self.covariances.of_x
        information = np.eye(1 + scaling.width)
        matrix, anchor = information.copy(), np.zeros(scaling.width)
        information[1:, 1:] = found.cov[found.x, found.x]
        penalty = np.diag(np.append(0.0, np.full(scaling.width, self.tradeoff.smoother.lambda_)))
        if isinstance(scaling, Scaling):
            anchor = moments(rows).origin[: len(rows.layout.names)]
            matrix = np.eye(1 + len(anchor))[np.append(0, 1 + scaling.at)]
            matrix[1:, 0] = anchor[scaling.at] - scaling.centre
            matrix[1:] /= scaling.scale[:, None]
        return ScoreForm(anchor, matrix, found.y.stop, information, penalty, self.is_linear)

    def __call__(self, block: Block) -> list[Any]:
        found, n, multiplier = self.covariances, len(block), self.turn @ self.pull
        row = found.centred(block)
        pulled = row.s_given @ multiplier
        plain = [
            self._unconstrained_change(row) if self.follows_r else np.zeros(n),
            _outer(np.column_stack([np.ones(n), row.y]), pulled),
            _times(self.turn.T, _covariance_change(found, row, self.coefs)),
            _times(self.turn.T, _metric_change(found, row, multiplier)),
            _variance_change(found.of_x, row.x) if self.is_linear else row.x[:, :0],
        ]
        columns = block.columns if self.is_linear else Columns(row.x, np.zeros(row.x.shape[1]))
        residuals = row.y - row.x @ self.coefs - pulled
        return [np.hstack([part.reshape(n, -1) for part in plain]), RowScores(columns, residuals)]

    def _unconstrained_change(self, row: Centred) -> Array:
        found, tradeoff = self.covariances, self.tradeoff
        start, loading = tradeoff.free, tradeoff.loading
        vectors, towards = self.turn @ loading, tradeoff.directions @ loading
        direct = 2 * _covariance_change(found, row, start) - _metric_change(found, row, vectors)
        ridge = tradeoff.smoother.lambda_ * _variance_change(found.of_x, row.x)
        through = np.sum(row.x @ towards * (row.y - row.x @ start), axis=1)
        through -= ridge @ np.sum(towards * start, axis=1)
        return (np.sum(direct * vectors, axis=(1, 2)) + 2 * through) / np.sum(loading**2)

    def errors(self) -> Array:
        """How each column of the terms moves b and then ω, (columns, 1 + m, K)."""
        tradeoff, mu, steps, pull = self.tradeoff, self.mu, self.steps, self.pull
        smoother, (m, count) = tradeoff.smoother, self.coefs.shape
        assert isinstance(smoother, Primal)
        ends = np.cumsum([1, (1 + count) * count, pull.size, pull.size, m * self.is_linear])
        unit = np.eye(ends[-1] + (1 + m) * count)
        free, *others, scales, own = np.split(unit, ends, axis=1)
        pulled, direct, metric, own = (
            part.reshape(len(unit), -1, count) for part in (*others, own)
        )
        score = own[:, 1:] + _times(self.covariances.on_y[:, -m:].T, pulled[:, 1:])
        if self.is_linear:
            score -= smoother.lambda_ * scales[:, :, None] * self.coefs
        slopes = solve_factored(smoother.factor, score.transpose(1, 0, 2).reshape(m, -1))
        slopes = slopes.reshape(m, len(unit), count).transpose(1, 0, 2)
        if mu > 0 and len(steps):
            change = steps * (direct + _times(tradeoff.directions.T, score) - metric / mu)
            if self.follows_r:
                size = (pull**2).sum()
                kept = ((2 * change + metric) * pull).sum(axis=(1, 2)) / size
                slope = 2 * mu - 2 * (steps * pull**2).sum() / size
                change -= ((free[:, 0] - kept) / slope)[:, None, None] * steps * pull
            slopes -= _times(tradeoff.directions, change)
        intercept = own[:, 0] + pulled[:, 0] - smoother.centre @ slopes
        return np.concatenate([intercept[:, None], slopes], axis=1)

    def bias(self, r: float, n: float) -> tuple[Array, float]:
        """The bias of ω, and the error of that estimate in any direction as a share of the fit.

        Each direction is the ridge regression of a contrast c of S on the features, so the fit
        shares the bias of two-stage least squares under many or weak instruments. With v and e the
        residuals of c and of y, and k the degrees of freedom left in the fit, chance adds about
        k Cov(v)/n to the strengths d and k Cov(v, e)/n to the loadings u. Taking those out gives a
        fit whose distance from the actual one estimates the bias.

        If chance may be a share u of a direction, the bias is u / (1 − u) times the shift, whose
        own error is √(u / k) of the fit. No shift can be larger than the fit.
        """
        tradeoff, mu, turn, found = self.tradeoff, self.mu, self.turn, self.covariances
        d, u, directions = tradeoff.strength, tradeoff.loading, tradeoff.directions
        if mu == 0 or not len(d) or tradeoff.is_constant(mu):
            return np.zeros(tradeoff.free.shape), 0.0
        smoother, known = tradeoff.smoother, found.cov[: found.s.stop, : found.s.stop]
        contrasts = np.vstack([-found.on_y[:, : len(turn)] @ turn, turn])
        free, ridge = max(n - 1 - smoother.trace, 1.0), smoother.lambda_ * directions.T
        of_v = (contrasts.T @ known @ contrasts - np.diag(d) - ridge @ directions) / free
        with_e = (contrasts.T @ known[:, found.y] - u - ridge @ tradeoff.free) / free

        k, root = max(tradeoff.degrees_of_freedom(mu) - 1, 0.0), np.sqrt(d)[:, None]
        chance, axes = np.linalg.eigh(k * of_v / root / root.T)
        kept = root * axes * np.sqrt(1 - np.clip(chance, 0.0, _MOST_CHANCE))
        rotation, roots, _ = np.linalg.svd(kept)
        corrected = replace(
            tradeoff,
            directions=directions @ rotation,
            strength=np.maximum(roots**2, (1 - _MOST_CHANCE) * d.min()),
            loading=rotation.T @ (u - k * with_e),
        )
        moved = corrected.shift(corrected.mu_for(r) if self.follows_r else mu)
        # The root of a χ² statistic has an sd of at most 1, which gives an upper limit for u.
        statistic = share(d, np.diag(of_v))
        by_chance = smoother.trace / np.maximum(np.sqrt(statistic) - 1, 1e-9) ** 2
        by_chance = np.clip(by_chance, 0.0, 1 - 1e-9) * (statistic > 0)
        doubt = by_chance / (1 - by_chance) * np.sqrt(by_chance / max(smoother.trace, 1.0))
        doubt = tradeoff.steps(mu) * d * np.minimum(doubt, 0.5)
        return moved - tradeoff.shift(mu), float(doubt.max())


def _times(matrix: Array, stack: Array) -> Array:
    """matrix @ stack[i] for every i, as one product."""
    return np.tensordot(stack, matrix, axes=(1, 1)).transpose(0, 2, 1)


def fit_influence(fit: KernelFit, rows: Rows, follows_r: bool) -> Influence:
    """What the sandwich needs. ``follows_r`` says that μ was chosen to meet a bound."""
    derivative = _Derivative(fit, rows, follows_r)
    tradeoff, smoother = derivative.tradeoff, derivative.tradeoff.smoother
    assert isinstance(smoother, Primal)
    slopes = tradeoff.degrees_of_freedom(fit.mu)
    bias, doubt = derivative.bias(fit.fairness.value, effective_rows(rows))
    sizes = doubt * np.linalg.norm(smoother.factor.T @ tradeoff.free, axis=0)
    anywhere = np.kron(np.linalg.inv(smoother.factor).T, np.diag(sizes))
    further = np.column_stack([bias.ravel(), anywhere]).reshape(len(bias), -1)
    further = np.vstack([-smoother.centre @ further, further])
    own = np.moveaxis(derivative.errors(), 0, -1).reshape(len(further), -1)

    def reported(errors: Array) -> tuple[Array | None, Array]:
        """Those of ``params`` and of the raw coefficients, given those of b and ω."""
        width = errors.shape[1] // len(sizes)
        if not isinstance(fit, LinearKernelFit):
            return None, errors.reshape(-1, width)
        raw = np.zeros((len(fit.linear.coefs), errors.shape[1]))
        raw[0] = errors[0]
        if not fit.tradeoff.is_constant(fit.mu):
            raw[1 + fit.scaling.at] = errors[1:] / fit.scaling.scale[:, None]
        params = Linear(fit.linear.centre, raw).uncentred()[fit.params.at]
        return params.reshape(-1, width), raw.reshape(-1, width)

    (params, raw), notes = reported(own), [_WEAK] * (doubt > _NOTABLE)
    if params is None and slopes < 0.85 * fit.tradeoff.degrees_of_freedom(fit.mu) - 1e-6:
        raw, notes = np.nan * raw, [_FLEXIBLE]
    return Influence(
        rows=rows,
        terms=Psi(derivative, products=(derivative.scores(rows),)),
        params=params,
        raw=raw,
        n_parameters=1 + slopes,
        bias=np.vstack([part for part in reported(further) if part is not None]),
        notes=tuple(notes),
    )


def share_influence(fit: KernelFit, rows: Rows, predict: Any) -> UnfairnessInfluence:
    """The influence of rows on ‖v‖², v = M^(−1/2)t / ‖M^(−1/2)t₀‖, with the fits held fixed.

    ``predict`` gives a model's predictions, then those of its unconstrained form.
    """
    count = len(fit.solution.mean)
    found = Covariances(rows, fit.dependence, predict)
    whitened = found.cross.T
    length = float(np.linalg.norm(whitened[:, count:]))
    if length**2 <= NOISE * np.trace(found.cov[found.x, found.x]) or fit.mu == 0:
        value = float(fit.mu == 0 and fit.fairness.value > 0)
        return UnfairnessInfluence(rows, value, PerRow(lambda block: np.zeros((len(block), 1))))
    own, whole = np.split(whitened / length, 2, axis=1)

    def of_piece(piece: Block) -> Array:
        row = found.centred(piece)
        change = _covariance_change(found, row, np.eye(2 * count))
        change -= _metric_change(found, row, found.whitening @ whitened) / 2
        of_own, of_whole = np.split(_times(found.whitening, change) / length, 2, axis=2)
        of_v = of_own - own * (of_whole * whole).sum(axis=(1, 2), keepdims=True)
        of_v = of_v.reshape(len(piece), -1)
        return np.column_stack([2 * of_v @ own.ravel(), of_v])

    return UnfairnessInfluence(rows, float((own**2).sum()), PerRow(partial(by_pieces, of_piece)))
