"""Predictions for new rows or the training rows, labelled with their index."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, UnavailableError, announce
from pyfairml.core.types import Array
from pyfairml.design.sample import Sample, encode, map_samples
from pyfairml.design.table import is_partitioned
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.estimator import Fit
from pyfairml.rows.block import Block


def rows_to_predict(
    model: FittedModel, data: Any, offset: Any = None, exposure: Any = None, strata: bool = False
) -> Sample:
    """Encode the rows to predict for, which are the training rows if there is no ``data``."""
    if data is None:
        if offset is not None or exposure is not None:
            raise InputError("offset and exposure belong to new rows: pass data with them.")
        return model.require_sample("Prediction without data", "Pass the rows as data=.")
    sample = encode(
        model.design,
        data,
        response=False,
        sensitive=model.fit.needs_sensitive,
        strata=strata,
        offset=offset,
        exposure=exposure,
    )
    announce(sample.notes)
    return sample


def is_lazy(model: FittedModel, data: Any) -> bool:
    """Whether the rows to predict for are partitioned, so that the result must be too."""
    if data is None:
        return model.sample is not None and not model.sample.rows.in_memory
    return is_partitioned(data)


def for_rows(
    model: FittedModel,
    function: Callable[[FittedModel, Sample], Any],
    data: Any = None,
    offset: Any = None,
    exposure: Any = None,
    strata: bool = False,
) -> Any:
    """What a function makes of the rows to predict for; of partitions, as a lazy Dask table.

    The function then runs on the workers, where the model has only its present ``figures``.
    """
    if not is_lazy(model, data):
        return function(model, rows_to_predict(model, data, offset, exposure, strata))
    bare = replace(model, sample=None, figures=dict(model.figures))
    if data is None:
        data = rows_to_predict(model, data, offset, exposure)

    def of_partition(sample: Sample) -> Any:
        announce(sample.notes)
        return function(bare, sample)

    sensitive = model.fit.needs_sensitive
    return map_samples(of_partition, model.design, data, sensitive, offset, exposure, strata=strata)


def predictions(model: FittedModel, type: str, *rows: Any) -> Any:
    """``predict`` for the rows that ``for_rows`` takes."""
    if type == "class" and is_lazy(model, rows[0] if rows else None):
        # Partitions must agree on a type, whichever labels and gaps each one has.
        labels = pd.CategoricalDtype(pd.Index(model.design.response.classes, tupleize_cols=False))
        return for_rows(model, lambda t, s: predict(t, s, type).astype(labels), *rows)
    return for_rows(model, lambda t, s: predict(t, s, type), *rows)


def residuals(model: FittedModel) -> Any:
    """The deviance residuals of the training rows."""
    sample, fit = model.require_sample("resid", "Use predict(data)."), model.fit
    function = fit.family.residuals(sample.rows, fit.link)
    if getattr(model.design.response, "grouped", False):
        return for_rows(model, lambda bare, part: _of_groups(part, function, fit))
    return for_rows(model, lambda bare, part: bare.by_row(part, function))


def _of_groups(sample: Sample, residual: Callable[[Block], Array], fit: Fit) -> pd.Series:
    """The deviance residual of each row of counts, from those of its outcomes written out."""

    def of_block(block: Block) -> Array:
        mean = fit.family.inverse_link(block.with_offset(fit.link(block)))
        return np.column_stack([block.weights, residual(block), block.y - mean])

    rows, group = sample.rows, pd.factorize(sample.input_positions)[0]
    counts, own, error = (rows.collect(of_block) if len(group) else np.zeros((0, 3))).T
    shares = counts / np.bincount(group, counts)[group]
    squares = np.bincount(group, counts * (own**2 + 2 * np.log(shares)))
    signed = np.sign(np.bincount(group, counts * error)) * np.sqrt(np.maximum(squares, 0.0))
    return sample.label(signed[group])


def predict(model: FittedModel, sample: Sample, type: str) -> Any:
    """Predictions of one type. New rows that are incomplete get NaN."""
    family, fill = model.fit.family, sample is not model.sample
    fit = model.fit  # passes must not refer to the training rows
    if type == "link":
        return model.by_row(sample, lambda block: block.with_offset(fit.link(block)), fill)
    if type == "response":
        return model.by_row(
            sample, lambda block: family.inverse_link(block.with_offset(fit.link(block))), fill
        )
    if not model.design.response.classes:
        raise UnavailableError(
            f"The response {model.design.response.label!r} has no classes. "
            "Use type='response' or type='link'."
        )

    def classify(block: Block) -> Array:
        eta = block.with_offset(fit.link(block))
        if (rule := fit.decision_rule()) is None:
            return family.classify(eta).astype(float)
        threshold, positive = rule
        event = family.inverse_link(eta)[:, 0]
        return np.where((event if positive else 1 - event) > threshold, positive, 1.0 - positive)

    codes = model.by_row(sample, classify, fill)
    return codes.map(dict(enumerate(model.design.response.classes)))
