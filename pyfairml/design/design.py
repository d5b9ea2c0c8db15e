"""The ``Design``: all that is needed to encode new rows as the training rows were."""

import ast
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pyfairml.core.types import Indices
from pyfairml.design.table import InputTable, open_data
from pyfairml.design.variable import ColumnType
from pyfairml.responses import Numeric, Response
from pyfairml.rows.block import Layout
from pyfairml.rows.terms import Product, Term

#: The labels of a term's factors, and the products that give its columns.
Coded = tuple[tuple[str, ...], tuple[Product, ...]]


def slot(position: int) -> str:
    """The identifier by which code refers to one of its variables."""
    return f"_column{position}"


@dataclass(frozen=True, eq=False)
class Factor:
    """One factor of a term: how to compute it, and what it has learnt from the training rows.

    Attributes:
        label: The factor as it is named in the results.
        variables: The columns that it reads.
        code: Python that calls them by their ``slot``. It is empty for a column used as it is.
        helpers: The caller's own functions and modules that the code uses. A function that was
            lost in saving is None.
        types: The types in which the code sees its columns.
        states: What each stateful call learnt, such as a spline's knots, by its place in the code.
        levels: Its levels in order, or None if it is numeric.
        width: Its number of columns, if it is numeric.
        values: The distinct values of one number, if there are two, or 12 or fewer in S.
    """

    label: str
    variables: tuple[str, ...]
    code: str = ""
    helpers: Mapping[str, Any] = field(default_factory=dict)
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    states: dict[int, dict[str, Any]] = field(default_factory=dict)
    levels: tuple[Any, ...] | None = None
    width: int = 1
    values: tuple[Any, ...] = ()

    @property
    def column(self) -> str | None:
        """The column, if the factor is no more than one column or ``C()`` of it."""
        direct = not self.code or self.code.startswith((f"C({slot(0)})", f"C({slot(0)},"))
        return self.variables[0] if direct else None

    @property
    def name(self) -> str:
        return self.column or self.label

    @property
    def groups(self) -> tuple[Any, ...]:
        """The values by which it divides the rows: its levels, or a number's two values."""
        return self.levels or (self.values if len(self.values) == 2 else ())


def variables_of(factors: Iterable[Factor]) -> tuple[str, ...]:
    """The columns that some factors read, each once."""
    return tuple(dict.fromkeys(name for factor in factors for name in factor.variables))


@dataclass(frozen=True)
class Module:
    """A module that a formula uses, kept by name so that it can be pickled."""

    name: str


def dotted(node: ast.AST) -> str | None:
    """The text of a name such as ``x`` or ``np.log``, or None for any other node."""
    if isinstance(node, ast.Attribute):
        base = dotted(node.value)
        return base and f"{base}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


