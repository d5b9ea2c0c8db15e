"""Results as strict JSON."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import UnavailableError
from pyfairml.fitted.estimates import has_coefficients
from pyfairml.results import Results


def to_json(value: Any) -> str:
    """JSON has no NaN or infinity: the first becomes null, and the second ``"Infinity"``."""
    return json.dumps(_plain(value), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, pd.DataFrame):
        named = any(name is not None for name in value.index.names)
        value = (value.reset_index() if named else value).to_dict("records")
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value) if field.repr}
    if isinstance(value, Mapping | pd.Series):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if pd.isna(value):
        return None
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value if isinstance(value, str | int | float) else str(value)


def describe(results: Results) -> dict[str, Any]:
    """What the summary shows."""
    trained, estimates, interval = results._trained, results.tidy(), None
    with suppress(UnavailableError):
        interval = results.fairness.conf_int()
    is_linear = has_coefficients(trained)
    return {
        "model": trained.estimator.name,
        "family": trained.fit.family.name,
        "formula": trained.design.formula,
        "sensitive": list(trained.design.sensitive_terms),
        "classes": trained.design.classes or None,
        "r": trained.estimator.r,
        "nobs": results.nobs,
        "rows_dropped": trained.training.n_dropped,
        "converged": results.converged,
        "fairness": _plain(results.fairness) | {"conf_int": interval},
        "settings": trained.fit.details(),
        "statistics": trained.statistics,
        "goodness": trained.goodness,
        "cov_type": trained.uncertainty.method,
        "coefficients": estimates if is_linear else None,
        "marginal_effects": None if is_linear else estimates,
        "notes": list(results.summary().notes),
    }
