"""What a Cox model says of time: survival curves, and whether its hazards are proportional."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from pyfairml.core.arguments import check_choice, check_level
from pyfairml.core.errors import InputError, UnavailableError
from pyfairml.core.linalg import independent, regression
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array, Indices
from pyfairml.design.sample import Sample
from pyfairml.families.base import Expansion
from pyfairml.families.cox import Cox
from pyfairml.families.risk_sets import RiskSets, accumulate, runs
from pyfairml.fitted.model import FittedModel
from pyfairml.fitted.predictions import for_rows
from pyfairml.inference.estimator import LinearFit
from pyfairml.responses import Survival
from pyfairml.rows.block import Block, Linear, constant
from pyfairml.rows.rows import PerRow, Rows

OVERALL = "Overall"


def cox_parts(model: FittedModel) -> tuple[Cox, Linear, Survival]:
    """A Cox model's family, linear predictor and response. Any other model is refused."""
    fit, response = model.fit, model.design.response
    if not isinstance(fit.family, Cox):
        raise UnavailableError(
            f"A {fit.family.name} model has no survival curve or hazard. Use predict, or fit "
            "'Surv(time, status) ~ ...' with fgrrm and family='cox'."
        )
    assert isinstance(fit, LinearFit) and isinstance(response, Survival)
    return fit.family, fit.linear, response


def baseline_hazard(model: FittedModel) -> pd.DataFrame:
    """The estimate at each event time of each stratum, for a row whose linear predictor is 0."""
    labels, baseline = cox_parts(model)[2].strata, model.baseline
    cumulative = baseline.cumulative(baseline.times, np.zeros(1), baseline.strata)
    columns = {
        "hazard": _jumps(cumulative, baseline.strata),
        "cumulative_hazard": cumulative,
        "survival": np.exp(-cumulative),
    }
    index = pd.Index(baseline.times, name="time")
    if labels:
        strata = pd.Index(labels, name="stratum")[baseline.strata]
        index = pd.MultiIndex.from_arrays([strata, index])
    return pd.DataFrame(columns, index)


def _jumps(cumulative: Array, strata: Indices) -> Array:
    return np.where(np.diff(strata, prepend=-1), cumulative, np.diff(cumulative, prepend=0.0))


def predict_survival(
    model: FittedModel, data: Any, times: Any, offset: Any, alpha: float | None
) -> Any:
    """exp(−H₀(t) exp(η)) for each row and time; with ``alpha``, and its limits too."""
    response, baseline = cox_parts(model)[2], model.baseline
    at = np.unique(baseline.times) if times is None else _check_times(times)
    columns, errors, z = pd.Index(at, name="time"), None, 0.0
    if alpha is not None:
        z, errors = ndtri(1 - check_level("alpha", alpha) / 2), _hazard_errors(model, at)
        columns = pd.MultiIndex.from_product([["estimate", "conf_low", "conf_high"], columns])

    def of_sample(bare: FittedModel, sample: Sample) -> pd.DataFrame:
        def of_block(block: Block) -> Array:
            stratum, eta = response.stratum(block.y), bare.eta(block)
            stratum = np.zeros(len(block), np.intp) if stratum is None else stratum
            hazard = baseline.cumulative(at, eta, stratum[:, None])
            if errors is None:
                return np.exp(-hazard)
            with np.errstate(over="ignore", invalid="ignore"):
                reach = z * errors(block, stratum) * np.exp(eta - baseline.level)
                return np.exp(-np.hstack([hazard, hazard + reach, np.maximum(hazard - reach, 0)]))

        n_rows = sample.rows.layout.n_rows
        what = f"Survival curves for {n_rows:,} rows at {len(at):,} times"
        require_memory(24.0 * n_rows * len(columns), what, "Pass fewer times, or fewer rows.")
        values = sample.rows.collect(of_block) if n_rows else np.zeros((0, len(columns)))
        return sample.label(values, columns=columns, fill=sample is not bare.sample)

    return for_rows(model, of_sample, data, offset, strata=True)


