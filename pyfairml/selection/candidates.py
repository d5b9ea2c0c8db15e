"""The settings that a path or a cross-validation compares."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_bound
from pyfairml.core.errors import FairModelError, InputError
from pyfairml.design.request import Request
from pyfairml.design.variable import native
from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.responses import Binary
from pyfairml.rows.block import Layout
from pyfairml.rows.rows import Rows

_OF_THE_TABLE = {field.name for field in fields(Request)}

#: Settings whose one value may be a list, with an entry for each of these columns.
_PER_COLUMN = {"length_scale": "predictors", "sensitive_length_scale": "sensitive"}


def is_list(value: object) -> bool:
    """Whether a value is a list, a tuple, a range or an array of values."""
    return isinstance(value, list | tuple | range | pd.Index | np.ndarray) and np.iterable(value)


def check_grid(r: Any) -> list[float]:
    """The distinct bounds in rising order, without the rounding errors of ``np.arange``."""
    several = is_list(r) or isinstance(r, pd.Series | set | Iterator)
    values = list(r) if several else [r]
    if not values or any(map(is_list, values)):
        raise InputError("r must be a flat list of one or more bounds, as in r=[0, 0.05, 0.1, 1].")
    rounded = (float(f"{v:.14g}") if isinstance(v, float) else v for v in values)
    return sorted(set(map(check_bound, rounded)))


@dataclass(frozen=True, eq=False)
class Candidates:
    """Every combination of some lists of settings, with r varying fastest.

    Attributes:
        estimators: One for each combination of the settings other than r.
        bounds: The values of r in rising order, or ``None`` if something stands in for it.
        lists: The values of each other setting.
        inferred: The lists of numbers that were taken as grids without being named in ``grid``.
    """

    estimators: list[Estimator]
    bounds: list[float] | None
    lists: dict[str, list[Any]]
    inferred: dict[str, list[Any]]

    @classmethod
    def of(
        cls, plan: Callable[..., Any], r: Any, grid: Any, arguments: dict[str, Any]
    ) -> tuple["Candidates", Any]:
        """Check every combination with ``plan`` before any is fitted, and give the first's too."""
        lists = _explicit(grid, {**arguments, **({} if r is None else {"r": r})})
        r = lists.pop("r", r)
        settings = {name: value for name, value in arguments.items() if name not in _OF_THE_TABLE}
        inferred = {name: list(value) for name, value in settings.items() if is_list(value)}
        if "landmarks" in inferred:
            raise InputError(
                "A list of landmarks gives row positions, which differ in every fold. Give their "
                "number, or compare several numbers with grid={'landmarks': [200, 500]}."
            )
        lists = {name: _distinct(name, values) for name, values in (inferred | lists).items()}
        bounds = None if r is None else check_grid(r)
        fixed = arguments | ({} if bounds is None else {"r": bounds[-1]})
        plans = [plan(**fixed | dict(zip(lists, v, strict=True))) for v in product(*lists.values())]
        are_binary = all(isinstance(one.request.response, Binary) for one in plans)
        for name in ("family", "ties"):
            if len(lists.get(name, ())) > 1 and not are_binary:
                raise InputError(
                    f"Each {name} has a deviance of its own, so their losses cannot be compared. "
                    f"Cross-validate each {name} by itself."
                )
        flat = [n for n, v in inferred.items() if all(isinstance(x, Real) for x in v)]
        estimators = [planned.estimator for planned in plans]
        return cls(estimators, bounds, lists, {name: inferred[name] for name in flat}), plans[0]

    def refuse_ambiguous(self, layout: Layout) -> None:
        """Refuse a list that could be a grid, or one value with an entry for each column."""
        for name, values in self.inferred.items():
            if name in _PER_COLUMN and len(values) == len(getattr(layout, _PER_COLUMN[name])) > 1:
                shown = f"[{', '.join(f'{value:g}' for value in values)}]"
                raise InputError(
                    f"{name} has {len(values)} values and applies to {len(values)} columns, so it "
                    f"could mean two things. For one value to each column, write {name}=[{shown}]. "
                    f"To compare the values, write grid={{{name!r}: {shown}}}."
                )

    def each(self) -> list[tuple[dict[str, Any], Estimator]]:
        """Each combination as arguments of the fitting function and as an estimator, in order."""
        found = []
        for estimator, values in zip(self.estimators, product(*self.lists.values()), strict=True):
            settings = dict(zip(self.lists, values, strict=True))
            along = [({"r": r, **settings}, estimator.at(r)) for r in self.bounds or ()]
            found += along or [(settings, estimator)]
        return found

    def fit(self, rows: Rows, errors: dict[int, FairModelError]) -> Iterator[dict[int, Any]]:
        """For each of ``estimators``, its estimator and fit at each r, by position in ``each``.

        They are made from the largest r down. A failure goes to ``errors``, and costs no other.
        """
        each, size = self.each(), len(self.bounds or [None])
        for k, estimator in enumerate(self.estimators):
            found, at = {}, (k + 1) * size - 1
            while at >= k * size:
                grid = (self.bounds or [])[at - k * size :: -1]
                try:
                    for fit in estimator.path(rows, grid) if grid else [estimator.fit(rows)]:
                        if not isinstance(fit, Fit):
                            raise fit
                        found[at], at = (each[at][1], fit), at - 1
                except FairModelError as error:
                    errors[at], at = error, at - 1
            yield found

    @property
    def varied_bound(self) -> str | None:
        """The name of r, or of what stands in for it, if it has several values."""
        given = self.estimators[0].at(1.0).arguments()  # which clears any stand-in
        others = {n: v for n, v in self.lists.items() if given.get(n, 0) is None and None not in v}
        lists = {"r": self.bounds} if self.bounds else others
        return next((name for name, values in lists.items() if len(values) > 1), None)

    @property
    def index(self) -> pd.Index:
        """A label for each combination."""
        levels = {name: list(map(_label, values)) for name, values in self.lists.items()}
        if self.bounds is not None:
            levels["r"] = self.bounds
        if len(levels) > 1:
            return pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
        name, labels = next(iter(levels.items()), ("model", [self.estimators[0].name]))
        return pd.Index(labels, name=name)


