"""How each row moves a FACIL fit: the derivative of (b, ω) in that row's share of the weight.

With C = Cov(φ, ψ | y), M the metric of the dependence and ν = μM⁻¹Cᵀω, the fit solves

    Cov(φ, y) − (Cov φ + λI)ω − Cν = 0,      Mν/μ = Cᵀω,

and, when r is given, dependence(ω) = r · dependence(ω₀). These are differentiated together, through
the means, the regression on y and the scales of linear features. λ, the length scales and the
landmarks are held fixed. Writing the penalty with 1/μ keeps r = 0 an ordinary case.
"""

from functools import partial
from typing import Any

import numpy as np

from pyfairml.core.errors import Note
from pyfairml.core.linalg import solve_factored
from pyfairml.core.types import Array
from pyfairml.fairness.noise import Noise
from pyfairml.inference.influence import Influence
from pyfairml.models.facil.bias import bias_notes, effective_rows, estimate_bias
from pyfairml.models.facil.features import by_pieces
from pyfairml.models.facil.fit import KernelFit, LinearKernelFit
from pyfairml.models.facil.moves import Centred, Moves, Predictions, outer, variance_change
from pyfairml.models.facil.primal import Primal
from pyfairml.models.facil.tradeoff import NOISE
from pyfairml.rows.block import Block
from pyfairml.rows.linear import Linear
from pyfairml.rows.per_row import PerRow
from pyfairml.rows.rows import Rows


class Derivative:
    """The influence of rows on f(x) = b + φ(x)ᵀω, where φ is the fit's ``basis``."""

    def __init__(self, fit: KernelFit, rows: Rows, follows_r: bool) -> None:
        moves = self.moves = Moves(rows, fit.dependence, fit.basis)
        cross = moves.partial.T @ moves.whitening
        tradeoff = self.tradeoff = moves.joint.solve(fit.tradeoff.smoother.lambda_, cross)
        self.mu, self.follows_r = fit.mu, follows_r and 0 < fit.mu < np.inf
        # Takes ψ to the coordinates in which the trade-off is diagonal.
        self.turn = moves.whitening @ (cross.T @ tradeoff.directions / tradeoff.strength)

    def __call__(self, block: Block) -> Array:
        """The influence of each row on b and then ω, flattened from (1 + m, K)."""
        moves, tradeoff, mu = self.moves, self.tradeoff, self.mu
        assert isinstance(tradeoff.smoother, Primal)
        row, coefs, steps = moves.centred(block), tradeoff.coefs(mu), tradeoff.steps(mu)[:, None]
        pull = steps * tradeoff.loading  # ν, in the diagonal coordinates
        score = self._score(row, coefs, self.turn @ pull)
        flat = score.transpose(1, 0, 2).reshape(len(coefs), -1)
        slopes = solve_factored(tradeoff.smoother.factor, flat)
        slopes = slopes.reshape(len(coefs), len(block), -1).transpose(1, 0, 2)
        if mu > 0 and len(steps):
            metric = _times(self.turn.T, moves.metric_change(row, self.turn @ pull))
            change = steps * (self._loading_change(row, coefs, score) - metric / mu)
            if self.follows_r:
                size = (pull**2).sum()
                own = ((2 * change + metric) * pull).sum(axis=(1, 2)) / size
                slope = 2 * mu - 2 * (steps * pull**2).sum() / size
                in_inverse_mu = (self._unconstrained_change(row) - own) / slope
                change -= in_inverse_mu[:, None, None] * steps * pull
            slopes = slopes - _times(tradeoff.directions, change)
        intercept = row.y - row.x @ coefs - tradeoff.smoother.centre @ slopes
        return np.concatenate([intercept[:, None], slopes], axis=1).reshape(len(block), -1)

    def _score(self, row: Centred, coefs: Array, multiplier: Array) -> Array:
        """Each row's term in the first equation."""
        ridge = self.tradeoff.smoother.lambda_ * (1 + variance_change(self.moves.joint.of_x, row.x))
        score = outer(row.x, row.y - row.x @ coefs) - ridge[:, :, None] * coefs
        return score - outer(row.x_given, row.s_given @ multiplier)

    def _loading_change(self, row: Centred, coefs: Array, score: Array) -> Array:
        """The change in Cᵀω at a fixed ν, in the diagonal coordinates."""
        direct = _times(self.turn.T, self.moves.covariance_change(row, coefs))
        return direct + _times(self.tradeoff.directions.T, score)

    def _unconstrained_change(self, row: Centred) -> Array:
        """The relative change in the dependence at μ = 0."""
        start, loading = self.tradeoff.start, self.tradeoff.loading
        vectors = self.turn @ loading
        change = self._loading_change(row, start, self._score(row, start, 0 * vectors))
        metric = _times(self.turn.T, self.moves.metric_change(row, vectors))
        return ((2 * change - metric) * loading).sum(axis=(1, 2)) / (loading**2).sum()


