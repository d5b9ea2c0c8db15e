"""How unfair a model is, on its training rows or on others."""

from dataclasses import replace
from typing import Any

from pyfairml.core.errors import announce
from pyfairml.data.sample import encode
from pyfairml.fairness.value import Fairness
from pyfairml.results.base import Members


class FairnessMembers(Members):
    """How unfair a model is."""

    @property
    def fairness(self) -> Fairness:
        """The unfairness on the training rows, with its bound and its components."""
        fairness = self._trained.fit.fairness
        return replace(fairness, components=dict(fairness.components))

    def unfairness(
        self, data: Any, *, weights: Any = None, offset: Any = None, exposure: Any = None
    ) -> Fairness:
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
        found = trained.estimator.unfairness(trained.fit, sample.rows)
        announce(sample.notes + found.notes)
        return found
