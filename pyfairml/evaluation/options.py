"""The keywords of an audit, checked once."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Self

from pyfairml.core.arguments import check_count, check_flag, check_level, check_number
from pyfairml.core.errors import InputError, listing, suggestion

#: The keywords that say who is selected and which groups are compared. Paths and
#: cross-validation take these.
DECISION_OPTIONS = ("by", "threshold", "rate", "positive", "bins", "horizon", "min_size")
ROLES = ("weights", "offset", "exposure")


@dataclass(frozen=True, eq=False, kw_only=True)
class AuditOptions:
    """The keywords of ``pyfairml.audit``, which documents them."""

    by: Any = None
    threshold: Any = None
    rate: float | None = None
    positive: Any = None
    reference: Mapping[str, Any] | None = None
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
    #: Other predictions to set beside a model's own, as ``prediction`` in ``pyfairml.audit``.
    outside: Any = None

    @classmethod
    def of(cls, caller: str, given: Mapping[str, Any], allowed: Collection[str] = ()) -> Self:
        """The options in a call's keywords, which must be ``allowed``: by default, all are."""
        known = allowed or [field.name for field in fields(cls)]
        for name in (name for name in given if name not in known):
            advice = suggestion(name, known) or f" Its options are {listing(known, most=20)}."
            raise InputError(f"{caller} has no argument {name!r}.{advice}")
        return cls(**given)

    def __post_init__(self) -> None:
        check_level("alpha", self.alpha)
        for name in ("min_size", "permutations", "random_state"):
            check_count(name, getattr(self, name), least=0)
        check_flag("intersections", self.intersections)
        if self.horizon is not None:
            check_number("horizon", self.horizon, positive=True)
        if self.rate is not None:
            check_level("rate, the share of rows to select,", self.rate)
            if self.threshold is not None:
                raise InputError("Give threshold or rate, not both: each fixes the other.")
        each = self.threshold.values() if isinstance(self.threshold, Mapping) else [self.threshold]
        for value in (value for value in each if value is not None):
            if not isinstance(value, Real) or isinstance(value, bool) or not math.isfinite(value):
                raise InputError(f"threshold must be a finite number, not {value!r}.")
        if self.reference is not None and not isinstance(self.reference, Mapping):
            raise InputError("reference names a group for each attribute: {'race': 'White'}, say.")

    @property
    def decides(self) -> bool:
        """Whether the user said who is selected."""
        return any(value is not None for value in (self.threshold, self.rate, self.positive))

    @property
    def roles(self) -> dict[str, Any]:
        """The weights, offset and exposure of the rows."""
        return {name: getattr(self, name) for name in ROLES}