def _times(matrix: Array, stack: Array) -> Array:
    """matrix @ stack[i] for every i, as one product."""
    return np.tensordot(stack, matrix, axes=(1, 1)).transpose(0, 2, 1)


def fit_influence(fit: KernelFit, rows: Rows, follows_r: bool) -> Influence:
    """What the sandwich needs. ``follows_r`` says that μ was chosen to meet a bound."""
    derivative, notes = Derivative(fit, rows, follows_r), []
    slopes = derivative.tradeoff.degrees_of_freedom(fit.mu)
    raw, params = np.eye(1 + fit.basis.width), None
    if isinstance(fit, LinearKernelFit):
        unit, raw = raw, np.zeros((len(fit.linear.coefs), len(raw)))
        raw[0] = unit[0]
        if fit.tradeoff.is_constant(fit.mu):
            notes.append(Note("Slopes that are fixed at 0 have no standard error.", warn=False))
        else:
            raw[1 + fit.scaling.at] = unit[1:] / fit.scaling.scale[:, None]
        params = Linear(fit.linear.centre, raw).uncentred()[fit.params.at]
    elif slopes < 0.85 * fit.tradeoff.degrees_of_freedom(fit.mu) - 1e-6:
        text = (
            f"Standard errors follow the kernel's {fit.basis.width:,} leading features, which "
            "miss part of this flexible fit, so those of single predictions are too small. Use "
            "gp=True or bootstrap() for those."
        )
        notes.append(Note(text))
    if params is None and fit.mu > 0:
        text = (
            "On a few hundred rows, a kernel fit's 95% intervals cover only about 90% of the time, "
            "and that of its unfairness 83 to 91%. unfairness(data) measures it on other rows."
        )
        notes.append(Note(text, warn=False))
    moves, r = derivative.moves, fit.fairness.value if derivative.follows_r else None
    bias = estimate_bias(
        moves, derivative.tradeoff, derivative.turn, fit.mu, r, effective_rows(rows)
    )
    at_origin = -moves.joint.mean[moves.joint.x] @ bias.coefs
    each: Any = np.eye(len(fit.tradeoff.mean))
    return Influence(
        rows=rows,
        terms=PerRow(partial(by_pieces, derivative)),
        params=None if params is None else np.kron(params, each),
        raw=np.kron(raw, each),
        n_parameters=1 + slopes,
        bias=np.vstack([at_origin, bias.coefs]).ravel(),
        notes=(*notes, *bias_notes(bias)),
    )


def share_noise(fit: KernelFit, rows: Rows) -> Noise:
    """The influence of rows on ‖v‖², v = M^(−1/2)t / ‖M^(−1/2)t₀‖, with both fits held fixed."""
    count = len(fit.solution.mean)
    moves = Moves(rows, fit.dependence, Predictions(fit.beside_unconstrained(), 2 * count))
    whitened, joint = moves.whitening @ moves.partial, moves.joint
    length = float(np.linalg.norm(whitened[:, count:]))
    if length**2 <= NOISE * np.trace(joint.cov[joint.x, joint.x]) or fit.mu == 0:
        value = float(fit.mu == 0 and fit.fairness.value > 0)
        return Noise(rows, value, PerRow(lambda block: np.zeros((len(block), 1))))
    own, whole = np.split(whitened / length, 2, axis=1)

    def of_piece(piece: Block) -> Array:
        row = moves.centred(piece)
        change = moves.covariance_change(row, np.eye(2 * count))
        change -= moves.metric_change(row, moves.whitening @ whitened) / 2
        of_own, of_whole = np.split(_times(moves.whitening, change) / length, 2, axis=2)
        of_v = of_own - own * (of_whole * whole).sum(axis=(1, 2), keepdims=True)
        of_v = of_v.reshape(len(piece), -1)
        return np.column_stack([2 * of_v @ own.ravel(), of_v])

    return Noise(rows, float((own**2).sum()), PerRow(partial(by_pieces, of_piece)))
