"""The ``Engine`` interface, and a run of warm-started fits through it."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from pyfairml.core.types import Array
from pyfairml.engines.problem import Point, Problem


class Engine(ABC):
    """Solves one penalised problem. An instance serves one fit, or one path."""

    #: The name that the summary shows.
    name: str
    #: How far from the optimum, in units of η, a solution may be left.
    precision: float

    @abstractmethod
    def solve(self, problem: Problem, lambda_r: float, start: Point) -> Point:
        """The optimum at λ_r, which may be 0 or ∞, from a warm start."""

    def advance(self, problem: Problem, lambda_r: float, start: Point) -> Point:
        """A point nearer the optimum, for a search that is about to change λ_r again."""
        return self.solve(problem, lambda_r, start)


class WarmFits:
    """One problem solved at one λ_r after another, each from the latest solution.

    ``guess`` may give a θ near the optimum at a λ_r, for the first solution to start from.
    """

    def __init__(
        self, problem: Problem, engine: Engine, guess: Callable[[float], Array] | None = None
    ) -> None:
        self.problem, self.engine, self._guess = problem, engine, guess
        self.latest: Point | None = None
        self._unbounded: Point | None = None

    def at(self, lambda_r: float) -> Point:
        """The optimum at λ_r. That at 0, which many things refer to, is found once."""
        if lambda_r == 0 and self._unbounded is not None:
            return self._unbounded
        self.latest = self.engine.solve(
            self.problem, lambda_r, self.latest or self._first(lambda_r)
        )
        if lambda_r == 0:
            self._unbounded = self.latest
        return self.latest

    def _first(self, lambda_r: float) -> Point:
        point = None if self._guess is None else self.problem.at(self._guess(lambda_r))
        return point if point is not None and np.isfinite(point.loss) else self.problem.start
