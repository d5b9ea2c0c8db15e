"""What every model provides: an ``Estimator`` of settings, a ``Fit``, and its ``Influence``."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np

from pyfairml.core.errors import InfeasibleError, Note, UnavailableError
from pyfairml.core.figures import FigureTable
from pyfairml.core.linalg import regression, share, varying
from pyfairml.core.types import Array, Indices
from pyfairml.engines.basis import Space, estimable_moments, standardise
from pyfairml.engines.separation import solve_finite
from pyfairml.fairness.influence import UnfairnessInfluence
from pyfairml.fairness.set_aside import SetAside
from pyfairml.fairness.value import Fairness
from pyfairml.families.base import Family
from pyfairml.inference.uncertainty import KinkRegions
from pyfairml.responses import Response
from pyfairml.rows.block import Block, Columns, Layout, Linear, Predictor
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import PerRow, Rows


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Coefficients, with their place among the names [Intercept, S, X].

    Attributes:
        at: The position of each row of ``values`` in that list.
        values: One column for each linear predictor. A dropped column's row is NaN.
    """

    at: Indices
    values: Array


@dataclass(frozen=True)
class Statistics:
    """The figures that describe how well a model fits its training rows."""

    deviance: float
    llf: float
    aic: float
    bic: float
    sigma: float
    df_model: float
    df_resid: float
    scale: float = 1.0
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(ABC):
    """A fitted model as frozen numbers: no rows, no data frame, no formatting.

    Attributes:
        needs_sensitive: Whether prediction reads S.
        settings: What is particular to this model, such as ``lambda_r``, under its name in
            ``Results``: numbers, text, or a number for each column.
        tables: Figures that head the summary.
        set_aside: The training rows that the bound was not imposed on.
        solver: Work on the training rows that errors and fits at other bounds can reuse. It is
            never saved or pickled.
    """

    family: Family
    fairness: Fairness
    notes: tuple[Note, ...] = ()
    converged: bool = True
    needs_sensitive: bool
    settings: Mapping[str, Any] = field(default_factory=dict)
    tables: tuple[FigureTable, ...] = ()
    set_aside: SetAside = field(default_factory=SetAside)
    solver: Any = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "solver": None}

    @abstractmethod
    def link(self, block: Block) -> Array:
        """The linear predictor of a block's rows, (n, K), without the offset."""

    @abstractmethod
    def coefficients(self) -> Coefficients:
        """The model's own coefficients. A model with none raises ``UnavailableError``."""

    @abstractmethod
    def raw_coefficients(self) -> Coefficients:
        """The same model as coefficients on S and the original X, in the same places."""

    @abstractmethod
    def statistics(self, rows: Rows) -> Statistics:
        """The fit statistics on the training rows."""

    @property
    def centre(self) -> Array:
        """The training mean of each column of Z."""
        raise UnavailableError("This model does not keep the means of its columns.")

    def features(self, block: Block) -> Columns:
        """F, (n, D − 1), such that the error of ``link`` is [1, F] times that of D coefficients.

        Errors of predictions and of marginal effects follow from the covariance of those.
        """
        raise UnavailableError("This model's predictions have no standard errors.")

    def posterior(self) -> tuple[Predictor, Array] | None:
        """For a Gaussian process, what gives the variance of ``link``, and that of y's noise."""
        return None

    def decision_rule(self) -> tuple[float, int] | None:
        """The fit's own threshold, if any, and the position of the class that it selects.

        A row is selected if its probability of that class exceeds the threshold.
        """
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearFit(Fit):
    """A fit whose linear predictor is linear in [S, X].

    Attributes:
        linear: The linear predictor, with a slope of 0 on columns that it does not use.
        params: The coefficients to report.
    """

    linear: Linear
    params: Coefficients

    @property
    def centre(self) -> Array:
        return self.linear.centre

    def link(self, block: Block) -> Array:
        return self.linear(block)

    def features(self, block: Block) -> Columns:
        return replace(block.columns, origin=block.columns.origin - self.linear.centre)

    def coefficients(self) -> Coefficients:
        return self.params

    def raw_coefficients(self) -> Coefficients:
        values = self.linear.uncentred()[self.params.at]
        return Coefficients(self.params.at, np.where(np.isnan(self.params.values), np.nan, values))

    def change_to(self, other: Any) -> Array:
        """Another fit less this one, flattened: in ``params``, then in those of ``features``."""
        raw = other.linear.coefs - self.linear.coefs
        raw[0] += (self.centre - other.centre) @ other.linear.coefs[1:]
        return np.append(other.params.values - self.params.values, raw)

    def statistics(self, rows: Rows) -> Statistics:
        """As in R: sigma counts every coefficient, and AIC and BIC those that are not zero."""
        family, values = self.family, self.params.values
        free = family.n_free(values.shape[1])
        is_intercept, estimated = self.params.at == 0, ~np.isnan(values[:, 0])
        n_coefficients = free * int(estimated.sum())
        in_use = estimated & (is_intercept | values.any(axis=1))
        n_parameters = free * int(in_use.sum()) + family.n_nuisance
        df_resid = rows.layout.nobs - n_coefficients
        found = family.likelihood(rows, self.linear, df_resid)
        deviance, llf = found.deviance, found.llf
        return Statistics(
            deviance=deviance,
            llf=llf,
            aic=-2 * llf + 2 * n_parameters,
            bic=-2 * llf + float(np.log(family.sample_size(rows))) * n_parameters,
            sigma=float(np.sqrt(max(deviance, 0.0) / df_resid)) if df_resid > 0 else np.nan,
            df_model=n_coefficients - free * int(is_intercept.sum()),
            df_resid=df_resid,
            scale=found.scale,
            notes=found.notes,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Influence:
    """Estimating functions ψ, and the matrices that turn their mean into errors of the estimates.

    To first order, the error of the flattened coefficients is ``params`` @ (the weighted mean of
    ψ, less its expectation). ψ need not be centred, and must not be multiplied by the weights.
    Coefficients (P, K) are flattened row by row.

    Attributes:
        rows: The rows, in the order that ``terms`` needs.
        terms: Gives ψ for a block, (n, m): an array, or ``Psi`` if it holds any scores.
        params: (PK, m), for ``Fit.coefficients()``; ``None`` if there are none. A coefficient that
            is fixed or dropped has a row of zeros, and gets no standard error.
        raw: (DK, m), for the coefficients of ``Fit.features``. In a linear fit those are
            ``linear.coefs``, with ``linear.centre`` held fixed.
        n_parameters: The k of the small-sample factor n / (n − k).
        null: (qK, m), for the sensitive coefficients with the penalty held fixed, if they exist
            and the penalty was estimated.
        kink: Given the covariance of the mean of ψ, (m, m), describes the coefficients whose
            intervals are not Wald's.
        follow: (PK + DK, len(at)): how the coefficients, then the raw ones, move with each of
            those that ``kink`` describes, so that doubt about the kink reaches them too.
        prior: (m, k): further errors of the mean of ψ, of one sd each, that make a prior's share of
            the posterior variance.
        bias: (PK + DK, k): the same for a bias of the coefficients, then of the raw ones, that is
            too large to ignore. Errors are then root mean squared errors.
        pull: The variance of what the bound adds to each row's residual, in a family whose own
            residuals shrink with their mean.
        notes: What to know when reading the errors.
    """

    rows: Rows
    terms: PerRow
    params: Array | None
    raw: Array
    n_parameters: float
    null: Array | None = None
    kink: Callable[[Array], KinkRegions | None] | None = None
    follow: Array | None = None
    prior: Array | None = None
    bias: Array | None = None
    pull: float = 0.0
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Estimator(ABC):
    """A model's frozen, checked settings. Everything that refits a model goes through this.

    Attributes:
        r: The bound on unfairness, or ``None`` if a penalty or another limit is given instead.
        cov_type: How errors are found. ``None`` is the default, which allows for small samples.
    """

    #: The names of fields that stand in for ``r``, such as ``lambda_r``.
    instead_of_r: ClassVar[tuple[str, ...]] = ()
    #: Whether the unfairness moves smoothly with r.
    smooth: ClassVar[bool] = True
    #: How many bootstrap fits stand in for the sandwich, if not the usual number.
    replicates: ClassVar[int | None] = None
    #: For a fit that is biased: its bias, as a multiple of the mean shift of its replicates. The
    #: bootstrap then gives root mean squared errors and t intervals, as percentiles would miss.
    bias_per_shift: ClassVar[float] = 0.0

    r: float | None = None
    cov_type: str | None = None

    @property
    @abstractmethod
    def name(self) -> str:
        """The name of the public function that fits this model."""

    @property
    @abstractmethod
    def title(self) -> str:
        """The model's name in a heading."""

    @property
    @abstractmethod
    def response(self) -> Response:
        """What the response must be."""

    @property
    def description(self) -> str:
        """How the model is fitted, in a sentence or two for a reader who knows no statistics."""
        return ""

    def measures(self, fit: Fit) -> list[tuple[float, str]]:
        """The parts of a fit's unfairness: each one's weight, and what it is, as a noun phrase."""
        return [(1.0, f"the model's own measure, {fit.fairness.definition}")]

    @abstractmethod
    def fit(self, rows: Rows, start: Fit | None = None) -> Fit:
        """Fit the model. ``start``, a fit to similar rows, may save time but changes no result."""

    @abstractmethod
    def unfairness(self, fit: Fit, rows: Rows) -> Fairness:
        """The unfairness of a fit on other rows."""

    @property
    def allowed_share(self) -> float:
        """About how much of the variance of η the bound lets S explain."""
        return self.r or 0.0

    def excess(self, fit: Fit, fitted: Rows, rows: Rows) -> float:
        """The unfairness of a fit to ``fitted`` on some of those rows, or more, over its ``aim``.

        Rows can fool a measure of the coefficients, so the R² of η on S is held to the aim too.
        """
        level = max(self.allowed_share, sensitive_share(fitted, fit))
        own = self.unfairness(fit, rows).value / aim(max(self.r or 0.0, fit.fairness.value))
        return max(own, sensitive_share(rows, fit) / aim(level))

    def influence(self, fit: Fit, rows: Rows) -> Influence | None:
        """How each training row moves a fit. ``None``, for no derivative, means the bootstrap."""
        return None

    def unfairness_influence(self, fit: Fit, rows: Rows) -> UnfairnessInfluence | None:
        """How each row moves ``unfairness(fit, rows)``. With ``None`` the rows are resampled."""
        return None

    def cross_fitted(self, fit: Fit, rows: Rows) -> UnfairnessInfluence | None:
        """For a model that overfits its bound: the same, of out-of-fold predictions."""
        return None

    def as_fitted(self, fit: Fit, rows: Rows) -> tuple["Estimator", Fit, Rows]:
        """The bare model, its fit and its rows, given all the training rows of a fit."""
        return self, fit, rows

    def ordinary(self, fit: Fit, rows: Rows) -> Rows:
        """Any rows, less the wild ones that would distort a fit's unfairness there."""
        return rows

    def at_penalty_of(self, fit: Fit) -> "Estimator | None":
        """The settings that give this fit at a fixed penalty, if it has sensitive coefficients."""
        return None

    def unaware(self, free: Fit, rows: Rows) -> Fit:
        """The same kind of model on X alone, with no bound, given its fit ``free`` at r = 1."""
        return fit_predictors(free.family, rows) if free.needs_sensitive else free

    def arguments(self) -> dict[str, Any]:
        """The keywords with which the public function makes these settings again."""
        found = {part.name: getattr(self, part.name) for part in fields(self)}
        return {name: value for name, value in found.items() if value or name != "cov_type"}

    def to_data(self, fit: Fit) -> dict[str, Any]:
        """What a saved model must hold besides the fields of a ``LinearFit``."""
        return {}

    def from_data(self, common: dict[str, Any], own: Mapping[str, Any], layout: Layout) -> Fit:
        """A saved fit, from the fields that every fit has and from what ``to_data`` gave."""
        return LinearFit(**common)

    def disclosures(self, fit: Fit, n_rows: int) -> list[Note]:
        """Warnings that a saved fit tells of single training rows."""
        return []

    def rebound(self, fit: Fit, rows: Rows) -> Fit:
        """The fit at this bound, given one of the same settings to the same rows at another."""
        return self.fit(rows, fit)

    def settled(self, fit: Fit) -> Self:
        """These settings, with whatever was tuned for a fit held at the value that it got."""
        return self

    def check_table_arguments(self, given: Sequence[str]) -> None:
        """Refuse any of the named arguments, such as ``offset``, that mean nothing here."""
        return

    def at(self, r: float) -> Self:
        """The same settings with another bound."""
        return replace(self, r=r, **dict.fromkeys(self.instead_of_r))

    def path(self, rows: Rows, grid: Sequence[float]) -> Iterator[Fit | InfeasibleError]:
        """The fit at each r of a grid, in order, or the reason that there is none.

        The fits share their work through ``rebound``, and are quickest on a falling grid.
        """
        fit = None
        for r in grid:
            try:
                fit = self.at(r).fit(rows) if fit is None else self.at(r).rebound(fit, rows)
                yield fit
            except InfeasibleError as error:
                yield error


def _of_inner(name: str) -> Any:
    return property(attrgetter(f"inner.{name}"))


@dataclass(frozen=True, kw_only=True)
class Wrapper(Estimator):
    """Another model's settings, fitted in a way of its own. All else is that model's."""

    inner: Estimator

    name = _of_inner("name")
    title = _of_inner("title")
    response = _of_inner("response")
    description = _of_inner("description")
    measures = _of_inner("measures")
    unfairness = _of_inner("unfairness")
    allowed_share = _of_inner("allowed_share")
    unfairness_influence = _of_inner("unfairness_influence")
    as_fitted = _of_inner("as_fitted")
    ordinary = _of_inner("ordinary")
    at_penalty_of = _of_inner("at_penalty_of")
    unaware = _of_inner("unaware")
    to_data = _of_inner("to_data")
    from_data = _of_inner("from_data")
    disclosures = _of_inner("disclosures")
    check_table_arguments = _of_inner("check_table_arguments")

    def arguments(self) -> dict[str, Any]:
        return self.inner.arguments() | ({"cov_type": self.cov_type} if self.cov_type else {})

    def settled(self, fit: Fit) -> Self:
        return replace(self, inner=self.inner.settled(fit))

    def at(self, r: float) -> Self:
        return replace(self, r=r, inner=self.inner.at(r))


def aim(bound: float) -> float:
    """The most that a share may be among the ordinary rows, if it is bounded among all of them."""
    return 1.5 * bound + 0.005


def score_cov(rows: Rows, fit: Fit) -> Array:
    """The covariance of [S, η]. A linear fit's follows from the rows' moments, with no pass."""
    q, d = rows.layout.q, len(rows.layout.names)
    if isinstance(fit, LinearFit):
        found, slopes = moments(rows).take(np.arange(d)), fit.linear.coefs[1:]
    else:
        found = moments(rows, fit.link)
        slopes = np.eye(len(found.mean))[:, d:]
    coefs = np.hstack([np.eye(len(slopes), q), slopes])
    coefs[~varying(found.variance, found.mean)] = 0.0
    return coefs.T @ found.cov @ coefs


def sensitive_share(rows: Rows, fit: Fit) -> float:
    """The R² of η on [1, S], summed over the linear predictors."""
    cov, q = score_cov(rows, fit), rows.layout.q
    explained = np.sum(cov[:q, q:] * regression(cov[:q, :q], cov[:q, q:]))
    return float(share(explained, np.trace(cov[q:, q:])))


def fit_predictors(family: Family, rows: Rows, ridge: float = 0.0) -> LinearFit:
    """The family's usual model on X, with a ridge penalty on the standardised columns."""
    found = estimable_moments(rows, family)
    basis, _ = standardise(found, rows.layout, ridge=ridge > 0)
    linear = basis.linear(solve_finite(Space(rows, family, basis, found), ridge)[1].theta)
    return LinearFit(
        family=family,
        fairness=Fairness(np.nan, "none"),
        needs_sensitive=False,
        linear=linear,
        params=Coefficients(np.arange(len(linear.coefs)), linear.uncentred()),
    )
