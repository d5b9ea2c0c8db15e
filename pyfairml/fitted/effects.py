"""Average marginal effects of the user's own variables, through whatever terms they enter.

Each effect compares two versions of the table that differ in one variable, encoded afresh. All
else is held fixed, the sensitive attributes included.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import InputError
from pyfairml.core.types import Array
from pyfairml.design.design import Design
from pyfairml.design.sample import encode
from pyfairml.inference.estimator import Fit
from pyfairml.responses.base import RowError
from pyfairml.rows.block import Block, Columns

_STEP = 1e-4
_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Effect:
    """K values, and their derivatives in the raw coefficients, (K, DK)."""

    values: Array
    gradient: Array

    def __sub__(self, other: "Effect") -> "Effect":
        return Effect(self.values - other.values, self.gradient - other.gradient)


def slopes(function: Callable[[Array], Array], eta: Array) -> Array:
    """∂function_k / ∂η_j for each row, (n, K, K), by central differences."""
    steps = 1e-5 * np.eye(eta.shape[1])
    return np.stack([(function(eta + h) - function(eta - h)) / 2e-5 for h in steps], axis=-1)


@dataclass(frozen=True, eq=False)
class Averager:
    """The rows to average over, and what to average.

    Attributes:
        table: The columns that the model reads, with no missing value.
        shares: The weight of each row. They sum to 1.
        at_mean: Whether to predict at the mean of the encoded rows, not average their predictions.
        log_y: Whether the effect is on the log of the prediction.
        log_x: Whether it is per unit of the log of a numeric variable.
        dummy: Whether a numeric variable with only 0 and 1 changes from one to the other.
    """

    design: Design
    fit: Fit
    table: pd.DataFrame
    shares: Array
    at_mean: bool = False
    log_y: bool = False
    log_x: bool = False
    dummy: bool = False

    def levels(self, name: str) -> tuple[Any, ...] | None:
        """A variable's values with the baseline first, or ``None`` if it is continuous."""
        for term in self.design.sensitive + self.design.predictors:
            for coding in (coding for part in term.products for coding in part.codings):
                factor = self.design.factors[coding.factor]
                if factor.levels is not None and factor.column == name:
                    first = coding.omitted or 0
                    return (
                        factor.levels[first],
                        *factor.levels[:first],
                        *factor.levels[first + 1 :],
                    )
        kind, column = self.design.types[name].kind, self.table[name]
        if kind == "boolean":
            return False, True
        if kind in ("text", "category"):
            return tuple(pd.Categorical(column).remove_unused_categories().categories)
        return (0, 1) if self.dummy and kind == "number" and column.isin([0, 1]).all() else None

    def effects(self, name: str, given: dict[str, Any]) -> Iterator[tuple[str, Effect | None]]:
        """A variable's labelled effects, with the ``given`` variables set. A step has ``None``."""
        levels = self.levels(name)
        if levels is None:
            yield name, self._derivative(name, given)
            return
        baseline = self._at_level(given | {name: levels[0]})
        is_column = name in self.design.predictor_names + self.design.sensitive_names
        for level in levels[1:]:
            found = self._at_level(given | {name: level})
            effect = found - baseline if found and baseline else None
            yield name if is_column else f"{name}[T.{level}]", effect

    def _at_level(self, changes: dict[str, Any]) -> Effect | None:
        """The average prediction, unless some row gets a combination that training lacked."""
        try:
            return self.average(changes, self.shares)
        except RowError:
            return None

    def _derivative(self, name: str, given: dict[str, Any]) -> Effect | None:
        if self.design.types[name].kind != "number":
            return None
        column = self.table[name].to_numpy(dtype=float)
        x = np.broadcast_to(np.asarray(given.get(name, column), dtype=float), len(column))
        step = np.maximum(_STEP * (column.std() or np.abs(x).max() or 1.0), 1e-13 * np.abs(x))
        computed = any(f.code and name in f.variables for f in self.design.factors.values())
        # A log or a root must not be taken below 0, and bends sharply near it.
        bounded = computed and x.min() >= 0
        if bounded:
            step = np.where(x > 0, np.minimum(step, _STEP * x), step)

        def difference(step: Array) -> Effect:
            low, high = np.maximum(x - step, 0.0 if bounded else -np.inf), x + step
            weights = (x if self.log_x else 1.0) / (high - low)
            if self.at_mean:
                weights = np.full(len(x), self.shares @ weights)
            up, down = (self.average(given | {name: v}, self.shares * weights) for v in (high, low))
            return up - down

        if not computed:
            return difference(step)
        try:
            fine, coarse = difference(step), difference(4 * step)
        except InputError:  # the variable is cut into levels, or leaves its function's domain
            return None
        # At a jump the quotient depends on the step; between jumps the columns do not move.
        size = np.abs(fine.gradient).max()
        smooth = size > 0 and np.abs((fine - coarse).gradient).max() <= 0.01 * size
        return fine if smooth else None

    def average(self, changes: dict[str, Any], weights: Array) -> Effect:
        """The weighted sum of the predictions for the table with some columns replaced."""
        table = self.table.copy(deep=False)
        for name, values in changes.items():
            is_label = np.ndim(values) == 0 and isinstance(values, str)
            codes = np.zeros(len(table), dtype=np.int8)
            table[name] = pd.Categorical.from_codes(codes, [values]) if is_label else values
        rows = encode(self.design, table, response=False, sensitive=self.fit.needs_sensitive).rows
        whole = rows.to_arrays()
        if self.at_mean:
            whole, weights = self._mean_row(whole), weights.sum(keepdims=True)
        length = max(_CELLS // (1 + self.fit.features(whole.take(slice(1))).width), 1)
        pieces = (slice(start, start + length) for start in range(0, len(whole), length))
        sums = [self._sum(whole.take(piece), weights[piece]) for piece in pieces]
        return Effect(*(np.sum(part, axis=0) for part in zip(*sums, strict=True)))

    def _mean_row(self, whole: Block) -> Block:
        origin = whole.columns.origin
        mean = whole.columns.sums(self.shares[:, None], origin)[1:].T
        offset = None if whole.offset is None else np.atleast_1d(self.shares @ whole.offset)
        return replace(whole.take(slice(1)), columns=Columns(mean, origin), offset=offset)

    def _sum(self, block: Block, weights: Array) -> tuple[Array, Array]:
        eta, family = block.with_offset(self.fit.link(block)), self.fit.family
        n, k = eta.shape
        # Least squares on classes clips its scores to [0, 1]; effects are on the scores.
        mean, jacobian = eta, np.broadcast_to(np.eye(k), (n, k, k))
        if not family.is_linear:
            mean, jacobian = family.inverse_link(eta), slopes(family.inverse_link, eta)
        if self.log_y:
            if not (mean > 0).all():
                raise InputError(
                    "This method takes the log of each prediction, but some are 0 or negative. "
                    "Use method='dydx' or 'dyex'."
                )
            mean, jacobian = np.log(mean), jacobian / mean[:, :, None]
        features = self.fit.features(block)
        sums = features.sums(jacobian.reshape(n, -1) * weights[:, None], np.zeros(features.width))
        return weights @ mean, sums.reshape(-1, k, k).transpose(1, 0, 2).reshape(k, -1)
