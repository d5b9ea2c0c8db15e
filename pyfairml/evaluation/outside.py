"""Predictions from anywhere, set beside the rows: columns, arrays, and fitted models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note, announce, listing
from pyfairml.design.design import Design
from pyfairml.design.group_columns import Computed
from pyfairml.design.sample import Sample, encode, outcomes
from pyfairml.design.table import open_data
from pyfairml.design.variable import match_levels
from pyfairml.evaluation.groups import extra_columns, find_groups, read_attributes
from pyfairml.evaluation.losses import figures, sums_of
from pyfairml.evaluation.options import AuditOptions
from pyfairml.evaluation.scores import DecisionRule, Scorer, Scores, exposure, is_amount
from pyfairml.fitted.model import FittedModel
from pyfairml.responses import NOT_NEGATIVE, Binary, Classes, Count, Numeric, Response
from pyfairml.responses.base import rows_text
from pyfairml.rows.block import Predictor
from pyfairml.rows.moments import Moments
from pyfairml.rows.rows import Rows

#: How many standard errors below 0 a correlation must be to show that a score runs backwards.
_REVERSED = 3.0


def named_predictions(prediction: Any) -> dict[str, Any]:
    """Each prediction by name. A ``Results`` becomes its model."""
    if isinstance(prediction, list | tuple) and all(isinstance(p, str) for p in prediction):
        prediction = {name: name for name in prediction}
    elif not isinstance(prediction, Mapping):
        name = prediction if isinstance(prediction, str) else "prediction"
        prediction = {name: prediction}
    if not prediction:
        raise InputError("prediction is empty. Give a column's name, an array or a fitted model.")
    return {str(name): getattr(one, "_model", one) for name, one in prediction.items()}


def rows_to_audit(design: Design, data: Any, sensitive: bool, options: AuditOptions) -> Sample:
    """Encode a table for a model, with its response if it has one."""
    try:
        return encode(design, data, response=True, sensitive=sensitive, **options.roles)
    except InputError:
        table = design.open(data, design.predictor_variables)
        if any(name in table for name in design.response_variables):
            raise
    reads = {"sensitive": sensitive, "weighted": True, "strata": True}
    sample = encode(design, data, response=False, **reads, **options.roles)
    if not sample.rows.layout.n_rows:
        raise InputError("The data has no complete rows to audit. Fill in the missing values.")
    lacking = listing(design.response_variables)
    texts = [f"The data lacks the response {lacking}, so only the predictions are audited."]
    texts += [f"Rows dropped for missing values: {sample.n_dropped:,}."] * bool(sample.n_dropped)
    return sample.noting([Note(text) for text in texts])


def score_table(
    data: Any, prediction: Any, response: Any, options: AuditOptions, **of_rows: Any
) -> tuple[Scores, list[Note]]:
    """The scores of a table. ``of_rows`` are its clusters and the type of its weights."""
    named = named_predictions(prediction)
    first = next((one for one in named.values() if isinstance(one, FittedModel)), None)
    given = {name: value for name, value in of_rows.items() if value is not None}
    own = first.design.response if first and isinstance(response, str | None) else None
    own = own if own is not None and response in (None, own.label) else None
    if first is not None and own is not None and not given:
        sample = rows_to_audit(first.design, data, first.fit.needs_sensitive, options)
    else:
        data, given = open_data(data), given | options.roles
        sample = outcomes(data, response if own is None else own.label, own, **given)
        if own is None and (kind := _better_reading(sample.rows)) is not None:
            sample = outcomes(data, response, kind, **given)
    scores, notes = score_sample(sample, data, named, options)
    return scores, [*sample.notes, *notes]


def _better_reading(rows: Rows) -> Response | None:
    """Two codes, such as 1 and 2, are classes. With an exposure, even 0 and 1 are counts."""
    response = rows.layout.response
    if rows.layout.has_offset:
        return Count() if response.classes == (0, 1) else None
    if type(response) is not Numeric or len(response.names) != 1:
        return None
    return Binary() if len(rows.sum(lambda block: set(np.unique(block.y)[:3]))) == 2 else None


def outside_figures(
    sample: Sample, data: Any, prediction: Any, options: AuditOptions, usual: DecisionRule
) -> Any:
    """The losses and gaps of any other predictions on a model's rows, with a row for each."""
    if prediction is None:
        return None
    options, named = replace(options, intersections=False), named_predictions(prediction)
    scores, notes = score_sample(sample, data, named, options, usual=usual)
    announce(notes)
    found = [figures(scores.response, sums, options.min_size) for sums in sums_of(scores)]
    return pd.DataFrame(found, list(named))


