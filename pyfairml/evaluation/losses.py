"""Losses and gaps to choose a model by. They follow from sums, so that test folds pool."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError, Note, listing, suggestion
from pyfairml.core.linalg import regression, varying
from pyfairml.core.types import Array
from pyfairml.design.sample import Sample
from pyfairml.evaluation.estimates import GroupSums
from pyfairml.evaluation.groups import ALL, FEWEST_SHOWN, find_groups, is_under, read_attributes
from pyfairml.evaluation.measures import Term, terms
from pyfairml.evaluation.options import AuditOptions
from pyfairml.evaluation.ranking import Ranking
from pyfairml.evaluation.scores import Scorer, Scores, each_class, is_amount, without_offset
from pyfairml.families.base import Family
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.estimator import Fit
from pyfairml.responses import Response, Survival
from pyfairml.rows.block import Block
from pyfairml.rows.moments import Moments

#: A numerator, a denominator and a number of rows, by figure, output, attribute and group.
Sums: TypeAlias = dict[tuple[str, str, str, str], Array]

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
#: The losses of which more is better.
GAINS = {"accuracy", "precision", "recall", "f1", "auc", "concordance"}
#: Each comparison of an attribute's groups, with its name in print.
GAPS = {
    "impact_ratio": "Impact ratio",
    "selection_gap": "Gap in selection rates",
    "tpr_gap": "Gap in true-positive rates",
    "fpr_gap": "Gap in false-positive rates",
    "prediction_ratio": "Ratio of mean predictions",
    "prediction_gap": "Gap in mean predictions",
}
#: FACIL's measures of dependence, with a linear kernel.
DEPENDENCE = {"dp": "demographic parity", "eo": "equalised odds"}
_MOST_CELLS = 2**23  # 64 MiB of predictions


def stem(name: str) -> str:
    """A figure's name without its attribute and class: ``"recall"`` for ``"recall[a]"``."""
    return name.partition("[")[0]


def is_ratio(measure: str) -> bool:
    """Whether a measure of unfairness is a ratio, for which 1 is equality."""
    return stem(measure).endswith("_ratio")


def averaged(name: str, output: str, value: float, weight: float) -> Sums:
    """The sums of a figure that pools as a weighted mean, over the folds where it exists."""
    sums = np.zeros(3) if np.isnan(value) else np.array([value * weight, weight, 0.0])
    return {(name, output, ALL, ALL): sums}


