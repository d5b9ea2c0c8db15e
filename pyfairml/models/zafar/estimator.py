"""The covariance-constrained models of Zafar et al. (2019), in any family with one predictor η."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyfairml.core.errors import Note, listing
from pyfairml.core.linalg import share, varying
from pyfairml.core.types import Array, Indices, Mask
from pyfairml.engines.basis import usable_sensitive, without_proxies
from pyfairml.engines.newton import Newton
from pyfairml.engines.problem import Problem
from pyfairml.fairness.influence import UnfairnessInfluence
from pyfairml.fairness.value import Fairness
from pyfairml.families.base import Family
from pyfairml.inference.estimator import Fit, Influence, LinearFit
from pyfairml.models.likelihood import LikelihoodFit, LikelihoodModel
from pyfairml.models.zafar.influence import bound_influence, zafar_influence
from pyfairml.models.zafar.programme import Constraints
from pyfairml.models.zafar.search import Descent
from pyfairml.rows.block import Block, Layout, Linear
from pyfairml.rows.moments import Moments, moments
from pyfairml.rows.rows import Rows

CORRELATION, COVARIANCE = "zafar-correlation", "zafar-covariance"

_CONSTANT = Note(
    "Only a constant meets the bound: however tightly the covariances are limited, the best model "
    "stays too correlated with the sensitive attributes. The rows that it is imposed on all get "
    "the same prediction.",
    advice="Add predictors that depend less on those attributes.",
)


@dataclass(frozen=True, eq=False, kw_only=True)
class ZafarFit(LikelihoodFit):
    """A fit η = a + Xβ whose covariances with the sensitive groups are limited."""

    #: The columns that are constrained, as combinations of those of S, (q, k).
    groups: Array


@dataclass(frozen=True, kw_only=True)
class Zafar(LikelihoodModel):
    """The settings of ``zglm``, or of ``zlm`` or ``zlrm``, whichever is the ``function``."""

    instead_of_r = ("max_abs_cov",)
    description = (
        "The score is a weighted sum of the predictors. Its weights fit the data as well as they "
        "can while the score stays within the bound."
    )

    function: str = "zglm"
    max_abs_cov: float | None = None

    @property
    def name(self) -> str:
        return self.function

    @property
    def title(self) -> str:
        kind = {"zlm": "Linear", "zlrm": "Logistic"}.get(self.function, "Generalised Linear")
        return f"Zafar's Fair {kind} Regression"

    def measures(self, fit: Fit) -> list[tuple[float, str]]:
        what = "correlation" if fit.fairness.definition == CORRELATION else "covariance"
        return [(1.0, f"the largest absolute {what} of the score with a sensitive column or group")]

    def columns(self, layout: Layout) -> Indices:
        return np.arange(layout.q, len(layout.names))

    def solver(self, rows: Rows, start: LikelihoodFit | None) -> "_Solver":
        return _Solver(self, rows, start)

    def unfairness(self, fit: Fit, rows: Rows) -> Fairness:
        assert isinstance(fit, LinearFit)
        names, groups = _groups_of(fit, rows.layout)
        covariances, units = _covariances(moments(rows), groups, fit.linear.coefs[1:, 0])
        if fit.fairness.definition == COVARIANCE:
            covariances, units = share(covariances, 1 - 1 / rows.layout.repeats), 0 * units + 1
        values = share(np.abs(covariances), units)
        ratios = {
            f"{sign}{name}": (factor * float(covariance), float(unit))
            for name, covariance, unit in zip(names, covariances, units, strict=True)
            for sign, factor in (("+", 1), ("-", -1))
        }
        parts = dict(zip(names, values.tolist(), strict=True))
        parts |= _of_predictions(rows, fit.family, fit.linear, groups)
        return replace(fit.fairness, value=float(values.max()), components=parts, ratios=(ratios,))

    @property
    def allowed_share(self) -> float:
        return (self.r or 0.0) ** 2

    def excess(self, fit: Fit, fitted: Rows, rows: Rows) -> float:
        """The aim for each correlation is 1.25 times what the bound allows, plus 0.02."""
        assert isinstance(fit, LinearFit)
        groups = _groups_of(fit, rows.layout)[1]
        covariances, units = _covariances(moments(rows), groups, fit.linear.coefs[1:, 0])
        allowed = units * self.r if self.r is not None else self.max_abs_cov or 0.0
        return float(share(np.abs(covariances), 1.25 * allowed + 0.02 * units).max())

    def influence(self, fit: Fit, rows: Rows) -> Influence | None:
        assert isinstance(fit, ZafarFit)
        problem, limit = fit.problem(rows), fit.settings["max_abs_cov"]
        constraints, active = _constraints(problem, fit.groups), fit.fairness.active
        return zafar_influence(problem, constraints, fit.groups, fit.theta, limit, self.r, active)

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
        self.problem, self._notes = settings.problem(rows, without_proxies)
        self.rows, found = rows, self.problem.space.moments
        self._names, self._groups = sensitive_groups(rows.layout)
        self._varies = _group_sds(found, self._groups) > 0
        self._notes += _sensitive_notes(found, rows.layout, self._varies)
        start, first = start or settings.at(1.0).pilot(self.problem), None
        if start and start.reference is not None:
            first = start.start_for(self.problem, start.reference)
        self.latest = Newton().solve(self.problem, 0.0, first or self.problem.start)
        self._descents: dict[bytes, Descent] = {}
        self._of_predictions: dict[bytes, dict[str, float]] = {}

    def fit(self, settings: Zafar) -> ZafarFit:
        """The fit at the bound or the limit of some settings.

        One limit c serves all constraints, so another one can tighten a fit that meets r already.
        A group with no column of its own therefore joins them only if it would exceed the bound.
        """
        problem, r, limit = self.problem, settings.r, settings.max_abs_cov or 0.0
        own, bound = np.arange(len(self._names)) < self.rows.layout.q, limit if r is None else r
        over, bounded = self._varies & (own | (r is None)), np.zeros(len(own), bool)
        while over.any():
            bounded = bounded | over
            if bounded.tobytes() not in self._descents:
                constraints = _constraints(problem, self._groups[:, bounded])
                self._descents[bounded.tobytes()] = Descent(problem, constraints, self.latest)
            descent = self._descents[bounded.tobytes()]
            solution, free = descent.at(limit) if r is None else descent.within(r), descent.free
            theta = (descent.constraints.axes @ solution.z)[:, None]
            vanished = np.linalg.norm(solution.z[1:]) <= 1e-7 * np.linalg.norm(free.z[1:])
            if is_constant := bool(solution.c == 0 < free.c and vanished):
                theta = problem.start.theta
            values = self._values(theta, r is None, bound)
            over = ~bounded & (values > bound + 1e-10)
        parts = ZafarFit.parts(problem.basis, theta, problem.family, self.rows.layout)
        if theta.tobytes() not in self._of_predictions:
            found = _of_predictions(self.rows, problem.family, parts["linear"], self._groups)
            self._of_predictions = {theta.tobytes(): found}
        components = dict(zip(self._names, values.tolist(), strict=True))
        components |= self._of_predictions[theta.tobytes()]
        name, active = COVARIANCE if r is None else CORRELATION, solution is not free
        return ZafarFit(
            **parts,
            fairness=Fairness(float(values.max()), name, components, bound, active),
            notes=(*self._notes, *[_CONSTANT] * is_constant),
            # If r does not bind, c is the largest covariance.
            settings={"max_abs_cov": limit if r is None else solution.c, "lambda_": problem.ridge},
            prior=problem.prior,
            reference=self.latest.theta,
            groups=self._groups[:, bounded],
            solver=self,
        )

    def _values(self, theta: Array, of_covariance: bool, bound: float) -> Array:
        """Each group's absolute correlation or covariance with η, whichever is bounded."""
        slopes, n = self.problem.basis.linear(theta).coefs[1:, 0], self.rows.layout.repeats
        covariances, units = _covariances(self.problem.space.moments, self._groups, slopes)
        unit = units * n / (n - 1) if of_covariance else 1.0
        found = share(np.abs(covariances), units) * unit
        # In large units, the rounding of a covariance that sits on the bound is not negligible.
        return np.where(found - bound < 1e-9 * unit, np.minimum(found, bound), found)


