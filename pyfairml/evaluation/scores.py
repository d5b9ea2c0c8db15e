"""``Scores``: predictions, outcomes and groups, from which every figure is measured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from numbers import Real
from typing import Any

import numpy as np

from pyfairml.core.errors import InputError, listing, suggestion
from pyfairml.core.types import Array, Indices
from pyfairml.design.variable import match_levels, native
from pyfairml.evaluation.groups import EVERYONE, Grouping, extra_columns
from pyfairml.evaluation.options import AuditOptions
from pyfairml.families.base import Baseline, Family
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.responses import Binary, Numeric, Response, Survival
from pyfairml.rows.block import Block, Columns, Predictor
from pyfairml.rows.quantiles import quantiles
from pyfairml.rows.rows import Rows

#: The most rows that are ever gathered in one place, beyond those of small groups.
MOST_GATHERED = 200_000


def each_class(values: Array) -> Array:
    """One column for each class, given those or the one column of a binary event."""
    return np.hstack([1 - values, values]) if values.shape[1] == 1 else values


def exposure(block: Block) -> Array:
    """Each row's exposure times exp(offset), (n, 1)."""
    return np.exp(block.with_offset(np.zeros((len(block), 1))))


def is_amount(response: Response) -> bool:
    """Whether a response is a count or an amount that is never negative, so ratios suit it."""
    return isinstance(response, Numeric) and response.support.low >= 0


def without_offset(block: Block) -> Block:
    """The same rows at an offset of 0 and an exposure of 1."""
    return replace(block, offset=None)


@dataclass(frozen=True)
class DecisionRule:
    """Which predictions are measured, and which rows are selected.

    Attributes:
        classes: The positions of the classes that are measured, each against the rest.
        thresholds: For each output, a row is selected if its prediction is above this. With
            none, it is selected for its most probable class, if there are classes.
        horizon: The time by which a survival model's probability of the event is taken.
        is_named: Whether the user or the model chose the classes.
        rate: The share of rows that a model was fitted to select.
    """

    classes: tuple[int, ...] = ()
    thresholds: tuple[float, ...] = ()
    horizon: float | None = None
    is_named: bool = False
    rate: float | None = None

    @classmethod
    def of(cls, estimator: Estimator, fit: Fit) -> "DecisionRule":
        """A fit's own rule, which is empty if it has none."""
        own, rate = fit.decision_rule(), estimator.arguments().get("rate")
        return cls() if own is None else cls((own[1],), (own[0],), rate=rate)


