"""The ``Definition`` interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from pyfairml.core.linalg import independent
from pyfairml.core.types import Array
from pyfairml.engines.basis import Space
from pyfairml.engines.problem import Beside, Point
from pyfairml.fairness.value import Fairness
from pyfairml.families.base import Family
from pyfairml.rows.rows import PerRow, Rows

#: Gives the unfairness at θ, or at each θ along leading axes, with no pass over the rows.
Surrogate: TypeAlias = Callable[[Array], Array]


def rank(cov: Array) -> int:
    """The number of columns that vary, and are not combinations of the others."""
    varied = np.flatnonzero(np.diag(cov) > 0)
    return int(independent(cov[np.ix_(varied, varied)]).sum())


@dataclass(frozen=True, eq=False)
class Derivative:
    """How the unfairness of a fit moves with the fit, on given rows.

    Attributes:
        gradient: In θ.
        surrogate: The unfairness near θ.
        by_first_stage: In a and α alone, when an error in the first stage moves them and not η.
        by_reference: In θ_S of the unpenalised fit, if the definition refers to it.
        metric: (W, w), if along λ_r the value goes as αᵀ(W + w λ_r I)α, for the flattened θ_S.
    """

    gradient: Array
    surrogate: Surrogate
    by_first_stage: Array | float = 0.0
    by_reference: Array | None = None
    metric: tuple[Array, float] | None = None


class Definition(ABC):
    """A measure of unfairness: prepared once from the data, then evaluated on many fits.

    A new one needs a ``name``, a ``description`` and ``measure``. The rest buys speed and errors.

    Args:
        space: The rows to measure on, in the coordinates of the fit.
        reference: θ_S of the unpenalised fit to the training rows, if it ``has_reference``.
        held_out: Whether these are other rows than the first stage was learnt on.
    """

    name: str
    #: What is measured, as a noun phrase for a reader who knows no statistics.
    description: str
    #: Whether the value is 0 at α = 0, so that every bound can be met.
    vanishes: bool = False
    #: Whether it is meant to hold the R² of η on S to about r.
    is_parity: bool = False
    #: Whether the value is known to be a smooth function of θ.
    smooth: bool = True
    #: Whether r = 0 asks for the λ_r with the least value, and not for α = 0.
    zero_is_minimiser: bool = False
    #: Whether the value is a square, so that its root has the more nearly normal error.
    squared: bool = True
    #: Whether ``influence`` needs the rows in the order of ``individual.by_position``.
    pairwise: bool = False
    #: Whether the value is a ratio of gains in deviance, whose ``influence`` has further columns.
    of_gains: bool = False
    #: Whether the value refers to the unpenalised fit.
    has_reference: bool = False
    #: What ``near`` needs of the rows, if anything, so that it can share the engine's pass.
    beside: Beside = None

    def __init__(self, space: Space, reference: Any = None, held_out: bool = False) -> None:
        self.space, self.basis = space, space.basis
        self.reference, self.held_out = reference, held_out

    @cached_property
    def n_effective(self) -> float:
        """The number of equally weighted rows that would give a mean as precise as these do."""
        rows, nobs = self.space.rows, self.space.rows.layout.nobs
        if rows.layout.frequency:
            return nobs
        return nobs**2 / float(rows.sum(lambda block: block.weights @ block.weights))

    def chance(self, residual: float, n_regressors: int) -> float:
        """The variance that one useless regressor explains, given what is left by all of them.

        It is NaN if the rows are so few that the regressors explain anything.
        """
        df = self.n_effective - 1 - n_regressors
        return float(residual / df) if df > 0.5 else np.nan

    @classmethod
    def form(cls, family: Family) -> type["Definition"]:
        """The form that this definition takes in a family."""
        return cls

    @abstractmethod
    def measure(self, theta: Array) -> Fairness:
        """The value and its components at θ."""

    def near(self, point: Point) -> Surrogate | None:
        """A stand-in with the true value and gradient at a point, if the definition has one.

        With it, the search for λ_r and the Newton steps converge together.
        """
        return None

    def derivative(self, point: Point) -> Derivative | None:
        """The derivatives at a fit to these rows. Without them, inference takes the bootstrap."""
        return None

    def influence(self, theta: Array, rows: Rows) -> PerRow | None:
        """Each row's influence on the value at a fixed η: see ``UnfairnessInfluence.terms``."""
        return None
