"""How unfair a model is, on its training rows or on others."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from pyfairml.core.arguments import check_level
from pyfairml.core.errors import announce
from pyfairml.design.sample import encode
from pyfairml.fairness.value import Fairness
from pyfairml.fitted.measured import require_groups
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.unfairness import UnfairnessError, unfairness_error
from pyfairml.results.base import Members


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

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """An interval, at level 1 − alpha, for this fitted model's unfairness in the population."""
        tail, error = check_level("alpha", alpha) / 2, self._error()
        return error.limit(tail), error.limit(1 - tail)


class FairnessMembers(Members):
    """How unfair a model is."""

    @property
    def fairness(self) -> MeasuredFairness:
        """The unfairness on the training rows, with its bound and its components."""
        trained = self._trained
        return MeasuredFairness.of(
            trained.fit.fairness, partial(FittedModel.unfairness_error, trained)
        )

    def unfairness(
        self, data: Any, *, weights: Any = None, offset: Any = None, exposure: Any = None
    ) -> MeasuredFairness:
        """The unfairness on other rows, which must hold the response and the sensitive attributes.

        The bound holds on the training rows alone, so this value may exceed it. ``weights``,
        ``offset`` and ``exposure`` are needed only if the model has them and ``data`` does not.
        """
        trained = self._trained
        sample = encode(
            trained.design,
            data,
            response=True,
            sensitive=True,
            weights=weights,
            offset=offset,
            exposure=exposure,
        )
        require_groups(sample.rows)
        found = trained.estimator.unfairness(trained.fit, sample.rows)
        announce(sample.notes + found.notes)
        error = partial(unfairness_error, trained.estimator, trained.fit, sample.rows, True)
        return MeasuredFairness.of(found, error)
