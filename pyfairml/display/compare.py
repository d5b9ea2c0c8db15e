"""Several models side by side, as a regression table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, listing, suggestion
from pyfairml.display.coefficients import SUBHEADINGS, baselines
from pyfairml.display.document import Summary
from pyfairml.display.escape import latex_text
from pyfairml.display.summary import tidy
from pyfairml.display.tables import DASH, RULE, Table, count, number
from pyfairml.fitted.estimates import has_coefficients, is_two_stage, ratio_frame, ratio_name
from pyfairml.fitted.margins import marginal_effects, margins_frame
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.uncertainty import resolution_notes

#: What a table or a plot can show, and how to get it as a tidy frame at a given alpha.
ESTIMATES: dict[str, Callable[[FittedModel, float], pd.DataFrame]] = {
    "params": tidy,
    "raw_params": lambda model, alpha: tidy(model, alpha, raw=True),
    "ratios": ratio_frame,
    "raw_ratios": lambda model, alpha: ratio_frame(model, alpha, raw=True),
    "margeff": lambda model, alpha: margins_frame(model, marginal_effects(model), alpha),
}
Terms = Sequence[str] | Mapping[str, str] | None
_OVERALL = (
    "A sensitive term's entry is its overall effect, which includes what passes through the "
    "predictors. It is not the difference between two people with equal predictors."
)
_AT_EQUAL = (
    "A sensitive term's entry is its effect at equal predictors, which need not be 0 in a fair "
    "model."
)
_ROLES = ("intercept", "sensitive", "predictor")


def entry_name(model: FittedModel, estimates: str) -> str:
    """What a model's entries are."""
    if estimates.endswith("ratios"):
        return f"{ratio_name(model)} ratio"
    if estimates == "margeff" or not has_coefficients(model):
        return "average marginal effect"
    return "raw coefficient" if estimates == "raw_params" else "coefficient"


def stack(
    models: Mapping[str, FittedModel], estimates: str, alpha: float, terms: Terms
) -> pd.DataFrame:
    """The models' tidy frames in one, with ``model`` and ``output``, in the order of display."""
    parts = []
    for name, model in models.items():
        part, design = ESTIMATES[estimates](model, alpha), model.design
        prefix = f"{design.response.label} = " if design.response.classes else ""
        several = part.columns[0] != "term"
        output = [f"{prefix}{label}" for label in part.pop(part.columns[0])] if several else ""
        parts.append(part.assign(model=name, output=output))
    table = pd.concat(parts, ignore_index=True)
    table = table[["model", "output", *table.columns[:-2]]]
    order = pd.factorize(table["term"])[0]
    if terms is not None:
        chosen = _chosen(list(dict.fromkeys(table["term"])), terms)
        table = table[table["term"].isin(chosen)]
        order = pd.Index(list(chosen)).get_indexer(table["term"])
        table = table.assign(term=table["term"].map(chosen))
    keys = order, table["role"].map(_ROLES.index), pd.factorize(table["output"])[0]
    return table.iloc[np.lexsort(keys)].reset_index(drop=True)


def _chosen(known: list[str], terms: Any) -> dict[str, str]:
    """The label of each coefficient to show. A factor's name stands for all of its levels."""
    given = list(terms) if isinstance(terms, Iterable) and not isinstance(terms, str) else [terms]
    if not given:
        raise InputError("terms is empty. Name the terms to show, or leave it out to show all.")
    chosen: dict[str, str] = {}
    for term in given:
        label = str(terms[term] if isinstance(terms, Mapping) else term)
        levels = {k: label + k[len(str(term)) :] for k in known if k.startswith(f"{term}[")}
        if term not in known and not levels:
            advice = suggestion(term, known) or f" They are {listing(known, 12)}."
            raise InputError(f"{term!r}, in terms, is in none of the models.{advice}")
        chosen |= {term: label} if term in known else levels
    return chosen


@dataclass(frozen=True)
class Style:
    """The checked arguments of ``compare``."""

    estimates: str
    errors: str | None
    stars: tuple[float, ...]
    decimals: int
    alpha: float
    terms: Terms
    title: str

    def figure(self, value: float) -> str:
        """A number with the table's decimals, unless they would round it to nothing."""
        plain = f"{value:.{self.decimals}f}"
        if value == 0 or not np.isfinite(value):
            return number(value)
        return plain if 10.0**-self.decimals <= abs(value) < 1e7 else f"{value:.1e}"

    def cells(self, row: Any) -> tuple[str, str]:
        """An estimate with its stars, and what stands under it."""
        top = self.figure(row.estimate) + "*" * sum(row.p_value < level for level in self.stars)
        if np.isnan(row.std_error):
            return top, "" if np.isnan(row.estimate) else f"({DASH})"
        if self.errors == "ci":
            return top, f"[{self.figure(row.conf_low)}, {self.figure(row.conf_high)}]"
        return top, f"({self.figure(row.std_error)})"


