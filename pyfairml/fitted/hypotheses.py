"""Tests of linear hypotheses about a model's coefficients."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyfairml.core.errors import Note, announce
from pyfairml.core.types import Indices
from pyfairml.fitted.estimates import contrasts
from pyfairml.fitted.model import INTERCEPT, FittedModel
from pyfairml.inference.contrasts import Contrasts, Hypothesis, read_hypothesis

ALL_SENSITIVE = "All sensitive terms"
_NO_ANSWER = Note(
    "The test is NaN. Either it involves a coefficient that has no standard error (one that is "
    "dropped, fixed at zero or separated), or its equations contradict each other, or there are "
    "more of them than clusters."
)


@dataclass(frozen=True)
class JointTest:
    """The figures of a test of several equations at once, as ``WaldTest`` describes them."""

    statistic: float
    pvalue: float
    distribution: str
    df_num: int
    df_denom: float


def by_output(model: FittedModel) -> Indices:
    """The positions, in coefficients flattened row by row, of one class's after another's."""
    values = model.fit.coefficients().values
    return np.arange(values.size).reshape(values.shape).T.ravel()


def read_contrasts(model: FittedModel, given: Any) -> tuple[Contrasts, list[str]]:
    """A hypothesis as a user gives it, with each of its equations in words."""
    coefficients = model.fit.coefficients()
    names = list(model.terms(coefficients))
    outputs, aliases = model.outputs(coefficients.values.shape[1]), {}
    if outputs is not None:
        pairs = [(output, name) for output in outputs for name in names]
        names = [f"{output}:{name}" for output, name in pairs]
        aliases = {f"y{output}_{name}": j for j, (output, name) in enumerate(pairs)}  # MNLogit's
    found = read_hypothesis(given, names, aliases)
    flat = Hypothesis(found.matrix[:, by_output(model).argsort()], found.values)
    return contrasts(model, flat), found.labels(names)


def doubts(model: FittedModel, unanswered: bool) -> list[Note]:
    """Warn of what spoils a test, and return all that should be read with it."""
    source, own = model.uncertainty, [_NO_ANSWER] if unanswered else []
    announce(own)
    return [Note(f"Covariance: {source.description}.", warn=False), *own, *source.notes]


def joint_test(tests: Contrasts, use_f: bool | None) -> JointTest:
    """Test with F or χ²; by default, with F where single coefficients are tested with t."""
    use_f = bool(np.isfinite(tests.source.df) if use_f is None else use_f)
    value, p, rank, df = tests.joint(use_f)
    return JointTest(value, p, "F" if use_f else "chi2", rank, df if use_f else rank)


def zero_test(model: FittedModel, names: tuple[str, ...]) -> JointTest | None:
    """Test that these columns' coefficients are 0, leaving out any that have no error."""
    coefficients = model.fit.coefficients()
    chosen = np.repeat(model.terms(coefficients).isin(names), coefficients.values.shape[1])
    at = np.flatnonzero(chosen & ~np.isnan(model.uncertainty.errors))
    if len(at) == 0:
        return None
    matrix = np.zeros((len(at), len(chosen)))
    matrix[np.arange(len(at)), at] = 1.0
    return joint_test(contrasts(model, Hypothesis(matrix, np.zeros(len(at)))), None)


def term_tests(model: FittedModel, skip_single: bool) -> dict[str, JointTest | None]:
    """``zero_test`` for each term, and for all the sensitive ones together."""
    design, present = model.design, set(model.terms(model.fit.coefficients()))
    terms = {INTERCEPT: (INTERCEPT,), **design.sensitive_terms, **design.predictor_terms}
    if (
        design.response.classes
        and len(model.design.response.outputs) > 1
        and model.fit.family.is_linear
    ):
        del terms[INTERCEPT]  # those of class scores sum to 1, and so cannot all be 0
    terms = {label: names for label, names in terms.items() if len(names) > 1 or not skip_single}
    terms[ALL_SENSITIVE] = design.sensitive_names
    return {k: zero_test(model, v) for k, v in terms.items() if present.intersection(v)}
