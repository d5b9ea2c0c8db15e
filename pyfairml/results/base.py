"""What the groups of ``Results`` members share."""

from pyfairml.reporting.trained import Trained


class Members:
    """A group of members of ``Results``. Each delegates to the one trained model."""

    _trained: Trained
