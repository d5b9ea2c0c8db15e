"""How a fit's sampling error is laid out in a saved model."""

from pyfairml.core.records import NOTES, Record
from pyfairml.inference.kink import KinkRegions
from pyfairml.inference.uncertainty import Resampling, Uncertainty
from pyfairml.inference.unfairness import UnfairnessError

UNCERTAINTY = Record(
    Uncertainty,
    "method n_clusters df params cov raw_cov null_cov draws raw_draws",
    resampling=Record(Resampling, "n seed own_groups"),
    regions=Record(KinkRegions, "at low high centre slope spread reach reach_error"),
    notes=NOTES,
)
UNFAIRNESS_ERROR = Record(
    UnfairnessError,
    "value variance bias bias_variance squared whole optimism held_out cross_fitted df draws",
)
