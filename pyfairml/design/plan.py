"""An old name."""

from pyfairml.design.formula import sides

__all__ = ["sides"]
