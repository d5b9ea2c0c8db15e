"""Learning a ``Design`` from the frames of a table, in memory or in partitions.

Plain columns take one pass. Computed factors take another, and so do crossed levels. Transforms
such as splines take a few more, over just the values that they are given.
"""

import inspect
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.core.memory import require_memory
from pyfairml.design.design import Coded, Design, Factor, variables_of
from pyfairml.design.encoder import group_codes, require_room
from pyfairml.design.evaluate import checked, evaluate, learn_states, stateful_calls
from pyfairml.design.formula import full_rank, quote
from pyfairml.design.frame import OUTCOME, Frame, WeightTotals
from pyfairml.design.levels import (
    FEW_VALUES,
    LevelCounts,
    Value,
    lookalikes,
    nearly_unique,
    small_groups_note,
    stray_text,
    stray_text_note,
)
from pyfairml.design.variable import MOST_LEVELS, ColumnError, ColumnType
from pyfairml.responses import Binary, Survival
from pyfairml.responses.base import Observed
from pyfairml.rows.rows import Parts
from pyfairml.rows.terms import Coding, Product, combine


def learn(
    design: Design, frames: Parts, missing: str = "drop", vetted: bool = False
) -> tuple[Design, Parts, list[Note]]:
    """The design that some rows teach, their frames with what was computed, and notes on them.

    Whatever the design learnt before is forgotten, but for the type of its response. ``vetted``
    rows come from a table that has passed the checks on labels.
    """
    parts = design.response_factors
    columns = variables_of([*parts.values(), *design.factors.values()])
    if isinstance(design.response, Binary) and design.response.grouped:
        parts = {"value": Factor(design.response.label, (OUTCOME,))}
    factors = {name: Factor(name, (name,)) for name in columns}
    for f in (*parts.values(), *design.factors.values()):
        if f.code or f.label not in factors:
            factors[f.label] = Factor(f.label, f.variables, f.code, f.helpers)
    most = {label: FEW_VALUES for labels, _ in design.coded_sensitive for label in labels}
    most |= {f.label: MOST_LEVELS for p, f in parts.items() if design.response.is_discrete(p)}
    count = partial(_count, most, [factor.label for factor in parts.values()])

    direct = [factor for factor in factors.values() if factor.column is not None]
    first = frames.then(lambda frame: (frame.lost, frame.totals(), *count(direct, frame)))
    lost, totals, counts, fractions = first.total()
    lost.require_rows(missing)
    try:
        for name in design.sensitive_variables:
            _require_groups(name, counts[name])
        computed = [factor for factor in factors.values() if factor.column is None]
        # A category keeps its list only if code may compare its values.
        coded, types = variables_of(computed), {n: counts[n].type(n) for n in columns}
        types |= {
            n: ColumnType(t.kind, None, t.ordered) for n, t in types.items() if n not in coded
        }
        if computed:
            computed = _learn_states([replace(f, types=types) for f in computed], frames, totals)
            factors |= {factor.label: factor for factor in computed}
            frames = frames.then(partial(_with_values, computed))
            more = frames.then(partial(count, computed)).total()
            counts, fractions = counts | more[0], fractions | more[1]
        observed = {p: _observed(f.label, counts, fractions, totals) for p, f in parts.items()}
        design, notes = _learn_response(replace(design, types=types), observed, factors)
        if design.response.classes and not observed["value"].is_numeric:
            counts[parts["value"].label].refuse_identifier(design.response.label, totals.whole)
        design, on_terms = _learn_terms(design, factors, counts, totals.whole, vetted)
        design = _with_combinations(design, frames)
    except ColumnError:
        raise
    except InputError as error:  # its cause may lie in the rows that were dropped
        raise InputError(" ".join([str(error), *(note.text for note in lost.notes())])) from None
    require_room(design.terms, totals.n_rows, len(design.response.names), True, frames.in_memory)
    names = Counter(["Intercept", *design.sensitive_names, *design.predictor_names])
    for name in (name for name, times in names.items() if times > 1):
        raise ColumnError(
            f"Two coefficients would both be named {name!r}. Rename the column, or spell its "
            "levels so that they differ as text.",
            name,
        )
    return design, frames, notes + on_terms


def _count(
    most: Mapping[str, int], response: Collection[str], factors: Sequence[Factor], frame: Frame
) -> tuple[dict[str, LevelCounts], dict[str, int]]:
    """Each factor's level counts, and the number of fractions in each part of the response."""
    weights, counts, fractions = frame.shared_weights, {}, {}
    for factor in factors if len(frame) else ():
        value = checked(factor, frame, rowwise=True)
        counts[factor.label] = LevelCounts.of(value, weights, most.get(factor.label, 2))
        if factor.label in response and (x := value.variables[0].values).dtype.kind == "f":
            fractions[factor.label] = int(np.count_nonzero(x != np.floor(x)))
    return counts, fractions


