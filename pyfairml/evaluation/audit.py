"""The figures of an audit, as tidy frames with one figure to a row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note, listing, suggestion
from pyfairml.core.types import Array, Indices, Mask
from pyfairml.evaluation.contrasts import Contrast, Difference, Distance, Gap, Ratio, Standardised
from pyfairml.evaluation.estimates import GroupEstimate, estimate, members, whole_weights
from pyfairml.evaluation.groups import ALL, FEWEST_SHOWN, is_grouped, is_under, row_count
from pyfairml.evaluation.independence import independence
from pyfairml.evaluation.measures import (
    LABELS,
    OF_ACCURACY,
    OF_PREDICTIONS,
    OF_THE_DATA,
    Term,
    terms,
)
from pyfairml.evaluation.options import AuditOptions
from pyfairml.evaluation.proxies import proxies
from pyfairml.evaluation.ranking import Ranking
from pyfairml.evaluation.scores import MOST_GATHERED, Scores, exposure, is_amount, without_offset
from pyfairml.responses import Binary, Response, Survival
from pyfairml.rows.block import Block

#: The values of ``among``: all groups, those that may be printed, or those that are not small.
EVERY, SHOWN, LARGE = "all", "shown", "large"
_WHAT = ["model", "output", "measure"]
_FIGURE = ["estimate", "conf_low", "conf_high"]
_SIZE = ["n", "small", "suppressed"]
_OF_BANDS = (*OF_THE_DATA, *OF_PREDICTIONS, "mean_residual", "observed_over_expected")
#: With more distinct predictions than this, distributions are compared at as many quantiles.
_MOST_STEPS = 4096
_Estimates: TypeAlias = dict[tuple[int, str], list[GroupEstimate]]


@dataclass(frozen=True, kw_only=True)
class Setting:
    """The circumstances of an audit, as plain values.

    The first four are those of a model's own audit. ``training`` is None if it cannot be known.

    Attributes:
        other_class: The other of two classes, if neither was named as the favourable one.
        models: The names of each of the predictions that differ from one another. ``thresholds``,
            ``signs`` and ``are_means`` have an entry for each, as in ``Scorer``.
        n_ranked: About how many rows were sampled for AUC and concordance, if not all.
    """

    model: str | None = None
    formula: str | None = None
    training: bool | None = False
    undeclared: tuple[str, ...] = ()
    response: Response
    outputs: tuple[str, ...]
    other_class: str | None
    models: tuple[tuple[str, ...], ...]
    thresholds: tuple[tuple[float, ...], ...]
    signs: tuple[int, ...]
    are_means: tuple[bool, ...]
    rate: float | None
    horizon: float | None
    n_rows: int
    n_ranked: int | None
    has_response: bool
    weights: str | None
    min_size: int
    alpha: float
    random_state: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Findings:
    """All that an audit found. ``Audit`` describes the frames."""

    groups: pd.DataFrame
    overall: pd.DataFrame
    by_group: pd.DataFrame
    gaps: pd.DataFrame
    cost: pd.DataFrame
    gap_differences: pd.DataFrame
    reference: pd.DataFrame
    calibration: pd.DataFrame
    lift: pd.DataFrame
    proxies: pd.DataFrame
    dependence: pd.DataFrame
    setting: Setting
    warnings: tuple[Note, ...]


def audit_scores(
    scores: Scores, options: AuditOptions, notes: list[Note], design: Any = None, **of_model: Any
) -> Findings:
    """Audit scores. A model's own audit gives its design, and the first fields of ``Setting``."""
    if not scores.attributes:
        raise InputError(notes[-1].text)
    measured, layout, scorers = _Measured(scores, options), scores.rows.layout, scores.scorers
    closest, of_proxies = proxies(scores, design, options.alpha)
    weighted = scores.rows.sum(lambda b: np.abs(whole_weights(b, layout) - 1).max() > 1e-9)
    kind = None if is_grouped(layout) else "frequency" if layout.frequency else "sampling"
    setting = Setting(
        **of_model,
        response=scores.response,
        outputs=tuple(scores.outputs),
        other_class=scores.other_class,
        models=tuple(one.names for one in scorers),
        thresholds=tuple(one.rule.thresholds for one in scorers),
        signs=tuple(one.sign for one in scorers),
        are_means=tuple(one.is_mean for one in scorers),
        rate=options.rate and float(options.rate),
        horizon=scorers[0].rule.horizon,
        n_rows=row_count(layout),
        n_ranked=MOST_GATHERED if layout.n_rows > MOST_GATHERED else None,
        has_response=scores.has_response,
        weights=kind if weighted else None,
        min_size=int(options.min_size),
        alpha=float(options.alpha),
        random_state=int(options.random_state),
    )
    gaps, gap_differences = measured.gaps()
    return Findings(
        groups=measured.groups(),
        overall=measured.overall(),
        by_group=measured.by_group(),
        gaps=gaps,
        cost=measured.cost(),
        gap_differences=gap_differences,
        reference=measured.reference(),
        calibration=measured.calibration(),
        lift=measured.lift(),
        proxies=closest,
        dependence=independence(scores, options.permutations, options.random_state),
        setting=setting,
        warnings=(*notes, *measured.doubts(), *of_proxies),
    )


