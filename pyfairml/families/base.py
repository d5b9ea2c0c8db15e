"""The ``Family`` interface: a likelihood and all that follows from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyfairml.core.errors import Note, UnavailableError
from pyfairml.core.types import Array, Indices
from pyfairml.responses import Binary, Classes, Response
from pyfairml.rows.block import Block, Layout, Linear, Predictor
from pyfairml.rows.rows import PerRow, Rows


@dataclass(frozen=True, eq=False)
class Expansion:
    """The deviance at some coefficients, and the derivatives of half of it.

    With D = 1 + d coefficients for each of K linear predictors, ``gradient`` has shape (D, K) and
    ``hessian``, if it was asked for, (D, K, D, K). Unless it ``is_exact``, it is a positive
    definite stand-in, which serves for steps but not for standard errors.
    """

    deviance: float
    gradient: Array
    hessian: Array | None
    is_exact: bool = True
    #: The total of a function that the caller had summed in the same pass.
    beside: Any = None


@dataclass(frozen=True, eq=False)
class Null:
    """The model with no slopes: its K linear predictors, and a row's typical curvature there.

    Tolerances refer to an η of size ``unit``, which is 1 unless η has units of its own.
    """

    intercept: Array
    curvature: float
    unit: float = 1.0


@dataclass(frozen=True, eq=False)
class Baseline:
    """A cumulative hazard, at each event time, for a row whose linear predictor is ``level``.

    ``strata`` holds the stratum of each time. They rise, and the times rise within each. ``ends``
    holds the end of each stratum's follow-up, past which its hazard is unknown.
    """

    times: Array
    hazard: Array
    level: float
    strata: Indices
    ends: Array

    def steps(self, times: Array, stratum: Any = None) -> Indices:
        """The position of the last event by each time, or −1 if the stratum has had none."""
        stratum = 0 if stratum is None else stratum
        at = np.searchsorted(self.strata + 1j * self.times, stratum + 1j * times, "right") - 1
        return np.where(np.append(self.strata, -1)[at] == stratum, at, -1)

    def cumulative(self, times: Array, eta: Array, stratum: Any = None) -> Array:
        """The cumulative hazard by ``times`` at linear predictors ``eta``. All three broadcast."""
        hazard = np.append(self.hazard, 0.0)[self.steps(times, stratum)]
        hazard = np.where(times > self.ends[0 if stratum is None else stratum], np.nan, hazard)
        with np.errstate(divide="ignore"):
            return finite_exp(np.log(hazard) + (eta - self.level))


@dataclass(frozen=True)
class Likelihood:
    """How well a predictor fits, with the φ of Var(y) = φ V(μ) and any doubts of the family."""

    deviance: float
    llf: float
    scale: float = 1.0
    notes: tuple[Note, ...] = ()


def finite_exp(eta: Array) -> Array:
    """exp(η), held short of overflow so that even a wild row has a finite prediction."""
    return np.exp(np.minimum(eta, 700.0))


class Family(ABC):
    """A likelihood with its link. Linear predictors η always have shape (n, K)."""

    name: str
    link: str
    #: What the response must be.
    response: Response
    #: What η is, to complete "A coefficient is the change in …".
    eta_meaning: str = "the linear predictor"
    #: What a marginal effect is a change in. The braces take the response's word for a prediction.
    effect_on: str = "{}"
    #: What exp(coef) is a ratio of, such as "odds", if anything.
    ratio: str | None = None
    #: Whether effects and errors are those of η itself, which is then the prediction or its score.
    is_linear: bool = False
    #: Whether a new observation has an interval, which ``quantile`` then gives.
    has_quantiles: bool = False
    has_intercept: bool = True
    in_glmnet: bool = False
    #: Whether the deviance is a residual sum of squares, so that moments determine a fit.
    quadratic: bool = False
    #: Whether the Hessian is known to be the Gram matrix of Z, weighted by the expected curvature.
    is_canonical: bool = False
    #: Whether Komiyama's definitions compare variances; if not, they compare deviances.
    variance_form: bool = False
    #: Parameters of the likelihood besides the coefficients, for AIC and BIC.
    n_nuisance: int = 0
    #: Whether ``likelihood`` estimates a dispersion. If not, it is 1.
    has_scale: bool = False

    @property
    def accepts(self) -> tuple[str, ...]:
        """The arguments, of ``offset`` and ``exposure``, that mean something in this family."""
        return ("offset", "exposure") if self.link == "log" else ("offset",)

    @abstractmethod
    def expand(self, rows: Rows, linear: Linear, hessian: bool) -> Expansion:
        """The deviance and its derivatives in ``linear.coefs``, on rows from ``arrange``."""

    @abstractmethod
    def null(self, rows: Rows) -> Null:
        """The model with no slopes."""

    @abstractmethod
    def deviance(self, rows: Rows, predict: Predictor) -> float:
        """The weighted deviance."""

    @abstractmethod
    def residuals(self, rows: Rows, predict: Predictor) -> Callable[[Block], Array]:
        """A function that gives a block's deviance residuals, before weighting."""

    @abstractmethod
    def inverse_link(self, eta: Array) -> Array:
        """Predictions on the scale of the response."""

    @abstractmethod
    def goodness(self, rows: Rows, predict: Predictor, deviance: float) -> dict[str, float]:
        """The measures of fit that are customary in this family, by name."""

    @abstractmethod
    def scores(self, rows: Rows, linear: Linear) -> PerRow:
        """Each row's influence on the gradient of ``expand``, on rows from ``arrange``.

        It is [1, Z − centre] ⊗ slope + rest. The function gives the slope, (n, K); the rest,
        (n, 1 + d), which is ``None`` if a row's likelihood does not depend on other rows; and the
        row's expected curvature, (n,), from which its leverage follows.
        """

    def to_data(self) -> str:
        """The family in a saved model: the text from which ``family_from_data`` makes it again."""
        return self.name

    def glmnet_name(self, layout: Layout) -> str | None:
        """What glmnet calls this family, if it can fit it to such rows."""
        return self.name if self.in_glmnet else None

    def tuned(self, rows: Rows, fit: Callable[["Family"], Predictor]) -> "Family":
        """The family to fit with: any parameter of its deviance is estimated without the bound.

        ``fit`` gives a family's ordinary regression on these rows. Most families never call it.
        """
        return self

    def likelihood(self, rows: Rows, predict: Predictor, df_resid: float) -> Likelihood:
        """The deviance, the dispersion and the log-likelihood of a fit to these rows."""
        deviance = self.deviance(rows, predict)
        return Likelihood(deviance, -deviance / 2)

    def facts(self, scale: float) -> dict[str, float | str]:
        """The dispersion and the family's own settings, as a summary shows them."""
        return {}

    def quantile(self, share: float, mean: Array, error: Array, scale: Array, df: float) -> Array:
        """The value that a share of new observations lie below, given the dispersion ``scale``.

        The standard errors of the means, which have ``df`` degrees of freedom, widen the spread.
        """
        raise NotImplementedError

    def arrange(self, rows: Rows) -> Rows:
        """The rows in the order that ``expand`` needs."""
        return rows

    def aliased(self, rows: Rows) -> Indices:
        """The positions in Z of predictors that vary, but not in a way that the likelihood sees."""
        return np.zeros(0, np.intp)

    def pin(self, hessian: Array, curvature: float) -> None:
        """Add curvature, in place, along directions that the likelihood cannot see."""
        return

    def n_free(self, n_outputs: int) -> int:
        """How many of a coefficient's K values are free."""
        return n_outputs

    def sample_size(self, rows: Rows) -> float:
        """The n of BIC."""
        return rows.layout.nobs

    def outcome(self, rows: Rows) -> Callable[[Block], Array]:
        """A function that gives the numeric columns that stand for y in least squares."""
        return lambda block: block.y

    def distance(self, block: Block) -> tuple[Array | None, Array | None]:
        """Positions t (n,) and group indicators (n, G) that define how far apart responses are.

        d(y_i, y_j) = |t_i − t_j| · [i and j are in different groups]; ``None`` omits a factor.
        """
        if isinstance(self.response, Binary | Classes):
            return None, self.response.events(block.y)
        return block.y[:, 0], None

    def classify(self, eta: Array) -> Indices:
        """The position of each row's most probable class."""
        if isinstance(self.response, Binary):
            return (self.inverse_link(eta)[:, 0] > 0.5).astype(np.intp)
        if isinstance(self.response, Classes):
            return eta.argmax(axis=1)
        raise UnavailableError(f"A {self.name} model has no classes. Use type='response'.")

    def baseline(self, rows: Rows, predict: Predictor) -> Baseline:
        """The baseline cumulative hazard."""
        raise UnavailableError(f"A {self.name} model has no hazard.")
