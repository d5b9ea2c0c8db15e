"""Every name that ``pyfairml`` exports. A model is registered when its function is imported."""

from pyfairml import datasets
from pyfairml.api.audit import audit
from pyfairml.api.compare import compare
from pyfairml.api.constrained import nclm, zglm, zlm, zlrm
from pyfairml.api.kernel import facil, gaussian_eo
from pyfairml.api.load import load
from pyfairml.api.rates import rate_logit
from pyfairml.api.ridge import fgrrm, frrm
from pyfairml.api.selection import cross_validate, path
from pyfairml.core.errors import (
    ConvergenceError,
    FairModelError,
    FairModelWarning,
    InfeasibleError,
    InputError,
)
from pyfairml.display.document import Summary
from pyfairml.files import read_table
from pyfairml.fitted.prediction_intervals import Prediction
from pyfairml.results import Results
from pyfairml.results.audit import Audit
from pyfairml.results.comparison import Comparison
from pyfairml.results.fairness import MeasuredFairness
from pyfairml.results.hypotheses import TermTests, TTest, WaldTest
from pyfairml.results.margins import MarginalEffects
from pyfairml.results.survival import ProportionalHazardsTest
from pyfairml.selection.cross_validation import Best, CrossValidation
from pyfairml.selection.paths import Path

__all__ = [
    "Audit",
    "Best",
    "Comparison",
    "ConvergenceError",
    "CrossValidation",
    "FairModelError",
    "FairModelWarning",
    "InfeasibleError",
    "InputError",
    "MarginalEffects",
    "MeasuredFairness",
    "Path",
    "Prediction",
    "ProportionalHazardsTest",
    "Results",
    "Summary",
    "TTest",
    "TermTests",
    "WaldTest",
    "audit",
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
    "rate_logit",
    "read_table",
    "zglm",
    "zlm",
    "zlrm",
]
