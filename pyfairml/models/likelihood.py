"""What the models that are solved on a ``Problem`` share: frrm, nclm, zlm and their relatives."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from pyfairml.core.errors import FairModelError, InputError, Note
from pyfairml.core.linalg import regression
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array, Indices
from pyfairml.engines.basis import (
    Basis,
    Space,
    decorrelate,
    estimable_moments,
    outcome_moments,
    require_enough_rows,
)
from pyfairml.engines.problem import Beside, Point, Problem
from pyfairml.engines.separation import solve_finite
from pyfairml.families.base import Family
from pyfairml.inference.estimator import Coefficients, Estimator, Fit, LinearFit, fit_predictors
from pyfairml.responses import Response
from pyfairml.rows.block import Layout, Linear
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import GLIMPSE_ROWS, Rows


@dataclass(frozen=True, eq=False, kw_only=True)
class LikelihoodFit(LinearFit):
    """A fit that solves a ``Problem``.

    Attributes:
        basis: The problem's coordinates, with any first stage.
        theta: The coefficients in those coordinates.
        prior: The problem's prior on separated terms, if it has one.
        reference: What the model refers to of its fit with no bound: θ, or for if-berk θ_S.
    """

    basis: Basis
    theta: Array
    prior: Array | None = None
    reference: Array | None = None

    @classmethod
    def parts(cls, basis: Basis, theta: Array, family: Family, layout: Layout) -> dict[str, Any]:
        """The fields that follow from θ. A model with no sensitive coordinates reports only X."""
        linear = basis.linear(theta)
        params, at = basis.params(theta), np.arange(len(linear.coefs))
        if not basis.q:
            params[0], at = linear.uncentred()[0], np.delete(at, slice(1, 1 + layout.q))
        if not family.has_intercept:
            linear.coefs[0] -= params[0]
            at = at[1:]
        found = {"family": family, "linear": linear, "params": Coefficients(at, params[at])}
        return found | {"basis": basis, "theta": theta, "needs_sensitive": basis.q > 0}

    @classmethod
    def restored(cls, common: dict[str, Any], q: int, **own: Any) -> Self:
        """A saved two-stage fit, which holds no first stage B because B gives each group's means.

        Unfairness depends on B only through Bβ, which is α less the raw coefficients of S. The
        least B with that product stands in, with unit scales.
        """
        linear, params = common["linear"], common["params"]
        values = np.full(linear.coefs.shape, np.nan)
        values[params.at] = params.values
        kept = np.flatnonzero(~np.isnan(values[1:, 0]))
        sensitive, predictors = np.split(kept, [np.searchsorted(kept, q)])
        through = values[1 + sensitive] - linear.coefs[1 + sensitive]
        first_stage = through @ np.linalg.pinv(values[1 + predictors], rcond=1e-13)
        basis = Basis(linear.centre, sensitive, predictors, first_stage, np.ones(len(kept)))
        theta = np.vstack([linear.coefs[0], values[1 + kept]])
        return cls(**common, **own, basis=basis, theta=theta)

    def space(self, rows: Rows) -> Space:
        """Any rows in this fit's coordinates."""
        return Space(rows, self.family, self.basis, outcome_moments(rows, self.family))

    def problem(self, rows: Rows) -> Problem:
        """The problem that was solved, given its rows."""
        if self.solver is not None and self.solver.rows is rows:
            return self.solver.problem
        return Problem(self.space(rows), self.settings["lambda_"], self.prior)

    def start_for(self, problem: Problem, theta: Array, beside: Beside = None) -> Point:
        """The point of a similar sample's problem that has the η of a θ of this fit."""
        like = self.solver and (self.solver.problem, self.solver.latest)
        return problem.starting_at(problem.basis.theta(self.basis.linear(theta)), like, beside)

    def with_columns(self, linear: Linear, columns: Indices, rows: Rows) -> Self:
        """This fit as ``linear``, which also uses predictors that its own rows left out."""
        basis, cov = self.basis, moments(rows).cov
        sensitive, predictors = basis.sensitive, np.union1d(basis.predictors, columns)
        slopes = regression(cov[np.ix_(sensitive, sensitive)], cov[np.ix_(sensitive, predictors)])
        scale = np.ones(len(basis.centre))
        scale[basis.kept] = basis.scale
        scale = scale[np.r_[sensitive, predictors]]
        basis = Basis(basis.centre, sensitive, predictors, slopes, scale)
        return replace(self, **self.parts(basis, basis.theta(linear), self.family, rows.layout))


