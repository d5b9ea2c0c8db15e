"""Reading the complete rows of one table or partition, with their weights."""

import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, listing
from pyfairml.core.types import Array, Indices
from pyfairml.design.evaluate import Evaluator, Value
from pyfairml.design.expression import Expression, variables_of
from pyfairml.design.levels import level_codes, unseen_error
from pyfairml.design.missing import Attrition, find_complete
from pyfairml.design.request import array_label
from pyfairml.design.table import Table
from pyfairml.design.tally import ColumnType
from pyfairml.design.variable import Variable, as_numbers, widen
from pyfairml.responses import Binary, Response
from pyfairml.responses.base import RowError, refuse_rows
from pyfairml.rows.parts import OnePart, Parts

T = TypeVar("T")

#: The column that says which outcome a row stands for, once grouped counts are written out.
OUTCOME = "(outcome)"

#: Gives the frames of a table, whose partitions then also have the columns named.
Frames = Callable[[Collection[str]], Parts]

_LARGEST_WEIGHT = 1e290


@dataclass(frozen=True, eq=False)
class _Picked:
    """Some rows of a column, gathered when they are sliced, so that the whole is never copied."""

    values: Any
    rows: Indices

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: Any) -> Any:
        return self.values[self.rows[part]]


@dataclass(frozen=True)
class WeightTotals:
    """What rescaling the weights takes. Those of two tables add up to that of both.

    Attributes:
        n_rows: The number of rows.
        n_units: That of rows, or of persons if each may have several.
        total: The sum of the weights as given, with each person counted once.
        whole: Whether all are whole numbers, and so can be read as numbers of repeats.
    """

    n_rows: int = 0
    n_units: float = 0.0
    total: float = 0.0
    whole: bool = True
    least: float = np.inf
    most: float = 0.0

    def __add__(self, other: "WeightTotals") -> "WeightTotals":
        total = self.total + other.total
        whole = self.whole and other.whole and total < 2**53
        sizes = self.n_rows + other.n_rows, self.n_units + other.n_units
        ends = min(self.least, other.least), max(self.most, other.most)
        return WeightTotals(*sizes, total, whole, *ends)

    def unit(self, frequency: bool) -> float:
        """What to divide the weights by. Sampling weights get a mean of 1."""
        if frequency or not self.n_rows:
            return 1.0
        # Equal weights become exactly 1, which passes are quicker on.
        return self.most if self.least == self.most else self.total / self.n_units

    def counts(self, frequency: bool) -> dict[str, Any]:
        """The counts of a ``Layout``."""
        total = float(round(self.total)) if self.whole else self.total
        nobs = total if frequency else float(round(self.n_units, 6))
        repeats = total if self.whole else nobs
        return {"n_rows": self.n_rows, "nobs": nobs, "repeats": repeats, "frequency": frequency}


