"""What every fitting function does: check the call, encode the table, fit, and warn once."""

import inspect
import sys
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import wraps
from typing import Any, ParamSpec

from pyfairml.core.arguments import check_bound, check_choice
from pyfairml.core.errors import InputError, announce, suggestion
from pyfairml.design.request import Request
from pyfairml.design.sample import Sample, prepare
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.confidence import Confident
from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.inference.meat import check_clusters, check_cov_type
from pyfairml.models.safeguards.codes import check_codes
from pyfairml.results import Results

P = ParamSpec("P")

_R_SPELLINGS = {
    "unfairness": "r",
    "lambda": "lambda_",
    "lr": "lambda_r",
    "max.abs.cov": "max_abs_cov",
}
_OF_THE_TABLE = {field.name for field in fields(Request)} - {"formula", "response"}


@dataclass(frozen=True)
class Plan:
    """A checked call of a fitting function, which any table or subset can then be put through."""

    estimator: Estimator
    request: Request

    def prepare(self, data: Any) -> Sample:
        """Encode a table, looking up other names in the scope of the user's call."""
        sample = prepare(self.request, data, caller_scope())
        check_clusters(self.estimator.cov_type, sample.rows.layout.has_groups)
        return sample

    def results(self, estimator: Estimator, sample: Sample, fit: Fit) -> Results:
        """Wrap a fit of this plan's estimator, or of that at another r."""
        return Results(FittedModel.of(estimator, sample, fit))


@dataclass(frozen=True)
class _Model:
    signature: inspect.Signature
    settings: Callable[..., Estimator]


#: Every public fitting function, by name.
MODELS: dict[str, _Model] = {}


def fitting_function(
    settings: Callable[..., Estimator],
) -> Callable[[Callable[P, Results]], Callable[P, Results]]:
    """Register a public fitting function, so that paths and cross-validation can plan its calls.

    ``settings`` checks the arguments that belong to the model and makes its estimator. A keyword
    that the function lacks gets an error that names the right one.
    """

    def register(function: Callable[P, Results]) -> Callable[P, Results]:
        name = function.__name__
        MODELS[name] = _Model(inspect.signature(function), settings)

        @wraps(function)
        def checked(*args: P.args, **kwargs: P.kwargs) -> Results:
            _check_keywords(name, kwargs)
            return function(*args, **kwargs)

        return checked

    return register


def plan(model: Any, formula: str, **arguments: Any) -> Plan:
    """Check a call of ``model``, a fitting function or its name, with all but its data."""
    name = check_choice("model", getattr(model, "__name__", model), MODELS)
    _check_keywords(name, arguments)
    call = MODELS[name].signature.bind(formula, **arguments)
    call.apply_defaults()
    given = {key: value for key, value in call.arguments.items() if key not in ("formula", "data")}
    of_table = {key: given.pop(key) for key in _OF_THE_TABLE & set(given)}
    estimator = make_estimator(name, given)
    estimator.check_table_arguments([key for key, value in of_table.items() if value is not None])
    return Plan(estimator, Request(formula=formula, response=estimator.response, **of_table))


def make_estimator(name: str, arguments: Mapping[str, Any]) -> Estimator:
    """Check the keywords of a fitting function that concern the model and not the table."""
    model = MODELS[check_choice("model", name, MODELS)]
    skipped = {"formula", "data", *_OF_THE_TABLE}
    given = {k: v.default for k, v in model.signature.parameters.items() if k not in skipped}
    given |= arguments
    confidence, cov_type = given.pop("confidence", None), given.pop("cov_type", None)
    estimator = replace(model.settings(**given), cov_type=check_cov_type(cov_type))
    return estimator if confidence is None else Confident.of(estimator, confidence)


def fit_model(model: str, formula: str, data: Any, **arguments: Any) -> Results:
    """The body of every fitting function."""
    planned = plan(model, formula, **arguments)
    sample = planned.prepare(data)
    fit = planned.estimator.fit(sample.rows)
    check_codes(planned.estimator, fit, sample.rows)
    announce(sample.notes + fit.notes)
    return planned.results(planned.estimator, sample, fit)


def bound_or_other(r: object, other: str, value: object) -> float | None:
    """Check that exactly one of ``r`` and its stand-in is given, and return r."""
    if (r is None) == (value is None):
        problem = "Give" if r is None else "Give only one of"
        raise InputError(
            f"{problem} r, the most unfairness allowed, from 0 to 1 (r=0.05, say), or {other}."
        )
    return None if r is None else check_bound(r)


def caller_scope() -> Mapping[str, Any]:
    """The local and global names of the nearest caller outside this package."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "pyfairml":
        frame = frame.f_back
    return ChainMap(frame.f_locals, frame.f_globals)


def _check_keywords(model: str, keywords: Mapping[str, Any]) -> None:
    known: Sequence[str] = list(MODELS[model].signature.parameters)
    for keyword in keywords:
        if keyword in known:
            continue
        if _R_SPELLINGS.get(keyword) in known:
            remedy = f" R's {keyword} is called {_R_SPELLINGS[keyword]} here."
        elif others := [name for name, m in MODELS.items() if keyword in m.signature.parameters]:
            remedy = f" It belongs to {' and '.join(others)}."
        else:
            remedy = suggestion(keyword, known)
        raise InputError(f"{model} has no argument {keyword!r}.{remedy}")
    if "sensitive" not in keywords:
        raise InputError(f"{model} needs the sensitive attributes, as in sensitive=['age', 'sex'].")
