"""What a report measures beyond the audit: what the bound changed, and what it costs along r."""

from contextlib import suppress

import numpy as np
import pandas as pd

from pyfairml.core.errors import ConvergenceError, InfeasibleError
from pyfairml.evaluation.comparators import UNCONSTRAINED, ModelAudit, comparators, refitter
from pyfairml.evaluation.groups import FEWEST_SHOWN
from pyfairml.evaluation.losses import figures, measure_fits
from pyfairml.fitted.estimates import coefficient_frame
from pyfairml.fitted.model import INTERCEPT, FittedModel
from pyfairml.inference.estimator import Fit
from pyfairml.rows.moments import moments

#: Where a curve along r is measured, as shares of the unfairness with no bound.
_SHARES = (0.0, 0.1, 0.3, 0.6)
_MOST_MOVED = 6


def rare_columns(model: FittedModel) -> set[str]:
    """The names of the figures that describe a level with too few rows to be shown.

    If that level is a baseline, the intercept and all of its term's coefficients tell of it.
    """
    layout, found = model.layout, set[str]()
    if model.sample is None or layout.frequency:
        total, *counts = np.append(1.0, model.fit.centre) * layout.nobs
    else:
        zero = np.zeros(len(layout.names))
        total, *counts = model.sample.rows.sum(lambda b: b.columns.sums(np.ones((len(b), 1)), zero))
    for term in (term for term in model.design.terms if term.levels):
        codings = (coding for part in term.products for coding in part.codings)
        if all(c.indicators or term.factor_levels[c.factor] == (0, 1) for c in codings):
            own = np.ravel(counts[term.at])
            found.update(np.array(term.names)[own < FEWEST_SHOWN - 0.5].tolist())
            if term.baseline is not None and total - own.sum() < FEWEST_SHOWN - 0.5:
                found |= {INTERCEPT, *term.names, f"{term.label}[{term.levels[term.baseline]}]"}
    return found


def moved_coefficients(model: FittedModel, free: Fit, without: set[str]) -> pd.DataFrame:
    """The predictors' coefficients that the bound moved most, and those that it most reversed.

    A move counts by how far it shifts a score: between the two values of an indicator, or over two
    standard deviations of another column. ``estimate`` is the model's, and ``free`` has no bound.
    """
    own, layout = model.fit.coefficients(), model.layout
    spread = 2 * np.sqrt(moments(model.require_sample("This").rows).variance[: len(layout.names)])
    for term in (term for term in model.design.terms if term.levels and not term.values):
        spread[term.at] = 1.0
    table = coefficient_frame(model, None).assign(free=free.coefficients().values.T.ravel())
    spread = np.tile(np.append(0.0, spread)[own.at], own.values.shape[1])
    table["move"] = (table["estimate"] - table["free"]).abs() * spread
    table["reversed"] = table["estimate"] * table["free"] < 0
    table = table[(table["move"] > 1e-9 * table["move"].max()) & ~table["term"].isin(without)]
    table = table.sort_values("move", ascending=False, kind="stable")
    is_reversed = table["reversed"] & (table["reversed"].cumsum() <= _MOST_MOVED)
    return table[(np.arange(len(table)) < _MOST_MOVED) | is_reversed]


def along_r(audited: ModelAudit) -> pd.DataFrame:
    """The model, the one with no bound and some between, measured on the audited rows.

    The rows are in rising order of ``unfairness`` on the training rows. ``r`` is NaN for a model
    that was given a penalty. A bound that cannot be met, by the same definition, has no row.
    """
    model, estimator = audited.model, refitter(audited.model)
    rows, last = model.require_sample("This").rows, comparators(model)[0][UNCONSTRAINED]
    own, fits = model.estimator.r, {last: 1.0}
    grid = {float(f"{share * min(last.fairness.value, 1):.1g}") for share in _SHARES}
    for r in sorted(grid - {own}, reverse=True):
        with suppress(InfeasibleError, ConvergenceError):
            last = estimator.at(r).rebound(last, rows)
            if last.fairness.definition == model.fit.fairness.definition:
                fits[last] = r
    fits[model.fit] = np.nan if own is None else own
    sums, _ = measure_fits(model, list(fits), audited.sample, audited.data, audited.options)
    table = pd.DataFrame(
        {"r": r, "unfairness": fit.fairness.value, "own": fit is model.fit}
        | figures(model.design.response, found, audited.options.min_size)
        for (fit, r), found in zip(fits.items(), sums, strict=True)
    )
    return table.sort_values(["unfairness", "r"], ignore_index=True)
