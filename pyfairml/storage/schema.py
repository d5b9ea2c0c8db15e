"""Format 2: what each place in a saved model's document holds.

Every file that was ever released must keep loading. To add, rename or remove a key here or in a
model's ``to_data``, or to change what one means:

1. Raise ``VERSION``, and have ``model._latest`` upgrade the last version's document.
2. Run ``python -m tests.storage.write_saved VERSION``, and commit the folder that it adds.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pyfairml.core.errors import UnavailableError
from pyfairml.core.figures import FigureTable
from pyfairml.core.records import NOTES, Each, Record
from pyfairml.design.design import Design
from pyfairml.fairness.set_aside import SetAside
from pyfairml.fairness.value import Fairness
from pyfairml.families import family_from_data
from pyfairml.families.base import Baseline
from pyfairml.fitted.estimates import has_coefficients
from pyfairml.fitted.margins import Margins, marginal_effects
from pyfairml.fitted.model import FittedModel, Training
from pyfairml.fitted.prediction_intervals import residual_squares
from pyfairml.inference.estimator import Coefficients, Estimator, LinearFit, Statistics
from pyfairml.inference.uncertainty import UNCERTAINTY
from pyfairml.inference.unfairness import UNFAIRNESS_ERROR
from pyfairml.rows.block import Linear

FORMAT = "pyfairml-model"
VERSION = 2

Document = dict[str, Any]
#: Makes a model's settings from the name of its public function and that function's keywords.
MakeEstimator = Callable[[str, Mapping[str, Any]], Estimator]

_COUNTS = Record(dict, "n_rows nobs repeats frequency has_offset has_groups")
_TRAINING = Record(dict, "n_dropped missing_counts", notes=NOTES)
_FIT = Record(
    dict,
    "converged needs_sensitive settings",
    set_aside=Record(SetAside, "counts"),
    tables=Each(Record(FigureTable, "heading rows columns values")),
    fairness=Record(Fairness, "value definition components bound active", notes=NOTES),
    notes=NOTES,
)
_LINEAR_FIT = Record(
    dict, linear=Record(Linear, "centre coefs"), params=Record(Coefficients, "at values")
)
#: The figures that take a pass over the training rows. ``None`` is one that the model lacks.
_FIGURES = Record(
    dict,
    "goodness residual_squares",
    statistics=Record(
        Statistics, "deviance llf aic bic sigma df_model df_resid scale", notes=NOTES
    ),
    uncertainty=UNCERTAINTY,
    unfairness_error=UNFAIRNESS_ERROR,
    baseline=Record(Baseline, "times hazard level strata ends"),
    margins=Record(Margins, "terms roles n_outputs label", uncertainty=UNCERTAINTY, notes=NOTES),
)
_COMPUTE: dict[str, Callable[[FittedModel], Any]] = {
    "statistics": lambda model: model.statistics,
    "goodness": lambda model: model.goodness,
    "uncertainty": lambda model: model.uncertainty,
    "unfairness_error": FittedModel.unfairness_error,
    "baseline": lambda model: model.baseline,
    "residual_squares": residual_squares,
    # The summary of a model with no coefficients shows these in their place.
    "margins": lambda model: None if has_coefficients(model) else marginal_effects(model),
}


def to_document(model: FittedModel) -> Document:
    """All but the design, as data that may hold arrays and functions."""
    estimator, fit, figures = model.estimator, model.fit, {}
    # Every figure is computed now, so the file does not depend on what was called before.
    for name, compute in _COMPUTE.items():
        with suppress(UnavailableError):
            figures[name] = compute(model)
    return {
        "model": {
            "name": estimator.name,
            "arguments": estimator.arguments(),
            "choice": model.choice,
        },
        "training": _TRAINING.write(model.training) | _COUNTS.write(model.layout),
        "fit": {
            "family": fit.family.to_data(),
            **_FIT.write(fit),
            "linear_predictor": _LINEAR_FIT.write(fit if isinstance(fit, LinearFit) else None),
            "own": estimator.to_data(fit),
        },
        "figures": _FIGURES.write(figures),
    }


def from_document(document: Document, design: Design, make: MakeEstimator) -> FittedModel:
    """The model that ``to_document`` was given, without its rows."""
    estimator = make(document["model"]["name"], document["model"]["arguments"])
    layout, data = design.layout(**_COUNTS.read(document["training"])), document["fit"]
    common = {"family": family_from_data(data["family"]), **_FIT.read(data)}
    common |= _LINEAR_FIT.read(data["linear_predictor"]) or {}
    fit = estimator.from_data(common, data["own"], layout)
    training = Training(layout, **_TRAINING.read(document["training"]))
    figures = {k: v for k, v in _FIGURES.read(document["figures"]).items() if v is not None}
    return FittedModel(
        estimator, design, fit, training, figures=figures, choice=document["model"]["choice"]
    )
