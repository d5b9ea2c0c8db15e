"""The bias that comes from estimating the directions in which the penalty moves a fit.

Each direction is the ridge regression of a contrast c of S on the features, so the fit is a
relative of two-stage least squares and shares its bias under many or weak instruments. With v and e
the residuals of c and of y, and k the degrees of freedom left in the fit, chance adds about
k Cov(v)/n to the strengths d and k Cov(v, e)/n to the loadings u. Taking those out, as Nagar's
estimator does, gives a fit whose distance from the actual one estimates the bias.
"""

from dataclasses import dataclass, replace

import numpy as np

from pyfairml.core.errors import Note
from pyfairml.core.types import Array
from pyfairml.models.facil.moves import Moves
from pyfairml.models.facil.tradeoff import Tradeoff
from pyfairml.rows.rows import Rows

# The penalty is felt in a direction once it takes away this share of the fit along it.
_FELT = 0.1
# No more of a strength than this is put down to chance, or the correction would have no limit.
_MOST_CHANCE = 0.5
# Intervals cover a little too seldom below the first F, and can fail below the second.
_STRONG, _WEAK = 20.0, 5.0


@dataclass(frozen=True, eq=False)
class Bias:
    """The bias of ω, and the least first-stage F among the directions that the penalty shrinks."""

    coefs: Array
    least_f: float


def effective_rows(rows: Rows) -> float:
    """The number of equally weighted rows that would be as precise as these."""
    layout = rows.layout
    if layout.frequency:
        return layout.nobs
    return layout.nobs**2 / float(rows.sum(lambda block: block.weights @ block.weights))


def estimate_bias(
    moves: Moves, tradeoff: Tradeoff, turn: Array, mu: float, r: float | None, n: float
) -> Bias:
    """The bias at μ, which follows the bound ``r`` if that is given. ``turn`` takes ψ to c."""
    d, u, directions = tradeoff.strength, tradeoff.loading, tradeoff.directions
    if mu == 0 or not len(d) or tradeoff.is_constant(mu):
        return Bias(np.zeros(tradeoff.start.shape), np.inf)
    joint, smoother = moves.joint, tradeoff.smoother
    known = joint.cov[: joint.s.stop, : joint.s.stop]
    contrasts = np.vstack([-moves.on_y[:, : len(turn)] @ turn, turn])
    free, ridge = max(n - 1 - smoother.trace, 1.0), smoother.lambda_ * directions.T
    of_v = (contrasts.T @ known @ contrasts - np.diag(d) - ridge @ directions) / free
    with_e = (contrasts.T @ known[:, joint.y] - u - ridge @ tradeoff.start) / free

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
    moved = corrected.shift(mu if r is None else corrected.mu_for(r))
    shrunk = tradeoff.steps(mu) * d > _FELT
    most_chance = (smoother.trace * np.diag(of_v) / d)[shrunk].max(initial=0.0)
    return Bias(moved - tradeoff.shift(mu), 1 / most_chance if most_chance > 0 else np.inf)


def bias_notes(bias: Bias) -> list[Note]:
    """What the reader of the intervals must know."""
    if not bias.coefs.any():
        return []
    text = (
        "Standard errors include the bias from estimating how the predictors depend on the "
        "sensitive attributes, which fades as rows are added."
    )
    strength = f"first-stage F = {bias.least_f:.1f}"
    if bias.least_f >= _STRONG:
        return [Note(text, warn=False)]
    if bias.least_f >= _WEAK:
        caution = (
            f" That dependence is only roughly known here ({strength}, under {_STRONG:g}), so a "
            "95% interval may cover only about 90% of the time."
        )
        return [Note(text + caution, warn=False)]
    warning = (
        f"Part of the dependence that the bound removes is hard to tell from chance ({strength}, "
        f"under {_WEAK:g}). The fit may give up accuracy without being fairer on new rows, and its "
        "intervals can cover far less often than they state. Check unfairness(data) on other "
        "rows; use more rows, fewer predictors or a larger r, or merge rare sensitive levels."
    )
    return [Note(text, warn=False), Note(warning)]
