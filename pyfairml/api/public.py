"""Going."""

from pyfairml.api import CrossValidation, cross_validate

__all__ = ["CrossValidation", "cross_validate"]
