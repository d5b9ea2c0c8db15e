"""The numbers behind a model's diagnostic plots: rows beside their predictions and residuals."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from scipy.special import ndtri

from pyfairml.core.types import Array, Indices
from pyfairml.design.sample import Sample
from pyfairml.evaluation.estimates import whole_weights
from pyfairml.evaluation.groups import FEWEST_SHOWN, extra_columns, find_groups, read_attributes
from pyfairml.evaluation.options import AuditOptions
from pyfairml.evaluation.scores import Scorer, each_class
from pyfairml.fitted.model import FittedModel
from pyfairml.responses import Survival
from pyfairml.rows.block import Columns

#: The positions of the rows in each group, by its label.
Members: TypeAlias = dict[str, Indices]
_link = partial(extra_columns, slice(None))


class Diagnostics:
    """A sample's responses beside a model's predictions for it, gathered in memory."""

    def __init__(self, model: FittedModel, sample: Sample) -> None:
        self.model, self.response, self.family = model, model.design.response, model.fit.family
        link = model.fit.link
        self._rows = sample.rows.map(
            lambda b: replace(b, columns=Columns.of(b.y[:, :0]), q=0, extra=link(b))
        ).cached()
        self._block = block = self._rows.to_arrays()
        self.y, self.weights, self.eta = block.y, block.weights, block.with_offset(_link(block))
        self.mean = self.family.inverse_link(self.eta)

    @cached_property
    def residuals(self) -> Array:
        """Deviance residuals, with a column for each response."""
        return self.family.residuals(self._rows, _link)(self._block).reshape(len(self.y), -1)

    @property
    def outcome(self) -> Array:
        """The response as the family sets it against η: for survival, −log time."""
        return self.family.outcome(self._rows)(self._block)[:, 0]

    @cached_property
    def expected_events(self) -> Array:
        """Cox-Snell residuals: the hazard that each row accumulates while it is at risk."""
        (scorer,) = Scorer.of_fits(self.model, {"": self.model.fit})
        assert isinstance(self.response, Survival)
        return replace(scorer, link=_link).expected_events(self.response, self._block)[:, 0]

    def residual_hazard(self) -> tuple[Array, Array]:
        """The Cox-Snell residuals of the events, and their Nelson–Aalen cumulative hazard.

        Under the model they are censored unit exponentials, so the two are equal.
        """
        values, runs = np.unique(self.expected_events, return_inverse=True)
        weights = whole_weights(self._block, self._rows.layout)
        events = np.bincount(runs, weights * self.y[:, 1])
        at_risk = np.cumsum(np.bincount(runs, weights)[::-1])[::-1]
        return values[events > 0], np.cumsum(events / at_risk)[events > 0]

    def normal_scores(self, output: int) -> tuple[Array, Array, tuple[float, float]]:
        """Normal quantiles, the sorted residuals, and the line through their quartiles."""
        order = np.argsort(self.residuals[:, output])
        residuals, weights = self.residuals[order, output], self.weights[order]
        low, high = quantiles(residuals, weights, [0.25, 0.75])
        line = (high - low) / (2 * ndtri(0.75)), (low + high) / 2
        return ndtri((np.cumsum(weights) - weights / 2) / weights.sum()), residuals, line

    @property
    def called(self) -> Indices:
        """Each row's predicted class: by the model's own threshold, or else the most probable."""
        probability = each_class(self.mean)
        if (rule := self.model.fit.decision_rule()) is None:
            return probability.argmax(axis=1)
        return np.where(probability[:, rule[1]] > rule[0], rule[1], 1 - rule[1])

    def confusion(self) -> Array:
        """The weight of the rows in each observed class (down) and predicted class (across)."""
        table = np.zeros((len(self.response.classes),) * 2)
        np.add.at(table, (each_class(self.y).argmax(axis=1), self.called), self.weights)
        return table

    def roc(self, output: int) -> tuple[Array, Array, float]:
        """A class's false-positive and true-positive rates, and the area under that curve."""
        score = (self.eta if self.eta.shape[1] == 1 else self.mean)[:, output]
        order, event = np.argsort(-score), self.y[:, output]
        ends = np.append(np.diff(score[order]) != 0, True)
        totals = np.cumsum((self.weights * [1 - event, event])[:, order], axis=1)[:, ends]
        with np.errstate(invalid="ignore"):
            false, true = np.pad(totals / totals[:, -1:], [(0, 0), (1, 0)])
        return false, true, float(np.trapezoid(true, false))


def quantiles(values: Array, weights: Array, levels: Any) -> Array:
    """Weighted quantiles, each of which is one of the values."""
    return np.quantile(values, levels, weights=weights, method="inverted_cdf")


def binned_means(x: Array, y: Array, weights: Array, most: int = 20) -> tuple[Array, Array]:
    """The means of x and of y, in bins of x of about equal weight."""
    finite = np.isfinite(x) & np.isfinite(y)
    x, y, weights = x[finite], y[finite], weights[finite]
    if not len(x):
        return x, y
    count = int(np.clip(np.sqrt(len(x)) / 2, 2, most))
    edges = quantiles(x, weights, np.arange(1, count) / count)
    bins = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
    total = np.bincount(bins, weights)
    return np.bincount(bins, weights * x) / total, np.bincount(bins, weights * y) / total


def members(sample: Sample, data: Any, most: int, **options: Any) -> list[tuple[str, Members]]:
    """Each attribute's groups, with the rarest of over ``most`` as one, and none of very few."""
    chosen, found = AuditOptions(**options), []
    rows, _, levels = read_attributes(sample, data, chosen)
    weights = counts = rows.collect(lambda block: block.weights)
    if not rows.layout.frequency:  # a person who has several rows counts once
        counts = weights / rows.collect(partial(whole_weights, layout=rows.layout))
    for one in find_groups(sample, rows, levels, chosen, crossed=False)[0]:
        codes = np.concatenate(list(rows.each(one.codes)))
        sizes = np.bincount(codes, weights)
        kept = np.sort(np.argsort(-sizes, kind="stable")[: most - (len(sizes) > most)])
        groups = {one.labels[k]: np.flatnonzero(codes == k) for k in kept}
        groups[f"{len(sizes) - len(kept):,} others"] = np.flatnonzero(~np.isin(codes, kept))
        if shown := {n: at for n, at in groups.items() if counts[at].sum() > FEWEST_SHOWN - 1e-6}:
            found.append((one.name, shown))
    return found