@dataclass(frozen=True, eq=False)
class Frame:
    """The usable rows of one table or partition.

    Attributes:
        variables: Their columns. Those that are ``borrowed`` may be the caller's own arrays.
        borrowed: The numeric columns that go into the blocks as they stand, and nowhere else.
        input_index: The labels of all the table's rows.
        rows: The position in the table of each row, or None if they are all there, once each.
        lost: What missing values cost.
        weights: The weights as given, times the counts of a grouped response.
        shares: Each row's share of its person's follow-up.
        values: The factors that have been computed already, by label.
        reasons: Why each row that was skipped, or that lacks a value, cannot be used.
        table: The partition, for its other columns. A table in memory is not kept.
        start: The number of usable rows in earlier partitions, if it is known.
        extra: Further columns for the blocks.
    """

    variables: Mapping[str, Variable]
    borrowed: frozenset[str]
    input_index: pd.Index
    rows: Indices | None
    lost: Attrition
    weights: Array | None = None
    shares: Array | None = None
    values: Mapping[str, Value] = field(default_factory=dict)
    reasons: Mapping[int, str] = field(default_factory=dict)
    table: Table | None = None
    start: int | None = 0
    extra: Array | None = None

    def __len__(self) -> int:
        return len(self.input_index if self.rows is None else self.rows)

    @cached_property
    def index(self) -> pd.Index:
        """The rows' labels."""
        return self.input_index if self.rows is None else self.input_index[self.rows]

    @property
    def positions(self) -> Indices:
        """The position in the table of each row."""
        return np.arange(len(self)) if self.rows is None else self.rows

    @property
    def shared_weights(self) -> Array | None:
        """The weights, with each person's divided among that person's rows."""
        if self.shares is None:
            return self.weights
        return self.shares if self.weights is None else self.weights * self.shares

    def totals(self) -> WeightTotals:
        """The totals of the weights."""
        n, weights, shared = len(self), self.weights, self.shared_weights
        n_units = float(n if self.shares is None else self.shares.sum())
        if weights is None or shared is None or not n:
            return WeightTotals(n, n_units, n_units, True, 1.0, 1.0) if n else WeightTotals()
        total = float(shared.sum())
        whole = total < 2**53 and bool((weights == np.floor(weights)).all())
        return WeightTotals(n, n_units, total, whole, float(weights.min()), float(weights.max()))

    def evaluator(self, helpers: Mapping[str, Any]) -> Evaluator:
        """What computes factors for these rows."""
        return Evaluator(self.variables, self.index, helpers)

    def take(self, rows: Indices) -> "Frame":
        """Some of the rows, with nothing computed for them yet."""
        arrays: dict[str, Any] = {
            name: array[rows]
            for name in ("weights", "shares", "extra")
            if (array := getattr(self, name)) is not None
        }
        return replace(
            self,
            variables=_take(self.variables, rows, self.borrowed),
            rows=self.positions[rows],
            values={},
            **arrays,
        )

    def without(self, skipped: Mapping[int, str]) -> "Frame":
        """Record the reasons of rows that were skipped, by their positions in the table."""
        lost = replace(self.lost, n_skipped=self.lost.n_skipped + len(skipped))
        return replace(self, lost=lost, reasons={**self.reasons, **skipped})

    def order(self) -> int:
        """A checksum of a few rows, which tells if a later reading has them in another order."""
        at = np.linspace(0, len(self) - 1, min(len(self), 64)).astype(np.intp)
        with np.errstate(over="ignore"):
            cells = [
                v.values[at].astype(np.float32) if v.is_numeric else v.levels[v.values[at]]
                for v in self.variables.values()
            ]
        return zlib.crc32(repr([column.tolist() for column in cells]).encode())


def _take(
    variables: Mapping[str, Variable], rows: Indices | None, borrowed: Collection[str]
) -> dict[str, Variable]:
    """A copy of some complete rows. Borrowed columns are not copied."""
    taken = dict(variables)
    for name, variable in variables.items():
        if name not in borrowed:
            taken[name] = variable.take(rows)
        elif rows is not None:
            taken[name] = Variable(variable.kind, _Picked(variable.values, rows))
    return taken


def skipping(
    function: Callable[[Indices | None], T], n_rows: int, skip: bool
) -> tuple[T, dict[int, str]]:
    """What a function makes of the rows that it does not refuse, and why it refuses each other.

    The function takes the positions of the rows to try, or None for all.
    """
    rows, reasons = None, dict[int, str]()
    while True:
        try:
            return function(rows), reasons
        except RowError as error:
            if not skip:
                raise
            tried = np.arange(n_rows) if rows is None else rows
            why = (
                [error.reasons] * len(error.rows)
                if isinstance(error.reasons, str)
                else error.reasons
            )
            reasons.update(zip(tried[error.rows].tolist(), why, strict=True))
            rows = np.delete(tried, error.rows)


