"""Fair regression: models whose dependence on sensitive attributes is bounded."""

from importlib import import_module
from types import ModuleType

from pyfairml import datasets
from pyfairml.api.compare import compare
from pyfairml.api.constrained import nclm, zlm, zlrm
from pyfairml.api.kernel import facil, gaussian_eo
from pyfairml.api.load import load
from pyfairml.api.ridge import fgrrm, frrm
from pyfairml.core.errors import (
    ConvergenceError,
    FairModelError,
    FairModelWarning,
    InfeasibleError,
    InputError,
)
from pyfairml.files import read_table
from pyfairml.results import Results
from pyfairml.selection.paths import path
from pyfairml.selection.validation import cross_validate

__version__ = "0.1.0"

__all__ = [
    "ConvergenceError",
    "FairModelError",
    "FairModelWarning",
    "InfeasibleError",
    "InputError",
    "Results",
    "compare",
    "cross_validate",
    "datasets",
    "facil",
    "fgrrm",
    "frrm",
    "gaussian_eo",
    "load",
    "nclm",
    "path",
    "read_table",
    "zlm",
    "zlrm",
]


def __getattr__(name: str) -> ModuleType:
    # scikit-learn is slow to import, so this submodule waits until it is asked for.
    if name == "sklearn":
        return import_module("pyfairml.sklearn")
    raise AttributeError(f"module 'pyfairml' has no attribute {name!r}")
