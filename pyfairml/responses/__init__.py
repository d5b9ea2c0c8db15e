"""What a model predicts. Each type of response checks, encodes and describes itself.

A family states the response that it needs as an instance, such as ``Count()`` or
``Numeric(support=POSITIVE)``. ``learn`` then gives the same response with its labels and classes.
"""

from pyfairml.responses.base import Response
from pyfairml.responses.classes import Binary, Classes, Inferred
from pyfairml.responses.numeric import NOT_NEGATIVE, POSITIVE, Count, Numeric, Support
from pyfairml.responses.survival import Survival

__all__ = [
    "NOT_NEGATIVE",
    "POSITIVE",
    "Binary",
    "Classes",
    "Count",
    "Inferred",
    "Numeric",
    "Response",
    "Support",
    "Survival",
]
