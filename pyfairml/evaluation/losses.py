"""Losses and gaps to choose a model by. They follow from sums, so that test folds pool."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError, Note, listing, suggestion
from pyfairml.core.linalg import regression, varying
from pyfairml.core.types import Array
from pyfairml.evaluation.estimates import members
from pyfairml.evaluation.groups import FEWEST_SHOWN
from pyfairml.evaluation.measures import Term, terms
from pyfairml.evaluation.ranking import Ranking
from pyfairml.evaluation.scores import Scorer, Scores, each_class, is_amount, without_offset
from pyfairml.families.base import Family
from pyfairml.responses import Response, Survival
from pyfairml.rows.block import Block
from pyfairml.rows.moments import Moments

#: A numerator, a denominator and a number of rows, under a key whose first part says of what.
Sums: TypeAlias = dict[tuple[Any, ...], Array]

#: Each loss with its name in print. The first that a response has is its customary one.
LOSSES = {
    "deviance": "Mean deviance",
    "rmse": "RMSE",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "auc": "AUC",
    "partial_deviance": "Partial deviance per event",
    "concordance": "Concordance",
}
_GAINS = {"accuracy", "precision", "recall", "f1", "auc", "concordance"}
#: Each comparison of an attribute's groups: its name in print, and the measure that it compares.
GAPS = {
    "impact_ratio": ("Impact ratio", "selection_rate"),
    "selection_gap": ("Gap in selection rates", "selection_rate"),
    "tpr_gap": ("Gap in true-positive rates", "true_positive_rate"),
    "fpr_gap": ("Gap in false-positive rates", "false_positive_rate"),
    "prediction_ratio": ("Ratio of mean predictions", "mean_prediction"),
    "prediction_gap": ("Gap in mean predictions", "mean_prediction"),
}
#: FACIL's measures of dependence, with a linear kernel.
DEPENDENCE = {"dp": "demographic parity", "eo": "equalised odds"}


def stem(name: str) -> str:
    """A figure's name without its attribute and class: ``"recall"`` for ``"recall[a]"``."""
    return name.partition("[")[0]


def is_gain(loss: str) -> bool:
    """Whether more of this loss is better."""
    return stem(loss) in _GAINS


def is_ratio(measure: str) -> bool:
    """Whether a measure of unfairness is a ratio, for which 1 is equality."""
    return stem(measure).endswith("_ratio")


def weighted(value: float, weight: float) -> Array:
    """The sums of a figure that pools as a weighted mean, over the folds where it exists."""
    return np.zeros(3) if np.isnan(value) else np.array([value * weight, weight, 0.0])


def sums_of(scores: Scores) -> list[Sums]:
    """For each scorer, the sums behind its losses, its gaps and its dependence on S."""
    response, scorers, codes, size = scores.response, scores.scorers, scores.codes, scores.n_groups
    frequency, rows = scores.rows.layout.frequency, scores.light

    def of_block(block: Block) -> tuple[Array, ...]:
        weights, at, ones = block.weights, codes(block), np.ones((len(block), 1))
        add, square = (members(at, w, size) for w in (weights, weights ** (2 - frequency)))
        sizes, found = (add @ ones, square @ ones), []
        for term in (t for one in scorers for t in _terms(response, one, block).values()):
            counted = (
                sizes
                if term.b is None or term.scale != "share"
                else (add @ term.b, square @ term.b)
            )
            total = sizes[0] if term.b is None else add @ term.b
            found.append(np.stack(np.broadcast_arrays(add @ term.a, total, *counted)))
        return tuple(found)

    example, totals = (
        next(iter(rows.each(lambda block: block.take(slice(1))))),
        iter(rows.sum(of_block)),
    )
    sample = scores.gather(scores.groupings[0], 0)
    if families := [one.family for one in scorers if one.family is not None]:
        rows = families[0].arrange(rows.cached())
    found = []
    for scorer, dependence in zip(scorers, _dependence(scores), strict=True):
        own = {}
        for name in _terms(response, scorer, example):
            a, b, weight, square = next(totals)
            own[name] = np.stack([a, b, weight**2 / np.where(square > 0, square, np.inf)], axis=-1)
        sums = dict([*_losses(scores, own), *_gaps(scores, own), *dependence])
        family, total = scorer.family, rows.layout.nobs
        if family is not None and not response.classes and not family.quadratic:
            name = "partial_deviance" if isinstance(response, Survival) else "deviance"
            total = family.sample_size(rows)
            sums["loss", name, None] = np.array([family.deviance(rows, scorer.link), total, 0])
        found.append(sums | dict(_rankings(scores, scorer, sample, total)))
    return found