def score_sample(
    sample: Sample,
    data: Any,
    named: Mapping[str, Any],
    options: AuditOptions,
    first: Sequence[Scorer] = (),
    ordinary: Callable[[Rows], Rows] | None = None,
    usual: DecisionRule | None = None,
) -> tuple[Scores, list[Note]]:
    """The ``first`` and the ``named`` scores, of the ``ordinary`` rows that have them all.

    Scores from elsewhere select as a model beside them does, or else by the ``usual`` rule.
    """
    columns = {name: _columns(sample, name, one) for name, one in named.items()}
    extra = {key: values for own in columns.values() for key, values in own.items()}
    rows, known, levels = read_attributes(sample, data, options, extra)
    rows, notes = _complete(rows, list(extra))
    response = _response(sample.design.response, rows, known, options)
    if ordinary is not None:
        before, rows = rows.layout.n_rows, ordinary(rows)
        if count := before - rows.layout.n_rows:
            text = f"This leaves out {rows_text(count)} with extreme values, as the fit did."
            notes.append(Note(text, warn=False))
    scorers = list(first)
    for name, one in named.items():
        at = [list(extra).index(key) for key in columns[name]]
        if isinstance(one, FittedModel):
            eta = partial(extra_columns, at) if at else None
            scorers.append(_of_model(name, one, response, eta))
        else:
            values = _as_numbers(name, at, [known[key] for key in columns[name]], response)
            scorers.append(_of_scores(name, values, rows, response))
            if not scorers[-1].rises_with:
                other = f"{response.label} = {response.classes[0]}"
                text = f"{name!r} is higher where {other}, so it is read as a score of that."
                notes.append(Note(text, warn=str(options.positive) != str(response.classes[0])))
    usual = next((one.rule for one in scorers if one.rule.classes), usual or DecisionRule())
    response = _refined(rows, response, scorers)
    scorers = [one if one.family else _beside(one, usual, is_amount(response)) for one in scorers]
    groupings, of_groups = find_groups(sample, rows, levels, options, options.intersections)
    return Scores.of(rows, response, scorers, groupings, options), [*notes, *of_groups]


def _columns(sample: Sample, name: str, one: Any) -> dict[str, Any]:
    """The columns that hold a prediction, as ``group_columns`` takes them."""
    if isinstance(one, FittedModel):
        if one.design is sample.design and not one.fit.needs_sensitive:
            return {}
        model, design = replace(one, sample=None), one.design
        reads = [*design.predictor_variables, design.offset, design.exposure]
        reads += design.sensitive_variables * one.fit.needs_sensitive
        return {
            f"{name} {output}": Computed(partial(_eta, model, k), list(filter(None, reads)))
            for k, output in enumerate(design.response.outputs)
        }
    if isinstance(one, str):
        return {one: None}
    if isinstance(one, list | tuple) and all(isinstance(key, str) for key in one):
        return dict.fromkeys(one)
    if np.ndim(one) == 2:
        parts = [one[key] for key in one] if isinstance(one, pd.DataFrame) else [*np.transpose(one)]
        order = match_levels(sample.design.response.classes, list(getattr(one, "columns", ())))
        if len(order) == len(parts) and (order >= 0).all():
            parts = [parts[k] for k in order]
        return {f"{name} {k}": part for k, part in enumerate(parts, start=1)}
    if np.ndim(one) != 1:
        raise InputError(
            f"The prediction {name!r} must be a column's name, an array or a pyfairml model, not "
            f"{type(one).__name__}. For another library's model, pass what it predicts."
        )
    return {name: one}


def _eta(model: FittedModel, output: int, table: Any) -> pd.Series:
    sample = encode(model.design, table, response=False, sensitive=model.fit.needs_sensitive)
    return model.by_row(sample, lambda block: model.eta(block)[:, output], fill=True)


def _complete(rows: Rows, names: Sequence[str]) -> tuple[Rows, list[Note]]:
    """The rows that have a value in each of their first extra columns."""
    values = partial(extra_columns, slice(len(names)))
    missing, infinite = rows.sum(lambda b: (np.isnan(values(b)).sum(0), np.isinf(values(b)).sum(0)))
    if infinite.any():
        name, count = names[infinite.argmax()], infinite.max()
        raise InputError(f"The prediction {name!r} is infinite in {count:,} of the rows.")
    if not missing.any():
        return rows, []
    kept = rows.where(lambda block: ~np.isnan(values(block).sum(axis=1)))
    lacking = listing(name for name, count in zip(names, missing, strict=True) if count)
    if not kept.layout.n_rows:
        raise InputError(f"No row has every prediction. Values are missing in {lacking}.")
    lost = rows.layout.n_rows - kept.layout.n_rows
    return kept, [Note(f"Rows left out for want of a prediction in {lacking}: {lost:,}.")]


