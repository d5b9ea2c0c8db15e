"""A fitted model's audit: the rows to audit it on, and the models to set it beside."""

from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from pyfairml.core.errors import FairModelError, InputError, Note, listing
from pyfairml.core.linalg import varying
from pyfairml.core.types import Array
from pyfairml.design.design import Design
from pyfairml.design.sample import Sample, encode
from pyfairml.evaluation.audit import Findings, audit_scores
from pyfairml.evaluation.groups import find_groups, read_attributes
from pyfairml.evaluation.options import AuditOptions
from pyfairml.evaluation.scores import Scores, scorers_of
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.confidence import Confident
from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.rows.block import Block
from pyfairml.rows.moments import moments

FITTED, UNCONSTRAINED, OMITTED = "fitted", "unconstrained", "omitted"


@dataclass(frozen=True, eq=False)
class ModelAudit:
    """A model's audit, with what it was made from.

    Attributes:
        model: The model. A loaded one that was given its training rows now holds them.
        sample: The rows that were audited.
        data: The table that they came from, if one was given.
    """

    findings: Findings
    model: FittedModel
    sample: Sample
    data: Any
    options: AuditOptions


def audit_model(model: FittedModel, data: Any, options: AuditOptions) -> ModelAudit:
    """Audit a model on a table, or with none on its training rows."""
    design, sample = model.design, _rows(model, data, options)
    if model.sample is None and _is_training(model, sample):
        model = replace(model, sample=sample, figures=dict(model.figures))
    rows, _, levels = read_attributes(sample, data, options)
    groupings, of_groups = find_groups(sample, rows, levels, options)
    fits, of_fits = comparators(model)
    scores = Scores.of(rows, design.response, scorers_of(model, fits), groupings, options)
    declared = {*design.sensitive_attributes, *design.sensitive_variables}
    findings = audit_scores(
        scores,
        options,
        [*(() if sample is model.sample else sample.notes), *of_fits, *of_groups],
        design,
        model=model.estimator.name,
        formula=design.formula,
        training=None if model.sample is None else sample is model.sample,
        undeclared=tuple(one.name for one in scores.attributes if one.name not in declared),
    )
    return ModelAudit(findings, model, sample, data, options)


def refitter(model: FittedModel) -> Estimator:
    """The settings for fits at other bounds: nothing is tuned again, and no bound is tightened."""
    estimator = model.estimator
    return (estimator.inner if isinstance(estimator, Confident) else estimator).settled(model.fit)


_REFITTED: WeakKeyDictionary[FittedModel, tuple[dict[str, Fit], list[Note]]] = WeakKeyDictionary()


def comparators(model: FittedModel) -> tuple[dict[str, Fit], list[Note]]:
    """The model's fit, then the one with no bound and the one that omits S, by name."""
    if model in _REFITTED:
        return _REFITTED[model]
    fit, fits, notes = model.fit, {FITTED: model.fit}, []
    if model.sample is None:
        text = (
            "The unconstrained model and the one that omits the sensitive attributes are left "
            "out: they must be fitted to the training rows, which a saved model does not hold. To "
            "see them, audit the training rows, or refit the model and audit that."
        )
        return fits, [Note(text, warn=False)]
    rows, estimator = model.sample.rows, refitter(model)
    try:
        free = fits[UNCONSTRAINED] = fit if estimator.r == 1 else estimator.at(1.0).fit(rows, fit)
        new = [note for note in free.notes if note.warn and note not in fit.notes]
        notes += [Note(f"In the unconstrained model: {note.text}", warn=False) for note in new]
        fits[OMITTED] = estimator.unaware(free, rows)
    except FairModelError as error:
        which = "model that omits S is" if UNCONSTRAINED in fits else "comparison models are"
        notes.append(Note(f"The {which} left out, because the fit failed: {error}"))
    return _REFITTED.setdefault(model, (fits, notes))


def rows_to_audit(design: Design, data: Any, sensitive: bool, options: AuditOptions) -> Sample:
    """Encode a table for a model, with its response if it has one."""
    try:
        return encode(design, data, response=True, sensitive=sensitive, **options.roles)
    except InputError:
        table = design.open(data, design.predictor_variables)
        if any(name in table for name in design.response_variables):
            raise
    sample = encode(
        design,
        data,
        response=False,
        sensitive=sensitive,
        weighted=True,
        strata=True,
        **options.roles,
    )
    if not sample.rows.layout.n_rows:
        raise InputError("The data has no complete rows to audit. Fill in the missing values.")
    lacking = listing(design.response_variables)
    texts = [f"The data lacks the response {lacking}, so only the predictions are audited."]
    texts += [f"Rows dropped for missing values: {sample.n_dropped:,}."] * bool(sample.n_dropped)
    return sample.noting([Note(text) for text in texts])


def _rows(model: FittedModel, data: Any, options: AuditOptions) -> Sample:
    """The rows to audit. If ``data`` holds the training rows, that is the training sample."""
    if data is None:
        for name in (name for name, value in options.roles.items() if value is not None):
            raise InputError(f"{name} belongs to new rows: pass data with it.")
        return model.require_sample("An audit without data", "Pass the rows to audit as data=.")
    sample = rows_to_audit(model.design, data, True, options)
    return model.sample if model.sample and _is_same(model.sample, sample) else sample


def _is_training(model: FittedModel, sample: Sample) -> bool:
    """Whether rows give the figures that a loaded model remembers of its training rows."""
    fit, rows = model.fit, sample.rows
    if rows.layout.n_rows != model.layout.n_rows or not rows.layout.response.names:
        return False
    try:
        if not model.fits_as_in_training(rows):
            return False
        # The deviance says nothing of S unless the predictions use it.
        if fit.needs_sensitive:
            return True
        own, found = fit.fairness.components, model.estimator.unfairness(fit, rows).components
        if not any(found.values()):  # a constant model gives the same on any rows
            return False
        return all(np.isclose(found[name], own[name], 1e-6, 1e-12) for name in own.keys() & found)
    except FairModelError:
        return False


def _is_same(first: Sample, second: Sample) -> bool:
    """Whether two samples hold the same rows, in the same order, labels and clusters."""
    one, other = first.rows, second.rows
    if not (one.in_memory and other.in_memory and one.layout == other.layout):
        return False
    if not (first.index.equals(second.index) and np.array_equal(first.complete, second.complete)):
        return False
    d, found = len(one.layout.names), moments(one)
    centre, variance = found.mean[:d], found.variance[:d]
    # Each column counts in its own units, or a large one would hide a change in the others.
    unit = np.where(varying(variance, centre), np.sqrt(variance), np.maximum(np.abs(centre), 1.0))
    mix = np.random.default_rng(0).normal(size=(d, 1)) / unit[:, None]

    def digest(block: Block) -> Array:
        clusters = np.zeros(len(block)) if block.groups is None else block.groups
        mixed = block.with_offset(block.columns.dot(mix, centre))
        return np.column_stack([clusters, mixed, block.y, block.weights])

    left, right = one.collect(digest), other.collect(digest)
    return (
        np.array_equal(pd.factorize(left[:, 0])[0], pd.factorize(right[:, 0])[0])
        and np.allclose(left[:, 1], right[:, 1], rtol=0, atol=1e-7)
        and np.allclose(left[:, 2:], right[:, 2:], rtol=1e-9, atol=0)
    )
