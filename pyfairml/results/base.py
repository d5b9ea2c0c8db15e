"""What the groups of ``Results`` members share."""

from pyfairml.fitted.model import FittedModel


class Members:
    """A group of members of ``Results``. Each delegates to the one trained model."""

    _trained: FittedModel
