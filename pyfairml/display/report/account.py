"""The model and its bound, in plain words."""

from collections.abc import Iterable, Iterator

from pyfairml.display.overview import fairness_facts, setting_facts
from pyfairml.display.report.content import Facts, Heading, Items, Part, Text
from pyfairml.display.tables import count, number
from pyfairml.evaluation.audit.references import refitter
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.confidence import TIGHTENED, Confident
from pyfairml.models.ridge.estimator import TwoStageFit
from pyfairml.models.zafar.estimator import CORRELATION, COVARIANCE

_RIDGE = (
    "Each predictor is first replaced by the part of it that a straight-line function of the "
    "sensitive attributes cannot account for. The sensitive attributes then enter with "
    "coefficients of their own, which are shrunk towards zero as far as the bound requires."
)
_ZAFAR = (
    "The score is a weighted sum of the predictors. Its weights fit the data as well as they can "
    "while the score stays within the bound."
)
_METHODS = {
    "frrm": _RIDGE,
    "fgrrm": _RIDGE,
    "nclm": f"{_RIDGE} The predictors' coefficients are stretched to make up some of the loss.",
    "zlm": _ZAFAR,
    "zlrm": _ZAFAR,
    "facil": (
        "The score is fitted by least squares, with one penalty that keeps it smooth and another "
        "on its dependence on the sensitive attributes."
    ),
    "gaussian_eo": (
        "The score is a weighted sum of the predictors and the sensitive attributes, fitted by "
        "least squares with a penalty on its dependence on those attributes."
    ),
}

_OF_VARIANCE = (
    "the share of the variation in the model's score that comes from the sensitive attributes "
    "(statistical parity)"
)
_OF_DEVIANCE = (
    "the share of the model's gain in fit, measured by deviance, that would be lost if the "
    "sensitive attributes' coefficients were set to zero (statistical parity)"
)
_OF_DEPENDENCE = "as a share of that of the same model with no bound"
_MEASURES = {
    "sp-komiyama": _OF_VARIANCE,
    "sp-variance": _OF_VARIANCE,
    "eo-komiyama": (
        "the share that the sensitive attributes take, when they are counted first, of all that "
        "they and the true outcome explain of the predictions (equality of opportunity)"
    ),
    "eo-conditional": (
        "the share that the sensitive attributes take, with the true outcome held fixed, of all "
        "that they and the outcome explain of the model's score (equality of opportunity)"
    ),
    "if-berk": (
        "how far the sensitive attributes move the scores of pairs of individuals apart, with each "
        "pair weighted by the difference in their outcomes, as a share of that in the model with "
        "no bound (individual fairness)"
    ),
    CORRELATION: "the largest absolute correlation of the model's score with a sensitive column",
    COVARIANCE: "the largest absolute covariance of the model's score with a sensitive column",
    "dp": (
        f"the dependence of the model's score on the sensitive attributes, {_OF_DEPENDENCE} "
        "(demographic parity)"
    ),
    "eo": (
        "the dependence of the model's score on the sensitive attributes once the true outcome is "
        f"allowed for, {_OF_DEPENDENCE} (equalised odds)"
    ),
}
_LIMITS = (
    "The bound is imposed on the training rows. On other rows the unfairness may be higher.",
    "It limits one summary of the model's dependence on the sensitive attributes. It does not "
    "limit a gap in selection rates or in errors between groups: the audit measures those.",
    "It covers the sensitive attributes as they were declared and coded. It does not cover other "
    "attributes, combinations that were not declared, or every form of dependence.",
    "It takes the recorded outcomes as they are. If those reflect past discrimination, so may the "
    "predictions.",
)


def joined(names: Iterable[str]) -> str:
    """Names as a list in a sentence."""
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def target(trained: FittedModel) -> str:
    """What the model predicts."""
    design = trained.design
    label = design.response_label
    if design.kind == "binary":
        return f"the probability that {label} is {design.classes[1]}"
    if design.kind == "classes":
        return f"the probability of each of the {len(design.classes):,} classes of {label}"
    if design.kind == "survival":
        return f"the hazard of the event in {label}: the rate at which it occurs over time"
    return f"the expected {'count' if design.kind == 'count' else 'value'} of {label}"


