"""The figures that a model keeps when its training rows are gone."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pyfairml.core.errors import UnavailableError
from pyfairml.fitted.estimates import has_coefficients
from pyfairml.fitted.margins import marginal_effects
from pyfairml.fitted.model import FittedModel
from pyfairml.fitted.prediction_intervals import residual_squares

_FIGURES: dict[str, Callable[[FittedModel], Any]] = {
    "statistics": lambda model: model.statistics,
    "goodness": lambda model: model.goodness,
    "uncertainty": lambda model: model.uncertainty,
    "unfairness_error": FittedModel.unfairness_error,
    "baseline": lambda model: model.baseline,
    "residual_squares": residual_squares,
    # The summary of a model with no coefficients shows these in their place.
    "margins": lambda model: None if has_coefficients(model) else marginal_effects(model),
}


def lasting_figures(model: FittedModel) -> dict[str, Any]:
    """All that the model has. Each is computed now, so none depends on what was called before."""
    found = {}
    for name, compute in _FIGURES.items():
        with suppress(UnavailableError):
            found[name] = compute(model)
    return found
