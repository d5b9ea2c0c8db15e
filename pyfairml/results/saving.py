"""Keeping a model: as a file of data, or as a pickle."""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pyfairml.core.errors import UnavailableError, announce
from pyfairml.files import check_output
from pyfairml.fitted.thin import thin_levels
from pyfairml.results.base import Members
from pyfairml.storage.model import write_model

#: What must work without the rows. Each leaves the figures that it needs in ``known``.
_KEPT: tuple[Callable[[Any], object], ...] = (
    lambda results: results.summary(),
    lambda results: results._trained.uncertainty,
    lambda results: results._residual_variance,
    lambda results: results.fairness.conf_int(),
    lambda results: results.baseline_hazard,
    lambda results: thin_levels(results._trained),
)


class Saving(Members):
    """Keeping a model."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, such as ``"model.pfm"``, for ``pyfairml.load``.

        The covariance and the summary's figures are computed first. The file holds no code and no
        training rows, except those that a kernel needs, of which a warning tells. Of your own
        functions it keeps only the names. It is written whole or not at all.

        Raises:
            InputError: The path cannot be written, or the model's kernel is a function.
        """
        check_output(path)
        self._trained.estimator.to_data(self._trained.fit)  # refuses before any work is done
        for compute in _KEPT:
            with suppress(UnavailableError):
                compute(self)
        announce(write_model(self._trained, path, sys.modules["pyfairml"].__version__))

    def __getstate__(self) -> dict[str, Any] | bytes:
        """Lambdas and local functions cannot be pickled by name, so they are pickled whole."""
        try:
            pickle.dumps((self._trained.estimator, self._trained.design.helpers))
        except (pickle.PicklingError, AttributeError, TypeError):
            import cloudpickle

            return cloudpickle.dumps(vars(self))
        return vars(self)

    def __setstate__(self, state: dict[str, Any] | bytes) -> None:
        vars(self).update(pickle.loads(state) if isinstance(state, bytes) else state)
