"""How a fit's sampling error is laid out in a saved model."""

from pyfairml.core.records import NOTES, Record
from pyfairml.inference.influence import Pieces
from pyfairml.inference.uncertainty import Uncertainty
from pyfairml.inference.unfairness import UnfairnessError

UNCERTAINTY = Record(
    Uncertainty,
    "method description df params cov raw_cov null_cov draws raw_draws",
    pieces=Record(Pieces, "at low high centre slope spread reach reach_error"),
    notes=NOTES,
)
UNFAIRNESS_ERROR = Record(
    UnfairnessError, "value variance bias bias_variance squared whole optimism held_out df draws"
)
