"""The covariance-constrained models of Zafar et al. (2019), in any family with one predictor η."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pyfairml.core.errors import Note, listing
from pyfairml.core.linalg import share, varying
from pyfairml.core.types import Array, Indices
from pyfairml.engines.basis import Space, usable_sensitive, without_proxies
from pyfairml.engines.newton import Newton
from pyfairml.engines.problem import Problem
from pyfairml.fairness.influence import UnfairnessInfluence
from pyfairml.fairness.value import Fairness
from pyfairml.inference.estimator import Fit, LinearFit
from pyfairml.inference.influence import Influence
from pyfairml.models.likelihood import LikelihoodFit, LikelihoodModel
from pyfairml.models.zafar.influence import bound_influence, zafar_influence
from pyfairml.models.zafar.programme import Constraints
from pyfairml.models.zafar.search import Descent, Solution
from pyfairml.rows.block import Block, Layout
from pyfairml.rows.moments import Moments
from pyfairml.rows.rows import Rows

CORRELATION, COVARIANCE = "zafar-correlation", "zafar-covariance"

_CONSTANT = Note(
    "Only a constant meets the bound: however tightly the covariances are limited, the best model "
    "stays too correlated with the sensitive attributes. Every row gets the same prediction. Add "
    "predictors that depend less on those attributes."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class ZafarFit(LikelihoodFit):
    """A fit η = a + Xβ whose covariances with the sensitive groups are limited.

    Attributes:
        groups: The columns that are constrained, as combinations of those of S, (q, k).
    """

    groups: Array


@dataclass(frozen=True, kw_only=True)
class Zafar(LikelihoodModel):
    """The settings of ``zglm``, or of ``zlm`` or ``zlrm``, whichever is the ``function``."""

    instead_of_r = ("max_abs_cov",)

    function: str = "zglm"
    max_abs_cov: float | None = None

    @property
    def name(self) -> str:
        return self.function

    @property
    def title(self) -> str:
        kind = {"zlm": "Linear", "zlrm": "Logistic"}.get(self.function, "Generalised Linear")
        return f"Zafar's Fair {kind} Regression"

    @property
    def description(self) -> str:
        return (
            "The score is a weighted sum of the predictors. Its weights fit the data as well as "
            "they can while the score stays within the bound."
        )

    def measures(self, fit: Fit) -> list[tuple[float, str]]:
        what = "correlation" if fit.fairness.definition == CORRELATION else "covariance"
        return [(1.0, f"the largest absolute {what} of the score with a sensitive column or group")]

    def columns(self, layout: Layout) -> Indices:
        return np.arange(layout.q, len(layout.names))

    def solver(self, rows: Rows, start: LikelihoodFit | None) -> "_Solver":
        return _Solver(self, rows, start)

    def unfairness(self, fit: Fit, rows: Rows) -> Fairness:
        names, groups = _groups_of(fit, rows.layout)
        found = _score_moments(rows, fit, groups, with_mean=not self.family.quadratic)
        covariances, units = _covariances(found, len(names))
        if fit.fairness.definition == COVARIANCE:
            covariances, units = share(covariances, 1 - 1 / rows.layout.repeats), 0 * units + 1
        values = share(np.abs(covariances), units)
        ratios = {
            f"{sign}{name}": (factor * float(covariance), float(unit))
            for name, covariance, unit in zip(names, covariances, units, strict=True)
            for sign, factor in (("+", 1), ("-", -1))
        }
        components = dict(zip(names, values.tolist(), strict=True))
        components |= _of_predictions(found, len(names), rows.layout)
        value = float(values.max())
        return replace(fit.fairness, value=value, components=components, ratios=(ratios,))

    @property
    def allowed_share(self) -> float:
        return (self.r or 0.0) ** 2

    def excess(self, fit: Fit, fitted: Rows, rows: Rows) -> float:
        """The aim for each correlation is 1.25 times what the bound allows, plus 0.02."""
        groups = _groups_of(fit, rows.layout)[1]
        covariances, units = _covariances(_score_moments(rows, fit, groups), groups.shape[1])
        allowed = units * self.r if self.r is not None else self.max_abs_cov or 0.0
        return float(share(np.abs(covariances), 1.25 * allowed + 0.02 * units).max())

    def influence(self, fit: Fit, rows: Rows) -> Influence | None:
        assert isinstance(fit, ZafarFit)
        problem, limit = fit.problem(rows), fit.settings["max_abs_cov"]
        constraints = _constraints(problem, fit.groups)
        return zafar_influence(
            problem,
            constraints,
            fit.groups,
            fit.theta,
            limit,
            self.r,
            fit.fairness.active,
        )

    def unfairness_influence(self, fit: Fit, rows: Rows) -> UnfairnessInfluence:
        groups = _groups_of(fit, rows.layout)[1]
        assert isinstance(fit, LinearFit)
        return bound_influence(rows, fit.linear, groups, fit.fairness.definition == CORRELATION)

    def arguments(self) -> dict[str, Any]:
        hidden = ("function",) if self.function == "zglm" else ("function", "family")
        return {name: value for name, value in super().arguments().items() if name not in hidden}


class _Solver:
    """The work that all fits to one sample share: the moments, and the unconstrained fit."""

    def __init__(self, settings: Zafar, rows: Rows, start: LikelihoodFit | None) -> None:
        family, found = settings.survey(rows)
        basis, self._notes = without_proxies(found, rows.layout, ridge=settings.lambda_ > 0)
        space = Space(rows, family, basis, found)
        self.rows, self.problem = rows, Problem(space, settings.lambda_, settings.prior)
        self._names, self._groups = sensitive_groups(rows.layout)
        mean, cov = found.mean[: rows.layout.q], found.cov[: rows.layout.q, : rows.layout.q]
        variance = np.einsum("jk,jk->k", self._groups, cov @ self._groups)
        rounding = 1e-12 * np.diag(cov) @ self._groups**2
        self._varies = (variance > rounding) & varying(np.abs(variance), mean @ self._groups)
        self._notes += _sensitive_notes(found, rows.layout, self._varies)
        guess = None
        if start is not None and start.reference is not None:
            guess = basis.theta(start.basis.linear(start.reference))
        self._free = Newton().solve(self.problem, 0.0, self.problem.starting_at(guess))
        self._descents: dict[bytes, Descent] = {}
        self._latest: tuple[Solution, dict[str, float]] | None = None

    @cached_property
    def _all(self) -> Constraints:
        return _constraints(self.problem, self._groups[:, self._varies])

    def fit(self, settings: Zafar) -> ZafarFit:
        """The fit at the bound or the limit of some settings.

        One limit c serves all constraints, so another one can tighten a fit that meets r already.
        A group with no column of its own therefore joins them only if it would exceed the bound.
        """
        r, own = settings.r, np.arange(len(self._names)) < self.rows.layout.q
        bounded = self._varies & (own | (r is None))
        while True:
            if bounded.tobytes() not in self._descents:
                constraints = _constraints(self.problem, self._groups[:, bounded])
                self._descents[bounded.tobytes()] = Descent(self.problem, constraints, self._free)
            descent = self._descents[bounded.tobytes()]
            solution = descent.at(settings.max_abs_cov or 0.0) if r is None else descent.within(r)
            theta, is_constant = self._theta(descent, solution)
            values = self._values(theta, settings)
            over = ~bounded & (values > (r or 0.0) + 1e-10)
            if r == 1 or not over.any():
                break
            bounded = bounded | over
        problem, limit = self.problem, settings.max_abs_cov
        fit = ZafarFit(
            **ZafarFit.parts(problem.basis, theta, problem.family, self.rows.layout),
            fairness=Fairness(
                float(values.max()),
                COVARIANCE if r is None else CORRELATION,
                dict(zip(self._names, values.tolist(), strict=True)),
                limit if r is None else r,
                active=solution is not descent.free,
            ),
            notes=(*self._notes, *[_CONSTANT] * is_constant),
            # If r does not bind, c is the largest covariance.
            settings={"max_abs_cov": limit if r is None else solution.c, "lambda_": problem.ridge},
            prior=problem.prior,
            reference=self._free.theta,
            groups=self._groups[:, bounded],
            solver=self,
        )
        if not problem.family.quadratic and not (self._latest and self._latest[0] is solution):
            found = _score_moments(self.rows, fit, self._groups, with_mean=True)
            self._latest = solution, _of_predictions(found, len(values), self.rows.layout)
        components = {**fit.fairness.components, **(self._latest[1] if self._latest else {})}
        return replace(fit, fairness=replace(fit.fairness, components=components))

    def _theta(self, descent: Descent, solution: Solution) -> tuple[Array, bool]:
        """A solution's θ, and whether it is a constant that rounding had blurred."""
        z, free = solution.z.copy(), descent.free
        vanished = np.linalg.norm(z[1:]) <= 1e-7 * np.linalg.norm(free.z[1:])
        if is_constant := bool(solution.c == 0 < free.c and vanished):
            z[0], z[1:] = self.problem.null.intercept[0], 0.0
        return (descent.constraints.axes @ z)[:, None], is_constant

    def _values(self, theta: Array, settings: Zafar) -> Array:
        """Each group's absolute correlation or covariance with η, whichever is bounded."""
        constraints = self._all
        z = constraints.axes.T @ self.problem.gram @ theta[:, 0]
        sd, bound = float(np.linalg.norm(z[1:])), settings.r or settings.max_abs_cov or 0.0
        unit = constraints.scale * sd if settings.r is None else 1.0
        found = share(np.abs(constraints.relative(z)), sd) * unit
        values = np.zeros(len(self._names))
        # In large units, the rounding of a covariance that sits on the bound is not negligible.
        values[self._varies] = np.where(
            found - bound < 1e-9 * unit, np.minimum(found, bound), found
        )
        return values