def _terms(response: Response, scorer: Scorer, block: Block) -> dict[str, Term]:
    """The audit's terms that a loss or a gap needs, and the log loss."""
    found = terms(response, scorer, block)
    found["mean_prediction"] = found.get("predicted_rate", found["mean_prediction"])
    if "brier" in found:
        observed = (each_class(block.y) * scorer.mean(block)).sum(axis=1, keepdims=True)
        found["log_loss"] = Term("positive", -np.log(np.maximum(observed, np.finfo(float).eps)))
    needed = {*LOSSES, "error_rate", *(measure for _, measure in GAPS.values())}
    return {name: term for name, term in found.items() if name in needed}


def _losses(scores: Scores, totals: Mapping[str, Array]) -> Iterator[tuple[tuple, Array]]:
    """From each measure's sums by group and output, those of the losses on all rows."""
    outputs, whole = scores.outputs, {name: sums[0] for name, sums in totals.items()}
    for name in whole.keys() & {"log_loss", "brier"}:
        yield ("loss", name, None), np.append(whole[name][:, 0].sum(), whole[name][0, 1:])
    if "rmse" in whole:
        yield ("loss", "rmse", None), whole["rmse"].mean(axis=0)
        yield from ((("loss", "rmse", o), s) for o, s in zip(outputs, whole["rmse"], strict=True))
    if "error_rate" in whole:
        wrong, total, n = whole["error_rate"][0]
        yield ("loss", "accuracy", None), np.array([total - wrong, total, n])
        each = zip(outputs, whole["precision"], whole["true_positive_rate"], strict=True)
        for output, precision, recall in each:
            for name, sums in (("precision", precision), ("recall", recall)):
                yield ("loss", name, output), sums
            yield ("loss", "f1", output), precision + recall


def _rankings(
    scores: Scores, scorer: Scorer, sample: Block, weight: float
) -> Iterator[tuple[tuple, Array]]:
    response, risks = scores.response, scorer.risk(sample).T
    group = np.zeros(len(sample), dtype=np.intp)
    if isinstance(response, Survival):
        (value,), _ = Ranking(sample, group, response).measure(risks[0])
        yield ("loss", "concordance", None), weighted(value, weight)
    for output, at, risk in zip(scores.outputs, scorer.rule.classes, risks, strict=False):
        (value,), _ = Ranking(sample, group, each_class(sample.y)[:, at]).measure(risk)
        yield ("loss", "auc", output), weighted(value, weight)


def _gaps(scores: Scores, totals: Mapping[str, Array]) -> Iterator[tuple[tuple, Array]]:
    """The sums in each group, under the name of each column that compares them."""
    for name, (_, measure) in GAPS.items():
        if measure not in totals or (name == "prediction_ratio" and not is_amount(scores.response)):
            continue
        each = dict(zip(scores.outputs, totals[measure].swapaxes(0, 1), strict=True))
        if name == "impact_ratio" and scores.other_class is not None:
            a, b, n = totals[measure][:, 0].T
            each[scores.other_class] = np.column_stack([b - a, b, n])
        for output, sums in each.items():
            suffix = f"[{output}]" * (len(each) > 1)
            if name == "selection_gap":
                yield ("mean", f"selection_rate{suffix}"), sums[0]
            for grouping, span in zip(scores.groupings[1:], scores.spans[1:], strict=True):
                for label, at in zip(grouping.labels, span, strict=True):
                    yield (
                        ("group", f"{name}[{grouping.name}]{suffix}", grouping.name, label),
                        sums[at],
                    )


def _dependence(scores: Scores) -> Iterator[list[tuple[tuple, Array]]]:
    """Each scorer's covariance with each standardised column of S: outright, and given y.

    The prediction is the mean or the probability with no offset; for Cox, the log hazard ratio.
    """
    scorers, layout = scores.scorers, scores.rows.layout
    survival, q = isinstance(scores.response, Survival), layout.q
    known = q + (2 if survival else len(layout.response.names))

    def predicted(scorer: Scorer, block: Block) -> Array:
        eta = scorer.eta(without_offset(block))
        return eta if survival or scorer.family is None else scorer.family.inverse_link(eta)

    def of_block(block: Block) -> Moments:
        parts = [block.S, block.y[:, : known - q], *(predicted(one, block) for one in scorers)]
        return Moments.of(np.hstack(parts), block.weights)

    found = scores.rows.sum(of_block)
    cov, y = found.cov, slice(q, known)
    sd = np.sqrt(found.variance[:q]) * varying(found.variance[:q], found.mean[:q])
    given = cov[known:, :q] - cov[known:, y] @ regression(cov[y, y], cov[y, :q])
    both = np.stack([cov[known:, :q], given]).reshape(2, len(scorers), -1, q)
    for own, scorer in zip(both.swapaxes(0, 1), scorers, strict=True):
        yield [
            ((name, layout.sensitive[j], k), np.array([part[k, j], sd[j], 0]) * found.total)
            for name, part in zip(DEPENDENCE, own, strict=True)
            for k, j in np.ndindex(part.shape)
            if sd[j] and scorer.is_mean
        ]


