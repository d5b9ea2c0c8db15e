"""Every measure of every model in every group, and the paired differences between models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from pyfairml.core.types import Array, Indices
from pyfairml.evaluation.audit.bins import quantiles
from pyfairml.evaluation.audit.distance import Distributions
from pyfairml.evaluation.audit.intervals import Figure
from pyfairml.evaluation.audit.measures import OF_ERROR, Reading, Term, Terms
from pyfairml.evaluation.audit.ranking import Ranking
from pyfairml.evaluation.audit.scored import Places, Scored
from pyfairml.evaluation.audit.totals import estimate
from pyfairml.rows.block import Block

#: A model's position and a measure's name, to a figure for each output or one for all of them.
Figures: TypeAlias = dict[tuple[int, str], list[Figure]]

#: How many bands of prediction a calibration table has.
BANDS = 5
_OF_CALIBRATION = (
    "mean_observed",
    "mean_prediction",
    "mean_residual",
    "observed_over_expected",
)


def _terms(places: Places, reading: Reading, model: int, block: Block) -> Terms:
    return reading.terms(block, places.response(block), places.link(block, model))


def _score(places: Places, reading: Reading, model: int, output: int, block: Block) -> Array:
    return reading.score(places.link(block, model))[:, output]


@dataclass(frozen=True, eq=False)
class Measured:
    """The scored rows under each model's reading, and what is measured on them.

    Attributes:
        by_group: The figures in all groups.
        cost: The first model's error less each other's, on all rows.
        distributions: For each model, those of each output.
        sizes: A figure whose ``n`` and ``units`` are those of the groups themselves.
        sample: The rows, or a random share of them if they are many.
    """

    scored: Scored
    readings: Sequence[Reading]
    seed: int
    sizes: Figure
    sample: Block
    by_group: Figures = field(default_factory=dict)
    cost: Figures = field(default_factory=dict)
    distributions: list[list[Distributions]] = field(default_factory=list)

    @classmethod
    def of(cls, scored: Scored, readings: Sequence[Reading], seed: int) -> "Measured":
        """Make the passes."""
        places = scored.places
        over_groups = partial(estimate, scored.light, places.codes, places.n_groups)
        (sizes,) = over_groups(lambda b: {"": Term("mean", np.zeros((len(b), 1)))})[""]
        found = cls(scored, readings, seed, sizes, scored.gather(0, seed))
        terms = [partial(_terms, places, reading, at) for at, reading in enumerate(readings)]
        for model, reading in enumerate(readings):
            figures = over_groups(terms[model])
            found.by_group.update({(model, name): parts for name, parts in figures.items()})
            outputs = range(len(figures["mean_prediction"]))
            scores = [partial(_score, places, reading, model, output) for output in outputs]
            found.distributions.append(
                [Distributions.of(scored, score, found.sample, sizes.units) for score in scores]
            )
        if places.n_responses:
            found._add_costs(terms)
            if readings[0].kind in ("binary", "survival"):
                found._add_rankings()
        return found

    def _add_costs(self, terms: Sequence[Callable[[Block], Terms]]) -> None:
        def differences(block: Block) -> dict[tuple[int, str], Term]:
            own, *others = (of_model(block) for of_model in terms)
            return {
                (model, name): Term("mean", term.a - other[name].a, jump=term.scale == "share")
                for model, other in enumerate(others, start=1)
                for name, term in own.items()
                if name in OF_ERROR
            }

        found = estimate(self.scored.light, lambda b: np.zeros((len(b), 1), int), 1, differences)
        for (model, name), parts in found.items():
            own, other = self.by_group[0, name], self.by_group[model, name]
            for k, part in enumerate(parts):
                if own[k].scale == "root":  # √a − √b = (a − b) / (√a + √b)
                    both = own[k].estimate[0] + other[k].estimate[0] or 1.0
                    parts[k] = replace(
                        part, ratio=part.ratio / both, variance=part.variance / both**2
                    )
            self.cost[model, name] = parts

    def _add_rankings(self) -> None:
        scored, places = self.scored, self.scored.places
        is_survival = self.readings[0].kind == "survival"
        name = "concordance" if is_survival else "auc"
        parts: list[list[Figure]] = [[] for _ in self.readings]
        for at, span in enumerate(places.spans):
            block = scored.gather(at, self.seed) if at and scored.is_thinned else self.sample
            y, group = places.response(block), places.codes(block)[:, at] - span.start
            time, status = y.T if is_survival else (1 - y[:, 0], y[:, 0])
            ranking = Ranking(block, group, time, status, scored.rows.layout.frequency)
            risks = (block.with_offset(places.link(block, k))[:, 0] for k in range(len(parts)))
            found = [ranking.measure(risk) for risk in risks]
            for model, (value, influence) in enumerate(found):
                parts[model].append(ranking.figure(value, influence))
                if model and not at:
                    paired = ranking.figure(found[0][0] - value, found[0][1] - influence)
                    self.cost[model, name] = [replace(paired, scale="mean", step=0 * value)]
        for model, figures in enumerate(parts):
            self.by_group[model, name] = [Figure.join(figures)]

    def calibration(self, output: int) -> dict[str, Figure]:
        """The first model's figures in bands of one output's prediction, ``BANDS`` to a group."""
        places, reading = self.scored.places, self.readings[0]
        score = partial(_score, places, reading, 0, output)
        cuts = quantiles(score(self.sample), self.sample.weights, BANDS)
        single = [0, *places.attributes]

        def codes(block: Block) -> Indices:
            band = np.searchsorted(cuts, score(block))[:, None]
            return places.codes(block)[:, single] * BANDS + band

        def terms(block: Block) -> Terms:
            return {
                name: replace(term, a=term.a[:, [output]])
                for name, term in _terms(places, reading, 0, block).items()
                if name in _OF_CALIBRATION
            }

        size = places.spans[single[-1]].stop * BANDS
        found = estimate(self.scored.light, codes, size, terms)
        return {name: figure for name, (figure,) in found.items()}
