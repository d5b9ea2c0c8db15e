"""The arguments of an audit, checked once."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from pyfairml.core.arguments import check_count, check_level, check_number
from pyfairml.core.errors import InputError, listing, suggestion
from pyfairml.design.design import Design
from pyfairml.design.variable import match_levels, native


@dataclass(frozen=True, eq=False, kw_only=True)
class Options:
    """The keywords of ``Results.audit``, which documents them."""

    by: Any = None
    threshold: float | None = None
    positive: Any = None
    bins: Any = 4
    intersections: bool = True
    horizon: float | None = None
    min_size: int = 30
    permutations: int = 999
    alpha: float = 0.05
    random_state: int = 0
    weights: Any = None
    offset: Any = None
    exposure: Any = None

    def check(self, design: Design) -> None:
        """Refuse what is wrong, or means nothing for this response."""
        check_level("alpha", self.alpha)
        for name in ("min_size", "permutations", "random_state"):
            check_count(name, getattr(self, name), least=0)
        if self.intersections not in (True, False):
            raise InputError(f"intersections must be True or False, not {self.intersections!r}.")
        if self.horizon is not None:
            check_number("horizon", self.horizon, positive=True)
            if design.kind != "survival":
                raise InputError("horizon is a time, for Cox models. Leave it out.")
        if self.threshold is not None:
            self._check_threshold(bool(design.classes) or design.kind == "survival")
        self.positive_class(design)

    def _check_threshold(self, is_probability: bool) -> None:
        value = self.threshold
        if not isinstance(value, Real) or isinstance(value, bool) or not math.isfinite(value):
            raise InputError(f"threshold must be a finite number, not {value!r}.")
        if is_probability and not 0 <= float(value) <= 1:
            hint = f" For {value:g}%, pass {value / 100:g}." if 1 < float(value) <= 100 else ""
            raise InputError(f"threshold is a probability, from 0 to 1, not {value!r}.{hint}")

    def positive_class(self, design: Design) -> int | None:
        """The position among the classes of the one that counts as selected, if one is named."""
        if self.positive is None:
            return None
        if not design.classes:
            raise InputError("positive names a class, and this response has none. Leave it out.")
        is_label = isinstance(native(self.positive), str | Real)
        (at,) = match_levels([native(self.positive)], design.classes) if is_label else (-1,)
        if at < 0:
            raise InputError(
                f"positive={self.positive!r} is not a class of {design.response_label!r}."
                f"{suggestion(self.positive, design.classes)} "
                f"Choose from {listing(design.classes)}."
            )
        return int(at)
