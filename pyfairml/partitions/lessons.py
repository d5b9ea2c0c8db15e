"""Learning the states of transforms such as splines from passes over all partitions."""

import pickle
from collections.abc import Callable, Generator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError
from pyfairml.core.types import Array
from pyfairml.design.evaluate import Frame
from pyfairml.design.expression import Expression
from pyfairml.design.transforms import (
    NAMESPACE,
    Quantiles,
    State,
    apply_stateful,
    bind,
    check_spread,
    is_known,
    relearn,
    totals,
)
from pyfairml.partitions.parts import Parts
from pyfairml.partitions.rows import PartitionedRows
from pyfairml.rows.block import Block, Layout
from pyfairml.rows.columns import Columns
from pyfairml.rows.quantiles import select, together

States = dict[int, State]
#: Gives something that adds up, from a partition's complete rows and their numbers of repeats.
Question = Callable[[Frame, Array], Any]

_EXAMPLES = 256


class _Stop(BaseException):
    """Ends an expression at its first transform with no state. It is no fault of the term."""


def _next_call(expression: Expression, known: States, frame: Frame) -> tuple[Any, ...] | None:
    """The key, name, values and options of the first transform that has not learnt yet."""
    states, found = deepcopy(known), []

    def apply(function: Any, args: Any, options: Any, state: State, counts: None) -> Any:
        key = next(key for key, own in states.items() if own is state)
        if key in known:
            return apply_stateful(function, args, options, state, None)
        if is_known(function):
            name = next(name for name, other in NAMESPACE.items() if other is function)
            found.append((key, name, *bind(function, args, options)[:2]))
        raise _Stop

    try:
        replace(frame, apply=apply).evaluate(expression, states)
    except _Stop:
        if not found:
            raise InputError(
                f"The term {expression.label!r} has a transform that cannot learn from partitions. "
                "Those that can are bs, cr, cc, poly, center, scale and standardize. Compute the "
                "term as a column of the data."
            ) from None
    return found[0] if found else None


@dataclass(frozen=True, eq=False)
class _Glimpse:
    """A transform's call, with its least and greatest values and a few others.

    Attributes:
        calls: Each distinct key, name and options that a partition has; none if all have learnt.
    """

    calls: frozenset[bytes]
    values: Array

    @classmethod
    def of(cls, calls: frozenset[bytes], values: Array) -> "_Glimpse":
        values = pd.unique(values[np.isfinite(values)])
        if len(values) > _EXAMPLES:
            drawn = np.argpartition(pd.util.hash_array(values), _EXAMPLES)[:_EXAMPLES]
            values = values[[*drawn, values.argmin(), values.argmax()]]
        return cls(calls, np.unique(values))

    def __add__(self, other: "_Glimpse") -> "_Glimpse":
        return _Glimpse.of(self.calls | other.calls, np.append(self.values, other.values))


def _glimpse(expression: Expression, known: States, frame: Frame, repeats: Array) -> _Glimpse:
    found = _next_call(expression, known, frame)
    if found is None:
        return _Glimpse(frozenset(), np.zeros(0))
    key, name, x, options = found
    return _Glimpse.of(frozenset([pickle.dumps((key, name, options))]), x)


def _values(expression: Expression, known: States, frame: Frame) -> Array:
    found = _next_call(expression, known, frame)
    assert found is not None
    x: Array = found[2]
    return x


def _ask(
    values: Callable[[Frame], Array], function: Callable[..., Any], frame: Frame, repeats: Array
) -> Any:
    with np.errstate(all="ignore"):
        return function(values(frame), repeats)


def _answered(inquiry: Generator[Any, Any, Any], wrap: Callable[[Any], Any]) -> Any:
    """Pass on an inquiry's questions in another form, and return its result."""
    answer = None
    try:
        while True:
            answer = yield wrap(inquiry.send(answer))
    except StopIteration as end:
        return end.value


def _distinct_quantiles(
    parts: Parts, values: Callable[[Frame], Array], asked: Quantiles
) -> tuple[Array, float]:
    """Rank the distinct values. Sorting brings together those that several partitions have."""

    def block_of(x: Array) -> Block:
        return Block(x[:, None], Columns.of(np.zeros((len(x), 0))), 0, np.ones(len(x)))

    def blocks(found: tuple[Frame, Array] | None) -> list[Block]:
        return [] if found is None else [block_of(np.unique(values(found[0])))]

    rows = PartitionedRows.measured(parts.then(blocks), Layout((), (), ("x",), 1, 1.0, 1.0))
    once = rows.sorted_by(lambda b: b.y[:, 0]).map(lambda b: block_of(np.unique(b.y)))

    def ask(questions: dict[int, Any]) -> list[Any]:
        return [once.sum(lambda block: questions[0](block.y[:, 0], block.weights))]

    return together({0: select(asked.ranks, asked.low, asked.high)}, ask)[0]


def _learn(expression: Expression, parts: Parts) -> Generator[Question, Any, States]:
    """The states of an expression's transforms, inner ones first."""
    states: States = {}
    while (glimpse := (yield partial(_glimpse, expression, dict(states)))).calls:
        calls = [pickle.loads(call) for call in glimpse.calls]
        if len(set(map(repr, calls))) > 1:
            raise InputError(
                f"The term {expression.label!r} computes an argument of a transform from the rows, "
                "and it differs between partitions. Give that argument as a fixed number."
            )
        key, name, options = calls[0]
        function, values = NAMESPACE[name], partial(_values, expression, dict(states))
        state: State = {}
        try:
            check_spread(function, glimpse.values, options)
            function(glimpse.values, **options, _state=state)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            cause = f"{type(error).__name__}: {error}".partition("\n")[0].rstrip(".")
            raise InputError(
                f"Cannot compute the term {expression.label!r} ({cause}). Correct the term, or "
                "compute it as a column of the data."
            ) from None
        lesson, answer = relearn(function, options, state, len(glimpse.values) >= _EXAMPLES), None
        while (asked := _next(lesson, answer)) is not None:
            if not isinstance(asked, Quantiles):
                answer = yield partial(_ask, values, partial(totals, asked))
            elif asked.distinct:
                answer = asked.between(*_distinct_quantiles(parts, values, asked))
            else:
                ranking = select(asked.ranks, asked.low, asked.high)
                ranked = yield from _answered(ranking, partial(partial, _ask, values))
                answer = asked.between(*ranked)
        states[key] = state
    return states


def _next(lesson: Generator[Any, Any, None], answer: Any) -> Any:
    try:
        return lesson.send(answer)
    except StopIteration:
        return None


def learn_states(expressions: list[Expression], parts: Parts) -> dict[str, States]:
    """The states of each expression, by its label. All expressions share each pass.

    A partition's value is its complete rows and their numbers of repeats, or None if it has none.
    """

    def ask(questions: dict[str, Question]) -> Any:
        def answers(found: tuple[Frame, Array] | None) -> tuple[Any, ...] | None:
            return found and tuple(question(*found) for question in questions.values())

        return parts.then(answers).total()

    return together({e.label: _learn(e, parts) for e in expressions}, ask)
