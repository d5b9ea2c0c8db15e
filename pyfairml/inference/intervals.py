"""Going."""

from pyfairml.inference.uncertainty import critical_value, two_sided

__all__ = ["critical_value", "two_sided"]
