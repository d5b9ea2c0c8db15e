"""The cost of fairness: accuracy and the gaps between groups, along r."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from pyfairml.core.errors import UnavailableError
from pyfairml.display.audit import AuditTables
from pyfairml.display.report import drawing
from pyfairml.display.report.content import Heading, Items, Part, Picture, Text
from pyfairml.display.tables import DASH, Table, number
from pyfairml.display.validation import figure_label
from pyfairml.evaluation.comparators import UNCONSTRAINED, ModelAudit, comparators, refitter
from pyfairml.evaluation.losses import choose_loss, disparities, worst
from pyfairml.evaluation.losses import losses as losses_of
from pyfairml.evaluation.measures import LABELS
from pyfairml.evaluation.profile import Profile, measure_fits
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.estimator import Fit

_ROUND = (0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75)
_STEPS = 7
_MOST_ATTRIBUTES = 4
_SECOND_LOSS = ("auc", "concordance")


def _grid(model: FittedModel) -> list[float]:
    """No unfairness, round bounds that bind, and no bound."""
    free = comparators(model)[0].get(UNCONSTRAINED)
    limit = free.fairness.value if free else 1.0
    return [0.0, *[r for r in _ROUND if r < limit][-_STEPS:], 1.0]


def _fits(model: FittedModel) -> tuple[dict[float, Fit], float | None, list[float]]:
    """The fit at each r, the r that stands for the model itself, and those out of reach."""
    sample = model.require_sample("It", "Pass them as data=, or report on the model as fitted.")
    profile = Profile.of(refitter(model), sample, _grid(model))
    fits, own = dict(profile.fits), model.estimator.r
    if own is not None:
        fits[own] = model.fit
    return dict(sorted(fits.items())), own, [r for r in profile.infeasible if r != own]


def cost(audited: ModelAudit) -> Iterator[Part]:
    """The paired differences from the models with no bound, then the whole curve."""
    model, audit = audited.model, audited.findings
    setting = audit.setting
    if not setting.has_response:
        raise UnavailableError("It needs the response, which the rows given do not have.")
    display = AuditTables(audit, full=False)
    yield from display.cost()
    fits, own, unmet = _fits(model)
    listed = [*fits.values(), *([model.fit] if own is None else [])]
    sums, _ = measure_fits(model, listed, audited.sample, audited.data, audited.options)
    table = pd.DataFrame(
        losses_of(model.design.response, own) | disparities(own, setting.min_size) for own in sums
    )
    first = choose_loss(None, table, model.fit.family)
    losses = table[[first, *(name for name in _SECOND_LOSS if name in table)]]
    which = "selection_gap" if display.headline == "selection_rate" else "prediction_gap"
    shown = display.attributes[:_MOST_ATTRIBUTES]
    gaps = pd.DataFrame({name: worst(table, f"{which}[{name}]") for name in shown})
    gap = f"Gap in {LABELS[display.headline].lower()}"
    labels = [f"{r:g}" + " (no bound)" * (r == 1) + " (this model)" * (r == own) for r in fits]
    definition = listed[0].fairness.definition
    values = [f.fairness.value if f.fairness.definition == definition else np.nan for f in listed]
    yield Heading("Along r")
    yield Text(
        f"The same model was fitted to the training rows at each r below, and measured on "
        f"{display.rows}. Moving up the table, the bound tightens."
    )
    curve = drawing.Curve(
        np.array(list(fits)),
        losses[first][: len(fits)],
        gaps[: len(fits)],
        own,
        values[len(fits) - 1],
    )
    caption = f"{figure_label(first)}, and the {gap.lower()} between groups, as the bound r varies."
    yield Picture("cost", caption, partial(drawing.cost, curve, figure_label(first), gap))
    figures = np.column_stack([values, losses, gaps])
    rows = [
        [label, *(DASH if np.isnan(x) else number(0.0 if abs(x) < 1e-12 else x) for x in row)]
        for label, row in zip([*labels, "This model"], figures, strict=False)
    ]
    header = ["r", "Unfairness", *map(figure_label, losses), *(f"Gap: {name}" for name in gaps)]
    yield Table(rows, "l" + "r" * (len(header) - 1), header)
    notes = [
        f"Unfairness ({definition}) is that on the training rows. A gap is the highest group's "
        f"{LABELS[display.headline].lower()} less the lowest's, with small groups set aside."
        + " It is that of the class or response with the widest."
        * (len(setting.outputs) > 1),
    ]
    if setting.training:
        notes.append(
            "Accuracy on the training rows flatters every model. To choose r, use held-out rows "
            "or cross_validate."
        )
    if unmet:
        notes.append(f"No model meets r = {', '.join(f'{r:g}' for r in unmet)}.")
    yield Items(notes, small=True)
