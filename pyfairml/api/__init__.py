"""The public functions. A model is registered when its function is imported."""

from pyfairml.api import constrained, kernel, ridge

__all__ = ["constrained", "kernel", "ridge"]
