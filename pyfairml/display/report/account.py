"""The model and its bound, in plain words."""

from collections.abc import Iterable, Iterator

from pyfairml.display.overview import fairness_facts, setting_facts
from pyfairml.display.report.content import Facts, Heading, Items, Part, Text
from pyfairml.display.tables import count, number
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.confidence import TIGHTENED, Confident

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


def use_of_sensitive(model: FittedModel) -> Text:
    """Whether prediction reads S."""
    names = joined(model.design.sensitive_variables)
    if not model.fit.needs_sensitive:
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
    return Text(text, "Prediction uses the sensitive attributes.")


def _definition(model: FittedModel) -> Iterator[Part]:
    name, measures = model.fit.fairness.definition, model.estimator.measures(model.fit)
    if len(measures) == 1:
        yield Text(f'"Unfairness" here ({name}) means {measures[0][1]}.')
    elif measures:
        yield Text('"Unfairness" here means a weighted sum of these measures:')
        yield Items([f"{weight:g} × {meaning}." for weight, meaning in measures])


def bound(model: FittedModel) -> str:
    """The bound, the value reached, and whether the bound changed the fit."""
    fairness, estimator = model.fit.fairness, model.estimator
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


def account(model: FittedModel) -> Iterator[Part]:
    """The section on the model and the bound."""
    design, estimator = model.design, model.estimator
    n = len(design.predictor_variables)
    yield Text(
        f"The model predicts {design.response.target}. It has {n:,} predictor{'s' * (n != 1)}, "
        f"and was fitted to {count(model.layout.n_rows)} rows by {estimator.name}, with the aim of "
        f"limiting its dependence on {joined(design.sensitive_variables)}: the sensitive "
        "attributes, S for short."
    )
    yield from map(Text, filter(None, [estimator.description, model.choice]))
    yield use_of_sensitive(model)
    yield Heading("The bound")
    yield from _definition(model)
    yield Text(bound(model))
    components = [(name, number(value)) for name, value in model.fit.fairness.components.items()]
    yield Facts([*fairness_facts(model), *components, *setting_facts(model)])
    yield Heading("What a bound does not promise")
    yield Items(_LIMITS)