@dataclass(frozen=True, eq=False)
class Design:
    """An encoding, which holds no training rows.

    ``specify`` makes it from a formula and the names of a table's columns. ``learn`` then fills in
    what depends on the rows: the types, the levels, the knots and the columns of each term.

    Attributes:
        response_factors: The factor that gives each part of the response.
        factors: The factors of the terms and the strata, by label.
        coded_sensitive: The terms of S, which ``sensitive`` gives with their places and levels.
        coded_predictors: Likewise for X.
        types: The type of each column that the factors read.
        weights: The name of the column of weights, if any; ``"(weights)"`` if they were an array.
            So too for the offset, the exposure, the clusters (``groups``) and the persons (``id``).
        strata: The labels of the factors that make the strata.
        combinations: For the strata, and for factors that are crossed but did not occur in every
            combination of their levels, the codes of those that did.
        reading: The options with which the training file was read, for later files.
    """

    formula: str
    response: Response
    response_factors: dict[str, Factor]
    factors: dict[str, Factor]
    coded_sensitive: tuple[Coded, ...]
    coded_predictors: tuple[Coded, ...]
    types: dict[str, ColumnType]
    weight_type: str
    weights: str | None = None
    offset: str | None = None
    exposure: str | None = None
    groups: str | None = None
    id: str | None = None
    strata: tuple[str, ...] = ()
    combinations: dict[tuple[str, ...], Indices] = field(default_factory=dict)
    reading: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def slots(self) -> dict[str, int]:
        """The column of ``Block.codes`` for each factor whose levels the blocks carry."""
        lone = {labels[0] for labels, _ in self.coded_predictors if len(labels) == 1}
        lone -= {f for labels, _ in self.coded_predictors if len(labels) > 1 for f in labels}
        carried = [
            label
            for label, factor in self.factors.items()
            if label not in self.strata and (factor.levels or (factor.groups and label not in lone))
        ]
        return {label: slot for slot, label in enumerate(carried)}

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The terms of S and then of X."""
        terms, start = [], 0
        for at, (labels, products) in enumerate(self.coded_sensitive + self.coded_predictors):
            first, is_sensitive = self.factors[labels[0]], at < len(self.coded_sensitive)
            levels = {f: groups for f in labels if (groups := self.factors[f].groups)}
            slots = tuple(self.slots[f] for f in levels if f in self.slots)
            is_number = len(labels) == 1 and first.levels is None
            column = first.name if is_number and not first.code else None
            values = first.values if is_number else ()
            terms.append(Term(labels, products, start, is_sensitive, levels, slots, column, values))
            start += terms[-1].width
        return tuple(terms)

    @property
    def sensitive(self) -> tuple[Term, ...]:
        return self.terms[: len(self.coded_sensitive)]

    @property
    def predictors(self) -> tuple[Term, ...]:
        return self.terms[len(self.coded_sensitive) :]

    def layout(self, *, has_response: bool = True, **counts: Any) -> Layout:
        """The layout of rows in this encoding, given their counts."""
        response = self.response if has_response else Numeric()
        names = self.sensitive_names, self.predictor_names
        return Layout(*names, response, **counts, terms=self.terms)

    @property
    def roles(self) -> dict[str, str]:
        """The column of each of the id, weights, offset, exposure and groups in use."""
        roles = "id", "weights", "offset", "exposure", "groups"
        return {role: name for role in roles if (name := getattr(self, role)) is not None}

    @property
    def helpers(self) -> dict[str, Any]:
        """The caller's own functions and modules that the formula uses."""
        factors = (*self.response_factors.values(), *self.factors.values())
        return {name: helper for factor in factors for name, helper in factor.helpers.items()}

    @property
    def sensitive_terms(self) -> dict[str, tuple[str, ...]]:
        """The names of the columns of each sensitive term."""
        return {term.label: term.names for term in self.sensitive}

    @property
    def predictor_terms(self) -> dict[str, tuple[str, ...]]:
        return {term.label: term.names for term in self.predictors}

    @property
    def sensitive_names(self) -> tuple[str, ...]:
        return tuple(name for term in self.sensitive for name in term.names)

    @property
    def predictor_names(self) -> tuple[str, ...]:
        return tuple(name for term in self.predictors for name in term.names)

    @property
    def sensitive_variables(self) -> tuple[str, ...]:
        """The columns of the table that S is made from."""
        return variables_of(self.factors[f] for labels, _ in self.coded_sensitive for f in labels)

    @property
    def predictor_variables(self) -> tuple[str, ...]:
        return variables_of(self.factors[f] for labels, _ in self.coded_predictors for f in labels)

    @property
    def response_variables(self) -> tuple[str, ...]:
        return variables_of(self.response_factors.values())

    @property
    def strata_variables(self) -> tuple[str, ...]:
        return variables_of(self.factors[label] for label in self.strata)

    @property
    def sensitive_attributes(self) -> tuple[str, ...]:
        """What S was declared by: each factor that makes groups, else the columns that it reads."""
        found = (
            [f.name] if f.groups and f.code != "I(_column0)" else f.variables
            for f in self.factors_of(self.sensitive)
        )
        return tuple(dict.fromkeys(name for names in found for name in names))

    @property
    def levels(self) -> dict[str, tuple[Any, ...]]:
        """The levels of each categorical column by its name, and of a computed one by its label."""
        return {f.name: f.levels for f in self.factors.values() if f.levels is not None}

    def factors_of(self, terms: Iterable[Term]) -> list[Factor]:
        """The factors of some terms, each once."""
        return [self.factors[f] for f in dict.fromkeys(f for term in terms for f in term.factors)]

    def describe(self, labels: Sequence[str], code: int) -> str:
        """A combination of some factors' levels, as in "job=nurse, site=south"."""
        factors = [self.factors[label] for label in labels]
        places = np.unravel_index(code, [len(factor.groups) for factor in factors], order="F")
        names = (f.column or f.name.removeprefix("strata") for f in factors)
        return ", ".join(
            f"{n}={f.groups[at]}" for n, f, at in zip(names, factors, places, strict=True)
        )

    def file_types(self, names: Collection[str]) -> dict[str, list[str]]:
        """Of the columns named, those that a file must give as ``numeric``, and as ``text``."""
        levels = self.levels | {f.name: f.levels or () for f in self.response_factors.values()}
        types = {name: self.types[name] for name in names if name in self.types}
        text = [
            name
            for name, known in types.items()
            if known.kind == "text"
            or any(isinstance(level, str) for level in known.categories or levels.get(name, ()))
        ]
        return {
            "numeric": [n for n, known in types.items() if known.kind == "number"],
            "text": text,
        }

    def open(self, data: Any, columns: Sequence[str]) -> InputTable:
        """Open new rows. A file is read as the training file was, minding only some columns."""
        return open_data(
            data, self.reading, **self.file_types(columns), used=columns, names=columns
        )
