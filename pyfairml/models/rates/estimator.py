"""``rate_logit``: a logistic model whose hard decisions meet a bound on the training rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pyfairml.core.errors import InputError, UnavailableError, listing, suggestion
from pyfairml.design.variable import match_levels
from pyfairml.fairness.influence import UnfairnessInfluence
from pyfairml.fairness.value import Fairness
from pyfairml.inference.estimator import Estimator, Fit, Influence
from pyfairml.models.rates.cells import DEFINITIONS, Cells
from pyfairml.models.rates.influence import cross_fitted_gap, gap_influence, unbounded_influence
from pyfairml.models.rates.solver import RateFit, Solver
from pyfairml.responses import Binary, Response
from pyfairml.rows.block import Layout
from pyfairml.rows.rows import Rows


@dataclass(frozen=True, kw_only=True)
class RateLogit(Estimator):
    """The settings of ``rate_logit``."""

    name, title = "rate_logit", "Logistic Regression with Bounded Decision Rates"
    response = Binary()
    description = (
        "The model is a logistic regression with a fixed threshold of decision. Its coefficients "
        "were moved from the ordinary ones, at the least cost in accuracy that the search could "
        "find, until the decisions on the training rows met the bound."
    )
    smooth = False
    # Meeting the bound in noisy rates biases the fit. Replicates show a quarter to a third of that.
    replicates, bias_per_shift = 50, 4.0

    r: float
    definition: str
    threshold: float | None
    rate: float | None
    positive: Any
    aware: bool
    lambda_: float

    def measures(self, fit: Fit) -> list[tuple[float, str]]:
        return [(1.0, DEFINITIONS[self.definition].measure)]

    def fit(self, rows: Rows, start: Fit | None = None) -> RateFit:
        """``start`` is not used: the problem has local minima, so it would change the result."""
        return self._solver(rows).within(self.r)

    def rebound(self, fit: Fit, rows: Rows) -> Fit:
        return self._solver(rows, fit).within(self.r)

    def unfairness(self, fit: Fit, rows: Rows) -> Fairness:
        assert isinstance(fit, RateFit)
        cells = self._cells(rows)
        rates, labels = cells.rates(rows, fit.decisions), cells.labels
        gaps = dict(zip(cells.comparisons, cells.gaps(rates).tolist(), strict=True))
        below = cells.definition.denominator(rates)
        ratios = {
            f"{labels[g]} | {labels[k]}": (rates[g] - rates[k], below[g]) for g, k in cells.pairs()
        }
        return replace(fit.fairness, value=max(gaps.values()), components=gaps, ratios=(ratios,))

    def influence(self, fit: Fit, rows: Rows) -> Influence | None:
        return None if fit.fairness.active else unbounded_influence(self._solver(rows, fit))

    def unfairness_influence(self, fit: Fit, rows: Rows) -> UnfairnessInfluence:
        assert isinstance(fit, RateFit)
        return gap_influence(rows, self._cells(rows), fit.decisions)

    def cross_fitted(self, fit: Fit, rows: Rows) -> UnfairnessInfluence | None:
        assert isinstance(fit, RateFit)
        if not fit.fairness.active:
            return None
        solver = self._solver(rows, fit)
        try:
            return cross_fitted_gap(solver, fit, lambda part: self._solver(part).closest(self.r))
        except InputError as error:
            raise UnavailableError(
                "This unfairness has no interval, since the model cannot be fitted to four fifths "
                f"of the rows. On those: {error}"
            ) from error

    def to_data(self, fit: Fit) -> dict[str, Any]:
        assert isinstance(fit, RateFit)
        return {"threshold": fit.threshold, "selected": fit.selected}

    def from_data(self, common: dict[str, Any], own: Mapping[str, Any], layout: Layout) -> Fit:
        return RateFit(**common, threshold=own["threshold"], selected=own["selected"])

    def _cells(self, rows: Rows) -> Cells:
        return Cells.of(rows, DEFINITIONS[self.definition], self._selected(rows.layout.response))

    def _solver(self, rows: Rows, fit: Fit | None = None) -> Solver:
        """A new solver, or that of a fit to these same rows if the fit still holds it."""
        if fit and isinstance(fit.solver, Solver) and fit.solver.rows is rows:
            return fit.solver
        threshold = self.threshold or 0.5
        return Solver(rows, self._cells(rows), threshold, self.rate, self.aware, self.lambda_)

    def _selected(self, response: Response) -> int:
        """The position of the class that counts as selected."""
        classes = response.classes
        if self.positive is not None:
            (at,) = match_levels([self.positive], classes)
            if at < 0:
                raise InputError(
                    f"positive={self.positive!r} is not a class of {response.label!r}."
                    f"{suggestion(self.positive, classes)} Choose from {listing(classes)}."
                )
            return int(at)
        is_symmetric = DEFINITIONS[self.definition].is_symmetric and self.threshold in (None, 0.5)
        if self.rate or not is_symmetric:
            raise InputError(
                f"The result depends on which class of {response.label!r} counts as selected, as "
                "an approved loan or a hired applicant does. Say which: "
                f"positive={classes[0]!r} or positive={classes[1]!r}."
            )
        return 1
