"""Encoding a table, or one part of a table, with a design that is already learnt."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.types import Mask
from pyfairml.design.assemble import assemble, factor_inputs, keep_rows, plain_columns
from pyfairml.design.complete import Completeness, find_complete
from pyfairml.design.conform import conform
from pyfairml.design.design import Design
from pyfairml.design.evaluate import Frame, Value
from pyfairml.design.levels import unseen_error
from pyfairml.design.matrix import require_room
from pyfairml.design.plan import variables_of
from pyfairml.design.request import array_label
from pyfairml.design.roles import read_roles
from pyfairml.design.source import Source
from pyfairml.design.terms import Factor
from pyfairml.design.variable import Variable
from pyfairml.rows.rows import MemoryRows


@dataclass(frozen=True, eq=False)
class Encoded:
    """The blocks of a table, and what was found on the way.

    Attributes:
        frame: The columns of the rows kept.
        kept: Which rows those are.
        plain: The columns that the blocks hold as they stand.
        response: The values that y was made from.
        beyond: The number of rows for which each factor's spline was extrapolated.
    """

    rows: MemoryRows
    frame: Frame
    kept: Mask
    plain: set[str]
    response: list[Value]
    beyond: dict[str, int]


@dataclass(frozen=True, eq=False)
class Encoder:
    """A design, and which of its parts to encode. ``sample.encode`` describes the options.

    The methods take ``given``: the column's name or the array for each role that the rows have.
    """

    design: Design
    response: bool
    sensitive: bool
    skip_unseen: bool = False

    @property
    def factors(self) -> list[Factor]:
        """The factors of the terms to encode."""
        design = self.design
        return design.factors_of((design.sensitive if self.sensitive else ()) + design.predictors)

    @property
    def outcome(self) -> tuple[Factor, ...]:
        """The factors of the response, if it is to be encoded."""
        return self.design.response.factors if self.response else ()

    @property
    def needed(self) -> tuple[str, ...]:
        """The columns that the factors read."""
        return variables_of([[factor.expression for factor in (*self.outcome, *self.factors)]])

    @property
    def protected(self) -> tuple[str, ...]:
        """The columns by whose groups dropped rows are reported."""
        return self.design.sensitive_variables if self.sensitive and self.response else ()

    def columns(self, *roles: Any) -> list[str]:
        """The columns that may be read, given the caller's weights, offset and exposure."""
        design = self.design
        beside = (design.weights, design.offset, design.exposure, design.groups, *roles)
        return [*self.needed, *(name for name in beside if isinstance(name, str))]

    def read(
        self, source: Source, given: Mapping[str, Any]
    ) -> tuple[dict[str, Variable], Completeness]:
        """The columns in their training types, and the rows that are complete."""
        expressions = [factor.expression for factor in (*self.outcome, *self.factors)]
        computed = variables_of([[e for e in expressions if e.column is None]])
        variables = {
            name: conform(name, variable, self.design.types[name], name in computed)
            for name, variable in source.read_all(self.needed).items()
        }
        roles = _names(given)
        read_roles(variables, source, given, roles)
        return variables, find_complete(variables, source.index, roles.get("weights"))

    def build(
        self,
        variables: Mapping[str, Variable],
        index: pd.Index,
        complete: Mask,
        given: Mapping[str, Any],
        alone: bool = True,
    ) -> Encoded:
        """Encode the complete rows. A table that does not stand ``alone`` is one part of many."""
        design, roles, factors, outcome = self.design, _names(given), self.factors, self.outcome
        require_room(design.sensitive + design.predictors, int(complete.sum()), 0, False)
        others = [*design.response_variables, *design.levels, *roles.values()]
        predictors = [[design.factors[f].expression for f in t.factors] for t in design.predictors]
        plain = plain_columns(variables, predictors, others)
        kept = complete.copy()
        while True:  # twice if there are unseen levels to leave out
            frame = keep_rows(variables, index, kept, plain, design.helpers)
            wanted = (*outcome, *factors) if kept.any() else ()
            values = {f: frame.evaluate(f.expression, f.state) for f in wanted}
            columns = {f: factor_inputs(f, value) for f, value in values.items() if f.levels}
            unseen = np.zeros(len(frame.index), dtype=bool)
            for factor, (codes,) in columns.items():
                unseen |= codes < 0
                if not self.skip_unseen and unseen.any():
                    name = factor.expression.column or factor.expression.label
                    raise unseen_error(name, values[factor].first, codes, factor.levels or ())
            if not unseen.any():
                break
            kept[np.flatnonzero(kept)[unseen]] = False
        inputs = {
            f.expression.label: columns.get(f) or factor_inputs(f, values[f])
            for f in factors
            if values
        }
        y = [values[factor] for factor in outcome if values]
        rows = assemble(design, frame, inputs, y if self.response else None, roles, alone)
        beyond = {factor.expression.label: value.beyond for factor, value in values.items()}
        return Encoded(rows, frame, kept, plain, y, beyond)


def _names(given: Mapping[str, Any]) -> dict[str, str]:
    return {role: v if isinstance(v, str) else array_label(role) for role, v in given.items()}