def pool(parts: Iterable[tuple[Sums, float]], repeats: int = 1) -> Sums:
    """The sums of several sets of rows, each times the factor that restores its weights.

    A row that is in ``repeats`` of the sets counts once in the numbers of rows.
    """
    total: Sums = {}
    for sums, scale in parts:
        factors = np.array([scale, scale, 1 / repeats])
        for key, values in sums.items():
            total[key] = total.get(key, 0.0) + factors * values
    return total


def ratios(sums: Sums, kind: str) -> dict[tuple[Any, ...], float]:
    """Each numerator of one kind over its denominator, or NaN if that is not positive."""
    own = ((key[1:], values) for key, values in sums.items() if key[0] == kind)
    return {key: float(a / b) if b > 0 else np.nan for key, (a, b, _) in own}


def losses(response: Response, sums: Sums) -> dict[str, float]:
    """The losses by name, with those of one of several classes or responses as ``"recall[a]"``.

    Several classes also get the mean over those that are observed or predicted. One that is only
    observed has a precision of 0, and likewise for recall.
    """
    values = ratios(sums, "loss")
    for (name, part), value in values.items():
        if name == "rmse":
            values[name, part] = float(np.sqrt(value))
        elif name in ("precision", "recall") and np.isnan(value) and sums["loss", "f1", part][1]:
            values[name, part] = 0.0
    overall: dict[str, float] = {}
    by_part: dict[str, float] = {}
    for name in (name for name in LOSSES if any(key[0] == name for key in values)):
        each = pd.Series({part: v for (n, part), v in values.items() if n == name and part})
        overall[name] = values[name, None] if (name, None) in values else each.mean()
        if len(each) > 1:
            by_part |= {f"{name}[{part}]": each.get(str(part), np.nan) for part in response.outputs}
    return overall | by_part


def disparities(sums: Sums, min_size: int) -> dict[str, float]:
    """The share selected, each attribute's ratios and gaps, and the dependence on S.

    A gap is among the groups whose figure rests on at least ``min_size`` rows.
    """
    found = {name: value for (name,), value in ratios(sums, "mean").items()}
    each: dict[str, list[float]] = {}
    for key, value in ratios(sums, "group").items():
        is_large = sums["group", *key][2] >= max(min_size, FEWEST_SHOWN) * (1 - 1e-9)
        each.setdefault(key[0], []).extend([value] * bool(is_large))
    for name, values in each.items():
        low, high = (min(values), max(values)) if len(values) > 1 else (np.nan, np.nan)
        found[name] = (low / high if high else np.nan) if is_ratio(name) else high - low
    for name in DEPENDENCE:
        squares = [value**2 for value in ratios(sums, name).values()]
        found[name] = sum(squares) if squares else np.nan
    return found


def small_groups(sums: Sums, min_size: int) -> list[Note]:
    """A warning of the groups that no gap includes."""
    least = max(min_size, FEWEST_SHOWN)
    small = dict.fromkeys(
        f"{key[2]} = {key[3]}"
        for key, (_, _, n) in sums.items()
        if key[0] == "group" and stem(key[1]) == "prediction_gap" and n < least * (1 - 1e-9)
    )
    text = f"The ratios and gaps leave out groups of under {least} rows: {listing(small)}."
    return [Note(text, warn=False)] if small else []


def choose_loss(loss: str | None, columns: Iterable[str], family: Family) -> str:
    """Check the name of a loss among a table's columns, or give the customary one."""
    names = [name for name in columns if stem(name) in LOSSES]
    if loss is not None:
        return check_choice("loss", loss, names)
    # Least squares on classes can give a probability of 0, which would swamp a log loss.
    return "brier" if family.quadratic and "brier" in names else names[0]


def worst(table: pd.DataFrame, measure: str) -> pd.Series:
    """A measure of unfairness in each row of a table, at its worst over attributes and classes.

    ``"impact_ratio"`` stands for every column that starts ``"impact_ratio["``, and so on.
    """
    known: Sequence[str] = [c for c in table if stem(c) in ("unfairness", *DEPENDENCE, *GAPS)]
    own = table[[name for name in known if name == measure or name.startswith(f"{measure}[")]]
    if own.shape[1] == 0:
        stems = dict.fromkeys(map(stem, known))
        advice = suggestion(measure, [*stems, *known])
        if measure in GAPS and GAPS[measure][1] == "selection_rate":
            advice = " These predictions select nobody: give a threshold or a rate."
        raise InputError(f"measure={measure!r} is not known.{advice} Choose from {listing(stems)}.")
    return (own.min(axis=1) if is_ratio(measure) else own.max(axis=1)).rename(measure)