def sensitive_groups(layout: Layout) -> tuple[list[str], Array]:
    """The columns of S, and then the groups that have none of their own, such as a baseline level.

    Each has a name, and is a combination of the columns of S, (q, k).
    """
    names, groups = list(layout.sensitive), [np.eye(layout.q)]
    for term in layout.terms:
        if term.is_sensitive and len(term.levels) > 2 and term.baseline is not None:
            levels = np.arange(len(term.levels)) == term.baseline
            found = layout.level_coefficients(term, levels[:, None] * 1.0)
            if found is not None:
                names.append(f"{term.label}[{term.levels[term.baseline]}]")
                groups.append(found[1 : 1 + layout.q])
    return names, np.hstack(groups)


def _groups_of(fit: Fit, layout: Layout) -> tuple[list[str], Array]:
    """Those of the ``sensitive_groups`` that a fit's unfairness covers."""
    names, groups = sensitive_groups(layout)
    covered = [name in fit.fairness.components for name in names]
    return [name for name in names if name in fit.fairness.components], groups[:, covered]


def _constraints(problem: Problem, groups: Array) -> Constraints:
    space, basis, q, n = problem.space, problem.basis, len(groups), problem.rows.layout.repeats
    with_groups = groups.T @ space.moments.cov[:q]
    sd = np.sqrt(np.einsum("kj,jk->k", with_groups[:, :q], groups))
    correlations = with_groups[:, basis.predictors] / np.outer(sd, basis.scale)
    return Constraints.of(space.cov[1:, 1:], correlations, sd * n / (n - 1), problem.ridge > 0)