@dataclass(frozen=True, eq=False)
class Scorer:
    """One source of predictions: a fit, or scores from elsewhere.

    Attributes:
        names: What it is called. Models that coincide are one scorer with several names.
        link: Gives a fit's linear predictor without the offset, or else the scores themselves.
        rule: A fit's own decision rule, until ``Scores`` settles the one to use.
        is_mean: Whether a prediction estimates the response, or only ranks the rows.
        per_exposure: Whether scores are to be multiplied by the exposure.
        rises_with: For two classes, the position of the one that higher values point to.
    """

    names: tuple[str, ...]
    link: Predictor
    family: Family | None = None
    baseline: Baseline | None = None
    rule: DecisionRule = DecisionRule()
    is_mean: bool = True
    per_exposure: bool = False
    rises_with: int = 1

    @classmethod
    def of_fits(cls, model: FittedModel, fits: Mapping[str, Fit]) -> list["Scorer"]:
        """One for each distinct one of some named fits: a model's own, or others to its rows."""
        found, arranged = [], None
        for fit in dict.fromkeys(fits.values()):
            baseline, rule = None, DecisionRule.of(model.estimator, fit)
            if isinstance(model.design.response, Survival) and fit is model.fit:
                baseline = model.baseline
            elif isinstance(model.design.response, Survival):
                arranged = arranged or fit.family.arrange(model.require_sample("This").rows)
                baseline = fit.family.baseline(fit.set_aside.usable(arranged), fit.link)
            names = tuple(name for name in fits if fits[name] is fit)
            found.append(cls(names, fit.link, fit.family, baseline, rule))
        return found

    @property
    def sign(self) -> int:
        """−1 for mere scores that fall as the measured class becomes more likely, else 1."""
        return -1 if not self.is_mean and self.rule.classes == (1 - self.rises_with,) else 1

    def eta(self, block: Block) -> Array:
        """A fit's linear predictor with the offset, or else the scores."""
        if self.family is not None:
            return block.with_offset(self.link(block))
        return self.link(block) * exposure(block) if self.per_exposure else self.link(block)

    def follow_up(self, block: Block) -> tuple[Any, Array]:
        """Each row's stratum, and the time up to which a survival fit knows its hazard, (n, 1)."""
        assert self.baseline is not None
        stratum = block.y[:, -1:].astype(np.intp) if len(self.baseline.ends) > 1 else 0
        return stratum, self.baseline.ends[stratum]

    def hazard(self, block: Block, times: Array) -> Array:
        """A survival fit's cumulative hazard by some times, or by the end of follow-up."""
        assert self.baseline is not None
        stratum, end = self.follow_up(block)
        return self.baseline.cumulative(np.minimum(times, end), self.eta(block), stratum)

    def expected_events(self, response: Survival, block: Block) -> Array:
        """The hazard that each row accumulates while it is at risk, (n, 1)."""
        start, until = response.start(block.y), self.hazard(block, response.time(block.y)[:, None])
        return until if start is None else until - self.hazard(block, start[:, None])

    def mean(self, block: Block) -> Array:
        """The expected response, or the probability of every class."""
        if self.baseline is not None:
            return -np.expm1(-self.hazard(block, np.array(self.rule.horizon)))
        eta = self.eta(block)
        mean = eta if self.family is None else self.family.inverse_link(eta)
        if self.rule.classes and self.is_mean:
            return each_class(mean)[:, :: 1 if self.rises_with else -1]
        return mean

    def prediction(self, block: Block) -> Array:
        """The ``mean`` of each measured output. For survival, the risk by the horizon."""
        mean = self.mean(block)
        return mean[:, self.rule.classes] if self.rule.classes and self.is_mean else mean

    def risk(self, block: Block) -> Array:
        """What rises with each output's prediction, and keeps apart values that it would round."""
        eta, classes = self.eta(block), self.rule.classes
        if classes and eta.shape[1] == 1:
            return eta * np.where(np.equal(classes, self.rises_with), 1.0, -1.0)
        return eta if self.baseline is not None else self.prediction(block)

    def relative_risk(self, output: int, block: Block) -> Array:
        """One output's ``risk`` at an offset of 0 and an exposure of 1."""
        return self.risk(without_offset(block))[:, output]

    def selected(self, block: Block, prediction: Array) -> Array | None:
        """Whether each row is selected, as 0 or 1, if there is a rule."""
        if self.rule.thresholds:
            return 1.0 * (self.sign * prediction > self.sign * np.array(self.rule.thresholds))
        if self.rule.classes and self.is_mean:
            return 1.0 * (self.mean(block).argmax(axis=1)[:, None] == self.rule.classes)
        return None