def _cuts(values: Array, weights: Array, count: int) -> Array:
    """The distinct values that cut gathered rows into ``count`` parts of about equal weight."""
    # The margin keeps the rounding of the weights from moving a cut by a row.
    shares = np.arange(1, count) / count * (1 - 1e-11)
    return np.unique(np.quantile(values, shares, weights=weights, method="inverted_cdf"))


def _holm(pvalues: Array) -> Array:
    """Holm's adjusted p-values. statsmodels' function collects garbage, at 50 ms a call."""
    order = np.argsort(pvalues)  # with any NaN last
    scaled = pvalues[order] * (np.isfinite(pvalues).sum() - np.arange(len(order)))
    return np.minimum(np.maximum.accumulate(scaled), 1.0)[np.argsort(order)]


class _Measured:
    """Every measure's ``contrasts`` of groups, by scorer and output, and the frames that follow."""

    def __init__(self, scores: Scores, options: AuditOptions) -> None:
        self.scores, self.options, self.alpha = scores, options, options.alpha
        rows = scores.light
        self.rows = rows.sorted_by(lambda block: block.groups) if rows.layout.has_groups else rows
        self.sample = scores.gather(scores.groupings[0], options.random_state)
        self.names, outputs = scores.names, [*scores.outputs, str(scores.other_class), ALL]
        found = dict(self._contrasts(self._estimates() | self._rankings()))
        keys = sorted(found, key=lambda k: (k[0], outputs.index(k[1]), [*LABELS].index(k[2])))
        self.contrasts = {key: found[key] for key in keys}
        self.n = found[0, outputs[0], "mean_prediction"].base.n

    def _estimates(self) -> _Estimates:
        response, scorers = self.scores.response, self.scores.scorers
        origins = [one.prediction(without_offset(self.sample))[0] for one in scorers]

        def of_block(block: Block) -> dict[tuple[int, str], Term]:
            found: dict[tuple[int, str], Term] = {}
            for k, scorer in enumerate(scorers):
                score = scorer.sign * (scorer.prediction(without_offset(block)) - origins[k])
                own = {"score": Term("positive", score), "square": Term("positive", score**2)}
                found |= {(k, n): t for n, t in (terms(response, scorer, block) | own).items()}
            return found

        def partner(key: tuple[int, str]) -> tuple[int, str]:
            return (key[0], "score") if key[1] == "square" else (0, key[1])

        return estimate(self.rows, self.scores.codes, len(self.names), of_block, partner)

    def _rankings(self) -> _Estimates:
        scores, response, parts = self.scores, self.scores.response, []
        if not scores.has_response or not isinstance(response, Binary | Survival):
            return {}
        for grouping in scores.groupings:
            block = scores.gather(grouping, self.options.random_state)
            (ranking,) = Ranking.each(block, grouping, response, scores.scorers[0].rule.classes)
            risks = [scorer.risk(block)[:, 0] for scorer in scores.scorers]
            parts.append(ranking.estimates(risks, scores.rows.layout.frequency))
        each = zip(*parts, strict=True)
        return {(k, ranking.name): [GroupEstimate.join(own)] for k, own in enumerate(each)}

    def _contrasts(self, estimates: _Estimates) -> Iterator[tuple[tuple[int, str, str], Contrast]]:
        scores = self.scores
        of_amounts = next(name for name in OF_PREDICTIONS if (0, name) in estimates)
        for (k, measure), parts in estimates.items():
            outputs = scores.outputs if len(parts) == len(scores.outputs) else [ALL]
            for at, (output, own) in enumerate(zip(outputs, parts, strict=True)):
                if measure in LABELS:
                    yield (k, output, measure), Difference(own)
                if measure == "score":
                    squares = estimates[k, "square"][at]
                    yield (k, output, "standardised_difference"), Standardised(own, squares)
                    yield (k, output, "distance"), Distance(own, self._distributions(k, at))
                elif measure == of_amounts and is_amount(scores.response):
                    yield (k, output, "prediction_ratio"), Ratio(own)
                elif measure == "selection_rate":
                    yield (k, output, "impact_ratio"), Ratio(own)
                    if scores.other_class is not None:
                        rest = Ratio(replace(own, ratio=np.maximum(1 - own.ratio, 0.0)))
                        yield (k, scores.other_class, "impact_ratio"), rest

    def _distributions(self, k: int, output: int) -> Array:
        """The weight in each group at or below some values, which are chosen from the sample."""
        risk = partial(self.scores.scorers[k].relative_risk, output)
        values, codes, size = risk(self.sample), self.scores.codes, len(self.names)
        edges = np.unique(values)
        if np.ptp(edges) <= 1e-13 * np.abs(edges).max():  # a constant, but for rounding
            edges = edges[:0]
        elif len(edges) > _MOST_STEPS:
            # The value before each quantile shows the foot of any tall step.
            at = np.searchsorted(edges, _cuts(values, self.sample.weights, _MOST_STEPS // 2))
            edges = edges[np.unique(np.maximum([at - 1, at], 0))]
        steps = len(edges) + 1

        def histogram(block: Block) -> Array:
            cells = codes(block) * steps + np.searchsorted(edges, risk(block))[:, None]
            return members(cells, block.weights, size * steps) @ np.ones(len(block))

        return self.rows.sum(histogram).reshape(size, steps).cumsum(axis=1)

    def _flags(self, n: Array) -> tuple[Array, Mask, Mask]:
        """The sizes, whether they are small, and whether too small to print."""
        return n, is_under(n, self.options.min_size), is_under(n, FEWEST_SHOWN)

    def _figures(self, estimate: GroupEstimate) -> Iterator[tuple[Any, ...]]:
        """Each group's estimate, limits and ``_flags``."""
        parts = estimate.value, *estimate.limits(self.alpha), *self._flags(estimate.n)
        return zip(*parts, strict=True)

    def _frame(self, rows: list[list[Any]], columns: Sequence[str]) -> pd.DataFrame:
        """Rows that start with a scorer's position, under each of its names."""
        scorers = enumerate(self.scores.scorers)
        named = [[n, *r[1:]] for k, one in scorers for n in one.names for r in rows if r[0] == k]
        return pd.DataFrame(named, columns=list(columns))

    def groups(self) -> pd.DataFrame:
        scores, codes, size = self.scores, self.scores.codes, len(self.names)

        def totals(block: Block) -> Array:
            each = np.column_stack([np.ones(len(block)), block.weights])
            return members(codes(block), each[:, 0], size) @ each

        counts, weights = self.rows.sum(totals).T
        frame = pd.DataFrame(self.names, columns=["attribute", "group"]).assign(
            intersection=[one.crossed for one in scores.groupings for _ in one.labels],
            rows=np.rint(weights if is_grouped(self.rows.layout) else counts).astype(int),
            share=weights / weights[0],
            **dict(zip(_SIZE, self._flags(self.n), strict=True)),
        )
        return frame[1:].reset_index(drop=True)

    def overall(self) -> pd.DataFrame:
        own = ((k, one.base) for k, one in self.contrasts.items() if isinstance(one, Difference))
        rows = [[*key, *next(self._figures(base))] for key, base in own]
        return self._frame(rows, [*_WHAT, *_FIGURE, *_SIZE])

    def by_group(self) -> pd.DataFrame:
        rows, spans = [], self.scores.spans[1:]
        for key, contrast in self.contrasts.items():
            for at, figures, n in contrast.by_group(spans, self.alpha):
                each = zip(at, *figures, *self._flags(n), strict=True)
                rows += [[*key, *self.names[group], *rest] for group, *rest in each]
        return self._frame(rows, [*_WHAT, "attribute", "group", *_FIGURE, *_SIZE])

    def _compared(self, base: GroupEstimate, span: Indices) -> dict[str, Indices]:
        """The sets of groups that gaps are taken over."""
        span = span[(base.n[span] > 0) & ~np.isnan(base.ratio[span])]
        _, small, suppressed = self._flags(base.n[span])
        found = {EVERY: span}
        if suppressed.any():
            found[SHOWN] = span[~suppressed]
        if small.any():
            found[LARGE] = span[~small & ~suppressed]
        return {among: at for among, at in found.items() if len(at) > 1}

    def gaps(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The widest contrast in each measure, and the first scorer's less each other's."""
        gaps, differences = [], []
        first: dict[tuple[str, ...], tuple[Contrast, Gap, list[Any]]] = {}
        for key, contrast in self.contrasts.items():
            for span in self.scores.spans[1:]:
                for among, at in self._compared(contrast.base, span).items():
                    gap, where = contrast.widest(at, self.alpha), (self.names[at[0]][0], among)
                    _, small, suppressed = self._flags(contrast.base.n)
                    ends = [gap.highest, gap.lowest]
                    flags = [small[ends].any(), suppressed[at].any()]
                    labels = (self.names[end][1] for end in ends)
                    gaps.append([*key, *where, *contrast.bounded(gap), *labels, *flags])
                    own, theirs, marks = first.setdefault(key[1:] + where, (contrast, gap, flags))
                    if self._is_comparable(key) and own is self.contrasts[0, *key[1:]]:
                        paired = own.paired(theirs, contrast, gap)
                        differences.append([*key, *where, *paired, *np.logical_or(flags, marks)])
        columns = [*_WHAT[1:], "attribute", "among", *_FIGURE]
        return (
            self._frame(gaps, ["model", *columns, "highest", "lowest", *_SIZE[1:]]),
            self._frame(differences, ["against", *columns, *_SIZE[1:]]),
        )

    def _is_comparable(self, key: tuple[int, str, str]) -> bool:
        """Whether a later scorer's measure can be taken from the first one's."""
        k, output, measure = key
        if not k or measure in OF_THE_DATA or (0, output, measure) not in self.contrasts:
            return False
        scorers = self.scores.scorers
        return measure != "mean_prediction" or (scorers[0].is_mean and scorers[k].is_mean)

    def cost(self) -> pd.DataFrame:
        rows = []
        for key, other in self.contrasts.items():
            if key[2] in OF_ACCURACY and self._is_comparable(key):
                less = self.contrasts[0, *key[1:]].base.less(other.base)
                rows.append([*key, *next(self._figures(less))])
        return self._frame(rows, ["against", *_WHAT[1:], *_FIGURE, *_SIZE])

    def reference(self) -> pd.DataFrame:
        """Each group against its attribute's reference, allowing for the number of such groups."""
        columns = [*_WHAT, "comparison", "attribute", "group", "reference", *_FIGURE]
        columns += ["pvalue", "pvalue_adjusted", *_SIZE]
        pairs, rows = list(self._references()), []
        if not pairs:
            return pd.DataFrame(columns=columns)
        i, j = np.array(pairs).T
        for key, contrast in self.contrasts.items():
            base, forms = contrast.base, [] if isinstance(contrast, Distance) else [contrast]
            if type(contrast) is Difference and base.scale != "mean" and key[2] != "selection_rate":
                forms.append(Ratio(base))
            adjusted = _holm(pvalues := contrast.pvalues(i, j))
            flags = self._flags(np.minimum(base.n[i], base.n[j]))
            for form in forms:
                figures = form.between(i, j, self.alpha / max(np.isfinite(pvalues).sum(), 1))
                what = [*key, "ratio" if isinstance(form, Ratio) else "difference"]
                each = zip(i, j, *figures, pvalues, adjusted, *flags, strict=True)
                rows += [[*what, *self.names[a], self.names[b][1], *rest] for a, b, *rest in each]
        return self._frame(rows, columns)

    def _references(self) -> Iterator[tuple[int, int]]:
        scores = self.scores
        known = {one.name: (one, scores.spans[k]) for k, one in enumerate(scores.groupings) if k}
        for name, group in (self.options.reference or {}).items():
            if name not in known:
                raise InputError(
                    f"reference names {name!r}, which is not audited.{suggestion(name, known)} "
                    f"Choose from {listing(known)}, or add it to by."
                )
            grouping, span = known[name]
            at = span[grouping.position(group)]
            yield from ((other, at) for other in span if other != at)

    def _bands(self, k: int, count: int, width: int) -> Iterator[list[Any]]:
        """A scorer's figures in ``count`` bands of prediction, in the first ``width`` groupings.

        For counts and amounts, the bands hold equal exposure.
        """
        scores, sample = self.scores, self.sample
        response, scorer, every = scores.response, scores.scorers[k], scores.codes
        weights = sample.weights * (exposure(sample)[:, 0] if is_amount(response) else 1.0)
        for at, output in enumerate(scores.outputs if scores.has_response else ()):
            risk = partial(scorer.relative_risk, at)
            cuts = _cuts(risk(sample), weights, count)

            def codes(block: Block, risk: Any = risk, cuts: Array = cuts) -> Indices:
                return every(block)[:, :width] * count + np.searchsorted(cuts, risk(block))[:, None]

            def of_block(block: Block, at: int = at) -> dict[str, Term]:
                found = terms(response, scorer, block)
                return {name: term.column(at) for name, term in found.items() if name in _OF_BANDS}

            size = (scores.spans[width - 1][-1] + 1) * count
            for measure, (own,) in estimate(self.rows, codes, size, of_block).items():
                for cell, (value, low, high, *flags) in enumerate(self._figures(own)):
                    # A band's cuts all but fix its predictions, and vary between samples.
                    limits = (np.nan, np.nan) if measure in OF_PREDICTIONS else (low, high)
                    if own.n[cell] > 0:
                        where = [*self.names[cell // count], cell % count + 1]
                        yield [k, output, measure, *where, value, *limits, *flags]

    def calibration(self) -> pd.DataFrame:
        rows = [row[1:] for row in self._bands(0, 5, 1 + len(self.scores.attributes))]
        columns = [*_WHAT[1:], "attribute", "group", "band", *_FIGURE, *_SIZE]
        return pd.DataFrame(rows, columns=columns)

    def lift(self) -> pd.DataFrame:
        count = len(self.scores.scorers) if is_amount(self.scores.response) else 0
        rows = [[*row[:3], *row[5:]] for k in range(count) for row in self._bands(k, 10, 1)]
        return self._frame(rows, [*_WHAT, "band", *_FIGURE, *_SIZE])

    def doubts(self) -> Iterator[Note]:
        """Warnings of scores that select nobody, or that ties kept from ``rate``."""
        rate, output = self.options.rate, self.scores.outputs[0]
        for k, name in enumerate(one.names[0] for one in self.scores.scorers):
            found = self.contrasts.get((k, output, "selection_rate"))
            if found is None and self.scores.response.classes:
                text = f"{name!r} is a score with no threshold, so it has no selection rates."
                yield Note(text, False, "Give a threshold, or the rate to select.")
            elif found and rate and abs(found.base.ratio[0] - rate) > max(0.01, 1 / self.n[0]):
                yield Note(
                    f"Many rows have the same prediction in {name!r}, so the share selected that "
                    f"is nearest to {rate:g} is {found.base.ratio[0]:.3g}."
                )
