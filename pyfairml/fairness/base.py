"""The ``Definition`` interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from pyfairml.core.errors import Note
from pyfairml.core.types import Array
from pyfairml.engines.problem import Point
from pyfairml.engines.space import Space
from pyfairml.fairness.value import Fairness

#: Gives the unfairness at θ, or at each θ along leading axes, with no pass over the rows.
Surrogate: TypeAlias = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Context:
    """What a definition is prepared from.

    Attributes:
        space: The rows to measure on, in the coordinates of the fit.
        reference: Gives θ_S of the unpenalised fit to the training rows, and notes on that fit.
        held_out: Whether these are other rows than the first stage was learnt on.
    """

    space: Space
    reference: Callable[[], tuple[Array, tuple[Note, ...]]]
    held_out: bool = False


class Definition(ABC):
    """A measure of unfairness: prepared once from the data, then evaluated on many fits."""

    name: str
    #: Whether the value is 0 at α = 0, so that every bound can be met.
    vanishes: bool = False
    #: Whether the value is known to be a smooth function of θ.
    smooth: bool = True
    #: Whether r = 0 asks for the λ_r with the least value, and not for α = 0.
    zero_is_minimiser: bool = False

    def __init__(self, context: Context) -> None:
        self.context, self.space, self.basis = context, context.space, context.space.basis

    @abstractmethod
    def measure(self, theta: Array) -> Fairness:
        """The value and its components at θ."""

    def near(self, point: Point) -> Surrogate | None:
        """A stand-in with the true value and gradient at a point, if the definition has one.

        With it, the search for λ_r and the Newton steps converge together.
        """
        return None
