"""A model's unfairness on some rows, with its interval."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields

from pyfairml.core.arguments import check_level
from pyfairml.fairness.value import Fairness
from pyfairml.inference.unfairness import UnfairnessError


@dataclass(frozen=True, kw_only=True)
class MeasuredFairness(Fairness):
    """A model's unfairness on some rows, which estimates its unfairness in the population."""

    _error: Callable[[], UnfairnessError] = field(repr=False, compare=False)

    @classmethod
    def of(cls, fairness: Fairness, error: Callable[[], UnfairnessError]) -> "MeasuredFairness":
        """A copy of a value, with a way to find its error when that is asked for."""
        parts = {part.name: getattr(fairness, part.name) for part in fields(Fairness)}
        parts["components"] = dict(fairness.components)
        return cls(**parts, _error=error)

    @property
    def cross_fitted(self) -> float | None:
        """For a model that overfits its bound, the value when each row is left out of its fit."""
        error = self._error()
        return error.value if error.cross_fitted else None

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """An interval, at level 1 − alpha, for this fitted model's unfairness in the population."""
        tail, error = check_level("alpha", alpha) / 2, self._error()
        return error.limit(tail), error.limit(1 - tail)