def use_of_sensitive(trained: FittedModel) -> Text:
    """Whether prediction reads S."""
    names = joined(trained.design.sensitive_variables)
    if not trained.fit.needs_sensitive:
        return Text(
            f"Values of {names} were needed to fit the model, and are needed to audit it, but not "
            "to score anyone. Predictors that are correlated with them can still carry their "
            "influence.",
            "Prediction does not use the sensitive attributes.",
        )
    text = (
        f"To score anyone, the model needs their {names}. Two people who differ only in that "
        "respect can get different predictions."
    )
    if isinstance(trained.fit, TwoStageFit):
        text += " That is so even at r = 0, because the predictors are adjusted for it."
    return Text(text, "Prediction uses the sensitive attributes.")


def _measure(trained: FittedModel, definition: str) -> str:
    by_deviance = not trained.fit.family.quadratic and trained.design.kind != "survival"
    if definition == "sp-komiyama" and by_deviance:
        return _OF_DEVIANCE
    return _MEASURES.get(definition, f"the value of the analyst's own function, {definition}")


def _definition(trained: FittedModel) -> Iterator[Part]:
    name, mixture = trained.fit.fairness.definition, getattr(refitter(trained), "definition", ())
    if isinstance(mixture, str) or len(mixture) < 2:
        yield Text(f'"Unfairness" here ({name}) means {_measure(trained, name)}.')
        return
    yield Text('"Unfairness" here means a weighted sum of these measures:')
    names = [(getattr(single, "__name__", single), weight) for single, weight in mixture]
    yield Items([f"{weight:g} × {_measure(trained, str(single))}." for single, weight in names])


def bound(trained: FittedModel) -> str:
    """The bound, the value reached, and whether the bound changed the fit."""
    fairness, estimator = trained.fit.fairness, trained.estimator
    reached = f"On the training rows the unfairness is {number(fairness.value)}"
    if fairness.bound is None:
        return f"The model was fitted with a fixed penalty, and no bound. {reached}."
    if estimator.r == 1:
        return f"The model was fitted with r = 1, which means no bound. {reached}."
    limit = f"{'' if estimator.r is None else 'r = '}{fairness.bound:g}"
    if fairness.value > fairness.bound + 1e-7 * max(fairness.bound, 1):
        return f"The bound is {limit}. {reached}, which is above the bound."
    if not fairness.active:
        return f"The bound is {limit}. {reached}, so the bound did not change the model."
    text = f"The bound is {limit}. {reached}. The bound binds: it changed the model."
    if isinstance(estimator, Confident) and TIGHTENED in fairness.components:
        text += (
            f" It was tightened to {number(fairness.components[TIGHTENED])}, so that r holds in "
            f"the population with {100 * estimator.confidence:g}% confidence."
        )
    return text


def account(trained: FittedModel) -> Iterator[Part]:
    """The section on the model and the bound."""
    design, estimator = trained.design, trained.estimator
    n = len(design.predictor_variables)
    yield Text(
        f"The model predicts {target(trained)}. It has {n:,} predictor{'s' * (n != 1)}, and was "
        f"fitted to {count(trained.layout.n_rows)} rows by {estimator.name}, with the aim of "
        f"limiting its dependence on {joined(design.sensitive_variables)}: the sensitive "
        "attributes, S for short."
    )
    yield Text(_METHODS[estimator.name])
    yield use_of_sensitive(trained)
    yield Heading("The bound")
    yield from _definition(trained)
    yield Text(bound(trained))
    components = [(name, number(value)) for name, value in trained.fit.fairness.components.items()]
    yield Facts([*fairness_facts(trained), *components, *setting_facts(trained)])
    yield Heading("What a bound does not promise")
    yield Items(_LIMITS)
