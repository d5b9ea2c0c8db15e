"""The covariance-constrained linear and logistic models of Zafar et al. (2019)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyfairml.core.errors import Note, listing
from pyfairml.core.linalg import share, varying
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array, Indices, ResponseKind
from pyfairml.engines.basis import Basis, decorrelate, require_enough_rows, standardise
from pyfairml.engines.problem import Problem, flat_part
from pyfairml.engines.separation import separated_columns, separation_note
from pyfairml.engines.space import Space
from pyfairml.fairness.noise import Noise
from pyfairml.fairness.value import Fairness
from pyfairml.families.base import Family
from pyfairml.inference.estimator import Coefficients, Estimator, Fit, LinearFit
from pyfairml.inference.influence import Influence
from pyfairml.models.ridge.fragile import fragile_notes
from pyfairml.models.zafar.influence import zafar_influence, zafar_noise
from pyfairml.models.zafar.programme import Constraints
from pyfairml.models.zafar.search import Descent, Solution
from pyfairml.rows.block import Block, Layout
from pyfairml.rows.linear import Linear
from pyfairml.rows.moments import Moments, moments
from pyfairml.rows.rows import Rows

CORRELATION, COVARIANCE = "zafar-correlation", "zafar-covariance"


@dataclass(frozen=True, eq=False, kw_only=True)
class ZafarFit(LinearFit):
    """A fit η = a + Xβ whose covariances with the sensitive columns are limited.

    Attributes:
        basis: The standardised predictors.
        theta: The coefficients in its coordinates.
        free: The same without the constraints.
        constrained: The positions in S of the columns that are constrained.
        guard: The penalty that kept the fit finite under separation; see ``Problem``.
        separated: The positions in [S, X] of the columns whose coefficients would be infinite.
    """

    basis: Basis
    theta: Array
    free: Array
    constrained: Indices
    guard: float = 0.0
    separated: tuple[int, ...] = ()
    needs_sensitive: bool = False


@dataclass(frozen=True, kw_only=True)
class Zafar(Estimator):
    """The settings of ``zlm`` and ``zlrm``."""

    instead_of_r = ("max_abs_cov",)

    family: Family
    max_abs_cov: float | None = None

    @property
    def name(self) -> str:
        return "zlm" if self.family.quadratic else "zlrm"

    @property
    def title(self) -> str:
        return f"Zafar's Fair {'Linear' if self.family.quadratic else 'Logistic'} Regression"

    @property
    def response(self) -> ResponseKind:
        return self.family.response

    @property
    def description(self) -> str:
        return (
            "The score is a weighted sum of the predictors. Its weights fit the data as well as "
            "they can while the score stays within the bound."
        )

    def measures(self, fit: Fit) -> list[tuple[float, str]]:
        what = "correlation" if fit.fairness.definition == CORRELATION else "covariance"
        return [(1.0, f"the largest absolute {what} of the model's score with a sensitive column")]

    def fit(self, rows: Rows, start: Fit | None = None) -> ZafarFit:
        solver = _Solver(self.family, rows, start)
        if self.r is not None:
            return solver.within(self.r)
        assert self.max_abs_cov is not None
        return solver.finish(solver.descent.at(self.max_abs_cov), COVARIANCE, self.max_abs_cov)

    def path(self, rows: Rows, grid: Sequence[float]) -> Iterator[Fit]:
        yield from map(_Solver(self.family, rows).within, grid)

    def unfairness(self, fit: Fit, rows: Rows) -> Fairness:
        assert isinstance(fit, LinearFit)
        layout, linear, family = rows.layout, fit.linear, self.family
        found = _score_moments(rows, linear, family)
        q = layout.q
        sd = np.sqrt(found.variance) * varying(found.variance, found.mean)
        covariances = found.cov[:q, q] * (sd[:q] > 0)
        units = sd[:q] * sd[q]
        if fit.fairness.definition == COVARIANCE:
            covariances, units = share(covariances, 1 - 1 / layout.repeats), np.ones(q)
        values = share(np.abs(covariances), units)
        ratios = {
            f"{sign:+}{name}": (sign * float(covariance), float(unit))
            for name, covariance, unit in zip(layout.sensitive, covariances, units, strict=True)
            for sign in (1, -1)
        }
        components = dict(zip(layout.sensitive, values.tolist(), strict=True))
        if not family.quadratic:
            components["probability_cor"] = _last_correlation(found, q)
        value = float(values.max())
        return replace(fit.fairness, value=value, components=components, ratios=(ratios,))

    def influence(self, fit: Fit, rows: Rows) -> Influence:
        assert isinstance(fit, ZafarFit)
        space = Space(rows, self.family, fit.basis, moments(rows, self.family.outcome(rows)))
        problem, constraints = Problem(space), _constraints(space, fit.constrained)
        problem.guard = fit.guard
        limit = fit.settings["max_abs_cov"]
        found = zafar_influence(
            problem, constraints, fit.constrained, fit.theta, limit, self.r, fit.fairness.active
        )
        unbounded = tuple(1 + j - rows.layout.q for j in fit.separated)
        notes = (*found.notes, *fragile_notes(space, fit.separated))
        return replace(found, unbounded=unbounded, notes=notes)

    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value in super().arguments().items() if name != "family"}

    def unfairness_noise(self, fit: Fit, rows: Rows) -> Noise:
        assert isinstance(fit, LinearFit)
        found = _score_moments(rows, fit.linear, self.family)
        return zafar_noise(rows, fit.linear, found, fit.fairness.definition == CORRELATION)


class _Solver:
    """The work that all fits to one sample share: the moments, and the unconstrained fit."""

    def __init__(self, family: Family, rows: Rows, start: Fit | None = None) -> None:
        layout = rows.layout
        require_memory(
            8.0 * 12 * len(layout.names) ** 2,
            f"The covariance matrix of {len(layout.names):,} columns and its working copies",
            "Use fewer predictors, or merge rare levels.",
        )
        found = moments(rows, family.outcome(rows))
        varied = int(np.count_nonzero(found.variance[layout.q : len(layout.names)]))
        ridge = "frrm" if family.quadratic else "fgrrm"
        remedy = f"Use fewer predictors, or {ridge} with lambda_ above 0."
        require_enough_rows(layout, 1 + varied, remedy)
        basis, self.constrained, self.notes = _usable_columns(found, layout)
        self.problem = Problem(Space(rows, family, basis, found))
        self.constraints = _constraints(self.problem.space, self.constrained)
        guess = None
        if isinstance(start, ZafarFit) and not start.guard:
            guess = basis.theta(start.basis.linear(start.free))
        self.descent = Descent(self.problem, self.constraints, guess)
        self._latest: tuple[Solution, float] | None = None

    def within(self, r: float) -> ZafarFit:
        """The fit at a bound on the correlations."""
        return self.finish(self.descent.within(r), CORRELATION, r)

    def finish(self, solution: Solution, definition: str, bound: float) -> ZafarFit:
        """The frozen result of a solution."""
        problem, free, z = self.problem, self.descent.free, solution.z.copy()
        basis, layout, notes = problem.basis, problem.rows.layout, list(self.notes)
        if solution.c == 0 < free.c and np.linalg.norm(z[1:]) <= 1e-7 * np.linalg.norm(free.z[1:]):
            z[0], z[1:] = problem.null.intercept[0], 0.0
            text = (
                "Only a constant meets the bound: however tightly the covariances are limited, the "
                "best model stays too correlated with the sensitive attributes. Every row gets the "
                "same prediction. Loosen the bound, or add predictors."
            )
            notes.append(Note(text))
        theta = (self.constraints.axes @ z)[:, None]
        linear = basis.linear(theta)
        at = np.append(0, np.arange(1 + layout.q, 1 + len(layout.names)))
        values = linear.uncentred()[at]
        values[1:][~np.isin(at[1:] - 1, basis.predictors)] = np.nan
        separated = self._separation(solution, notes)
        return ZafarFit(
            family=problem.family,
            fairness=self._fairness(solution, z, linear, definition, bound),
            notes=tuple(notes),
            linear=linear,
            params=Coefficients(at, values),
            basis=basis,
            theta=theta,
            free=free.point.theta,
            # If r does not bind, c is the largest covariance.
            settings={"max_abs_cov": bound if definition == COVARIANCE else solution.c},
            constrained=self.constrained,
            guard=problem.guard,
            separated=tuple(separated),
        )

    def _fairness(
        self, solution: Solution, z: Array, linear: Linear, definition: str, bound: float
    ) -> Fairness:
        constraints, rows, family = self.constraints, self.problem.rows, self.problem.family
        sd = float(np.linalg.norm(z[1:]))
        unit = 1.0 if definition == CORRELATION else constraints.scale * sd
        found = share(np.abs(constraints.relative(z)), sd) * unit
        # In large units, the rounding of a covariance that sits on the bound is not negligible.
        found = np.where(found - bound < 1e-12 * unit, np.minimum(found, bound), found)
        values = np.zeros(rows.layout.q)
        values[self.constrained] = found
        components = dict(zip(rows.layout.sensitive, values.tolist(), strict=True))
        if not family.quadratic:
            if self._latest is None or self._latest[0] is not solution:
                scores = _score_moments(rows, linear, family)
                self._latest = solution, _last_correlation(scores, rows.layout.q)
            components["probability_cor"] = self._latest[1]
        active = solution is not self.descent.free
        return Fairness(float(values.max()), definition, components, bound, active)

    def _separation(self, solution: Solution, notes: list[Note]) -> list[int]:
        """The columns that diverge in this fit. Adds a note on them, or on those that would."""
        problem, names = self.problem, self.problem.rows.layout.names
        remedy = "Merge rare levels, or use fgrrm with lambda_ above 0 (try lambda_=0.01)."
        if separated := separated_columns(problem, solution.point, 0.0):
            flat = flat_part(problem, solution.point, 0.0)
            assert flat is not None
            rest = solution.z - np.linalg.solve(self.constraints.axes, flat)[:, 0]
            remedy = (
                "They also inflate Var(η), which lowers the correlations: without them the largest "
                f"is {self.constraints.correlation(rest):.3g}. The other coefficients' standard "
                f"errors take them as fixed. {remedy}"
            )
            notes.append(separation_note([names[j] for j in separated], remedy))
        elif held := separated_columns(problem, self.descent.free.point, 0.0):
            text = (
                f"Separation: {listing(names[j] for j in held)} can predict the response perfectly "
                f"for some rows, so only the bound keeps these coefficients finite. {remedy}"
            )
            notes.append(Note(text))
        return separated


def _constraints(space: Space, constrained: Indices) -> Constraints:
    basis, found, n = space.basis, space.moments, space.rows.layout.repeats
    sd = np.sqrt(found.variance[constrained])
    correlations = found.cov[np.ix_(constrained, basis.predictors)] / np.outer(sd, basis.scale)
    return Constraints.of(space.cov[1:, 1:], correlations, sd * n / (n - 1))


def _usable_columns(found: Moments, layout: Layout) -> tuple[Basis, Indices, list[Note]]:
    """The standardised predictors, the sensitive columns to constrain, and notes on the others."""
    q, size = layout.q, len(layout.names)
    varied = np.flatnonzero(varying(found.variance[:size], found.mean[:size]))
    first, _ = decorrelate(found, layout, ridge=True)
    constrained = varied[varied < q]
    proxies = np.setdiff1d(varied[varied >= q], first.predictors)
    others = np.delete(np.arange(size), proxies)
    scatter = found.scatter[np.ix_(others, others)]
    basis, notes = standardise(
        Moments(found.total, found.origin[others], found.shift[others], scatter),
        replace(layout, predictors=tuple(layout.names[j] for j in others[q:])),
    )
    for columns, text in (
        (proxies, _PROXY),
        (np.delete(np.arange(q), constrained), _EMPTY),
        (np.setdiff1d(constrained, first.sensitive), _COLLINEAR),
    ):
        if len(columns):
            notes.append(Note(text.format(listing(layout.names[j] for j in columns))))
    basis = replace(basis, centre=found.mean[:size], predictors=others[basis.predictors])
    return basis, constrained, notes


_PROXY = (
    "Dropped {}: determined exactly by the sensitive attributes (a perfect proxy), which this "
    "model must predict without. A dropped column's coefficient is NaN."
)
_EMPTY = "Dropped {} from the sensitive columns: empty or constant, so there is nothing to bound."
_COLLINEAR = (
    "Collinear with other sensitive columns: {}. The bound still applies to every column, since "
    "bounds on the others do not imply it."
)


def _score_moments(rows: Rows, linear: Linear, family: Family) -> Moments:
    """The moments of [S, η, the prediction]."""

    def of_block(block: Block) -> Moments:
        eta = linear(block)
        return Moments.of(np.hstack([block.S, eta, family.inverse_link(eta)]), block.weights)

    return rows.sum(of_block)


def _last_correlation(found: Moments, q: int) -> float:
    """The largest absolute correlation of the last column with one of the first q."""
    sd = np.sqrt(found.variance) * varying(found.variance, found.mean)
    return float(share(np.abs(found.cov[:q, -1]), sd[:q] * sd[-1]).max())