def _explicit(grid: Any, arguments: Mapping[str, Any]) -> dict[str, list[Any]]:
    if grid is None:
        return {}
    if not isinstance(grid, Mapping) or not all(map(is_list, grid.values())):
        raise InputError("grid must give a list for each setting, as in {'lambda_': [0, 0.1]}.")
    for name in grid:
        if name in _OF_THE_TABLE or name == "data":
            raise InputError(
                f"{name} defines the rows and columns that all candidates share, so it cannot be "
                "in grid. Cross-validate once for each value."
            )
        if name in arguments:
            raise InputError(f"{name} is given both by itself and in grid. Give it once.")
    return {str(name): list(values) for name, values in grid.items()}


def _distinct(name: str, values: list[Any]) -> list[Any]:
    """The values without repeats. Numbers are sorted, as r is."""
    if not values:
        raise InputError(f"{name} is an empty list. Give at least one value.")
    if all(isinstance(value, Real) for value in values):
        return sorted({native(value) for value in values})
    by_label: dict[Any, Any] = {}
    for value in values:
        if by_label.setdefault(_label(value), value) is not value and callable(value):
            raise InputError(f"{name} has two functions named {_label(value)}. Rename one of them.")
    return list(by_label.values())


def _label(value: Any) -> Any:
    """A setting as it stands in an index."""
    if isinstance(value, Real | str):
        return native(value)
    if is_list(value) or isinstance(value, pd.Series):
        return str([native(entry) for entry in value])
    return getattr(value, "__name__", str(value))
