"""``load``."""

import os

from pyfairml.api.common import caller_scope, make_estimator
from pyfairml.core.errors import InputError
from pyfairml.results import Results
from pyfairml.storage.model import read_model


def load(path: str | os.PathLike[str], *, trusted: bool = False) -> Results:
    """Read a model that ``Results.save`` wrote, in this release or any earlier one.

    It predicts the same numbers, and keeps its summary and intervals. It has no training rows, so
    a member that needs them takes ``data`` or says that it cannot.

    Args:
        path: The file.
        trusted: Whether the model's formula may run any Python code, and look up your own
            functions by name where ``load`` is called. Otherwise it may use only arithmetic and a
            fixed list of transforms.

    Raises:
        InputError: The file is missing, damaged, too large or from a newer release, or its
            formula needs ``trusted``.
    """
    if not isinstance(trusted, bool):
        raise InputError(f"trusted must be True or False, not {trusted!r}.")
    return Results(read_model(path, make_estimator, trusted, caller_scope() if trusted else {}))
