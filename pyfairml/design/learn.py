"""Learning a ``Design`` from the frames of a table, in memory or in partitions.

Plain columns take one pass. Computed factors take another, and so do crossed levels. Transforms
such as splines take a few more, over just the values that they are given.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note
from pyfairml.core.types import Array
from pyfairml.design.coding import code_terms
from pyfairml.design.design import Design, Factor
from pyfairml.design.encoder import extrapolation_notes, group_codes
from pyfairml.design.evaluate import Evaluator, States, learn_states, stateful_calls
from pyfairml.design.expression import Expression, variables_of
from pyfairml.design.formula import quote
from pyfairml.design.frame import OUTCOME, Frame, WeightTotals, conform
from pyfairml.design.levels import (
    identifier_error,
    lookalikes,
    nearly_unique,
    small_groups_note,
    stray_text,
    stray_text_note,
)
from pyfairml.design.matrix import require_room
from pyfairml.design.missing import dropped_note, require_rows
from pyfairml.design.specification import Specification
from pyfairml.design.tally import FEW_VALUES, ColumnType, Kinds, Tally
from pyfairml.design.variable import MOST_LEVELS, ColumnError
from pyfairml.responses import Binary, Response, Survival
from pyfairml.responses.base import Observed
from pyfairml.rows.parts import Parts
from pyfairml.rows.terms import combine


def learn(spec: Specification, frames: Parts, vetted: bool) -> tuple[Design, Parts, list[Note]]:
    """The design, the frames with what was computed on the way, and what to tell the user.

    ``vetted`` rows come from a table that has passed the checks on labels before.
    """
    census = _Tallying.of(spec)
    direct = [e for e in census.expressions if e.column is not None]
    lost, totals, kinds, tallies = frames.then(partial(census.survey, direct)).total()
    require_rows(lost, spec.missing)
    with _mentioning(dropped_note(lost)):
        types = _column_types(spec, kinds)
        for name in variables_of(e for term in spec.sensitive for e in term):
            _require_groups(name, tallies[name])
        computed = [e for e in census.expressions if e.column is None]
        states = _learn_states(spec, computed, types, totals, frames)
        if computed:
            frames = frames.then(partial(_computed, computed, types, states, spec.helpers))
            tallies |= frames.then(partial(census.tallies, computed, states)).total()
        learner = _Learner(spec, tallies, kinds, states, totals, vetted, [])
        design = _with_combinations(learner.design(types), frames)
    width = len(design.response.names)
    require_room(design.terms, totals.n_rows, width, True, frames.in_memory)
    _refuse_shared_names(design)
    return design, frames, learner.notes


@contextmanager
def _mentioning(dropped: list[Note]) -> Iterator[None]:
    """Add to a fault which rows were dropped, since its cause may lie there."""
    try:
        yield
    except ColumnError:
        raise
    except InputError as error:
        raise InputError(" ".join([str(error), *(note.text for note in dropped)])) from None


def _observed_parts(spec: Specification) -> dict[str, Expression]:
    """The parts of the response that the rows hold, once grouped counts are written out."""
    if isinstance(spec.response, Binary) and spec.response.grouped:
        return {"value": Expression(spec.response.label, (OUTCOME,))}
    return spec.response_parts


@dataclass(frozen=True, eq=False)
class _Tallying:
    """What to count in each frame.

    Attributes:
        most: For each factor's label, how many values of a number are worth telling apart.
        response: The labels of the response's parts.
    """

    expressions: list[Expression]
    columns: tuple[str, ...]
    most: dict[str, int]
    response: set[str]
    helpers: Mapping[str, Any]

    @classmethod
    def of(cls, spec: Specification) -> "_Tallying":
        parts = _observed_parts(spec)
        expressions = list({e.label: e for e in (*parts.values(), *spec.factors)}.values())
        most = dict.fromkeys((e.label for e in expressions), 2)
        most |= {e.label: FEW_VALUES for term in spec.sensitive for e in term}
        most |= {e.label: MOST_LEVELS for p, e in parts.items() if spec.response.is_discrete(p)}
        columns = variables_of([*spec.response_parts.values(), *spec.factors])
        # A sensitive column with one value is refused by name, whatever is computed from it.
        for name in variables_of(e for term in spec.sensitive for e in term):
            if name not in most:
                most[name] = 2
                expressions.append(Expression(name, (name,)))
        return cls(expressions, columns, most, {e.label for e in parts.values()}, spec.helpers)

    def survey(self, expressions: Sequence[Expression], frame: Frame) -> tuple[Any, ...]:
        kinds = {name: Kinds.of(frame.variables[name]) for name in self.columns if len(frame)}
        return frame.lost, frame.totals(), kinds, self.tallies(expressions, {}, frame)

    def tallies(
        self, expressions: Sequence[Expression], states: Mapping[str, States], frame: Frame
    ) -> dict[str, Tally]:
        evaluator, shared, found = frame.evaluator(self.helpers), frame.shared_weights, {}
        for expression in expressions if len(frame) else ():
            label = expression.label
            value = frame.values.get(label) or evaluator.evaluate(expression, {})
            evaluator.check_rowwise(expression, states.get(label, {}), value)
            evaluator.check_finite(expression, value)
            weights = shared if value.is_categorical or self.most[label] > 2 else None
            found[label] = Tally.of(value, weights, self.most[label])
            if label in self.response and value.first.values.dtype.kind == "f":
                fractions = np.count_nonzero(value.first.values != np.floor(value.first.values))
                found[label] = replace(found[label], n_fractions=int(fractions))
        return found


def _column_types(spec: Specification, kinds: Mapping[str, Kinds]) -> dict[str, ColumnType]:
    """Each column's type. A category keeps its list only if code may compare its values."""
    expressions = [*spec.response_parts.values(), *spec.factors]
    compared = variables_of(e for e in expressions if e.column is None)
    types = {name: found.type(name) for name, found in kinds.items()}
    return {n: t if n in compared else replace(t, categories=None) for n, t in types.items()}


