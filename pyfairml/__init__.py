"""Fair regression: models whose dependence on sensitive attributes is bounded."""

from pyfairml import datasets
from pyfairml.api.ridge import fgrrm, frrm
from pyfairml.core.errors import (
    ConvergenceError,
    FairModelError,
    FairModelWarning,
    InfeasibleError,
    InputError,
)
from pyfairml.data.files import read_table
from pyfairml.results import Results

__version__ = "0.1.0"

__all__ = [
    "ConvergenceError",
    "FairModelError",
    "FairModelWarning",
    "InfeasibleError",
    "InputError",
    "Results",
    "datasets",
    "fgrrm",
    "frrm",
    "read_table",
]