@dataclass(frozen=True, eq=False)
class Scores:
    """Rows whose y is the response, if it is known, with predictions and groups beside them.

    A function that is passed over the rows may use the other fields, but not this object.

    Attributes:
        scorers: Each with its settled rule.
        groupings: The one group of all rows, the attributes, then their intersections.
        codes: Gives each row's place in the list of all groups, with a column for each grouping.
    """

    rows: Rows
    response: Response
    scorers: Sequence[Scorer]
    groupings: Sequence[Grouping]
    codes: Callable[[Block], Indices]

    @classmethod
    def of(
        cls,
        rows: Rows,
        response: Response,
        scorers: Sequence[Scorer],
        groupings: Sequence[Grouping],
        options: AuditOptions,
        links: Predictor | None = None,
    ) -> "Scores":
        """Predict and find the groups once. ``links`` may give all scorers' side by side."""
        predictors = [partial(_tied, one.link) if one.family else one.link for one in scorers]
        predictors = predictors if links is None else [partial(_tied, links)]
        groupings = [EVERYONE, *groupings]
        starts = list(accumulate((len(one.labels) for one in groupings), initial=0))

        def scored(block: Block) -> Block:
            parts: list[Any] = [one.codes(block) + starts[k] for k, one in enumerate(groupings)]
            parts += [one.numbers(block) for one in groupings if one.numbers is not None]
            parts += [predict(block) for predict in predictors]
            return replace(block, extra=np.asfortranarray(np.column_stack(parts)))

        rows, column, read = rows.map(scored).cached(), len(groupings), []
        for k, one in enumerate(groupings):
            numbers = None if one.numbers is None else partial(extra_columns, column)
            read.append(replace(one, codes=partial(_codes, k, starts[k]), numbers=numbers))
            column += numbers is not None
        total = max(rows.each(lambda block: extra_columns(slice(None), block).shape[1]))
        places = np.split(np.arange(column, total), len(scorers))
        kept = [
            replace(scorer, link=partial(extra_columns, slice(at[0], at[-1] + 1)))
            for scorer, at in zip(scorers, places, strict=True)
        ]
        settled = _settle_rules(rows, response, kept, options)
        return cls(rows, response, settled, read, partial(_codes, slice(len(groupings)), 0))

    @property
    def has_response(self) -> bool:
        """Whether the rows came with their response."""
        return bool(self.rows.layout.response.names)

    @property
    def outputs(self) -> list[str]:
        """The name of each class or response that is measured."""
        response, classes = self.response, self.scorers[0].rule.classes
        names = (response.label,) if isinstance(response, Survival) else response.outputs
        return [str(response.classes[at]) for at in classes] or list(names)

    @property
    def other_class(self) -> str | None:
        """Of two classes, the one that is not measured, if nobody has said which is favourable."""
        rule = self.scorers[0].rule
        if isinstance(self.response, Binary) and not rule.is_named:
            return str(self.response.classes[1 - rule.classes[0]])
        return None

    @property
    def attributes(self) -> list[Grouping]:
        """The groupings by one attribute."""
        return [one for one in self.groupings[1:] if not one.crossed]

    @cached_property
    def spans(self) -> list[Indices]:
        """The places of each grouping's groups in the list of all groups."""
        ends = accumulate((len(grouping.labels) for grouping in self.groupings), initial=0)
        return [np.arange(start, stop) for start, stop in pairwise(ends)]

    @cached_property
    def names(self) -> list[tuple[str, str]]:
        """The attribute and the label of each group, in all groupings."""
        return [(one.name, label) for one in self.groupings for label in one.labels]

    @cached_property
    def light(self) -> Rows:
        """The rows without S and X."""
        return self.rows.map(lambda b: replace(b, columns=Columns.of(np.zeros((len(b), 0))), q=0))

    def gather(self, grouping: Grouping, seed: int) -> Block:
        """All rows, or if they are many, a random share of each large group of one grouping."""
        rows, size = self.light, len(grouping.labels)
        if rows.layout.n_rows <= MOST_GATHERED:
            return Block.stack(list(rows.each(lambda block: block)))
        counts = rows.sum(lambda block: np.bincount(grouping.codes(block), minlength=size))
        chance = MOST_GATHERED / size / counts

        def drawn(block: Block, start: Array) -> Block:
            draws = np.random.default_rng([seed, int(start)]).random(len(block))
            return block.take(np.flatnonzero(draws < chance[grouping.codes(block)]))

        return Block.stack(list(rows.each(drawn, rows.scan(lambda block: np.array(len(block))))))


def _tied(link: Predictor, block: Block) -> Array:
    """η to 13 digits. The last ones depend on a row's place in its block, and would part ties."""
    fraction, exponent = np.frexp(link(block))
    return np.ldexp(np.rint(fraction * 2.0**43), exponent - 43)


def _codes(columns: int | slice, start: int, block: Block) -> Indices:
    return extra_columns(columns, block).astype(np.intp) - start


