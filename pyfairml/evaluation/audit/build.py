"""From a trained model and a table to its audit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import FairModelError, InputError, Note, listing
from pyfairml.core.linalg import varying
from pyfairml.core.types import Array, Indices
from pyfairml.design.sample import Sample, encode
from pyfairml.design.source import open_columns
from pyfairml.evaluation.audit.figures import Measured
from pyfairml.evaluation.audit.frames import Frames
from pyfairml.evaluation.audit.groups import Assigned, assign
from pyfairml.evaluation.audit.independence import independence
from pyfairml.evaluation.audit.measures import Reading
from pyfairml.evaluation.audit.options import Options
from pyfairml.evaluation.audit.proxies import proxies
from pyfairml.evaluation.audit.references import models_of
from pyfairml.evaluation.audit.result import Audit
from pyfairml.evaluation.audit.scored import Scored
from pyfairml.evaluation.audit.wording import Setting, remarks
from pyfairml.fitted.model import FittedModel
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows


@dataclass(frozen=True, eq=False)
class Audited:
    """An audit, with what it was made from and what to warn of.

    Attributes:
        trained: The model. A loaded one that was given its training rows now holds them.
        sample: The rows that were audited.
        rows: Those rows with the attributes beside them.
    """

    result: Audit
    trained: FittedModel
    sample: Sample
    rows: Rows
    assigned: list[Assigned]
    options: Options
    notes: list[Note]


def audit(trained: FittedModel, data: Any, options: Options) -> Audited:
    """Audit a table, or with none the training rows."""
    design = trained.design
    options.check(design)
    sample = _rows(trained, data, options)
    if trained.sample is None and _is_training(trained, sample):
        trained = replace(trained, sample=sample, known=dict(trained.known))
    rows, assigned, of_groups = assign(
        sample, data, options.by, options.bins, options.intersections
    )
    models, of_models = models_of(trained)
    readings = [Reading.of(design, model, options) for model in models]
    scored = Scored.of(rows, assigned, models)
    measured = Measured.of(scored, readings, options.random_state)
    frames = Frames(measured, models, readings[0].outputs(design), options)
    overall, by_group = frames.by_group()
    closest, of_proxies = proxies(scored, design, options.alpha)
    own = () if sample is trained.sample else sample.notes
    notes = [*own, *of_groups, *of_models, *of_proxies]
    setting = Setting.of(trained, sample, scored, models, readings[0], options)
    result = Audit(
        groups=frames.groups[1:].reset_index(drop=True),
        overall=overall,
        by_group=by_group,
        gaps=frames.gaps(),
        cost=frames.cost(),
        calibration=frames.calibration(),
        proxies=closest,
        dependence=independence(scored, models, options),
        notes=(*(note.text for note in notes), *remarks(setting, frames.groups)),
        _setting=setting,
    )
    return Audited(result, trained, sample, rows, assigned, options, notes)


def _rows(trained: FittedModel, data: Any, options: Options) -> Sample:
    """The rows to audit. If ``data`` holds the training rows, that is the training sample."""
    design = trained.design
    beside = {name: getattr(options, name) for name in ("weights", "offset", "exposure")}
    if data is None:
        if given := [name for name, value in beside.items() if value is not None]:
            raise InputError(f"{given[0]} belongs to new rows: pass data with it.")
        return trained.require_sample("An audit without data", "Pass the rows to audit as data=.")
    try:
        sample = encode(design, data, response=True, sensitive=True, **beside)
    except InputError:
        source = open_columns(data, design.sensitive_variables)
        if any(name in source for name in design.response_variables):
            raise
        return _without_response(trained, data, beside, design.weights in source)
    return trained.sample if trained.sample and _is_same(trained.sample, sample) else sample


def _without_response(
    trained: FittedModel, data: Any, beside: dict[str, Any], weighted: bool
) -> Sample:
    design = trained.design
    lacking = f"The data lacks the response {listing(design.response_variables)}"
    if weighted or beside["weights"] is not None:
        raise InputError(
            f"{lacking}, and rows without it are not weighted. Add it, or leave the weights out."
        )
    sample = encode(design, data, response=False, sensitive=True, **beside)
    if not sample.rows.layout.n_rows:
        raise InputError("The data has no complete rows to audit. Fill in the missing values.")
    texts = [f"{lacking}, so only the predictions are audited, not their errors."]
    if sample.n_dropped:
        texts.append(f"Rows dropped for missing values: {sample.n_dropped:,}.")
    return sample.noting([Note(text) for text in texts])


def _is_training(trained: FittedModel, sample: Sample) -> bool:
    """Whether rows give the figures that a loaded model remembers of its training rows."""
    fit, rows = trained.fit, sample.rows
    if rows.layout.n_rows != trained.layout.n_rows or not rows.layout.response:
        return False
    try:
        if not trained.fits_as_in_training(rows):
            return False
        # The deviance says nothing of S unless the predictions use it.
        if fit.needs_sensitive:
            return True
        own, found = fit.fairness.components, trained.estimator.unfairness(fit, rows).components
        if not any(found.values()):  # a constant model gives the same on any rows
            return False
        return all(np.isclose(found[name], own[name], 1e-6, 1e-12) for name in own.keys() & found)
    except FairModelError:
        return False


def _is_same(first: Sample, second: Sample) -> bool:
    """Whether two samples hold the same rows, in the same order, labels and clusters."""
    if not (first.rows.in_memory and second.rows.in_memory):
        return False
    if first.rows.layout != second.rows.layout or not first.index.equals(second.index):
        return False
    if not np.array_equal(first.complete, second.complete):
        return False
    found = moments(first.rows, lambda block: np.zeros((len(block), 1)))
    centre, variance = found.mean[:-1], found.variance[:-1]
    # Each column counts in its own units, or a large one would hide a change in the others.
    unit = np.where(varying(variance, centre), np.sqrt(variance), np.maximum(np.abs(centre), 1.0))
    mix = np.random.default_rng(0).normal(size=(len(unit), 1)) / unit[:, None]

    def digest(rows: Rows) -> Array:
        return rows.collect(
            lambda b: np.column_stack([b.y, b.weights, b.with_offset(b.columns.dot(mix, centre))])
        )

    def clusters(rows: Rows) -> Indices:
        return pd.factorize(rows.collect(lambda block: block.groups))[0]

    left, right = digest(first.rows), digest(second.rows)
    return (
        np.allclose(left[:, :-1], right[:, :-1], rtol=1e-9, atol=0)
        and np.allclose(left[:, -1], right[:, -1], rtol=0, atol=1e-7)
        and not (
            first.rows.layout.has_groups and (clusters(first.rows) != clusters(second.rows)).any()
        )
    )
