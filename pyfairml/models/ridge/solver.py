"""The work that all ridge fits to one sample share: the first stage, the engine and the search."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from pyfairml.core.errors import FairModelError, Note, listing
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array
from pyfairml.engines import ENGINES
from pyfairml.engines.base import WarmFits
from pyfairml.engines.basis import decorrelate, require_enough_rows
from pyfairml.engines.newton import Newton
from pyfairml.engines.problem import Problem
from pyfairml.engines.separation import diagnose, separated_columns
from pyfairml.engines.space import Space
from pyfairml.fairness.base import Context
from pyfairml.fairness.registry import Mixture, prepare_definition
from pyfairml.fairness.search import Search, Trial
from pyfairml.fairness.value import NO_UNFAIRNESS
from pyfairml.families.base import Family
from pyfairml.rows.linear import Linear
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows

# A large sample is first fitted on one row in this many, if that leaves enough of them.
_THINNING = 24
_LEAST_PILOT_ROWS = 2000
_PILOT_ROWS_PER_COEFFICIENT = 25


class RidgeSolver:
    """Fits one sample at any bound or penalty.

    Attributes:
        notes: What the first stage dropped.
        reference: θ_S of the unpenalised fit, once a definition has asked for it.
    """

    def __init__(
        self,
        rows: Rows,
        family: Family,
        definition: Mixture,
        lambda_: float,
        engine: str,
        start: Linear | None = None,
    ) -> None:
        layout = rows.layout
        n_outputs = len(layout.response) if family.response == "classes" else 1
        size = (1 + len(layout.names)) * n_outputs
        require_memory(
            8.0 * 8 * size**2,
            f"The Hessian of {size:,} coefficients and its working copies",
            "Use fewer predictors, or merge rare levels or classes.",
        )
        found = moments(rows, family.outcome(rows))
        basis, self.notes = decorrelate(found, layout, ridge=lambda_ > 0)
        if lambda_ == 0:
            varied = int(np.count_nonzero(found.variance[layout.q : len(layout.names)]))
            remedy = "Set lambda_ above 0 (try lambda_=0.1), or use fewer predictors."
            require_enough_rows(layout, 1 + basis.q + varied, remedy)
        self._definition = definition
        self.reference: Array | None = None
        self.problem = Problem(Space(rows, family, basis, found), lambda_)
        chosen = ENGINES[engine]()
        least = _THINNING * max(_LEAST_PILOT_ROWS, _PILOT_ROWS_PER_COEFFICIENT * size)
        worthwhile = isinstance(chosen, Newton) and not family.quadratic and layout.n_rows >= least
        self._pilot = self._make_pilot() if worthwhile else None
        self.fits = WarmFits(self.problem, chosen, self._guess(start))

    @cached_property
    def search(self) -> Search:
        """The search for λ_r under the definition."""
        context = Context(self.problem.space, self._unpenalised)
        return Search(self.fits, prepare_definition(self._definition, context))

    def within(self, r: float) -> Trial:
        """The least penalised fit that meets a bound, starting from the pilot's if there is one."""
        hint = None
        if self._pilot and self.search.definition.vanishes and NO_UNFAIRNESS < r < 1:
            trial = self._pilot.within(r)
            if 0 < trial.lambda_r < np.inf:
                hint = trial.lambda_r, self._from_pilot(trial.theta)
        return self.search.within(r, hint)

    def separation(self, lambda_r: float) -> tuple[list[int], list[Note]]:
        """The columns whose coefficients mean nothing at a penalty, and the warnings to give."""
        # A likelihood that has a maximum on some of the rows has one on all of them.
        if self.problem.family.quadratic or (self._pilot and not self.problem.guard):
            return [], []
        return diagnose(self.fits, lambda_r)

    def _make_pilot(self) -> "RidgeSolver | None":
        """The same problem on a few of the rows, unless those lose a column or are separated."""
        problem = self.problem
        with suppress(FairModelError):
            rows = problem.space.rows.thinned(_THINNING)
            pilot = RidgeSolver(rows, problem.family, self._definition, problem.ridge, "newton")
            if np.array_equal(pilot.problem.basis.kept, problem.basis.kept):
                pilot.separation(0.0)
                return None if pilot.problem.guard else pilot
        return None

    def _from_pilot(self, theta: Array) -> Array:
        assert self._pilot is not None
        return self.problem.basis.theta(self._pilot.problem.basis.linear(theta))

    def _guess(self, start: Linear | None) -> Callable[[float], Array] | None:
        pilot, basis = self._pilot, self.problem.basis
        if pilot is None:
            return None if start is None else lambda _: basis.theta(start)

        def guess(lambda_r: float) -> Array:
            theta = self._from_pilot(pilot.fits.at(lambda_r).theta)
            theta[basis.alpha] *= np.isfinite(lambda_r)
            return theta

        return guess

    def _unpenalised(self) -> tuple[Array, tuple[Note, ...]]:
        """θ_S of the unpenalised fit. As in R, Cox's keeps ``lambda_``."""
        problem = self.problem
        space, layout = problem.space, problem.rows.layout
        if problem.ridge == 0 or not space.family.has_intercept:
            point = self.fits.at(0.0)
        else:
            problem = Problem(replace(space, basis=decorrelate(space.moments, layout)[0]))
            point = Newton().solve(problem, 0.0, problem.start)
        self.reference = point.theta[problem.basis.alpha]
        separated = separated_columns(problem, point, 0.0)
        if min(separated, default=layout.q) >= layout.q:
            return self.reference, ()
        text = (
            "if-berk is a share of the unpenalised fit's unfairness, but that fit is separated by "
            f"{listing(layout.names[j] for j in separated)}, so its coefficients are arbitrarily "
            "large and the bound may mean little. Merge rare levels, or choose another definition."
        )
        return self.reference, (Note(text),)
