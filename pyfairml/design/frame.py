"""The usable rows of one table or partition, and what to say of those that cannot be used."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError, Note
from pyfairml.core.threads import in_order
from pyfairml.core.types import Array, Indices, Mask
from pyfairml.design.table import InputTable
from pyfairml.design.variable import MOST_LEVELS, CellError, ColumnError, Variable
from pyfairml.responses.base import rows_text
from pyfairml.rows.block import Block

#: The column that says which outcome a row stands for, once grouped counts are written out.
OUTCOME = "(outcome)"

_SCANNED_CELLS = 2**18
_MOST_GROUPS = 10  # a numeric attribute with no more values than this is taken to form groups


class Attrition(NamedTuple):
    """How many of a table's rows were left out. Those of partitions add up.

    Attributes:
        n_kept: The rows with every value, and a weight above 0.
        n_dropped: Those that lack a value. Rows of weight 0 are not counted.
        lacking: The number of missing values in each column that has any.
        groups: The rows at each level of a sensitive column, and how many of them were dropped.
            The key is the column's name, and the most levels with which it still forms groups.
    """

    n_rows: int = 0
    n_kept: int = 0
    n_dropped: int = 0
    lacking: dict[str, int] = {}  # noqa: RUF012
    groups: dict[tuple[str, int], dict[Any, Array]] = {}  # noqa: RUF012

    def by_column(self, most: int = 8) -> str:
        """The numbers of missing values as text, largest first."""
        ranked = sorted(self.lacking.items(), key=lambda item: -item[1])
        rest = f" and {len(ranked) - most:,} more columns" if len(ranked) > most else ""
        return ", ".join(f"{count:,} in {name!r}" for name, count in ranked[:most]) + rest

    def require_rows(self, missing: str) -> None:
        """Refuse a table that leaves nothing to work on, or has missing values that it must not."""
        worst = max(self.lacking, key=self.lacking.__getitem__, default="")
        if self.lacking and missing == "raise":
            raise ColumnError(
                f"The data has missing values: {self.by_column()}. Fill them in, or pass "
                f'missing="drop" to drop the {rows_text(self.n_dropped)}.',
                worst,
            )
        if self.lacking and not self.n_kept:
            raise ColumnError(
                f"No rows are left, because each of the {self.n_rows:,} lacks a value: "
                f"{self.by_column()}. Fill in {worst!r}. If it is only a predictor, you can also "
                "do without it.",
                worst,
            )
        if not self.n_kept:
            raise InputError(
                "Every weight is 0, so no rows are left. Check the weights, or the counts."
                if self.n_rows
                else "The data has no rows. Check the file, or the filter that made the table."
            )

    def notes(self) -> list[Note]:
        """Say what was dropped, and whether it fell much harder on one sensitive group."""
        if not self.lacking:
            return []
        lost, total = self.n_dropped, self.n_dropped + self.n_kept
        text = f"Dropped {lost:,} of {total:,} rows with missing values: {self.by_column()}."
        uneven = (_uneven(n, own) for (n, most), own in self.groups.items() if 0 < len(own) <= most)
        return [Note(text + "".join(uneven))]


class WeightTotals(NamedTuple):
    """What rescaling the weights takes. Those of partitions add up.

    Attributes:
        n_units: The number of rows, or of persons if each may have several.
        total: The sum of the weights as given, with each person counted once.
        n_fractions: The number of weights that are not whole.
        extremes: The least and the greatest weight in each partition.
    """

    n_rows: int
    n_units: float
    total: float
    n_fractions: int
    extremes: set[float]

    @property
    def whole(self) -> bool:
        """Whether the weights can be read as numbers of repeats."""
        return not self.n_fractions and self.total < 2**53

    def unit(self, frequency: bool) -> float:
        """What to divide the weights by. Sampling weights get a mean of 1."""
        if frequency or not self.n_rows:
            return 1.0
        # Equal weights become exactly 1, which passes are quicker on.
        return max(self.extremes) if len(self.extremes) == 1 else self.total / self.n_units

    def counts(self, frequency: bool) -> dict[str, Any]:
        """The counts of a ``Layout``."""
        total = float(round(self.total)) if self.whole else self.total
        nobs = total if frequency else float(round(self.n_units, 6))
        repeats = total if self.whole else nobs
        return {"n_rows": self.n_rows, "nobs": nobs, "repeats": repeats, "frequency": frequency}


@dataclass(frozen=True, eq=False)
class _Picked:
    """Some rows of a column, gathered when they are sliced, so that the whole is never copied."""

    values: Any
    rows: Indices

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: Any) -> Any:
        return self.values[self.rows[part]]


@dataclass(frozen=True, eq=False)
class Frame:
    """Some rows of one table or partition, on their way to being blocks.

    Attributes:
        input_index: The labels of all the table's rows.
        rows: The position in the table of each row, or None if they are all there, once each.
        weights: The weights as given, times the counts of a grouped response.
        shares: Each row's share of its person's follow-up.
        borrowed: The numeric columns that go into the blocks as they stand, and nowhere else.
            They stay the caller's own arrays.
        reasons: Why each row that was skipped, or that lacks a value, cannot be used.
        n_skipped: The number of rows that were left out for another fault than a missing value.
        table: The partition, for its other columns. A table in memory is not kept.
        start: The number of usable rows in earlier partitions, if it is known.
        values: The ``Value`` of each factor that has been computed, by label.
        blocks: The rows once they are encoded, with their weights as given.
    """

    variables: Mapping[str, Variable]
    input_index: pd.Index
    rows: Indices | None = None
    weights: Array | None = None
    shares: Array | None = None
    extra: Array | None = None
    borrowed: frozenset[str] = frozenset()
    lost: Attrition = field(default_factory=Attrition)
    reasons: Mapping[int, str] = field(default_factory=dict)
    n_skipped: int = 0
    table: InputTable | None = None
    start: int | None = 0
    values: Mapping[str, Any] = field(default_factory=dict)
    blocks: Sequence[Block] = ()

    def __len__(self) -> int:
        return len(self.input_index if self.rows is None else self.rows)

    @cached_property
    def index(self) -> pd.Index:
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
        n, weights, shared = len(self), self.weights, self.shared_weights
        n_units = float(n if self.shares is None else self.shares.sum())
        if weights is None or shared is None or not n:
            return WeightTotals(n, n_units, n_units, 0, {1.0} if n else set())
        n_fractions = int(np.count_nonzero(weights != np.floor(weights)))
        extremes = {float(weights.min()), float(weights.max())}
        return WeightTotals(n, n_units, float(shared.sum()), n_fractions, extremes)

    def select(self, names: Iterable[str]) -> "Frame":
        """Just some columns, and the weights."""
        variables = {name: self.variables[name] for name in names}
        return Frame(variables, self.input_index, self.rows, self.weights, self.shares)

    def take(self, rows: Indices | None) -> "Frame":
        """A copy of some rows, or of all. Borrowed columns are not copied."""
        variables = dict(self.variables)
        for name, variable in variables.items():
            if name not in self.borrowed:
                variables[name] = variable.take(rows)
            elif rows is not None:
                variables[name] = Variable(variable.kind, _Picked(variable.values, rows))
        if rows is None:
            return replace(self, variables=variables)
        arrays = {"weights": self.weights, "shares": self.shares, "extra": self.extra}
        taken: dict[str, Any] = {name: a[rows] for name, a in arrays.items() if a is not None}
        return replace(self, variables=variables, rows=self.positions[rows], values={}, **taken)

    def explaining(self, rows: Indices, reasons: Sequence[str] | str) -> "Frame":
        """Record why some rows cannot be used. A row keeps its first reason."""
        each = [reasons] * len(rows) if isinstance(reasons, str) else reasons
        found = dict(zip(self.positions[rows].tolist(), each, strict=True))
        return replace(self, reasons={**found, **self.reasons})

    def complete(self, weights: str | None, sensitive: Iterable[str]) -> "Frame":
        """The rows with every value and a weight above 0. An infinite value in one is an error."""
        variables, present = self.variables, np.ones(len(self), dtype=bool)
        if weights is not None:
            present = (variables[weights].values != 0) | variables[weights].missing()
        suspects, kept, counts = _not_finite(variables, len(self)), present.copy(), {}
        for name, variable in variables.items():
            is_suspect = variable.absent is not None or name in suspects
            if is_suspect and (lacking := variable.missing() & present).any():
                counts[name] = int(np.count_nonzero(lacking))
                kept &= ~lacking
        for name in suspects:
            if len(infinite := np.flatnonzero(np.isinf(variables[name].values) & kept)):
                raise CellError(
                    f"Column {name!r} is infinite in {rows_text(len(infinite))}, first in row "
                    f"{self.index[infinite[0]]}. Correct those values, or make them missing.",
                    name,
                    infinite,
                    f"{name!r} is infinite",
                )
        n_kept, groups = int(np.count_nonzero(kept)), {}
        # A partition's groups are counted even if it loses no rows, since another may.
        for name in sensitive if counts or self.table is not None else ():
            most = _MOST_GROUPS if variables[name].is_numeric else MOST_LEVELS
            groups[name, most] = _dropped_by_level(variables[name], present, kept, most)
        lost = Attrition(len(self), n_kept, int(np.count_nonzero(present)) - n_kept, counts, groups)
        return replace(self, lost=lost).take(None if kept.all() else np.flatnonzero(kept))

    def checksums(self) -> Array:
        """Two sums for each column: one depends on the rows, and one on their order too."""
        weights = np.array([np.ones(len(self)), np.arange(1, 1 + len(self))])
        found = [weights.sum(axis=1)]
        for variable in self.variables.values():
            values = variable.values[:]
            if not variable.is_numeric:
                values = pd.util.hash_array(variable.levels.astype(str).to_numpy(object))[values]
            with np.errstate(over="ignore"):
                found.append(weights @ np.square(values, dtype=float))
        return np.array(found).T


def _dropped_by_level(variable: Variable, present: Mask, kept: Mask, most: int) -> dict[Any, Array]:
    known = np.flatnonzero(present & ~variable.missing())
    if len(variable.take(known[:100]).counts()) > most:
        known = known[:100]  # these suffice to show that it forms no groups
    groups = variable.take(known).coded()
    sizes, lost = groups.counts(), groups.counts((~kept[known]).astype(float))
    return {x: np.array([size, lost.get(x, 0)]) for x, size in islice(sizes.items(), most + 1)}


def _not_finite(variables: Mapping[str, Variable], n_rows: int) -> list[str]:
    """The float columns that may have NaN or inf in them: their squares have no finite sum."""
    floats = {name: v.values for name, v in variables.items() if v.values.dtype.kind == "f"}
    # Columns cut from a row-major matrix share cache lines, so they are read a few rows at a time.
    strided = sum(not values.flags.contiguous for values in floats.values())
    step = max(_SCANNED_CELLS // max(strided, 1), 1024)

    def scan(start: int) -> list[float]:
        return [part.dot(part) for part in (x[start : start + step] for x in floats.values())]

    with np.errstate(over="ignore", invalid="ignore"):
        sums = np.sum([[0.0] * len(floats), *in_order(scan, range(0, n_rows, step))], axis=0)
    return [name for name, total in zip(floats, sums, strict=True) if not np.isfinite(total)]


def _uneven(name: str, groups: dict[Any, Array]) -> str:
    size, lost = np.array(list(groups.values())).T
    others = np.maximum(size.sum() - size, 1)
    share, rest = lost / np.maximum(size, 1), (lost.sum() - lost) / others
    overall = lost.sum() / size.sum()
    # Of many small groups, some lose more by chance; a gap must also be 2.5 standard errors.
    chance = 2.5 * np.sqrt(overall * (1 - overall) * (1 / np.maximum(size, 1) + 1 / others))
    large = ((share >= 2 * rest) & (share - rest >= 0.05)) | (share - rest >= 0.2)
    flagged = (large & (share - rest > chance)) | (share == 1)
    if not flagged.any():
        return ""
    worst = int(np.argmax(np.where(flagged, lost, -1)))
    return (
        f" That removes {share[worst]:.0%} of the rows where {name!r} is "
        f"{str(list(groups)[worst])!r} but {rest[worst]:.0%} of the others, so the rows that "
        "remain may misrepresent that group."
    )
