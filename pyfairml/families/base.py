"""The ``Family`` interface: a likelihood and all that follows from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pyfairml.core.errors import UnavailableError
from pyfairml.core.types import Array, Indices, ResponseKind
from pyfairml.rows.block import Block
from pyfairml.rows.linear import Linear, Predictor
from pyfairml.rows.per_row import PerRow
from pyfairml.rows.rows import Rows


@dataclass(frozen=True, eq=False)
class Expansion:
    """The deviance at some coefficients, and the derivatives of half of it.

    With D = 1 + d coefficients for each of K linear predictors, ``gradient`` has shape (D, K) and
    ``hessian``, if it was asked for, (D, K, D, K).
    """

    deviance: float
    gradient: Array
    hessian: Array | None


@dataclass(frozen=True, eq=False)
class Null:
    """The model with no slopes: its intercept (K,), and a row's typical curvature there."""

    intercept: Array
    curvature: float


@dataclass(frozen=True, eq=False)
class Baseline:
    """A cumulative hazard, at each event time, for a row whose linear predictor is ``level``."""

    times: Array
    hazard: Array
    level: float

    def cumulative(self, times: Array, eta: Array) -> Array:
        """The cumulative hazard by ``times`` at linear predictors ``eta``; the two broadcast."""
        steps = np.searchsorted(self.times, times, side="right")
        with np.errstate(divide="ignore", over="ignore"):
            return np.exp(np.log(np.append(0.0, self.hazard)[steps]) + (eta - self.level))


@dataclass(frozen=True)
class Family(ABC):
    """A likelihood with its canonical link. Linear predictors always have shape (n, K)."""

    name: ClassVar[str]
    link: ClassVar[str]
    response: ClassVar[ResponseKind]
    has_intercept: ClassVar[bool] = True
    #: Whether the deviance is a residual sum of squares, so that moments determine a fit.
    quadratic: ClassVar[bool] = False
    #: Whether Komiyama's definitions compare variances; if not, they compare deviances.
    variance_form: ClassVar[bool] = False
    #: The arguments, of ``offset`` and ``exposure``, that mean something in this family.
    accepts: ClassVar[tuple[str, ...]] = ("offset",)
    #: Parameters of the likelihood besides the coefficients, for AIC and BIC.
    n_nuisance: ClassVar[int] = 0
    #: Whether ``arrange`` sorts the rows, which it does by falling ``distance`` position.
    ordered: ClassVar[bool] = False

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
    def goodness(self, rows: Rows, predict: Predictor) -> dict[str, float]:
        """The measures of fit that are customary in this family, by name."""

    def scores(self, rows: Rows, linear: Linear) -> PerRow:
        """Each row's influence on the gradient of ``expand``, on rows from ``arrange``.

        It is [1, Z − centre] ⊗ slope + rest. The function gives the slope, (n, K), and the rest,
        (n, 1 + d), which is ``None`` if a row's likelihood does not depend on other rows.
        """
        raise UnavailableError(f"A {self.name} model has no scores.")

    def to_data(self) -> Any:
        """The family in a saved model: a value of which ``find_family`` makes it again."""
        return self.name

    def loglik(self, rows: Rows, deviance: float) -> float:
        """The log-likelihood of a fit with this deviance."""
        return -deviance / 2

    def arrange(self, rows: Rows) -> Rows:
        """The rows in the order that ``expand`` needs."""
        return rows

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
        return block.y[:, 0], None

    def classify(self, eta: Array) -> Indices:
        """The position of each row's most probable class."""
        raise UnavailableError(
            f"A {self.name} model has no classes. Use type='response' or type='link'."
        )

    def baseline(self, rows: Rows, predict: Predictor) -> Baseline:
        """The baseline cumulative hazard."""
        raise UnavailableError(f"A {self.name} model has no hazard.")
