"""A fitted model's audit: the rows to audit it on, and the models to set it beside."""

from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from pyfairml.core.errors import FairModelError, InputError, Note
from pyfairml.design.sample import Sample
from pyfairml.evaluation.audit import Findings, audit_scores
from pyfairml.evaluation.options import AuditOptions
from pyfairml.evaluation.outside import named_predictions, rows_to_audit, score_sample
from pyfairml.evaluation.scores import Scorer
from pyfairml.fitted.measured import held_out_rows
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.confidence import Confident
from pyfairml.inference.estimator import Estimator, Fit

FITTED, UNCONSTRAINED, OMITTED = "fitted", "unconstrained", "omitted"


@dataclass(frozen=True, eq=False)
class ModelAudit:
    """A model's audit, and what it was made from. A loaded model may have found its rows."""

    findings: Findings
    model: FittedModel
    sample: Sample
    data: Any
    options: AuditOptions


def audit_model(model: FittedModel, data: Any, options: AuditOptions) -> ModelAudit:
    """Audit a model on a table, or with none on its training rows."""
    design, training = model.design, data is None
    if data is None:
        held_out_rows(design, None, **options.roles)  # which refuses roles without their rows
        sample = model.require_sample("An audit without data", "Pass the rows to audit as data=.")
    else:
        sample = rows_to_audit(design, data, True, options)
        if (training := _is_training(model, sample)) and model.sample is None:
            model = replace(model, sample=sample, figures=dict(model.figures))
    fits, of_fits = comparators(model)
    named = {} if options.outside is None else named_predictions(options.outside)
    for name in named.keys() & fits.keys():
        raise InputError(f"{name!r} is the name of one of the audit's own models. Use another.")
    # Means of unbounded predictions leave out the wild rows, as the fit's own statistics do.
    is_wild = training and model.fit.set_aside.counts and not design.response.classes
    keep = model.usable if is_wild else None
    scores, notes = score_sample(sample, data, named, options, Scorer.of_fits(model, fits), keep)
    declared = {*design.sensitive_attributes, *design.sensitive_variables}
    about: dict[str, Any] = {"model": model.estimator.name, "formula": design.formula}
    about["training"] = None if model.sample is None else training
    about["undeclared"] = tuple(one.name for one in scores.attributes if one.name not in declared)
    notes = [*(() if training else sample.notes), *of_fits, *notes]
    findings = audit_scores(scores, options, notes, design, **about)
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
            "out: they must be fitted to the training rows, which a saved model does not hold."
        )
        return fits, [Note(text, False, "To see them, audit the training rows.")]
    rows, estimator = model.sample.rows, refitter(model)
    try:
        free = fit if estimator.r == 1 else estimator.at(1.0).rebound(fit, rows)
        fits[UNCONSTRAINED] = free
        new = [note for note in free.notes if note.warn and note not in fit.notes]
        notes += [Note(f"In the unconstrained model: {note.finding}", warn=False) for note in new]
        fits[OMITTED] = estimator.unaware(free, rows)
    except FairModelError as error:
        which = "model that omits S is" if UNCONSTRAINED in fits else "comparison models are"
        notes.append(Note(f"The {which} left out, because the fit failed: {error}"))
    return _REFITTED.setdefault(model, (fits, notes))


def _is_training(model: FittedModel, sample: Sample) -> bool:
    """Whether rows give the figures that a model remembers of its training rows."""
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