@dataclass(frozen=True, eq=False)
class Reader:
    """How to get a ``Frame`` from a table, or from any partition of one.

    Attributes:
        factors: The factors of the terms and the strata that are needed.
        given: The column's name or the array for each role that the rows have.
        response: The response, if it is to be read.
        response_parts: The expression for each of its parts.
        sensitive: The columns by whose groups dropped rows are counted.
        lone: The columns that are numeric predictors as they stand, if they hold numbers.
        helpers: The caller's own functions.
        types: The type that each column had in training, if these are new rows.
        skip: Whether to leave out rows that have a fault, and not refuse them.
    """

    factors: Sequence[Expression]
    given: Mapping[str, Any]
    response: Response | None
    response_parts: Mapping[str, Expression]
    sensitive: Collection[str]
    lone: Collection[str]
    helpers: Mapping[str, Any]
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    skip: bool = False

    @property
    def needed(self) -> tuple[str, ...]:
        """The columns that the response and the factors read."""
        return variables_of([*self.response_parts.values(), *self.factors])

    @property
    def roles(self) -> dict[str, str]:
        """The name of each role's column."""
        return {r: v if isinstance(v, str) else array_label(r) for r, v in self.given.items()}

    @property
    def columns(self) -> list[str]:
        """All the columns that may be read."""
        return [*self.needed, *self.roles.values(), OUTCOME]

    def require_names(self) -> None:
        """Refuse an array as weights or the like, since nothing says which partition it is of."""
        for role, value in self.given.items():
            if not isinstance(value, str):
                raise InputError(
                    f"With a Dask frame or a folder, {role} must be the name of a column, not "
                    f"{type(value).__name__}. Add it to the table, as in data.assign(w=...), and "
                    f"pass {role}='w'."
                )

    def frames(self, table: Table) -> Frames:
        """The frame of each partition. Those of one person's rows are in one partition."""
        if table.partitions is None:
            return lambda more: OnePart(self.read(table))
        self.require_names()
        read, person = partial(self.read, alone=False), self.given.get("id")
        return lambda more: table.parts([*self.columns, *more], person).then(read)

    def read(self, table: Table, alone: bool = True) -> Frame:
        """The usable rows of a table. Unless it stands ``alone``, it is one partition of many."""
        is_grouped = isinstance(self.response, Binary) and self.response.grouped
        variables = table.read_all([*self.needed, *[OUTCOME] * is_grouped])
        for role, name in self.roles.items():
            if not isinstance(self.given[role], str):
                variables[name] = table.align(role, self.given[role])
            elif name not in variables:
                variables[name] = table.read(name)
        complete = partial(self._complete, variables, table.index.copy(), alone)
        frame, reasons = skipping(complete, len(table.index), self.skip)
        frame = replace(frame.without(reasons), table=None if alone else table)
        if "weights" in self.given:
            frame = replace(frame, weights=frame.variables[self.roles["weights"]].floats())
        if isinstance(self.response, Binary) and is_grouped and len(frame):
            return self._written_out(self.response, frame)
        return self._shared(frame) if "id" in self.given and len(frame) else frame

    def _complete(
        self, variables: Mapping[str, Variable], labels: pd.Index, alone: bool, rows: Indices | None
    ) -> Frame:
        index, roles = labels if rows is None else labels[rows], self.roles
        typed = dict(variables) if rows is None else _take(variables, rows, ())
        expressions = [*self.response_parts.values(), *self.factors]
        computed = variables_of(e for e in expressions if e.column is None)
        for name in self.types.keys() & set(self.needed):
            typed[name] = conform(name, typed[name], self.types[name], name in computed)
        for role in roles.keys() & {"weights", "offset", "exposure"}:
            name = roles[role]
            typed[name] = as_numbers(name, typed[name], f"it is used as the {role}")
        if "weights" in roles:
            _check_weights(roles["weights"], typed[roles["weights"]], index)
        kept, lost = find_complete(typed, index, roles.get("weights"), self.sensitive, alone)
        at = None if lost.n_kept == len(index) else np.flatnonzero(kept)
        others = {*variables_of(e for e in expressions if e.code), *roles.values()}
        others.update(variables_of(self.response_parts.values()))
        borrowed = frozenset(n for n in self.lone if n not in others and typed[n].is_numeric)
        reasons: dict[int, str] = {}
        for name in lost.counts if self.skip else ():
            lacking = np.flatnonzero(typed[name].missing())
            for row in (lacking if rows is None else rows[lacking]).tolist():
                reasons.setdefault(row, f"{name!r} is missing")
        positions = at if rows is None else rows[kept]
        return Frame(_take(typed, at, borrowed), borrowed, labels, positions, lost, reasons=reasons)

    def _parts(self, frame: Frame, names: Iterable[str]) -> dict[str, Array]:
        """The numbers in some parts of the response."""
        evaluator, found = frame.evaluator(self.helpers), {}
        for part in (name for name in names if name in self.response_parts):
            expression = self.response_parts[part]
            value = evaluator.evaluate(expression, {})
            evaluator.check_rowwise(expression, {}, value)
            evaluator.check_finite(expression, value)
            found[part] = widen(as_numbers(expression.label, value.first, "it must be").values)
        return found

    def _written_out(self, response: Binary, frame: Frame) -> Frame:
        """A row for each outcome that a row counts, with that count as its weight."""
        counts = response.counts(self._parts(frame, self.response_parts), frame.index)
        if OUTCOME in frame.variables:  # the table is that of a sample
            counts *= frame.variables[OUTCOME].values[:, None] == np.arange(2)
        rows, outcomes = np.nonzero(counts)
        frame = frame.take(rows)
        return replace(
            frame,
            variables={**frame.variables, OUTCOME: Variable("number", outcomes)},
            weights=counts[rows, outcomes] * (1.0 if frame.weights is None else frame.weights),
            lost=replace(frame.lost, n_kept=int(np.count_nonzero(counts.any(axis=1)))),
        )

    def _shared(self, frame: Frame) -> Frame:
        """Give each row its share of its person's follow-up."""
        times = self._parts(frame, ("start", "time"))
        # A row of no length keeps a trace, so that its case weight can be had back.
        lengths = np.maximum(times["time"] - times.get("start", 0.0), 1e-100)
        persons = pd.factorize(frame.variables[self.roles["id"]].values)[0]
        return replace(frame, shares=lengths / np.bincount(persons, lengths)[persons])