def _learn_states(factors: list[Factor], frames: Parts, totals: WeightTotals) -> list[Factor]:
    """The factors with the states of their transforms. Only whole weights count as repeats."""
    if not (names := variables_of(filter(stateful_calls, factors))):
        return factors
    frames = frames.then(lambda frame: frame.select(names))
    if not totals.whole:
        frames = frames.then(lambda frame: replace(frame, weights=None))
    frames = frames.kept(8.0 * totals.n_rows * (2 + len(names)))
    return [learn_states(factor, frames) for factor in factors]


def _with_values(factors: Sequence[Factor], frame: Frame) -> Frame:
    return replace(frame, values={f.label: evaluate(f, frame) for f in factors if len(frame)})


def _observed(
    label: str, counts: Mapping[str, LevelCounts], fractions: dict[str, int], totals: WeightTotals
) -> Observed:
    """What the rows hold in one part of the response."""
    own, n_fractions = counts[label], fractions.get(label, 0)
    kind, values, sizes = own.type(label).kind, own.values(label), own.sizes(totals.whole)
    if len(own.form.names) > 1:
        raise InputError(f"The response {label!r} gives several columns. It must give one.")
    if kind in ("date", "duration") and not own.form.categorised:
        raise InputError(
            f"The response {label!r} holds {kind}s. Make it a number, such as a count of days."
        )
    if not own.is_categorical:
        is_fine = not own.is_complete or n_fractions > 0 or nearly_unique(sizes)
        return Observed(label, values, True, len(values) > 2 and is_fine, n_fractions)
    numbers = stray_text(sizes) if kind in ("text", "category") else None
    doubt = f"{numbers}: make the column numeric." if numbers else lookalikes(label, values)
    return Observed(label, values, False, doubt=doubt)


def _learn_response(
    design: Design, observed: Mapping[str, Observed], factors: Mapping[str, Factor]
) -> tuple[Design, list[Note]]:
    response = design.response.learn(observed)
    notes = response.check(observed) if design.coded_sensitive else []
    if alike := lookalikes(response.label, response.classes):
        notes.append(Note(alike))
    parts = {part: factors.get(f.label, f) for part, f in design.response_factors.items()}
    if response.classes and "value" in parts:
        parts["value"] = replace(parts["value"], levels=response.classes)
    return replace(design, response=response, response_factors=parts), notes


def _learn_terms(
    design: Design,
    factors: Mapping[str, Factor],
    counts: Mapping[str, LevelCounts],
    whole: bool,
    vetted: bool,
) -> tuple[Design, list[Note]]:
    """Give each factor its levels or its width, and then each term its columns."""
    learnt, notes = {}, []
    sensitive = {label for labels, _ in design.coded_sensitive for label in labels}
    for label in design.factors:
        factor, own = factors[label], counts[label]
        name, width = factor.name, len(own.form.names)
        if own.is_categorical:
            notes += [] if vetted or own.form.categorised else _vet_labels(factor, own, whole)
            factor = replace(factor, levels=_levels(factor, counts))
            notes += map(Note, filter(None, [lookalikes(name, factor.groups)]))
        elif width > 1 or own.is_complete:
            factor = replace(factor, width=width, values=own.values(name) if width == 1 else ())
        if label in sensitive:
            _require_groups(name, own)
        if label in sensitive and factor.groups:
            # Sampling weights do not make a small group any better known.
            notes += small_groups_note(name, own.sizes(design.weight_type == "frequency"))
        if len(factor.groups) == 1 and label not in design.strata:
            text = f"The predictor {name!r} is constant ({str(*factor.groups)!r} in every row used)"
            notes.append(Note(f"{text}, so it has no coefficient of its own."))
        learnt[label] = factor
    forms = {label: counts[label].form for label in learnt}
    of_s, of_x = (
        _coded(t, learnt, forms) for t in (design.coded_sensitive, design.coded_predictors)
    )
    design = replace(design, factors=learnt, coded_sensitive=of_s, coded_predictors=of_x)
    return design, notes


def _levels(factor: Factor, counts: Mapping[str, LevelCounts]) -> tuple[Any, ...]:
    levels = counts[factor.label].levels(factor.name)
    # Code sees whole numbers as floats; C(age // 10) should still have levels 2, 3 and so on.
    from_whole = not (factor.column or any(counts[name].is_float for name in factor.variables))
    is_whole = all(isinstance(level, float) and level.is_integer() for level in levels)
    return tuple(map(int, levels)) if from_whole and is_whole else levels


def _vet_labels(factor: Factor, counts: LevelCounts, whole: bool) -> list[Note]:
    name, written = factor.name, quote(factor.column) if factor.column else factor.label
    if (kind := counts.type(name).kind) in ("date", "duration"):
        raise ColumnError(
            f"Column {name!r} holds {kind}s, which have no one meaning in a model. Convert it to "
            f"a number, such as a count of days, or write C({written}) for levels.",
            name,
        )
    escape = f" If they really are categories, write C({written})."
    counts.refuse_identifier(name, whole, escape)
    return stray_text_note(name, counts.rows, escape) if kind == "text" else []


