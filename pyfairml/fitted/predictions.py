"""Predictions for new rows or the training rows, labelled with their index."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError, UnavailableError, announce
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array
from pyfairml.design.sample import Sample, encode, map_samples
from pyfairml.design.source import is_partitioned
from pyfairml.fitted.model import FittedModel


def rows_to_predict(
    trained: FittedModel, data: Any, offset: Any = None, exposure: Any = None
) -> Sample:
    """Encode the rows to predict for, which are the training rows if there is no ``data``."""
    if data is None:
        if offset is not None or exposure is not None:
            raise InputError("offset and exposure belong to new rows: pass data with them.")
        return trained.require_sample("Prediction without data", "Pass the rows as data=.")
    sample = encode(
        trained.design,
        data,
        response=False,
        sensitive=trained.fit.needs_sensitive,
        offset=offset,
        exposure=exposure,
    )
    announce(sample.notes)
    return sample


def is_lazy(trained: FittedModel, data: Any) -> bool:
    """Whether the rows to predict for are partitioned, so that the result must be too."""
    if data is None:
        return trained.sample is not None and not trained.sample.rows.in_memory
    return is_partitioned(data)


def for_rows(
    trained: FittedModel,
    function: Callable[[FittedModel, Sample], Any],
    data: Any = None,
    offset: Any = None,
    exposure: Any = None,
) -> Any:
    """What a function makes of the rows to predict for; of partitions, as a lazy Dask table.

    The function then runs on the workers, where the model has only the figures already ``known``.
    """
    if not is_lazy(trained, data):
        return function(trained, rows_to_predict(trained, data, offset, exposure))
    model = replace(trained, sample=None, known=dict(trained.known))
    if data is None:
        data = rows_to_predict(trained, data, offset, exposure)

    def of_partition(sample: Sample) -> Any:
        announce(sample.notes)
        return function(model, sample)

    sensitive = trained.fit.needs_sensitive
    return map_samples(of_partition, trained.design, data, sensitive, offset, exposure)


def predictions(trained: FittedModel, type: str, *rows: Any) -> Any:
    """``predict`` for the rows that ``for_rows`` takes."""
    if type == "class" and is_lazy(trained, rows[0] if rows else None):
        # Partitions must agree on a type, whichever labels and gaps each one has.
        labels = pd.CategoricalDtype(pd.Index(trained.design.classes, tupleize_cols=False))
        return for_rows(trained, lambda t, s: predict(t, s, type).astype(labels), *rows)
    return for_rows(trained, lambda t, s: predict(t, s, type), *rows)


def residuals(trained: FittedModel) -> Any:
    """The deviance residuals of the training rows."""
    sample, fit = trained.require_sample("resid", "Use predict(data)."), trained.fit
    function = fit.family.residuals(sample.rows, fit.link)
    return for_rows(trained, lambda model, part: model.by_row(part, function))


def predict(trained: FittedModel, sample: Sample, type: str) -> Any:
    """Predictions of one type. New rows that are incomplete get NaN."""
    family, fill = trained.fit.family, sample is not trained.sample
    fit = trained.fit  # passes must not refer to the training rows
    check_choice("type", type, ("response", "link", "class"))
    if type == "link":
        return trained.by_row(sample, lambda block: block.with_offset(fit.link(block)), fill)
    if type == "response":
        return trained.by_row(
            sample, lambda block: family.inverse_link(block.with_offset(fit.link(block))), fill
        )
    if not trained.design.classes:
        raise UnavailableError(
            f"The response {trained.design.response_label!r} has no classes. "
            "Use type='response' or type='link'."
        )
    codes = trained.by_row(
        sample,
        lambda block: family.classify(block.with_offset(fit.link(block))).astype(float),
        fill,
    )
    return codes.map(dict(enumerate(trained.design.classes)))


def predict_survival(trained: FittedModel, sample: Sample, times: Any) -> pd.DataFrame:
    """exp(−H₀(t) exp(η)), with one row for each row of the sample and one column for each time."""
    baseline = trained.baseline
    at = baseline.times if times is None else _check_times(times)
    eta = predict(trained, sample, "link")
    require_memory(
        24.0 * len(eta) * len(at),
        f"Survival curves for {len(eta):,} rows at {len(at):,} times",
        "Pass fewer times, or fewer rows at once.",
    )
    survival = np.exp(-baseline.cumulative(at, eta.to_numpy()[:, None]))
    return pd.DataFrame(survival, eta.index, pd.Index(at, name="time"))


def baseline_hazard(trained: FittedModel) -> pd.DataFrame:
    """Breslow's estimate at each event time, for a row whose linear predictor is 0."""
    baseline = trained.baseline
    cumulative = baseline.cumulative(baseline.times, np.zeros(1))
    columns = {
        "hazard": np.diff(cumulative, prepend=0.0),
        "cumulative_hazard": cumulative,
        "survival": np.exp(-cumulative),
    }
    return pd.DataFrame(columns, pd.Index(baseline.times, name="time"))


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