@dataclass(frozen=True, kw_only=True)
class LikelihoodModel(Estimator):
    """The settings that such models share.

    Attributes:
        lambda_: The ridge penalty on the predictors.
        prior: See ``Problem``. Without one, a fit to separated rows raises ``SeparationError``.
    """

    family: Family
    lambda_: float = 0.0
    prior: Array | None = field(default=None, compare=False)

    @property
    def response(self) -> Response:
        return self.family.response

    def columns(self, layout: Layout) -> Indices:
        """The positions in Z of the columns that have coefficients."""
        return np.arange(len(layout.names))

    @abstractmethod
    def solver(self, rows: Rows, start: LikelihoodFit | None) -> Any:
        """The work that the fits to some rows share, whatever their bounds.

        It has the ``rows``, the ``problem``, its ``latest`` point, and ``fit(settings)``.
        """

    def fit(self, rows: Rows, start: Fit | None = None) -> LikelihoodFit:
        is_useful = isinstance(start, LikelihoodFit) and not self.family.quadratic
        return self.solver(rows, start if is_useful else None).fit(self)  # type: ignore[arg-type]

    def pilot(self, problem: Problem) -> LikelihoodFit | None:
        """The fit to a few of a problem's rows, if a start from it is worth its cost."""
        rows = problem.space.rows
        least = max(2000, 25 * len(problem.gram) * len(problem.null.intercept))
        most = min(rows.layout.n_rows // 24, GLIMPSE_ROWS) if rows.in_memory else GLIMPSE_ROWS
        if problem.family.quadratic or (rows.in_memory and rows.layout.n_rows < 24 * least):
            return None
        with suppress(FairModelError):
            return replace(self, family=problem.family).fit(rows.glimpse(max(least, most)))
        return None

    def rebound(self, fit: Fit, rows: Rows) -> Fit:
        is_shared = fit.solver is not None and fit.solver.rows is rows
        return fit.solver.fit(self) if is_shared else self.fit(rows, fit)

    def check_table_arguments(self, given: Sequence[str]) -> None:
        for name in {"offset", "exposure"}.intersection(given).difference(self.family.accepts):
            remedy = "It needs a log link. Give any known part of η as offset."
            raise InputError(
                f"This {self.family.name} model takes no {name}. "
                f"{remedy if self.family.accepts else 'Leave it out.'}"
            )

    def unaware(self, free: Fit, rows: Rows) -> Fit:
        return fit_predictors(free.family, rows, self.lambda_) if free.needs_sensitive else free

    def arguments(self) -> dict[str, Any]:
        found = super().arguments() | {"family": self.family.to_data()}
        del found["prior"]
        return found

    def problem(self, rows: Rows, coordinates: Any = decorrelate) -> tuple[Problem, list[Note]]:
        """The problem to solve, and notes on the columns that its ``coordinates`` leave out."""
        layout, ridge = rows.layout, self.lambda_
        size = (1 + len(layout.names)) * len(layout.response.outputs)
        require_memory(
            8.0 * 10 * size**2,
            f"The Hessian of {size:,} coefficients and its working copies",
            "Use fewer predictors, or merge rare levels or classes.",
        )
        found, latest = estimable_moments(rows, self.family), None
        if ridge == 0:
            varied = len(np.flatnonzero(found.variance[self.columns(layout)]))
            require_enough_rows(layout, 1 + varied, "Set lambda_ above 0, or use fewer predictors.")

        def unbounded(family: Family) -> Linear:
            nonlocal latest
            basis = decorrelate(found, layout, ridge=ridge > 0)[0]
            point = solve_finite(Space(rows, family, basis, found), ridge, latest)[1]
            latest = basis.linear(point.theta)
            return latest

        basis, notes = coordinates(found, layout, ridge=ridge > 0)
        space = Space(rows, self.family.tuned(rows, unbounded), basis, found)
        return Problem(space, ridge, self.prior), notes