def _require_groups(name: str, counts: LevelCounts) -> None:
    if len(counts.rows) == 1:
        raise InputError(
            f"The sensitive attribute {name!r} has one value, {str(*counts.rows)!r}, in the rows "
            "used, so there is nothing to be fair between. Use rows of several groups, or remove "
            "it from sensitive."
        )


def _coded(
    terms: Sequence[Coded], factors: Mapping[str, Factor], forms: Mapping[str, Value]
) -> tuple[Coded, ...]:
    """Code one side's terms so that, with an intercept, no column repeats the others by design."""

    def sums_to_one(label: str) -> bool:
        if given := forms[label].categorised:
            return given.spans_intercept
        return factors[label].levels is not None or forms[label].spare is not None

    def product(scoped: Sequence[tuple[str, bool]]) -> Product:
        return Product(tuple(_coding(factors[f], forms[f], reduced) for f, reduced in scoped))

    labels = tuple(own for own, _ in terms)
    spanning = frozenset(filter(sums_to_one, (label for own in labels for label in own)))
    pairs = zip(labels, full_rank(labels, spanning), strict=True)
    return tuple((own, tuple(map(product, products))) for own, products in pairs)


def _coding(factor: Factor, form: Value, reduced: bool) -> Coding:
    """A factor's columns, with formulaic's contrasts and names. If ``reduced``, it loses one."""
    label = factor.label
    if factor.levels is None:
        omitted = form.names.index(form.spare) if reduced and form.spare else None
        names = tuple(name for at, name in enumerate(form.names) if at != omitted)
        return Coding(label, names, False, omitted)
    if reduced and len(factor.levels) == 1:
        return Coding(label, (), True, 0)
    given = form.categorised and form.categorised.contrasts
    try:
        if given is None or inspect.isclass(given) or inspect.isfunction(given):
            given = (given or TreatmentContrasts)()
        contrasts = given if isinstance(given, Contrasts) else CustomContrasts(given)
        return _code_levels(label, list(factor.levels), contrasts, reduced)
    except InputError:
        raise
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(
            f"The contrasts of {label!r} do not fit its levels, {listing(factor.levels)}: "
            f"{str(error).rstrip('.')}. Only levels that occur in the rows used count."
        ) from None


def _code_levels(label: str, levels: Sequence[Any], contrasts: Contrasts, reduced: bool) -> Coding:
    fields = contrasts.get_coding_column_names(levels, reduced_rank=reduced)
    pattern = contrasts.get_factor_format(levels, reduced_rank=reduced)
    names = tuple(pattern.format(name=label, field=field) for field in fields)
    if isinstance(contrasts, TreatmentContrasts):
        base = levels.index(contrasts.get_drop_field(levels, reduced_rank=False))
        return Coding(label, names, True, base if reduced else None)
    require_memory(
        32.0 * len(levels) ** 2,
        f"The contrasts of {label!r}, with {len(levels):,} levels,",
        "Use the default coding, or merge rare levels.",
    )
    with np.errstate(all="ignore"):
        matrix = np.array(contrasts.get_coding_matrix(levels, reduced_rank=reduced), dtype=float)
    if not np.isfinite(matrix).all():
        raise ValueError("they are not all finite")
    return Coding(label, names, contrasts=matrix)


def _with_combinations(design: Design, frames: Parts) -> Design:
    """Add which combinations of crossed levels occur, and the strata that some of them make."""
    crossed = {tuple(term.factor_levels) for term in design.terms if len(term.factor_levels) > 1}
    crossed |= {design.strata} - {()}
    factors = {label: design.factors[label] for labels in crossed for label in labels}
    sizes = {labels: [len(factors[label].groups) for label in labels] for labels in sorted(crossed)}

    def occurring(frame: Frame) -> dict[tuple[str, ...], set[int]] | None:
        if not len(frame):
            return None
        codes = {label: group_codes(f, evaluate(f, frame)) for label, f in factors.items()}
        combined = {c: combine([codes[label] for label in c], size) for c, size in sizes.items()}
        return {labels: set(pd.unique(found).tolist()) for labels, found in combined.items()}

    if not crossed:
        return design
    combinations = {
        labels: np.array(sorted(found))
        for labels, found in frames.then(occurring).total().items()
        if labels == design.strata or len(found) < math.prod(sizes[labels])
    }
    response = design.response
    if isinstance(response, Survival) and design.strata:
        names = (design.describe(design.strata, code) for code in combinations[design.strata])
        response = response.with_strata(tuple(names))
    return replace(design, response=response, combinations=combinations)
