"""The models that an audit sets side by side."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

from pyfairml.core.errors import FairModelError, Note
from pyfairml.families.base import Baseline
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.confidence import Confident
from pyfairml.inference.estimator import Estimator, Fit

FITTED, UNCONSTRAINED, OMITTED = "fitted", "unconstrained", "omitted"


@dataclass(frozen=True, eq=False)
class Model:
    """A fit to the training rows, under each name that it answers to."""

    names: tuple[str, ...]
    fit: Fit
    baseline: Baseline | None

    @classmethod
    def of(cls, trained: FittedModel, fit: Fit, *names: str) -> "Model":
        """The trained model's own fit, or another to its rows."""
        if trained.design.kind != "survival":
            return cls(names, fit, None)
        if fit is trained.fit:
            return cls(names, fit, trained.baseline)
        return cls(names, fit, fit.family.baseline(trained.require_sample("audit").rows, fit.link))


# Not in ``FittedModel.known``: what a saved model holds must not depend on what was called before.
_FOUND: WeakKeyDictionary[FittedModel, tuple[list[Model], list[Note]]] = WeakKeyDictionary()


def models_of(trained: FittedModel) -> tuple[list[Model], list[Note]]:
    """The fitted model, then the unconstrained one and the one that omits S, where they differ."""
    if trained not in _FOUND:
        fits, notes = _refit(trained)
        models = [
            Model.of(trained, fit, *(name for name in fits if fits[name] is fit))
            for fit in dict.fromkeys(fits.values())
        ]
        _FOUND[trained] = models, notes
    return _FOUND[trained]


def refitter(trained: FittedModel) -> Estimator:
    """The settings for fits at other bounds: nothing is tuned again, and no bound is tightened."""
    estimator = trained.estimator
    return (estimator.inner if isinstance(estimator, Confident) else estimator).settled(trained.fit)


def _refit(trained: FittedModel) -> tuple[dict[str, Fit], list[Note]]:
    fit, estimator = trained.fit, refitter(trained)
    fits = {FITTED: fit}
    if trained.sample is None:
        text = (
            "The unconstrained model and the one that omits the sensitive attributes are left "
            "out: they must be fitted to the training rows, which a saved model does not hold. To "
            "see them, audit the training rows, or refit the model and audit that."
        )
        return fits, [Note(text, warn=False)]
    rows, notes = trained.sample.rows, []
    try:
        free = fit if estimator.r == 1 else estimator.at(1.0).fit(rows, fit)
        fits[UNCONSTRAINED] = free
        new = [note for note in free.notes if note.warn and note not in fit.notes]
        notes += [Note(f"In the unconstrained model: {note.text}", warn=False) for note in new]
        fits[OMITTED] = estimator.unaware(free, rows)
    except FairModelError as error:
        which = "model that omits S is" if UNCONSTRAINED in fits else "comparison models are"
        notes.append(Note(f"The {which} left out, because the fit failed: {error}"))
    return fits, notes