def _response(known: Response, rows: Rows, levels: dict, options: AuditOptions) -> Response:
    """The response. With none, predictions are of their own labels, of selection, or amounts."""
    if known.names:
        return known
    low, high = _range(rows, partial(extra_columns, slice(len(levels))))
    is_score = options.decides or any(levels.values()) or 0 <= low <= high <= 1
    if options.exposure is not None or not is_score:
        return Numeric("prediction", ("prediction",))
    labels: Any = next((own for own in levels.values() if own and isinstance(own[0], str)), (0, 1))
    if len(labels) > 2:
        return Classes("decision", tuple(labels), tuple(labels))
    return Binary("decision", ("decision",), tuple(labels))


def _as_numbers(name: str, at: list[int], levels: Sequence[Any], response: Response) -> Predictor:
    """What gives a prediction as numbers: one column, or for over two classes, one for each."""
    classes, width = response.classes, len(response.outputs)
    if len(at) == 1 and levels[0] is not None:
        is_boolean = isinstance(levels[0][0], bool | np.bool_)
        codes = np.array(levels[0], int) if is_boolean else match_levels(levels[0], classes)
        if (codes < 0).any():
            raise InputError(
                f"The prediction {name!r} holds labels ({listing(levels[0], most=4)}) that are not "
                f"classes of {response.label!r}. If they are numbers, make the column numeric. For "
                f'decisions, say which predicts the event, as in "I({name} == {levels[0][-1]!r})".'
            )
        table: Any = np.eye(len(classes))[codes] if width > 1 else codes[:, None] * 1.0
        return lambda block: table[extra_columns(at[0], block).astype(np.intp)]
    if isinstance(response, Binary) and len(at) == 2:
        at = at[1:]
    if len(at) != width or any(levels):
        raise InputError(
            f"The prediction {name!r} must have {width} column{'s' * (width > 1)} of numbers, for "
            f"{listing(response.outputs)}, and has {len(at)}."
        )
    return partial(extra_columns, at)


def _of_model(name: str, model: FittedModel, response: Response, eta: Predictor | None) -> Scorer:
    """A model's predictions. If the rows are encoded for another, ``eta`` gives its own."""
    (scorer,) = Scorer.of_fits(model, {name: model.fit})
    own = model.design.response
    if own.classes != response.classes or (scorer.baseline is None) != (not response.time_columns):
        raise InputError(
            f"The model {name!r} predicts {own.target}, which is not what the response "
            f"{response.label!r} holds. Audit it by itself, or leave response out."
        )
    if eta is None:
        return scorer
    return replace(scorer, link=lambda b: eta(b) - b.with_offset(np.zeros((len(b), 1))))


def _range(rows: Rows, values: Predictor) -> tuple[float, float]:
    ends = np.array(list(rows.each(lambda b: (values(b).min(), values(b).max()))))
    return float(ends.min()), float(ends.max())


def _of_scores(name: str, values: Predictor, rows: Rows, response: Response) -> Scorer:
    """Scores from elsewhere. Their range tells if they are probabilities, and y their direction."""
    if not response.classes:
        return Scorer((name,), values, is_mean=not response.time_columns)
    low, high = _range(rows, values)
    scorer = Scorer((name,), values, is_mean=low >= 0 and high <= 1)
    if not (scorer.is_mean or isinstance(response, Binary)):
        raise InputError(f"The prediction {name!r} must hold probabilities, from 0 to 1.")
    if isinstance(response, Binary) and rows.layout.response.names:
        cov = rows.sum(lambda b: Moments.of(np.hstack([values(b), b.y]), b.weights)).cov
        if cov[0, 1] * np.sqrt(rows.layout.nobs) < -_REVERSED * np.sqrt(cov[0, 0] * cov[1, 1]):
            return replace(scorer, rises_with=0)
    return scorer


def _refined(rows: Rows, response: Response, scorers: Sequence[Scorer]) -> Response:
    """Numbers are amounts if they and the predictions are never negative; whole ones, counts."""
    if type(response) is not Numeric or is_amount(response) or scorers[0].family is not None:
        return response
    if _range(rows, lambda b: np.hstack([b.y, *(one.mean(b) for one in scorers)]))[0] < 0:
        return response
    if rows.layout.has_offset and not rows.sum(lambda block: (block.y % 1).sum()):
        return Count(response.label, response.names)
    return replace(response, support=NOT_NEGATIVE)


def _beside(scorer: Scorer, usual: DecisionRule, per_exposure: bool) -> Scorer:
    """Scores from elsewhere, at a model's rate, or if they are probabilities at its threshold."""
    rule = usual if scorer.is_mean and not usual.rate else replace(usual, thresholds=())
    link = (lambda block: scorer.link(block) / exposure(block)) if per_exposure else scorer.link
    return replace(scorer, link=link, rule=rule, per_exposure=per_exposure)
