"""Log-linear models for counts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, logsumexp, xlogy

from pyfairml.core.errors import Note
from pyfairml.core.types import Array
from pyfairml.families.base import Likelihood, Null, finite_exp
from pyfairml.families.pointwise import Pointwise
from pyfairml.responses import Count
from pyfairml.rows.block import Block, Predictor
from pyfairml.rows.rows import Rows

_TINY = float(np.finfo(float).tiny)


@dataclass(frozen=True)
class Poisson(Pointwise):
    """Deviance 2 (y log(y / μ) − y + μ), with μ = exp(η)."""

    name = "poisson"
    link = "log"
    response = Count()
    in_glmnet = True
    eta_meaning = "the log of the expected count"
    ratio = "rate"
    is_canonical = True

    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        mean = np.exp(eta)
        error = mean - y
        deviance = 2 * (y * (np.log(np.maximum(y, _TINY)) - eta) + error)
        return deviance[:, 0], error, mean

    def inverse_link(self, eta: Array) -> Array:
        return finite_exp(eta)

    def link_of(self, mean: Array) -> Array:
        return np.log(np.maximum(mean, _TINY))

    def null(self, rows: Rows) -> Null:
        if not rows.layout.has_offset:
            return super().null(rows)
        parts = rows.sum(lambda b: [(b.weights @ b.y, logsumexp(b.offset, b=b.weights))])
        count, exposure = np.sum([y for y, _ in parts], 0), logsumexp([logs for _, logs in parts])
        return Null(self.link_of(count) - exposure, float(count[0]) / rows.layout.nobs)

    def likelihood(self, rows: Rows, predict: Predictor, df_resid: float) -> Likelihood:
        notes = overdispersion(rows, lambda b: finite_exp(b.with_offset(predict(b))), df_resid)
        saturated = rows.sum(lambda b: b.weights @ (xlogy(b.y, b.y) - b.y - gammaln(b.y + 1)))
        deviance = self.deviance(rows, predict)
        return Likelihood(deviance, float(saturated[0] - deviance / 2), notes=notes)


def overdispersion(
    rows: Rows, means: Callable[[Block], Array], df_resid: float
) -> tuple[Note, ...]:
    """A note if counts vary a fifth more than a Poisson's, and by more than chance would give.

    The test is the score for a variance of μ + aμ², Σ ((y − μ)² − y) / √(2 Σ μ²). Unlike Pearson's
    statistic, it is not swayed by one event in a row whose mean is tiny.
    """
    frequency = rows.layout.frequency

    def of_block(block: Block) -> Array:
        y, mean, weights = block.y[:, 0], np.maximum(means(block).ravel(), _TINY), block.weights
        with np.errstate(over="ignore", invalid="ignore"):
            squares, spread = (y - mean) ** 2, 2 * mean**2 * (1.0 if frequency else weights)
            return weights @ np.column_stack([squares / mean, squares - y, spread])

    pearson, score, variance = rows.sum(of_block)
    if not (pearson > 1.2 * df_resid > 0 and score > 3 * np.sqrt(variance)):
        return ()
    text = (
        f"The counts are overdispersed: they vary {pearson / df_resid:.3g} times as much about "
        "this fit as a Poisson's would. The standard errors allow for that; the likelihood, AIC "
        "and BIC do not."
    )
    return (Note(text, advice="family='negative-binomial' models it."),)