def sensitive_groups(layout: Layout) -> tuple[list[str], Array]:
    """The columns of S, and then the groups that have none of their own, such as a baseline level.

    So are cells of an interaction, and the levels of a factor with other contrasts. Each has a
    name, and is a combination of the columns of S, (q, k).
    """
    names, groups = list(layout.sensitive), [np.eye(layout.q)]
    for term in layout.terms:
        if term.is_sensitive and len(term.levels) > 2:
            found = layout.level_coefficients(term, np.eye(len(term.levels)))
            if found is not None and not found[1 + layout.q :].any():
                new = np.flatnonzero(np.count_nonzero(np.abs(found[1:]) > 1e-9, axis=0) > 1)
                names += [f"{term.label}[{term.levels[level]}]" for level in new]
                groups.append(found[1 : 1 + layout.q, new])
    return names, np.hstack(groups)


def _groups_of(fit: Fit, layout: Layout) -> tuple[list[str], Array]:
    """Those of the ``sensitive_groups`` that a fit's unfairness covers."""
    names, groups = sensitive_groups(layout)
    covered = [name in fit.fairness.components for name in names]
    return [name for name in names if name in fit.fairness.components], groups[:, covered]


def _constraints(problem: Problem, groups: Array) -> Constraints:
    space, basis, q, n = problem.space, problem.basis, len(groups), problem.rows.layout.repeats
    sd = _group_sds(space.moments, groups)
    correlations = groups.T @ space.moments.cov[:q, basis.predictors] / np.outer(sd, basis.scale)
    return Constraints.of(space.cov[1:, 1:], correlations, sd * n / (n - 1), problem.ridge > 0)