def _sensitive_notes(found: Moments, layout: Layout, varies: Array) -> list[Note]:
    empty = np.flatnonzero(~varies[: layout.q])
    collinear = np.setdiff1d(np.flatnonzero(varies[: layout.q]), usable_sensitive(found, layout)[0])
    texts = (
        "Dropped {} from the sensitive columns: empty or constant, so there is nothing to bound.",
        "Collinear with other sensitive columns: {}. The bound still applies to every column, "
        "since bounds on the others do not imply it.",
    )
    return [
        Note(text.format(listing(layout.names[j] for j in columns)))
        for columns, text in zip((empty, collinear), texts, strict=True)
        if len(columns)
    ]


def _score_moments(rows: Rows, fit: Fit, groups: Array, with_mean: bool = False) -> Moments:
    """The moments of [S · groups, η], and then of the prediction, which ignores any offset."""
    link, family = fit.link, fit.family

    def of_block(block: Block) -> Moments:
        eta = link(block)
        means = [np.minimum(family.inverse_link(eta), 1e100)] * with_mean
        return Moments.of(np.hstack([block.S @ groups, eta, *means]), block.weights)

    return rows.sum(of_block)


def _covariances(found: Moments, k: int, at: int = 0) -> tuple[Array, Array]:
    """Those of the first k columns with the one ``at`` places on, and the products of their sds."""
    sd = np.sqrt(found.variance) * varying(found.variance, found.mean)
    return found.cov[:k, k + at] * (sd[:k] > 0), sd[:k] * sd[k + at]


def _of_predictions(found: Moments, k: int, layout: Layout) -> dict[str, float]:
    """The largest absolute correlation of the prediction with a group, if it is not that of η."""
    if len(found.mean) == k + 1:
        return {}
    covariances, units = _covariances(found, k, 1)
    name = "probability_cor" if layout.response.classes else "prediction_cor"
    return {name: float(share(np.abs(covariances), units).max())}
