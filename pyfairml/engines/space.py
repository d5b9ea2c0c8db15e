"""Moved."""

from pyfairml.engines.basis import Space

__all__ = ["Space"]
