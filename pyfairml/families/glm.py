"""Any statsmodels family with any of its links. It supplies the variance, deviance and link."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma

from pyfairml.core.errors import InputError, Note
from pyfairml.core.types import Array
from pyfairml.families.base import Expansion, Family, Likelihood, Null
from pyfairml.families.calls import read_call, write_call
from pyfairml.families.pointwise import Pointwise
from pyfairml.families.poisson import overdispersion
from pyfairml.families.quantiles import matched_quantile
from pyfairml.responses import NOT_NEGATIVE, POSITIVE, Binary, Count, Numeric, Support
from pyfairml.rows.block import Block, Columns, Linear, Predictor
from pyfairml.rows.rows import Rows

#: How near a mean comes to an end of its range before the link bends, if η can reach that end.
MARGIN = 1e-4
#: The range of an estimated alpha. At the lower end the family is Poisson's, to rounding.
_ALPHAS = (1e-6, 1e4)
#: The least curvature of a row, as a share of its deviance.
_PLATEAU = 1e-6


@dataclass(unsafe_hash=True)
class Glm(Pointwise):
    """Slope (μ − y) μ′ / V(μ), where μ(η) is the inverse link and V the variance function.

    A link can take μ out of its range, or so near an end that its digits are lost. Past an edge
    just inside, μ instead approaches that end exponentially. A row's deviance, if it is falling
    there, does the same; if it is rising, it follows its Taylor series. So every η has a valid
    mean and a finite deviance, and a fit with no row past an edge is statsmodels' own.
    """

    call: str

    def __post_init__(self) -> None:
        self.source = source = read_call(self.call)
        self.name = re.sub(r"\B(?=[A-Z])", "-", type(source).__name__).lower()
        self.link = write_call(source.link).lower().replace("()", "").replace("inverse", "inverse ")
        power = getattr(source.variance, "power", 0)
        if self.name == "binomial":
            self.response, mean, ratio = Binary(), "the probability of the event", "risk"
        elif self.name in ("poisson", "negative-binomial"):
            self.response, mean, ratio = Count(), "the expected count", "rate"
        else:
            support = Support() if power <= 0 else NOT_NEGATIVE if power < 2 else POSITIVE
            self.response, mean, ratio = Numeric(support=support), "the expected value", "mean"
            self.has_scale, self.n_nuisance = True, 1
        meanings = {"identity": mean, "log": f"the log of {mean}"}
        self.eta_meaning = meanings.get(self.link, f"the {self.link} link of {mean}")
        if self.link == "log" or (self.name, self.link) == ("binomial", "cloglog"):
            self.ratio = ratio if self.link == "log" else "hazard"
        self._power = power if self.link == "log" and 1 < power <= 2 else None
        self._has_units = hasattr(source.link, "power")
        is_tweedie = self.name == "tweedie"
        self.has_quantiles = (
            1 < power < 2 if is_tweedie else self.name not in ("binomial", "poisson")
        )

    @cached_property
    def _edges(self) -> list[tuple[float, float, float]]:
        """For each edge: the mean there, the end that it is near, and its η."""
        if self.response == Numeric():
            return []
        link, edges = self.source.link, []
        for end, inward in ((0.0, 1.0), (1.0, -1.0))[: 1 + (self.name == "binomial")]:
            is_reached = abs(link(end + inward * 1e-12) - link(end + inward * 1e-10)) < 0.01
            can_be_seen = self.response != Numeric(support=POSITIVE)
            gap = MARGIN if is_reached and can_be_seen else 1e-15 if self.has_scale else 1e-10
            edges.append((end + inward * gap, end))
        if self.name != "binomial":
            edges.append((1e30 if self.has_scale else 1e10, np.inf))
        with np.errstate(invalid="ignore"):
            found = [(mean, end, float(link(mean))) for mean, end in edges]
        return [edge for edge in found if np.isfinite(edge[2])]

    def _past_edges(self, eta: Array) -> list[tuple[Any, float, float, float, float]]:
        """For each edge that rows are past: those rows, its η and mean, the end, and μ's rate."""
        found = []
        for mean, end, edge in self._edges:
            slope = float(self.source.link.inverse_deriv(np.array(edge)))
            rows = np.nonzero(eta > edge if slope * (end - mean) > 0 else eta < edge)
            if len(rows[0]):
                found.append((rows, edge, mean, end, slope / (end - mean)))
        return found

    def inverse_link(self, eta: Array) -> Array:
        with np.errstate(all="ignore"):
            means = np.clip(self.source.link.inverse(eta), -1e304, 1e304)
        for rows, edge, mean, end, rate in self._past_edges(eta):
            means[rows] = end + (mean - end) * np.exp(rate * (edge - eta[rows])) if rate else mean
        return means

    def link_of(self, mean: Array) -> Array:
        with np.errstate(all="ignore"):
            eta: Array = self.source.link(mean)
        if not self._edges and not np.allclose(self.inverse_link(eta), mean, rtol=1e-6, atol=0):
            raise InputError(
                f"The mean of the response is {mean[0]:g}, which the {self.link} link cannot give. "
                "Choose another link."
            )
        return eta

    def terms(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        if self._power is not None:
            return _log_power_terms(y, eta, self._power)
        y, eta = y[:, 0], eta[:, 0]
        deviance, slope, curvature = self._inner_terms(y, eta)
        for rows, edge, _, _, rate in self._past_edges(eta):
            step = eta[rows] - edge
            level, first, second = self._inner_terms(y[rows], np.full(len(step), edge))
            falling, second = (first * step < 0) & (rate != 0), np.maximum(second, 0.0)
            decay = np.exp(-rate * step)
            rise = np.where(falling, first * (1 - decay) / (rate or 1), first * step)
            deviance[rows] = level + 2 * rise + ~falling * second * step**2
            slope[rows] = np.where(falling, first * decay, first + second * step)
            curvature[rows] = np.where(falling, -first * rate * decay, second)
        # Some deviances level off, and a step along such a plateau would be rounding noise.
        floor = 0.0 if self._has_units else _PLATEAU * deviance
        return deviance, slope[:, None], np.where(abs(curvature) < floor, floor, curvature)[:, None]

    def _inner_terms(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        source, link = self.source, self.source.link
        with np.errstate(all="ignore"):
            mean = link.inverse(eta)
            first = link.inverse_deriv(eta)
            variance, error = source.variance(mean), mean - y
            weight = first / variance
            bend = link.inverse_deriv2(eta) - first * weight * source.variance.deriv(mean)
            return (
                source.resid_dev(y, mean) ** 2,
                error * weight,
                first * weight + error * bend / variance,
            )

    def expand(self, rows: Rows, linear: Linear, hessian: bool, beside: Any = None) -> Expansion:
        """If the Hessian is not positive definite, no row's curvature is let under Fisher's."""
        found = super().expand(rows, linear, hessian, beside)
        if found.hessian is None or not np.isfinite(found.hessian).all():
            return found
        matrix = found.hessian[:, 0, :, 0]
        sizes = np.sqrt(np.abs(np.diag(matrix)))
        sizes[sizes == 0] = 1.0
        # Redundant columns give eigenvalues of 0, which do no harm: a fit leaves them out.
        if np.linalg.eigvalsh(matrix / np.outer(sizes, sizes))[0] > -1e-10:
            return found

        def stand_in(block: Block) -> Array:
            eta = block.with_offset(linear(block))
            observed = self.terms(block.y, eta)[2]
            larger = np.maximum(observed, self.expected_curvature(eta, observed)[:, None])
            return self.block_hessian(block, larger, linear.centre)

        return replace(found, hessian=rows.sum(stand_in), is_exact=False)

    def null(self, rows: Rows) -> Null:
        found = super().null(rows)
        unit = abs(float(found.intercept[0])) or 1.0
        return replace(found, unit=unit) if self._has_units else found

    def likelihood(self, rows: Rows, predict: Predictor, df_resid: float) -> Likelihood:
        """As in statsmodels: Pearson's dispersion, and weights that divide a row's variance."""
        source, frequency = self.source, rows.layout.frequency

        def means(block: Block) -> Array:
            return self.inverse_link(block.with_offset(predict(block)))[:, 0]

        def pearson(block: Block) -> float:
            mean = means(block)
            return float(block.weights @ ((block.y[:, 0] - mean) ** 2 / source.variance(mean)))

        scale = 1.0
        if self.has_scale:
            scale = rows.sum(pearson) / df_resid if df_resid > 0 else np.nan

        def of_block(block: Block) -> tuple[float, int]:
            eta, weights = block.with_offset(predict(block)), block.weights
            divisors, repeats = (1.0, weights) if frequency else (weights, 1.0)
            with np.errstate(all="ignore"):
                llf = source.loglike(block.y[:, 0], means(block), divisors, repeats, scale)
            past = self._past_edges(eta)
            return llf, sum(len(at[0]) for at, _, mean, end, _ in past if abs(mean - end) > 1e-9)

        llf, n_bent = rows.sum(of_block)
        notes = overdispersion(rows, means, df_resid) if self.name == "poisson" else ()
        if n_bent:
            text = (
                f"The {self.link} link takes {n_bent:,} rows to the end of the range of a "
                f"{self.name} mean, where their predictions are held. The coefficients describe "
                "only the other rows. A link that has no such end may suit the data better."
            )
            notes = (Note(text), *notes)
        return Likelihood(self.deviance(rows, predict), float(llf), scale, notes)

    def facts(self, scale: float) -> dict[str, float | str]:
        labels = {"var_power": "Variance power", "alpha": "Dispersion (alpha)"}
        own = {label: vars(self.source)[k] for k, label in labels.items() if k in vars(self.source)}
        return own | ({"Dispersion": scale} if self.has_scale else {})

    def quantile(self, share: float, mean: Array, error: Array, scale: Array, df: float) -> Array:
        variance = scale * self.source.variance(mean) + error**2
        return matched_quantile(self.name, self.source, share, mean, variance)

    def to_data(self) -> str:
        return self.call


@dataclass(unsafe_hash=True)
class NegativeBinomial(Glm):
    """Variance μ + alpha μ², with the alpha of greatest likelihood in the fit with no bound.

    Estimating it under the bound would count what the bound leaves unexplained as dispersion, and
    change the deviance that the bound is measured in.
    """

    n_nuisance = 1

    def tuned(self, rows: Rows, fit: Callable[[Family], Predictor]) -> Family:
        if np.isfinite(self.source.alpha):
            return self
        alpha, link = 1.0, write_call(self.source.link)
        for _ in range(50):  # the coefficients are orthogonal to alpha, so a few rounds do
            family = NegativeBinomial(f"NegativeBinomial({link}, alpha={alpha!r})")
            last, alpha = alpha, family._best_alpha(rows, fit(family))
            if abs(np.log(alpha / last)) < 1e-7:
                break
        return NegativeBinomial(f"NegativeBinomial({link}, alpha={alpha!r})")

    def _best_alpha(self, rows: Rows, predict: Predictor) -> float:
        def with_means(block: Block) -> Block:
            mean = self.inverse_link(block.with_offset(predict(block)))
            return Block(block.y, Columns(mean, np.zeros(1)), 0, block.weights)

        def score(log_alpha: float) -> float:
            def of_block(block: Block) -> float:
                y, mean, size = block.y[:, 0], block.columns.dense[:, 0], np.exp(-log_alpha)
                slope = digamma(y + size) - digamma(size) - np.log1p(mean / size)
                return float(block.weights @ (slope + (mean - y) / (mean + size))) * size

            return thin.sum(of_block)

        thin, (low, high) = rows.map(with_means).cached(), np.log(_ALPHAS)
        if score(low) >= 0:
            return _ALPHAS[0]
        if score(high) <= 0:
            return _ALPHAS[1]
        return float(np.exp(brentq(score, low, high, xtol=1e-10)))


def _log_power_terms(y: Array, eta: Array, power: float) -> tuple[Array, Array, Array]:
    """``terms`` for the Gamma and Tweedie models of a tariff: a log link, and a variance μ^power.

    Written out, they take a fifth of the time of statsmodels' separate functions.
    """
    low, high = 1 - power, 2 - power
    with np.errstate(all="ignore"):
        factor = np.exp(low * eta)
        observed = y * factor
        if not high:
            return 2 * (observed - 1 - np.log(observed))[:, 0], 1 - observed, observed
        expected = 1 / factor if power == 1.5 else np.exp(high * eta)
        deviance = y**high * (2 / low / high) - observed * (2 / low) + expected * (2 / high)
        return deviance[:, 0], expected - observed, high * expected - low * observed