def _settle_rules(
    rows: Rows, response: Response, scorers: Sequence[Scorer], options: AuditOptions
) -> list[Scorer]:
    """Give every scorer the same classes and horizon, and a threshold of its own.

    The user's choice comes first, then a fit's own rule, then the customary one.
    """
    own = next((one.rule for one in scorers if one.rule.classes), DecisionRule())
    classes = own.classes if options.positive is None else _positions(response, options.positive)
    is_named, binary = bool(classes), isinstance(response, Binary)
    if not is_named:
        classes = (scorers[0].rises_with,) if binary else (*range(len(response.classes)),)
    horizon = options.horizon
    if baseline := next((one.baseline for one in scorers if one.baseline is not None), None):
        horizon = float(horizon or np.quantile(np.unique(baseline.times), 0.5, method="lower"))
        if horizon > (end := baseline.ends.max()):
            raise InputError(f"horizon={horizon:g} is past the end of follow-up, at {end:g}.")
    elif horizon is not None:
        raise InputError("horizon is a time, for Cox models. Leave it out.")
    names = [name for one in scorers for name in one.names]
    given = options.threshold
    given = given if isinstance(given, Mapping) else dict.fromkeys(names, given)
    for name in (name for name in given if name not in names):
        raise InputError(f"threshold names {name!r}. The predictions are {listing(names)}.")
    settled = []
    for scorer in scorers:
        threshold, rule, rate = given.get(scorer.names[0]), scorer.rule, options.rate
        if threshold is not None and scorer.is_mean and (classes or baseline):
            _check_probability(threshold, len(scorers) > 1 and given is not options.threshold)
        elif threshold is None and rule.thresholds:
            threshold = rule.thresholds[0] if rule.classes == classes else 1 - rule.thresholds[0]
        elif threshold is None and rule.rate:
            rate = rate or (rule.rate if rule.classes == classes else 1 - rule.rate)
        elif threshold is None and binary and scorer.is_mean:
            threshold = 0.5
        each = () if threshold is None else (float(threshold),) * len(classes or response.outputs)
        scorer = replace(scorer, rule=DecisionRule(classes, each, horizon, is_named))
        settled.append(scorer if rate is None else _at_rate(rows, scorer, rate))
    return settled


def _positions(response: Response, positive: Any) -> tuple[int, ...]:
    if not response.classes:
        raise InputError("positive names a class, and this response has none. Leave it out.")
    is_label = isinstance(native(positive), str | Real)
    (at,) = match_levels([native(positive)], response.classes) if is_label else (-1,)
    if at < 0:
        raise InputError(
            f"positive={positive!r} is not a class of {response.label!r}."
            f"{suggestion(positive, response.classes)} Choose from {listing(response.classes)}."
        )
    return (int(at),)


def _check_probability(threshold: float, is_shared: bool) -> None:
    if not 0 <= threshold <= 1:
        hint = f" For {threshold:g}%, pass {threshold / 100:g}." * (1 < threshold <= 100)
        hint += " For scores on other scales, give rate, or a dict of thresholds." * is_shared
        raise InputError(f"threshold is a probability, from 0 to 1, not {threshold!r}.{hint}")


def _at_rate(rows: Rows, scorer: Scorer, rate: float) -> Scorer:
    """The thresholds that select the share nearest to ``rate``. Equal predictions fare alike."""

    def merit(block: Block) -> Array:
        return scorer.sign * scorer.prediction(block)

    (cut,) = quantiles(rows, merit, [1 - rate])

    def around(block: Block) -> Array:
        values = merit(block)
        below = np.where(values < cut, values, -np.inf).max(axis=0)
        return np.array([block.weights @ (values > cut), block.weights @ (values >= cut), below])

    parts = np.array(list(rows.each(around)))
    without, with_ties = np.abs(parts[:, :2].sum(axis=0) / rows.layout.nobs - rate)
    below = parts[:, 2].max(axis=0)
    below = np.where(np.isfinite(below), below, np.nextafter(cut, -np.inf))
    thresholds = scorer.sign * np.where(with_ties < without - 1e-12, below, cut)
    return replace(scorer, rule=replace(scorer.rule, thresholds=tuple(thresholds.tolist())))
