"""Learning a ``Design`` from all partitions, by the rules that serve a table in memory."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from pyfairml.core.errors import Note
from pyfairml.core.types import Array
from pyfairml.design.assemble import WeightTotals, keep_rows
from pyfairml.design.complete import Completeness, dropped_note, find_complete, require_rows
from pyfairml.design.conform import conform
from pyfairml.design.design import ColumnType, Design
from pyfairml.design.evaluate import Frame, Value
from pyfairml.design.expression import Expression
from pyfairml.design.learn import column_types, learn, mentioning
from pyfairml.design.plan import Plan, variables_of
from pyfairml.design.roles import read_roles
from pyfairml.design.source import open_source
from pyfairml.design.variable import Variable
from pyfairml.partitions.keeping import has_room, kept
from pyfairml.partitions.lessons import States, learn_states
from pyfairml.partitions.table import Table
from pyfairml.partitions.tally import Named, Tally


@dataclass(frozen=True, eq=False)
class _TalliedFrame(Frame):
    """Tallies in place of the rows, with each computed factor already learnt."""

    holds_rows: ClassVar[bool] = False

    totals: WeightTotals | None = None
    learnt: Mapping[str, tuple[Value, States]] = field(default_factory=dict)

    def weights(self, name: str | None) -> tuple[Array | None, Array | None]:
        """A tally has its weights already, so these only say whether they count."""
        token = None if self.totals is None else np.zeros(0)
        return token, token if self.totals and self.totals.whole else None

    def learn(
        self, expression: Expression, counts: Array | None, state: States | None = None
    ) -> tuple[Value, States]:
        return self.learnt.get(expression.label) or (self.evaluate(expression, {}), {})


@dataclass(frozen=True, eq=False)
class _Computed:
    """A computed factor in some partitions: the tally of each column, and the rest of its value."""

    tallies: Named
    form: Value

    def __add__(self, other: "_Computed") -> "_Computed":
        form = replace(self.form, beyond=self.form.beyond + other.form.beyond)
        return _Computed(self.tallies + other.tallies, form)

    def value(self) -> Value:
        columns = {name: tally.variable(name) for name, tally in self.tallies.items.items()}
        return replace(self.form, columns=columns)


def _read(
    plan: Plan, names: Collection[str], table: pd.DataFrame
) -> tuple[dict[str, Variable], Completeness]:
    source = open_source(table)
    variables = source.read_all(names)
    roles = {role: name for role, name in plan.roles.items() if name in names}
    read_roles(variables, source, roles, roles)
    return variables, find_complete(variables, source.index, roles.get("weights"))


def _tally(
    plan: Plan, label: str, variable: Variable, weights: Array | None, categorised: bool = False
) -> Tally:
    response = [expression.label for expression in plan.response]
    classes = {"binary": response, "classes": response, "survival": response[1:]}.get(plan.kind, ())
    tally = Tally.of(variable, weights, categorised or label in classes)
    return tally.with_fractions(variable) if plan.kind == "count" and label in response else tally


def _survey(plan: Plan, table: pd.DataFrame) -> tuple[Any, WeightTotals, Named]:
    variables, found = _read(plan, plan.variables, table)
    lost = found.attrition(variables, variables_of(plan.sensitive), alone=False)
    if not lost.n_kept:
        return lost, WeightTotals(), Named({})
    rows = None if lost.n_kept == lost.n_rows else np.flatnonzero(found.kept)
    weights = None
    if "weights" in plan.roles:
        weights = variables[plan.roles["weights"]].take(rows).floats()
    tallies = {
        name: _tally(plan, name, variables[name].take(rows), weights)
        for name in variables_of([plan.expressions])
    }
    return lost, WeightTotals() if weights is None else WeightTotals.of(weights), Named(tallies)


def _complete_rows(
    plan: Plan,
    names: Collection[str],
    wanted: Collection[str],
    types: Mapping[str, ColumnType],
    table: pd.DataFrame,
) -> tuple[Frame, Array] | None:
    """The ``wanted`` columns of the complete rows, and the rows' weights."""
    variables, found = _read(plan, names, table)
    if not found.kept.any():
        return None
    typed = {name: conform(name, variables[name], types[name], True) for name in wanted}
    frame = keep_rows(typed, table.index, found.kept, (), plan.helpers)
    if "weights" in plan.roles:
        return frame, variables[plan.roles["weights"]].floats()[found.kept]
    return frame, np.ones(len(frame.index))


def _unweighted(found: tuple[Frame, Array] | None) -> tuple[Frame, Array] | None:
    return found and (found[0], np.ones(len(found[1])))


def _compute(
    plan: Plan,
    expressions: list[Expression],
    states: Mapping[str, States],
    found: tuple[Frame, Array] | None,
) -> Named | None:
    if found is None:
        return None
    (frame, weights), computed = found, {}
    for expression in expressions:
        label = expression.label
        value, _ = frame.learn(expression, None, dict(states.get(label, {})))
        tallies = {
            name: _tally(plan, label, variable, weights, value.is_categorical)
            for name, variable in value.columns.items()
        }
        given = value.categorised and replace(value.categorised, data=None)
        computed[label] = _Computed(Named(tallies), replace(value, columns={}, categorised=given))
    return Named(computed)


def learn_partitions(plan: Plan, table: Table) -> tuple[Design, list[Note]]:
    """The design and its notes. Plain columns take one pass; transforms take a few more."""
    lost, totals, tallies = table.parts(plan.variables).then(partial(_survey, plan)).total()
    require_rows(lost, plan.missing)
    variables = {name: tally.variable(name) for name, tally in tallies.items.items()}
    weighted = "weights" in plan.roles
    frame = _TalliedFrame(
        variables, pd.RangeIndex(lost.n_kept), totals=totals if weighted else None
    )
    coded = list({e.label: e for e in plan.expressions if e.code}.values())
    with mentioning(dropped_note(lost)):
        if coded:
            wanted = variables_of([coded])
            # Only a missing value can make the other columns matter to these.
            names = plan.variables if lost.n_dropped else (*wanted, plan.roles.get("weights", ""))
            read = partial(_complete_rows, plan, names, wanted, column_types(plan, frame))
            parts = table.parts(names).then(read)
            if has_room(8.0 * lost.n_kept * (len(wanted) + 2)):
                parts = kept(parts)
            states = learn_states(coded, parts if totals.whole else parts.then(_unweighted))
            computed = parts.then(partial(_compute, plan, coded, states)).total().items
            learnt = {label: (one.value(), states[label]) for label, one in computed.items()}
            frame = replace(frame, learnt=learnt)
        found = learn(plan, frame)
    return found.design, found.notes