def _typed(
    expressions: Sequence[Expression],
    types: Mapping[str, ColumnType],
    helpers: Mapping[str, Any],
    frame: Frame,
) -> Evaluator:
    """The columns that some factors read, each in the type of the whole table's."""
    names = variables_of(expressions)
    variables = {name: conform(name, frame.variables[name], types[name], True) for name in names}
    return Evaluator(variables, frame.index, helpers)


def _learn_states(
    spec: Specification,
    computed: Sequence[Expression],
    types: Mapping[str, ColumnType],
    totals: WeightTotals,
    frames: Parts,
) -> dict[str, States]:
    """The states of each computed factor, by its label. Whole weights count as repeats."""
    stateful = [e for e in computed if stateful_calls(e, spec.helpers)]
    typed, whole = partial(_typed, stateful, types, spec.helpers), totals.whole

    def with_repeats(frame: Frame) -> tuple[Evaluator, Array | None]:
        return typed(frame), frame.shared_weights if whole else frame.shares

    states: dict[str, States] = {e.label: {} for e in computed}
    if stateful:
        parts = frames.then(with_repeats).kept(
            8.0 * totals.n_rows * (2 + len(variables_of(stateful)))
        )
        states |= {e.label: learn_states(e, spec.helpers, parts) for e in stateful}
    return states


def _computed(
    expressions: Sequence[Expression],
    types: Mapping[str, ColumnType],
    states: Mapping[str, States],
    helpers: Mapping[str, Any],
    frame: Frame,
) -> Frame:
    evaluator = _typed(expressions, types, helpers, frame)
    values = {e.label: evaluator.evaluate(e, states[e.label]) for e in expressions if len(frame)}
    return replace(frame, variables={**frame.variables, **evaluator.variables}, values=values)


