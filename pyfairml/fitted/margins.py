"""The result of ``get_margeff``."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError, Note, announce, listing, suggestion
from pyfairml.core.types import Array
from pyfairml.display.coefficients import baselines, estimate_tables, method_note
from pyfairml.display.document import Shown, Summary
from pyfairml.fitted.effects import Effect, Margins
from pyfairml.fitted.estimates import frame, has_coefficients, level
from pyfairml.fitted.measured import rows_to_average
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.derived import columns, of_raw
from pyfairml.inference.uncertainty import Uncertainty

_LABELS = {"dydx": "dy/dx", "eyex": "d(lny)/d(lnx)", "dyex": "dy/d(lnx)", "eydx": "d(lny)/dx"}
# Every effect of a kernel fit takes two passes with the kernel, so it is averaged over this many.
_KERNEL_ROWS = 2000


class MarginalEffects(Shown):
    """Marginal effects, with one column for each class or response where there are several.

    Attributes:
        margeff: The effects.
        margeff_se: Their standard errors.
        tvalues: Their ratios.
        pvalues: Two-sided p-values.
        margeff_cov: Their covariance, one class after another.
    """

    def __init__(self, trained: FittedModel, found: Mapping[str, Any]) -> None:
        self._trained, self._found = trained, found
        self._uncertainty: Uncertainty = found["uncertainty"]
        self._outputs = trained.outputs(found["n_outputs"])
        self._shape = (len(found["terms"]), *(() if self._outputs is None else self._outputs.shape))
        values = {k: v.reshape(self._shape) for k, v in columns(self._uncertainty, 0.05).items()}
        self.margeff, self.margeff_se = values["estimate"], values["std_error"]
        self.tvalues, self.pvalues = values["statistic"], values["p_value"]
        order = np.arange(self.margeff.size).reshape(self._shape).T.ravel()
        self.margeff_cov = self._uncertainty.cov[np.ix_(order, order)]

    @property
    def notes(self) -> list[str]:
        """How to read the effects."""
        return [note.text for note in self._found["notes"]]

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The lower and upper limits, along the second axis."""
        limits = self._uncertainty.conf_int(level(self._trained, alpha))
        return np.moveaxis(limits.reshape(*self._shape, 2), -1, 1)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """The effects in the columns of ``Results.tidy``."""
        found, values = self._found, columns(self._uncertainty, level(self._trained, alpha))
        return frame(self._trained, found["terms"], found["roles"], values, self._outputs)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The effects under statsmodels' headings."""
        table = self.tidy(alpha).drop(columns="role")
        table = table.set_index(list(table.columns[:-6]))
        labels = ["Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Cont. Int. Hi."]
        table.index.names = [None] if self._outputs is None else ["endog", "exog"]
        return table.set_axis([self._found["label"], *labels], axis=1)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The effects as a table, with notes."""
        design, source = self._trained.design, self._trained.uncertainty
        tables = estimate_tables(self.tidy(alpha), design, self._found["label"], source.df, alpha)
        notes = [*self.notes, *baselines([design], self._trained.fit.needs_sensitive)]
        notes += [method_note(source, alpha), *(note.text for note in source.notes)]
        return Summary("Marginal Effects", tables, notes, [f"Formula: {design.formula}"])


def marginal_effects(
    trained: FittedModel,
    data: Any = None,
    at: str = "overall",
    method: str = "dydx",
    atexog: Mapping[str, Any] | None = None,
    dummy: bool = False,
) -> MarginalEffects:
    """The effects over ``data`` or the training rows. The default ones are computed once."""
    check_choice("at", at, ("overall", "mean"))
    check_choice("method", method, _LABELS)
    atexog = atexog.to_dict() if isinstance(atexog, pd.Series) else atexog
    is_plain = (at, method, dummy) == ("overall", "dydx", False)
    is_default = is_plain and data is None and atexog is None
    if is_default and "margins" in trained.known:
        return MarginalEffects(trained, trained.known["margins"])
    table, weights, notes = _rows(trained, data)
    logs = {"log_y": method.startswith("ey"), "log_x": method.endswith("ex")}
    shares = weights / weights.sum()
    margins = Margins(trained.design, trained.fit, table, shares, at == "mean", dummy=dummy, **logs)
    found = _measure(trained, margins, {} if atexog is None else atexog, notes)
    found["label"] = _LABELS[method]
    announce(found["notes"])
    if is_default:
        trained.known["margins"] = found
    return MarginalEffects(trained, found)


def _rows(trained: FittedModel, data: Any) -> tuple[pd.DataFrame, Array, list[Note]]:
    """The table to average over, its weights, and the start of a note that says which it is."""
    if data is None:
        sample = trained.require_sample("get_margeff", "Pass the rows to average over as data=.")
    else:
        sample = rows_to_average(trained.design, data, trained.fit.needs_sensitive)
    table, weights = sample.table(), sample.rows.collect(lambda block: block.weights)
    if has_coefficients(trained) or len(table) <= _KERNEL_ROWS:
        return table, weights, []
    chosen = np.sort(np.random.default_rng(0).permutation(len(table))[:_KERNEL_ROWS])
    text = (
        f"Effects are averaged over {_KERNEL_ROWS:,} of the {len(table):,} rows, drawn at random."
    )
    return table.iloc[chosen], weights[chosen], [Note(text, warn=False)]


def _measure(
    trained: FittedModel, margins: Margins, atexog: Mapping[str, Any], notes: list[Note]
) -> dict[str, Any]:
    from tqdm import tqdm

    design, source = trained.design, trained.uncertainty
    roles = dict.fromkeys(design.sensitive_variables * trained.fit.needs_sensitive, "sensitive")
    roles |= dict.fromkeys(design.predictor_variables, "predictor")
    given = _settings(margins, list(roles), atexog)
    names = tqdm(roles, desc="Marginal effects", leave=False, disable=None, delay=1.0)
    found = [(roles[name], *pair) for name in names for pair in margins.effects(name, given)]
    shape = margins.average({}, margins.shares).gradient.shape
    nothing = Effect(np.full(shape[0], np.nan), np.zeros(shape))
    labels, effects = [label for _, label, _ in found], [e or nothing for *_, e in found]
    values = np.reshape([effect.values for effect in effects], (-1, shape[0]))
    gradient = np.reshape([effect.gradient for effect in effects], (*values.shape, shape[1]))
    if has_coefficients(trained):
        _blank(trained, labels, values, gradient)
    notes = [Note(_reading(trained, margins, atexog), warn=False), *notes]
    if steps := [label for _, label, effect in found if effect is None]:
        notes.append(
            Note(
                f"{listing(steps)} has no marginal effect: the prediction is not a smooth function "
                "of a number there. Make the steps a categorical column of the table."
            )
        )
    return {
        "terms": tuple(labels),
        "roles": tuple(role for role, *_ in found),
        "n_outputs": shape[0],
        "uncertainty": of_raw(source, values.ravel(), gradient.reshape(-1, shape[1])),
        "notes": tuple(notes),
    }


def _blank(trained: FittedModel, labels: list[str], values: Array, gradient: Array) -> None:
    """A dropped column has no effect of its own to show, and a separated one has no error."""
    coefficients = trained.fit.coefficients()
    terms, own = trained.terms(coefficients), coefficients.values[:, 0]
    unknown = np.isnan(trained.uncertainty.errors[:: values.shape[1]]) & (own != 0)
    values[np.isin(labels, terms[np.isnan(own)])] = np.nan
    gradient[np.isin(labels, terms[unknown])] = 0.0


def _settings(margins: Margins, names: list[str], atexog: Mapping[str, Any]) -> dict[str, Any]:
    """The value at which each variable is held, if it is not left as it is in the rows."""
    if not isinstance(atexog, Mapping):
        raise InputError("atexog must map variables to values, as in atexog={'age': 40}.")
    numeric = [name for name in names if margins.design.types[name].kind == "number"]
    numeric = [name for name in numeric if margins.levels(name) is None]
    for name, value in atexog.items():
        if name not in names:
            advice = suggestion(name, names) or f" They are {listing(names, 12)}."
            raise InputError(f"{name!r}, in atexog, is not a variable of the prediction.{advice}")
        is_number = isinstance(value, Real) and np.isfinite(float(value))
        if not is_number and (name in numeric or np.ndim(value) or pd.isna(value)):
            kind = "finite number" if name in numeric else "level"
            raise InputError(f"atexog must give {name!r} one {kind}, not {value!r}.")
    means = {name: margins.shares @ margins.table[name] for name in numeric if margins.at_mean}
    return {**means, **atexog}


def _reading(trained: FittedModel, margins: Margins, atexog: Mapping[str, Any]) -> str:
    design = trained.design
    outcome = {"survival": "hazard ratio exp(η)", "binary": "probability", "classes": "probability"}
    what = outcome.get(design.kind, "prediction")
    if design.classes and trained.fit.family.quadratic:
        what = "score (the probability before it is clipped to 0 to 1)"
    where = "at the means" if margins.at_mean else "averaged over the rows"
    where += "".join(f", with {name} = {value}" for name, value in atexog.items())
    text = (
        f"Marginal effects on the {what}, {where}: the slope in a numeric variable, or the change "
        "from a factor's baseline level, with all other variables held fixed."
    )
    if trained.fit.needs_sensitive:
        text += (
            " A sensitive attribute's effect is that of changing it alone. It includes the model's "
            "correction for the predictors, so it need not be 0 in a fair model."
        )
    return text
