"""The populations on which coverage is measured.

The sensitive attributes are a number and an indicator. The four predictors are X = SB + E, with E
independent of S, so E is the population's U, and a response that depends on E alone has α = 0.
"""

from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np
from scipy.special import expit, ndtri
from scipy.stats import qmc

from pyfairml.core.types import Array
from pyfairml.fairness.registry import check_definition
from pyfairml.families import FAMILIES
from pyfairml.models.ridge.estimator import Ridge, RidgeFit
from pyfairml.rows.rows import MemoryRows

FIRST_STAGE = np.array([[0.5, 0.2, -0.3, 0.0], [0.0, 0.8, 0.4, 0.0]])
BETA = np.array([0.8, -0.6, 0.0, 0.6])
CLUSTER_SIZE = 5


@dataclass(frozen=True)
class Population:
    """A distribution of rows.

    Attributes:
        twist: ``"skewed"`` (S, E and the noise), ``"heteroskedastic"`` (or overdispersed),
            ``"clustered"``, ``"weighted"`` (sampling weights), ``"thin"`` (one group has 2%
            of the rows, and at least two), or none.
        alpha: The effect of S. Where only one is 0, the two attributes are independent.
    """

    family: str
    twist: str = ""
    alpha: tuple[float, float] = (0.5, 0.7)

    def columns(self, normal: Array) -> tuple[Array, Array, Array]:
        """S, X and the linear predictor, from six standard normal columns."""
        values = normal.copy()
        if self.twist == "skewed":
            values[:, [0, 2, 3]] = (np.exp(values[:, [0, 2, 3]] / 2) - 1.133) / 0.604
        group = values[:, 1] > (2.05 if self.twist == "thin" else 0.25)
        related = self.alpha.count(0.0) != 1
        S = np.column_stack([1 + values[:, 0] + 0.4 * group * related, group])
        E = values[:, 2:]
        E[:, 1] += 0.3 * E[:, 0]
        E[:, 3] = E[:, 3] > 0.5
        eta = (S @ np.array(self.alpha) + E @ BETA - 0.8)[:, None]
        if self.family == "poisson":
            eta = eta / 2 + 0.5
        if self.family == "multinomial":
            eta = np.hstack([0 * eta, eta, 0.5 * E[:, 1:2] - 0.5 * eta])
        return S, S @ FIRST_STAGE + E, eta

    def draw(self, n: int, rng: np.random.Generator) -> MemoryRows:
        """A sample."""
        normal, groups = rng.normal(size=(n, 7)), np.arange(n) // CLUSTER_SIZE
        if self.twist == "clustered":
            normal = (normal + rng.normal(size=(groups[-1] + 1, 7))[groups]) / np.sqrt(2)
        if self.twist == "thin":
            normal[:2, 1] = 3
        S, X, eta = self.columns(normal[:, :6])
        noise = normal[:, 6:]
        if self.twist == "skewed":
            noise = rng.exponential(size=(n, 1)) - 1
        if self.twist == "heteroskedastic":
            noise = noise * (0.4 + 0.6 * S[:, 1:] + 0.4 * np.abs(X[:, :1]))
        if self.family == "gaussian":
            y = eta + noise
        else:
            if self.twist in ("clustered", "heteroskedastic"):
                eta = eta + noise * (0.3 if self.family == "poisson" else 1.0)
            y = self._response(eta, rng)
        weights = rng.uniform(0.3, 3, n) if self.twist == "weighted" else np.ones(n)
        rows = MemoryRows.of(y, S, X, weights / weights.mean())
        layout = replace(rows.layout, frequency=False, has_groups=self.twist == "clustered")
        return MemoryRows.split(replace(rows.to_arrays(), groups=groups), layout)

    def _response(self, eta: Array, rng: np.random.Generator) -> Array:
        if self.family == "binomial":
            return (rng.random(eta.shape) < expit(eta)) * 1.0
        if self.family == "poisson":
            return rng.poisson(np.exp(eta)) * 1.0
        if self.family == "multinomial":
            return np.eye(3)[(eta + rng.gumbel(size=eta.shape)).argmax(axis=1)]
        failure, censoring = rng.exponential(np.exp(-eta)), rng.exponential(2.5, eta.shape)
        return np.hstack([np.minimum(failure, censoring), failure <= censoring])

    def estimator(self, definition: str, r: float) -> Ridge:
        """The model that is fitted. Definitions joined by " + " get equal weights."""
        names = definition.split(" + ")
        mixture = check_definition(dict.fromkeys(names, 1 / len(names)))
        return Ridge(r=r, family=FAMILIES[self.family], definition=mixture, engine="newton")

    def parity(self, fit: RidgeFit, definition: str) -> float:
        """A fitted model's statistical parity in this population, by quadrature over S and X."""
        S, X, truth = _grid(self)
        raw, params = fit.linear.uncentred(), fit.params.values
        eta = raw[0] + np.hstack([S, X]) @ raw[1:]
        if definition == "sp-variance" or fit.family.variance_form:
            centred = S - S.mean(axis=0)
            fitted = centred @ np.linalg.solve(centred.T @ centred, centred.T @ eta)
            return float(fitted.var(axis=0).sum() / eta.var(axis=0).sum())
        mean, cumulant = {
            "binomial": (expit, lambda eta: np.log1p(np.exp(eta))),
            "poisson": (np.exp, np.exp),
            "multinomial": (lambda eta: np.exp(eta - _log_total(eta)), _log_total),
        }[self.family]
        expected = mean(truth)
        both, only_u, neither = (
            np.mean(cumulant(values)) - np.sum(expected * values) / len(S)
            for values in (eta, eta - S @ params[1:3], params[:1])
        )
        return float((only_u - both) / (neither - both))


@lru_cache(maxsize=2)
def large_sample(population: Population, n: int = 1_000_000) -> MemoryRows:
    """Rows that stand in for the population."""
    return population.draw(n, np.random.default_rng(0))


def _log_total(eta: Array) -> Array:
    return np.log(np.exp(eta) @ np.ones((eta.shape[1], 1)))


@cache
def _grid(population: Population) -> tuple[Array, Array, Array]:
    return population.columns(ndtri(qmc.Sobol(6, seed=0).random_base2(13)))