@dataclass(frozen=True, eq=False)
class _Learner:
    """Makes a design from the tallies of the whole table, and gathers notes as it goes."""

    spec: Specification
    tallies: Mapping[str, Tally]
    kinds: Mapping[str, Kinds]
    states: Mapping[str, States]
    totals: WeightTotals
    vetted: bool
    notes: list[Note]

    def design(self, types: dict[str, ColumnType]) -> Design:
        spec = self.spec
        response = self.response()
        classes = {"value": response.classes or None}
        parts = {
            part: Factor(e, self.states.get(e.label, {}), classes.get(part))
            for part, e in spec.response_parts.items()
        }
        sensitive = {e.label: e for term in spec.sensitive for e in term}
        factors = {e.label: self.factor(e, e.label in sensitive) for e in spec.factors}
        forms = {label: self.tallies[label].form for label in factors}
        coded = (code_terms(terms, factors, forms) for terms in (spec.sensitive, spec.predictors))
        roles: dict[str, Any] = spec.roles
        return Design(
            spec.formula,
            response,
            parts,
            factors,
            next(coded),
            next(coded),
            types,
            spec.weight_type,
            **roles,
            strata=tuple(expression.label for expression in spec.strata),
            helpers=spec.helpers,
            reading=spec.reading,
        )

    def response(self) -> Response:
        parts = {part: self.observed(e) for part, e in _observed_parts(self.spec).items()}
        response = self.spec.response.learn(parts)
        if self.spec.sensitive:
            self.notes.extend(response.check(parts))
        if response.classes and not parts["value"].is_numeric:
            self.refuse_identifier(response.label, self.tallies[parts["value"].label], "")
        if alike := lookalikes(response.label, response.classes):
            self.notes.append(Note(alike))
        return response

    def observed(self, expression: Expression) -> Observed:
        label, tally = expression.label, self.tallies[expression.label]
        kind = tally.kinds.type(label).kind
        if len(tally.form.columns) > 1:
            raise InputError(f"The response {label!r} gives several columns. It must give one.")
        if kind in ("date", "duration") and not tally.form.categorised:
            raise InputError(
                f"The response {label!r} holds {kind}s. Convert it to a number, such as a count "
                "of days."
            )
        values, counts = tally.values(label), tally.counts(self.totals.whole)
        if not tally.is_categorical:
            is_fine = not tally.is_complete or tally.n_fractions > 0 or nearly_unique(counts)
            return Observed(label, values, True, len(values) > 2 and is_fine, tally.n_fractions)
        numbers = stray_text(counts) if kind in ("text", "category") else None
        doubt = f"{numbers}: make the column numeric." if numbers else lookalikes(label, values)
        return Observed(label, values, False, doubt=doubt)

    def factor(self, expression: Expression, is_sensitive: bool) -> Factor:
        label, tally = expression.label, self.tallies[expression.label]
        name, states = expression.column or label, self.states.get(label, {})
        self.notes.extend(extrapolation_notes({label: tally.form.beyond}))
        if tally.is_categorical:
            factor = Factor(expression, states, self.levels(expression, name, tally))
        else:
            width = len(tally.form.columns)
            values = tally.values(name) if width == 1 and tally.is_complete else ()
            factor = Factor(expression, states, None, width, values)
        if is_sensitive:
            _require_groups(name, tally)
        if is_sensitive and factor.groups:
            # Sampling weights do not make a small group any better known.
            sizes = tally.counts(self.spec.weight_type == "frequency")
            self.notes.extend(small_groups_note(name, sizes))
        return factor

    def levels(self, expression: Expression, name: str, tally: Tally) -> tuple[Any, ...]:
        if tally.form.categorised is None and not self.vetted:
            self.vet_labels(name, quote(name) if expression.column else name, tally)
        levels = tally.levels(name)
        # Code sees whole numbers as floats; C(age // 10) should still have levels 2, 3 and so on.
        from_whole = not any(self.kinds[column].is_float for column in expression.variables)
        is_whole = all(isinstance(level, float) and level.is_integer() for level in levels)
        if expression.column is None and from_whole and is_whole:
            levels = tuple(map(int, levels))
        if alike := lookalikes(name, levels):
            self.notes.append(Note(alike))
        if len(levels) == 1 and expression not in self.spec.strata:
            text = f"The predictor {name!r} is constant ({str(levels[0])!r} in every row used)"
            self.notes.append(Note(f"{text}, so it has no coefficient of its own."))
        return levels

    def vet_labels(self, name: str, written: str, tally: Tally) -> None:
        kind = tally.kinds.type(name).kind
        if kind in ("date", "duration"):
            raise ColumnError(
                f"Column {name!r} holds {kind}s, which have no one meaning in a model. Convert it "
                f"to a number, such as a count of days, or write C({written}) for levels.",
                name,
            )
        escape = f" If they really are categories, write C({written})."
        self.refuse_identifier(name, tally, escape)
        if kind == "text":
            self.notes.extend(stray_text_note(name, tally.rows, escape))

    def refuse_identifier(self, name: str, tally: Tally, escape: str) -> None:
        counts = tally.counts(self.totals.whole)
        if not tally.is_complete:
            tally.levels(name)
        if nearly_unique(counts):
            size = f"{len(counts):,} different labels in {sum(counts.values()):,.0f} rows"
            raise identifier_error(name, counts, size, escape)


def _require_groups(name: str, tally: Tally) -> None:
    if len(tally.rows) == 1:
        raise InputError(
            f"The sensitive attribute {name!r} has one value, {str(*tally.rows)!r}, in the rows "
            "used, so there is nothing to be fair between. Use rows of several groups, or remove "
            "it from sensitive."
        )


def _with_combinations(design: Design, frames: Parts) -> Design:
    """Add which combinations of crossed levels occur, and the strata that some of them make."""
    crossed = {tuple(term.factor_levels) for term in design.terms if len(term.factor_levels) > 1}
    crossed |= {design.strata} - {()}
    if not crossed:
        return design
    factors = {label: design.factors[label] for labels in crossed for label in labels}
    sizes = {labels: [len(factors[label].groups) for label in labels] for labels in sorted(crossed)}
    helpers = design.helpers

    def occurring(frame: Frame) -> dict[tuple[str, ...], set[int]] | None:
        if not len(frame):
            return None
        evaluator, codes = frame.evaluator(helpers), {}
        for label, factor in factors.items():
            value = frame.values.get(label) or evaluator.evaluate(factor.expression, factor.states)
            codes[label] = group_codes(factor, value)
        combined = {c: combine([codes[label] for label in c], size) for c, size in sizes.items()}
        return {labels: set(pd.unique(found).tolist()) for labels, found in combined.items()}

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


def _refuse_shared_names(design: Design) -> None:
    names = Counter(["Intercept", *design.sensitive_names, *design.predictor_names])
    name, count = names.most_common(1)[0]
    if count > 1:
        raise ColumnError(
            f"Two coefficients would both be named {name!r}. Rename the column, or spell its "
            "levels so that they differ as text.",
            name,
        )
