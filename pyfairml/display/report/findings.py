"""The main measurements, for a reader who goes no further than the first page."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pyfairml.core.errors import FairModelError, Note
from pyfairml.display.report.account import bound, joined, target, use_of_sensitive
from pyfairml.display.report.content import Part, Text
from pyfairml.display.tables import Table, number
from pyfairml.evaluation.audit import Audited
from pyfairml.evaluation.audit.display import Display, digits_for, figure
from pyfairml.evaluation.audit.frames import EVERY, LARGE
from pyfairml.evaluation.audit.measures import LABELS
from pyfairml.evaluation.audit.references import FITTED, OMITTED
from pyfairml.evaluation.audit.wording import TITLES
from pyfairml.fitted.measured import require_groups
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.unfairness import UnfairnessError, unfairness_error

_OF_ERROR = ("rmse", "error_rate", "auc", "concordance")


def findings(
    trained: FittedModel, audited: Audited | None, alpha: float, notes: list[Note]
) -> Iterator[Part]:
    """The first section. What a reviewer should be warned of is added to ``notes``."""
    names = joined(trained.design.sensitive_variables)
    yield Text(
        f"It predicts {target(trained)}. Its sensitive attributes, S: {names}.", "The model."
    )
    yield use_of_sensitive(trained)
    text = bound(trained)
    with suppress(FairModelError):
        interval = _interval(trained.unfairness_error(), alpha)
        text += f" For the population, the unfairness has a {interval}."
    yield Text(text + _on_other_rows(trained, audited, alpha, notes), "Unfairness.")
    if audited is not None:
        yield from _measured(audited)


def _interval(error: UnfairnessError, alpha: float) -> str:
    low, high = (number(error.limit(level)) for level in (alpha / 2, 1 - alpha / 2))
    return f"{100 * (1 - alpha):g}% interval of {low} to {high}"


def _on_other_rows(
    trained: FittedModel, audited: Audited | None, alpha: float, notes: list[Note]
) -> str:
    if audited is None or audited.sample is trained.sample:
        return ""
    setting, rows = audited.result._setting, audited.sample.rows
    if not setting.has_response:
        return ""
    try:
        require_groups(rows)
        found = trained.estimator.unfairness(trained.fit, rows)
    except FairModelError as error:
        return f" It could not be measured on {setting.rows}. {error}"
    text = f"On {setting.rows}, the unfairness is {number(found.value)}"
    with suppress(FairModelError):
        text += (
            f" ({_interval(unfairness_error(trained.estimator, trained.fit, rows, True), alpha)})"
        )
    notes += found.notes
    limit = trained.fit.fairness.bound
    if limit is not None and trained.estimator.r != 1 and found.value > limit + 1e-7:
        text += f", which is above the bound of {limit:g}"
        notes.append(Note(f"{text}."))
    return f" {text}."


def _measured(audited: Audited) -> Iterator[Part]:
    audit = audited.result
    setting, display = audit._setting, Display(audit, full=False)
    models, headline = display.models, display.headline

    def cells(frame: Any) -> list[str]:
        found = {row.model: row for row in frame.itertuples()}
        return [figure(found.get(model), digits_for(frame)) for model in models]

    rows: list[list[str]] = []
    errors = audit.overall[audit.overall["measure"].isin(_OF_ERROR)]
    for (output, measure), part in errors.groupby(["output", "measure"], sort=False):
        rows.append([LABELS[measure] + display.of(output), *cells(part)])
    rows = [["Accuracy on all rows"], *rows] if rows else []
    single = audit.groups[~audit.groups["intersection"]]["attribute"].unique()
    for name in single:
        gaps = audit.gaps[audit.gaps["attribute"] == name]
        among = LARGE if LARGE in set(gaps["among"][gaps["measure"] == headline]) else EVERY
        gaps = gaps[gaps["among"] == among]
        own = gaps[(gaps["measure"] == headline) & (gaps["model"] == FITTED)]
        if own.empty:
            continue
        widest = own.loc[own["estimate"].idxmax()]
        gaps = gaps[gaps["output"] == widest["output"]]
        heading = (
            f"{name}: this model is highest for {widest['highest']}, lowest for {widest['lowest']}"
        )
        rows.append([heading + " (small groups set aside)" * (among == LARGE)])
        labels = {headline: f"Gap in {LABELS[headline].lower()}", "impact_ratio": "Impact ratio"}
        for measure, label in labels.items():
            if len(part := gaps[gaps["measure"] == measure]):
                rows.append([label + display.of(widest["output"]), *cells(part)])
    if not rows:
        return
    text = f"These are measured on {setting.rows}, with {setting.level} intervals in brackets."
    if setting.selection:
        text += (
            f" A row is selected if {setting.selection}. The impact ratio is the lowest group's "
            "selection rate over the highest's."
        )
    else:
        text += f" A prediction is {setting.prediction}."
    if len(setting.outputs) > 1:
        text += " For each attribute, the class or response with the widest gap is shown."
    if len(models) > 1:
        text += " For comparison, the other columns have no bound"
        text += ", and the last never sees S." if OMITTED in models else "."
    if any(cell.startswith("!") for row in rows for cell in row[1:]):
        text += f" ! marks a figure that rests on fewer than {setting.min_size} rows."
    yield Text(text, "Accuracy and gaps.")
    yield Table(rows, "l" + "r" * len(models), ["", *(TITLES[model] for model in models)])
