"""Estimates with their errors as tidy frames: coefficients, raw coefficients and ratios."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_level
from pyfairml.core.errors import UnavailableError, announce
from pyfairml.core.types import Array
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.contrasts import Hypothesis
from pyfairml.inference.derived import Contrasts, columns, of_raw, resolution_notes
from pyfairml.inference.estimator import Coefficients, LinearFit
from pyfairml.inference.uncertainty import Uncertainty

_RATIOS = {"binary": "odds", "classes": "odds", "count": "rate", "survival": "hazard"}


def has_coefficients(trained: FittedModel) -> bool:
    """Whether the model has ``params``."""
    return isinstance(trained.fit, LinearFit)


def level(trained: FittedModel, alpha: float) -> float:
    """A user's ``alpha``, checked, with a warning if a bootstrap that was run cannot reach it."""
    alpha = check_level("alpha", alpha)
    if "uncertainty" in trained.known:
        announce(resolution_notes(trained.uncertainty, alpha))
    return alpha


def frame(
    trained: FittedModel,
    terms: Sequence[str],
    roles: Sequence[str],
    values: Mapping[str, Array],
    outputs: pd.Index | None,
) -> pd.DataFrame:
    """Values (P, K), flattened row by row, as a frame with one class or response after another."""
    count = 1 if outputs is None else len(outputs)
    table = pd.DataFrame(
        {
            "term": np.tile(np.array(terms, dtype=object), count),
            "role": np.tile(np.array(roles, dtype=object), count),
            **{name: column.reshape(-1, count).T.ravel() for name, column in values.items()},
        }
    )
    if outputs is not None:
        label = "class" if trained.design.classes else "response"
        table.insert(0, label, outputs.repeat(len(terms)))
    return table


def _roles(trained: FittedModel, coefficients: Coefficients) -> list[str]:
    role = np.where(trained.is_sensitive(coefficients), "sensitive", "predictor")
    return np.where(coefficients.at == 0, "intercept", role).tolist()


def coefficient_frame(trained: FittedModel, alpha: float | None, raw: bool = False) -> pd.DataFrame:
    """``params`` or ``raw_params``, with errors and intervals unless ``alpha`` is ``None``."""
    coefficients = trained.fit.raw_coefficients() if raw else trained.fit.coefficients()
    values = {"estimate": coefficients.values.ravel()}
    if alpha is not None:
        values = raw_columns(trained, alpha) if raw else columns(trained.uncertainty, alpha)
    terms, outputs = (
        list(trained.terms(coefficients)),
        trained.outputs(coefficients.values.shape[1]),
    )
    return frame(trained, terms, _roles(trained, coefficients), values, outputs)


def raw_uncertainty(trained: FittedModel) -> Uncertainty:
    """The uncertainty of ``raw_params``, first stage included."""
    fit, coefficients = trained.fit, trained.fit.raw_coefficients()
    assert isinstance(fit, LinearFit)
    source, count = trained.uncertainty, coefficients.values.shape[1]
    uncentre = np.eye(1 + len(fit.linear.centre))
    uncentre[0, 1:] = -fit.linear.centre
    gradient = np.kron(uncentre[coefficients.at], np.eye(count)).astype(float)
    # A coefficient that has no error has none here either, unless it was only fixed at zero.
    gradient[np.isnan(source.errors) & (source.params != 0)] = 0.0
    return of_raw(source, coefficients.values.ravel(), gradient)


def raw_columns(trained: FittedModel, alpha: float) -> dict[str, Array]:
    """The usual columns for ``raw_params``. The predictors' are those of ``params``."""
    coefficients = trained.fit.raw_coefficients()
    shared = np.repeat(coefficients.at > trained.layout.q, coefficients.values.shape[1])
    own, raw = columns(trained.uncertainty, alpha), columns(raw_uncertainty(trained), alpha)
    return {name: np.where(shared, own[name], raw[name]) for name in own}


def contrasts(trained: FittedModel, hypothesis: Hypothesis) -> Contrasts:
    """The tests of a hypothesis about the coefficients, flattened row by row."""
    coefficients = trained.fit.coefficients()
    sensitive = np.repeat(trained.is_sensitive(coefficients), coefficients.values.shape[1])
    return Contrasts(trained.uncertainty, hypothesis, sensitive)


def ratio_name(trained: FittedModel) -> str:
    """What the exponential of a coefficient is a ratio of."""
    if trained.fit.family.quadratic:
        raise UnavailableError(
            "A least-squares model has no odds, rate or hazard ratios: its coefficients are "
            "differences. Use tidy() or conf_int()."
        )
    return _RATIOS[trained.design.kind]


def ratio_frame(trained: FittedModel, alpha: float, raw: bool = False) -> pd.DataFrame:
    """exp of the coefficients and of their limits. Each class is set against the first."""
    ratio_name(trained)
    coefficients = trained.fit.coefficients()
    size, count = coefficients.values.shape
    outputs = trained.outputs(count)
    if outputs is None:
        table = coefficient_frame(trained, alpha, raw)
    else:
        matrix = np.kron(np.eye(size), np.eye(count)[1:] - np.eye(count)[0])
        hypothesis = Hypothesis(matrix, np.zeros(len(matrix)))
        values = contrasts(trained, hypothesis).each(alpha)
        if raw:
            plain = Contrasts(raw_uncertainty(trained), hypothesis, np.zeros(size * count, bool))
            shared = np.repeat(coefficients.at > trained.layout.q, count - 1)
            values = {k: np.where(shared, values[k], v) for k, v in plain.each(alpha).items()}
        terms = list(trained.terms(coefficients))
        table = frame(trained, terms, _roles(trained, coefficients), values, outputs[1:])
    table = table[table["role"] != "intercept"].reset_index(drop=True)
    with np.errstate(over="ignore"):
        for name in ("estimate", "conf_low", "conf_high"):
            table[name] = np.exp(table[name].to_numpy())
    table["std_error"] *= table["estimate"]
    return table


def indexed(table: pd.DataFrame) -> pd.DataFrame:
    """A tidy frame indexed as ``conf_int`` is: by term, or by class and term."""
    keys = list(table.columns[: table.columns.get_loc("term") + 1])
    result = table.drop(columns="role").set_index(keys)
    return result.rename_axis([None] * len(keys))