def regression_table(
    models: Mapping[str, FittedModel], table: pd.DataFrame, entries: Mapping[str, str], style: Style
) -> tuple[Table, list[str]]:
    """The models' ``stack``, with their fairness and fit under it, and the notes on it."""
    names = list(models)
    rows: list[Sequence[str]] = []
    for (output, role), part in table.groupby(["output", "role"], sort=False):
        if heading := ": ".join(filter(None, [output, SUBHEADINGS.get(role)])):
            rows.append([heading])
        for term, found in part.groupby("term", sort=False):
            if found["model"].duplicated().any():
                raise InputError(f"terms gives the label {term!r} to two terms of one model.")
            cells = {row.model: style.cells(row) for row in found.itertuples()}
            tops, bottoms = zip(*(cells.get(name, ("", "")) for name in names), strict=True)
            rows += [[term, *tops], ["", *bottoms]][: 1 if style.errors is None else 2]
    for describe in (_fairness, _fit):
        facts = [describe(model, style) for model in models.values()]
        labels = dict.fromkeys(label for found in facts for label in found)
        rows += [RULE, *([label, *(found.get(label, "") for found in facts)] for label in labels)]
    return Table(rows, "l" + "c" * len(names), ["", *names]), _notes(models, entries, table, style)


def _fairness(model: FittedModel, style: Style) -> dict[str, str]:
    fairness = model.fit.fairness
    unbounded = fairness.bound is None or model.estimator.r == 1
    return {
        "Model": model.estimator.name,
        "Family": model.fit.family.name,
        "Definition": fairness.definition,
        "Bound": "none" if unbounded else f"{fairness.bound:g}",
        "Unfairness": f"{fairness.value:.{max(style.decimals, 3)}f}",
        "Bound binds": "" if unbounded else "yes" if fairness.active else "no",
    }


def _fit(model: FittedModel, style: Style) -> dict[str, str]:
    design, statistics = model.design, model.statistics
    facts = {
        "Response": design.response.event_label or design.response.label,
        "Observations": count(model.layout.nobs),
    }
    if n_aside := sum(model.fit.set_aside.counts.values()):
        facts["Rows set aside"] = count(n_aside)
    if design.weights is not None:
        facts["Weights"] = f"{design.weights} ({design.weight_type})"
    for name, value in model.goodness.items():
        facts[name] = count(value) if name.startswith("No.") else style.figure(value)
    return facts | {"Log-likelihood": f"{statistics.llf:.1f}", "AIC": f"{statistics.aic:.1f}"}


def _by_model(texts: Mapping[str, str]) -> str:
    """One text if all models share it; else each, with the models that have it."""
    distinct = dict.fromkeys(texts.values())
    if len(distinct) == 1:
        return next(iter(distinct))
    return "; ".join(
        f"{text} for {', '.join(name for name, own in texts.items() if own == text)}"
        for text in distinct
    )


def _notes(
    models: Mapping[str, FittedModel], entries: Mapping[str, str], table: pd.DataFrame, style: Style
) -> list[str]:
    under = {
        "se": ", with standard errors in parentheses",
        "ci": f", with {100 * (1 - style.alpha):g}% intervals in brackets",
        None: "",
    }[style.errors]
    methods = {name: model.uncertainty.description for name, model in models.items()}
    notes = [
        f"Entries are {_by_model({name: f'{entry}s' for name, entry in entries.items()})}{under}.",
        f"Covariance: {_by_model(methods)}. Inference concerns each model's population "
        "counterpart at the same bound.",
    ]
    if style.stars:
        keys = (f"{'*' * k} p < {level:g}" for k, level in enumerate(style.stars, start=1))
        notes.append(f"{', '.join(keys)}.")
    if table["std_error"].isna().any():
        notes.append("A dash marks a term that is dropped, fixed by the bound, or has no error.")
    if (table["role"] == "sensitive").any() and any(map(is_two_stage, models.values())):
        notes.append(_OVERALL if style.estimates in ("params", "ratios") else _AT_EQUAL)
    if len({model.fit.fairness.definition for model in models.values()}) > 1:
        notes.append("Unfairness under different definitions is not on one scale.")
    if len({(m.design.response.label, m.layout.nobs) for m in models.values()}) > 1:
        notes.append("Fit statistics for different rows or responses cannot be compared.")
    if style.estimates.endswith("ratios"):
        firsts = (
            m.design.response.classes[0]
            for m in models.values()
            if len(m.design.response.outputs) > 1
        )
        notes += [f"Each class is set against {first}." for first in dict.fromkeys(firsts)]
    designs = [model.design for model in models.values()]
    notes += baselines(designs, bool((table["role"] == "sensitive").any()))
    # A doubt about a fit or its errors must follow the numbers into the paper.
    doubts: dict[str, list[str]] = {}
    for name, model in models.items():
        source = model.uncertainty
        for note in (*model.fit.notes, *source.notes, *resolution_notes(source, style.alpha)):
            if note.warn:
                doubts.setdefault(note.text, []).append(name)
    return notes + [f"{', '.join(names)}: {text}" for text, names in doubts.items()]


def latex_table(summary: Summary, label: str | None) -> str:
    """A regression table as a LaTeX float, or as a ``longtable`` if it needs several pages."""
    if label is not None and not set(label).isdisjoint("\\{}%#~\n"):
        raise InputError(f"The label {label!r} must be plain text, such as 'tab:models'.")
    caption = rf"\caption{{{latex_text(summary.title)}}}" + (rf"\label{{{label}}}" if label else "")
    begin, *body = summary.tables[0].as_latex().splitlines()
    notes = rf"{{\footnotesize\noindent {latex_text(' '.join(summary.notes))}\par}}"
    if "longtable" in begin:
        head = body[: body.index(r"\endhead")]
        first = [begin, caption + r" \\", *head, r"\endfirsthead"]
        return "\n".join([r"{\small", *first, *body, "}", notes])
    start = [r"\begin{table}[htbp]", caption, r"\begin{center}\small"]
    return "\n".join([*start, begin, *body, r"\end{center}", notes, r"\end{table}"])
