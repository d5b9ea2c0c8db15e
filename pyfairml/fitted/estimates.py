"""Estimates with their errors as tidy frames: coefficients, raw coefficients and ratios."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_level
from pyfairml.core.errors import UnavailableError, announce
from pyfairml.core.types import Array
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.contrasts import Contrasts, Hypothesis
from pyfairml.inference.estimator import Coefficients, LinearFit
from pyfairml.inference.uncertainty import Uncertainty, columns, of_raw, resolution_notes, two_sided


def has_coefficients(model: FittedModel) -> bool:
    """Whether the model has ``params``."""
    return isinstance(model.fit, LinearFit)


def is_two_stage(model: FittedModel) -> bool:
    """Whether ``params`` are on decorrelated predictors, and so differ from ``raw_params``."""
    fit = model.fit
    if not (isinstance(fit, LinearFit) and fit.needs_sensitive):
        return False
    first = model.is_sensitive(fit.coefficients())
    own, raw = fit.coefficients().values[first], fit.raw_coefficients().values[first]
    return not np.allclose(own, raw, rtol=1e-9, atol=0, equal_nan=True)


def level(model: FittedModel, alpha: float) -> float:
    """A user's ``alpha``, checked, with a warning if a bootstrap that was run cannot reach it."""
    alpha = check_level("alpha", alpha)
    if "uncertainty" in model.figures:
        announce(resolution_notes(model.uncertainty, alpha))
    return alpha


def frame(
    model: FittedModel,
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
        label = "class" if model.design.response.classes else "response"
        table.insert(0, label, outputs.repeat(len(terms)))
    return table


def _roles(model: FittedModel, coefficients: Coefficients) -> list[str]:
    role = np.where(model.is_sensitive(coefficients), "sensitive", "predictor")
    return np.where(coefficients.at == 0, "intercept", role).tolist()


def coefficient_frame(model: FittedModel, alpha: float | None, raw: bool = False) -> pd.DataFrame:
    """``params`` or ``raw_params``, with errors and intervals unless ``alpha`` is ``None``."""
    coefficients = model.fit.raw_coefficients() if raw else model.fit.coefficients()
    values = {"estimate": coefficients.values.ravel()}
    if alpha is not None:
        values = raw_columns(model, alpha) if raw else columns(model.uncertainty, alpha)
    terms, outputs = (
        list(model.terms(coefficients)),
        model.outputs(coefficients.values.shape[1]),
    )
    return frame(model, terms, _roles(model, coefficients), values, outputs)


def both_effects(model: FittedModel, alpha: float | None) -> pd.DataFrame:
    """``coefficient_frame``, with each sensitive term twice if ``raw_params`` differ there."""
    table = coefficient_frame(model, alpha)
    if not is_two_stage(model):
        return table
    raw = coefficient_frame(model, alpha, raw=True).query("role == 'sensitive'")
    parts = [
        table.replace({"role": {"sensitive": "overall"}}),
        raw.assign(role="at equal predictors"),
    ]
    table = pd.concat(parts)
    order = table["role"].map(["intercept", "overall", "at equal predictors", "predictor"].index)
    return table.iloc[np.argsort(order, kind="stable")]


def wald_statistics(table: pd.DataFrame, df: float) -> Array:
    """Each row's estimate over its error, or NaN where its p-value does not follow from that."""
    ratios = table["statistic"].to_numpy()
    follows = np.isclose(two_sided(ratios, df), table["p_value"], rtol=1e-3, atol=1e-5)
    return np.where(follows, ratios, np.nan)


def raw_uncertainty(model: FittedModel) -> Uncertainty:
    """The uncertainty of ``raw_params``, first stage included."""
    fit, coefficients = model.fit, model.fit.raw_coefficients()
    assert isinstance(fit, LinearFit)
    source, count = model.uncertainty, coefficients.values.shape[1]
    uncentre = np.eye(1 + len(fit.linear.centre))
    uncentre[0, 1:] = -fit.linear.centre
    gradient = np.kron(uncentre[coefficients.at], np.eye(count)).astype(float)
    # A coefficient that has no error has none here either, unless it was only fixed at zero.
    gradient[np.isnan(source.errors) & (source.params != 0)] = 0.0
    return of_raw(source, coefficients.values.ravel(), gradient)


def raw_columns(model: FittedModel, alpha: float) -> dict[str, Array]:
    """The usual columns for ``raw_params``. The predictors' are those of ``params``."""
    coefficients = model.fit.raw_coefficients()
    shared = np.repeat(coefficients.at > model.layout.q, coefficients.values.shape[1])
    own, raw = columns(model.uncertainty, alpha), columns(raw_uncertainty(model), alpha)
    return {name: np.where(shared, own[name], raw[name]) for name in own}


def contrasts(model: FittedModel, hypothesis: Hypothesis) -> Contrasts:
    """The tests of a hypothesis about the coefficients, flattened row by row."""
    coefficients = model.fit.coefficients()
    sensitive = np.repeat(model.is_sensitive(coefficients), coefficients.values.shape[1])
    return Contrasts(model.uncertainty, hypothesis, sensitive)


def ratio_name(model: FittedModel) -> str:
    """What the exponential of a coefficient is a ratio of."""
    family = model.fit.family
    if family.ratio is None:
        raise UnavailableError(
            f"This {family.name} model has no odds, rate or hazard ratios: its coefficients are "
            f"differences in {family.eta_meaning}. Use tidy(), conf_int() or get_margeff()."
        )
    return family.ratio


def ratio_frame(model: FittedModel, alpha: float, raw: bool = False) -> pd.DataFrame:
    """exp of the coefficients and of their limits. Each class is set against the first."""
    ratio_name(model)
    coefficients = model.fit.coefficients()
    size, count = coefficients.values.shape
    outputs = model.outputs(count)
    if outputs is None:
        table = coefficient_frame(model, alpha, raw)
    else:
        matrix = np.kron(np.eye(size), np.eye(count)[1:] - np.eye(count)[0])
        hypothesis = Hypothesis(matrix, np.zeros(len(matrix)))
        values = contrasts(model, hypothesis).each(alpha)
        if raw:
            plain = Contrasts(raw_uncertainty(model), hypothesis, np.zeros(size * count, bool))
            shared = np.repeat(coefficients.at > model.layout.q, count - 1)
            values = {k: np.where(shared, values[k], v) for k, v in plain.each(alpha).items()}
        terms = list(model.terms(coefficients))
        table = frame(model, terms, _roles(model, coefficients), values, outputs[1:])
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
