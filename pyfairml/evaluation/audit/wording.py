"""What an audit was of, and the sentences that say how to read it."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from pyfairml.design.sample import Sample
from pyfairml.display.tables import count
from pyfairml.evaluation.audit.measures import Reading
from pyfairml.evaluation.audit.options import Options
from pyfairml.evaluation.audit.references import FITTED, OMITTED, UNCONSTRAINED, Model
from pyfairml.evaluation.audit.scored import MOST_GATHERED, Scored
from pyfairml.fitted.model import FittedModel

TITLES = {FITTED: "This model", UNCONSTRAINED: "Unconstrained", OMITTED: "Omitting S"}
_OF_RATES = " (a true-positive rate, say, rests on the group's positive rows alone)"
_COUNTED = {"binary": _OF_RATES, "classes": _OF_RATES, "survival": " (for concordance, events)"}


@dataclass(frozen=True, kw_only=True)
class Setting:
    """The circumstances of an audit, as plain values.

    Attributes:
        models: The names of the models that differ from one another.
        training: Whether the rows are the training rows; None if that cannot be known.
        undeclared: The audited attributes that the bound does not cover.
    """

    model: str
    formula: str
    response: str
    kind: str
    outputs: tuple[str, ...]
    models: tuple[tuple[str, ...], ...]
    training: bool | None
    n_rows: int
    has_response: bool
    has_offset: bool
    weights: str | None
    clustered: bool
    undeclared: tuple[str, ...]
    threshold: float | None
    horizon: float | None
    min_size: int
    alpha: float
    random_state: int

    @classmethod
    def of(
        cls,
        trained: FittedModel,
        sample: Sample,
        scored: Scored,
        models: Sequence[Model],
        reading: Reading,
        options: Options,
    ) -> "Setting":
        """Gather them."""
        design, layout, places = trained.design, sample.rows.layout, scored.places
        names = (places.groupings[at].name for at in places.attributes)
        weighted = any(list(sample.rows.each(lambda block: (block.weights != 1).any())))
        return cls(
            model=trained.estimator.name,
            formula=design.formula,
            response=design.response_label,
            kind=design.kind,
            outputs=tuple(reading.outputs(design)),
            models=tuple(model.names for model in models),
            training=None if trained.sample is None else sample is trained.sample,
            n_rows=layout.n_rows,
            has_response=bool(places.n_responses),
            has_offset=layout.has_offset,
            weights=design.weight_type if weighted else None,
            clustered=layout.has_groups,
            undeclared=tuple(name for name in names if name not in design.sensitive_variables),
            threshold=None if reading.threshold is None else float(reading.threshold),
            horizon=None if reading.horizon is None else float(reading.horizon),
            min_size=int(options.min_size),
            alpha=float(options.alpha),
            random_state=int(options.random_state),
        )

    @property
    def shown(self) -> list[str]:
        """One name for each distinct model."""
        return [names[0] for names in self.models]

    @property
    def level(self) -> str:
        """The intervals' level, such as ``"95%"``."""
        return f"{100 * (1 - self.alpha):g}%"

    @property
    def rows(self) -> str:
        """The rows in words."""
        which = "training rows" if self.training else "rows given"
        return f"the {count(self.n_rows)} {which}"

    @property
    def prediction(self) -> str:
        """What a prediction is, in words."""
        if self.kind == "survival":
            return f"the probability of the event by time {self.horizon:g}"
        if self.kind in ("binary", "classes"):
            which = self.outputs[0] if len(self.outputs) == 1 else "each class"
            return f"the probability that {self.response} is {which}"
        return f"the expected {self.response}"

    @property
    def selection(self) -> str | None:
        """When a row is selected, in words, if the model makes decisions."""
        if self.threshold is not None:
            return f"its prediction is above {self.threshold:g}"
        if self.kind == "classes":
            which = self.outputs[0] if len(self.outputs) == 1 else "the class in question"
            return f"{which} is its most probable"
        return None

    def lines(self) -> list[str]:
        """The lines under an audit's heading."""
        weights = f", with {self.weights} weights" if self.weights else ""
        lines = [
            f"Model: {self.model}, {self.formula}",
            f"Rows: {self.rows}{weights}",
            f"Prediction: {self.prediction}",
        ]
        if self.selection:
            lines.append(f"A row is selected if {self.selection}")
        return [*lines, f"Intervals: {self.level}, in brackets"]


def remarks(setting: Setting, groups: pd.DataFrame) -> list[str]:
    """How to read an audit."""
    lines = _of_models(setting)
    if setting.undeclared:
        names = ", ".join(setting.undeclared)
        lines.append(f"Not declared sensitive, so not covered by the bound: {names}.")
    small = groups["small"][1:]
    effective = "effective " if setting.weights == "sampling" else ""
    lines.append(
        f"! marks a figure that rests on fewer than {setting.min_size} {effective}rows"
        f"{_COUNTED.get(setting.kind, '')}. Groups that small: {small.sum():,} of {len(small):,}."
    )
    ratio = " The impact ratio is the lowest selection rate over the highest."
    lines.append(
        "A gap is the highest group's figure less the lowest's. Chance alone makes it positive, "
        f"which its interval allows for.{ratio if setting.selection else ''} Distance is "
        "Kolmogorov and Smirnov's, between two groups' predictions or one group's and all other "
        "rows': 0 if they are distributed alike, 1 if they do not overlap."
    )
    units = "clusters" if setting.clustered else "rows"
    lines.append(
        f"Intervals are for the population of which these {units} are a random sample, with each "
        "model held as it was fitted. Each stands alone: among many, a few will miss."
    )
    if setting.training is not False:
        lead = "These are the training rows, so" if setting.training else "On the training rows,"
        lines.append(
            f"{lead} errors are smaller, and the bound is met more closely, than on new rows."
        )
    if setting.has_offset:
        rates = " Rates are per unit of exposure (times exp(offset))." * (setting.kind == "count")
        lines.append(
            "Predictions include any offset and exposure. Distances, bands of prediction and the "
            f"permutation test leave them out.{rates}"
        )
    if setting.kind == "survival" and setting.has_response:
        lines.append(
            "The observed rate is events per unit of time. Expected events follow from each "
            "model's baseline hazard on the training rows."
        )
    if setting.kind == "classes" and len(setting.outputs) > 1 and setting.has_response:
        lines.append(
            "Each class is set against the rest. The error rate is that of the most probable class."
        )
    if setting.n_rows > MOST_GATHERED and setting.kind in ("binary", "survival"):
        measure = "AUC" if setting.kind == "binary" else "Concordance"
        lines.append(
            f"{measure} and its interval come from a random sample of up to about "
            f"{MOST_GATHERED:,} rows, which keeps small groups whole."
        )
    return lines


def _of_models(setting: Setting) -> list[str]:
    together = {name: names for names in setting.models for name in names}
    if UNCONSTRAINED not in together:
        return []
    lines = ['"Unconstrained" is the same model with no bound, fitted to the training rows.']
    if FITTED in together[UNCONSTRAINED]:
        lines = ["This model has no bound, so it is the unconstrained model."]
    if OMITTED in together[UNCONSTRAINED]:
        lines.append("It does not use the sensitive attributes S, so it also merely omits them.")
    elif OMITTED in together:
        lines.append('"Omitting S" has no bound either, but never sees the sensitive attributes.')
    return [" ".join(lines)]
