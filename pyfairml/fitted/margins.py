"""A model's marginal effects, with their errors and labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError, Note, announce, listing, suggestion
from pyfairml.core.types import Array
from pyfairml.fitted.effects import Averager, Effect
from pyfairml.fitted.estimates import frame, has_coefficients, level
from pyfairml.fitted.measured import rows_to_average
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.uncertainty import Uncertainty, columns, of_raw

_LABELS = {"dydx": "dy/dx", "eyex": "d(lny)/d(lnx)", "dyex": "dy/d(lnx)", "eydx": "d(lny)/dx"}
# Every effect of a kernel fit takes two passes with the kernel, so it is averaged over this many.
_KERNEL_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Margins:
    """Marginal effects with their errors.

    Attributes:
        terms: The label of each effect.
        roles: Whether each is ``"sensitive"`` or a ``"predictor"``.
        n_outputs: The number of classes or responses, or 1.
        uncertainty: The effects, flattened row by row, with their covariance.
        notes: How to read them.
        label: What an effect is, such as ``"dy/dx"``.
    """

    terms: tuple[str, ...]
    roles: tuple[str, ...]
    n_outputs: int
    uncertainty: Uncertainty
    notes: tuple[Note, ...]
    label: str


def margins_frame(model: FittedModel, found: Margins, alpha: float) -> pd.DataFrame:
    """The effects in the columns of ``Results.tidy``."""
    values = columns(found.uncertainty, level(model, alpha))
    return frame(model, found.terms, found.roles, values, model.outputs(found.n_outputs))


def marginal_effects(
    model: FittedModel,
    data: Any = None,
    at: str = "overall",
    method: str = "dydx",
    atexog: Mapping[str, Any] | None = None,
    dummy: bool = False,
) -> Margins:
    """The effects over ``data`` or the training rows. The default ones are computed once."""
    check_choice("at", at, ("overall", "mean"))
    check_choice("method", method, _LABELS)
    atexog = atexog.to_dict() if isinstance(atexog, pd.Series) else atexog
    is_plain = (at, method, dummy) == ("overall", "dydx", False)
    is_default = is_plain and data is None and atexog is None
    if is_default and "margins" in model.figures:
        return model.figures["margins"]
    table, weights, notes = _rows(model, data)
    logs = {"log_y": method.startswith("ey"), "log_x": method.endswith("ex")}
    shares = weights / weights.sum()
    averager = Averager(model.design, model.fit, table, shares, at == "mean", dummy=dummy, **logs)
    found = _measure(model, averager, {} if atexog is None else atexog, notes, _LABELS[method])
    announce(found.notes)
    if is_default:
        model.figures["margins"] = found
    return found


def _rows(model: FittedModel, data: Any) -> tuple[pd.DataFrame, Array, list[Note]]:
    """The table to average over, its weights, and the start of a note that says which it is."""
    if data is None:
        sample = model.require_sample("get_margeff", "Pass the rows to average over as data=.")
    else:
        sample = rows_to_average(model.design, data, model.fit.needs_sensitive)
    table, weights = sample.table(), sample.rows.collect(lambda block: block.weights)
    if has_coefficients(model) or len(table) <= _KERNEL_ROWS:
        return table, weights, []
    chosen = np.sort(np.random.default_rng(0).permutation(len(table))[:_KERNEL_ROWS])
    text = (
        f"Effects are averaged over {_KERNEL_ROWS:,} of the {len(table):,} rows, drawn at random."
    )
    return table.iloc[chosen], weights[chosen], [Note(text, warn=False)]


def _measure(
    model: FittedModel, averager: Averager, atexog: Mapping[str, Any], notes: list[Note], label: str
) -> Margins:
    from tqdm import tqdm

    design, source = model.design, model.uncertainty
    roles = dict.fromkeys(design.sensitive_variables * model.fit.needs_sensitive, "sensitive")
    roles |= dict.fromkeys(design.predictor_variables, "predictor")
    given = _settings(averager, list(roles), atexog)
    names = tqdm(roles, desc="Marginal effects", leave=False, disable=None, delay=1.0)
    found = [(roles[name], *pair) for name in names for pair in averager.effects(name, given)]
    shape = averager.average(given, averager.shares).gradient.shape
    nothing = Effect(np.full(shape[0], np.nan), np.zeros(shape))
    labels, effects = [name for _, name, _ in found], [e or nothing for *_, e in found]
    values = np.reshape([effect.values for effect in effects], (-1, shape[0]))
    gradient = np.reshape([effect.gradient for effect in effects], (*values.shape, shape[1]))
    if has_coefficients(model):
        _blank(model, labels, values, gradient)
    notes = [Note(_reading(model, averager, atexog), warn=False), *notes]
    if steps := [name for _, name, effect in found if effect is None]:
        notes.append(
            Note(
                f"{listing(steps)} has no marginal effect. Either the prediction is not a smooth "
                "function of that number, or the level makes a combination that training lacked.",
                advice="Make its steps a categorical column, or hold the other factor with atexog.",
            )
        )
    uncertainty = of_raw(source, values.ravel(), gradient.reshape(-1, shape[1]))
    kinds = tuple(role for role, *_ in found)
    return Margins(tuple(labels), kinds, shape[0], uncertainty, tuple(notes), label)


def _blank(model: FittedModel, labels: list[str], values: Array, gradient: Array) -> None:
    """A dropped column has no effect of its own to show, and a separated one has no error."""
    coefficients = model.fit.coefficients()
    terms, own = model.terms(coefficients), coefficients.values[:, 0]
    unknown = np.isnan(model.uncertainty.errors[:: values.shape[1]]) & (own != 0)
    values[np.isin(labels, terms[np.isnan(own)])] = np.nan
    gradient[np.isin(labels, terms[unknown])] = 0.0


def _settings(averager: Averager, names: list[str], atexog: Mapping[str, Any]) -> dict[str, Any]:
    """The value at which each variable is held, if it is not left as it is in the rows."""
    if not isinstance(atexog, Mapping):
        raise InputError("atexog must map variables to values, as in atexog={'age': 40}.")
    numeric = [name for name in names if averager.design.types[name].kind == "number"]
    numeric = [name for name in numeric if averager.levels(name) is None]
    for name, value in atexog.items():
        if name not in names:
            advice = suggestion(name, names) or f" They are {listing(names, 12)}."
            raise InputError(f"{name!r}, in atexog, is not a variable of the prediction.{advice}")
        is_number = isinstance(value, Real) and np.isfinite(float(value))
        if not is_number and (name in numeric or np.ndim(value) or pd.isna(value)):
            kind = "finite number" if name in numeric else "level"
            raise InputError(f"atexog must give {name!r} one {kind}, not {value!r}.")
    means = {name: averager.shares @ averager.table[name] for name in numeric if averager.at_mean}
    return {**means, **atexog}


def _reading(model: FittedModel, averager: Averager, atexog: Mapping[str, Any]) -> str:
    what = model.fit.family.effect_on.format(model.design.response.quantity)
    where = "at the means" if averager.at_mean else "averaged over the rows"
    where += "".join(f", with {name} = {value}" for name, value in atexog.items())
    text = (
        f"Marginal effects on the {what}, {where}: the slope in a numeric variable, or the change "
        "from a factor's baseline level, with all other variables held fixed."
    )
    if model.fit.needs_sensitive:
        text += (
            " A sensitive attribute's effect is that of changing it alone. It includes the model's "
            "correction for the predictors, so it need not be 0 in a fair model."
        )
    return text