def measure_fits(
    model: FittedModel, fits: Sequence[Fit], sample: Sample, data: Any, options: AuditOptions
) -> tuple[list[Sums], list[Note]]:
    """The sums, on a sample of ``data``, of some fits to a model's training rows.

    A few extreme predictions would decide a gap in means alone. So where the model's own
    unfairness leaves rows out, the gaps do too. The losses are always those of all the rows.
    """
    response, (rows, _, levels) = sample.design.response, read_attributes(sample, data, options)
    groupings, notes = find_groups(sample, rows, levels, options, crossed=False)
    ordinary = rows if response.classes else model.estimator.ordinary(model.fit, rows)
    size, found = max(1, _MOST_CELLS // (rows.layout.n_rows * len(response.outputs))), []
    for batch in (fits[start : start + size] for start in range(0, len(fits), size)):
        scorers = Scorer.of_fits(model, {str(k): copy(fit) for k, fit in enumerate(batch)})
        # The fits of a kernel's path predict side by side at about the cost of one.
        links = batch[0].along(batch) if hasattr(batch[0], "along") else None
        whole, *parts = (
            sums_of(Scores.of(some, response, scorers, groupings, options, links))
            for some in dict.fromkeys([rows, ordinary])
        )
        for sums, own in zip(whole, parts[0] if parts else (), strict=False):
            sums |= {key: own.get(key, np.zeros(3)) for key in sums if key[0] not in LOSSES}
        found += whole
    return found, notes


def sums_of(scores: Scores) -> list[Sums]:
    """For each scorer, the sums behind its losses, its gaps and its dependence on S."""
    response, scorers, codes = scores.response, scores.scorers, scores.codes
    rows, size, both = scores.light, len(scores.names), scores.other_class is not None
    layout = rows.layout

    def of_block(block: Block) -> dict[tuple[int, str], Array]:
        add = GroupSums(replace(block, groups=None), codes(block), size, layout)
        each = enumerate(_terms(response, one, block, both) for one in scorers)
        return {(k, name): add.totals(term) for k, own in each for name, term in own.items()}

    found, outputs = list(_dependence(scores)), [*scores.outputs, str(scores.other_class)]
    for (k, name), (a, b, weight, square) in rows.sum(of_block).items():
        each = np.stack([a, b, weight**2 / np.where(square > 0, square, np.inf)]).T
        for output, own in zip(outputs if len(each) > 1 else [ALL], each, strict=False):
            places = zip(scores.names, own if name in GAPS else own[:1], strict=False)
            found[k] |= {(name, output, *where): values for where, values in places}
    sample, total = scores.gather(scores.groupings[0], 0), layout.nobs
    for sums, scorer in zip(found, scorers, strict=True):
        if (family := scorer.family) and not response.classes and not family.quadratic:
            name = "partial_deviance" if isinstance(response, Survival) else "deviance"
            rows = family.arrange(rows.cached())
            total = family.sample_size(rows)
            sums[name, ALL, ALL, ALL] = np.array([family.deviance(rows, scorer.link), total, 0])
        risks, classes = scorer.risk(sample).T, scorer.rule.classes
        for j, ranking in enumerate(Ranking.each(sample, scores.groupings[0], response, classes)):
            output = outputs[j] if len(risks) > 1 else ALL
            sums |= averaged(ranking.name, output, ranking.measure(risks[j])[0][0], total)
    return found


def _terms(response: Response, scorer: Scorer, block: Block, both: bool) -> dict[str, Term]:
    """Each loss and gap, from the audit's measures. An impact ratio may be of ``both`` classes."""
    known = terms(response, scorer, block)
    mean = known.get("predicted_rate", known["mean_prediction"])
    found = {"prediction_ratio": mean} if is_amount(response) else {}
    found["prediction_gap"] = mean
    if "rmse" in known:
        found["rmse"] = known["rmse"]
    if "brier" in known:
        observed = (each_class(block.y) * scorer.mean(block)).sum(axis=1, keepdims=True)
        found["log_loss"] = Term("mean", -np.log(np.maximum(observed, np.finfo(float).eps)))
        found["brier"] = Term("mean", known["brier"].a.sum(axis=1, keepdims=True))
    if rate := known.get("selection_rate"):
        found["selection_rate"] = found["selection_gap"] = rate
        found["impact_ratio"] = Term("share", np.hstack([rate.a, 1 - rate.a])) if both else rate
    if rate and (precision := known.get("precision")):
        found["accuracy"] = Term("share", 1 - known["error_rate"].a)
        found["precision"] = precision
        found["recall"] = found["tpr_gap"] = known["true_positive_rate"]
        found["f1"] = Term("mean", 2 * precision.a, known["mean_observed"].a + rate.a)
        found["fpr_gap"] = known["false_positive_rate"]
    return found


def _dependence(scores: Scores) -> Iterator[Sums]:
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
        yield {
            (name, str(k), layout.sensitive[j], ALL): np.array([part[k, j], sd[j], 0]) * found.total
            for name, part in zip(DEPENDENCE, own, strict=True)
            for k, j in np.ndindex(part.shape)
            if sd[j] and scorer.is_mean
        }


def ratios(sums: Sums, name: str) -> dict[tuple[str, str, str], float]:
    """One figure's numerators over their denominators, or NaN where those are not positive."""
    own = ((key[1:], values) for key, values in sums.items() if key[0] == name)
    return {key: float(a / b) if b > 0 else np.nan for key, (a, b, _) in own}


def _suffix(output: str) -> str:
    return f"[{output}]" * (output != ALL)


def losses(response: Response, sums: Sums) -> dict[str, float]:
    """The losses by name, with those of one of several classes or responses as ``"recall[a]"``.

    Several classes also get the mean over those that are observed or predicted. One that is only
    observed has a precision of 0, and likewise for recall.
    """
    overall, by_output = {}, {}
    for name in LOSSES:
        each = {key[0]: value for key, value in ratios(sums, name).items()}
        if name in ("precision", "recall"):
            each = {o: np.fmax(v, 0.0) for o, v in each.items() if sums["f1", o, ALL, ALL][1]}
        power, values = 0.5 if name == "rmse" else 1, [v for v in each.values() if not np.isnan(v)]
        if any(key[0] == name for key in sums):
            overall[name] = np.mean(values or [np.nan]) ** power
        for output in map(str, response.outputs if each.keys() - {ALL} else ()):
            by_output[name + _suffix(output)] = each.get(output, np.nan) ** power
    return overall | by_output


def disparities(sums: Sums, min_size: int) -> dict[str, float]:
    """The share selected, each attribute's ratios and gaps, and the dependence on S.

    A gap is among the groups whose figure rests on at least ``min_size`` rows.
    """
    shares = ratios(sums, "selection_rate").items()
    found = {"selection_rate" + _suffix(key[0]): value for key, value in shares}
    for name in GAPS:
        columns: dict[str, list[float]] = {}
        for key, value in ratios(sums, name).items():
            if key[1] != ALL:
                large = columns.setdefault(f"{name}[{key[1]}]{_suffix(key[0])}", [])
                large += [] if _is_small(sums[name, *key], min_size) else [value]
        for column, values in columns.items():
            low, high = (min(values), max(values)) if len(values) > 1 else (np.nan, np.nan)
            found[column] = low / (high or np.nan) if is_ratio(name) else high - low
    for name in DEPENDENCE:
        found[name] = sum([value**2 for value in ratios(sums, name).values()] or [np.nan])
    return found


def figures(response: Response, sums: Sums, min_size: int) -> dict[str, float]:
    """The losses and the disparities."""
    return losses(response, sums) | disparities(sums, min_size)


def _is_small(sums: Array, min_size: int) -> bool:
    return bool(is_under(sums[2], max(min_size, FEWEST_SHOWN)))


def small_groups(sums: Sums, min_size: int) -> list[Note]:
    """A note of the groups that no gap includes."""
    small = dict.fromkeys(
        f"{attribute} = {group}"
        for (name, _, attribute, group), own in sums.items()
        if name == "prediction_gap" and attribute != ALL and _is_small(own, min_size)
    )
    text = f"The ratios and gaps leave out groups of under {max(min_size, FEWEST_SHOWN)} rows"
    return [Note(f"{text}: {listing(small)}.", warn=False)] if small else []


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
    known = [name for name in table if stem(name) in ("unfairness", *DEPENDENCE, *GAPS)]
    own = table[[name for name in known if name == measure or name.startswith(f"{measure}[")]]
    if own.shape[1] == 0:
        stems = dict.fromkeys(map(stem, known))
        advice = suggestion(measure, [*stems, *known])
        if measure in ("impact_ratio", "selection_gap"):
            advice = " These predictions select nobody: give a threshold or a rate."
        raise InputError(f"measure={measure!r} is not known.{advice} Choose from {listing(stems)}.")
    return (own.min(axis=1) if is_ratio(measure) else own.max(axis=1)).rename(measure)