def _check_weights(name: str, column: Variable, index: pd.Index) -> None:
    label = "" if name == array_label("weights") else f" {name!r}"
    if np.nanmax(column.floats(), initial=0) > _LARGEST_WEIGHT:
        raise InputError(f"The weight{label} is infinite or too large to sum. Correct it.")
    negative = (column.values < 0) & ~column.missing()
    remedy = "Weights must be 0 or more. Correct them."
    refuse_rows(negative, f"The weight{label} is negative", column.values, index, remedy)


def conform(name: str, variable: Variable, known: ColumnType, computed: bool) -> Variable:
    """A new column as its training type. ``computed`` says that code will look at its values."""
    if known.kind in ("number", "boolean"):
        return as_numbers(name, variable, "the model was fitted with numbers there")
    absent = variable.missing()
    if absent.all():
        return variable
    if known.kind in ("date", "duration") and variable.kind != known.kind:
        return _as_times(name, variable, known.kind)
    if known.categories is not None:
        return _as_categories(name, variable, known, absent)
    if computed and known.kind == "text":
        if variable.is_numeric:
            raise InputError(
                f"Column {name!r} holds numbers, but the model was fitted with text there. "
                "Convert it to the same labels."
            )
        return replace(variable, kind="text", ordered=False)
    return variable


def _as_times(name: str, variable: Variable, kind: str) -> Variable:
    try:
        if variable.is_numeric:
            raise ValueError
        text = variable.levels.astype(str)
        times = pd.to_datetime(text, format="ISO8601") if kind == "date" else pd.to_timedelta(text)
    except ValueError:
        raise InputError(
            f"Column {name!r} held {kind}s when the model was fitted, but now holds "
            f"{listing(variable.coded().levels, most=2)}. Convert it; write dates as 2024-01-31."
        ) from None
    return replace(variable, kind=kind, levels=times, ordered=False)


def _as_categories(name: str, variable: Variable, known: ColumnType, absent: Any) -> Variable:
    """Give a column its training categories, so that ``grade > "B"`` keeps its meaning."""
    categories, rows = list(known.categories or ()), np.flatnonzero(~absent)
    present = variable.take(rows)
    found = level_codes(present, categories)
    if (found < 0).any():
        if known.ordered:
            error = unseen_error(name, present, found, categories)
            error.rows = rows[error.rows]
            raise error
        categories += present.take(np.flatnonzero(found < 0)).counts()
        found = level_codes(present, categories)
    codes = np.full(len(variable), -1)
    codes[rows] = found
    levels = pd.Index(categories, tupleize_cols=False)
    return Variable("category", codes, levels, absent if absent.any() else None, known.ordered)