def _check_times(times: Any) -> Array:
    try:
        at = np.array(times, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        at = np.array([np.nan])
    if at.ndim != 1 or not (at >= 0).all():
        raise InputError(
            f"times must be a number or a list of numbers of 0 or more, not {times!r}. "
            "Give them in the units of the response's time column."
        )
    return at


def _hazard_errors(model: FittedModel, times: Array) -> Callable[[Block, Indices], Array]:
    """What gives the standard error of each row's cumulative hazard, per unit of its risk.

    As in R's survfit, its square is ∫ dΛ / S + qᵀVq, where S is the risk set's total risk, V the
    covariance of the coefficients, and q = ∫ (Z − Z̄) dΛ. The means Z̄ of successive risk sets would
    give back single rows, so a saved model cannot hold them.
    """
    (family, linear, _), cov = cox_parts(model), model.uncertainty.raw_cov
    rows = model.usable(model.require_sample("An interval for survival").rows)

    def further(sets: RiskSets) -> Array:
        return np.column_stack([sets.at_risk**-2, sets.rates()])

    baseline, steps = family.hazards(rows, linear, further, linear.centre)
    totals = np.vstack([accumulate(steps, runs(baseline.strata)), np.zeros(steps.shape[1])])
    totals = totals[baseline.steps(times, np.arange(len(baseline.ends))[:, None])]

    def of_block(block: Block, stratum: Indices) -> Array:
        features = np.column_stack([np.ones(len(block)), block.columns.array(centre=linear.centre)])
        pulled, variance = features @ cov, np.empty((len(block), len(times)))
        for code in np.unique(stratum):
            own, integral, members = totals[code, :, 0], totals[code, :, 1:], stratum == code
            hazard, spread = integral[:, 0], (pulled[members] * features[members]).sum(axis=1)
            own = own + (integral @ cov * integral).sum(axis=1)
            mixed = hazard * (pulled[members] @ integral.T)
            variance[members] = own + np.outer(spread, hazard**2) - 2 * mixed
        return np.sqrt(np.maximum(variance, 0.0))

    return of_block


def observed_survival(response: Survival, block: Block) -> tuple[Array, Array]:
    """Times, and the Kaplan–Meier curve of some rows."""
    from lifelines import KaplanMeierFitter
    from lifelines.exceptions import StatisticalWarning

    y, start = block.y, response.start(block.y)
    # lifelines has a row at risk at its start; here it is so only after it.
    entry = None if start is None else np.nextafter(start, np.inf)
    weights = response.case_weights(y, block.weights)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", StatisticalWarning)  # of its variance under weights
        fitted = KaplanMeierFitter().fit(
            response.time(y), response.event(y), entry=entry, weights=weights
        )
    return fitted.timeline, fitted.survival_function_.to_numpy()[:, 0]


def expected_survival(model: FittedModel, block: Block) -> tuple[Array, Array]:
    """Times, and the Kaplan–Meier curve that the model expects of some rows.

    Its hazard at each time is the mean of the model's for the rows then at risk, so it allows for
    strata, entry and covariates that change just as their own curve does.
    """
    response, baseline = cox_parts(model)[2], model.baseline
    weights = response.case_weights(block.y, block.weights)
    stop, start = response.time(block.y), response.start(block.y)
    stratum = response.stratum(block.y)
    start = np.full(len(block), -1.0) if start is None else start

    def at_risk(values: Array, strata: Any, keys: Any) -> Array:
        moments = np.concatenate([strata + 1j * start, strata + 1j * stop])
        order = np.argsort(moments)
        totals = np.append(0.0, np.cumsum(np.append(values, -values)[order]))
        return totals[np.searchsorted(moments[order], keys)]

    risk = weights * np.exp(model.eta(block)[:, 0] - baseline.level)
    jumps = _jumps(baseline.hazard, baseline.strata)
    jumps *= at_risk(risk, 0 if stratum is None else stratum, baseline.strata + 1j * baseline.times)
    times, which = np.unique(baseline.times, return_inverse=True)
    present = at_risk(weights, 0, 1j * times)
    seen = present > weights.min() / 2
    return times[seen], np.exp(-np.cumsum(np.bincount(which, jumps)[seen] / present[seen]))


@dataclass(frozen=True, eq=False)
class TimeTrend:
    """The ordinary Cox fit of a model's terms, against which a trend in time is measured.

    The bound is left out because a coefficient that is held back would itself look like a trend:
    its score would grow wherever the events are.

    Attributes:
        linear: The fit to the sorted ``rows``, with no bound and no penalty.
        at: The positions in [1, Z] of the columns that it estimates.
        information: Their Hessian.
        clock: The function g of time, from 0 to 1, at each of the event ``times``.
    """

    model: FittedModel
    rows: Rows
    linear: Linear
    at: Indices
    information: Array
    times: Array
    clock: Array

    @classmethod
    def of(cls, model: FittedModel, transform: str) -> "TimeTrend":
        """Refit a model, from its own coefficients."""
        check_choice("transform", transform, ("km", "identity", "log"))
        family, linear, response = cox_parts(model)
        rows = model.usable(model.require_sample("This diagnostic").rows)
        times, clock = _clock(rows, response, transform)
        rows, params = family.arrange(rows), model.fit.coefficients()
        found, step = family.expand(rows, linear, True), np.zeros_like(linear.coefs)
        hessian, at = _hessian(found), params.at[~np.isnan(params.values[:, 0])]
        at = at[np.diag(hessian)[at] > 0]
        at = at[independent(hessian[np.ix_(at, at)])]
        for _ in range(50):
            information = _hessian(found, at)
            step[at] = step[at] / 2 if step.any() else -regression(information, found.gradient[at])
            if -np.sum(step * found.gradient) < 1e-15:
                break
            trial = family.expand(rows, moved := Linear(linear.centre, linear.coefs + step), True)
            if trial.deviance <= found.deviance * (1 + 1e-12):
                linear, found, step = moved, trial, 0 * step
        return cls(model, rows, linear, at, information, times, clock)

    @property
    def names(self) -> list[str]:
        """The name of each column in ``at``."""
        return [self.model.layout.names[position - 1] for position in self.at]

    @property
    def terms(self) -> dict[str, Indices]:
        """For each term that has any, the positions of its columns in ``at``."""
        design = self.model.design
        terms = {**design.sensitive_terms, **design.predictor_terms}
        found = {label: np.flatnonzero(np.isin(self.names, terms[label])) for label in terms}
        return {label: columns for label, columns in found.items() if len(columns)}

    def columns_of(self, terms: Any) -> Indices:
        """The positions in ``at`` of the columns of a term or a list of them; by default, all."""
        known = self.terms
        chosen = known if terms is None else np.atleast_1d(terms).tolist()
        return np.concatenate([known[check_choice("terms", term, known)] for term in chosen])

    def tests(self) -> pd.DataFrame:
        """Grambsch and Therneau's score tests that a coefficient β + θ g(t) has θ = 0."""
        family, at, times, clock = cox_parts(self.model)[0], self.at, self.times, self.clock

        weights = (partial(np.interp, xp=times, fp=values) for values in (clock, clock**2))
        first, second = (family.expand(self.rows, self.linear, True, each) for each in weights)
        mixed, own = _hessian(first, at), _hessian(second, at)
        cov, score = own - mixed @ regression(self.information, mixed), first.gradient[at]
        found = {}
        for label, columns in {**self.terms, OVERALL: np.arange(len(at))}.items():
            part = columns[(np.diag(cov) > 1e-9 * np.diag(own))[columns]]
            part = part[independent(cov[np.ix_(part, part)])]
            value = float(np.sum(score[part] * regression(cov[np.ix_(part, part)], score[part])))
            value = value if len(part) else np.nan
            found[label] = value, chdtrc(len(part), value), len(part)
        return pd.DataFrame.from_dict(found, "index", columns=["statistic", "pvalue", "df"])

    def residuals(self) -> tuple[Array, Array, Array]:
        """Each event's time and weight, and its scaled Schoenfeld residuals, whose mean is β(t)."""
        (family, _, response), centre, at = cox_parts(self.model), self.linear.centre, self.at

        def of_block(block: Block, sets: RiskSets) -> Array:
            means = sets.slots.by_row(sets.slots.average(sets.means))[:, at]
            gaps = block.columns.array(at - 1, centre[at - 1]) - means
            weights = response.case_weights(block.y, block.weights)
            values = np.column_stack([response.time(block.y), weights, gaps])
            return values[response.event(block.y) > 0]

        found = PerRow.join(of_block, family.risk_sets(self.rows, self.linear, centre)[1])
        values = self.rows.collect(found.function, *found.carried)
        scaled = values[:, 1].sum() * regression(self.information, values[:, 2:].T).T
        return values[:, 0], values[:, 1], scaled + self.linear.coefs[at, 0]


def _hessian(found: Expansion, at: Any = slice(None)) -> Array:
    return np.asarray(found.hessian)[at, 0][:, at, 0]


def _clock(rows: Rows, response: Survival, transform: str) -> tuple[Array, Array]:
    """The event times, and g at each. As in R, "km" is 1 − the pooled Kaplan–Meier curve before."""
    frequency, width = rows.layout.frequency, 2 + response.has_start

    def pooled(block: Block) -> Block:
        weights = response.case_weights(block.y, block.weights) if frequency else block.weights**0
        return replace(block, y=block.y[:, :width], weights=weights, offset=None)

    layout = replace(rows.layout, response=replace(response, strata=(), has_persons=False))
    baseline = Cox().baseline(rows.map(pooled, layout), constant(np.zeros(1)))
    times = clock = baseline.times
    if len(times) < 2 or (transform == "log" and times[0] <= 0):
        need = "positive event times" if len(times) > 1 else "events at two times or more"
        raise InputError(f"A trend in {transform!r} time needs {need}.")
    if transform == "km":
        clock = 1 - np.append(1.0, np.cumprod(1 - np.diff(baseline.hazard, prepend=0.0))[:-1])
    clock = np.log(clock) if transform == "log" else clock
    return times, (clock - clock[0]) / (clock[-1] - clock[0])