def _sensitive_notes(found: Moments, layout: Layout, varies: Mask) -> list[Note]:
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


def _group_sds(found: Moments, groups: Array) -> Array:
    """The sd of each group's column; 0 if it varies by rounding alone."""
    mean, cov = found.mean[: len(groups)], found.cov[: len(groups), : len(groups)]
    variance = np.abs(np.einsum("jk,jk->k", groups, cov @ groups))
    varies = (variance > 1e-12 * np.diag(cov) @ groups**2) & varying(variance, mean @ groups)
    return np.sqrt(variance) * varies


def _covariances(found: Moments, groups: Array, slopes: Array) -> tuple[Array, Array]:
    """Each group's covariance with a sum of the first columns, and the product of their sds."""
    slopes = slopes * varying(found.variance, found.mean)[: len(slopes)]
    with_sum, sd = found.cov[: len(slopes), : len(slopes)] @ slopes, _group_sds(found, groups)
    return groups.T @ with_sum[: len(groups)] * (sd > 0), sd * np.sqrt(abs(slopes @ with_sum))


def _of_predictions(rows: Rows, family: Family, linear: Linear, groups: Array) -> dict[str, float]:
    """The largest absolute correlation of a group with the prediction, if that is not η itself."""
    if family.quadratic:
        return {}

    def of_block(block: Block) -> Moments:
        mean = np.minimum(family.inverse_link(linear(block)), 1e100)
        return Moments.of(np.hstack([block.S, mean]), block.weights)

    covariances, units = _covariances(rows.sum(of_block), groups, np.eye(len(groups) + 1)[-1])
    name = "probability_cor" if rows.layout.response.classes else "prediction_cor"
    return {name: float(share(np.abs(covariances), units).max())}
